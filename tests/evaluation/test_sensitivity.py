import csv
from dataclasses import replace

import numpy as np
import pytest
from helpers import noise
from sites import site_file, write_files

import daswatch
from daswatch.evaluation.reference import Measured, Reference, measure
from daswatch.evaluation.sensitivity import quiet_db
from daswatch.io.read_options import ReadOptions
from daswatch.io.read_report import ReadReport
from daswatch.io.recordings import open_recordings


def test_noise_dead_channels_and_ignored_fibre_show_on_the_map(tmp_path, run):
    block = noise(50, 80, spacing_m=10, first_channel_m=0)
    gains = np.repeat(np.float32([1, 300, 0, 1]), 20)
    write_files(tmp_path / "day", replace(block, samples=block.samples * gains), 50)
    site = site_file(tmp_path, "[[ignore]]\nfrom_m = 560\nto_m = 800")
    options = ["--trials", 3, "--stretch", 200, "--out", tmp_path / "map.csv", "--report", tmp_path / "map.html"]
    assert run("sensitivity", tmp_path / "day", "--site", site, *options).status == 0
    rows = list(csv.DictReader((tmp_path / "map.csv").read_text().splitlines()))
    found = [int(row["found"]) for row in rows]
    assert found[0] >= 2 and max(found[1:3]) <= 1 and found[3] == 0 and rows[3]["weakest_db"] == ""
    assert "cannot see poor coupling" in (tmp_path / "map.html").read_text()


def test_fibre_beyond_a_cut_is_quiet_and_hears_nothing(tmp_path):
    block = noise(50, 60, spacing_m=10, first_channel_m=0)
    block.samples[:, 20:] *= 1e-3
    write_files(tmp_path / "day", block, 50)
    summary = daswatch.sensitivity(tmp_path / "day", trials=3, stretch_m=200)
    found = [row["found"] for row in summary["stretches"]]
    assert found[0] >= 2 and found[1:] == [0, 0] and "nothing is heard from 200 m" in summary["warnings"][0]


def test_a_staged_trial_is_measured_at_its_strength_and_sets_the_reference_near_it(scene, recording):
    recordings = open_recordings(recording, ReadOptions(), ReadReport())
    level_db = quiet_db(recordings)
    trials = [measure(label, recordings[0], level_db) for label in scene.labels]
    assert [trial.strength_db + level_db for trial in trials] == pytest.approx([20, 20], abs=4)
    digs = [Measured("digging", place_m, strength_db) for place_m, strength_db in ((0, 30), (500, 30), (1000, 10))]
    reference = Reference(0, 20, digs)
    assert [reference.strength_db("digging", 200), reference.strength_db("footsteps", 1000)] == [30, 0]
    assert Reference(0, 20, [Measured("digging", 0, -10)]).strength_db("footsteps", 0) == -10


def test_a_recording_that_is_too_short_gives_no_map(tmp_path):
    write_files(tmp_path / "day", noise(30, 40))
    with pytest.raises(daswatch.NotExaminedError, match="48 s"):
        daswatch.sensitivity(tmp_path / "day")

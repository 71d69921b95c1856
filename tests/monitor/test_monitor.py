import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import h5py
import numpy as np
import pytest
from helpers import at, noise, whole
from PIL import Image
from receivers import Webhook, free_port, wait_for
from sites import FOLDER, classes, examined, replay, running, site_file, stored, write_files

import daswatch
from daswatch.io import recordings
from daswatch.io.formats.prodml import write_prodml
from daswatch.monitor.service import Monitor
from daswatch.simulation.scene import Scene
from daswatch.site.file import load_site
from daswatch.sources import folder as folder_module

BOTH = ["footsteps", "hammering"]


def tracks(rows):
    return [
        (row["id"], row["class"], row["start"], row["end"], row["position_m"], row["end_position_m"]) for row in rows
    ]


@pytest.fixture(scope="module")
def longer(scene, recording):
    """With enough quiet after it for its alarms to end."""
    quiet = whole(Scene(scene.site, 2, 40, traffic=False, weather=False))
    return replace(recording, samples=np.concatenate([recording.samples, quiet.samples]))


@pytest.fixture(scope="module")
def wanted(longer, tmp_path_factory):
    rows = replay(tmp_path_factory.mktemp("replay"), longer)
    assert classes(rows) == BOTH
    return tracks(rows)


def test_a_replay_raises_what_detect_finds_with_places_and_evidence(tmp_path, recording, expected, run):
    (tmp_path / "route.csv").write_text("distance_m,lat,lon\n0,60,10\n1000,60.01,10\n")
    with Webhook() as hook:
        zone = '[[zones]]\nname = "=Yard"\nfrom_m = 0\nto_m = 100\nseverity = "critical"'
        rows = replay(tmp_path, recording, f'route = "route.csv"\n{zone}\n[[outputs]]\nwebhook = "{hook.url}"')
    assert [(row["id"], row["position_m"]) for row in rows] == [
        (one.id, pytest.approx(one.position_m, abs=1)) for one in expected
    ]
    assert [(row["zone"], row["severity"], row["state"]) for row in rows] == [
        ("=Yard", "critical", "ended"),
        (None, "high", "ended"),
    ]
    assert rows[0]["latitude"] == pytest.approx(60.0006, abs=5e-5) and rows[0]["model"] == daswatch.load_model().hash
    first = hook.messages[0]
    assert (first["state"], first["revision"]) == ("open", 1) and first["end"] < "2026-03-14T09:00:20"
    assert "moved" in [message["change"] for message in hook.messages]
    clip = daswatch.read(tmp_path / "north-evidence" / f"{rows[0]['id']}.h5")
    assert clip.start == at(0) and np.array_equal(
        clip.samples, recording.samples[: len(clip.samples), : clip.layout.channels]
    )
    assert np.asarray(Image.open(tmp_path / "north-evidence" / f"{rows[0]['id']}.png")).max() > 150

    site = tmp_path / "site.toml"
    assert run("detect", tmp_path / "recordings", "--site", site, "--out", tmp_path / "a.geojson").status == 0
    features = json.loads((tmp_path / "a.geojson").read_text())["features"]
    assert tracks([one["properties"] for one in features]) == tracks(rows)
    assert features[0]["geometry"]["coordinates"] == [10, rows[0]["latitude"]]
    assert "hammering" in run("alarms", site).out
    assert classes(map(json.loads, run("alarms", site, "--json", "--zone", "=Yard").out.splitlines())) == ["hammering"]
    assert (
        run("alarms", site, "--json", "--since", "2026-03-15").out
        == run("alarms", site, "--json", "--state", "open").out
        == ""
    )
    run("alarms", site, "--out", tmp_path / "a.csv")
    assert [row["zone"] for row in csv.DictReader((tmp_path / "a.csv").read_text().splitlines())] == ["'=Yard", ""]
    assert replay(tmp_path, recording) == rows, "playing it again raises nothing twice"


def test_planned_works_are_silent_but_recorded(tmp_path, recording):
    works = '[[works]]\nname = "Fence"\nclasses = ["hammering"]\nfrom_m = 0\nto_m = 99\nstart = 2026-03-14T08:00:00Z\nend = 2026-03-14T12:00:00Z'  # noqa: E501
    assert classes(replay(tmp_path, recording, works)) == ["footsteps"]
    assert ("hammering", "planned works: Fence") in [
        (row["class"], row["reason"]) for row in stored(tmp_path, "events")
    ]


def test_a_keener_zone_alarms_sooner(recording):
    def opened(**options):
        detector = daswatch.Detector(**options)
        return {event.label: event.opened for event in detector.push(recording) + detector.flush()}

    usual, keen = opened(), opened(sensitivity=[(0, 100, 3)])
    assert keen["hammering"] < usual["hammering"] and keen["footsteps"] == usual["footsteps"]


def with_cut(block, kind, from_s, until_s=None, channel=40):
    samples = (block.samples * 30).clip(-32000, 32000).astype(np.int16) if kind == "railed" else block.samples.copy()
    beyond, rng = samples[round(from_s * 200) : until_s and round(until_s * 200), channel:], np.random.default_rng(0)
    made = {"zero": 0, "nan": np.nan, "faint": beyond * 1e-3, "noise": rng.normal(0, 300, beyond.shape)}
    beyond[:] = rng.integers(-32768, 32767, beyond.shape) if kind == "railed" else made[kind]
    return replace(block, samples=samples)


@pytest.mark.parametrize("from_s", [0, 14])
@pytest.mark.parametrize("kind", ["zero", "nan", "faint", "noise", "railed"])
def test_a_cut_is_placed_and_detection_goes_on_up_to_it(tmp_path, recording, kind, from_s):
    rows = {row["class"]: row for row in replay(tmp_path, with_cut(recording, kind, from_s))}
    assert sorted(rows) == ["fibre_cut", "hammering"]
    cut = rows["fibre_cut"]
    assert (cut["position_m"], cut["state"], cut["start"]) == (
        pytest.approx(128, abs=4),
        "open",
        f"2026-03-14T09:00:{from_s:02}.000Z",
    )


@pytest.mark.parametrize(("kind", "channel"), [("noise", 40), ("zero", 0), ("noise", 0)])
def test_a_cut_clears_when_it_is_mended(tmp_path, kind, channel):
    rows = replay(tmp_path, with_cut(noise(60, 100, spacing_m=3.2, first_channel_m=0), kind, 15, 30, channel))
    assert [(row["class"], row["state"]) for row in rows] == [("fibre_cut", "ended")]


def test_dead_stretches_and_gaps_raise_and_clear(tmp_path):
    block = noise(60, 100, spacing_m=3.2, first_channel_m=0)
    block.samples[3000:6000, 30:50] = 0
    block.samples[:, 70] = 0
    write_files(tmp_path / "recordings", block, only=[0, 1, 2, 3, 5])
    rows = replay(tmp_path, block.cut(0, 2000))
    assert [(row["class"], row["state"], row["position_m"]) for row in rows] == [
        ("dead_stretch", "ended", 96),
        ("data_loss", "ended", None),
    ]


def test_an_ignored_end_of_the_fibre_is_no_cut(tmp_path):
    block = with_cut(noise(20, 100, spacing_m=3.2, first_channel_m=0), "noise", 0)
    assert replay(tmp_path, block, "[[ignore]]\nfrom_m = 125\nto_m = 999") == []


def test_the_real_street_raises_its_walkers_and_nothing_else(tmp_path, samples):
    alarms = replay(tmp_path, daswatch.read(samples / "street", rate_hz=625, spacing_m=5.1065))
    assert set(classes(alarms)) == {"footsteps"} and 2 <= len(alarms) <= 6


def test_a_watched_folder_survives_its_traps(tmp_path, longer, wanted, caplog, monkeypatch):
    monkeypatch.setattr(folder_module, "REPORT_S", 2.5)
    write_files(made := tmp_path / "made", longer)
    (incoming := tmp_path / "in").mkdir()
    with running(site_file(tmp_path, FOLDER)) as monitor:
        os.utime(shutil.copy(made / "part0.h5", incoming / "z.h5"), (0, 0))  # old, and last by name
        examined(monitor, 10)
        for name, text in (("notes.txt", "hello"), (".hidden.h5", "x"), ("foreign.h5", "not HDF5")):
            (incoming / name).write_text(text)
        whole = (made / "part1.h5").read_bytes()
        with (incoming / "slow.h5").open("wb", buffering=0) as file:
            file.write(whole[: len(whole) // 2])
            shutil.copy(made / "part2.h5", incoming / "early.h5")
            time.sleep(1.2)
            file.write(whole[len(whole) // 2 :])
        examined(monitor, 30)
        shutil.copy(made / "part3.h5", hollow := tmp_path / "hollow.h5")
        with h5py.File(hollow, "r+") as file:
            file["Acquisition/Raw[0]/RawData"][500:] = 0
        hollow.rename(incoming / "filled.h5")
        time.sleep(1.2)
        with (incoming / "filled.h5").open("r+b") as file:
            file.write((made / "part3.h5").read_bytes())
        shutil.copy(made / "part0.h5", incoming / "again.h5")
        (incoming / "tomorrow").mkdir()
        for k in range(4, 9):
            (made / f"part{k}.h5").rename(incoming / "tomorrow" / f"{9 - k}.h5")
        examined(monitor, 90)
        wait_for(lambda: "foreign.h5: is not in a format" in caplog.text)
    assert tracks(stored(tmp_path)) == wanted and monitor.fibres[0].examined_s == pytest.approx(90)


def test_files_that_overlap_or_grow_give_each_sample_once(tmp_path, longer, wanted, monkeypatch):
    monkeypatch.setattr(recordings, "MAX_BLOCK_S", 1.0)
    (tmp_path / "in").mkdir()
    with running(site_file(tmp_path, FOLDER)) as monitor:
        for name, first_s, stop_s in (("a", 0, 20), ("a", 0, 35), ("b", 25, 90)):
            write_prodml(tmp_path / "in" / f"{name}.h5", longer.cut(200 * first_s, 200 * stop_s))
            examined(monitor, stop_s)
    assert tracks(stored(tmp_path)) == wanted and monitor.fibres[0].examined_s == pytest.approx(90)


def test_a_file_that_comes_late_is_still_examined(tmp_path, longer, monkeypatch):
    monkeypatch.setattr(folder_module, "HOLD_S", 0)
    write_files(tmp_path / "in", longer.cut(0, 2000))
    write_files(tmp_path / "in" / "after", longer.cut(10_000))
    with running(site_file(tmp_path, FOLDER)) as monitor:
        examined(monitor, 90)
        assert classes(stored(tmp_path)) == ["data_loss"]
        write_files(tmp_path / "in" / "late", longer.cut(2000, 10_000), 40)
        wait_for(lambda: classes(stored(tmp_path)) == ["data_loss", *BOTH])


def test_bare_arrays_take_their_times_from_their_names(tmp_path, longer, wanted):
    (tmp_path / "in").mkdir()
    for k in range(9):
        np.save(tmp_path / "in" / f"{at(10 * k):%H%M%S}.npy", longer.samples[2000 * k :][:2000])
    read_options = 'rate_hz = 200\nspacing_m = 3.2\nname_time = "%H%M%S"\nstart = 2026-03-14T00:00:00Z'
    with running(site_file(tmp_path, FOLDER + read_options)) as monitor:
        examined(monitor, 90)
    assert tracks(stored(tmp_path)) == wanted


def test_silence_raises_data_loss_with_its_cause_until_data_comes(tmp_path, recording, monkeypatch):
    monkeypatch.setattr(folder_module, "REPORT_S", 0.5)
    (tmp_path / "in").mkdir()
    np.save(tmp_path / "in" / "bare.npy", recording.samples[:2000])
    with running(site_file(tmp_path, FOLDER + "silence_s = 2")):
        assert "sample rate and channel spacing unknown" in wait_for(lambda: stored(tmp_path))[0]["detail"]
        write_files(tmp_path / "in", recording, only=[0])
        wait_for(lambda: stored(tmp_path)[0]["state"] == "ended")


def test_a_restart_keeps_the_background_and_the_open_alarms(tmp_path, longer, wanted):
    site = site_file(tmp_path, FOLDER)
    write_files(tmp_path / "in", longer, only=range(3))
    with running(site) as monitor:
        examined(monitor, 30)
        with pytest.raises(daswatch.DaswatchError, match="another monitor"), Monitor(load_site(site)):
            pass
    assert [(row["state"], row["end"] > "2026-03-14T09:00:27") for row in stored(tmp_path)] == [("open", True)] * 2
    write_files(tmp_path / "in", longer, only=range(3, 9))
    with running(site) as monitor:
        examined(monitor, 90)
    assert tracks(stored(tmp_path)) == wanted and monitor.fibres[0].examined_s == pytest.approx(60)


def test_a_kill_loses_and_repeats_nothing_and_sigterm_stops_cleanly(tmp_path, longer, wanted):
    write_files(tmp_path / "in", longer, only=range(3))
    with Webhook() as hook:
        command = [
            sys.executable,
            "-m",
            "daswatch",
            "monitor",
            site_file(tmp_path, f'{FOLDER}[[outputs]]\nwebhook = "{hook.url}"'),
        ]
        with subprocess.Popen(command) as first:
            try:
                wait_for(lambda: len({message["id"] for message in hook.messages}) == 2, 120)
            finally:
                first.kill()
        write_files(tmp_path / "in", longer, only=range(3, 9))
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as second:
            try:
                wait_for(lambda: sum(message["state"] == "ended" for message in hook.messages) >= 2, 120)
            finally:
                second.send_signal(signal.SIGTERM)
            assert "Stopped" in second.stderr.read() and second.wait() == 0
    rows = stored(tmp_path)
    assert tracks(rows) == wanted
    told = list(dict.fromkeys((message["id"], message["revision"]) for message in hook.messages))
    assert all(
        [revision for id, revision in told if id == row["id"]] == [*range(1, row["revision"] + 1)] for row in rows
    )


def test_the_budget_drops_neither_open_alarms_nor_labelled_evidence(tmp_path, longer):
    write_files(tmp_path / "in", longer, only=range(3))
    with running(site_file(tmp_path, "disk_budget_gb = 1e-6\n" + FOLDER)) as monitor:
        hammering, walker = wait_for(lambda: len(rows := stored(tmp_path)) == 2 and rows)
        wait_for(lambda: monitor.evidence.trouble and monitor.store.evidence(walker["id"]))
        assert len(list((tmp_path / "north-evidence").glob("*.h5"))) == 2
        monitor.service.act(walker["id"], "false_alarm", "kim")
        write_files(tmp_path / "in", longer, only=range(3, 9))
        examined(monitor, 90)
        monitor.evidence.writer.submit(monitor.evidence.tidy).result()
    assert [path.stem for path in (tmp_path / "north-evidence").glob("*.h5")] == [walker["id"]]
    assert len(stored(tmp_path)) == 2 and hammering["id"] in [row["id"] for row in stored(tmp_path, "events")]


def test_the_stream_of_an_independent_publisher_is_followed_through_its_restart(tmp_path, longer, wanted):
    xdas = pytest.importorskip("xdas")
    from xdas.io.asn import ZMQPublisher

    def play(first, stop):
        with ZMQPublisher(address) as publisher:
            publisher.wait_for_subscribers()
            for k in range(first, stop):
                start = np.datetime64("2026-03-14T09:00:00", "ns") + np.timedelta64(k, "s")
                times = xdas.Coordinate["interpolated"].from_block(start, 200, np.timedelta64(5, "ms"), dim="time")
                places = xdas.Coordinate["interpolated"].from_block(0.0, 100, 3.2, dim="distance")
                publisher.submit(xdas.DataArray(longer.samples[200 * k :][:200], {"time": times, "distance": places}))
            examined(monitor, stop)

    address = f"tcp://127.0.0.1:{free_port()}"
    with running(site_file(tmp_path, f'[source]\noptodas = "{address}"\ncheck_clock = false')) as monitor:
        play(0, 30)
        play(30, 80)
        assert tracks(stored(tmp_path)) == wanted
        play(81, 90)
    assert [(row["class"], row["state"]) for row in stored(tmp_path)[2:]] == [("data_loss", "ended")]


@pytest.mark.parametrize("way", ["--publish", "--out"])
def test_simulate_plays_a_live_interrogator(tmp_path, run, way):
    (tmp_path / "in").mkdir()
    address = f"tcp://127.0.0.1:{free_port()}"
    target = [address] if way == "--publish" else [tmp_path / "in", "--live"]
    with running(site_file(tmp_path, f'[source]\noptodas = "{address}"' if way == "--publish" else FOLDER)) as monitor:
        wait_for(lambda: way == "--out" or monitor.fibres[0].source.thread)
        scene = ("--seed", 4, "--duration", 60, "--length", 300, "--rate", 200, "--spacing", 5, "--threats", 1)
        outcome = run("simulate", way, *target, *scene, "--strength", 22, 22, "--speed", 25)
        assert wait_for(lambda: stored(tmp_path))[0]["class"] in outcome.out

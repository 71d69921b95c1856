"""Each way of being blind raises the one fault that names it, live and offline alike."""

import json
import os
import shutil
import sqlite3
import time
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import mischief
import numpy as np
import pytest
from helpers import at, noise, whole
from mischief import FORGET, RESTART, Play, channels, perform, shifted
from receivers import wait_for
from sites import FOLDER, classes, examined, replay, running, site_file, stored, write_files

import daswatch
from daswatch.io.formats.prodml import write_prodml
from daswatch.monitor import clock
from daswatch.simulation.scene import Scene
from daswatch.simulation.site import Site
from daswatch.simulation.threats import Threat
from daswatch.types import FAULT_CLASSES, Layout

pytestmark = pytest.mark.usefixtures("no_waiting")


def facts(rows):
    return [(row["class"], row["state"]) for row in rows]


@pytest.fixture
def play():
    """Quiet fibre with a pattern of its own, and a dig at 480 m from 95 s."""
    layout = Layout(200, 4, 150)
    site = Site.draw(1_400_001, layout).bare()
    scene = Scene(site, 1, 150, [Threat("digging", *mischief.DIG_S, 480, 26)], traffic=False, weather=False)
    return Play(np.random.default_rng(0), whole(scene), 480, 50, 75, 5)


def act_on(play, is_stream=False):
    play.piece_s = 0.25 if is_stream else play.piece_s
    play.split()
    return play


@pytest.mark.parametrize("is_stream", [False, True])
@pytest.mark.parametrize("step_s", [-15, -3600, -at(0).timestamp()])
def test_after_the_clock_steps_back_gaps_and_cuts_are_still_seen(tmp_path, play, step_s, is_stream):
    play.block.samples[140 * 200 :, 100:] = 0
    act_on(play, is_stream).change(lambda block: [shifted(block, step_s)])
    play.change(lambda block: [], 75, 80)
    alarms, faults = perform(play, tmp_path, is_stream)
    assert classes(alarms) == ["digging"] and facts(faults) == [("data_loss", "ended"), ("fibre_cut", "open")]


def test_a_step_back_within_a_long_file_drops_no_sample(tmp_path, play):
    play.piece_s = 50
    act_on(play).change(lambda block: [shifted(block, -45)], 100)
    alarms, faults = perform(play, tmp_path, False)
    heard_s = sum((datetime.fromisoformat(one["end"]) - datetime.fromisoformat(one["start"])).seconds for one in alarms)
    assert not faults and heard_s > 25


def test_a_stopped_timestamp_is_a_fault_and_the_dig_is_still_heard(tmp_path, play):
    mischief.stopped_timestamp(act_on(play, True))
    alarms, faults = perform(play, tmp_path, True)
    assert classes(alarms) == ["digging"] and facts(faults) == [("unwatched", "open")]


@pytest.mark.parametrize("is_stream", [False, True])
def test_a_restart_of_the_interrogator_raises_data_loss_alone(tmp_path, play, is_stream):
    play.block.samples[play.onset :] *= 10 ** (play.rng.normal(4, 3, 150) / 20)  # other fading, and another gain
    act_on(play, is_stream).change(lambda block: [shifted(block, 400)])
    play.pieces.insert(play.index(play.onset_s), RESTART)
    alarms, (fault,) = perform(play, tmp_path, is_stream)
    assert (fault["class"], fault["start"][11:], fault["end"][11:]) == ("data_loss", "09:00:50.000Z", "09:07:30.000Z")
    assert classes(alarms) == ["digging"]


@pytest.mark.parametrize("then", ["gap", "trimmed", RESTART, FORGET])
@pytest.mark.parametrize("level_db", [-12, 40])
def test_a_known_cut_stays_one_open_alarm(tmp_path, play, then, level_db):
    tail = play.block.samples[40 * 200 :, play.edge :]
    tail[:] = play.noise(tail, level_db)
    act_on(play)
    if then == "gap":
        play.change(lambda block: [shifted(block, 360)], 90)
    elif then == "trimmed":
        play.change(lambda block: [channels(block, 0, play.edge)], 90)
    else:
        play.pieces.insert(play.index(90), then)
    alarms, faults = perform(play, tmp_path, False)
    assert [(one["class"], one["revision"], one["position_m"]) for one in faults if one["class"] != "data_loss"] == [
        ("fibre_cut", 1, pytest.approx(300, abs=8))
    ]
    assert not alarms


def test_a_splice_says_where_and_how_much_until_it_is_accepted(tmp_path, play, run):
    samples = play.block.samples
    samples[play.onset :, 60:] = samples[play.onset :, 50:-10].copy()
    samples[play.onset :, 50:60] = play.noise(samples[play.onset :, 50:60], 0)
    write_files(tmp_path / "in", play.block, only=range(12))
    with running(site := site_file(tmp_path, FOLDER)) as monitor:
        examined(monitor, 120)
        (fault,) = [row for row in stored(tmp_path) if row["class"] in FAULT_CLASSES]
        assert (fault["class"], fault["position_m"]) == ("fibre_changed", pytest.approx(200, abs=25))
        assert "40 m longer" in fault["detail"]
    assert run("accept", site, "--by", "kim").status == 0
    write_files(tmp_path / "in", play.block, only=range(12, 15))
    with running(site) as monitor:
        examined(monitor, 150)
        assert [(one["change"], one["who"]) for one in monitor.store.history(fault["id"])][1:] == [("ended", "kim")]
    assert [row["state"] for row in stored(tmp_path) if row["class"] in FAULT_CLASSES] == ["ended"]


def test_an_accepted_cut_is_on_show_and_is_watched_again_once_mended(tmp_path, play, run):
    play.block.samples[20 * 200 : 60 * 200, play.edge :] = 0
    play.block.samples[80 * 200 :, 100:] = 0
    write_files(tmp_path / "in", play.block, only=range(3))
    with running(site := site_file(tmp_path, FOLDER)) as monitor:
        examined(monitor, 30)
        run("accept", site, "--by", "kim")
        wait_for(lambda: facts(stored(tmp_path)) == [("fibre_cut", "ended")])
        write_files(tmp_path / "in", play.block, only=range(3, 9))
        examined(monitor, 90)
    assert [(row["position_m"], row["state"]) for row in stored(tmp_path)] == [(300, "ended"), (400, "open")]
    (accepted,) = [row for row in stored(tmp_path, "cover") if row["state"] == "accepted"]
    assert (accepted["from_m"], accepted["until"][11:19], accepted["detail"]) == (298, "09:01:09", "accepted by kim")


@pytest.mark.parametrize(
    ("text", "span_m"),
    [
        ('[[zones]]\nname = "Far"\nfrom_m = 700\nto_m = 715', [700, 715]),
        ('[[zones]]\nname = "Long"\nfrom_m = 100\nto_m = 700', [398, 700]),
        ('[[zones]]\nname = "Roughly"\nfrom_m = 100\nto_m = 410', None),
    ],
)
def test_a_zone_past_the_end_is_unwatched(tmp_path, text, span_m):
    rows = replay(tmp_path, noise(30, 100, spacing_m=4, first_channel_m=0), text)
    assert [[row["class"], row["position_m"], row["end_position_m"]] for row in rows] == (
        [["unwatched", *span_m]] if span_m else []
    )


def test_the_ledger_accounts_for_every_metre_and_second(tmp_path, run):
    block = noise(60, 100, spacing_m=4, first_channel_m=0)
    block.samples[8000:, 75:] = 0
    block.samples[:, 10] = 0
    write_files(tmp_path / "recordings", block, only=[0, 1, 3, 4, 5])
    replay(tmp_path, block.cut(0, 2000), "[[ignore]]\nfrom_m = -5\nto_m = 20")
    rows = [json.loads(line) for line in run("alarms", tmp_path / "site.toml", "--cover", "--json").out.splitlines()]

    def state(place_m, time_s):
        time = at(time_s).isoformat()[:19] + ".250Z"
        return [one for one in rows if one["from_m"] < place_m < one["to_m"] and one["since"] < time < one["until"]][
            -1
        ]["state"]

    assert {state(place_m + 0.5, time_s) for place_m in range(398) for time_s in range(60)}
    spots = [(10, 15), (40, 15), (100, 5), (100, 15), (100, 25), (350, 35), (350, 40)]
    assert [state(*spot) for spot in spots] == [
        "ignored",
        "masked",
        "warming_up",
        "examined",
        "no_data",
        "examined",
        "cut",
    ]
    assert "no data" in run("alarms", tmp_path / "site.toml", "--cover").out


def test_an_outage_is_one_fault_with_its_true_length_across_a_restart(tmp_path):
    block = noise(60)
    site = site_file(tmp_path, FOLDER + "silence_s = 1")
    write_files(tmp_path / "in", block, only=[0])
    for _ in range(2):
        with running(site) as monitor:
            wait_for(lambda: monitor.fibres[0].account.loss)
    (fault,) = stored(tmp_path)
    assert fault["start"] == "2026-03-14T09:00:10.000Z" and fault["end"] > "2026-03-14T09:00:12"
    write_files(tmp_path / "in", block, only=[4, 5])
    with running(site_file(tmp_path, FOLDER)) as monitor:
        examined(monitor, 60)
    assert [(row["id"], row["state"], row["end"]) for row in stored(tmp_path)] == [
        (fault["id"], "ended", "2026-03-14T09:00:40.000Z")
    ]


def test_data_three_hours_behind_raises_clock_and_disarms_nothing(tmp_path, recording, monkeypatch):
    monkeypatch.setattr(clock, "SETTLE_S", 0.3)
    now = datetime.now(UTC).replace(microsecond=0)
    hours = f"{now - timedelta(hours=1):%H:%M}-{now + timedelta(hours=1):%H:%M}"
    zone = f'timezone = "UTC"\n[[zones]]\nname = "Yard"\nfrom_m = 0\nto_m = 100\nschedule = "{hours}"\n'
    zone += 'alarm_on = "hammering"\nmute = "hammering"\n'
    behind = replace(recording, start=now - timedelta(hours=3))
    write_files(tmp_path / "in", behind, only=[0])
    with running(site_file(tmp_path, f'{zone}[source]\nfolder = "in"')) as monitor:
        wait_for(lambda: monitor.fibres[0].examined_s == 10)
        time.sleep(0.6)
        assert not stored(tmp_path), "what was there at the start is a backlog"
        write_files(tmp_path / "in", behind, only=range(1, 4))
        wait_for(lambda: classes(stored(tmp_path)) == ["clock", "footsteps", "hammering"])
        write_prodml(tmp_path / "in" / "now.h5", replace(recording.cut(8000), start=now))
        wait_for(lambda: ("clock", "ended") in facts(stored(tmp_path)))


def test_a_short_late_file_alarms_at_once(tmp_path, recording, scene):
    quiet = whole(Scene(scene.site, 2, 60, traffic=False, weather=False))
    write_files(tmp_path / "in", quiet, only=[0, 1, 3, 4, 5])
    with running(site_file(tmp_path, FOLDER)) as monitor:
        examined(monitor, 60)
        write_prodml(tmp_path / "in" / "late.h5", recording.cut(21 * 200, 29 * 200))
        alarm = wait_for(lambda: [row for row in stored(tmp_path) if row["class"] == "hammering"], 20)[0]
        wait_for(lambda: monitor.store.evidence(alarm["id"]))


@pytest.mark.parametrize("is_live", [False, True])
def test_local_names_in_the_repeated_hour_are_settled_by_their_order(tmp_path, is_live):
    block = replace(noise(80), start=datetime(2026, 10, 25, 0, 59, 20, tzinfo=UTC))
    (tmp_path / "in").mkdir()
    read_options = {"rate_hz": 200, "spacing_m": 2.5, "name_time": "%Y%m%d_%H%M%S", "timezone": "Europe/Oslo"}
    for first in range(0, 16_000, 2000):
        part = block.cut(first, first + 2000)
        np.save(tmp_path / "in" / f"{part.start.astimezone(ZoneInfo('Europe/Oslo')):%Y%m%d_%H%M%S}.npy", part.samples)
        time.sleep(0.012)
    if not is_live:
        found = daswatch.read(tmp_path / "in", **read_options)
        assert found.start == block.start and np.array_equal(found.samples, block.samples)
        return
    with running(
        site_file(tmp_path, FOLDER + "".join(f"{key} = {value!r}\n" for key, value in read_options.items()))
    ) as monitor:
        wait_for(lambda: monitor.fibres[0].now == block.end)
    assert monitor.fibres[0].examined_s == 80 and not stored(tmp_path)


TWO = """
zones = [{name = "Yard", fibre = "east", from_m = 0, to_m = 100, severity = "critical"}]
[[fibres]]
name = "east"
source = { folder = "in", files = "east/*", check_clock = false }
route = "route.csv"
[[fibres]]
name = "west"
source = { folder = "in", files = "west/*", check_clock = false }
to_m = 500
[[fibres]]
name = "spur"
source = { folder = "not mounted", silence_s = 0.5 }
"""


def test_each_fibre_has_its_own_zones_route_and_faults_and_detect_agrees(tmp_path, recording, run):
    (tmp_path / "route.csv").write_text("distance_m,lat,lon\n0,60,10\n1000,60.01,10\n")
    (tmp_path / "in").mkdir()
    for name in ("east", "west"):
        write_files(tmp_path / "in" / name, recording)
    with running(site := site_file(tmp_path, TWO)) as monitor:
        for name in ("east", "west"):
            examined(monitor, 50, name)
        wait_for(lambda: "data_loss" in classes(stored(tmp_path)))

    def told(rows):
        return sorted((row["fibre"], row["class"], row["zone"], row["latitude"] is not None) for row in rows)

    assert told(stored(tmp_path)) == [
        ("east", "footsteps", None, True),
        ("east", "hammering", "Yard", True),
        ("spur", "data_loss", None, False),
        ("west", "footsteps", None, False),
        ("west", "hammering", None, False),
        ("west", "unwatched", None, False),
    ]
    outcome = run("detect", tmp_path / "in", "--site", site, "--out", tmp_path / "a.jsonl")
    offline = [json.loads(line) for line in (tmp_path / "a.jsonl").read_text().splitlines()]
    assert {row["id"] for row in offline} == {row["id"] for row in stored(tmp_path) if row["fibre"] != "spur"}
    assert "no recordings were given of spur" in outcome.err
    assert len(run("alarms", site, "--json", "--fibre", "east").out.splitlines()) == 2
    assert "--fibre" in run("detect", tmp_path / "route.csv", "--site", site).err


@pytest.mark.parametrize("step_s", [-15, -3600])
@pytest.mark.parametrize("named_by", ["number", "time"])
def test_a_backlog_in_which_the_clock_steps_back_is_read_as_it_was_written(tmp_path, play, run, step_s, named_by):
    play.block.samples[140 * 200 :, 100:] = 0
    (tmp_path / "in").mkdir()
    for k in range(75):
        part = shifted(play.block.cut(400 * k, 400 * k + 400), step_s * (k >= 53))
        path = tmp_path / "in" / (f"{k}.h5" if named_by == "number" else f"{part.start:%H%M%S}.h5")
        write_prodml(path, part)
        if named_by == "time":
            os.utime(path, (at(2 * k).timestamp(),) * 2)
    with running(site := site_file(tmp_path, FOLDER)) as monitor:
        wait_for(lambda: monitor.fibres[0].examined_s == 150)
    run("detect", tmp_path / "in", "--site", site, "--out", tmp_path / "a.jsonl")
    for rows in (stored(tmp_path), map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines())):
        told = facts(rows)
        assert {label for label, _ in told} == {"digging", "fibre_cut"} and told.count(("fibre_cut", "open")) == 1


def test_one_file_dated_minutes_ahead_does_not_take_the_present_with_it(tmp_path, play):
    play.piece_s = 2
    act_on(play)
    ahead_s = (datetime.now(UTC) - at(90)).total_seconds() + 200
    play.change(lambda block: [shifted(block, ahead_s)], 90, 92)
    alarms, faults = perform(play, tmp_path, False)
    assert classes(alarms) == ["digging"]
    assert [(one["class"], one["detail"][:3]) for one in faults] == [("data_loss", "2 s")]


def test_a_cut_outlives_the_loss_of_all_that_was_learnt_as_in_an_upgrade(tmp_path, play):
    tail = play.block.samples[20 * 200 :, play.edge :]
    tail[:] = play.noise(tail, -30)
    write_files(tmp_path / "in", play.block, only=range(3))
    with running(site := site_file(tmp_path, FOLDER)) as monitor:
        examined(monitor, 30)
    with closing(sqlite3.connect(tmp_path / "north.db")) as db, db:
        db.execute("DELETE FROM fingerprints")
    (tmp_path / "north-state").unlink()
    shutil.rmtree(tmp_path / "in")
    write_files(tmp_path / "in", play.block, only=range(3, 9))
    with running(site) as monitor:
        examined(monitor, 90)
    assert facts(stored(tmp_path)) == [("fibre_cut", "open")]

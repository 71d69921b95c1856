"""Files of each released format version. They are never edited: whatever changes, these must still open whole."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import at, noise

import daswatch
from daswatch.alarms.alarm import Alarm, Change
from daswatch.alarms.life_cycle import Life, Response
from daswatch.engine.memory import unpack_checks
from daswatch.io.formats.prodml import write_prodml
from daswatch.io.read_options import ReadOptions
from daswatch.models.clip_model import load_clip_model
from daswatch.models.model import Advice, ClassSpec, StrikeRule, Thresholds
from daswatch.site.added_works import AddedWorks
from daswatch.store import queues, retention
from daswatch.store.store import Filter, Store
from daswatch.training.data.site_data import SiteData

FIRST = Path(__file__).parent / "stored" / "1"
SECOND = FIRST.with_name("2")
FOURTH = FIRST.with_name("4")


def test_a_model_of_version_1_gives_the_scores_that_it_gave():
    model = daswatch.load_model(FIRST / "model")
    levels, trace = 10 * torch.arange(3 * 80 * 9.0).reshape(1, 3, 80, 9).sin(), np.sin(np.arange(256) ** 1.5)
    assert model.network(levels)[0, :, 0, 0].tolist() == pytest.approx([-3.6985, -3.6946, -3.9747], abs=1e-3)
    assert model.second.judge([trace[None]])[0][0] == pytest.approx([0.303, 0.3912, 0.3058], abs=1e-3)
    assert (model.names, model.threat_thresholds.evidence, model.advice.on) == (("digging", "cattle"), 15, True)
    assert model.hash == "6161f29a4da53dac", "stores and folders of models name it by this"
    assert daswatch.detect(noise(), model).coverage.complete


def test_a_label_table_of_version_1(tmp_path):
    write_prodml(tmp_path / "a.h5", noise())
    labels = SiteData.open(tmp_path / "a.h5", FIRST / "labels.csv", ReadOptions()).all_labels
    assert [(one.label, one.start, one.end) for one in labels] == [
        ("background", at(0), at(6)),
        ("footsteps", at(1.5), at(4)),
        ("digging", at(2), at(5)),
    ]
    assert [(one.position_m, one.end_position_m, one.width_m) for one in labels[1:]] == [
        (105, 120, None),
        (110, 110, 20),
    ]


def test_a_store_of_version_1(tmp_path):
    path = Path(shutil.copy(FIRST / "north.db", tmp_path))
    with Store(path) as reader:
        unmigrated = list(reader.every("alarms", Filter()))
    assert list(tmp_path.iterdir()) == [path], "a reader leaves no files that could lock the monitor out"
    store = Store(path, write=True)
    store.database.open()
    assert list(store.every("alarms", Filter())) == unmigrated and not list(store.cover(Filter()))
    alarms = [(row["class"], row["state"], row["zone"], row["position_m"]) for row in store.every("alarms", Filter())]
    assert alarms == [
        ("digging", "dismissed", "Yard", 100),
        ("digging", "open", None, 400),
        ("fibre_cut", "open", None, 900),
    ]
    assert [(one["change"], one["who"], one["note"]) for one in store.history("e0")][1:] == [
        ("ended", "", ""),
        ("dismissed", "operator", "a pump"),
    ]
    assert [alarm.id for alarm in store.labelled()] == ["e0"] and store.alarm("e1").model == "0123456789abcdef"
    assert [row["reason"] for row in store.every("events", Filter())] == [None, "harmless"]
    retention.tidy(store.database, 1e9, print)
    assert store.database.one("SELECT count(*) FROM outbox") == (5,), "what was undelivered is still to be sent"


def test_a_model_of_version_2_keeps_its_settings():
    model = daswatch.load_model(SECOND / "model")
    assert model.classes == (
        ClassSpec("digging", pause_s=30, evidence_factor=0.4, odds_factor=1.5),
        ClassSpec("cattle", speed_m_s=1, top_speed_m_s=6),
    )
    assert model.features.bands_hz == ((5, 20), (20, 60))
    assert model.features.upper_bands_hz == ((90, 450),)
    assert model.features.floor_db == -9
    assert model.threat_thresholds == Thresholds(score=0.6, evidence=15, hold=0.45)
    assert model.harmless_thresholds == Thresholds(score=0.5, evidence=2.5, hold=0.35)
    assert model.advice == Advice(on=True, weight=0.7, reject=0.9, clear=0.94, doubt=0.35, suspect=0.5, beams=True)
    assert model.strikes == StrikeRule(label="digging", needed=3, longest_gap_s=15, score=0.3)
    assert model.trained_on == {"summary": "Random weights, to test the format."}
    assert model.hash == "76fd71d4b300253c", "stores and folders of models name it by this"


def test_a_model_of_version_2_gives_the_scores_that_it_gave():
    model = daswatch.load_model(SECOND / "model")
    levels = 10 * torch.arange(4 * 160 * 9.0).reshape(1, 4, 160, 9).sin()
    trace = np.sin(np.arange(256) ** 1.5)
    assert model.network(levels)[0, :, 0, 0].tolist() == pytest.approx([-4.5668, -4.2525, -4.7655, -3.6905], abs=1e-3)
    assert model.second.judge([trace[None]])[0][0] == pytest.approx([0.4391, 0.3431, 0.2178], abs=1e-3)
    assert daswatch.detect(noise(), model).coverage.complete


def test_a_clip_model_of_version_2_gives_the_scores_that_it_gave():
    model = load_clip_model(SECOND / "clip-model")
    assert model.classes == ("digging", "background")
    assert model.scores == {"accuracy": 0.5}
    assert (model.spec.denoiser, model.spec.rule, model.spec.rate_hz) == ("wavelet", "plain", 250)
    layout = model.spec.grt
    assert (layout.recurrence_dimension, layout.recurrence_delay, layout.recurrence_threshold) == (3, 2, 0.1)
    trace = np.sin(np.arange(256) / 9) + 0.3 * np.sin(np.arange(256) ** 1.5)
    scores, embeddings = model.judge([trace[None]])
    assert scores[0] == pytest.approx([0.2137, 0.7863], abs=1e-3)
    assert embeddings[0, :3] == pytest.approx([0.2347, -1.4516, -1.3328], abs=1e-3)


@pytest.fixture(params=["reader", "monitor"])
def fourth_store(request, tmp_path):
    """A copy of the store of version 4: as a reader finds it, and as the monitor leaves it after any migration."""
    path = Path(shutil.copy(FOURTH / "north.db", tmp_path))
    with Store(path, write=request.param == "monitor") as store:
        store.database.open()
        yield store


def test_a_store_of_version_4_keeps_its_alarms_and_events(fourth_store):
    alarms = [(row["id"], row["class"], row["state"]) for row in fourth_store.every("alarms", Filter())]
    assert alarms == [("e0", "digging", "dismissed"), ("e1", "footsteps", "open"), ("f0", "clock", "acknowledged")]
    assert fourth_store.alarm("e0") == Alarm(
        id="e0",
        revision=4,
        label="digging",
        start=at(10),
        end=at(30),
        fibre="East",
        position_m=105,
        end_position_m=110,
        width_m=20,
        offset_m=4,
        furthest_m=4,
        earlier_offset_m=12,
        zone="Yard",
        zones=["Yard", "Gate"],
        present_zones=["Gate"],
        severity="high",
        score=0.9,
        latitude=60.001,
        longitude=10,
        end_latitude=60.002,
        end_longitude=10,
        kp=4.105,
        end_kp=4.11,
        life=Life(ongoing=False, response=Response.FALSE_ALARM),
        asked_revision=2,
        judged_revision=4,
        site="North",
        model="0123456789abcdef",
        events=["e0"],
        echoes=["e9"],
        first_stage={"digging": 0.9},
        second_stage={"digging": 0.7, "background": 0.3},
    )
    assert fourth_store.alarm("e1").waiting_since == at(17)
    assert fourth_store.alarm("f0").cause == "behind"
    assert [row["id"] for row in fourth_store.every("alarms", Filter(zone="Gate", fibre="East"))] == ["e0"]
    assert [alarm.id for alarm in fourth_store.labelled()] == ["e0"]
    history = fourth_store.history("e0")
    assert [(one["change"], one["who"], one["note"], one["verdict"], one["offset_m"]) for one in history] == [
        ("opened", "", "", None, 12),
        ("escalated", "", "", None, 4),
        ("ended", "", "", None, 4),
        ("dismissed", "Åse", "a pump", "false_alarm", 4),
    ]
    assert fourth_store.evidence("e0")["place_m"] == 105
    events = [(row["class"], row["offset_m"], row["reason"]) for row in fourth_store.every("events", Filter())]
    assert events == [("digging", 4, None), ("vehicle", None, "harmless")]


def test_a_store_of_version_4_keeps_what_it_knew_of_the_fibre(fourth_store):
    cover = [(row["state"], row["from_m"], row["to_m"], row["watched_from"]) for row in fourth_store.cover(Filter())]
    assert cover == [("warming_up", 98.8, 128.8, None), ("examined", 98.8, 128.8, None), ("dead", 120, 125, "West")]
    (check,) = unpack_checks(fourth_store.fingerprint("East"), left_out=[])
    assert check.layout == noise().layout
    assert check.fingerprint.quiet[0, :3] == pytest.approx([2.7127, 3.0737, 2.6973], abs=1e-3)
    assert fourth_store.fact("fibre East")["heard"] == [[98.8, 128.8]]
    assert fourth_store.heard_until_s("East", "1b0ba56169bbc838 0") == at(40).timestamp()


def test_a_store_of_version_4_keeps_its_works_and_its_log_of_changes(fourth_store):
    assert fourth_store.works() == [
        AddedWorks(
            id="w0",
            reason="new drain",
            classes=["digging"],
            fibre="East",
            from_m=100,
            to_m=115,
            from_kp=None,
            to_kp=None,
            start=at(3600),
            end=at(7200),
            shelved=False,
            by="operator",
            added=at(37),
        )
    ]
    changes = fourth_store.changes(Filter())
    assert [row["subject"] for row in changes] == ["settings", "settings", "settings", "model", "works"]
    assert (changes[-1]["who"], changes[-1]["what"]) == ("operator", 'added works "new drain"')


@pytest.mark.parametrize("fourth_store", ["monitor"], indirect=True)
def test_a_store_of_version_4_keeps_what_each_output_has_still_to_send(fourth_store):
    retention.tidy(fourth_store.database, 1e9, print)
    waiting = queues.register(fourth_store.database, {"hook": "message", "pager": "escalation", "plc": "modbus"})
    unsent = [Change.from_json(message) for message in waiting["hook"].messages]
    assert [(change.alarm.id, change.what) for change in unsent] == [("f0", "opened"), ("f0", "acknowledged")]
    assert len(waiting["pager"].messages) == 7
    assert not waiting["plc"].messages
    assert [(row["output"], row["id"], row["reason"]) for row in fourth_store.rejected()] == [
        ("hook", "e1", "HTTP 400")
    ]

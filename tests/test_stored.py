"""Files of each released format version. They are never edited: whatever changes, these must still open whole."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import at, noise

import daswatch
from daswatch.io.formats.prodml import write_prodml
from daswatch.io.read_options import ReadOptions
from daswatch.store import retention
from daswatch.store.store import Filter, Store
from daswatch.training.data.site_data import SiteData

FIRST = Path(__file__).parent / "stored" / "1"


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

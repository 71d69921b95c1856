import json
from dataclasses import replace

import pytest
from sites import classes, site_file, stored, write_files

import daswatch
from daswatch.cover.check import FibreCheck
from daswatch.engine.examiner import Examiner
from daswatch.io.ticks import in_ticks
from daswatch.models.model import Thresholds
from daswatch.monitor.service import Monitor
from daswatch.site.file import Site, load_site
from daswatch.site.rules import Rules
from daswatch.training import retraining


def shelve(console, model, refused=None):
    model.save(folder := console.folder / "north-models" / model.hash)
    folder.with_suffix(".json").write_text(json.dumps({"hash": model.hash, "trained": "2026", "refused": refused}))
    return console.client("operator").post(f"/api/models/{model.hash}/use")


def test_a_switch_leaves_no_gap_and_no_second_alarm(start, tmp_path, recording, expected):
    other = replace(daswatch.load_model(), threat_thresholds=Thresholds(0.6, 9))
    write_files(tmp_path / "in", recording, 5, only=range(3))
    with start(tmp_path) as console:
        console.examined(15)  # the hammering has begun, and is not yet an alarm
        assert (
            "misses more"
            in shelve(console, replace(other, threat_thresholds=Thresholds(0.6, 99)), "it misses more").text
        )
        assert shelve(console, other).status_code == 202
        write_files(tmp_path / "in", recording, 5, only=range(3, 10))
        console.examined(50)
    rows = stored(tmp_path)
    # The old model had heard more, so it raised both.
    assert classes(rows) == ["footsteps", "hammering"] and {row["model"] for row in rows} == {
        daswatch.load_model().hash
    }
    assert rows[0]["start"][:19] == f"{expected[0].start:%Y-%m-%dT%H:%M:%S}" and len(rows[0]["events"]) == 2


def test_a_new_model_that_names_a_source_otherwise_raises_no_second_alarm(recording):
    model = daswatch.load_model()
    swapped = {"digging": "hammering", "hammering": "digging"}
    other = replace(model, classes=tuple(replace(one, name=swapped.get(one.name, one.name)) for one in model.classes))
    site = Site.of_no_file()
    examiner = Examiner(0, FibreCheck(recording.layout), model, Rules(site, site.fibres[0], model.names, model.threats))
    for k, tick in enumerate(in_ticks([recording.cut(0, 8000)], 0.5)):
        if k == 48:
            examiner.switch(other)
        report = examiner.examine(tick)
    heard = {(event.label, event.model) for event in report.active if event.position_m < 100}
    assert heard == {("hammering", model.hash), ("hammering", "")}


def test_switching_to_and_fro_ends_no_alarm(start, tmp_path, recording):
    bundled = daswatch.load_model()
    other = replace(bundled, threat_thresholds=Thresholds(0.6, 9))
    write_files(tmp_path / "in", recording, 2, only=range(12))
    with start(tmp_path) as console:
        console.examined(24)
        for k, model in enumerate((other, other, bundled, other), start=12):
            shelve(console, model).raise_for_status()
            write_files(tmp_path / "in", recording, 2, only=[k])
            console.examined(2 * k + 2)
        write_files(tmp_path / "in", recording, 2, only=range(16, 18))
        console.examined(36)
        histories = [console.monitor.store.history(row["id"]) for row in stored(tmp_path)]
    assert len(histories) == 2 and "ended" not in [row["change"] for rows in histories for row in rows]
    assert {
        row["model"] for row in stored(tmp_path, "events") if row["id"] in {one["id"] for one in stored(tmp_path)}
    } <= {bundled.hash}


@pytest.mark.parametrize(
    ("fact", "kept"),
    [
        ({"instead_of": "03e54b0e65af158c"}, True),
        ({"instead_of": "0123456789abcdef", "instead_of_bundled": True}, True),
        ({"instead_of": "0123456789abcdef", "instead_of_bundled": False}, False),
    ],
)
def test_new_bundled_weights_undo_no_choice_but_a_changed_site_file_does(fact, kept, tmp_path):
    chosen = replace(daswatch.load_model(), threat_thresholds=Thresholds(0.6, 9))
    chosen.save(tmp_path / "north-models" / chosen.hash)
    (tmp_path / "in").mkdir()
    site = load_site(site_file(tmp_path, '[source]\nfolder = "in"'))
    with Monitor(site) as monitor:
        monitor.service.pending.facts["model"] = {"hash": chosen.hash, **fact}
        monitor.service.save()
    with Monitor(site) as monitor:
        assert (monitor.model.hash == chosen.hash) == kept


def test_a_model_taught_to_ignore_real_threats_is_refused(tmp_path, recording, monkeypatch):
    monkeypatch.setattr(retraining, "FIXED_SEEDS", retraining.FIXED_SEEDS[:3])
    write_files(tmp_path / "in", recording)
    (tmp_path / "labels.csv").write_text("file,class\n,background\n")
    options = {"steps": 60, "simulated_scenes": 0, "learning_rate": 0.02}
    report = retraining.retrain(
        daswatch.load_model(), tmp_path / "in", tmp_path / "labels.csv", tmp_path / "new", lambda *_: None, **options
    )
    assert report["refused"] == "it misses more of the fixed threats"
    assert "the one that it began from finds" in daswatch.load_model(tmp_path / "new").scores["warnings"][0]

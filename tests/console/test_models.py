import json
from dataclasses import replace

from sites import classes, stored, write_files

import daswatch
from daswatch.models.model import Thresholds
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
    assert classes(rows) == ["footsteps", "hammering"] and {row["model"] for row in rows} == {other.hash}
    assert rows[0]["start"][:19] == f"{expected[0].start:%Y-%m-%dT%H:%M:%S}" and len(rows[0]["events"]) == 2


def test_a_model_taught_to_ignore_real_threats_is_refused(tmp_path, recording, monkeypatch):
    monkeypatch.setattr(retraining, "FIXED_SEEDS", retraining.FIXED_SEEDS[:3])
    write_files(tmp_path / "in", recording)
    (tmp_path / "labels.csv").write_text("file,class\n,background\n")
    options = {"steps": 60, "simulated_scenes": 0, "learning_rate": 0.02}
    report = retraining.retrain(
        daswatch.load_model(), tmp_path / "in", tmp_path / "labels.csv", tmp_path / "new", lambda *_: None, **options
    )
    assert report["refused"] == "it misses more of the fixed threats"

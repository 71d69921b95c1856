import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import at
from scipy import stats

import daswatch
from daswatch import Event, Label
from daswatch.training.calibration import calibrate
from daswatch.training.event_scores import EventScores, score_events
from daswatch.training.window_scores import BINS, bins_of, with_intervals
from daswatch.types import THREATS

DIG = Label("digging", at(10), at(70), 500, 500)


def event(label, start_s, end_s, position_m):
    return Event(
        label, at(start_s), at(end_s), position_m, position_m, id=f"{start_s}", score=1, opened=at(start_s + 3)
    )


@pytest.mark.parametrize(
    ("events", "found", "named", "repeats", "nuisances"),
    [
        ([("digging", 12, 68, 504)], 1, 1, 0, 0),
        ([("hammering", 12, 50, 504), ("digging", 55, 68, 490)], 1, 0, 1, 0),
        ([("digging", 12, 25, 500)], 0, 0, 0, 0),
        ([("digging", 12, 95, 500)], 0, 0, 0, 0),
        ([("digging", 12, 68, 540), ("digging", 100, 110, 500), ("vehicle", 10, 70, 500)], 0, 0, 0, 2),
    ],
)
def test_found_named_repeats_and_nuisances(events, found, named, repeats, nuisances):
    summary = score_events([event(*one) for one in events], [DIG], THREATS, 48).summary()
    assert [summary[name] for name in ("found", "named", "repeats", "nuisances")] == [found, named, repeats, nuisances]
    if found:
        assert (summary["median_error_m"], summary["median_delay_s"]) == (4, 5)
    if not nuisances:
        assert summary["nuisances_per_km_day_upper"] == pytest.approx(2.996 / 2, abs=1e-3)


def test_window_rates_equal_direct_ones_and_intervals_have_the_right_width():
    rng = np.random.default_rng(0)
    truth = rng.random(5000) < 0.2
    scores = 1 / (1 + np.exp(-rng.normal(4 * truth - 2, 2)))
    counts = np.zeros((250, 2, BINS))
    np.add.at(counts, (np.arange(5000) % 250, truth.astype(int), bins_of(scores)), 1)
    result, said = with_intervals(counts), scores >= 0.5
    assert (result["accuracy"], result["precision"], result["recall"]) == pytest.approx(
        ((said == truth).mean(), truth[said].mean(), said[truth].mean())
    )
    assert result["auc"] == pytest.approx(
        stats.mannwhitneyu(scores[truth], scores[~truth]).statistic / truth.sum() / (~truth).sum(), abs=1e-3
    )
    assert np.ptp(result["accuracy_interval"]) == pytest.approx(3.92 * (said == truth).std() / 5000**0.5, rel=0.2)


def curve(km_hours):
    counts = {2: 400, 4: 60, 8: 9, 12: 1, 16: 0, 24: 0, 32: 0}
    return {
        evidence: EventScores([], [event("digging", 0, 1, 0)] * count, km_hours) for evidence, count in counts.items()
    }


def test_calibration_takes_the_least_evidence_that_the_data_vouches_for():
    assert [calibrate(curve(240), wanted).evidence for wanted in (50, 10, 1, 0.3)] == [2, 4, 12, 16]
    assert not calibrate(curve(240), 1).extrapolated


def test_calibration_goes_beyond_the_data_only_upwards_and_says_so():
    result = calibrate(curve(0.24), 1)
    assert result.evidence > 16 and result.vouched == pytest.approx(299.6, abs=0.1) and "extrapolated" in str(result)


def test_evaluate_agrees_with_detect_and_draws_every_mistake(site, tmp_path, run):
    rows = (site / "labels.csv").read_text().splitlines()
    dropped = next(row for row in rows if "digging" in row)
    (tmp_path / "labels.csv").write_text(
        "\n".join([*(row for row in rows if row != dropped), f"{rows[1].split(',')[0]},hammering,1,9,20"])
    )
    outcome = run("evaluate", site, "--labels", tmp_path / "labels.csv", "--json", "--report", tmp_path / "a.html")
    summary, page = json.loads(outcome.out), (tmp_path / "a.html").read_text()
    assert [row["class"] for row in summary["missed"]] == ["hammering"] and summary["events"][
        "km_hours"
    ] == pytest.approx(0.02, rel=0.03)
    assert [row["id"] in {one.id for one in daswatch.detect(site)} for row in summary["nuisances"]] == [True]
    assert (page.count("Missed:"), page.count("False alarm:"), page.count("data:image/png")) == (1, 1, 4)
    low, high = summary["windows"]["auc_interval"]
    assert low <= summary["windows"]["auc"] <= high and summary["windows"]["psnr_db"] > 15
    assert "Named rightly" in run("evaluate", site, "--labels", site / "labels.csv").out


def test_events_in_unlabelled_fibre_are_not_nuisances(site, tmp_path):
    rows = (site / "labels.csv").read_text().splitlines()
    (tmp_path / "labels.csv").write_text("\n".join([rows[0], next(row for row in rows if "machinery" in row)]))
    with pytest.warns(daswatch.DaswatchWarning, match="no row says background"):
        events = daswatch.evaluate(site, tmp_path / "labels.csv")["events"]
    assert (events["found"], events["nuisances"], events["unjudged"]) == (1, 0, 4)


def test_evaluate_warns_of_training_data_even_renamed_or_cut_anew(site, tmp_path):
    model, block = (
        daswatch.train(site, site / "labels.csv", tmp_path / "model", steps=2, simulated_scenes=0),
        daswatch.read(site),
    )
    (tmp_path / "labels.csv").write_text("file,class\n,background\n")
    for seen in (replace(block.cut(0, 1500), start=at(77)), block.cut(1234, 5000)):
        with pytest.warns(daswatch.DaswatchWarning, match="trained on"):
            daswatch.evaluate(seen, tmp_path / "labels.csv", model)
    same_time = replace(block, samples=-block.samples).cut(0, 3000)
    assert daswatch.evaluate(same_time, tmp_path / "labels.csv", model)["warnings"] == []

import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import at
from scipy import stats

import daswatch
from daswatch import Event, Label
from daswatch.training.calibration import calibrate
from daswatch.training.scoring.event_scores import EventScores, Outcome, score_events
from daswatch.training.scoring.window_scores import BINS, bins_of, with_intervals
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
        ([("digging", 12, 95, 500)], 0, 0, 0, 1),
        ([("machinery", -200, 220, 500)], 0, 0, 0, 1),
        ([("digging", -15, 68, 500)], 0, 0, 0, 1),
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


def test_one_event_over_two_threats_is_a_nuisance_only_if_it_goes_on_between_them():
    long = [event("digging", 10, 160, 500)]
    soon, late = (replace(DIG, start=at(start_s), end=at(160)) for start_s in (80, 120))
    assert [len(score_events(long, [DIG, second], THREATS, 1).nuisances) for second in (soon, late)] == [0, 1]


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


LADDER = (2, 4, 8, 12, 16, 24, 32)
NUISANCES = (400, 60, 9, 1, 0, 0, 0)


def curve(nuisances=(0,) * 7, km_hours=0, found=(0,) * 7):
    return {
        evidence: EventScores(
            [Outcome(DIG, (), k < hits) for k in range(max(found))], [event("digging", 0, 1, 0)] * count, km_hours
        )
        for evidence, count, hits in zip(LADDER, nuisances, found, strict=True)
    }


def test_a_wanted_rate_takes_the_least_evidence_that_the_data_vouches_for():
    results = [calibrate(curve(NUISANCES, 240), curve(), curve(), wanted) for wanted in (50, 10, 1, 0.3)]
    assert [result.evidence for result in results] == [2, 4, 12, 16]
    assert not any(result.extrapolated for result in results)


def test_a_wanted_rate_goes_beyond_the_data_only_upwards_and_says_so():
    result = calibrate(curve(NUISANCES, 0.24), curve(), curve(), 1)
    assert result.evidence > 16 and result.vouched == pytest.approx(299.6, abs=0.1) and "extrapolated" in str(result)


ALL = (24,) * 7


@pytest.mark.parametrize(
    ("nuisances", "km_hours", "clear", "faint", "evidence"),
    [
        ((0,) * 7, 0.1, ALL, ALL, 8),  # nothing speaks for another threshold
        (NUISANCES, 0.1, ALL, ALL, 16),  # more ends nuisances, and misses nobody
        (NUISANCES, 0.1, ALL, (24, 22, 20, 20, 19, 12, 3), 12),  # but only until it does
        (NUISANCES, 240, ALL, (24, 22, 20, 19, 15, 12, 3), 8),  # even where the data vouches for the rate
        (NUISANCES, 0.1, (24, 24, 20, 10, 3, 0, 0), ALL, 4),  # the usual one would miss clear crossings
        (NUISANCES, 0.1, (24, 21, 21, 21, 3, 0, 0), ALL, 12),  # but a few are not worth a flood
        ((3, 0, 0, 0, 0, 0, 0), 100, ALL, ALL, 4),  # the site is known to be quiet enough for less
    ],
)
def test_by_default_no_intruder_is_given_up_for_a_nuisance_rate(nuisances, km_hours, clear, faint, evidence):
    result = calibrate(curve(nuisances, km_hours), curve(found=clear), curve(found=faint))
    assert result.evidence == evidence and not result.extrapolated
    k = LADDER.index(evidence)
    assert [f"{evidence} (chosen)", str(nuisances[k]), "-", f"{clear[k]} of 24", f"{faint[k]} of 24"] in result.table()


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
    others = sum(one.label in THREATS for one in daswatch.detect(site)) - 1
    assert others >= 4 and (events["found"], events["nuisances"], events["unjudged"]) == (1, 0, others)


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

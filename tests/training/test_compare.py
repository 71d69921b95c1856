"""Runs here are a few steps on plain data. `benchmarks/studies.py` has longer ones."""

import csv
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

import daswatch
from daswatch.batch import compare as comparing
from daswatch.clips import Clip
from daswatch.io.read_options import ReadOptions
from daswatch.training.clips.options import ClipOptions, inapplicable_options
from daswatch.training.comparison import first_stage
from daswatch.training.comparison.clips import ClipStudy
from daswatch.training.comparison.runs import Outcome, deal_folds
from daswatch.training.comparison.statistics import Estimate, Result
from daswatch.training.comparison.variants import Variant, plan_variants
from daswatch.training.data.site_data import SiteData
from daswatch.training.data.split import split
from daswatch.training.data.windows import Windows
from daswatch.training.fitting.loop import History
from daswatch.training.fitting.objective import plain_cross_entropy
from daswatch.training.starting_point import classes_for, starting_model
from daswatch.types import no_progress

QUICK = {"preset": "paper", "recipe": "paper", "steps": 2, "batch": 4, "seeds": 2, "folds": 2}


def days(count, duration_s=24):
    """Recordings of noise, a day apart, each with one loud stretch that is labelled as footsteps."""
    blocks = []
    labels = []
    for day in range(count):
        start = datetime(2026, 3, 1 + day, tzinfo=UTC)
        end = start + timedelta(seconds=duration_s)
        samples = np.random.default_rng(day).standard_normal((duration_s * 100, 16)).astype(np.float32)
        samples[1200:, 6:10] *= 8
        blocks.append(daswatch.Block(samples, 100, 6.4, start))
        labels.append(daswatch.Label("footsteps", start + timedelta(seconds=12), end, 48, 48))
        labels.append(daswatch.Label("background", start, end, 50, 50, 110))
    return blocks, labels


@pytest.fixture
def no_plots(monkeypatch):
    monkeypatch.setattr(comparing, "write_comparison", lambda out, comparison: None)


def test_a_stopped_comparison_resumes_and_pairs_its_variants(tmp_path, monkeypatch, no_plots):
    blocks, labels = days(3)
    fitted = []
    fit = first_stage.fit

    def watched(model, data, recipe, *rest):
        if len(fitted) == 3:
            fitted.append(None)
            raise KeyboardInterrupt
        taught = {example.recording.start.day for example in (*data.site, *data.validation)}
        fitted.append((taught, model.hash, data.site_windows.labelled().spots.tobytes()))
        return fit(model, data, recipe, *rest)

    monkeypatch.setattr(first_stage, "fit", watched)
    settings = QUICK | {"method": ["supervised", "sslae"], "share": 0.5}
    with pytest.raises(KeyboardInterrupt):
        daswatch.compare(blocks, tmp_path / "out", labels, **settings)
    found = daswatch.compare(blocks, tmp_path / "out", labels, **settings)
    runs = list(filter(None, fitted))
    assert len(runs) == 8 and runs[::2] == runs[1::2] and len({run[1] for run in runs}) == 4
    outcomes = [outcome for folds in found.results[0].outcomes for outcome in folds]
    for (taught, *_), outcome in zip(runs[::2], outcomes, strict=True):
        assert set((outcome.recordings + 1).tolist()) == {1, 2, 3} - taught
    assert [sum(len(outcome.truth) for outcome in folds) for folds in found.results[1].outcomes] == [
        found.counts.sum()
    ] * 2
    assert [row["baseline"] for row in found.rows()] == [None, "supervised"]
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.slow
def test_the_command_writes_tables_and_plots_of_networks_that_learn(tmp_path, run):
    blocks, labels = days(4, 40)
    for block in blocks:
        np.save(tmp_path / f"{block.start:%Y%m%d}.npy", block.samples)
    daswatch.write_table(tmp_path / "labels.jsonl", labels)
    outcome = run(
        *("compare", tmp_path, "--labels", tmp_path / "labels.jsonl", "--out", tmp_path / "out"),
        *("--rate", 100, "--spacing", 6.4, "--name-time", "%Y%m%d", "--seeds", 2, "--folds", 2, "--share", "0.5,1"),
        *("--variant", "paper: --preset paper --recipe paper --steps 40 --batch 8 --learning-rate=0.02"),
        *("--variant", "ours: --steps 40 --batch 2 --simulated-scenes 0"),
    )
    assert outcome.status == 0 and "ours, 50% of labels" in outcome.out
    with (tmp_path / "out" / "summary.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 4 and all(float(row["auc"]) > 0.9 for row in rows)
    assert [row["labelled"] for row in rows[:2]] == [row["labelled"] for row in rows[2:]]
    plots = {path.stem for path in (tmp_path / "out").glob("*.png")}
    assert plots == {"scores", "by-share", "confusion", "roc", "curves", "psnr"}


def test_clips_are_compared_by_recording(tmp_path):
    rng = np.random.default_rng(0)
    time_s = np.arange(64) / 200
    clips = [
        Clip.of(np.sin(2 * np.pi * hz * time_s) + rng.normal(0, 0.1, 64), 200, name, f"{name} {k // 2}")
        for name, hz in (("low", 10), ("high", 70))
        for k in range(4)
    ]
    found = daswatch.compare(clips, tmp_path, architecture="cnn-dense", steps=2, seeds=2, folds=2)
    outcomes = found.results[0].outcomes[0]
    assert sorted(np.concatenate([outcome.recordings for outcome in outcomes])) == [0, 0, 1, 1, 2, 2, 3, 3]
    assert all(sorted(outcome.truth) == [0, 0, 1, 1] and outcome.labelled <= 4 for outcome in outcomes)
    with (tmp_path / "summary.csv").open() as file:
        (row,) = csv.DictReader(file)
    right = found.results[0].pooled("said") == found.results[0].pooled("truth")
    assert float(row["accuracy"]) == pytest.approx(right.mean()) and (tmp_path / "confusion.png").exists()


@pytest.mark.parametrize(
    ("count", "settings", "message"),
    [
        (2, {}, "2 recordings, and a comparison by recording needs at least 3"),
        (3, {"folds": 4}, "4 folds need at least 4"),
        (3, {"seeds": 1}, "no error bar"),
        (3, {"share": [0.1, 10]}, "--share must be"),
        (3, {"method": ["sslae", "magic"]}, "--method must be"),
        (3, {"denoiser": "wiener"}, "no setting denoiser"),
        (3, {"only": ["cow"]}, "no such class"),
    ],
)
def test_what_cannot_be_compared_is_refused_before_any_work(count, settings, message, tmp_path):
    blocks, labels = days(count)
    with pytest.raises(daswatch.DaswatchError, match=message):
        daswatch.compare(blocks, tmp_path / "out", labels, **settings)
    assert not list(tmp_path.iterdir())


def test_folds_spread_each_class_and_refuse_one_of_a_single_recording():
    counts = np.repeat(np.eye(3, dtype=int) * [50, 5, 5], [6, 3, 3], axis=0)
    study = SimpleNamespace(counts=lambda: counts, classes=("a", "b", "c"), item="clip", advice="")
    deals = [deal_folds(study, 3, seed) for seed in range(3)]
    assert all(counts[list(fold.tested)].sum(axis=0).tolist() == [100, 5, 5] for folds in deals for fold in folds)
    assert deals[0] != deals[1] and deals[0] == deal_folds(study, 3, 0)
    counts[-2:] = [50, 0, 0]
    with pytest.raises(daswatch.InputError, match="c must have clips in two recordings"):
        deal_folds(study, 3, 0)


@pytest.mark.parametrize(("of_seeds", "of_recordings"), [(1, 0), (0, 1), (1, 1)])
def test_the_interval_covers_the_truth_whether_seeds_or_recordings_vary(of_seeds, of_recordings):
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(600):
        values = of_seeds * rng.normal(size=(4, 1)) + of_recordings * rng.normal(size=(1, 6))
        estimate = Estimate(values.mean(axis=1), (values.sum(axis=1, keepdims=True) - values) / 5, items=10**6)
        covered.append(abs(estimate.mean) < estimate.half_interval)
    assert 0.92 < np.mean(covered) < 0.98


def test_a_perfect_score_on_few_items_claims_no_certainty():
    assert Estimate(np.ones(3), np.ones((3, 4)), items=30).half_interval == pytest.approx(0.1)


def with_copies(blocks, labels):
    """Each recording again, ten days later."""
    later = timedelta(days=10)
    blocks = blocks + [replace(block, start=block.start + later) for block in blocks]
    labels = labels + [replace(label, start=label.start + later, end=label.end + later) for label in labels]
    return blocks, labels


def test_copies_of_a_recording_share_a_fold(tmp_path, monkeypatch, no_plots):
    blocks, labels = with_copies(*days(3))
    taught = []

    def watched(model, data, *rest):
        taught.append({example.recording.start.day % 10 for example in (*data.site, *data.validation)})
        return History([1], [1.0], [])

    monkeypatch.setattr(first_stage, "fit", watched)
    found = daswatch.compare(blocks, tmp_path / "out", labels[:-2], method="supervised", **QUICK)
    tested = [set((outcome.recordings + 1).tolist()) for folds in found.results[0].outcomes for outcome in folds]
    assert tested == [{1, 2, 3} - own for own in taught]
    assert len(found.counts) == 3


def test_copies_do_not_make_up_the_number_of_recordings(tmp_path):
    blocks, labels = with_copies(*days(2))
    with pytest.raises(daswatch.InputError, match=r"lie in 2 recordings.*copies"):
        daswatch.compare(blocks, tmp_path / "out", labels, **QUICK)


def test_a_copy_of_the_validation_data_is_not_trained_on(tmp_path):
    site = SiteData.open(*with_copies(*days(2)), ReadOptions())
    model = starting_model(classes_for(site.all_labels, None, ()), None, "paper", None, 0)
    kept, held = split(site.examples(model, tmp_path, no_progress), site.copy_groups())
    held_days = {example.recording.start.day for example in held}
    copies = {(day + 10) % 20 for day in held_days} - held_days
    assert copies and kept
    assert not copies & {example.recording.start.day for example in kept}


def test_copies_of_a_clip_share_a_fold():
    noise = np.random.default_rng(0).normal(size=(12, 64))
    clips = [Clip.of(noise[k], 200, "ab"[k % 2], f"{folder} {k}") for folder in "xy" for k in range(12)]
    study = ClipStudy(clips)
    for fold in deal_folds(study, 3, 0):
        is_tested = np.isin(study.recordings, fold.tested)
        assert is_tested[:12].tolist() == is_tested[12:].tolist()


def result_of(scores_by_seed, truth):
    """A result of two classes over four recordings, from each seed's scores for the second class."""
    outcomes = []
    for second in scores_by_seed:
        scores = np.column_stack([1 - second, second])
        recordings = np.arange(len(truth)) % 4
        outcomes.append([Outcome(recordings, truth, scores.argmax(axis=1), scores, np.empty(0), np.empty(0), 1)])
    return Result(Variant("", {}, ()), outcomes)


@pytest.mark.parametrize("items", [60, 5000])
def test_the_auc_and_the_roc_hold_however_narrow_the_scores_are(items):
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=items)
    scores = [middle + 1e-4 * rng.normal(truth) for middle in (0.3, 0.51)]
    result = result_of(scores, truth)
    exact = [roc_auc_score(truth, own) for own in scores]
    assert result.estimate("auc").by_seed == pytest.approx(exact, abs=2e-4)
    false, true = result.roc(1)
    assert np.trapezoid(true, false) == pytest.approx(np.mean(exact), abs=2e-3)


def test_an_interval_ends_where_its_measure_does():
    truth = np.arange(40) // 20
    estimate = result_of([0.1 + 0.8 * truth, np.full(40, 0.1)], truth).estimate("accuracy")
    assert (estimate.mean, estimate.half_interval, estimate.reach) == (0.75, 0.75, (0.75, 0.25))
    opposite = result_of([np.full(40, 0.1), 0.1 + 0.8 * truth], truth).estimate("accuracy")
    assert (estimate - opposite).reach == (1, 1)


def planned(settings, named=None):
    variants = plan_variants(settings, named, vars(ClipOptions()), inapplicable_options)
    return {variant.name: ClipOptions(**variant.options) for variant in variants}


def test_a_setting_applies_to_the_variants_that_can_take_it():
    found = planned({"denoiser": ["none", "wiener", "vmd-swttv"], "rule": "kurtosis"})
    assert [options.rule for options in found.values()] == [None, None, "kurtosis"]
    found = planned({"architecture": ["grt", "cnn-dense"], "fusion": ["sum", "weighted"]})
    assert list(found) == ["grt, fusion sum", "grt, fusion weighted", "cnn-dense"]
    found = planned({"denoiser": ["svd", "vmd-swttv"], "rule": ["gap", "kurtosis"]})
    assert list(found) == ["denoiser svd, rule gap", "denoiser vmd-swttv, rule kurtosis"]


@pytest.mark.parametrize(
    ("settings", "named", "message"),
    [
        ({"architecture": ["cnn-dense", "dbn-lstm"], "fusion": "sum"}, None, "only a GRT"),
        ({"denoiser": ["none", "vmd-swttv"], "rule": "magic"}, None, "not 'magic'"),
        ({}, {"a": {"fusion": "sum"}, "b": {"architecture": "cnn-dense", "fusion": "sum"}}, "only a GRT"),
    ],
)
def test_a_setting_that_nothing_can_take_is_refused(settings, named, message):
    with pytest.raises(daswatch.UsageError, match=message):
        planned(settings, named)


def test_the_plateau_rule_applies_to_the_recipe_that_has_one():
    study = first_stage.FirstStageStudy(SiteData.open(*days(1), ReadOptions()), (), (), no_progress)
    variants = plan_variants({"recipe": ["default", "paper"], "patience": 2}, None, study.settings, study.inapplicable)
    assert [variant.options for variant in variants] == [{"recipe": "default"}, {"recipe": "paper", "patience": 2}]


def test_the_command_line_gives_variants_and_lists_to_the_function(run, monkeypatch):
    given = {}

    def record(paths, out, labels, **keywords):
        given.update(keywords)
        raise KeyboardInterrupt

    monkeypatch.setattr(daswatch, "compare", record, raising=False)
    variant = "images: --branch gasf --branch recurrence --no-bilstm --depth=1,2"
    outcome = run("compare", "clips", "--out", "out", "--share", "0.1,1", "--variant", variant)
    assert given["variants"] == {"images": {"branches": ["gasf", "recurrence"], "bilstm": False, "depth": [1, 2]}}
    assert given["share"] == [0.1, 1] and outcome.status == 130 and "same command again" in outcome.err


def test_lists_are_crossed_with_named_variants():
    variants = plan_variants({"share": [0.02, 1], "alpha": 0.5}, {"a": {}, "b": {"alpha": [0.1, 1]}}, ["alpha"])
    assert [variant.name for variant in variants][1:3] == ["a, 100% of labels", "b, 2% of labels, alpha 0.1"]
    assert len(variants) == 6


def test_the_papers_windows_are_fixed_and_keep_only_their_share_of_labels(tmp_path):
    blocks, labels = days(1, 600)
    labels[0] = replace(labels[0], end=labels[0].start + timedelta(seconds=120))
    model = starting_model(classes_for(labels, None, ()), None, "paper", None, 0)
    windows = Windows.choose(model, SiteData.open(blocks, labels, ReadOptions()).examples(model, tmp_path, no_progress))
    assert np.unique(windows.names(), return_counts=True)[1].tolist() == [200, 50]
    rng = np.random.default_rng(0)
    few = windows.with_share(0.02, rng)
    seen = set()
    for _ in range(40):
        levels, targets = few.draw(rng, 100)
        assert (~targets.isnan()).sum() == 2 and not targets[:2].isnan().any()
        seen |= {window.numpy().tobytes() for window in levels[:2]}
    assert len(seen) == 5
    # A recipe that crops is left the labels around those windows, and no others.
    (example,) = few.as_examples(tmp_path)
    assert len(example.labels) == 5 and 0.005 < (example.targets(1) != 255).mean() <= 5 * 2.4 * 51.2 / (600 * 96)


def test_the_papers_loss_counts_an_unlabelled_window_as_zero():
    targets = torch.tensor([1, torch.nan, torch.nan, torch.nan])
    assert plain_cross_entropy(torch.zeros(4), targets) == pytest.approx(np.log(2) / 4)

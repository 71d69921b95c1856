from datetime import timedelta

import numpy as np
import pytest
import torch

import daswatch
from daswatch.batch import arrays
from daswatch.detection.scoring import Scorer
from daswatch.features.stream import FeatureStream
from daswatch.models.model import STANDARD_CLASSES
from daswatch.training.starting_point import starting_model


def seconds(array):
    return array.times.astype("datetime64[us]").astype(float) / 1e6


@pytest.fixture(scope="module")
def scores(recording):
    return daswatch.scores(recording)


def test_scores_are_the_detectors_at_its_times_and_places(recording, scores):
    model = daswatch.load_model()
    stream = FeatureStream(model.features, recording.layout)
    scorer = Scorer(model, stream.first_cell, stream.cells)
    found = [part for rows in stream.run([recording]) for part in scorer.push(rows)] + list(scorer.flush())
    detected = np.concatenate([part.values for part in found]).transpose(2, 0, 1)
    assert np.allclose(detected, np.nan_to_num(scores.values), atol=1e-5)
    assert np.allclose(np.concatenate([part.times_s for part in found]), seconds(scores), rtol=0, atol=1e-4)
    assert np.allclose(scorer.positions_m, scores.positions_m)


def test_the_hammering_is_where_and_when_it_was_staged(recording, scores):
    for array, name in ((scores, "hammering"), (daswatch.levels(recording, to_m=120), "22-45 Hz")):
        plane = np.nan_to_num(array.values[array.names.index(name)])
        assert array.positions_m[plane.max(axis=0).argmax()] == pytest.approx(60, abs=13)
        assert 12 < seconds(array)[plane.max(axis=1).argmax()] - recording.start.timestamp() < 42


def test_a_part_equals_that_part_of_the_whole(recording, scores):
    part = daswatch.scores(recording, from_s=20.1, to_s=30, from_m=40, to_m=100)
    inside = scores.values[:, np.isin(scores.times, part.times)][:, :, np.isin(scores.positions_m, part.positions_m)]
    assert part.values.shape[1:] == (24, 10) and np.allclose(part.values, inside, atol=1e-5)


def test_the_default_classifier_turns_the_latents_into_scores(recording, scores):
    latents = daswatch.latents(recording)
    with torch.no_grad():
        again = daswatch.load_model().network.classify(torch.from_numpy(latents.values[None])).sigmoid()[0].numpy()
    # The last latent's levels end 0.35 s after its time, and a score speaks of 1.2 s before that.
    (last,) = np.flatnonzero(scores.times == latents.times[-1] - np.timedelta64(850, "ms"))
    assert np.allclose(again, scores.values[:, : last + 1, 14:-14][:, -again.shape[1] :], atol=1e-4)


def test_the_papers_classifier_turns_the_latents_into_scores(recording):
    model = starting_model(STANDARD_CLASSES[:1], None, "paper", None, 0)
    model.network.eval()
    part = {"from_s": 20, "to_s": 21, "from_m": 50, "to_m": 70}
    scores = daswatch.scores(recording, model, **part)
    latents = daswatch.latents(recording, model, **part)
    with torch.no_grad():
        again = model.network.classify(torch.from_numpy(latents.values).flatten(1).T.reshape(-1, 3, 12, 8)).sigmoid()
    assert np.allclose(again.ravel(), scores.values.ravel(), atol=1e-6) and np.ptp(scores.values) > 1e-4
    assert np.array_equal(latents.times, scores.times) and np.array_equal(latents.positions_m, scores.positions_m)


def test_a_gap_has_no_scores_and_moves_no_time(recording, scores):
    broken = daswatch.scores([recording.cut(0, 4000), recording.cut(6000, 10_000)])
    lost = np.isnan(broken.values) & ~np.isnan(scores.values)
    missing_s = seconds(broken)[lost.all(axis=(0, 2))] - recording.start.timestamp()
    assert np.array_equal(broken.times, scores.times)
    assert missing_s[[0, -1]] == pytest.approx([20, 30], abs=0.5) and len(missing_s) in (25, 26)


def test_the_command_writes_what_the_function_gives(recording, scores, tmp_path, run):
    np.save(tmp_path / "in.npy", recording.samples)
    reading = ("--rate", 200, "--spacing", 3.2, "--start", recording.start.isoformat())
    assert run("scores", tmp_path / "in.npy", "--out", tmp_path / "out.npz", *reading).status == 0
    with np.load(tmp_path / "out.npz") as saved:
        assert np.allclose(saved["values"], scores.values, atol=1e-5, equal_nan=True)
        assert np.array_equal(saved["times"], scores.times) and tuple(saved["names"]) == scores.names


def test_too_much_is_refused_with_a_part_that_fits(recording, monkeypatch):
    monkeypatch.setattr(arrays, "MAX_BYTES", 250_000)
    with pytest.raises(daswatch.UsageError, match="at most 10 s with --from-s"):
        daswatch.levels(recording)
    assert daswatch.levels(recording, to_s=10).values.nbytes <= 250_000


def test_what_makes_no_array_is_refused(recording):
    later = daswatch.Block(recording.samples, 200, 3.2, recording.start + timedelta(days=1))
    with pytest.raises(daswatch.InputError, match="2 recordings"):
        daswatch.levels([recording, later])
    with pytest.raises(daswatch.UsageError, match="nothing lies in that part"):
        daswatch.latents(recording, from_m=5000)


def test_a_limit_of_none_is_no_limit(recording):
    part = daswatch.levels(recording, from_s=None, to_s=2, to_m=None)
    assert part.values.shape == daswatch.levels(recording, to_s=2).values.shape
    with pytest.raises(daswatch.UsageError, match="to_s must be a number"):
        daswatch.levels(recording, to_s="2")

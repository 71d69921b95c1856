"""Scoring a classifier of clips. A rate that the clips cannot show is None, and never a perfect score."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import betaincinv

from daswatch.datasets.clips import Clip
from daswatch.errors import InputError
from daswatch.models.clip_model import ClipModel
from daswatch.training.data.copies import recording_groups
from daswatch.training.scoring.window_scores import GROUPS, RANK_BINS, RATES, rank_bins, with_intervals

CLIPS_AT_ONCE = 64  # bounds the memory that resampled clips take
RECORDINGS_A_CLASS = 4  # with fewer, resampling whole recordings too often draws none of some class


def judge(model: ClipModel, clips: Sequence[Clip]) -> tuple[np.ndarray, np.ndarray]:
    """Give the clips' `scores[clip, class]` and `embeddings[clip, feature]`."""
    scores = []
    embeddings = []
    for first in range(0, len(clips), CLIPS_AT_ONCE):
        part = [model.spec.resampled(clip.traces, clip.rate_hz) for clip in clips[first : first + CLIPS_AT_ONCE]]
        part_scores, part_embeddings = model.judge(part)
        scores.append(part_scores)
        embeddings.append(part_embeddings)
    return np.concatenate(scores), np.concatenate(embeddings)


def class_numbers(model: ClipModel, clips: Sequence[Clip]) -> np.ndarray:
    """Give the place of each clip's label among the model's classes. Letter case matters only if it must."""
    exact = {name: number for number, name in enumerate(model.classes)}
    folded = {name.casefold(): number for name, number in exact.items()}
    numbers = {clip.label: exact.get(clip.label, folded.get(clip.label.casefold())) for clip in clips}
    if strangers := sorted(label for label, number in numbers.items() if number is None):
        raise InputError(f"the model has no class {', '.join(strangers)}; it has {', '.join(model.classes)}")
    return np.array([numbers[clip.label] for clip in clips])


def score_clips(model: ClipModel, clips: Sequence[Clip], scores: np.ndarray) -> dict[str, Any]:
    """Sum up `scores[clip, class]`: the accuracy, the confusion matrix, and each class's rates against the rest.

    The matrix has labels in its rows. Clips of one class give no accuracy, since a model that knew only that name
    would get them all right.
    """
    truth = class_numbers(model, clips)
    confusion = np.zeros((len(model.classes), len(model.classes)), np.int64)
    np.add.at(confusion, (truth, scores.argmax(axis=1)), 1)
    totals = confusion.sum(axis=1)
    present = totals > 0
    several = present.sum() > 1

    recordings = recording_groups(clips)
    by_recording = recordings.max() + 1 >= RECORDINGS_A_CLASS * present.sum()
    groups = (recordings if by_recording else np.arange(len(clips))) % GROUPS
    unscored = [name for name, total in zip(model.classes, totals, strict=True) if not total]
    return {
        "accuracy": float(confusion.trace() / len(clips)) if several else None,
        "balanced_accuracy": float(np.mean(confusion.diagonal()[present] / totals[present])) if several else None,
        "commonest_share": float(totals.max() / len(clips)),
        "clips": len(clips),
        "recordings": int(recordings.max() + 1),
        "resampled": "recordings" if by_recording else "clips",
        "classes": list(model.classes),
        "unscored": unscored,
        "confusion": confusion.tolist(),
        "by_class": {name: _against_rest(k, scores, truth, groups, confusion) for k, name in enumerate(model.classes)},
        "warnings": [f"there is no clip of {', '.join(unscored)} to score"] if unscored else [],
    }


def headline(summary: dict[str, Any]) -> str:
    """Say in one sentence what `score_clips` found."""
    confusion = np.array(summary["confusion"])
    if summary["accuracy"] is None:
        name = summary["classes"][confusion.sum(axis=1).argmax()]
        right = f"{confusion.trace():,} of {summary['clips']:,}"
        return f"No accuracy can be given, since every clip is of the class {name}; {right} are named so"
    return (
        f"Named rightly: {summary['accuracy']:.1%} of {summary['clips']:,} clips, "
        f"where always naming the commonest class gives {summary['commonest_share']:.1%}"
    )


def _against_rest(
    number: int, scores: np.ndarray, truth: np.ndarray, groups: np.ndarray, confusion: np.ndarray
) -> dict[str, Any]:
    """Give one class's rates, with their 95% intervals."""
    own = truth == number
    decisions = np.zeros((GROUPS, 2, 2))
    np.add.at(decisions, (groups, own.astype(int), (scores.argmax(axis=1) == number).astype(int)), 1)
    rates = with_intervals(decisions)

    ranks = np.zeros((GROUPS, 2, RANK_BINS))
    np.add.at(ranks, (groups, own.astype(int), rank_bins(scores[:, number])), 1)
    by_rank = with_intervals(ranks)
    rates["auc"] = by_rank["auc"]
    rates["auc_interval"] = by_rank["auc_interval"]

    hits = confusion[number, number]
    named = confusion[:, number].sum()
    wrong = own.sum() + named - 2 * hits
    outcomes = {"accuracy": (len(truth) - wrong, len(truth)), "precision": (hits, named), "recall": (hits, own.sum())}
    for rate in RATES:
        interval = rates[f"{rate}_interval"]
        if not own.any() or (own.all() and rate != "recall"):
            rates[rate] = None
            interval = None
        elif interval and rate in outcomes:  # a bootstrap of a few clips with no error would claim certainty
            low, high = _exact_interval(*outcomes[rate])
            interval = [min(interval[0], low), max(interval[1], high)]
        elif interval and interval[0] == interval[1]:
            interval = None
        rates[f"{rate}_interval"] = interval
    return rates


def _exact_interval(hits: int, trials: int) -> tuple[float, float]:
    """Give Clopper and Pearson's 95% interval for a share."""
    low = betaincinv(hits, trials - hits + 1, 0.025) if hits else 0.0
    high = betaincinv(hits + 1, trials - hits, 0.975) if hits < trials else 1.0
    return float(low), float(high)

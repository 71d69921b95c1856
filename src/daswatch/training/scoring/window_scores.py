"""Scoring by window, from counts that take the same memory however much data there is."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.stats import rankdata

from daswatch.datasets.targets import FULL, UNLABELLED
from daswatch.models.model import Model
from daswatch.types import BACKGROUND

BINS = 1600  # of the logit, from -16 to 16; each is 0.02 wide, and a class's counts take 6 MB
RANK_BINS = 400  # scores that share a bin count as tied, which moves an AUC by about 1 / 800 at most
GROUPS = 251
BLOCK_S = 30.0
BLOCK_M = 200.0
REPLICATES = 400
ANY_THREAT = "any threat"
RATES = {"accuracy": "Accuracy", "precision": "Precision", "recall": "Recall", "f1": "F1", "auc": "AUC"}


def rates(counts: np.ndarray) -> dict[str, np.ndarray]:
    """From `counts[..., (absent, present), bin]`. NaN where a rate is undefined.

    The AUC needs only that the bins rise with the score. The other rates take the upper half as saying present.
    """
    middle = counts.shape[-1] // 2
    absent = counts[..., 0, :]
    present = counts[..., 1, :]
    false = absent[..., middle:].sum(-1)
    true = present[..., middle:].sum(-1)
    negatives = absent.sum(-1)
    positives = present.sum(-1)
    with np.errstate(invalid="ignore"):
        return {
            "accuracy": (true + negatives - false) / (negatives + positives),
            "precision": true / (true + false),
            "recall": true / positives,
            "f1": 2 * true / (true + false + positives),
            "auc": (present * (absent.cumsum(-1) - absent / 2)).sum(-1) / (negatives * positives),
        }


def rank_bins(scores: np.ndarray) -> np.ndarray:
    """Give each score one of `RANK_BINS` bins, which hold equal shares of the scores however narrow their range is."""
    return ((rankdata(scores) - 0.5) * RANK_BINS / len(scores)).astype(np.int64)


def bins_of(scores: np.ndarray) -> np.ndarray:
    """Give each score one of `BINS` fixed bins. They are for scores that come a part at a time, and have no ranks."""
    with np.errstate(divide="ignore"):
        return np.clip(np.log(scores / (1 - scores)) * (BINS / 32) + BINS / 2, 0, BINS - 1).astype(np.int64)


def with_intervals(counts: np.ndarray) -> dict[str, Any]:
    """Each rate with its 95% interval, by a Poisson bootstrap of `counts[group, (absent, present), bin]`."""
    counts = counts[counts.any(axis=(1, 2))].astype(float)
    weights = np.random.default_rng(0).poisson(1, (REPLICATES, len(counts)))
    replicates = rates(np.tensordot(weights, counts, 1))
    result: dict[str, Any] = {"windows": int(counts.sum()), "positive": int(counts[:, 1].sum())}
    for name, value in rates(counts.sum(axis=0)).items():
        drawn = replicates[name][np.isfinite(replicates[name])]
        result[name] = float(value) if np.isfinite(value) else None
        result[f"{name}_interval"] = (
            np.percentile(drawn, [2.5, 97.5]).tolist() if len(drawn) and len(counts) > 1 else None
        )
    return result


class WindowCounts:
    """Windows on the core of a track are positive, and those that the labels rule out are negative.

    Neighbouring windows overlap, so the bootstrap resamples blocks of 30 s by 200 m, hashed into groups.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.names = (*model.names, ANY_THREAT) if model.threats else model.names
        self.threat = np.array([kind.threat for kind in model.classes])
        self.counts = np.zeros((len(self.names), GROUPS, 2, BINS), np.int64)
        self.confusion = np.zeros((len(model.classes) + 1,) * 2, np.int64)

    def add(self, scores: np.ndarray, targets: np.ndarray, times_s: np.ndarray, positions_m: np.ndarray) -> None:
        """`scores` is [step, place, output] and `targets` [step, place, class]."""
        groups = ((times_s // BLOCK_S)[:, None] * 97 + positions_m // BLOCK_M).astype(np.int64) % GROUPS
        known = (targets != UNLABELLED).any(axis=2)
        scores = scores[known]
        targets = targets[known].astype(np.int16)
        groups = groups[known]
        targets[targets == UNLABELLED] = -1
        columns = [(scores[:, k], targets[:, k]) for k in range(targets.shape[1])]
        if self.model.threats:
            columns.append((scores[:, self.model.gate], targets[:, self.threat].max(axis=1)))
        for counts, (score, target) in zip(self.counts, columns, strict=True):
            clear = (target == 0) | (target == FULL)
            np.add.at(counts, (groups[clear], (target[clear] == FULL).astype(int), bins_of(score[clear])), 1)
        # A window has one name here: a threat before a harmless class, and either before background.
        truth = np.pad((targets == FULL) * (1.0 + self.threat), ((0, 0), (0, 1)), constant_values=0.5).argmax(axis=1)
        own = scores[:, : len(self.threat)]
        votes = np.where(self.threat, (columns[-1][0] >= 0.5)[:, None] * (2 + own), own * (targets >= 0))
        said = np.pad(votes, ((0, 0), (0, 1)), constant_values=0.5).argmax(axis=1)
        clear = ((targets <= 0) | (targets == FULL)).all(axis=1)
        np.add.at(self.confusion, (truth[clear], said[clear]), 1)

    def summary(self) -> dict[str, Any]:
        """The last of `names` leads: any threat against the rest."""
        by_class = {name: with_intervals(counts) for name, counts in zip(self.names, self.counts, strict=True)}
        classes = [*self.model.names, BACKGROUND]
        return by_class[self.names[-1]] | {
            "by_class": by_class,
            "classes": classes,
            "confusion": self.confusion.tolist(),
        }

    def roc(self, name: str) -> tuple[np.ndarray, np.ndarray] | None:
        """False and true positive rates."""
        above = self.counts[self.names.index(name)].sum(axis=0)[:, ::-1].cumsum(axis=1)
        return (above[0] / above[0, -1], above[1] / above[1, -1]) if above[:, -1].all() else None


def describe(summary: dict[str, Any]) -> list[list[str]]:
    """A row for each class that has labelled windows, with a cell for each of `RATES`."""

    def cell(scores: dict[str, Any], rate: str) -> str:
        if scores[rate] is None:
            return "-"
        interval = scores[f"{rate}_interval"]
        return f"{scores[rate]:.3f}" + (" ({:.3f}-{:.3f})".format(*interval) if interval else "")

    return [
        [name, *(cell(scores, rate) for rate in RATES)]
        for name, scores in summary["by_class"].items()
        if scores["windows"]
    ]

"""Scores over all held-out recordings, with intervals that allow for both the seed and the choice of recordings."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats

from daswatch.training.comparison.runs import Outcome
from daswatch.training.comparison.variants import Variant
from daswatch.training.scoring.window_scores import RANK_BINS, rank_bins, rates

MEASURES = {"accuracy": "Accuracy", "f1": "F1", "auc": "AUC"}
UNSEEN_ERRORS = 3  # the rule of three: a test with no error still allows so many, so no interval is narrower
MAX_GROUPS = 50  # more recordings than this are left out of the jackknife a group at a time


@dataclass(frozen=True, eq=False)
class Estimate:
    """A measure for each seed: `by_seed[seed]`, and `left_out[seed, group]` with each group of recordings left out.

    `items` is how many windows or clips each seed tested. The measure cannot lie outside `lowest` to `highest`.
    """

    by_seed: np.ndarray
    left_out: np.ndarray
    items: int
    lowest: float = -math.inf
    highest: float = math.inf

    def __sub__(self, other: Estimate) -> Estimate:
        """The paired difference, in which whatever a seed or a recording does to both alike cancels."""
        return Estimate(
            self.by_seed - other.by_seed,
            self.left_out - other.left_out,
            self.items,
            lowest=self.lowest - other.highest,
            highest=self.highest - other.lowest,
        )

    @property
    def mean(self) -> float:
        return float(self.by_seed.mean())

    @property
    def reach(self) -> tuple[float, float]:
        """How far the 95% interval reaches below and above the mean, where it is cut at the measure's limits."""
        below = min(self.half_interval, self.mean - self.lowest)
        above = min(self.half_interval, self.highest - self.mean)
        return below, above

    @property
    def half_interval(self) -> float:
        """Half of the 95% interval of the mean, and no more than it takes to cover all that the measure can be."""
        return min(self._student_half_interval, max(self.mean - self.lowest, self.highest - self.mean))

    @property
    def _student_half_interval(self) -> float:
        """Half of the 95% interval of the mean, whatever the measure's limits are.

        The variance between seeds is added to the jackknife's between recordings. Both come from few values, so the
        factor is Student's, with Welch and Satterthwaite's degrees of freedom.
        """
        seeds, groups = self.left_out.shape
        of_seeds = self.by_seed.var(ddof=1) / seeds
        of_recordings = (groups - 1) * np.nanvar(self.left_out.mean(axis=0))
        variance = of_seeds + of_recordings
        least = min(1.0, UNSEEN_ERRORS / self.items)
        if not variance:
            return least
        freedom = variance**2 / (of_seeds**2 / (seeds - 1) + of_recordings**2 / (groups - 1))
        return max(least, float(stats.t.ppf(0.975, freedom) * np.sqrt(variance)))


@dataclass(frozen=True, eq=False)
class Result:
    """One variant's `outcomes[seed][fold]`. Each seed's folds test every window or clip once."""

    variant: Variant
    outcomes: Sequence[Sequence[Outcome]]

    def pooled(self, name: str) -> np.ndarray:
        """One field of all the outcomes, end to end."""
        return np.concatenate([getattr(outcome, name) for folds in self.outcomes for outcome in folds])

    @property
    def labelled(self) -> int:
        """The mean number of labelled windows or clips that a run was trained on."""
        return round(np.mean([outcome.labelled for folds in self.outcomes for outcome in folds]))

    @property
    def psnr_db(self) -> float | None:
        values = self.pooled("psnr_db")
        return float(np.nanmean(values)) if np.isfinite(values).any() else None

    @cached_property
    def _cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The seed and the group of recordings of each pooled item."""
        sizes = [sum(len(outcome.truth) for outcome in folds) for folds in self.outcomes]
        groups = np.unique(self.pooled("recordings"), return_inverse=True)[1] % MAX_GROUPS
        return np.repeat(np.arange(len(sizes)), sizes), groups

    def _zeros(self, *shape: int) -> np.ndarray:
        seeds, groups = self._cells
        return np.zeros((seeds.max() + 1, groups.max() + 1, self.outcomes[0][0].scores.shape[1], *shape))

    @cached_property
    def confusion(self) -> np.ndarray:
        """Counts, [seed, group, labelled class, class that was said]."""
        counts = self._zeros(self.outcomes[0][0].scores.shape[1])
        np.add.at(counts, (*self._cells, self.pooled("truth"), self.pooled("said")), 1)
        return counts

    @cached_property
    def histograms(self) -> np.ndarray:
        """Counts of each class's scores, [seed, group, class, (absent, present), bin], by their rank in the seed."""
        counts = self._zeros(2, RANK_BINS)
        seeds, groups = self._cells
        truth = self.pooled("truth")
        for number, scores in enumerate(self.pooled("scores").T):
            bins = np.concatenate([rank_bins(scores[seeds == seed]) for seed in range(len(self.outcomes))])
            np.add.at(counts[:, :, number], (seeds, groups, (truth == number).astype(int), bins), 1)
        return counts

    def estimate(self, measure: str) -> Estimate:
        """One of `MEASURES`. F1 and AUC are means over the classes."""
        counts = self.histograms if measure == "auc" else self.confusion
        whole = counts.sum(axis=1)
        left_out = _measure(measure, whole[:, None] - counts)
        return Estimate(_measure(measure, whole), left_out, items=int(self.confusion[0].sum()), lowest=0, highest=1)

    def by_class(self) -> dict[str, np.ndarray]:
        """Precision, recall, F1 and AUC, each [class], from the counts of all seeds together."""
        aucs = rates(self.histograms.sum(axis=1))["auc"]
        return _class_rates(self.confusion.sum(axis=(0, 1))) | {"auc": aucs.mean(axis=0)}

    def roc(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """False and true positive rates of one class against the rest, from the counts of all seeds together."""
        above = np.pad(self.histograms[:, :, number].sum(axis=(0, 1))[:, ::-1].cumsum(axis=1), ((0, 0), (1, 0)))
        return above[0] / above[0, -1], above[1] / above[1, -1]


@dataclass(frozen=True, eq=False)
class Comparison:
    """What `compare` found. `item` is "window" or "clip", and `counts[recording, class]` says how many were tested."""

    item: str
    classes: tuple[str, ...]
    counts: np.ndarray
    seeds: Sequence[int]
    folds: int
    results: Sequence[Result]

    def baseline_of(self, result: Result) -> Result:
        """The first variant that has the same share of the labels."""
        return next(other for other in self.results if other.variant.share == result.variant.share)

    def rows(self) -> list[dict[str, Any]]:
        """A row for each variant, as in `summary.csv`. A `_pm` is half of the 95% interval of the value before it."""
        return [self._row(result) for result in self.results]

    def _row(self, result: Result) -> dict[str, Any]:
        baseline = self.baseline_of(result)
        row: dict[str, Any] = {
            "variant": result.variant.name,
            "share": result.variant.share,
            "labelled": result.labelled,
            "psnr_db": result.psnr_db,
            "baseline": None if baseline is result else baseline.variant.name,
        }
        for measure in MEASURES:
            estimate = result.estimate(measure)
            gain = None if baseline is result else estimate - baseline.estimate(measure)
            row[measure] = estimate.mean
            row[f"{measure}_pm"] = estimate.half_interval
            row[f"{measure}_gain"] = gain and gain.mean
            row[f"{measure}_gain_pm"] = gain and gain.half_interval
        return row

    def __str__(self) -> str:
        totals = self.counts.sum(axis=0)
        return (
            f"{totals.sum():,} {self.item}s of {self.counts.any(axis=1).sum():,} recordings, in {self.folds} folds, "
            f"over {len(self.seeds)} seeds. Always saying {self.classes[totals.argmax()]} "
            f"gives an accuracy of {totals.max() / totals.sum():.1%}."
        )


def _class_rates(confusion: np.ndarray) -> dict[str, np.ndarray]:
    """From `confusion[..., labelled, said]`. NaN where a rate is undefined."""
    right = np.diagonal(confusion, axis1=-2, axis2=-1)
    labelled = confusion.sum(axis=-1)
    said = confusion.sum(axis=-2)
    with np.errstate(invalid="ignore"):
        return {"precision": right / said, "recall": right / labelled, "f1": 2 * right / (labelled + said)}


def _measure(measure: str, counts: np.ndarray) -> np.ndarray:
    if measure == "accuracy":
        return np.asarray(np.trace(counts, axis1=-2, axis2=-1) / counts.sum(axis=(-2, -1)))
    by_class = rates(counts)["auc"] if measure == "auc" else _class_rates(counts)["f1"]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a group may hold all of some class
        return np.asarray(np.nanmean(by_class, axis=-1))

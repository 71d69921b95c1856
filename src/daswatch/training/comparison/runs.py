"""Dealing recordings into folds, and running each variant on each fold of each seed."""

from __future__ import annotations

import hashlib
import json
import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from daswatch import wording
from daswatch.errors import DivergedError, InputError
from daswatch.files import replacing
from daswatch.training.comparison.variants import Variant
from daswatch.training.fitting.loop import History
from daswatch.types import Progress

MIN_RECORDINGS = 3  # one each to train on, to validate on and to test on; two also give no usable error bar
DEALS = 200  # tries at folds that leave every class on each training side


@dataclass(frozen=True)
class Fold:
    """`tested` holds the numbers of the held-out recordings. Every variant gets the same fold, and the same `seed`."""

    seed: int
    tested: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Outcome:
    """What one trained network said of the windows or clips of its held-out recordings.

    Attributes:
        recordings: The number of each item's recording, [item].
        truth: The number of each item's class, [item].
        said: The number of the class that the network gave it, [item].
        scores: From 0 to 1, [item, class].
        psnr_db: Of its reconstruction, [item]; NaN where there is none.
        curve: The step, the training loss and the validation error at each check, [check, 3].
        labelled: How many labelled windows or clips it was trained on.
    """

    recordings: np.ndarray
    truth: np.ndarray
    said: np.ndarray
    scores: np.ndarray
    psnr_db: np.ndarray
    curve: np.ndarray
    labelled: int

    def save(self, path: Path) -> None:
        with replacing(path) as draft:
            np.savez_compressed(draft, **vars(self))

    @classmethod
    def load(cls, path: Path) -> Outcome:
        with np.load(path) as arrays:
            return cls(**{**arrays, "labelled": int(arrays["labelled"])})


class Study(Protocol):
    """Labelled data of one kind, and the way to train and test on it. It counts copies as one recording."""

    item: str  # "window" or "clip"
    advice: str  # says what counts as one recording
    settings: Collection[str]  # those that a variant may have
    usual: Mapping[str, Sequence[str]]  # what is compared if the user varies nothing
    classes: tuple[str, ...]

    def identity(self) -> object:
        """A description of the data, which stays the same when its files are moved."""

    def work_in(self, folder: Path) -> None:
        """Take a folder for whatever all runs share."""

    def counts(self) -> np.ndarray:
        """How many test items there are, [recording, class]."""

    def inapplicable(self, options: Mapping[str, Any]) -> Collection[str]:
        """The names of the settings that a variant with these `options` cannot take."""

    def describe(self, variant: Variant) -> object:
        """All that a variant's outcomes depend on besides the data and the fold. It refuses wrong settings."""

    def run(self, variant: Variant, fold: Fold, scratch: Path, progress: Callable[[float], None]) -> Outcome:
        """Train and test once. `scratch` is a folder that holds the run's checkpoints."""


def digest(description: object) -> str:
    return hashlib.sha256(json.dumps(description, default=repr).encode()).hexdigest()[:16]


def check_recordings(count: int, folds: int, advice: str) -> None:
    if count < max(folds, MIN_RECORDINGS):
        need = f"{folds} folds need" if count >= MIN_RECORDINGS else "a comparison by recording needs"
        raise InputError(
            f"the labels lie in {wording.counted(count, 'recording')}, "
            f"and {need} at least {max(folds, MIN_RECORDINGS)}; {advice}"
        )


def deal_folds(study: Study, folds: int, seed: int) -> list[Fold]:
    """Folds of whole recordings, with each class spread over them as evenly as its recordings allow."""
    counts = study.counts()
    labelled = np.flatnonzero(counts.any(axis=1))
    check_recordings(len(labelled), folds, study.advice)
    if rare := [name for name, homes in zip(study.classes, (counts > 0).sum(axis=0), strict=True) if homes < 2]:
        raise InputError(
            f"{', '.join(rare)} must have {study.item}s in two recordings or more, to be both learnt and tested; "
            f"{study.advice}"
        )
    shares = counts / counts.sum(axis=0)
    rng = np.random.default_rng(seed)
    for _ in range(DEALS):
        hands: list[list[int]] = [[] for _ in range(folds)]
        held = np.zeros((folds, len(study.classes)))
        for recording in rng.permutation(labelled).tolist():
            emptiest = np.lexsort((held.sum(axis=1), held @ shares[recording]))[0]
            hands[emptiest].append(recording)
            held[emptiest] += shares[recording]
        if all(np.delete(counts, hand, axis=0).any(axis=0).all() for hand in hands):
            return [Fold(int(rng.integers(2**31)), tuple(sorted(hand))) for hand in hands]
    raise InputError(f"no {folds} folds leave every class some recording to train on; raise --folds")


def cross_validate(
    study: Study,
    variants: Sequence[Variant],
    deals: Sequence[Sequence[Fold]],
    kept: Path,
    scratch: Path,
    progress: Progress,
) -> list[list[list[Outcome]]]:
    """Outcomes as [variant][seed][fold]. Each goes into the folder `kept`, and one that is there is not run again."""
    outcomes: list[list[list[Outcome]]] = [[[] for _ in deals] for _ in variants]
    runs = [
        (seed, fold, number)
        for seed, folds in enumerate(deals)
        for fold, number in product(folds, range(len(variants)))
    ]
    for done, (seed, fold, number) in enumerate(runs):
        variant = variants[number]
        name = digest([study.describe(variant), variant.share, fold])
        path = kept / f"{name}.npz"

        def tell(share: float, done: int = done) -> None:
            progress("Training and testing", (done + share) / len(runs))

        if not path.exists():
            (scratch / name).mkdir(exist_ok=True)
            try:
                study.run(variant, fold, scratch / name, tell).save(path)
            except DivergedError as error:
                raise DivergedError(f"{variant.name}: {error}") from error
            shutil.rmtree(scratch / name)
        outcomes[number][seed].append(Outcome.load(path))
    return outcomes


def curve_of(history: History) -> np.ndarray:
    """An `Outcome`'s curve. Its error is NaN if nothing could be held out for validation."""
    return np.column_stack([history.steps, history.loss, history.error or [np.nan] * len(history.steps)])

"""Holding out validation data: whole recordings where there are enough, and otherwise one stretch of time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from daswatch.features.grid import ROW_S
from daswatch.io.recordings import Recording
from daswatch.training.data.examples import Example
from daswatch.types import BACKGROUND

SHARE = 0.25
MIN_RECORDINGS = 4
MIN_ROWS = 160

Split = tuple[list[Example], list[Example]]


def split(examples: Sequence[Example], copy_groups: Mapping[Recording, int] | None = None) -> Split:
    """Training and validation examples that share no sample.

    Of the possible splits, the best leaves most of every class to train on, and holds out some of each.
    `copy_groups` says which recordings share samples. Copies of a validation recording are left out of training.
    """
    labelled = [example for example in examples if example.labels]
    splits: list[Split] = []
    if len(labelled) >= MIN_RECORDINGS:
        count = max(1, round(SHARE * len(labelled)))
        for first in np.linspace(len(labelled) - count, 0, 13).astype(int):
            held = labelled[first : first + count]
            splits.append(([example for example in examples if example not in held], held))
    for example in sorted(labelled, key=lambda example: -example.area)[:MIN_RECORDINGS]:
        splits += _by_time(example, [other for other in examples if other is not example])
    if copy_groups:
        splits = [_without_copies(one, copy_groups) for one in splits]
    whole = _seconds(examples)
    return min(splits, key=lambda one: _fault(one, whole), default=(list(examples), []))


def _without_copies(candidate: Split, copy_groups: Mapping[Recording, int]) -> Split:
    kept, held = candidate
    held_recordings = {example.recording for example in held if example.recording}
    held_groups = {copy_groups[recording] for recording in held_recordings}
    copies = {recording for recording, group in copy_groups.items() if group in held_groups} - held_recordings
    return [example for example in kept if example.recording not in copies], held


def _by_time(example: Example, others: list[Example]) -> list[Split]:
    start_s = example.sheet.start_s
    first = max(example.first, int((min(label.start for label in example.labels).timestamp() - start_s) / ROW_S))
    stop = min(example.stop, int((max(label.end for label in example.labels).timestamp() - start_s) / ROW_S))
    rows = int(min(SHARE * (1 + sum(bool(other.labels) for other in others)), 0.5) * (stop - first))
    splits = []
    for cut in np.linspace(stop - rows, first, 13).astype(int).tolist() if rows >= MIN_ROWS else ():
        sides = (example.part(example.first, cut), example.part(cut + rows, example.stop))
        splits.append(
            (others + [side for side in sides if side.stop - side.first >= MIN_ROWS], [example.part(cut, cut + rows)])
        )
    return splits


def _seconds(examples: Sequence[Example]) -> dict[str, float]:
    totals: dict[str, float] = {}
    for label in (label for example in examples for label in example.labels):
        totals[label.label] = totals.get(label.label, 0) + label.duration_s
    return totals


def _fault(candidate: Split, whole: dict[str, float]) -> float:
    kept, held = map(_seconds, candidate)
    fault = 0.0 if all(example.is_whole for example in candidate[1]) else 0.3
    for name, total_s in whole.items():
        fault += 10 * max(0, 0.5 - kept.get(name, 0) / total_s)
        fault += (2 if name == BACKGROUND else 1) * abs(held.get(name, 0) / total_s - SHARE)
    return round(fault, 1)

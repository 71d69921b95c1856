"""A fixed set of windows, as the first paper's data set is. The paper's recipe trains on one, and `compare` tests."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from daswatch.datasets.targets import FULL, TARGET_ROWS, UNLABELLED
from daswatch.features.grid import ROW_S
from daswatch.features.level_kernel import missing_levels
from daswatch.models.model import Model
from daswatch.training.data.crops import Cropper
from daswatch.training.data.examples import Example
from daswatch.types import BACKGROUND, Label, from_seconds

# Neighbours overlap by half of the paper's window of 4.8 s by 102.4 m.
PITCH_S = 2.4
PITCH_M = 51.2
PLACE_STEP_M = 6.4  # a window on a track lies at the nearest place that the detector scores
NEGATIVES_PER_POSITIVE = 4  # a fifth of the paper's windows are positive
UNLABELLED_PER_LABELLED = 49  # the paper's fewest labels are 2%
MIN_POSITIVES = 10  # a recording with fewer threats, or none, gives as many negatives as one with so many
MAX_POSITIVES = 2000  # of one recording, which bounds the time that scoring it takes
NUDGE = 1e-6  # keeps a place on the very edge of a cell, or of the fibre, from changing sides with rounding
MAX_GRID = 500_000  # places in one recording at which to look for negative and unlabelled windows


def _spot_type(outputs: int) -> np.dtype:
    return np.dtype([("example", int), ("time_s", float), ("position_m", float), ("target", np.uint8, (outputs,))])


@dataclass(frozen=True, eq=False)
class Windows:
    """Windows of `examples`.

    `spots[window]` has the number of its `example`, the `time_s` and `position_m` that it speaks of, and a `target`
    for each of `model.taught`, which is 0, `FULL` or `UNLABELLED`.
    """

    model: Model
    examples: Sequence[Example]
    spots: np.ndarray

    @classmethod
    def choose(cls, model: Model, examples: Sequence[Example]) -> Windows:
        """Windows along the labelled tracks and on a grid. The same examples always give the same windows."""
        parts = [np.empty(0, _spot_type(len(model.taught)))]
        parts += [_labelled_spots(model, example, number) for number, example in enumerate(examples)]
        most = UNLABELLED_PER_LABELLED * sum(map(len, parts))
        total_area = sum(example.area for example in examples)
        for number, example in enumerate(examples):
            rng = np.random.default_rng(0)
            grid = _spots_at(model, example, number, *_grid(example, rng))
            unlabelled = grid[(grid["target"] == UNLABELLED).all(axis=1)]
            parts.append(_some(unlabelled, most * example.area // total_area, rng))
        return cls(model, examples, np.concatenate(parts))

    def __len__(self) -> int:
        return len(self.spots)

    @cached_property
    def is_labelled(self) -> np.ndarray:
        return np.asarray((self.spots["target"] != UNLABELLED).any(axis=1))

    def labelled(self) -> Windows:
        return replace(self, spots=self.spots[self.is_labelled])

    def names(self) -> np.ndarray:
        """The class of each labelled window: a threat before a harmless class, and either before background."""
        present = self.spots["target"][:, : len(self.model.classes)] == FULL
        ranks = present * np.array([1 + kind.threat for kind in self.model.classes])
        return np.where(present.any(axis=1), np.array(self.model.names)[ranks.argmax(axis=1)], BACKGROUND)

    def with_share(self, share: float, rng: Generator) -> Windows:
        """The same windows, of which only a share of each class keeps its labels."""
        labelled = np.flatnonzero(self.is_labelled)
        kept = labelled[share_of_each(self.names()[labelled], share, rng)]
        spots = self.spots.copy()
        spots["target"] = UNLABELLED
        spots["target"][kept] = self.spots["target"][kept]
        return replace(self, spots=spots)

    def moved_to(self, model: Model, examples: Sequence[Example]) -> Windows:
        """The same times and places in `examples`, which are the same recordings with `model`'s levels and targets."""
        parts = [np.empty(0, _spot_type(len(model.taught)))]
        for number, example in enumerate(examples):
            for labelled in (True, False):
                own = self.spots[(self.spots["example"] == number) & (self.is_labelled == labelled)]
                parts.append(_spots_at(model, example, number, own["time_s"], own["position_m"]))
                if not labelled:
                    parts[-1]["target"] = UNLABELLED
        return Windows(model, examples, np.concatenate(parts))

    def levels(self, indexes: np.ndarray) -> Tensor:
        """The network's input for some windows, [window, plane, row, cell]."""
        network = self.model.network
        rows, cells = network.window
        spots = self.spots[indexes]
        levels = np.empty((len(spots), rows, cells, self.model.features.band_planes + 1), np.float16)
        levels[:] = missing_levels(rows, cells, self.model.features.band_planes).astype(np.float16)
        for number in np.unique(spots["example"]):
            example = self.examples[number]
            sheet = example.sheet.levels[example.first : example.stop]
            own = np.flatnonzero(spots["example"] == number)
            spoken_rows, spoken_cells = _row_and_cell(example, spots["time_s"][own], spots["position_m"][own])
            tops = spoken_rows - example.first + network.lag - rows
            for window, top, left in zip(own, tops, spoken_cells - cells // 2, strict=True):
                part = sheet[max(top, 0) : top + rows, max(left, 0) : left + cells]
                levels[window, max(-top, 0) :, max(-left, 0) :][: part.shape[0], : part.shape[1]] = part
        return torch.from_numpy(levels).float().permute(0, 3, 1, 2)

    def batch(self, indexes: np.ndarray) -> tuple[Tensor, Tensor]:
        """Levels, and targets as [window, output, 1, 1] with NaN for unknown."""
        targets = Cropper.ANSWERS[self.spots["target"][indexes]]
        return self.levels(indexes), torch.from_numpy(targets)[:, :, None, None]

    def draw(self, rng: Generator, count: int) -> tuple[Tensor, Tensor]:
        """A random batch, in which the same share is labelled as in the whole set, and at least one window."""
        labelled = _some(np.flatnonzero(self.is_labelled), max(1, round(count * self.is_labelled.mean())), rng)
        unlabelled = _some(np.flatnonzero(~self.is_labelled), count - len(labelled), rng)
        return self.batch(np.concatenate([labelled, unlabelled]))

    def as_examples(self, folder: Path) -> list[Example]:
        """The examples with no labels but those of one pitch around each labelled window, for recipes that crop."""
        windows = self.labelled()
        names = windows.names()
        examples = []
        for number, example in enumerate(self.examples):
            own = windows.spots["example"] == number
            if own.any():
                examples.append(self._masked(example, windows.spots[own], names[own], folder / f"{number}.targets"))
            else:
                examples.append(replace(example, labels=(), targets_path=None))
        return examples

    def _masked(self, example: Example, spots: np.ndarray, names: np.ndarray, path: Path) -> Example:
        whole = example.targets(len(self.model.taught))
        masked = np.memmap(path, np.uint8, "w+", shape=whole.shape)
        masked[:] = UNLABELLED
        labels = []
        for spot, name in zip(spots, names.tolist(), strict=True):
            span_s = spot["time_s"] + np.array([-0.5, 0.5]) * PITCH_S
            place_m = float(spot["position_m"])
            rows, cells = _row_and_cell(example, span_s, place_m + np.array([-0.5, 0.5]) * PITCH_M)
            tile = slice(*(rows.clip(0) // TARGET_ROWS)), slice(*cells.clip(0))
            masked[tile] = whole[tile]
            width_m = PITCH_M if name == BACKGROUND else None
            labels.append(Label(name, from_seconds(span_s[0]), from_seconds(span_s[1]), place_m, place_m, width_m))
        return replace(example, labels=labels, targets_path=path)


def share_of_each(names: np.ndarray, share: float, rng: Generator) -> np.ndarray:
    """The indexes of a share of each class, and of at least one. With one seed, a larger share holds a smaller."""
    kept = [np.empty(0, int)]
    for name in np.unique(names):
        members = rng.permutation(np.flatnonzero(names == name))
        kept.append(members[: max(1, round(share * len(members)))])
    return np.sort(np.concatenate(kept))


def _labelled_spots(model: Model, example: Example, number: int) -> np.ndarray:
    """The windows on threats, and four times as many without one, of which up to half lie on other events."""
    rng = np.random.default_rng(0)
    sought = [model.names.index(name) for name in model.threats or model.names]
    on_tracks = _spots_at(model, example, number, *_along_tracks(example))
    on_grid = _spots_at(model, example, number, *_grid(example, rng))

    def clear(spots: np.ndarray) -> np.ndarray:
        """Those that lie on no track's skirt."""
        return spots[np.isin(spots["target"], (0, FULL, UNLABELLED)).all(axis=1)]

    def negative(spots: np.ndarray) -> np.ndarray:
        return spots[(spots["target"][:, sought] == 0).all(axis=1)]

    on_tracks = clear(on_tracks)
    positives = _some(on_tracks[(on_tracks["target"][:, sought] == FULL).any(axis=1)], MAX_POSITIVES, rng)
    wanted = NEGATIVES_PER_POSITIVE * max(len(positives), MIN_POSITIVES)
    other_events = _some(negative(on_tracks), wanted // 2, rng)
    others = _some(negative(clear(on_grid)), wanted - len(other_events), rng)
    return np.concatenate([positives, other_events, others])


def _along_tracks(example: Example) -> tuple[np.ndarray, np.ndarray]:
    """Times and places. A track that is briefer than the pitch gives its middle."""
    times_s = [np.empty(0)]
    positions_m = [np.empty(0)]
    for label in example.labels:
        if label.label != BACKGROUND:
            count = max(1, int(label.duration_s / PITCH_S))
            times_s.append(label.start.timestamp() + (np.arange(count) + 0.5) * label.duration_s / count)
            positions_m.append((label.position_at(times_s[-1]) // PLACE_STEP_M + 0.5) * PLACE_STEP_M)
    return np.concatenate(times_s), np.concatenate(positions_m)


def _grid(example: Example, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Times and places. Each time starts at another place, so that a narrow label is not passed by."""
    sheet = example.sheet
    times_s = sheet.start_s + np.arange(example.first * ROW_S + PITCH_S / 2, example.stop * ROW_S, PITCH_S)
    steps_m = np.arange(sheet.first_cell * sheet.cell_m, sheet.positions_m[-1], PITCH_M)
    times_s = np.sort(_some(times_s, max(1, MAX_GRID // len(steps_m)), rng))
    offsets_m = (rng.integers(round(PITCH_M / PLACE_STEP_M), size=(len(times_s), 1)) + 0.5) * PLACE_STEP_M
    return np.repeat(times_s, len(steps_m)), (steps_m + offsets_m).ravel()


def _row_and_cell(example: Example, times_s: np.ndarray, positions_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sheet = example.sheet
    rows = np.rint((times_s - sheet.start_s) / ROW_S)
    cells = np.floor(positions_m / sheet.cell_m + NUDGE) - sheet.first_cell
    return rows.astype(int), cells.astype(int)


def _spots_at(model: Model, example: Example, number: int, times_s: np.ndarray, positions_m: np.ndarray) -> np.ndarray:
    """A spot for each time and place at which something was recorded."""
    rows, cells = _row_and_cell(example, times_s, positions_m)
    usable = (example.first <= rows) & (rows < example.stop) & (cells >= 0) & (cells < example.sheet.shape[1])
    if example.recording:  # a wide cell reaches past the last channel, where a model with narrow cells has none
        layout = example.recording.layout
        usable &= (layout.first_channel_m - NUDGE <= positions_m) & (positions_m <= layout.last_channel_m + NUDGE)
    usable[usable] = example.sheet.levels[rows[usable], cells[usable], -1] >= 0  # the last plane marks what is missing
    spots = np.empty(usable.sum(), _spot_type(len(model.taught)))
    spots["example"] = number
    spots["time_s"] = times_s[usable]
    spots["position_m"] = positions_m[usable]
    spots["target"] = example.targets(len(model.taught))[rows[usable] // TARGET_ROWS, cells[usable]]
    return spots


def _some(items: np.ndarray, most: int, rng: Generator) -> np.ndarray:
    return items[rng.choice(len(items), min(most, len(items)), replace=False)]

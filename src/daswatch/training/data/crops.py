"""Random, augmented pieces of sheets, with the answers that go with them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numba import njit
from numpy.random import Generator
from torch import Tensor

from daswatch.datasets.targets import FULL, TARGET_ROWS, UNLABELLED
from daswatch.features.level_kernel import missing_levels
from daswatch.models.network import Network
from daswatch.training.data.examples import Example

OUTSIDE = -1.0
OWN_NOISE = 1.5  # a crop that is laid over another brings only what is over this many times its background
# Every float16, as a table: NumPy converts them slowly and numba not at all.
HALVES = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Crop:
    """`levels[row, cell, plane]` in dB, and `targets[step, cell, class]` from 0 to 1.

    A target is NaN where no label speaks, and `OUTSIDE` beyond the recording.
    """

    levels: np.ndarray
    targets: np.ndarray


@njit(cache=True, nogil=True)
def _gather(values: np.ndarray, rows: np.ndarray, cells: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    """`table[values[rows, cells]]`, leaving `out` alone where an index is outside."""
    for i, row in enumerate(rows):
        for j, cell in enumerate(cells):
            if 0 <= row < values.shape[0] and 0 <= cell < values.shape[1]:
                for k in range(values.shape[2]):
                    out[i, j, k] = table[values[row, cell, k]]


class Cropper:
    """Cuts crops that give `network` an output of `outputs` (steps, cells)."""

    ANSWERS = np.where(np.arange(256) == UNLABELLED, np.nan, np.arange(256) / FULL).astype(np.float32)

    def __init__(self, network: Network, classes: int, outputs: tuple[int, int]) -> None:
        self.classes = classes
        self.rows = network.window[0] + (outputs[0] - 1) * network.step[0]
        self.cells = network.window[1] + (outputs[1] - 1) * network.step[1]
        # Where, in a crop, each output speaks of.
        self.spoken_rows = network.window[0] - network.lag + network.step[0] * np.arange(outputs[0])
        self.spoken_cells = network.window[1] // 2 + network.step[1] * np.arange(outputs[1])

    def at(self, example: Example, row: float, cell: float, pace: float = 1, reach: float = 1) -> Crop:
        """The crop whose outputs are centred on a row and a cell.

        `pace` and `reach` stretch time and distance; a negative `reach` also mirrors the fibre.
        """
        rows = np.floor(row + (np.arange(self.rows + 1) - self.spoken_rows.mean()) * pace).astype(np.int64)
        cells = np.floor(cell + (np.arange(self.cells) - self.spoken_cells.mean()) * reach).astype(np.int64)
        rows[(rows < example.first) | (rows >= example.stop)] = -TARGET_ROWS
        levels = missing_levels(self.rows, self.cells, example.sheet.shape[2] - 1)
        _gather(example.sheet.levels.view(np.uint16), rows[:-1], cells, HALVES, levels)
        targets = np.full((len(self.spoken_rows), len(self.spoken_cells), self.classes), OUTSIDE, np.float32)
        spoken = rows[self.spoken_rows] // TARGET_ROWS, cells[self.spoken_cells]
        _gather(example.targets(self.classes), *spoken, self.ANSWERS, targets)
        return Crop(levels, targets)

    def anywhere(self, rng: Generator, example: Example, augment: bool) -> Crop:
        """A crop that lies on the example as far as it can, and often reaches its ends."""
        pace, reach = stretches(rng) if augment else (1, 1)
        middle = []
        sizes = (example.stop - example.first, example.sheet.shape[1])
        for size, spoken, stretch in zip(sizes, (self.spoken_rows, self.spoken_cells), (pace, reach), strict=True):
            half = min(np.ptp(spoken) * abs(stretch), size) / 2
            middle.append(np.clip(rng.uniform(0.7 * half, size - 0.7 * half), half, size - half))
        return self.at(example, example.first + middle[0], middle[1], pace, reach)


def stretches(rng: Generator) -> tuple[float, float]:
    """Another cadence, another soil and the other direction."""
    pace, reach = np.exp(rng.uniform(-1, 1, 2) * [0.13, 0.25] * (rng.random(2) < 0.4))
    return pace, reach * rng.choice([-1, 1])


def add_levels(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Levels, [row, cell, plane], of both at once. Sources add in power, so this is close to mixing samples."""
    to_power = float(np.log(10) / 10)
    added = (torch.from_numpy(theirs) * to_power).exp_().sub_(OWN_NOISE).clamp_(min=0)
    levels = (torch.from_numpy(ours) * to_power).exp_().add_(added).log_().div_(to_power).numpy()
    levels[:, :, -1] = np.maximum(ours[:, :, -1], theirs[:, :, -1])
    absent = ours[:, :, -1] < 0
    levels[absent] = ours[absent]
    return levels


def overlay(crop: Crop, other: Crop) -> Crop:
    """Both at once, where the first has data."""
    levels = add_levels(crop.levels, other.levels)
    targets = np.maximum(crop.targets, other.targets)  # unknown if either is, unless the other is sure of an event
    targets[(crop.targets == 1) | (other.targets == 1)] = 1
    targets[crop.targets == OUTSIDE] = OUTSIDE
    return Crop(levels, targets)


def distort(rng: Generator, crop: Crop, floor_db: float) -> Crop:
    """Another strength, spectrum and background estimate; now and then dead cells or a gap."""
    levels = crop.levels
    bands = crop.levels.shape[2] - 1
    absent = levels[:, :, -1] < 0
    scale = np.exp(rng.normal(0, 0.08) + rng.normal(0, 0.1, bands + 1))
    shift = np.append(rng.normal(0, 0.7) + rng.normal(0, 0.5, bands), 0)
    cells = levels.shape[1]
    flat = levels.reshape(len(levels), -1)
    flat *= np.tile(scale, cells).astype(np.float32)
    flat += (shift + rng.normal(0, rng.uniform(0, 0.6), (cells, 1)) * (shift != 0)).astype(np.float32).ravel()
    np.maximum(flat, floor_db, out=flat)
    if rng.random() < 0.15:
        absent[:, rng.random(cells) < 0.06] = True
    if rng.random() < 0.1:
        first = rng.integers(len(levels))
        absent[first : first + int(4 * 30 ** rng.random())] = True
    levels[absent] = missing_levels(1, 1, bands)[0, 0]
    return crop


def collate(crops: Sequence[Crop]) -> tuple[Tensor, Tensor]:
    """Levels as [batch, plane, row, cell] and targets as [batch, class, step, cell], both channels-last."""
    levels = np.stack([crop.levels for crop in crops])
    targets = np.stack([crop.targets for crop in crops])
    targets[targets == OUTSIDE] = np.nan
    return torch.from_numpy(levels).permute(0, 3, 1, 2), torch.from_numpy(targets).permute(0, 3, 1, 2)

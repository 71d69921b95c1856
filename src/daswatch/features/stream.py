"""The one way from samples to levels, for detection, training and pictures alike."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

import numpy as np

from daswatch.features.energy import BandEnergies
from daswatch.features.filters import energy_reference
from daswatch.features.grid import ROW_S, FeatureSpec, Rows
from daswatch.features.level_kernel import MISSING_DB, as_planes
from daswatch.features.levels import Levels
from daswatch.types import Block, Layout


class FeatureStream:
    """Blocks of one layout in, rows of levels out."""

    STATE = ("energies", "levels")

    def __init__(self, spec: FeatureSpec, layout: Layout) -> None:
        self.energies = BandEnergies(spec, layout)
        self.levels = Levels(spec, layout)

    @property
    def first_cell(self) -> int:
        return self.levels.first_cell

    @property
    def cells(self) -> int:
        return len(self.levels.members)

    def push(self, block: Block) -> Iterator[Rows]:
        for energy in self.energies.push(block):
            yield from self.levels.push(energy)

    def flush(self) -> Iterator[Rows]:
        return self.levels.flush()

    def close_up(self, block: Block, channels: slice) -> Rows:
        """Levels of each channel on its own, for a block of some of this stream's channels. It changes no state."""
        energies = self.energies
        first = math.ceil(block.start.timestamp() / ROW_S - 1e-3)
        times_s = np.arange(first, block.end.timestamp() / ROW_S + 1e-3) * ROW_S - block.start.timestamp()
        bounds = np.rint(times_s * block.rate_hz).astype(int).clip(0)
        bounds = bounds[0] + (bounds - bounds[0]) // energies.bank.factor * energies.bank.factor
        with np.errstate(all="ignore"):
            energy = energy_reference(np.nan_to_num(block.samples), bounds, energies.bank) * (energies.scale or 1) ** 2
            level_db = 10 * np.log10(energy / self.levels.background_of(channels)).transpose(0, 2, 1)
        level_db = as_planes(level_db, self.levels.band_planes)
        known = np.isfinite(level_db).all(axis=2, keepdims=True)
        return Rows(first, np.dstack([np.where(known, level_db, 0), np.where(known, 0, MISSING_DB)]))

    def run(self, blocks: Iterable[Block]) -> Iterator[Rows]:
        """Push every block, and flush."""
        for block in blocks:
            yield from self.push(block)
        yield from self.flush()

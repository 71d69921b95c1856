"""The one way from samples to levels, for detection, training and pictures alike."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from daswatch.features.energy import BandEnergies
from daswatch.features.grid import FeatureSpec, Rows
from daswatch.features.levels import Levels
from daswatch.types import Block, Layout


class FeatureStream:
    """Blocks of one layout in, rows of levels out."""

    STATE = ("energies", "levels")

    def __init__(self, spec: FeatureSpec, layout: Layout) -> None:
        self.energies = BandEnergies(spec, layout)
        self.levels = Levels(spec, layout)
        self.first_cell = self.levels.first_cell
        self.cells = len(self.levels.members)

    def push(self, block: Block) -> Iterator[Rows]:
        for energy in self.energies.push(block):
            yield from self.levels.push(energy)

    def flush(self) -> Iterator[Rows]:
        return self.levels.flush()

    def run(self, blocks: Iterable[Block]) -> Iterator[Rows]:
        """Push every block, and flush."""
        for block in blocks:
            yield from self.push(block)
        yield from self.flush()

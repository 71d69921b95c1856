"""Cutting a stream on a fixed grid of time, so that what is decided between blocks does not depend on the source."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from datetime import timedelta

import numpy as np

from daswatch.types import EPOCH, Block, Layout, slip_samples

MICROSECOND = timedelta(microseconds=1)


class Ticker:
    """Gives blocks that end on multiples of `tick_s`, or at a gap. It keeps the samples that it is given."""

    STATE = ("held", "held_us", "due_us")

    def __init__(self, layout: Layout, tick_s: float) -> None:
        self.layout = layout
        self.tick_us = round(tick_s * 1e6)
        self.held: list[np.ndarray] = []
        self.held_us = 0  # when they start
        self.due_us: int | None = None

    def push(self, block: Block) -> Iterator[Block]:
        """Samples that were already seen are skipped."""
        sample_us = 1e6 / block.rate_hz
        samples = block.samples
        start_us = (block.start - EPOCH) // MICROSECOND
        slip = 0 if self.due_us is None else slip_samples((start_us - self.due_us) / 1e6, block.rate_hz)
        if slip > 0:
            yield from self.flush()
        done = max(0, -slip)
        while done < len(samples):
            now_us = start_us + round(done * sample_us)
            self.held_us = self.held_us if self.held else now_us
            end_us = (round(self.held_us + 3 * sample_us) // self.tick_us + 1) * self.tick_us
            wanted = max(0, math.ceil((end_us - now_us) / sample_us - 0.01))
            self.held.append(samples[done : done + wanted])
            done += len(self.held[-1])
            self.due_us = start_us + round(done * sample_us)
            if len(self.held[-1]) == wanted:
                yield from self.flush()

    def flush(self) -> Iterator[Block]:
        held = self.held
        self.held = []
        if held:
            samples = np.concatenate(held) if len(held) > 1 else held[0]
            yield Block.of(samples, self.layout, EPOCH + self.held_us * MICROSECOND)


def in_ticks(blocks: Iterable[Block], tick_s: float) -> Iterator[Block]:
    ticker = None
    for block in blocks:
        ticker = ticker or Ticker(block.layout, tick_s)
        yield from ticker.push(block)
    yield from ticker.flush() if ticker else ()

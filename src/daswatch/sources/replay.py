"""Recordings played as if they were live."""

from __future__ import annotations

import hashlib
import logging
import math
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from daswatch.errors import InputError
from daswatch.io.pieces import Piece, Source
from daswatch.io.read_options import ReadOptions
from daswatch.io.read_report import ReadReport
from daswatch.io.segments import PieceReader, pieces_in_order, segment_of, with_their_neighbours
from daswatch.sources.source import Delivery, LiveSource
from daswatch.types import Block, iso

STEP_S = 0.5

log = logging.getLogger(__name__)


def paced(blocks: Iterable[Block], speed: float, stop: threading.Event) -> Iterator[Block]:
    """Each block when its last sample would have been taken. Gaps take no time."""
    due = time.monotonic()
    for block in blocks:
        due += block.duration_s / speed
        if stop.wait(max(0, due - time.monotonic())):
            return
        yield block


class ReplaySource(LiveSource):
    def __init__(self, path: Source, read_options: ReadOptions, speed: float, stop: threading.Event) -> None:
        super().__init__(str(path), stop)
        self.read_report = ReadReport()
        self.speed = speed
        self.pieces = pieces_in_order(path, read_options, self.read_report)
        self.played: dict[str, int] = {}  # samples of each piece
        self.deliveries = self._deliveries()
        self.due: float | None = None  # on the monotonic clock, when the last sample given would have been taken
        for assumption in self.read_report.assumptions:
            log.info("Assumed: %s", assumption)

    def read(self, wait_s: float) -> Delivery | None:
        if delivery := next(self.deliveries, None):
            return delivery
        if not self.ended and not self.stop.is_set():
            self.ended = True
            for problem in self.read_report.problems:
                log.error("Skipped %s", problem)
        return None

    def patience_s(self) -> float:
        return math.inf

    def bookmark(self) -> Any:
        return self.played

    def resume(self, bookmark: Any) -> None:
        self.played = dict(bookmark)

    def _deliveries(self) -> Iterator[Delivery]:
        reader = PieceReader(self.read_report)
        for piece, beside in with_their_neighbours(self.pieces):
            key = _key(piece)
            if (played := self.played.get(key, 0)) >= piece.samples:
                log.info("%s has already been played into this store", piece.name)
                continue
            step = math.ceil(STEP_S * piece.layout.rate_hz)
            done = 0
            for block in reader.blocks(piece):
                for first in range(max(0, played - done), len(block.samples), step):
                    part = block.cut(first, first + step)
                    if self._wait(part.duration_s / len(beside)):
                        return
                    self.played[key] = done + first + len(part.samples)
                    yield Delivery(part, segment_of(piece, beside, part), key)
                done += len(block.samples)

    def _wait(self, duration_s: float) -> bool:
        """True if it is told to stop."""
        self.due = (self.due or time.monotonic()) + duration_s / self.speed
        return self.stop.wait(max(0, self.due - time.monotonic()))


def _key(piece: Piece) -> str:
    first_row = b""
    with suppress(InputError):  # it is reported when it is read
        first_row = next(piece.slices([(0, 1)])).tobytes()
    return hashlib.blake2s(f"{iso(piece.start)} {piece.layout}".encode() + first_row, digest_size=8).hexdigest()

"""Recordings played as if they were live."""

from __future__ import annotations

import logging
import math
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from daswatch.io.hints import Hints
from daswatch.io.journal import Journal
from daswatch.io.recordings import Recording, open_recordings
from daswatch.monitor.source import LiveSource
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
    repeats = True

    def __init__(self, path: Path, hints: Hints, speed: float, stop: threading.Event) -> None:
        super().__init__(str(path), stop)
        self.journal = Journal()
        self.recordings = open_recordings(path, hints, self.journal)
        self.played: dict[str, int] = {}  # samples of each recording
        self.blocks = paced(self._blocks(), speed, stop)
        self.last = ("", 0)
        for assumption in self.journal.assumptions:
            log.info("Assumed: %s", assumption)

    def read(self, wait_s: float) -> Block | None:
        if block := next(self.blocks, None):
            self.played[self.last[0]] = self.last[1]
        elif not self.ended and not self.stop.is_set():
            self.ended = True
            for problem in self.journal.problems:
                log.error("Skipped %s", problem)
        return block

    def patience_s(self) -> float:
        return math.inf

    def bookmark(self) -> Any:
        return self.played

    def resume(self, bookmark: Any) -> None:
        self.played = bookmark

    def _blocks(self) -> Iterator[Block]:
        for recording in self.recordings:
            key, done = _key(recording), 0
            if (played := self.played.get(key, 0)) >= recording.samples:
                log.info("%s has already been played into this store", recording.name)
                continue
            step = math.ceil(STEP_S * recording.layout.rate_hz)
            for block in recording.blocks():
                for first in range(max(0, played - done), len(block.samples), step):
                    self.last = key, done + min(first + step, len(block.samples))
                    yield block.cut(first, first + step)
                done += len(block.samples)


def _key(recording: Recording) -> str:
    piece = recording.pieces[0]
    return f"{Path(piece.name).name} {iso(piece.start)} {piece.layout} {next(piece.slices([(0, 1)]))[0, :4].tolist()}"

"""A folder that an interrogator writes files into, as a live source."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from daswatch.errors import NotARecordingError
from daswatch.io.hints import Hints
from daswatch.io.journal import Journal
from daswatch.io.pieces import Piece, natural
from daswatch.io.quantities import Converter
from daswatch.io.recordings import Recording
from daswatch.monitor.arrivals import Arrival
from daswatch.monitor.listing import Listing, Stamp
from daswatch.monitor.source import LiveSource
from daswatch.types import Block

POLL_S = 0.1
OPEN_S = 2.0  # of a long queue, this much is opened before the alarms get a turn
REPORT_S = 8.0  # a file that stays unreadable for so long is not just being written
HOLD_S = 3.0  # a file that leaves a gap waits this long for the one before it
MOST_FINGERPRINTS = 20_000

log = logging.getLogger(__name__)


class FolderSource(LiveSource):
    """Reads each file once it is whole, in time order, and again if it changes. Nothing is written in the folder."""

    repeats = True

    def __init__(self, folder: Path, hints: Hints, stop: threading.Event) -> None:
        super().__init__(str(folder), stop)
        self.listing, self.hints, self.journal = Listing(folder), hints, Journal()
        self.done: dict[str, Stamp] = {}
        self.fingerprints: dict[str, None] = {}
        self.arrivals: dict[str, Arrival] = {}
        self.reported: set[tuple[str, Stamp]] = set()
        self.due: datetime | None = None  # the end of the last file
        self.file_s = 0.0
        self.current: dict[str, Any] | None = None  # the file being read, its start, and the blocks given so far
        self.blocks: Iterator[Block] | None = None
        self.converters: list[Converter | None] = []
        self.assumed, self.looked = 0, 0.0

    def read(self, wait_s: float) -> Block | None:
        deadline = time.monotonic() + wait_s
        while True:
            if self.blocks and (block := next(self.blocks, None)):
                return block
            self.blocks = self._next_file()
            if not self.blocks and (time.monotonic() >= deadline or self.stop.wait(POLL_S)):
                return None

    def patience_s(self) -> float:
        return max(30, 3 * self.file_s) if self.file_s else 180

    @property
    def backlog_s(self) -> float:
        return sum(arrival.duration_s for arrival in list(self.arrivals.values()) if arrival.filled)

    @property
    def behind(self) -> bool:
        return self.backlog_s > max(30, 2 * self.file_s) and any(
            one.filled and one.age_s > 20 for one in self.arrivals.values()
        )

    def bookmark(self) -> Any:
        if self.listing.stamps:  # a share that has dropped out looks like an empty folder
            self.done = {name: stamp for name, stamp in self.done.items() if name in self.listing.stamps}
        self.fingerprints = dict.fromkeys(list(self.fingerprints)[-MOST_FINGERPRINTS:])
        place = {"due": self.due and self.due.isoformat(), "file_s": self.file_s, "current": self.current}
        return {"done": self.done, "fingerprints": list(self.fingerprints), **place}

    def resume(self, bookmark: Any) -> None:
        self.done = {name: (size, changed) for name, (size, changed) in bookmark["done"].items()}
        self.fingerprints, self.file_s = dict.fromkeys(bookmark["fingerprints"]), bookmark["file_s"]
        self.due, self.current = bookmark["due"] and datetime.fromisoformat(bookmark["due"]), bookmark["current"]

    def _next_file(self) -> Iterator[Block] | None:
        if time.monotonic() - self.looked >= POLL_S and not self._look():
            return None
        ready = [arrival for arrival in self.arrivals.values() if self._is_ready(arrival)]
        if not ready:
            return None
        resumed = self.current and self.current["name"]
        first = min(ready, key=lambda one: (one.name != resumed, self._start(one), natural(one.name)))
        leaves_gap = self.due is None or (self._start(first) - self.due).total_seconds() > 1
        unsettled = any(not one.filled and one is not first and one.age_s < REPORT_S for one in self.arrivals.values())
        if leaves_gap and ((unsettled and first.age_s < 2 * REPORT_S) or (self.due and first.age_s < HOLD_S)):
            return None
        return self._read(first)

    def _look(self) -> bool:
        """False while there are files to open that may come before those that are ready."""
        try:
            self.listing.refresh([*self.arrivals, *list(self.done)[-3:]])
        except OSError as error:
            self.trouble = f"the folder is out of reach: {error.strerror}"
            return False
        new = {name: stamp for name, stamp in self.listing.stamps.items() if self.done.get(name) != stamp}
        self.arrivals = {
            name: known if (known := self.arrivals.get(name)) and known.stamp == stamp else Arrival(name, stamp)
            for name, stamp in new.items()
        }
        self.reported &= new.items()
        started = time.monotonic()
        for arrival in self.arrivals.values():
            if arrival.due:
                if time.monotonic() - started > OPEN_S:
                    return False
                arrival.open(self.listing.root / arrival.name, self.hints, self.journal)
            if isinstance(arrival.problem, NotARecordingError):
                self.done[arrival.name] = arrival.stamp
            elif arrival.problem and arrival.age_s > REPORT_S and (arrival.name, arrival.stamp) not in self.reported:
                self.reported.add((arrival.name, arrival.stamp))
                self._skip(arrival.problem)
        for assumption in self.journal.assumptions[self.assumed :]:
            if not assumption.startswith(("the date is", "the first sample is")):
                log.info("Assumed: %s", assumption)
        self.assumed, self.looked = len(self.journal.assumptions), time.monotonic()
        return True

    def _skip(self, problem: Exception) -> None:
        self.trouble = str(problem).replace("; pass --", "; in [source], give what detect takes as --")
        log.error("Skipped %s", self.trouble)

    def _is_ready(self, arrival: Arrival) -> bool:
        """A file with flat rows is taken as it is once the interrogator has gone on to the next, or has left it."""
        if arrival.filled or not arrival.pieces:
            return arrival.filled
        overtaken = any(one.pieces and self._start(one) > self._start(arrival) for one in self.arrivals.values())
        return arrival.age_s > (REPORT_S if overtaken else max(60, 3 * arrival.duration_s))

    def _start(self, arrival: Arrival) -> datetime:
        """Files with no time follow one another from now, and names with no date are of the nearest day."""
        piece, now = arrival.pieces[0], self.due or datetime.now(UTC) - timedelta(seconds=arrival.duration_s)
        start = piece.start
        if piece.header.start is None and not self.hints.name_time:
            return self.due or (start if self.hints.start else now.replace(microsecond=0))
        if piece.header.start is None and not self.hints.names_have_dates and (self.due or not self.hints.start):
            start += timedelta(days=round((now - start) / timedelta(days=1)))
        coarse = self.due and abs((start - self.due).total_seconds()) < piece.header.clock_s - 1e-6
        return now if coarse else start

    def _read(self, arrival: Arrival) -> Iterator[Block]:
        if not self.current or self.current["name"] != arrival.name:
            self.current = {"name": arrival.name, "start": self._start(arrival).isoformat(), "blocks": 0}
        current, count = self.current, 0
        shift = datetime.fromisoformat(current["start"]) - arrival.pieces[0].start
        pieces = [replace(piece, start=piece.start + shift) for piece in arrival.pieces]
        if (due := self.due) and pieces[0].start < due - timedelta(seconds=1) < pieces[0].end - timedelta(seconds=1):
            # It overlaps the last file, or is that file grown longer. The last second is trimmed to the sample later.
            pieces = [part for piece in pieces if (part := piece.between(due - timedelta(seconds=1), piece.end))]
        if arrival.fingerprint in self.fingerprints:
            log.info("%s is a duplicate, and is used once", arrival.name)
            pieces = []
        for block in self._blocks(pieces):
            if (count := count + 1) > current["blocks"]:
                current["blocks"] = count
                yield block
        if pieces:
            self.due, self.file_s = max(piece.end for piece in pieces), arrival.duration_s
        self.done.pop(arrival.name, None)
        self.done[arrival.name], self.fingerprints[arrival.fingerprint] = arrival.stamp, None
        self.current = None
        self.arrivals.pop(arrival.name, None)

    def _blocks(self, pieces: list[Piece]) -> Iterator[Block]:
        """The converters go on from file to file, so that the joins leave no mark."""
        self.converters = (self.converters + [None] * len(pieces))[: len(pieces)]
        for k, piece in enumerate(pieces):
            follows = self.due is not None and abs((piece.start - self.due).total_seconds()) * piece.layout.rate_hz <= 2
            recording = Recording([replace(piece, follows=follows)], Journal())
            self.converters[k] = converter = recording.pieces[0].converter(self.converters[k])
            self.trouble = ""
            yield from recording.blocks(converter=converter)
            for problem in recording.journal.problems:
                self._skip(problem)

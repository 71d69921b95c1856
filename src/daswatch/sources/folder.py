"""A folder that an interrogator writes files into, as a live source."""

from __future__ import annotations

import heapq
import logging
import threading
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

from daswatch.errors import NotARecordingError
from daswatch.io.clock_steps import ClockSteps, Written
from daswatch.io.pieces import Piece, natural, start_after
from daswatch.io.read_options import ReadOptions
from daswatch.io.read_report import ReadReport
from daswatch.io.repeated_hour import RepeatedHour
from daswatch.io.segments import PieceReader, segment_of, snapped, with_their_neighbours
from daswatch.sources.arrivals import Arrival
from daswatch.sources.listing import Listing, Stamp
from daswatch.sources.source import Delivery, LiveSource
from daswatch.types import EPOCH

USUAL_DELAY_S = 4.0  # for a file to settle, and to be noticed
POLL_S = 0.1
OPEN_S = 2.0  # of a long queue, this much is opened before the source answers its caller
REPORT_S = 8.0  # a file that stays unreadable for so long is not just being written
HOLD_S = 3.0  # a file that leaves a gap waits this long for the one before it
MOST_DIGESTS = 20_000
WATCHED_FILES = 3  # the last ones read, which may yet grow
WATCHED_UNREAD = 200  # that are not ready; more are left to the look at everything

log = logging.getLogger(__name__)


@dataclass(frozen=True, order=True)
class Queued:
    """A file that is ready, in the order in which files are read."""

    clock_steps: int
    start: datetime
    order: list[Any]
    arrival: Arrival = field(compare=False)


class FolderSource(LiveSource):
    """Reads each file once it is whole, in time order, and again if it changes. Nothing is written in the folder."""

    def __init__(self, folder: Path, read_options: ReadOptions, stop: threading.Event, pattern: str = "*") -> None:
        super().__init__(str(folder), stop)
        self.listing = Listing(folder, pattern)
        self.read_options = read_options
        self.read_report = ReadReport()
        self.hour = RepeatedHour(is_live=True)
        self.reader = PieceReader(ReadReport())
        self.done: dict[str, Stamp] = {}
        self.digests: dict[str, None] = {}
        self.unopened: deque[Arrival] = deque()
        self.unready: dict[str, Arrival] = {}  # opened, and damaged or not yet filled
        self.opened: list[Arrival] = []  # and ready, while others are still being opened
        self.clock_steps = ClockSteps()
        self.queue: list[Queued] = []  # a heap
        self.arrivals: dict[str, Arrival] = {}  # all of those; what is in them and not here has changed since
        self.queued_s = 0.0
        self.reported: dict[str, Stamp] = {}
        self.lately: deque[str] = deque(maxlen=WATCHED_FILES)
        self.last: Arrival | None = None
        self.due: datetime | None = None  # the end of the last file
        self.file_s = 0.0
        self.current: dict[str, Any] | None = None  # the file being read, its start, and the blocks given so far
        self.deliveries: Iterator[Delivery] | None = None
        self.assumed = 0  # how many of the read report's assumptions have been logged
        self.looked: float | None = None
        self.waited_s = 0.0  # by the last file that was read

    def read(self, wait_s: float) -> Delivery | None:
        deadline = time.monotonic() + wait_s
        while True:
            if self.deliveries and (delivery := next(self.deliveries, None)):
                return delivery
            self.deliveries = self._next_file()
            if not self.deliveries and (time.monotonic() >= deadline or self.stop.wait(POLL_S)):
                return None

    def patience_s(self) -> float:
        return max(30, 3 * self.file_s) if self.file_s else 180

    def usual_wait_s(self) -> float:
        return 1.5 * self.file_s + USUAL_DELAY_S if self.file_s else self.patience_s()

    @property
    def backlog_s(self) -> float:
        return self.queued_s if self.queue else 0.0

    @property
    def behind(self) -> bool:
        return self.backlog_s > max(30, 2 * self.file_s) and self.waited_s > 20

    def bookmark(self) -> Any:
        if self.listing.stamps:  # a share that has dropped out looks like an empty folder
            self.done = {name: stamp for name, stamp in self.done.items() if name in self.listing.stamps}
        self.digests = dict.fromkeys(list(self.digests)[-MOST_DIGESTS:])
        place = {"due": self.due and self.due.isoformat(), "file_s": self.file_s, "current": self.current}
        return {"done": self.done, "fingerprints": list(self.digests), **place}

    def resume(self, bookmark: Any) -> None:
        self.due = bookmark["due"] and datetime.fromisoformat(bookmark["due"])
        self.current = bookmark["current"]
        self.file_s = float(bookmark["file_s"])
        self.digests = dict.fromkeys(bookmark["fingerprints"])
        self.done = {name: (size, changed) for name, (size, changed) in bookmark["done"].items()}
        self.lately.extend(self.done)
        if self.due:
            self.hour.note(self.due, self.due)

    def _next_file(self) -> Iterator[Delivery] | None:
        if (self.looked is None or time.monotonic() - self.looked >= POLL_S) and not self._look():
            return None
        while self.queue and self.arrivals.get(self.queue[0].arrival.name) is not self.queue[0].arrival:
            self._take()
        if not self.queue:
            return None
        first = self.queue[0].arrival
        if any(self._holds_up(arrival, first) for arrival in self.unready.values()):
            return None
        if self.due is None or (self._start(first) - self.due).total_seconds() > 1:
            recent = [*islice(reversed(self.unopened), 1), *self.unready.values()]
            unsettled = any(arrival.age_s < REPORT_S for arrival in recent)
            if (unsettled and first.age_s < 2 * REPORT_S) or (self.due and first.age_s < HOLD_S):
                return None
        return self._read(self._take())

    def _holds_up(self, unready: Arrival, later: Arrival) -> bool:
        """Files with no time are placed by their order, so none may pass one that is cut short or not yet filled."""
        is_undated = bool(unready.pieces and later.pieces) and not self._is_dated(unready)
        return is_undated and natural(unready.name) < natural(later.name) and later.age_s < 2 * REPORT_S

    def _take(self) -> Arrival:
        arrival = heapq.heappop(self.queue).arrival
        self.queued_s -= arrival.duration_s
        return arrival

    def _look(self) -> bool:
        """False while there are files to open that may come before those that are ready."""
        next_up = [self.queue[0].arrival.name] if self.queue else []
        newest = [arrival.name for arrival in islice(reversed(self.unopened), WATCHED_UNREAD)]
        try:
            changed = self.listing.refresh(
                [*self.lately, *next_up, *newest, *islice(reversed(self.unready), WATCHED_UNREAD)]
            )
        except OSError as error:
            self.trouble = f"the folder is out of reach: {error.strerror}"
            return False
        self._note_changes(changed)
        self.looked = started = time.monotonic()
        while self.unopened and (
            self.unopened[0].due or self.arrivals.get(self.unopened[0].name) is not self.unopened[0]
        ):
            if time.monotonic() - started > OPEN_S:
                self.looked = 0.0
                return False
            if self.arrivals.get((arrival := self.unopened.popleft()).name) is arrival:
                self._open(arrival)
        for arrival in list(self.unready.values()):
            if arrival.due:
                self._open(arrival)
            self._review_unready(arrival)
        self._enqueue_opened()
        for assumption in self.read_report.assumptions[self.assumed :]:
            if not assumption.startswith(("the date is", "the first sample is")):
                log.info("Assumed: %s", assumption)
        self.assumed = len(self.read_report.assumptions)
        return True

    def _note_changes(self, names: set[str]) -> None:
        seen = None if self.looked is None else datetime.now(UTC)
        stamps = self.listing.stamps
        for name in sorted(names, key=lambda name: (stamps.get(name, (0, 0))[1], natural(name))):
            for known in (self.arrivals, self.unready, self.reported):
                known.pop(name, None)
            if name in stamps and self.done.get(name) != stamps[name]:
                self.arrivals[name] = Arrival(name, stamps[name], seen)
                self.unopened.append(self.arrivals[name])

    def _open(self, arrival: Arrival) -> None:
        arrival.open(self.listing.root / arrival.name, self.read_options, self.read_report, self.hour)
        self.hour.keep_only_the_latest()
        if isinstance(arrival.problem, NotARecordingError):
            self._finish(arrival)
        elif arrival.filled:
            self._set_ready(arrival)
        else:
            self.unready[arrival.name] = arrival

    def _review_unready(self, arrival: Arrival) -> None:
        """A file with flat rows is taken as it is once the interrogator has gone on to the next, or has left it."""
        if arrival.name not in self.unready or arrival.age_s <= REPORT_S:
            return
        if arrival.problem and arrival.name not in self.reported:
            self.reported[arrival.name] = arrival.stamp
            self._skip(arrival.problem)
        elif arrival.pieces:
            start = self._start(arrival)
            others = (one for one in reversed(self.arrivals.values()) if one.pieces)
            if self._is_dated(arrival):
                overtaken = any(self._start(one) > start for one in others)
            else:
                overtaken = any(natural(one.name) > natural(arrival.name) for one in others)
            if overtaken or arrival.age_s > max(60, 3 * arrival.duration_s):
                self._set_ready(arrival)

    def _set_ready(self, arrival: Arrival) -> None:
        self.unready.pop(arrival.name, None)
        self.opened.append(arrival)

    def _enqueue_opened(self) -> None:
        files = [Written(arrival.pieces[0], arrival.stamp[1] / 1e9) for arrival in self.opened]
        for arrival, steps in zip(self.opened, self.clock_steps.count(files), strict=True):
            is_resumed = self.current is not None and self.current["name"] == arrival.name
            start = self._start(arrival) if self._is_dated(arrival) else EPOCH
            heapq.heappush(self.queue, Queued(-1 if is_resumed else steps, start, natural(arrival.name), arrival))
            self.queued_s += arrival.duration_s
        self.opened = []

    def _finish(self, arrival: Arrival) -> None:
        self.done.pop(arrival.name, None)
        self.done[arrival.name] = arrival.stamp
        self.unready.pop(arrival.name, None)
        if self.arrivals.get(arrival.name) is arrival:
            del self.arrivals[arrival.name]

    def _skip(self, problem: Exception) -> None:
        self.trouble = str(problem).replace("; pass --", "; in [source], give what detect takes as --")
        log.error("Skipped %s", self.trouble)

    def _is_dated(self, arrival: Arrival) -> bool:
        return arrival.pieces[0].header.start is not None or bool(self.read_options.name_time)

    def _start(self, arrival: Arrival) -> datetime:
        """Files with no time follow one another from now, and names with no date are of the nearest day."""
        piece = arrival.pieces[0]
        now = self.due or datetime.now(UTC) - timedelta(seconds=arrival.duration_s)
        if not self._is_dated(arrival):
            if self.last and self.last.name != arrival.name:
                return start_after(self.last.pieces[-1], piece, self.read_report)
            return self.due or (piece.start if self.read_options.start else now.replace(microsecond=0))
        if (
            piece.header.start is None
            and not self.read_options.names_have_dates
            and (self.due or not self.read_options.start)
        ):
            piece = replace(piece, start=piece.start + timedelta(days=round((now - piece.start) / timedelta(days=1))))
        return snapped(piece, self.due)

    def _read(self, arrival: Arrival) -> Iterator[Delivery]:
        if not self.current or self.current["name"] != arrival.name:
            self.current = {"name": arrival.name, "start": self._start(arrival).isoformat(), "blocks": 0}
        current = self.current
        pieces = self._new_pieces(arrival, datetime.fromisoformat(current["start"]))
        self.waited_s = arrival.age_s
        try:
            for count, delivery in enumerate(self._deliveries(arrival, pieces), start=1):
                if count > current["blocks"]:
                    current["blocks"] = count
                    yield delivery
        except Exception as error:  # one file that breaks its reader must not hold up those after it
            self._skip(RuntimeError(f"{arrival.name}: {error!r}"))
        if pieces:
            self.due = max(piece.end for piece in pieces)
            self.file_s = arrival.duration_s
            self.last = replace(arrival, pieces=pieces)
        self._finish(arrival)
        self.lately.append(arrival.name)
        self.digests[arrival.digest] = None
        self.current = None

    def _new_pieces(self, arrival: Arrival, start: datetime) -> list[Piece]:
        if arrival.digest in self.digests:
            log.info("%s is a duplicate, and is used once", arrival.name)
            return []
        pieces = [replace(piece, start=piece.start + (start - arrival.pieces[0].start)) for piece in arrival.pieces]
        if (
            self.last
            and self.due
            and (self.last.name, self.last.first_row) == (arrival.name, arrival.first_row)
            and start < self.due
        ):
            # It is the last file, grown longer. The timeline trims the last second to the sample.
            return [part for piece in pieces if (part := piece.between(self.due - timedelta(seconds=1), piece.end))]
        return pieces

    def _deliveries(self, arrival: Arrival, pieces: list[Piece]) -> Iterator[Delivery]:
        arrived = arrival.seen if self._is_dated(arrival) else None
        for piece, beside in with_their_neighbours(pieces):
            self.trouble = ""
            self.reader.read_report.problems.clear()
            file = f"{arrival.digest} {beside.index(piece.layout)}"
            for block in self.reader.blocks(piece):
                yield Delivery(block, segment_of(piece, beside, block), file, arrived, is_backlog=bool(self.queue))
            if piece.header.lost_samples is not None:
                log.warning("%s is cut short, and only its whole samples are used", arrival.name)
            for problem in self.reader.read_report.problems:
                self._skip(problem)

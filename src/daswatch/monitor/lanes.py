"""Sending each block to the lane that it goes on from, and each tick to the alarms."""

from __future__ import annotations

import logging
from collections import deque
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from daswatch.alarms.desk import Desk
from daswatch.alarms.lane import Lane, Tick
from daswatch.alarms.rules import Rules
from daswatch.errors import NotExaminedError
from daswatch.io.recordings import MAX_CLOCK_STEP_S, MAX_GAP_S
from daswatch.models.model import Model
from daswatch.monitor.evidence import Evidence
from daswatch.monitor.recent import Recent
from daswatch.types import DATA_LOSS, DEAD_STRETCH, FIBRE_CUT, Block, Event, Layout, iso

IDLE_S = 300.0  # of other lanes' data, after which a lane that has had none is closed
MOST_LANES = 80
GRACE_S = 20.0  # after a start, an open alarm waits this long for its event to be heard again

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Watched:
    """A lane, with what the monitor keeps about it. A `late` one holds data from before another lane's present."""

    lane: Lane
    recent: Recent
    late: bool = False
    fed_s: float = 0.0
    repeating: bool = False


class Lanes:
    """After a crash, the data since the last checkpoint comes again. It then only rebuilds the detector's state:
    `spans` says what the store has already heard, since it is saved with every change of an alarm.
    """

    def __init__(self, desk: Desk, evidence: Evidence, model: Model, device: str, repeats: bool) -> None:
        self.desk, self.evidence, self.model, self.device = desk, evidence, model, device
        self.watched: list[Watched] = []
        self.spans: list[list[Any]] = desk.store.fact("heard", []) if repeats else []  # [layout, from, to]
        self.heard = [tuple(span) for span in self.spans]
        self.examined_s = 0.0  # by all lanes together, since the start
        self.finished: deque[Event] = deque(maxlen=400)
        self.refusal = ""
        self.last: list[Watched] = []

    @property
    def live(self) -> list[Watched]:
        return [one for one in list(self.watched) if not one.late]

    @property
    def shown(self) -> list[Watched]:
        """After a replay has ended, its last picture stays."""
        return self.live or self.last

    @property
    def now(self) -> datetime | None:
        """How far the data has got."""
        return max((one.lane.due for one in self.live), default=None)

    @property
    def repeating(self) -> bool:
        return any(one.repeating for one in self.watched)

    def add(self, layout: Layout) -> Lane:
        recent = Recent(self.model.features, layout)
        lane = Lane(layout, self.model, self.desk.book.rules, self.device, recent.add_levels)
        self.watched.append(Watched(lane, recent, fed_s=self.examined_s))
        log.info("Watching %s, to %g m", layout, layout.last_channel_m)
        return lane

    def push(self, block: Block) -> bool:
        """False if it cannot be examined, and then `refusal` says why."""
        try:
            watched = self._lane_for(block)
        except NotExaminedError as error:
            if self.refusal != str(error):
                log.error("Not examined: %s", error)
            self.refusal = str(error)
            return False
        self.refusal = ""
        for tick in watched.lane.push(block):
            self._tick(watched, tick)
        watched.fed_s = self.examined_s
        for one in [one for one in self.watched if self.examined_s - one.fed_s > IDLE_S * len(self.watched)]:
            log.warning("No more data comes for %s", one.lane.layout)
            self._close(one)
        return True

    def close(self) -> None:
        self.last = self.live
        for one in list(self.watched):
            self._close(one)

    def switch(self, model: Model, rules: Rules) -> None:
        with self.desk.lock:
            self.model, self.desk.book.rules, self.desk.book.model = model, rules, model.hash
            for one in self.watched:
                self._hear([], one.lane.switch(model, rules))

    def forget_spans(self) -> None:
        """Once a checkpoint has got past them."""
        self.spans.clear()
        self.heard, self.desk.facts["heard"] = [], self.spans

    def _lane_for(self, block: Block) -> Watched:
        def lateness_s(one: Watched) -> float:
            return (block.start - one.lane.due).total_seconds()

        for one in sorted(self.watched, key=lambda one: abs(lateness_s(one))):
            if (
                one.lane.layout.matches(block.layout)
                and -MAX_CLOCK_STEP_S - block.duration_s < lateness_s(one) <= MAX_GAP_S
            ):
                return one
        first_m, last_m = block.layout.first_channel_m, block.layout.last_channel_m
        rivals = [
            one
            for one in self.watched
            if one.lane.layout.first_channel_m <= last_m and first_m <= one.lane.layout.last_channel_m
        ]
        lane, passed = self.add(block.layout), [one for one in rivals if lateness_s(one) > -MAX_CLOCK_STEP_S]
        self.watched[-1].late = any(one not in passed for one in rivals)
        if self.watched[-1].late:
            log.warning(
                "Data from %s is older than what has been examined, so it is examined on its own", iso(block.start)
            )
        lane.due_s = max((one.lane.due_s for one in passed if one.lane.due_s and not one.late), default=None)
        for one in passed + self.watched[:-MOST_LANES]:
            self._close(one)
        return self.watched[-1]

    def _tick(self, watched: Watched, tick: Tick) -> None:
        layout, start_s, end_s = str(watched.lane.layout), tick.block.start.timestamp(), tick.block.end.timestamp()
        self.examined_s += tick.block.duration_s
        watched.recent.add_samples(tick.block)
        watched.repeating = any(one == layout and first < end_s <= last + 1e-3 for one, first, last in self.heard)
        with self.desk.lock:
            if not watched.repeating:
                span = next((one for one in self.spans if one[0] == layout and abs(one[2] - start_s) < 0.1), None)
                if span is None:
                    self.spans.append(span := [layout, start_s, end_s])
                span[2], self.desk.facts["heard"] = end_s, self.spans
                self._hear(tick.active, tick.finished, tick.block.end)
                known = all(one.lane.settled and not one.repeating for one in self.live)
                self._set_faults([DATA_LOSS] + [FIBRE_CUT, DEAD_STRETCH] * known, tick.block.end)
            if self.desk.unsaved and not self.desk.trouble:
                self.desk.save()
            self.evidence.follow(self.desk.book.alarms.values(), watched.recent, end_s)

    def _set_faults(self, classes: list[str], now: datetime) -> None:
        faults = [fault for one in self.live for fault in one.lane.faults() if fault.label in classes]
        self.desk.book.set_faults(classes, faults, now)

    def _hear(self, active: list[Event], finished: list[Event], now: datetime | None = None) -> None:
        book = self.desk.book
        book.hear(active, finished)
        self.desk.add_events(finished)
        self.finished += finished
        alive = {event.id for one in self.watched for event in one.lane.active}
        if now and self.examined_s < GRACE_S * len(self.watched):
            alive |= book.owners.keys() - {event.id for event in self.finished}
        book.end_all_but(alive, now)

    def _close(self, watched: Watched) -> None:
        if watched not in self.watched:
            return
        try:
            finished = watched.lane.flush()
        except NotExaminedError as error:
            log.error("Not examined, before %s: %s", iso(watched.lane.due), error)
            finished = []
        self.watched.remove(watched)
        for one in self.watched:  # the clock was set back, and this is the present now
            one.late = one.late and any(
                not other.late and other.lane.layout.matches(one.lane.layout) for other in self.watched
            )
        with self.desk.lock:
            self._hear([], finished)
            self.evidence.follow(self.desk.book.alarms.values(), watched.recent, watched.lane.due.timestamp())
            self.evidence.finish(watched.recent)

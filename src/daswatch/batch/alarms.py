"""A site's rules applied to recordings: the alarms that a monitor would have raised."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime, timedelta

from daswatch.alarms.alarm import Alarm
from daswatch.alarms.book import Book
from daswatch.alarms.lane import Lane
from daswatch.alarms.rules import Rules
from daswatch.alarms.site import Site
from daswatch.detection.detector import LevelWatcher
from daswatch.io.recordings import Recording
from daswatch.models.model import Model
from daswatch.types import DATA_LOSS, DEAD_STRETCH, FIBRE_CUT, Block, Event

FAULTS = (FIBRE_CUT, DEAD_STRETCH, DATA_LOSS)
REVIEW_S = 3


class Auditor:
    """Collects the last revision of each alarm."""

    def __init__(self, site: Site, model: Model) -> None:
        self.model, self.rules = model, Rules(site, model.names, model.threats)
        self.found: dict[str, Alarm] = {}
        self.book = Book(self.rules, model.hash, lambda alarm, _: self.found.update({alarm.id: alarm}))

    @property
    def alarms(self) -> list[Alarm]:
        return sorted(self.found.values(), key=lambda alarm: (alarm.start, alarm.position_m or 0))

    def hear(self, active: list[Event], finished: list[Event], now: datetime | None = None) -> None:
        self.book.hear(active, finished)
        self.book.end_all_but({event.id for event in active}, now)

    def review(self, events: list[Event]) -> None:
        """For events that have all ended: follow each along its track, as if it were live."""
        for event in sorted((one for one in events if one.label in self.rules.watched), key=lambda one: one.opened):
            for after_s in range(1, int(event.duration_s), REVIEW_S):
                so_far = event.during(event.start, event.start + timedelta(seconds=after_s))
                self.book.hear([replace(event, end=so_far.end, end_position_m=so_far.end_position_m)], [])
            self.hear([], [event], event.start)

    def lane(self, recording: Recording, device: str, on_levels: LevelWatcher | None) -> Lane:
        return Lane(recording.layout, self.model, self.rules, device, on_levels)

    def push(self, lane: Lane, block: Block) -> list[Event]:
        finished = []
        for tick in lane.push(block):
            self.hear(tick.active, tick.finished, tick.block.end)
            if lane.settled:
                self.book.set_faults(FAULTS, lane.faults(), tick.block.end)
            finished += tick.finished
        return finished

    def flush(self, lane: Lane) -> list[Event]:
        """A fault that lasts to the end stays open."""
        try:
            self.hear([], finished := lane.flush())
        finally:
            self.found |= self.book.alarms
            self.book = Book(self.rules, self.model.hash, self.book.on_change)
        return finished

"""One unbroken stretch of fibre, examined tick by tick for events and for faults, live or offline alike."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np

from daswatch import wording
from daswatch.alarms.alarm import Fault
from daswatch.alarms.rules import Rules
from daswatch.detection.detector import Detector, LevelWatcher
from daswatch.errors import NotExaminedError
from daswatch.features.cuts import CONFIRM_TICKS, CutFinder
from daswatch.features.energy import for_kernel
from daswatch.io.ticks import Ticker
from daswatch.models.model import Model
from daswatch.types import DATA_LOSS, DEAD_STRETCH, EPOCH, FIBRE_CUT, Block, Event, Layout, from_seconds, iso

TICK_S = 0.5
MIN_GAP_S = 0.045  # a shorter one costs less than a row of levels
CLEAR_AFTER_S = 5.0
DEAD_M, DEAD_CHANNELS, DEAD_TICKS = 25.0, 3, 10
HANDOVER_S = 30.0


@dataclass(frozen=True, eq=False)
class Tick:
    """`active` holds the open events of the classes that could alarm, and `finished` those of all classes."""

    block: Block
    active: list[Event]
    finished: list[Event]


def _detector(model: Model, rules: Rules, device: str, on_levels: LevelWatcher | None) -> Detector:
    shown = model.with_second_scores() if rules.site.console else model
    return Detector(shown, on_levels, sensitivity=rules.sensitivity, device=device)


class Lane:
    STATE = ("ticker", "cuts", "due_s", "cut_s", "gap_s", "dead_for")

    def __init__(
        self, layout: Layout, model: Model, rules: Rules, device: str = "cpu", on_levels: LevelWatcher | None = None
    ) -> None:
        self.layout, self.rules = layout, rules
        self.detector = _detector(model, rules, device, on_levels)
        self.detector.check(layout, np.inf)
        self.outgoing: tuple[Detector, float] | None = None  # the last model's detector, and when it stops
        self.ticker, self.cuts = Ticker(layout, TICK_S), CutFinder(layout)
        self.active: list[Event] = []
        self.due_s: float | None = None  # how far it has examined
        self.cut_s = 0.0  # when the cut was first seen
        self.gap_s: list[float] = []  # the start and the end of the latest gap
        self.dead_for = np.zeros(layout.channels, np.int8)  # ticks: up while a channel is masked, and down while not

    @property
    def due(self) -> datetime:
        """When its next sample should come."""
        return EPOCH + timedelta(microseconds=self.ticker.due_us or 0)

    @property
    def settled(self) -> bool:
        """Whether it has seen enough to know its faults."""
        return self.cuts.ticks >= DEAD_TICKS

    def push(self, block: Block) -> Iterator[Tick]:
        for tick in self.ticker.push(block):
            yield self._examine(tick, block.bad_channels)

    def flush(self) -> list[Event]:
        events = [event for tick in self.ticker.flush() for event in self._examine(tick, None).finished]
        self.active = []
        return events + self._retire() + self.detector.flush()

    def switch(self, model: Model, rules: Rules) -> list[Event]:
        """Go on with another model. Both run side by side until the new one has heard enough."""
        finished, old = self._retire(), self.detector
        self.rules, self.detector = (rules, _detector(model, rules, old.device, old.on_levels))
        self.detector.inherit(old)
        old.on_levels, self.outgoing = None, (old, (self.due_s or 0) + HANDOVER_S)
        return finished

    def _retire(self) -> list[Event]:
        outgoing, self.outgoing = self.outgoing, None
        with suppress(NotExaminedError):
            return outgoing[0].flush() if outgoing else []
        return []

    def _examine(self, block: Block, bad: np.ndarray | None) -> Tick:
        start_s, block = block.start.timestamp(), replace(block, samples=for_kernel(block.samples))
        if self.due_s is not None and start_s - self.due_s > MIN_GAP_S:
            self.gap_s = [self.due_s, start_s]
        self.due_s, was_cut = block.end.timestamp(), self.cuts.cut
        self.cuts.push(block.samples)
        if self.cuts.cut != was_cut:
            self.cut_s = round(self.due_s - CONFIRM_TICKS * TICK_S, 1)
        if (lost := self.cuts.first_lost) is not None:
            bad = (np.arange(self.layout.channels) >= lost) | (False if bad is None else bad)
        block = replace(block, bad_channels=bad)
        finished = self.detector.push(block)
        self.active = self.detector.active_among(self.rules.watched)
        if self.outgoing:
            finished += self.outgoing[0].push(block) + (self._retire() if self.due_s >= self.outgoing[1] else [])
        if self.outgoing:
            self.active = self.outgoing[0].active_among(self.rules.watched) + self.active
        if features := self.detector.features:
            masked = features.energies.health.bad.copy()
            masked[self.layout.channels if lost is None else lost :] = False
            # A channel counts as dead from `DEAD_TICKS` up, and then needs as many good ticks to count as live.
            count = (self.dead_for + np.where(masked, 1, -1)).clip(0, 2 * DEAD_TICKS)
            count[masked & (count == DEAD_TICKS)] = 2 * DEAD_TICKS
            count[~masked & (count <= DEAD_TICKS)] = 0
            self.dead_for = count.astype(np.int8)
        return Tick(block, self.active, finished)

    def faults(self) -> list[Fault]:
        layout, now_s, faults = self.layout, self.due_s or 0, []

        def at(channel: int) -> float:
            return round(layout.first_channel_m + channel * layout.spacing_m, 1)

        if self.gap_s and now_s < self.gap_s[1] + CLEAR_AFTER_S:
            since, until = map(from_seconds, self.gap_s)
            lost = wording.duration(self.gap_s[1] - self.gap_s[0])
            faults.append(Fault(DATA_LOSS, since, f"{lost} of data is missing, from {iso(since)} to {iso(until)}"))
        if (cut := self.cuts.cut) is not None and not self._ignored(cut, layout.channels):
            detail = f"nothing is heard from {at(cut):,.0f} m to the end, at {layout.last_channel_m:,.0f} m"
            faults.append(Fault(FIBRE_CUT, from_seconds(self.cut_s), detail, at(cut), at(cut)))
        dead = self.dead_for[:cut] >= DEAD_TICKS
        for first, stop in np.flatnonzero(np.diff(dead, prepend=False, append=False)).reshape(-1, 2).tolist():
            if stop - first >= max(DEAD_CHANNELS, DEAD_M / layout.spacing_m) and not self._ignored(first, stop):
                since = from_seconds(round(now_s - DEAD_TICKS * TICK_S, 1))
                detail = f"{wording.counted(stop - first, 'channel')} are dead or saturated"
                faults.append(Fault(DEAD_STRETCH, since, detail, at(first), at(stop - 1)))
        return faults

    def _ignored(self, first: int, stop: int) -> bool:
        """Whether too little of these channels lies outside the ignored stretches to matter."""
        positions_m = self.layout.positions_m[first:stop]
        for stretch in self.rules.site.ignore:
            positions_m = positions_m[(positions_m < stretch.from_m) | (positions_m > stretch.to_m)]
        return len(positions_m) < stop - first and len(positions_m) * self.layout.spacing_m < DEAD_M

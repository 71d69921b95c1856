"""One run of samples, examined tick by tick for events and for what is wrong with the fibre."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from daswatch.cover.check import FibreCheck
from daswatch.cover.probe import TICK_S, probe
from daswatch.detection.detector import Detector, LevelWatcher
from daswatch.engine.reports import Report, masked_between
from daswatch.errors import NotExaminedError
from daswatch.features.energy import for_kernel
from daswatch.features.health import ChannelHealth
from daswatch.io.repeats import RepeatMemory
from daswatch.io.ticks import Ticker
from daswatch.models.model import Model
from daswatch.site.rules import Rules
from daswatch.types import Block, Event

HANDOVER_S = 30.0
SAME_SOURCE_M = 12.0  # two models place one source within a cell or two of each other


@dataclass(frozen=True)
class Outgoing:
    """The detector of an earlier model, which has the hash `model`, and the POSIX time at which it stops."""

    detector: Detector
    model: str
    until_s: float

    def signed(self, events: list[Event]) -> list[Event]:
        return [replace(event, model=self.model) for event in events]


class Examiner:
    """Raises `NotExaminedError` if the model cannot use the layout."""

    STATE = ("ticker", "memory", "start_s")

    def __init__(
        self,
        run: int,
        check: FibreCheck,
        model: Model,
        rules: Rules,
        device: str = "cpu",
        on_levels: LevelWatcher | None = None,
    ) -> None:
        self.run = run
        self.check = check
        self.layout = check.layout
        self.rules = rules
        self.detector = _detector(model, rules, device, on_levels)
        self.detector.check(self.layout, np.inf)
        self.model = model.hash
        self.outgoing: list[Outgoing] = []
        self.ticker = Ticker(self.layout, TICK_S)
        self.memory = RepeatMemory()
        self.start_s: float | None = None
        self.bad_channels: np.ndarray | None = None  # as the source marks them
        self.health: ChannelHealth | None = None  # after the last tick

    def examine(self, tick: Block) -> Report:
        start_s = tick.start.timestamp()
        if self.start_s is None:
            self.start_s = start_s
        tick = replace(tick, samples=for_kernel(tick.samples), bad_channels=self.bad_channels)
        if (lost := self.check.listen(probe(tick), tick.end.timestamp())) is not None:
            beyond = np.arange(self.layout.channels) >= lost
            tick = replace(tick, bad_channels=beyond if tick.bad_channels is None else beyond | tick.bad_channels)
        before = self.health or self.detector.health
        finished = self.detector.push(tick)
        active = self.detector.active_among(self.rules.watched)
        self.health = self.detector.health
        if self.health:
            self.check.note_masked(masked_between(before, self.health))
        if self.outgoing:
            finished, active = self._hand_over(tick, finished, active)
        return replace(Report.of(self.run, self.start_s, start_s, self.check), active=active, finished=finished)

    def _hand_over(self, tick: Block, finished: list[Event], active: list[Event]) -> tuple[list[Event], list[Event]]:
        """Add the earlier models' events. While they run, they name what both hear, so that it stays one alarm."""
        ended = [event for one in self.outgoing for event in one.signed(one.detector.push(tick))]
        ended += self._retire(self.check.now_s)
        going_on = [
            event for one in self.outgoing for event in one.signed(one.detector.active_among(self.rules.watched))
        ]
        threats = [event for event in (*going_on, *ended) if event.label in self.rules.threats]

        def renamed(events: list[Event]) -> list[Event]:
            return [_named_as(event, threats) if event.label in self.rules.threats else event for event in events]

        return ended + renamed(finished), going_on + renamed(active)

    def first_signs_m(self) -> list[float]:
        """Where an alarm may be about to open."""
        suspect = self.check.sudden.suspect if self.check.sudden.cut is None else None
        cut_m = [] if suspect is None else [float(self.layout.positions_m[self.check.watched[suspect]])]
        return cut_m + self.detector.first_signs_m()

    def finish(self) -> list[Event]:
        """The remaining events. Raises `NotExaminedError` if the run was too short or too dead to judge."""
        return self._retire(np.inf) + self.detector.flush()

    def use_rules(self, rules: Rules) -> None:
        self.rules = rules
        self.detector.set_sensitivity(rules.sensitivity)

    def switch(self, model: Model) -> None:
        """Go on with another model. Both run side by side until the new one has heard enough.

        A model that is taken back within that time goes on with the detector that it had.
        """
        old = self.detector
        if returning := next((one for one in self.outgoing if one.model == model.hash), None):
            self.outgoing.remove(returning)
            self.detector = returning.detector
            self.detector.on_levels = old.on_levels
            self.use_rules(self.rules)
        else:
            self.detector = _detector(model, self.rules, old.device, old.on_levels)
            self.detector.inherit(old)
        old.on_levels = None
        self.outgoing.append(Outgoing(old, self.model, self.check.now_s + HANDOVER_S))
        self.model = model.hash
        self.health = None

    def _retire(self, now_s: float) -> list[Event]:
        finished = []
        for one in [one for one in self.outgoing if now_s >= one.until_s]:
            self.outgoing.remove(one)
            with suppress(NotExaminedError):
                finished += one.signed(one.detector.flush())
        return finished


def _named_as(event: Event, others: list[Event]) -> Event:
    """With the class of one of `others` that is at its place and time, unless one of those has its own class."""
    labels = []
    for other in others:
        time = min(event.end, other.end)
        apart_m = abs(event.position_at(time.timestamp()) - other.position_at(time.timestamp()))
        if max(event.start, other.start) <= time and apart_m <= SAME_SOURCE_M:
            labels.append(other.label)
    return event if not labels or event.label in labels else replace(event, label=labels[0])


def _detector(model: Model, rules: Rules, device: str, on_levels: LevelWatcher | None) -> Detector:
    shown = model.with_second_scores() if rules.site.console else model
    return Detector(shown, on_levels, sensitivity=rules.sensitivity, device=device)

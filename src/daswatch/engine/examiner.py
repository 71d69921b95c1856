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


@dataclass(frozen=True)
class Outgoing:
    """The last model's detector, and the POSIX time at which it stops."""

    detector: Detector
    until_s: float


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
        self.outgoing: Outgoing | None = None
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
            finished += self.outgoing.detector.push(tick)
            if self.check.now_s >= self.outgoing.until_s:
                finished += self._retire()
        if self.outgoing:
            active = self.outgoing.detector.active_among(self.rules.watched) + active
        return replace(Report.of(self.run, self.start_s, start_s, self.check), active=active, finished=finished)

    def first_signs_m(self) -> list[float]:
        """Where an alarm may be about to open."""
        suspect = self.check.sudden.suspect if self.check.sudden.cut is None else None
        cut_m = [] if suspect is None else [float(self.layout.positions_m[self.check.watched[suspect]])]
        return cut_m + self.detector.first_signs_m()

    def finish(self) -> list[Event]:
        """The remaining events. Raises `NotExaminedError` if the run was too short or too dead to judge."""
        return self._retire() + self.detector.flush()

    def use_rules(self, rules: Rules) -> None:
        self.rules = rules
        self.detector.set_sensitivity(rules.sensitivity)

    def switch(self, model: Model) -> list[Event]:
        """Go on with another model. Both run side by side until the new one has heard enough."""
        finished = self._retire()
        old = self.detector
        self.detector = _detector(model, self.rules, old.device, old.on_levels)
        self.detector.inherit(old)
        self.health = None
        old.on_levels = None
        self.outgoing = Outgoing(old, self.check.now_s + HANDOVER_S)
        return finished

    def _retire(self) -> list[Event]:
        outgoing = self.outgoing
        self.outgoing = None
        with suppress(NotExaminedError):
            return outgoing.detector.flush() if outgoing else []
        return []


def _detector(model: Model, rules: Rules, device: str, on_levels: LevelWatcher | None) -> Detector:
    shown = model.with_second_scores() if rules.site.console else model
    return Detector(shown, on_levels, sensitivity=rules.sensitivity, device=device)

"""Watching one fibre: an examiner for each of its runs, and one account of them all."""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from daswatch.cover.check import FibreCheck, span_of
from daswatch.detection.detector import LevelWatcher
from daswatch.engine.account import FibreAccount
from daswatch.engine.examiner import Examiner
from daswatch.engine.memory import FibreMemory
from daswatch.engine.reports import Report
from daswatch.errors import NotExaminedError
from daswatch.features.filters import FilterBank
from daswatch.io.timeline import Placement
from daswatch.models.model import Model
from daswatch.site.rules import Rules
from daswatch.types import Block, Event, Layout


class Observer:
    """What a caller may want to see of the work. The methods are called while `lock` is held."""

    lock: AbstractContextManager[object] = nullcontext()  # around every use of the account
    turn: AbstractContextManager[object] = nullcontext()  # around every use of a detector

    def opened(self, run: int, layout: Layout) -> LevelWatcher | None:
        return None

    def ticked(self, examiner: Examiner, tick: Block, report: Report, is_new: bool) -> None:
        """A tick has been examined, and entered in the account."""

    def closed(self, examiner: Examiner, finished: list[Event], error: NotExaminedError | None) -> None:
        """A run has ended."""

    def rested(self) -> None:
        """Called after `ticked` and `closed`, once `lock` has been let go."""


class FibreWatcher:
    """Takes samples where the fibre's timeline has placed them."""

    def __init__(self, account: FibreAccount, model: Model, device: str, observer: Observer) -> None:
        self.account = account
        self.model = model
        self.device = device
        self.observer = observer
        self.memory = FibreMemory(self.rules.left_out)
        self.examiners: dict[int, Examiner] = {}
        self.was_new = True  # the last tick

    @property
    def rules(self) -> Rules:
        return self.account.tracker.rules

    def check(self, layout: Layout) -> None:
        """Raise `NotExaminedError` if the model cannot use a layout."""
        if not any(examiner.layout.matches(layout) for examiner in self.examiners.values()):
            FilterBank.design(self.model.features, layout.rate_hz)

    def push(self, placement: Placement, block: Block, heard_until_s: float = -math.inf) -> None:
        """`block` holds the placed samples, and starts at their placed time.

        Samples before `heard_until_s` were reported before a restart, and now only rebuild the state.
        """
        for run in placement.closes:
            self.close(run)
        examiner = self.examiners.get(placement.run) or self.open(placement.run, self.memory.check_for(placement))
        if (known := self.account.stretches.get(placement.run)) and known.placement.late and not placement.late:
            self.memory.keep(examiner.check)  # it has become the present
        if placement.gap:
            self._examine_the_rest(examiner)
        with self.observer.lock:
            self.account.place(placement, is_new=placement.start.timestamp() >= heard_until_s - 1e-3)
        examiner.bad_channels = block.bad_channels
        self._examine(examiner, examiner.ticker.push(replace(block, bad_channels=None)), heard_until_s)

    def open(self, run: int, check: FibreCheck) -> Examiner:
        examiner = Examiner(run, check, self.model, self.rules, self.device)
        with self.observer.lock:
            examiner.detector.on_levels = self.observer.opened(run, check.layout)
            self.examiners[run] = examiner
        return examiner

    def close(self, run: int) -> None:
        if (examiner := self.examiners.get(run)) is None:
            return
        self._examine_the_rest(examiner)
        finished: list[Event] = []
        error = None
        try:
            with self.observer.turn:
                finished = examiner.finish()
        except NotExaminedError as refusal:
            error = refusal
        with self.observer.lock:
            del self.examiners[run]
            self.account.close(run, finished, was_examined=error is None)
            self.observer.closed(examiner, finished, error)
        self.observer.rested()

    def finish(self) -> None:
        """No more samples will come."""
        for examiner in self.examiners.values():
            self._examine_the_rest(examiner)
        with self.observer.lock:
            if self.account.stretches:
                self.account.conclude()
        for run in list(self.examiners):
            self.close(run)

    def switch(self, model: Model) -> None:
        """Catch up with the tracker's rules, and go on with `model`. No track is lost."""
        rules = self.rules
        examiners = self.examiners.values()
        with self.observer.turn:
            for examiner in examiners:
                examiner.use_rules(rules)
                if model.hash != self.model.hash:
                    examiner.switch(model)
        with self.observer.lock:
            self.model = model
            self.account.tracker.model = model.hash
            if rules.left_out != self.memory.left_out:
                checks = self.memory.leave_out(rules.left_out, [examiner.check for examiner in examiners])
                for examiner, check in zip(examiners, checks, strict=True):
                    examiner.check = check

    def accept(self, who: str) -> None:
        """Take the fibre as it now is, on a person's word."""
        checks = [examiner.check for examiner in self.examiners.values()] or self.memory.checks[-1:]
        self.memory.checks = []
        self.memory.known_cut_m = None
        for check in checks:
            check.accept()
            self.memory.keep(check)
        with self.observer.lock:
            self.account.accept(who, [span_of(check.layout) for check in checks])

    def _examine_the_rest(self, examiner: Examiner) -> None:
        """The scrap of a tick that is held. If the run has had nothing since a restart, the account lacks it."""
        if examiner.run in self.account.stretches:
            self._examine(examiner, examiner.ticker.flush(), -math.inf if self.was_new else math.inf)

    def _examine(self, examiner: Examiner, ticks: Iterable[Block], heard_until_s: float) -> None:
        for tick in ticks:
            with self.observer.turn:
                report = examiner.examine(tick)
            self.was_new = is_new = report.end_s > heard_until_s + 1e-3
            with self.observer.lock:
                self.account.report(report, is_new)
                self.observer.ticked(examiner, tick, report, is_new)
            self.observer.rested()

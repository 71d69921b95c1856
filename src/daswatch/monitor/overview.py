"""A monitor as it is at one moment, copied out for the console, so that no request reaches into a detector."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

from daswatch.alarms.alarm import Alarm
from daswatch.alarms.faults import is_a_fault
from daswatch.cover.check import DEAD_M
from daswatch.cover.findings import Reason, without
from daswatch.cover.ledger import Entry
from daswatch.monitor.fibre import MonitoredFibre
from daswatch.monitor.line import DETAIL_OF, Stretch, line_of, silenced_by
from daswatch.monitor.supervision import is_overdue, is_silent
from daswatch.site.rules import Rules
from daswatch.types import Event, Layout

if TYPE_CHECKING:
    import numpy as np

    from daswatch.monitor.service import Monitor

# The worst first. A site shows the worst of its fibres' states.
SourceState = Literal["stuck", "silent", "waiting", "receiving", "ended", "none"]
SOURCE_STATES = ("stuck", "silent", "waiting", "receiving", "ended", "none")
NOT_HEARD = {
    "stuck": "the thread that watches it has stopped",
    "silent": "no data is coming",
    "waiting": "no data has come yet",
    "ended": "the replay has ended",
    "none": "it has no live source",
}
MOST_FIBRES_CACHED = 256


@dataclass(frozen=True)
class FibreHealth:
    """`overdue` says that data is later than usual, though `source` may still be `receiving`."""

    name: str | None
    source: SourceState
    overdue: bool
    trouble: str
    lag_s: float
    silent_s: float
    channels: int
    dead_channels: int
    unwatched_m: float


@dataclass(frozen=True)
class OutputHealth:
    name: str
    error: str | None
    waiting: int
    rejected: int


@dataclass(frozen=True)
class Health:
    source: SourceState
    trouble: str
    lag_s: float
    silent_s: float
    channels: int
    dead_channels: int
    unwatched_m: float
    fibres: list[FibreHealth]
    outputs: list[OutputHealth]
    store: str
    model: str


@dataclass(frozen=True)
class FibreOverview:
    """`events` are the latest that could alarm, and `entries` the ledger as it now stands."""

    rules: Rules
    health: FibreHealth
    now: datetime | None
    layouts: list[Layout]
    entries: list[Entry]
    events: list[Event]
    examined_s: float
    busy_s: float
    is_behind: bool

    @property
    def name(self) -> str | None:
        return self.health.name

    def line(self, now: datetime | None) -> list[Stretch]:
        """A fibre that is not being heard is blind, whatever the ledger last said of it."""
        ends_m = [end_m for entry in self.entries for end_m in entry.span] or self._known_ends_m()
        if self.health.source != "receiving" or not self.entries:
            detail = NOT_HEARD.get(self.health.source, "its samples are not being examined")
            return [Stretch(min(ends_m), max(ends_m), "blind", detail)]
        second = (now or self.now or datetime.now(UTC)).replace(microsecond=0)
        stretches = [*line_of(self.entries, _silenced_by(self.rules, second)), *self._beyond_the_ledger()]
        if self.health.overdue or self.is_behind:
            detail = "its data waits to be examined" if self.is_behind else "its data is later than usual"
            stretches = [
                replace(one, state="waiting", detail=detail) if one.state == "watched" else one for one in stretches
            ]
        return sorted(stretches, key=lambda stretch: stretch.from_m)

    def _beyond_the_ledger(self) -> Iterator[Stretch]:
        """The route may go on where no sample has ever come from."""
        if (route := self.rules.route) is None:
            return
        whole = (float(route.distances_m[0]), float(route.distances_m[-1]))
        for from_m, to_m in without([whole], [entry.span for entry in self.entries]):
            if to_m - from_m < DEAD_M:
                continue
            if without([(from_m + DEAD_M / 2, to_m - DEAD_M / 2)], self.rules.left_out):
                yield Stretch(from_m, to_m, "blind", "the route goes on here, but no samples come from it")
            else:
                yield Stretch(from_m, to_m, "muted", DETAIL_OF[Reason.IGNORED])

    def _known_ends_m(self) -> list[float]:
        """With nothing at all to go by, a metre stands for the whole fibre."""
        route = self.rules.route
        ends_m = [end_m for layout in self.layouts for end_m in (layout.first_channel_m, layout.last_channel_m)]
        ends_m += [end_m for zone in self.rules.zones for end_m in (zone.from_m, zone.to_m)]
        return [*ends_m, *(route.distances_m[[0, -1]].tolist() if route else ())] or [0, 1]


@dataclass(frozen=True)
class Overview:
    """`alarms` are those that are going on or ended lately, and `works_now` is the time by which works go."""

    health: Health
    fibres: list[FibreOverview]
    alarms: list[Alarm]
    works_now: datetime | None
    edition: int
    changes: int


@dataclass(frozen=True, eq=False)
class HearingOverview:
    """The arrays are those of `Hearing`, for one run."""

    edges_m: np.ndarray
    weakest_db: np.ndarray
    deaf: np.ndarray
    accepted: np.ndarray


_silenced_by = lru_cache(MOST_FIBRES_CACHED)(silenced_by)


def overview_of(monitor: Monitor) -> Overview:
    service = monitor.service
    refused: dict[str, int] = service.read(monitor.store.count_rejected, {})
    with service.lock:
        fibres = [_of_fibre(monitor, fibre) for fibre in monitor.fibres]
        outputs = [OutputHealth(one.name, one.error, one.waiting, refused.get(one.name, 0)) for one in service.workers]
        health = _health(monitor, [fibre.health for fibre in fibres], outputs)
        return Overview(health, fibres, service.alarms, monitor.works.now, monitor.edition, service.count)


def hearing_of(fibre: MonitoredFibre) -> list[HearingOverview]:
    """For each run that is being heard, once it has been for long enough."""
    with fibre.lock:
        runs = [] if is_silent(fibre) or fibre.is_done else fibre.account.present_runs
        hearings = [examiner.check.hearing for run in runs if (examiner := fibre.watcher.examiners.get(run))]
    return [HearingOverview(one.edges_m, one.weakest_db(), one.deaf, one.accepted) for one in hearings if one.is_ready]


def _health(monitor: Monitor, fibres: list[FibreHealth], outputs: list[OutputHealth]) -> Health:
    worst = min(fibres, key=lambda fibre: SOURCE_STATES.index(fibre.source))
    source: SourceState = "silent" if worst.source == "stuck" else worst.source
    return Health(
        source="stuck" if monitor.stuck else source,
        trouble=worst.trouble,
        lag_s=max(fibre.lag_s for fibre in fibres),
        silent_s=max(fibre.silent_s for fibre in fibres),
        channels=sum(fibre.channels for fibre in fibres),
        dead_channels=sum(fibre.dead_channels for fibre in fibres),
        unwatched_m=sum(fibre.unwatched_m for fibre in fibres),
        fibres=fibres,
        outputs=outputs,
        store=str(monitor.service.trouble or monitor.evidence.trouble),
        model=monitor.model.hash,
    )


def _of_fibre(monitor: Monitor, fibre: MonitoredFibre) -> FibreOverview:
    source = fibre.source
    rules = fibre.watcher.rules
    entries = list(fibre.account.ledger.present)
    examiners = [fibre.watcher.examiners.get(run) for run in fibre.account.present_runs]
    reports = [examiner.health for examiner in examiners if examiner and examiner.health]
    health = FibreHealth(
        name=fibre.name,
        source=_source_state(monitor, fibre),
        overdue=is_overdue(fibre),
        trouble=fibre.refusal or (source.trouble if source else ""),
        lag_s=round(source.backlog_s, 1) if source else 0,
        silent_s=round(time.monotonic() - fibre.heard, 1),
        channels=sum(report.layout.channels for report in reports),
        dead_channels=sum(int(report.bad.sum()) for report in reports),
        unwatched_m=round(sum(one.span[1] - one.span[0] for one in entries if is_a_fault(one)), 1),
    )
    events = [event for event in (*fibre.finished, *fibre.account.active) if event.label in rules.watched]
    layouts = [recent.layout for recent in fibre.shown]
    is_behind = bool(source and source.behind)
    return FibreOverview(rules, health, fibre.now, layouts, entries, events, fibre.examined_s, fibre.busy_s, is_behind)


def _source_state(monitor: Monitor, fibre: MonitoredFibre) -> SourceState:
    if fibre.source is None:
        return "none"
    if fibre.source.ended:
        return "ended"
    if monitor.is_stuck(fibre):
        return "stuck"
    if is_silent(fibre):
        return "silent"
    return "receiving" if fibre.examined_s else "waiting"

"""Keeping one alarm for each thing that happens, from its first event until it has ended."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from daswatch.alarms.alarm import SEVERITIES, Alarm, Fault, Severity
from daswatch.alarms.rules import Rules
from daswatch.types import DATA_LOSS, DEAD_STRETCH, FIBRE_CUT, Event, iso

RESUME = timedelta(seconds=90)  # work that starts again this soon, in the same place, is the same alarm
FORGET = timedelta(minutes=10)
SAME_PLACE_M = 30.0
MOVED_M = 15.0
MOVED_AFTER = timedelta(seconds=4)
MOST_EVENTS = 200  # of an alarm's, the latest are remembered
FAULT_SEVERITIES: dict[str, Severity] = {FIBRE_CUT: "critical", DATA_LOSS: "high", DEAD_STRETCH: "high"}


class Book:
    """Each new revision of an alarm goes to `on_change`, with what happened to it.

    `stored` says whether an alarm of some id was raised before this book was opened.
    """

    def __init__(
        self,
        rules: Rules,
        model: str,
        on_change: Callable[[Alarm, str], None],
        alarms: Iterable[Alarm] = (),
        stored: Callable[[str], bool] = lambda id: False,
    ) -> None:
        self.rules, self.model, self.on_change, self.stored = rules, model, on_change, stored
        self.alarms = {alarm.id: alarm for alarm in alarms}
        self.told = dict(self.alarms)  # each alarm's last revision
        self.owners = {event: alarm.id for alarm in self.alarms.values() for event in alarm.events}

    def hear(self, active: Sequence[Event], finished: Sequence[Event]) -> None:
        """Take the events that are open now, and those that have just ended."""
        for event in [*finished, *active]:
            if event.id in self.owners:
                if self.alarms[self.owners[event.id]].ongoing:
                    self._follow(self.alarms[self.owners[event.id]], event)
            elif (ruling := self.rules.judge(event)).severity and not self.stored(event.id):
                if alarm := self._resumed_by(event):
                    self.owners[event.id] = alarm.id
                    self._follow(replace(alarm, events=[*alarm.events[-MOST_EVENTS:], event.id]), event, joined=True)
                else:
                    self.owners[event.id] = event.id
                    new = self._new(event.id, event.label, event.start, event.end, ruling.severity, ruling.zone)
                    self.tell(replace(new, events=[event.id], **self._track(event, event.position_m)), "opened")

    def end_all_but(self, active: Collection[str], now: datetime | None = None) -> None:
        """End the alarms that have none of these events, and forget those that ended long ago."""
        for alarm in list(self.alarms.values()):
            if alarm.ongoing and not alarm.is_fault and not any(event in active for event in alarm.events):
                self.tell(replace(alarm, ongoing=False), "ended")
            elif not alarm.ongoing and now and abs(now - alarm.end) > FORGET:
                del self.alarms[alarm.id], self.told[alarm.id]
                self.owners = {event: owner for event, owner in self.owners.items() if owner != alarm.id}

    def set_faults(self, classes: Collection[str], faults: Iterable[Fault], now: datetime) -> None:
        """These are all the faults of `classes` that there are now; the others have cleared."""
        stale = {alarm.id: alarm for alarm in self.alarms.values() if alarm.ongoing and alarm.label in classes}
        raised = list(stale.values())
        for fault in faults:
            place = self.rules.placed(fault.from_m, fault.to_m)
            if alarm := next((alarm for alarm in raised if _is_of(alarm, fault)), None):
                if stale.pop(alarm.id, None):
                    self._keep(replace(self.alarms[alarm.id], end=max(now, alarm.start), detail=fault.detail, **place))
                continue
            id = hashlib.blake2s(f"{fault.label} {iso(fault.since)} {fault.from_m}".encode(), digest_size=8).hexdigest()
            while id in self.alarms or self.stored(id):  # it has cleared and come back, with no data in between
                id = hashlib.blake2s(id.encode(), digest_size=8).hexdigest()
            severity, zone = FAULT_SEVERITIES.get(fault.label, "medium"), self.rules.zone_at(fault.from_m)
            new = self._new(id, fault.label, fault.since, max(now, fault.since), severity, zone)
            raised.append(self.tell(replace(new, detail=fault.detail, **place), "opened"))
        for alarm in stale.values():
            self.tell(replace(alarm, ongoing=False, end=max(now, alarm.start)), "ended")

    def tell(self, alarm: Alarm, what: str) -> Alarm:
        alarm = replace(alarm, revision=alarm.revision + 1)
        self.alarms[alarm.id] = self.told[alarm.id] = alarm
        self.on_change(alarm, what)
        return alarm

    def _new(self, id: str, label: str, start: datetime, end: datetime, severity: Severity, zone: str | None) -> Alarm:
        name = self.rules.site.name
        return Alarm(
            id=id, label=label, start=start, end=end, severity=severity, zone=zone, site=name, model=self.model
        )

    def _track(self, event: Event, first_m: float | None) -> dict[str, Any]:
        scores = {"score": event.score, "first_stage": event.first_stage, "second_stage": event.second_stage}
        return self.rules.placed(first_m, event.end_position_m) | scores | {"width_m": event.width_m}

    def _resumed_by(self, event: Event) -> Alarm | None:
        """What an operator has dismissed, and is over, hides nothing new."""
        for alarm in self.alarms.values():
            if (
                alarm.label == event.label
                and event.label in self.rules.threats
                and not (alarm.verdict and not alarm.ongoing)
            ):
                heard_m = event.position_at(alarm.end.timestamp())
                near = alarm.end_position_m is not None and abs(heard_m - alarm.end_position_m) <= SAME_PLACE_M
                if near and event.start - alarm.end <= RESUME and alarm.start - event.end <= RESUME:
                    return alarm
        return None

    def _follow(self, alarm: Alarm, event: Event, joined: bool = False) -> None:
        changed = alarm
        if event.end >= alarm.end:
            first_m = event.position_m if event.id == alarm.id else alarm.position_m
            label = alarm.label if alarm.corrected else event.label
            changed = replace(alarm, label=label, end=event.end, **self._track(event, first_m))
            ruling = self.rules.judge(event)
            if ruling.severity and SEVERITIES.index(ruling.severity) >= SEVERITIES.index(alarm.severity):
                changed = replace(changed, zone=ruling.zone or alarm.zone, severity=ruling.severity)
        if joined:
            self.tell(replace(changed, ongoing=True), "continued" if alarm.ongoing else "reopened")
        elif SEVERITIES.index(changed.severity) > SEVERITIES.index(alarm.severity):
            self.tell(replace(changed, acknowledged=False), "escalated")
        else:
            self._keep(changed)

    def _keep(self, alarm: Alarm) -> None:
        """Small changes wait for the next revision."""
        told = self.told[alarm.id]
        ends_m = ((alarm.position_m, told.position_m), (alarm.end_position_m, told.end_position_m))
        moved = any(abs((now_m or 0) - (then_m or 0)) >= MOVED_M for now_m, then_m in ends_m[not alarm.is_fault :])
        if alarm.label != told.label:
            self.tell(alarm, "renamed")
        elif (moved or alarm.zone != told.zone) and alarm.end - told.end >= MOVED_AFTER:
            self.tell(alarm, "moved")
        else:
            self.alarms[alarm.id] = alarm


def _is_of(alarm: Alarm, fault: Fault) -> bool:
    ends_m = (alarm.position_m, alarm.end_position_m, fault.from_m, fault.to_m)
    first_m, last_m, from_m, to_m = (end_m or 0 for end_m in ends_m)
    return alarm.label == fault.label and max(first_m - to_m, from_m - last_m) <= SAME_PLACE_M

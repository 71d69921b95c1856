"""Keeping the snapshot that the SCADA servers show."""

from __future__ import annotations

import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from daswatch.alarms.alarm import Alarm, Change
from daswatch.alarms.faults import is_a_fault
from daswatch.alarms.life_cycle import Happening
from daswatch.cover.check import DEAD_M
from daswatch.cover.findings import HEARD, Reason, overlap_m
from daswatch.cover.ledger import Entry
from daswatch.monitor.fibre import MonitoredFibre
from daswatch.outputs.state import FibreState, Snapshot, Standing
from daswatch.site.stretches import Zone

if TYPE_CHECKING:
    from daswatch.monitor.service import Monitor

SNAPSHOT_S = 0.5
UNANSWERABLE_S = 60.0  # with no console, an alarm holds its zone for this long after it ends


class Board:
    """Hold the service's lock to use it. `standing` has the alarms that may hold a zone, by id."""

    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self.service = monitor.service
        self.standing: dict[str, Standing] = {}
        self.shown_count = -1  # of the service's changes
        self.started = time.monotonic()
        self.counter = 0

    def read_the_store(self) -> None:
        """Servers that are not in the site file cost nothing."""
        self.shown_count = -1
        if not self.monitor.settings.has_servers:
            self.standing = {}
            return
        since_s = 0 if self.monitor.site.console else time.time() - UNANSWERABLE_S
        stored: list[tuple[Alarm, float | None]] = self.service.read(lambda: self.service.store.standing(since_s), [])
        self.standing |= {alarm.id: Standing(alarm, ended_s) for alarm, ended_s in stored}
        for change in self.service.pending.changes:
            self.note(change)

    def note(self, change: Change) -> None:
        alarm = change.alarm
        if not self.monitor.settings.has_servers:
            return
        if alarm.ongoing:
            self.standing[alarm.id] = Standing(alarm)
        elif change.what in (Happening.ENDED, Happening.UNDONE) and alarm.waiting_since:
            self.standing[alarm.id] = Standing(alarm, change.time.timestamp())
        elif not alarm.waiting_since:
            self.standing.pop(alarm.id, None)

    def refresh(self) -> None:
        monitor = self.monitor
        surroundings = self.service.surroundings
        is_recent = surroundings.snapshot and time.monotonic() - surroundings.snapshot.taken < SNAPSHOT_S
        if not monitor.settings.has_servers or (is_recent and self.shown_count == self.service.count):
            return
        self.shown_count = self.service.count
        if not monitor.stuck:
            self.counter = int(time.monotonic() - self.started)
        if not monitor.site.console:
            oldest_s = time.time() - UNANSWERABLE_S
            self.standing = {id: one for id, one in self.standing.items() if (one.ended_s or oldest_s) >= oldest_s}
        faults = [alarm for alarm in self.service.alarms if alarm.ongoing and alarm.is_fault]
        zones_watched: dict[str, bool] = {}
        fibres = {}
        for fibre in monitor.fibres:
            entries = self._entries_of(fibre)
            own = frozenset(alarm.label for alarm in faults if alarm.fibre == fibre.name)
            unwatched_m = sum(entry.span[1] - entry.span[0] for entry in entries if is_a_fault(entry))
            is_heard = any(entry.reason in HEARD for entry in entries)
            fibres[fibre.name or ""] = FibreState(is_heard and not unwatched_m, unwatched_m, own)
            for zone in fibre.account.tracker.rules.zones:
                is_watched = self._is_watched(fibre, zone, entries)
                zones_watched[zone.name] = zones_watched.get(zone.name, True) and is_watched
        surroundings.snapshot = Snapshot(
            self.counter,
            zones_watched,
            fibres,
            frozenset(alarm.label for alarm in faults),
            [self._in_present_zones(one, zones_watched) for one in self.standing.values()],
            monitor.settings.addresses,
        )

    def _in_present_zones(self, standing: Standing, names: Collection[str]) -> Standing:
        """An alarm whose zone has been renamed or removed holds whatever zones now lie where it was."""
        alarm = standing.alarm
        if all(name in names for name in alarm.zones):
            return standing
        rules = next((rules for rules in self.monitor.rules if rules.fibre.name == alarm.fibre), None)
        ends_m = sorted([alarm.position_m or 0, alarm.end_position_m or 0])
        zones = [*(name for name in alarm.zones if name in names), *(rules.zones_between(*ends_m) if rules else ())]
        present = rules.zones_between(alarm.end_position_m, alarm.end_position_m) if rules else []
        return replace(standing, alarm=replace(alarm, zones=zones, present_zones=present))

    def _entries_of(self, fibre: MonitoredFibre) -> Sequence[Entry]:
        """A ledger says what was last known, which is nothing of a fibre that is no longer being read."""
        is_idle = fibre.is_done or self.monitor.is_stuck(fibre) or "thread" in fibre.failures
        return [] if is_idle else fibre.account.ledger.present

    def _is_watched(self, fibre: MonitoredFibre, zone: Zone, entries: Sequence[Entry]) -> bool:
        """Whether a threat anywhere in a zone would alarm in it, by this fibre or by another on the same ground."""
        heard_m = 0.0
        unknown_m = zone.to_m - zone.from_m
        for entry in entries:
            if (shared_m := overlap_m(entry.span, (zone.from_m, zone.to_m))) <= 0:
                continue
            if entry.reason in HEARD or (entry.watched_from and self._has_a_stand_in(fibre, zone, entry)):
                heard_m += shared_m
            elif is_a_fault(entry) or entry.reason is Reason.ACCEPTED:
                return False
            elif entry.reason is not Reason.IGNORED:
                continue
            unknown_m -= shared_m
        return heard_m > 0 and unknown_m < DEAD_M

    def _has_a_stand_in(self, fibre: MonitoredFibre, zone: Zone, lost: Entry) -> bool:
        """Another pass counts only where it is in the zone too."""
        span = (max(zone.from_m, lost.span[0]), min(zone.to_m, lost.span[1]))
        within = {rules.fibre.name: rules.spans_of(zone.name) for rules in self.monitor.rules}
        return not self.monitor.shared.stand_ins.left_unwatched(fibre.name, span, within)

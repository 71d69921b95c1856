"""The state of a site as the SCADA servers show it."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from daswatch.alarms.alarm import Alarm
from daswatch.site.addresses import Addresses
from daswatch.types import FIBRE_CUT, SEVERITIES, Severity

STALE_S = 5.0  # the monitor takes a snapshot twice a second, so an older one says that it hangs


@dataclass(frozen=True)
class Standing:
    """An alarm that is going on, or that ended unanswered at the POSIX time `ended_s`."""

    alarm: Alarm
    ended_s: float | None = None


@dataclass(frozen=True)
class FibreState:
    """`faults` are the classes of those that are going on."""

    is_watched: bool
    unwatched_m: float
    faults: frozenset[str]


@dataclass(frozen=True)
class Snapshot:
    """What the monitor last saw. Zones and fibres are by name, and the one fibre of a site that lists none is "".

    Attributes:
        counter: It goes up each second for as long as the monitor works.
        faults: The classes of all that are going on, of any fibre or of the site as a whole.
    """

    counter: int
    zones_watched: Mapping[str, bool]
    fibres: Mapping[str, FibreState]
    faults: frozenset[str]
    standing: Sequence[Standing]
    addresses: Addresses
    taken: float = field(default_factory=time.monotonic)

    @property
    def is_stale(self) -> bool:
        return time.monotonic() - self.taken > STALE_S


@dataclass(frozen=True)
class Spot:
    """Where an alarm is: a threat where it was last heard, and a fault where it begins."""

    position_m: float | None = None
    kp: float | None = None
    latitude: float | None = None
    longitude: float | None = None

    @classmethod
    def of(cls, alarm: Alarm | None) -> Spot:
        if alarm is None:
            return cls()
        if alarm.is_fault:
            return cls(alarm.position_m, alarm.kp, alarm.latitude, alarm.longitude)
        return cls(alarm.end_position_m, alarm.end_kp, alarm.end_latitude, alarm.end_longitude)


def worst_by_zone(standing: Iterable[Standing], added_s: float, min_severity: Severity) -> dict[str | None, Alarm]:
    """The alarm that each zone shows, and under None the worst outside them, for an output added at `added_s`.

    A cut is an attack on its place. The other faults show only as fibre that is not watched.
    """
    worst: dict[str | None, Alarm] = {}
    for one in standing:
        alarm = one.alarm
        is_from_before = one.ended_s is not None and one.ended_s < added_s
        is_slight = SEVERITIES.index(alarm.severity) < SEVERITIES.index(min_severity)
        if is_from_before or is_slight or (alarm.is_fault and alarm.label != FIBRE_CUT):
            continue
        # Until someone has seen it, it holds every zone that it has been in, so that a slow poller misses none.
        names: list[str | None] = [*(alarm.zones if alarm.waiting_since else alarm.present_zones)]
        for name in names if alarm.present_zones else [*names, None]:
            if name not in worst or alarm.rank > worst[name].rank:
                worst[name] = alarm
    return worst

"""What a site's zones, schedules, planned works and ignored stretches say of an event on one fibre."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from daswatch.io.time_zones import time_zone
from daswatch.site.fibres import Fibre
from daswatch.site.file import Site
from daswatch.site.stretches import Works, Zone
from daswatch.types import SEVERITIES, UNKNOWN, Event, Label, Severity

OUTSIDE_ZONES: Severity = "high"
UNKNOWN_OUTSIDE_ZONES: Severity = "medium"  # it may be a leak or a strange tool, or only something harmless and new
NO_DOUBT = timedelta()


@dataclass(frozen=True)
class Ruling:
    """Without a `severity` there is no alarm, and `reason` says why not.

    Attributes:
        zone: The one that gave it its severity, or else any in which it lies.
        zones: All those in which it alarms, anywhere along its track.
        present_zones: Those in which it alarms where it is now.
    """

    zone: str | None
    severity: Severity | None
    reason: str = ""
    zones: tuple[str, ...] = ()
    present_zones: tuple[str, ...] = ()

    @property
    def weight(self) -> tuple[int, bool]:
        """The more severe is heavier, and then one that names a zone."""
        if self.severity is None:
            return -1, False
        return SEVERITIES.index(self.severity), self.zone is not None


class Rules:
    """The rules of one fibre, for a model that has `classes`, of which `threats` alarm by default."""

    def __init__(self, site: Site, fibre: Fibre, classes: Collection[str], threats: Collection[str]) -> None:
        _check_classes(site, classes)
        self.site = site
        self.fibre = fibre
        self.classes = classes
        self.threats = threats
        self.local = time_zone(site.timezone)
        self.zones = [zone for zone in site.zones if zone.fibre in (None, fibre.name)]
        self.works = [works for works in site.works if works.fibre in (None, fibre.name)]
        self.ignore = [stretch for stretch in site.ignore if stretch.fibre in (None, fibre.name)]
        stretches = (*self.zones, *self.works, *self.ignore)
        self.edges_m = sorted({edge_m for stretch in stretches for edge_m in (stretch.from_m, stretch.to_m)})
        self.watched = {*threats, *(name for zone in self.zones for name in zone.alarm_on or ())}
        self.sensitivity = [(zone.from_m, zone.to_m, zone.sensitivity) for zone in self.zones]
        self.route = site.route_of(fibre)

    @property
    def left_out(self) -> list[tuple[float, float]]:
        """The stretches, from and to in metres, where no fault is raised."""
        spans = [(stretch.from_m, stretch.to_m) for stretch in self.ignore]
        if self.fibre.from_m is not None:
            spans.append((-math.inf, min([self.fibre.from_m, *(zone.from_m for zone in self.zones)]) - 0.1))
        if self.fibre.to_m is not None:
            spans.append((max([self.fibre.to_m, *(zone.to_m for zone in self.zones)]) + 0.1, math.inf))
        return spans

    def judge(self, event: Label, doubt: timedelta = NO_DOUBT) -> Ruling:
        """The worst that holds anywhere along the track; among equals, the latest.

        `doubt` is how far the machine's clock is ahead of the data's. Either may be the wrong one, so both count.
        """
        offset_m = event.offset_m if isinstance(event, Event) else None
        shifts = dict.fromkeys((NO_DOUBT, doubt))
        rulings = [
            self._at(event.label, position_m, offset_m, time + shift)
            for position_m, time in self._waypoints(event)
            for shift in shifts
        ]
        worst = max(rulings, key=lambda ruling: ruling.weight)
        return replace(worst, zones=_zones_of(rulings), present_zones=_zones_of(rulings[: len(shifts)]))

    def _waypoints(self, event: Label) -> Iterator[tuple[float, datetime]]:
        """The track's two ends, and a point in each stretch that it passes right through; the latest first."""
        yield event.end_position_m, event.end
        low_m, high_m = sorted((event.position_m, event.end_position_m))
        crossed_m = self.edges_m[bisect_right(self.edges_m, low_m) : bisect_left(self.edges_m, high_m)]
        middles_m = [(crossed_m[k] + crossed_m[k + 1]) / 2 for k in range(len(crossed_m) - 1)]
        for middle_m in sorted(middles_m, key=lambda place_m: abs(place_m - event.end_position_m)):
            share = (middle_m - event.position_m) / (event.end_position_m - event.position_m)
            yield middle_m, event.start + share * (event.end - event.start)
        yield event.position_m, event.start
        if isinstance(event, Event) and event.loudest_m is not None:  # lest it was taken for a silenced neighbour
            yield event.loudest_m, event.end

    def _at(self, label: str, position_m: float, offset_m: float | None, time: datetime) -> Ruling:
        zones = [zone for zone in self.zones if zone.holds(position_m)]
        name = zones[0].name if zones else None
        if any(stretch.holds(position_m) for stretch in self.ignore):
            return Ruling(name, None, "ignored stretch")
        if works := self._works_at(label, position_m, time):
            return Ruling(name, None, works.title)
        armed = [zone for zone in zones if self.alarms_on(zone, label) and self._is_armed(zone, time)]
        if armed:
            keenest = max(armed, key=lambda zone: SEVERITIES.index(zone.severity_at(offset_m)))
            return Ruling(keenest.name, keenest.severity_at(offset_m), zones=tuple(zone.name for zone in armed))
        # Zones add cover. What none of them claims is treated as it is outside them, unless one mutes it.
        if label not in self.threats:
            return Ruling(name, None, "harmless")
        for zone in zones:
            if self.covers(zone.mute, label):
                return Ruling(zone.name, None, "muted in the zone")
        return Ruling(name, UNKNOWN_OUTSIDE_ZONES if label == UNKNOWN else OUTSIDE_ZONES, zones=(name,) if name else ())

    def alarms_on(self, zone: Zone, label: str) -> bool:
        if zone.alarm_on is None:
            return label in self.threats and not self.covers(zone.mute, label)
        return self.covers(zone.alarm_on, label)

    def works_over(self, event: Label, doubt: timedelta = NO_DOUBT) -> Works | None:
        """The works that now silence all of an event's track, even if it began before they did."""
        found = [
            self._works_at(event.label, position_m, event.end + shift)
            for position_m, _ in self._waypoints(event)
            for shift in dict.fromkeys((NO_DOUBT, doubt))
        ]
        return found[0] if all(found) else None

    def _works_at(self, label: str, position_m: float, time: datetime) -> Works | None:
        for works in self.works:
            applies = works.holds(position_m) and self.covers(works.classes, label)
            if applies and self.site.instant(works.start) <= time <= self.site.instant(works.end):
                return works
        return None

    def _is_armed(self, zone: Zone, time: datetime) -> bool:
        return not zone.schedule or any(time.astimezone(self.local) in hours for hours in zone.schedule)

    def covers(self, classes: Collection[str], label: str) -> bool:
        """A list that names any threat also covers `unknown`, which may be that threat in a strange form."""
        return label in classes or (label == UNKNOWN and any(name in self.threats for name in classes))

    def zones_between(self, from_m: float | None, to_m: float | None) -> list[str]:
        """The names of those that hold any of a fault's stretch."""
        if from_m is None:
            return []
        return list(
            dict.fromkeys(one.name for one in self.zones if one.from_m <= (to_m or from_m) and from_m <= one.to_m)
        )

    def spans_of(self, name: str) -> list[tuple[float, float]]:
        """Where the zones of a name lie on this fibre, from and to in metres, in order."""
        return sorted((zone.from_m, zone.to_m) for zone in self.zones if zone.name == name)

    def zone_at(self, position_m: float | None) -> str | None:
        return next(iter(self.zones_between(position_m, position_m)), None)

    def placed(self, first_m: float | None, last_m: float | None) -> dict[str, Any]:
        """The fields of an `Alarm` that say where it is."""
        fields: dict[str, Any] = {"fibre": self.fibre.name}
        for prefix, place_m in (("", first_m), ("end_", last_m)):
            latitude, longitude = self.route.locate(place_m) if self.route else (None, None)
            kp = self.route.kp_at(place_m) if self.route else None
            place = {"position_m": place_m, "latitude": latitude, "longitude": longitude, "kp": kp}
            fields |= {prefix + name: value for name, value in place.items()}
        return fields


def _zones_of(rulings: Iterable[Ruling]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for ruling in rulings for name in ruling.zones))


def _check_classes(site: Site, classes: Collection[str]) -> None:
    named = [(f"{zone.key}.alarm_on", zone.alarm_on or []) for zone in site.zones]
    named += [(f"{zone.key}.mute", zone.mute) for zone in site.zones]
    named += [(f"{works.key}.classes", works.classes) for works in site.works]
    for key, names in named:
        if strange := [name for name in names if name not in classes]:
            raise site.mistake(key, f"the model has no class {strange[0]!r}; it has {', '.join(classes)}")

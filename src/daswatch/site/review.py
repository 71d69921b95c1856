"""What a site file comes to, for its author to read before it goes live."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import product
from typing import NamedTuple

from daswatch import wording
from daswatch.site.fibres import Fibre
from daswatch.site.ground import SharedGround
from daswatch.site.rules import OUTSIDE_ZONES, UNKNOWN_OUTSIDE_ZONES, Rules
from daswatch.site.stretches import Stretch, Zone

SHORTEST_M = 5.0  # an event is placed to a few metres, so less is probably kilometres or a thousands mark
SHORTEST_FIBRE_M = 150.0  # no interrogator reaches this many kilometres
NARROWEST_CORRIDOR_M = 2.0  # distances from the cable are no surer than this
LONGEST_WORKS = timedelta(days=366)


class Effect(NamedTuple):
    """One line of the summary."""

    fibre: str
    where: str
    name: str
    what: str
    when: str


def effects(rules: Rules) -> Iterator[Effect]:
    """What alarms, and what is silent, on one fibre."""

    def effect(stretch: Stretch, what: str, when: str) -> Effect:
        where = f"{stretch.from_m:,.0f} to {stretch.to_m:,.0f} m"
        if stretch.from_kp is not None:
            where += f" (KP {stretch.from_kp:g} to {stretch.to_kp:g})"
        return Effect(rules.fibre.name or "", where, stretch.name, what, when)

    yield Effect(
        rules.fibre.name or "",
        "all else",
        "",
        f"{OUTSIDE_ZONES} for threats, {UNKNOWN_OUTSIDE_ZONES} for unknown",
        "always",
    )
    for where in _outside_the_extent(rules.fibre):
        yield Effect(rules.fibre.name or "", where, "", "no faults, not even a cut", "always")
    for zone in rules.zones:
        hours = "; ".join(one.text for one in zone.schedule) or "always"
        claimed = [name for name in rules.classes if rules.alarms_on(zone, name)]
        if claimed:
            yield effect(zone, f"{zone.severity} for {_listed(claimed, rules)}{_finer_points(zone)}", hours)
        muted = [name for name in rules.classes if rules.covers(zone.mute, name)]
        if always := [name for name in muted if name not in claimed]:
            yield effect(zone, f"muted for {_listed(always, rules)}", "always")
        if zone.schedule and (at_times := [name for name in muted if name in claimed]):
            yield effect(zone, f"muted for {_listed(at_times, rules)}", "at other times")
    for works in rules.works:
        silenced = [name for name in rules.classes if rules.covers(works.classes, name)]
        times = " to ".join(f"{rules.site.instant(time):%Y-%m-%d %H:%M %Z}" for time in (works.start, works.end))
        yield effect(works, f"works silence {_listed(silenced, rules)}", times)
    for stretch in rules.ignore:
        yield effect(stretch, "ignored, faults too", "always")


def doubts(rules: Rules, now: datetime) -> Iterator[str]:
    """What is allowed, but is likely to be a slip."""
    for stretch in (*rules.zones, *rules.works, *rules.ignore):
        if (length_m := stretch.to_m - stretch.from_m) < SHORTEST_M:
            yield f"{stretch.key} is only {length_m:.2g} m long. Are its ends in kilometres, or is a mark misplaced?"
    yield from _extent_doubts(rules)
    for works in rules.works:
        start = rules.site.instant(works.start)
        end = rules.site.instant(works.end)
        if end < now:
            yield f"{works.key} ended on {end:%Y-%m-%d}, and so silences nothing now. Is the year right?"
        elif end - start > LONGEST_WORKS:
            yield f"{works.key} lasts for {wording.counted((end - start).days, 'day')}. Is the year right?"
    for zone in rules.zones:
        yield from _zone_doubts(zone, rules)


def shared_ground_doubts(rules_by_fibre: Sequence[Rules], ground: SharedGround) -> Iterator[str]:
    for rules, others in product(rules_by_fibre, repeat=2):
        everywhere = [(-math.inf, math.inf)]
        for zone in rules.zones:
            span = (zone.from_m, zone.to_m)
            shared = list(ground.beside(rules.fibre.name, span, others.fibre.name, everywhere))
            if shared and not any(ground.beside(rules.fibre.name, span, others.fibre.name, others.spans_of(zone.name))):
                where = "{:,.0f} to {:,.0f} m".format(*shared[0].other_span)
                fibre = f"fibre {others.fibre.name}" if others.fibre.name else "the fibre"
                yield f"{zone.key} shares its ground with {where} of {fibre}. Should that be in it too?"


def _outside_the_extent(fibre: Fibre) -> Iterator[str]:
    if fibre.from_m is not None:
        yield f"before {fibre.from_m:,.0f} m"
    if fibre.to_m is not None:
        yield f"beyond {fibre.to_m:,.0f} m"


def _finer_points(zone: Zone) -> str:
    points = ""
    if zone.corridor_m is not None:
        points += f"; {zone.severity_at(math.inf)} over {zone.corridor_m:g} m from the cable"
    if zone.sensitivity != 1:
        points += f"; sensitivity {zone.sensitivity:g}"
    return points


def _extent_doubts(rules: Rules) -> Iterator[str]:
    fibre = rules.fibre
    if fibre.to_m is None:
        return
    length_m = fibre.to_m - (fibre.from_m or 0)
    route_m = float(rules.route.distances_m[-1] - rules.route.distances_m[0]) if rules.route else 0
    if length_m < max(SHORTEST_FIBRE_M, route_m / 2):
        key = rules.site.key_of(fibre, "to_m")
        yield f"{key} leaves only {length_m:,.0f} m in which a cut is a fault. Is it in kilometres?"


def _zone_doubts(zone: Zone, rules: Rules) -> Iterator[str]:
    if zone.corridor_m is not None and zone.corridor_m < NARROWEST_CORRIDOR_M:
        yield f"{zone.key} has a corridor of {zone.corridor_m:g} m, so all work is outside. Is it in kilometres?"
    if zone.schedule and zone.mute and zone.alarm_on is None:
        yield f"{zone.key} mutes {', '.join(zone.mute)} in its own hours too. Should they be in its alarm_on?"
    if any(stretch.from_m <= zone.from_m and zone.to_m <= stretch.to_m for stretch in rules.ignore):
        yield f"{zone.key} lies wholly in an ignored stretch, and so can never alarm. Is that meant?"
    if rules.route and None in (*rules.route.locate(zone.from_m), *rules.route.locate(zone.to_m)):
        yield f"{zone.key} runs past the route, so some of its alarms will have no coordinates. Is the route whole?"


def _listed(names: list[str], rules: Rules) -> str:
    if not set(rules.threats) <= set(names):
        return ", ".join(names)
    return ", ".join(["all threats", *(name for name in names if name not in rules.threats)])

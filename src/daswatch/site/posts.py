"""Turning the stretches that a site file gives in kilometre posts into metres of each fibre."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from daswatch.site.route import SLACK_M

if TYPE_CHECKING:
    from daswatch.site.file import Site
    from daswatch.site.stretches import Stretch

TABLES = ("zones", "works", "ignore")


def in_metres(site: Site) -> Site:
    """The same site, with such a stretch once for each time that a fibre passes it."""
    placed = {
        table: [
            part
            for k, stretch in enumerate(getattr(site, table), start=1)
            for part in parts_in_metres(site, stretch.known_as(f"{table}[{k}]"))
        ]
        for table in TABLES
    }
    return site.model_copy(update=placed)


def parts_in_metres[Kind: Stretch](site: Site, stretch: Kind) -> Iterator[Kind]:
    if stretch.from_kp is None or stretch.to_kp is None:
        yield stretch
        return
    key = stretch.key
    reached = []
    for fibre in site.fibres:
        if stretch.fibre not in (None, fibre.name):
            continue
        route = site.route_of(fibre)
        if route is None or route.kps is None:
            if stretch.fibre is None and len(site.fibres) > 1:
                raise site.mistake(key, f"needs a fibre, since {fibre.name} has no route with kilometre posts")
            raise site.mistake(f"{key}.from_kp", "needs a route with two or more kilometre posts")
        for from_m, to_m in route.spans_between(stretch.from_kp, stretch.to_kp):
            from_m = max(from_m, -math.inf if fibre.from_m is None else fibre.from_m)
            to_m = min(to_m, math.inf if fibre.to_m is None else fibre.to_m)
            if to_m > from_m:
                reached.append(route.kps_between(from_m, to_m))
                yield stretch.model_copy(update={"fibre": fibre.name, "from_m": from_m, "to_m": to_m})
    if not reached:
        raise site.mistake(key, f"no fibre runs between KP {stretch.from_kp:g} and KP {stretch.to_kp:g}")
    if key.startswith("zones"):  # a zone promises cover
        covered_kp = stretch.from_kp
        for low_kp, high_kp in (*sorted(reached), (stretch.to_kp, stretch.to_kp)):
            if low_kp > covered_kp + SLACK_M / 1000:
                raise site.mistake(key, f"no fibre runs between KP {covered_kp:.3f} and KP {low_kp:.3f}")
            covered_kp = max(covered_kp, high_kp)

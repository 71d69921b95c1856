"""Simulating the fibres of a site file. What is staged on the ground is heard by every fibre that passes there."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from daswatch.errors import UsageError
from daswatch.simulation.plan import plan_scene
from daswatch.simulation.scene import START, Scene
from daswatch.simulation.staging import CUT, Staging
from daswatch.site.fibres import Fibre
from daswatch.site.file import Site
from daswatch.site.ground import SAME_TRENCH_M
from daswatch.site.route import Route

AHEAD_M = 10.0  # a point this far ahead tells which way another pass runs


def plan_site(
    site: Site, fibre: str | None, seed: int, stage: Sequence[str] = (), **options: Any
) -> dict[str | None, Scene]:
    """A scene for each fibre by its name, or for the one that is named. `options` are those of `plan_scene`."""
    stagings = [Staging.parse(text) for text in stage]
    site_seed = seed if options.get("site_seed") is None else options["site_seed"]
    scenes = {}
    for k, one in enumerate(site.fibres):
        if fibre is None or one == site.fibre(fibre):
            own: dict[str, Any] = options | {
                "site_seed": site_seed + k,
                "start": site.instant(options.get("start") or START),
            }
            own["length_m"] = options.get("length_m") or _length_m(site, one)
            if stagings and options.get("threats") is None:
                own["threats"] = 0
            heard = [placed for staging in stagings for placed in _as_heard(site, staging, one)]
            scenes[one.name] = plan_scene(seed + k, stage=heard, **own)
    return scenes


def folder_of(out: Path, name: str | None, fibres: int) -> Path:
    """With several fibres, each has a folder that is named after it."""
    return out if fibres == 1 else out / re.sub(r"[^\w -]", lambda match: f"%{ord(match[0]):x}", name or "")


def _length_m(site: Site, fibre: Fibre) -> float | None:
    route = site.route_of(fibre)
    ends_m = [zone.to_m for zone in site.zones if zone.fibre in (None, fibre.name)]
    ends_m += [fibre.to_m] if fibre.to_m else []
    ends_m += [float(route.distances_m[-1])] if route else []
    return max(ends_m, default=None)


def _as_heard(site: Site, staging: Staging, fibre: Fibre) -> Iterator[Staging]:
    """Once for each time that `fibre` passes the place, in its metres."""
    home, place_m = _place_of(site, staging)
    home_route = site.route_of(home)
    route = site.route_of(fibre)
    placed = replace(staging, position_m=place_m, kp=None, fibre=None)
    if not (home_route and route and home_route.reaches(place_m)):
        yield from [placed] if fibre.name == home.name else []
        return
    forwards = _way_of_posts(home_route, place_m) if staging.kp is not None else 1
    here, ahead = home_route.points_m(np.array([place_m, place_m + forwards * AHEAD_M]))
    passes_m = route.passes_m(here, SAME_TRENCH_M)
    if fibre.name == home.name:  # the very metres that were asked for, even in a slack loop
        passes_m = [place_m, *sorted(passes_m, key=lambda pass_m: abs(pass_m - place_m))[1:]]
    for pass_m in passes_m:
        way = 1 if route.nearest_m(ahead, pass_m, 2 * AHEAD_M)[0] >= pass_m else -1
        speed_m_s = None if staging.what == CUT else way * staging.pace_m_s
        yield replace(placed, position_m=pass_m, speed_m_s=speed_m_s)


def _way_of_posts(route: Route, place_m: float) -> int:
    low, high = (route.kp_at(place_m + step_m) or 0 for step_m in (-AHEAD_M, AHEAD_M))
    return 1 if high >= low else -1


def _place_of(site: Site, staging: Staging) -> tuple[Fibre, float]:
    if staging.position_m is not None:
        return site.fibre(staging.fibre), staging.position_m
    for fibre in [site.fibre(staging.fibre)] if staging.fibre else site.fibres:
        if (route := site.route_of(fibre)) and (places_m := route.places_of(staging.kp or 0)):
            return fibre, places_m[0]
    raise UsageError(f"--stage: no fibre of {site.path} passes KP {staging.kp:g}")

"""The page of `monitor --check`: the route and the zones, drawn, with what alarms and what is silent."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from daswatch.reports.figures import CARD, as_url, page_style
from daswatch.reports.page import write_page
from daswatch.site import review
from daswatch.site.route import Route
from daswatch.site.rules import Rules
from daswatch.site.stretches import Stretch

COLOURS = {
    "critical": "#ff4d61",
    "high": "#ff9a3d",
    "medium": "#f3cf4a",
    "low": "#5aa9ff",
    "muted": "#c4b5fd",
    "works": "#5eead4",
    "ignored": "#7b8496",
}
CABLE_COLOURS = ("#e6e9ef", "#8fb8ff", "#bef264", "#fda4af")
ROUND = (1, 2, 5, 10)
MOST_NAMES = 40  # on a map; more would hide the route


@dataclass(frozen=True)
class Band:
    """A stretch as it is drawn; `kind` is a key of `COLOURS`."""

    stretch: Stretch
    kind: str


def write_plan(path: Path, rules_by_fibre: Sequence[Rules], doubts: Sequence[str]) -> None:
    routed = [rules for rules in rules_by_fibre if rules.route]
    write_page(
        path,
        "site_plan.html",
        title=rules_by_fibre[0].site.name,
        doubts=doubts,
        colours=COLOURS,
        map=_map(routed) if routed else None,
        strips=[(rules.fibre.name, _strip(rules)) for rules in rules_by_fibre],
        effects=[effect for rules in rules_by_fibre for effect in review.effects(rules)],
    )


def _bands(rules: Rules) -> Iterator[Band]:
    for zone in rules.zones:
        if any(rules.alarms_on(zone, name) for name in rules.classes):
            yield Band(zone, zone.severity)
        if zone.mute:
            yield Band(zone, "muted")
    yield from (Band(works, "works") for works in rules.works)
    yield from (Band(stretch, "ignored") for stretch in rules.ignore)


def _map(routed: Sequence[Rules]) -> str:
    with page_style():
        drawing = Figure(figsize=(11, 6), layout="constrained")
        axes = drawing.subplots()
        routes = [rules.route for rules in routed if rules.route]
        named: set[str] = set()
        handles = []
        for k, (rules, route) in enumerate(zip(routed, routes, strict=True)):
            colour = CABLE_COLOURS[k % len(CABLE_COLOURS)]
            dashes = (None, None) if k == 0 else (4, 4)  # so that two fibres in one trench both show
            line = _line(route, *route.distances_m[[0, -1]])
            axes.plot(*line, color=colour, linewidth=1.5, dashes=dashes, zorder=3)
            axes.plot(*line[:, 0], "s", color=colour, zorder=4)
            handles.append(
                Line2D([], [], color=colour, marker="s", label=f"{rules.fibre.name or 'fibre'}, and its start")
            )
            _draw_bands(axes, rules, route, named)
            if k == 0 or route.kps is not None:
                _draw_marks(axes, route)
        middle = np.mean([route.latitudes.mean() for route in routes])
        axes.set_aspect(1 / np.cos(np.radians(middle)), adjustable="datalim")
        axes.set(xlabel="Longitude", ylabel="Latitude")
        axes.ticklabel_format(useOffset=False)
        axes.margins(0.1)
        axes.legend(handles=handles, loc="best")
        return as_url(drawing)


def _line(route: Route, from_m: float, to_m: float) -> np.ndarray:
    """Longitudes and latitudes, [2, point]."""
    places_m = route.distances_m.clip(from_m, to_m)
    return np.array([np.interp(places_m, route.distances_m, one) for one in (route.longitudes, route.latitudes)])


def _draw_bands(axes: Axes, rules: Rules, route: Route, named: set[str]) -> None:
    for band in _bands(rules):
        stretch = band.stretch
        width = 5 if band.kind == "muted" else 11
        line = _line(route, stretch.from_m, stretch.to_m)
        axes.plot(*line, color=COLOURS[band.kind], linewidth=width, solid_capstyle="butt", zorder=2 - width / 100)
        if stretch.name and stretch.key not in named and len(named) < MOST_NAMES:
            named.add(stretch.key)
            middle_m = (stretch.from_m + stretch.to_m) / 2
            place = tuple(_line(route, middle_m, middle_m)[:, 0])
            box = {"facecolor": CARD, "edgecolor": COLOURS[band.kind], "boxstyle": "round"}
            axes.annotate(stretch.name, place, (0, 14), textcoords="offset points", ha="center", bbox=box, zorder=5)


def _draw_marks(axes: Axes, route: Route) -> None:
    """Round kilometre posts if the route has any, and otherwise round metres of fibre."""
    if route.kps is None:
        ticks_m = MaxNLocator(8, steps=ROUND).tick_values(*route.distances_m[[0, -1]])
        marks = [
            (place_m, f"{place_m:,.0f} m")
            for place_m in ticks_m
            if route.distances_m[0] <= place_m < route.distances_m[-1]
        ]
    else:
        kps = MaxNLocator(6, steps=ROUND).tick_values(route.kps.min(), route.kps.max())
        marks = [(places_m[0], f"KP {kp:g}") for kp in kps if (places_m := route.places_of(kp))]
    for place_m, text in marks:
        place = tuple(_line(route, place_m, place_m)[:, 0])
        axes.plot(*place, "o", color="white", markersize=3, zorder=4)
        axes.annotate(text, place, (0, -16), textcoords="offset points", ha="center", fontsize=8, color="#9aa4b5")


def _strip(rules: Rules) -> str:
    """A row for each stretch, along the fibre."""
    bands = list(_bands(rules))
    with page_style():
        drawing = Figure(figsize=(11, 1 + 0.24 * len(bands)), layout="constrained")
        axes = drawing.subplots()
        ends_m = [end_m for band in bands for end_m in (band.stretch.from_m, band.stretch.to_m)]
        ends_m += [end_m for end_m in (rules.fibre.from_m, rules.fibre.to_m) if end_m is not None]
        ends_m += rules.route.distances_m[[0, -1]].tolist() if rules.route else []
        extent_m = (min([0, *ends_m]), max([100, *ends_m]))
        rows = [("all else", *extent_m, "high")]
        rows += [
            (band.stretch.name or band.stretch.key, band.stretch.from_m, band.stretch.to_m, band.kind) for band in bands
        ]
        for row, (_, from_m, to_m, kind) in enumerate(rows):
            colour = COLOURS[kind]  # an edge keeps a short stretch in sight on a long fibre
            axes.barh(row, to_m - from_m, 0.6, from_m, color=colour, edgecolor=colour, alpha=1 if row else 0.4)
        axes.set_yticks(range(len(rows)), [name[:30] for name, *_ in rows])
        axes.set(xlim=extent_m, ylim=(len(rows) - 0.4, -0.6), xlabel="Metres of fibre")
        return as_url(drawing)

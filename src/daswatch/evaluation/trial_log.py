"""The log of staged trials. It is a label table whose places may also be kilometre posts or GPS points."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from daswatch.datasets.labels import LABELS, RowReader, class_name, faults_in
from daswatch.errors import InputError, UsageError
from daswatch.io.read_options import ReadOptions
from daswatch.io.read_report import ReadReport
from daswatch.io.recordings import Recording
from daswatch.io.tables.grid import Row, read_table
from daswatch.site import survey
from daswatch.site.fibres import Fibre
from daswatch.site.file import Site
from daswatch.site.ground import SAME_TRENCH_M
from daswatch.site.route import Route, point_m
from daswatch.site.survey_tables import coordinate
from daswatch.types import BACKGROUND, FAULT_CLASSES, Label

PLACE_COLUMNS = ("fibre", "kp", "end_kp", "latitude", "longitude", "end_latitude", "end_longitude")
ALIASES = {
    **{"fiber": "fibre", "start_kp": "kp", "kp_km": "kp", "lat": "latitude", "end_lat": "end_latitude"},
    **dict.fromkeys(("lon", "long", "lng"), "longitude"),
    **dict.fromkeys(("end_lon", "end_long", "end_lng"), "end_longitude"),
}
SCHEMA = replace(LABELS, columns=(*LABELS.columns, *PLACE_COLUMNS), aliases={**LABELS.aliases, **ALIASES})
FURTHEST_M = 100.0  # from the cable; a point that is further off is a slip, or could never be heard
TOGETHER_M = 30.0  # as near as an alarm must be to find a trial
WINDING = 3.0  # a track is at most this many times as long by fibre as from end to end


@dataclass(frozen=True)
class Pass:
    """A trial as one pass of a fibre has it, in one of its recordings."""

    fibre: str | None
    recording: Recording
    label: Label


@dataclass(frozen=True)
class StagedTrial:
    """One row of the log. It has several passes where fibres share the ground, or where a recording breaks."""

    row: int
    passes: Sequence[Pass]

    @property
    def label(self) -> Label:
        return self.passes[0].label


def read_trials(
    path: Path,
    site: Site,
    recordings: Mapping[str | None, Sequence[Recording]],
    timezone: str | None,
    read_report: ReadReport,
) -> list[StagedTrial]:
    """`recordings` are by the name of their fibre. Every row that cannot be placed is named in one error."""
    table = read_table(path, SCHEMA)
    read_report.notes += table.passed_over()
    read_options = ReadOptions(timezone=timezone or site.timezone)
    readers = {name: RowReader(table, own, read_options, read_report) for name, own in recordings.items()}
    trials: dict[tuple[str | None, Label], StagedTrial] = {}
    faults = []
    for number, row in table.rows.items():
        try:
            if class_name(row.get("class", "")) not in (BACKGROUND, *FAULT_CLASSES):
                passes = _passes(row, site, readers, table.decimal)
                trials.setdefault((passes[0].fibre, passes[0].label), StagedTrial(number, passes))  # twice is once
        except (ValueError, OverflowError) as error:
            faults.append(f"{path}: row {number}: {error}")
    faults += [f"{path}: {one}" for one in _doubles(sorted(trials.values(), key=lambda trial: trial.label.start))]
    if faults:
        raise faults_in(table, faults)
    if not table.rows:
        raise InputError(f"{path}: has no rows under its header")
    return list(trials.values())


def _doubles(trials: Sequence[StagedTrial]) -> Iterator[str]:
    """One alarm would find both of two trials that are at one place at one time. `trials` are in order of time."""
    for k, trial in enumerate(trials):
        for other in trials[k + 1 :]:
            if other.label.start >= trial.label.end:
                break
            pairs = [(ours, theirs) for ours in trial.passes for theirs in other.passes if ours.fibre == theirs.fibre]
            if any(_go_together(ours.label, theirs.label) for ours, theirs in pairs):
                yield f"rows {trial.row} and {other.row} are within {TOGETHER_M:g} m at one time; keep one of them"
                break


def _go_together(one: Label, other: Label) -> bool:
    from_s = max(one.start, other.start).timestamp()
    to_s = min(one.end, other.end).timestamp()
    times_s = np.linspace(from_s, to_s, 9)
    apart_m = np.median(np.abs(one.position_at(times_s) - other.position_at(times_s)))
    return bool(2 * (to_s - from_s) > min(one.duration_s, other.duration_s) and apart_m <= TOGETHER_M)


def _passes(row: Row, site: Site, readers: Mapping[str | None, RowReader], decimal: str | None) -> list[Pass]:
    home, first_m, last_m = _track_of(row, site, readers, decimal)
    passes: list[Pass] = []
    refusal: ValueError | None = None
    for fibre, from_m, to_m in _on_every_pass(site, home, first_m, last_m):
        if fibre.name not in readers:
            continue
        own = row | {"position_m": f"{from_m:.1f} m", "end_position_m": f"{to_m:.1f} m"}
        if passes and "file" in row:  # the file is of the first pass, so the others go by its times
            del own["file"]
            own |= {"start": passes[0].label.start.isoformat(), "end": passes[-1].label.end.isoformat()}
        try:
            passes += [Pass(fibre.name, recording, label) for recording, label in readers[fibre.name].read(own)]
        except ValueError as error:
            refusal = refusal or error
    if not passes:
        raise refusal or ValueError(f"no recordings were given of fibre {home.name}")
    return passes


def _track_of(
    row: Row, site: Site, readers: Mapping[str | None, RowReader], decimal: str | None
) -> tuple[Fibre, float, float]:
    """A fibre, and its metres at which the trial began and ended. Metres go before posts, and posts before GPS."""
    if "position_m" in row:
        fibre = _fibre_of(row, site, readers)
        reader = readers.get(fibre.name) or next(iter(readers.values()))
        first_m = reader.metres(row["position_m"])
        return (
            fibre,
            first_m,
            reader.metres(row["end_position_m"], "end_position_m") if "end_position_m" in row else first_m,
        )
    if "kp" not in row and not {"latitude", "longitude"} <= row.keys():
        raise ValueError("needs a place, as position_m, as kp, or as latitude and longitude")
    fibres = [site.fibre(row["fibre"])] if "fibre" in row else site.fibres
    routes = [(fibre, route) for fibre in fibres if (route := site.route_of(fibre))]
    if not routes:
        raise ValueError("a post or a GPS point needs a route in the site file")
    nearest: list[tuple[float, Fibre, float, float]] = []
    for fibre, route in routes:
        starts = _places_of(row, "", route, decimal)
        ends = _places_of(row, "end_", route, decimal) if {"end_kp", "end_latitude"} & row.keys() else starts
        if starts and ends:
            first_m, aside_m = min(starts, key=lambda place: place[1])
            nearest.append((aside_m, fibre, first_m, min((end_m for end_m, _ in ends), key=lambda m: abs(m - first_m))))
    if not nearest:
        where = "passes its kilometre posts" if "kp" in row else f"comes within {FURTHEST_M:g} m of it"
        raise ValueError(f"no fibre {where}")
    return min(nearest, key=lambda one: one[0])[1:]


def _fibre_of(row: Row, site: Site, readers: Mapping[str | None, RowReader]) -> Fibre:
    """Without a `fibre`, it is the only one that there are recordings of, or the only one that has the row's file."""
    if "fibre" in row:
        return site.fibre(row["fibre"])
    names = [name for name, reader in readers.items() if len(readers) == 1 or reader.has_file(row.get("file", ""))]
    if len(names) != 1:
        raise UsageError("a place in metres needs a column that names its fibre")
    return site.fibre(names[0])


def _places_of(row: Row, prefix: str, route: Route, decimal: str | None) -> list[tuple[float, float]]:
    """Each place on a route that a row's start or end may mean, with how far from the cable that is."""
    if f"{prefix}kp" in row:
        return [(place_m, 0.0) for place_m in route.places_of(survey.kilometre_post(row[f"{prefix}kp"]))]
    if not {f"{prefix}latitude", f"{prefix}longitude"} <= row.keys():
        raise ValueError(f"needs both {prefix}latitude and {prefix}longitude")
    north = coordinate(row[f"{prefix}latitude"], "NS", None, decimal)
    east = coordinate(row[f"{prefix}longitude"], "EW", None, decimal)
    point = point_m(np.array([north]), np.array([east]))[0]
    return [route.nearest_m(point, place_m, 1) for place_m in route.passes_m(point, FURTHEST_M)]


def _on_every_pass(site: Site, home: Fibre, first_m: float, last_m: float) -> Iterator[tuple[Fibre, float, float]]:
    """The track itself, and then wherever else a fibre follows the same ground."""
    yield home, first_m, last_m
    own = site.route_of(home)
    if own is None or not own.reaches(first_m):
        return
    start, end = own.points_m(np.array([first_m, last_m]))
    for fibre in site.fibres:
        if (route := site.route_of(fibre)) is None:
            continue
        passes_m = sorted(route.passes_m(start, 2 * SAME_TRENCH_M), key=lambda place_m: abs(place_m - first_m))
        for from_m in passes_m[1:] if fibre.name == home.name else passes_m:
            to_m, aside_m = route.nearest_m(end, from_m, WINDING * abs(last_m - first_m))
            if aside_m <= 2 * SAME_TRENCH_M:
                yield fibre, from_m, to_m

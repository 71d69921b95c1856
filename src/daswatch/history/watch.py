"""How much of a fibre was watched in some period, and each time that it was not, from the ledger of cover."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd
from numba import njit

from daswatch.cover.check import DEAD_M
from daswatch.cover.findings import HEARD, Reason, Span, merged, overlap_m, without

NO_RECORD = "no_record"
SLIGHT_S = 1.0  # a shorter hole in the ledger is the rounding of its times
EDGES = ["start", "end", "from_m", "to_m"]


@dataclass(frozen=True)
class Outage:
    """`state` is the ledger's, or `NO_RECORD`. `area` is in metre-seconds, less what a late file has made good."""

    state: str
    start_s: float
    end_s: float
    span: Span
    area: float
    detail: str = ""
    watched_from: str | None = None


@dataclass(frozen=True)
class Watch:
    """Areas are in metre-seconds. `length_m` is all that should have been watched at any time in the period.

    `noisy_area` is the part of `watched_area` that was deaf, and had been accepted as such.
    """

    length_m: float
    whole_area: float
    watched_area: float
    noisy_area: float
    outages: Sequence[Outage]


def watch_of(rows: pd.DataFrame, since_s: float, until_s: float, known: Sequence[Span]) -> Watch:
    """`rows` are one fibre's, in the order in which they were written. `known` is its extent, if it has no rows.

    Only what a row says was heard counts as watched, so a time with no row does not.
    """
    rows = rows.assign(start=rows["start"].clip(lower=since_s), end=rows["end"].clip(upper=until_s))
    rows = rows[rows["end"] > rows["start"]].reset_index(drop=True)
    rows["area"] = _uncorrected_areas(rows[EDGES].to_numpy(float))
    counted = rows[rows["state"] != Reason.IGNORED]
    extent = merged(counted[["from_m", "to_m"]].drop_duplicates().itertuples(index=False, name=None)) or merged(known)
    length_m = sum(to_m - from_m for from_m, to_m in extent)
    is_heard = counted["state"].isin([*HEARD])
    # A few metres at the very end of a fibre are heard by the channels beside them, and raise no fault.
    is_slight = counted["state"].isin([Reason.ABSENT, Reason.AWAITED]) & (counted["to_m"] - counted["from_m"] < DEAD_M)
    lost = counted[~is_heard & ~is_slight & (counted["state"] != Reason.AWAITED) & (counted["area"] > 0)]
    whole = (extent[0][0], extent[-1][1]) if extent else (0.0, 0.0)
    unrecorded = [
        Outage(NO_RECORD, start_s, end_s, whole, (end_s - start_s) * length_m, "the monitor recorded nothing")
        for start_s, end_s in _holes(rows, since_s, until_s)
    ]
    outages = sorted([*_joined(lost), *unrecorded], key=lambda outage: outage.start_s)
    watched_area = float(counted["area"][is_heard | is_slight].sum())
    noisy_area = float(counted["area"][counted["state"] == Reason.NOISY].sum())
    whole_area = length_m * (until_s - since_s) - _area_within(rows[rows["state"] == Reason.IGNORED], extent)
    return Watch(length_m, whole_area, watched_area, noisy_area, outages)


def _area_within(rows: pd.DataFrame, extent: Sequence[Span]) -> float:
    inside_m = sum((rows["to_m"].clip(*span) - rows["from_m"].clip(*span) for span in extent), 0 * rows["area"])
    return float((rows["area"] * inside_m / (rows["to_m"] - rows["from_m"])).sum())


def _holes(rows: pd.DataFrame, since_s: float, until_s: float) -> list[Span]:
    ordered = rows.sort_values("start")
    reached_s = np.maximum.accumulate(np.append(since_s, ordered["end"]))
    next_s = np.append(ordered["start"], until_s)
    return [(float(reached_s[k]), float(next_s[k])) for k in np.flatnonzero(next_s - reached_s >= SLIGHT_S)]


def _joined(lost: pd.DataFrame) -> Iterator[Outage]:
    """Rows that follow one another in one place are one outage, whose edges have moved."""
    going_on: list[Outage] = []
    for row in lost.sort_values("start").itertuples():
        yield from (one for one in going_on if row.start - one.end_s > SLIGHT_S)
        going_on = [one for one in going_on if row.start - one.end_s <= SLIGHT_S]
        stand_in = row.watched_from if isinstance(row.watched_from, str) else None
        outage = Outage(row.state, row.start, row.end, (row.from_m, row.to_m), row.area, row.detail, stand_in)
        for earlier in list(going_on):
            is_alike = (earlier.state, bool(earlier.watched_from)) == (outage.state, bool(stand_in))
            if is_alike and overlap_m(earlier.span, outage.span) >= 0:
                going_on.remove(earlier)
                (span,) = merged([earlier.span, outage.span])
                start_s = min(earlier.start_s, outage.start_s)
                end_s = max(earlier.end_s, outage.end_s)
                outage = replace(outage, span=span, start_s=start_s, end_s=end_s, area=outage.area + earlier.area)
        going_on.append(outage)
    yield from going_on


def _uncorrected_areas(edges: np.ndarray) -> np.ndarray:
    """The area of each row of `edges[row, EDGES]` that no later row lies over."""
    areas = (edges[:, 1] - edges[:, 0]) * (edges[:, 3] - edges[:, 2])
    corrections = defaultdict(list)
    for earlier, later in _overlapping(edges, np.argsort(edges[:, 0], kind="stable")):
        corrections[earlier].append(later)
    for row, later in corrections.items():
        start_s, end_s, from_m, to_m = edges[row].tolist()
        over = edges[later]
        places_m = np.unique([from_m, to_m, *over[:, 2:].clip(from_m, to_m).ravel()])
        areas[row] = 0
        for low_m, high_m in pairwise(places_m):
            times_s = over[(over[:, 2] <= low_m) & (over[:, 3] >= high_m), :2].tolist()
            left_s = sum(last_s - first_s for first_s, last_s in without([(start_s, end_s)], map(tuple, times_s)))
            areas[row] += (high_m - low_m) * left_s
    return areas


@njit(cache=True)
def _overlapping(edges: np.ndarray, by_start: np.ndarray) -> list[tuple[int, int]]:
    """Each pair of rows that share some fibre for some time, the one that was written first in front."""
    pairs = []
    lasting = np.empty(len(edges), np.int64)
    count = 0
    for row in by_start:
        kept = 0
        for other in lasting[:count]:
            if edges[other, 1] > edges[row, 0]:
                lasting[kept] = other
                kept += 1
                if edges[other, 2] < edges[row, 3] and edges[row, 2] < edges[other, 3]:
                    pairs.append((min(row, other), max(row, other)))
        lasting[kept] = row
        count = kept + 1
    return pairs

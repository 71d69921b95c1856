"""What can be said of a stretch of fibre: that it is examined, or why it is not."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

Span = tuple[float, float]  # from and to, in metres along the fibre


class Reason(StrEnum):
    """Where several hold, the first in this order is the one that counts, as it is the most specific."""

    IGNORED = "ignored"
    NO_DATA = "no_data"
    CUT = "cut"
    ACCEPTED = "accepted"
    CHANGED = "changed"
    IMPLAUSIBLE = "implausible"
    DEAD = "dead"
    STALE = "stale"
    DISORDERED = "disordered"
    NOISY = "noisy"  # deaf, and accepted as such
    DEAF = "deaf"
    MASKED = "masked"
    WARMING_UP = "warming_up"
    EXAMINED = "examined"
    AWAITED = "awaited"
    ABSENT = "absent"


HEARD = {Reason.EXAMINED, Reason.WARMING_UP, Reason.MASKED, Reason.NOISY}  # as well as anyone has asked


@dataclass(frozen=True)
class Finding:
    """`reason` has held from `from_m` to `to_m` since the POSIX time `since_s`."""

    reason: Reason
    from_m: float
    to_m: float
    since_s: float
    detail: str = ""

    @property
    def span(self) -> Span:
        return self.from_m, self.to_m


def runs_of(mask: np.ndarray) -> list[list[int]]:
    """The first index and the stop of each run of true values."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist()


def merged(spans: Iterable[Span]) -> list[Span]:
    """The same metres, in order and with no overlap."""
    whole: list[Span] = []
    for from_m, to_m in sorted(spans):
        if whole and from_m <= whole[-1][1]:
            whole[-1] = (whole[-1][0], max(to_m, whole[-1][1]))
        else:
            whole.append((from_m, to_m))
    return whole


def without(spans: Iterable[Span], holes: Iterable[Span]) -> list[Span]:
    """The parts of `spans` that lie in none of the `holes`."""
    left: list[Span] = []
    ordered = merged(holes)
    for from_m, to_m in spans:
        for hole_from_m, hole_to_m in ordered:
            if from_m < hole_from_m < to_m:
                left.append((from_m, hole_from_m))
            if hole_from_m < to_m:
                from_m = max(from_m, hole_to_m)
        if from_m < to_m:
            left.append((from_m, to_m))
    return left


def overlap_m(one: Span, other: Span) -> float:
    """Below 0, it is the distance between them."""
    return min(one[1], other[1]) - max(one[0], other[0])

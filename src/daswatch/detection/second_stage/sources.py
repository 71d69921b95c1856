"""The sources that one track's fixes are of, and which of them its offset speaks for.

Where there are two, an operator must hear of the nearer. So a nearer one is soon believed, and a further one late.
"""

from __future__ import annotations

import numpy as np

from daswatch.detection.second_stage import offsets
from daswatch.detection.second_stage.locating import Fix

SAME_PLACE_M = 8.0  # along the fibre; plant moves less than this between two snippets
MEMORY_S = 30.0  # a source that is still at work has had another fix by then, even beside a louder one
# One fix in a thousand of a far source says plainly that it is this near, so one such fix is trusted. Others need a
# second: what remains of a far source seems as near in one fix of a hundred, and a passing lorry gives a far one.
NEAR_M = 6.0
LESSER_TRUST = 0.5

# `fixed_s` is the time of its last fix, and `belief` is the chance of each [response, offset].
# It is known to be there once its fixes have earned a `trust` of 1.
SOURCE = np.dtype(
    [
        *((name, np.float64) for name in ("place_m", "offset_m", "fixed_s", "trust")),
        ("belief", np.float64, offsets.NO_BELIEF.shape),
    ]
)
UNKNOWN = np.array((np.nan, np.nan, -np.inf, 0, offsets.NO_BELIEF), SOURCE)[()]


def may_be_of(source: np.void, fix: Fix) -> bool:
    has_jumped = abs(fix.origin.place_m - source["place_m"]) > SAME_PLACE_M
    return not has_jumped and not offsets.are_of_two_sources(offsets.of_one_fix(fix.likelihood), source["offset_m"])


def update(source: np.void, fix: Fix, now_s: float) -> None:
    elapsed_s = now_s - source["fixed_s"] if source["trust"] else 0.0
    source["belief"] = offsets.updated(source["belief"], elapsed_s, fix.likelihood)
    source["offset_m"] = offsets.offset_m(source["belief"], source["offset_m"])
    source["place_m"] = fix.origin.place_m
    source["fixed_s"] = now_s
    is_plainly_near = fix.origin.offset_m <= NEAR_M and not fix.is_of_remainder
    source["trust"] += 1 if is_plainly_near else LESSER_TRUST


def prevails(rival: np.void, source: np.void) -> bool:
    """Whether a track should follow the rival that has just had a fix, in place of its source."""
    if rival["fixed_s"] - source["fixed_s"] > MEMORY_S:
        return True
    if source["trust"] < 1:
        return rival["trust"] >= 1 or rival["offset_m"] < source["offset_m"]
    return rival["trust"] >= 1 and not rival["offset_m"] >= source["offset_m"]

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
FOLLOWED, RIVAL = range(2)


def unknown() -> np.ndarray:
    """A track's two sources before its first fix: the one that it follows, and a rival."""
    return np.array([(np.nan, np.nan, -np.inf, 0, offsets.NO_BELIEF)] * 2, SOURCE)


def take(sources: np.ndarray, fix: Fix, now_s: float) -> bool:
    """Give a fix to the source that it is of. True if that is, or has now become, the one that is followed."""
    if _may_be_of(sources[FOLLOWED], fix):
        _update(sources[FOLLOWED], fix, now_s)
        return True
    if not _may_be_of(sources[RIVAL], fix) or now_s - sources[RIVAL]["fixed_s"] > MEMORY_S:
        sources[RIVAL] = unknown()[RIVAL]
    _update(sources[RIVAL], fix, now_s)
    if not _prevails(sources[RIVAL], sources[FOLLOWED]):
        return False
    sources[:] = sources[[RIVAL, FOLLOWED]]
    return True


def _may_be_of(source: np.void, fix: Fix) -> bool:
    has_jumped = abs(fix.origin.place_m - source["place_m"]) > SAME_PLACE_M
    return not has_jumped and not offsets.are_of_two_sources(offsets.of_one_fix(fix.likelihood), source["offset_m"])


def _update(source: np.void, fix: Fix, now_s: float) -> None:
    elapsed_s = now_s - source["fixed_s"] if source["trust"] else 0.0
    source["belief"] = offsets.updated(source["belief"], elapsed_s, fix.likelihood)
    source["offset_m"] = offsets.offset_m(source["belief"], source["offset_m"])
    source["place_m"] = fix.origin.place_m
    source["fixed_s"] = now_s
    is_plainly_near = fix.origin.offset_m <= NEAR_M and not fix.is_doubtful
    source["trust"] += 1 if is_plainly_near else LESSER_TRUST


def _prevails(rival: np.void, followed: np.void) -> bool:
    """An offset that is not known counts as the nearer, as it does for a corridor."""
    if rival["fixed_s"] - followed["fixed_s"] > MEMORY_S:
        return True
    if followed["trust"] < 1:
        return rival["trust"] >= 1 or rival["offset_m"] < followed["offset_m"]
    return rival["trust"] >= 1 and not rival["offset_m"] >= followed["offset_m"]

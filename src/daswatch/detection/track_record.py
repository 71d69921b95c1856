"""What is kept of a track.

What it has seen is kept as sums, which pass through three pots: FRESH until the evidence vouches for them, RECENT
until they agree with the track's name, and then SETTLED. So a stray peak in a pause cannot lengthen an event, and a
walker who starts to dig becomes two.
"""

import numpy as np
from numba import njit

TRACK = np.dtype(
    [
        (name, np.float64)
        for name in (
            *("place_m", "speed_m_s", "var_place", "covariance", "var_speed", "heard_s", "error_m"),  # the filter
            *("evidence", "start_s", "start_m", "end_s", "end_m", "hidden_s"),
            *("fresh_s", "fresh_m", "recent_s", "recent_m", "settled_s", "settled_m"),  # where the pots meet
            *("opened_s", "opened_m", "status"),
            *("held_until_s", "offset_m", "located_m", "located_s"),  # from the second stage
            "ready_s",  # when it last had the evidence to open, and was held for an opinion
            "is_doubted",  # 1 while its opinions say background
            "began_s",  # before `start_s`, if earlier strikes are known to be part of it
        )
    ]
)
KIND = np.dtype([(name, np.float64) for name in ("speed_m_s", "top_speed_m_s", "pause_s", "evidence_factor")])
TENTATIVE, OPEN, FINISHED, DROPPED = range(4)
# ADVICE counts the second stage's verdicts in SECONDS, and sums their log scores.
FRESH, RECENT, SETTLED, ADVICE, POTS = range(5)
# Sums over time, weighted by score. T counts from `start_s` and X from `start_m`. One sum for each class follows.
SECONDS, WEIGHT, T, X, TT, TX, XX, WIDTH, CLASSES = range(9)

STILL_M_S = 0.5  # a class that is usually slower than this stays in one place
FAST_M_S = 5.0  # and one that is faster is traffic
HOLD_S = 5.0  # an event that was vouched for this lately is going on, and has not paused
# A source is loudest this near its place, plus this share of its offset. What is further off is another source.
OWN_PLACE_M = 10.0
OWN_PLACE_SHARE = 0.9


@njit(cache=True)
def leading_class(sums: np.ndarray, first_pot: int, last_pot: int) -> int:
    best = 0
    most = 0.0
    for k in range(sums.shape[1] - CLASSES):
        mass = 0.0
        for pot in range(first_pot, last_pot + 1):
            mass += sums[pot, CLASSES + k]
        if mass > most:
            best = k
            most = mass
    return best


@njit(cache=True)
def pour(sums: np.ndarray, source: int, target: int) -> None:
    """Empty one pot into another, or away if `target` is -1."""
    for k in range(sums.shape[1]):
        if target >= 0:
            sums[target, k] += sums[source, k]
        sums[source, k] = 0

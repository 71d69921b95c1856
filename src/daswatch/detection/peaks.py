"""The places at which one step's scores peak."""

import numpy as np
from numba import njit

# The columns of an array of peaks. BEGAN_S is infinite unless the activity is known to be older than the peak.
# A share for each of the competing classes follows.
PLACE_M, SCORE, WIDTH_M, BEGAN_S, SHARES = range(5)

SURE = 0.995  # scores count as no surer than this
PEAK_M = 14.0  # a peak is the highest score within this distance
PEAK_SHARE = 1 / 3  # of the threshold: lower peaks are not followed
FOOT_SHARE = 0.3  # of a peak's score: only what stands above this places it
VALLEY_SHARE = 0.65  # of the lower of two tops: with no deeper valley between them, they are one hill
HILL_SHARE = 0.5  # of its top: a hill ends where it falls to this


@njit(cache=True)
def find_peaks(
    scores: np.ndarray, gate: int, members: np.ndarray, positions_m: np.ndarray, pitch_m: float, floor: float
) -> np.ndarray:
    """Peaks of `scores[place, gate]` over `floor`, as [peak, column], in order along the fibre."""
    places = len(scores)
    total = scores[:, gate]
    reach = max(1, round(PEAK_M / pitch_m))
    peaks = np.empty((places // (reach + 1) + 1, SHARES + len(members)))
    count = 0
    for top in range(places):
        if total[top] < floor or not _is_highest(total, top, reach):
            continue
        # The top of a peak is flat, so its centre of mass is the steadier position.
        weight = moment = area = 0.0
        for other in range(max(0, top - reach - 1), min(places, top + reach + 2)):
            excess = max(0.0, total[other] - FOOT_SHARE * total[top])
            weight += excess
            moment += excess * positions_m[other]
            area += total[other]
        peak = peaks[count]
        peak[PLACE_M] = moment / weight
        peak[SCORE] = min(total[top], SURE)
        peak[WIDTH_M] = area / total[top] * pitch_m
        peak[BEGAN_S] = np.inf
        named = 1e-30
        for member in members:
            named += scores[top, member]
        for k, member in enumerate(members):
            peak[SHARES + k] = scores[top, member] / named
        count += 1
    return peaks[:count]


@njit(cache=True)
def find_hills(total: np.ndarray, positions_m: np.ndarray, pitch_m: float, floor: float) -> np.ndarray:
    """As `find_peaks`, for one class whose sources can be long: a tram is one hill with many tops."""
    hills = np.empty((len(total) // 2 + 1, SHARES + 1))
    count = first = 0
    while first < len(total):
        if total[first] < floor:
            first += 1
            continue
        stop = _hill_end(total, first, floor)
        height = total[first:stop].max()
        weight = moment = area = 0.0
        for place in range(first, stop):
            excess = max(0.0, total[place] - HILL_SHARE * height)
            weight += excess
            moment += excess * positions_m[place]
            area += total[place]
        hill = hills[count]
        hill[PLACE_M] = moment / weight
        hill[SCORE] = min(height, SURE)
        hill[WIDTH_M] = area / height * pitch_m
        hill[BEGAN_S] = np.inf
        hill[SHARES] = 1
        count += 1
        first = stop
    return hills[:count]


@njit(cache=True)
def _hill_end(total: np.ndarray, first: int, floor: float) -> int:
    """The place after the hill that starts at `first`: where it falls under `floor`, or after its first deep valley."""
    height = total[first]
    valley = first  # the lowest place since the highest
    for place in range(first + 1, len(total)):
        if total[place] < floor:
            return place
        if total[valley] < VALLEY_SHARE * min(height, total[place]):
            return valley + 1
        if total[place] > height:
            height = total[place]
            valley = place
        elif total[place] < total[valley]:
            valley = place
    return len(total)


@njit(cache=True)
def weigh_peaks(peaks: np.ndarray, odds_factors: np.ndarray) -> None:
    """Multiply the odds of each peak's score by its classes' factors, each to the power of its share."""
    for peak in peaks:
        odds = peak[SCORE] / (1 - peak[SCORE])
        for k, factor in enumerate(odds_factors):
            odds *= factor ** peak[SHARES + k]
        peak[SCORE] = min(odds / (1 + odds), SURE)


@njit(cache=True)
def _is_highest(total: np.ndarray, top: int, reach: int) -> bool:
    """Of equal scores, the first is the highest."""
    for other in range(max(0, top - reach), min(len(total), top + reach + 1)):
        if total[other] > total[top] or (total[other] == total[top] and other < top):
            return False
    return True

"""How tracks move, and which peak each one takes. A track follows its peak with a constant-velocity Kalman filter."""

from typing import Any

import numpy as np
from numba import njit

from daswatch.detection.peaks import BEGAN_S, PLACE_M, SCORE, SHARES, WIDTH_M
from daswatch.detection.track_record import (
    CLASSES,
    DROPPED,
    FAST_M_S,
    FRESH,
    HOLD_S,
    OPEN,
    OWN_PLACE_M,
    OWN_PLACE_SHARE,
    SECONDS,
    SETTLED,
    STILL_M_S,
    TENTATIVE,
    WEIGHT,
    leading_class,
)

PEAK_ERROR_M = 4.0  # of a sure peak: a little over half a cell
HILL_ERROR = 0.2  # of the width of a vehicle's hill, whose middle is less sure
GATE_M = 20.0  # a track takes a peak this far from where it expects one
MAX_GATE_M = 55.0  # or, after a pause, at most this far
SPOT_M = 15.0  # blows that start again further off than this are other work
APART_M = 10.0  # two that are located this far apart are two machines
ALIKE_SHARE = 0.15  # a track that has paused leaves a peak with less than this to a track of its own
FAST_GATE_SIGMAS = 2.2  # takes 97 in 100 of a vehicle's own peaks
MISFIT_M = 10.0  # a peak of another class, or a track that is no event yet, counts as this much further away
LOST_S = 1.7  # a vehicle that has not been vouched for in this time is lost
SAME_SPEED = 0.3  # the share by which its speed may have changed when it is heard again
COAST_S = 8.0  # a class that usually stays in one place is not expected to have moved on for longer
AGILITY_HZ = 0.12  # the usual acceleration, as a share of the usual speed
MAX_M_S2 = 0.8  # traffic seldom keeps up a greater acceleration


@njit(cache=True)
def begin(track: np.record, sums: np.ndarray, place_m: float, time_s: float, kinds: np.ndarray) -> None:
    track.status = TENTATIVE
    track.place_m = track.start_m = place_m
    track.heard_s = track.began_s = track.start_s = track.end_s = track.hidden_s = time_s
    track.speed_m_s = track.covariance = track.evidence = track.is_doubted = 0
    track.held_until_s = track.located_s = track.ready_s = -np.inf
    track.offset_m = track.located_m = np.nan
    track.error_m = PEAK_ERROR_M
    track.var_place = (10 * PEAK_ERROR_M) ** 2  # so that its first peak places it
    track.var_speed = kinds["speed_m_s"].max() ** 2
    sums[:] = 0


@njit(cache=True)
def pace(track: np.record, sums: np.ndarray, kinds: np.ndarray) -> Any:
    """The class that a track moves as: its own once it is an event, and until then the fastest."""
    if track.status == OPEN:
        return kinds[leading_class(sums, FRESH, SETTLED)]
    return kinds[kinds["speed_m_s"].argmax()]


@njit(cache=True)
def _predict(track: np.record, time_s: float, kind: np.record) -> tuple[float, float, float, float]:
    """Position, and the filter's three variances, at `time_s`."""
    dt = time_s - track.heard_s
    jerk = 0.01 + min(AGILITY_HZ * kind.speed_m_s, MAX_M_S2) ** 2
    var_place = track.var_place + dt * (2 * track.covariance + dt * (track.var_speed + dt * jerk / 3))
    covariance = track.covariance + dt * (track.var_speed + dt * jerk / 2)
    speed_m_s = min(max(track.speed_m_s, -kind.top_speed_m_s), kind.top_speed_m_s)
    moving_s = min(dt, COAST_S) if kind.speed_m_s < STILL_M_S else dt
    return track.place_m + speed_m_s * moving_s, var_place, covariance, track.var_speed + dt * jerk


@njit(cache=True)
def hear(track: np.record, sums: np.ndarray, peak: np.ndarray, time_s: float, step_s: float, kind: np.record) -> None:
    """Correct the filter by a peak, and add the peak to what is fresh."""
    expected_m, var_place, covariance, var_speed = _predict(track, time_s, kind)
    track.error_m = max(PEAK_ERROR_M, HILL_ERROR * peak[WIDTH_M]) if kind.speed_m_s > FAST_M_S else PEAK_ERROR_M
    spread = var_place + track.error_m**2 / peak[SCORE] ** 2
    miss_m = peak[PLACE_M] - expected_m
    track.place_m = expected_m + var_place / spread * miss_m
    track.speed_m_s += covariance / spread * miss_m
    track.var_place = var_place * (1 - var_place / spread)
    track.covariance = covariance * (1 - var_place / spread)
    track.var_speed = var_speed - covariance**2 / spread
    track.heard_s = time_s
    if track.status == TENTATIVE and peak[BEGAN_S] < track.began_s:
        track.began_s = peak[BEGAN_S]
    if sums[FRESH, SECONDS] == 0:
        track.fresh_s = time_s
        track.fresh_m = peak[PLACE_M]
    weight = peak[SCORE] * step_s
    t = time_s - track.start_s
    x = peak[PLACE_M] - track.start_m
    sums[FRESH, SECONDS] += step_s
    for k, value in enumerate((1.0, t, x, t * t, t * x, x * x, peak[WIDTH_M])):
        sums[FRESH, WEIGHT + k] += weight * value
    for k in range(len(peak) - SHARES):
        sums[FRESH, CLASSES + k] += weight * peak[SHARES + k]


@njit(cache=True)
def _is_lost(track: np.record, time_s: float, kind: np.record) -> bool:
    """A vehicle that has not been heard lately takes no peaks, since they may be anyone's. It can only be rejoined."""
    return kind.speed_m_s > FAST_M_S and track.status == OPEN and time_s - track.end_s > LOST_S


@njit(cache=True)
def rejoin(tracks: np.ndarray, sums: np.ndarray, new: int, time_s: float, kinds: np.ndarray) -> int:
    """The track that goes on as `new`: a lost vehicle that should be there now at that speed, or else `new` itself."""
    found = tracks[new]
    for old in range(len(tracks)):
        lost = tracks[old]
        kind = pace(lost, sums[old], kinds)
        if not _is_lost(lost, time_s, kind):
            continue
        expected_m = _predict(lost, time_s, kind)[0]
        near_m = GATE_M + lost.error_m + SAME_SPEED * abs(expected_m - lost.place_m) / 2
        alike_m_s = SAME_SPEED * abs(lost.speed_m_s) + found.var_speed**0.5
        if abs(found.place_m - expected_m) <= near_m and abs(found.speed_m_s - lost.speed_m_s) <= alike_m_s:
            lost.place_m = found.place_m
            lost.speed_m_s = found.speed_m_s
            lost.var_place = found.var_place
            lost.covariance = found.covariance
            lost.var_speed = found.var_speed
            lost.heard_s = found.heard_s
            lost.error_m = found.error_m
            lost.evidence = found.evidence
            found.status = DROPPED
            return old
    return new


@njit(cache=True)
def _moves_otherwise(peak: np.ndarray, kind: np.record, kinds: np.ndarray) -> bool:
    """Whether a peak is surely of work in one place, for a class that moves; or the other way round."""
    alike = 0.0
    for k in range(len(kinds)):
        if (kinds[k].speed_m_s > STILL_M_S) == (kind.speed_m_s > STILL_M_S):
            alike += peak[SHARES + k]
    return alike < ALIKE_SHARE


@njit(cache=True)
def _is_elsewhere(track: np.record, peak_m: float) -> bool:
    """A source that has been located may drive away, but it does not jump to a neighbour such as a pump."""
    reach_m = max(GATE_M, OWN_PLACE_M + OWN_PLACE_SHARE * track.offset_m)
    is_leaving = abs(track.place_m - track.located_m) <= reach_m < abs(peak_m - track.located_m)
    return is_leaving and abs(peak_m - track.place_m) > APART_M


@njit(cache=True)
def match(
    tracks: np.ndarray, sums: np.ndarray, peaks: np.ndarray, time_s: float, kinds: np.ndarray, neutral: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each peak, the track that takes it or -1, and whether any track could have."""
    owner = np.full(len(peaks), -1)
    cost = np.full(len(peaks), np.inf)
    crowded = np.zeros(len(peaks), np.bool_)
    for i in range(len(tracks)):
        track = tracks[i]
        name = leading_class(sums[i], FRESH, SETTLED)
        kind = pace(track, sums[i], kinds)
        if track.status > OPEN or _is_lost(track, time_s, kind):
            continue
        expected_m, var_place, _, _ = _predict(track, time_s, kind)
        gate_m = min(GATE_M + min(var_place**0.5, kind.speed_m_s * (time_s - track.heard_s)), MAX_GATE_M)
        if kind.speed_m_s > FAST_M_S:  # traffic is dense, and a wide gate would hop from one vehicle to the next
            gate_m = min(FAST_GATE_SIGMAS * (var_place + track.error_m**2) ** 0.5, GATE_M + 2 * track.error_m)
        has_paused = track.status == OPEN and time_s - track.end_s > HOLD_S
        if has_paused and kind.top_speed_m_s < STILL_M_S:
            gate_m = SPOT_M
        best = -1
        least = np.inf
        for p in range(np.searchsorted(peaks[:, PLACE_M], expected_m - gate_m), len(peaks)):
            if peaks[p, PLACE_M] > expected_m + gate_m:
                break
            if has_paused and _moves_otherwise(peaks[p], kind, kinds):
                continue
            if _is_elsewhere(track, peaks[p, PLACE_M]):
                continue
            misfit = 1 - peaks[p, SHARES + name] + (track.status == TENTATIVE)
            price = abs(peaks[p, PLACE_M] - expected_m) + MISFIT_M * misfit
            crowded[p] = True
            if price < least:
                best = p
                least = price
        if best < 0:
            continue
        if peaks[best, SCORE] > neutral:
            track.hidden_s = time_s
        if least < cost[best]:
            owner[best] = i
            cost[best] = least
    return owner, crowded

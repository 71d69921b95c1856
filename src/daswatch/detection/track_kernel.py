"""One step of tracking: find the peaks of the scores, and hand each to the track that expects it.

A track follows its peak with a constant-velocity Kalman filter. What it has seen is kept as sums, which
pass through three pots: FRESH until the evidence vouches for them, RECENT until they agree with the
track's name, and then SETTLED. So a stray peak in a pause cannot lengthen an event, and a walker who
starts to dig becomes two.
"""

import numpy as np
from numba import njit

TRACK = np.dtype(
    [
        (name, np.float64)
        for name in (
            *("place_m", "speed_m_s", "var_place", "covariance", "var_speed", "heard_s"),  # the filter
            *("evidence", "start_s", "start_m", "end_s", "end_m", "hidden_s"),
            *("fresh_s", "fresh_m", "recent_s", "recent_m", "settled_s", "settled_m"),  # where the pots meet
            *("opened_s", "opened_m", "status"),
        )
    ]
)
TENTATIVE, OPEN, FINISHED, DROPPED = 0, 1, 2, 3
FRESH, RECENT, SETTLED = 0, 1, 2
ADVICE, POTS = 3, 4  # a fourth pot counts the second stage's verdicts in SECONDS, and sums their log scores
# Sums over time, weighted by score. T counts from `start_s` and X from `start_m`. One sum for each class follows.
SECONDS, WEIGHT, T, X, TT, TX, XX, WIDTH, CLASSES = range(9)

SURE = 0.995  # scores count as no surer than this
CLEAR, HASTE = 2.0, 2.0  # what is gained beyond CLEAR a second is added HASTE times more, so clear threats alarm soon
PEAK_M = 14.0  # a peak is the highest score within this distance
PEAK_SHARE = 1 / 3  # of the threshold: lower peaks are not followed
PEAK_ERROR_M = 4.0
GATE_M, MAX_GATE_M = 20.0, 55.0
LONG_S = 300.0  # an event that has lasted this long may pause for twice as long
STILL_M_S, FAST_M_S, MAX_M_S2 = 0.5, 5.0, 0.8
RESUME_SHARE = 0.6  # of the evidence, for an event that has paused to go on
RENAME_S = 12.0  # seconds of sure scores that make a name lasting, or a rival's lead decisive


@njit(cache=True)
def find_peaks(
    scores: np.ndarray, gate: int, members: np.ndarray, positions_m: np.ndarray, pitch_m: float, floor: float
) -> np.ndarray:
    """Peaks of `scores[place, gate]`, as [peak, (position, score, width, share of each member...)]."""
    places, total = len(scores), scores[:, gate]
    reach = max(1, round(PEAK_M / pitch_m))
    peaks, count = np.empty((places // (reach + 1) + 1, 3 + len(members))), 0
    for top in range(places):
        highest = total[top] >= floor
        for other in range(max(0, top - reach), min(places, top + reach + 1) if highest else 0):
            highest &= total[other] < total[top] or (total[other] == total[top] and other >= top)
        if not highest:
            continue
        # The top of a peak is flat, so its centre of mass is the steadier position.
        weight = moment = area = 0.0
        for other in range(max(0, top - reach - 1), min(places, top + reach + 2)):
            excess = max(0.0, total[other] - 0.3 * total[top])
            weight, moment, area = weight + excess, moment + excess * positions_m[other], area + total[other]
        peaks[count, 0], peaks[count, 1] = moment / weight, min(total[top], SURE)
        peaks[count, 2] = area / total[top] * pitch_m
        named = 1e-30
        for member in members:
            named += scores[top, member]
        for k, member in enumerate(members):
            peaks[count, 3 + k] = scores[top, member] / named
        count += 1
    return peaks[:count]


@njit(cache=True)
def leading_class(sums: np.ndarray, first_pot: int, last_pot: int) -> int:
    best, most = 0, 0.0
    for k in range(sums.shape[1] - CLASSES):
        mass = 0.0
        for pot in range(first_pot, last_pot + 1):
            mass += sums[pot, CLASSES + k]
        if mass > most:
            best, most = k, mass
    return best


@njit(cache=True)
def _pour(sums: np.ndarray, source: int, target: int) -> None:
    """Empty one pot into another, or away if `target` is -1."""
    for k in range(sums.shape[1]):
        if target >= 0:
            sums[target, k] += sums[source, k]
        sums[source, k] = 0


@njit(cache=True)
def _predict(track: np.record, time_s: float, usual_m_s: float) -> tuple[float, float, float, float]:
    """Position, and the filter's three variances, at `time_s`."""
    dt, jerk = time_s - track.heard_s, 0.01 + min(0.12 * usual_m_s, MAX_M_S2) ** 2
    var_place = track.var_place + dt * (2 * track.covariance + dt * (track.var_speed + dt * jerk / 3))
    covariance = track.covariance + dt * (track.var_speed + dt * jerk / 2)
    speed_m_s = min(max(track.speed_m_s, -3 * usual_m_s), 3 * usual_m_s)
    return track.place_m + speed_m_s * dt, var_place, covariance, track.var_speed + dt * jerk


@njit(cache=True)
def _hear(track: np.record, sums: np.ndarray, peak: np.ndarray, time_s: float, step_s: float, usual_m_s: float) -> None:
    expected_m, var_place, covariance, var_speed = _predict(track, time_s, usual_m_s)
    spread, miss_m = var_place + PEAK_ERROR_M**2 / peak[1] ** 2, peak[0] - expected_m
    track.place_m = expected_m + var_place / spread * miss_m
    track.speed_m_s += covariance / spread * miss_m
    track.var_place, track.covariance = (var_place * (1 - var_place / spread), covariance * (1 - var_place / spread))
    track.var_speed, track.heard_s = var_speed - covariance**2 / spread, time_s
    weight, t, x = peak[1] * step_s, time_s - track.start_s, peak[0] - track.start_m
    if sums[FRESH, SECONDS] == 0:
        track.fresh_s, track.fresh_m = time_s, peak[0]
    sums[FRESH, SECONDS] += step_s
    for k, value in enumerate((1.0, t, x, t * t, t * x, x * x, peak[2])):
        sums[FRESH, WEIGHT + k] += weight * value
    for k in range(len(peak) - 3):
        sums[FRESH, CLASSES + k] += weight * peak[3 + k]


@njit(cache=True)
def _vouch(track: np.record, sums: np.ndarray, time_s: float, speeds_m_s: np.ndarray) -> bool:
    """Extend the event to `time_s`. True if it has by now turned into an event of another class."""
    if track.status == TENTATIVE:
        track.status, track.opened_s, track.opened_m = OPEN, time_s, track.place_m
    track.end_s, track.end_m = time_s, track.place_m
    if sums[RECENT, SECONDS] == 0:
        track.recent_s, track.recent_m = track.fresh_s, track.fresh_m
    _pour(sums, FRESH, RECENT)
    name, rival = leading_class(sums, SETTLED, SETTLED), leading_class(sums, RECENT, RECENT)
    lead = sums[RECENT, CLASSES + rival] - sums[RECENT, CLASSES + name]
    if lead <= 0 or sums[SETTLED, CLASSES + name] < RENAME_S:
        _pour(sums, RECENT, SETTLED)
        track.settled_s, track.settled_m = time_s, track.place_m
        return False
    # Work in one place is easily misnamed for a while, so the longer it has lasted the more it takes to end it.
    settled = sums[SETTLED, CLASSES + name] if max(speeds_m_s[name], speeds_m_s[rival]) < STILL_M_S else 0.0
    if track.recent_s - track.settled_s > RENAME_S:  # after a pause
        return lead >= max(RENAME_S / 2, 0.15 * settled)
    return lead >= max(RENAME_S, 0.5 * settled)


@njit(cache=True)
def _split(tracks: np.ndarray, sums: np.ndarray, old: int, new: int) -> None:
    """Finish what is settled as one event, and go on with what is recent as another."""
    tracks[new] = tracks[old]
    before, after = tracks[old], tracks[new]
    before.status, before.end_s, before.end_m = FINISHED, before.settled_s, before.settled_m
    after.start_s, after.start_m = before.recent_s, before.recent_m
    after.opened_s, after.opened_m = after.settled_s, after.settled_m = after.end_s, after.end_m
    for k in range(sums.shape[2]):
        sums[new, FRESH, k], sums[new, RECENT, k], sums[new, SETTLED, k] = 0, 0, sums[old, RECENT, k]
        sums[new, ADVICE, k] = 0
    _pour(sums[old], RECENT, -1)
    s, dt, dx = sums[new, SETTLED], after.start_s - before.start_s, after.start_m - before.start_m
    s[TT] += dt * (dt * s[WEIGHT] - 2 * s[T])
    s[XX] += dx * (dx * s[WEIGHT] - 2 * s[X])
    s[TX] += dt * dx * s[WEIGHT] - dt * s[X] - dx * s[T]
    s[T] -= dt * s[WEIGHT]
    s[X] -= dx * s[WEIGHT]


@njit(cache=True)
def advance(
    tracks: np.ndarray,
    sums: np.ndarray,
    count: int,
    peaks: np.ndarray,
    time_s: float,
    step_s: float,
    speeds_m_s: np.ndarray,
    pauses_s: np.ndarray,
    neutral: float,
    positions_m: np.ndarray,
    needed_at: np.ndarray,
) -> tuple[int, int]:
    """Update `tracks[:count]`; return the new count, and how many have ended. There must be room to grow."""
    owner, cost = np.full(len(peaks), -1), np.full(len(peaks), np.inf)
    crowded, heard = np.zeros(len(peaks), np.bool_), np.full(count + len(peaks), -1)
    usual_m_s, first_new = np.full(count + len(peaks), speeds_m_s.max()), count
    for i in range(count):
        track, name = tracks[i], leading_class(sums[i], FRESH, SETTLED)
        if track.status == OPEN:
            usual_m_s[i] = speeds_m_s[name]
        # A pause does not run out while a louder neighbour hides the track, as a dig does a passing walker.
        pause_s = pauses_s[name] * (1 + min((track.end_s - track.start_s) / LONG_S, 1) ** 2)
        since_s = max(track.end_s, min(track.hidden_s, track.end_s + 2 * pause_s))
        if time_s - max(since_s, track.heard_s if track.evidence > 0 else since_s) > pause_s:
            track.status = FINISHED if track.status == OPEN else DROPPED
            continue
        expected_m, var_place, _, _ = _predict(track, time_s, usual_m_s[i])
        gate_m = min(GATE_M + min(var_place**0.5, usual_m_s[i] * (time_s - track.heard_s)), MAX_GATE_M)
        if usual_m_s[i] > FAST_M_S:  # traffic is dense, and a wide gate would hop from one vehicle to the next
            gate_m = min(2.2 * (var_place + PEAK_ERROR_M**2) ** 0.5, GATE_M)
        best, least = -1, np.inf
        for p in range(np.searchsorted(peaks[:, 0], expected_m - gate_m), len(peaks)):
            if peaks[p, 0] > expected_m + gate_m:
                break
            price = abs(peaks[p, 0] - expected_m) + 10 * (1 - peaks[p, 3 + name]) + 10 * (track.status == TENTATIVE)
            crowded[p] = True
            if price < least:
                best, least = p, price
        track.hidden_s = time_s if best >= 0 and peaks[best, 1] > neutral else track.hidden_s
        if best >= 0 and least < cost[best]:
            owner[best], cost[best] = i, least
    for p in range(len(peaks)):
        if owner[p] >= 0:
            heard[owner[p]] = p
        elif peaks[p, 1] > neutral and not crowded[p]:
            track = tracks[count]
            track.place_m = track.start_m = peaks[p, 0]
            track.heard_s = track.start_s = track.end_s = track.hidden_s = time_s
            track.speed_m_s = track.covariance = track.evidence = 0
            track.var_place, track.var_speed, track.status = (100 * PEAK_ERROR_M**2, usual_m_s[count] ** 2, TENTATIVE)
            for pot in range(POTS):
                _pour(sums[count], pot, -1)
            heard[count], count = p, count + 1
    ended = 0
    for i in range(count):
        track = tracks[i]
        if track.status <= OPEN:
            score = peaks[heard[i], 1] if heard[i] >= 0 else 0.0
            needed = needed_at[min(np.searchsorted(positions_m, track.place_m), len(needed_at) - 1)]
            gain = np.log((1 - neutral) / (1 - score))
            gain = (gain + HASTE * max(gain - CLEAR, 0.0)) * step_s
            track.evidence = min(max(track.evidence + gain, 0.0), needed)
            if heard[i] >= 0 and (track.evidence > 0 or i >= first_new):
                _hear(track, sums[i], peaks[heard[i]], time_s, step_s, usual_m_s[i])
            if track.evidence == 0:
                _pour(sums[i], FRESH, -1)
                track.status = OPEN if track.status == OPEN else DROPPED
            elif (
                gain > 0
                and track.evidence >= needed * (RESUME_SHARE if track.status == OPEN else 1)
                and _vouch(track, sums[i], time_s, speeds_m_s)
            ):
                _split(tracks, sums, i, count)
                count += 1
        ended += track.status > OPEN
    return count, ended

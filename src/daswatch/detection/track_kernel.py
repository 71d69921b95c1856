"""One step of tracking: hand each peak to the track that expects it, and weigh each track's evidence.

A track follows its peak with a constant-velocity Kalman filter. What it has seen is kept as sums, which
pass through three pots: FRESH until the evidence vouches for them, RECENT until they agree with the
track's name, and then SETTLED. So a stray peak in a pause cannot lengthen an event, and a walker who
starts to dig becomes two.
"""

from typing import Any

import numpy as np
from numba import njit

from daswatch.detection.peaks import BEGAN_S, PLACE_M, SCORE, SHARES, WIDTH_M
from daswatch.detection.suspect_places import REACH_M as SUSPECT_REACH_M

TRACK = np.dtype(
    [
        (name, np.float64)
        for name in (
            *("place_m", "speed_m_s", "var_place", "covariance", "var_speed", "heard_s", "error_m"),  # the filter
            *("evidence", "start_s", "start_m", "end_s", "end_m", "hidden_s"),
            *("fresh_s", "fresh_m", "recent_s", "recent_m", "settled_s", "settled_m"),  # where the pots meet
            *("opened_s", "opened_m", "status"),
            *("held_until_s", "offset_m", "located_m", "located_s"),  # from the second stage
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

CLEAR = 2.0  # evidence a second
HASTE = 2.0  # what is gained beyond CLEAR is added this many times more, so clear threats alarm soon
PEAK_ERROR_M = 4.0  # of a sure peak: a little over half a cell
HILL_ERROR = 0.2  # of the width of a vehicle's hill, whose middle is less sure
GATE_M = 20.0  # a track takes a peak this far from where it expects one
MAX_GATE_M = 55.0  # or, after a pause, at most this far
SPOT_M = 15.0  # blows that start again further off than this are other work
FLANKS_M = 50.0  # one machine shakes more fibre than this, so levels alone cannot tell two so close apart
APART_M = 10.0  # two that are located this far apart are two machines
# A source is loudest this near its place, plus this share of its offset. What is further off is another source.
OWN_PLACE_M = 10.0
OWN_PLACE_SHARE = 0.9
ALIKE_SHARE = 0.15  # a track that has paused leaves a peak with less than this to a track of its own
FAST_GATE_SIGMAS = 2.2
MISFIT_M = 10.0  # a peak of another class, or a track that is no event yet, counts as this much further away
LONG_S = 300.0  # an event that has lasted this long may pause for twice as long
STILL_M_S = 0.5  # a class that is usually slower than this stays in one place
FAST_M_S = 5.0  # and one that is faster is traffic
LOST_S = 1.7  # a vehicle that has not been vouched for in this time is lost
SAME_SPEED = 0.3  # the share by which its speed may have changed when it is heard again
COAST_S = 8.0  # a class that usually stays in one place is not expected to have moved on for longer
AGILITY_HZ = 0.12  # the usual acceleration, as a share of the usual speed
MAX_M_S2 = 0.8
FIRST_OPINION_S = 13.0  # a candidate has had one by now, unless the second stage is swamped
HOLD_S = 5.0  # an event that was vouched for this lately is going on, and has not paused
RESUME_SHARE = 0.6  # of the evidence, for an event that has paused to go on
RENAME_S = 12.0  # seconds of sure scores that make a name lasting, or a rival's lead decisive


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
def _evidence_factor(sums: np.ndarray, kinds: np.ndarray) -> float:
    """The geometric mean of the classes' factors, by their shares of what a track has heard."""
    total = logs = 0.0
    for k in range(len(kinds)):
        mass = sums[FRESH, CLASSES + k] + sums[RECENT, CLASSES + k] + sums[SETTLED, CLASSES + k]
        total += mass
        logs += mass * np.log(kinds[k].evidence_factor)
    return np.exp(logs / total) if total > 0 else 1.0


@njit(cache=True)
def _pour(sums: np.ndarray, source: int, target: int) -> None:
    """Empty one pot into another, or away if `target` is -1."""
    for k in range(sums.shape[1]):
        if target >= 0:
            sums[target, k] += sums[source, k]
        sums[source, k] = 0


@njit(cache=True)
def _pace(track: np.record, sums: np.ndarray, kinds: np.ndarray) -> Any:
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
def _hear(track: np.record, sums: np.ndarray, peak: np.ndarray, time_s: float, step_s: float, kind: np.record) -> None:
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
def _vouch(track: np.record, sums: np.ndarray, time_s: float, kinds: np.ndarray) -> bool:
    """Extend the event to `time_s`. True if it has by now turned into an event of another class."""
    if track.status == TENTATIVE:
        track.status = OPEN
        track.opened_s = time_s
        track.opened_m = track.place_m
    track.end_s = time_s
    track.end_m = track.place_m
    if sums[RECENT, SECONDS] == 0:
        track.recent_s = track.fresh_s
        track.recent_m = track.fresh_m
    _pour(sums, FRESH, RECENT)
    name = leading_class(sums, SETTLED, SETTLED)
    rival = leading_class(sums, RECENT, RECENT)
    lead_s = sums[RECENT, CLASSES + rival] - sums[RECENT, CLASSES + name]
    if lead_s <= 0 or sums[SETTLED, CLASSES + name] < RENAME_S:
        _pour(sums, RECENT, SETTLED)
        track.settled_s = time_s
        track.settled_m = track.place_m
        return False
    # Work in one place is easily misnamed for a while, so the longer it has lasted the more it takes to end it.
    in_one_place = max(kinds[name].speed_m_s, kinds[rival].speed_m_s) < STILL_M_S
    settled_s = sums[SETTLED, CLASSES + name] if in_one_place else 0.0
    after_a_pause = track.recent_s - track.settled_s > RENAME_S
    if after_a_pause:
        return lead_s >= max(RENAME_S / 2, 0.15 * settled_s)
    return lead_s >= max(RENAME_S, 0.5 * settled_s)


@njit(cache=True)
def _split(tracks: np.ndarray, sums: np.ndarray, old: int, new: int) -> None:
    """Finish what is settled as one event, and go on with what is recent as another."""
    tracks[new] = tracks[old]
    before = tracks[old]
    after = tracks[new]
    before.status = FINISHED
    before.end_s = before.settled_s
    before.end_m = before.settled_m
    after.start_s = before.recent_s
    after.start_m = before.recent_m
    after.began_s = after.start_s
    after.opened_s = after.end_s
    after.opened_m = after.end_m
    after.settled_s = after.end_s
    after.settled_m = after.end_m
    sums[new] = 0
    sums[new, SETTLED] = sums[old, RECENT]
    _pour(sums[old], RECENT, -1)
    # The moments move to the new start.
    moved = sums[new, SETTLED]
    dt = after.start_s - before.start_s
    dx = after.start_m - before.start_m
    moved[TT] += dt * (dt * moved[WEIGHT] - 2 * moved[T])
    moved[XX] += dx * (dx * moved[WEIGHT] - 2 * moved[X])
    moved[TX] += dt * dx * moved[WEIGHT] - dt * moved[X] - dx * moved[T]
    moved[T] -= dt * moved[WEIGHT]
    moved[X] -= dx * moved[WEIGHT]


@njit(cache=True)
def _has_lapsed(track: np.record, time_s: float, kind: np.record) -> bool:
    """A pause does not run out while a louder neighbour hides the track, as a dig does a passing walker."""
    pause_s = kind.pause_s * (1 + min((track.end_s - track.start_s) / LONG_S, 1) ** 2)
    since_s = max(track.end_s, min(track.hidden_s, track.end_s + 2 * pause_s))
    if track.evidence > 0:
        since_s = max(since_s, track.heard_s)
    return time_s - since_s > pause_s


@njit(cache=True)
def _is_lost(track: np.record, time_s: float, kind: np.record) -> bool:
    """A vehicle that has not been heard lately takes no peaks, since they may be anyone's. It can only be rejoined."""
    return kind.speed_m_s > FAST_M_S and track.status == OPEN and time_s - track.end_s > LOST_S


@njit(cache=True)
def _rejoin(tracks: np.ndarray, sums: np.ndarray, new: int, time_s: float, kinds: np.ndarray) -> int:
    """The track that goes on as `new`: a lost vehicle that should be there now at that speed, or else `new` itself."""
    found = tracks[new]
    for old in range(len(tracks)):
        lost = tracks[old]
        kind = _pace(lost, sums[old], kinds)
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
def _is_a_flank(tracks: np.ndarray, sums: np.ndarray, new: int, time_s: float, kinds: np.ndarray) -> bool:
    """A fibre is deaf to what is square beside it, so a machine some way off is loudest on both sides of its place.

    The second hump stays a candidate, and becomes an event if the second stage finds a source of its own there.
    """
    name = leading_class(sums[new], FRESH, SETTLED)
    if not kinds[name].speed_m_s < STILL_M_S < kinds[name].top_speed_m_s:
        return False
    for other in range(len(tracks)):
        track = tracks[other]
        is_beside = track.status == OPEN and abs(track.place_m - tracks[new].place_m) <= FLANKS_M
        if (
            is_beside
            and not abs(track.located_m - tracks[new].located_m) > APART_M
            and time_s - track.end_s <= kinds[name].pause_s
            and leading_class(sums[other], FRESH, SETTLED) == name
        ):
            return True
    return False


@njit(cache=True)
def _is_held(track: np.record, sums: np.ndarray, time_s: float, clear: float, suspect_m: np.ndarray) -> bool:
    """Whether a candidate waits for the second stage: it has been told to, or it is new in a suspect place."""
    if track.status != TENTATIVE or sums[FRESH, WEIGHT] >= clear * sums[FRESH, SECONDS]:
        return False
    is_new = sums[ADVICE, SECONDS] == 0 and time_s - track.start_s < FIRST_OPINION_S
    return time_s < track.held_until_s or (is_new and bool((np.abs(suspect_m - track.place_m) < SUSPECT_REACH_M).any()))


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
def _match(
    tracks: np.ndarray, sums: np.ndarray, peaks: np.ndarray, time_s: float, kinds: np.ndarray, neutral: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each peak, the track that takes it or -1, and whether any track could have. Ends the tracks that lapse."""
    owner = np.full(len(peaks), -1)
    cost = np.full(len(peaks), np.inf)
    crowded = np.zeros(len(peaks), np.bool_)
    for i in range(len(tracks)):
        track = tracks[i]
        name = leading_class(sums[i], FRESH, SETTLED)
        if _has_lapsed(track, time_s, kinds[name]):
            track.status = FINISHED if track.status == OPEN else DROPPED
            continue
        kind = _pace(track, sums[i], kinds)
        if _is_lost(track, time_s, kind):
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


@njit(cache=True)
def _begin(track: np.record, sums: np.ndarray, place_m: float, time_s: float, kinds: np.ndarray) -> None:
    track.status = TENTATIVE
    track.place_m = track.start_m = place_m
    track.heard_s = track.began_s = track.start_s = track.end_s = track.hidden_s = time_s
    track.speed_m_s = track.covariance = track.evidence = 0
    track.held_until_s = track.located_s = -np.inf
    track.offset_m = track.located_m = np.nan
    track.error_m = PEAK_ERROR_M
    track.var_place = (10 * PEAK_ERROR_M) ** 2  # so that its first peak places it
    track.var_speed = kinds["speed_m_s"].max() ** 2
    sums[:] = 0


@njit(cache=True)
def advance(
    tracks: np.ndarray,
    sums: np.ndarray,
    count: int,
    peaks: np.ndarray,
    time_s: float,
    step_s: float,
    kinds: np.ndarray,
    neutral: float,
    hold: float,
    clear: float,
    suspect_m: np.ndarray,
    positions_m: np.ndarray,
    needed_at: np.ndarray,
) -> tuple[int, int]:
    """Update `tracks[:count]`; return the new count, and how many have ended. There must be room to grow."""
    owner, crowded = _match(tracks[:count], sums, peaks, time_s, kinds, neutral)
    heard = np.full(count + len(peaks), -1)
    for p in range(len(peaks)):
        if owner[p] >= 0:
            heard[owner[p]] = p
        elif peaks[p, SCORE] > neutral and not crowded[p]:
            _begin(tracks[count], sums[count], peaks[p, PLACE_M], time_s, kinds)
            heard[count] = p
            count += 1
    ended = 0
    for i in range(count):
        track = tracks[i]
        if track.status <= OPEN:
            needed = needed_at[min(np.searchsorted(positions_m, track.place_m), len(needed_at) - 1)]
            score = peaks[heard[i], SCORE] if heard[i] >= 0 else 0.0
            going_on = track.status == OPEN and time_s - track.end_s <= HOLD_S
            gain = np.log((1 - (hold if going_on else neutral)) / (1 - score))
            gain += HASTE * max(gain - CLEAR, 0.0)
            track.evidence = max(track.evidence + gain * step_s, 0.0)
            if heard[i] >= 0 and track.evidence > 0:
                _hear(track, sums[i], peaks[heard[i]], time_s, step_s, _pace(track, sums[i], kinds))
            # A class that is slow to be believed is no slower to go on.
            factor = _evidence_factor(sums[i], kinds)
            needed *= min(factor, 1.0) if track.status == OPEN else factor
            track.evidence = min(track.evidence, needed)
            if track.status == OPEN:
                needed *= RESUME_SHARE
            if track.evidence == 0:
                _pour(sums[i], FRESH, -1)
                track.status = OPEN if track.status == OPEN else DROPPED
            elif gain > 0 and track.evidence >= needed and not _is_held(track, sums[i], time_s, clear, suspect_m):
                if track.status == TENTATIVE and _is_a_flank(tracks[:count], sums, i, time_s, kinds):
                    continue
                sure = _rejoin(tracks[:count], sums, i, time_s, kinds) if track.status == TENTATIVE else i
                if _vouch(tracks[sure], sums[sure], time_s, kinds):
                    _split(tracks, sums, sure, count)
                    count += 1
        ended += track.status > OPEN
    return count, ended

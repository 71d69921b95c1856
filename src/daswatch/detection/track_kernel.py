"""One step of tracking: weigh each track's evidence, and open, split and finish events."""

import numpy as np
from numba import njit

from daswatch.detection.peaks import PLACE_M, SCORE
from daswatch.detection.suspect_places import REACH_M as SUSPECT_REACH_M
from daswatch.detection.track_motion import APART_M, begin, hear, match, pace, rejoin
from daswatch.detection.track_record import (
    ADVICE,
    CLASSES,
    DROPPED,
    FINISHED,
    FRESH,
    HOLD_S,
    OPEN,
    RECENT,
    SECONDS,
    SETTLED,
    STILL_M_S,
    TENTATIVE,
    TT,
    TX,
    WEIGHT,
    XX,
    T,
    X,
    leading_class,
    pour,
)

CLEAR = 2.0  # evidence a second
HASTE = 2.0  # what is gained beyond CLEAR is added this many times more, so clear threats alarm soon
FLANKS_M = 50.0  # one machine shakes more fibre than this, so levels alone cannot tell two so close apart
FLANK_PAUSE_S = 10.0  # a hump that is heard while the other has been silent for longer is no longer its flank
LONG_S = 300.0  # an event that has lasted this long may pause for twice as long
FIRST_OPINION_S = 13.0  # a candidate has had one by now, unless the second stage is swamped
RESUME_SHARE = 0.6  # of the evidence, for an event that has paused to go on
RENAME_S = 12.0  # seconds of sure scores that make a name lasting, or a rival's lead decisive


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
    pour(sums, FRESH, RECENT)
    name = leading_class(sums, SETTLED, SETTLED)
    rival = leading_class(sums, RECENT, RECENT)
    lead_s = sums[RECENT, CLASSES + rival] - sums[RECENT, CLASSES + name]
    if lead_s <= 0 or sums[SETTLED, CLASSES + name] < RENAME_S:
        pour(sums, RECENT, SETTLED)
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
    pour(sums[old], RECENT, -1)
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
            and time_s - track.end_s <= FLANK_PAUSE_S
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
def _is_owed(track: np.record) -> bool:
    """Whether a candidate would be an event by now, but for its wait for an opinion."""
    return track.status == TENTATIVE and track.ready_s > -np.inf


@njit(cache=True)
def _open_late(tracks: np.ndarray, sums: np.ndarray, held: int, time_s: float, kinds: np.ndarray) -> None:
    """Open a candidate that has been kept waiting since it had the evidence, as an event that lasted until then."""
    track = tracks[held]
    ready_s = track.ready_s
    track.ready_s = -np.inf
    if not _is_a_flank(tracks, sums, held, ready_s, kinds):
        _vouch(track, sums[held], ready_s, kinds)
        track.opened_s = time_s


@njit(cache=True)
def finish_lapsed(tracks: np.ndarray, sums: np.ndarray, time_s: float, kinds: np.ndarray) -> None:
    """A candidate that waits for an opinion will now get none, so it counts as an event, unless it is a flank."""
    has_lapsed = np.zeros(len(tracks), np.bool_)
    for i in range(len(tracks)):
        has_lapsed[i] = _has_lapsed(tracks[i], time_s, kinds[leading_class(sums[i], FRESH, SETTLED)])
        if has_lapsed[i] and _is_owed(tracks[i]):
            _open_late(tracks, sums, i, tracks[i].heard_s, kinds)
    for i in range(len(tracks)):
        if has_lapsed[i]:
            tracks[i].status = FINISHED if tracks[i].status == OPEN else DROPPED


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
    finish_lapsed(tracks[:count], sums, time_s, kinds)
    owner, crowded = match(tracks[:count], sums, peaks, time_s, kinds, neutral)
    heard = np.full(count + len(peaks), -1)
    for p in range(len(peaks)):
        if owner[p] >= 0:
            heard[owner[p]] = p
        elif peaks[p, SCORE] > neutral and not crowded[p]:
            begin(tracks[count], sums[count], peaks[p, PLACE_M], time_s, kinds)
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
                hear(track, sums[i], peaks[heard[i]], time_s, step_s, pace(track, sums[i], kinds))
            # A class that is slow to be believed is no slower to go on.
            factor = _evidence_factor(sums[i], kinds)
            needed *= min(factor, 1.0) if track.status == OPEN else factor
            track.evidence = min(track.evidence, needed)
            if track.status == OPEN:
                needed *= RESUME_SHARE
            is_ready = gain > 0 and track.evidence >= needed
            is_owed = _is_owed(track)
            if (is_ready or is_owed) and _is_held(track, sums[i], time_s, clear, suspect_m):
                if is_ready and not track.is_doubted:
                    track.ready_s = time_s
            elif is_owed and not is_ready:
                _open_late(tracks[:count], sums, i, time_s, kinds)
            elif track.evidence == 0:
                pour(sums[i], FRESH, -1)
                track.status = OPEN if track.status == OPEN else DROPPED
            elif is_ready:
                if track.status == TENTATIVE and _is_a_flank(tracks[:count], sums, i, time_s, kinds):
                    track.ready_s = -np.inf
                    continue
                sure = rejoin(tracks[:count], sums, i, time_s, kinds) if track.status == TENTATIVE else i
                if _vouch(tracks[sure], sums[sure], time_s, kinds):
                    _split(tracks, sums, sure, count)
                    count += 1
        ended += track.status > OPEN
    return count, ended

"""The map of sensitivity: simulated threats, laid over a fibre's own recordings stretch by stretch."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import numpy as np

from daswatch.cover import noise
from daswatch.cover.findings import Span, merged
from daswatch.cover.hearing import LULL_SHARE
from daswatch.cover.probe import LOOK_S, TICK_S
from daswatch.errors import NotExaminedError
from daswatch.evaluation.lost_fibre import Loss
from daswatch.evaluation.overlay import LEAD_S, REACH_M, SPEEDS_M_S, TRIAL_S, Listener, Trial, is_found
from daswatch.evaluation.reference import Reference
from daswatch.io.reading import read_spans
from daswatch.io.recordings import Recording
from daswatch.types import Block, Label, Progress

SHORTEST_STRETCH_M = 50.0
MOST_STRETCHES = 100  # by default; each takes a few seconds
QUIET_LOOKS = 60
MOST_BYTES = 512 * 2**20  # of samples that are held at once
# The search for the weakest threat steps down after each that is found, and up after each that is not.
FIRST_STRENGTH_DB = 8.0
FIRST_STEP_DB = 8.0
LEAST_STEP_DB = 2.0
STRONGEST_DB = 60.0
CLEAR_OF_TRIALS_S = 30.0  # a real threat in the recording would be found in place of the simulated one


@dataclass(eq=False)
class StretchTests:
    """`at_reference` has each trial at the reference strength and whether it was found, and `searched` the others."""

    span: Span
    at_reference: list[tuple[Trial, bool]] = field(default_factory=list)
    searched: list[tuple[Trial, bool]] = field(default_factory=list)

    @property
    def next_strength_db(self) -> float:
        """The step halves whenever the search turns round."""
        strength_db = FIRST_STRENGTH_DB
        step_db = FIRST_STEP_DB
        outcomes = [was_found for _, was_found in self.searched]
        for k, was_found in enumerate(outcomes):
            if k and was_found != outcomes[k - 1]:
                step_db = max(step_db / 2, LEAST_STEP_DB)
            strength_db = min(strength_db + (-step_db if was_found else step_db), STRONGEST_DB)
        return strength_db

    @property
    def weakest_db(self) -> float | None:
        """Where the search has settled, at which half are found. None if it found nothing."""
        if not any(was_found for _, was_found in self.searched):
            return None
        later = self.searched[len(self.searched) // 3 :]
        return float(np.mean([*(trial.strength_db for trial, _ in later), self.next_strength_db]))


@dataclass(frozen=True)
class Episode:
    """`TRIAL_S` of a recording."""

    recording: Recording
    start: datetime

    @property
    def end(self) -> datetime:
        return self.start + timedelta(seconds=TRIAL_S)


def quiet_db(recordings: Sequence[Recording], unheard: Sequence[Span] = ()) -> float:
    """The quiet of a fibre as a whole, as the monitor has it: the noise of its median stretch in the lulls."""
    total_s = sum(recording.duration_s for recording in recordings)
    step_s = max(total_s / QUIET_LOOKS, min(LOOK_S, total_s / 20))
    layout = recordings[0].layout
    places_m = layout.positions_m[noise.sampled_channels(layout)].mean(axis=1)
    is_heard = np.searchsorted(np.ravel(merged(unheard)), places_m) % 2 == 0
    middles_db = []
    for recording in recordings:
        for time_s in np.arange(0, recording.duration_s - TICK_S, step_s):
            start = recording.start + timedelta(seconds=time_s)
            (tick,) = read_spans(recording, start, TICK_S, [(-math.inf, math.inf)])
            if tick and tick.duration_s > TICK_S / 2:
                middles_db.append(noise.of_the_fibre_db(noise.noise_db(tick)[:, is_heard]))
    if not np.isfinite(middles_db).any():
        raise NotExaminedError(f"{recordings[0].name}: its channels are cut off, left out, constant or not finite")
    return float(np.nanquantile(middles_db, LULL_SHARE))


def stretches_of(span: Span, length_m: float | None) -> list[StretchTests]:
    length_m = length_m or max(SHORTEST_STRETCH_M, (span[1] - span[0]) / MOST_STRETCHES)
    edges_m = np.linspace(*span, max(1, round((span[1] - span[0]) / length_m)) + 1).round(1).tolist()
    return [StretchTests((edges_m[k], edges_m[k + 1])) for k in range(len(edges_m) - 1)]


def plan_episodes(recordings: Sequence[Recording], staged: Sequence[Label], count: int) -> list[Episode]:
    """Spread evenly over the time that has no gap, and if there is any such, no staged threat."""
    margin = timedelta(seconds=CLEAR_OF_TRIALS_S)
    length = timedelta(seconds=TRIAL_S)
    step_s = max(2.0, sum(recording.duration_s for recording in recordings) / 2000)
    whole = []
    for recording in recordings:
        for time_s in np.arange(0, recording.duration_s - TRIAL_S + 1e-3, step_s):
            start = recording.start + timedelta(seconds=time_s)
            if not any(gap.start < start + length and gap.end > start for gap in recording.gaps):
                whole.append(Episode(recording, start))
    if not whole:
        raise NotExaminedError(f"{recordings[0].name}: a map of sensitivity needs {TRIAL_S:g} s or more with no gap")
    clear = [
        one
        for one in whole
        if not any(trial.start - margin < one.start + length and trial.end + margin > one.start for trial in staged)
    ]
    usable = clear or whole
    return [usable[int((k + 0.5) / count * len(usable))] for k in range(count)]


def try_stretches(
    stretches: Sequence[StretchTests],
    episodes: Sequence[Episode],
    reference: Reference,
    listener: Listener,
    losses: Sequence[Loss],
    seed: int,
    progress: Progress,
) -> None:
    """Give each stretch two trials in each episode: one at the reference strength, and one step of its search."""
    rng = np.random.default_rng([seed, 15])
    labels = list(SPEEDS_M_S)
    for number, episode in enumerate(episodes):
        # Each stretch is tried all along its length, and by each class all through the recordings.
        shares = (np.arange(len(stretches)) * 0.37 + (number + 0.5) * 0.618) % 1
        places_m = [
            one.span[0] + share * (one.span[1] - one.span[0]) for one, share in zip(stretches, shares, strict=True)
        ]
        for k, background in enumerate(_backgrounds(episode, places_m)):
            stretch = stretches[k]
            label = labels[(number + k) % len(labels)]
            period_s = (episode.start.timestamp() + LEAD_S, episode.end.timestamp())
            heard = None if any(loss.holds(places_m[k], *period_s) for loss in losses) else background
            strengths_db = (reference.strength_db(label, places_m[k]), stretch.next_strength_db)
            for strength_db, outcomes in zip(strengths_db, (stretch.at_reference, stretch.searched), strict=True):
                trial = Trial(label, places_m[k], strength_db, int(rng.integers(2**31)))
                outcomes.append((trial, bool(heard and is_found(trial, heard, reference.quiet_db, listener))))
            progress("Laying threats over the recordings", (number + (k + 1) / len(stretches)) / len(episodes))


def _backgrounds(episode: Episode, places_m: Sequence[float]) -> Iterator[Block | None]:
    layout = episode.recording.layout
    window_bytes = 4 * TRIAL_S * layout.rate_hz * 2 * REACH_M / layout.spacing_m
    at_once = max(1, int(MOST_BYTES // window_bytes))
    for first in range(0, len(places_m), at_once):
        spans = [(place_m - REACH_M, place_m + REACH_M) for place_m in places_m[first : first + at_once]]
        yield from read_spans(episode.recording, episode.start, TRIAL_S, spans)

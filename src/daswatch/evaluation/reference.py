"""The reference threat of a map of sensitivity: a fixed strength, or that of the trials staged on the site."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from daswatch.io.reading import read_spans
from daswatch.io.recordings import Recording
from daswatch.simulation.activities import usual_activity
from daswatch.simulation.threats import MEASURED_S, frame_rms, loudness
from daswatch.types import THREATS, Label

NEAR_M = 20.0  # of a trial's track lie the channels that hear it best
FAINTEST_DB = -10.0  # over the quiet; a trial that cannot be told from the noise counts as this
BEFORE_S = 15.0
NOISE_PEAKS = 2.5  # the loud frames of plain noise have this many times its median power


@dataclass(frozen=True)
class Measured:
    """A staged trial, and its strength on the fibre in dB over the quiet."""

    label: str
    place_m: float
    strength_db: float


@dataclass(frozen=True, eq=False)
class Reference:
    """Strengths count from `quiet_db`, which is over the samples' unit.

    `fixed_db` is for classes with no `trials`, unless the trials of other classes were fainter than that.
    """

    quiet_db: float
    fixed_db: float
    trials: Sequence[Measured] = ()

    def usual_db(self, label: str) -> float:
        own_db = [trial.strength_db for trial in self.trials if trial.label == label]
        if own_db or not self.trials:
            return float(np.median(own_db or [self.fixed_db]))
        return min(self.fixed_db, float(np.median([trial.strength_db for trial in self.trials])))

    def strength_db(self, label: str, place_m: float) -> float:
        """Where trials were fainter than is usual for their class, the cable is poorly coupled for every class."""
        if not self.trials:
            return self.fixed_db
        ordered = sorted(self.trials, key=lambda trial: trial.place_m)
        places_m = np.array([trial.place_m for trial in ordered])
        excess_db = np.array([trial.strength_db - self.usual_db(trial.label) for trial in ordered])
        local_db = [np.median(excess_db[np.abs(places_m - one_m) <= NEAR_M]) for one_m in places_m]
        return self.usual_db(label) + float(np.interp(place_m, places_m, local_db))


def measure(label: Label, recording: Recording, quiet_db: float) -> Measured | None:
    """As the simulator states strengths, less what was heard there just before. None if its samples are unusable."""
    lasting_s = min(label.duration_s, MEASURED_S)
    lead_s = min(BEFORE_S, (label.start - recording.start).total_seconds())
    ends_m = sorted((label.position_m, float(label.position_at(label.start.timestamp() + lasting_s))))
    start = label.start - timedelta(seconds=lead_s)
    (block,) = read_spans(recording, start, lead_s + lasting_s, [(ends_m[0] - NEAR_M, ends_m[1] + NEAR_M)])
    if block is None or label.label not in THREATS:
        return None
    samples = np.nan_to_num(block.samples.T.astype(float) - block.samples.T[:, :1])
    frames = frame_rms(samples, block.rate_hz) / 10 ** (quiet_db / 20)
    first = round(frames.shape[1] * lead_s / block.duration_s)
    if first >= frames.shape[1]:
        return None
    noise = np.median(frames[:, :first], axis=1, keepdims=True) if first else np.zeros((len(frames), 1))
    own = np.sqrt(np.maximum(frames[:, first:] ** 2 - NOISE_PEAKS * noise**2, 0))
    strength = max(loudness(own, usual_activity(label.label, 0).crest_db), 10 ** (FAINTEST_DB / 20))
    return Measured(label.label, sum(ends_m) / 2, float(20 * np.log10(strength)))

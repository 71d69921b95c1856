"""How well each stretch of a fibre can hear, estimated from its noise, and which stretches are deaf."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special

from daswatch.cover import noise
from daswatch.cover.findings import Span, merged, runs_of
from daswatch.cover.probe import LOOK_S
from daswatch.cover.tails import scatter, typical
from daswatch.types import Layout

REFERENCE_DB = 20.0  # over the fibre's quiet; a spade beside the cable on ordinary ground
KEPT_LOOKS = 45  # three minutes, which is longer than a train or a queue of lorries takes to pass
LULL_SHARE = 0.25  # of the time, the noise is under the level by which a stretch is judged deaf

# These were fitted to threats that were laid over simulated noise; benchmarks/sensitivity.py checks them.
BAND_WEIGHTS = np.array([0.2, 0.5, 0.3])
LOUDEST_WEIGHT = 0.25  # a loud tone hides more than its own band, so the mean power of the bands counts too
HALF_FOUND_DB = 5.0  # a threat this far over the weighted noise is found half the time
SPREAD_DB = 3.5  # of the logistic curve
MOST_FOUND = 0.97

DEAF_DB = 3.0  # with less margin than this, over a third of reference threats are missed even in the lulls
MOST_RUNS = 20  # of deaf fibre; more, as in a downpour, are joined across their shortest gaps
CLEARS_DB = 3.0  # a deaf stretch must get this much better, so that one near the line does not come and go
# The quiet follows day and night, but not noise that builds up within the hour.
QUIET_DB_PER_LOOK = 6 * LOOK_S / 3600
# A fibre that was first heard in a storm finds its quiet sooner. A street's traffic may pause for minutes, and by more.
MOST_NIGHTFALL_DB = 10.0
NIGHTFALL_LOOKS = 225  # a quarter of an hour
MOST_DAYBREAK_DB = 12.0  # over the quietest of the last days, which itself creeps up with the seasons
SEASON_DB_PER_LOOK = 2 * LOOK_S / 86400
SECOND_THOUGHTS_LOOKS = 900  # an hour; accepting again any sooner may be a slip
# A step of the interrogator's gain is sudden, and leaves the pattern and the spectrum of the noise as they were.
GAIN_LOOKS = 5
LEAST_GAIN_DB = 8.0  # a street falls quiet by smaller steps, and those of gain leave enough margin
SUDDEN_SHARE = 0.6
SAME_PATTERN_DB = 3.0
SAME_SPECTRUM_DB = 4.0


@dataclass(frozen=True)
class Deaf:
    """A run of stretches, with the excess noise of its worst, and the POSIX time since which it has been deaf."""

    span: Span
    excess_db: float
    since_s: float


class Hearing:
    """Levels are in dB over the samples' unit, and arrays are [stretch] unless they say otherwise.

    Attributes:
        looks_db: The weighted noise of the latest looks, [look, stretch].
        middles_db: For each look, the whole noise of the fibre's median stretch.
        tops_db: For each look, the noise at the top of the spectrum.
        lowest_db: The lowest quiet of the last days.
        quiet_db: The quiet of the fibre as a whole, from which strengths count.
        excess_db: About how far the noise of the lulls is over that quiet.
        accepted_m: The stretches, from and to, that a person has accepted as deaf for good.
        excused: Those that are accepted only until they hear again, and `excused_for` the looks since then.
    """

    STATE = (
        *("looks_db", "middles_db", "tops_db", "quiet_db", "lowest_db", "excess_db", "deaf", "since_s"),
        *("accepted_m", "excused", "excused_for", "since_gain", "hushed_for"),
    )

    def __init__(self, layout: Layout) -> None:
        self.edges = noise.stretch_edges(layout)
        self.edges_m = (layout.first_channel_m + (self.edges - 0.5) * layout.spacing_m).round(1)
        stretches = len(self.edges) - 1
        self.looks_db = np.zeros((0, stretches), np.float32)
        self.middles_db = np.zeros(0)
        self.tops_db = np.zeros(0)
        self.quiet_db = np.nan
        self.lowest_db = np.inf
        self.excess_db = np.zeros(stretches)
        self.deaf = np.zeros(stretches, bool)
        self.since_s = np.zeros(stretches)  # when each last became deaf
        self.accepted_m: list[list[float]] = []
        self.excused = np.zeros(stretches, bool)
        self.excused_for = 0
        self.since_gain = 0  # looks
        self.hushed_for = 0  # looks in which the fibre has been far under its quiet

    def inherit(self, other: Hearing, is_alike: bool) -> None:
        """Take over, place by place, from another layout. Its levels hold only if it `is_alike` in rate and spacing."""
        places = np.searchsorted(other.edges_m, self._middles_m) - 1
        places[places >= len(other.deaf)] = -1
        self.accepted_m = list(other.accepted_m)
        for name in ("deaf", "excused", "since_s", "excess_db"):
            setattr(self, name, np.where(places >= 0, getattr(other, name)[places], getattr(self, name)))
        if is_alike:
            self.looks_db = np.where(places >= 0, other.looks_db[:, places], np.float32(np.nan))
            for name in ("middles_db", "tops_db", "quiet_db", "lowest_db", "excused_for", "since_gain"):
                setattr(self, name, copy.copy(getattr(other, name)))

    @property
    def _middles_m(self) -> np.ndarray:
        return (self.edges_m[:-1] + self.edges_m[1:]) / 2

    @property
    def is_ready(self) -> bool:
        return len(self.looks_db) == KEPT_LOOKS and bool(np.isfinite(self.quiet_db))

    @property
    def accepted(self) -> np.ndarray:
        return self.excused | (np.searchsorted(np.ravel(self.accepted_m), self._middles_m) % 2 == 1)

    def push(self, noise_db: np.ndarray, heard: np.ndarray, now_s: float) -> None:
        """One look at `noise_db[band, stretch]`. Only the channels in the mask `heard` count."""
        is_heard = 2 * np.add.reduceat(heard.astype(np.int32), self.edges[:-1]) > np.diff(self.edges)
        noise_db = np.where(is_heard, noise_db, np.nan)
        mean_db = noise.total_db(noise_db) - 10 * np.log10(len(BAND_WEIGHTS))
        weighted_db = (1 - LOUDEST_WEIGHT) * BAND_WEIGHTS @ noise_db[noise.THREAT_BANDS] + LOUDEST_WEIGHT * mean_db
        self.looks_db = np.vstack([self.looks_db[1 - KEPT_LOOKS :], weighted_db], dtype=np.float32)
        self.middles_db = np.append(self.middles_db[1 - KEPT_LOOKS :], noise.of_the_fibre_db(noise_db))
        self.tops_db = np.append(self.tops_db[1 - KEPT_LOOKS :], typical(noise_db[noise.TOP_BAND]))
        self._follow_gain()
        if len(self.looks_db) < KEPT_LOOKS:
            return
        self._follow_quiet()
        needed_db = self._needed_db(LULL_SHARE)
        self.excess_db = needed_db - HALF_FOUND_DB + 10 * np.log10(len(BAND_WEIGHTS))
        margin_db = REFERENCE_DB - DEAF_DB - needed_db
        deaf = (margin_db < 0) | (self.deaf & (margin_db < CLEARS_DB))
        self.since_s[deaf & ~self.deaf] = now_s - (1 - LULL_SHARE) * KEPT_LOOKS * LOOK_S
        self.deaf = deaf
        self.excused &= deaf | np.isnan(margin_db)
        self.excused_for += 1

    def weakest_db(self) -> np.ndarray:
        """The strength at which half of all threats would be found; NaN where it is not known."""
        return self._needed_db(0.5) if self.is_ready else np.full(len(self.deaf), np.nan)

    def deaf_runs(self, is_accepted: bool) -> Iterator[Deaf]:
        own = self.deaf & (self.accepted == is_accepted) if self.deaf.any() else self.deaf
        if not own.any():
            return
        runs = np.array(runs_of(own))
        gaps = runs[1:, 0] - runs[:-1, 1]
        # Stretches that are one apart are deaf for one cause.
        widest_joined = max(1, np.sort(gaps)[-MOST_RUNS]) if len(gaps) >= MOST_RUNS else 1
        kept = np.flatnonzero(gaps > widest_joined) if not is_accepted else np.arange(len(gaps))
        for first, stop in zip(runs[[0, *(kept + 1)], 0], runs[[*kept, -1], 1], strict=True):
            span = (float(self.edges_m[first]), float(self.edges_m[stop]))
            since_s = float(self.since_s[first:stop][own[first:stop]].min())
            yield Deaf(span, float(np.nanmax(self.excess_db[first:stop])), round(since_s, 1))

    def accept(self) -> None:
        """What is deaf, or nearly so, is so for good; but most of a fibre, as in a downpour, only while that lasts.

        If that is accepted a second time, much later, its noise is the new quiet.
        """
        if not self.is_ready:
            return
        if self.excused.mean() > 0.5 and self.excused_for >= SECOND_THOUGHTS_LOOKS:
            self.quiet_db = self.lowest_db = float(noise.quantile(self.middles_db, LULL_SHARE))
            self.excused[:] = False
        elif self.deaf.mean() > 0.5:
            self.excused = self.deaf.copy()
            self.excused_for = 0
            return
        is_poor = REFERENCE_DB - DEAF_DB - self._needed_db(LULL_SHARE) < CLEARS_DB
        self.deaf &= is_poor
        for first, stop in runs_of(ndimage.binary_dilation(is_poor)):
            if self.deaf[first:stop].any():
                self.accepted_m.append([float(self.edges_m[first]), float(self.edges_m[stop])])
        self.accepted_m = [list(span) for span in merged((from_m, to_m) for from_m, to_m in self.accepted_m)]

    def _needed_db(self, share: float) -> np.ndarray:
        return noise.quantile(self.looks_db, share) - self.quiet_db + HALF_FOUND_DB

    def _follow_quiet(self) -> None:
        present_db = float(noise.quantile(self.middles_db, LULL_SHARE))
        if not np.isfinite(present_db):
            return
        if not np.isfinite(self.quiet_db):
            self.quiet_db = present_db
        rise_db = 0.0 if self.deaf.mean() > 0.5 else QUIET_DB_PER_LOOK  # or a deaf fibre would soon seem well again
        self.quiet_db += float(np.clip(present_db - self.quiet_db, -QUIET_DB_PER_LOOK, rise_db))
        is_hushed = self.quiet_db > present_db + MOST_NIGHTFALL_DB
        self.hushed_for = self.hushed_for + 1 if is_hushed else 0
        if self.hushed_for > NIGHTFALL_LOOKS:
            self.quiet_db = present_db + MOST_NIGHTFALL_DB
        self.lowest_db = min(self.lowest_db + SEASON_DB_PER_LOOK, self.quiet_db)
        self.quiet_db = min(self.quiet_db, self.lowest_db + MOST_DAYBREAK_DB)

    def _follow_gain(self) -> None:
        """If the gain has stepped in the middle of the latest looks, bring all before it to the new gain."""
        self.since_gain += 1
        if self.since_gain < GAIN_LOOKS or len(self.looks_db) < 2 * GAIN_LOOKS:
            return
        # The lulls on each side are compared, since traffic comes and goes.
        before_db = self.looks_db[-2 * GAIN_LOOKS : -GAIN_LOOKS].min(axis=0)
        change_db = self.looks_db[-GAIN_LOOKS:].min(axis=0) - before_db
        step_db = typical(change_db)
        jump_db = self.middles_db[-GAIN_LOOKS] - self.middles_db[-GAIN_LOOKS - 1]
        top_step_db = self.tops_db[-GAIN_LOOKS:].min() - self.tops_db[-2 * GAIN_LOOKS : -GAIN_LOOKS].min()
        is_sudden = abs(step_db) > LEAST_GAIN_DB and jump_db / step_db > SUDDEN_SHARE
        if is_sudden and scatter(change_db) < SAME_PATTERN_DB and abs(top_step_db - step_db) < SAME_SPECTRUM_DB:
            self.tops_db[:-GAIN_LOOKS] += step_db
            self.lowest_db += step_db
            self.looks_db[:-GAIN_LOOKS] += step_db
            self.middles_db[:-GAIN_LOOKS] += step_db
            self.quiet_db += step_db
            self.since_gain = 0


def chance_of(strength_db: np.ndarray | float, weakest_db: np.ndarray | float) -> np.ndarray:
    """Of finding a threat of some strength, where one of `weakest_db` is found half the time."""
    return MOST_FOUND * special.expit((strength_db - weakest_db) / SPREAD_DB)

"""From scores to events."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Collection, Sequence

import numpy as np

from daswatch.detection import track_kernel as kernel
from daswatch.detection.scoring import Scores
from daswatch.detection.track_kernel import (
    ADVICE,
    CLASSES,
    FINISHED,
    OPEN,
    POTS,
    RECENT,
    SECONDS,
    SETTLED,
    TRACK,
    WEIGHT,
)
from daswatch.features.grid import ROW_S
from daswatch.models.model import Model, Thresholds
from daswatch.types import BACKGROUND, Event, from_seconds

STILL_M = 8.0  # a track that gets no further than this is reported in one place
STRAIGHT_M = 6.0  # one that strays further from a straight line is reported by its two ends
TRAVEL_M_S, TRAVEL_VOTES = 0.3, 3.0  # a hammer does not walk: such a track costs the still classes this much log score
CANDIDATE_EVIDENCE = 0.5
MOST_VERDICTS, SURE_SHARE = 5, 0.9  # an open event with one class so far ahead needs only one verdict

# From and to, in metres, and how many times less evidence opens an event there.
Sensitivity = Sequence[tuple[float, float, float]]


class Tracker:
    """Follows events of a group of classes that compete for one name."""

    STATE = ("tracks", "sums", "count")

    def __init__(
        self,
        model: Model,
        members: Sequence[int],
        thresholds: Thresholds,
        positions_m: np.ndarray,
        extent_m: tuple[float, float],
        sensitivity: Sensitivity = (),
    ) -> None:
        self.members, self.thresholds, self.positions_m, self.extent_m = (
            np.array(members),
            thresholds,
            positions_m,
            extent_m,
        )
        self.gate = members[0] if len(members) == 1 else model.gate
        self.classes = [model.classes[member] for member in members]
        self.speeds_m_s = np.array([kind.speed_m_s for kind in self.classes], float)
        self.pauses_s = np.array([kind.pause_s for kind in self.classes], float)
        self.step_s, self.pitch_m = (model.network.step[0] * ROW_S, model.network.step[1] * model.features.cell_m)
        self.lag_s = model.network.lag * ROW_S
        factors = np.zeros(len(positions_m))
        for from_m, to_m, factor in sensitivity:  # where stretches overlap, the keenest wins
            inside = (positions_m >= from_m - self.pitch_m / 2) & (positions_m <= to_m + self.pitch_m / 2)
            factors[inside] = np.maximum(factors[inside], factor)
        self.needed = thresholds.evidence / np.where(factors > 0, factors, 1)
        self.advice = model.advice
        self.on_step: Callable[[float], None] | None = None
        self.tracks = np.zeros(16, TRACK)
        self.sums = np.zeros((16, POTS, CLASSES + len(members)))
        self.count = 0

    def push(self, scores: Scores) -> list[Event]:
        """The events that have ended."""
        events = []
        neutral = float(self.thresholds.score)
        places_m = self.positions_m if scores.positions_m is None else scores.positions_m
        for time_s, values in zip(scores.times_s, scores.values, strict=True):
            if self.on_step:
                self.on_step(time_s)
            peaks = kernel.find_peaks(
                values, self.gate, self.members, places_m, self.pitch_m, kernel.PEAK_SHARE * neutral
            )
            if not len(peaks) and not self.count:
                continue
            if len(self.tracks) < (room := 2 * self.count + len(peaks)):
                self.tracks = np.resize(self.tracks, 2 * room)
                self.sums = np.resize(self.sums, (2 * room, *self.sums.shape[1:]))
            self.count, ended = kernel.advance(
                self.tracks,
                self.sums,
                self.count,
                peaks,
                time_s,
                self.step_s,
                self.speeds_m_s,
                self.pauses_s,
                neutral,
                self.positions_m,
                self.needed,
            )
            if ended:
                events += self._events(FINISHED)
                alive = np.flatnonzero(self.tracks["status"][: self.count] <= OPEN)
                self.count = len(alive)
                self.tracks[: self.count], self.sums[: self.count] = self.tracks[alive], self.sums[alive]
        return events

    def flush(self) -> list[Event]:
        events, self.count = self.active, 0
        return events

    @property
    def active(self) -> list[Event]:
        return self._events(OPEN)

    def candidates(self) -> np.ndarray:
        """The tracks that a second opinion could help: those with fewest verdicts first, then by evidence."""
        tracks, verdicts = self.tracks[: self.count], self.sums[: self.count, ADVICE, SECONDS]
        named = self.sums[: self.count, :ADVICE, CLASSES:].sum(axis=1)
        sure = (tracks["status"] == OPEN) & (named.max(axis=1) > SURE_SHARE * named.sum(axis=1))
        most = np.where(sure, 1, MOST_VERDICTS)
        order = np.lexsort((-tracks["evidence"], verdicts))
        return tracks[order[((tracks["evidence"] >= CANDIDATE_EVIDENCE) & (verdicts < most))[order]]]

    def find(self, start_s: float, start_m: float) -> int | None:
        tracks = self.tracks[: self.count]
        same = np.flatnonzero((tracks["start_s"] == start_s) & (tracks["start_m"] == start_m))
        return int(same[0]) if len(same) else None

    def advise(self, index: int, scores: np.ndarray) -> None:
        """Take the second stage's scores for each class, and last for background.

        It may rename any event, but reject only a candidate: an alarm that has been raised is never taken back.
        """
        advice, logs = self.sums[index, ADVICE], np.log(scores + 1e-3)
        advice[SECONDS] += 1
        advice[WEIGHT] += logs[-1]
        advice[CLASSES:] += logs[:-1]
        if scores[-1] > self.advice.reject and self.tracks["status"][index] < OPEN:
            self.tracks["evidence"][index] = 0

    def _events(self, status: int) -> list[Event]:
        return [self._event(int(index)) for index in np.flatnonzero(self.tracks["status"][: self.count] == status)]

    def _event(self, index: int) -> Event:
        track = dict(zip(TRACK.names or (), self.tracks[index].item(), strict=True))
        seconds, weight, *sums = (self.sums[index, RECENT] + self.sums[index, SETTLED]).tolist()
        t, x, tt, tx, xx, width_m, *shares = (total / weight for total in sums)
        names, votes, second = [kind.name for kind in self.classes], np.log(np.add(shares, 1e-3)), {}
        if verdicts := (advice := self.sums[index, ADVICE])[SECONDS]:
            votes += self.advice.weight * advice[CLASSES:] / verdicts
            odds = np.exp(np.append(advice[CLASSES:], advice[WEIGHT]) / verdicts)
            second = dict(zip([*names, BACKGROUND], (odds / odds.sum()).round(3).tolist(), strict=True))
        duration_s = track["end_s"] - track["start_s"]
        speed_m_s = (tx - t * x) / (tt - t * t + 1e-3)
        if abs(speed_m_s) > max(TRAVEL_M_S, 2 * STILL_M / (duration_s + ROW_S)):
            votes -= TRAVEL_VOTES * (self.speeds_m_s < kernel.STILL_M_S)
        kind = self.classes[votes.argmax()]
        if abs(speed_m_s) * duration_s < STILL_M * (1 if kind.speed_m_s > 1 else 2):
            speed_m_s = 0
        stray_m = max(0, xx - x * x - speed_m_s * (tx - t * x)) ** 0.5
        ends_m = [track["start_m"] + x + speed_m_s * (when_s - t) for when_s in (0, duration_s)]
        if stray_m > STRAIGHT_M and speed_m_s:
            ends_m = [track["start_m"], track["end_m"]]
        first_m, last_m = (round(min(max(end_m, self.extent_m[0]), self.extent_m[1]), 1) for end_m in ends_m)
        origin = f"{self.members[0]} {track['opened_s']:.2f} {track['opened_m']:.0f}"
        return Event(
            label=kind.name,
            start=from_seconds(track["start_s"]),
            end=from_seconds(track["end_s"] + ROW_S),
            position_m=first_m,
            end_position_m=last_m,
            width_m=round(width_m + 3 * stray_m, 1),
            id=hashlib.blake2s(origin.encode(), digest_size=8).hexdigest(),
            opened=from_seconds(track["opened_s"] + self.lag_s),
            score=round(weight / seconds, 3),
            first_stage={name: round(share, 3) for name, share in zip(names, shares, strict=True)},
            second_stage=second,
        )


class EventFinder:
    """Threats are tracked together, since one may be mistaken for another; each harmless class on its own."""

    STATE = ("trackers",)

    def __init__(
        self, model: Model, positions_m: np.ndarray, extent_m: tuple[float, float], sensitivity: Sensitivity = ()
    ) -> None:
        threats = [k for k, kind in enumerate(model.classes) if kind.threat]
        groups = [(threats, model.threat_thresholds)] if threats else []
        groups += [([k], model.harmless_thresholds) for k, kind in enumerate(model.classes) if not kind.threat]
        self.trackers = [Tracker(model, *group, positions_m, extent_m, sensitivity) for group in groups]

    def push(self, scores: Scores) -> list[Event]:
        return [event for tracker in self.trackers for event in tracker.push(scores)]

    def flush(self) -> list[Event]:
        return [event for tracker in self.trackers for event in tracker.flush()]

    def active(self, names: Collection[str]) -> list[Event]:
        """Of the trackers that follow any of these classes."""
        trackers = [one for one in self.trackers if any(kind.name in names for kind in one.classes)]
        return [event for tracker in trackers for event in tracker.active]

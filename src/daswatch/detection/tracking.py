"""From scores to events."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from daswatch.detection.peaks import PEAK_SHARE, find_hills, find_peaks, weigh_peaks
from daswatch.detection.scoring import Scores
from daswatch.detection.strikes import StrikeCounter
from daswatch.detection.suspect_places import SuspectPlaces
from daswatch.detection.track_kernel import advance, finish_lapsed
from daswatch.detection.track_record import (
    ADVICE,
    CLASSES,
    FAST_M_S,
    FINISHED,
    KIND,
    OPEN,
    POTS,
    RECENT,
    SECONDS,
    SETTLED,
    STILL_M_S,
    TRACK,
    WEIGHT,
)
from daswatch.features.grid import ROW_S
from daswatch.models.model import Model, Thresholds
from daswatch.types import BACKGROUND, Event, from_seconds

STILL_M = 8.0  # a track that gets no further than this is reported in one place
STRAIGHT_M = 6.0  # one that strays further from a straight line is reported by its two ends
TRAVEL_M_S = 0.3  # a hammer does not walk
TRAVEL_VOTES = 3.0  # so a faster track costs the classes that cannot move this much log score
ROOTED_S = 16.0  # nor does a walker stay in one place for this long
ROOTED_M = 4.0
ROOTED_VOTES = 2.0  # so such a track costs the classes that usually move this much, which a sure name survives
SPRINT = 3.0  # a class can go this many times its usual speed
CANDIDATE_EVIDENCE = 0.5
MOST_VERDICTS = 5
SURE_SHARE = 0.9  # an open event with one class so far ahead needs only one verdict
LEAST_SCORE = 1e-3  # keeps the log of a score finite
LOCATED_M_S = 0.7  # a source that moves faster along the cable smears its wavefront within one snippet
LATELY_S = 10.0  # an event that has been silent for longer is not worth a snippet
FRESH_FIX_S = 45.0  # an event that has gone on for longer since it was located may be anywhere

# From and to, in metres, and how many times less evidence opens an event there.
Sensitivity = Sequence[tuple[float, float, float]]


@dataclass(frozen=True)
class Candidate:
    """A track that the second stage could help. `key` is when and where it started, and stays while `index` changes."""

    index: int
    key: tuple[float, float]
    place_m: float
    to_name: bool
    to_locate: bool


class Tracker:
    """Follows events of a group of classes that compete for one name."""

    STATE = ("tracks", "sums", "count", "counter", "suspects")

    def __init__(
        self,
        model: Model,
        members: Sequence[int],
        thresholds: Thresholds,
        positions_m: np.ndarray,
        extent_m: tuple[float, float],
        sensitivity: Sensitivity = (),
    ) -> None:
        """`members` are the group's places among the model's classes, and `extent_m` the ends of the fibre."""
        self.members = np.array(members)
        self.neutral = float(thresholds.score)
        self.hold = float(thresholds.hold or thresholds.score)
        self.positions_m = positions_m
        self.extent_m = extent_m
        self.gate = members[0] if len(members) == 1 else model.gate
        self.classes = [model.classes[member] for member in members]
        self.names = [kind.name for kind in self.classes]
        self.kinds = np.array(
            [
                (kind.speed_m_s, max(kind.top_speed_m_s, SPRINT * kind.speed_m_s), kind.pause_s, kind.evidence_factor)
                for kind in self.classes
            ],
            KIND,
        )
        self.odds_factors = np.array([kind.odds_factor for kind in self.classes], float)
        self.is_traffic = len(members) == 1 and self.classes[0].speed_m_s > FAST_M_S
        self.counter = None
        if model.strikes and model.strikes.label in self.names:
            self.counter = StrikeCounter(model.strikes, self.names.index(model.strikes.label), self.neutral)
        self.step_s = model.network.step[0] * ROW_S
        self.pitch_m = model.network.step[1] * model.features.cell_m
        self.lag_s = model.network.lag * ROW_S
        self.evidence = thresholds.evidence
        self.set_sensitivity(sensitivity)
        self.advice = model.advice
        self.on_step: Callable[[float], None] | None = None
        self.tracks = np.zeros(16, TRACK)
        self.sums = np.zeros((16, POTS, CLASSES + len(members)))
        self.count = 0
        self.suspects = SuspectPlaces()

    def set_sensitivity(self, sensitivity: Sensitivity) -> None:
        """Work out the evidence that is `needed` at each place. Where stretches overlap, the keenest wins."""
        factors = np.zeros(len(self.positions_m))
        for from_m, to_m, factor in sensitivity:
            inside = (self.positions_m >= from_m - self.pitch_m / 2) & (self.positions_m <= to_m + self.pitch_m / 2)
            factors[inside] = np.maximum(factors[inside], factor)
        self.needed = self.evidence / np.where(factors > 0, factors, 1)

    def push(self, scores: Scores) -> list[Event]:
        """The events that have ended."""
        events = []
        places_m = self.positions_m if scores.positions_m is None else scores.positions_m
        for time_s, values in zip(scores.times_s, scores.values, strict=True):
            if self.on_step:
                self.on_step(time_s)
            peaks = self._peaks(time_s, values, places_m)
            if not len(peaks) and not self.count:
                continue
            if len(self.tracks) < (room := 2 * self.count + len(peaks)):
                self.tracks = np.resize(self.tracks, 2 * room)
                self.sums = np.resize(self.sums, (2 * room, *self.sums.shape[1:]))
            self.count, ended = advance(
                self.tracks,
                self.sums,
                self.count,
                peaks,
                time_s,
                self.step_s,
                self.kinds,
                self.neutral,
                self.hold,
                self.advice.clear,
                self.suspects.places_m,
                self.positions_m,
                self.needed,
            )
            if ended:
                events += self._events(FINISHED)
                alive = np.flatnonzero(self.tracks["status"][: self.count] <= OPEN)
                self.count = len(alive)
                self.tracks[: self.count] = self.tracks[alive]
                self.sums[: self.count] = self.sums[alive]
        return events

    def _peaks(self, time_s: float, values: np.ndarray, places_m: np.ndarray) -> np.ndarray:
        floor = PEAK_SHARE * self.neutral
        if self.is_traffic:
            return find_hills(values[:, self.gate], places_m, self.pitch_m, floor)
        peaks = find_peaks(values, self.gate, self.members, places_m, self.pitch_m, floor)
        weigh_peaks(peaks, self.odds_factors)
        if not self.counter:
            return peaks
        last_output = values.shape[1] - 1
        strikes = find_peaks(values, last_output, self.members, places_m, self.pitch_m, self.counter.rule.score)
        return self.counter.step(time_s, strikes, peaks)

    def flush(self) -> list[Event]:
        finish_lapsed(self.tracks[: self.count], self.sums, np.inf, self.kinds)
        events = self._events(FINISHED)
        self.count = 0
        return events

    @property
    def active(self) -> list[Event]:
        return self._events(OPEN)

    def candidates(self, ahead_s: float, can_name: bool) -> list[Candidate]:
        """Those with most evidence first, each with the place where it is expected in `ahead_s`."""
        tracks = self.tracks[: self.count]
        sums = self.sums[: self.count]
        shares = sums[:, :ADVICE, CLASSES:].sum(axis=1)
        is_open = tracks["status"] == OPEN
        is_heard = tracks["evidence"] >= CANDIDATE_EVIDENCE
        is_sure = is_open & (shares.max(axis=1) > SURE_SHARE * shares.sum(axis=1))
        unsettled = sums[:, ADVICE, SECONDS] < np.where(is_sure, 1, MOST_VERDICTS)
        to_name = can_name & is_heard & (unsettled | (~is_open & (tracks["is_doubted"] > 0)))
        is_active = is_heard | (is_open & (tracks["heard_s"].max(initial=0) - tracks["end_s"] < LATELY_S))
        to_locate = is_active & (self.kinds["speed_m_s"][shares.argmax(axis=1)] < STILL_M_S)
        places_m = tracks["place_m"] + np.where(tracks["var_speed"] < 0.3, tracks["speed_m_s"] * ahead_s, 0)
        keys = tracks[["start_s", "start_m"]].tolist()
        return [
            Candidate(k, keys[k], float(places_m[k]), bool(to_name[k]), bool(to_locate[k]))
            for k in np.argsort(-tracks["evidence"], kind="stable").tolist()
            if to_name[k] or to_locate[k]
        ]

    def first_signs_m(self) -> list[float]:
        """The places of the tracks that are no event yet, by their evidence, and then those of lone strikes."""
        tracks = self.tracks[: self.count]
        tentative = tracks[tracks["status"] < OPEN]
        struck_m = self.counter.series["place_m"].tolist() if self.counter else []
        return tentative["place_m"][np.argsort(-tentative["evidence"])].tolist() + struck_m

    def indices(self) -> dict[tuple[float, float], int]:
        """Of each track, by its key."""
        return {key: k for k, key in enumerate(self.tracks[["start_s", "start_m"]][: self.count].tolist())}

    def heard_s(self, index: int) -> float:
        """When a track last had evidence enough to go on."""
        track = self.tracks[index]
        return float(track["end_s"] if track["status"] == OPEN else track["heard_s"])

    def await_opinion(self, index: int, until_s: float) -> None:
        """A snippet has been ordered. What is told by lasting can wait for its first, and what is doubted must wait."""
        sums = self.sums[index]
        lasts = self.kinds["evidence_factor"][sums[:ADVICE, CLASSES:].sum(axis=0).argmax()] > 1
        if (lasts and not sums[ADVICE, SECONDS]) or self.tracks["is_doubted"][index]:
            self.tracks["held_until_s"][index] = until_s - self.lag_s

    def advise(self, index: int, scores: np.ndarray | None) -> None:
        """Take the second stage's scores for each class, and last for background.

        It may rename any event, but reject only a candidate: an alarm that has been raised is never taken back.
        """
        self.tracks["held_until_s"][index] = -np.inf
        if scores is None:
            return
        advice = self.sums[index, ADVICE]
        logs = np.log(scores + LEAST_SCORE)
        advice[SECONDS] += 1
        advice[WEIGHT] += logs[-1]
        advice[CLASSES:] += logs[:-1]
        is_rejected = scores[-1] > self.advice.reject and self.tracks["status"][index] < OPEN
        if is_rejected:
            self.tracks["evidence"][index] = 0
        self.tracks["is_doubted"][index] = advice[WEIGHT] > advice[SECONDS] * np.log(self.advice.doubt + LEAST_SCORE)
        if is_rejected or self.tracks["is_doubted"][index]:
            self.tracks["ready_s"][index] = -np.inf

    def place(self, index: int, place_m: float, offset_m: float, time_s: float) -> None:
        """Take where the second stage has located a track. `offset_m` is NaN if it is unsure."""
        track = self.tracks[index]
        track["offset_m"] = offset_m
        track["located_m"] = place_m if np.isfinite(offset_m) else np.nan
        track["located_s"] = time_s

    def _events(self, status: int) -> list[Event]:
        return [self._event(int(index)) for index in np.flatnonzero(self.tracks["status"][: self.count] == status)]

    def _event(self, index: int) -> Event:
        track = dict(zip(TRACK.names or (), self.tracks[index].item(), strict=True))
        seconds, weight, *sums = (self.sums[index, RECENT] + self.sums[index, SETTLED]).tolist()
        t, x, tt, tx, xx, width_m, *shares = (total / weight for total in sums)
        votes = np.log(np.add(shares, LEAST_SCORE))
        second = {}
        advice = self.sums[index, ADVICE]
        if verdicts := advice[SECONDS]:
            votes += self.advice.weight * advice[CLASSES:] / verdicts
            odds = np.exp(np.append(advice[CLASSES:], advice[WEIGHT]) / verdicts)
            second = dict(zip([*self.names, BACKGROUND], (odds / odds.sum()).round(3).tolist(), strict=True))
        # The straight line through the peaks, by least squares.
        duration_s = track["end_s"] - track["start_s"]
        speed_m_s = (tx - t * x) / (tt - t * t + 1e-3)
        if abs(speed_m_s) > max(TRAVEL_M_S, 2 * STILL_M / (duration_s + ROW_S)):
            votes -= TRAVEL_VOTES * (self.kinds["top_speed_m_s"] < STILL_M_S)
        elif seconds > ROOTED_S and abs(speed_m_s) * duration_s < ROOTED_M:
            votes -= ROOTED_VOTES * (self.kinds["speed_m_s"] > STILL_M_S)
        kind = self.classes[votes.argmax()]
        if abs(speed_m_s) * duration_s < STILL_M * (1 if kind.speed_m_s > 1 else 2):
            speed_m_s = 0
        stray_m = max(0, xx - x * x - speed_m_s * (tx - t * x)) ** 0.5
        ends_m = [track["start_m"] + x + speed_m_s * (when_s - t) for when_s in (0, duration_s)]
        if stray_m > STRAIGHT_M and speed_m_s:
            ends_m = [track["start_m"], track["end_m"]]
        offset_m = loudest_m = None
        stands = kind.speed_m_s < STILL_M_S and abs(speed_m_s) < LOCATED_M_S
        if stands and np.isfinite(track["offset_m"]) and track["end_s"] - track["located_s"] < FRESH_FIX_S:
            offset_m = round(track["offset_m"], 1)
            if abs(speed_m_s) * duration_s < offset_m or not speed_m_s:  # it has only seemed to move between its flanks
                loudest_m = round(ends_m[1], 1)
                ends_m = [track["located_m"]] * 2
        first_m, last_m = (round(min(max(end_m, self.extent_m[0]), self.extent_m[1]), 1) for end_m in ends_m)
        origin = f"{self.members[0]} {track['opened_s']:.2f} {track['opened_m']:.0f}"
        return Event(
            label=kind.name,
            start=from_seconds(track["began_s"]),
            end=from_seconds(track["end_s"] + ROW_S),
            position_m=first_m,
            end_position_m=last_m,
            width_m=round(width_m + 3 * stray_m, 1),
            id=hashlib.blake2s(origin.encode(), digest_size=8).hexdigest(),
            opened=from_seconds(track["opened_s"] + self.lag_s),
            offset_m=offset_m,
            loudest_m=loudest_m,
            score=round(weight / seconds, 3),
            first_stage={name: round(share, 3) for name, share in zip(self.names, shares, strict=True)},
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
        trackers = [one for one in self.trackers if any(name in names for name in one.names)]
        return [event for tracker in trackers for event in tracker.active]

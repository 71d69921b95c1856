"""The part of a cluster's work that goes in sequence: one recording's background and its tracks."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from daswatch.batch.chunks import Chunk, Summary, context_rows
from daswatch.detection import state
from daswatch.detection.examination import Examination
from daswatch.detection.listening import Adviser
from daswatch.detection.results import Examined
from daswatch.detection.scoring import Scorer, Scores
from daswatch.detection.taps import Tap, Verdict, read_verdicts
from daswatch.detection.tracking import EventFinder, Sensitivity
from daswatch.features.grid import ROW_S
from daswatch.features.health import FAULTS, ChannelHealth
from daswatch.features.levels import Levels
from daswatch.io.recordings import Recording
from daswatch.models.clip_model import ClipModel
from daswatch.models.model import Model
from daswatch.types import Event


class Follower:
    """The background runs some chunks ahead of the tracks. Between them goes a scout, a second tracker that
    foresees which taps the second opinion will want, so that workers can listen to them in time.
    """

    STATE = ("finder", "adviser", "examination", "seen_s", "fault_s", "resume")

    def __init__(self, recording: Recording, model: Model, sensitivity: Sensitivity) -> None:
        layout = recording.layout
        self.recording, self.model, self.levels = recording, model, Levels(model.features, layout)
        positions_m = Scorer(model, self.levels.first_cell, len(self.levels.members)).positions_m
        extent_m = (layout.first_channel_m, layout.last_channel_m)
        self.finder, scouts = (EventFinder(model, positions_m, extent_m, sensitivity) for _ in range(2))
        self.adviser = self.scout = None
        if second := model.heeded:
            self.adviser, self.scout = (
                Adviser(second.spec, layout, finder.trackers[0], recording.start.timestamp(), ask)
                for finder, ask in ((self.finder, partial(self._recall, second)), (scouts, self._foresee))
            )
        self.foreseen: list[Tap] = []
        self.verdicts: dict[Tap, Verdict] = {}
        self.examination, self.seen_s, self.fault_s = Examination(), 0.0, np.zeros((len(FAULTS), layout.channels))
        self.scale = 0.0
        self.context: bytes | None = None  # the background where the next chunk's context starts
        self.resume: list[Any] = []  # those three, as they were after the last chunk that was tracked

    def follow(self, chunk: Chunk, summary: Summary) -> tuple[bytes | None, float, list[Any]]:
        """The background and the gain to score the chunk with, and what to resume from after it."""
        context, self.scale = self.context, self.scale or summary.scale
        gain = (self.scale / summary.scale) ** 2 if summary.scale else 1.0
        self.context = None
        for first, stop, mean in summary.ticks:
            if self.context is None and first >= chunk.stop - context_rows(self.model):
                self.context = state.pack({}, self.levels)
            self.levels.skim(first, stop, mean * np.float32(gain))
        now = state.pack({}, self.levels)
        self.context = self.context or now
        return context, gain, [self.scale, *(np.frombuffer(one, np.uint8) for one in (self.context, now))]

    def go_back(self) -> None:
        self.scale, self.context = self.resume[0], self.resume[1].tobytes()
        state.load(self.levels, self.resume[2].tobytes())
        if self.scout and self.adviser:
            state.copy([self.adviser, self.adviser.tracker], [self.scout, self.scout.tracker])

    def taps_in(self, scores: list[Scores]) -> list[Tap]:
        self.foreseen = []
        for one in scores:
            if self.scout:
                self.scout.tracker.push(one)
        return self.foreseen

    def _foresee(self, taps: Sequence[Tap]) -> list[Verdict]:
        """An even verdict, since the choice of taps seldom depends on what the earlier ones said."""
        self.foreseen += taps
        count = len(self.model.threats) + 1
        return [np.full(count, 1 / count)] * len(taps)

    def _recall(self, second: ClipModel, taps: Sequence[Tap]) -> list[Verdict]:
        if missed := [tap for tap in taps if tap not in self.verdicts]:
            self.verdicts |= zip(missed, read_verdicts(self.recording, second, missed), strict=True)
        return [self.verdicts[tap] for tap in taps]

    def track(
        self, summary: Summary, scores: list[Scores], verdicts: dict[Tap, Verdict], resume: list[Any]
    ) -> list[Event]:
        self.verdicts = verdicts
        for first, stop, _ in summary.ticks:
            self.examination.add(first, stop)
        self.seen_s, self.fault_s, self.resume = (
            self.seen_s + summary.health.seen_s,
            self.fault_s + summary.health.fault_s,
            resume,
        )
        return [event for one in scores for event in self.finder.push(one)]

    def finish(self, events: list[Event]) -> Examined:
        health = ChannelHealth(
            self.recording.layout, self.seen_s, self.fault_s, self.fault_s.sum(axis=0) >= self.seen_s
        )
        self.examination.check(health)
        return Examined(self.recording, events + self.finder.flush(), self.examination.rows * ROW_S, health)

"""The second opinion: choosing which candidates to tap, and passing the verdicts on to their tracks."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from daswatch.detection.taps import CHANNELS, Ear, Tap, Verdict
from daswatch.detection.tracking import Tracker
from daswatch.features.grid import ROW_S
from daswatch.features.levels import WARM_UP_ROWS
from daswatch.models.clip_model import ClipSpec
from daswatch.types import Block, Layout

TURN_ROWS = 40  # candidates are chosen, and verdicts given, every two seconds of data
MOST_A_TURN = 3
MOST_BYTES = 64 * 2**20

Ask = Callable[[Sequence[Tap]], Sequence[Verdict]]


class Adviser:
    """Steps along with `tracker`, for a recording that starts at `start_s`, and gets its verdicts from `ask`."""

    STATE: tuple[str, ...] = ("taps", "ready_s")

    def __init__(self, spec: ClipSpec, layout: Layout, tracker: Tracker, start_s: float, ask: Ask) -> None:
        self.window_s, self.tracker, self.ask = spec.window_s, tracker, ask
        self.most = MOST_BYTES // (8 * CHANNELS * round(spec.window_s * layout.rate_hz))
        self.ready_s = start_s + (WARM_UP_ROWS + 2) * ROW_S  # the warm-up's scores come when its samples may be gone
        self.taps: list[list[float]] = []  # each as its track's start in time and place, and then its own
        tracker.on_step = self.step

    def step(self, time_s: float) -> None:
        if round(time_s / ROW_S) % TURN_ROWS == 0:
            now_s = time_s + self.tracker.lag_s
            self._deliver(sum(tap[2] + self.window_s <= now_s for tap in self.taps))
            if now_s >= self.ready_s:
                self._choose(now_s + ROW_S / 2)

    def _deliver(self, due: int) -> None:
        found = ((self.tracker.find(*tap[:2]), (tap[2], tap[3])) for tap in self.taps[:due])
        if asked := {track: tap for track, tap in found if track is not None}:
            for track, verdict in zip(asked, self.ask(list(asked.values())), strict=True):
                if verdict is not None:
                    self.tracker.advise(track, verdict)
        del self.taps[:due]

    def _choose(self, from_s: float) -> None:
        """A tap starts at the newest sample that its candidate's score has seen."""
        busy = {(tap[0], tap[1]) for tap in self.taps}
        idle = [one for one in self.tracker.candidates() if (one["start_s"], one["start_m"]) not in busy]
        for track in idle[: min(MOST_A_TURN, self.most - len(self.taps))]:
            place_m = track["place_m"] + track["speed_m_s"] * self.window_s / 2 * (track["var_speed"] < 0.3)
            self.taps.append([float(one) for one in (track["start_s"], track["start_m"], from_s, place_m)])


class Listener(Adviser):
    """Records its taps as the blocks go by, since copying all of a long fibre would cost as much as detecting."""

    STATE = (*Adviser.STATE, "heard")

    def __init__(self, ear: Ear, tracker: Tracker, start_s: float) -> None:
        super().__init__(ear.spec, ear.layout, tracker, start_s, self._judge)
        self.ear = ear
        self.heard: list[np.ndarray] = []  # for each tap, [time, channel]
        self.block: Block | None = None  # the one whose scores are being tracked

    def close(self) -> None:
        """Once the block's scores have been tracked, since the caller may then reuse its buffer."""
        self._record()
        self.block = None

    def _record(self) -> None:
        self.heard += [np.empty(0)] * (len(self.taps) - len(self.heard))
        if block := self.block:
            self.heard = [
                self.ear.record((tap[2], tap[3]), held, block) for tap, held in zip(self.taps, self.heard, strict=True)
            ]

    def _deliver(self, due: int) -> None:
        self._record()
        super()._deliver(due)
        del self.heard[:due]

    def _judge(self, taps: Sequence[Tap]) -> list[Verdict]:
        heard = {(tap[2], tap[3]): held for tap, held in zip(self.taps, self.heard, strict=True)}
        return self.ear.verdicts(taps, [heard[tap] for tap in taps])

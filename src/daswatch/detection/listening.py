"""The second opinion: recording the waveform under the best candidates, and asking the second stage about it.

Only candidates' channels are kept, since copying every sample of a long fibre would cost as much as detecting.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import signal

from daswatch.detection.tracking import Tracker
from daswatch.features.grid import ROW_S
from daswatch.features.levels import WARM_UP_ROWS
from daswatch.models.clip_model import ClipSpec
from daswatch.types import BACKGROUND, Block, Label, Layout, from_seconds

TURN_ROWS = 40  # candidates are chosen, and verdicts given, every two seconds of data
MOST_A_TURN = 3
MOST_BYTES = 64 * 2**20
REACH_M, CHANNELS = 12.0, 7
LOW_HZ = 5.0

TAP = np.dtype([("start_s", float), ("start_m", float), ("from_s", float), ("place_m", float)])

# Is given where and when some waveforms were heard, and the waveforms, [candidate, time]. Its answer is the
# score of each threat class and then of background, [candidate, class], or None for no opinion.
Judge = Callable[[list[Label], np.ndarray], np.ndarray | None]


class Listener:
    """A tap is named after its track's start. It records from the newest sample that its candidate's score has seen."""

    STATE = ("taps", "heard", "ready_s")

    def __init__(self, spec: ClipSpec, judge: Judge, layout: Layout, tracker: Tracker) -> None:
        self.spec, self.judge, self.layout, self.tracker = spec, judge, layout, tracker
        self.window_s = spec.length / spec.rate_hz
        self.length = round(self.window_s * layout.rate_hz)
        self.most = MOST_BYTES // (8 * CHANNELS * self.length)
        self.high_pass = signal.butter(2, LOW_HZ, "highpass", fs=spec.rate_hz, output="sos")
        self.taps = np.zeros(0, TAP)
        self.heard: list[np.ndarray] = []  # for each tap, [time, channel]
        self.ready_s: float | None = None
        self.block: Block | None = None

    def open(self, block: Block) -> None:
        """Before the scores of `block` are tracked."""
        self.block = block
        if self.ready_s is None:  # the warm-up's scores come late, when its samples may be gone
            self.ready_s = block.start.timestamp() + (WARM_UP_ROWS + 2) * ROW_S

    def close(self) -> None:
        """After them, since the caller may then reuse its buffer."""
        self._record()
        self.block = None

    def step(self, time_s: float) -> None:
        if round(time_s / ROW_S) % TURN_ROWS == 0:
            now_s = time_s + self.tracker.lag_s
            self._record()
            self._deliver(self.taps["from_s"] + self.window_s <= now_s)
            if self.block and self.ready_s is not None and now_s >= self.ready_s:
                self._choose(now_s + ROW_S / 2)

    def _choose(self, from_s: float) -> None:
        busy = {(tap["start_s"], tap["start_m"]) for tap in self.taps}
        idle = [one for one in self.tracker.candidates() if (one["start_s"], one["start_m"]) not in busy]
        for track in idle[: min(MOST_A_TURN, self.most - len(self.taps))]:
            place_m = track["place_m"] + track["speed_m_s"] * self.window_s / 2 * (track["var_speed"] < 0.3)
            self.taps = np.append(self.taps, np.array((track["start_s"], track["start_m"], from_s, place_m), TAP))
            self.heard.append(np.empty((0, len(self._channels(place_m)))))

    def _channels(self, place_m: float) -> np.ndarray:
        along_m = place_m - self.layout.first_channel_m + np.linspace(-REACH_M, REACH_M, CHANNELS)
        return np.unique(np.rint(along_m / self.layout.spacing_m).astype(int).clip(0, self.layout.channels - 1))

    def _record(self) -> None:
        if (block := self.block) is None:
            return
        for k, (_, _, from_s, place_m) in enumerate(self.taps.tolist()):
            held = len(self.heard[k])
            first = int(np.ceil((from_s - block.start.timestamp()) * block.rate_hz - 0.01)) + held
            if -2 <= first < len(block.samples):  # after a gap, a tap is never whole
                channels = self._channels(place_m)
                new = block.samples[max(first, 0) :][: self.length - held, channels].astype(float)
                if block.bad_channels is not None:
                    new[:, block.bad_channels[channels]] = np.nan
                self.heard[k] = np.concatenate([self.heard[k], new])

    def _deliver(self, due: np.ndarray) -> None:
        done = [(self.taps[k], self.heard[k]) for k in np.flatnonzero(due)]
        self.taps, self.heard = self.taps[~due], [self.heard[k] for k in np.flatnonzero(~due)]
        tracks, spots, traces = [], [], []
        for tap, samples in done:
            track = self.tracker.find(tap["start_s"], tap["start_m"])
            if track is not None and (trace := self._strongest(samples)) is not None:
                start, end = (from_seconds(tap["from_s"] + after_s) for after_s in (0, self.window_s))
                tracks.append(track)
                spots.append(Label(BACKGROUND, start, end, float(tap["place_m"]), float(tap["place_m"])))
                traces.append(trace)
        if traces and (scores := self.judge(spots, np.array(traces))) is not None:
            for track, own in zip(tracks, scores, strict=True):
                self.tracker.advise(track, own)

    def _strongest(self, samples: np.ndarray) -> np.ndarray | None:
        if len(samples) < self.length:
            return None
        traces = samples.T[np.isfinite(samples).all(axis=0) & (samples != samples[0]).any(axis=0)]
        if not len(traces):
            return None
        traces = self.spec.resampled(traces - traces[:, :8].mean(axis=1, keepdims=True), self.layout.rate_hz)
        traces = signal.sosfilt(self.high_pass, traces[:, : self.spec.length])
        traces /= traces.std(axis=1, keepdims=True)
        return traces[liveliest(traces)]


def liveliest(traces: np.ndarray) -> int:
    """The trace whose loud moments stand highest over its quiet ones. The loudest may be merely noisy."""
    frames = np.sort(
        np.add.reduceat(traces**2, np.linspace(0, traces.shape[1], 80, endpoint=False).astype(int), axis=1)
    )
    return int(np.argmax(frames[:, -4] / (frames[:, 20] + 1e-6 * frames[:, -1] + 1e-300)))

"""A tap: a few channels beside a candidate, recorded for one window of the second stage."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from scipy import signal

from daswatch.io.journal import Journal
from daswatch.io.recordings import Recording
from daswatch.models.clip_model import ClipModel, ClipSpec
from daswatch.types import BACKGROUND, Block, Label, Layout, from_seconds

REACH_M, CHANNELS = 12.0, 7
LOW_HZ = 5.0
LEAD_S = 0.1  # read before a tap, since turning strain into its rate needs the sample before

Tap = tuple[float, float]  # when it starts, and where it is
Verdict = np.ndarray | None  # the score of each threat class and then of background

# Is given where and when some waveforms were heard, and for each its channels, [channel, time], the liveliest first.
# Its answer is a verdict on each, or None for no opinion.
Judge = Callable[[list[Label], list[np.ndarray]], np.ndarray | None]


def judge_of(second: ClipModel) -> Judge:
    return lambda _, heard: second.judge([traces[:1] for traces in heard])[0]


class Ear:
    """Takes taps out of the blocks of one layout, and has them judged."""

    def __init__(self, spec: ClipSpec, judge: Judge, layout: Layout) -> None:
        self.spec, self.judge, self.layout = spec, judge, layout
        self.length = round(spec.window_s * layout.rate_hz)
        self.high_pass = signal.butter(2, LOW_HZ, "highpass", fs=spec.rate_hz, output="sos")

    def record(self, tap: Tap, held: np.ndarray, block: Block) -> np.ndarray:
        """`held[time, channel]`, with what `block` adds to it. After a gap, a tap is never whole."""
        first = int(np.ceil((tap[0] - block.start.timestamp()) * block.rate_hz - 0.01)) + len(held)
        if not -2 <= first < len(block.samples):
            return held
        along_m = tap[1] - self.layout.first_channel_m + np.linspace(-REACH_M, REACH_M, CHANNELS)
        channels = np.unique(np.rint(along_m / self.layout.spacing_m).astype(int).clip(0, self.layout.channels - 1))
        new = block.samples[max(first, 0) :][: self.length - len(held), channels].astype(float)
        if block.bad_channels is not None:
            new[:, block.bad_channels[channels]] = np.nan
        return np.concatenate([held, new]) if len(held) else new

    def verdicts(self, taps: Sequence[Tap], heard: Sequence[np.ndarray]) -> list[Verdict]:
        traces = {k: own for k, samples in enumerate(heard) if (own := self._traces(samples)) is not None}
        spots = [
            Label(BACKGROUND, from_seconds(from_s), from_seconds(from_s + self.spec.window_s), place_m, place_m)
            for from_s, place_m in (taps[k] for k in traces)
        ]
        scores = self.judge(spots, list(traces.values())) if traces else None
        found = {} if scores is None else dict(zip(traces, scores, strict=True))
        return [found.get(k) for k in range(len(taps))]

    def _traces(self, samples: np.ndarray) -> np.ndarray | None:
        if len(samples) < self.length:
            return None
        traces = samples.T[np.isfinite(samples).all(axis=0) & (samples != samples[0]).any(axis=0)]
        if not len(traces):
            return None
        traces = self.spec.resampled(traces - traces[:, :8].mean(axis=1, keepdims=True), self.layout.rate_hz)
        traces = signal.sosfilt(self.high_pass, traces[:, : self.spec.length])
        traces /= traces.std(axis=1, keepdims=True)
        return traces[np.argsort(-liveliness(traces))]


def read_verdicts(recording: Recording, second: ClipModel, taps: Sequence[Tap]) -> list[Verdict]:
    """For taps in time order, reading only the stretches that they cover."""
    ear, heard = Ear(second.spec, judge_of(second), recording.layout), [np.empty(0)] * len(taps)
    starts_s, window_s = np.array([from_s for from_s, _ in taps]), second.spec.window_s
    for run in np.split(np.arange(len(taps)), np.flatnonzero(np.diff(starts_s) > window_s) + 1):
        for block in around(recording, [taps[k] for k in run], window_s).blocks():
            for k in run:
                heard[k] = ear.record(taps[k], heard[k], block)
    return ear.verdicts(taps, heard)


def around(recording: Recording, taps: Sequence[Tap], window_s: float) -> Recording:
    """The part that holds taps in time order. What is wrong with its files has been reported by whoever scored it."""
    start, end = from_seconds(taps[0][0] - LEAD_S), from_seconds(taps[-1][0] + window_s + LEAD_S)
    return Recording(recording.between(start, end).pieces, Journal())


def liveliness(traces: np.ndarray) -> np.ndarray:
    """How far each trace's loud moments stand over its quiet ones. The loudest trace may be merely noisy."""
    frames = np.sort(
        np.add.reduceat(traces**2, np.linspace(0, traces.shape[1], 80, endpoint=False).astype(int), axis=1)
    )
    return frames[:, -4] / (frames[:, 20] + 1e-6 * frames[:, -1] + 1e-300)

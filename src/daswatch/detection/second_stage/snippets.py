"""A snippet: the raw samples of the channels around a candidate, for a few seconds."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from daswatch.io.read_report import ReadReport
from daswatch.io.recordings import Recording
from daswatch.types import Block, Layout, from_seconds

REACH_M = 64.0  # to each side; the wavefront of a source 40 m away takes this far to straighten
LEAST_STEP_M = 2.9  # closer channels share most of a gauge length, and cost more than they tell
LEAD_S = 0.1  # is read before a snippet, since turning strain into its rate needs the sample before


class Request(NamedTuple):
    """When a snippet starts, in POSIX time, where its middle is, and whether its source is to be named and located."""

    from_s: float
    place_m: float
    named: bool = True
    located: bool = True


@dataclass(frozen=True, eq=False)
class Snippet:
    """`samples[time, channel]` were taken at `positions_m[channel]`. Those of a masked channel are NaN."""

    request: Request
    samples: np.ndarray
    positions_m: np.ndarray
    rate_hz: float


class Take:
    """A snippet that is being recorded. Its `samples` are as they come, and `masked[channel]` were marked bad."""

    STATE = ("from_s", "place_m", "samples", "masked", "filled")

    def __init__(self, request: Request | None = None) -> None:
        self.begin(request)

    def begin(self, request: Request | None) -> None:
        self.from_s = request.from_s if request else math.nan
        self.place_m = request.place_m if request else math.nan
        self.samples = np.empty((0, 0))
        self.masked = np.empty(0, bool)
        self.filled = 0

    def is_of(self, request: Request) -> bool:
        return (self.from_s, self.place_m) == (request.from_s, request.place_m)


class SnippetCutter:
    """Cuts snippets of `duration_s` out of the blocks of one layout."""

    def __init__(self, layout: Layout, duration_s: float) -> None:
        self.layout = layout
        self.duration_s = duration_s
        self.length = round(duration_s * layout.rate_hz)
        self.stride = math.ceil(LEAST_STEP_M / layout.spacing_m)
        self.reach = self.stride * math.ceil(REACH_M / layout.spacing_m / self.stride)  # in channels

    @property
    def snippet_bytes(self) -> int:
        return 4 * self.length * (2 * self.reach // self.stride + 1)

    def record(self, take: Take, block: Block) -> None:
        """Add what `block` holds of the snippet. After a gap, it is never whole."""
        first = math.ceil((take.from_s - block.start.timestamp()) * block.rate_hz - 0.01) + take.filled
        if take.filled == self.length or not -2 <= first < len(block.samples):
            return
        channels = self._channels(take.place_m)
        new = block.samples[max(first, 0) : max(first, 0) + self.length - take.filled, channels]
        if not take.filled:
            take.samples = np.zeros((self.length, new.shape[1]), new.dtype)
            take.masked = np.zeros(new.shape[1], bool)
        elif new.dtype != take.samples.dtype:
            take.samples = take.samples.astype(np.promote_types(new.dtype, take.samples.dtype), copy=False)
        take.samples[take.filled : take.filled + len(new)] = new
        if block.bad_channels is not None:
            take.masked |= block.bad_channels[channels]
        take.filled += len(new)

    def snippet(self, request: Request, take: Take) -> Snippet | None:
        """Its samples count from its first row, so that float32 holds any offset."""
        if take.filled < self.length:
            return None
        samples = np.empty(take.samples.shape, np.float32, order="F")  # as its FFT wants them
        first_row = take.samples[0].astype(np.promote_types(take.samples.dtype, np.float32))
        with np.errstate(invalid="ignore", over="ignore"):
            np.subtract(take.samples.T, first_row[:, None], out=samples.T, casting="unsafe")
        samples[:, take.masked] = np.nan
        numbers = np.arange(*self._channels(request.place_m).indices(self.layout.channels))
        positions_m = self.layout.first_channel_m + self.layout.spacing_m * numbers
        return Snippet(request, samples, positions_m, self.layout.rate_hz)

    def _channels(self, place_m: float) -> slice:
        middle = round((place_m - self.layout.first_channel_m) / self.layout.spacing_m)
        middle = min(max(middle, 0), self.layout.channels - 1)
        first = max(middle - self.reach, middle % self.stride)
        return slice(first, middle + self.reach + 1, self.stride)


def read_snippets(recording: Recording, requests: Sequence[Request], duration_s: float) -> Iterator[Snippet | None]:
    """For requests in time order, reading only the stretches of time that they cover."""
    cutter = SnippetCutter(recording.layout, duration_s)
    starts_s = np.array([request.from_s for request in requests])
    for run in np.split(np.arange(len(requests)), np.flatnonzero(np.diff(starts_s) > duration_s) + 1):
        wanted = [requests[k] for k in run.tolist()]
        waiting = deque((request, Take(request)) for request in wanted)
        for block in around(recording, wanted, duration_s).blocks():
            end_s = block.end.timestamp()
            for _, take in waiting:
                if take.from_s >= end_s:
                    break
                cutter.record(take, block)
            while waiting and waiting[0][0].from_s + duration_s < end_s - LEAD_S:
                yield cutter.snippet(*waiting.popleft())
        yield from (cutter.snippet(request, take) for request, take in waiting)


def around(recording: Recording, requests: Sequence[Request], duration_s: float) -> Recording:
    """The part that holds requests in time order. What is wrong with its files was reported by whoever scored it."""
    start = from_seconds(requests[0].from_s - LEAD_S)
    end = from_seconds(requests[-1].from_s + duration_s + LEAD_S)
    return Recording(recording.between(start, end).pieces, ReadReport())

"""The raw samples around one place, gathered for an alarm or for what may become one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from daswatch.types import Block, Layout

BEFORE_S = 20.0  # an alarm's start
AFTER_S = 30.0  # it was raised
REACH_M = 160.0
FEWEST_CHANNELS = 8
MOST_CHANNELS = 220
CLIP_BYTES = 32 * 2**20
SAME_PLACE_M = 40.0  # a walker stays within this of his first sign until he alarms
CANDIDATE_S = 20.0  # since its last sign; a slow dig may be silent for 15 s
CANDIDATE_KEPT_S = 60.0
CANDIDATES_BYTES = 128 * 2**20  # for a whole monitor, shared out as the ring of samples is

Samples = Callable[[float, slice], list[Block]]  # copies of some channels, from a POSIX time on


@dataclass(eq=False)
class Clip:
    layout: Layout
    place_m: float
    channels: slice
    since_s: float
    blocks: list[Block] = field(default_factory=list)

    @classmethod
    def around(cls, layout: Layout, place_m: float, since_s: float) -> Clip:
        affordable = CLIP_BYTES / (4 * layout.rate_hz * (BEFORE_S + AFTER_S))
        most = int(np.clip(affordable, FEWEST_CHANNELS, MOST_CHANNELS))
        reach_m = min(REACH_M, 4 * most)  # at high rates the clip narrows, so that its channels stay close
        return cls(layout, place_m, channels_between(layout, place_m - reach_m, place_m + reach_m, most), since_s)

    def bytes_for(self, duration_s: float, sample_bytes: int) -> float:
        return len(range(self.layout.channels)[self.channels]) * self.layout.rate_hz * duration_s * sample_bytes

    def gather(self, samples: Samples) -> None:
        self.blocks += samples(self.blocks[-1].end.timestamp() if self.blocks else self.since_s, self.channels)

    def drop_before(self, time_s: float) -> None:
        self.since_s = max(self.since_s, time_s)
        self.blocks = [block for block in self.blocks if block.end.timestamp() > time_s]


class Candidates:
    """On a long fibre the ring holds only seconds, so a place's samples are kept from its first sign."""

    def __init__(self, layout: Layout, samples: Samples) -> None:
        self.layout = layout
        self.samples = samples
        self.most_bytes: float = CANDIDATES_BYTES
        self.signs_s: dict[Clip, float] = {}  # the POSIX time of each one's last sign

    def follow(self, signs_m: Sequence[float], now_s: float) -> None:
        """`signs_m` are where something may be beginning, the likeliest first."""
        self.signs_s = {clip: sign_s for clip, sign_s in self.signs_s.items() if now_s - sign_s < CANDIDATE_S}
        for place_m in signs_m:
            self.signs_s[self._near(place_m) or Clip.around(self.layout, place_m, now_s - BEFORE_S)] = now_s
        kept_bytes = 0
        for clip in sorted(self.signs_s, key=lambda clip: -self.signs_s[clip]):
            if kept_bytes > self.most_bytes:
                del self.signs_s[clip]
                continue
            clip.gather(self.samples)
            clip.drop_before(now_s - CANDIDATE_KEPT_S)
            kept_bytes += sum(block.samples.nbytes for block in clip.blocks)

    def adopt(self, place_m: float, since_s: float) -> Clip | None:
        """Hand over what has been kept near a place."""
        if clip := self._near(place_m):
            del self.signs_s[clip]
            clip.drop_before(since_s)
        return clip

    def _near(self, place_m: float) -> Clip | None:
        return next((clip for clip in self.signs_s if abs(clip.place_m - place_m) <= SAME_PLACE_M), None)


def channels_between(layout: Layout, from_m: float, to_m: float, most: int) -> slice:
    first, last = (
        np.clip(round((end_m - layout.first_channel_m) / layout.spacing_m), 0, layout.channels - 1)
        for end_m in (from_m, to_m)
    )
    return slice(int(first), int(last) + 1, int(last - first) // most + 1)


def narrowed(block: Block, channels: slice) -> Block:
    first_m = block.first_channel_m + channels.start * block.spacing_m
    samples = block.samples[:, channels].copy()
    spacing_m = block.spacing_m * channels.step
    return replace(block, samples=samples, spacing_m=spacing_m, first_channel_m=first_m, bad_channels=None)

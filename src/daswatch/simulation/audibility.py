"""How far a staged threat stands above everything else that the fibre hears, from moment to moment."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from daswatch.simulation.render import render
from daswatch.simulation.scene import Scene
from daswatch.simulation.threats import StagedThreat
from daswatch.types import Block

FRAME_S = 0.1
BAND_EDGES_HZ = (8, 22, 45, 90, 450)  # much as the detector's bands
NEAR_M = 12.0  # of the track: the threat is loudest on these channels
CHANNEL_STEP_M = 4.0  # closer channels hear much the same
MASKING_S = 0.7  # the rest is averaged over this long, so that its chance lulls reveal nothing


@dataclass(frozen=True, eq=False)
class Audibility:
    """`ratio_db[frame]` is that of the best channel and band, in the frame that starts at `times_s[frame]`."""

    times_s: np.ndarray
    ratio_db: np.ndarray

    def of_blows(self, blows_s: np.ndarray) -> np.ndarray:
        """The highest ratio in the frame of each blow and the two after it."""
        frames = (np.searchsorted(self.times_s, blows_s)[:, None] + [-1, 0, 1]).clip(0, len(self.times_s) - 1)
        return self.ratio_db[frames].max(axis=1)


class AudibilityMeter:
    """Keeps the channels near a scene's threats as its blocks go by."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.channels = {staged: self._channels_near(staged) for staged in scene.staged}
        self.heard: dict[StagedThreat, list[np.ndarray]] = {staged: [] for staged in scene.staged}

    def blocks(self) -> Iterator[Block]:
        for block in self.scene.blocks():
            for staged, channels in self.channels.items():
                self.heard[staged].append(block.samples[:, channels].T)
            yield block

    def measure(self, staged: StagedThreat) -> Audibility:
        """Once all the blocks have gone by."""
        layout = self.scene.layout
        channels = self.channels[staged]
        first_s = int(max(staged.threat.start_s, 0))
        everything = np.hstack(self.heard[staged])[:, round(first_s * layout.rate_hz) :]
        everything = everything[:, : int((staged.threat.end_s + 1 - first_s) * layout.rate_hz)]
        parts = render([staged.source], layout.positions_m[channels], layout.rate_hz, everything.shape[1], first_s)
        own = np.hstack(list(parts)) * self.scene.site.coupling[channels, None].astype(np.float32)
        rest = _band_powers(everything - own, layout.rate_hz)
        rest = ndimage.uniform_filter1d(rest, round(MASKING_S / FRAME_S), axis=1)
        ratios = (_band_powers(own, layout.rate_hz) / rest).max(axis=(0, 2))
        frame_s = round(FRAME_S * layout.rate_hz) / layout.rate_hz
        return Audibility(first_s + frame_s * np.arange(len(ratios)), 10 * np.log10(ratios + 1e-9))

    def _channels_near(self, staged: StagedThreat) -> np.ndarray:
        layout = self.scene.layout
        track_m = staged.source.positions_m
        wanted_m = np.arange(track_m.min() - NEAR_M, track_m.max() + NEAR_M, CHANNEL_STEP_M)
        channels = np.rint((wanted_m - layout.first_channel_m) / layout.spacing_m).astype(int)
        return np.unique(channels.clip(0, layout.channels - 1))


def _band_powers(samples: np.ndarray, rate_hz: float) -> np.ndarray:
    """[channel, time] to [channel, frame, band]."""
    size = round(FRAME_S * rate_hz)
    frames = samples[:, : samples.shape[1] // size * size].reshape(len(samples), -1, size)
    power = np.abs(fft.rfft(frames)) ** 2
    firsts = np.searchsorted(fft.rfftfreq(size, 1 / rate_hz), BAND_EDGES_HZ)
    return np.add.reduceat(power, firsts[firsts < power.shape[2] - 1], axis=2)

"""Noise that has no one source: the instrument's own, the distant town, wind and rain.

Each kind is one long loop of sound that every channel reads from a different place, under an envelope
that changes over time and along the fibre.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.random import Generator
from scipy import fft, ndimage, signal

from daswatch.features.grid import Band
from daswatch.simulation.shapes import STRENGTH_BAND_HZ, gain, log_uniform, spells, wander

KNOT_S = 0.25
MAX_PATCHES = 400
SOUND_M_S = 340.0
DEEP_FADES = 12  # of the instrument's envelopes; the others only drift
DRIFT_DB = 4.0  # on a real street, the noise of most channels drifts by about this much


@njit(cache=True, fastmath=True)
def _play(
    out: np.ndarray,
    first: int,
    loop: np.ndarray,
    starts: np.ndarray,
    level: np.ndarray,
    envelope: np.ndarray,
    patch: np.ndarray,
    per_knot: int,
) -> None:
    """Add to `out[channel, time]`, which begins at sample `first`. The loop ends with a copy of its start."""
    for channel in range(len(out)):
        done = 0
        while done < out.shape[1] and level[channel] > 0:
            knot, into = divmod(first + done, per_knot)
            count = min(per_knot - into, out.shape[1] - done)
            before = envelope[patch[channel], knot]
            after = envelope[patch[channel], knot + 1]
            slope = level[channel] * (after - before) / np.float32(per_knot)
            base = level[channel] * before + slope * np.float32(into)
            heard = loop[(starts[channel] + first + done) % (len(loop) - per_knot) :]
            total = out[channel, done:]
            for t in range(count):
                total[t] += (base + slope * np.float32(t)) * heard[t]
            done += count


@dataclass(frozen=True, eq=False)
class Field:
    """`level[channel]` is the RMS in the strength band; `envelope[patch[channel], knot]` scales it."""

    loop: np.ndarray
    starts: np.ndarray
    level: np.ndarray
    envelope: np.ndarray
    patch: np.ndarray
    per_knot: int

    def add_to(self, out: np.ndarray, first: int) -> None:
        _play(out, first, self.loop, self.starts, self.level, self.envelope, self.patch, self.per_knot)

    def rms_in(self, band: Band, rate_hz: float) -> np.ndarray:
        """The RMS in another band where the envelope is 1, [channel]."""
        frequencies_hz, density = signal.periodogram(self.loop[: 2**15], rate_hz)
        inside = (frequencies_hz >= band[0]) & (frequencies_hz < band[1])
        return self.level * np.sqrt(density[inside].sum() * frequencies_hz[1])


class Fields:
    """Makes the noise fields of one recording."""

    def __init__(self, rng: Generator, positions_m: np.ndarray, rate_hz: float, duration_s: float) -> None:
        self.rng = rng
        self.positions_m = positions_m
        self.rate_hz = rate_hz
        self.per_knot = round(KNOT_S * rate_hz)
        self.knots = int(duration_s * rate_hz / self.per_knot) + 3
        self.size = 2 ** int(np.clip(np.ceil(np.log2(3 * duration_s * rate_hz)), 16, 23))
        self.f = np.maximum(fft.rfftfreq(self.size, 1 / rate_hz), 0.2).astype(np.float32)

    def instrument(self, level: np.ndarray, colour: tuple[float, float], fading_db: float) -> Field:
        """White noise, with drift below and differentiated phase noise above. Faded channels come and go."""
        drift_hz, rise_hz = colour
        shape = np.sqrt(1 + (drift_hz / self.f) ** 2 + (self.f / rise_hz) ** 2)
        envelope = np.ones((40, self.knots))
        for k, row in enumerate(envelope[1:], start=1):
            depth_db = fading_db if k < DEEP_FADES else min(fading_db, DRIFT_DB)
            slow = wander(self.rng, self.knots, log_uniform(self.rng, 2, 60) / KNOT_S)
            row[:] = gain(self.rng.uniform(0.3, 1) * depth_db * np.maximum(slow, -0.3))
        rng = self.rng
        channels = len(level)
        drifting = (rng.random(channels) < rng.choice([0, 0.3, 1])) * rng.integers(DEEP_FADES, len(envelope), channels)
        faded = rng.random(channels) < log_uniform(rng, 0.005, 0.15)
        return self._field(shape, level, envelope, np.where(faded, rng.integers(1, DEEP_FADES, channels), drifting))

    def ambient(self, level: np.ndarray, pitch_hz: float, unrest_db: float, coherent_m: float) -> Field:
        """Far traffic and industry, which swell and ebb over hundreds of metres at once."""
        swell = self._swell(log_uniform(self.rng, 3, 30), log_uniform(self.rng, 60, 800))
        flicker = self._swell(log_uniform(self.rng, 0.3, 1.5), log_uniform(self.rng, 15, 200))
        shape = 1 / np.sqrt(
            (1 + (pitch_hz / 4 / self.f) ** 2) * (1 + (self.f / pitch_hz) ** 2) ** self.rng.uniform(1, 2.5)
        )
        return self._field(shape, level, gain(unrest_db * (swell + 0.4 * flicker)), coherent_m=coherent_m)

    def wind(self, coupling: np.ndarray) -> Field:
        """Gusts, which reach the cable through the roots of trees and posts."""
        rng = self.rng
        gusts = gain(rng.uniform(3, 7) * self._swell(log_uniform(rng, 1.5, 12), log_uniform(rng, 40, 600)))
        spacing_m = np.ptp(self.positions_m) / len(coupling) + 0.1
        exposure = gain(rng.uniform(2, 7) * wander(rng, len(coupling), max(1, log_uniform(rng, 8, 100) / spacing_m)))
        shape = 1 / (1 + (self.f / log_uniform(rng, 4, 30)) ** 2) ** rng.uniform(0.5, 1)
        return self._field(shape, coupling * exposure * gain(rng.uniform(-10, 6)), gusts, coherent_m=rng.uniform(0, 12))

    def rain(self, coupling: np.ndarray, downpour: bool) -> Field:
        """Drops of all sizes, at random, everywhere. A downpour is loud, and louder where the cable is shallow."""
        rng = self.rng
        drops = (rng.random(self.size) < log_uniform(rng, 0.5, 200) / self.rate_hz) * rng.lognormal(0, 0.6, self.size)
        pitch_hz = log_uniform(rng, 30, 150)
        shape = self.f / pitch_hz / (1 + (self.f / pitch_hz) ** 2)
        showers = spells(rng, self.knots, 400, 160) * gain(2 * self._swell(15, 600))
        showers = ndimage.uniform_filter1d(showers, 20, axis=1)
        level = coupling * gain(rng.uniform(8, 24) if downpour else rng.uniform(-6, 10))
        if downpour:
            level = level * gain(rng.uniform(0, 4) * wander(rng, len(level), log_uniform(rng, 2, 30)))
        return self._field(shape, level, showers, coherent_m=rng.uniform(0, 8), sound=drops)

    def thunder(self, coupling: np.ndarray) -> Field:
        """Claps that roll on for seconds, and sweep along the fibre at the speed of sound or faster."""
        rng = self.rng
        rolls = np.zeros(self.knots)
        for clap in np.flatnonzero(rng.random(self.knots) < KNOT_S / log_uniform(rng, 12, 60)):
            after_s = np.arange(self.knots - clap) * KNOT_S
            rolls[clap:] += gain(rng.uniform(8, 34)) * np.exp(-after_s / rng.uniform(0.7, 4))
        rolls *= gain(rng.uniform(2, 6) * rng.standard_normal(self.knots))
        uneven = gain(rng.uniform(0, 3) * self._swell(5, 100))
        delays_s = np.linspace(0, np.ptp(self.positions_m), len(uneven)) * rng.uniform(-1, 1) / SOUND_M_S
        knots = np.arange(self.knots)
        envelope = np.array([np.interp(knots - delay_s / KNOT_S, knots, rolls, 0, 0) for delay_s in delays_s])
        shape = 1 / (1 + (self.f / log_uniform(rng, 15, 120)) ** 2)
        return self._field(shape, coupling, envelope * uneven, coherent_m=rng.uniform(0, 40))

    def common_mode(self, level: np.ndarray) -> Field:
        """The laser's noise, and knocks on the interrogator's rack, on every channel at once."""
        rng = self.rng
        envelope = np.full((1, self.knots), float(gain(rng.uniform(-20, 2))))
        knocks = rng.random(self.knots) < KNOT_S / log_uniform(rng, 3, 60)
        envelope[0, knocks] += gain(rng.uniform(0, 25, knocks.sum()))
        shape = 1 / np.sqrt(1 + (self.f / log_uniform(rng, 5, 200)) ** 2)
        return self._field(shape, level, envelope, coherent_m=np.inf)

    def crackle(self, level: np.ndarray, from_m: float, to_m: float) -> Field:
        """A stretch by a connector or a splice, where a reflection makes the phase unstable in fits."""
        rng = self.rng
        inside = (self.positions_m >= from_m) & (self.positions_m <= to_m)
        sound = rng.standard_normal(self.size) * gain(
            rng.uniform(0, 9) * wander(rng, self.size, log_uniform(rng, 0.03, 0.4) * self.rate_hz)
        )
        fits = gain(rng.uniform(2, 9) * np.array([wander(rng, self.knots, log_uniform(rng, 0.5, 8) / KNOT_S)] * 3))
        fits *= gain(rng.uniform(0, 4) * rng.standard_normal(fits.shape))
        shape = np.sqrt(1 + (self.f / log_uniform(rng, 10, 300)) ** 2)
        level = level * inside * gain(rng.uniform(-6, 22) + rng.normal(0, 3, len(level)))
        return self._field(
            shape, level, fits, rng.integers(3, size=len(level)), float(rng.choice([0, 5, np.inf])), sound
        )

    def _swell(self, scale_s: float, scale_m: float) -> np.ndarray:
        """A smooth random surface of unit variance, [patch, knot]."""
        length_m = np.ptp(self.positions_m) + 1
        patches = int(np.clip(length_m / 5, 1, MAX_PATCHES))
        along = np.array([wander(self.rng, patches, max(1, scale_m * patches / length_m)) for _ in range(6)])
        over = np.array([wander(self.rng, self.knots, scale_s / KNOT_S) for _ in range(6)])
        return (along / np.linalg.norm(along, axis=0)).T @ over

    def _field(
        self,
        shape: np.ndarray,
        level: np.ndarray,
        envelope: np.ndarray,
        patch: np.ndarray | None = None,
        coherent_m: float = 0,
        sound: np.ndarray | None = None,
    ) -> Field:
        """Noise with the amplitude spectrum `shape`. Channels within `coherent_m` hear the same."""
        white = self.rng.standard_normal(self.size, np.float32) if sound is None else sound.astype(np.float32)
        spectrum = fft.rfft(white) * shape
        in_band = spectrum[(self.f >= STRENGTH_BAND_HZ[0]) & (self.f < STRENGTH_BAND_HZ[1])]
        loop = fft.irfft(spectrum, self.size) * self.size / (np.sqrt(2) * np.linalg.norm(in_band) + 1e-20)
        along_m = self.positions_m - self.positions_m[0]
        groups = np.unique(along_m // max(coherent_m, 1e-3), return_inverse=True)[1]
        if patch is None:
            patch = (along_m / (along_m[-1] + 1) * len(envelope)).astype(np.int64)
        return Field(
            np.concatenate([loop, loop[: self.per_knot]]).astype(np.float32),
            self.rng.integers(self.size, size=groups[-1] + 1)[groups],
            level.astype(np.float32),
            np.ascontiguousarray(envelope, np.float32),
            patch,
            self.per_knot,
        )


def add_glitches(rng: Generator, out: np.ndarray, rate_hz: float, per_channel_hour: float) -> None:
    """Phase-unwrapping errors: lone spikes on one channel or a few, and now and then on all of them."""
    channels, count = out.shape
    for _ in range(rng.poisson(per_channel_hour * channels * count / rate_hz / 3600)):
        first = rng.integers(channels)
        where = slice(None) if rng.random() < 0.04 else slice(first, first + rng.choice([1, 1, 1, 2, 4]))
        at = rng.integers(count)
        out[where, at : at + rng.choice([1, 1, 2, 5])] += (
            rng.choice([-1, 1]) * gain(rng.uniform(22, 55)) * rate_hz / 500
        )

"""Harmless sources that stay in one place: hum, stray knocks and traffic on a road that crosses the cable."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from daswatch.simulation.ground import Ground
from daswatch.simulation.render import Source
from daswatch.simulation.shapes import Impact, add_at, band_noise, engine, gain, log_uniform, spells


@dataclass(frozen=True)
class Hum:
    """A pump, fan or transformer. Some run all the time, and some are switched by a thermostat."""

    place_m: float
    offset_m: float
    ground: Ground
    level_db: float
    seed: int

    @classmethod
    def draw(cls, rng: Generator, ground: Ground, from_m: float, to_m: float) -> Hum:
        heard = replace(ground, fade_m=ground.fade_m * log_uniform(rng, 0.2, 2))
        return cls(
            rng.uniform(from_m, to_m), log_uniform(rng, 1, 30), heard, rng.uniform(3, 28), int(rng.integers(2**63))
        )

    def source(self, duration_s: float, seed: int) -> Source:
        def sound(rate_hz: float) -> np.ndarray:
            own, today = np.random.default_rng(self.seed), np.random.default_rng(seed)
            count = int((duration_s + 4) * rate_hz)
            pitch_hz, hiss, switched = log_uniform(own, 8, 60), log_uniform(own, 0.01, 3), own.random() < 0.3
            wave = engine(own, count, rate_hz, min(pitch_hz, 0.4 * rate_hz), log_uniform(own, 1e-4, 4e-3))
            wave = (wave + hiss * band_noise(today, count, rate_hz, pitch_hz / 2, pitch_hz * 2)) / np.hypot(1, hiss)
            if switched:
                running = spells(today, int(duration_s) + 5, log_uniform(today, 15, 120), log_uniform(today, 15, 120))
                wave *= np.interp(np.arange(count) / rate_hz, np.arange(len(running)), running)
            return wave

        span_s = np.array([-3, duration_s + 1])
        return Source(span_s, np.full(2, self.place_m), self.offset_m, self.ground, sound, float(gain(self.level_db)))


def strays(
    rng: Generator, ground: Ground, from_m: float, to_m: float, duration_s: float, per_km_hour: float
) -> Iterator[Source]:
    """A door, a dropped load or a falling branch; or the swell of a vehicle that crosses the cable."""
    offsets_m = [log_uniform(rng, 1, 25) for _ in range(2)]
    for _ in range(rng.poisson(per_km_hour * (to_m - from_m) / 1000 * duration_s / 3600)):
        seed, length_s = rng.integers(2**63), rng.uniform(2, 9)

        def sound(rate_hz: float, seed: int = int(seed), length_s: float = length_s) -> np.ndarray:
            rng, count = np.random.default_rng(seed), int(length_s * rate_hz)
            if rng.random() < 0.3:
                pitch_hz = log_uniform(rng, 10, 60)
                return 0.4 * band_noise(rng, count, rate_hz, pitch_hz / 2, pitch_hz * 2) * np.hanning(count) ** 2
            wave, knock = np.zeros(count), Impact.draw(rng, (10, 130), (0.01, 0.25))
            for time_s in (0, *rng.uniform(0.1, 1.2, rng.choice(3, p=[0.6, 0.3, 0.1]))):
                add_at(wave, rate_hz, time_s, rng.lognormal(0, 0.4) * knock.strike(rng, rate_hz))
            return wave

        span_s = rng.uniform(-2, duration_s) + np.array([0, length_s])
        place_m, force = np.full(2, rng.uniform(from_m, to_m)), float(gain(rng.uniform(10, 38)))
        yield Source(span_s, place_m, float(rng.choice(offsets_m)), ground, sound, force)

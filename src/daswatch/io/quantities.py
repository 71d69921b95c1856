"""Turning what a file says it holds into strain rate."""

from __future__ import annotations

import re
from enum import Enum

import numpy as np

from daswatch.errors import InputError
from daswatch.types import SATURATED_SHARE

HALF_GAUGE_M = 2.5
NOT_WAVEFORMS = re.compile("temperature|spectr|fourier|energy|stalta|kurtosis|envelope|correlation|tau p|dispersion")


class Quantity(Enum):
    RATE = "strain rate"
    STRAIN = "strain"
    PHASE = "phase"
    VELOCITY = "velocity"

    @classmethod
    def of(cls, description: str, unit: str) -> Quantity:
        """By the description, or else the unit. A file that says nothing is taken as it is."""
        words = description.lower().replace("_", " ")
        unit = re.sub(r"^[\d.]+|\s", "", unit.lower())
        if NOT_WAVEFORMS.search(words):
            raise InputError(f"holds {words}, not waveforms")
        if "velocity" in words or "deformation rate" in words:
            return cls.VELOCITY
        if "rate" in words or "differen" in words:
            return cls.RATE
        if re.fullmatch("[nµμumc]?m/s", unit):
            return cls.VELOCITY
        if re.search(r"/\(?s|hz|\*s", unit):
            return cls.RATE
        if "phase" in words or unit.startswith("rad"):
            return cls.PHASE
        return cls.STRAIN if "strain" in words or unit.endswith(("strain", "ϵ")) else cls.RATE


class Converter:
    """Converts consecutive slices, [time, channel], so that the cuts between them leave no mark."""

    def __init__(self, quantity: Quantity, rate_hz: float, spacing_m: float) -> None:
        self.quantity, self.rate_hz, self.spacing_m = quantity, rate_hz, spacing_m
        self.previous: np.ndarray | None = None

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        if self.quantity is Quantity.RATE:
            return samples
        samples = samples.astype(np.result_type(samples, np.float32), copy=False)
        with np.errstate(invalid="ignore", over="ignore"):
            return self._along_fibre(samples) if self.quantity is Quantity.VELOCITY else self._over_time(samples)

    def _over_time(self, samples: np.ndarray) -> np.ndarray:
        steps = np.empty_like(samples)
        np.subtract(samples[1:], samples[:-1], out=steps[1:])
        steps[0] = 0 if self.previous is None else samples[0] - self.previous
        self.previous = samples[-1].copy()
        if self.quantity is Quantity.PHASE and not (np.abs(samples) > 2 * np.pi).any():  # it may be wrapped
            steps -= (2 * np.pi) * np.rint(steps / (2 * np.pi))
        steps *= self.rate_hz
        return steps

    def _along_fibre(self, samples: np.ndarray) -> np.ndarray:
        """A centred difference between live channels, so that a dead one does not spoil its neighbours."""
        dead = dead_channels(samples)
        live = np.flatnonzero(~dead)
        if len(live) < 2:
            return np.full_like(samples, np.nan)
        half, rank = max(1, round(HALF_GAUGE_M / self.spacing_m)), np.cumsum(~dead) - 1
        before, after = (live[np.clip(rank - half, 0, len(live) - 2)], live[np.clip(rank + half, 1, len(live) - 1)])
        rates = samples.take(after, axis=1)
        rates -= samples.take(before, axis=1)
        rates *= (1 / ((after - before) * self.spacing_m)).astype(rates.dtype)
        rates[:, dead] = samples[:, dead]
        return rates


def dead_channels(samples: np.ndarray) -> np.ndarray:
    """The channels of `samples[time, channel]` that never take two different finite values."""
    dead = np.full(samples.shape[1], len(samples) > 1)
    for step in (len(samples) // 8 + 1, 1):  # a few rows clear nearly all channels
        suspects = samples[::step, dead]
        if suspects.dtype.kind == "f":
            suspects[np.isinf(suspects)] = np.nan
        dead[dead] = ~(np.fmax.reduce(suspects) > np.fmin.reduce(suspects))
    return dead


def saturated_channels(samples: np.ndarray) -> np.ndarray:
    """The channels of `samples[time, channel]` that vary, yet are mostly at their highest or lowest value."""
    highest, lowest = samples.max(axis=0), samples.min(axis=0)
    at_rails = np.count_nonzero((samples == highest) | (samples == lowest), axis=0)
    return (highest > lowest) & (at_rails > max(SATURATED_SHARE * len(samples), 8))

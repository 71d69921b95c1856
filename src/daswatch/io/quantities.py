"""Turning what a file says it holds into strain rate."""

from __future__ import annotations

import re
from enum import Enum

import numpy as np

from daswatch.errors import NotWaveformsError
from daswatch.types import SATURATED_SHARE

HALF_GAUGE_M = 2.5
NOT_WAVEFORMS = re.compile(
    r"temperature|spectr|fourier|energy|stalta|kurtosis|envelope|correlation|tau p|dispersion|"
    r"\b(psd|fft|fbe|(dsp|rms|db)\b)"
)
PER_SECOND = re.compile(r"[/|*·](\((m[*·]?)?)?s(ec(ond)?)?(?![a-z])|hz|s\^?-1")


class Quantity(Enum):
    RATE = "strain rate"
    STRAIN = "strain"
    PHASE = "phase"
    VELOCITY = "velocity"
    DISPLACEMENT = "displacement"

    @classmethod
    def of(cls, description: str, unit: str) -> Quantity:
        """By the description, or else the unit. A file that says nothing is taken as it is."""
        description = description.replace("_", " ")
        words = description.lower()
        if NOT_WAVEFORMS.search(words):
            raise NotWaveformsError(f"holds {description}, not waveforms")
        unit = re.sub(r"^[\d.]+|\s", "", unit.lower().replace(" per ", "/"))
        says_rate = re.search(r"(\b|strain|phase)rate\b|differen|derivative", words)
        is_a_rate = says_rate and "integra" not in words
        is_of_the_ground = "deformation" in words or "displacement" in words
        if "velocity" in words or (is_of_the_ground and is_a_rate):
            return cls.VELOCITY
        if is_a_rate:
            return cls.RATE
        if re.fullmatch(r"[nµμumc]?m(/s|\*?s\^?-1)", unit):
            return cls.VELOCITY
        if PER_SECOND.search(unit):
            return cls.RATE
        if "phase" in words or unit.startswith(("rad", "deg")):
            return cls.PHASE
        if "strain" in words or unit.endswith(("strain", "ϵ", "ε", "m/m")):
            return cls.STRAIN
        return cls.DISPLACEMENT if is_of_the_ground else cls.RATE

    def unit_as_a_rate(self, unit: str) -> str:
        """What `unit` becomes when such samples are converted."""
        if not unit or self is Quantity.RATE:
            return unit
        per = {Quantity.VELOCITY: "/m", Quantity.DISPLACEMENT: "/m/s"}.get(self, "/s")
        return f"({unit}){per}"


def one_turn(unit: str) -> float:
    """The phase at which samples in `unit` wrap. OptaSense counts in `rad * 2PI/2^16`."""
    if bits := re.search(r"pi\s*/\s*\(?2\s*(?:\^|\*\*)\s*(\d+)", unit.lower()):
        return 2.0 ** int(bits[1])
    factor, name = re.findall(r"([\d.]*)\s*(.*)", unit.lower())[0]
    return (360.0 if name.startswith("deg") else 2 * np.pi) / (float(factor or 1) or 1)


class Converter:
    """Converts consecutive slices, [time, channel], so that the cuts between them leave no mark."""

    def __init__(self, quantity: Quantity, rate_hz: float, spacing_m: float, unit: str = "") -> None:
        self.quantity = quantity
        self.rate_hz = rate_hz
        self.spacing_m = spacing_m
        self.turn = one_turn(unit)
        self.previous: np.ndarray | None = None

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        if self.quantity is Quantity.RATE:
            return samples
        floats = samples.astype(np.result_type(samples, np.float32), copy=False)
        with np.errstate(invalid="ignore", over="ignore"):
            if self.quantity in (Quantity.VELOCITY, Quantity.DISPLACEMENT):
                floats = self._along_fibre(floats)
            if self.quantity is Quantity.VELOCITY:
                return floats
            return self._over_time(floats, self._wraps_at(samples))

    def _wraps_at(self, samples: np.ndarray) -> float | None:
        """Phase that stays within a turn may be wrapped there. Whole numbers wrap where their type ends, too."""
        if self.quantity is not Quantity.PHASE:
            return None
        type_range = None if samples.dtype.kind == "f" else 2.0 ** (8 * samples.itemsize)
        if type_range and self.turn == 2 * np.pi:  # they are counts, whatever the unit says
            return type_range
        is_within_a_turn = not ((samples > self.turn).any() or (samples < -self.turn).any())
        return self.turn if is_within_a_turn else type_range

    def _over_time(self, samples: np.ndarray, wraps_at: float | None) -> np.ndarray:
        steps = np.empty_like(samples)
        np.subtract(samples[1:], samples[:-1], out=steps[1:])
        steps[0] = 0 if self.previous is None else samples[0] - self.previous
        self.previous = samples[-1].copy()
        if wraps_at:
            steps -= wraps_at * np.rint(steps / wraps_at)
        steps *= self.rate_hz
        return steps

    def _along_fibre(self, samples: np.ndarray) -> np.ndarray:
        """A centred difference between live channels, so that a dead one does not spoil its neighbours."""
        dead = dead_channels(samples)
        live = np.flatnonzero(~dead)
        if len(live) < 2:
            return np.full_like(samples, np.nan)
        half = max(1, round(HALF_GAUGE_M / self.spacing_m))
        rank = np.cumsum(~dead) - 1
        before = live[np.clip(rank - half, 0, len(live) - 2)]
        after = live[np.clip(rank + half, 1, len(live) - 1)]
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
    highest = samples.max(axis=0)
    lowest = samples.min(axis=0)
    at_rails = np.count_nonzero((samples == highest) | (samples == lowest), axis=0)
    return (highest > lowest) & (at_rails > max(SATURATED_SHARE * len(samples), 8))

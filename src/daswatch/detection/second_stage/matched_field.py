"""How well a wavefront matches that of a source beside a straight fibre, for every offset, gauge length and soil.

A surface wave spreads in circles, and the fibre measures the difference in its displacement along the cable between
the two ends of a gauge length. Only phases are compared, since real ground damps each frequency in its own way.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from daswatch.detection.second_stage.spectra import Wavefront
from daswatch.detection.simd import LANES, load, load_one, spread, store

OFFSETS_M = np.geomspace(1, 100, 24)
# Recordings seldom state their gauge length. At 0, the fibre hears scattered waves from every side alike.
GAUGES_M = np.array([0, 2, 5, 8, 10, 12.5, 15, 20])
# One more response stands for any mixture of those, whose sign may flip anywhere. It is matched on doubled phases.
ANY_SIGN = len(GAUGES_M)
RESPONSES = len(GAUGES_M) + 1
ANY_SIGN_FACTOR = 1.6  # makes up for the doubling of its phase errors; at 1 it seldom wins where it should
# A soil is a speed at `SOIL_HZ`, and the power by which that falls with frequency.
SOIL_HZ = 30.0
SOIL_SPEEDS_M_S, SOIL_DISPERSIONS = (
    one.ravel() for one in np.meshgrid(np.geomspace(95, 900, 56), [0, 0.15, 0.3, 0.45])
)
WAVENUMBER_STEP = 0.025  # radians a metre; half of it puts the furthest channel under a radian out
MOST_STEPS = 120  # waves under 2 m long are lost within any gauge
# The wave's fall with distance only sets the balance of a gauge's two ends, so a middling one serves all ground.
SPREADING = 0.8
FADE_M = 40.0
LEAST_MISFIT = 0.15  # no band is believed to match better than this, so that one clean tone does not decide alone
# `_reward` is a curve with these three constants, which were fitted to the logarithm.
REWARD_SLOPE = np.float32(0.45)
REWARD_BEND = np.float32(0.42)
REWARD_POLE = np.float32(1 + 2 * LEAST_MISFIT - 0.03)
ZERO = np.float32(0)
ONE = np.float32(1)
TINY = np.float32(1e-24)


class Turning(NamedTuple):
    """Each gauge end's amplitude, and how its phase turns with a step of wavenumber.

    All are [tile, channel, end, lane]. A lane holds a source, which is a gauge and an offset.
    """

    amplitudes: np.ndarray
    cos: np.ndarray
    sin: np.ndarray


def wavenumbers(frequencies_hz: np.ndarray, soil: int | slice = slice(None)) -> np.ndarray:
    """In radians a metre, [soil, frequency]."""
    speeds_m_s = SOIL_SPEEDS_M_S[soil, None] * (frequencies_hz / SOIL_HZ) ** -SOIL_DISPERSIONS[soil, None]
    return 2 * np.pi * frequencies_hz / speeds_m_s


def steering(along_m: np.ndarray, offset_m: float, gauge_m: float, wavenumber: np.ndarray) -> np.ndarray:
    """Unit phasors, [wavenumber, ...], of the strain at `along_m[...]` from the source's place."""
    distances_m, amplitudes = _gauge_ends(np.abs(along_m), np.array(offset_m), np.array(gauge_m))
    phases = np.multiply.outer(wavenumber.astype(np.float32), distances_m)
    strain = (amplitudes * np.cos(phases)).sum(axis=1) - 1j * (amplitudes * np.sin(phases)).sum(axis=1)
    return strain / (np.abs(strain) + 1e-12)


def match(wavefront: Wavefront, place_m: float) -> np.ndarray:
    """The log likelihood, up to a factor, of each [soil, response, offset] for a source at `place_m`."""
    along_m = wavefront.positions_m - place_m
    left = int(np.count_nonzero(along_m < 0))
    phasors, weights = _normalised(wavefront)
    steps = _steps(wavefront)
    parts = []
    for gauges_m, power, factor in ((GAUGES_M, 1, 1.0), (GAUGES_M[:1], 2, ANY_SIGN_FACTOR)):
        distances_m, amplitudes = _gauge_ends(np.abs(along_m)[:, None, None], OFFSETS_M, gauges_m[:, None])
        turns = _as_tiles(distances_m) * np.float32(power * WAVENUMBER_STEP)
        turning = Turning(_as_tiles(amplitudes), np.cos(turns), np.sin(turns))
        matched = _match(with_phase_times(phasors, power), weights, left, turning, steps)
        parts.append(factor * matched[:, : len(gauges_m) * len(OFFSETS_M)])
    return np.hstack(parts).reshape(len(steps), RESPONSES, len(OFFSETS_M))


def match_plainly(wavefront: Wavefront, place_m: float) -> np.ndarray:
    """The reference for `match`."""
    along_m = wavefront.positions_m - place_m
    phasors, weights = _normalised(wavefront)
    steps = _steps(wavefront)
    every_wavenumber = WAVENUMBER_STEP * np.arange(steps.max() + 1)
    likelihood = np.zeros((len(steps), RESPONSES, len(OFFSETS_M)))
    for response, offset in np.ndindex(likelihood.shape[1:]):
        expected = steering(along_m, float(OFFSETS_M[offset]), gauge_of(response), every_wavenumber)[steps]
        steered = with_phase_times(phasors * expected.conj(), 2 if response == ANY_SIGN else 1)
        rewards = _reward.py_func(flank_sum(steered, along_m) ** 2)
        likelihood[:, response, offset] = (rewards * (steps <= MOST_STEPS)) @ weights
    likelihood[:, ANY_SIGN] *= ANY_SIGN_FACTOR
    return likelihood


def gauge_of(response: int) -> float:
    return 0.0 if response == ANY_SIGN else float(GAUGES_M[response])


def with_phase_times(phasors: np.ndarray, power: int) -> np.ndarray:
    """`power` is 1 or 2. Sizes stay as they are."""
    return phasors if power == 1 else phasors * phasors / (np.abs(phasors) + 1e-12)


def flank_sum(steered: np.ndarray, along_m: np.ndarray) -> np.ndarray:
    """Over the last axis. The two flanks add in size, so that an error in the place costs little."""
    return np.abs(steered[..., along_m < 0].sum(axis=-1)) + np.abs(steered[..., along_m >= 0].sum(axis=-1))


def _gauge_ends(along_m: np.ndarray, offset_m: np.ndarray, gauge_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distance of each end of a gauge from the source, and its signed part in the strain; both [end, ...]."""
    ends_m = np.stack([along_m + gauge_m / 2, along_m - gauge_m / 2]).astype(np.float32)
    distances_m = np.sqrt(ends_m**2 + offset_m.astype(np.float32) ** 2)
    amplitudes = ends_m * np.exp(-distances_m / FADE_M - (1 + SPREADING) * np.log(distances_m))
    amplitudes[1] *= -1
    return distances_m, np.where(gauge_m > 0, amplitudes / (np.abs(amplitudes).sum(axis=0) + 1e-30), np.float32(1))


def _as_tiles(values: np.ndarray) -> np.ndarray:
    """From [end, channel, gauge, offset] to the axes of `Turning`. Zeros fill the last tile."""
    ends, channels, gauges, offsets = values.shape
    padded = np.zeros((ends, channels, math.ceil(gauges * offsets / LANES) * LANES), np.float32)
    padded[:, :, : gauges * offsets] = values.reshape(ends, channels, -1)
    return np.ascontiguousarray(padded.reshape(ends, channels, -1, LANES).transpose(2, 1, 0, 3))


def _normalised(wavefront: Wavefront) -> tuple[np.ndarray, np.ndarray]:
    """Phasors whose sizes sum to 1 in each band, and how much each band counts."""
    sizes = np.abs(wavefront.phasors).sum(axis=1) + 1e-12
    return (wavefront.phasors / sizes[:, None]).astype(np.complex64), np.sqrt(sizes / sizes.max(), dtype=np.float32)


def _steps(wavefront: Wavefront) -> np.ndarray:
    return np.rint(wavenumbers(wavefront.frequencies_hz) / WAVENUMBER_STEP).astype(np.int64).clip(1)


@njit(forceinline=True)
def _reward(fit: Any) -> Any:
    """Close to -ln(1 + LEAST_MISFIT - fit), as for phase errors of unknown spread, and far cheaper."""
    return fit * (REWARD_SLOPE + REWARD_BEND / (REWARD_POLE - fit))


@njit(cache=True, nogil=True)
def _match(phasors: np.ndarray, weights: np.ndarray, left: int, turning: Turning, steps: np.ndarray) -> np.ndarray:
    """[soil, source]. The first `left` channels are one flank. Each wavenumber's steering is made from the last."""
    tiles, channels, _, _ = turning.amplitudes.shape
    real_parts = np.ascontiguousarray(phasors.real)
    imaginary_parts = np.ascontiguousarray(phasors.imag)
    last_step = min(steps.max(), MOST_STEPS)
    is_needed = np.zeros((last_step + 1, len(phasors)), np.bool_)
    for soil, band in np.ndindex(steps.shape):
        if steps[soil, band] <= last_step:
            is_needed[steps[soil, band], band] = True
    rewards = np.empty((last_step + 1, len(phasors), LANES), np.float32)
    expected = np.empty((channels, 2, LANES), np.float32)
    likelihood = np.empty((len(steps), tiles * LANES), np.float32)
    for tile in range(tiles):
        real = turning.amplitudes[tile].copy()
        imaginary = np.zeros_like(real)
        cos = turning.cos[tile]
        sin = turning.sin[tile]
        for step in range(1, last_step + 1):
            _turn(real, imaginary, cos, sin, expected)
            for band in range(len(phasors)):
                if is_needed[step, band]:
                    fit = _size_of_sum(real_parts, imaginary_parts, band, expected, 0, left)
                    fit = fit + _size_of_sum(real_parts, imaginary_parts, band, expected, left, channels)
                    store(rewards, (step * len(phasors) + band) * LANES, _reward(fit * fit))
        for soil in range(len(steps)):
            total = spread(ZERO)
            for band in range(len(phasors)):
                if steps[soil, band] <= last_step:
                    total = total + weights[band] * load(rewards, (steps[soil, band] * len(phasors) + band) * LANES)
            store(likelihood, (soil * tiles + tile) * LANES, total)
    return likelihood


@njit(forceinline=True)
def _turn(real: np.ndarray, imaginary: np.ndarray, cos: np.ndarray, sin: np.ndarray, expected: np.ndarray) -> None:
    """Turn each gauge end's phasor by a step, and put each gauge's unit phasor in `expected[channel, part, lane]`."""
    for first in range(0, real.size, 2 * LANES):
        real_sum = imaginary_sum = spread(ZERO)
        for end in range(2):
            k = first + end * LANES
            new_real = load(real, k) * load(cos, k) - load(imaginary, k) * load(sin, k)
            new_imaginary = load(real, k) * load(sin, k) + load(imaginary, k) * load(cos, k)
            store(real, k, new_real)
            store(imaginary, k, new_imaginary)
            real_sum = real_sum + new_real
            imaginary_sum = imaginary_sum + new_imaginary
        scale = ONE / math.sqrt(TINY + real_sum * real_sum + imaginary_sum * imaginary_sum)
        store(expected, first, real_sum * scale)
        store(expected, first + LANES, imaginary_sum * scale)


@njit(forceinline=True)
def _size_of_sum(real: np.ndarray, imaginary: np.ndarray, band: int, expected: np.ndarray, lo: int, hi: int) -> Any:
    """Of a band's phasors times those that are expected, over some channels. Four sums keep the CPU busy."""
    real_real = real_imaginary = imaginary_real = imaginary_imaginary = spread(ZERO)
    for channel in range(lo, hi):
        heard_real = load_one(real, band * real.shape[1] + channel)
        heard_imaginary = load_one(imaginary, band * real.shape[1] + channel)
        expected_real = load(expected, 2 * channel * LANES)
        expected_imaginary = load(expected, (2 * channel + 1) * LANES)
        real_real = real_real + heard_real * expected_real
        real_imaginary = real_imaginary + heard_real * expected_imaginary
        imaginary_real = imaginary_real + heard_imaginary * expected_real
        imaginary_imaginary = imaginary_imaginary + heard_imaginary * expected_imaginary
    real_sum = real_real - imaginary_imaginary
    imaginary_sum = real_imaginary + imaginary_real
    return math.sqrt(real_sum * real_sum + imaginary_sum * imaginary_sum)

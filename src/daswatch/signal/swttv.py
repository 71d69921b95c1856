"""Ding and Selesnick's wavelet and total-variation denoising, on the stationary wavelet transform."""

from __future__ import annotations

from itertools import repeat

import numpy as np
import pywt
from numba import njit

from daswatch.signal.total_variation import total_variation

WAVELET = pywt.Wavelet("db4")
TAPS = np.array([WAVELET.dec_lo, WAVELET.dec_hi]) / np.sqrt(2)  # so that the transform keeps energy
LEVELS = 5
ROUNDS = 20
MU = 1.0
TV_LENGTH = 4096  # the rule for beta grows with the length, and would flatten a long trace


@njit(cache=True, nogil=True, fastmath=True)
def _add_shifted(out: np.ndarray, values: np.ndarray, weight: float, shift: int) -> None:
    """out += weight * np.roll(values, shift)"""
    shift %= len(out)
    for target, source in ((out[shift:], values[: len(out) - shift]), (out[:shift], values[len(out) - shift :])):
        for i in range(len(target)):
            target[i] += weight * source[i]


@njit(cache=True, nogil=True)
def analyse(trace: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """The circular, undecimated transform W of a trace of any length: [level, time], finest first, then the rest."""
    bands, smooth = np.zeros((LEVELS + 1, len(trace))), trace
    for level in range(LEVELS):
        smoother = bands[LEVELS] if level == LEVELS - 1 else np.zeros(len(trace))
        for k in range(taps.shape[1]):
            _add_shifted(smoother, smooth, taps[0, k], (k - taps.shape[1] // 2) << level)
            _add_shifted(bands[level], smooth, taps[1, k], (k - taps.shape[1] // 2) << level)
        smooth = smoother
    return bands


@njit(cache=True, nogil=True)
def synthesise(bands: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """The transpose of W, which is also its inverse."""
    smooth = bands[LEVELS]
    for level in range(LEVELS - 1, -1, -1):
        finer = np.zeros(bands.shape[1])
        for k in range(taps.shape[1]):
            _add_shifted(finer, smooth, taps[0, k], (taps.shape[1] // 2 - k) << level)
            _add_shifted(finer, bands[level], taps[1, k], (taps.shape[1] // 2 - k) << level)
        smooth = finer
    return smooth


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def shrink(p: float, threshold: float, a: float, arctangent: bool) -> float:
    """The x that minimises (p - x)^2 / 2 + threshold * phi(x; a), for the logarithmic or the arctangent penalty."""
    size = abs(p)
    if size <= threshold:
        return 0.0
    if not arctangent:
        x = size / 2 - 1 / (2 * a) + np.sqrt((size / 2 + 1 / (2 * a)) ** 2 - threshold / a)
    else:
        x = size
        for _ in range(5):  # Newton's method on x + threshold / (1 + ax + (ax)^2) = size
            bend = 1 + a * x * (1 + a * x)
            x -= (x + threshold / bend - size) / (1 - threshold * a * (1 + 2 * a * x) / bend**2)
    return x if p > 0 else -x


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _solve(trace: np.ndarray, taps: np.ndarray, weights: np.ndarray, beta: float, arctangent: bool) -> np.ndarray:
    """ADMM on |Wz - c|^2 / 2 + the sum of weights[j] phi(c_j) + beta |D W'c|_1.

    The scaled dual d is always W of some trace, so the sweep keeps only u - d, as `pull`, and d itself.
    """
    data = analyse(trace, taps)
    pull, dual, c, smooth = data.copy(), np.zeros_like(data), np.empty_like(data), np.empty_like(trace)
    estimate, dual_trace = trace, np.zeros_like(trace)
    for _ in range(ROUNDS):
        for level in range(LEVELS + 1):
            weight = weights[level] if level < LEVELS else 0.0
            for i in range(len(trace)):
                p = (data[level, i] + MU * pull[level, i]) / (1 + MU)
                c[level, i] = shrink(p, weight / (1 + MU), 1 / weight, arctangent) if weight > 0 else p
        estimate = synthesise(c, taps)
        for i in range(len(trace)):
            dual_trace[i] += estimate[i]
        total_variation(dual_trace, beta / MU, smooth)
        for i in range(len(trace)):
            dual_trace[i] -= smooth[i]
        new_dual = analyse(dual_trace, taps)
        for level in range(LEVELS + 1):
            for i in range(len(trace)):
                pull[level, i] = c[level, i] + dual[level, i] - 2 * new_dual[level, i]
        dual = new_dual
    return estimate


def swttv(values: np.ndarray, noise_power: np.ndarray, after_vmd: bool) -> np.ndarray:
    """Denoise `values[trace, time]`, whose noise has the spectrum `noise_power[trace, frequency]`."""
    kappa, eta = (1.0, 0.99) if after_vmd else (2.5, 0.95)
    impulse = np.eye(1, 2 * (noise_power.shape[1] - 1))[0]
    responses = np.abs(np.fft.rfft(analyse(impulse, TAPS)[:LEVELS])) ** 2
    # White noise of deviation sigma has sigma * 2^(-j/2) at level j, as in the paper.
    weights = kappa * eta * np.sqrt(noise_power @ responses.T / (noise_power.shape[1] - 1))
    betas = (1 - eta) * np.sqrt(min(values.shape[1], TV_LENGTH) * np.median(noise_power, axis=1)) / 4
    return np.array([_solve(*one, not after_vmd) for one in zip(values, repeat(TAPS), weights, betas, strict=False)])

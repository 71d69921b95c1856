"""Ding and Selesnick's wavelet and total-variation denoising, on the stationary wavelet transform."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pywt
from numba import njit

from daswatch.signal.noise import resampled
from daswatch.signal.settings import VMD_METHODS, Settings
from daswatch.signal.total_variation import total_variation

ROUNDS = 20  # of ADMM
MU = 1.0  # ADMM's step, which sets how fast it settles and not where
TV_LENGTH = 4096  # the rule for beta grows with the length, and would flatten a long trace


@dataclass(frozen=True)
class Penalty:
    """Thresholds are `kappa` deviations of the noise. The share `eta` goes to the wavelets, and the rest to TV."""

    kappa: float
    eta: float
    arctangent: bool


ALONE = Penalty(kappa=2.5, eta=0.95, arctangent=True)  # Ding and Selesnick's values
AFTER_VMD = Penalty(kappa=1.0, eta=0.99, arctangent=False)  # gentler, since VMD has taken most of the noise already


def filter_taps(wavelet: str) -> np.ndarray:
    """The low-pass and the high-pass filter, [2, tap], scaled so that the transform keeps energy."""
    filters = pywt.Wavelet(wavelet)
    return np.array([filters.dec_lo, filters.dec_hi]) / np.sqrt(2)


@njit(cache=True, nogil=True, fastmath=True)
def _add_shifted(out: np.ndarray, values: np.ndarray, weight: float, shift: int) -> None:
    """out += weight * np.roll(values, shift)"""
    shift %= len(out)
    for target, source in ((out[shift:], values[: len(out) - shift]), (out[:shift], values[len(out) - shift :])):
        for i in range(len(target)):
            target[i] += weight * source[i]


@njit(cache=True, nogil=True)
def analyse(trace: np.ndarray, taps: np.ndarray, levels: int) -> np.ndarray:
    """The circular, undecimated transform W of a trace of any length: [level, time], finest first, then the rest."""
    bands = np.zeros((levels + 1, len(trace)))
    smooth = trace
    for level in range(levels):
        smoother = bands[levels] if level == levels - 1 else np.zeros(len(trace))
        for k in range(taps.shape[1]):
            _add_shifted(smoother, smooth, taps[0, k], (k - taps.shape[1] // 2) << level)
            _add_shifted(bands[level], smooth, taps[1, k], (k - taps.shape[1] // 2) << level)
        smooth = smoother
    return bands


@njit(cache=True, nogil=True)
def synthesise(bands: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """The transpose of W, which is also its inverse."""
    levels = len(bands) - 1
    smooth = bands[levels]
    for level in range(levels - 1, -1, -1):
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
    levels = len(weights)
    data = analyse(trace, taps, levels)
    pull = data.copy()
    dual = np.zeros_like(data)
    c = np.empty_like(data)
    smooth = np.empty_like(trace)
    dual_trace = np.zeros_like(trace)
    estimate = trace
    for _ in range(ROUNDS):
        for level in range(levels + 1):
            weight = weights[level] if level < levels else 0.0
            for i in range(len(trace)):
                p = (data[level, i] + MU * pull[level, i]) / (1 + MU)
                c[level, i] = shrink(p, weight / (1 + MU), 1 / weight, arctangent) if weight > 0 else p
        estimate = synthesise(c, taps)
        for i in range(len(trace)):
            dual_trace[i] += estimate[i]
        total_variation(dual_trace, beta / MU, smooth)
        for i in range(len(trace)):
            dual_trace[i] -= smooth[i]
        new_dual = analyse(dual_trace, taps, levels)
        for level in range(levels + 1):
            for i in range(len(trace)):
                pull[level, i] = c[level, i] + dual[level, i] - 2 * new_dual[level, i]
        dual = new_dual
    return estimate


def swttv(values: np.ndarray, noise_power: np.ndarray, settings: Settings) -> np.ndarray:
    """Denoise `values[trace, time]`, whose noise has the spectrum `noise_power[trace, frequency]`."""
    penalty = AFTER_VMD if settings.method in VMD_METHODS else ALONE
    taps = filter_taps(settings.wavelet)
    top = max(noise_power.shape[1] - 1, 8 << settings.level)  # eight frequencies within the deepest level's band
    impulse = np.eye(1, 2 * top)[0]
    responses = np.abs(np.fft.rfft(analyse(impulse, taps, settings.level)[:-1])) ** 2
    # White noise of deviation sigma has sigma * 2^(-j/2) at level j, as Ding and Selesnick have it.
    weights = penalty.kappa * penalty.eta * np.sqrt(resampled(noise_power, top + 1) @ responses.T / top)
    betas = (1 - penalty.eta) * np.sqrt(min(values.shape[1], TV_LENGTH) * np.median(noise_power, axis=1)) / 4
    out = np.empty_like(values)
    for k, trace in enumerate(values):
        out[k] = _solve(trace, taps, weights[k], betas[k], penalty.arctangent)
    return out

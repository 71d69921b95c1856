"""The rules that choose which of a trace's modes hold signal. Each returns a mask, [trace, mode]."""

from __future__ import annotations

import numpy as np
from scipy import fft

from daswatch.signal.modes import Decomposition
from daswatch.signal.noise import BINS

POWER_MARGIN = 1.5  # a mode of noise alone settles on a chance peak, and so is somewhat stronger than its share
GAUSSIAN_KURTOSIS = 3
KURTOSIS_ERRORS = 2  # standard errors by which a mode must pass that; with none, a third of the modes of noise do


def by_power(result: Decomposition, noise_power: np.ndarray, alpha: float) -> np.ndarray:
    """Keep the modes that are stronger than `noise_power[trace, frequency]` would make them, steady or not."""
    gains = _gains(result, alpha, noise_power.shape[1])
    noise_in_mode = (noise_power[:, None] * gains**2).mean(axis=2)
    return _or_strongest((result.modes**2).mean(axis=2) > POWER_MARGIN * noise_in_mode, result, alpha)


def by_kurtosis(result: Decomposition, alpha: float) -> np.ndarray:
    """Keep the modes that are more impulsive than Gaussian noise: the second paper's criterion.

    The kurtosis of a Gaussian series scatters about 3 with a variance of 24 / N times the sum of the fourth powers
    of its autocorrelation (Lomnicki's formula), so a narrow mode must pass 3 by more than a wide one.
    """
    centred = result.modes - result.modes.mean(axis=2, keepdims=True)
    squares = centred**2
    variance = squares.mean(axis=2) + 1e-100
    kurtosis = (squares**2).mean(axis=2) / variance**2
    covariance = fft.irfft(_gains(result, alpha, BINS) ** 2)  # of white noise through each mode's filter
    autocorrelation = covariance / covariance[:, :, :1]
    error = np.sqrt(24 / result.modes.shape[2] * np.square(autocorrelation**2).sum(axis=2))
    return _or_strongest(kurtosis > GAUSSIAN_KURTOSIS + KURTOSIS_ERRORS * error, result, alpha)


def _gains(result: Decomposition, alpha: float, bins: int) -> np.ndarray:
    """The filters, [trace, mode, frequency], through which each converged mode is the input."""
    q = 1 / (alpha * (np.linspace(0, 0.5, bins) - result.centres[:, :, None]) ** 2 + 1e-12)
    return q / (1 + q.sum(axis=1, keepdims=True))


def _or_strongest(kept: np.ndarray, result: Decomposition, alpha: float) -> np.ndarray:
    """A trace in which no mode passes keeps its strongest, so that it does not come back as silence.

    With more modes than a trace has bands, VMD splits a band among several, so those in the same band stay too.
    """
    strongest = result.modes.var(axis=2).argmax(axis=1, keepdims=True)
    distance = np.abs(result.centres - np.take_along_axis(result.centres, strongest, axis=1))
    half_width = 1 / np.sqrt(alpha)  # where a mode's filter has fallen to a half
    return np.where(kept.any(axis=1, keepdims=True), kept, distance < half_width)

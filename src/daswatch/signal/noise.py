"""How much noise a trace has, as power at evenly spaced frequencies from 0 to half the rate.

White noise of variance v has the power v at each of them.
"""

from __future__ import annotations

import numpy as np
import pywt
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

BINS = 257
ALIKE = 1.35


def _periodograms(values: np.ndarray, size: int) -> np.ndarray:
    """[trace, frame, frequency], from half-overlapping Hann windows."""
    window = np.hanning(size + 2)[1:-1]
    frames = sliding_window_view(values, size, axis=1)[:, :: max(1, size // 2)]
    return np.abs(fft.rfft(frames * window)) ** 2 / (window @ window)


def resampled(power: np.ndarray, bins: int) -> np.ndarray:
    """The same spectra at `bins` frequencies."""
    if bins < power.shape[1]:
        power = ndimage.uniform_filter1d(power, round((power.shape[1] - 1) / (bins - 1)) | 1, mode="mirror")
    index = np.linspace(0, power.shape[1] - 1, bins)
    below = np.minimum(index.astype(int), power.shape[1] - 2)
    return power[:, below] + (index - below) * (power[:, below + 1] - power[:, below])


def from_reference(quiet: np.ndarray, pooled: bool) -> np.ndarray:
    """The spectrum of each of `quiet[trace, time]`, or their mean, as finely as so few samples can tell it."""
    size = 2 ** int(np.log2(np.clip(min(quiet.shape[1], (quiet.size if pooled else quiet.shape[1]) / 16), 8, 512)))
    power = _periodograms(quiet, size).mean(axis=1)
    return resampled(power.mean(axis=0, keepdims=True) if pooled else power, BINS)


def from_details(values: np.ndarray) -> np.ndarray:
    """The papers' estimate: white, at the median size of the finest wavelet details."""
    sigma = np.median(np.abs(pywt.dwt(values, "db4", "periodization")[1]), axis=1, keepdims=True) / 0.6745
    return np.repeat(sigma**2, BINS, axis=1)


def from_floor(values: np.ndarray) -> np.ndarray:
    """White, at the level of the quietest part of the spectrum. A broadband signal cannot pass for noise here."""
    power = _periodograms(values, min(32, values.shape[1]))[:, :, 1:-1]
    groups = np.array_split(power, min(4, power.shape[2]), axis=2)
    floors = np.array([np.median(group, axis=(1, 2)) for group in groups]) / np.log(2)
    quiet = floors <= ALIKE * floors.min(axis=0)  # the least of several noisy figures alone would be too low
    power = (floors * quiet).sum(axis=0) / quiet.sum(axis=0)
    power[quiet.sum(axis=0) == 1] *= 0.5  # a spectrum that never levels off may be signal down to its lowest part
    return np.repeat(power[:, None], BINS, axis=1)

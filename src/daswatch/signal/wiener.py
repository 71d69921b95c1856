"""Empirical Wiener filtering at five time scales at once. It is in neither paper, and measures better than both."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from daswatch.signal.noise import resampled

SIZES = (32, 64, 128, 256, 512)
SPARSE, DENSE = 2.4, 0.9  # how many times the noise power to subtract for the first estimate
FILLED = (0.1, 0.35)


class _Frames:
    """The short-time transform with root-Hann windows a quarter apart, scaled so that noise keeps its power."""

    def __init__(self, size: int, count: int) -> None:
        self.size, self.hop, self.count = size, size // 4, count
        self.window = (np.sin(np.pi * (np.arange(size) + 0.5) / size) * np.sqrt(2 / size)).astype(np.float32)

    def analyse(self, values: np.ndarray) -> np.ndarray:
        """[trace, frame, frequency]"""
        margin = self.size - self.hop
        padded = np.pad(values, ((0, 0), (margin, margin + -self.count % self.hop)), "reflect")
        return fft.rfft(sliding_window_view(padded, self.size, axis=1)[:, :: self.hop] * self.window)

    def synthesise(self, spectra: np.ndarray) -> np.ndarray:
        quarters = (fft.irfft(spectra) * (self.window * self.hop)).reshape(*spectra.shape[:2], 4, self.hop)
        total = quarters[:, 3:, 0] + quarters[:, 2:-1, 1] + quarters[:, 1:-2, 2] + quarters[:, :-3, 3]
        return total.reshape(len(spectra), -1)[:, : self.count]


def _power(spectra: np.ndarray) -> np.ndarray:
    return spectra.real**2 + spectra.imag**2


def wiener(values: np.ndarray, noise_power: np.ndarray) -> np.ndarray:
    """Subtract the noise from smoothed spectra for a pilot, and filter again by the pilot's own spectra.

    A signal that fills little of time and frequency gains from subtracting over twice the noise, and one that fills
    much of it loses, so the share that it fills sets how much is subtracted.
    """
    values = values.astype(np.float32)
    scales = [_Frames(size, values.shape[1]) for size in SIZES if size == SIZES[0] or size <= values.shape[1]]
    spectra = [frames.analyse(values) for frames in scales]
    noises = [resampled(noise_power, frames.size // 2 + 1)[:, None].astype(np.float32) + 1e-20 for frames in scales]
    ratios = [
        ndimage.uniform_filter(_power(one) / noise, (1, 5, 3), mode="mirror").clip(1e-9)
        for one, noise in zip(spectra, noises, strict=True)
    ]
    filled = np.mean([(ratio > 2.5).mean(axis=(1, 2)) for ratio in ratios], axis=0)
    subtracted = np.asarray(np.interp(filled, FILLED, (SPARSE, DENSE)), np.float32)[:, None, None]
    pilots = [
        frames.synthesise(one * np.maximum(1 - subtracted / ratio, 0))
        for frames, one, ratio in zip(scales, spectra, ratios, strict=True)
    ]
    pilot, total = np.mean(pilots, axis=0), np.zeros_like(values)
    for frames, one, noise in zip(scales, spectra, noises, strict=True):
        expected = _power(frames.analyse(pilot))
        total += frames.synthesise(one * (expected / (expected + noise)))
    return total / len(scales)

"""The short-time Fourier transform on which the Wiener filter and the guard work."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft


class ShortTime:
    """Root-Hann windows of `size` samples, a quarter apart, over traces of `length` samples.

    The transform is scaled so that noise keeps its power.
    """

    def __init__(self, size: int, length: int) -> None:
        self.size = size
        self.hop = size // 4
        self.length = length
        self.window = (np.sin(np.pi * (np.arange(size) + 0.5) / size) * np.sqrt(2 / size)).astype(np.float32)

    def analyse(self, values: np.ndarray) -> np.ndarray:
        """Turn `values[trace, time]` into spectra, [trace, frame, frequency]."""
        margin = self.size - self.hop
        padded = np.pad(values, ((0, 0), (margin, margin + -self.length % self.hop)), "reflect")
        return fft.rfft(sliding_window_view(padded, self.size, axis=1)[:, :: self.hop] * self.window)

    def synthesise(self, spectra: np.ndarray) -> np.ndarray:
        """Turn `spectra[trace, frame, frequency]` back into traces, by overlapping and adding the frames."""
        quarters = (fft.irfft(spectra) * (self.window * self.hop)).reshape(*spectra.shape[:2], 4, self.hop)
        total = quarters[:, 3:, 0] + quarters[:, 2:-1, 1] + quarters[:, 1:-2, 2] + quarters[:, :-3, 3]
        return total.reshape(len(spectra), -1)[:, : self.length]


def power_of(spectra: np.ndarray) -> np.ndarray:
    """The squared magnitude, without the square root that `abs` takes."""
    return spectra.real**2 + spectra.imag**2

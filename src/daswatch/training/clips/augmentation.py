"""Augmentation: random windows of a clip, as another soil, another pace and another noise floor might give them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import fft

OCTAVES = 8  # under the Nyquist frequency, over which the gain varies
# The added noise is coloured, as a fibre's is: by about 7 dB, over every two octaves.
NOISE_TILT = 0.8
NOISE_KNOTS = 5
FAINTEST_NOISE_DB = -40  # against the window, where it no longer matters


@dataclass(frozen=True)
class Augmentation:
    """How far windows are varied."""

    pace: float  # the most that time is stretched, as a natural logarithm
    tilt: float  # the spread of the gain at each knot, as a natural logarithm
    knots: int  # frequencies with a gain of their own
    noise_db: float  # the most that the added noise stands over the window

    def window(self, rng: Generator, traces: np.ndarray, length: int) -> np.ndarray:
        """Draw `length` samples from one channel of `traces[channel, time]`."""
        trace = traces[rng.integers(len(traces))]
        stretch = np.exp(rng.uniform(-self.pace, self.pace))
        span = min(round(length * stretch), 2 * len(trace))
        # A tenth more at each end lets a clip of just one window be shifted too.
        padded = np.pad(trace, max(span - len(trace), 0) + span // 10, "symmetric")
        first = rng.integers(len(padded) - span + 1)
        spectrum = fft.rfft(padded[first : first + span])[: length // 2 + 1]

        octaves = np.log2(np.arange(1, len(spectrum) + 1) / (length / 2))
        spectrum = spectrum * _random_gains(rng, octaves, self.tilt, self.knots)
        spectrum[0] = 0
        colour = _random_gains(rng, octaves, NOISE_TILT, NOISE_KNOTS)
        noise = rng.standard_normal(2 * len(spectrum)).view(complex) * colour
        noise_share = 10 ** rng.uniform(FAINTEST_NOISE_DB / 20, self.noise_db / 20)
        spectrum += noise * (np.linalg.norm(spectrum) / np.linalg.norm(noise) * noise_share)
        return fft.irfft(spectrum, length) * rng.choice([-1, 1])


def _random_gains(rng: Generator, octaves: np.ndarray, spread: float, knots: int) -> np.ndarray:
    return np.exp(np.interp(octaves, np.linspace(-OCTAVES, 0, knots), rng.normal(0, spread, knots)))


WIDE = Augmentation(pace=0.25, tilt=1.2, knots=9, noise_db=2)  # so that one site's spectra are not learnt by heart
MILD = Augmentation(pace=0.25, tilt=0.45, knots=5, noise_db=-6)  # for clips too short to show more than their spectrum
SLIGHT = Augmentation(
    pace=0.03, tilt=0.15, knots=9, noise_db=-16
)  # for clips that already come from thousands of sites

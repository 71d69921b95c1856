"""Random windows of a clip, as another soil, another pace and another noise floor might give them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import fft


@dataclass(frozen=True)
class Variety:
    """In natural logs: the most that time is stretched, and the spread of the gain at `knots` over eight octaves.

    Added noise is up to `noise_db` over the window.
    """

    pace: float
    tilt: float
    knots: int
    noise_db: float

    def window(self, rng: Generator, traces: np.ndarray, length: int) -> np.ndarray:
        """Of one channel of `traces[channel, time]`."""
        trace, pace = traces[rng.integers(len(traces))], np.exp(rng.uniform(-self.pace, self.pace))
        span = min(round(length * pace), 2 * len(trace))
        padded = np.pad(trace, max(span - len(trace), 0) + span // 10, "symmetric")
        first = rng.integers(len(padded) - span + 1)
        spectrum = fft.rfft(padded[first : first + span])[: length // 2 + 1]
        octaves = np.log2(np.arange(1, len(spectrum) + 1) / (length / 2))
        tilt, hiss = (
            np.exp(np.interp(octaves, np.linspace(-8, 0, knots), rng.normal(0, spread, knots)))
            for spread, knots in ((self.tilt, self.knots), (0.8, 5))
        )
        noise = rng.standard_normal(2 * len(spectrum)).view(complex) * hiss
        spectrum = spectrum * tilt
        spectrum[0] = 0
        spectrum += noise * (
            np.linalg.norm(spectrum) / np.linalg.norm(noise) * 10 ** rng.uniform(-2, self.noise_db / 20)
        )
        return fft.irfft(spectrum, length) * rng.choice([-1, 1])


WIDE = Variety(0.25, 1.2, 9, 2)  # so that one site's spectra are not learnt by heart
MILD = Variety(0.25, 0.45, 5, -6)
SLIGHT = Variety(0.03, 0.15, 9, -16)  # for clips that already come from thousands of sites

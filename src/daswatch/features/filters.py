"""The band filters for one sample rate, and the plain statement of what the energy kernel computes."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import signal

from daswatch.errors import NotExaminedError
from daswatch.features.grid import MIN_RATE_HZ, FeatureSpec

HEADROOM = 2.2  # filters run at no less than this many times the highest band edge


@dataclass(frozen=True, eq=False)
class FilterBank:
    """Decimate by `factor`, then filter with `sections[band]`, in SciPy's second-order form."""

    factor: int
    sections: np.ndarray

    @classmethod
    def design(cls, spec: FeatureSpec, rate_hz: float) -> FilterBank:
        """A band that the rate cannot carry is cut short, or repeats the highest band that it can."""
        top_hz = max(high for _, high in spec.bands_hz)
        factor = max(1, int(rate_hz / max(HEADROOM * top_hz, MIN_RATE_HZ)))
        limit_hz = rate_hz / factor / HEADROOM
        carried = [(low, min(high, limit_hz)) if low * 1.1 < limit_hz else None for low, high in spec.bands_hz]
        highest = max((band for band in carried if band), default=None)
        if highest is None or rate_hz < MIN_RATE_HZ * 0.999:
            needed_hz = max(MIN_RATE_HZ, 1.1 * HEADROOM * min(spec.bands_hz)[0])
            raise NotExaminedError(f"{rate_hz:g} Hz is too slow for the model, which needs {needed_hz:g} Hz")
        sections = [
            signal.butter(spec.order, band or highest, "bandpass", fs=rate_hz / factor, output="sos")
            for band in carried
        ]
        return cls(factor, np.array(sections))

    def kernel_form(self) -> tuple[np.ndarray, np.ndarray]:
        """Poles as [band, section, (a1, a2)], and the gain in power, [band].

        A Butterworth band-pass has all its zeros at 1 and -1, so the numerators need no coefficients.
        """
        gains = (self.sections[:, :, 0].prod(axis=1) / self.factor**2) ** 2
        return np.ascontiguousarray(self.sections[:, :, 4:], np.float32), gains.astype(np.float32)


def energy_reference(samples: np.ndarray, bounds: np.ndarray, bank: FilterBank) -> np.ndarray:
    """Mean square, [row, band, channel], of `samples[bounds[row]:bounds[row + 1]]` in each band."""
    box = np.ones(bank.factor) / bank.factor
    centred = samples[bounds[0] :].astype(float) - samples[bounds[0] : bounds[1]].mean(axis=0, dtype=float)
    slow = signal.lfilter(np.convolve(box, box), 1, centred, axis=0)[bank.factor - 1 :: bank.factor]
    power = np.stack([signal.sosfilt(sos, slow, axis=0) ** 2 for sos in bank.sections], axis=1)
    return np.stack([power[a:b].mean(axis=0) for a, b in pairwise((bounds - bounds[0]) // bank.factor)])

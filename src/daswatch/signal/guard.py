"""The last step of the `power` rule, which gives back the signal that a method took out with the noise."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from daswatch.signal.short_time import ShortTime, power_of
from daswatch.signal.wiener import wiener

SIZE = 128  # samples in a window: the middle one of the Wiener filter's scales
SMOOTHING = (1, 5, 5)  # traces, frames and frequencies that share a weight


def guard(values: np.ndarray, denoised: np.ndarray, noise_power: np.ndarray) -> np.ndarray:
    """Move `denoised[trace, time]` back towards `values` wherever it lacks more than noise can account for.

    At each time and frequency, the result is the input less a share, from 0 to 1, of what the method removed. That
    share is the least-squares fit of what it removed to the noise that the Wiener filter finds there. So the method
    has its way where there is only noise, and the input stays as it is where the signal is far above the noise.
    """
    transform = ShortTime(SIZE, values.shape[1])
    removed = transform.analyse(values - denoised)
    noise = transform.analyse(values - wiener(values, noise_power))
    agreement = ndimage.uniform_filter((removed * noise.conj()).real, SMOOTHING, mode="mirror")
    power = ndimage.uniform_filter(power_of(removed), SMOOTHING, mode="mirror")
    share = np.clip(agreement / np.maximum(power, 1e-100), 0, 1)
    return values - transform.synthesise(share * removed)

"""Empirical Wiener filtering at five time scales at once. It is in neither paper, and measures better than both."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from daswatch.signal.noise import resampled
from daswatch.signal.short_time import ShortTime, power_of

SIZES = (32, 64, 128, 256, 512)  # windows in samples: the short ones suit taps, and the long ones tones
SMOOTHING = (1, 5, 3)  # traces, frames and frequencies over which the pilot's power is averaged
SIGNAL_RATIO = 2.5  # smoothed noise alone seldom has this many times its mean power
# A signal that fills little of time and frequency gains from subtracting over twice the noise, and one that fills
# much of it loses. Between these shares, the multiple that is subtracted falls from the first to the second.
FILLED_SHARES = (0.1, 0.35)
SUBTRACTED = (2.4, 0.9)


def wiener(values: np.ndarray, noise_power: np.ndarray) -> np.ndarray:
    """Denoise `values[trace, time]`, whose noise has the spectrum `noise_power[trace, frequency]`.

    Subtracting the noise from smoothed spectra gives a pilot, whose own spectra then set the Wiener gains.
    """
    values = values.astype(np.float32)
    length = values.shape[1]
    scales = [ShortTime(size, length) for size in SIZES if size == SIZES[0] or size <= length]
    spectra = [scale.analyse(values) for scale in scales]
    noises = [resampled(noise_power, scale.size // 2 + 1)[:, None].astype(np.float32) + 1e-20 for scale in scales]
    ratios = [
        ndimage.uniform_filter(power_of(one) / noise, SMOOTHING, mode="mirror").clip(1e-9)
        for one, noise in zip(spectra, noises, strict=True)
    ]
    filled = np.mean([(ratio > SIGNAL_RATIO).mean(axis=(1, 2)) for ratio in ratios], axis=0)
    subtracted = np.asarray(np.interp(filled, FILLED_SHARES, SUBTRACTED), np.float32)[:, None, None]
    pilots = [
        scale.synthesise(one * np.maximum(1 - subtracted / ratio, 0))
        for scale, one, ratio in zip(scales, spectra, ratios, strict=True)
    ]
    pilot = np.mean(pilots, axis=0)
    total = np.zeros_like(values)
    for scale, one, noise in zip(scales, spectra, noises, strict=True):
        expected = power_of(scale.analyse(pilot))
        total += scale.synthesise(one * (expected / (expected + noise)))
    return total / len(scales)

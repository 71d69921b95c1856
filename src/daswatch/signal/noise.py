"""How much noise a trace has, as power at evenly spaced frequencies from 0 to half the rate.

White noise of variance v has the power v at each of them.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

import numpy as np
import pywt
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage, special

BINS = 257  # the frequencies of the Wiener filter's longest window
REFERENCE_FRAMES = 16  # a reference is cut into at least so many windows, or its spectrum is too ragged to use
GAUSSIAN_MEDIAN = 0.6745  # the median size of Gaussian noise of deviation 1

STRAIGHT = 1e-12  # of the trace's peak: a bend that is only rounding, as in zero padding or a bridged gap
DROPOUT_SAMPLES = 16  # so many in a straight line are no accident, even in coarse integers

FLOOR_FRAME = 32  # samples: short enough to hear the pauses between blows
ALIKE = 1.35  # quarters of the band within this ratio differ by no more than chance, even in a short clip
PATCH_FRAMES = (2, 8, 32)
PATCH_BINS = (4, 8)
HANN_OVERLAP = 0.5  # about this share of a spectrogram's cells are independent
EDGE_LEAST_BINS = 8  # fewer say too little about their power
TAPERED_SHARE = 0.1  # of each end of a trace, so that its loud low frequencies do not leak into the top of the band
CHANCE = 0.005  # that one of the bounds on the floor comes out under true white noise

# Close sharp taps fill every frame with a flat spectrum, as noise does. But they leave gaps between their samples, or
# between their harmonics, and noise leaves none. The weaker half of the samples, or of the frequencies, shows this.
WEAKER_HALF_POWER = 0.1426  # the mean square of the smaller half of Gaussian noise of variance 1
WEAKER_HALF_FREEDOM = 0.25  # for each value; it is 0.3 for independent ones, and filtered samples are not quite that
PREDICTOR_ORDER = 4  # enough to cancel the ringing of a tap with two resonances
PREDICTOR_RIDGE = 1e-12  # of a trace's peak power, so that a pure tone or a constant has a predictor too

# Noise is only believed in if it makes a plateau: a share of time and frequency that is no louder than the floor.
PLATEAU_SMOOTHING = (1, 15, 3)  # traces, frames and frequencies
PLATEAU_RATIO = 1.4  # nineteen in twenty cells of noise, so smoothed, are under this many times its power
# A floor far under the trace's power may be the skirt of a machine's rumble, which falls slowly with frequency.
# It needs a wider plateau. These shares spared simulated machinery at 30 to 60 dB.
FLOOR_DEPTHS_DB = (10, 25)
LEAST_SHARES = (0.2, 0.45)
FULL_SHARE_MARGIN = 0.2  # the estimate rises from nothing to the whole floor over this much more


def _periodograms(values: np.ndarray, size: int) -> np.ndarray:
    """The power of `values[trace, time]` in half-overlapping Hann windows, [trace, frame, frequency]."""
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
    samples = quiet.size if pooled else quiet.shape[1]
    longest = np.clip(min(quiet.shape[1], samples / REFERENCE_FRAMES), 8, 2 * (BINS - 1))
    power = _periodograms(quiet, 2 ** int(np.log2(longest))).mean(axis=1)
    return resampled(power.mean(axis=0, keepdims=True) if pooled else power, BINS)


def from_details(values: np.ndarray) -> np.ndarray:
    """The published methods' estimate: white, at the median size of the finest wavelet details."""
    details = pywt.dwt(values, "db4", "periodization")[1]
    sigma = np.median(np.abs(details), axis=1, keepdims=True) / GAUSSIAN_MEDIAN
    return np.repeat(sigma**2, BINS, axis=1)


def from_floor(values: np.ndarray) -> np.ndarray:
    """White noise at the level where the spectrum of each of `values[trace, time]` levels off, or else none.

    White noise is as strong at every time and frequency, so it is no stronger than the quietest part of the trace.
    Too low an estimate only leaves some noise in, where too high a one takes signal out.
    """
    floor = _floor(values)
    # A dropout is quieter than any noise, and is left out. A trace that is mostly silent has no noise to speak of.
    straight = np.abs(np.diff(values, 2)) < STRAIGHT
    dropouts = np.pad(ndimage.binary_opening(straight, np.ones((1, DROPOUT_SAMPLES))), ((0, 0), (1, 1)))
    shares = dropouts.mean(axis=1)
    for k in np.flatnonzero((shares > 0) & (shares < 0.5)):
        floor[k] = _floor(values[k, ~dropouts[k]][None])[0]
    return np.repeat(floor[:, None], BINS, axis=1)


def _floor(values: np.ndarray) -> np.ndarray:
    """The least of several bounds on each trace's noise, lowered towards nothing if too little of it is that quiet."""
    spectrogram = _periodograms(values, min(FLOOR_FRAME, values.shape[1]))[:, :, 1:-1]
    bounds = [*_patch_bounds(spectrogram), *_edge_bounds(values), *_gap_bounds(values)]
    floor = np.min([_typical_floor(spectrogram), *bounds], axis=0)

    smoothed = ndimage.uniform_filter(spectrogram, PLATEAU_SMOOTHING, mode="mirror")
    share = (smoothed < PLATEAU_RATIO * floor[:, None, None]).mean(axis=(1, 2))
    depth_db = 10 * np.log10((values.var(axis=1) + 1e-60) / (floor + 1e-60))
    least_share = np.interp(depth_db, FLOOR_DEPTHS_DB, LEAST_SHARES)
    return floor * np.clip((share - least_share) / FULL_SHARE_MARGIN, 0, 1)


def _typical_floor(spectrogram: np.ndarray) -> np.ndarray:
    """The power of the quietest quarter of the band, by its median, averaged with the quarters that are like it."""
    quarters = np.array_split(spectrogram, min(4, spectrogram.shape[2]), axis=2)
    floors = np.array([np.median(quarter, axis=(1, 2)) for quarter in quarters]) / np.log(2)
    quiet = floors <= ALIKE * floors.min(axis=0)  # the least of several noisy figures alone would be too low
    return (floors * quiet).sum(axis=0) / quiet.sum(axis=0)


def _patch_bounds(spectrogram: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the most noise that each trace can have, by its quietest patch of each size."""
    for frames, bins in product(PATCH_FRAMES, PATCH_BINS):
        if frames <= spectrogram.shape[1] and bins <= spectrogram.shape[2]:
            means = sliding_window_view(spectrogram, frames, axis=1).mean(axis=3)
            means = sliding_window_view(means, bins, axis=2).mean(axis=3)
            freedom = 2 * HANN_OVERLAP * frames * (bins + 1)
            yield _upper_bound(means.min(axis=(1, 2)), freedom, CHANCE / means[0].size)


def _edge_bounds(values: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the most noise that each trace can have, by ever narrower strips at the top of its band.

    An interrogator's anti-alias filter leaves a notch there, which is too narrow for the spectrogram to show.
    """
    length = values.shape[1]
    from_end = np.minimum(np.arange(1, length + 1), np.arange(length, 0, -1))
    taper = np.sin(np.pi / 2 * np.minimum(from_end / (TAPERED_SHARE * length), 1)) ** 2
    power = fft.dct(values * taper, norm="ortho") ** 2 / np.mean(taper**2)
    bins = length // 8
    while bins >= EDGE_LEAST_BINS:
        yield _upper_bound(power[:, -bins:].mean(axis=1), (1 - TAPERED_SHARE) * bins, CHANCE)
        bins //= 2


def _gap_bounds(values: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the most noise that each trace can have, by the gaps between its taps or between their harmonics.

    Each view of the trace keeps the power of white noise, and gathers one kind of signal into a few values. Adding a
    signal to Gaussian noise makes small values no likelier, so the weaker half of any view bounds the noise.
    """
    if values.shape[1] < FLOOR_FRAME:  # so few samples bound nothing, and a predictor would fit their noise
        return
    window = np.hanning(values.shape[1])
    views = (
        values,  # for spikes
        np.diff(values) / np.sqrt(2),  # for steps
        _prediction_errors(values),  # for taps that ring or decay
        fft.dct(values * window, norm="ortho") / np.sqrt(np.mean(window**2)),  # for whatever repeats exactly
    )
    for view in views:
        count = view.shape[1]
        power = (view - np.median(view, axis=1, keepdims=True)) ** 2
        weaker_half = np.partition(power, count // 2, axis=1)[:, : count // 2]
        yield _upper_bound(weaker_half.mean(axis=1) / WEAKER_HALF_POWER, WEAKER_HALF_FREEDOM * count, CHANCE)


def _prediction_errors(values: np.ndarray) -> np.ndarray:
    """Give what linear prediction leaves of `values[trace, time]`, scaled so that white noise keeps its power."""
    runs = sliding_window_view(values, PREDICTOR_ORDER + 1, axis=1)
    runs = runs - runs.mean(axis=1, keepdims=True)
    past = runs[:, :, :-1]
    present = runs[:, :, -1:]
    ridge = PREDICTOR_RIDGE * values.shape[1] * np.eye(PREDICTOR_ORDER)
    weights = np.linalg.solve(past.mT @ past + ridge, past.mT @ present)
    errors = (present - past @ weights)[:, :, 0]
    return errors / np.sqrt(1 + (weights**2).sum(axis=1))


def _upper_bound(mean_power: np.ndarray, freedom: float, chance: float) -> np.ndarray:
    """The noise power that would measure this low only by `chance`, with so many degrees of `freedom`."""
    return mean_power * freedom / special.chdtri(freedom, 1 - chance)

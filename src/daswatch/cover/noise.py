"""The noise along a fibre in one tick, in the frequencies in which threats are heard."""

from __future__ import annotations

import math

import numpy as np
from scipy import fft, signal

from daswatch.types import Block, Layout

STRETCH_M = 25.0  # about as much fibre as hears one dig
CHANNELS_A_STRETCH = 5  # their median is not moved by two that have faded
BANDS_HZ = ((10, 20), (20, 36), (36, 60))  # together they are the band in which strengths are stated
CARRIED_SHARE = 0.47  # of the sample rate
TOP_SHARE = 0.4  # from here up there is little but the instrument's own noise, which follows its gain
THREAT_BANDS = slice(len(BANDS_HZ))
TOP_BAND = len(BANDS_HZ)
MOST_OVER_THE_QUARTILE_DB = 6.0  # the median stretch of an ordinary fibre is about 2 dB over its lower quartile


def stretch_edges(layout: Layout) -> np.ndarray:
    """The first channel of each stretch, and the stop of the last."""
    stretches = min(math.ceil(layout.channels * layout.spacing_m / STRETCH_M), layout.channels)
    return np.linspace(0, layout.channels, stretches + 1).round().astype(np.int64)


def sampled_channels(layout: Layout) -> np.ndarray:
    """[stretch, k], evenly spread. A stretch with few channels has some of them twice."""
    edges = stretch_edges(layout)
    shares = (np.arange(CHANNELS_A_STRETCH) + 0.5) / CHANNELS_A_STRETCH
    return (edges[:-1, None] + np.diff(edges)[:, None] * shares).astype(np.int64)


def noise_db(tick: Block) -> np.ndarray:
    """The power of [band, stretch], in dB over the samples' unit. It is NaN where most channels are unusable.

    The bands are `BANDS_HZ`, and then the top of the spectrum.
    """
    channels = sampled_channels(tick.layout)
    samples = tick.samples[:, channels.ravel()].T
    changes = (samples - samples[:, :1].astype(np.result_type(samples, np.float32))).astype(np.float32)
    unit = np.abs(changes).max(axis=1, keepdims=True)
    window = signal.get_window("hann", changes.shape[1]).astype(np.float32)
    frequencies_hz = fft.rfftfreq(len(window), 1 / tick.rate_hz)
    carried = frequencies_hz <= CARRIED_SHARE * tick.rate_hz
    bands_hz = [*BANDS_HZ, (TOP_SHARE * tick.rate_hz, np.inf)]
    with np.errstate(all="ignore"):
        changes /= unit  # so that any unit can be squared
        spectra = fft.rfft((changes - changes.mean(axis=1, keepdims=True)) * window, overwrite_x=True)
        bins = [(frequencies_hz >= low) & (frequencies_hz < high) & carried for low, high in bands_hz]
        power = np.array([(np.abs(spectra[:, own]) ** 2).sum(axis=1) for own in bins])
        levels_db = 10 * np.log10(power * 2 / (len(window) * np.sum(window**2))) + 20 * np.log10(unit[:, 0])
    levels_db[~np.isfinite(levels_db)] = np.nan
    ordered = np.sort(levels_db.reshape(len(bands_hz), *channels.shape), axis=2)  # NaN goes last
    return ordered[:, :, CHANNELS_A_STRETCH // 2]


def total_db(levels_db: np.ndarray) -> np.ndarray:
    """Of the bands of threats together, from [band, ...]."""
    return 10 * np.log10(np.sum(10 ** (levels_db[THREAT_BANDS].astype(float) / 10), axis=0))


def of_the_fibre_db(levels_db: np.ndarray) -> float:
    """The noise of its median stretch, from [band, stretch]; but no more than its quieter stretches make likely."""
    totals_db = total_db(levels_db)
    if not (known_db := totals_db[np.isfinite(totals_db)]).size:
        return np.nan
    quartile_db, median_db = np.quantile(known_db, [0.25, 0.5])
    return float(min(median_db, quartile_db + MOST_OVER_THE_QUARTILE_DB))


def quantile(values: np.ndarray, share: float) -> np.ndarray:
    """Over the first axis, of what is not NaN; NaN where that is under half."""
    ordered = np.sort(values, axis=0)
    known = np.isfinite(ordered).sum(axis=0, keepdims=True)
    picked = np.take_along_axis(ordered, (share * (known - 1)).round().astype(int).clip(0), axis=0)
    return np.where(2 * known >= len(values), picked, np.nan)[0]

"""The denoisers that the second paper compares itself with."""

from __future__ import annotations

import numpy as np
import pywt
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from daswatch.signal.noise import resampled
from daswatch.signal.settings import Settings

HANKEL_ROWS = 128  # enough to part an engine's harmonics; the time grows with its square
HANKEL_COLUMNS = 4096  # that are copied at a time, so that a long trace takes little memory


def threshold_wavelets(values: np.ndarray, noise_power: np.ndarray, settings: Settings) -> np.ndarray:
    """Threshold the wavelet details of `values[trace, time]` at sigma * sqrt(2 ln N): equation 4 or 5 of the paper."""
    length = values.shape[1]
    top = max(noise_power.shape[1] - 1, 2**settings.level)
    noise_power = resampled(noise_power, top + 1)
    approximation, *details = pywt.wavedec(values, settings.wavelet, level=settings.level)
    for level, detail in enumerate(reversed(details)):
        variance = noise_power[:, top >> (level + 1) : top >> level].mean(axis=1, keepdims=True)
        threshold = np.sqrt(2 * np.log(length) * variance)
        detail[np.abs(detail) < threshold] = 0
        if settings.threshold == "soft":
            detail -= np.sign(detail) * threshold
    return pywt.waverec([approximation, *details], settings.wavelet)[:, :length]


def truncate_svd(values: np.ndarray, noise_power: np.ndarray, rule: str) -> np.ndarray:
    """Rebuild each of `values[trace, time]` from the singular vectors of its Hankel matrix that `rule` keeps."""
    length = values.shape[1]
    rows = min(HANKEL_ROWS, length // 2)
    overlaps = np.convolve(np.ones(length - rows + 1), np.ones(rows))
    out = np.zeros_like(values)
    for trace, noise, clean in zip(values, noise_power, out, strict=True):
        columns = sliding_window_view(trace, rows)
        starts = range(0, len(columns), HANKEL_COLUMNS)
        parts = [columns[first : first + HANKEL_COLUMNS] for first in starts]
        gram = sum(part.T @ part for part in map(np.ascontiguousarray, parts))
        powers, vectors = np.linalg.eigh(gram / len(columns))
        powers = np.maximum(powers[::-1], 1e-100)
        vectors = vectors.T[::-1]
        if rule == "power":
            kept = vectors[_above_noise(powers, vectors, noise, len(columns))]
        else:
            kept = vectors[: _rank(powers, rule)]
        for first, part in zip(starts, parts, strict=True):
            for lag, row in enumerate(kept.T @ (kept @ np.ascontiguousarray(part).T), first):
                clean[lag : lag + len(row)] += row
    return out / overlaps


def _rank(powers: np.ndarray, rule: str) -> int:
    """Cut at the largest `gap` between singular values, or keep as many as their `entropy` says are in effect."""
    if rule == "gap":
        return int(np.argmax(-np.diff(np.sqrt(powers)))) + 1
    shares = powers / powers.sum()
    return round(np.exp(-shares @ np.log(shares)))


def _above_noise(powers: np.ndarray, vectors: np.ndarray, noise_power: np.ndarray, columns: int) -> np.ndarray:
    """Mark those of `vectors[component, lag]` that hold more power than noise would put along them."""
    responses = np.abs(fft.rfft(vectors, 2 * (len(noise_power) - 1))) ** 2
    # Marchenko and Pastur's bound on the strongest component of noise, for half the columns, since they overlap.
    margin = (1 + np.sqrt(2 * len(vectors) / columns)) ** 2
    return powers > margin * (responses * noise_power).mean(axis=1)

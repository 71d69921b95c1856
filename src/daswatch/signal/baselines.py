"""The denoisers that the second paper compares itself with."""

from __future__ import annotations

import numpy as np
import pywt
from numpy.lib.stride_tricks import sliding_window_view
from scipy import signal

LEVELS = 3
HANKEL_ROWS = 128


def wavelet(values: np.ndarray, noise_power: np.ndarray) -> np.ndarray:
    """Three levels of db4, with each detail under sigma * sqrt(2 ln N) set to zero."""
    count, top = values.shape[1], noise_power.shape[1] - 1
    smooth, *details = pywt.wavedec(values, "db4", level=min(LEVELS, pywt.dwt_max_level(count, "db4")))
    for level, detail in enumerate(reversed(details)):
        variance = noise_power[:, top >> (level + 1) : top >> level].mean(axis=1, keepdims=True)
        detail[detail**2 < 2 * np.log(count) * variance] = 0
    return pywt.waverec([smooth, *details], "db4")[:, :count]


def svd(values: np.ndarray, rule: str) -> np.ndarray:
    """Truncate the singular values of each trace's Hankel matrix: at their largest `gap`, or by `entropy`.

    The entropy rule keeps as many as the entropy of their squares says are in effect there.
    """
    count = values.shape[1]
    rows = min(HANKEL_ROWS, count // 2)
    overlaps = np.minimum(np.minimum(np.arange(1, count + 1), np.arange(count, 0, -1)), rows)
    out = np.zeros_like(values)
    for trace, clean in zip(values, out, strict=True):
        hankel = sliding_window_view(trace, rows)
        parts = map(np.ascontiguousarray, np.array_split(hankel, count // 4096 + 1))
        powers, vectors = np.linalg.eigh(sum(part.T @ part for part in parts))
        powers, vectors = np.maximum(powers[::-1], 1e-100), vectors[:, ::-1]
        shares = powers / powers.sum()
        rank = np.argmax(-np.diff(np.sqrt(powers))) + 1 if rule == "gap" else round(np.exp(-shares @ np.log(shares)))
        for vector in vectors.T[:rank]:
            clean += signal.convolve(signal.correlate(trace, vector, "valid"), vector)
    return out / overlaps

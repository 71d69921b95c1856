"""A trace as a picture: the Gramian angular summation field, and the recurrence plot."""

from __future__ import annotations

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from daswatch.errors import UsageError
from daswatch.signal.traces import Batch, as_traces, in_batches, result_type

PAPER_SIZE = 227
MAX_SIZE = 8192
PIXELS_A_SAMPLE = 1000  # drawn in the time that it takes to denoise one sample


@njit(cache=True, nogil=True, fastmath=True)
def _angular_sums(cosines: np.ndarray, sines: np.ndarray, out: np.ndarray) -> None:
    """cos(a_i + a_j) = c c' - s s'"""
    for trace in range(len(out)):
        c = cosines[trace]
        s = sines[trace]
        for i in range(len(c)):
            row = out[trace, i]
            for j in range(len(c)):
                row[j] = c[i] * c[j] - s[i] * s[j]


@njit(cache=True, nogil=True, fastmath=True)
def _distances(values: np.ndarray, dimension: int, delay: int, out: np.ndarray) -> None:
    """Between the points (z[i], z[i + delay], ...)."""
    for trace in range(len(out)):
        z = values[trace]
        for i in range(out.shape[1]):
            row = out[trace, i]
            for j in range(len(row)):
                row[j] = abs(z[i] - z[j])
            for shift in range(delay, dimension * delay, delay):
                later = z[shift:]
                for j in range(len(row)):
                    row[j] = np.sqrt(row[j] ** 2 + (later[i] - later[j]) ** 2)


def _size(count: int, size: int | None) -> int:
    size = min(count, size or count)
    if not 1 <= size <= MAX_SIZE:
        raise UsageError(f"an image's size must be 1 to {MAX_SIZE}, not {size}")
    return size


def _cost(traces: np.ndarray, size: int) -> int:
    return 1 + (traces.shape[1] + size * size) // PIXELS_A_SAMPLE


@njit(cache=True, nogil=True, fastmath={"reassoc"}, error_model="numpy")
def _scaled_means(traces: np.ndarray, size: int) -> tuple[np.ndarray, bool]:
    means = np.empty((len(traces), size))
    finite = True
    for trace in range(len(traces)):
        values = traces[trace]
        out = means[trace]
        low = np.inf
        high = -np.inf
        for k in range(size):
            block = values[k * len(values) // size : (k + 1) * len(values) // size]
            total = 0.0
            for i in range(len(block)):
                total += np.float64(block[i])
            out[k] = total / len(block)
            low = min(low, out[k])
            high = max(high, out[k])
            finite = finite and abs(total) < np.inf
        for k in range(size):
            out[k] = min((out[k] - low) / (high - low), 1.0) if high - low > 1e-13 * abs(high) else 0.5
    return means, finite


def _averaged(traces: np.ndarray, size: int) -> np.ndarray:
    """`size` block means of each trace, scaled to 0..1; all 0.5 if they are equal."""
    means, finite = _scaled_means(np.ascontiguousarray(traces, result_type(traces)), size)
    return means if finite else _scaled_means(Batch.of(traces, centre=True).values, size)[0]


def gasf(traces: ArrayLike, size: int | None = PAPER_SIZE) -> np.ndarray:
    """Gramian angular summation fields, [..., size, size], as float32 from -1 to 1.

    A longer trace is first averaged down to `size` values; None keeps them all. NaN is bridged.
    """
    flat, shape = as_traces(traces)
    size = _size(flat.shape[1], size)
    out = np.empty((len(flat), size, size), np.float32)

    def job(part: slice) -> None:
        cosines = 2 * _averaged(flat[part], size) - 1
        _angular_sums(cosines.astype(np.float32), np.sqrt(1 - cosines**2).astype(np.float32), out[part])

    in_batches(job, flat, _cost(flat, size))
    return out.reshape(*shape, size, size)


def recurrence_plot(
    traces: ArrayLike, size: int | None = PAPER_SIZE, dimension: int = 1, delay: int = 1, threshold: float | None = None
) -> np.ndarray:
    """Distances between a trace's values over the greatest of them, [..., size, size], as float32 from 0 to 1.

    With a `dimension` above 1, each point is that many values `delay` apart, and the picture is smaller.
    With a `threshold`, the picture is 1 where the distance is under it and 0 elsewhere.
    """
    flat, shape = as_traces(traces)
    size = _size(flat.shape[1], size)
    points = size - (dimension - 1) * delay
    if min(dimension, delay, points) < 1:
        raise UsageError(f"a dimension of {dimension} and a delay of {delay} do not fit in {size} values")
    out = np.empty((len(flat), points, points), np.float32)

    def job(part: slice) -> None:
        pictures = out[part]
        _distances(_averaged(flat[part], size).astype(np.float32), dimension, delay, pictures)
        if dimension > 1:
            pictures /= np.maximum(pictures.max(axis=(1, 2), keepdims=True), 1e-30)
        if threshold is not None:
            pictures[:] = pictures < threshold

    in_batches(job, flat, _cost(flat, size))
    return out.reshape(*shape, points, points)

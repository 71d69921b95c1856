"""What every tool does first and last: check the traces, bridge NaN, set the scale, and share out the work."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numba
import numpy as np
from numpy.typing import ArrayLike

from daswatch.errors import InputError

BATCH_VALUES = 40_000  # samples that one thread takes at a time, so that its work stays in cache
MIN_SHARED_VALUES = 8_000  # fewer are done before a thread has started


@dataclass(frozen=True, eq=False)
class Batch:
    """`values[trace, time]` is finite and within -1 to 1; times `scale[trace, 1]` it is the input, less any mean."""

    values: np.ndarray
    scale: np.ndarray
    mean: np.ndarray
    missing: np.ndarray

    @classmethod
    def of(cls, traces: np.ndarray, centre: bool) -> Batch:
        """A sample that is not finite takes the value on a straight line between its neighbours."""
        values = np.array(traces, float, order="C")
        missing = ~np.isfinite(values)
        for k in np.flatnonzero(missing.any(axis=1)):
            holes = np.flatnonzero(missing[k])
            known = np.flatnonzero(~missing[k])
            values[k, holes] = np.interp(holes, known, values[k, known]) if len(known) else 0
        mean = np.zeros((len(values), 1))
        if centre:  # from the first sample, so that a constant comes out as exactly zero
            mean = values[:, :1] + (values - values[:, :1]).mean(axis=1, keepdims=True)
            values -= mean
        scale = np.abs(values).max(axis=1, keepdims=True)
        scale[scale == 0] = 1
        values /= scale
        return cls(values, scale, mean, missing)


def as_traces(traces: ArrayLike, name: str = "traces") -> tuple[np.ndarray, tuple[int, ...]]:
    """The traces as [trace, time], and the shape that they came in, less its last axis."""
    try:
        array = np.asarray(traces)
    except ValueError as error:
        raise InputError(f"{name} must all have one length") from error
    if array.dtype.kind not in "biuf" or array.ndim == 0 or array.shape[-1] == 0:
        raise InputError(f"{name} must be real numbers with time on the last axis, not {array.dtype} {array.shape}")
    return array.reshape(-1, array.shape[-1]), array.shape[:-1]


def result_type(traces: np.ndarray) -> type:
    return np.float32 if traces.dtype == np.float32 else np.float64


def in_batches(job: Callable[[slice], None], traces: np.ndarray, cost: int | None = None) -> None:
    """Call `job` on slices that cover the traces. It must release the interpreter's lock to gain from the threads.

    `cost` is the work on one trace, as the number of samples that could be denoised in that time.
    """
    threads = numba.config.NUMBA_NUM_THREADS
    cost = cost or traces.shape[1]
    size = max(1, min(BATCH_VALUES // cost, -(-len(traces) // threads)))
    parts = [slice(first, first + size) for first in range(0, len(traces), size)]
    if min(len(parts), threads) == 1 or len(traces) * cost < MIN_SHARED_VALUES:
        for part in parts:
            job(part)
        return
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(job, parts))

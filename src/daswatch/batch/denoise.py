"""Denoising a file."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from daswatch import signal
from daswatch.errors import InputError, UsageError
from daswatch.files import check_writable, replacing
from daswatch.io.formats.prodml import write_prodml
from daswatch.io.read_options import ReadOptions
from daswatch.io.reading import read_one
from daswatch.io.traces import Traces, check_traces_path, read_traces, write_traces
from daswatch.types import Progress, no_progress

BATCH_VALUES = 4_000_000  # samples between two reports of progress: a few seconds of work


@dataclass(frozen=True, eq=False)
class Denoised:
    """What went in, what came out as `after[time, channel]`, and the share of the input's power that was removed."""

    before: Traces
    after: np.ndarray
    removed_share: float


def denoise_file(
    path: Path,
    out: Path,
    read_options: ReadOptions,
    method: str,
    noise: Path | None = None,
    progress: Progress = no_progress,
    **settings: Any,
) -> Denoised:
    """Clean each channel of `path` into `out`, with the `settings` that `signal.denoise` takes.

    An `out` that ends in `.h5` is PRODML, and keeps the time and the positions.
    """
    if out.exists() and any(one and one.exists() and out.samefile(one) for one in (path, noise)):
        raise UsageError(f"{out}: is the input; choose another name for the result")
    block = None
    if out.suffix.lower() in (".h5", ".hdf5"):
        check_writable(out)
        block = read_one(path, replace(read_options, vectors=True))
        before = Traces(block.samples, block.rate_hz)
    else:
        before = read_traces(path, read_options)
        check_traces_path(out, before.rate_hz)
    count, channels = before.samples.shape
    quiet = None if noise is None else read_traces(noise, read_options)
    if quiet and quiet.rate_hz and before.rate_hz and abs(quiet.rate_hz / before.rate_hz - 1) > 1e-3:
        raise InputError(f"{noise}: is at {quiet.rate_hz:g} Hz, and {path} at {before.rate_hz:g} Hz")
    after = np.empty((count, channels), np.result_type(before.samples.dtype, np.float32))
    step = max(2, BATCH_VALUES // count)
    input_power = 0.0
    removed_power = 0.0
    for first in range(0, channels, step):
        part = slice(first, first + step)
        reference = None
        if quiet:  # a trace for each channel if it has as many, and else all of them for every channel
            reference = quiet.samples[:, part].T if quiet.samples.shape[1] == channels else quiet.samples.T[None]
        traces = before.samples[:, part].T
        clean = signal.denoise(traces, method, noise=reference, **settings)
        after[:, part] = clean.T
        input_power += _power(traces)
        removed_power += _power(traces - clean)
        progress("Denoising", min(1, part.stop / channels))
    if block:
        with replacing(out) as draft:
            write_prodml(draft, replace(block, samples=after), f"Denoised by daswatch with {method}")
    else:
        write_traces(out, replace(before, samples=after), channel_major=read_options.axes == "channel,time")
    return Denoised(before, after, removed_power / input_power if input_power else 0.0)


def _power(traces: np.ndarray) -> float:
    """The sum of the variances of `traces[trace, time]`, over their finite samples."""
    return float(np.ma.masked_invalid(traces.astype(float)).var(axis=1).filled(0).sum())

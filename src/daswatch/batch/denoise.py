"""Denoising a file."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from daswatch import signal
from daswatch.errors import InputError, UsageError
from daswatch.files import check_writable, replacing
from daswatch.io.formats.prodml import write_prodml
from daswatch.io.hints import Hints
from daswatch.io.reading import read_one
from daswatch.io.traces import Traces, check_traces_path, read_traces, write_traces
from daswatch.types import Progress, no_progress

BATCH_VALUES = 4_000_000


def denoise_file(
    path: Path,
    out: Path,
    hints: Hints,
    method: str,
    rule: str | None = None,
    noise: Path | None = None,
    progress: Progress = no_progress,
) -> tuple[Traces, np.ndarray]:
    """Clean each channel of `path` into `out`, and return what went in and what came out.

    An `out` that ends in `.h5` is PRODML, and keeps the time and the positions.
    """
    if out.exists() and any(one and one.exists() and out.samefile(one) for one in (path, noise)):
        raise UsageError(f"{out}: is the input; choose another name for the result")
    block = None
    if out.suffix.lower() in (".h5", ".hdf5"):
        check_writable(out)
        block = read_one(path, replace(hints, vectors=True))
        before = Traces(block.samples, block.rate_hz)
    else:
        before = read_traces(path, hints)
        check_traces_path(out, before.rate_hz)
    count, channels = before.samples.shape
    quiet = None if noise is None else read_traces(noise, hints)
    if quiet and quiet.rate_hz and before.rate_hz and abs(quiet.rate_hz / before.rate_hz - 1) > 1e-3:
        raise InputError(f"{noise}: is at {quiet.rate_hz:g} Hz, and {path} at {before.rate_hz:g} Hz")
    after = np.empty((count, channels), np.result_type(before.samples.dtype, np.float32))
    step = max(2, BATCH_VALUES // count)
    for first in range(0, channels, step):
        part = slice(first, first + step)
        reference = None
        if quiet:  # a trace for each channel if it has as many, and else all of them for every channel
            reference = quiet.samples[:, part].T if quiet.samples.shape[1] == channels else quiet.samples.T[None]
        after[:, part] = signal.denoise(before.samples[:, part].T, method, noise=reference, rule=rule).T
        progress("Denoising", min(1, part.stop / channels))
    if block:
        with replacing(out) as draft:
            write_prodml(draft, replace(block, samples=after), f"Denoised by daswatch with {method}")
    else:
        write_traces(out, replace(before, samples=after), channel_major=hints.axes == "channel,time")
    return before, after

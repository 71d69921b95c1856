"""`daswatch.read` and `daswatch.read_blocks`."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from daswatch.errors import DaswatchWarning, InputError
from daswatch.io.pieces import Source
from daswatch.io.quantities import dead_channels
from daswatch.io.read_options import ReadOptions
from daswatch.io.read_report import ReadReport
from daswatch.io.recordings import Recording, open_recordings
from daswatch.types import Block, slip_samples

MAX_READ_BYTES = 16 * 2**30


def read_blocks(source: Source, **read_options: Any) -> Iterator[Block]:
    """Strain rate in time order, a slice at a time, for a `Detector`. The keywords are those of `ReadOptions`."""
    read_report = ReadReport()
    read_any = False
    for recording in open_recordings(source, ReadOptions.of(read_options), read_report):
        for block in recording.blocks():
            read_any = True
            yield block
    if not read_any:
        read_report.raise_problems()
    read_report.warn()


def read(source: Source, **read_options: Any) -> Block:
    """One recording as one block of strain rate, with NaN in its gaps. The keywords are those of `ReadOptions`."""
    return read_one(source, ReadOptions.of(read_options))


def read_one(source: Source, read_options: ReadOptions) -> Block:
    """`read`, for a caller that has checked its options."""
    read_report = ReadReport()
    recording, *others = open_recordings(source, read_options, read_report)
    if others:
        why = (read_report.notes or [str(gap) for gap in read_report.gaps])[-1]
        raise InputError(
            f"{recording.name}: is one of {1 + len(others)} recordings, and a block holds one ({why}); use read_blocks"
        )
    size = recording.samples * recording.layout.channels * recording.pieces[0].header.dtype.itemsize
    try:
        if size > MAX_READ_BYTES:
            raise MemoryError
        block = next(recording.blocks(whole_pieces=True), None) if len(recording.pieces) == 1 else _join(recording)
    except MemoryError:
        raise InputError(
            f"{recording.name}: {size / 2**30:,.1f} GiB is too much to hold at once; use read_blocks"
        ) from None
    if block is None:
        read_report.raise_problems()
    for gap in recording.gaps:
        warnings.warn(f"filled with NaN: {gap}", DaswatchWarning, stacklevel=2)
    read_report.warn()
    dead = dead_channels(block.samples)
    return replace(block, bad_channels=dead if block.bad_channels is None else dead | block.bad_channels)


def _join(recording: Recording) -> Block | None:
    count = recording.samples + sum(round(gap.duration_s * recording.layout.rate_hz) for gap in recording.gaps)
    return join_blocks(recording.blocks(), count)


def join_blocks(blocks: Iterable[Block], count: int | None = None) -> Block | None:
    """One block, with NaN in the gaps. Given the `count` of its samples, it need not hold the parts."""
    if count is None:
        blocks = list(blocks)
        count = round((blocks[-1].end - blocks[0].start).total_seconds() * blocks[0].rate_hz) + 2 if blocks else 0
    first = None
    samples = np.empty(0)
    row = 0
    for block in blocks:
        if first is None:
            first = block
            samples = np.empty((count, block.layout.channels), block.samples.dtype)
            due = block.start
        lost = max(0, slip_samples((block.start - due).total_seconds(), block.rate_hz))
        samples = samples.astype(np.result_type(block.samples, samples, *([np.float32] if lost else [])), copy=False)
        if lost:
            samples[row : row + lost] = np.nan
        row = min(row + lost, count - len(block.samples)) + len(block.samples)
        due = block.end
        samples[row - len(block.samples) : row] = block.samples
    return first and Block.of(samples[:row], first.layout, first.start)


def within(block: Block, from_m: float, to_m: float) -> Block:
    """A copy of the channels between two places, or of the nearest. Those that the source marks as bad are constant."""
    first, stop = np.searchsorted(block.layout.positions_m, [from_m, to_m]).tolist()
    first = min(first, block.layout.channels - 1)
    channels = slice(first, max(stop, first + 1))
    samples = block.samples[:, channels].astype(block.samples.dtype.newbyteorder("="), order="C")
    if block.bad_channels is not None:
        samples[:, block.bad_channels[channels]] = 0
    first_m = block.first_channel_m + first * block.spacing_m
    return replace(block, samples=samples, first_channel_m=first_m, bad_channels=None)


def read_spans(
    recording: Recording, start: datetime, duration_s: float, spans_m: Sequence[tuple[float, float]]
) -> list[Block | None]:
    """A block for each stretch of fibre, from one reading of the files. None if that time has no samples."""
    parts: list[list[Block]] = [[] for _ in spans_m]
    for block in recording.between(start, start + timedelta(seconds=duration_s)).blocks():
        for own, span_m in zip(parts, spans_m, strict=True):
            own.append(within(block, *span_m))
    return [join_blocks(parts.pop(0)) for _ in spans_m]

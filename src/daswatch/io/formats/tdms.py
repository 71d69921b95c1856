"""Silixa's TDMS files. npTDMS reads the header; the samples are sliced straight from the file."""

from __future__ import annotations

import logging
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from daswatch.errors import InputError
from daswatch.io.formats.raw import RawArray, Resized
from daswatch.io.formats.vendors import silixa_facts
from daswatch.io.header import Header, Slices, Spans

LEAD_IN = struct.Struct("<4sIIQQ")
HAS_DATA = 1 << 3
INTERLEAVED = 1 << 5
BIG_ENDIAN = 1 << 6
UNFINISHED = 2**64 - 1  # the length of a segment that was never closed


@dataclass(frozen=True)
class Segment:
    """The file holds `size` bytes of a segment's samples, from byte `at` on. `order` has the flags of their order."""

    at: int
    size: int
    order: int


@dataclass(frozen=True)
class Contents:
    """A file is sound up to byte `end`. `lost_bytes` of samples are missing there, or 0 if it does not say how many."""

    segments: list[Segment]
    end: int
    lost_bytes: int | None = None


def headers(path: Path) -> list[Header]:
    contents = _contents(path)
    with _opened(path, contents.end) as (properties, traces):
        if "SamplingFrequency[Hz]" not in properties or not traces:
            raise InputError("is a TDMS file, but not one from a Silixa interrogator")
        dtype = traces[0].dtype
        lengths = [len(trace) for trace in traces]
        is_even = len({trace.data_type for trace in traces}) == 1
        arrays = _arrays(path, contents, dtype, len(traces), map(len, traces[0].data_chunks())) if is_even else []
    samples = min(lengths)
    if not samples and contents.lost_bytes is not None:
        raise InputError("is truncated, and no sample is left of its last channels")
    slices: Slices = partial(_by_trace, path, contents.end)
    if sum(array.samples for array in arrays) == samples:
        slices = partial(_by_segment, arrays)
    lost_samples = None
    if contents.lost_bytes is not None or samples < max(lengths):
        lost_samples = round((sum(lengths) + (contents.lost_bytes or 0) / dtype.itemsize) / len(traces)) - samples
    # npTDMS gives its timestamps in UTC, but with no zone.
    facts = {name: f"{value}Z" if isinstance(value, np.datetime64) else value for name, value in properties.items()}
    return [
        Header("Silixa TDMS", samples, len(traces), dtype, slices, lost_samples=lost_samples, **silixa_facts(facts))
    ]


@contextmanager
def _opened(path: Path, end: int) -> Iterator[tuple[dict[str, Any], list[Any]]]:
    """The properties and the traces of the file's first `end` bytes."""
    from nptdms import TdmsFile
    from nptdms.log import log_manager

    log_manager.set_level(logging.ERROR)  # it warns of the short last chunk that every Silixa file has
    is_whole = end == path.stat().st_size
    with path.open("rb") if is_whole else Resized(path, end) as source, TdmsFile.open(source) as file:
        yield file.properties, [trace for group in file.groups() for trace in group.channels()]


def _contents(path: Path) -> Contents:
    size = path.stat().st_size
    segments: list[Segment] = []
    at = 0
    with path.open("rb") as file:
        while at < size:
            file.seek(at)
            tag, flags, _, length, metadata = LEAD_IN.unpack(file.read(LEAD_IN.size).ljust(LEAD_IN.size, b"\xff"))
            if flags & BIG_ENDIAN:
                length, metadata = struct.unpack(">QQ", struct.pack("<QQ", length, metadata))
            first = at + LEAD_IN.size + metadata
            if tag != b"TDSm" or first > size:
                if not segments:
                    raise InputError("is truncated or damaged: it ends before its samples begin")
                return Contents(segments, at, lost_bytes=0)
            at += LEAD_IN.size + length
            if flags & HAS_DATA:
                segments.append(Segment(first, min(at, size) - first, flags & (INTERLEAVED | BIG_ENDIAN)))
    if at > size:
        return Contents(segments, size, lost_bytes=0 if length == UNFINISHED else at - size)
    return Contents(segments, size)


def _arrays(path: Path, contents: Contents, dtype: np.dtype, channels: int, counts: Iterator[int]) -> list[RawArray]:
    """The samples as plain arrays; none if they do not lie so simply.

    Stored by channel, each chunk is one, of one of `counts` samples.
    """
    row_bytes = channels * dtype.itemsize
    segments = contents.segments
    orders = {segment.order for segment in segments}
    if orders == {INTERLEAVED} and not any(segment.size % row_bytes for segment in segments[:-1]):
        return [RawArray(path, segment.at, dtype, segment.size // row_bytes, channels) for segment in segments]
    if orders != {0}:
        return []
    arrays = []
    for segment in segments:
        at = segment.at
        while at < segment.at + segment.size and (count := next(counts, 0)):
            arrays.append(RawArray(path, at, dtype, count, channels, time_major=False))
            at += count * row_bytes
        if at != segment.at + segment.size:
            return []
    return arrays


def _by_segment(arrays: list[RawArray], spans: Spans) -> Iterator[np.ndarray]:
    starts = np.cumsum([0] + [array.samples for array in arrays]).tolist()
    for first, stop in spans:
        parts = [
            next(array([(max(first - start, 0), min(stop - start, array.samples))]))
            for array, start in zip(arrays, starts, strict=False)
            if start < stop and first < start + array.samples
        ]
        yield parts[0] if len(parts) == 1 else np.concatenate(parts)


def _by_trace(path: Path, end: int, spans: Spans) -> Iterator[np.ndarray]:
    with _opened(path, end) as (_, traces):
        for first, stop in spans:
            yield np.array([trace.read_data(first, stop - first) for trace in traces]).T

"""Silixa's TDMS files. npTDMS reads the header; the samples are sliced straight from the file."""

from __future__ import annotations

import logging
import struct
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from daswatch.errors import InputError
from daswatch.io.formats.raw import RawArray
from daswatch.io.header import Header, Slices, Spans, from_nanoseconds, truncated

LEAD_IN = struct.Struct("<4sIIQQ")
HAS_DATA, INTERLEAVED, BIG_ENDIAN = 1 << 3, 1 << 5, 1 << 6
UNFINISHED = 2**64 - 1


def headers(path: Path) -> list[Header]:
    from nptdms import TdmsFile
    from nptdms.log import log_manager

    log_manager.set_level(logging.ERROR)  # it warns of the short last chunk that every Silixa file has
    segments = list(_segments(path))
    with TdmsFile.open(path) as file:
        facts, traces = file.properties, [trace for group in file.groups() for trace in group.channels()]
        if "SamplingFrequency[Hz]" not in facts or not traces:
            raise InputError("is a TDMS file, but not one from a Silixa interrogator")
        dtype, samples = traces[0].dtype, len(traces[0])
        arrays = _arrays(path, segments, dtype, len(traces), map(len, traces[0].data_chunks()))
    slices: Slices = partial(_by_trace, path)
    if sum(array.samples for array in arrays) == samples and all(
        (len(one), one.dtype) == (samples, dtype) for one in traces
    ):
        slices = partial(_by_segment, arrays)
    stamps = [
        facts[name].astype("datetime64[ns]").astype(np.int64)
        for name in ("GPSTimeStamp", "CPUTimeStamp")
        if name in facts
    ]
    return [
        Header(
            "Silixa TDMS",
            samples,
            len(traces),
            dtype,
            slices,
            rate_hz=float(facts["SamplingFrequency[Hz]"]),
            spacing_m=facts["SpatialResolution[m]"] * facts.get("Fibre Length Multiplier", 1),
            first_channel_m=facts.get("Start Distance (m)", facts.get("Zero Offset (m)")),
            start=next((from_nanoseconds(stamp) for stamp in stamps if stamp > 0), None),  # 1904 without a GPS fix
        )
    ]


def _segments(path: Path) -> Iterator[tuple[int, int, int]]:
    """Where each segment's samples start, their size, and the flags of their order."""
    size, at = path.stat().st_size, 0
    with path.open("rb") as file:
        while at < size:
            file.seek(at)
            _, contents, _, length, metadata = LEAD_IN.unpack(file.read(LEAD_IN.size))
            at += LEAD_IN.size
            if length == UNFINISHED:
                raise InputError("is unfinished: the interrogator did not close it")
            if at + length > size:
                raise truncated(at + length, size)
            if contents & HAS_DATA:
                yield at + metadata, length - metadata, contents & (INTERLEAVED | BIG_ENDIAN)
            at += length


def _arrays(
    path: Path, segments: list[tuple[int, int, int]], dtype: np.dtype, channels: int, counts: Iterator[int]
) -> list[RawArray]:
    """The samples as plain arrays; none if they do not lie so simply.

    Stored by channel, each chunk is one, of one of `counts` samples.
    """
    row_bytes, orders = channels * dtype.itemsize, {order for _, _, order in segments}
    if orders == {INTERLEAVED} and not any(size % row_bytes for _, size, _ in segments):
        return [RawArray(path, at, dtype, size // row_bytes, channels) for at, size, _ in segments]
    if orders != {0}:
        return []
    arrays = []
    for at, size, _ in segments:
        while size > 0 and (count := next(counts, 0)):
            arrays.append(RawArray(path, at, dtype, count, channels, time_major=False))
            at, size = at + count * row_bytes, size - count * row_bytes
        if size:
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


def _by_trace(path: Path, spans: Spans) -> Iterator[np.ndarray]:
    from nptdms import TdmsFile

    with TdmsFile.open(path) as file:
        traces = [trace for group in file.groups() for trace in group.channels()]
        for first, stop in spans:
            yield np.array([trace.read_data(first, stop - first) for trace in traces]).T

"""SEG-Y, with one trace for each channel. The format has no place for the channel spacing."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import MAXYEAR, UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import segyio
from segyio import TraceField

from daswatch.errors import InputError
from daswatch.io.header import Header, Spans

SLICE_BYTES = 128 * 2**20  # each slice visits every trace, so few large ones are cheaper
FORMAT_CODE_AT = 3224  # a number under 256, in two bytes, which therefore shows their order
LOCAL_TIME = 1  # the code of that time basis


def headers(path: Path) -> list[Header]:
    with _opened(path) as file:
        first = file.header[0]
        if _start(first) != _start(file.header[file.tracecount - 1]):
            raise InputError("holds several records; save each as its own SEG-Y file")
        interval_us = (first[TraceField.TRACE_SAMPLE_INTERVAL] or file.bin[segyio.BinField.Interval]) % 2**16
        header = Header(
            "SEG-Y",
            len(file.samples),
            file.tracecount,
            file.dtype,
            partial(_slices, path),
            rate_hz=1e6 / interval_us if interval_us else None,
            start=_start(first),
            clock_s=1,
            grain=max(1, SLICE_BYTES // (file.tracecount * file.dtype.itemsize)),
        )
    return [header]


def _opened(path: Path) -> segyio.SegyFile:
    with path.open("rb") as file:
        file.seek(FORMAT_CODE_AT)
        is_little = any(file.read(1))
    return segyio.open(path, ignore_geometry=True, endian="little" if is_little else "big")


def _start(trace: segyio.field.Field) -> datetime | None:
    """It has no zone if the file says that it is local time."""
    year = trace[TraceField.YearDataRecorded]
    if year <= 0:
        return None
    if year < 100:  # as the first revision of the standard allowed; it is of 1975
        year += 1900 if year >= 75 else 2000
    if year >= MAXYEAR:
        raise InputError(f"gives its year as {year}")
    zone = None if trace[TraceField.TimeBaseCode] == LOCAL_TIME else UTC
    return datetime(year, 1, 1, tzinfo=zone) + timedelta(
        days=trace[TraceField.DayOfYear] - 1,
        hours=trace[TraceField.HourOfDay],
        minutes=trace[TraceField.MinuteOfHour],
        seconds=trace[TraceField.SecondOfMinute],
    )


def _slices(path: Path, spans: Spans) -> Iterator[np.ndarray]:
    with _opened(path) as file:
        for first, stop in spans:
            if stop - first == len(file.samples):
                yield file.trace.raw[:].T
                continue
            traces = np.empty((file.tracecount, stop - first), file.dtype)
            for out, trace in zip(traces, file.trace[:, first:stop], strict=True):
                out[:] = trace
            yield traces.T

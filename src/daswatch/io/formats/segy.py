"""SEG-Y, with one trace for each channel. The format has no place for the channel spacing."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import segyio
from segyio import TraceField

from daswatch.errors import InputError
from daswatch.io.header import Header, Spans

SLICE_BYTES = 128 * 2**20  # each slice visits every trace, so few large ones are cheaper


def headers(path: Path) -> list[Header]:
    with segyio.open(path, ignore_geometry=True) as file:
        first, last = file.header[0], file.header[file.tracecount - 1]
        if _start(first) != _start(last):
            raise InputError("holds several records; save each as its own SEG-Y file")
        interval_us = (first[TraceField.TRACE_SAMPLE_INTERVAL] or file.bin[segyio.BinField.Interval]) % 2**16
        rate_hz = 1e6 / interval_us if interval_us else None
        samples, slices = len(file.samples), partial(_slices, path)
        return [
            Header(
                "SEG-Y",
                samples,
                file.tracecount,
                file.dtype,
                slices,
                rate_hz,
                start=_start(first),
                clock_s=1,
                grain=max(1, SLICE_BYTES // (file.tracecount * file.dtype.itemsize)),
            )
        ]


def _start(trace: segyio.field.Field) -> datetime | None:
    if not trace[TraceField.YearDataRecorded]:
        return None
    return datetime(trace[TraceField.YearDataRecorded], 1, 1, tzinfo=UTC) + timedelta(
        days=trace[TraceField.DayOfYear] - 1,
        hours=trace[TraceField.HourOfDay],
        minutes=trace[TraceField.MinuteOfHour],
        seconds=trace[TraceField.SecondOfMinute],
    )


def _slices(path: Path, spans: Spans) -> Iterator[np.ndarray]:
    with segyio.open(path, ignore_geometry=True) as file:
        for first, stop in spans:
            if stop - first == len(file.samples):
                yield file.trace.raw[:].T
                continue
            traces = np.empty((file.tracecount, stop - first), file.dtype)
            for out, trace in zip(traces, file.trace[:, first:stop], strict=True):
                out[:] = trace
            yield traces.T

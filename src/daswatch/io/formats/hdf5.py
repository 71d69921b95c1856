"""Slices of an HDF5 dataset, for every format that is built on HDF5."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from daswatch.errors import InputError
from daswatch.io.formats.raw import RawArray
from daswatch.io.header import Header, Slices, Spans, check_array, truncated


def text(value: Any) -> str:
    """An attribute or a small dataset as a string, however HDF5 stored it."""
    if value is None or isinstance(value, h5py.Empty):
        return ""
    items = np.ravel(value[()] if isinstance(value, h5py.Dataset) else value)
    return ",".join(item.decode(errors="replace") if isinstance(item, bytes) else str(item) for item in items)


def number(value: Any) -> float:
    return float(np.ravel(value[()] if isinstance(value, h5py.Dataset) else value)[0])


def check_stored(dataset: h5py.Dataset) -> None:
    """HDF5 reads what was never written as zeros, however much of it the header promises."""
    if dataset.is_virtual:
        for source in dataset.virtual_sources():
            if source.file_name != "." and not Path(dataset.file.filename).parent.joinpath(source.file_name).exists():
                raise InputError(f"takes its samples from {source.file_name}, which is missing")
        return
    promised = math.prod(dataset.shape) * dataset.dtype.itemsize
    if dataset.chunks:
        chunks = math.prod(-(-size // chunk) for size, chunk in zip(dataset.shape, dataset.chunks, strict=True))
        held = promised * dataset.id.get_num_chunks() // max(chunks, 1)
    else:
        held = dataset.id.get_storage_size()
    if held < promised:
        raise truncated(promised, held)


def load(dataset: h5py.Dataset) -> np.ndarray:
    """A small dataset, such as an axis, whole and flat."""
    check_stored(dataset)
    return np.ravel(dataset[()])


def dataset_header(format: str, dataset: h5py.Dataset, time_axis: int = 0, **facts: Any) -> Header:
    check_array(dataset.shape, dataset.dtype)
    path, samples, channels = (Path(dataset.file.filename), dataset.shape[time_axis], dataset.shape[1 - time_axis])
    slices: Slices = partial(_slices, path, dataset.name, time_axis)
    if (offset := dataset.id.get_offset()) is not None and not dataset.chunks and dataset.id.get_storage_size():
        slices = RawArray(path, offset, dataset.dtype, samples, channels, time_axis == 0)
    grain = dataset.chunks[time_axis] if dataset.chunks and (dataset.compression or time_axis) else 1
    header = Header(format, samples, channels, dataset.dtype, slices, grain=grain, **facts)
    check_stored(dataset)
    return header


def _slices(path: Path, name: str, time_axis: int, spans: Spans) -> Iterator[np.ndarray]:
    with h5py.File(path, rdcc_nbytes=0) as file:
        dataset = file[name]
        for first, stop in spans:
            yield dataset[:, first:stop].T if time_axis else dataset[first:stop]

"""Opening HDF5 files and slicing their datasets, for every format that is built on HDF5."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from daswatch.errors import DaswatchError, InputError
from daswatch.io.formats.raw import RawArray, Resized
from daswatch.io.header import LEAST_HELD_SHARE, Header, Slices, Spans, check_array, truncated

LARGEST_FILE_BYTES = 2**43  # within what file systems let one seek to


@contextmanager
def opened(path: Path, **options: Any) -> Iterator[h5py.File]:
    """HDF5 refuses a file that is cut short or was never closed, although most of it can often be read."""
    try:
        file = h5py.File(path, **options)
    except OSError as error:
        if isinstance(error, BlockingIOError | FileNotFoundError | PermissionError):
            raise
        refusal = error
    else:
        with file:
            yield file
        return
    try:
        with Resized(path, LARGEST_FILE_BYTES) as whole, h5py.File(whole, locking=False, **options) as file:
            yield file
    except Exception as error:
        if isinstance(error, DaswatchError):
            raise
        raise refusal from error


def members(group: h5py.Group) -> list[Any]:
    """h5py keeps its one lock while `values` is unfinished, so an error within it could stop all other threads."""
    return list(group.values())


def text(value: Any) -> str:
    """An attribute or a small dataset as a string, however HDF5 stored it."""
    if value is None or isinstance(value, h5py.Empty):
        return ""
    items = np.ravel(value[()] if isinstance(value, h5py.Dataset) else value)
    return ",".join(item.decode(errors="replace") if isinstance(item, bytes) else str(item) for item in items)


def number(value: Any) -> float:
    """An attribute or a small dataset as a number. Some vendors store numbers as text."""
    if (found := optional_number(value)) is None:
        raise InputError(f"has {text(value)!r} where its format has a number")
    return found


def optional_number(value: Any) -> float | None:
    """None for a field that is absent, empty, NaN or no number."""
    items = np.ravel(value[()] if isinstance(value, h5py.Dataset) else value)
    try:
        found = float(items[0])
    except IndexError, TypeError, ValueError:
        return None
    return found if math.isfinite(found) else None


def positive(value: Any) -> float | None:
    """For a field in which writers put 0, -1 or NaN when they do not know it."""
    found = optional_number(value)
    return found if found and found > 0 else None


def stored_length(path: Path, dataset: h5py.Dataset, axis: int = 0) -> int:
    """How far along `axis` a dataset is whole. HDF5 reads what was never written as zeros."""
    if dataset.is_virtual:
        for source in dataset.virtual_sources():
            if source.file_name != "." and not path.parent.joinpath(source.file_name).exists():
                raise InputError(f"takes its samples from {source.file_name}, which is missing")
        return dataset.shape[axis]
    if dataset.chunks:
        return _chunked_length(path, dataset, axis)
    if not dataset.id.get_storage_size():
        return 0
    if raw := _raw_array(path, dataset, axis):
        return raw.whole_samples()
    return dataset.shape[axis]


def _raw_array(path: Path, dataset: h5py.Dataset, axis: int) -> RawArray | None:
    """Where the bytes of a dataset lie, if they lie together in the file."""
    if dataset.chunks or (offset := dataset.id.get_offset()) is None:
        return None
    length = dataset.shape[axis]
    return RawArray(path, offset, dataset.dtype, length, dataset.size // length, time_major=axis == 0)


def _chunked_length(path: Path, dataset: h5py.Dataset, axis: int) -> int:
    counts = [-(-size // chunk) for size, chunk in zip(dataset.shape, dataset.chunks, strict=True)]
    if dataset.file.driver != "fileobj" and dataset.id.get_num_chunks() == math.prod(counts):
        return dataset.shape[axis]
    size = path.stat().st_size
    chunks: list[Any] = []
    dataset.id.chunk_iter(chunks.append)
    places = [one.chunk_offset[axis] // dataset.chunks[axis] for one in chunks if one.byte_offset + one.size <= size]
    is_whole = np.bincount(np.array(places, np.int64)) == math.prod(counts) // counts[axis]
    # A hole further in reads as constant channels, which are masked and reported. It must not hide what follows it.
    whole = np.flatnonzero(is_whole)
    return min(dataset.shape[axis], (int(whole[-1]) + 1) * dataset.chunks[axis]) if len(whole) else 0


def check_filters(dataset: h5py.Dataset) -> None:
    """Compression that HDF5 does not have built in, such as Zstandard and Blosc, is loaded only when it is met."""
    if not dataset.chunks:
        return
    properties = dataset.id.get_create_plist()
    for code, _, _, name in map(properties.get_filter, range(properties.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            import hdf5plugin  # noqa: F401
        if not h5py.h5z.filter_avail(code):
            raise InputError(f"is compressed with HDF5's filter {code} {text(name)}, which daswatch lacks")


def load(path: Path, dataset: h5py.Dataset) -> np.ndarray:
    """A small dataset, such as an axis, whole and flat."""
    if dataset.size and dataset.ndim and (held := stored_length(path, dataset)) < len(dataset):
        raise truncated(dataset.nbytes, dataset.nbytes * held / len(dataset))
    check_filters(dataset)
    return np.ravel(dataset[()])


def load_written(path: Path, dataset: h5py.Dataset) -> np.ndarray:
    """`load`, for a time axis that may have been cut short with its samples. What is missing is zero."""
    held = stored_length(path, dataset) if dataset.ndim == 1 and dataset.size and dataset.dtype.kind in "iuf" else 0
    if not held or held < LEAST_HELD_SHARE * len(dataset):
        return load(path, dataset)
    check_filters(dataset)
    return np.pad(dataset[:held], (0, len(dataset) - held))


def dataset_header(format: str, path: Path, dataset: h5py.Dataset, time_axis: int = 0, **facts: Any) -> Header:
    """`facts` are further fields of the header."""
    check_array(dataset.shape, dataset.dtype)
    check_filters(dataset)
    slices: Slices = _raw_array(path, dataset, time_axis) or partial(_slices, path, dataset.name, time_axis)
    is_decoded_whole = dataset.chunks and (time_axis or dataset.id.get_create_plist().get_nfilters())
    header = Header(
        format,
        dataset.shape[time_axis],
        dataset.shape[1 - time_axis],
        dataset.dtype,
        slices,
        grain=dataset.chunks[time_axis] if is_decoded_whole else 1,
        **facts,
    )
    return header.cut_short(stored_length(path, dataset, time_axis))


def _slices(path: Path, name: str, time_axis: int, spans: Spans) -> Iterator[np.ndarray]:
    with opened(path, rdcc_nbytes=0) as file:
        dataset = file[name]
        check_filters(dataset)  # a worker of a cluster has not read the header
        for first, stop in spans:
            yield dataset[:, first:stop].T if time_axis else dataset[first:stop]

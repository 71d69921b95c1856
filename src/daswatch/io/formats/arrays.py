"""NumPy's and MATLAB's files, and arrays in memory."""

from __future__ import annotations

import math
import struct
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from daswatch.errors import InputError
from daswatch.io.formats import variables
from daswatch.io.formats.raw import RawArray
from daswatch.io.formats.variables import Variable, time_axis_of
from daswatch.io.header import Header, Spans, check_array, check_whole, truncated
from daswatch.io.read_options import ReadOptions

MOST_MAT_RATIO = 10_000  # of an array's size to its file's: beyond what zlib and MATLAB's narrowing of types can do


def memory_headers(samples: np.ndarray, read_options: ReadOptions) -> list[Header]:
    axis, assumed = time_axis_of(samples.shape, read_options)
    return [array_header("array", samples, axis).assuming(*assumed)]


def array_header(format: str, samples: np.ndarray, time_axis: int) -> Header:
    return whole_header(format, samples.shape, samples.dtype, lambda: samples, time_axis)


def whole_header(
    format: str, shape: tuple[int, ...], dtype: np.dtype, get: Callable[[], np.ndarray], time_axis: int
) -> Header:
    """For an array that can only be had whole, from `get`."""
    check_array(shape, dtype)
    return Header(format, shape[time_axis], shape[1 - time_axis], dtype, partial(whole_slices, get, time_axis))


def whole_slices(get: Callable[[], np.ndarray], time_axis: int, spans: Spans) -> Iterator[np.ndarray]:
    samples = np.moveaxis(get(), time_axis, 0)
    for first, stop in spans:
        yield samples[first:stop]


@dataclass(frozen=True)
class NpyHead:
    """What the start of a `.npy` says. Its values begin `size` bytes in."""

    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype
    size: int

    @classmethod
    def read(cls, file: IO[bytes]) -> NpyHead:
        read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        return cls(*read(file), file.tell())

    def raw(self, path: Path, at: int, time_axis: int) -> RawArray:
        """Its values, were it lying uncompressed in `path` from byte `at`. A vector is one channel."""
        shape = (*self.shape, 1) if len(self.shape) == 1 else self.shape
        check_array(shape, self.dtype)
        time_major = bool(time_axis) == self.is_fortran
        return RawArray(path, at + self.size, self.dtype, shape[time_axis], shape[1 - time_axis], time_major)


def npy_headers(path: Path, read_options: ReadOptions) -> list[Header]:
    with path.open("rb") as file:
        head = NpyHead.read(file)
    shape = (*head.shape, 1) if read_options.vectors and len(head.shape) == 1 else head.shape
    check_array(shape, head.dtype)
    axis, assumed = time_axis_of(shape, read_options)
    raw = head.raw(path, 0, axis)
    return [Header("NumPy", raw.samples, raw.channels, raw.dtype, raw, assumed=assumed).cut_short(raw.whole_samples())]


def npz_headers(path: Path, read_options: ReadOptions) -> list[Header]:
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        found = {member.filename.removesuffix(".npy"): _npz_variable(path, archive, member) for member in members}
        return variables.headers(found, {}, read_options)


def _npz_variable(path: Path, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Variable:
    with archive.open(member) as file:
        head = NpyHead.read(file)

    def load() -> np.ndarray:
        if head.dtype.hasobject:
            return np.array([])
        with archive.open(member) as file:
            return npy.read_array(file).ravel()

    def header(time_axis: int) -> Header:
        with path.open("rb") as outer:
            outer.seek(member.header_offset + 26)  # the lengths of the name and extra field that end a local header
            at = member.header_offset + 30 + sum(struct.unpack("<HH", outer.read(4)))
        raw = head.raw(path, at, time_axis)
        if (promised := math.prod(head.shape) * head.dtype.itemsize) > member.file_size - head.size:
            raise truncated(promised, member.file_size - head.size)
        stored = Header("NumPy archive", raw.samples, raw.channels, raw.dtype, raw)
        if member.compress_type == zipfile.ZIP_STORED:
            return stored
        if not raw.time_major:
            check_whole(member.file_size)
        return replace(stored, slices=partial(_inflated_slices, raw, member.filename))

    return Variable(head.shape, load, header)


def _inflated_slices(raw: RawArray, name: str, spans: Spans) -> Iterator[np.ndarray]:
    with zipfile.ZipFile(raw.path) as archive, archive.open(name) as file:
        origin = NpyHead.read(file).size
        if not raw.time_major:
            yield from whole_slices(lambda: np.frombuffer(file.read(), raw.dtype).reshape(raw.channels, -1), 1, spans)
            return
        for first, stop in spans:
            file.seek(origin + first * raw.channels * raw.dtype.itemsize)
            out = np.empty((stop - first, raw.channels), raw.dtype)
            for part in np.array_split(out.reshape(-1), out.nbytes // 2**18 + 1):  # small reads stay in cache
                part[:] = np.frombuffer(file.read(part.nbytes), raw.dtype)
            yield out


def mat_headers(path: Path, read_options: ReadOptions) -> list[Header]:
    """MATLAB up to version 7; 7.3 is HDF5."""
    from scipy.io import whosmat

    found = {name: _mat_variable(path, name, shape, kind) for name, shape, kind in whosmat(path)}
    return variables.headers(found, {}, read_options)


def _mat_variable(path: Path, name: str, shape: tuple[int, ...], kind: str) -> Variable:
    is_numeric = kind.startswith(("double", "single", "int", "uint"))

    def header(time_axis: int) -> Header:
        if not is_numeric:
            raise InputError(f"holds {name!r} as {kind}, not as a matrix of numbers")
        dtype = np.dtype(kind)
        check_whole(promised := math.prod(shape) * dtype.itemsize)
        if promised > MOST_MAT_RATIO * path.stat().st_size:
            raise truncated(promised, path.stat().st_size)
        return whole_header("MATLAB", shape, dtype, partial(_mat_samples, path, name, dtype), time_axis)

    def load() -> np.ndarray:
        return _mat_array(path, name).ravel() if is_numeric or kind == "char" else np.array([])

    return Variable(shape, load, header)


def _mat_array(path: Path, name: str) -> np.ndarray:
    from scipy.io import loadmat

    return loadmat(path, variable_names=[name])[name]


def _mat_samples(path: Path, name: str, dtype: np.dtype) -> np.ndarray:
    samples = _mat_array(path, name)
    check_array(samples.shape, samples.dtype)
    return samples.astype(dtype, copy=False)

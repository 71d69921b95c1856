"""Bare arrays: `.npy`, `.npz`, MATLAB, plain HDF5 and WAV."""

from __future__ import annotations

import math
import struct
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO

import h5py
import numpy as np
from numpy.lib import format as npy

from daswatch.errors import InputError, MissingOptionError
from daswatch.io.formats.hdf5 import dataset_header, load, text
from daswatch.io.formats.raw import RawArray
from daswatch.io.header import Header, Slices, Spans, check_array, check_whole, metres, truncated, with_axes
from daswatch.io.hints import Hints

TIME_NAMES = ("time", "timestamp", "timestamps")


def time_axis_of(shape: tuple[int, ...], hints: Hints) -> tuple[int, tuple[str, ...]]:
    """Which axis of a bare array is time, and what that assumes."""
    if hints.vectors and 1 in shape:
        return int(shape[0] == 1), ()
    if hints.axes:
        return int(hints.axes.startswith("channel")), ()
    wide = ", although there are more columns than rows" if len(shape) == 2 and shape[1] > shape[0] else ""
    return 0, (f"rows are samples and columns are channels{wide} (else pass --axes channel,time)",)


def choose(shapes: Mapping[str, tuple[int, ...]], hints: Hints) -> tuple[str, tuple[str, ...]]:
    """The name of the array to read from a file that may hold several, and what that assumes."""
    matrices = [name for name, shape in shapes.items() if len(shape) == 2 and min(shape) > 1]
    if hints.vectors and not matrices:
        matrices = [name for name, shape in shapes.items() if len(shape) <= 2 and math.prod(shape) > 1]
    listing = ", ".join(f"{name} {shapes[name]}" for name in (matrices or list(shapes))[:8]) or "nothing"
    if hints.key is not None:
        if hints.key.strip("/") not in shapes:
            raise MissingOptionError(f"has no array {hints.key!r} for --key; it holds {listing}")
        return hints.key.strip("/"), ()
    if len(matrices) > 1:
        raise MissingOptionError(f"holds several arrays; pass --key with one of {listing}")
    if not matrices:
        raise InputError(f"holds no array of time by channel; it holds {listing}")
    return matrices[0], (f"the samples are the array {matrices[0]!r}",)


def memory_headers(samples: np.ndarray, hints: Hints) -> list[Header]:
    return [_whole("array", samples.shape, samples.dtype, lambda: samples, hints)]


def _whole(format: str, shape: tuple[int, ...], dtype: np.dtype, get: Callable[[], np.ndarray], hints: Hints) -> Header:
    check_array(shape, dtype)
    axis, assumed = time_axis_of(shape, hints)
    return Header(format, shape[axis], shape[1 - axis], dtype, partial(whole_slices, get, axis), assumed=assumed)


def whole_slices(get: Callable[[], np.ndarray], time_axis: int, spans: Spans) -> Iterator[np.ndarray]:
    samples = np.moveaxis(get(), time_axis, 0)
    for first, stop in spans:
        yield samples[first:stop]


def npy_head(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    return (npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0)(file)


def _npy_header(format: str, file: IO[bytes], size: int, path: Path, at: int, hints: Hints) -> Header:
    """For the `.npy` of `size` bytes that `file` reads, were it lying uncompressed in `path` from byte `at`."""
    shape, fortran, dtype = npy_head(file)
    shape = (*shape, 1) if hints.vectors and len(shape) == 1 else shape
    check_array(shape, dtype)
    if (promised := math.prod(shape) * dtype.itemsize) > size - file.tell():
        raise truncated(promised, size - file.tell())
    axis, assumed = time_axis_of(shape, hints)
    raw = RawArray(path, at + file.tell(), dtype, shape[axis], shape[1 - axis], time_major=axis == fortran)
    return Header(format, raw.samples, raw.channels, dtype, raw, assumed=assumed)


def npy_headers(path: Path, hints: Hints) -> list[Header]:
    with path.open("rb") as file:
        return [_npy_header("NumPy", file, path.stat().st_size, path, 0, hints)]


def npz_headers(path: Path, hints: Hints) -> list[Header]:
    with zipfile.ZipFile(path) as archive, path.open("rb") as outer:
        shapes = {}
        for name in archive.namelist():
            if name.endswith(".npy"):
                with archive.open(name) as file:
                    shapes[name.removesuffix(".npy")] = npy_head(file)[0]
        key, assumed = choose(shapes, hints)
        member = archive.getinfo(f"{key}.npy")
        outer.seek(member.header_offset + 26)  # the lengths of the name and extra field that end a local header
        at = member.header_offset + 30 + sum(struct.unpack("<HH", outer.read(4)))
        with archive.open(member) as file:
            header = _npy_header("NumPy archive", file, member.file_size, path, at, hints)
    raw, slices = header.slices, header.slices
    if member.compress_type != zipfile.ZIP_STORED and isinstance(raw, RawArray):
        if not raw.time_major:
            check_whole(member.file_size)
        slices = partial(_inflated_slices, raw, member.filename)
    return [replace(header, slices=slices, assumed=assumed + header.assumed)]


def _inflated_slices(raw: RawArray, name: str, spans: Spans) -> Iterator[np.ndarray]:
    with zipfile.ZipFile(raw.path) as archive, archive.open(name) as file:
        npy_head(file)
        if not raw.time_major:
            yield from whole_slices(lambda: np.frombuffer(file.read(), raw.dtype).reshape(raw.channels, -1), 1, spans)
            return
        origin, row_bytes = file.tell(), raw.channels * raw.dtype.itemsize
        for first, stop in spans:
            file.seek(origin + first * row_bytes)
            out = np.empty((stop - first, raw.channels), raw.dtype)
            for part in np.array_split(out.reshape(-1), out.nbytes // 2**18 + 1):  # small reads stay in cache
                part[:] = np.frombuffer(file.read(part.nbytes), raw.dtype)
            yield out


def mat_headers(path: Path, hints: Hints) -> list[Header]:
    """MATLAB up to version 7; 7.3 is HDF5."""
    from scipy.io import whosmat

    variables = {name: (shape, kind) for name, shape, kind in whosmat(path)}
    key, assumed = choose({name: shape for name, (shape, _) in variables.items()}, hints)
    shape, kind = variables[key]
    if not kind.startswith(("double", "single", "int", "uint")):
        raise InputError(f"holds {key!r} as {kind}, not as a matrix of numbers")
    dtype = np.dtype(kind)
    check_whole(promised := math.prod(shape) * dtype.itemsize)
    if promised > 10_000 * path.stat().st_size:  # beyond what zlib and MATLAB's narrowing of types can do
        raise truncated(promised, path.stat().st_size)
    header = _whole("MATLAB", shape, dtype, partial(_load_mat, path, key, dtype), hints)
    return [replace(header, assumed=assumed + header.assumed)]


def _load_mat(path: Path, key: str, dtype: np.dtype) -> np.ndarray:
    from scipy.io import loadmat

    samples = loadmat(path, variable_names=[key])[key]
    check_array(samples.shape, samples.dtype)
    return samples.astype(dtype, copy=False)


def hdf5_headers(file: h5py.File, hints: Hints) -> list[Header]:
    """Any two-dimensional dataset. Datasets beside it named `time` (in seconds) and `distance` are its axes."""
    shapes: dict[str, tuple[int, ...]] = {}
    file.visititems(
        lambda name, node: shapes.update({name: node.shape or ()} if isinstance(node, h5py.Dataset) else {})
    )
    key, chosen = choose({name: shape for name, shape in shapes.items() if not name.startswith("#")}, hints)
    data = file[key]
    if hints.vectors and data.ndim == 1:
        check_whole(data.nbytes)
        return memory_headers(load(data)[:, None], hints)
    if "MATLAB_class" in data.attrs:  # MATLAB stores its first axis last
        axis, assumed = time_axis_of(data.shape[::-1], hints)
        return [dataset_header("MATLAB 7.3", data, 1 - axis, assumed=chosen + assumed)]
    axis, assumed = time_axis_of(data.shape, hints)
    beside = {name: node for name, node in data.parent.items() if isinstance(node, h5py.Dataset) and node.ndim == 1}
    time = next((beside[name] for name in TIME_NAMES if name in beside and len(beside[name]) in data.shape), None)
    if time is None or time.dtype.kind not in "iuf":
        return [dataset_header("HDF5", data, axis, assumed=chosen + assumed)]
    if data.shape.count(len(time)) == 1:
        axis, assumed = data.shape.index(len(time)), ()
    times = load(time)
    if times.dtype.kind != "f" and abs(int(times[0])) < 1e11:  # sample numbers, not times
        return [dataset_header("HDF5", data, axis, assumed=chosen + assumed)]
    # A date since 1973 shows by its size whether it counts in s, ms, us or ns.
    unit_ns = 10 ** (9 - 3 * sum(abs(times[0]) > size for size in (1e11, 1e14, 1e17)))
    times_ns = int(times[0]) * unit_ns + np.rint((times - int(times[0])) * float(unit_ns)).astype(np.int64)
    distances_m = None
    if "distance" in beside:
        unit = text(beside["distance"].attrs.get("units", beside["distance"].attrs.get("unit")))
        distances_m, assumed = (
            load(beside["distance"]) * metres(unit),
            assumed + ("distances are in metres",) * (not unit),
        )
    dated = times[0] > 1e8
    assumed += ("the time axis is in seconds",) * (not dated)
    parts = with_axes(dataset_header("HDF5", data, axis, assumed=chosen + assumed), times_ns, distances_m)
    return parts if dated or len(parts) > 1 else [replace(parts[0], start=None)]


def wav_headers(path: Path) -> list[Header]:
    """One channel of fibre for each channel of sound."""
    from scipy.io import wavfile

    size = path.stat().st_size
    with path.open("rb") as file:
        form, promised = struct.unpack("<4sI", file.read(8))
    if form == b"RIFF" and size < promised:
        raise truncated(promised, size)
    with warnings.catch_warnings(action="ignore", category=wavfile.WavFileWarning):
        try:
            rate_hz, samples = wavfile.read(path, mmap=True)
        except ValueError:  # 24-bit samples cannot be mapped
            check_whole(size)
            rate_hz, samples = wavfile.read(path)
    count, channels = len(samples), math.prod(samples.shape[1:])
    slices: Slices = partial(whole_slices, partial(_load_wav, path), 0)
    if isinstance(samples, np.memmap):
        slices = RawArray(path, samples.offset, samples.dtype, count, channels)
    return [Header("WAV", count, channels, samples.dtype, slices, rate_hz=float(rate_hz))]


def _load_wav(path: Path) -> np.ndarray:
    from scipy.io import wavfile

    with warnings.catch_warnings(action="ignore", category=wavfile.WavFileWarning):
        samples = wavfile.read(path)[1]
    return samples.reshape(len(samples), -1)

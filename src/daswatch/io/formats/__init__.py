"""One module for each family of formats. A file is known by its first bytes, and nothing is ever unpickled."""

from __future__ import annotations

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from daswatch.errors import DaswatchError, InputError
from daswatch.io.header import Header
from daswatch.io.read_options import ReadOptions

ZARR_MARKS = (".zgroup", ".zarray", "zarr.json")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods")
# Formats that daswatch knows by their first bytes and does not read, each with the way out.
FOREIGN = {
    rb"[\d ]{6}[DRQM][ \0]|MS\x03": (
        "miniSEED, which has no positions; read it with xdas.open_dataarray or ObsPy, and save it as NetCDF or .npy"
    ),
    rb"\x55\x3a": "SEG-2; convert it to SEG-Y, as ObsPy can",
    rb"\x80[\x02-\x05]": "a Python pickle, which is never loaded; save it as HDF5 or .npy",
    rb"PAR1": "Parquet; save it as CSV or .npy",
    rb"fLaC|OggS|ID3": "compressed sound; save it as WAV",
    rb"CDF\x05|\x0e\x03\x13\x01": "NetCDF 5 or HDF4; save it as NetCDF 4",
    rb"PK\x03\x04|\x1f\x8b|BZh|\xfd7zXZ|7z\xbc\xaf|\x28\xb5\x2f\xfd|Rar!": "an archive; unpack it first",
}
# What fails inside these libraries, in these ways, is the fault of the bytes that they were given.
DECODERS = re.compile(r"(h5py|nptdms|segyio|scipy\.io|numpy\.lib|zarr|numcodecs|zipfile|json|ast|tokenize)\b")
NOT_OF_THE_BYTES = (AttributeError, ImportError, NameError, NotImplementedError, TypeError)


def is_zarr(folder: Path) -> bool:
    """Whether a folder is one recording, and not a folder of them."""
    return any((folder / mark).is_file() for mark in ZARR_MARKS)


def read_headers(path: Path, read_options: ReadOptions) -> list[Header]:
    """A header for each evenly sampled array in the file."""
    import h5py

    from daswatch.io.formats import arrays, segy, stores, tdms, text, wav

    if path.is_dir():
        return stores.zarr_headers(path, read_options)
    with path.open("rb") as file:
        magic = file.read(16)
    suffix = path.suffix.lower()
    if not magic:
        raise InputError("is empty")
    if magic.startswith(b"\x93NUMPY"):
        return arrays.npy_headers(path, read_options)
    if magic.startswith(b"PK") and suffix == ".npz":
        return arrays.npz_headers(path, read_options)
    if magic.startswith(b"TDSm"):
        return _unheeded(tdms.headers(path), read_options)
    if magic[8:12] == b"WAVE":
        return _unheeded(wav.headers(path), read_options)
    if magic.startswith(b"\x89HDF") or h5py.is_hdf5(path):
        return _hdf5_headers(path, read_options)
    if magic.startswith((b"CDF\x01", b"CDF\x02")):
        return stores.classic_netcdf_headers(path, read_options)
    if magic.startswith(b"MATLAB"):
        return arrays.mat_headers(path, read_options)
    if suffix in (".sgy", ".segy"):
        return _unheeded(segy.headers(path), read_options)
    if suffix in TABLE_SUFFIXES:
        return text.headers(path, read_options)
    for start, what in FOREIGN.items():
        if re.match(start, magic):
            raise InputError(f"is {what}")
    if suffix == ".das":
        raise InputError("looks like a Sentek file, whose sample rate cannot be read reliably; export it as HDF5")
    raise InputError("is not in a format that daswatch reads")


def _hdf5_headers(path: Path, read_options: ReadOptions) -> list[Header]:
    from daswatch.io.formats import dasdae, febus, prodml, stores, vendors
    from daswatch.io.formats.hdf5 import opened

    with opened(path) as file:
        if prodml.is_prodml(file):
            return _unheeded(prodml.headers(path, file), read_options)
        if "__DASDAE_version__" in file.attrs:
            return _unheeded(dasdae.headers(path, file, read_options), read_options)
        if reader := vendors.reader_of(file):
            return _unheeded(reader(path, file), read_options)
        if febus.zones_of(file):
            return febus.headers(path, file, read_options)
        return stores.hdf5_headers(path, file, read_options)


def _unheeded(headers: list[Header], read_options: ReadOptions) -> list[Header]:
    """For a format that says itself where its samples are, and which way they run."""
    if flags := [flag for flag, value in (("--key", read_options.key), ("--axes", read_options.axes)) if value]:
        overruled = f"files that state their own layout keep it, whatever {' or '.join(flags)} says"
        return [header.assuming(overruled) for header in headers]
    return headers


@contextmanager
def decoding(name: str) -> Iterator[None]:
    """Name the file in any error, and say whose fault it is."""
    try:
        yield
    except DaswatchError as error:
        raise type(error)(f"{name}: {error}") from error
    except Exception as error:
        raise InputError(f"{name}: {_cause_of(error)}") from error


def _cause_of(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "needs more memory than there is"
    if isinstance(error, BlockingIOError):
        return "is locked by the program that is writing it"
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"cannot be opened: {error.strerror}"
    detail = " ".join(str(error).split())[:200] or type(error).__name__
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    is_in_a_decoder = any(map(DECODERS.match, modules))
    if isinstance(error, KeyError) and modules[-1].startswith("h5py"):
        field = re.search(r"'([^']+)'", detail)
        return f"lacks {field[1]!r}, which daswatch needs of this format" if field else f"is damaged: {detail}"
    if is_in_a_decoder and not isinstance(error, NOT_OF_THE_BYTES):
        return f"is damaged or truncated: {detail}"
    return f"may be sound, but daswatch failed to read it ({type(error).__name__}: {detail}); please report this"

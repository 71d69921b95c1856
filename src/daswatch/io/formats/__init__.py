"""One module for each family of formats. A file is known by its first bytes, and nothing is ever unpickled."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from daswatch.errors import DaswatchError, InputError
from daswatch.io.header import Header
from daswatch.io.hints import Hints


def read_headers(path: Path, hints: Hints) -> list[Header]:
    """A header for each evenly sampled array in the file."""
    import h5py

    from daswatch.io.formats import arrays, dasdae, prodml, tdms, text, vendors

    with path.open("rb") as file:
        magic = file.read(16)
    suffix = path.suffix.lower()
    if not magic:
        raise InputError("is empty")
    if magic.startswith(b"\x93NUMPY"):
        return arrays.npy_headers(path, hints)
    if magic.startswith(b"PK") and suffix == ".npz":
        return arrays.npz_headers(path, hints)
    if magic.startswith(b"TDSm"):
        return tdms.headers(path)
    if magic[8:12] == b"WAVE":
        return arrays.wav_headers(path)
    if magic.startswith(b"\x89HDF") or h5py.is_hdf5(path):
        with h5py.File(path) as file:
            if "Acquisition" in file and "SpatialSamplingInterval" in file["Acquisition"].attrs:
                return prodml.headers(file)
            if "__DASDAE_version__" in file.attrs:
                return dasdae.headers(file)
            return vendors.headers(file) or arrays.hdf5_headers(file, hints)
    if magic.startswith(b"MATLAB"):
        return arrays.mat_headers(path, hints)
    if suffix in (".sgy", ".segy"):
        from daswatch.io.formats import segy

        return segy.headers(path)
    if suffix in (".csv", ".tsv", ".txt"):
        return text.headers(path, hints)
    if suffix == ".das":
        raise InputError("looks like a Sentek file, whose sample rate cannot be read reliably; export it as HDF5")
    raise InputError("is not in a format that daswatch reads, or its start is damaged")


@contextmanager
def decoding(name: str) -> Iterator[None]:
    """Name the file in any error. Decoders of other people's bytes fail in every way there is."""
    try:
        yield
    except DaswatchError as error:
        raise type(error)(f"{name}: {error}") from error
    except MemoryError as error:
        raise InputError(f"{name}: needs more memory than there is") from error
    except Exception as error:
        if isinstance(error, OSError) and error.filename and error.strerror:
            raise InputError(f"{name}: cannot be opened: {error.strerror}") from error
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error) or type(error).__name__
        raise InputError(f"{name}: is damaged or truncated: {' '.join(cause.split())[:200]}") from error

"""Whole files of traces, for tools that need no position or time: one trace, a clip, or a short recording."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from daswatch.errors import InputError, MissingOptionError, UsageError
from daswatch.files import check_writable, replacing
from daswatch.io.formats import decoding, is_zarr, read_headers
from daswatch.io.header import MAX_WHOLE_BYTES
from daswatch.io.quantities import Converter, Quantity
from daswatch.io.read_options import ReadOptions

SUFFIXES = (".npy", ".csv", ".wav", ".mat")


@dataclass(frozen=True, eq=False)
class Traces:
    """`samples` is [time, channel]."""

    samples: np.ndarray
    rate_hz: float | None
    assumed: tuple[str, ...] = ()


def read_traces(path: Path, read_options: ReadOptions) -> Traces:
    with decoding(str(path)):
        if not path.is_file() and not is_zarr(path):
            raise MissingOptionError("is a folder, not a file" if path.is_dir() else "no such file")
        header, *others = read_headers(path, replace(read_options, vectors=True))
        if others:
            raise InputError("has gaps or several stretches of fibre, so it is not one array of traces")
        if (size := header.samples * header.channels * header.dtype.itemsize) > MAX_WHOLE_BYTES:
            raise InputError(
                f"holds {size / 2**30:.1f} GiB, past the limit of {MAX_WHOLE_BYTES // 2**30} GiB for traces"
            )
        rate_hz = header.rate_hz or read_options.rate_hz
        convert = Converter(Quantity.of(header.quantity, header.unit), rate_hz or 1, header.spacing_m or 1, header.unit)
        converted = (f"the samples are {convert.quantity.value}, and are converted to strain rate",)
        assumed = header.assumed + converted * (convert.quantity is not Quantity.RATE)
        if header.lost_samples is not None:
            assumed += (f"{path} is cut short, and only its {header.samples:,} whole samples are used",)
        return Traces(convert(next(header.slices([(0, header.samples)]))), rate_hz, assumed)


def check_traces_path(path: Path, rate_hz: float | None) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise UsageError(f"{path}: the name must end in {', '.join(SUFFIXES)} or .h5")
    if path.suffix.lower() == ".wav" and not rate_hz:
        raise UsageError(f"{path}: a WAV file needs the sample rate; pass --rate")
    check_writable(path)


def write_traces(path: Path, traces: Traces, channel_major: bool = False) -> None:
    """In the format that the suffix names. A single channel is written as a vector."""
    from scipy.io import savemat, wavfile

    samples = traces.samples[:, 0] if traces.samples.shape[1] == 1 else traces.samples
    array = samples.T if channel_major else samples
    suffix = path.suffix.lower()
    with replacing(path) as draft, draft.open("wb") as file:
        if suffix == ".npy":
            np.save(file, array)
        elif suffix == ".csv":
            np.savetxt(file, array, "%.9g" if array.dtype == np.float32 else "%.17g", ",")
        elif suffix == ".mat":
            savemat(file, {"data": array}, oned_as="column")
        else:
            wavfile.write(file, round(traces.rate_hz or 0), samples.astype(np.float32))

"""WAV, with a channel of sound for each channel of fibre.

SciPy reads only a file that was closed properly, so the few fields of the header are read here.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from daswatch.errors import InputError
from daswatch.io.formats.raw import RawArray
from daswatch.io.header import Header, Spans

# the codes of the encodings
INTEGERS = 1
FLOATS = 3
EXTENSIBLE = 0xFFFE
# Bytes a sample, and the type that holds them.
TYPES = {INTEGERS: {1: "u1", 2: "i2", 3: "i4", 4: "i4", 8: "i8"}, FLOATS: {4: "f4", 8: "f8"}}
UNKNOWN_SIZES = (0, 2**32 - 1)  # what a recorder leaves until it closes the file, and what RF64 always has


def headers(path: Path) -> list[Header]:
    with path.open("rb") as file:
        form = file.read(12)[:4]
        order = ">" if form == b"RIFX" else "<"
        encoding = b""
        while len(chunk := file.read(8)) == 8:
            name, size = struct.unpack(f"{order}4sI", chunk)
            at = file.tell()
            if name == b"data" and len(encoding) >= 16:
                return [
                    _header(path, order, encoding, at, size, is_closed=form == b"RF64" or size not in UNKNOWN_SIZES)
                ]
            if name == b"fmt ":
                encoding = file.read(min(size, 40))
            file.seek(at + size + size % 2)
    raise InputError("is truncated or damaged: it ends before its samples begin")


def _header(path: Path, order: str, encoding: bytes, at: int, size: int, is_closed: bool) -> Header:
    """For `size` bytes of samples from byte `at` on. `encoding` is the file's `fmt` chunk."""
    code, channels, rate_hz, _, row_bytes = struct.unpack_from(f"{order}HHIIH", encoding)
    if code == EXTENSIBLE and len(encoding) >= 26:
        (code,) = struct.unpack_from(f"{order}H", encoding, 24)
    width = row_bytes // max(channels, 1)
    if width not in TYPES.get(code, ()):
        raise InputError(f"is WAV in an encoding that daswatch does not read ({code:#x}); save it as PCM")
    dtype = np.dtype(order + TYPES[code][width])
    samples = (path.stat().st_size - at if size in UNKNOWN_SIZES else size) // row_bytes
    raw = RawArray(path, at, dtype, samples, channels)
    header = Header("WAV", samples, channels, dtype, raw, rate_hz=float(rate_hz), lost_samples=None if is_closed else 0)
    if width == 3:
        raw = RawArray(path, at, np.dtype("u1"), samples, row_bytes)
        header = replace(header, slices=partial(_widened, raw, dtype, order))
    return header.cut_short(raw.whole_samples())


def _widened(raw: RawArray, dtype: np.dtype, order: str, spans: Spans) -> Iterator[np.ndarray]:
    """Samples of three bytes, as the high bytes of four."""
    high = slice(0, 3) if order == ">" else slice(1, 4)
    for rows in raw(spans):
        wide = np.zeros((len(rows), raw.channels // 3, 4), np.uint8)
        wide[:, :, high] = rows.reshape(len(rows), -1, 3)
        yield wide.view(dtype)[:, :, 0]

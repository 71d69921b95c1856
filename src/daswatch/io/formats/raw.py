"""Slices of an array that lies uncompressed in a file, as it does in most formats."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from daswatch.io.header import Spans, truncated

MAPPED_BYTES = 64 * 2**20


@dataclass(frozen=True)
class RawArray:
    """`samples` by `channels` values from byte `offset` on, each sample's channels together if `time_major`."""

    IS_RAW = True

    path: Path
    offset: int
    dtype: np.dtype
    samples: int
    channels: int
    time_major: bool = True

    def whole_samples(self) -> int:
        """How many the file holds of every channel."""
        values = max(0, self.path.stat().st_size - self.offset) // self.dtype.itemsize
        if self.time_major:
            return min(self.samples, values // self.channels)
        return min(self.samples, max(0, values - (self.channels - 1) * self.samples))

    def __call__(self, spans: Spans) -> Iterator[np.ndarray]:
        row_bytes = self.channels * self.dtype.itemsize
        for first, stop in spans:
            if (held := self.whole_samples()) < stop:
                raise truncated(stop * row_bytes, held * row_bytes)
            yield self._rows(first, stop) if self.time_major else self._columns(first, stop).T

    def _rows(self, first: int, stop: int) -> np.ndarray:
        offset = self.offset + first * self.channels * self.dtype.itemsize
        values = np.fromfile(self.path, self.dtype, (stop - first) * self.channels, offset=offset)
        return values.reshape(stop - first, -1)

    def _columns(self, first: int, stop: int) -> np.ndarray:
        """A few channels are mapped at a time, since mapped pages count as memory in use."""
        if stop - first == self.samples:
            values = np.fromfile(self.path, self.dtype, self.samples * self.channels, offset=self.offset)
            return values.reshape(self.channels, -1)
        out = np.empty((self.channels, stop - first), self.dtype)
        trace_bytes = self.samples * self.dtype.itemsize
        batch = max(1, MAPPED_BYTES // trace_bytes)
        for channel in range(0, self.channels, batch):
            part = out[channel : channel + batch]
            # The last trace is mapped only as far as it is read, since the file may end there.
            count = (len(part) - 1) * self.samples + stop
            values = np.memmap(self.path, self.dtype, "r", self.offset + channel * trace_bytes, count)
            part[:-1] = values[: count - stop].reshape(-1, self.samples)[:, first:stop]
            part[-1] = values[count - stop + first :]
        return out


class Resized(io.FileIO):
    """A file that claims another size, so that a library which checks the size will read one that was cut short."""

    def __init__(self, path: Path, size: int) -> None:
        super().__init__(path)
        self.size = size

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        return super().seek(self.size + offset) if whence == os.SEEK_END else super().seek(offset, whence)

    def read(self, size: int | None = -1, /) -> bytes:
        left = max(0, self.size - self.tell())
        return super().read(left if size is None or size < 0 else min(size, left))

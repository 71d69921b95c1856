"""Slices of an array that lies uncompressed in a file, as it does in most formats."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from daswatch.io.header import Spans, truncated

MAPPED_BYTES = 64 * 2**20


@dataclass(frozen=True)
class RawArray:
    """`samples` by `channels` values from byte `offset` on, each sample's channels together if `time_major`."""

    path: Path
    offset: int
    dtype: np.dtype
    samples: int
    channels: int
    time_major: bool = True

    def check_size(self) -> RawArray:
        promised, held = (self.samples * self.channels * self.dtype.itemsize, self.path.stat().st_size - self.offset)
        if held < promised:
            raise truncated(promised, held)
        return self

    def __call__(self, spans: Spans) -> Iterator[np.ndarray]:
        for first, stop in spans:
            self.check_size()
            yield self._rows(first, stop) if self.time_major else self._columns(first, stop).T

    def _rows(self, first: int, stop: int) -> np.ndarray:
        offset = self.offset + first * self.channels * self.dtype.itemsize
        return np.fromfile(self.path, self.dtype, (stop - first) * self.channels, offset=offset).reshape(
            stop - first, -1
        )

    def _columns(self, first: int, stop: int) -> np.ndarray:
        """A few channels are mapped at a time, since mapped pages count as memory in use."""
        if stop - first == self.samples:
            return np.fromfile(self.path, self.dtype, self.samples * self.channels, offset=self.offset).reshape(
                self.channels, -1
            )
        out = np.empty((self.channels, stop - first), self.dtype)
        trace_bytes = self.samples * self.dtype.itemsize
        batch = max(1, MAPPED_BYTES // trace_bytes)
        for channel in range(0, self.channels, batch):
            part = out[channel : channel + batch]
            traces = np.memmap(
                self.path, self.dtype, "r", self.offset + channel * trace_bytes, (len(part), self.samples)
            )
            part[:] = traces[:, first:stop]
        return out

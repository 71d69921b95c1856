"""The messages of an ASN OptoDAS stream: a JSON header, and then packets of a timestamp and time-major samples."""

from __future__ import annotations

import json
from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from daswatch.errors import InputError
from daswatch.io.units import metres, seconds
from daswatch.types import EPOCH, Block, Layout

TYPES = {"short": "<i2", "int": "<i4", "long": "<i8", "float": "<f4", "double": "<f8"}
MAX_HEADER_BYTES = 2**20
MAX_STRETCHES = 64


@dataclass(frozen=True)
class StreamHeader:
    """Each region of interest is a stretch of fibre of its own. `switch` is the position of an optical switch."""

    samples: int
    dtype: np.dtype
    stretches: tuple[Layout, ...]
    switch: str = ""

    @classmethod
    def parse(cls, message: memoryview, spacing_m: float | None, first_channel_m: float | None) -> StreamHeader | None:
        """None if the message is no header.

        `dx` is taken as the first region's spacing after decimation, unless one is given.
        """
        try:
            values = json.loads(bytes(message)) if len(message) < MAX_HEADER_BYTES and message[:1] == b"{" else {}
        except ValueError:
            return None
        if "bytesPerPackage" not in values:
            return None
        try:
            rate_hz = round(1 / (values["dt"] * seconds(values.get("dtUnit", "s"))), 6)
            spacing_m = spacing_m or values["dx"] * metres(values.get("dxUnit"))
            regions = [(one["roiStart"], one["roiEnd"], one["roiDec"]) for one in values["roiTable"]]
            pitch_m = spacing_m / regions[0][2]  # of the instrument's own channels
            origins_m = [first // step * step * pitch_m for first, _, step in regions]
            shift_m = 0 if first_channel_m is None else first_channel_m - origins_m[0]
            gauge_m = float(values.get("gaugeLength") or 0) or None
            unit = str(values.get("unit") or "")
            stretches = tuple(
                Layout(rate_hz, step * pitch_m, (last - first) // step + 1, round(origin_m + shift_m, 6), gauge_m, unit)
                for (first, last, step), origin_m in zip(regions, origins_m, strict=True)
            )
            dtype = np.dtype(TYPES[values["dataType"]])
            header = cls(int(values["nPackagesPerMessage"]), dtype, stretches, str(values.get("switchChannel", "")))
            if (header.channels, header.channels * header.dtype.itemsize) != (
                values["nChannels"],
                values["bytesPerPackage"],
            ):
                raise InputError("its header's roiTable, nChannels and bytesPerPackage do not agree")
            if not 0 < len(stretches) <= MAX_STRETCHES or header.samples < 1:
                raise InputError(f"its header needs 1 to {MAX_STRETCHES} regions, and a sample or more in a message")
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, IndexError, ZeroDivisionError, OverflowError) as error:
            raise InputError(f"its header lacks something, or has a value that makes no sense: {error}") from error
        return header

    @property
    def channels(self) -> int:
        return sum(layout.channels for layout in self.stretches)

    def blocks(self, packet: memoryview) -> list[Block]:
        """Views of the packet, one for each stretch."""
        if len(packet) != (size := 8 + self.samples * self.channels * self.dtype.itemsize):
            raise InputError(f"a message has {len(packet):,} bytes, and its header promises {size:,}")
        start_ns = int.from_bytes(packet[:8], "little", signed=True)
        start = EPOCH + timedelta(microseconds=(start_ns + 500) // 1000)
        samples = np.frombuffer(packet, self.dtype, offset=8).reshape(self.samples, -1)
        parts = np.split(samples, np.cumsum([layout.channels for layout in self.stretches])[:-1], axis=1)
        return [Block.of(part, layout, start) for part, layout in zip(parts, self.stretches, strict=True)]


def header_message(block: Block) -> bytes:
    count, channels = block.samples.shape
    first = round(block.first_channel_m / block.spacing_m)
    return json.dumps(
        {
            "bytesPerPackage": channels * block.samples.itemsize,
            "nPackagesPerMessage": count,
            "nChannels": channels,
            "dataType": next(name for name, code in TYPES.items() if block.samples.dtype == code),
            "dt": 1 / block.rate_hz,
            "dtUnit": "s",
            "dx": block.spacing_m,
            "dxUnit": "m",
            "gaugeLength": block.gauge_m,
            "unit": block.unit,
            "roiTable": [{"roiStart": first, "roiEnd": first + channels - 1, "roiDec": 1}],
        }
    ).encode()


def packet_message(block: Block) -> bytes:
    start_ns = 1000 * ((block.start - EPOCH) // timedelta(microseconds=1))
    return b"".join([start_ns.to_bytes(8, "little", signed=True), np.ascontiguousarray(block.samples).data])

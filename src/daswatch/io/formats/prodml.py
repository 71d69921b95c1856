"""PRODML 2.0 and 2.1, and the files like it that DASPy and several vendors write. daswatch writes 2.0."""

from __future__ import annotations

import math
import uuid
from datetime import timedelta
from pathlib import Path

import h5py
import numpy as np

from daswatch.errors import NotWaveformsError
from daswatch.io.formats.dates import stated_time
from daswatch.io.formats.hdf5 import dataset_header, load_written, optional_number, positive, stored_length, text
from daswatch.io.header import Header
from daswatch.io.time_axis import Stamps, with_times
from daswatch.io.units import metres
from daswatch.types import EPOCH, Block, as_utc

# PRODML puts the first channel a whole number of spacings from 0 m. This attribute of ours keeps where it truly is.
FIRST_CHANNEL = "FirstLocusDistanceM"
TICKS = ("s", "ms", "us", "ns")


def is_prodml(file: h5py.File) -> bool:
    return "Acquisition" in file and "SpatialSamplingInterval" in file["Acquisition"].attrs


def headers(path: Path, file: h5py.File) -> list[Header]:
    acquisition = file["Acquisition"]
    groups = (acquisition[name] for name in acquisition if name.lower().startswith("raw"))
    raws = [group for group in groups if "RawData" in group]
    if not raws:
        what = "band energies" if "Processed" in acquisition else "no raw data"
        raise NotWaveformsError(f"holds {what}, not waveforms; use the interrogator's raw files")
    return [header for raw in raws for header in _raw_headers(path, acquisition.attrs, raw)]


def _raw_headers(path: Path, shared: h5py.AttributeManager, raw: h5py.Group) -> list[Header]:
    own = raw.attrs
    data = raw["RawData"]
    times = raw.get("RawDataTime")
    spacing_m = _length_m(shared, "SpatialSamplingInterval")
    first_locus = optional_number(own.get("StartLocusIndex", shared.get("StartLocusIndex")))
    first_m = optional_number(own.get(FIRST_CHANNEL))
    if first_m is None and first_locus is not None and spacing_m:
        first_m = first_locus * spacing_m
    start = text(None if times is None else times.attrs.get("PartStartTime")) or text(data.attrs.get("PartStartTime"))
    header = dataset_header(
        f"PRODML {text(shared.get('schemaVersion'))}".strip(),
        path,
        data,
        _time_axis(data, times, own.get("NumberOfLoci", shared.get("NumberOfLoci"))),
        rate_hz=positive(own.get("OutputDataRate")),
        spacing_m=spacing_m,
        first_channel_m=first_m,
        gauge_m=_length_m(shared, "GaugeLength"),
        start=as_utc(stated_time(start)) if start else None,
        quantity=text(own.get("RawDescription")),
        unit=text(own.get("RawDataUnit")),
    )
    stamps = _stamps(path, times, header)
    return [header] if stamps is None else with_times(header, stamps)


def _length_m(attributes: h5py.AttributeManager, name: str) -> float | None:
    length = positive(attributes.get(name))
    return length and length * metres(text(attributes.get(f"{name}Unit", attributes.get(f"{name}.uom"))))


def _time_axis(data: h5py.Dataset, times: h5py.Dataset | None, loci: object) -> int:
    """By the names of the dimensions, or else by their sizes."""
    if dimensions := text(data.attrs.get("Dimensions")):
        return 0 if dimensions.lower().startswith("time") else 1
    if data.shape.count(optional_number(loci)) == 1:
        return 1 - data.shape.index(optional_number(loci))
    return 0 if times is None else int(np.argmin([abs(size - len(times)) for size in data.shape]))


def _stamps(path: Path, times: h5py.Dataset | None, header: Header) -> Stamps | None:
    """None where the header must do without them: they are absent, lost with the file's end, or never filled in."""
    if times is None or (header.rate_hz and header.start and stored_length(path, times) < header.samples - 1):
        return None
    values = load_written(path, times)
    if header.rate_hz and header.start and not values[1:].any():
        return None
    if len(values) == header.samples + 1:  # DASPy's rounding can add one
        values = values[:-1]
    stamps = Stamps.of(values, _tick_of(values, header.rate_hz))
    if header.start:
        return Stamps(stamps.offsets_s, header.start)
    return stamps if stamps.start else stamps.since(EPOCH)


def _tick_of(values: np.ndarray, rate_hz: float | None) -> str:
    """The standard says microseconds, but others are written too. The rate tells which, or else their size does."""
    step = np.median(np.diff(values[:100]).astype(np.float64)) if len(values) > 1 else 0
    if rate_hz and step > 0:
        thousands = round(math.log10(step * rate_hz) / 3)
        return TICKS[min(max(thousands, 0), len(TICKS) - 1)]
    return "" if values[0] > 1e14 else "us"


def write_prodml(path: Path, block: Block, description: str = "") -> None:
    """Write strain rate as PRODML 2.0. A gauge length that the block does not know is NaN, and such a unit is empty."""
    count, channels = block.samples.shape
    offsets_us = np.rint(np.arange(count) * (1e6 / block.rate_hz)).astype(np.int64)
    start = block.start.isoformat(timespec="microseconds")
    end = (block.start + timedelta(microseconds=int(offsets_us[-1]))).isoformat(timespec="microseconds")
    span = {"PartStartTime": start, "PartEndTime": end, "StartIndex": 0}
    loci = {"NumberOfLoci": channels, "StartLocusIndex": round(block.first_channel_m / block.spacing_m)}

    def identity(part: str) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_OID, f"{part} {description} {block.start} {block.layout}"))

    with h5py.File(path, "w") as file:
        raw = file.create_group("Acquisition/Raw[0]")
        _set(file, uuid=identity("file"))
        _set(
            raw.parent,
            **loci,
            uuid=identity("acquisition"),
            schemaVersion="2.0",
            AcquisitionId=identity("id"),
            AcquisitionDescription=description,
            FacilityId=np.array([b"unknown"]),
            VendorCode="daswatch",
            GaugeLength=block.gauge_m or np.nan,
            GaugeLengthUnit="m",
            PulseRate=np.nan,
            PulseWidth=np.nan,
            PulseWidthUnit="ns",
            MinimumFrequency=0.0,
            MaximumFrequency=block.rate_hz / 2,
            SpatialSamplingInterval=block.spacing_m,
            SpatialSamplingIntervalUnit="m",
            MeasurementStartTime=start,
            TriggeredMeasurement=False,
        )
        _set(
            raw,
            **loci,
            **{FIRST_CHANNEL: block.first_channel_m},
            uuid=identity("raw"),
            OutputDataRate=block.rate_hz,
            RawDescription="Strain rate",
            RawDataUnit=block.unit,
        )
        # The samples go last, so that a file which is cut short still has all else.
        times = raw.create_dataset("RawDataTime", data=(block.start - EPOCH) // timedelta(microseconds=1) + offsets_us)
        _set(times, **span, Count=count, StartTime=start, EndTime=end, Uom="us")
        data = raw.create_dataset("RawData", block.samples.shape, block.samples.dtype)
        _set(data, **span, Count=count * channels, Dimensions=np.array([b"time", b"locus"]))
        data[...] = block.samples


def _set(node: h5py.HLObject, **attributes: object) -> None:
    for name, value in attributes.items():
        node.attrs[name] = np.bytes_(value.encode()) if isinstance(value, str) else value

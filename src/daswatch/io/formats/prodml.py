"""PRODML 2.0 and 2.1, which daswatch also writes.

DASCore drops the zone of PRODML times, and takes the channel range from the acquisition even where the raw
array has its own. So the few attributes are read here.
"""

from __future__ import annotations

import uuid
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import h5py
import numpy as np

from daswatch.errors import InputError
from daswatch.io.formats.hdf5 import dataset_header, load, number, text
from daswatch.io.header import Header, metres, with_times
from daswatch.types import EPOCH, Block, as_utc


def headers(file: h5py.File) -> list[Header]:
    acquisition = file["Acquisition"]
    raws = [
        acquisition[name] for name in acquisition if name.lower().startswith("raw") and "RawData" in acquisition[name]
    ]
    if not raws:
        what = "band energies" if "Processed" in acquisition else "no raw data"
        raise InputError(f"holds {what}, not waveforms; use the interrogator's raw files")
    return [header for raw in raws for header in _raw_headers(acquisition.attrs, raw)]


def _raw_headers(shared: h5py.AttributeManager, raw: h5py.Group) -> list[Header]:
    own, data = raw.attrs, raw["RawData"]
    unit = next(
        (text(shared[name]) for suffix in ("Unit", ".uom") if (name := f"SpatialSamplingInterval{suffix}") in shared),
        "",
    )
    spacing_m = number(shared["SpatialSamplingInterval"]) * metres(unit)
    header = dataset_header(
        f"PRODML {text(shared.get('schemaVersion'))}".strip(),
        data,
        time_axis=0 if text(data.attrs.get("Dimensions", "time")).lower().startswith("time") else 1,
        spacing_m=spacing_m,
        first_channel_m=number((own if "StartLocusIndex" in own else shared)["StartLocusIndex"]) * spacing_m,
        quantity=text(own.get("RawDescription")),
        unit=text(own.get("RawDataUnit")),
    )
    times = raw["RawDataTime"]
    if "PartStartTime" not in times.attrs:
        return with_times(header, load(times).astype(np.int64) * 1000)
    start, end = (as_utc(datetime.fromisoformat(text(times.attrs[f"Part{edge}Time"]))) for edge in ("Start", "End"))
    if len(times) != header.samples:
        raise InputError(f"has {len(times):,} timestamps for {header.samples:,} samples")
    rate_hz = number(own.get("OutputDataRate", 0))
    if rate_hz > 0 and abs((end - start).total_seconds() * rate_hz - (header.samples - 1)) < 2:
        return [replace(header, rate_hz=rate_hz, start=start)]
    times_us = load(times).astype(np.int64)
    return with_times(header, (times_us - times_us[0] + (start - EPOCH) // timedelta(microseconds=1)) * 1000)


def write_prodml(path: Path, block: Block, gauge_m: float, description: str = "") -> None:
    """Write strain rate as PRODML 2.0, whose first channel lies a whole number of spacings from 0 m."""
    count, channels = block.samples.shape
    first_locus = round(block.first_channel_m / block.spacing_m)
    offsets_us = np.rint(np.arange(count) * (1e6 / block.rate_hz)).astype(np.int64)
    span = {
        "PartStartTime": block.start.isoformat(timespec="microseconds"),
        "PartEndTime": (block.start + timedelta(microseconds=int(offsets_us[-1]))).isoformat(timespec="microseconds"),
    }
    loci = {"NumberOfLoci": channels, "StartLocusIndex": first_locus}
    identity = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{description} {block.start} {block.layout}"))
    with h5py.File(path, "w") as file:
        raw = file.create_group("Acquisition/Raw[0]")
        _set(
            raw.parent,
            **loci,
            uuid=identity,
            schemaVersion="2.0",
            AcquisitionDescription=description,
            GaugeLength=gauge_m,
            GaugeLengthUnit="m",
            PulseRate=block.rate_hz,
            PulseWidth=50.0,
            PulseWidthUnit="ns",
            SpatialSamplingInterval=block.spacing_m,
            SpatialSamplingIntervalUnit="m",
            MeasurementStartTime=span["PartStartTime"],
        )
        _set(raw, **loci, OutputDataRate=block.rate_hz, RawDescription="Strain rate", RawDataUnit="nm/m/s")
        _set(raw.create_dataset("RawData", data=block.samples), **span, Dimensions=np.array([b"time", b"locus"]))
        start_us = (block.start - EPOCH) // timedelta(microseconds=1)
        _set(raw.create_dataset("RawDataTime", data=start_us + offsets_us), **span, Count=count)


def _set(node: h5py.HLObject, **attributes: object) -> None:
    node.attrs.update(
        {name: np.bytes_(value.encode()) if isinstance(value, str) else value for name, value in attributes.items()}
    )

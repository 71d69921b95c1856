"""Vendors' HDF5 formats. Each is known by its fields and not by its version, so that new firmware is read too."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from daswatch.errors import InputError, UsageError
from daswatch.io.distance_axis import with_distances
from daswatch.io.formats.dates import first_set_clock, stated_time
from daswatch.io.formats.hdf5 import dataset_header, load, load_written, number, optional_number, positive, text
from daswatch.io.header import Header
from daswatch.io.time_axis import MAX_RUNS, Stamps, tidy_rate, time_at, with_times
from daswatch.io.time_zones import time_zone
from daswatch.io.units import metres
from daswatch.types import as_utc

Reader = Callable[[Path, h5py.File], list[Header]]

SILIXA_CLOCKS = ("GPSTimeStamp", "CPUTimeStamp", "ISO8601 Timestamp")
ROWS_PROBED = 8


def reader_of(file: h5py.File) -> Reader | None:
    """None if the file is in none of these formats."""
    if "data" in file and "header/time" in file:
        return _optodas
    if "ProcessingServer" in file and "DAS" in file:
        return _ap_sensing
    if "DasRawData" in file:
        return _gdr
    if "Acoustic" in file and "SamplingFrequency[Hz]" in file["Acoustic"].attrs:
        return _silixa
    if "Acoustic" in file and "TimeSamplingInterval(seconds)" in file["Acoustic"].attrs:
        return _neubrex
    if "data_product" in file.attrs and "dx" in file.attrs:
        return _terra15
    return None


def _optodas(path: Path, file: h5py.File) -> list[Header]:
    """Only some channels may be kept, in several stretches."""
    head = file["header"]
    time_axis = 1 if text(head.get("dimensionNames")).startswith("distance") else 0
    of_time, of_distance = (f"dimensionRanges/dimension{axis}" for axis in (time_axis, 1 - time_axis))
    step_s = number(head["dt"] if "dt" in head else head[f"{of_time}/unitScale"])
    pitch = number(head[f"{of_distance}/unitScale"] if f"{of_distance}/unitScale" in head else head["dx"])
    units = text(head.get("dimensionUnits")).split(",")
    pitch_m = pitch * metres(units[1 - time_axis] if len(units) == 2 else "m")
    first_sample = optional_number(head.get(f"{of_time}/min")) or 0
    header = dataset_header(
        "OptoDAS",
        path,
        file["data"],
        time_axis,
        rate_hz=tidy_rate(1 / step_s, file["data"].shape[time_axis]),
        spacing_m=pitch_m,
        gauge_m=positive(head.get("gaugeLength")),
        start=time_at(number(head["time"]) + first_sample * step_s),
        unit=text(head.get("unit")),
    )
    runs = [header]
    if "missingSamples" in head and head["missingSamples"].size:
        runs = _around_missing(header, np.unique(load(path, head["missingSamples"]).astype(np.int64)))
    if "channels" not in head:
        return runs
    distances_m = load(path, head["channels"]) * pitch_m
    return [stretch for run in runs for stretch in with_distances(run, distances_m)]


def _around_missing(header: Header, missing: np.ndarray) -> list[Header]:
    """The runs between the samples that the interrogator lost. Their rows are either left flat or left out."""
    probed = missing[missing < header.samples][:ROWS_PROBED].tolist()
    rows = header.slices((row, row + 1) for row in probed)
    are_kept = missing[-1] < header.samples and not any(np.ptp(row) > 0 for row in rows)
    count = header.samples if are_kept else header.samples + len(missing)
    if missing[0] < 0 or missing[-1] >= count or np.count_nonzero(np.diff(missing) > 1) > MAX_RUNS:
        raise InputError(f"lists {len(missing):,} missingSamples that do not fit its {header.samples:,} samples")
    runs = []
    for lost_before, (first, stop) in enumerate(zip([0, *missing + 1], [*missing, count], strict=True)):
        if first < stop:
            row = int(first if are_kept else first - lost_before)
            start = header.start and time_at(first / (header.rate_hz or 1), header.start)
            runs.append(replace(header.part(row, row + int(stop - first)), start=start))
            lost_at_end = int(count - stop)
    if runs and lost_at_end:
        runs[-1] = replace(runs[-1], lost_samples=lost_at_end)
    return runs


def _terra15(path: Path, file: h5py.File) -> list[Header]:
    """A recording that was stopped early ends in rows whose time is zero."""
    facts = file.attrs
    group = file["data_product"] if "data_product" in file else file[text(facts["data_product"])]
    data = group["data"]
    header = dataset_header(
        "Terra15",
        path,
        data,
        time_axis=int(data.shape[1] != data.shape[0] == optional_number(facts.get("nx"))),
        spacing_m=number(facts["dx"]),
        first_channel_m=optional_number(facts.get("sensing_range_start")),
        gauge_m=positive(facts.get("gauge_length")),
        quantity=text(facts["data_product"]),
        unit=text(facts.get("data_product_units")),
    )
    for clock in ("gps_time", "posix_time"):
        if clock in group and (times_s := np.trim_zeros(load_written(path, group[clock]), "b")).any():
            if len(times_s) < header.samples:
                header = header.part(0, len(times_s))
            return with_times(header, Stamps.of(times_s, "s since 1970-01-01"))
    start = time_at(number(facts["file_start_computer_time"]))
    return [replace(header, rate_hz=tidy_rate(1 / number(facts["dt_computer"]), header.samples), start=start)]


def _ap_sensing(path: Path, file: h5py.File) -> list[Header]:
    server = file["ProcessingServer"]
    first = file["DAQ/PositionStart"]
    unit_m = metres(text(first.attrs.get("Unit")))
    spacing_m = positive(server.get("SpatialSampling"))
    if spacing_m is None:
        spacing_m = (number(file["DAQ/PositionEnd"]) - number(first)) * unit_m / file["DAS"].shape[1]
    start = stated_time(text(file["Metadata/Timestamp"]))
    if start.tzinfo is None:
        with suppress(UsageError):  # a zone that is not known here is for --timezone to say
            start = start.replace(tzinfo=time_zone(text(file.get("Metadata/Timezone"))))
    header = dataset_header(
        "AP Sensing",
        path,
        file["DAS"],
        rate_hz=number(server["DataRate"]),
        spacing_m=spacing_m,
        first_channel_m=number(first) * unit_m,
        gauge_m=positive(server.get("GaugeLength")),
        start=start,
        quantity=text(server.get("DataType")),
    )
    return [header]


def silixa_facts(facts: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a header, from the properties that Silixa's HDF5 and TDMS files share."""
    resolution_m = positive(facts.get("SpatialResolution[m]"))
    return {
        "rate_hz": positive(facts.get("SamplingFrequency[Hz]")),
        "spacing_m": resolution_m and resolution_m * (positive(facts.get("Fibre Length Multiplier")) or 1),
        "first_channel_m": optional_number(facts.get("Start Distance (m)", facts.get("Zero Offset (m)"))),
        "gauge_m": positive(facts.get("GaugeLength")),
        "start": first_set_clock(text(facts.get(clock)) for clock in SILIXA_CLOCKS),
    }


def _silixa(path: Path, file: h5py.File) -> list[Header]:
    data = file["Acoustic"]
    return [dataset_header("Silixa HDF5", path, data, 0, clock_s=1e-3, **silixa_facts(data.attrs))]


def _neubrex(path: Path, file: h5py.File) -> list[Header]:
    data = file["Acoustic"]
    facts = data.attrs
    for name in ("TimeDecimationFilter", "DistanceDecimationFilter"):
        if (optional_number(facts.get(name)) or 0) > 1:
            raise InputError(f"has a {name} over 1, and does not say whether its intervals allow for it")
    unit_m = metres(text(facts.get("StartStopPositionUnit")))
    start = first_set_clock(text(facts.get(clock)) for clock in ("GPSTimeStamp(UTC)", "CPUTimeStamp(UTC)"))
    header = dataset_header(
        "Neubrex",
        path,
        data,
        rate_hz=tidy_rate(1 / number(facts["TimeSamplingInterval(seconds)"]), len(data)),
        spacing_m=number(facts["SpatialSamplingInterval"]) * unit_m,
        first_channel_m=number(facts["StartPosition"]) * unit_m,
        gauge_m=positive(facts.get("GaugeLength")),
        start=start and as_utc(start),
        quantity=text(facts.get("DataType")),
        unit=text(facts.get("DataPhysicalUnit")),
    )
    return [header]


def _gdr(path: Path, file: h5py.File) -> list[Header]:
    """The format of the Geothermal Data Repository, which does not say where the first channel lies."""
    data = file["DasRawData/RawData"]
    facts = file["DasMetadata/Interrogator/Acquisition"].attrs
    unit = text(facts.get("UnitOfMeasure"))
    header = dataset_header(
        "GDR",
        path,
        data,
        time_axis=0 if text(data.attrs["DasDimensions"]).startswith("time") else 1,
        spacing_m=number(facts["SpatialSamplingInterval"]) * metres(text(facts.get("SpatialSamplingIntervalUnit"))),
        gauge_m=positive(facts.get("GaugeLength")),
        unit="" if unit.lower() == "nan" else unit,
    )
    return with_times(header, Stamps.of(load_written(path, file["DasRawData/DasTimeArray"]), "ns since 1970-01-01"))

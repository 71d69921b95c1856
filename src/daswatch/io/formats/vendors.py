"""Vendors' HDF5 formats. DASCore reads the header, by the format's name, and h5py slices the samples."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from daswatch.errors import InputError
from daswatch.io.formats.hdf5 import check_stored, dataset_header, load, number, text
from daswatch.io.header import Header, Spans, from_nanoseconds, metres, tidy_rate, with_distances, with_times
from daswatch.types import EPOCH

# DASCore's name for each format, and the paths that make it worth asking.
MARKS = {
    "OptoDAS": ("header", "acqSpec"),
    "TERRA15": ("data_product", "velocity", "strain_rate", "strainrate", "deformation"),
    "APSensing": ("ProcessingServer",),
    "Silixa_H5": ("Acoustic",),
    "NeubrexDAS": ("Acoustic",),
    "GDR_DAS": ("DasRawData",),
}


def headers(file: h5py.File) -> list[Header]:
    """Empty if the file is in none of these formats."""
    names = [name for name, marks in MARKS.items() if any(mark in file for mark in marks)]
    if any(isinstance(group, h5py.Group) and "Source1" in group for group in file.values()):
        names.append("febus")
    for name in names:
        if scans := _scan(file, name):
            return READERS[name](file, scans)
    return []


def _scan(file: h5py.File, name: str) -> list[Any]:
    import dascore
    from dascore.exceptions import UnknownFiberFormatError

    try:
        # By name only: DASCore's open-ended detection would also try to unpickle the file.
        name, version = dascore.get_format(file.filename, file_format=name)
    except UnknownFiberFormatError:
        return []
    if name == "GDR_DAS":
        check_stored(file["DasRawData/DasTimeArray"])
    with warnings.catch_warnings(action="ignore"):
        return dascore.io.FiberIO.manager.get_fiberio(format=name, version=version).scan(file.filename)


def _facts(scan: Any, samples: int) -> dict[str, Any]:
    time, distance = scan.coords["time"], scan.coords["distance"]
    unit_m = metres(distance.units)
    return {
        "rate_hz": tidy_rate(float(np.timedelta64(1, "s") / time.step), samples),
        "start": from_nanoseconds(time.min.astype("datetime64[ns]").astype(np.int64)),
        "spacing_m": float(distance.step or np.nan) * unit_m,
        "first_channel_m": float(distance.min) * unit_m,
        "quantity": scan.data_type,
        "unit": str(scan.data_units or ""),
    }


def _plain(format: str, dataset: h5py.Dataset, scan: Any) -> Header:
    time_axis = scan.dim_tuple.index("time") if scan.dims else 0
    return dataset_header(format, dataset, time_axis, **_facts(scan, dataset.shape[time_axis]))


def _optodas(file: h5py.File, scans: list[Any]) -> list[Header]:
    """Only some channels may be kept, in several stretches."""
    head = file["header"]
    axis = text(head["dimensionNames"]).split(",").index("distance")
    header = dataset_header("OptoDAS", file["data"], 1 - axis, **_facts(scans[0], file["data"].shape[1 - axis]))
    step_m = number(head[f"dimensionRanges/dimension{axis}/unitScale"]) * metres(
        text(head["dimensionUnits"]).split(",")[axis]
    )
    return with_distances(replace(header, spacing_m=step_m), load(head["channels"]) * step_m)


def _terra15(file: h5py.File, scans: list[Any]) -> list[Header]:
    """A recording that was stopped early ends in rows whose time is zero."""
    group = file["data_product"] if "data_product" in file else file[text(file.attrs["data_product"])]
    times_s = load(group["gps_time" if "gps_time" in group else "posix_time"])
    times_s = times_s[: np.count_nonzero(times_s)]
    header = _plain("Terra15", group["data"], scans[0]).part(0, len(times_s))
    return with_times(header, np.rint(times_s * 1e6).astype(np.int64) * 1000)


def _silixa(file: h5py.File, scans: list[Any]) -> list[Header]:
    """DASCore adds the fibre's length to the first position; the header's own distance is right."""
    data = file["Acoustic"]
    first_m = number(data.attrs["Start Distance (m)"])
    return [replace(_plain("Silixa HDF5", data, scans[0]), first_channel_m=first_m, clock_s=1e-3)]


def _gdr(file: h5py.File, scans: list[Any]) -> list[Header]:
    data = file["DasRawData/RawData"]
    time_axis = 0 if text(data.attrs["DasDimensions"]).startswith("time") else 1
    header = dataset_header("GDR", data, time_axis, **_facts(scans[0], data.shape[time_axis]))
    return with_times(header, load(file["DasRawData/DasTimeArray"]).astype(np.int64))


def _febus(file: h5py.File, scans: list[Any]) -> list[Header]:
    """Samples come as [block, time, channel], and each block overlaps its neighbours at both ends."""
    found = []
    for scan in scans:
        zone = file[scan.group][scan.source][scan.zone]
        (data,) = zone.values()
        check_stored(data)
        time, extent = scan.coords["time"], zone.attrs["Extent"]
        blocks, padded, channels = data.shape
        kept = round(((time.max - time.min) / time.step + 1) / blocks)
        skip = int((1 + extent[3] - extent[2] if "Version" in zone.attrs else padded) - kept) // 2
        if not 0 <= skip <= padded - kept:
            raise InputError("has Febus blocks that do not fit its header")
        slices = partial(_febus_slices, Path(file.filename), data.name, skip, kept)
        header = Header("Febus", blocks * kept, channels, data.dtype, slices, grain=kept, **_facts(scan, blocks * kept))
        # DASCore counts from the first block's time, which would hide blocks that were dropped.
        late_s = load(zone.parent["time"])[:blocks]
        late_s = late_s - late_s[0] - np.arange(len(late_s)) * kept / (header.rate_hz or 1)
        edges = [0, *(np.flatnonzero(np.abs(np.diff(late_s)) > kept / (header.rate_hz or 1) / 2) + 1).tolist(), blocks]
        for first, stop in pairwise(edges):
            offset_s = late_s[first] + first * kept / (header.rate_hz or 1)
            start = (header.start or EPOCH) + timedelta(seconds=float(offset_s))
            found.append(replace(header.part(first * kept, stop * kept), start=start))
    return found


def _febus_slices(path: Path, name: str, skip: int, kept: int, spans: Spans) -> Iterator[np.ndarray]:
    with h5py.File(path) as file:
        for first, stop in spans:
            blocks = file[name][first // kept : -(-stop // kept), skip : skip + kept]
            yield blocks.reshape(-1, blocks.shape[2])[first % kept :][: stop - first]


READERS: dict[str, Callable[[h5py.File, list[Any]], list[Header]]] = {
    "OptoDAS": _optodas,
    "TERRA15": _terra15,
    "APSensing": lambda file, scans: [_plain("AP Sensing", file["DAS"], scans[0])],
    "Silixa_H5": _silixa,
    "NeubrexDAS": lambda file, scans: [_plain("Neubrex", file["Acoustic"], scans[0])],
    "GDR_DAS": _gdr,
    "febus": _febus,
}

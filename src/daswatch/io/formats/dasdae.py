"""DASCore's own file format, and its patches and spools in memory.

DASCore opens these files with PyTables, which unpickles their attributes. So they are read with h5py.
"""

from __future__ import annotations

import pickletools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from daswatch.errors import InputError
from daswatch.io.distance_axis import along_the_fibre
from daswatch.io.formats.arrays import whole_header
from daswatch.io.formats.hdf5 import dataset_header, load, members, positive, text
from daswatch.io.formats.stamped import with_stamps
from daswatch.io.header import Header
from daswatch.io.read_options import ReadOptions
from daswatch.io.time_axis import Stamps


def headers(path: Path, file: h5py.File, read_options: ReadOptions) -> list[Header]:
    return [header for group in members(file["waveforms"]) for header in _group_headers(path, group, read_options)]


def _group_headers(path: Path, group: h5py.Group, read_options: ReadOptions) -> list[Header]:
    dims = text(group.attrs["_dims"]).split(",")
    header = dataset_header(
        "DASDAE",
        path,
        group["data"],
        _time_axis(dims),
        gauge_m=positive(group.attrs.get("_attrs_gauge_length")),
        quantity=text(group.attrs.get("_attrs_data_type")),
        unit=_plain(text(group.attrs.get("_attrs_data_units"))),
    )
    time = group["_coord_time"]
    times = load(path, time)
    for kind in ("datetime64", "timedelta64"):
        if _flag(time, f"is_{kind}"):
            times = times.view(f"{kind}[ns]")
    runs = with_stamps(header, Stamps.of(times, _unit_of(group, "time")), read_options)
    if "distance" not in dims:
        return runs
    return along_the_fibre(runs, load(path, group["_coord_distance"]), _unit_of(group, "distance"), read_options)


def _unit_of(group: h5py.Group, axis: str) -> str:
    """DASCore's releases keep it in one of three places."""
    stated = text(group[f"_coord_{axis}"].attrs.get("units")) or _plain(text(group.attrs.get(f"_attrs_{axis}_units")))
    return stated or _pickled_unit(group.attrs.get("_attrs_coords"), axis) or ""


def _flag(dataset: h5py.Dataset, name: str) -> bool:
    """PyTables stores a boolean as a bit field, which h5py reads only in its own type."""
    if name not in dataset.attrs:
        return False
    attribute = dataset.attrs.get_id(name)
    value = np.zeros(attribute.shape, f"u{attribute.get_type().get_size()}")
    attribute.read(value, mtype=attribute.get_type())
    return bool(value.any())


def _plain(attribute: str) -> str:
    return "" if attribute == "N." else attribute  # None, pickled


def _pickled_unit(pickled: bytes | None, axis: str) -> str | None:
    """Pick the unit out of the pickled summary of the axes. Listing a pickle's opcodes runs none of them."""
    words: list[Any] = []
    memo: dict[Any, Any] = {}
    for code, argument, _ in pickletools.genops(bytes(pickled or b".")):
        if code.name.endswith("PUT"):
            memo[argument] = words[-1] if words else None
        else:
            words.append(memo.get(argument) if code.name.endswith("GET") else argument)
    if axis not in words or "units" not in (after := words[words.index(axis) :]):
        return None
    return after[after.index("units") + 1]


def patch_headers(get: Callable[[], Any], read_options: ReadOptions) -> list[Header]:
    """For the DASCore patch that `get` gives. It is asked again for the samples, so a spool need not fit in memory."""
    patch = get()
    header = replace(
        whole_header("DASCore patch", patch.shape, patch.data.dtype, lambda: get().data, _time_axis(list(patch.dims))),
        gauge_m=positive(getattr(patch.attrs, "gauge_length", None)),
        quantity=patch.attrs.data_type,
        unit=str(patch.attrs.data_units or ""),
    )
    time = patch.get_coord("time")
    runs = with_stamps(header, Stamps.of(time.values, str(time.units or "")), read_options)
    if "distance" not in patch.coords.coord_map:
        return runs
    distance = patch.get_coord("distance")
    return along_the_fibre(runs, distance.values, str(distance.units or ""), read_options)


def _time_axis(dims: list[str]) -> int:
    if len(dims) != 2 or "time" not in dims or not {"distance", "channel"} & set(dims):
        raise InputError(f"has the axes {', '.join(dims)}; waveforms have time and distance")
    return dims.index("time")

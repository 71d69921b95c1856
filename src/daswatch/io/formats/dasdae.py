"""DASCore's own file format, and its patches and spools in memory.

DASCore opens these files with PyTables, which unpickles their attributes. So they are read with h5py.
"""

from __future__ import annotations

import pickletools
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import h5py
import numpy as np

from daswatch.errors import InputError
from daswatch.io.formats.arrays import whole_slices
from daswatch.io.formats.hdf5 import dataset_header, load, text
from daswatch.io.header import Header, check_array, metres, with_axes


def headers(file: h5py.File) -> list[Header]:
    return [header for group in file["waveforms"].values() for header in _group_headers(group)]


def _group_headers(group: h5py.Group) -> list[Header]:
    dims = text(group.attrs["_dims"]).split(",")
    quantity, unit = (text(group.attrs.get(f"_attrs_data_{name}")) for name in ("type", "units"))
    header = dataset_header("DASDAE", group["data"], _time_axis(dims), quantity=quantity, unit=_plain(unit))
    times = load(group["_coord_time"])
    for kind in ("datetime64", "timedelta64"):
        if _flag(group["_coord_time"], f"is_{kind}"):
            times = times.view(f"{kind}[ns]")
    if "distance" not in dims:
        return _placed(header, times, None, None)
    distance = group["_coord_distance"]
    stated = text(distance.attrs.get("units")) or _plain(text(group.attrs.get("_attrs_distance_units")))
    return _placed(header, times, load(distance), stated or _distance_unit(group.attrs.get("_attrs_coords")))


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


def _distance_unit(pickled: bytes | None) -> str | None:
    """Pick the unit out of the pickled summary of the axes. Listing a pickle's opcodes runs none of them."""
    words: list[Any] = []
    memo: dict[Any, Any] = {}
    for code, argument, _ in pickletools.genops(bytes(pickled or b".")):
        if code.name.endswith("PUT"):
            memo[argument] = words[-1] if words else None
        else:
            words.append(memo.get(argument) if code.name.endswith("GET") else argument)
    if "distance" not in words or "units" not in (after := words[words.index("distance") :]):
        return None
    return after[after.index("units") + 1]


def patch_headers(get: Callable[[], Any]) -> list[Header]:
    """For the DASCore patch that `get` gives. It is asked again for the samples, so a spool need not fit in memory."""
    patch = get()
    time_axis = _time_axis(list(patch.dims))
    check_array(patch.shape, patch.data.dtype)
    header = Header(
        "DASCore patch",
        patch.shape[time_axis],
        patch.shape[1 - time_axis],
        patch.data.dtype,
        partial(whole_slices, lambda: get().data, time_axis),
        quantity=patch.attrs.data_type,
        unit=str(patch.attrs.data_units or ""),
    )
    time = patch.get_coord("time")
    times = time.values
    if times.dtype.kind not in "mM" and time.units:
        times = time.convert_units("s").values
    if "distance" not in patch.coords.coord_map:
        return _placed(header, times, None, None)
    distance = patch.get_coord("distance")
    return _placed(header, times, distance.values, distance.units)


def _time_axis(dims: list[str]) -> int:
    if len(dims) != 2 or "time" not in dims or not {"distance", "channel"} & set(dims):
        raise InputError(f"has the axes {', '.join(dims)}; waveforms have time and distance")
    return dims.index("time")


def _placed(header: Header, times: np.ndarray, distances: np.ndarray | None, unit: object) -> list[Header]:
    """Times are dates, durations or seconds; only dates say when the recording began."""
    if distances is not None and not unit:
        header = replace(header, assumed=("distances are in metres",))
    kind = times.dtype.kind
    times_ns = times.astype(f"{kind}8[ns]").astype(np.int64) if kind in "mM" else np.rint(times * 1e9).astype(np.int64)
    parts = with_axes(header, times_ns, None if distances is None else distances.astype(float) * metres(unit))
    return (
        parts
        if kind == "M" or len({part.start for part in parts}) > 1
        else [replace(part, start=None) for part in parts]
    )

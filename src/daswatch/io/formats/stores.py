"""Plain HDF5, NetCDF, MATLAB 7.3 and Zarr, each as the named arrays that it holds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from daswatch.io.formats import variables
from daswatch.io.formats.arrays import array_header
from daswatch.io.formats.hdf5 import dataset_header, load, load_written, text
from daswatch.io.formats.variables import Variable
from daswatch.io.header import Header, Spans, check_array, check_whole
from daswatch.io.read_options import ReadOptions


def hdf5_headers(path: Path, file: h5py.File, read_options: ReadOptions) -> list[Header]:
    found: dict[str, Variable] = {}
    groups: dict[str, Mapping[str, Any]] = {"": file.attrs}
    format = "NetCDF" if "_NCProperties" in file.attrs else "HDF5"

    def visit(name: str, node: h5py.Group | h5py.Dataset) -> None:
        if name.startswith("#"):  # MATLAB's own
            return
        if isinstance(node, h5py.Group):
            groups[name] = node.attrs
        elif isinstance(node, h5py.Dataset) and "not a netCDF variable" not in text(node.attrs.get("NAME")):
            found[name] = _hdf5_variable(format, path, node)

    file.visititems(visit)
    return variables.headers(found, groups, read_options)


def _hdf5_variable(format: str, path: Path, dataset: h5py.Dataset) -> Variable:
    is_matlab = "MATLAB_class" in dataset.attrs  # which stores its first axis last
    shape = dataset.shape or ()

    def header(time_axis: int) -> Header:
        if dataset.ndim == 1:
            check_whole(dataset.nbytes)
            return array_header(format, load(path, dataset)[:, None], 0)
        if is_matlab:
            return dataset_header("MATLAB 7.3", path, dataset, 1 - time_axis)
        return dataset_header(format, path, dataset, time_axis)

    def dimensions() -> list[str]:
        names = [one.label or (one[0].name.rpartition("/")[2] if len(one) else "") for one in dataset.dims]
        return names if any(names) else []

    return Variable(
        shape[::-1] if is_matlab else shape, partial(load_written, path, dataset), header, dataset.attrs, dimensions
    )


def classic_netcdf_headers(path: Path, read_options: ReadOptions) -> list[Header]:
    """NetCDF 3, which xarray writes when it has only SciPy."""
    check_whole(path.stat().st_size)
    file = _classic_netcdf(path)

    def variable(name: str, array: Any) -> Variable:
        def header(time_axis: int) -> Header:
            check_array(array.shape, array.data.dtype)
            samples = array.shape[time_axis]
            channels = array.shape[1 - time_axis]
            return Header(
                "NetCDF", samples, channels, array.data.dtype, partial(_classic_slices, path, name, time_axis)
            )

        return Variable(array.shape, array.data.ravel, header, array._attributes, lambda: array.dimensions)

    found = {name: variable(name, array) for name, array in file.variables.items()}
    return variables.headers(found, {"": file._attributes}, read_options)


def _classic_netcdf(path: Path) -> Any:
    from scipy.io import netcdf_file

    with path.open("rb") as file:
        return netcdf_file(file, mmap=False)


def _classic_slices(path: Path, name: str, time_axis: int, spans: Spans) -> Iterator[np.ndarray]:
    samples = np.moveaxis(_classic_netcdf(path).variables[name].data, time_axis, 0)
    for first, stop in spans:
        yield samples[first:stop]


def zarr_headers(path: Path, read_options: ReadOptions) -> list[Header]:
    import zarr

    top = zarr.open(path, mode="r")
    nodes = {"": top, **dict(top.members(max_depth=None))} if isinstance(top, zarr.Group) else {path.stem: top}
    groups = {name: dict(node.attrs) for name, node in nodes.items() if isinstance(node, zarr.Group)}
    found = {name: _zarr_variable(path, node) for name, node in nodes.items() if isinstance(node, zarr.Array)}
    return variables.headers(found, groups, read_options)


def _zarr_variable(path: Path, array: Any) -> Variable:
    def header(time_axis: int) -> Header:
        check_array(array.shape, array.dtype)
        samples = array.shape[time_axis]
        channels = array.shape[1 - time_axis]
        slices = partial(_zarr_slices, path, array.path, time_axis)
        whole = Header("Zarr", samples, channels, array.dtype, slices, grain=array.chunks[time_axis])
        return whole.cut_short(_zarr_length(path, array, time_axis))

    names = [name or "" for name in getattr(array.metadata, "dimension_names", None) or ()]
    return Variable(array.shape, lambda: np.ravel(array[...]), header, dict(array.attrs), lambda: names)


def _zarr_length(path: Path, array: Any, time_axis: int) -> int:
    """How many samples lie before the chunks that were never written, which Zarr reads as zeros, or were cut short."""
    sizes = array.shards or array.chunks
    across = range(-(-array.shape[1 - time_axis] // sizes[1 - time_axis]))
    for first in reversed(range(0, array.shape[time_axis], sizes[time_axis])):
        places = [(first // sizes[time_axis], other)[:: -1 if time_axis else 1] for other in across]
        if any((path / array.path / array.metadata.encode_chunk_key(place)).exists() for place in places):
            with suppress(RuntimeError, ValueError):  # as its codecs fail
                array[:, first] if time_axis else array[first]
                return int(first + sizes[time_axis])
    return 0


def _zarr_slices(path: Path, name: str, time_axis: int, spans: Spans) -> Iterator[np.ndarray]:
    import zarr

    array = zarr.open_array(path, path=name, mode="r")
    for first, stop in spans:
        yield array[:, first:stop].T if time_axis else array[first:stop]

"""Finding the samples, their axes and their facts in a file of named arrays, such as HDF5, NetCDF or Zarr."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from daswatch.errors import InputError, MissingOptionError, NotWaveformsError
from daswatch.io.distance_axis import along_the_fibre
from daswatch.io.formats.attributes import CHANNEL_COUNTS, DIMENSIONS, UNITS, Attributes, plain_name, with_attributes
from daswatch.io.formats.hdf5 import optional_number, text
from daswatch.io.formats.stamped import stamps_in_text, with_stamps
from daswatch.io.header import Header, Slices, Spans
from daswatch.io.quantities import Quantity
from daswatch.io.read_options import ReadOptions
from daswatch.io.time_axis import Stamps
from daswatch.io.units import METRES, SECONDS, seconds

# What each axis may be called. The name may end in its unit, as `time_ms` does.
TIMES = ("time", "times", "timestamp", "timestamps", "t", "taxis")
DISTANCES = ("distance", "distances", "dist", "position", "x", "xaxis")
CHANNELS = ("channel", "channels", "ch", "locus")
# Arrays are called "strain" or "data" whatever they hold, but these names mean what they say.
TELLING_NAME = re.compile(r"(raw_?|wrapped_?)?phase|psd|spectr(a|um|ogram)", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Variable:
    """One array of a file.

    Attributes:
        load: Gives all its values, flat.
        header: Given which axis is time, gives a header that slices it.
        dimensions: The names of its axes, if the format has such.
    """

    shape: tuple[int, ...]
    load: Callable[[], np.ndarray]
    header: Callable[[int], Header]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    dimensions: Callable[[], Sequence[str]] = tuple

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_vector(self) -> bool:
        return self.size == max(self.shape, default=0)


@dataclass(frozen=True, eq=False)
class Axis:
    """A value for each sample or channel, or with `ties`, for only those; the others lie evenly between them."""

    name: str
    values: np.ndarray
    unit: str
    ties: np.ndarray | None = None

    def filled(self, values: np.ndarray) -> np.ndarray:
        return values if self.ties is None else np.interp(np.arange(self.ties[-1] + 1), self.ties, values)


class _Scalars(Mapping[str, Any]):
    """The variables of one value, which serve as attributes in formats that have none."""

    def __init__(self, variables: Mapping[str, Variable]) -> None:
        self.variables = {name: variable for name, variable in variables.items() if variable.size == 1}

    def __getitem__(self, name: str) -> Any:
        return self.variables[name].load()

    def __iter__(self) -> Iterator[str]:
        return iter(self.variables)

    def __len__(self) -> int:
        return len(self.variables)


def time_axis_of(shape: tuple[int, ...], read_options: ReadOptions) -> tuple[int, tuple[str, ...]]:
    """Which axis of a bare array is time, and what that assumes."""
    if read_options.vectors and 1 in shape:
        return int(shape[0] == 1), ()
    if read_options.axes:
        return int(read_options.axes.startswith("channel")), ()
    wide = ", although there are more columns than rows" if len(shape) == 2 and shape[1] > shape[0] else ""
    return 0, (f"rows are samples and columns are channels{wide} (else pass --axes channel,time)",)


def headers(
    variables: Mapping[str, Variable], groups: Mapping[str, Mapping[str, Any]], read_options: ReadOptions
) -> list[Header]:
    """`variables` are by their paths in the file, and so are the attributes of its `groups`; the top one is ''."""
    key, chosen = _choose({name: variable.shape for name, variable in variables.items()}, read_options)
    data = variables[key]
    home = key.rpartition("/")[0]
    beside = {name.rpartition("/")[2]: one for name, one in variables.items() if name.rpartition("/")[0] == home}
    around = [groups[name] for name in sorted(groups, key=len, reverse=True) if f"/{key}".startswith(f"/{name}")]
    attributes = Attributes(data.attributes, _Scalars(beside), *around)
    if attributes.get("tiling") is not None:
        raise InputError(
            "only points to other files, in xdas's own way; give those files, or save it with virtual=False"
        )
    dimensions = list(data.dimensions()) or re.findall(r"\w+", attributes.text(*DIMENSIONS))
    if any(name.lower().startswith(("freq", "wavenumber")) for name in dimensions):
        raise NotWaveformsError(f"holds {key!r} by {' and '.join(dimensions)}, not waveforms")
    # An axis is sought beside the samples first and then, if the file holds no others, in all of it.
    elsewhere = {name.rpartition("/")[2]: one for name, one in variables.items() if read_options.key is None}
    near = {} if read_options.vectors else elsewhere | beside
    times = _axis(near, [*TIMES, *(plain_name(name) for name in near if "time" in name.lower())], SECONDS, data.shape)
    axis, assumed = _time_axis(data.shape, dimensions, times, attributes, read_options)
    header = data.header(axis).assuming(*chosen, *assumed)
    header = with_attributes(header, attributes, read_options)
    if not header.quantity and (name := TELLING_NAME.fullmatch(key.rpartition("/")[2])):
        header = replace(header, quantity=name[0])
    header = _unpacked(header, data.attributes)
    runs = [header] if times is None else with_stamps(header, _stamps_of(times), read_options)
    places = _axis(near, DISTANCES + CHANNELS, METRES, (header.channels,))
    if places is None or places.values.dtype.kind not in "iuf":
        return runs
    distances = places.filled(places.values)
    return along_the_fibre(runs, distances, places.unit, read_options, are_numbers=places.name in CHANNELS)


def _choose(shapes: Mapping[str, tuple[int, ...]], read_options: ReadOptions) -> tuple[str, tuple[str, ...]]:
    """The name of the array to read from a file that may hold several, and what that assumes."""
    matrices = [name for name, shape in shapes.items() if len(shape) == 2 and min(shape) > 1]
    if read_options.vectors and not matrices:
        matrices = [name for name, shape in shapes.items() if len(shape) <= 2 and math.prod(shape) > 1]
    listing = ", ".join(f"{name} {shapes[name]}" for name in (matrices or list(shapes))[:8]) or "nothing"
    if read_options.key is not None:
        if read_options.key.strip("/") not in shapes:
            raise MissingOptionError(f"has no array {read_options.key!r} for --key; it holds {listing}")
        return read_options.key.strip("/"), ()
    if len(matrices) > 1:
        raise MissingOptionError(f"holds several arrays; pass --key with one of {listing}")
    if not matrices:
        raise InputError(f"holds no array of time by channel; it holds {listing}")
    return matrices[0], (f"the samples are the array {matrices[0]!r}",)


def _axis(
    beside: Mapping[str, Variable], names: Sequence[str], units: Mapping[str, float], sizes: Sequence[int]
) -> Axis | None:
    """The first vector that has one of `names` and one of `sizes`. xdas keeps only the ends of each even run."""
    vectors = {plain_name(name): one for name, one in beside.items() if one.is_vector or not one.shape}
    for name in names:
        if tied := vectors.get(f"{name}values"):
            return _tied_axis(name, tied, vectors)
        for suffix in ("", *units):
            if (variable := vectors.get(name + suffix)) and variable.size in sizes:
                return Axis(name, variable.load(), _unit_of(variable) or suffix)
    return None


def _unit_of(variable: Variable) -> str:
    """Words that are no unit, such as `UTC`, `-` or `channel number`, leave the axis without one."""
    unit = Attributes(variable.attributes).text(*UNITS).strip("[]() ")
    name = re.sub(r"^[\d.\s]*| since .*", "", unit.lower())
    return unit if {name, name.removesuffix("s")} & {*METRES, *SECONDS} else ""


def _tied_axis(name: str, tied: Variable, vectors: Mapping[str, Variable]) -> Axis | None:
    values = tied.load()
    unit = _unit_of(tied)
    if indices := vectors.get(f"{name}indices"):
        return Axis(name, values, unit, indices.load())
    if not (sampling := vectors.get(f"{name}sampling")):
        return None
    # Each run has its first value and its length, and all have one interval.
    facts = sampling.attributes
    prefix = "sampling_numerator" if "sampling_numerator" in facts else "sampling_interval"
    step = (optional_number(facts[prefix]) or 0) / (optional_number(facts.get("sampling_denominator")) or 1)
    if f"{prefix}_units" in facts:
        step *= seconds(text(facts[f"{prefix}_units"])) / seconds(unit.partition(" since ")[0] or "s")
    lengths = vectors[f"{name}lengths"].load()
    runs = [first + step * np.arange(length) for first, length in zip(values, lengths, strict=True)]
    return Axis(name, np.concatenate(runs), unit)


def _stamps_of(times: Axis) -> Stamps | None:
    if times.values.dtype.kind in "OSUT":
        return stamps_in_text([text(value) for value in times.values], times.unit)
    stamps = Stamps.of(times.values, times.unit)
    return replace(stamps, offsets_s=times.filled(stamps.offsets_s))


def _time_axis(
    shape: tuple[int, ...],
    dimensions: Sequence[str],
    times: Axis | None,
    attributes: Attributes,
    read_options: ReadOptions,
) -> tuple[int, tuple[str, ...]]:
    """Which axis is time, and what that assumes. The file may name its axes, or their sizes may tell."""
    named = [k for k, name in enumerate(dimensions) if plain_name(name) in TIMES or name.lower().startswith("time")]
    channels = optional_number(attributes.get(*CHANNEL_COUNTS))
    if len(named) == 1 and len(dimensions) == 2:
        axis = named[0]
    elif times is not None and times.ties is None and shape.count(len(times.values)) == 1:
        axis = shape.index(len(times.values))
    elif shape.count(channels) == 1:
        axis = 1 - shape.index(channels)
    elif not read_options.axes and {"dts", "dxm"} <= attributes.places.keys():
        return 1, ("rows are channels, as in the AI4EPS format (else pass --axes time,channel)",)
    else:
        return time_axis_of(shape, read_options)
    if read_options.axes and time_axis_of(shape, read_options)[0] != axis:
        return axis, ("the file says which axis is time, whatever --axes says",)
    return axis, ()


def _unpacked(header: Header, attributes: Mapping[str, Any]) -> Header:
    """NetCDF may pack samples into small numbers, and has a number of its own for those that are missing."""
    blank = optional_number(attributes.get("_FillValue", attributes.get("missing_value")))
    scale = optional_number(attributes.get("scale_factor"))
    if blank is None and scale is None:
        return header
    if header.dtype.kind != "f" and Quantity.of(header.quantity, header.unit) is Quantity.PHASE:
        # It may wrap where its type ends, and so takes every value. Its scale goes with its unit.
        return replace(header, unit=f"{scale:.12f} {header.unit or 'rad'}") if scale else header
    dtype = np.result_type(header.dtype, np.float32)
    offset = optional_number(attributes.get("add_offset")) or 0
    return replace(header, dtype=dtype, slices=partial(_unpack, header.slices, dtype, blank, scale or 1, offset))


def _unpack(
    slices: Slices, dtype: np.dtype, blank: float | None, scale: float, offset: float, spans: Spans
) -> Iterator[np.ndarray]:
    for packed in slices(spans):
        samples = packed.astype(dtype) * scale + offset
        samples[packed == blank] = np.nan
        yield samples

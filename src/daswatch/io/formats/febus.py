"""Febus A1 files. Samples come as [block, time, channel], and a block may overlap its neighbours at both ends."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from daswatch.errors import InputError, MissingOptionError, NotWaveformsError
from daswatch.io.formats.hdf5 import (
    check_filters,
    dataset_header,
    load_written,
    members,
    opened,
    optional_number,
    positive,
    stored_length,
)
from daswatch.io.header import Header, Spans, check_array
from daswatch.io.quantities import Quantity
from daswatch.io.read_options import ReadOptions
from daswatch.io.time_axis import tidy_rate, time_at

JITTER_S = 0.05  # a real file's blocks were stamped up to 12 ms early or late
NEAR = 0.025  # blocks hold a stated number of samples if their times come this near it; overlaps start at 5%
DIGITISER_HZ = 1e8  # a `SamplingRate` of this much is the digitiser's, and not that of the samples


def zones_of(file: h5py.File) -> list[h5py.Group]:
    """The stretches of fibre in a Febus file; none in any other."""
    units = [unit for unit in members(file) if isinstance(unit, h5py.Group)]
    sources = (unit[name] for unit in units for name in unit if re.fullmatch(r"Source\d+", name))
    return [source[name] for source in sources for name in source if re.fullmatch(r"Zone\d+", name)]


def headers(path: Path, file: h5py.File, read_options: ReadOptions) -> list[Header]:
    """A zone that has only spectra is passed over, if another has waveforms."""
    found: list[Header] = []
    refusals = []
    for zone in zones_of(file):
        try:
            found += _zone_headers(path, zone, _product_of(zone, read_options.key))
        except NotWaveformsError as refusal:
            refusals.append((zone.name, refusal))
    if not found:
        raise refusals[0][1]
    return [header.assuming(*(f"{name} is passed over: it {why}" for name, why in refusals)) for header in found]


def _quantity_and_unit(name: str) -> tuple[str, str]:
    """From a dataset's name, such as `Strain Rate [nStrain|s]`, or `SR` in older files."""
    quantity, _, unit = name.partition("[")
    return "strain rate" if quantity == "SR" else quantity.strip(), unit.rstrip("]").replace("|", "/")


def _product_of(zone: h5py.Group, key: str | None) -> str:
    """The name of the dataset to read: the user's, or else a strain rate, or else any waveform."""
    if key is not None:
        if key.rpartition("/")[2] not in zone:
            raise MissingOptionError(f"has no array {key!r} for --key; it holds {', '.join(zone)}")
        return key.rpartition("/")[2]
    quantities = {}
    refusal = NotWaveformsError("holds no samples")
    for name in zone:
        try:
            quantities[name] = Quantity.of(*_quantity_and_unit(name))
        except NotWaveformsError as error:
            refusal = error
    if not quantities:
        raise refusal
    return min(quantities, key=lambda name: (quantities[name] is not Quantity.RATE, -zone[name].size))


def _zone_headers(path: Path, zone: h5py.Group, product: str) -> list[Header]:
    data = zone[product]
    origin_m, origin_ms = zone.attrs["Origin"][:2]
    spacing_m, step_ms = zone.attrs["Spacing"][:2]
    rate_hz = positive(zone.attrs.get("SamplingRate")) or DIGITISER_HZ
    if "Version" in zone.attrs or rate_hz >= DIGITISER_HZ:
        rate_hz = tidy_rate(1000 / float(step_ms), data.size // data.shape[-1])
    times_s = np.trim_zeros(load_written(path, zone.parent["time"]), "b")
    if not len(times_s):
        raise InputError("has no time for any of its blocks; it may be unfinished")
    quantity, unit = _quantity_and_unit(product)
    facts: dict[str, Any] = {
        "rate_hz": rate_hz,
        "spacing_m": float(spacing_m),
        "first_channel_m": float(origin_m + zone.attrs["Extent"][0] * spacing_m),
        "gauge_m": positive(zone.attrs.get("GaugeLength")),
        "clock_s": JITTER_S,
        "quantity": quantity,
        "unit": unit,
        "assumed": (f"the samples are the array {product!r}",) if len(zone) > 1 else (),
    }
    if data.ndim == 2:  # its blocks have been joined already, and the last may be short
        header = dataset_header("Febus", path, data, **facts)
        is_even = len(data) % len(times_s) == 0
        kept = len(data) // len(times_s) if is_even else _own_samples({}, len(data), times_s, rate_hz)
        skip = origin_ms = 0
    else:
        check_array(data.shape[1:], data.dtype)
        check_filters(data)
        blocks, padded, channels = data.shape
        kept = _own_samples(zone.attrs, padded, times_s, rate_hz)
        skip = (padded - kept) // 2
        slices = partial(_slices, path, data.name, skip, kept)
        header = Header("Febus", blocks * kept, channels, data.dtype, slices, grain=kept, **facts)
        header = header.cut_short(kept * min(len(times_s), stored_length(path, data)))
    starts_s = times_s[: -(-header.samples // kept)] + origin_ms / 1000 + skip / rate_hz
    is_break = np.abs(np.diff(starts_s) - kept / rate_hz) > min(2 * JITTER_S, kept / rate_hz / 2)
    edges = [0, *((np.flatnonzero(is_break) + 1) * kept).tolist(), header.samples]
    return [
        replace(header.part(first, stop), start=time_at(starts_s[first // kept])) for first, stop in pairwise(edges)
    ]


def _own_samples(facts: Mapping[str, Any], padded: int, times_s: np.ndarray, rate_hz: float) -> int:
    """How many of a block's samples are not also in a neighbour. The blocks' times tell, as far as they jitter.

    Within that, what the attributes say is exact, and so is a block of a round length.
    """
    stated = []
    if blocks_in_1000_s := positive(facts.get("BlockRate", facts.get("FreqRes"))):
        stated.append(round(rate_hz * 1000 / blocks_in_1000_s))
    if (overlap_percent := optional_number(facts.get("Overlap", facts.get("BlockOverlap")))) is not None:
        stated.append(round(padded / (1 + overlap_percent / 100)))
    stated = [count for count in (*stated, padded) if 0 < count <= padded]
    steps_s = np.diff(times_s)
    if not (steps_s := steps_s[steps_s > 0]).size:
        return stated[0]
    usual_s = np.quantile(steps_s, 0.4, method="lower")  # others follow a lost block, or a step of the clock
    block_s = steps_s[np.abs(steps_s - usual_s) <= JITTER_S].mean()
    measured = block_s * rate_hz
    # With few blocks, each step may follow a lost one.
    if any(measured > 1.5 * count and len(steps_s) < 3 for count in stated[:-1]) or measured > 1.5 * padded:
        return stated[0]
    likely = (*stated, padded // 2, round(round(block_s, 1) * rate_hz), round(measured))
    doubt = max(NEAR * measured, JITTER_S / 2 * rate_hz / len(steps_s))  # only the first and last stamps' jitter counts
    return min(padded, next((count for count in likely if abs(count - measured) <= doubt), padded))


def _slices(path: Path, name: str, skip: int, kept: int, spans: Spans) -> Iterator[np.ndarray]:
    with opened(path) as file:
        data = file[name]
        check_filters(data)
        for first, stop in spans:
            blocks = data[first // kept : -(-stop // kept), skip : skip + kept]
            yield blocks.reshape(-1, blocks.shape[2])[first % kept :][: stop - first]

"""Where a recording's channels lie, from a distance for each."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from daswatch.errors import InputError, UnevenAxisError
from daswatch.io.header import Header
from daswatch.io.read_options import ReadOptions
from daswatch.io.units import metres

MAX_STRETCHES = 100
UNEVEN = 0.25  # a step that differs by this share of the spacing begins another stretch


def along_the_fibre(
    runs: list[Header], distances: np.ndarray, unit: str, read_options: ReadOptions, are_numbers: bool = False
) -> list[Header]:
    """Place each run by an axis that may have no unit. `are_numbers` says that it counts channels."""
    distances = distances.astype(np.float64)
    if unit:
        return [stretch for run in runs for stretch in with_distances(run, distances * metres(unit))]
    return [stretch for run in runs for stretch in _with_unitless_distances(run, distances, read_options, are_numbers)]


def with_distances(header: Header, distances_m: np.ndarray) -> list[Header]:
    """A header for each evenly spaced stretch of channels, in rising order."""
    if len(distances_m) != header.channels or not np.isfinite(distances_m).all():
        raise InputError(f"does not give a distance for each of its {header.channels:,} channels")
    if distances_m[-1] < distances_m[0]:
        return with_distances(header.part(0, header.samples, slice(None, None, -1)), distances_m[::-1])
    if header.channels == 1:
        return [replace(header, first_channel_m=float(distances_m[0]))]
    headers: list[Header] = []
    first = 0
    while first < header.channels:
        steps_m = np.diff(distances_m[first:])
        if not len(steps_m) or steps_m[0] <= 0 or len(headers) > MAX_STRETCHES:
            raise UnevenAxisError("has channels that are not evenly spaced along the fibre")
        is_other = np.abs(steps_m - steps_m[0]) > UNEVEN * steps_m[0]
        count = 1 + int(np.argmax(np.append(is_other, True)))
        stretch = header.part(0, header.samples, slice(first, first + count))
        spacing_m = float(steps_m[: count - 1].mean())
        headers.append(replace(stretch, first_channel_m=float(distances_m[first]), spacing_m=spacing_m))
        first += count
    return headers


def _with_unitless_distances(
    header: Header, distances: np.ndarray, read_options: ReadOptions, are_numbers: bool
) -> list[Header]:
    """The axis may be in metres, in feet or in channels, so the user's word goes before it.

    If it is known to hold channel numbers, it says nothing until the spacing is known.
    """
    try:
        step = with_distances(header, distances)[0].spacing_m or 1
    except InputError:
        return [header.assuming("the distances are uneven and have no unit, so they are passed over")]
    first_m = read_options.first_channel_m
    if header.spacing_m and (are_numbers or step == 1):  # an attribute says how far apart the numbers are
        scale = header.spacing_m
        first_m = first_m if header.first_channel_m is None else header.first_channel_m
    elif read_options.spacing_m and not header.spacing_m:
        scale = 1 if math.isclose(step, read_options.spacing_m, rel_tol=1e-3) else read_options.spacing_m / step
    elif are_numbers:
        return [header]
    else:  # an attribute may be left over from before the channels were thinned
        scale = 1
        header = header.assuming("distances are in metres (else pass --spacing)")
    if scale != 1:
        header = header.assuming(f"the file's distances have no unit, and a step of {step:g} is {step * scale:g} m")
    distances_m = distances * scale
    return with_distances(header, distances_m if first_m is None else distances_m + (first_m - distances_m.min()))

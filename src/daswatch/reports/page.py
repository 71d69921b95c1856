"""Parts of a self-contained page. The templates escape all text."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from itertools import cycle
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from daswatch import wording
from daswatch.features.grid import FeatureSpec
from daswatch.files import PathLike, replacing
from daswatch.io.time_zones import time_zone
from daswatch.reports.waterfall import Picture, as_image, band_groups, shrink
from daswatch.types import Event, Label, from_seconds

CLASS_COLOURS = {
    "footsteps": "#ffd23f",
    "digging": "#ff5d5d",
    "hammering": "#ff8fe5",
    "machinery": "#ff9f43",
    "unknown": "#f1f3f5",
    "vehicle": "#6fb7ff",
}
OTHER_COLOURS = ("#5eead4", "#c4b5fd", "#bef264", "#fda4af", "#fde68a")
TIME_STEPS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 10800, 21600, 86400, 604800, 2592000)
DISTANCE_STEPS_M = tuple(digit * 10**power for power in range(7) for digit in (1, 2, 5))


def class_colours(names: Sequence[str]) -> dict[str, str]:
    others = cycle(OTHER_COLOURS)
    return {name: CLASS_COLOURS.get(name) or next(others) for name in names}


def data_url(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


@dataclass(frozen=True)
class Panel:
    """A picture with tracks on it, in percent of its width and height, as the `panel` macro draws it."""

    image: str
    time_ticks: list[tuple[float, str]]
    distance_ticks: list[tuple[float, str]]
    tracks: list[dict[str, Any]]

    @classmethod
    def of(
        cls,
        picture: Picture,
        labels: Sequence[Label],
        pixels: tuple[int, int],
        ticks: tuple[int, int],
        zone: tzinfo = UTC,
    ) -> Panel:
        file = io.BytesIO()
        Image.fromarray(as_image(shrink(picture.rgb, *pixels))).save(file, "JPEG", quality=90, subsampling=0)

        def across(time_s: float) -> float:
            return round(100 * (time_s - picture.start_s) / (picture.end_s - picture.start_s), 3)

        def down(place_m: float) -> float:
            return round(100 * (picture.to_m - place_m) / (picture.to_m - picture.from_m), 3)

        tracks = []
        for label in labels:
            left = across(label.start.timestamp())
            right = across(label.end.timestamp())
            first = down(label.position_m)
            last = down(label.end_position_m)
            half = down(picture.to_m - (label.width_m or 30) / 2 - 6)
            if right >= 0 and left <= 100 and max(first, last) >= 0 and min(first, last) <= 100:
                tracks.append(
                    {
                        "label": label,
                        "left": left,
                        "right": right,
                        "first": first,
                        "last": last,
                        "half": max(half, 1),
                        "found": isinstance(label, Event),
                    }
                )
        times_s = _ticks(picture.start_s, picture.end_s, TIME_STEPS_S, ticks[0])
        style = "%H:%M:%S" if picture.end_s - picture.start_s < 86400 else "%m-%d %H:%M"
        return cls(
            data_url(file.getvalue(), "jpeg"),
            [(across(time_s), from_seconds(time_s).astimezone(zone).strftime(style)) for time_s in times_s],
            [
                (down(place_m), f"{place_m:,.0f} m")
                for place_m in _ticks(picture.from_m, picture.to_m, DISTANCE_STEPS_M, ticks[1])
            ],
            tracks,
        )


def _ticks(low: float, high: float, steps: Sequence[float], most: int) -> np.ndarray:
    step = next((step for step in steps if (high - low) / step <= most), steps[-1])
    return np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step


def band_legend(spec: FeatureSpec) -> list[tuple[str, str]]:
    """A colour, and the frequencies that it stands for."""
    bands_hz = spec.plane_bands_hz
    groups = band_groups(len(bands_hz))
    texts = [f"{bands_hz[group[0]][0]:g}-{bands_hz[group[-1]][1]:g} Hz" for group in groups]
    if spec.upper_bands_hz:
        texts[-1] = f"over {bands_hz[groups[-1][0]][0]:g} Hz"
    legend = list(zip(("#f55", "#4d6", "#58f"), texts, strict=True))
    return legend[1:] if len(bands_hz) == 2 else legend


def local_clock(timezone: str) -> Callable[[str], str]:
    """It turns a time in ISO 8601 into that of a site's clocks."""
    zone = time_zone(timezone)
    return lambda time: f"{datetime.fromisoformat(time).astimezone(zone):%Y-%m-%d %H:%M:%S}"


def write_page(path: PathLike, template: str, **values: Any) -> None:
    environment = Environment(
        loader=PackageLoader("daswatch.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(duration=wording.duration, offset=wording.offset, counted=wording.counted)
    environment.filters.update(at_least=wording.at_least, figure=wording.figure, sentence=wording.sentence)
    environment.filters.update(length_m=wording.length)
    with replacing(path) as draft:
        draft.write_text(environment.get_template(template).render(**values), encoding="utf-8", errors="replace")

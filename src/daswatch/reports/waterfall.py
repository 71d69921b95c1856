"""The colour waterfall: low bands in red, middle ones in green and high ones in blue."""

from __future__ import annotations

import math
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from daswatch.features.grid import ROW_S, FeatureSpec, Rows
from daswatch.types import Layout

BLACK_DB = 1.0
WHITE_DB = 32.0
MISSING_COLOUR = (58, 62, 72)
MAX_PIXELS = 30_000_000


def band_groups(bands: int) -> list[np.ndarray]:
    """The bands behind red, green and blue. Two bands are green and blue, as in the paper."""
    if bands < 3:
        return [np.array([k]) for k in (0, 0, bands - 1)]
    reds = math.ceil(bands / 3)
    return np.split(np.arange(bands), [reds, reds + bands // 3])


def colours(levels: np.ndarray) -> np.ndarray:
    """Levels in dB, [..., plane], as bytes of [..., (red, green, blue)]. Only what is missing is all zeros."""
    bands = levels.shape[-1] - 1
    planes = [np.maximum.reduce([levels[..., band] for band in group]) for group in band_groups(bands)]
    rgb = ((np.stack(planes, axis=-1) - BLACK_DB) * (255 / (WHITE_DB - BLACK_DB))).clip(1, 255).astype(np.uint8)
    if bands == 2:
        rgb[..., 0] = 1
    rgb[levels[..., -1] < 0] = 0
    return rgb


def shrink(rgb: np.ndarray, rows: int, cells: int) -> np.ndarray:
    """At most `rows` by `cells` pixels. Each takes the brightest of its part, so a lone blow stays in sight."""
    for axis, most in enumerate((rows, cells)):
        if rgb.shape[axis] > most:
            rgb = np.maximum.reduceat(rgb, np.linspace(0, rgb.shape[axis], most, endpoint=False).astype(int), axis)
    return rgb


def as_image(rgb: np.ndarray) -> np.ndarray:
    """[row, cell, colour] turned so that time runs right and distance up, with what is missing in grey."""
    image = np.array(rgb.transpose(1, 0, 2)[::-1], order="C")
    image[image[..., 0] == 0] = MISSING_COLOUR
    return image


class Waterfall:
    """Collects a recording's levels in at most `pixels` pixels, however long it is."""

    def __init__(
        self, spec: FeatureSpec, layout: Layout, start: datetime, end: datetime, pixels: int = MAX_PIXELS
    ) -> None:
        first_cell, members = spec.cells(layout)
        self.spec = spec
        self.first_row = math.floor(start.timestamp() / ROW_S + 1e-3)
        rows = math.ceil((end - start).total_seconds() / ROW_S) + 1
        cells = len(members)
        excess = rows * cells / pixels
        self.cell_step = max(1, min(math.ceil(math.sqrt(excess / 8)), cells // 500))
        self.row_step = math.ceil(excess / self.cell_step)
        self.rgb = np.zeros((-(-rows // self.row_step), -(-cells // self.cell_step), 3), np.uint8)
        self.start_s = self.first_row * ROW_S
        self.pixel_s = self.row_step * ROW_S
        self.from_m = first_cell * spec.cell_m
        self.pixel_m = self.cell_step * spec.cell_m

    def add(self, levels: Rows) -> None:
        rgb = colours(levels.values)
        if self.cell_step > 1:
            rgb = np.maximum.reduceat(rgb, np.arange(0, rgb.shape[1], self.cell_step), axis=1)
        rows = np.clip((np.arange(levels.first, levels.stop) - self.first_row) // self.row_step, 0, len(self.rgb) - 1)
        targets, firsts = np.unique(rows, return_index=True)
        if len(targets) < len(rows):
            rgb = np.maximum.reduceat(rgb, firsts, axis=0)
        self.rgb[targets] = np.maximum(self.rgb[targets], rgb)

    def crop(
        self, span_s: tuple[float, float] = (-math.inf, math.inf), span_m: tuple[float, float] = (-math.inf, math.inf)
    ) -> Picture:
        rows = np.clip(
            (np.array(span_s) - self.start_s) / self.pixel_s + [0, 1], [0, 1], np.array([-1, 0]) + len(self.rgb)
        ).astype(int)
        cells = np.clip(
            (np.array(span_m) - self.from_m) / self.pixel_m + [0, 1], [0, 1], np.array([-1, 0]) + self.rgb.shape[1]
        ).astype(int)
        return Picture(
            self.rgb[slice(*rows), slice(*cells)],
            *(self.start_s + rows * self.pixel_s),
            *(self.from_m + cells * self.pixel_m),
        )


@dataclass(frozen=True, eq=False)
class Picture:
    """`rgb[row, cell, colour]` and its edges, in POSIX time and metres."""

    rgb: np.ndarray
    start_s: float
    end_s: float
    from_m: float
    to_m: float

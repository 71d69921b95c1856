"""Waterfalls at the page's own size. A pixel takes the brightest of what it covers, so no weak event is lost."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from fastapi import Response
from numba import njit

from daswatch.features.grid import ROW_S
from daswatch.io.reading import join_blocks
from daswatch.monitor.clips import channels_between
from daswatch.monitor.recent import Recent
from daswatch.reports.waterfall import colours

CLOSE_CHANNELS = 160  # a view of no more than this many shows each on its own
SETTLE_S = 0.6


@njit(cache=True, nogil=True)
def _brightest(rgb: np.ndarray, rows: np.ndarray, edges: np.ndarray, out: np.ndarray) -> None:
    """Raise `out[line, pixel]` to `rgb[rows[line], edges[pixel]:edges[pixel + 1]]`. A row of -1 is missing."""
    cells = rgb.shape[1]
    first = min(max(edges[0], 0), cells)
    stop = min(max(edges[-1] + 1, 0), cells)
    pooled = np.empty(3 * (stop - first), np.uint8)
    for line in range(len(out)):
        pooled[:] = 0
        for row in rows[line]:
            values = rgb[row].reshape(-1)[3 * first : 3 * stop]
            for k in range(len(pooled) if row >= 0 else 0):
                pooled[k] = max(pooled[k], values[k])
        for pixel in range(out.shape[1]):
            for cell in range(max(edges[pixel], first), min(max(edges[pixel + 1], edges[pixel] + 1), stop)):
                for colour in range(3):
                    out[line, pixel, colour] = max(out[line, pixel, colour], pooled[3 * (cell - first) + colour])


def paint(
    out: np.ndarray, span_m: tuple[float, float], rgb: np.ndarray, rows: np.ndarray, from_m: float, cell_m: float
) -> None:
    """Draw `rgb[row, cell]`, which begins at `from_m`, into `out[line, pixel]`, which covers `span_m`."""
    edges = np.floor((np.linspace(*span_m, out.shape[1] + 1) - from_m) / cell_m).astype(np.int64)
    _brightest(np.ascontiguousarray(rgb), rows, edges, out)


def live_pixels(recents: Sequence[Recent], rows: np.ndarray, span_m: tuple[float, float], pixels: int) -> np.ndarray:
    """[line, pixel, colour], for the numbers of the rows in each line, `rows[line, k]`."""
    out = np.zeros((len(rows), pixels, 3), np.uint8)
    for recent in recents:
        cell_m = recent.spec.cell_m
        close = _paint_channels(out, span_m, recent, rows)
        paint(out, span_m, recent.rgb, np.where(close, -1, recent.places(rows)), recent.first_cell * cell_m, cell_m)
    return out


def _paint_channels(out: np.ndarray, span_m: tuple[float, float], recent: Recent, rows: np.ndarray) -> np.ndarray:
    """A close view comes from the samples, as far back as they are held. Gives the rows that were drawn so."""
    layout = recent.layout
    features = recent.features
    drawn = np.zeros(rows.shape, bool)
    if not features or not rows.size or (span_m[1] - span_m[0]) / layout.spacing_m > CLOSE_CHANNELS:
        return drawn
    channels = channels_between(layout, *span_m, 2 * CLOSE_CHANNELS)
    blocks = recent.samples(rows.min() * ROW_S - SETTLE_S, channels)
    if layout.spacing_m < recent.spec.cell_m and (block := join_blocks(blocks)) and block.duration_s > SETTLE_S:
        levels = features.close_up(block, channels)
        drawn = (rows >= levels.first + SETTLE_S / ROW_S / 2) & (rows < levels.stop)
        from_m = block.first_channel_m - block.spacing_m / 2
        paint(out, span_m, colours(levels.values), np.where(drawn, rows - levels.first, -1), from_m, block.spacing_m)
    return drawn


def as_response(lines: np.ndarray, end_s: float, line_s: float) -> Response:
    """Red, green and blue bytes, the newest line first. All zeros is where there is no data."""
    headers = {"X-End": f"{end_s:.3f}", "X-Line-Seconds": f"{line_s:g}"}
    return Response(lines[::-1].tobytes(), headers=headers, media_type="application/octet-stream")

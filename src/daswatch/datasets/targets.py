"""What the network should answer on a sheet, drawn from labels."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from daswatch.datasets.sheets import Sheet
from daswatch.features.grid import ROW_S
from daswatch.types import BACKGROUND, Label, from_seconds

TARGET_ROWS = 4  # rows of levels to one row of targets
FULL, UNKNOWN = 254, 255
CORE_M, SKIRT_M = 6.0, 12.0  # the target is 1 within the core of a track, and falls to 0 across the skirt
HALO_M = 45.0  # fibre this near a track is hearing that event, so it is known not to be another


def target_shape(sheet: Sheet, classes: int) -> tuple[int, int, int]:
    return -(-sheet.shape[0] // TARGET_ROWS), sheet.shape[1], classes


def draw_targets(
    sheet: Sheet,
    labels: Sequence[Label],
    classes: Sequence[str],
    threats: Collection[str],
    listed: Collection[str],
    targets: np.ndarray,
) -> None:
    """Fill `targets[row // TARGET_ROWS, cell, class]` with 0 to `FULL`, or `UNKNOWN` where no label speaks.

    A background label rules out the threats, and the harmless classes among those `listed` in the table.
    """
    times_s = sheet.start_s + (np.arange(len(targets)) + 0.5) * TARGET_ROWS * ROW_S
    targets[:] = UNKNOWN
    is_threat = np.array([name in threats for name in classes])
    is_listed = np.array([name in listed for name in classes])
    for label in labels:
        rows = slice(*np.searchsorted(times_s, [label.start.timestamp(), label.end.timestamp()]))
        track_m = label.position_at(times_s[rows])[:, None]
        if not len(track_m):
            continue
        half_m = (label.width_m or 0) / 2
        reach_m = max(half_m, HALO_M) if label.label != BACKGROUND or not half_m else max(half_m, CORE_M + SKIRT_M)
        cells = slice(*np.searchsorted(sheet.positions_m, [track_m.min() - reach_m, track_m.max() + reach_m]))
        distance_m, part = np.abs(sheet.positions_m[cells] - track_m), targets[rows, cells]
        if label.label == BACKGROUND:
            ruled_out = is_threat | is_listed
        else:
            ruled_out = is_threat & (label.label in threats) | (np.array(classes) == label.label)
        part[(part == UNKNOWN) & (distance_m <= reach_m)[:, :, None] & ruled_out] = 0
        if label.label in classes:
            bump = np.clip(1 - (distance_m - max(CORE_M, half_m - SKIRT_M)) / SKIRT_M, 0, 1) * FULL
            own = part[:, :, list(classes).index(label.label)]
            np.maximum(own, bump.astype(np.uint8), out=own)


def background_of(sheet: Sheet) -> Label:
    """A background label over the whole of `sheet`."""
    start, middle_m = from_seconds(sheet.start_s), float(sheet.positions_m.mean())
    end = from_seconds(sheet.start_s + sheet.duration_s)
    return Label(BACKGROUND, start, end, middle_m, middle_m, sheet.shape[1] * sheet.cell_m)

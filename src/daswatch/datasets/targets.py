"""What the network should answer on a sheet, drawn from labels."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

import numpy as np

from daswatch.datasets.sheets import Sheet
from daswatch.features.grid import ROW_S
from daswatch.types import BACKGROUND, STRIKE, Label, from_seconds

TARGET_ROWS = 4  # rows of levels to one row of targets
FULL = 254
UNLABELLED = 255
CORE_M = 6.0  # the target is 1 this near a track
SKIRT_M = 12.0  # and falls to 0 across this much more
HALO_M = 45.0  # fibre this near a track is hearing that event, so it is known not to be another

# Marks that only the simulator can set. They take back what a background label says.
UNSURE = "Unsure"  # there may or may not be a threat
KNOCK = "Knock"  # there may or may not be a strike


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
    """Fill `targets[row // TARGET_ROWS, cell, class]` with 0 to `FULL`, or `UNLABELLED` where no label speaks.

    A background label rules out the threats and strikes, and the harmless classes among those `listed` in the table.
    Unless strikes are listed, a threat may hold any number of them.
    """
    targets[:] = UNLABELLED
    names = np.array(classes)
    is_threat = np.isin(names, list(threats))
    is_strike = names == STRIKE
    for label in labels:
        if label.label in (UNSURE, KNOCK):
            continue
        half_m = (label.width_m or 0) / 2
        if label.label == BACKGROUND:
            reach_m = max(half_m, CORE_M + SKIRT_M) if half_m else HALO_M
            ruled_out = is_threat | is_strike | np.isin(names, list(listed))
        else:
            reach_m = max(half_m, HALO_M)
            ruled_out = is_threat & (label.label in threats) | (names == label.label)
        part, distance_m = _near(sheet, targets, label, reach_m)
        part[(part == UNLABELLED) & (distance_m <= reach_m)[:, :, None] & ruled_out] = 0
        if label.label in classes:
            bump = np.clip(1 - (distance_m - max(CORE_M, half_m - SKIRT_M)) / SKIRT_M, 0, 1) * FULL
            own = part[:, :, list(classes).index(label.label)]
            np.maximum(own, bump.astype(np.uint8), out=own)
    for label in labels:
        if label.label == UNSURE:
            doubted = is_threat
        elif label.label == KNOCK or (label.label in threats and STRIKE not in listed):
            doubted = is_strike
        else:
            continue
        reach_m = max((label.width_m or 0) / 2, CORE_M + SKIRT_M)
        part, distance_m = _near(sheet, targets, label, reach_m)
        part[(part == 0) & (distance_m <= reach_m)[:, :, None] & doubted] = UNLABELLED


def _near(sheet: Sheet, targets: np.ndarray, label: Label, reach_m: float) -> tuple[np.ndarray, np.ndarray]:
    """A view of the targets during a label and within reach of it, and how far each is from its track, [row, cell]."""
    step_s = TARGET_ROWS * ROW_S
    ends = [math.ceil((time.timestamp() - sheet.start_s) / step_s - 0.5) for time in (label.start, label.end)]
    first, stop = np.clip(ends, 0, len(targets))
    track_m = label.position_at(sheet.start_s + (np.arange(first, stop) + 0.5) * step_s)
    low_m, high_m = sorted([label.position_m, label.end_position_m])
    cells = slice(*np.searchsorted(sheet.positions_m, [low_m - reach_m, high_m + reach_m]))
    return targets[first:stop, cells], np.abs(sheet.positions_m[cells] - track_m[:, None])


def background_of(sheet: Sheet) -> Label:
    """A background label over the whole of `sheet`."""
    start = from_seconds(sheet.start_s)
    middle_m = float(sheet.positions_m.mean())
    end = from_seconds(sheet.start_s + sheet.duration_s)
    return Label(BACKGROUND, start, end, middle_m, middle_m, sheet.shape[1] * sheet.cell_m)

"""Short simulated crossings laid over a site's own background, to show what a threshold would miss.

A site's labels are mostly long, staged threats, which any threshold finds. Someone who walks straight across the
cable is heard for seconds, and is the first to be lost.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from daswatch.datasets.sheets import Sheet
from daswatch.features.grid import ROW_S
from daswatch.features.stream import FeatureStream
from daswatch.models.model import Model
from daswatch.simulation.scene import Scene
from daswatch.simulation.site import Site
from daswatch.simulation.threats import Threat
from daswatch.training.data.crops import add_levels
from daswatch.training.data.examples import Example
from daswatch.types import Label, Layout, from_seconds

CROSSING_S = 4.0
CLEAR_DB = 20.0
FAINT_DB = 10.0  # about what real walkers on a street have
TRIALS = 24  # of each strength
FIRST_SEED = 4_000_000
BEFORE_S = 12.0  # of background before a crossing
AFTER_S = 4.0
REACH_M = 60.0  # of fibre on each side
NEAR_THREAT_M = 50.0
MOST_ATTEMPTS = 20  # for each trial, to find a place with data and no labelled threat
MOST_RATE_HZ = 500.0  # levels hardly change above this rate, or under this spacing, and cost more to simulate
LEAST_SPACING_M = 1.6


@dataclass(frozen=True)
class Crossings:
    """Each example is a piece of the site with one labelled crossing in it."""

    clear: Sequence[Example] = ()
    faint: Sequence[Example] = ()


def lay_crossings(model: Model, examples: Sequence[Example], folder: Path) -> Crossings:
    """There are none if the model has no class for them."""
    if "footsteps" not in model.threats:
        return Crossings()
    areas = np.array([example.area for example in examples])
    laid: dict[float, list[Example]] = {CLEAR_DB: [], FAINT_DB: []}
    for k in range(2 * TRIALS):
        rng = np.random.default_rng(FIRST_SEED + k)
        strength_db = CLEAR_DB if k % 2 else FAINT_DB
        for _ in range(MOST_ATTEMPTS):
            example = examples[rng.choice(len(examples), p=areas / areas.sum())]
            if trial := _lay(rng, model, example, strength_db, folder / f"crossing-{k}.levels"):
                laid[strength_db].append(trial)
                break
    return Crossings(laid[CLEAR_DB], laid[FAINT_DB])


def _lay(rng: Generator, model: Model, example: Example, strength_db: float, path: Path) -> Example | None:
    """A crossing at a random time and place of `example`; None if that has a threat already, or no data."""
    sheet = example.sheet
    before, during, after = (round(span_s / ROW_S) for span_s in (BEFORE_S, CROSSING_S, AFTER_S))
    if example.stop - example.first <= during:
        return None
    row = int(rng.integers(example.first, example.stop - during))
    cell = int(rng.integers(sheet.shape[1]))
    start_s = sheet.start_s + row * ROW_S
    place_m = float(sheet.positions_m[cell])
    label = Label("footsteps", from_seconds(start_s), from_seconds(start_s + CROSSING_S), place_m, place_m)
    has_data = (sheet.levels[row : row + during, cell, -1] >= 0).all()
    if not has_data or any(_disturbs(other, label) for other in example.labels if other.label in model.threats):
        return None
    reach = round(REACH_M / sheet.cell_m)
    rows = slice(max(row - before, example.first), min(row + during + after, example.stop))
    cells = slice(max(cell - reach, 0), min(cell + reach + 1, sheet.shape[1]))
    heard = _crossing_levels(rng, model, example, strength_db, reach)
    heard = heard[before - (row - rows.start) :, reach - (cell - cells.start) :]
    levels = sheet.levels[rows, cells].astype(np.float32)
    levels = add_levels(levels, heard[: levels.shape[0], : levels.shape[1]])
    piece = Sheet.of(path, levels, sheet.first_row + rows.start, sheet.first_cell + cells.start, sheet.cell_m)
    return Example(piece, 0, len(levels), [label])


def _disturbs(threat: Label, crossing: Label) -> bool:
    """Whether a labelled threat would be taken for the crossing."""
    start_s = crossing.start.timestamp()
    during = threat.start.timestamp() < start_s + CROSSING_S + AFTER_S and threat.end.timestamp() > start_s - BEFORE_S
    return during and bool(abs(threat.position_at(start_s) - crossing.position_m) < NEAR_THREAT_M)


def _crossing_levels(rng: Generator, model: Model, example: Example, strength_db: float, reach: int) -> np.ndarray:
    """Levels of a crossing alone, on a random soil, in the middle of `reach` cells on each side."""
    own = example.recording.layout if example.recording else Layout(MOST_RATE_HZ, example.sheet.cell_m, 1)
    cell_m = example.sheet.cell_m
    spacing_m = max(own.spacing_m, LEAST_SPACING_M)
    channels = int((2 * reach + 1) * cell_m / spacing_m) + 2
    layout = Layout(min(own.rate_hz, MOST_RATE_HZ), spacing_m, channels)
    seed = int(rng.integers(2**31))
    even = np.ones(channels)
    site = replace(Site.draw(seed, layout).bare(), coupling=even, instrument_rms=even, ambient_rms=0 * even)
    crossing = Threat("footsteps", BEFORE_S, BEFORE_S + CROSSING_S, (reach + 0.5) * cell_m, strength_db, 0, "crossing")
    scene = Scene(site, seed, BEFORE_S + CROSSING_S + AFTER_S, [crossing], traffic=False, weather=False)
    levels = np.concatenate([rows.values for rows in FeatureStream(model.features, layout).run(scene.blocks())])
    levels[:, :, -1] = 0
    return levels

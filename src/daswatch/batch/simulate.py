"""Simulated recordings as files."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from inspect import signature
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from daswatch.batch.rehearsal import folder_of, plan_site
from daswatch.datasets.tables import write_table
from daswatch.errors import OutputError, UsageError
from daswatch.files import PathLike, replacing
from daswatch.io.formats.prodml import write_prodml
from daswatch.io.read_options import ReadOptions, unknown_option
from daswatch.simulation.plan import plan_scene
from daswatch.simulation.scene import Scene
from daswatch.site.file import load_site
from daswatch.types import Block, Label, Progress, no_progress

FILE_S = 60
FILE_VALUES = 64_000_000
LABELS = "labels.csv"
OWN_FILES = re.compile(rf"simulated_\d{{8}}T\d{{6}}\.h5|{LABELS}")


def simulate(
    out: PathLike,
    seed: int = 0,
    *,
    site: PathLike | None = None,
    fibre: str | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> list[Label]:
    """Write PRODML files and `labels.csv` into the folder `out`, and return the labels.

    With a `site` file, each of its fibres is simulated into a folder of its own, unless `fibre` names one.
    `options` are those of `plan_scene`.
    """
    scenes = plan_scenes(seed, site, fibre, **options)
    return [
        label
        for name, scene in scenes.items()
        for label in write_scene(scene, folder_of(Path(out), name, len(scenes)), progress)
    ]


def plan_scenes(seed: int, site: PathLike | None, fibre: str | None, **options: Any) -> dict[str | None, Scene]:
    """By the name of their fibre."""
    known = [name for name in signature(plan_scene).parameters if name != "seed"]
    if unknown := sorted(options.keys() - known):
        raise unknown_option(unknown[0], known, "a scene")
    if isinstance(options.get("stage"), str):
        options["stage"] = [options["stage"]]
    options["start"] = ReadOptions.of({"start": options.get("start")}).local_start
    if site is not None:
        return plan_site(load_site(site), fibre, seed, **options)
    if fibre is not None:
        raise UsageError("--fibre needs --site")
    return {None: plan_scene(seed, **options)}


def write_scene(scene: Scene, out: Path, progress: Progress = no_progress) -> list[Label]:
    """An earlier simulation in `out` is replaced once this one is whole; nothing else ever is."""
    if out.exists() and (not out.is_dir() or not all(OWN_FILES.fullmatch(path.name) for path in out.iterdir())):
        raise OutputError(f"{out}: holds something other than a simulation; choose a new or an empty folder")
    if (out / LABELS).exists() and not any(out.glob("*.h5")):
        raise OutputError(f"{out}: holds a {LABELS} that is not from a simulation; choose a new or an empty folder")
    names: dict[datetime, str] = {}
    with replacing(out, parents=True) as draft:
        draft.mkdir()
        for block in _file_blocks(scene):
            names[block.start] = f"simulated_{block.start:%Y%m%dT%H%M%S}.h5"
            write_prodml(draft / names[block.start], block, f"Simulated by daswatch, seed {scene.seed}")
            progress("Simulating", (block.end - scene.start).total_seconds() / scene.duration_s)
        labels = [scene.background, *scene.labels]
        labels = [replace(label, file=names[max(start for start in names if start <= label.start)]) for label in labels]
        write_table(draft / LABELS, labels)
    return labels


def _file_blocks(scene: Scene) -> Iterator[Block]:
    """The scene, cut into whole seconds as an interrogator would save it."""
    layout = scene.layout
    size = math.ceil(np.clip(FILE_VALUES // (layout.rate_hz * layout.channels), 1, FILE_S) * layout.rate_hz)
    held: list[np.ndarray] = []
    done = 0
    for block in chain(scene.blocks(), [None]):
        held += [block.samples] if block else []
        while (count := sum(map(len, held))) >= size or (count and not block):
            samples = np.concatenate(held)
            yield Block.of(samples[:size], layout, scene.start + timedelta(seconds=done / layout.rate_hz))
            held = [samples[size:]]
            done = done + size

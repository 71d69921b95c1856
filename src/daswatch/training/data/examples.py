"""Sheets with their targets, from a site's labels or from the simulator."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from daswatch.datasets.sheets import Sheet
from daswatch.datasets.tables import read_own_table, write_table
from daswatch.datasets.targets import UNLABELLED, background_of, draw_targets, target_shape
from daswatch.features.grid import ROW_S, FeatureSpec
from daswatch.io.recordings import Recording
from daswatch.models.model import Model
from daswatch.simulation.audibility import AudibilityMeter
from daswatch.simulation.scene import Scene
from daswatch.training.data.lessons import scene_lessons
from daswatch.types import Block, Label, from_seconds

MIN_PART_S = 8.0


@dataclass(frozen=True, eq=False)
class Example:
    """Rows `first` to `stop` of a sheet; the rest is out of bounds. Without targets it is unlabelled."""

    sheet: Sheet
    first: int
    stop: int
    labels: Sequence[Label] = ()
    targets_path: Path | None = None
    recording: Recording | None = None  # where the second stage can listen

    @classmethod
    def of(cls, sheet: Sheet, labels: Sequence[Label], model: Model, listed: Collection[str], path: Path) -> Example:
        """Draw the targets into the file `path`. `listed` are the classes that the label table uses."""
        if not labels:
            return cls(sheet, 0, sheet.shape[0])
        targets = np.memmap(path, np.uint8, "w+", shape=target_shape(sheet, len(model.taught)))
        draw_targets(sheet, labels, model.taught, model.threats, listed, targets)
        return cls(sheet, 0, sheet.shape[0], labels, path)

    def targets(self, classes: int) -> np.ndarray:
        shape = target_shape(self.sheet, classes)
        if self.targets_path is None:
            return np.broadcast_to(np.uint8(UNLABELLED), shape)
        return np.asarray(np.memmap(self.targets_path, np.uint8, "r", shape=shape))

    def part(self, first: int, stop: int) -> Example:
        """Some of the rows. A sliver of a label that is left at a cut is no example of it, and is dropped."""
        start, end = (from_seconds(self.sheet.start_s + row * ROW_S) for row in (first, stop))
        cut = [(label, label.during(start, end)) for label in self.labels if label.start < end and label.end > start]
        labels = [part for label, part in cut if part.duration_s >= min(label.duration_s / 2, MIN_PART_S)]
        return replace(self, first=first, stop=stop, labels=labels)

    @property
    def is_whole(self) -> bool:
        return self.stop - self.first == self.sheet.shape[0]

    @property
    def duration_s(self) -> float:
        return (self.stop - self.first) * ROW_S

    @property
    def area(self) -> int:
        return (self.stop - self.first) * self.sheet.shape[1]


def store_scene(scene: Scene, spec: FeatureSpec, path: Path) -> None:
    """Keep a scene's levels, labels and lessons under the name `path`."""
    meter = AudibilityMeter(scene)

    def blocks() -> Iterator[Block]:
        """The tables are written before the sheet is whole, since that is the sign that all is stored."""
        yield from meter.blocks()
        write_table(path.with_suffix(".jsonl"), scene.labels)
        write_table(path.with_suffix(".lessons.jsonl"), scene_lessons(meter))

    Sheet.write(path.with_suffix(".levels"), blocks(), spec)


def is_stored(path: Path) -> bool:
    return path.with_suffix(".json").exists()


def stored_scene(path: Path, model: Model, scratch: Path) -> Example:
    """A stored scene, in which everything is labelled. Its targets go into the folder `scratch`."""
    sheet = Sheet.open(path.with_suffix(".levels"))
    taught = [background_of(sheet), *read_own_table(path.with_suffix(".lessons.jsonl"))]
    example = Example.of(sheet, taught, model, model.taught, scratch / f"{path.name}.targets")
    return replace(example, labels=[background_of(sheet), *read_own_table(path.with_suffix(".jsonl"))])

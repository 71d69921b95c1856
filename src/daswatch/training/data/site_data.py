"""A user's recordings and label table, made ready for training or evaluation."""

from __future__ import annotations

import filecmp
import hashlib
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from daswatch import wording
from daswatch.datasets.labels import LABELS, Labels, read_labels
from daswatch.datasets.sheets import Sheet
from daswatch.datasets.tables import write_table
from daswatch.detection.examination import MIN_DURATION_S
from daswatch.errors import InputError, MissingOptionError, NotExaminedError, UsageError
from daswatch.files import PathLike
from daswatch.io.pieces import Source
from daswatch.io.read_options import ReadOptions
from daswatch.io.read_report import ReadReport
from daswatch.io.recordings import Recording, open_recordings
from daswatch.io.tables.grid import read_table
from daswatch.models.model import Model
from daswatch.training.data.copies import group_copies
from daswatch.training.data.examples import Example, is_stored
from daswatch.training.data.lessons import site_lessons
from daswatch.types import Block, Label, Progress, iso

MAX_MARKS = 400

LabelSource = PathLike | Iterable[Label]  # a table, or its rows


@dataclass(frozen=True, eq=False)
class SiteData:
    labels: Labels
    read_report: ReadReport

    @classmethod
    def open(
        cls, source: Source, labels: LabelSource, read_options: ReadOptions, with_named_files: bool = False
    ) -> SiteData:
        """`with_named_files` adds the files that rows name by their whole path, as the console's download does."""
        if isinstance(labels, str | os.PathLike):
            return cls._open(source, Path(labels), read_options, with_named_files)
        listed = list(labels) if isinstance(labels, Iterable) else []
        if not listed or not all(isinstance(label, Label) for label in listed):
            raise UsageError("labels must be the path of a table, or a list of one or more daswatch.Label")
        # As a table, they are checked and placed by the same rules as any other.
        with TemporaryDirectory(prefix="daswatch-") as folder:
            table = Path(folder, "labels.jsonl")
            write_table(table, listed)
            try:
                return cls._open(source, table, read_options, with_named_files)
            except InputError as error:
                raise type(error)(str(error).replace(str(table), "the list of labels")) from None

    @classmethod
    def _open(cls, source: Source, table: Path, read_options: ReadOptions, with_named_files: bool) -> SiteData:
        read_report = ReadReport()
        named = _named_files(table) if with_named_files else []
        try:
            recordings = open_recordings(source, read_options, read_report)
        except InputError as error:
            if not named or read_report.problems or isinstance(error, MissingOptionError):
                raise
            recordings = []  # an empty folder, or none at all
        given = defaultdict(list)
        for piece in (piece for one in recordings for piece in one.pieces + one.duplicates):
            if piece.path:
                given[piece.path.name].append(piece.path)
        if others := [path for path in named if not any(filecmp.cmp(path, namesake) for namesake in given[path.name])]:
            read_report.assume(f"{wording.counted(len(others), 'more file')} that the labels name are read too")
            recordings += open_recordings(others, ReadOptions(), read_report)
        try:
            return cls(read_labels(table, recordings, read_options, read_report), read_report)
        except InputError as error:  # a row may name a file that was skipped, and then that is the cause
            raise InputError("\n".join(map(str, [*read_report.problems[:3], error]))) from error

    @property
    def all_labels(self) -> list[Label]:
        return list(chain.from_iterable(self.labels.values()))

    def examples(
        self, model: Model, folder: Path, progress: Progress, labelled_only: bool = False, to_learn: bool = False
    ) -> list[Example]:
        """Levels are computed once, and kept in `folder`. If `to_learn`, the targets are those of the lessons."""
        listed = {label.label for label in self.all_labels}
        examples = []
        wanted = [(k, one) for k, (one, labels) in enumerate(self.labels.items()) if labels or not labelled_only]
        done = 0
        total = sum(recording.samples * recording.layout.channels for _, recording in wanted)

        def blocks(recording: Recording) -> Iterator[Block]:
            nonlocal done
            if recording.duration_s < MIN_DURATION_S:
                raise NotExaminedError(
                    f"too short to use: it has {recording.duration_s:.3g} s, and a window is {MIN_DURATION_S:g} s"
                )
            for block in recording.blocks():
                yield block
                progress("Computing levels", (done := done + block.samples.size) / total)

        for k, recording in wanted:
            path = folder / f"site-{k}.levels"
            try:
                sheet = Sheet.open(path) if is_stored(path) else Sheet.write(path, blocks(recording), model.features)
            except NotExaminedError as error:
                self.read_report.problems.append(NotExaminedError(f"{recording.name}: {error}"))
                continue
            labels = self.labels[recording]
            taught = site_lessons(labels, model) if to_learn else labels
            example = Example.of(sheet, taught, model, listed, path.with_suffix(".targets"))
            examples.append(replace(example, labels=labels, recording=recording))
        if not any(example.labels for example in examples):
            self.read_report.raise_problems()
        return examples

    def copy_groups(self) -> dict[Recording, int]:
        """Give each recording the number of its group. Recordings that share samples are in one group."""
        groups = group_copies([_fingerprints(recording) for recording in self.labels])
        return dict(zip(self.labels, groups.tolist(), strict=True))

    def describe(self) -> list[dict[str, Any]]:
        """Enough to know these recordings again, even renamed."""
        return [
            {
                "name": Path(recording.pieces[0].name).name,
                "start": iso(recording.start),
                "end": iso(recording.end),
                "layout": asdict(recording.layout),
                "fingerprints": sorted(_fingerprints(recording)),
            }
            for recording in self.labels
        ]


def _named_files(table: Path) -> list[Path]:
    paths = dict.fromkeys(Path(row["file"]) for row in read_table(table, LABELS).rows.values() if "file" in row)
    return [path for path in paths if path.is_absolute() and path.is_file()]


def seen_by(model: Model, recordings: Iterable[Recording]) -> list[str]:
    """The names of those that share samples with what `model` was trained on."""
    known = {one for old in model.trained_on.get("recordings", []) for one in old["fingerprints"]}
    return [one.name for one in recordings if known and known & _fingerprints(one)]


def _fingerprints(recording: Recording) -> set[str]:
    """Hashes of the samples at the start of each file, and at round times, which survive being cut anew."""
    step_s = 10 * 2 ** max(0, math.ceil(math.log2(recording.duration_s / 10 / MAX_MARKS)))
    found = set()
    for piece in recording.pieces:
        times_s = np.arange(-piece.start.timestamp() % step_s, piece.samples / piece.layout.rate_hz, step_s)
        firsts = sorted({0, *np.rint(times_s * piece.layout.rate_hz).astype(int).tolist()} - {piece.samples})
        with suppress(InputError):  # it is reported when the file is read in earnest
            for samples in piece.slices((first, first + 1) for first in firsts):
                if np.ptp(samples) > 0:
                    found.add(hashlib.blake2s(samples.astype("<f4").tobytes(), digest_size=6).hexdigest())
    return found

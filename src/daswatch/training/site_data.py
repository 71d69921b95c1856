"""A user's recordings and label table, made ready for training or evaluation."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any

from daswatch.datasets.labels import Labels, read_labels
from daswatch.datasets.sheets import Sheet
from daswatch.errors import InputError, NotExaminedError
from daswatch.files import PathLike
from daswatch.io.hints import Hints
from daswatch.io.journal import Journal
from daswatch.io.pieces import Piece, Source
from daswatch.io.recordings import Recording, open_recordings
from daswatch.models.model import Model
from daswatch.training.examples import Example, is_stored
from daswatch.types import Block, Label, Layout, Progress, iso

MIN_DURATION_S = 4.8


@dataclass(frozen=True, eq=False)
class SiteData:
    labels: Labels
    journal: Journal

    @classmethod
    def open(cls, source: Source, table: PathLike, hints: Hints) -> SiteData:
        journal = Journal()
        recordings = open_recordings(source, hints, journal)
        try:
            return cls(read_labels(Path(table), recordings, hints, journal), journal)
        except InputError as error:  # a row may name a file that was skipped, and then that is the cause
            raise InputError("\n".join(map(str, [*journal.problems[:3], error]))) from error

    @property
    def all_labels(self) -> list[Label]:
        return list(chain.from_iterable(self.labels.values()))

    def examples(self, model: Model, folder: Path, progress: Progress, labelled_only: bool = False) -> list[Example]:
        """Levels are computed once, and kept in `folder`."""
        listed, examples = {label.label for label in self.all_labels}, []
        wanted = [(k, one) for k, (one, labels) in enumerate(self.labels.items()) if labels or not labelled_only]
        done, total = 0, sum(recording.samples * recording.layout.channels for _, recording in wanted)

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
                self.journal.problems.append(NotExaminedError(f"{recording.name}: {error}"))
                continue
            examples.append(Example.of(sheet, self.labels[recording], model, listed, path.with_suffix(".targets")))
        if not any(example.labels for example in examples):
            self.journal.raise_problems()
        return examples

    def describe(self) -> list[dict[str, Any]]:
        """Enough to know these recordings again, even renamed."""
        return [
            {
                "name": Path(recording.pieces[0].name).name,
                "start": iso(recording.start),
                "end": iso(recording.end),
                "layout": asdict(recording.layout),
                "fingerprints": sorted(filter(None, map(_fingerprint, recording.pieces))),
            }
            for recording in self.labels
        ]

    def seen_by(self, model: Model) -> list[str]:
        """The names of the labelled recordings that share samples with what `model` was trained on."""
        known = model.trained_on.get("recordings", [])
        prints = {fingerprint for old in known for fingerprint in old["fingerprints"]}

        def overlaps(recording: Recording, old: dict[str, Any]) -> bool:
            start, end = (datetime.fromisoformat(old[edge]) for edge in ("start", "end"))
            shared_s = (min(end, recording.end) - max(start, recording.start)).total_seconds()
            return start.year > 1970 and shared_s > 1 and recording.layout.matches(Layout(**old["layout"]))

        return [
            recording.name
            for recording, labels in self.labels.items()
            if labels
            and known
            and (any(overlaps(recording, old) for old in known) or prints & set(map(_fingerprint, recording.pieces)))
        ]


def _fingerprint(piece: Piece) -> str:
    try:
        samples = next(piece.slices([(0, min(8, piece.samples))])).astype("<f4")
    except InputError:
        return ""
    return hashlib.blake2s(samples.tobytes(), digest_size=6).hexdigest() if samples.any() else ""

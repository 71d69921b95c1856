"""The samples that are kept around drawn labels, so that a label outlives its recording."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from daswatch.files import replacing
from daswatch.io.formats.prodml import write_prodml
from daswatch.types import Block, Label

SLACK_S = 1.0
SLACK_M = 20.0  # that a label may lie past the last channel, since the waterfall's last pixels cover so much


@dataclass(frozen=True)
class Clip:
    """A file of samples, with its edges in POSIX time and in metres."""

    path: Path
    from_s: float
    to_s: float
    from_m: float
    to_m: float

    def holds(self, label: Label) -> bool:
        is_in_time = self.from_s - SLACK_S <= label.start.timestamp() and label.end.timestamp() <= self.to_s + SLACK_S
        ends_m = (label.position_m, label.end_position_m)
        return is_in_time and self.from_m - SLACK_M <= min(ends_m) and max(ends_m) <= self.to_m + SLACK_M


class KeptSamples:
    """A clip's name has its origin and its edges, so a label whose row is edited finds it for as long as it fits."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.clips: dict[str, list[Clip]] = defaultdict(list)
        for path in sorted(self.folder.glob("*.h5")):
            origin, *edges = path.stem.split("_")
            with suppress(ValueError, TypeError):  # it is some other file
                self.clips[origin].append(Clip(path, *map(float, edges)))

    def of(self, label: Label, fibre: str | None) -> Clip | None:
        """Of those that hold it, the one with most fibre on its narrower side, and then with most time before it."""
        ends_m = (label.position_m, label.end_position_m)
        holding = [clip for clip in self.clips[_origin_of(label, fibre)] if clip.holds(label)]
        return max(
            holding,
            key=lambda clip: (min(min(ends_m) - clip.from_m, clip.to_m - max(ends_m)), -clip.from_s),
            default=None,
        )

    def keep(self, block: Block, label: Label, fibre: str | None) -> None:
        edges = (block.start.timestamp(), block.end.timestamp(), block.first_channel_m, block.layout.last_channel_m)
        name = "_".join([_origin_of(label, fibre), *(f"{edge:.1f}" for edge in edges)])
        with replacing(self.folder / f"{name}.h5", parents=True) as draft:
            write_prodml(draft, block, "The fibre around a label")

    def drop(self, label: Label, fibre: str | None, others: Iterable[tuple[Label, str | None]]) -> None:
        """Delete the clips of a label that is gone, unless one of the `others` uses them."""
        used = {self.of(*other) for other in others}
        for clip in self.clips[_origin_of(label, fibre)]:
            if clip.holds(label) and clip not in used:
                clip.path.unlink(missing_ok=True)


def _origin_of(label: Label, fibre: str | None) -> str:
    return hashlib.blake2s(repr((label.file, fibre)).encode(), digest_size=6).hexdigest()

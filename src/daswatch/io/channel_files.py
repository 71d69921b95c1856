"""A folder that has a file for each channel, as sound cards and some exporters write."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from daswatch import wording
from daswatch.errors import InputError
from daswatch.io.header import Slices, Spans
from daswatch.io.journal import Journal

if TYPE_CHECKING:
    from daswatch.io.pieces import Piece


def side_by_side(pieces: list[Piece], journal: Journal) -> list[Piece]:
    """Files of one channel that lie in one folder and have one start, or none, become one piece. They come in order."""
    groups: dict[object, list[Piece]] = defaultdict(list)
    for piece in pieces:
        is_lone = piece.path and piece.layout.channels == 1 and piece.header.first_channel_m is None
        groups[(piece.folder, piece.path.suffix, piece.start) if piece.path and is_lone else piece].append(piece)
    joined = []
    for group in groups.values():
        if len({piece.path for piece in group}) == 1:
            joined += group
            continue
        try:
            joined.append(_as_one(group))
        except InputError as error:
            journal.problems.append(InputError(f"{group[0].folder}: has a file for each channel, but {error}"))
        else:
            journal.assume("files of one channel are the channels of one fibre, in the order of their names")
    return joined


def _as_one(group: Sequence[Piece]) -> Piece:
    first = group[0]
    numbers = [[int(digits) for digits in re.findall(r"\d+", piece.name)] for piece in group]
    varying = [own for own in zip(*numbers, strict=False) if len(set(own)) > 1]
    if len(varying) > 1 and not all(len(set(np.diff(own))) == 1 for own in varying):
        raise InputError("their names have several numbers that differ; if one is the time, pass --name-time")
    if varying and len(set(steps := np.diff(varying[0]).tolist())) > 1:
        raise InputError(f"some are missing after {group[steps.index(max(steps))].name}")
    if odd := [piece for piece in group if (piece.samples, piece.layout) != (first.samples, first.layout)]:
        raise InputError(
            f"{odd[0].name} has {wording.counted(odd[0].samples, 'sample')} at {odd[0].layout.rate_hz:g} Hz, "
            f"and {first.name} has {first.samples:,} at {first.layout.rate_hz:g} Hz"
        )
    header = replace(first.header, channels=len(group), slices=partial(_stacked, [one.header.slices for one in group]))
    return replace(first, header=header, layout=replace(first.layout, channels=len(group)))


def _stacked(channels: Sequence[Slices], spans: Spans) -> Iterator[np.ndarray]:
    for span in spans:
        yield np.hstack([next(slices([span])) for slices in channels])

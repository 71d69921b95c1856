"""A folder that has a file for each channel, as sound cards and some exporters write."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from daswatch import wording
from daswatch.errors import InputError
from daswatch.io.header import Slices, Spans
from daswatch.io.read_report import ReadReport

if TYPE_CHECKING:
    from daswatch.io.pieces import Piece


CHANNEL_FOLDER = re.compile(r"ch(an(nel)?)?[\W_]*\d+", re.IGNORECASE)
MOST_UNEVEN_S = 1.0  # files that were stopped one after another differ by less


def side_by_side(pieces: list[Piece], read_report: ReadReport) -> list[Piece]:
    """Files of one channel that belong together and have one start, or none, become one piece.

    They lie in one folder, or each channel has a folder of its own.
    """
    counts = Counter(piece.folder for piece in pieces if piece.layout.channels == 1)
    groups: dict[object, list[Piece]] = defaultdict(list)
    for piece in pieces:
        key: object = piece
        if piece.path and piece.layout.channels == 1 and piece.header.first_channel_m is None:
            folder = piece.path.parent
            if CHANNEL_FOLDER.search(folder.name) or counts[folder] == 1:
                key = (folder.parent, piece.path.name if counts[folder] > 1 else piece.path.suffix, piece.start)
            else:
                key = (folder, piece.path.suffix, piece.start)
        groups[key].append(piece)
    joined = []
    for group in groups.values():
        if len({piece.path for piece in group}) == 1:
            joined += group
            continue
        try:
            joined.append(_as_one(group))
        except InputError as error:
            read_report.problems.append(InputError(f"{group[0].folder}: has a file for each channel, but {error}"))
        else:
            read_report.assume("files of one channel are the channels of one fibre, in the order of their names")
    return joined


def _as_one(group: Sequence[Piece]) -> Piece:
    numbers = [[float(digits) for digits in re.findall(r"\d+(?:\.\d+)?", piece.name)] for piece in group]
    varying = [np.array(own) for own in zip(*numbers, strict=False) if len(set(own)) > 1]
    if any(len(set(own)) < len(own) for own in varying):
        raise InputError("their names have several numbers that differ; if one is the time, pass --name-time")
    if varying:
        group = [group[k] for k in np.argsort(varying[0])]
        steps = np.diff(np.sort(varying[0]))
        if steps.max() > 1.5 * steps.min():
            raise InputError(f"some are missing after {group[int(steps.argmax())].name}")
    first = group[0]
    shortest = min(group, key=lambda piece: piece.samples)
    for piece in group:
        is_longer = piece.samples - shortest.samples > MOST_UNEVEN_S * piece.layout.rate_hz
        if piece.layout != shortest.layout or (is_longer and shortest.header.lost_samples is None):
            raise InputError(
                f"{piece.name} has {wording.counted(piece.samples, 'sample')} at {piece.layout.rate_hz:g} Hz, "
                f"and {shortest.name} has {shortest.samples:,} at {shortest.layout.rate_hz:g} Hz"
            )
    slices = partial(_stacked, [piece.header.slices for piece in group])
    header = replace(shortest.header, channels=len(group), slices=slices)
    return replace(first, header=header, layout=replace(first.layout, channels=len(group)))


def _stacked(channels: Sequence[Slices], spans: Spans) -> Iterator[np.ndarray]:
    for span in spans:
        yield np.hstack([next(slices([span])) for slices in channels])

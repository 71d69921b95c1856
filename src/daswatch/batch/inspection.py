"""What is in a file or a folder, without running a model."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from daswatch.errors import InputError
from daswatch.io.pieces import Piece, Source
from daswatch.io.quantities import dead_channels, saturated_channels
from daswatch.io.read_options import ReadOptions
from daswatch.io.read_report import ReadReport
from daswatch.io.recordings import Recording, open_recordings
from daswatch.types import iso

PROBE_BYTES = 256 * 2**20  # read in all, to judge the channels
PROBE_SAMPLES = (64, 4096)  # the least and the most in one probe


@dataclass(frozen=True, eq=False)
class Inspection:
    """Channels are judged on a few stretches of each file; `detect` judges every sample."""

    recordings: list[Recording]
    read_report: ReadReport
    dead: dict[Piece, np.ndarray] = field(default_factory=dict)
    saturated: dict[Piece, np.ndarray] = field(default_factory=dict)

    def files(self) -> list[dict[str, Any]]:
        """A description of each file, or of each part of a file that has gaps or several stretches of fibre."""
        rows = []
        for number, recording in enumerate(self.recordings):
            due = recording.start
            for piece in recording.pieces + recording.duplicates:
                layout = piece.layout
                duplicate = piece in recording.duplicates
                gap_s = 0.0 if piece.follows or duplicate else (piece.start - due).total_seconds()
                due = piece.end
                if piece in self.dead:
                    rows.append(
                        {
                            "path": piece.name,
                            "format": piece.header.format,
                            "start": iso(piece.time_of(-piece.skip), "microseconds"),
                            "end": iso(piece.end, "microseconds"),
                            "samples": piece.header.samples,
                            "channels": layout.channels,
                            "dtype": piece.header.dtype.name,
                            "quantity": piece.quantity.value,
                            "rate_hz": layout.rate_hz,
                            "spacing_m": layout.spacing_m,
                            "first_channel_m": layout.first_channel_m,
                            "last_channel_m": layout.last_channel_m,
                            "recording": number,
                            "gap_before_s": gap_s,
                            "repeated_samples": piece.header.samples if duplicate else piece.skip,
                            "cut_short": piece.header.lost_samples is not None,
                            "dead_channels": self.dead[piece].tolist(),
                            "saturated_channels": self.saturated[piece].tolist(),
                        }
                    )
        return rows


def inspect(source: Source, **read_options: Any) -> Inspection:
    """Describe `source`. `read_options` are the fields of `ReadOptions`."""
    read_report = ReadReport()
    result = Inspection(open_recordings(source, ReadOptions.of(read_options), read_report), read_report)
    pieces = [piece for recording in result.recordings for piece in recording.pieces + recording.duplicates]
    for piece in pieces:
        row_bytes = piece.header.channels * piece.header.dtype.itemsize
        count = int(np.clip(PROBE_BYTES // (3 * len(pieces) * row_bytes), *PROBE_SAMPLES))
        try:
            samples = np.concatenate(list(piece.slices(probes(piece.samples, count, 3))))
        except InputError as error:
            read_report.problems.append(error)
            continue
        result.dead[piece] = np.flatnonzero(dead_channels(samples))
        result.saturated[piece] = np.flatnonzero(saturated_channels(samples))
    if not result.dead:
        read_report.raise_problems()
    return result


def probes(samples: int, count: int, stretches: int) -> list[tuple[int, int]]:
    """Stretches of `count` samples, spread evenly; or all the samples, if that is no more."""
    if samples <= count * stretches:
        return [(0, samples)]
    return [(int(first), int(first) + count) for first in np.linspace(0, samples - count, stretches)]

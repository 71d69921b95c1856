"""Telling when a file in a watched folder is whole."""

from __future__ import annotations

import hashlib
import math
import time
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import numpy as np

from daswatch.errors import DaswatchError, InputError
from daswatch.io.pieces import Piece, find_pieces
from daswatch.io.read_options import ReadOptions
from daswatch.io.read_report import ReadReport
from daswatch.io.repeated_hour import RepeatedHour
from daswatch.sources.listing import Stamp

SETTLE_S = 0.4
SETTLE_TEXT_S = 3.0  # text does not say how long it is going to be
PROBES = 9


@dataclass(eq=False)
class Arrival:
    """A file that has not been read yet, as it has been since `since`. With `pieces`, it can be read.

    `seen` is when it came by the machine's clock, and None if it was there before the monitor started.
    """

    name: str
    stamp: Stamp
    seen: datetime | None = None
    since: float = field(default_factory=time.monotonic)
    tried: float = -math.inf
    pieces: list[Piece] = field(default_factory=list)
    filled: bool = False
    digest: str = ""  # of some of its rows, which tells a duplicate
    first_row: bytes = b""
    problem: DaswatchError | None = None

    @property
    def age_s(self) -> float:
        return time.monotonic() - self.since

    @property
    def duration_s(self) -> float:
        return self.pieces[0].samples / self.pieces[0].layout.rate_hz if self.pieces else 0

    @property
    def due(self) -> bool:
        """Whether to open it now. One that failed is tried ever less often."""
        settle_s = SETTLE_TEXT_S if self.name.lower().endswith((".csv", ".tsv")) else SETTLE_S
        return not self.filled and self.age_s >= settle_s and time.monotonic() - self.tried >= min(self.age_s / 4, 60)

    def open(self, path: Path, read_options: ReadOptions, read_report: ReadReport, hour: RepeatedHour) -> None:
        """A file that was made at full size looks whole long before it is, but its unwritten rows are flat."""
        self.tried = time.monotonic()
        self.pieces = []
        self.problem = None
        read_report.forget_losses()
        try:
            if not (pieces := find_pieces(path, read_options, read_report, hour)):
                read_report.raise_problems()
            if pieces[0].layout.channels == 1 and pieces[0].header.first_channel_m is None:
                raise InputError(
                    f"{path}: has one channel; a watched folder needs files that each hold the whole fibre"
                )
            spots = [np.unique(np.linspace(0, piece.samples - 1, PROBES).astype(int)).tolist() for piece in pieces]
            rows = [
                row for piece, at in zip(pieces, spots, strict=True) for row in piece.slices((k, k + 1) for k in at)
            ]
        except DaswatchError as error:
            self.problem = error
            return
        self.pieces = pieces
        self.filled = all(row.size < 4 or np.fmax.reduce(row, None) > np.fmin.reduce(row, None) for row in rows)
        if any(piece.header.lost_samples is not None for piece in pieces):  # the rest may yet be written
            self.filled = False
        whose = (
            str(pieces[0].start) if pieces[0].header.start or read_options.name_time else self.name * (not self.filled)
        )
        self.first_row = rows[0].tobytes()
        self.digest = hashlib.blake2s(
            b"".join([whose.encode(), *map(np.ndarray.tobytes, rows)]), digest_size=8
        ).hexdigest()

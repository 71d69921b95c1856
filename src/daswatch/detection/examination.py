"""Whether enough of a recording was examined for "no events" to mean anything."""

from __future__ import annotations

from daswatch.errors import NotExaminedError
from daswatch.features.grid import ROW_S
from daswatch.features.health import ChannelHealth

MIN_DURATION_S = 4.8
MAX_BREAK_S = 1.0  # a shorter gap does not end a stretch


def check_duration(duration_s: float) -> None:
    if duration_s < MIN_DURATION_S - 1e-6:
        raise NotExaminedError(
            f"too short to examine: it has {duration_s:.3g} s, and the model needs {MIN_DURATION_S:g} s"
        )


class Examination:
    """Counts the rows that lie in stretches long enough to judge."""

    STATE = ("row", "stretch", "rows")

    def __init__(self) -> None:
        self.row: int | None = None  # the next one due
        self.stretch = 0  # rows since the last long gap
        self.rows = 0

    def add(self, first: int, stop: int) -> None:
        if self.row is None or (first - self.row) * ROW_S > MAX_BREAK_S:
            self.stretch = 0
        enough = round(MIN_DURATION_S / ROW_S)
        before = self.stretch
        self.stretch = self.stretch + stop - first
        self.row = stop
        if self.stretch >= enough:
            self.rows += self.stretch - (before if before >= enough else 0)

    def check(self, health: ChannelHealth) -> None:
        if not self.rows:
            check_duration(health.seen_s)
            raise NotExaminedError(f"too short to examine: the model needs {MIN_DURATION_S:g} s without a gap")
        if (health.seen_s - health.fault_s.sum(axis=0)).max() < MIN_DURATION_S / 2:
            raise NotExaminedError(f"nothing to examine: every channel is {' or '.join(health.faults_seen)}")

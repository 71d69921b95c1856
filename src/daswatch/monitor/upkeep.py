"""When a fibre's checkpoint and its fingerprint are worth saving."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager

from daswatch.cover.findings import Reason
from daswatch.cover.fingerprint import LOOK_TICKS
from daswatch.engine.examiner import Examiner
from daswatch.engine.reports import Report

CHECKPOINT_S = 5.0
# Checkpoints wait this many times what the last one took: so they cost 0.5% of the time, or 5% in a backlog.
USUAL_PATIENCE = 200
BACKLOG_PATIENCE = 20
BACKLOG_S = 30.0  # of data, beyond what has come in real time
FINGERPRINT_S = 600.0  # of data, between saves of a fingerprint that is only being refined
FIRST_FINGERPRINT_TICKS = 6 * LOOK_TICKS
REMEMBERED = {Reason.CUT, Reason.IMPLAUSIBLE, Reason.CHANGED, Reason.DEAF}  # a restart must not forget these


class CheckpointPace:
    """Often enough that a crash costs little, also while catching up, and seldom enough to cost little itself."""

    def __init__(self) -> None:
        self.saved = time.monotonic()
        self.saved_s = 0.0  # how much had been examined by then
        self.cost_s = 0.0

    def is_due(self, examined_s: float) -> bool:
        waited_s = time.monotonic() - self.saved
        new_s = examined_s - self.saved_s
        has_waited = waited_s >= max(CHECKPOINT_S, USUAL_PATIENCE * self.cost_s)
        is_catching_up = new_s > BACKLOG_S + waited_s and waited_s >= BACKLOG_PATIENCE * self.cost_s
        return new_s >= CHECKPOINT_S and (has_waited or is_catching_up)

    @contextmanager
    def saving(self, examined_s: float) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.saved = time.monotonic()
        self.saved_s = examined_s
        self.cost_s = self.saved - started


class FingerprintPace:
    """When it has been learnt, when a cut or a change has been found or has cleared, and now and then."""

    def __init__(self) -> None:
        self.saved_s = 0.0
        self.states: dict[int, tuple[bool, set[Reason]]] = {}  # of each run: whether it is learnt, and what is wrong

    def is_due(self, examiner: Examiner, report: Report, examined_s: float, runs: int) -> bool:
        """If so, it counts as saved."""
        is_learnt = examiner.check.ticks >= FIRST_FINGERPRINT_TICKS
        state = (is_learnt, {finding.reason for finding in report.findings} & REMEMBERED)
        if state == self.states.get(examiner.run, (False, set())) and examined_s - self.saved_s <= FINGERPRINT_S * runs:
            return False
        self.states[examiner.run] = state
        self.saved_s = examined_s
        return True

    def forget(self, run: int) -> None:
        self.states.pop(run, None)

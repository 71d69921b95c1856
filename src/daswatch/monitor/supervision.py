"""Judging a fibre by the machine's clock. This runs on other threads than the fibre's own, which may have hung."""

from __future__ import annotations

import time
from datetime import UTC, datetime

from daswatch import wording
from daswatch.alarms.faults import Fault
from daswatch.cover.findings import Reason
from daswatch.monitor.fibre import MonitoredFibre
from daswatch.types import CLOCK, FALLING_BEHIND

BEHIND_FOR_S = 5.0
FAILURE_SHOWN_S = 10.0


def is_silent(fibre: MonitoredFibre) -> bool:
    if fibre.source is None or fibre.source.ended or (fibre.is_examining and not fibre.account.loss):
        return False
    patience_s = (fibre.settings.source and fibre.settings.source.silence_s) or fibre.source.patience_s()
    return time.monotonic() - fibre.heard > patience_s


def is_overdue(fibre: MonitoredFibre) -> bool:
    """Whether data is examined later than usual. Half of the silence that the site file allows is usual."""
    if fibre.source is None or fibre.source.ended:
        return False
    if time.monotonic() - fibre.looped > BEHIND_FOR_S:  # its thread is held up, as by a share that has stalled
        return True
    allowed_s = fibre.settings.source and fibre.settings.source.silence_s
    return time.monotonic() - fibre.heard > (allowed_s / 2 if allowed_s else fibre.source.usual_wait_s())


def supervise(fibre: MonitoredFibre) -> None:
    """Raise and end the faults that only the machine's clock can show. Hold the fibre's `lock`."""
    if (source := fibre.source) is None:
        return
    tracker = fibre.account.tracker
    clock = time.monotonic()
    now = datetime.now(UTC)
    if is_silent(fibre):
        cause = fibre.refusal or source.trouble
        detail = f"no usable data comes from {source.name}" + (f": {cause}" if cause else "")
        fibre.account.fall_silent(max(now.timestamp() - fibre.heard_at_s, clock - fibre.heard), detail)
    if not source.behind:
        fibre.kept_up = clock
        tracker.set_faults([FALLING_BEHIND], [])
    elif clock - fibre.kept_up > BEHIND_FOR_S:
        detail = f"{wording.duration(source.backlog_s)} of data is waiting"
        tracker.set_faults([FALLING_BEHIND], [Fault(FALLING_BEHIND, fibre.now or now, fibre.now or now, detail)])
    is_disordered = any(entry.reason is Reason.DISORDERED for entry in fibre.account.ledger.present)
    if not fibre.checks_clock or is_disordered:
        tracker.set_faults([CLOCK], [])
    elif (faults := fibre.clock.faults()) is not None:
        tracker.set_faults([CLOCK], faults)
    if clock - fibre.failed > FAILURE_SHOWN_S:
        fibre.failures.pop("thread", None)

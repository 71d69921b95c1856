"""Faults, and how they follow from the ledger of cover."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from daswatch import wording
from daswatch.cover.check import DEAD_M
from daswatch.cover.findings import HEARD, Reason, Span
from daswatch.cover.ledger import Entry, Part
from daswatch.types import (
    DATA_LOSS,
    DEAD_STRETCH,
    DEAF_STRETCH,
    FIBRE_CHANGED,
    FIBRE_CUT,
    SYSTEM,
    UNWATCHED,
    Severity,
    from_seconds,
)

SEVERITY_OF: dict[str, Severity] = {
    FIBRE_CUT: "critical",
    DATA_LOSS: "high",
    DEAD_STRETCH: "high",
    UNWATCHED: "high",
    FIBRE_CHANGED: "high",
    SYSTEM: "high",
}
OTHER_SEVERITY: Severity = "medium"
# Whatever is in neither of these is `unwatched`, so a new reason cannot go unreported.
NO_FAULT = {*HEARD, Reason.IGNORED, Reason.ACCEPTED, Reason.AWAITED}
CLASS_OF = {
    Reason.CUT: FIBRE_CUT,
    Reason.DEAD: DEAD_STRETCH,
    Reason.CHANGED: FIBRE_CHANGED,
    Reason.NO_DATA: DATA_LOSS,
    Reason.DEAF: DEAF_STRETCH,
}
STILL_WATCHED = "; its ground is still watched from the other side"


@dataclass(frozen=True)
class Fault:
    """Something that is wrong now. It has lasted from `since` to `until`; `cause` tells it from others of its class."""

    label: str
    since: datetime
    until: datetime
    detail: str
    from_m: float | None = None
    to_m: float | None = None
    cause: str = ""

    @property
    def severity(self) -> Severity:
        return SEVERITY_OF.get(self.label, OTHER_SEVERITY)


def faults_of(parts: Sequence[Part], zones: Sequence[Span], now_s: float) -> Iterator[Fault]:
    """One fault for each finding that holds some of the fibre's metres."""
    for finding in dict.fromkeys(part.finding for part in parts):
        if finding.reason in NO_FAULT:
            continue
        hides_a_zone = any(finding.from_m <= from_m and to_m <= finding.to_m for from_m, to_m in zones)
        if finding.reason is Reason.ABSENT and finding.to_m - finding.from_m < DEAD_M and not hides_a_zone:
            continue
        from_m = max(finding.from_m, 0.0) if finding.to_m > 0 else finding.from_m  # the first channel hears past 0 m
        to_m = from_m if finding.reason is Reason.CUT else finding.to_m
        label = CLASS_OF.get(finding.reason, UNWATCHED)
        detail = finding.detail + still_watched([part for part in parts if part.finding == finding])
        since = from_seconds(finding.since_s)
        yield Fault(label, since, from_seconds(now_s), detail, from_m, to_m, finding.reason.value)


def is_a_fault(entry: Entry) -> bool:
    """A few metres that no samples come from, as at the very end of a fibre, are heard by the channels beside them."""
    is_slight = entry.reason is Reason.ABSENT and entry.span[1] - entry.span[0] < DEAD_M
    return entry.reason not in NO_FAULT and not is_slight


def still_watched(lost: Sequence[Part]) -> str:
    """The end of a fault's detail, if another pass of fibre watches any of its ground."""
    if not any(part.watched_from for part in lost):
        return ""
    blind_m = sum(part.span[1] - part.span[0] for part in lost if not part.watched_from)
    return STILL_WATCHED + (f", but for {wording.length(blind_m)} of this fibre's" if blind_m else "")

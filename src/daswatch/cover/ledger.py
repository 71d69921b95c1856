"""The ledger of cover: which metres of a fibre were examined when, and why the others were not."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from daswatch.cover.findings import Finding, Reason, Span, overlap_m, without
from daswatch.types import Json, from_seconds, iso

PRECEDENCE = {reason: rank for rank, reason in enumerate(Reason)}
BACKDATED = {
    Reason.CUT,
    Reason.CHANGED,
    Reason.IMPLAUSIBLE,
    Reason.DEAD,
    Reason.STALE,
    Reason.MASKED,
    Reason.ABSENT,
    Reason.DEAF,
}


@dataclass(frozen=True)
class Part:
    """Some metres, and the finding that counts there."""

    span: Span
    finding: Finding
    watched_from: str | None = None  # the other fibre that watches their ground, if they are lost


@dataclass(frozen=True)
class Entry:
    """Some metres for some time, in POSIX seconds. Where two entries overlap, the later corrects the earlier."""

    reason: Reason
    span: Span
    start_s: float
    end_s: float
    detail: str = ""
    watched_from: str | None = None

    def as_json(self) -> Json:
        return {
            "state": self.reason.value,
            "from_m": self.span[0],
            "to_m": self.span[1],
            "since": iso(from_seconds(self.start_s)),
            "until": iso(from_seconds(self.end_s)),
            "detail": self.detail,
            "watched_from": self.watched_from,
        }


def partition(extent: Sequence[Span], findings: Iterable[Finding]) -> list[Part]:
    """Share out `extent` among the findings, by their precedence."""
    parts = []
    left = list(extent)
    for finding in sorted(findings, key=lambda one: (PRECEDENCE[one.reason], one.from_m)):
        for span in left:
            if overlap_m(span, finding.span) > 0:
                parts.append(Part((max(span[0], finding.from_m), min(span[1], finding.to_m)), finding))
        left = without(left, [finding.span])
    return sorted(parts, key=lambda part: part.span)


class Ledger:
    """An entry grows for as long as nothing changes there, so a quiet day is one row."""

    def __init__(self) -> None:
        self.present: list[Entry] = []
        self.closed: list[Entry] = []  # since they were last taken

    def enter(self, parts: Sequence[Part], start_s: float, end_s: float) -> None:
        """The fibre was as `parts` say between two times."""
        before = {(entry.reason, entry.span, entry.watched_from): entry for entry in self.present}
        entries = []
        for part in parts:
            finding = part.finding
            if entry := before.pop((finding.reason, part.span, part.watched_from), None):
                entries.append(replace(entry, end_s=end_s, detail=finding.detail or entry.detail))
                continue
            is_known = any(one.reason is finding.reason and overlap_m(one.span, part.span) > 0 for one in self.present)
            since_s = start_s
            if (
                finding.reason is Reason.NO_DATA and is_known
            ):  # one silence goes on, and only its stand-ins have changed
                since_s = min(max(start_s, *(one.end_s for one in self.present)), end_s)
            elif finding.reason in BACKDATED and not is_known:
                since_s = min(finding.since_s, start_s)
            entries.append(Entry(finding.reason, part.span, since_s, end_s, finding.detail, part.watched_from))
        self.closed += before.values()
        self.present = entries

    def close(self) -> None:
        """What is entered next does not go on from here."""
        self.closed += self.present
        self.present = []

    def take(self) -> list[Entry]:
        """What the store must add or lengthen."""
        entries = self.closed + self.present
        self.closed = []
        return entries

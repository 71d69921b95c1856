"""From one fibre's reports to its ledger, its faults and its alarms."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from daswatch import wording
from daswatch.alarms.faults import CLASS_OF, STILL_WATCHED, Fault, faults_of, still_watched
from daswatch.alarms.tracker import AlarmTracker
from daswatch.cover.check import DEAD_M, span_of
from daswatch.cover.findings import Finding, Reason, Span, merged, overlap_m, without
from daswatch.cover.ledger import Entry, Ledger, Part, partition
from daswatch.engine.reports import Report, on_fibre
from daswatch.engine.stand_ins import StandIns
from daswatch.io.timeline import PATIENCE_S, Placement
from daswatch.types import COVER_FAULTS, DATA_LOSS, Event, Json, from_seconds, iso

CLEAR_AFTER_S = 5.0  # of unbroken data, so that a burst of gaps is one fault
UNREAD_S = 0.5  # more than the timeline ever skips to follow a drifting clock
GRACE_S = 20.0  # after a start, an open alarm waits this long for its event to be heard again
PLACED_FAULTS = tuple(label for label in COVER_FAULTS if label != DATA_LOSS)
REASON_OF = {label: reason for reason, label in CLASS_OF.items()}
LASTING = {Reason.CUT, Reason.IMPLAUSIBLE, Reason.CHANGED}  # these do not go away when the range is trimmed to them
ABSENT = "no samples come from {:,.0f} to {:,.0f} m"


@dataclass
class Stretch:
    """What a run has last said. `heard_s` is the account's count at that time."""

    placement: Placement
    start_s: float
    heard_s: float
    report: Report | None = None
    active: list[Event] = field(default_factory=list)
    disorder: Finding | None = None
    gap_end_s: float | None = None

    @property
    def span(self) -> Span:
        return span_of(self.placement.layout)


@dataclass(frozen=True)
class Absence:
    """Some fibre has not been heard since the data's time `since_s`, when the account's count was `counted_s`."""

    span: Span
    since_s: float
    counted_s: float


class FibreAccount:
    """Every metre that should be watched is either examined, or has a reason in the ledger why it is not.

    Attributes:
        heard: All the metres that samples have ever come from.
        until_s: How far the data has got, in POSIX time.
        counted_s: The seconds of all reports together, late ones aside. It is a clock that never steps.
        finished: The events that have ended, for the caller to take.
    """

    def __init__(self, tracker: AlarmTracker, stand_ins: StandIns | None = None) -> None:
        self.tracker = tracker
        self.stand_ins = stand_ins
        self.stretches: dict[int, Stretch] = {}
        self.ledger = Ledger()
        self.late_ledger = Ledger()
        self.heard: list[Span] = []
        self.until_s: float | None = None
        self.counted_s = 0.0
        self.absences: list[Absence] = []
        self.loss: Fault | None = None
        self.loss_clears_s = 0.0  # on the account's count
        self.awaited = set(tracker.owners)  # the events of the alarms that were open at the start
        self.finished: list[Event] = []
        self.acceptance = ""

    def as_json(self) -> Json:
        """What must outlive a restart."""
        return {"heard": self.heard, "until_s": self.until_s, "acceptance": self.acceptance}

    def resume(self, saved: Json) -> None:
        self.heard = merged([*self.heard, *((from_m, to_m) for from_m, to_m in saved["heard"])])
        self.until_s = self.until_s or saved["until_s"]
        self.acceptance = saved["acceptance"]

    @property
    def active(self) -> list[Event]:
        return [event for stretch in self.stretches.values() for event in stretch.active]

    @property
    def present_runs(self) -> list[int]:
        """Those that are being heard now. Where several are of one place, it is the last to be heard."""
        present: list[Stretch] = []
        for stretch in sorted(self._fresh(), key=lambda stretch: -stretch.heard_s):
            if not any(one.placement.layout.matches(stretch.placement.layout) for one in present):
                present.append(stretch)
        return sorted(stretch.placement.run for stretch in present)

    @property
    def expected(self) -> list[Span]:
        """What should be heard: all that ever was, the extent in the site file, and the zones."""
        rules = self.tracker.rules
        spans = [*self.heard, *((zone.from_m, zone.to_m) for zone in rules.zones)]
        ends_m = [end_m for end_m in (rules.fibre.from_m, rules.fibre.to_m) if end_m is not None]
        if ends_m:
            known_m = [*ends_m, *(end_m for span in self.heard for end_m in span)]
            from_m = min(known_m) if rules.fibre.from_m is None else rules.fibre.from_m
            spans.append((from_m, max(known_m) if rules.fibre.to_m is None else rules.fibre.to_m))
        return merged(spans)

    def place(self, placement: Placement, is_new: bool = True) -> None:
        """Samples are about to be reported. If they are not `is_new`, the store has had their news already."""
        stretch = self.stretches.setdefault(
            placement.run, Stretch(placement, placement.start.timestamp(), self.counted_s)
        )
        stretch.placement = placement
        if placement.gap:
            stretch.gap_end_s = placement.gap[1].timestamp()
        if not placement.disorder:
            stretch.disorder = None
        elif not stretch.disorder:
            since_s = placement.start.timestamp()
            stretch.disorder = Finding(Reason.DISORDERED, *stretch.span, since_s, placement.disorder)
        if is_new and not placement.late:
            self.heard = merged([*self.heard, stretch.span])
            if placement.gap:
                self._note_gap(*placement.gap, placement.patience_s)

    def report(self, report: Report, is_new: bool = True) -> None:
        stretch = self.stretches[report.run]
        fibre = self.tracker.rules.fibre.name
        if not stretch.placement.late:
            self.counted_s += report.end_s - report.start_s
        self._note_unread(stretch, report, is_new)
        stretch.report = report
        stretch.heard_s = self.counted_s
        stretch.active = on_fibre(report.active, fibre)
        if not is_new:
            return
        self._hear(stretch.active, on_fibre(report.finished, fibre), from_seconds(report.end_s))
        if stretch.placement.late:
            examined = Finding(Reason.EXAMINED, *stretch.span, report.start_s, "it came late")
            lost = [finding for finding in report.findings if finding.reason is not Reason.WARMING_UP]
            self.late_ledger.enter(partition([stretch.span], [*lost, examined]), report.start_s, report.end_s)
        else:
            self._review(self._advance(report, stretch.placement.patience_s))

    def close(self, run: int, finished: Sequence[Event], was_examined: bool = True) -> None:
        """A run has ended, with these last events."""
        stretch = self.stretches.pop(run, None)
        if stretch and stretch.placement.late:
            self.late_ledger.close()
        if stretch and stretch.report and not was_examined:
            detail = "it was too short or too dead to examine"
            self.late_ledger.closed.append(
                Entry(Reason.NO_DATA, stretch.span, stretch.start_s, stretch.report.end_s, detail)
            )
        self._hear([], on_fibre(finished, self.tracker.rules.fibre.name))

    def conclude(self) -> None:
        """No more samples will come, so none is waited for. A fault that lasts to the end stays open."""
        if self.until_s is not None:
            self._review(self.until_s, PATIENCE_S)

    def fall_silent(self, silent_s: float, detail: str) -> None:
        """By the machine's clock, no samples have come for too long. Other faults stay as they were last known."""
        since_s = datetime.now(UTC).timestamp() - silent_s if self.until_s is None else self.until_s
        parts = self._with_stand_ins(self._no_data(since_s, detail))
        detail += still_watched(parts)
        self.loss = Fault(DATA_LOSS, from_seconds(since_s), from_seconds(since_s + silent_s), detail)
        self.loss_clears_s = self.counted_s
        self.ledger.enter(parts, since_s, since_s + silent_s)
        self.tracker.set_faults([DATA_LOSS], [self.loss])

    def accept(self, who: str, last_known: Sequence[Span]) -> None:
        """Take the fibre's extent as it now is, and end the faults that its fingerprint raised."""
        self.heard = merged(stretch.span for stretch in self._fresh()) or merged(last_known)
        self.acceptance = f"accepted by {who}"
        self.absences = []
        for stretch in self.stretches.values():
            stretch.report = None
        self.tracker.set_faults(PLACED_FAULTS, [], who, "accepted the fibre as it now is")

    def take_entries(self) -> list[Entry]:
        return self.ledger.take() + self.late_ledger.take()

    def _hear(self, active: Sequence[Event], finished: Sequence[Event], now: datetime | None = None) -> None:
        self.tracker.hear(active, finished)
        self.finished += finished
        self.awaited -= {event.id for event in finished}
        if self.counted_s > GRACE_S * len(self.stretches):
            self.awaited.clear()
        self.tracker.end_all_but(self.awaited | {event.id for event in self.active}, now)

    def _note_unread(self, stretch: Stretch, report: Report, is_new: bool) -> None:
        """Samples that were placed and never came, since their file turned out to be damaged."""
        if not is_new or stretch.placement.late or stretch.report is None:
            return
        is_noted = stretch.gap_end_s is not None and abs(report.start_s - stretch.gap_end_s) < UNREAD_S
        if report.start_s - stretch.report.end_s > UNREAD_S and not is_noted:
            self._note_gap(
                from_seconds(stretch.report.end_s), from_seconds(report.start_s), stretch.placement.patience_s
            )

    def _note_gap(self, start: datetime, end: datetime, patience_s: float) -> None:
        overdue_s = start.timestamp() + patience_s
        fresh = self._fresh()
        others_went_on = any(
            one.report and one.start_s < end.timestamp() and one.report.end_s > overdue_s for one in fresh
        )
        if others_went_on and len(fresh) > 1:
            return  # this stretch was absent, and the ledger has said so
        detail = (
            f"{wording.duration((end - start).total_seconds())} of data is missing, from {iso(start)} to {iso(end)}"
        )
        self.loss = Fault(DATA_LOSS, start, end, detail)
        self.loss_clears_s = self.counted_s + CLEAR_AFTER_S * len(self._fresh())
        self.ledger.enter(self._no_data(start.timestamp(), detail), start.timestamp(), end.timestamp())
        self.until_s = end.timestamp()
        self.tracker.set_faults([DATA_LOSS], [self.loss])

    def _no_data(self, since_s: float, detail: str) -> list[Part]:
        return [Part(span, Finding(Reason.NO_DATA, *span, since_s, detail)) for span in self.expected]

    def _with_stand_ins(self, parts: list[Part]) -> list[Part]:
        return self.stand_ins.mark(self.tracker.rules.fibre.name, parts) if self.stand_ins else parts

    def _advance(self, report: Report, patience_s: float) -> float:
        """Move `until_s` on, and return from when the ledger is to be written."""
        until_s = self.until_s
        if until_s is None or not until_s - patience_s <= report.start_s <= until_s + patience_s:
            self.ledger.close()
            until_s = report.start_s
        self.until_s = max(until_s, report.end_s)
        return until_s

    def _review(self, start_s: float, patience_s: float | None = None) -> None:
        now_s = self.until_s or start_s
        rules = self.tracker.rules
        fresh = self._fresh()
        findings = [Finding(Reason.IGNORED, *span, now_s) for span in rules.left_out]
        findings += [finding for stretch in fresh for finding in self._findings(stretch)]
        findings = _as_one_cut([*findings, *self._unrefuted(fresh)], self.heard, fresh)
        findings += self._absent(fresh, start_s, patience_s)
        parts = self._with_stand_ins(partition(self.expected, findings))
        self.ledger.enter(parts, start_s, now_s)
        zones = [(zone.from_m, zone.to_m) for zone in rules.zones]
        self.tracker.set_faults(PLACED_FAULTS, faults_of(parts, zones, now_s))
        if self.loss is None or self.counted_s > self.loss_clears_s:
            self.loss = None
            self.tracker.set_faults([DATA_LOSS], [])

    def _fresh(self) -> list[Stretch]:
        """The runs that are keeping up with the others."""
        live = [stretch for stretch in self.stretches.values() if not stretch.placement.late]
        others = len(live) - 1
        return [one for one in live if self.counted_s - one.heard_s <= others * one.placement.patience_s]

    def _findings(self, stretch: Stretch) -> Iterator[Finding]:
        if stretch.disorder:
            yield stretch.disorder
        if stretch.report is None:
            yield Finding(Reason.WARMING_UP, *stretch.span, 0)
            return
        for finding in stretch.report.findings:
            yield (
                replace(finding, detail=self.acceptance)
                if finding.reason in (Reason.ACCEPTED, Reason.NOISY)
                else finding
            )
        yield Finding(Reason.EXAMINED, *stretch.span, 0)

    def _unrefuted(self, fresh: Sequence[Stretch]) -> Iterator[Finding]:
        """A fault ends only when its place is heard to be well, and not when nothing is heard of it."""
        for alarm in self.tracker.faults(PLACED_FAULTS):
            reason = Reason(alarm.cause) if alarm.cause else REASON_OF[alarm.label]
            from_m = alarm.position_m or 0
            to_m = max(alarm.end_position_m or 0, from_m + DEAD_M)
            reports = [one.report for one in fresh if overlap_m(one.span, (from_m, to_m)) > DEAD_M / 2]
            if any(report and _tells_of(report, reason) for report in reports):
                continue
            if reason in LASTING or (reports and reason in (Reason.DEAD, Reason.DEAF, Reason.STALE, Reason.DISORDERED)):
                yield Finding(reason, from_m, to_m, alarm.start.timestamp(), alarm.detail.partition(STILL_WATCHED)[0])

    def _absent(self, fresh: Sequence[Stretch], now_s: float, patience_s: float | None) -> Iterator[Finding]:
        """What should be heard and is not. One stretch may come a file after another, so it is first awaited."""
        if patience_s is None:
            patience_s = max((stretch.placement.patience_s for stretch in fresh), default=0)
        stalled = [Absence(one.span, one.report.end_s, one.heard_s) for one in self.stretches.values() if one.report]
        raised = [
            Absence((alarm.position_m or 0, alarm.end_position_m or 0), alarm.start.timestamp(), -float("inf"))
            for alarm in self.tracker.faults(PLACED_FAULTS)
            if alarm.cause == Reason.ABSENT
        ]
        known = [*raised, *self.absences, *stalled]
        self.absences = []
        for span in without(self.expected, [*(one.span for one in fresh), *self.tracker.rules.left_out]):
            earlier = next(
                (one for one in known if overlap_m(one.span, span) > 0), Absence(span, now_s, self.counted_s)
            )
            self.absences.append(replace(earlier, span=span))
            overdue = self.counted_s - earlier.counted_s >= patience_s * len(fresh)
            yield Finding(Reason.ABSENT if overdue else Reason.AWAITED, *span, earlier.since_s, ABSENT.format(*span))


def _tells_of(report: Report, reason: Reason) -> bool:
    return report.settled or any(finding.reason is reason for finding in report.findings)


def _as_one_cut(findings: list[Finding], heard: Sequence[Span], fresh: Sequence[Stretch]) -> list[Finding]:
    """A cut also accounts for what has been trimmed off beyond it, and for further regions that are lost whole."""
    cuts = sorted((one for one in findings if one.reason in (Reason.CUT, Reason.IMPLAUSIBLE)), key=lambda one: one.span)
    if not cuts or not heard:
        return findings
    first = cuts[0]
    alive = without([stretch.span for stretch in fresh], [(one.from_m - DEAD_M, one.to_m) for one in cuts])
    to_m = min((from_m for from_m, _ in alive if from_m >= first.to_m), default=max(heard[-1][1], first.to_m))
    others = [one for one in findings if one not in cuts or one.from_m > to_m]
    return [replace(first, to_m=to_m), *others]

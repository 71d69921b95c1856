"""What is watched along a fibre at one moment, in the few states that an operator must tell apart."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise
from typing import Literal

from daswatch.cover.findings import HEARD, Reason, Span, without
from daswatch.cover.ledger import Entry
from daswatch.site.rules import Rules
from daswatch.types import Label

State = Literal["watched", "waiting", "blind", "deaf", "muted", "works"]

STATE_OF: dict[Reason, State] = {
    **dict.fromkeys(HEARD, "watched"),
    Reason.DEAF: "deaf",
    Reason.NOISY: "deaf",
    Reason.AWAITED: "waiting",
    Reason.IGNORED: "muted",
}
DETAIL_OF = {
    Reason.NOISY: "it has been accepted as noisy",
    Reason.AWAITED: "its samples are awaited",
    Reason.IGNORED: "the site file leaves it out",
}


@dataclass(frozen=True)
class Stretch:
    """`silent` are the classes that raise no alarm there, if it is muted or under works."""

    from_m: float
    to_m: float
    state: State
    detail: str = ""
    silent: tuple[str, ...] = ()


def line_of(entries: Sequence[Entry], silenced: Sequence[Stretch]) -> list[Stretch]:
    """The ledger's present entries, with what is silenced laid over those that are watched."""
    stretches = []
    for heard in _joined(map(_from_entry, sorted(entries, key=lambda entry: entry.span))):
        if heard.state != "watched":
            stretches.append(heard)
            continue
        within = [
            replace(one, from_m=max(one.from_m, heard.from_m), to_m=min(one.to_m, heard.to_m))
            for one in silenced
            if one.from_m < heard.to_m and heard.from_m < one.to_m
        ]
        left = without([(heard.from_m, heard.to_m)], [(one.from_m, one.to_m) for one in within])
        stretches += [*within, *(Stretch(*span, "watched") for span in left)]
    return sorted(stretches, key=lambda one: one.from_m)


def silenced_by(rules: Rules, now: datetime) -> list[Stretch]:
    """Where some threat would now raise no alarm. The rules themselves are asked, so this cannot disagree with them."""
    quiet: list[Span] = [(zone.from_m, zone.to_m) for zone in rules.zones if zone.mute]
    works = [one for one in rules.works if rules.site.instant(one.start) <= now <= rules.site.instant(one.end)]
    stretches = []
    for from_m, to_m in pairwise(rules.edges_m):
        middle_m = (from_m + to_m) / 2
        is_under_works = any(one.holds(middle_m) for one in works)
        if not is_under_works and not any(low_m <= middle_m <= high_m for low_m, high_m in quiet):
            continue
        rulings = {name: rules.judge(Label(name, now, now, middle_m, middle_m)) for name in sorted(rules.watched)}
        silent = {name: one.reason for name, one in rulings.items() if not one.severity and one.reason != "harmless"}
        if silent:
            detail = f"no alarm for {', '.join(silent)} ({'; '.join(dict.fromkeys(silent.values()))})"
            stretches.append(Stretch(from_m, to_m, "works" if is_under_works else "muted", detail, tuple(silent)))
    return list(_joined(stretches))


def _from_entry(entry: Entry) -> Stretch:
    state = STATE_OF.get(entry.reason, "blind")
    if state == "watched":
        return Stretch(*entry.span, state)
    detail = DETAIL_OF.get(entry.reason) or entry.detail or entry.reason.value
    if entry.watched_from:
        detail += f"; its ground is still watched from {entry.watched_from}"
    return Stretch(*entry.span, state, detail)


def _joined(stretches: Iterable[Stretch]) -> Iterator[Stretch]:
    last = None
    for one in stretches:
        if last and (last.state, last.detail, last.to_m) == (one.state, one.detail, one.from_m):
            last = replace(last, to_m=one.to_m)
            continue
        if last:
            yield last
        last = one
    if last:
        yield last

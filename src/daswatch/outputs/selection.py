"""Which messages an output wants, and when."""

from __future__ import annotations

import time
from collections import deque
from dataclasses import dataclass
from datetime import datetime

from daswatch.alarms.alarm import Alarm
from daswatch.alarms.life_cycle import ASKING
from daswatch.site.destinations import Output
from daswatch.types import FAULT_CLASSES, SEVERITIES, Json, iso

# A person can read this many notes in this time. Beyond that they get summaries, at a gap that doubles.
NOTES_BEFORE_A_FLOOD = 5
FLOOD_S = 300.0
FIRST_SUMMARY_S = 10.0
LAST_SUMMARY_S = 60.0


def rank_of(message: Json) -> int:
    return SEVERITIES.index(message["severity"])


def is_wanted(output: Output, message: Json) -> bool:
    change = message["change"]
    if rank_of(message) < SEVERITIES.index(output.min_severity) or not _is_in_its_zones(output, message):
        return False
    is_activity = message["ongoing"] or change == "ended"
    if output.unacknowledged_s and not (message.get("waiting_since") and is_activity):
        return False
    has_entered = bool(set(output.zones or ()) & set(message.get("entered", ())))
    if output.changes:
        return change in output.changes or (has_entered and "opened" in output.changes)
    if output.is_for_people:
        return change in ASKING or has_entered or (change == "ended" and message["class"] in FAULT_CLASSES)
    return change in ASKING or has_entered or not output.is_a_command


def _is_in_its_zones(output: Output, message: Json) -> bool:
    """An output that has been told of an alarm also hears how it ends, wherever it has gone."""
    if output.zones is None:
        return True
    is_a_step = message["change"] in (*ASKING, "moved", "renamed", "continued")
    names = [*message.get("present_zones", ()), *message.get("entered", ())] if is_a_step else message.get("zones", ())
    return any(name in output.zones for name in names)


def escalates_in_s(output: Output, message: Json) -> float:
    """A message can never be due later than the output's whole delay, even if the clock has been set back."""
    if not output.unacknowledged_s:
        return 0.0
    waited_s = time.time() - datetime.fromisoformat(message["waiting_since"]).timestamp()
    return output.unacknowledged_s - waited_s if waited_s > -1 else 0.0


def has_been_answered(message: Json, latest: Alarm | None) -> bool:
    """Whether someone has responded since a message was made. If that cannot be known, they have not."""
    if latest is None or latest.revision < message["revision"]:
        return False
    return latest.waiting_since is None or iso(latest.waiting_since) != message["waiting_since"]


@dataclass(frozen=True)
class Sent:
    time: float  # on the monotonic clock
    rank: int


class FloodGate:
    """Keeps a flood of alarms from burying the person who has to read them."""

    def __init__(self) -> None:
        self.lately: deque[Sent] = deque()

    def note_sent(self, rank: int) -> None:
        self.lately.append(Sent(time.monotonic(), rank))

    @property
    def is_flooded(self) -> bool:
        while self.lately and time.monotonic() - self.lately[0].time > FLOOD_S:
            self.lately.popleft()
        return len(self.lately) >= NOTES_BEFORE_A_FLOOD

    def holds_back(self, rank: int) -> bool:
        """What is worse than all that has been told lately never waits."""
        if not self.is_flooded or rank > max(one.rank for one in self.lately):
            return False
        gap_s = min(FIRST_SUMMARY_S * 2 ** (len(self.lately) - NOTES_BEFORE_A_FLOOD), LAST_SUMMARY_S)
        return time.monotonic() - self.lately[-1].time < gap_s

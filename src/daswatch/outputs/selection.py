"""Which messages an output wants, and when."""

from __future__ import annotations

import time
from collections import deque
from dataclasses import dataclass
from datetime import datetime

from daswatch.alarms.alarm import Alarm
from daswatch.alarms.life_cycle import ASKING
from daswatch.outputs.sender import Surroundings
from daswatch.site.destinations import Output
from daswatch.site.templates import FIELD
from daswatch.types import FAULT_CLASSES, SEVERITIES, Json, iso

STALE_COMMAND_S = 5.0  # a command that is older has waited for its receiver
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
    entered = message.get("entered", ())
    has_entered = (
        any(name in output.zones for name in entered) if output.zones else output.is_a_command and bool(entered)
    )
    values = message | {"zone": zone_for(output, message), "sentence": "", "token": ""}
    if output.webhook and any(values.get(name) is None for name in FIELD.findall(output.webhook)):
        return False  # as a camera cannot be sent to a fault that has no place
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


def zone_for(output: Output, message: Json) -> str | None:
    """The zone that an alarm has just entered or is now in, and before any other one of the output's own."""
    present = sorted(message.get("present_zones", ()), key=lambda name: name != message["zone"])
    entered = sorted(message.get("entered", ()), key=lambda name: (name not in present, name != message["zone"]))
    names = [*entered, *present, message["zone"], *message.get("zones", ())]
    return next((name for name in names if output.zones is None or name in output.zones), None)


def is_outdated(output: Output, message: Json, surroundings: Surroundings) -> bool:
    """Whether a command would now do harm: it has waited and its alarm is over, or it ends what another still holds."""
    if message["change"] == "ended":
        others = [alarm for alarm in surroundings.going_on() if alarm.id != message["id"] and not alarm.is_fault]
        return any(
            is_wanted(output, message | alarm.as_json()) for alarm in others if _shares_a_zone(output, alarm, message)
        )
    latest = surroundings.latest(message["id"])
    has_waited = time.time() - datetime.fromisoformat(message["changed"]).timestamp() > STALE_COMMAND_S
    is_over = latest is not None and (latest.life.is_closed or not (latest.ongoing or output.unacknowledged_s))
    return has_waited and is_over and message["change"] in (*ASKING, "moved")


def _shares_a_zone(output: Output, alarm: Alarm, message: Json) -> bool:
    """A command that names its zone is for that zone alone."""
    names_its_zone = "{zone}" in f"{output.webhook}{output.template}"
    return not names_its_zone or zone_for(output, message) in alarm.zones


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

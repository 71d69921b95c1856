"""The life of an alarm, as one pure function. The manual's page on monitoring has it as a diagram."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

from daswatch.errors import ConflictError


class Response(StrEnum):
    """What a person has said of an alarm as it now is."""

    NONE = "none"
    ACKNOWLEDGED = "acknowledged"
    FALSE_ALARM = "false_alarm"
    REAL = "real"


class Happening(StrEnum):
    # On the fibre.
    OPENED = "opened"
    MOVED = "moved"
    RENAMED = "renamed"
    CONTINUED = "continued"  # another event has joined it, with no break
    ESCALATED = "escalated"  # it has got worse
    REOPENED = "reopened"  # it has begun afresh
    ENDED = "ended"
    # By a person.
    ACKNOWLEDGED = "acknowledged"
    CORRECTED = "corrected"
    CLOSED_AS_FALSE = "closed as false"
    CLOSED_AS_REAL = "closed as real"
    UNDONE = "undone"  # whatever was said of it is taken back
    NOTED = "noted"

    @property
    def change(self) -> str:
        """Its name in messages and in the history."""
        return "dismissed" if self in VERDICTS else self.value


VERDICTS = {Happening.CLOSED_AS_FALSE: Response.FALSE_ALARM, Happening.CLOSED_AS_REAL: Response.REAL}
JUDGING = (*VERDICTS, Happening.CORRECTED, Happening.UNDONE)  # these change what an alarm teaches the next model
ASKING = (Happening.OPENED, Happening.ESCALATED, Happening.REOPENED)  # each of these asks for a person


@dataclass(frozen=True)
class Life:
    ongoing: bool = True
    response: Response = Response.NONE

    @property
    def is_closed(self) -> bool:
        return self.response in VERDICTS.values()

    @property
    def verdict(self) -> str | None:
        return self.response.value if self.is_closed else None

    @property
    def state(self) -> str:
        if self.is_closed:
            return "dismissed"
        if not self.ongoing:
            return "ended"
        return "open" if self.response is Response.NONE else "acknowledged"

    @property
    def needs_attention(self) -> bool:
        """An alarm that ended while nobody looked still does."""
        return self.response is Response.NONE or (self.ongoing and not self.is_closed)


def after(life: Life, happening: Happening, is_fault: bool = False) -> Life:
    """A person's response covers what they saw: whatever is worse, or begins afresh, asks for them again."""
    if happening in ASKING:
        return Life(ongoing=True, response=Response.NONE)
    if happening is Happening.UNDONE:
        return Life(life.ongoing, Response.NONE)
    if happening is Happening.ENDED:
        return Life(ongoing=False, response=life.response)
    if happening in VERDICTS:
        if is_fault and life.ongoing:
            raise ConflictError("a fault cannot be closed while it lasts; acknowledge it")
        return Life(life.ongoing, VERDICTS[happening])
    if happening is Happening.CORRECTED and life.response is not Response.REAL:
        return Life(life.ongoing, Response.ACKNOWLEDGED)  # what has been given a class is no false alarm
    if happening is Happening.ACKNOWLEDGED and not life.is_closed:
        return Life(life.ongoing, Response.ACKNOWLEDGED)
    return life

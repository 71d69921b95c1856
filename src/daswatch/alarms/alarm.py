"""An alarm: an event that a zone's rules care about, or a fault of the system itself."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, Literal, get_args

from daswatch.types import FAULT_CLASSES, iso

Severity = Literal["low", "medium", "high", "critical"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
STATES = ("open", "acknowledged", "dismissed", "ended")
FALSE_ALARM, REAL = "false_alarm", "real"


@dataclass(frozen=True, kw_only=True)
class Alarm:
    """A track from `position_m` at `start` to `end_position_m`, where it was last heard at `end`.

    `verdict` is why an operator dismissed it, and `corrected` says that an operator chose its class.
    """

    id: str
    revision: int = 0
    label: str
    start: datetime
    end: datetime
    position_m: float | None = None
    end_position_m: float | None = None
    width_m: float | None = None
    zone: str | None = None
    severity: Severity
    score: float = 1.0
    latitude: float | None = None
    longitude: float | None = None
    end_latitude: float | None = None
    end_longitude: float | None = None
    ongoing: bool = True
    acknowledged: bool = False
    verdict: str | None = None
    corrected: bool = False
    detail: str = ""
    site: str = ""
    model: str = ""
    events: list[str] = field(default_factory=list)
    first_stage: Mapping[str, float] = field(default_factory=dict)
    second_stage: Mapping[str, float] = field(default_factory=dict)

    @property
    def state(self) -> str:
        if self.verdict:
            return "dismissed"
        return "ended" if not self.ongoing else "acknowledged" if self.acknowledged else "open"

    @property
    def is_fault(self) -> bool:
        return self.label in FAULT_CLASSES

    @property
    def needs_attention(self) -> bool:
        """An alarm that ended while nobody looked still does."""
        return not self.verdict and (self.ongoing or not self.acknowledged)

    @property
    def rank(self) -> tuple[int, bool, datetime]:
        """The worst, among those going on, among the newest, is highest."""
        return SEVERITIES.index(self.severity), self.ongoing, self.start

    def as_json(self) -> dict[str, Any]:
        values = {"class" if one.name == "label" else one.name: getattr(self, one.name) for one in fields(self)}
        return values | {"start": iso(self.start), "end": iso(self.end), "state": self.state}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Alarm:
        own = {one.name: values[one.name] for one in fields(cls) if one.name in values}
        times: dict[str, Any] = {name: datetime.fromisoformat(values[name]) for name in ("start", "end")}
        return cls(**own | times, label=values["class"])


@dataclass(frozen=True)
class Fault:
    """Something that is wrong now."""

    label: str
    since: datetime
    detail: str
    from_m: float | None = None
    to_m: float | None = None


@dataclass(frozen=True)
class Change:
    """An alarm as it was after `what` happened to it. `number` counts all the changes of a store."""

    number: int
    alarm: Alarm
    what: str
    time: datetime
    who: str = ""
    note: str = ""

    def as_json(self) -> dict[str, Any]:
        """The body of a message."""
        about = {"change": self.what, "changed": iso(self.time), "by": self.who or None, "note": self.note or None}
        return self.alarm.as_json() | about


def headline(message: Mapping[str, Any]) -> str:
    """An alarm's JSON as one line for people."""
    place_m = message["end_position_m" if message["events"] else "position_m"]  # where it is now
    place = "" if place_m is None else f" at {place_m:,.0f} m"
    zone = f" in {message['zone']}" if message["zone"] else ""
    return " ".join(f"{message['class'].replace('_', ' ')}{place}{zone}".split())

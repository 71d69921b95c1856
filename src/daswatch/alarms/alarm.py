"""An alarm: an event that a zone's rules care about, or a fault of the system itself."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from typing import Any

from daswatch import wording
from daswatch.alarms.life_cycle import ASKING, JUDGING, Happening, Life, Response, after
from daswatch.types import FAULT_CLASSES, SEVERITIES, Json, Severity, iso

STATES = ("open", "acknowledged", "dismissed", "ended")


@dataclass(frozen=True, kw_only=True)
class Alarm:
    """A track from `position_m` at `start` to `end_position_m`, where it was last heard at `end`.

    Attributes:
        offset_m: Its latest distance from the cable, if the data can tell.
        furthest_m: The greatest of those since it last asked for a person; None until it is first located.
        earlier_offset_m: The last one that was markedly different, which shows its trend.
        asked_revision: The revision at which it last asked for a person.
        judged_revision: The revision at which a person last gave it a verdict or a class, or took those back.
        waiting_since: When, by the machine's clock, it began to wait for a person; None once one has responded.
        zones: All those in which it has alarmed, and `present_zones` those where it is now.
        echoes: The ids of the events in which another pass of fibre over the same ground has heard it.
        corrected: Whether an operator chose its class.
        cause: What a fault is about, in one word; `detail` says it in full.
    """

    id: str
    revision: int = 0
    label: str
    start: datetime
    end: datetime
    fibre: str | None = None
    position_m: float | None = None
    end_position_m: float | None = None
    width_m: float | None = None
    offset_m: float | None = None
    furthest_m: float | None = None
    earlier_offset_m: float | None = None
    zone: str | None = None
    zones: list[str] = field(default_factory=list)
    present_zones: list[str] = field(default_factory=list)
    severity: Severity
    score: float = 1.0
    latitude: float | None = None
    longitude: float | None = None
    end_latitude: float | None = None
    end_longitude: float | None = None
    kp: float | None = None
    end_kp: float | None = None
    life: Life = field(default_factory=Life)
    asked_revision: int = 0
    judged_revision: int = 0
    waiting_since: datetime | None = None
    corrected: bool = False
    cause: str = ""
    detail: str = ""
    site: str = ""
    model: str = ""
    events: list[str] = field(default_factory=list)
    echoes: list[str] = field(default_factory=list)
    first_stage: Mapping[str, float] = field(default_factory=dict)
    second_stage: Mapping[str, float] = field(default_factory=dict)

    @property
    def is_fault(self) -> bool:
        return self.label in FAULT_CLASSES

    @property
    def ongoing(self) -> bool:
        return self.life.ongoing

    @property
    def rank(self) -> tuple[int, bool, datetime]:
        """The worst, among those going on, among the newest, is highest."""
        return SEVERITIES.index(self.severity), self.ongoing, self.start

    def after(self, happening: Happening, now: datetime) -> Alarm:
        """The next revision."""
        revision = self.revision + 1
        asked_revision = revision if happening in ASKING else self.asked_revision
        life = after(self.life, happening, self.is_fault)
        furthest_m = self.offset_m if happening in ASKING and self.offset_m is not None else self.furthest_m
        # Work that begins afresh after an alarm has ended unseen does not put off its escalation.
        waiting_since = (self.waiting_since or now) if life.response is Response.NONE else None
        return replace(
            self,
            life=life,
            revision=revision,
            asked_revision=asked_revision,
            judged_revision=revision if happening in JUDGING else self.judged_revision,
            furthest_m=furthest_m,
            waiting_since=waiting_since,
        )

    def in_zones(self, zones: Sequence[str], present_zones: Sequence[str]) -> Alarm:
        """It has been in `zones` too, and is now in `present_zones`."""
        return replace(self, zones=list(dict.fromkeys([*self.zones, *zones])), present_zones=list(present_zones))

    def as_json(self) -> Json:
        values = {"class" if one.name == "label" else one.name: getattr(self, one.name) for one in fields(self)}
        del values["life"]
        return values | {
            "start": iso(self.start),
            "end": iso(self.end),
            "waiting_since": self.waiting_since and iso(self.waiting_since),
            "state": self.life.state,
            "ongoing": self.ongoing,
            "acknowledged": self.life.response is not Response.NONE,
            "verdict": self.life.verdict,
        }

    @classmethod
    def from_json(cls, values: Json) -> Alarm:
        own = {one.name: values[one.name] for one in fields(cls) if one.name in values}
        times: dict[str, Any] = {name: datetime.fromisoformat(values[name]) for name in ("start", "end")}
        times["waiting_since"] = values.get("waiting_since") and datetime.fromisoformat(values["waiting_since"])
        if "zones" not in values:  # it is from store version 1
            own["zones"] = own["present_zones"] = [values["zone"]] if values["zone"] else []
            times["waiting_since"] = None if values["acknowledged"] or values["verdict"] else times["start"]
        response = Response(values["verdict"] or (Response.ACKNOWLEDGED if values["acknowledged"] else Response.NONE))
        return cls(**own | times, label=values["class"], life=Life(values["ongoing"], response))


@dataclass(frozen=True)
class Change:
    """An alarm as it was after `what` happened to it. `entered` are the zones that it was not in before."""

    alarm: Alarm
    what: str
    time: datetime
    who: str = ""
    note: str = ""
    entered: Sequence[str] = ()

    def as_json(self) -> Json:
        """The body of a message."""
        about = {"change": self.what, "changed": iso(self.time), "by": self.who or None, "note": self.note or None}
        return self.alarm.as_json() | about | {"entered": list(self.entered)}

    @classmethod
    def from_json(cls, message: Json) -> Change:
        time = datetime.fromisoformat(message["changed"])
        about = (message["change"], time, message["by"] or "", message["note"] or "", message.get("entered", ()))
        return cls(Alarm.from_json(message), *about)


def headline(message: Mapping[str, Any]) -> str:
    """An alarm's JSON as one line for people."""
    words = [message["class"].replace("_", " ")]
    if message.get("fibre"):
        words.append(f"on {message['fibre']}")
    now = "end_" if message["events"] else ""  # a threat is where it was last heard, and a fault where it begins
    if (place_m := message[f"{now}position_m"]) is not None:
        words.append(f"at {place_m:,.0f} m")
    if (kp := message.get(f"{now}kp")) is not None:
        words.append(f"(KP {kp:.3f})")
    if message["zone"]:
        words.append(f"in {message['zone']}")
    if message.get("offset_m") is not None:
        words[-1] += f", {wording.offset(message['offset_m'])} from the cable"
    return " ".join(" ".join(words).split())

"""The tables of a site file that mark out fibre: zones, planned works and ignored stretches."""

from __future__ import annotations

import math
from datetime import datetime
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from daswatch.site.schedule import Hours
from daswatch.site.tables import AnyCaseSeverity, Metres, Table, as_list, in_lower_case
from daswatch.types import SEVERITIES, Severity

MOST_ADDRESSES = 5000  # of zones; Modbus has 65,536 registers, and each zone takes ten


def _a_time(value: object) -> object:
    if not isinstance(value, datetime | str) or ":" not in str(value):
        raise ValueError("needs a date and a time, such as 2026-03-14T07:00:00")
    return value


Classes = Annotated[list[Annotated[str, BeforeValidator(in_lower_case)]], BeforeValidator(as_list)]
Time = Annotated[datetime, BeforeValidator(_a_time)]


class Stretch(Table):
    """It is given in metres of fibre or in kilometre posts. Once its site is loaded, it always has metres."""

    name: str = ""
    fibre: str | None = None  # needed with metres, if the site has several
    from_m: Metres = math.nan
    to_m: Metres = math.nan
    from_kp: Metres | None = None
    to_kp: Metres | None = None
    _key: str = ""  # where it stands in the file

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        ends = sorted(self.model_fields_set & {"from_m", "to_m", "from_kp", "to_kp"})
        if ends not in (["from_m", "to_m"], ["from_kp", "to_kp"]):
            raise ValueError("needs from_m and to_m, or else from_kp and to_kp")
        self._check_order(*ends)
        return self

    @property
    def key(self) -> str:
        return self._key

    def known_as(self, key: str) -> Self:
        """A copy that remembers its place in the file, such as `zones[2]`, even if it is then split."""
        copy = self.model_copy()
        copy._key = key
        return copy

    def holds(self, position_m: float) -> bool:
        return self.from_m <= position_m <= self.to_m


class Zone(Stretch):
    name: Annotated[str, Field(min_length=1)]
    alarm_on: Classes | None = None  # by default, the threats that it does not mute
    mute: Classes = Field(default_factory=list)  # silent here, whenever no zone is armed for them
    sensitivity: Annotated[float, Field(strict=True, ge=0.1, le=10)] = 1.0
    severity: AnyCaseSeverity = "high"
    schedule: Annotated[list[Annotated[Hours, PlainValidator(Hours.parse)]], BeforeValidator(as_list)] = Field(
        default_factory=list
    )
    corridor_m: Annotated[float, Field(strict=True, gt=0, le=1000)] | None = None  # to each side of the cable
    address: Annotated[int, Field(strict=True, ge=0, lt=MOST_ADDRESSES)] | None = None  # in Modbus
    outside_severity: AnyCaseSeverity | None = None  # by default, one step under `severity`

    @model_validator(mode="after")
    def _is_milder_outside(self) -> Self:
        if self.outside_severity and self.corridor_m is None:
            raise ValueError("outside_severity needs a corridor_m to be outside of")
        if self.outside_severity and SEVERITIES.index(self.outside_severity) > SEVERITIES.index(self.severity):
            raise ValueError(f"outside_severity ({self.outside_severity}) cannot be above severity ({self.severity})")
        return self

    def severity_at(self, offset_m: float | None) -> Severity:
        """An unknown distance from the cable counts as inside the corridor."""
        if self.corridor_m is None or offset_m is None or offset_m <= self.corridor_m:
            return self.severity
        return self.outside_severity or SEVERITIES[max(SEVERITIES.index(self.severity) - 1, 0)]


class Works(Stretch):
    classes: Annotated[Classes, Field(min_length=1)]
    start: Time
    end: Time
    _is_shelved: bool = False

    @property
    def title(self) -> str:
        """As the record of a silenced event has it."""
        kind = "shelved" if self._is_shelved else "planned works"
        return f"{kind}: {self.name}" if self.name else kind

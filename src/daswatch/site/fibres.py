"""The tables of a site file that say where samples come from."""

from __future__ import annotations

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from daswatch.io.read_options import ReadOptions
from daswatch.site.tables import Crs, Metres, Positive, SitePath, Table, check_read_option, checked_address


class Source(Table):
    folder: SitePath | None = None
    optodas: str | None = None
    replay: SitePath | None = None
    files: str = "*"
    check_clock: Annotated[bool, Field(strict=True)] = True
    speed: Annotated[float, Field(strict=True, gt=0)] = 1.0
    silence_s: Positive | None = None
    rate_hz: Positive | None = None
    spacing_m: Positive | None = None
    first_channel_m: Metres | None = None
    key: str | None = None
    axes: str | None = None
    start: datetime | None = None
    name_time: str | None = None
    timezone: str | None = None

    @field_validator("optodas")
    @classmethod
    def _a_socket(cls, text: str) -> str:
        if not checked_address(text, ["tcp"]).port:
            raise ValueError("needs a port, as in tcp://127.0.0.1:3333")
        return text

    @field_validator("rate_hz", "spacing_m", "axes", "name_time", "timezone")
    @classmethod
    def _a_read_option(cls, value: Any, info: ValidationInfo) -> Any:
        check_read_option(str(info.field_name), value)
        return value

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self._one_of(("folder", "optodas", "replay")) != "replay" and "speed" in self.model_fields_set:
            raise ValueError("speed is only for replay")
        if self.folder is None and "files" in self.model_fields_set:
            raise ValueError("files is only for a folder")
        return self

    @property
    def read_options(self) -> dict[str, Any]:
        """The fields of `ReadOptions` that are given."""
        return self.model_dump(include=set(ReadOptions.flags()), exclude_none=True)

    @property
    def path(self) -> Path | None:
        return self.folder or self.replay

    def shares_files_with(self, other: Source) -> bool:
        if self.folder is None or other.folder is None or (self.files, self.key) != (other.files, other.key):
            return self == other
        ours = self.folder.resolve()
        theirs = other.folder.resolve()
        return ours.is_relative_to(theirs) or theirs.is_relative_to(ours)


class Fibre(Table):
    """`from_m` and `to_m` bound what must be watched; by default it is all that has ever been heard."""

    name: Annotated[str, Field(min_length=1)] | None  # None for the one fibre of a site that lists none
    source: Source | None = None
    route: SitePath | None = None
    route_crs: Crs | None = None
    route_spacing_m: Positive | None = None
    from_m: Metres | None = None
    to_m: Metres | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        self._check_order("from_m", "to_m")
        return self

"""Planned works and shelved spots that operators add to a running site, beside those of its file."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from daswatch.errors import SiteError, UsageError
from daswatch.site.file import Site, described
from daswatch.site.posts import parts_in_metres
from daswatch.site.stretches import Classes, Time, Works
from daswatch.site.tables import Metres, Table

PLACE_KEYS = {"fibre", "from_m", "to_m", "from_kp", "to_kp"}


class WorksRequest(Table):
    """What an operator asks for. The place is in metres of a fibre or in kilometre posts."""

    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=500)]
    classes: Annotated[Classes, Field(min_length=1)]
    fibre: str | None = None
    from_m: Metres | None = None
    to_m: Metres | None = None
    from_kp: Metres | None = None
    to_kp: Metres | None = None
    start: Time | None = None  # by default, now
    end: Time
    shelved: bool = False  # it is a spot that chatters, and no work is planned there


class AddedWorks(BaseModel):
    """A request that was granted. If someone ended it early, `end` is when they did."""

    model_config = ConfigDict(frozen=True)

    id: str
    reason: str
    classes: list[str]
    fibre: str | None
    from_m: float | None
    to_m: float | None
    from_kp: float | None
    to_kp: float | None
    start: datetime
    end: datetime
    shelved: bool
    by: str
    added: datetime
    ended_by: str | None = None

    def placed_on(self, site: Site, classes: Collection[str]) -> list[Works]:
        """Once for each time that a fibre passes it. Raises `UsageError` if the site or its model has no such thing."""
        if strange := [name for name in self.classes if name not in classes]:
            raise UsageError(f"classes: {strange[0]!r} cannot be silenced; the classes are {', '.join(classes)}")
        given = self.model_dump(include={*PLACE_KEYS, "classes", "start", "end"}, exclude_none=True)
        try:
            works = Works(name=self.reason, **given).known_as("works")
            site.check_fibre_of(works, "fibre")
            works._is_shelved = self.shelved
            return list(parts_in_metres(site, works))
        except ValidationError as error:
            raise UsageError("; ".join(map(described, error.errors()))) from None
        except SiteError as error:
            raise UsageError(str(error).removeprefix(f"{site.path}: ")) from None
        except ValueError as error:
            raise UsageError(str(error)) from None


def with_works(site: Site, added: Iterable[AddedWorks], classes: Collection[str]) -> Site:
    """Works whose fibre, posts or classes have since gone from the site silence nothing."""
    works = list(site.works)
    for one in added:
        with suppress(UsageError):
            works += one.placed_on(site, classes) if one.end > one.start else []
    return site.model_copy(update={"works": works})

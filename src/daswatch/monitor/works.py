"""Adding and ending planned works and shelved spots while the monitor runs."""

from __future__ import annotations

import secrets
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from daswatch.errors import StoreError, UsageError
from daswatch.site.added_works import PLACE_KEYS, AddedWorks, WorksRequest
from daswatch.site.review import LONGEST_WORKS
from daswatch.site.summary import listed
from daswatch.types import iso

if TYPE_CHECKING:
    from daswatch.monitor.service import Monitor

KEPT_FOR = timedelta(days=30)  # after their end, for a backlog of files from that time
CLOCK_SLACK = timedelta(minutes=1)  # any more is a `clock` fault
MOST_AT_ONCE = 1000


class WorksRegister:
    """`added` has those that may still matter, by id. Any thread may call the methods."""

    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self.service = monitor.service
        self.added: dict[str, AddedWorks] = {}

    def read_the_store(self) -> None:
        stored: list[AddedWorks] = self.service.read(self.service.store.works, [])
        oldest = datetime.now(UTC) - KEPT_FOR
        self.added = {one.id: one for one in stored if max(one.end, one.added) > oldest} | self.added

    @property
    def now(self) -> datetime | None:
        """The machine's time; or the data's, once there is any, on a site whose data is not meant to be live."""
        fibres = self.monitor.fibres
        if any(fibre.is_live for fibre in fibres):
            return datetime.now(UTC)
        return min(filter(None, (fibre.data_time for fibre in fibres)), default=None)

    @property
    def current(self) -> list[AddedWorks]:
        """Those that have not ended, the earliest first."""
        now = self.now
        left = [one for one in self.added.values() if not one.ended_by and (now is None or one.end > now)]
        return sorted(left, key=lambda one: one.start)

    def add(self, request: WorksRequest, who: str) -> AddedWorks:
        with self.service.lock:
            site = self.monitor.site
            added = datetime.now(UTC)
            now = self.now
            given = request.model_dump(exclude={"start", "end"})
            try:
                start = self._in_utc("start", request.start) if request.start else now or added
                works = AddedWorks(
                    **given,
                    id=secrets.token_hex(8),
                    start=start,
                    end=self._in_utc("end", request.end),
                    by=who,
                    added=added,
                )
            except OverflowError:
                raise UsageError("start and end must be times of our age") from None
            if works.end <= max(works.start, now or works.start):
                raise UsageError(f"end: must be after the start, and after now, which is {iso(now or added)}")
            if works.end - works.start > LONGEST_WORKS:
                raise UsageError(f"end: works may last for at most {LONGEST_WORKS.days} days")
            if len(self.current) >= MOST_AT_ONCE:
                raise UsageError(f"a site may have at most {MOST_AT_ONCE:,} works and shelved spots at once")
            works.placed_on(site, self.monitor.model.names)
            self._keep(works, who, "added")
        self.service.save(may_salvage=False)
        return works

    def end(self, id: str, who: str) -> bool:
        """False if there are no such works. Those that have ended already stay as they are."""
        with self.service.lock:
            if (works := self.added.get(id)) is None:
                return False
            if works in self.current:
                end = max(works.start, min(works.end, self._heard_until() or works.start))
                self._keep(works.model_copy(update={"end": end, "ended_by": who}), who, "ended")
        if not self.service.save(may_salvage=False):
            raise StoreError(
                f"they have ended, but would be back after a restart until this is mended: {self.service.trouble}"
            )
        return True

    def _heard_until(self) -> datetime | None:
        """Works that end here silence nothing that is heard from now on, even if the data's clock is slow."""
        fibres = self.monitor.fibres
        heard = max(filter(None, (fibre.data_time for fibre in fibres)), default=None)
        if not any(fibre.is_live for fibre in fibres):
            return heard
        now = datetime.now(UTC)
        return min(now, max(heard or now, now - CLOCK_SLACK))

    def _in_utc(self, key: str, time: datetime) -> datetime:
        if time.tzinfo is None and self.monitor.site.timezone is None:
            raise UsageError(f"{key}: needs a Z or an offset, since the site file has no timezone")
        return self.monitor.site.instant(time).astimezone(UTC)

    def _keep(self, works: AddedWorks, who: str, verb: str) -> None:
        self.added = self.added | {works.id: works}
        self.service.pending.works[works.id] = works
        told = works.model_dump(
            mode="json", include={*PLACE_KEYS, "reason", "classes", "start", "end"}, exclude_none=True
        )
        kind = "shelved spot" if works.shelved else "planned works"
        self.monitor.changes.add(who, "works", f"{verb} {kind} {works.id}: {listed(told)}")
        self.monitor.apply_rules()

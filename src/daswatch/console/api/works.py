"""Planned works and shelved spots, and the log of changes."""

from datetime import datetime

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel

from daswatch.console.api.common import Who
from daswatch.monitor.service import Monitor
from daswatch.site.added_works import AddedWorks, WorksRequest
from daswatch.store.store import Filter


class LoggedChange(BaseModel):
    time: datetime
    who: str
    subject: str
    what: str


def routes(monitor: Monitor) -> APIRouter:
    router = APIRouter()

    @router.get("/works")
    def works() -> list[AddedWorks]:
        """Those that operators have added, and that have not ended. `/api/site` has those of the site file."""
        return monitor.works.current

    @router.post("/works", status_code=201)
    def add(request: WorksRequest, user: Who) -> AddedWorks:
        """Silence some classes in a place until `end`. Faults and other classes still alarm there."""
        return monitor.works.add(request, user.name)

    @router.delete("/works/{id}", status_code=204)
    def end(id: str, user: Who) -> None:
        """End them now. Work that is still going on there alarms."""
        if not monitor.works.end(id, user.name):
            raise HTTPException(404, "there are no such works; those of the site file are ended by editing it")

    @router.get("/changes")
    def changes(since: str = "", until: str = "") -> list[LoggedChange]:
        """Every change of settings, works, users and model, oldest first."""
        wanted = Filter.parse(monitor.site.timezone, since, until)
        monitor.service.save(may_salvage=False)
        return [LoggedChange(**row) for row in monitor.store.changes(wanted)]

    return router

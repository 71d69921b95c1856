"""The site as it is now."""

import time
from collections.abc import Iterator
from functools import lru_cache
from typing import Annotated

from fastapi import APIRouter, Depends, Response
from pydantic import BaseModel

from daswatch.alarms.alarm import Alarm
from daswatch.alarms.life_cycle import Response as Answered
from daswatch.console.api.common import Seconds, View
from daswatch.console.api.rows import AlarmRow, LiveEvent
from daswatch.console.pixels import as_response, live_pixels
from daswatch.datasets.tables import as_row
from daswatch.features.grid import ROW_S
from daswatch.monitor.line import Stretch
from daswatch.monitor.overview import Health, Overview, overview_of
from daswatch.monitor.service import Monitor
from daswatch.types import iso

MOST_ALARMS = 100
SHARED_S = 0.3  # viewers who ask within this time get the same answer, unless an alarm has changed


class Extent(BaseModel):
    fibre: str | None
    from_m: float
    to_m: float
    spacing_m: float


class FibreLine(BaseModel):
    fibre: str | None
    stretches: list[Stretch]


class WorksInForce(BaseModel):
    title: str
    classes: list[str]
    end: str
    fibre: str | None
    from_m: float
    to_m: float


class Live(BaseModel):
    """`edition` goes up when `/api/site` may have changed, and `changes` with each revision of any alarm.

    `now` is how far the data has got, and `works_now` is the time by which works begin and end.
    """

    now: str | None
    works_now: str | None
    edition: int
    changes: int
    health: Health
    fibre: list[Extent]
    line: list[FibreLine]
    silenced: list[WorksInForce]
    alarms: list[AlarmRow]
    events: list[LiveEvent]


def routes(monitor: Monitor) -> APIRouter:
    router = APIRouter()

    @lru_cache(1)
    def shared(number: int, moment: int) -> str:
        # Those that have been answered and still need attention are going on, so the overview has them.
        stored: list[Alarm] = monitor.service.read(lambda: monitor.store.waiting(MOST_ALARMS, only_unanswered=True), [])
        return _live(overview_of(monitor), stored).model_dump_json(by_alias=True)

    @router.get("/live", response_model=Live)
    def live() -> Response:
        """Health, what is watched, the alarms that need an operator, and the latest events that could alarm."""
        body = shared(monitor.service.count + monitor.edition, time.monotonic() // SHARED_S)
        return Response(body, media_type="application/json")

    @router.get("/waterfall")
    def waterfall(view: Annotated[View, Depends()], since_s: Seconds = 0, fibre: str = "") -> Response:
        """The newest lines of a fibre, by default the first; or only those after an earlier answer's `X-End`."""
        recents = (monitor.fibre(fibre) if fibre else monitor.fibres[0]).shown
        stop = max((recent.row or 0 for recent in recents), default=0)
        pixels = live_pixels(recents, view.rows(stop, round(since_s / ROW_S)), view.span_m, view.pixels)
        return as_response(pixels, stop // view.step * view.step * ROW_S, view.step * ROW_S)

    return router


def _live(overview: Overview, stored: list[Alarm]) -> Live:
    fibres = overview.fibres
    now = max(filter(None, (fibre.now for fibre in fibres)), default=None)
    return Live(
        now=iso(now) if now else None,
        works_now=iso(overview.works_now) if overview.works_now else None,
        edition=overview.edition,
        changes=overview.changes,
        health=overview.health,
        fibre=[
            Extent(fibre=fibre.name, from_m=one.first_channel_m, to_m=one.last_channel_m, spacing_m=one.spacing_m)
            for fibre in fibres
            for one in fibre.layouts
        ],
        line=[FibreLine(fibre=fibre.name, stretches=fibre.line(overview.works_now)) for fibre in fibres],
        silenced=list(_works_in_force(overview)),
        alarms=[AlarmRow(**alarm.as_json()) for alarm in _waiting([*stored, *overview.alarms])],
        events=[LiveEvent(**as_row(event), fibre=fibre.name) for fibre in fibres for event in fibre.events],
    )


def _waiting(alarms: list[Alarm]) -> list[Alarm]:
    """Those that nobody has answered come first, so that none is ever hidden under those that someone has."""
    latest = {alarm.id: alarm for alarm in alarms}
    waiting = [alarm for alarm in latest.values() if alarm.life.needs_attention]
    waiting.sort(key=lambda alarm: (alarm.life.response is Answered.NONE, alarm.rank), reverse=True)
    return waiting[:MOST_ALARMS]


def _works_in_force(overview: Overview) -> Iterator[WorksInForce]:
    """Whether they come from the site file or from an operator."""
    now = overview.works_now
    for fibre in overview.fibres:
        site = fibre.rules.site
        for works in fibre.rules.works:
            if now and site.instant(works.start) <= now < site.instant(works.end):
                yield WorksInForce(
                    title=works.title,
                    classes=list(works.classes),
                    end=iso(site.instant(works.end)),
                    fibre=fibre.name,
                    from_m=works.from_m,
                    to_m=works.to_m,
                )

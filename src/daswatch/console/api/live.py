"""The site as it is set up, and as it is now."""

import json
import time
from functools import lru_cache
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Depends, Response

from daswatch.alarms.alarm import Alarm
from daswatch.console.api.common import Seconds, View, Who
from daswatch.console.health import health
from daswatch.console.pixels import as_response, live_pixels
from daswatch.datasets.tables import as_row
from daswatch.features.grid import ROW_S
from daswatch.monitor.fibre import MonitoredFibre
from daswatch.monitor.service import Monitor
from daswatch.reports.page import band_legend, class_colours
from daswatch.site.route import Route
from daswatch.types import FAULT_CLASSES, Json, Layout, iso

MOST_ALARMS = 100
SHARED_S = 0.3  # viewers who ask within this time get the same answer, unless an alarm has changed


def routes(monitor: Monitor) -> APIRouter:
    router = APIRouter()

    @router.get("/site")
    def site(user: Who) -> Json:
        """Fibres, zones, classes, and who is signed in. `route` is that of the first fibre."""
        settings = monitor.site
        stretch = {"name", "fibre", "from_m", "to_m"}
        fibres = [{"name": rules.fibre.name, "route": _points(rules.route)} for rules in monitor.rules]
        return {
            "name": settings.name,
            "timezone": settings.timezone or "UTC",
            "user": vars(user),
            "fibres": fibres,
            "zones": [zone.model_dump(include=stretch | {"severity", "alarm_on", "mute"}) for zone in settings.zones],
            "ignore": [one.model_dump(include=stretch) for one in settings.ignore],
            "works": [one.model_dump(include=stretch | {"classes", "start", "end"}) for one in settings.works],
            "classes": class_colours(monitor.model.names),
            "faults": FAULT_CLASSES,
            "bands": band_legend(monitor.model.features),
            "route": fibres[0]["route"],
            "tiles": settings.console and settings.console.tiles,
            "tiles_credit": settings.console and settings.console.tiles_credit,
        }

    @lru_cache(1)
    def snapshot(number: int, moment: int) -> bytes:
        stored: list[Alarm] = monitor.service.read(lambda: monitor.store.waiting(MOST_ALARMS), [])
        alarms = {alarm.id: alarm for alarm in [*stored, *monitor.service.alarms]}
        waiting = [alarm for alarm in alarms.values() if alarm.life.needs_attention]
        waiting.sort(key=lambda alarm: alarm.rank, reverse=True)
        now = max(filter(None, (fibre.now for fibre in monitor.fibres)), default=None)
        return json.dumps(
            {
                "now": now and iso(now),
                "fibre": [_extent(fibre, recent.layout) for fibre in monitor.fibres for recent in fibre.shown],
                "health": health(monitor),
                "alarms": [alarm.as_json() for alarm in waiting[:MOST_ALARMS]],
                "edition": monitor.edition,
                "silenced": _silenced(monitor),
                "events": [row for fibre in monitor.fibres for row in _events(fibre)],
            }
        ).encode()

    @router.get("/live")
    def live() -> Response:
        """Health, the alarms that need an operator, worst first, and the latest events that could alarm."""
        return Response(
            snapshot(monitor.service.count + monitor.edition, time.monotonic() // SHARED_S),
            media_type="application/json",
        )

    @router.get("/waterfall")
    def waterfall(view: Annotated[View, Depends()], since_s: Seconds = 0, fibre: str = "") -> Response:
        """The newest lines of a fibre, by default the first; or only those after an earlier answer's `X-End`."""
        recents = (monitor.fibre(fibre) if fibre else monitor.fibres[0]).shown
        stop = max((recent.row or 0 for recent in recents), default=0)
        pixels = live_pixels(recents, view.rows(stop, round(since_s / ROW_S)), view.span_m, view.pixels)
        return as_response(pixels, stop // view.step * view.step * ROW_S, view.step * ROW_S)

    return router


def _silenced(monitor: Monitor) -> list[Json]:
    """The works that are in force, whether they come from the site file or from an operator."""
    now = monitor.works.now
    in_force = []
    for rules in monitor.rules:
        for works in rules.works:
            start, end = (rules.site.instant(time) for time in (works.start, works.end))
            if now and start <= now < end:
                place = {"fibre": rules.fibre.name, "from_m": works.from_m, "to_m": works.to_m}
                in_force.append({"title": works.title, "classes": works.classes, "end": iso(end), **place})
    return in_force


def _points(route: Route | None) -> list[list[float]] | None:
    return np.column_stack([route.distances_m, route.latitudes, route.longitudes]).round(7).tolist() if route else None


def _extent(fibre: MonitoredFibre, layout: Layout) -> Json:
    ends = {"from_m": layout.first_channel_m, "to_m": layout.last_channel_m}
    return {"fibre": fibre.name, **ends, "spacing_m": layout.spacing_m}


def _events(fibre: MonitoredFibre) -> list[Json]:
    with fibre.lock:
        events = [*fibre.finished, *fibre.account.active]
    return [as_row(event) | {"fibre": fibre.name} for event in events if event.label in fibre.watcher.rules.watched]

"""The site as it is set up, and as it is now."""

import json
import time
from functools import lru_cache
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Depends, Response

from daswatch.alarms.store import Json
from daswatch.console.api.common import Seconds, View, Who
from daswatch.console.health import health
from daswatch.console.pixels import as_response, live_pixels
from daswatch.datasets.tables import as_row
from daswatch.features.grid import ROW_S
from daswatch.monitor.service import Monitor
from daswatch.reports.page import band_legend, class_colours
from daswatch.types import FAULT_CLASSES, iso

MOST_ALARMS = 100
SHARED_S = 0.3  # viewers who ask within this time get the same answer, unless an alarm has changed


def routes(monitor: Monitor) -> APIRouter:
    router = APIRouter()

    @router.get("/site")
    def site(user: Who) -> Json:
        """Zones, route, classes, and who is signed in."""
        settings, model, route = monitor.site, monitor.lanes.model, monitor.rules.route
        stretch = {"name", "from_m", "to_m"}
        return {
            "name": settings.name,
            "timezone": settings.timezone or "UTC",
            "user": vars(user),
            "zones": [zone.model_dump(include=stretch | {"severity", "alarm_on"}) for zone in settings.zones],
            "ignore": [one.model_dump(include=stretch) for one in settings.ignore],
            "classes": class_colours(model.names),
            "faults": FAULT_CLASSES,
            "bands": band_legend(model.features),
            "route": route
            and np.column_stack([route.distances_m, route.latitudes, route.longitudes]).round(7).tolist(),
            "tiles": settings.console and settings.console.tiles,
            "tiles_credit": settings.console and settings.console.tiles_credit,
        }

    @lru_cache(1)
    def snapshot(number: int, moment: int) -> bytes:
        lanes, desk = monitor.lanes, monitor.desk
        layouts = [one.lane.layout for one in lanes.shown]
        alarms = {alarm.id: alarm for alarm in monitor.store.waiting(MOST_ALARMS)} | desk.book.alarms
        waiting = sorted(
            (one for one in alarms.values() if one.needs_attention), key=lambda one: one.rank, reverse=True
        )
        events = [*lanes.finished.copy(), *(event for one in lanes.live for event in one.lane.active)]
        now = lanes.now
        return json.dumps(
            {
                "now": now and iso(now),
                "fibre": [
                    {"from_m": one.first_channel_m, "to_m": one.last_channel_m, "spacing_m": one.spacing_m}
                    for one in layouts
                ],
                "health": health(monitor),
                "alarms": [alarm.as_json() for alarm in waiting[:MOST_ALARMS]],
                "events": [as_row(event) for event in events if event.label in desk.book.rules.watched],
            }
        ).encode()

    @router.get("/live")
    def live() -> Response:
        """Health, the alarms that need an operator, worst first, and the latest events that could alarm."""
        return Response(snapshot(monitor.desk.sendable, time.monotonic() // SHARED_S), media_type="application/json")

    @router.get("/waterfall")
    def waterfall(view: Annotated[View, Depends()], since_s: Seconds = 0) -> Response:
        """The newest lines, or only those after an earlier answer's `X-End`."""
        lanes = monitor.lanes.shown
        stop = max((one.recent.row or 0 for one in lanes), default=0)
        pixels = live_pixels(lanes, view.rows(stop, round(since_s / ROW_S)), view.span_m, view.pixels)
        return as_response(pixels, stop // view.step * view.step * ROW_S, view.step * ROW_S)

    return router

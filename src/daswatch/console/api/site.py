"""The site as it is set up."""

from datetime import datetime

import numpy as np
from fastapi import APIRouter
from pydantic import BaseModel

from daswatch.console.access import User
from daswatch.console.api.common import Who
from daswatch.monitor.service import Monitor
from daswatch.reports.page import band_legend, class_colours
from daswatch.site.rules import Rules
from daswatch.types import FAULT_CLASSES, Severity

Pins = list[tuple[float, float, float]]  # metres of fibre, latitude and longitude


class FibrePlan(BaseModel):
    """`posts` has the kilometre post of each pin of the route."""

    name: str | None
    route: Pins | None
    posts: list[float] | None


class StretchPlan(BaseModel, from_attributes=True):
    name: str
    fibre: str | None
    from_m: float
    to_m: float


class ZonePlan(StretchPlan):
    severity: Severity
    alarm_on: list[str] | None
    mute: list[str]


class WorksPlan(StretchPlan):
    classes: list[str]
    start: datetime
    end: datetime


class SitePlan(BaseModel):
    """`classes` has the colour of each, `bands` the colour and the name of each, and `route` is the first fibre's."""

    name: str
    timezone: str
    user: User
    fibres: list[FibrePlan]
    zones: list[ZonePlan]
    ignore: list[StretchPlan]
    works: list[WorksPlan]
    classes: dict[str, str]
    faults: list[str]
    bands: list[tuple[str, str]]
    route: Pins | None
    tiles: str | None
    tiles_credit: str | None


def routes(monitor: Monitor) -> APIRouter:
    router = APIRouter()

    @router.get("/site")
    def site(user: Who) -> SitePlan:
        """Fibres, zones, classes, and who is signed in."""
        settings = monitor.site
        console = settings.console
        fibres = [_plan_of(rules) for rules in monitor.rules]
        return SitePlan(
            name=settings.name,
            timezone=settings.timezone or "UTC",
            user=user,
            fibres=fibres,
            zones=[ZonePlan.model_validate(zone) for zone in settings.zones],
            ignore=[StretchPlan.model_validate(stretch) for stretch in settings.ignore],
            works=[WorksPlan.model_validate(works) for works in settings.works],
            classes=class_colours(monitor.model.names),
            faults=list(FAULT_CLASSES),
            bands=band_legend(monitor.model.features),
            route=fibres[0].route,
            tiles=console.tiles if console else None,
            tiles_credit=console.tiles_credit if console else None,
        )

    return router


def _plan_of(rules: Rules) -> FibrePlan:
    if (route := rules.route) is None:
        return FibrePlan(name=rules.fibre.name, route=None, posts=None)
    pins = np.column_stack([route.distances_m, route.latitudes, route.longitudes]).round(7).tolist()
    posts = None if route.kps is None else route.kps.round(4).tolist()
    return FibrePlan(name=rules.fibre.name, route=pins, posts=posts)

"""The ledger of cover as it now stands, and accepting a fibre as it now is."""

from fastapi import APIRouter
from pydantic import BaseModel

from daswatch.console.api.common import Who
from daswatch.monitor import acceptance
from daswatch.monitor.overview import FibreOverview, overview_of
from daswatch.monitor.service import Monitor


class Stretch(BaseModel):
    """`state` has held from `from_m` to `to_m` between two of the data's times.

    Where it is not examined, `watched_from` names any other fibre that still watches its ground.
    """

    state: str
    from_m: float
    to_m: float
    since: str
    until: str
    detail: str
    watched_from: str | None
    from_kp: float | None
    to_kp: float | None


class FibreCover(BaseModel):
    """With no stretches, nothing has been heard of the fibre since the monitor started."""

    name: str | None
    stretches: list[Stretch]


class Cover(BaseModel):
    fibres: list[FibreCover]


class Acceptance(BaseModel):
    fibre: str | None = None


def _stretches(fibre: FibreOverview) -> list[Stretch]:
    route = fibre.rules.route
    stretches = []
    for entry in fibre.entries:
        from_kp, to_kp = (route.kp_at(end_m) if route else None for end_m in entry.span)
        stretches.append(Stretch(**entry.as_json(), from_kp=from_kp, to_kp=to_kp))
    return stretches


def routes(monitor: Monitor) -> APIRouter:
    router = APIRouter()

    @router.get("/cover")
    def cover() -> Cover:
        """Which metres of each fibre are being examined, and why the others are not."""
        fibres = overview_of(monitor).fibres
        return Cover(fibres=[FibreCover(name=fibre.name, stretches=_stretches(fibre)) for fibre in fibres])

    @router.post("/cover/accept", status_code=202)
    def accept(given: Acceptance, user: Who) -> None:
        """Take a fibre as it now is. Whatever is lost of it is then no longer a fault."""
        acceptance.request(monitor.site, monitor.site.fibre(given.fibre), user.name)

    return router

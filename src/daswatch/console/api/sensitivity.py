"""The live map of what each stretch of fibre can hear."""

from collections.abc import Iterator, Sequence

import numpy as np
from fastapi import APIRouter
from pydantic import BaseModel

from daswatch.cover.hearing import REFERENCE_DB, chance_of
from daswatch.evaluation.overlay import SPEEDS_M_S
from daswatch.monitor.fibre import MonitoredFibre
from daswatch.monitor.line import Stretch
from daswatch.monitor.overview import HearingOverview, hearing_of, overview_of
from daswatch.monitor.service import Monitor


class HeardStretch(BaseModel):
    """`chance` is of an alarm for the reference threat, and `weakest_db` the strength at which half are found.

    Both are null where nothing is known, as beyond a cut. `accepted` says that a person has accepted it as deaf.
    """

    from_m: float
    to_m: float
    chance: float | None
    weakest_db: float | None
    deaf: bool
    accepted: bool


class SpotTestCounts(BaseModel):
    """Each test is as strong as the map says is found half the time, so about half are found if it is right."""

    made: int
    found: int
    correction_db: float


class FibreSensitivity(BaseModel):
    """It has no stretches during its first three minutes, or while no samples come."""

    name: str | None
    spot_tests: SpotTestCounts
    stretches: list[HeardStretch]


class Sensitivity(BaseModel):
    reference_db: float
    fibres: list[FibreSensitivity]


def routes(monitor: Monitor) -> APIRouter:
    router = APIRouter()

    @router.get("/sensitivity")
    def sensitivity() -> Sensitivity:
        """From the noise of the last three minutes, corrected by spot tests. It cannot see poor coupling."""
        overview = overview_of(monitor)
        lines = {fibre.name: fibre.line(overview.works_now) for fibre in overview.fibres}
        fibres = [_of_fibre(fibre, lines.get(fibre.name, [])) for fibre in monitor.fibres]
        return Sensitivity(reference_db=REFERENCE_DB, fibres=fibres)

    return router


def _of_fibre(fibre: MonitoredFibre, line: Sequence[Stretch]) -> FibreSensitivity:
    tests = SpotTestCounts(**fibre.spot_tests.as_json())
    stretches = [one for hearing in hearing_of(fibre) for one in _stretches(hearing, tests.correction_db, line)]
    return FibreSensitivity(name=fibre.name, spot_tests=tests, stretches=stretches)


def _stretches(hearing: HearingOverview, correction_db: float, line: Sequence[Stretch]) -> Iterator[HeardStretch]:
    weakest_db = hearing.weakest_db.astype(float) + correction_db
    chances = chance_of(REFERENCE_DB, weakest_db)
    middles_m = (hearing.edges_m[:-1] + hearing.edges_m[1:]) / 2
    for stretch in line:
        own = (stretch.from_m <= middles_m) & (middles_m < stretch.to_m)
        chances[own] *= np.mean([name not in stretch.silent for name in SPEEDS_M_S])
        if stretch.state == "blind":
            weakest_db[own] = np.nan
    for k, is_known in enumerate(np.isfinite(weakest_db)):
        yield HeardStretch(
            from_m=hearing.edges_m[k],
            to_m=hearing.edges_m[k + 1],
            chance=round(chances[k], 2) if is_known else None,
            weakest_db=round(weakest_db[k], 1) if is_known else None,
            deaf=bool(hearing.deaf[k]),
            accepted=bool(hearing.accepted[k]),
        )

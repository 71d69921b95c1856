"""A simulated site with two fibres, for `daswatch demo --live`."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

import numpy as np

from daswatch.batch.simulate import write_scene
from daswatch.cover.probe import TICK_S
from daswatch.errors import OutputError
from daswatch.files import replacing
from daswatch.io.ticks import in_ticks
from daswatch.monitor.service import Monitor
from daswatch.simulation.scene import Cut, Scene
from daswatch.simulation.site import Site
from daswatch.simulation.threats import Threat, plan_threats
from daswatch.simulation.trials import approach
from daswatch.site.file import load_site
from daswatch.sources.source import Delivery, LiveSource
from daswatch.types import Block, Layout

SEED = 1_000_001
SCENE_S = 300
HEAD_START_S = 60
HUT_KP = 12.0  # one fibre runs each way from it
PIN_EVERY_M = 40
DEGREE_M = 111_300
SITE_FILE = """# Made by daswatch demo --live, which plays simulated fibres in place of their sources.
name = "Demo pipeline"
store = "demo.db"

fibres = [{{name = "east", route = "route.csv"}}, {{name = "west", route = "route.csv"}}]

zones = [
  {{name = "Valve yard", from_kp = 12.45, to_kp = 12.8, severity = "critical"}},
  {{name = "Footpath", from_kp = 13.3, to_kp = 13.75, severity = "low"}},
  {{name = "River crossing", from_kp = 11.3, to_kp = 11.6, severity = "high"}},
]

[console]
port = {port}
recordings = "recording/east"
"""


@dataclass(frozen=True)
class DemoFibre:
    """`way` is 1 if the posts go up along it. `opening` and `cuts` are staged in its first scene."""

    name: str
    way: int
    site: Site
    opening: Sequence[Threat]
    cuts: Sequence[Cut] = ()


def _fibres() -> list[DemoFibre]:
    east = Site.draw(SEED, Layout(250, 4, 500), headway_s=35)
    on_the_east = [
        Threat("digging", 25, 130, 620, 19),
        Threat("footsteps", 38, 110, 1480, 18, speed_m_s=1.4),
        Threat("hammering", 170, 230, 1050, 19),
    ]
    west = Site.draw(SEED + 1, Layout(250, 4, 300)).bare()
    return [
        DemoFibre("east", 1, east, on_the_east),
        DemoFibre("west", -1, west, approach(start_s=30, place_m=540), [Cut(540, 165)]),
    ]


class Endless(LiveSource):
    """One scene after another, with the first minute already past. A cut is mended when its scene ends."""

    def __init__(self, fibre: DemoFibre, start: datetime, stop: threading.Event) -> None:
        super().__init__("a simulated interrogator", stop)
        self.fibre = fibre
        self.blocks = self._blocks(start)

    def read(self, wait_s: float) -> Delivery | None:
        block = next(self.blocks, None)
        return Delivery.of(block) if block else None

    def patience_s(self) -> float:
        return math.inf

    def _blocks(self, start: datetime) -> Iterator[Block]:
        """By the machine's clock, so that the time which starting up takes is made good."""
        for tick in in_ticks(self._scenes(start), TICK_S):
            if self.stop.wait(max(0, (tick.end - datetime.now(UTC)).total_seconds())):
                return
            yield tick

    def _scenes(self, start: datetime) -> Iterator[Block]:
        fibre = self.fibre
        site = fibre.site
        has_traffic = not fibre.cuts  # the excavator's distance is best seen on quiet ground
        yield from Scene(site, 0, SCENE_S, fibre.opening, has_traffic, False, start, cuts=fibre.cuts).blocks()
        for k in count(1):
            staged = plan_threats(np.random.default_rng([k, site.layout.channels]), site.layout, SCENE_S, 2, (14, 24))
            yield from Scene(
                site, k, SCENE_S, staged, has_traffic, False, start + k * timedelta(seconds=SCENE_S)
            ).blocks()


def demo_monitor(folder: Path, port: int) -> Monitor:
    path = folder / "site.toml"
    if path.exists() and not path.read_text(encoding="utf-8").startswith(SITE_FILE[:30]):
        raise OutputError(f"{path}: is not the demo's own; choose another folder")
    with replacing(path, parents=True) as draft:
        draft.write_text(SITE_FILE.format(port=port), encoding="utf-8")
    fibres = _fibres()
    pins = [line for fibre in fibres for line in _pins(fibre)]
    (folder / "route.csv").write_text("\n".join(["fibre,distance_m,latitude,longitude,kp", *pins]))
    if not (recording := folder / "recording" / "east").exists():
        east = fibres[0].site
        staged = plan_threats(np.random.default_rng(SEED), east.layout, 120, 8, (6, 18))
        write_scene(Scene(east, SEED, 120, staged, weather=False), recording)
    site = load_site(path)
    for fibre in site.fibres:
        site.file_of(fibre, "state").unlink(missing_ok=True)  # the head start may reach back into the last run
    start = datetime.now(UTC).replace(microsecond=0) - timedelta(seconds=HEAD_START_S)
    stop = threading.Event()
    return Monitor(site, {fibre.name: Endless(fibre, start, stop) for fibre in fibres})


def _pins(fibre: DemoFibre) -> Iterator[str]:
    """A line that winds away from the hut."""
    along_m = np.arange(0, fibre.site.layout.length_m + PIN_EVERY_M, PIN_EVERY_M)
    from_hut_m = fibre.way * along_m
    heading = 0.45 + 0.55 * np.sin(from_hut_m[1:] / 330) + 0.25 * np.sin(from_hut_m[1:] / 95)
    east, north = (
        np.cumulative_sum(fibre.way * PIN_EVERY_M * side(heading), include_initial=True) for side in (np.cos, np.sin)
    )
    latitudes = 56 + north / DEGREE_M
    longitudes = 9.1 + east / DEGREE_M / np.cos(np.radians(56))
    for place_m, latitude, longitude, kp in zip(
        along_m, latitudes, longitudes, HUT_KP + from_hut_m / 1000, strict=True
    ):
        yield f"{fibre.name},{place_m:g},{latitude:.6f},{longitude:.6f},{kp:.3f}"

"""Scenes that each put one question to a model. Each is a new site, where as a rule nothing else comes or goes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from daswatch.simulation.activities import ACTIVITIES
from daswatch.simulation.nuisances import Hum, gate
from daswatch.simulation.scene import Scene
from daswatch.simulation.shapes import log_uniform
from daswatch.simulation.site import Site
from daswatch.simulation.threats import Threat
from daswatch.simulation.traffic import lone_vehicle
from daswatch.simulation.trains import Railway
from daswatch.types import Layout

LENGTH_M = 400.0
MIDDLE_M = LENGTH_M / 2
SHORT_M = 240.0  # room for one snippet
START_S = 14.0  # once the detector has its background


def _bare_site(seed: int, least_rate_hz: float = 0) -> tuple[Site, Generator]:
    rng = np.random.default_rng([seed, 10])
    rate_hz = float(rng.choice([200, 250, 500]))
    spacing_m = log_uniform(rng, 2.5, 10)
    layout = Layout(1000 if least_rate_hz else rate_hz, spacing_m, int(LENGTH_M / spacing_m))
    return Site.draw(seed, layout, headway_s=40).bare(), rng


def one_threat(
    seed: int, activity: str, strength_db: tuple[float, float] = (15, 22), lasting_s: float | None = None
) -> Scene:
    """Its strength counts from all that is usually heard there."""
    kind = ACTIVITIES[activity]
    site, rng = _bare_site(seed, kind.least_rate_hz)
    lasting_s = lasting_s or rng.uniform(*kind.lasting_s)
    speed_m_s = kind.draw_speed(rng)
    place_m = MIDDLE_M - speed_m_s * lasting_s / 2
    threat = Threat(kind.label, START_S, START_S + lasting_s, place_m, rng.uniform(*strength_db), speed_m_s, activity)
    return Scene(site, seed, threat.end_s + 10, [threat], traffic=False, weather=False, over_background=True)


def long_machinery(seed: int) -> Scene:
    """Twelve minutes of an excavator at 10 to 25 dB, from the first sample, on a site that has traffic too."""
    threat = Threat("machinery", -5, 725, MIDDLE_M, np.random.default_rng(seed).uniform(10, 25))
    return Scene(Site.draw(seed, Layout(200, 6, 70), headway_s=40), seed, 720, [threat])


def work_aside(
    seed: int, spacing_m: tuple[float, float] = (1.6, 5), strength_db: tuple[float, float] = (14, 25)
) -> Scene:
    """A dig or an excavator, 2 to 40 m from the cable, on a site that has traffic, motors and weather too."""
    rng = np.random.default_rng([seed, 14])
    drawn_m = log_uniform(rng, *spacing_m)
    layout = Layout(float(rng.choice([200, 250, 500])), drawn_m, int(SHORT_M / drawn_m))
    offset_m = rng.uniform(2, 40) if seed % 4 < 2 else log_uniform(rng, 2, 40)
    place_m = SHORT_M / 2 + rng.uniform(-10, 10)
    label = ("digging", "machinery")[seed % 2]
    threat = Threat(label, START_S, START_S + 40, place_m, rng.uniform(*strength_db), offset_m=offset_m)
    return Scene(Site.draw(seed, layout, headway_s=40), seed, threat.end_s + 10, [threat], over_background=True)


def approach(start_s: float, place_m: float) -> list[Threat]:
    """An excavator that comes from 60 m to 3 m from the cable in two minutes, and gets louder as it does."""
    return [
        Threat("machinery", start_s + 15 * k, start_s + 15 * k + 16, place_m, 16 + 1.5 * k, offset_m=offset_m)
        for k, offset_m in enumerate((60, 50, 40, 30, 20, 12, 6, 3, 3))
    ]


def far_beside_a_pump(seed: int) -> Scene:
    """A dig or an excavator 20 to 35 m from the cable, where a pump runs all the time within 5 m of it."""
    rng = np.random.default_rng([seed, 16])
    site = Site.draw(seed, Layout(200, 4, int(SHORT_M / 4))).bare()
    pump = Hum.draw(rng, site.ground, SHORT_M / 2 - 15, SHORT_M / 2 + 15)
    pump = replace(pump, switched=False, level_db=rng.uniform(10, 25), offset_m=rng.uniform(1, 5))
    label = ("digging", "machinery")[seed % 2]
    threat = Threat(label, 20, 80, SHORT_M / 2, rng.uniform(18, 24), offset_m=rng.uniform(20, 35))
    return Scene(replace(site, hums=(pump,)), seed, 90, [threat], traffic=False, weather=False, over_background=True)


def closing_in(seed: int) -> Scene:
    site = Site.draw(seed, Layout(250, 4, int(SHORT_M / 4))).bare()
    threats = approach(START_S, SHORT_M / 2)
    return Scene(site, seed, threats[-1].end_s, threats, traffic=False, weather=False)


def one_vehicle(seed: int) -> Scene:
    """A car, a lorry or a tram on the near lane, at 15 dB or more."""
    site, rng = _bare_site(seed)
    road = replace(site.road, loudness_db=site.road.loudness_db + max(0, 15 - np.median(site.road.loudness_db)))
    trip = lone_vehicle(rng, road, START_S)
    return Scene(site, seed, trip.times_s[-1] + 2, traffic=[trip], weather=False)


def a_gate(seed: int) -> Scene:
    site, rng = _bare_site(seed)
    opened = gate(rng, site.ground, MIDDLE_M, START_S + 2)
    return Scene(site, seed, 45, traffic=False, weather=False, harmless=[opened])


def a_motor(seed: int) -> Scene:
    """One of 10 to 28 dB that switches on and off."""
    site, rng = _bare_site(seed)
    motor = replace(Hum.draw(rng, site.ground, MIDDLE_M, MIDDLE_M), switched=True, level_db=rng.uniform(10, 28))
    return Scene(replace(site, hums=(motor,)), seed, 150, traffic=False, weather=False)


def a_train(seed: int) -> Scene:
    site, rng = _bare_site(seed)
    railway = replace(Railway.draw(rng, site.ground, 0, LENGTH_M), headway_s=60)
    no_road = replace(site.road, headway_s=1e9)
    return Scene(replace(site, railway=railway, road=no_road), seed, 120, weather=False)


def a_storm(seed: int) -> Scene:
    """Wind, a downpour and thunder."""
    site, _ = _bare_site(seed)
    return Scene(site, seed, 120, traffic=False, weather="storm")


HARMLESS: dict[str, Callable[[int], Scene]] = {"gate": a_gate, "motor": a_motor, "train": a_train, "storm": a_storm}


def near_and_far(seed: int) -> Scene:
    """Work 2 to 5 m from the cable that starts beside a source 18 to 35 m from it. The near work is staged last.

    By turns the far source is a machine that goes on, a dig that has just stopped, and a motor.
    """
    rng = np.random.default_rng([seed, 15])
    site = Site.draw(seed, Layout(200, 4, int(SHORT_M / 4))).bare()
    far_m = SHORT_M / 2 + rng.uniform(-10, 10)
    far_offset_m = rng.uniform(18, 35)
    near_m = far_m + rng.uniform(-25, 25)
    label = ("digging", "machinery")[seed % 2]
    threats = [Threat(label, 50, 85, near_m, rng.uniform(18, 24), offset_m=rng.uniform(2, 5))]
    if seed % 3 == 0:
        threats.insert(0, Threat("machinery", START_S, 85, far_m, 18, offset_m=far_offset_m))
    elif seed % 3 == 1:
        threats.insert(0, Threat("digging", START_S, 42, far_m, 18, offset_m=far_offset_m))
    else:
        motor = replace(Hum.draw(rng, site.ground, far_m, far_m), switched=False, level_db=22, offset_m=far_offset_m)
        site = replace(site, hums=(motor,))
    return Scene(site, seed, 88, threats, traffic=False, weather=False, over_background=bool(site.hums))

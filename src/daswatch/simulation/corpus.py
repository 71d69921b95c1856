"""Short scenes from many unlike sites, as the bundled model is trained and scored on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from daswatch.simulation.activities import ACTIVITIES
from daswatch.simulation.nuisances import Hum, gate, turning_vehicle
from daswatch.simulation.scene import Scene
from daswatch.simulation.shapes import log_uniform
from daswatch.simulation.site import Site
from daswatch.simulation.threats import Threat, plan_threats
from daswatch.simulation.trains import Railway
from daswatch.types import Layout

# Above 1 kHz levels hardly depend on the rate, and a scene costs more the higher it is.
RATES_HZ = {100: 0.04, 200: 0.24, 250: 0.1, 400: 0.24, 500: 0.18, 625: 0.1, 1000: 0.09, 2000: 0.01}
DURATION_S = 64.0
# How often each activity is staged. Those that none of these tables lists are never trained on.
TRAINED_SHARES = {
    "walking": 9,
    "running": 2.5,
    "crossing": 1,
    "creeping": 2.5,
    "crawling": 2.5,
    "group": 2.5,
    "digging": 15,
    "slow digging": 3,
    "hammering": 8,
    "excavator": 12,
    "boring": 4,
    "compacting": 2.5,
    "breaking": 2,
    "creeping plant": 3,
    "drilling": 3,
    "sawing": 4,
    "leak": 2.5,
    "oddity": 4.5,
}
# The activities that have no rhythm, and that the network is slowest to learn.
HARD_SHARES = {"excavator": 10, "oddity": 5, "sawing": 3, "drilling": 2, "leak": 2, "slow digging": 2, "breaking": 1}
# Those that differ from something harmless only over a long time.
SLOW_SHARES = {"slow digging": 6, "rolling": 6, "excavator": 3, "creeping plant": 2, "oddity": 2, "creeping": 1}
# Those that are most easily given each other's name.
ALIKE_SHARES = {"excavator": 9, "hammering": 6, "digging": 5, "compacting": 3, "creeping": 2, "boring": 2, "oddity": 2}
HELD_OUT = tuple(name for name in ACTIVITIES if name not in TRAINED_SHARES | SLOW_SHARES)
CROSSINGS_A_SCENE = 3.0  # besides their share, since each teaches for only a few seconds
STREET_CROSSINGS = 12  # are drawn, and those that meet are dropped
TURNS_A_STREET = 2.5
MISLEADING_M = 700  # room for three motors, two splices and two threats, 100 m apart
GATES_A_SCENE = 0.7  # far more than any site has, since two knocks must never be taken for digging


def varied_scene(seed: int, min_rate_hz: float = 0, activities: Mapping[str, float] = TRAINED_SHARES) -> Scene:
    """Threats may overlap, start before the recording, or be barely visible."""
    rng = np.random.default_rng([seed, 3])
    rate_hz = max(min_rate_hz, float(rng.choice(list(RATES_HZ), p=list(RATES_HZ.values()))))
    spacing_m = log_uniform(rng, 1, 10) if rng.random() < 0.2 else rng.uniform(3.5, 10.3)
    length_m = rng.uniform(260, 460) if rng.random() < 0.93 else log_uniform(rng, 15, 200)
    layout = Layout(rate_hz, spacing_m, int(length_m / spacing_m) + 2, rng.uniform(0, 50))
    threats: list[Threat] = []
    carried = [name for name in activities if ACTIVITIES[name].least_rate_hz <= rate_hz]
    shares = np.array([activities[name] for name in carried])
    lasting = rng.choice(carried, rng.choice(6, p=[0.15, 0.15, 0.22, 0.22, 0.16, 0.1]), p=shares / shares.sum())
    for name in (*map(str, lasting), *["crossing"] * rng.poisson(CROSSINGS_A_SCENE)):
        threat = _varied_threat(rng, layout, name)
        if rng.random() < 0.1 or not any(_overlap(threat, other) for other in threats):
            threats.append(threat)
    site = Site.draw(seed, layout)
    gates = [
        gate(rng, site.ground, rng.uniform(layout.first_channel_m, layout.last_channel_m), rng.uniform(2, 52))
        for _ in range(rng.poisson(GATES_A_SCENE))
    ]
    return Scene(site, seed, DURATION_S, threats, traffic=rng.random() < 0.75, harmless=gates)


def hard_scene(seed: int) -> Scene:
    return varied_scene(seed, activities=HARD_SHARES)


def slow_scene(seed: int) -> Scene:
    return varied_scene(seed, activities=SLOW_SHARES)


def alike_scene(seed: int) -> Scene:
    return varied_scene(seed, activities=ALIKE_SHARES)


def misleading_scene(seed: int) -> Scene:
    """Motors that switch and splices that crackle, among the machines and oddities that they are taken for."""
    rng = np.random.default_rng([seed, 13])
    spacing_m = log_uniform(rng, 2.5, 10)
    layout = Layout(float(rng.choice([200, 250, 400])), spacing_m, int(MISLEADING_M / spacing_m))
    site = Site.draw(seed, layout, headway_s=log_uniform(rng, 8, 60))
    places_m = rng.permutation(np.arange(50, MISLEADING_M, 100)) + rng.uniform(-15, 15)
    motors = tuple(
        replace(Hum.draw(rng, site.ground, place_m, place_m), switched=True, level_db=rng.uniform(8, 28))
        for place_m in places_m[:3]
    )
    splices_m = tuple((place_m, place_m + log_uniform(rng, 2, 30)) for place_m in places_m[3:5])
    names = rng.choice(["excavator", "excavator", "boring", "compacting", "oddity", "leak"], 2)
    threats = [
        replace(_varied_threat(rng, layout, str(name)), position_m=place_m)
        for name, place_m in zip(names, places_m[5:], strict=True)
    ]
    return Scene(replace(site, hums=motors, unstable_m=splices_m, railway=None), seed, DURATION_S, threats)


def articulated_scene(seed: int) -> Scene:
    return railway_scene(seed, articulated=True)


def railway_scene(seed: int, articulated: bool = False) -> Scene:
    """Trains, mostly over a few loud joints. Each is thumped in one place at a walker's pace."""
    rng = np.random.default_rng([seed, 12])
    spacing_m = rng.uniform(3.5, 10)
    layout = Layout(float(rng.choice([200, 250, 400])), spacing_m, int(400 / spacing_m))
    site = Site.draw(seed, layout, headway_s=60)
    railway = replace(Railway.draw(rng, site.ground, 0, layout.last_channel_m), headway_s=30, articulated=articulated)
    if rng.random() < 0.75:
        joints = len(railway.joints_m)
        jointed = (np.arange(joints) + rng.integers(8)) % rng.integers(2, 9) == 0
        railway = replace(railway, joint_forces=jointed * log_uniform(rng, 3, 30) * rng.lognormal(0, 0.3, joints))
    threats = [_varied_threat(rng, layout, str(name)) for name in rng.choice(["walking", "hammering", "crossing"], 2)]
    return Scene(replace(site, railway=railway), seed, DURATION_S, threats)


def street_scene(seed: int) -> Scene:
    """A busy street with many crossings, each just over the traffic of its moment, as real ones are."""
    rng = np.random.default_rng([seed, 11])
    spacing_m = rng.uniform(3.5, 8)
    layout = Layout(float(rng.choice([250, 400])), spacing_m, int(300 / spacing_m), rng.uniform(0, 50))
    site = Site.draw(seed, layout, headway_s=log_uniform(rng, 3, 15))
    site = replace(site, railway=None, ground=replace(site.ground, fade_m=log_uniform(rng, 8, 80)))
    threats: list[Threat] = []
    for _ in range(STREET_CROSSINGS):
        threat = replace(_varied_threat(rng, layout, "crossing"), strength_db=rng.triangular(0, 5, 16))
        if not any(
            _overlap(replace(threat, start_s=threat.start_s - 6, end_s=threat.end_s + 6), one) for one in threats
        ):
            threats.append(threat)
    turning = [
        turning_vehicle(
            rng, site.ground, rng.uniform(layout.first_channel_m, layout.last_channel_m), rng.uniform(0, 58)
        )
        for _ in range(rng.poisson(TURNS_A_STREET))
    ]
    return Scene(site, seed, DURATION_S, threats, weather=False, over_background="at the time", harmless=turning)


def _varied_threat(rng: Generator, layout: Layout, name: str) -> Threat:
    kind = ACTIVITIES[name]
    if name == "crossing":
        start_s = rng.uniform(2, DURATION_S - 6)
        length_s = rng.uniform(3, 12)
    else:
        early_chance = 0 if kind.steady else 0.4 if kind.label == "machinery" else 0.12
        start_s = -2.0 if rng.random() < early_chance else rng.uniform(8 if kind.steady else 2, 40)
        length_s = rng.uniform(18, 90)
    end_s = min(start_s + length_s, DURATION_S + 1)
    place_m = rng.uniform(layout.first_channel_m, layout.last_channel_m)
    speed_m_s = kind.draw_speed(rng)
    if not layout.first_channel_m < place_m + speed_m_s * (end_s - start_s) / 2 < layout.last_channel_m:
        speed_m_s = -speed_m_s
    # What has no rhythm must be louder to be told from the background's own swells.
    faintest_db = 1 if kind.telling_blows else 8 if kind.steady else 3
    strength_db = rng.triangular(faintest_db, faintest_db + 7, 34)
    return Threat(kind.label, start_s, end_s, place_m, strength_db, speed_m_s, name)


def _overlap(one: Threat, other: Threat) -> bool:
    return abs(one.position_m - other.position_m) < 45 and one.start_s < other.end_s and other.start_s < one.end_s


def trial_scene(seed: int, strength_db: tuple[float, float] = (10, 25), activities: Sequence[str] = ()) -> Scene:
    """Three minutes of 600 m with traffic passing and four threats apart, for scoring by event.

    They are one of each named class, with strengths over the noise floor. Or they take `activities` in turn, at a rate
    that carries them all, with strengths over all that is usually heard there.
    """
    rng = np.random.default_rng([seed, 5])
    rate_hz = float(rng.choice([200, 200, 250, 250, 500, 1000]))
    if any(ACTIVITIES[name].least_rate_hz > rate_hz for name in activities):
        rate_hz = 1000.0
    spacing_m = log_uniform(rng, 1.6, 10)
    layout = Layout(rate_hz, spacing_m, int(600 / spacing_m))
    site = Site.draw(seed, layout, headway_s=log_uniform(rng, 10, 60))
    threats = plan_threats(rng, layout, 180, 4, strength_db, activities=activities)
    return Scene(site, seed, 180, threats, over_background=bool(activities))

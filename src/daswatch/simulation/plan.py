"""A scene from the few things that a user asks for."""

from __future__ import annotations

import math
from collections.abc import Sequence
from datetime import datetime, timedelta

import numpy as np

from daswatch.errors import InputError, UsageError
from daswatch.simulation.scene import START, Cut, Scene
from daswatch.simulation.shapes import log_uniform
from daswatch.simulation.site import Site
from daswatch.simulation.staging import CUT, Staging
from daswatch.simulation.threats import plan_threats
from daswatch.types import Layout, as_utc

RATES_HZ = (200, 250, 400, 500, 625, 1000, 2000)
DRAWN_VALUES_PER_M_S = 300  # a drawn rate and spacing stay under this, to keep the files small
LENGTH_M = 800
MAX_KM_HOURS = 10.0
ATTEMPTS = 30


def plan_scene(
    seed: int = 0,
    *,
    site_seed: int | None = None,
    duration_s: float = 180,
    length_m: float | None = None,
    rate_hz: float | None = None,
    spacing_m: float | None = None,
    threats: int | None = None,
    strength_db: tuple[float, float] = (10, 25),
    traffic: bool = True,
    weather: bool | None = None,
    start: datetime | None = None,
    stage: Sequence[str | Staging] = (),
) -> Scene:
    """`seed` draws what happens. `site_seed`, by default the same, draws the soil, the road and the noise, and
    the rate and spacing unless they are given. By default there is a threat for each 600 m and minute, unless
    some are chosen in `stage`.
    """
    length_m = LENGTH_M if length_m is None else length_m
    stagings = [Staging.parse(one) if isinstance(one, str) else one for one in stage]
    if stagings and threats is None:
        threats = 0
    site_seed = seed if site_seed is None else site_seed
    if min(seed, site_seed, threats or 0) < 0 or not (1 <= duration_s < math.inf and 10 <= length_m < math.inf):
        raise UsageError("seeds and --threats must be 0 or more, --duration at least 1 s and --length at least 10 m")
    if not -20 <= strength_db[0] <= strength_db[1] <= 80:
        raise UsageError("--strength must be a lower and a higher level, between -20 and 80 dB")
    if length_m / 1000 * duration_s / 3600 > MAX_KM_HOURS:
        raise UsageError(f"one simulation is limited to {MAX_KM_HOURS:g} km-hours; run several with one --site-seed")
    layout = _draw_layout(site_seed, length_m, rate_hz, spacing_m)
    rng = np.random.default_rng([seed, 6])
    count = math.ceil(length_m * duration_s / 36_000) if threats is None else threats
    if count > 4 + length_m * duration_s / 8000:
        raise UsageError(f"{count} threats cannot be kept apart in this scene; raise --length or --duration")
    plans = (plan_threats(rng, layout, duration_s, count, strength_db) for _ in range(ATTEMPTS if count < 30 else 1))
    staged = next((plan for plan in plans if len(plan) == count or threats is None), None)
    if staged is None:
        raise UsageError(f"{count} threats could not be kept apart in this scene; raise --length or --duration")
    site = Site.draw(site_seed, layout, headway_s=log_uniform(np.random.default_rng([site_seed, 7]), 6, 45))
    start = as_utc(start) if start else START + timedelta(days=seed % 10_000)
    staged += [one.as_threat(layout, duration_s) for one in stagings if one.what != CUT]
    cuts = [Cut(one.check_within(layout, duration_s), one.start_s) for one in stagings if one.what == CUT]
    return Scene(site, seed, duration_s, staged, traffic, weather, start, over_background=True, cuts=cuts)


def _draw_layout(seed: int, length_m: float, rate_hz: float | None, spacing_m: float | None) -> Layout:
    if rate_hz is not None and not rate_hz >= 100:
        raise UsageError(f"--rate must be at least 100 Hz, not {rate_hz:g}")
    if spacing_m is not None and not spacing_m > 0:
        raise UsageError(f"--spacing must be above 0 m, not {spacing_m:g}")
    rng = np.random.default_rng([seed, 8])
    drawn_hz = float(rng.choice(RATES_HZ))
    spacing_m = spacing_m or round(log_uniform(rng, max(1, drawn_hz / DRAWN_VALUES_PER_M_S), 10), 2)
    try:
        return Layout(rate_hz or drawn_hz, spacing_m, max(2, round(length_m / spacing_m)))
    except InputError as error:
        raise UsageError(str(error)) from None

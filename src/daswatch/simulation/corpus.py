"""Short scenes from many unlike sites, as the bundled model is trained on."""

from __future__ import annotations

import numpy as np

from daswatch.simulation.scene import Scene, Threat, plan_threats
from daswatch.simulation.shapes import log_uniform
from daswatch.simulation.site import Site
from daswatch.simulation.threats import draw_speed
from daswatch.types import THREATS, Layout

# Levels hardly depend on the rate, so the cheap rates are the common ones.
RATES_HZ = {100: 0.04, 200: 0.55, 250: 0.25, 400: 0.05, 500: 0.05, 625: 0.03, 1000: 0.025, 2000: 0.005}
DURATION_S = 64.0


def varied_scene(seed: int, min_rate_hz: float = 0) -> Scene:
    """Threats may overlap, start before the recording, or be barely visible."""
    rng = np.random.default_rng([seed, 3])
    rate_hz = max(min_rate_hz, float(rng.choice(list(RATES_HZ), p=list(RATES_HZ.values()))))
    spacing_m = log_uniform(rng, 1, 10) if rng.random() < 0.3 else rng.uniform(3, 10.3)
    length_m = rng.uniform(260, 460) if rng.random() < 0.93 else log_uniform(rng, 15, 200)
    layout = Layout(rate_hz, spacing_m, int(length_m / spacing_m) + 2, rng.uniform(0, 50))
    threats: list[Threat] = []
    for _ in range(rng.choice(5, p=[0.2, 0.2, 0.26, 0.22, 0.12])):
        label = str(rng.choice(THREATS, p=[0.25, 0.27, 0.2, 0.28]))
        early = rng.random() < (0.45 if label == "machinery" else 0.15)
        start_s = -2.0 if early else rng.uniform(2, 42)
        end_s = min(start_s + rng.uniform(20, 90), DURATION_S + 1)
        place_m, speed_m_s = (rng.uniform(layout.first_channel_m, layout.last_channel_m), draw_speed(rng, label))
        if not layout.first_channel_m < place_m + speed_m_s * (end_s - start_s) / 2 < layout.last_channel_m:
            speed_m_s = -speed_m_s
        strength_db = rng.triangular(7 if label == "machinery" else 3, 13, 33)
        threat = Threat(label, start_s, end_s, place_m, strength_db, speed_m_s)
        if rng.random() < 0.15 or all(abs(other.position_m - place_m) > 45 for other in threats):
            threats.append(threat)
    return Scene(Site.draw(seed, layout), seed, DURATION_S, threats, traffic=rng.random() < 0.75)


def trial_scene(seed: int, strength_db: tuple[float, float] = (10, 25)) -> Scene:
    """Three minutes of 600 m with traffic passing and four threats apart, for scoring by event."""
    rng = np.random.default_rng([seed, 5])
    rate_hz, spacing_m = float(rng.choice([200, 200, 250, 250, 500, 1000])), log_uniform(rng, 1.6, 10)
    layout = Layout(rate_hz, spacing_m, int(600 / spacing_m))
    site = Site.draw(seed, layout, headway_s=log_uniform(rng, 10, 60))
    return Scene(site, seed, 180, plan_threats(rng, layout, 180, 4, strength_db))

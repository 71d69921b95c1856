"""What stays the same from one recording of a site to the next."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from daswatch.simulation.ground import Ground
from daswatch.simulation.nuisances import Hum
from daswatch.simulation.shapes import gain, log_uniform, wander
from daswatch.simulation.traffic import Road
from daswatch.simulation.trains import Railway
from daswatch.types import Layout

RAILWAY_CHANCE = 0.08


@dataclass(frozen=True, eq=False)
class Site:
    """Arrays are [channel]. Noise levels are RMS in the strength band, together about 1."""

    layout: Layout
    ground: Ground
    road: Road
    railway: Railway | None
    hums: tuple[Hum, ...]
    coupling: np.ndarray
    instrument_rms: np.ndarray
    ambient_rms: np.ndarray
    colour_hz: tuple[float, float]
    ambient_hz: float
    unrest_db: float
    fading_db: float
    glitches_per_channel_hour: float
    strays_per_km_hour: float
    unstable_m: tuple[tuple[float, float], ...]

    @classmethod
    def draw(cls, seed: int, layout: Layout, headway_s: float | None = None) -> Site:
        """`headway_s` is the mean time between vehicles; left out, the road is anything from quiet to packed."""
        rng = np.random.default_rng([seed, 0])
        channels = layout.channels
        from_m = layout.first_channel_m
        to_m = layout.last_channel_m

        def along(spread_db: float, scale_m: float) -> np.ndarray:
            return gain(spread_db * wander(rng, channels, max(1, scale_m / layout.spacing_m)))

        ground = Ground.draw(rng, layout.spacing_m)
        drawn_s = log_uniform(rng, 2.5, 60)
        town = drawn_s < 9 or rng.random() < 0.15
        coupling = along(rng.uniform(0, 3.5), log_uniform(rng, 15, 200)) * along(rng.uniform(0, 2.5), 1)
        instrument = along(rng.uniform(0, 2.5), 1)
        instrument[rng.random(channels) < log_uniform(rng, 0.003, 0.06)] *= gain(rng.uniform(5, 25))
        ambient_share = rng.uniform(0.5, 0.98) if town else rng.uniform(0, 0.9) ** 2
        ambient = coupling * along(rng.uniform(0, 4 if town else 2), log_uniform(rng, 20, 200))
        if rng.random() < 0.25:  # a stretch in a plant room, on a bridge or above ground
            noisy = np.abs(layout.positions_m - rng.uniform(from_m, to_m)) < log_uniform(rng, 5, 90)
            (instrument if rng.random() < 0.5 else ambient)[noisy] *= gain(rng.uniform(6, 30))
        return cls(
            layout=layout,
            ground=ground,
            road=Road.draw(rng, ground, from_m, to_m, headway_s or drawn_s),
            railway=Railway.draw(rng, ground, from_m, to_m) if rng.random() < RAILWAY_CHANCE else None,
            hums=tuple(Hum.draw(rng, ground, from_m, to_m) for _ in range(rng.poisson(layout.length_m / 550))),
            coupling=coupling,
            instrument_rms=instrument * np.sqrt(1 - ambient_share),
            ambient_rms=ambient * np.sqrt(ambient_share),
            colour_hz=(log_uniform(rng, 0.5, 40), log_uniform(rng, 25, 3000)),
            ambient_hz=log_uniform(rng, 6, 50),
            unrest_db=rng.uniform(2, 7) if town else rng.uniform(0, 2.5),
            fading_db=rng.uniform(0, 12),
            glitches_per_channel_hour=log_uniform(rng, 0.1, 30) * (rng.random() < 0.5),
            strays_per_km_hour=log_uniform(rng, 100, 1200) if town else log_uniform(rng, 5, 300),
            unstable_m=tuple(
                (place_m, place_m + log_uniform(rng, 2, 30))
                for place_m in rng.uniform(from_m, to_m, min(rng.poisson(layout.length_m / 1500), 8))
            ),
        )

    def bare(self) -> Site:
        """The same soil and noise, with nothing in it that comes and goes."""
        return replace(self, hums=(), strays_per_km_hour=0, unstable_m=(), glitches_per_channel_hour=0, fading_db=0)

    @property
    def noise_rms(self) -> np.ndarray:
        return np.hypot(self.instrument_rms, self.ambient_rms)

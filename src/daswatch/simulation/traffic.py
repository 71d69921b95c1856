"""A road beside the cable: cars, lorries and trams, in platoons, with stops, bumps and manholes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from daswatch.simulation.ground import Ground
from daswatch.simulation.render import Source
from daswatch.simulation.shapes import Impact, add_at, band_noise, engine, gain, log_uniform, wander

APPROACH_M = 120.0  # vehicles are heard this far beyond the ends of the fibre
MAX_TRIP_M = 1500.0  # on a long road, vehicles join and leave
STEP_S = 0.25
FADE_S = 1.5  # a vehicle that joins or leaves the road fades in or out over this long


@dataclass(frozen=True)
class Kind:
    extra_db: tuple[float, float]
    length_m: float
    axles_m: tuple[float, ...]


CAR = Kind((-7, 4), 0, (0, 2.7))
LORRY = Kind((5, 15), 7, (0, 4, 9, 10.3))
TRAM = Kind((10, 21), 22, (0, 1.9, 11, 12.9, 22, 23.9))


@dataclass(frozen=True, eq=False)
class Road:
    """What is the same for every vehicle. `loudness_db` is that of the surface, at each of `places_m`."""

    ground: Ground
    span_m: tuple[float, float]
    lanes_m: tuple[float, float]
    speed_m_s: float
    headway_s: float
    shares: np.ndarray  # of cars, lorries and trams
    places_m: np.ndarray
    loudness_db: np.ndarray
    bumps: np.ndarray  # [bump, (position, force)]
    manholes: tuple[Manhole, ...]
    lights_m: float | None
    joints_m: float
    pitch_hz: float

    @classmethod
    def draw(cls, rng: Generator, ground: Ground, from_m: float, to_m: float, headway_s: float) -> Road:
        span_m = [from_m - APPROACH_M, to_m + APPROACH_M]
        if rng.random() < 0.3:  # the cable leaves the road
            end = rng.integers(2)
            span_m[end] += (1 - 2 * end) * (APPROACH_M + rng.uniform(0, 0.35) * (to_m - from_m))
        length_m = span_m[1] - span_m[0]
        places_m = np.arange(span_m[0], span_m[1] + 2, 2.0)
        surface_db = rng.uniform(0, 6) * wander(rng, len(places_m), log_uniform(rng, 3, 70))
        bumps = rng.poisson(length_m / log_uniform(rng, 15, 400))
        near_m = log_uniform(rng, 1.5, 30)
        manholes = []
        for place_m in rng.uniform(from_m, to_m, rng.poisson((to_m - from_m) / 200)):
            duct = replace(ground, fade_m=log_uniform(rng, 2, 80), gauge_m=ground.gauge_m * rng.uniform(1, 2))
            force = float(gain(rng.uniform(8, 30)))
            lid = Impact.draw(rng, (18, 130), (0.015, 0.15))
            manholes.append(Manhole(place_m, log_uniform(rng, 1, 25), duct, force, lid, rng.uniform(0.3, 1)))
        shares = np.array([1, rng.uniform(0, 0.4), rng.uniform(0.03, 0.2) * (rng.random() < 0.4)])
        return cls(
            ground=replace(ground, fade_m=ground.fade_m * log_uniform(rng, 0.7, 3)),
            span_m=(span_m[0], span_m[1]),
            lanes_m=(near_m, near_m + rng.uniform(3, 15)),
            speed_m_s=log_uniform(rng, 7, 28),
            headway_s=headway_s,
            shares=shares / shares.sum(),
            places_m=places_m,
            loudness_db=rng.uniform(4, 29) + surface_db,
            bumps=np.stack(
                [rng.uniform(span_m[0], span_m[1], bumps), rng.lognormal(rng.uniform(0.5, 1.5), 0.6, bumps)], axis=1
            ),
            manholes=tuple(manholes),
            lights_m=rng.uniform(from_m, to_m) if rng.random() < 0.3 else None,
            joints_m=rng.uniform(8, 25),
            pitch_hz=log_uniform(rng, 10, 85),
        )


@dataclass(frozen=True)
class Manhole:
    """A fixed spot that a share of the vehicles thump, coupled to the cable through its duct."""

    place_m: float
    offset_m: float
    duct: Ground
    force: float
    lid: Impact
    share: float


@dataclass(frozen=True, eq=False)
class Trip:
    """One vehicle: its sources, and its track sampled every `STEP_S`. A train's is that of its middle."""

    sources: list[Source]
    times_s: np.ndarray
    positions_m: np.ndarray
    level_db: np.ndarray  # roughly, over the noise floor
    length_m: float = 0.0  # if it is too long to be taken as a point


def trips(rng: Generator, road: Road, duration_s: float) -> Iterator[Trip]:
    """Two-way traffic that is already flowing at time 0. Lights bunch it into platoons and queues."""
    length_m = road.span_m[1] - road.span_m[0]
    trip_m = min(length_m, MAX_TRIP_M)
    cycle_s = rng.uniform(40, 90)
    for lane, heading in enumerate(rng.permutation([1, -1])):
        platoon = rng.uniform(0, 0.75)
        lane_db = -rng.uniform(0, 16) * lane
        headway_s = 2 * road.headway_s * trip_m / length_m
        time_s = -1.5 * trip_m / road.speed_m_s - rng.uniform(0, cycle_s)
        queue = dict[int, int]()
        while time_s < duration_s:
            follows = rng.random() < platoon
            time_s += min(rng.uniform(1.2, 4.5), headway_s) if follows else rng.exponential(headway_s / (1 - platoon))
            entry_m = road.span_m[int(heading < 0)] + heading * rng.uniform(0, length_m - trip_m)
            speed_m_s = road.speed_m_s * rng.lognormal(0, 0.06 if follows else 0.2)
            steps = int(trip_m / speed_m_s / STEP_S) + 2
            speeds = speed_m_s * gain(rng.uniform(0, 1.2) * wander(rng, steps, 40))
            if road.lights_m is not None:
                speeds = _stop_at_red(speeds, heading * (road.lights_m - entry_m), time_s, cycle_s, queue)
            times_s = time_s + STEP_S * np.arange(len(speeds))
            positions_m = entry_m + heading * np.cumsum(speeds) * STEP_S
            keep = (times_s > -3) & (times_s < duration_s + 1)
            if keep.sum() > 4:
                pace = np.minimum(speeds / speed_m_s, 1.2) ** 0.9 * float(gain(lane_db))
                pace *= np.clip(np.minimum(times_s - times_s[0], times_s[-1] - times_s) / FADE_S, 0, 1)
                yield _vehicle(rng, road, road.lanes_m[lane], times_s[keep], positions_m[keep], pace[keep])


def lone_vehicle(rng: Generator, road: Road, start_s: float) -> Trip:
    """One vehicle that drives the whole of the near lane at the road's usual speed."""
    positions_m = np.arange(*road.span_m, road.speed_m_s * STEP_S)[:: rng.choice([-1, 1])]
    times_s = start_s + STEP_S * np.arange(len(positions_m))
    pace = np.clip(np.minimum(times_s - times_s[0], times_s[-1] - times_s) / FADE_S, 0, 1)
    return _vehicle(rng, road, road.lanes_m[0], times_s, positions_m, pace)


def _stop_at_red(
    speeds: np.ndarray, ahead_m: float, time_s: float, cycle_s: float, queue: dict[int, int]
) -> np.ndarray:
    """Brake, wait in the queue and pull away, if the lights `ahead_m` are red on arrival."""
    arrival = int(np.searchsorted(np.cumsum(speeds) * STEP_S, ahead_m - 30))
    cycle, into_s = divmod(time_s + arrival * STEP_S, cycle_s)
    if not 0 < arrival < len(speeds) or into_s > 0.4 * cycle_s:
        return speeds
    place = queue[int(cycle)] = queue.get(int(cycle), -1) + 1
    arrival = max(1, arrival - int(7 * place / speeds[arrival] / STEP_S))
    waiting = np.zeros(int((0.4 * cycle_s - into_s + 1.5 * place) / STEP_S))
    halt = speeds[arrival] * np.concatenate([np.linspace(1, 0, 22), waiting, np.linspace(0, 1, 30)])
    return np.concatenate([speeds[:arrival], halt, speeds[arrival + 26 :]])


def _vehicle(
    rng: Generator, road: Road, lane_m: float, times_s: np.ndarray, positions_m: np.ndarray, pace: np.ndarray
) -> Trip:
    kind = (CAR, LORRY, TRAM)[rng.choice(3, p=road.shares)]
    weight = gain(np.interp(positions_m, road.places_m, road.loudness_db) + rng.uniform(*kind.extra_db))
    heading = np.sign(positions_m[-1] - positions_m[0]) or 1

    def passes(place_m: float) -> list[tuple[float, float]]:
        """When each axle crosses a place, and how loud the vehicle is then."""
        ahead = heading * (place_m - positions_m[0]) + np.array(kind.axles_m) - kind.axles_m[-1] / 2
        when_s = np.interp(ahead, heading * (positions_m - positions_m[0]), times_s, left=np.nan, right=np.nan)
        return [(t, np.interp(t, times_s, weight * pace)) for t in when_s if np.isfinite(t)]

    bumps = road.bumps[(road.bumps[:, 0] > positions_m.min()) & (road.bumps[:, 0] < positions_m.max())]
    if kind is TRAM:
        joints_m = np.arange(*road.span_m, road.joints_m)
        bumps = np.stack([joints_m, rng.lognormal(0, 0.7, len(joints_m))], axis=1)
    blows = [(t, loud * force) for place_m, force in bumps if rng.random() < 0.7 for t, loud in passes(place_m)]
    knock = Impact.draw(rng, (15, 110), (0.02, 0.12))
    sources = [
        Source(times_s, positions_m, lane_m, road.ground, _rumble(rng, road, times_s, weight, pace, blows, knock))
    ]
    if kind.length_m:
        for behind_m in (-kind.length_m / 2, kind.length_m / 2):
            sound = _rumble(rng, road, times_s, 0.7 * weight, pace, [], knock)
            sources.append(Source(times_s, positions_m + behind_m, lane_m, road.ground, sound))
    if lane_m < 8:  # its weight also presses the ground, slowly and only close by
        seed = rng.integers(2**63)
        press = weight * pace * log_uniform(rng, 0.5, 6)

        def load(rate_hz: float) -> np.ndarray:
            t = np.arange(times_s[0], times_s[-1], 1 / rate_hz)
            return band_noise(np.random.default_rng(seed), len(t), rate_hz, 1, 4, 3) * np.interp(t, times_s, press)

        sources.append(Source(times_s, positions_m, lane_m, replace(road.ground, fade_m=4), load))
    for manhole in road.manholes:
        if rng.random() < manhole.share and (hits := passes(manhole.place_m)):
            sources.append(_thump(rng, manhole, hits))
    return Trip(sources, times_s, positions_m, 20 * np.log10(weight * pace + 1e-3))


def _rumble(
    rng: Generator,
    road: Road,
    times_s: np.ndarray,
    weight: np.ndarray,
    pace: np.ndarray,
    blows: list[tuple[float, float]],
    knock: Impact,
) -> Callable[[float], np.ndarray]:
    """Tyres, engine and the knocks of bumps. A vehicle that has stopped only idles."""
    seed = rng.integers(2**63)

    def sound(rate_hz: float) -> np.ndarray:
        rng = np.random.default_rng(seed)
        t = np.arange(times_s[0], times_s[-1], 1 / rate_hz)
        pitch_hz = road.pitch_hz * rng.lognormal(0, 0.35)
        width = log_uniform(rng, 1.3, 4)
        wave = band_noise(rng, len(t), rate_hz, pitch_hz / width, pitch_hz * width, rng.uniform(1, 4))
        wave = wave * np.interp(t, times_s, weight * pace * gain(rng.uniform(0, 3) * wander(rng, len(pace), 4)))
        if rng.random() < 0.2:  # a flat on a wheel, or a body that bounces, beats at a walker's pace
            wave *= 1 + rng.uniform(0.2, 0.8) * np.sin(2 * np.pi * log_uniform(rng, 1.2, 6) * t)
        if rng.random() < 0.4:
            tones = engine(rng, len(t), rate_hz, log_uniform(rng, 9, 40), log_uniform(rng, 0.005, 0.08))
            idle = np.maximum(pace, 0.25) * np.clip(np.minimum(times_s - t[0], t[-1] - times_s), 0, 1)
            wave += log_uniform(rng, 0.1, 0.8) * tones * np.interp(t, times_s, weight * idle)
        for time_s, force in blows:
            add_at(wave, rate_hz, time_s - t[0], force * rng.lognormal(0, 0.4) * knock.strike(rng, rate_hz))
        return wave

    return sound


def _thump(rng: Generator, manhole: Manhole, hits: list[tuple[float, float]]) -> Source:
    seed = rng.integers(2**63)
    span_s = np.array([hits[0][0], hits[-1][0] + 1.5])

    def sound(rate_hz: float) -> np.ndarray:
        rng = np.random.default_rng(seed)
        wave = np.zeros(int(np.ptp(span_s) * rate_hz))
        for time_s, loud in hits:
            add_at(wave, rate_hz, time_s - span_s[0], loud * rng.lognormal(0, 0.4) * manhole.lid.strike(rng, rate_hz))
        return wave

    return Source(span_s, np.full(2, manhole.place_m), manhole.offset_m, manhole.duct, sound, manhole.force)

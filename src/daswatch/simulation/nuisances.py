"""Harmless sources that stay in one place: motors, gates, stray knocks, and traffic that stops or crosses."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from daswatch.simulation.ground import Ground
from daswatch.simulation.render import Source
from daswatch.simulation.shapes import CARRIED_SHARE, Impact, band_noise, engine, gain, log_uniform, sometimes, spells
from daswatch.simulation.sounds.wave import Sound
from daswatch.simulation.traffic import Road

RING_OUT_S = 1.5  # a knock has died away after this
IDLERS_PER_VEHICLE_KM = 0.05
MOST_RUMBLE = 0.4  # beside its tones; a roar that starts up is boring or a leak, and should alarm


def _motor(
    rng: Generator, today: Generator, count: int, rate_hz: float, drift: float, most_rumble: float
) -> np.ndarray:
    """Tones with some rumble, of unit RMS. `rng` draws the motor, and `today` what differs between recordings."""
    pitch_hz = min(log_uniform(rng, 8, 62), CARRIED_SHARE * rate_hz)
    rumble = log_uniform(rng, 0.01, most_rumble)
    tones = engine(rng, count, rate_hz, pitch_hz, drift)
    return (tones + rumble * band_noise(today, count, rate_hz, pitch_hz / 2, pitch_hz * 2)) / np.hypot(1, rumble)


@dataclass(frozen=True)
class Hum:
    """A pump, fan or transformer. Some run all the time, and some are `switched` by a thermostat."""

    place_m: float
    offset_m: float
    ground: Ground
    level_db: float
    switched: bool
    seed: int

    @classmethod
    def draw(cls, rng: Generator, ground: Ground, from_m: float, to_m: float) -> Hum:
        return cls(
            place_m=rng.uniform(from_m, to_m),
            offset_m=log_uniform(rng, 1, 30),
            ground=replace(ground, fade_m=ground.fade_m * log_uniform(rng, 0.2, 2)),
            level_db=rng.uniform(3, 28),
            switched=rng.random() < 0.4,
            seed=int(rng.integers(2**63)),
        )

    def source(self, duration_s: float, seed: int) -> Source:
        def sound(rate_hz: float) -> np.ndarray:
            own = np.random.default_rng(self.seed)
            today = np.random.default_rng(seed)
            count = int((duration_s + 4) * rate_hz)
            ramp_s = log_uniform(own, 0.1, 3)
            wave = _motor(own, today, count, rate_hz, log_uniform(own, 1e-4, 4e-3), MOST_RUMBLE if self.switched else 3)
            if self.switched:
                on, off = (log_uniform(today, 15, 120) / ramp_s for _ in range(2))
                running = spells(today, int((duration_s + 4) / ramp_s) + 2, on, off)
                wave *= np.interp(np.arange(count) / rate_hz / ramp_s, np.arange(len(running)), running)
            return wave

        span_s = np.array([-3, duration_s + 1])
        return Source(span_s, np.full(2, self.place_m), self.offset_m, self.ground, sound, float(gain(self.level_db)))


def idling(rng: Generator, road: Road, duration_s: float) -> Iterator[Source]:
    """Vehicles that wait at the kerb with their engines running."""
    vehicle_km = (duration_s + 30) / road.headway_s * np.ptp(road.span_m) / 1000
    for _ in range(rng.poisson(IDLERS_PER_VEHICLE_KM * min(vehicle_km, vehicle_km * road.headway_s / 20))):
        seed = int(rng.integers(2**63))
        length_s = log_uniform(rng, 6, 70)

        def sound(rate_hz: float, seed: int = seed, length_s: float = length_s) -> np.ndarray:
            own = np.random.default_rng(seed)
            t = np.arange(int(length_s * rate_hz)) / rate_hz
            wave = _motor(own, own, len(t), rate_hz, log_uniform(own, 1e-3, 0.02), MOST_RUMBLE)
            return wave * np.minimum(np.minimum(t, length_s - t) / own.uniform(0.3, 3), 1)

        span_s = rng.uniform(-30, duration_s) + np.array([0, length_s])
        ground = replace(road.ground, fade_m=log_uniform(rng, 3, 40))
        place_m = np.full(2, rng.uniform(*road.span_m))
        yield Source(span_s, place_m, road.lanes_m[0], ground, sound, float(gain(rng.uniform(-2, 16))))


@dataclass(frozen=True, eq=False)
class Stray:
    """Something brief and harmless, with the times of its knocks in seconds into the recording."""

    source: Source
    knocks_s: tuple[float, ...] = ()


def knocks(rng: Generator, ground: Ground, place_m: float, times_s: tuple[float, ...], level_db: float) -> Stray:
    """A door or a dropped load; or, with two times, a gate that is opened and shut. Each may bounce and creak."""
    seed = rng.integers(2**63)

    def sound(rate_hz: float) -> np.ndarray:
        own = np.random.default_rng(seed)
        heard = Sound.silence(times_s[-1] - times_s[0] + 2 * RING_OUT_S, rate_hz)
        knock = Impact.draw(own, (10, 160), (0.008, 0.25))
        creak = sometimes(own, 0.4, 0.03, 0.5)
        creak_hz = log_uniform(own, 25, 250)
        for time_s in np.subtract(times_s, times_s[0]):
            force = own.lognormal(0, 0.3)
            heard.add(time_s, force * knock.strike(own, rate_hz))
            for after_s in own.uniform(0.08, 1.2, own.choice(3, p=[0.55, 0.33, 0.12])):
                heard.add(time_s + after_s, force * log_uniform(own, 0.15, 1.2) * knock.strike(own, rate_hz))
            length = int(own.uniform(0.3, 1.6) * rate_hz)
            hinge = band_noise(own, length, rate_hz, creak_hz / 2, creak_hz * 2) * np.hanning(length)
            heard.add(time_s + own.uniform(-1, 0.5), creak * hinge)
        return heard.wave

    span_s = np.array([times_s[0], times_s[-1] + 2 * RING_OUT_S])
    source = Source(span_s, np.full(2, place_m), log_uniform(rng, 0.7, 25), ground, sound, float(gain(level_db)))
    return Stray(source, times_s)


def gate(rng: Generator, ground: Ground, place_m: float, opened_s: float) -> Stray:
    shut_s = opened_s + log_uniform(rng, 0.8, 12)
    return knocks(rng, ground, place_m, (opened_s, shut_s), rng.uniform(14, 46))


def _crossing_vehicle(rng: Generator, ground: Ground, place_m: float, start_s: float) -> Stray:
    """The swell of a vehicle on a road that crosses the cable."""
    seed = rng.integers(2**63)
    length_s = rng.uniform(2, 12)

    def sound(rate_hz: float) -> np.ndarray:
        own = np.random.default_rng(seed)
        count = int(length_s * rate_hz)
        pitch_hz = log_uniform(own, 6, 90)
        swell = Sound(band_noise(own, count, rate_hz, pitch_hz / 2, pitch_hz * 2) * np.hanning(count) ** 2, rate_hz)
        swell.swell(own, own.uniform(0, 3), log_uniform(own, 0.3, 2))
        return swell.wave

    span_s = start_s + np.array([0, length_s])
    force = float(gain(rng.uniform(2, 30)))
    return Stray(Source(span_s, np.full(2, place_m), log_uniform(rng, 1, 25), ground, sound, force))


def turning_vehicle(rng: Generator, ground: Ground, place_m: float, start_s: float) -> Stray:
    """One that crosses the cable over kerbs or rails: a swell, and in it a few knocks that keep no rhythm."""
    swell = _crossing_vehicle(rng, ground, place_m, start_s).source
    seed = rng.integers(2**63)

    def sound(rate_hz: float) -> np.ndarray:
        own = np.random.default_rng(seed)
        heard = Sound(swell.sound(rate_hz), rate_hz)
        knock = Impact.draw(own, (12, 110), (0.02, 0.2))
        axle_s = own.uniform(0.12, 0.6)
        for time_s in np.ptp(swell.times_s) * own.uniform(0.15, 0.75, own.integers(1, 4)):
            force = log_uniform(own, 0.5, 8)
            heard.add(time_s, force * knock.strike(own, rate_hz))
            heard.add(time_s + axle_s, force * own.lognormal(0, 0.4) * knock.strike(own, rate_hz))
        return heard.wave

    return Stray(replace(swell, sound=sound))


def strays(
    rng: Generator, ground: Ground, from_m: float, to_m: float, duration_s: float, per_km_hour: float
) -> Iterator[Stray]:
    """Knocks, gates and crossing vehicles, at random times and places."""
    for _ in range(rng.poisson(per_km_hour * (to_m - from_m) / 1000 * duration_s / 3600)):
        place_m = rng.uniform(from_m, to_m)
        time_s = rng.uniform(-2, duration_s)
        kind = rng.choice(["knock", "gate", "vehicle"], p=[0.52, 0.15, 0.33])
        if kind == "knock":
            yield knocks(rng, ground, place_m, (time_s,), rng.uniform(10, 38))
        elif kind == "gate":
            yield gate(rng, ground, place_m, time_s)
        else:
            yield _crossing_vehicle(rng, ground, place_m, time_s)

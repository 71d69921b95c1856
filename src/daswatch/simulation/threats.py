"""The four threats: how each sounds and moves, and how strong it is on the fibre."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy import signal

from daswatch.simulation.ground import Ground
from daswatch.simulation.render import Source, render
from daswatch.simulation.shapes import Impact, add_at, band_noise, engine, gain, log_uniform, spells, wander

STRENGTH_BAND_HZ = (10.0, 60.0)
MAX_CREST_DB = 22.0  # how far the loudest blows may stand above the strength


def _beats(rng: Generator, duration_s: float, period_s: float, jitter: float, rests: float = 0) -> np.ndarray:
    """Times of blows. `rests` is the chance of a short rest after each."""
    count = int(2 * duration_s / period_s) + 2
    steps = period_s * np.clip(1 + jitter * rng.standard_normal(count), 0.5, 1.8)
    steps += (rng.random(count) < rests) * rng.uniform(1.5, 5, count)
    times = np.cumsum(steps) - steps[0] + rng.uniform(0, 0.3)
    return times[times < duration_s]


def footsteps(rng: Generator, count: int, rate_hz: float, speed_m_s: float) -> np.ndarray:
    """One walker or runner, or now and then a few together."""
    wave = np.zeros(count)
    cadence_hz = rng.uniform(2.3, 3.3) if speed_m_s > 2.2 else rng.uniform(1.4, 2.4)
    for walker in range(1 if rng.random() < 0.88 else rng.integers(2, 4)):
        step = Impact.draw(rng, (13, 65), (0.015, 0.09))
        toe, toe_s = rng.uniform(0, 0.8) * (rng.random() < 0.5), rng.uniform(0.06, 0.16)
        limp, spread = rng.uniform(0.65, 1), rng.uniform(0.05, 0.3)
        period_s = rng.uniform(0.93, 1.07) ** bool(walker) / cadence_hz
        for k, time_s in enumerate(_beats(rng, count / rate_hz, period_s, rng.uniform(0.01, 0.08))):
            pulse = step.strike(rng, rate_hz) * limp ** (k % 2) * rng.lognormal(0, spread)
            add_at(wave, rate_hz, time_s, pulse)
            add_at(wave, rate_hz, time_s + toe_s, toe * pulse)
    return wave * gain(rng.uniform(0, 3) * wander(rng, count, 12 * rate_hz))


def digging(rng: Generator, count: int, rate_hz: float, speed_m_s: float) -> np.ndarray:
    """A strike, the scrape of the spade, and soil falling on the heap."""
    wave = np.zeros(count)
    spade, soil = Impact.draw(rng, (14, 85), (0.025, 0.16)), Impact.draw(rng, (10, 60), (0.04, 0.2))
    scrape, fall = (log_uniform(rng, low, 0.5) * (rng.random() < 0.85) for low in (0.04, 0.08))
    scrape_hz, scrape_s, fall_s = log_uniform(rng, 25, 140), rng.uniform(0.25, 1.1), rng.uniform(0.6, 1.9)
    wait_s, again = rng.uniform(0.03, 0.5), rng.uniform(0, 0.4) * (rng.random() < 0.35)
    period_s, spread = rng.uniform(1.9, 5), rng.uniform(0.1, 0.45)
    for time_s in _beats(rng, count / rate_hz, period_s, rng.uniform(0.08, 0.3), 0.03):
        force = rng.lognormal(0, spread)
        add_at(wave, rate_hz, time_s, force * spade.strike(rng, rate_hz))
        if rng.random() < again:
            add_at(wave, rate_hz, time_s + rng.uniform(0.25, 0.7), 0.7 * force * spade.strike(rng, rate_hz))
        length = int(scrape_s * rng.uniform(0.6, 1.4) * rate_hz)
        grit = band_noise(rng, length, rate_hz, scrape_hz / 2, scrape_hz * 2) * np.hanning(length) ** 0.7
        add_at(wave, rate_hz, time_s + wait_s * rng.uniform(0.6, 1.4), scrape * rng.lognormal(0, 0.3) * grit)
        if rng.random() < 0.85:
            heap = fall * rng.lognormal(0, 0.3) * soil.strike(rng, rate_hz)
            add_at(wave, rate_hz, time_s + min(fall_s, 0.7 * period_s) * rng.uniform(0.75, 1.25), heap)
    return wave


def hammering(rng: Generator, count: int, rate_hz: float, speed_m_s: float) -> np.ndarray:
    """Even, sharp blows, some with a bounce."""
    wave = np.zeros(count)
    blow = Impact.draw(rng, (32, 190), (0.007, 0.06))
    bounce, bounce_s = rng.uniform(0.1, 0.4) * (rng.random() < 0.3), rng.uniform(0.06, 0.2)
    rests, spread = 0.06 * (rng.random() < 0.35), rng.uniform(0.04, 0.25)
    for time_s in _beats(rng, count / rate_hz, log_uniform(rng, 0.6, 1.65), rng.uniform(0.005, 0.08), rests):
        pulse = blow.strike(rng, rate_hz) * rng.lognormal(0, spread)
        add_at(wave, rate_hz, time_s, pulse)
        add_at(wave, rate_hz, time_s + bounce_s, bounce * pulse)
    return wave


def machinery(rng: Generator, count: int, rate_hz: float, speed_m_s: float) -> np.ndarray:
    """An engine under a changing load, with a bucket or, on some, a breaker."""
    wave = engine(rng, count, rate_hz, log_uniform(rng, 6, 38), log_uniform(rng, 0.01, 0.12))
    rumble_hz = log_uniform(rng, 8, 40)
    wave = wave + log_uniform(rng, 0.03, 0.9) * band_noise(rng, count, rate_hz, rumble_hz / 2, rumble_hz * 2)
    wave *= gain(log_uniform(rng, 0.5, 3.5) * wander(rng, count, log_uniform(rng, 1, 8) * rate_hz))
    if rng.random() < 0.35:  # the throttle is opened and closed
        idling = spells(rng, int(count / rate_hz) + 2, 14, 28)
        wave *= gain(-rng.uniform(3, 11) * np.interp(np.arange(count) / rate_hz, np.arange(len(idling)), idling))
    bucket, force = Impact.draw(rng, (6, 40), (0.06, 0.45)), log_uniform(rng, 1.3, 7)
    breaker, breaker_hz = Impact.draw(rng, (25, 90), (0.01, 0.03)), rng.uniform(5, 14) * (rng.random() < 0.1)
    for time_s in _beats(rng, count / rate_hz, log_uniform(rng, 2, 8), rng.uniform(0.1, 0.35)):
        thump = bucket.strike(rng, rate_hz)
        heft = np.sqrt(np.sum(thump**2) / (0.12 * rate_hz))  # so that short and long thumps are as heavy
        add_at(wave, rate_hz, time_s, force * rng.lognormal(0, 0.3) * thump / max(heft, 0.15) ** 0.7)
        for k in range(int(breaker_hz * rng.uniform(0, 2.5))):
            add_at(wave, rate_hz, time_s + 0.3 + k / breaker_hz, force * breaker.strike(rng, rate_hz))
    return wave


SOUNDS: dict[str, Callable[[Generator, int, float, float], np.ndarray]] = {
    "footsteps": footsteps,
    "digging": digging,
    "hammering": hammering,
    "machinery": machinery,
}


def draw_speed(rng: Generator, label: str) -> float:
    """Speed along the cable. A walker who crosses it makes little headway along it."""
    if label != "footsteps":
        return 0.0
    low, high = [(0.7, 1.9), (2.3, 4.2), (0.1, 0.7)][rng.choice(3, p=[0.72, 0.16, 0.12])]
    return rng.uniform(low, high) * rng.choice([-1, 1])


def threat_source(
    rng: Generator, label: str, ground: Ground, span_s: tuple[float, float], place_m: float, speed_m_s: float
) -> Source:
    """A threat of no particular strength, which is at `place_m` when it starts."""
    seed, duration_s = rng.integers(2**63), span_s[1] - span_s[0]
    patch = replace(
        ground,
        speed_m_s=ground.speed_m_s * rng.lognormal(0, 0.15),
        fade_m=ground.fade_m * rng.lognormal(0.3 * (label == "machinery"), 0.3),
    )

    def sound(rate_hz: float) -> np.ndarray:
        return SOUNDS[label](np.random.default_rng(seed), int(duration_s * rate_hz), rate_hz, abs(speed_m_s))

    offset_m = log_uniform(rng, 2, 30) if label == "machinery" else log_uniform(rng, 0.5, 14)
    return Source(np.array(span_s), place_m + np.array([0, speed_m_s * duration_s]), offset_m, patch, sound)


def frame_rms(samples: np.ndarray, rate_hz: float) -> np.ndarray:
    """RMS of 50 ms frames in the band that defines strength: [channel, time] to [channel, frame]."""
    band = (STRENGTH_BAND_HZ[0], min(STRENGTH_BAND_HZ[1], 0.47 * rate_hz))
    heard = signal.sosfilt(signal.butter(4, band, "bandpass", fs=rate_hz, output="sos"), samples)
    frame = round(0.05 * rate_hz)
    return np.sqrt((heard[:, : heard.shape[1] // frame * frame] ** 2).reshape(len(heard), -1, frame).mean(axis=2))


def with_strength(
    source: Source,
    strength_db: float,
    positions_m: np.ndarray,
    coupling: np.ndarray,
    noise_rms: np.ndarray,
    rate_hz: float,
) -> Source:
    """Scale `source` to a strength over `noise_rms[channel]`.

    Strength is the 95th percentile of frames on the loudest channel. Blows so sparse that this would make
    them deafening get less. It is measured over the first minute.
    """
    first_s = int(max(source.times_s[0], 0))
    span_s = min(source.times_s[-1] - first_s, 60)
    middle_m = np.interp(first_s + span_s / 2, source.times_s, source.positions_m)
    near = np.argsort(np.abs(positions_m - middle_m))[:24]
    near = np.sort(near)[:: 2 if np.ptp(positions_m[near]) < 50 else 1]
    heard = np.hstack(list(render([source], positions_m[near], rate_hz, int(span_s * rate_hz), first_s)))
    frames = frame_rms(heard, rate_hz) * coupling[near, None] / np.median(noise_rms[near])
    loud = float(np.percentile(frames, 95, axis=1).max())
    factor = float(gain(strength_db)) / max(loud, float(frames.max() / gain(MAX_CREST_DB)), 1e-12)
    return source.scaled(factor)

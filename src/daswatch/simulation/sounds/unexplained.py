"""Lasting activity that none of the named classes describes."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator

from daswatch.simulation.shapes import CARRIED_SHARE, Impact, band_noise, engine, gain, log_uniform, sometimes, wander
from daswatch.simulation.sounds.wave import Sound, beats, repeat


def leak(rng: Generator, duration_s: float, rate_hz: float) -> Sound:
    """A broad hiss with no tones, which may be quite steady."""
    low_hz = min(log_uniform(rng, 15, 200), 0.25 * rate_hz)
    count = int(duration_s * rate_hz)
    sound = Sound(
        band_noise(rng, count, rate_hz, low_hz, low_hz * log_uniform(rng, 2.5, 20), rng.uniform(1, 6)), rate_hz
    )
    sound.swell(rng, log_uniform(rng, 0.1, 2.5), log_uniform(rng, 0.5, 8))
    sound.wave *= np.minimum(sound.times_s / log_uniform(rng, 0.1, 3), 1)
    return sound


def oddity(rng: Generator, duration_s: float, rate_hz: float) -> Sound:
    """A random sound under a random envelope, which stands for every tool that nobody thought of."""
    sound = Sound.silence(duration_s, rate_hz)
    for _ in range(rng.integers(1, 3)):
        layer = _texture(rng, sound)
        sound.wave += layer / (layer.std() + 1e-9) * _envelope(rng, sound) * rng.lognormal(0, 0.5)
    return sound


def _texture(rng: Generator, sound: Sound) -> np.ndarray:
    """Noise, a tone that glides, or a patter."""
    count = sound.count
    rate_hz = sound.rate_hz
    pitch_hz = log_uniform(rng, 8, min(800, CARRIED_SHARE * rate_hz))
    kind = rng.choice(["noise", "glide", "patter"], p=[0.55, 0.25, 0.2])
    if kind == "noise":
        width = log_uniform(rng, 1.1, 4)
        return band_noise(rng, count, rate_hz, pitch_hz / width, pitch_hz * width, rng.uniform(2, 10))
    if kind == "glide":
        pitches_hz = pitch_hz * np.exp(rng.uniform(0.1, 0.6) * wander(rng, count, log_uniform(rng, 0.5, 6) * rate_hz))
        return np.sin(2 * np.pi * np.cumsum(np.minimum(pitches_hz, 0.47 * rate_hz)) / rate_hz)
    times_s = rng.uniform(0, count / rate_hz, int(log_uniform(rng, 3, 25) * count / rate_hz) + 1)
    pulse = Impact.draw(rng, (pitch_hz, 1.1 * pitch_hz), (0.005, 0.06)).strike(rng, rate_hz)
    return repeat(times_s, rng.lognormal(0, 0.5, len(times_s)), pulse, count, rate_hz)


def _envelope(rng: Generator, sound: Sound) -> np.ndarray:
    """Swells, spells of work, or a slow beat."""
    envelope = Sound(np.ones(sound.count), sound.rate_hz)
    kind = rng.choice(["swells", "spells", "beat"])
    if kind == "swells":
        envelope.swell(rng, rng.uniform(2.5, 8), log_uniform(rng, 0.3, 4))
    elif kind == "spells":
        envelope.work_in_spells(rng, log_uniform(rng, 0.7, 6), log_uniform(rng, 0.4, 4), rng.uniform(8, 40), 0.1)
    else:
        phase = sound.times_s / log_uniform(rng, 0.9, 6) % 1
        envelope.wave *= gain(-rng.uniform(6, 25) * (phase if rng.random() < 0.5 else np.abs(2 * phase - 1)))
    return envelope.wave


# The four below are never trained on, so they test whether something new is noticed.


def winching(rng: Generator, duration_s: float, rate_hz: float) -> Sound:
    """A cable puller: runs of a ratchet's clicks."""
    sound = Sound.silence(duration_s, rate_hz)
    click = Impact.draw(rng, (40, 120), (0.006, 0.02))
    clicks_hz = rng.uniform(6, 14)
    period_s = rng.uniform(1.5, 3)
    for time_s in beats(rng, duration_s, period_s, 0.1):
        for k in range(int(0.55 * period_s * clicks_hz)):
            sound.add(time_s + k / clicks_hz, click.strike(rng, rate_hz))
    return sound


def jetting(rng: Generator, duration_s: float, rate_hz: float) -> Sound:
    """A suction excavator: the tone of a blower, a roar that chokes and clears, and stones in the hose."""
    count = int(duration_s * rate_hz)
    sound = Sound(band_noise(rng, count, rate_hz, 20, 150), rate_hz)
    sound.swell(rng, 4, 2)
    sound.wave += rng.uniform(0.2, 0.8) * engine(rng, count, rate_hz, rng.uniform(25, 40), 0.01)
    stone = Impact.draw(rng, (50, 150), (0.01, 0.03))
    for time_s in rng.uniform(0, duration_s, int(duration_s)):
        sound.add(time_s, 3 * rng.lognormal(0, 0.5) * stone.strike(rng, rate_hz))
    return sound


def pile_vibrating(rng: Generator, duration_s: float, rate_hz: float) -> Sound:
    """A vibrator that runs up through the ground's resonance and down again, over and over."""
    sound = Sound.silence(duration_s, rate_hz)
    run_up = np.abs(np.sin(np.pi * sound.times_s / rng.uniform(6, 14))) ** 0.5
    pitches_hz = 6 + rng.uniform(20, 34) * run_up
    phase = 2 * np.pi * np.cumsum(pitches_hz) / rate_hz
    sound.wave += pitches_hz * (np.sin(phase) + sometimes(rng, 0.5, 0.1, 0.5) * np.sin(2 * phase))
    return sound


def raking(rng: Generator, duration_s: float, rate_hz: float) -> Sound:
    """Long scrapes through gravel, with no blow."""
    sound = Sound.silence(duration_s, rate_hz)
    pitch_hz = log_uniform(rng, 25, 80)
    period_s = rng.uniform(1.8, 3.5)
    for time_s in beats(rng, duration_s, period_s, 0.2):
        length = int(rng.uniform(0.4, 0.7) * period_s * rate_hz)
        sound.add(time_s, band_noise(rng, length, rate_hz, pitch_hz / 2, pitch_hz * 2) * np.hanning(length))
    return sound

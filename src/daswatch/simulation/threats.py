"""Staging threats: where and when each happens, and how strong it is on the fibre."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np
from numpy.random import Generator
from scipy import signal

from daswatch.features.grid import Band
from daswatch.simulation.activities import ACTIVITIES, Activity, usual_activity, usual_speed
from daswatch.simulation.render import Source, render
from daswatch.simulation.shapes import STRENGTH_BAND_HZ, gain, log_uniform
from daswatch.simulation.site import Site
from daswatch.simulation.sounds.wave import Sound
from daswatch.types import NAMED_THREATS, Label, Layout

APART_M = 90.0  # threats that are this far apart, or this long after each other, can be scored on their own
APART_S = 35.0
MACHINE_WIDTH_M = 46.0
FRAME_S = 0.05
MEASURED_S = 60  # strength is measured over at most this much of a threat
MEASURED_CHANNELS = 24


@dataclass(frozen=True)
class Threat:
    """A threat to stage. Times are seconds into the recording, and may reach outside it.

    `activity` is a key of `ACTIVITIES`; by default it is the usual one of the class. `offset_m` is its distance
    from the cable; by default it is drawn from the activity's range.
    """

    label: str
    start_s: float
    end_s: float
    position_m: float
    strength_db: float
    speed_m_s: float = 0.0
    activity: str | None = None
    offset_m: float | None = None

    @property
    def kind(self) -> Activity:
        return ACTIVITIES[self.activity] if self.activity else usual_activity(self.label, self.speed_m_s)

    @property
    def end_position_m(self) -> float:
        return self.position_m + self.speed_m_s * (self.end_s - self.start_s)

    def as_label(self, start: datetime, duration_s: float) -> Label:
        """The part that lies within a recording."""
        span_s = np.clip([self.start_s, self.end_s], 0, duration_s)
        label = track_label(self.label, start, span_s, self.position_m + self.speed_m_s * (span_s - self.start_s))
        if self.label == "machinery" and not self.kind.high_pitched:
            return replace(label, width_m=MACHINE_WIDTH_M)
        return label

    def meets(self, other: Threat) -> bool:
        """Too close in both time and place to be scored apart."""
        ours = sorted([self.position_m, self.end_position_m])
        theirs = sorted([other.position_m, other.end_position_m])
        gap_m = max(ours[0] - theirs[1], theirs[0] - ours[1])
        gap_s = max(self.start_s - other.end_s, other.start_s - self.end_s)
        return gap_m < APART_M and gap_s < APART_S


NoiseLevel = Callable[[Band, Threat], np.ndarray]  # the RMS in a band, [channel], that a threat's strength is over


@dataclass(frozen=True, eq=False)
class StagedThreat:
    """A threat with its source, and the times of its blows in seconds into the recording, in order."""

    threat: Threat
    source: Source
    blows_s: np.ndarray


def track_label(name: str, start: datetime, span_s: np.ndarray, span_m: np.ndarray) -> Label:
    """A label from its two ends, in seconds after `start` and in metres."""
    begin, end = (start + timedelta(seconds=round(float(time_s), 3)) for time_s in span_s)
    return Label(name, begin, end, round(float(span_m[0]), 1), round(float(span_m[1]), 1))


def plan_threats(
    rng: Generator,
    layout: Layout,
    duration_s: float,
    count: int,
    strength_db: tuple[float, float] = (10, 25),
    lasting_s: tuple[float, float] | None = None,
    activities: Sequence[str] = (),
) -> list[Threat]:
    """Up to `count` threats that keep apart; fewer, if there is no room.

    They take `activities` in turn or, by default, the usual activity of each named class.
    """
    planned: list[Threat] = []
    order = rng.permutation(activities or NAMED_THREATS)
    inset_m = min(15, layout.length_m / 4)
    ends_m = (layout.first_channel_m + inset_m, layout.last_channel_m - inset_m)
    for _ in range(100 * count):
        if len(planned) == count:
            break
        name = str(order[len(planned) % len(order)])
        kind = ACTIVITIES[name] if activities else usual_activity(name, 0)
        length_s = min(rng.uniform(*(lasting_s or kind.lasting_s)), 0.8 * duration_s)
        start_s = rng.uniform(min(12, 0.15 * duration_s), duration_s - length_s)
        threat = Threat(
            kind.label,
            start_s,
            start_s + length_s,
            position_m=rng.uniform(min(ends_m), max(ends_m)),
            strength_db=rng.uniform(*strength_db),
            speed_m_s=kind.draw_speed(rng) if activities else usual_speed(rng, name),
            activity=name if activities else None,
        )
        if ends_m[0] <= threat.end_position_m <= ends_m[1] and not any(map(threat.meets, planned)):
            planned.append(threat)
    return sorted(planned, key=lambda threat: threat.start_s)


def stage(rng: Generator, site: Site, threat: Threat, noise_level: NoiseLevel) -> StagedThreat:
    """Give a threat its sound and its patch of ground, and scale it to its strength."""
    kind = threat.kind
    seed = rng.integers(2**63)
    ground = replace(
        site.ground,
        speed_m_s=site.ground.speed_m_s * rng.lognormal(0, 0.15),
        fade_m=site.ground.fade_m * rng.lognormal(0.3 * (threat.label == "machinery"), 0.3),
    )

    def sound_at(rate_hz: float) -> Sound:
        return kind.sound(np.random.default_rng(seed), threat.end_s - threat.start_s, rate_hz)

    drawn_offset_m = log_uniform(rng, *kind.offset_m)
    source = Source(
        times_s=np.array([threat.start_s, threat.end_s]),
        positions_m=np.array([threat.position_m, threat.end_position_m]),
        offset_m=drawn_offset_m if threat.offset_m is None else threat.offset_m,
        ground=ground,
        sound=lambda rate_hz: sound_at(rate_hz).wave,
    )
    sound = sound_at(site.layout.rate_hz)
    band = _loudest_octave(sound) if kind.high_pitched else STRENGTH_BAND_HZ
    unscaled = _strength(
        replace(source, sound=lambda _: sound.wave), site, band, noise_level(band, threat), kind.crest_db
    )
    source = source.scaled(float(gain(threat.strength_db)) / unscaled)
    return StagedThreat(threat, source, threat.start_s + np.sort(sound.blows_s))


def frame_rms(samples: np.ndarray, rate_hz: float, band: Band = STRENGTH_BAND_HZ) -> np.ndarray:
    """RMS of 50 ms frames in a band: [channel, time] to [channel, frame]."""
    carried = (band[0], min(band[1], 0.47 * rate_hz))
    heard = signal.sosfilt(signal.butter(4, carried, "bandpass", fs=rate_hz, output="sos"), samples)
    frame = round(FRAME_S * rate_hz)
    frames = heard[:, : heard.shape[1] // frame * frame].reshape(len(heard), -1, frame)
    return np.sqrt((frames**2).mean(axis=2))


def _loudest_octave(sound: Sound) -> Band:
    frequencies_hz, power = signal.welch(sound.wave, sound.rate_hz, nperseg=min(sound.count, 512))
    lows_hz = np.geomspace(6, sound.rate_hz / 4, 24)
    powers = [power[(frequencies_hz >= low_hz) & (frequencies_hz <= 2 * low_hz)].sum() for low_hz in lows_hz]
    low_hz = float(lows_hz[np.argmax(powers)])
    return low_hz, 2 * low_hz


def _strength(source: Source, site: Site, band: Band, noise_rms: np.ndarray, crest_db: float) -> float:
    """The 95th percentile of a source's frames on its loudest channel, as a factor over the noise near it.

    Blows so sparse that this would miss them count by their peak, less `crest_db`.
    """
    positions_m = site.layout.positions_m
    rate_hz = site.layout.rate_hz
    first_s = int(max(source.times_s[0], 0))
    span_s = min(source.times_s[-1] - first_s, MEASURED_S)
    middle_m = np.interp(first_s + span_s / 2, source.times_s, source.positions_m)
    near = np.sort(np.argsort(np.abs(positions_m - middle_m))[:MEASURED_CHANNELS])
    if np.ptp(positions_m[near]) < 50:  # neighbours within a gauge length hear much the same
        near = near[::2]
    heard = np.hstack(list(render([source], positions_m[near], rate_hz, int(span_s * rate_hz), first_s)))
    frames = frame_rms(heard, rate_hz, band) * site.coupling[near, None] / np.median(noise_rms[near])
    return loudness(frames, crest_db)


def loudness(frames: np.ndarray, crest_db: float) -> float:
    """The strength of `frames[channel, frame]`, as a factor."""
    loud = float(np.percentile(frames, 95, axis=1).max())
    return max(loud, float(frames.max() / gain(crest_db)), 1e-12)

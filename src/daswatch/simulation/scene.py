"""One simulated recording of a site, with its labels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise, takewhile

import numpy as np
from numpy.random import Generator

from daswatch.simulation.noise import Fields, add_glitches
from daswatch.simulation.nuisances import strays
from daswatch.simulation.render import Source, render
from daswatch.simulation.site import Site
from daswatch.simulation.threats import draw_speed, frame_rms, threat_source, with_strength
from daswatch.simulation.traffic import STEP_S, Trip, trips
from daswatch.types import BACKGROUND, THREATS, VEHICLE, Block, Label, Layout

START = datetime(2026, 3, 14, 9, tzinfo=UTC)
APART_M, APART_S = 90.0, 35.0
MACHINE_WIDTH_M = 46.0
TRACK_ERROR_M = 4.0
MIN_VEHICLE_M_S = 1.5


@dataclass(frozen=True)
class Threat:
    """A threat to stage. Times are seconds into the recording, and may reach outside it."""

    label: str
    start_s: float
    end_s: float
    position_m: float
    strength_db: float
    speed_m_s: float = 0.0

    @property
    def end_position_m(self) -> float:
        return self.position_m + self.speed_m_s * (self.end_s - self.start_s)

    def as_label(self, start: datetime, duration_s: float) -> Label:
        """The part that lies within a recording."""
        span_s = np.clip([self.start_s, self.end_s], 0, duration_s)
        label = _label(self.label, start, span_s, self.position_m + self.speed_m_s * (span_s - self.start_s))
        return replace(label, width_m=MACHINE_WIDTH_M) if self.label == "machinery" else label

    def meets(self, other: Threat) -> bool:
        """Too close in both time and place to be scored apart."""
        (a, b), (c, d) = (sorted([t.position_m, t.end_position_m]) for t in (self, other))
        return max(a - d, c - b) < APART_M and max(self.start_s - other.end_s, other.start_s - self.end_s) < APART_S


def plan_threats(
    rng: Generator,
    layout: Layout,
    duration_s: float,
    count: int,
    strength_db: tuple[float, float] = (10, 25),
    lasting_s: tuple[float, float] = (25, 60),
    labels: Sequence[str] = THREATS,
) -> list[Threat]:
    """Up to `count` threats that take the classes in turn and keep apart. Fewer, if there is no room."""
    planned: list[Threat] = []
    order = rng.permutation(labels)
    inset_m = min(15, layout.length_m / 4)
    for _ in range(100 * count):
        label = str(order[len(planned) % len(order)])
        length_s = min(rng.uniform(*lasting_s), 0.8 * duration_s)
        start_s = rng.uniform(min(12, 0.15 * duration_s), duration_s - length_s)
        ends_m = (layout.first_channel_m + inset_m, layout.last_channel_m - inset_m)
        place_m = rng.uniform(min(ends_m), max(ends_m))
        threat = Threat(label, start_s, start_s + length_s, place_m, rng.uniform(*strength_db), draw_speed(rng, label))
        if (
            len(planned) < count
            and ends_m[0] <= threat.end_position_m <= ends_m[1]
            and not any(map(threat.meets, planned))
        ):
            planned.append(threat)
    return sorted(planned, key=lambda threat: threat.start_s)


def stage(rng: Generator, site: Site, threats: Sequence[Threat], noise_rms: np.ndarray) -> list[Source]:
    """Sources for `threats`, at their strengths over `noise_rms[channel]`."""
    layout, sources = site.layout, []
    for threat in threats:
        span_s = (threat.start_s, threat.end_s)
        source = threat_source(rng, threat.label, site.ground, span_s, threat.position_m, threat.speed_m_s)
        sources.append(
            with_strength(source, threat.strength_db, layout.positions_m, site.coupling, noise_rms, layout.rate_hz)
        )
    return sources


class Scene:
    """A recording of `site`. It is made as it is read, so it can be of any length. The noise floor is about 1."""

    def __init__(
        self,
        site: Site,
        seed: int,
        duration_s: float,
        threats: Sequence[Threat] = (),
        traffic: bool = True,
        weather: bool | None = None,
        start: datetime = START,
        over_background: bool = False,
    ) -> None:
        """`weather` is wind and rain; left out, each comes by chance.

        Strengths count from the site's noise floor or, with `over_background`, from all that is usually heard
        there: hum, weather and the rumble of a busy road too.
        """
        rng = np.random.default_rng([seed, 1])
        layout = self.layout = site.layout
        self.site, self.seed, self.duration_s, self.weather, self.start = (site, seed, duration_s, weather, start)
        self.sources = [hum.source(duration_s, int(rng.integers(2**63))) for hum in site.hums]
        ends_m = (layout.first_channel_m, layout.last_channel_m)
        self.sources += strays(rng, site.ground, *ends_m, duration_s, site.strays_per_km_hour)
        self.labels = [threat.as_label(start, duration_s) for threat in threats]
        for trip in trips(rng, site.road, duration_s) if traffic else ():
            self.sources += trip.sources
            self.labels += self._vehicle_labels(trip)
        self.sources += stage(rng, site, threats, self._usual_rms() if over_background and threats else site.noise_rms)
        self.labels.sort(key=lambda label: label.start)

    @property
    def background(self) -> Label:
        """Says that nothing happened but what the other labels say."""
        middle_m = (self.layout.first_channel_m + self.layout.last_channel_m) / 2
        whole = _label(BACKGROUND, self.start, np.array([0, self.duration_s]), np.full(2, middle_m))
        return replace(whole, width_m=round(self.layout.length_m, 1))

    def blocks(self) -> Iterator[Block]:
        site, layout = self.site, self.layout
        rng = np.random.default_rng([self.seed, 2])
        make = Fields(rng, layout.positions_m, layout.rate_hz, self.duration_s)
        fields = [
            make.instrument(site.instrument_rms, site.colour_hz, site.fading_db),
            make.ambient(site.ambient_rms, site.ambient_hz, site.unrest_db, site.ground.gauge_m * rng.uniform(0, 1.5)),
        ]
        for weather in (make.wind, make.rain):
            if rng.random() < (0.15 if self.weather is None else self.weather):
                fields.append(weather(site.coupling))
        if rng.random() < 0.3:
            fields.append(make.common_mode(np.ones(layout.channels)))
        fields += [make.crackle(site.noise_rms, *stretch) for stretch in site.unstable_m]
        done = 0
        for heard in render(self.sources, layout.positions_m, layout.rate_hz, round(self.duration_s * layout.rate_hz)):
            samples = heard * site.coupling[:, None].astype(np.float32)
            for field in fields:
                field.add_to(samples, done)
            add_glitches(rng, samples, layout.rate_hz, site.glitches_per_channel_hour)
            yield Block.of(
                np.ascontiguousarray(samples.T), layout, self.start + timedelta(seconds=done / layout.rate_hz)
            )
            done += samples.shape[1]

    def _usual_rms(self) -> np.ndarray:
        """Each channel's median level over the first minute."""
        early = takewhile(lambda block: block.start < self.start + timedelta(seconds=60), self.blocks())
        frames = np.hstack([frame_rms(block.samples.T, block.rate_hz) for block in early])
        return np.maximum(self.site.noise_rms, np.median(frames, axis=1))

    def _vehicle_labels(self, trip: Trip) -> Iterator[Label]:
        """Straight tracks for the parts of a trip that are moving and beside the fibre."""
        times_s, positions_m = trip.times_s, trip.positions_m
        seen = np.abs(np.gradient(positions_m)) / STEP_S > MIN_VEHICLE_M_S
        seen &= (times_s >= 0) & (times_s <= self.duration_s)
        seen &= (positions_m >= self.layout.first_channel_m) & (positions_m <= self.layout.last_channel_m)
        for first, stop in np.flatnonzero(np.diff(seen, prepend=False, append=False)).reshape(-1, 2):
            for a, b in pairwise(_corners(positions_m, first, stop - 1)):
                if b > a:
                    yield _label(VEHICLE, self.start, times_s[[a, b]], positions_m[[a, b]])


def _corners(positions_m: np.ndarray, first: int, last: int) -> list[int]:
    """Where to bend a track so that straight lines stay within `TRACK_ERROR_M` of it."""
    errors = np.abs(
        positions_m[first : last + 1] - np.linspace(positions_m[first], positions_m[last], last - first + 1)
    )
    if errors.max() <= TRACK_ERROR_M:
        return [first, last]
    worst = first + int(errors.argmax())
    return _corners(positions_m, first, worst)[:-1] + _corners(positions_m, worst, last)


def _label(name: str, start: datetime, span_s: np.ndarray, span_m: np.ndarray) -> Label:
    begin, end = (start + timedelta(seconds=round(float(time_s), 3)) for time_s in span_s)
    return Label(name, begin, end, round(float(span_m[0]), 1), round(float(span_m[1]), 1))


def add_threats(block: Block, threats: Sequence[Threat], seed: int = 0) -> Block:
    """A real recording with simulated threats in it. Their strengths count from its median level."""
    rng = np.random.default_rng([seed, 4])
    site = replace(Site.draw(seed, block.layout), coupling=np.ones(block.layout.channels))
    samples = block.samples.T.astype(np.result_type(block.samples, np.float32), order="C")
    noise_rms = np.median(frame_rms(samples - samples[:, :1], block.rate_hz), axis=1)
    done = 0
    for heard in render(
        stage(rng, site, threats, noise_rms), block.layout.positions_m, block.rate_hz, len(block.samples)
    ):
        samples[:, done : done + heard.shape[1]] += heard
        done += heard.shape[1]
    return replace(block, samples=np.ascontiguousarray(samples.T))

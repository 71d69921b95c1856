"""One simulated recording of a site, with its labels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cache, cached_property
from itertools import pairwise, takewhile
from typing import Literal

import numpy as np
from scipy import ndimage

from daswatch.features.grid import Band
from daswatch.simulation.noise import Field, Fields, add_glitches
from daswatch.simulation.nuisances import Stray, idling, strays
from daswatch.simulation.render import render
from daswatch.simulation.shapes import STRENGTH_BAND_HZ
from daswatch.simulation.site import Site
from daswatch.simulation.threats import StagedThreat, Threat, frame_rms, stage, track_label
from daswatch.simulation.traffic import STEP_S, Trip, trips
from daswatch.simulation.trains import trains
from daswatch.types import BACKGROUND, VEHICLE, Block, Label

START = datetime(2026, 3, 14, 9, tzinfo=UTC)
TRACK_ERROR_M = 4.0  # a vehicle's labels stay this near its true track
MIN_VEHICLE_M_S = 1.5
MIN_VEHICLE_DB = 5.0  # a vehicle that stays fainter than this cannot be heard
QUIET_VEHICLE_S = 4.0  # for this long, and is not labelled
WEATHER_CHANCE = 0.15  # of wind, and of rain
STORM_CHANCE = 0.4  # that rain is a downpour, and that it comes with thunder
COMMON_MODE_CHANCE = 0.3
CUT_RMS = 1e-3  # of the samples beyond a cut, where the noise floor is about 1
UNIT = "nm/m/s"  # the noise floor is then about that of a real interrogator
USUAL_S = 60  # the usual level is the median of so much


@dataclass(frozen=True)
class Cut:
    """From `start_s` into the recording, nothing comes from beyond `position_m` but the receiver's own noise."""

    position_m: float
    start_s: float


class Scene:
    """A recording of `site`. It is made as it is read, so it can be of any length. The noise floor is about 1."""

    def __init__(
        self,
        site: Site,
        seed: int,
        duration_s: float,
        threats: Sequence[Threat] = (),
        traffic: bool | Sequence[Trip] = True,
        weather: bool | Literal["storm"] | None = None,
        start: datetime = START,
        over_background: bool | Literal["at the time"] = False,
        harmless: Sequence[Stray] = (),
        cuts: Sequence[Cut] = (),
    ) -> None:
        """`traffic` is the site's own, or none, or the trips that are given. `weather` is wind and rain; left out,
        each comes by chance, and a storm has a downpour and thunder. `harmless` adds to the site's own strays.

        Strengths count from the site's noise floor or, with `over_background`, from all that is usually heard
        there: hum, weather and the rumble of a busy road too. Or they count from what is heard "at the time".
        """
        self.site = site
        self.layout = replace(site.layout, gauge_m=site.ground.gauge_m, unit=UNIT)
        self.seed = seed
        self.duration_s = duration_s
        self.weather = weather
        self.start = start
        self.cuts: Sequence[Cut] = ()  # until the threats have been scaled to the sound fibre
        rng = np.random.default_rng([seed, 1])
        ends_m = (self.layout.first_channel_m, self.layout.last_channel_m)
        self.strays = [*strays(rng, site.ground, *ends_m, duration_s, site.strays_per_km_hour), *harmless]
        self.sources = [hum.source(duration_s, int(rng.integers(2**63))) for hum in site.hums]
        self.sources += [stray.source for stray in self.strays]
        self.labels = [threat.as_label(start, duration_s) for threat in threats]
        if traffic is True:
            self.sources += idling(rng, site.road, duration_s)
            traffic = (*trips(rng, site.road, duration_s), *trains(rng, site.railway, duration_s))
        for trip in traffic or ():
            self.sources += trip.sources
            self.labels += self._vehicle_labels(trip)
        self._heard_frames = cache(self._frames)
        noise_level = {False: self._floor_level, True: self._usual_level, "at the time": self._passing_level}[
            over_background
        ]
        self.staged: list[StagedThreat] = [stage(rng, site, threat, noise_level) for threat in threats]
        self.sources += [one.source for one in self.staged]
        del self._heard_frames
        self.cuts = cuts
        self.labels.sort(key=lambda label: label.start)

    @property
    def background(self) -> Label:
        """Says that nothing happened but what the other labels say."""
        middle_m = (self.layout.first_channel_m + self.layout.last_channel_m) / 2
        whole = track_label(BACKGROUND, self.start, np.array([0, self.duration_s]), np.full(2, middle_m))
        return replace(whole, width_m=round(self.layout.length_m, 1))

    @property
    def km_hours(self) -> float:
        return self.layout.length_m / 1000 * self.duration_s / 3600

    def blocks(self) -> Iterator[Block]:
        site = self.site
        layout = self.layout
        rng = np.random.default_rng([self.seed, 2])
        fields = [*self._floor, *self._passing_noise(Fields(rng, layout.positions_m, layout.rate_hz, self.duration_s))]
        done = 0
        for heard in render(self.sources, layout.positions_m, layout.rate_hz, round(self.duration_s * layout.rate_hz)):
            samples = heard * site.coupling[:, None].astype(np.float32)
            for field in fields:
                field.add_to(samples, done)
            add_glitches(rng, samples, layout.rate_hz, site.glitches_per_channel_hour)
            for cut in self.cuts:
                first_channel = np.searchsorted(layout.positions_m, cut.position_m)
                beyond = samples[first_channel:, max(0, round(cut.start_s * layout.rate_hz) - done) :]
                beyond[:] = rng.normal(0, CUT_RMS, beyond.shape)
            start = self.start + timedelta(seconds=done / layout.rate_hz)
            yield Block.of(np.ascontiguousarray(samples.T), layout, start)
            done += samples.shape[1]

    @cached_property
    def _floor(self) -> list[Field]:
        """The noise that is always there."""
        site = self.site
        rng = np.random.default_rng([self.seed, 9])
        make = Fields(rng, self.layout.positions_m, self.layout.rate_hz, self.duration_s)
        return [
            make.instrument(site.instrument_rms, site.colour_hz, site.fading_db),
            make.ambient(site.ambient_rms, site.ambient_hz, site.unrest_db, site.ground.gauge_m * rng.uniform(0, 1.5)),
        ]

    def _passing_noise(self, make: Fields) -> Iterator[Field]:
        site = self.site
        rng = make.rng
        chance = WEATHER_CHANCE if self.weather is None else float(bool(self.weather))
        storm_chance = 1 if self.weather == "storm" else STORM_CHANCE
        if rng.random() < chance:
            yield make.wind(site.coupling)
        if rng.random() < chance:
            yield make.rain(site.coupling, downpour=rng.random() < storm_chance)
            if rng.random() < storm_chance:
                yield make.thunder(site.coupling)
        if rng.random() < COMMON_MODE_CHANCE:
            yield make.common_mode(np.ones(self.layout.channels))
        for stretch in site.unstable_m:
            yield make.crackle(site.noise_rms, *stretch)

    def _floor_level(self, band: Band, threat: Threat) -> np.ndarray:
        if band == STRENGTH_BAND_HZ:
            return self.site.noise_rms
        return np.hypot(*(field.rms_in(band, self.layout.rate_hz) for field in self._floor))

    def _usual_level(self, band: Band, threat: Threat) -> np.ndarray:
        """Each channel's median level over the first minute."""
        return np.maximum(self._floor_level(band, threat), np.median(self._heard_frames(band, USUAL_S), axis=1))

    def _passing_level(self, band: Band, threat: Threat) -> np.ndarray:
        """The median level while a threat lasts, where it is in the middle of that time."""
        frames = self._heard_frames(band, self.duration_s)
        first, stop = np.clip(np.array([threat.start_s, threat.end_s]) / self.duration_s, 0, 1) * frames.shape[1]
        channel = np.abs(self.layout.positions_m - (threat.position_m + threat.end_position_m) / 2).argmin()
        near = frames[max(channel - 1, 0) : channel + 2, int(first) : int(stop)]
        return np.full(self.layout.channels, np.median(near))

    def _frames(self, band: Band, until_s: float) -> np.ndarray:
        """The RMS of what is heard before the threats are staged, [channel, frame]."""
        early = takewhile(lambda block: block.start < self.start + timedelta(seconds=until_s), self.blocks())
        return np.hstack([frame_rms(block.samples.T, block.rate_hz, band) for block in early])

    def _vehicle_labels(self, trip: Trip) -> Iterator[Label]:
        """Straight tracks for the parts of a trip that are moving, audible and beside the fibre."""
        times_s = trip.times_s
        positions_m = trip.positions_m
        first_m = self.layout.first_channel_m
        last_m = self.layout.last_channel_m
        seen = np.abs(np.gradient(positions_m)) / STEP_S > MIN_VEHICLE_M_S
        seen &= (times_s >= 0) & (times_s <= self.duration_s)
        seen &= ndimage.maximum_filter1d(trip.level_db, round(QUIET_VEHICLE_S / STEP_S)) >= MIN_VEHICLE_DB
        # What counts of a train is the part that is beside the fibre.
        lows_m = np.maximum(positions_m - trip.length_m / 2, first_m)
        highs_m = np.minimum(positions_m + trip.length_m / 2, last_m)
        seen &= lows_m <= highs_m
        middles_m = (lows_m + highs_m) / 2
        for first, stop in np.flatnonzero(np.diff(seen, prepend=False, append=False)).reshape(-1, 2):
            corners = _corners(middles_m, first, stop - 1)
            if trip.length_m:  # a label has one width, so it is renewed each second
                corners = sorted({*corners, *range(first, stop, round(1 / STEP_S))})
            for a, b in pairwise(corners):
                if b > a:
                    label = track_label(VEHICLE, self.start, times_s[[a, b]], middles_m[[a, b]])
                    yield replace(label, width_m=round(float((highs_m - lows_m)[a:b].mean()), 1) or None)


def _corners(positions_m: np.ndarray, first: int, last: int) -> list[int]:
    """Where to bend a track so that straight lines stay within `TRACK_ERROR_M` of it."""
    straight_m = np.linspace(positions_m[first], positions_m[last], last - first + 1)
    errors_m = np.abs(positions_m[first : last + 1] - straight_m)
    if errors_m.max() <= TRACK_ERROR_M:
        return [first, last]
    worst = first + int(errors_m.argmax())
    return _corners(positions_m, first, worst)[:-1] + _corners(positions_m, worst, last)


def add_threats(block: Block, threats: Sequence[Threat], seed: int = 0, quiet_rms: float | None = None) -> Block:
    """A real recording with simulated threats in it. Their strengths count from `quiet_rms`, or its median level."""
    rng = np.random.default_rng([seed, 4])
    site = replace(Site.draw(seed, block.layout), coupling=np.ones(block.layout.channels))
    samples = block.samples.T.astype(np.result_type(block.samples, np.float32), order="C")

    @cache
    def median_level(band: Band) -> np.ndarray:
        if quiet_rms is not None:
            return np.full(block.layout.channels, quiet_rms)
        return np.nanmedian(frame_rms(np.nan_to_num(samples - samples[:, :1]), block.rate_hz, band), axis=1)

    sources = [stage(rng, site, threat, lambda band, _: median_level(band)).source for threat in threats]
    done = 0
    for heard in render(sources, block.layout.positions_m, block.rate_hz, len(block.samples)):
        samples[:, done : done + heard.shape[1]] += heard
        done += heard.shape[1]
    return replace(block, samples=np.ascontiguousarray(samples.T))

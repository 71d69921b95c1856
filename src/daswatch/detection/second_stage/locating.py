"""Where a snippet's source is: along the fibre, and how far from it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from daswatch.detection.second_stage import matched_field
from daswatch.detection.second_stage.matched_field import ANY_SIGN, OFFSETS_M, flank_sum, with_phase_times
from daswatch.detection.second_stage.spectra import Wavefront

MOST_SHIFT_M = 32.0  # a machine 40 m away is loudest nearly this far to either side of its place
LEAST_FLANK_M = 15.0  # of fibre on each side, without which the place and the offset cannot be told apart
FEWEST_CHANNELS = 8
MOST_BANDS = 24  # the others cost as much, and add next to nothing
FINE_SHIFTS_M = np.arange(-5, 5.1, 0.5)
SETTLED_M = 1.0  # a smaller correction of the place is not worth matching again
# Nineteen sources in twenty are nearer than this many times the distance that holds this share of their power.
OFFSET_PER_REACH = 1.5
LOUD_SHARE = 0.75
LEAST_REACH_M = 2.0
WIDEST_PER_OFFSET = 4.0  # beside another source, a near one's `_furthest_m` is seldom more than this many offsets
ABSURD_FACTOR = 4.0  # a splice crackles in phase on a few channels, which matches a source this many times too far
TEMPERATURE = 0.3  # of the likelihood, since neighbouring bands do not err independently


@dataclass(frozen=True)
class Origin:
    """A source at `place_m` along the fibre and `offset_m` from it, with a matched response and soil."""

    place_m: float
    offset_m: float
    response: int
    soil: int

    @property
    def speed_m_s(self) -> float:
        """Of the ground's surface wave at 30 Hz."""
        return float(matched_field.SOIL_SPEEDS_M_S[self.soil])

    def steering(self, positions_m: np.ndarray, frequencies_hz: np.ndarray) -> np.ndarray:
        """[frequency, ...], at `positions_m[...]`."""
        wavenumbers = matched_field.wavenumbers(frequencies_hz, self.soil)
        gauge_m = matched_field.gauge_of(self.response)
        return matched_field.steering(positions_m - self.place_m, self.offset_m, gauge_m, wavenumbers)


@dataclass(frozen=True, eq=False)
class Fix:
    """The origin that matches a snippet best.

    Attributes:
        fit: How much of the coherent power it explains, from 0 to 1.
        likelihood: Of each [response, offset], whatever the soil; the highest is 1.
        is_doubtful: Whether another source was taken out first, or this one is as steady as a pump.
    """

    origin: Origin
    fit: float
    likelihood: np.ndarray
    is_doubtful: bool = False


def locate(wavefront: Wavefront, near_m: float, within_m: float = np.inf) -> Fix | None:
    """None if there is too little fibre around `near_m` to try, or if too much hears it for an offset `within_m`."""
    along_m = wavefront.positions_m - near_m
    flanks = ((side * along_m >= LEAST_FLANK_M) & (side * along_m <= 2 * LEAST_FLANK_M) for side in (-1, 1))
    if len(along_m) < FEWEST_CHANNELS or not all(flank.any() for flank in flanks):
        return None
    wavefront = wavefront.clearest(MOST_BANDS)
    place_m = _middle_m(wavefront, near_m)
    if place_m is None or _furthest_m(wavefront, place_m) > WIDEST_PER_OFFSET * within_m:
        return None
    fix = _fix_at(wavefront, place_m)
    shift_m = _best_shift_m(wavefront, fix.origin)
    if abs(shift_m) > SETTLED_M:
        fix = _fix_at(wavefront, place_m + shift_m)
    likeliest_m = OFFSETS_M[fix.likelihood.sum(axis=0).argmax()]
    return fix if likeliest_m <= ABSURD_FACTOR * _furthest_m(wavefront, fix.origin.place_m) else None


def _middle_m(wavefront: Wavefront, near_m: float) -> float | None:
    """Two channels as far to the left of a source as to the right hear the same, whatever the soil and the gauge."""
    positions_m = wavefront.positions_m
    step_m = np.diff(positions_m).min()
    numbers = np.rint((positions_m - positions_m[0]) / step_m).astype(int)
    phasors = np.zeros((len(wavefront.phasors), numbers[-1] + 1), np.complex64)
    phasors[:, numbers] = wavefront.phasors
    middles_m = positions_m[0] + step_m / 2 * np.arange(2 * numbers[-1] + 1)
    flanks_m = np.minimum(middles_m - positions_m[0], positions_m[-1] - middles_m)
    likeness = {}
    for middle in np.flatnonzero((np.abs(middles_m - near_m) <= MOST_SHIFT_M) & (flanks_m >= LEAST_FLANK_M)):
        left = np.arange(max(0, middle - numbers[-1]), (middle + 1) // 2)
        likeness[middles_m[middle]] = np.abs(np.vecdot(phasors[:, left], phasors[:, middle - left])).sum()
    return max(likeness, key=likeness.__getitem__, default=None)


def _fix_at(wavefront: Wavefront, place_m: float) -> Fix:
    logs = matched_field.match(wavefront, place_m) / TEMPERATURE
    soil, response, offset = np.unravel_index(logs.argmax(), logs.shape)
    origin = Origin(float(place_m), float(OFFSETS_M[offset]), int(response), int(soil))
    likelihood = np.exp(np.maximum(logs - logs.max(), -30)).sum(axis=0)
    likelihood /= 1 + (OFFSETS_M / _furthest_m(wavefront, place_m)) ** 6
    steered = _steered(wavefront, origin, np.zeros(1))[:, 0]
    matched = flank_sum(steered, wavefront.positions_m - place_m)
    fit = np.sum(matched**2) / (np.sum(np.abs(steered).sum(axis=1) ** 2) + 1e-12)
    return Fix(origin, float(fit), likelihood / likelihood.max())


def _furthest_m(wavefront: Wavefront, place_m: float) -> float:
    """What is loud on only a few metres of fibre is near it, in any ground, however little its phases tell."""
    distances_m = np.abs(wavefront.positions_m - place_m)
    order = np.argsort(distances_m)
    within = np.cumsum(wavefront.loudness[order])
    reach_m = distances_m[order][np.searchsorted(within, LOUD_SHARE * within[-1])]
    return OFFSET_PER_REACH * max(float(reach_m), LEAST_REACH_M)


def _best_shift_m(wavefront: Wavefront, origin: Origin) -> float:
    """The shift along the fibre that brings the two flanks into phase."""
    matched = _steered(wavefront, origin, FINE_SHIFTS_M).sum(axis=2)
    return float(FINE_SHIFTS_M[(np.abs(matched) ** 2).sum(axis=0).argmax()])


def _steered(wavefront: Wavefront, origin: Origin, shifts_m: np.ndarray) -> np.ndarray:
    """The phasors with the origin's own phases taken out, [band, shift, channel]."""
    expected = origin.steering(wavefront.positions_m - shifts_m[:, None], wavefront.frequencies_hz)
    return with_phase_times(wavefront.phasors[:, None] * expected.conj(), 2 if origin.response == ANY_SIGN else 1)

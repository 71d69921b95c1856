"""A snippet's spectra, and the phase that its strongest source has on each channel."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from daswatch.detection.second_stage.snippets import Snippet

LOW_HZ = 5.0  # below this is drift
DEAD_S = 0.5  # a channel that is constant for this long has dropped out, and would seem the liveliest
TAPER_S = 0.1
BAND_HZ = 2.0  # the bins of one band are its snapshots; a wave that takes 0.25 s to cross the array stays coherent
LOCATING_HZ = (8.0, 70.0)  # higher, real ground is too uneven to keep a wavefront
CARRIED_SHARE = 0.45  # of the sample rate
FOCUS_M = 20.0  # channels further from the candidate have less say in which source is the strongest
# Work within a few metres of the cable stands out for about this far along it. What lies beyond tells of other sources.
CLOSE_FOCUS_M = 12.0
SURROUNDINGS_M = (15.0, 35.0)  # from and to
CLOSE_BANDS = 16  # a far machine and a near one seldom fill the same bands
SQUARINGS = 3  # of the snapshots' matrix, which leaves little but its first eigenvector
COMMON_SHARE = 0.6  # a band in which the channels are this much in phase holds the laser's noise, and no wave


@dataclass(frozen=True, eq=False)
class Spectra:
    """`values[channel, bin]` of a snippet's usable channels, at `frequencies_hz[bin]`, without drift."""

    values: np.ndarray
    frequencies_hz: np.ndarray
    positions_m: np.ndarray
    rate_hz: float

    @classmethod
    def of(cls, snippet: Snippet, top_hz: float) -> Spectra | None:
        """Only the channels that are whole and alive are used. None if there are none."""
        traces = snippet.samples.T.copy()  # [channel, time], along which every step is several times as fast
        part = round(DEAD_S * snippet.rate_hz)
        firsts = np.arange(0, max(1, traces.shape[1] - part), part)
        highest = np.maximum.reduceat(traces, firsts, axis=1)
        lowest = np.minimum.reduceat(traces, firsts, axis=1)
        varies = highest > lowest
        is_alive = varies | ~varies.any(axis=0)  # what every channel lacks favours none of them
        usable = (np.isfinite(highest) & np.isfinite(lowest) & is_alive).all(axis=1) & varies.any(axis=1)
        if not usable.any():
            return None
        if not usable.all():
            traces = traces[usable]
        traces -= traces.mean(axis=1, keepdims=True)
        taper = np.sin(np.linspace(0, np.pi / 2, round(TAPER_S * snippet.rate_hz), dtype=np.float32)) ** 2
        traces[:, : len(taper)] *= taper
        traces[:, -len(taper) :] *= taper[::-1]
        frequencies_hz = fft.rfftfreq(traces.shape[1], 1 / snippet.rate_hz)
        frequencies_hz = frequencies_hz[frequencies_hz <= top_hz]
        high_pass = (frequencies_hz**2 / np.hypot(frequencies_hz**2, LOW_HZ**2)).astype(np.float32)
        values = fft.rfft(traces)[:, : len(frequencies_hz)] * high_pass
        values /= np.abs(values).max() + np.finfo(np.float32).tiny  # so that any unit can be squared
        return cls(values, frequencies_hz, snippet.positions_m[usable], snippet.rate_hz)

    def in_bands(self) -> tuple[np.ndarray, np.ndarray]:
        """The bins that can locate a source, as `snapshots[band, channel, snapshot]`, and each band's frequency."""
        bins = max(2, round(BAND_HZ / self.frequencies_hz[1]))
        top_hz = min(LOCATING_HZ[1], CARRIED_SHARE * self.rate_hz)
        first, stop = np.searchsorted(self.frequencies_hz, (LOCATING_HZ[0], top_hz))
        bands = (stop - first) // bins
        used = slice(first, first + bands * bins)
        snapshots = self.values[:, used].reshape(-1, bands, bins).transpose(1, 0, 2)
        return snapshots, self.frequencies_hz[used].reshape(bands, bins).mean(axis=1)


@dataclass(frozen=True, eq=False)
class Wavefront:
    """What each channel hears of the strongest source near a place.

    Attributes:
        phasors: [band, channel], with the source's phase, and its share of the channel's power as their size. So a
            channel's coupling, gain and noise count for nothing but how well it hears the source.
        loudness: The source's power on each channel, in no unit.
    """

    phasors: np.ndarray
    loudness: np.ndarray
    frequencies_hz: np.ndarray
    positions_m: np.ndarray

    @classmethod
    def of(cls, spectra: Spectra, near_m: float) -> Wavefront:
        snapshots, frequencies_hz = spectra.in_bands()
        focus = _bell(spectra.positions_m - near_m, FOCUS_M)
        return cls._of_strongest(snapshots, focus, frequencies_hz, spectra.positions_m)

    @classmethod
    def close_by(cls, spectra: Spectra, near_m: float) -> Wavefront:
        """Of what is left once the source that the surroundings hear most is taken out, in its narrowest bands."""
        snapshots, frequencies_hz = spectra.in_bands()
        along_m = spectra.positions_m - near_m
        inner_m, outer_m = SURROUNDINGS_M
        surroundings = _bell(along_m, outer_m) * (1 - _bell(along_m, inner_m)) ** 2
        other = _waveform(snapshots / np.sqrt(_power(snapshots)), surroundings)
        left = snapshots - (snapshots @ other) * other.conj().transpose(0, 2, 1)
        focus = _bell(along_m, CLOSE_FOCUS_M)
        coherence = np.abs(_strongest(left, focus))
        power = coherence**2 * _power(snapshots)[:, :, 0]
        narrowness = (power @ focus**2) / (power.sum(axis=1) + 1e-30) * (coherence @ focus)
        kept = np.sort(np.argsort(-narrowness, kind="stable")[:CLOSE_BANDS])
        return cls._of_strongest(left[kept], focus, frequencies_hz[kept], spectra.positions_m)

    @classmethod
    def _of_strongest(
        cls, snapshots: np.ndarray, focus: np.ndarray, frequencies_hz: np.ndarray, positions_m: np.ndarray
    ) -> Wavefront:
        phasors = _strongest(snapshots, focus)
        common = np.abs(phasors.sum(axis=1)) > COMMON_SHARE * np.abs(phasors).sum(axis=1)
        if common.any():
            phasors[common] = _strongest(_without_common_mode(snapshots[common]), focus)
        sizes = np.abs(phasors)
        power = sizes**2 * _power(snapshots)[:, :, 0]
        loudness = sizes.sum(axis=1) ** 2 @ (power / (power.sum(axis=1, keepdims=True) + 1e-30))
        return cls(phasors, loudness, frequencies_hz, positions_m)

    def clearest(self, bands: int) -> Wavefront:
        """With only the bands in which most is coherent."""
        kept = np.sort(np.argsort(-np.abs(self.phasors).sum(axis=1), kind="stable")[:bands])
        return replace(self, phasors=self.phasors[kept], frequencies_hz=self.frequencies_hz[kept])


def _bell(along_m: np.ndarray, width_m: float) -> np.ndarray:
    return np.exp(-0.5 * (along_m / width_m) ** 2).astype(np.float32)


def _waveform(unit: np.ndarray, focus: np.ndarray) -> np.ndarray:
    """Of the strongest source in `unit[band, channel, snapshot]`, where each channel counts by `focus[channel]`.

    It is the first eigenvector of each band's matrix of snapshots, as [band, snapshot, 1].
    """
    product = (unit * (focus / (focus.sum() + 1e-30))[:, None]).conj().transpose(0, 2, 1) @ unit
    for _ in range(SQUARINGS):
        product = product @ product
    heaviest = np.einsum("bss->bs", product).real.argmax(axis=1)
    source = product[np.arange(len(product)), :, heaviest]
    return (source / (np.linalg.norm(source, axis=1, keepdims=True) + 1e-30))[:, :, None]


def _strongest(snapshots: np.ndarray, focus: np.ndarray) -> np.ndarray:
    """The phasors of the strongest source, from [band, channel, snapshot] to [band, channel]."""
    unit = snapshots / np.sqrt(_power(snapshots))
    coherence = (unit @ _waveform(unit, focus))[:, :, 0]
    by_chance = 1 / snapshots.shape[2]
    size = np.abs(coherence) + 1e-12
    return coherence / size * np.maximum(size**2 - by_chance, 0)


def _without_common_mode(snapshots: np.ndarray) -> np.ndarray:
    """The quietest channels hear the least of anything else."""
    weights = 1 / _power(snapshots)
    return snapshots - (snapshots * (weights / weights.sum(axis=1, keepdims=True))).sum(axis=1, keepdims=True)


def _power(snapshots: np.ndarray) -> np.ndarray:
    return (snapshots.real**2 + snapshots.imag**2).sum(axis=2, keepdims=True) + 1e-30

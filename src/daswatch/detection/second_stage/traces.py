"""The one trace that stands for a snippet: the beam that is steered at its source, or else its liveliest channel."""

from __future__ import annotations

import numpy as np
from scipy import fft

from daswatch.detection.second_stage.locating import Origin
from daswatch.detection.second_stage.spectra import Spectra, Wavefront

NEAR_M = 12.0  # a candidate's own sound is loudest within this distance of it
LIVELINESS_FRAMES = 80
# A source beside the cable is the loudest thing within the first distance, and is seldom so between the other two.
OWN_M = 8.0
AROUND_M = (16.0, 45.0)
SWING_FRAMES = 40  # of a fifth of a second, which is about as long as a blow rings
STEADY_SWING = 0.25  # in nepers of power; steady noise swings about this much from one frame to the next
SWING_FRAME_SAMPLES = 30  # enough for the band in which sources are located


def beam(spectra: Spectra, wavefront: Wavefront, origin: Origin, length: int) -> np.ndarray:
    """`length` samples of unit variance. Each channel counts by how well it keeps the origin's phase in each band."""
    steered = wavefront.phasors * origin.steering(wavefront.positions_m, wavefront.frequencies_hz).conj()
    # A channel in opposite phase is as good as one in phase, so the common phase is found from the squares.
    common = np.exp(0.5j * np.angle((steered**2).sum(axis=1, keepdims=True)))
    weights = (steered / common).real
    for band in range(1, len(weights)):
        weights[band] *= np.copysign(1, weights[band] @ weights[band - 1])
    weights /= np.linalg.norm(weights, axis=1, keepdims=True) + 1e-12
    weights /= np.linalg.norm(spectra.values, axis=1) + 1e-12
    bands = np.searchsorted(wavefront.frequencies_hz, spectra.frequencies_hz).clip(0, len(weights) - 1)
    expected = origin.steering(spectra.positions_m, np.maximum(spectra.frequencies_hz, 1))
    return _as_traces(np.vecdot(expected, weights[bands] * spectra.values.T)[None], length)[0]


def liveliest(spectra: Spectra, place_m: float, length: int) -> np.ndarray:
    """The channels near a place as traces of unit variance, [channel, time], the liveliest first."""
    distances_m = np.abs(spectra.positions_m - place_m)
    traces = _as_traces(spectra.values[distances_m <= max(NEAR_M, distances_m.min())], length)
    return traces[np.argsort(-liveliness(traces))]


def liveliness(traces: np.ndarray) -> np.ndarray:
    """How far each trace's loud moments stand over its quiet ones. The loudest trace may be merely noisy."""
    firsts = np.linspace(0, traces.shape[1], LIVELINESS_FRAMES, endpoint=False).astype(int)
    frames = np.sort(np.add.reduceat(traces.astype(float) ** 2, firsts, axis=1))
    loud = frames[:, -LIVELINESS_FRAMES // 20]
    quiet = frames[:, LIVELINESS_FRAMES // 4]
    return loud / (quiet + 1e-6 * frames[:, -1] + 1e-300)


def own_swing(spectra: Spectra, place_m: float) -> float:
    """How much the level at a place goes up and down, over how much it does around it.

    Work near the cable swings most at its own place. A pump there only steadies what comes from further off.
    """
    distances_m = np.abs(spectra.positions_m - place_m)
    bins = SWING_FRAMES * SWING_FRAME_SAMPLES // 2 + 1
    traces = fft.irfft(spectra.values[:, :bins], SWING_FRAMES * SWING_FRAME_SAMPLES)
    powers = (traces**2).reshape(len(traces), SWING_FRAMES, -1).mean(axis=2) + 1e-30
    own = powers[distances_m <= max(OWN_M, distances_m.min())]
    around = powers[(distances_m > AROUND_M[0]) & (distances_m < AROUND_M[1])]
    if not len(around):
        return np.inf
    around = around / around.mean(axis=1, keepdims=True)
    return float(np.log(own.sum(axis=0)).std() / max(np.log(around.mean(axis=0)).std(), STEADY_SWING))


def _as_traces(values: np.ndarray, length: int) -> np.ndarray:
    traces = fft.irfft(values[:, : length // 2 + 1], length)
    return traces / (traces.std(axis=1, keepdims=True) + 1e-30)

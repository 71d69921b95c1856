"""The default denoisers of release 0.1.0. Clip models that were trained behind them need just the same input."""

from __future__ import annotations

import numpy as np

from daswatch.signal import noise, selection
from daswatch.signal.baselines import threshold_wavelets
from daswatch.signal.denoising import denoise
from daswatch.signal.modes import decompose
from daswatch.signal.settings import Settings
from daswatch.signal.swttv import swttv
from daswatch.signal.traces import Batch
from daswatch.signal.wiener import wiener

UNCHANGED_RULES = {"swttv": "plain", "wavelet": "plain", "svd": "gap"}  # today's names for what those methods did
FLOOR_FRAME = 32
ALIKE = 1.35  # quarters of the band within this ratio were taken to be at one floor


def denoise_as_released(traces: np.ndarray, method: str) -> np.ndarray:
    """Denoise `traces[trace, time]` as release 0.1.0 did when it was given no rule and no noise."""
    if method in UNCHANGED_RULES:
        return denoise(traces, method, rule=UNCHANGED_RULES[method])
    batch = Batch.of(traces, centre=True)
    clean = wiener(batch.values, _floor(batch.values)) if method == "wiener" else _by_modes(batch.values, method)
    return (clean * batch.scale + batch.mean).astype(traces.dtype)


def _floor(values: np.ndarray) -> np.ndarray:
    """Give white noise at the level of the quietest quarters of the band, as [trace, frequency]."""
    power = noise._periodograms(values, FLOOR_FRAME)[:, :, 1:-1]
    floors = np.array([np.median(quarter, axis=(1, 2)) for quarter in np.array_split(power, 4, axis=2)]) / np.log(2)
    quiet = floors <= ALIKE * floors.min(axis=0)
    floor = (floors * quiet).sum(axis=0) / quiet.sum(axis=0)
    floor[quiet.sum(axis=0) == 1] *= 0.5  # a spectrum that never levels off may be signal down to its lowest part
    return np.repeat(floor[:, None], noise.BINS, axis=1)


def _by_modes(values: np.ndarray, method: str) -> np.ndarray:
    """Clean the sum of the modes that stand over the noise, or else the mode that is most like the trace."""
    settings = Settings.of(
        method, values.shape[1], rule=None, modes=5, alpha=2000, wavelet="db4", level=None, threshold=None
    )
    noise_power = noise.from_details(values)
    result = decompose(values, settings.modes, settings.alpha)
    gains = selection._gains(result, settings.alpha, noise.BINS)
    kept = (result.modes**2).mean(axis=2) > 1.5 * (noise_power[:, None] * gains**2).mean(axis=2)
    likeness = np.einsum("tkn,tn->tk", result.modes, values) / (result.modes.std(axis=2) + 1e-50)
    none = np.flatnonzero(~kept.any(axis=1))
    kept[none, likeness[none].argmax(axis=1)] = True
    total = result.modes.sum(axis=1, where=kept[:, :, None])
    return (swttv if method == "vmd-swttv" else threshold_wavelets)(total, noise_power, settings)

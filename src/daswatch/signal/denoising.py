"""`denoise`."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from daswatch.errors import InputError, UsageError
from daswatch.signal import baselines
from daswatch.signal import noise as noise_spectrum
from daswatch.signal.modes import keep_signal_modes
from daswatch.signal.swttv import swttv
from daswatch.signal.traces import Batch, as_traces, in_batches, result_type
from daswatch.signal.wiener import wiener

# Each method, with its rules; the first is its default.
METHODS = {
    "wiener": (),
    "vmd-swttv": ("power", "kurtosis"),
    "swttv": (),
    "wavelet": (),
    "vmd-wtd": ("power", "kurtosis"),
    "svd": ("gap", "entropy"),
}
MIN_SAMPLES = 8


def denoise(
    traces: ArrayLike, method: str = "wiener", *, noise: ArrayLike | None = None, rule: str | None = None
) -> np.ndarray:
    """The traces with their noise removed, in their own shape and unit.

    `noise` is quiet traces in the same unit, of any length: one for each trace, or any other number, which
    are then averaged. Without it the noise is taken to be white. Samples that are not finite come back as
    NaN. Constants, and traces of under 8 samples, come back as they are.
    """
    if method not in METHODS:
        raise UsageError(f"the method must be one of {', '.join(METHODS)}, not {method!r}")
    if rule is not None and rule not in METHODS[method]:
        raise UsageError(
            f"{method} has {'the rules ' + ' and '.join(METHODS[method]) if METHODS[method] else 'no rules'}, "
            f"not {rule!r}"
        )
    flat, shape = as_traces(traces)
    out: np.ndarray = np.empty(flat.shape, result_type(flat))
    reference = None if noise is None else _reference(noise, shape)

    def job(part: slice) -> None:
        batch = Batch.of(flat[part], centre=True)
        values, power = batch.values, None
        if reference is not None:
            spectra, scales = reference if len(reference[0]) == 1 else (one[part] for one in reference)
            power = spectra * np.minimum(scales / batch.scale, 1e6) ** 2
        if flat.shape[1] >= MIN_SAMPLES:
            values = _clean(values, power, method, rule or next(iter(METHODS[method]), ""))
        out[part] = np.where(batch.missing, np.nan, values * batch.scale + batch.mean)

    in_batches(job, flat)
    return out.reshape(*shape, flat.shape[1])


def _reference(noise: ArrayLike, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Spectra, and the scale of each, for every trace or for all."""
    flat, own_shape = as_traces(noise, "noise")
    if flat.shape[1] < MIN_SAMPLES or not np.isfinite(flat).any():
        raise InputError(f"a noise reference needs at least {MIN_SAMPLES} finite samples a trace")
    quiet = Batch.of(flat, centre=True)
    if own_shape == shape:
        return noise_spectrum.from_reference(quiet.values, pooled=False), quiet.scale
    live = quiet.values.any(axis=1) | ~quiet.values.any()
    scale = quiet.scale[live].max(keepdims=True)
    return noise_spectrum.from_reference((quiet.values * quiet.scale)[live] / scale, pooled=True), scale


def _clean(values: np.ndarray, power: np.ndarray | None, method: str, rule: str) -> np.ndarray:
    if method == "svd":
        return baselines.svd(values, rule)
    if method == "wiener":
        return wiener(values, noise_spectrum.from_floor(values) if power is None else power)
    power = noise_spectrum.from_details(values) if power is None else power
    if method.startswith("vmd"):
        values = keep_signal_modes(values, power, rule)
    return (
        swttv(values, power, method.startswith("vmd")) if method.endswith("swttv") else baselines.wavelet(values, power)
    )

"""`denoise`, and how each method is put together from its steps."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from daswatch.errors import InputError
from daswatch.signal import noise as noise_spectrum
from daswatch.signal import selection
from daswatch.signal.baselines import threshold_wavelets, truncate_svd
from daswatch.signal.guard import guard
from daswatch.signal.modes import decompose
from daswatch.signal.settings import METHODS, POWER_RULE, SWTTV_METHODS, THRESHOLD_METHODS, VMD_METHODS, Settings
from daswatch.signal.swttv import swttv
from daswatch.signal.traces import Batch, as_traces, in_batches, result_type
from daswatch.signal.wiener import wiener

__all__ = ["METHODS", "denoise"]

MIN_SAMPLES = 8
LOUDEST_NOISE = 1e6  # times the trace's peak; more would change nothing, and would overflow


def denoise(
    traces: ArrayLike,
    method: str = "wiener",
    *,
    noise: ArrayLike | None = None,
    rule: str | None = None,
    modes: int | None = None,
    alpha: float | None = None,
    wavelet: str | None = None,
    level: int | None = None,
    threshold: str | None = None,
) -> np.ndarray:
    """Return the traces with their noise removed, in their own shape and unit.

    Samples that are not finite come back as NaN. Constants, and traces of under 8 samples, come back as they are.
    A setting that the method does not use is refused.

    Args:
        traces: Any number of traces, with time on the last axis.
        method: One of `METHODS`.
        noise: Quiet traces in the same unit, of any length: one for each trace, or any other number, which are then
            averaged. Without them, the noise is taken to be white.
        rule: One of `METHODS[method]`. The default, `power`, removes only what the noise's power accounts for.
            The others are the published ways, such as the second paper's `kurtosis`, and can spoil a clean trace.
        modes: How many modes VMD makes (5).
        alpha: How narrow VMD makes them (2000).
        wavelet: An orthogonal wavelet, by its name in PyWavelets (`db4`).
        level: The depth of the wavelet transform (5 for SWTTV, and 3 for thresholding).
        threshold: `hard` (the default) or `soft`, for the methods `wavelet` and `vmd-wtd`.
    """
    flat, shape = as_traces(traces)
    length = flat.shape[1]
    settings = Settings.of(
        method, length, rule=rule, modes=modes, alpha=alpha, wavelet=wavelet, level=level, threshold=threshold
    )
    reference = None if noise is None else _Reference.of(noise, shape)
    out: np.ndarray = np.empty(flat.shape, result_type(flat))

    def job(part: slice) -> None:
        batch = Batch.of(flat[part], centre=True)
        values = batch.values
        if length >= MIN_SAMPLES:
            if reference:
                noise_power = reference.power(part, batch.scale)
            elif settings.rule == POWER_RULE:
                noise_power = noise_spectrum.from_floor(values)
            else:
                noise_power = noise_spectrum.from_details(values)
            values = _clean(values, noise_power, settings)
        out[part] = np.where(batch.missing, np.nan, values * batch.scale + batch.mean)

    in_batches(job, flat)
    return out.reshape(*shape, length)


@dataclass(frozen=True, eq=False)
class _Reference:
    """The noise's `spectra[trace, frequency]` in units of `scales[trace, 1]`, with one row for all if it is pooled."""

    spectra: np.ndarray
    scales: np.ndarray

    @classmethod
    def of(cls, noise: ArrayLike, shape: tuple[int, ...]) -> _Reference:
        """Measure the quiet traces, each on its own if they have the `shape` of those to be denoised."""
        flat, own_shape = as_traces(noise, "noise")
        if flat.shape[1] < MIN_SAMPLES or not np.isfinite(flat).any():
            raise InputError(f"a noise reference needs at least {MIN_SAMPLES} finite samples a trace")
        quiet = Batch.of(flat, centre=True)
        if own_shape == shape:
            return cls(noise_spectrum.from_reference(quiet.values, pooled=False), quiet.scale)
        live = quiet.values.any(axis=1) | ~quiet.values.any()  # dead channels would lower the mean
        scale = quiet.scale[live].max(keepdims=True)
        return cls(noise_spectrum.from_reference((quiet.values * quiet.scale)[live] / scale, pooled=True), scale)

    def power(self, part: slice, scales: np.ndarray) -> np.ndarray:
        """The spectra for a `part` of the traces, in units of those traces' `scales`."""
        if len(self.spectra) == 1:
            part = slice(None)
        return self.spectra[part] * np.minimum(self.scales[part] / scales, LOUDEST_NOISE) ** 2


def _clean(values: np.ndarray, noise_power: np.ndarray, settings: Settings) -> np.ndarray:
    """Denoise `values[trace, time]`. Under the `power` rule, a trace that has no noise stays as it is."""
    if settings.rule != POWER_RULE:
        return _apply_method(values, noise_power, settings)
    out = values.copy()
    noisy = noise_power.any(axis=1)
    if noisy.any():
        denoised = _apply_method(values[noisy], noise_power[noisy], settings)
        if settings.method != "wiener":
            denoised = guard(values[noisy], denoised, noise_power[noisy])
        out[noisy] = denoised
    return out


def _apply_method(values: np.ndarray, noise_power: np.ndarray, settings: Settings) -> np.ndarray:
    if settings.method == "wiener":
        return wiener(values, noise_power)
    if settings.method == "svd":
        return truncate_svd(values, noise_power, settings.rule)
    if settings.method == "svd-vmd":
        # Of the two published ranks, the gap leaves VMD a single tone to work on.
        values = truncate_svd(values, noise_power, POWER_RULE if settings.rule == POWER_RULE else "entropy")
    if settings.method in VMD_METHODS:
        return _clean_modes(values, noise_power, settings)
    return _clean_wavelets(values, noise_power, settings)


def _clean_modes(values: np.ndarray, noise_power: np.ndarray, settings: Settings) -> np.ndarray:
    """Decompose, choose modes and clean them: each on its own as the paper does, or their sum under `power`."""
    result = decompose(values, settings.modes, settings.alpha)
    if settings.rule == POWER_RULE:
        kept = selection.by_power(result, noise_power, settings.alpha)
        return _clean_wavelets(result.modes.sum(axis=1, where=kept[:, :, None]), noise_power, settings)
    kept = selection.by_kurtosis(result, settings.alpha)
    owners = kept.nonzero()[0]
    cleaned = np.zeros_like(result.modes)
    cleaned[kept] = _clean_wavelets(result.modes[kept], noise_power[owners], settings)
    return cleaned.sum(axis=1)


def _clean_wavelets(values: np.ndarray, noise_power: np.ndarray, settings: Settings) -> np.ndarray:
    """Apply the method's wavelet step, if it has one."""
    if settings.method in SWTTV_METHODS:
        return swttv(values, noise_power, settings)
    if settings.method in THRESHOLD_METHODS:
        return threshold_wavelets(values, noise_power, settings)
    return values

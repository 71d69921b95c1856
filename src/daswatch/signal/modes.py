"""Variational mode decomposition (Dragomiretskiy and Zosso).

Mirroring a trace makes its spectrum a DCT-II, so the solver runs on real numbers alone.
"""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real

import numpy as np
from numba import njit
from numpy.typing import ArrayLike
from scipy import fft

from daswatch.errors import UsageError
from daswatch.signal.traces import Batch, as_traces, in_batches, result_type

MAX_MODES = 64
DEFAULT_MODES = 5
DEFAULT_ALPHA = 2000
TILE = 640


@dataclass(frozen=True, eq=False)
class Decomposition:
    """`modes[..., mode, time]`, their `centres[..., mode]` in cycles a sample, and the `sweeps[...]` that it took."""

    modes: np.ndarray
    centres: np.ndarray
    sweeps: np.ndarray


@njit(inline="always")
def _update(mode: np.ndarray, residual: np.ndarray, scaled_f: np.ndarray, centre: float, sums: np.ndarray) -> None:
    """Adds the new mode's power, its moment about the centre and its squared change to `sums`."""
    power = moment = moved = 0.0
    for i in range(len(mode)):
        old, distance = mode[i], scaled_f[i] - centre
        mode[i] = new = (residual[i] + old) / (1 + distance * distance)
        residual[i] -= new - old
        power += new * new
        moment += distance * (new * new)
        moved += (new - old) ** 2
    sums[0] += power
    sums[1] += moment
    sums[2] += moved


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _solve(
    spectra: np.ndarray,
    alpha: float,
    tau: float,
    tol: float,
    most: int,
    out: np.ndarray,
    centres: np.ndarray,
    sweeps: np.ndarray,
) -> None:
    """`sweep_reference` until it settles, on one running residual. `out` starts at zero.

    A mode's centre moves only after its own update, so all modes can pass over one tile while it is in cache.
    """
    count, modes, root = spectra.shape[1], out.shape[1], np.sqrt(alpha)
    scaled_f, half_dual, sums = root * np.arange(count) / (2 * count), np.empty(count), np.empty((modes, 3))
    for trace in range(len(spectra)):
        residual, change = spectra[trace], np.inf
        half_dual[:] = 0
        while change >= tol and sweeps[trace] < most:
            change, sums[:] = 0.0, 0
            for first in range(0, count, TILE):
                tile = slice(first, first + TILE)
                for k in range(modes):
                    _update(out[trace, k][tile], residual[tile], scaled_f[tile], root * centres[trace, k], sums[k])
            for k in range(modes):
                if sums[k, 0] > 1e-60:
                    centres[trace, k] += sums[k, 1] / sums[k, 0] / root
                    change += sums[k, 2] / sums[k, 0]
            for i in range(count if tau else 0):
                step = tau / 2 * (residual[i] - half_dual[i])
                half_dual[i] += step
                residual[i] += step
            sweeps[trace] += 1


def sweep_reference(spectrum: np.ndarray, modes: np.ndarray, centres: np.ndarray, alpha: float) -> None:
    """One sweep with tau = 0, in place."""
    f = np.arange(len(spectrum)) / (2 * len(spectrum))
    for k in range(len(modes)):
        modes[k] = (spectrum - modes.sum(axis=0) + modes[k]) / (1 + alpha * (f - centres[k]) ** 2)
        centres[k] = (f * modes[k] ** 2).sum() / (modes[k] ** 2).sum()


def decompose(
    values: np.ndarray,
    modes: int = DEFAULT_MODES,
    alpha: float = DEFAULT_ALPHA,
    tol: float = 1e-6,
    max_iter: int = 500,
    tau: float = 0,
) -> Decomposition:
    """For finite `values[trace, time]`."""
    spectra, sweeps = np.zeros((len(values), modes, values.shape[1])), np.zeros(len(values), np.int64)
    centres = np.tile(0.5 * np.arange(modes) / modes, (len(values), 1))
    _solve(fft.dct(values), float(alpha), float(tau), float(tol), int(max_iter), spectra, centres, sweeps)
    return Decomposition(fft.idct(spectra, overwrite_x=True), centres, sweeps)


def check_modes(modes: int, alpha: float) -> None:
    """Refuse a number of modes or an alpha that VMD cannot work with."""
    if not (isinstance(modes, Real) and 1 <= modes <= MAX_MODES and modes == int(modes)):
        raise UsageError(f"modes must be a whole number from 1 to {MAX_MODES}, not {modes!r}")
    if not (isinstance(alpha, Real) and 0 < alpha < np.inf):
        raise UsageError(f"alpha must be a number above 0, not {alpha!r}")


def vmd(
    traces: ArrayLike,
    modes: int = DEFAULT_MODES,
    alpha: float = DEFAULT_ALPHA,
    tol: float = 1e-6,
    max_iter: int = 500,
    tau: float = 0,
) -> Decomposition:
    """Split each trace into narrow-band modes. `alpha` narrows them, in vmdpy's convention.

    Modes keep the order of their starting frequencies. They are NaN where the trace is not finite.
    """
    check_modes(modes, alpha)
    if not (tol >= 0 and max_iter >= 1 and 0 <= tau < 4):
        raise UsageError("vmd needs tol of 0 or more, max_iter of 1 or more, and tau from 0 to under 4")
    flat, shape = as_traces(traces)
    out: np.ndarray = np.empty((len(flat), int(modes), flat.shape[1]), result_type(flat))
    centres, sweeps = np.empty(out.shape[:2]), np.empty(len(flat), np.int64)

    def job(part: slice) -> None:
        batch = Batch.of(flat[part], centre=False)
        result = decompose(batch.values, int(modes), alpha, tol, max_iter, tau)
        np.multiply(result.modes, batch.scale[:, None], out=out[part], casting="same_kind")
        if batch.missing.any():
            np.copyto(out[part], np.nan, where=batch.missing[:, None])
        centres[part], sweeps[part] = result.centres, result.sweeps

    in_batches(job, flat)
    return Decomposition(
        out.reshape(*shape, *out.shape[1:]), centres.reshape(*shape, int(modes)), sweeps.reshape(shape)
    )

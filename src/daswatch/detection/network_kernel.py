"""The default network's layers on a CPU. `models.layers` says the same in PyTorch.

Every layer is made of one product, which reads its rows where they lie and keeps its sums in registers. Arrays are
[slot, cell, feature], and a slot holds one row. Weights are [output // LANES, input, output % LANES], with the bias as
their last input.
"""

import math

import numpy as np
from numba import njit, prange

from daswatch.detection.simd import LANES, load, load_one, spread, store
from daswatch.features.launching import from_any_thread
from daswatch.models import layers

GROUP = 6  # cells whose sums are kept at once, which takes 12 of AVX2's 16 registers
TILE = 8 * GROUP  # cells that are taken through all the rows, while those stay in the nearest caches
NO_FLOOR = np.float32(-np.inf)
RELU = np.float32(0)
LEAST_POWER = np.float32(layers.LEAST_POWER)


@njit(cache=True, nogil=True)
def _multiply(
    source: np.ndarray,
    first: int,
    taps: np.ndarray,
    weights: np.ndarray,
    floor: np.float32,
    target: np.ndarray,
    target_first: int,
    cells: int,
) -> None:
    """`max(inputs @ weights + bias, floor)` at consecutive cells. The first reads the flat elements `first + taps`."""
    pitch = source.shape[2]
    target_pitch = target.shape[2]
    lowest = spread(floor)
    for c0 in range(0, cells, GROUP):
        # The last group repeats its last cell.
        c1 = min(c0 + 1, cells - 1)
        c2 = min(c0 + 2, cells - 1)
        c3 = min(c0 + 3, cells - 1)
        c4 = min(c0 + 4, cells - 1)
        c5 = min(c0 + 5, cells - 1)
        for block in range(len(weights)):
            block_first = block * weights.shape[1] * LANES
            sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = load(weights, block_first + len(taps) * LANES)
            for k in range(len(taps)):
                weight = load(weights, block_first + k * LANES)
                tap = taps[k]
                sum0 = sum0 + weight * load_one(source, first + c0 * pitch + tap)
                sum1 = sum1 + weight * load_one(source, first + c1 * pitch + tap)
                sum2 = sum2 + weight * load_one(source, first + c2 * pitch + tap)
                sum3 = sum3 + weight * load_one(source, first + c3 * pitch + tap)
                sum4 = sum4 + weight * load_one(source, first + c4 * pitch + tap)
                sum5 = sum5 + weight * load_one(source, first + c5 * pitch + tap)
            start = target_first + block * LANES
            store(target, start + c0 * target_pitch, max(sum0, lowest))
            store(target, start + c1 * target_pitch, max(sum1, lowest))
            store(target, start + c2 * target_pitch, max(sum2, lowest))
            store(target, start + c3 * target_pitch, max(sum3, lowest))
            store(target, start + c4 * target_pitch, max(sum4, lowest))
            store(target, start + c5 * target_pitch, max(sum5, lowest))


@njit(cache=True, nogil=True)
def convolve(
    source: np.ndarray,
    taps: np.ndarray,
    target: np.ndarray,
    slots: np.ndarray,
    weights: np.ndarray,
    floor: np.float32,
    lo: int,
    hi: int,
) -> None:
    """Fill `target[slots[row], lo:hi]`. Cell 0 would read the flat elements `taps[row]` of `source`."""
    for cell in range(lo, hi, TILE):
        first = cell * source.shape[2]
        for row in range(len(slots)):
            target_first = (slots[row] * target.shape[1] + cell) * target.shape[2]
            _multiply(source, first, taps[row], weights, floor, target, target_first, min(TILE, hi - cell))


@from_any_thread
@njit(parallel=True, cache=True, nogil=True)
def convolve_in_parts(
    source: np.ndarray,
    taps: np.ndarray,
    target: np.ndarray,
    slots: np.ndarray,
    weights: np.ndarray,
    floor: np.float32,
    edges: np.ndarray,
) -> None:
    for part in prange(len(edges) - 1):
        convolve(source, taps, target, slots, weights, floor, edges[part], edges[part + 1])


@njit(cache=True, nogil=True)
def read_rhythm(
    source: np.ndarray,
    taps: np.ndarray,
    target: np.ndarray,
    slots: np.ndarray,
    waves: np.ndarray,
    contrast: np.ndarray,
    mixing: np.ndarray,
    samples: int,
    lo: int,
    hi: int,
) -> None:
    """As `convolve`, where `taps[row]` are the first envelope's, which has so many `samples` in a row.

    `waves` gives the cosine parts and then the sine parts. It reads up to a vector past the end of `source`.
    """
    bins = len(contrast) * LANES
    envelopes = (mixing.shape[1] - 1) // bins
    parts = np.empty((1, TILE, 2 * bins), np.float32)
    peaks = np.empty((1, TILE, envelopes * bins), np.float32)
    in_order = np.arange(envelopes * bins)
    origin = np.int64(0)  # numba would compile `_multiply` again for a literal
    for cell in range(lo, hi, TILE):
        cells = min(TILE, hi - cell)
        first = cell * source.shape[2]
        for row in range(len(slots)):
            for envelope in range(envelopes):
                _multiply(source, first + envelope * samples, taps[row], waves, NO_FLOOR, parts, origin, cells)
                for start in range(0, cells * 2 * bins, 2 * bins):
                    for k in range(start, start + bins, LANES):
                        real = load(parts, k)
                        imaginary = load(parts, k + bins)
                        store(parts, k, math.sqrt(real * real + imaginary * imaginary + spread(LEAST_POWER)))
                _multiply(parts, origin, in_order[:bins], contrast, RELU, peaks, envelope * bins, cells)
            target_first = (slots[row] * target.shape[1] + cell) * target.shape[2]
            _multiply(peaks, origin, in_order, mixing, NO_FLOOR, target, target_first, cells)
            # The other features follow the envelopes of the newest row.
            others_first = first + taps[row, -samples] + envelopes * samples
            for c in range(cells):
                for k in range(0, target.shape[2], LANES):
                    place = target_first + c * target.shape[2] + k
                    other = load(source, others_first + c * source.shape[2] + k)
                    store(target, place, max(load(target, place) + other, spread(RELU)))


@from_any_thread
@njit(parallel=True, cache=True, nogil=True)
def read_rhythm_in_parts(
    source: np.ndarray,
    taps: np.ndarray,
    target: np.ndarray,
    slots: np.ndarray,
    waves: np.ndarray,
    contrast: np.ndarray,
    mixing: np.ndarray,
    samples: int,
    edges: np.ndarray,
) -> None:
    for part in prange(len(edges) - 1):
        read_rhythm(source, taps, target, slots, waves, contrast, mixing, samples, edges[part], edges[part + 1])

"""Exact one-dimensional total-variation denoising, in time proportional to the length."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True, error_model="numpy")
def total_variation(y: np.ndarray, weight: float, out: np.ndarray) -> None:
    """Minimise half of |y - out|^2 plus `weight` times the sum of |out[i + 1] - out[i]|.

    The running sum of the answer is the shortest path through a tube of radius `weight` around the running
    sum of `y`: a taut string. From the string's last fixed point, one chain of corners follows the tube's
    floor and one its ceiling. When a new corner crosses the other chain, the string is fixed along that one.
    """
    count = len(y)
    at = np.zeros((2, count + 1), np.int64)
    height = np.zeros((2, count + 1))
    first = np.zeros(2, np.int64)
    last = np.zeros(2, np.int64)
    total = 0.0
    for i in range(1, count + 1):
        total += y[i - 1]
        for side in range(2):
            sign = 2 * side - 1
            other = 1 - side
            point = total + sign * weight if i < count else total
            k = last[side]
            while (
                k > first[side]
                and sign
                * (
                    (point - height[side, k]) * (at[side, k] - at[side, k - 1])
                    - (height[side, k] - height[side, k - 1]) * (i - at[side, k])
                )
                <= 0
            ):
                k -= 1
            j = first[other]
            while k == first[side] and j < last[other] and at[other, j + 1] < i:
                slope = (height[other, j + 1] - height[other, j]) / (at[other, j + 1] - at[other, j])
                if sign * (point - height[other, j] - slope * (i - at[other, j])) >= 0:
                    break
                out[at[other, j] : at[other, j + 1]] = slope
                j += 1
                first[other] = j
                at[side, k] = at[other, j]
                height[side, k] = height[other, j]
            last[side] = k + 1
            at[side, k + 1] = i
            height[side, k + 1] = point
    side = 0 if last[0] - first[0] > last[1] - first[1] else 1  # both end at the last point, and one is straight
    for j in range(first[side], last[side]):
        out[at[side, j] : at[side, j + 1]] = (height[side, j + 1] - height[side, j]) / (at[side, j + 1] - at[side, j])

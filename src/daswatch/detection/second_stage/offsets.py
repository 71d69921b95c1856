"""What a track's fixes say together of its distance from the cable."""

from __future__ import annotations

import numpy as np

from daswatch.detection.second_stage.matched_field import OFFSETS_M, RESPONSES

# Between two snippets most sources stay where they are, some move as plant does, and a few are other sources.
STAYING = 0.6
MOVING = 0.39
MOVING_M_S = 0.8
OUTLIER = 0.01  # the least likelihood, so that one snippet under a lorry cannot move a source far
# An offset is given if the truth is this likely to lie within this distance, or this share, of it.
SURE = 0.75
WITHIN_M = 3.0
WITHIN_SHARE = 0.3
STILL_LIKELY = 0.3
# An offset that differs from another by this distance, and by this factor, is over twice as far out as either may be.
OTHER_M = 6.0
OTHER_RATIO = 2.5
FURTHEST_M = 70.0  # the array is too short for a wavefront that is flatter than this

NO_BELIEF = np.full((RESPONSES, len(OFFSETS_M)), 1 / RESPONSES / len(OFFSETS_M))


def updated(belief: np.ndarray, elapsed_s: float, likelihood: np.ndarray) -> np.ndarray:
    """The chance of each [response, offset], after one more fix."""
    steps_m = OFFSETS_M - OFFSETS_M[:, None]
    moves = np.exp(-0.5 * (steps_m / (MOVING_M_S * max(elapsed_s, 1))) ** 2) * np.gradient(OFFSETS_M)
    moves /= moves.sum(axis=1, keepdims=True)
    expected = STAYING * belief + MOVING * belief @ moves + (1 - STAYING - MOVING) * NO_BELIEF
    belief = expected * (likelihood + OUTLIER * likelihood.mean())
    return belief / belief.sum()


def offset_m(belief: np.ndarray, last_m: float) -> float:
    """Where the belief is too vague, it is the last offset while that is still likely, and otherwise NaN."""
    chances = belief.sum(axis=0)
    near = _is_near(OFFSETS_M[:, None])
    weights = chances * near[(near @ chances).argmax()]
    estimate_m = float(np.exp(weights @ np.log(OFFSETS_M) / weights.sum()))
    if weights.sum() >= SURE:
        return estimate_m if estimate_m <= FURTHEST_M else np.nan
    return last_m if _is_near(last_m) @ chances >= STILL_LIKELY else np.nan


def of_one_fix(likelihood: np.ndarray) -> float:
    """The offset that a fix gives by itself, or NaN."""
    return offset_m(updated(NO_BELIEF, 0, likelihood), np.nan)


def are_of_two_sources(one_m: float, other_m: float) -> bool:
    """Whether two offsets differ by more than error and motion explain. False if either is NaN."""
    return abs(one_m - other_m) > OTHER_M and max(one_m, other_m) > OTHER_RATIO * min(one_m, other_m)


def _is_near(estimate_m: np.ndarray | float) -> np.ndarray:
    return np.abs(estimate_m - OFFSETS_M) <= np.maximum(WITHIN_M, WITHIN_SHARE * OFFSETS_M)

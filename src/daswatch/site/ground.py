"""Where two stretches of fibre follow the same ground, as in a loop, or two fibres in one trench."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.spatial import KDTree

from daswatch.site.route import Route

STEP_M = 2.5  # between the points of a route that are compared
SAME_TRENCH_M = 5.0  # a fibre this near hears a walker nearly as well as the one that he is over
OTHER_PASS_M = 20.0  # two places that are this much further apart by fibre than by ground are on two passes of it
SHORTEST_SHARED_M = 15.0  # less is a crossing of two routes, which stands in for nothing

Span = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Pairs:
    """Metres of one fibre, and for each the metres of another pass that lie beside them."""

    own_m: np.ndarray
    other_m: np.ndarray


@dataclass(frozen=True)
class SharedSpan:
    """Some metres of a fibre, and the metres of `other` that lie beside them."""

    span: Span
    other: str | None
    other_span: Span


def are_two_passes(fibre_apart_m: np.ndarray | float, ground_apart_m: np.ndarray | float) -> np.ndarray:
    """Whether two places on one fibre are near each other only because the fibre comes back."""
    return np.abs(fibre_apart_m) > ground_apart_m + OTHER_PASS_M


class SharedGround:
    """Fibres are named as in the site file. One that has no route shares no ground."""

    def __init__(self, routes: Mapping[str | None, Route | None]) -> None:
        laid = {name: route for name, route in routes.items() if route}
        places_m = {
            name: np.arange(route.distances_m[0], route.distances_m[-1], STEP_M) for name, route in laid.items()
        }
        trees = {name: KDTree(route.points_m(places_m[name])) for name, route in laid.items()}
        self.pairs: dict[tuple[str | None, str | None], Pairs] = {}
        for own, other in product(laid, repeat=2):
            near = trees[own].sparse_distance_matrix(trees[other], SAME_TRENCH_M, output_type="ndarray")
            near.sort(order="i")
            own_m = places_m[own][near["i"]]
            other_m = places_m[other][near["j"]]
            kept = are_two_passes(own_m - other_m, near["v"]) | (own != other)
            if kept.any():
                self.pairs[own, other] = Pairs(own_m[kept], other_m[kept])

    def beside(self, fibre: str | None, span: Span, other: str | None, heard: Sequence[Span]) -> Iterator[SharedSpan]:
        """The parts of a fibre's `span` that lie beside the `heard` spans of `other`."""
        if (pairs := self.pairs.get((fibre, other))) is None:
            return
        inside = slice(*np.searchsorted(pairs.own_m, span))
        firsts_m, lasts_m = np.sort(np.reshape(heard, (-1, 2)), axis=0).T
        is_heard = np.searchsorted(firsts_m, pairs.other_m[inside]) > np.searchsorted(lasts_m, pairs.other_m[inside])
        own_m = pairs.own_m[inside][is_heard]
        other_m = pairs.other_m[inside][is_heard]
        breaks = np.flatnonzero(np.diff(own_m) > 1.5 * STEP_M) + 1
        for ours_m, theirs_m in zip(np.split(own_m, breaks), np.split(other_m, breaks), strict=True):
            if len(ours_m) and np.ptp(ours_m) >= SHORTEST_SHARED_M:
                # A part that comes within a trench's width of the span's end is taken to reach it.
                from_m = span[0] if ours_m[0] - span[0] <= SAME_TRENCH_M else round(float(ours_m[0]), 1)
                to_m = span[1] if span[1] - ours_m[-1] <= SAME_TRENCH_M else round(float(ours_m[-1]), 1)
                yield SharedSpan((from_m, to_m), other, (float(theirs_m.min()), float(theirs_m.max())))

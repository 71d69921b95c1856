"""Where on the earth each metre of fibre lies, and at which kilometre post."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from daswatch.errors import InputError

SLACK_M = 50.0  # past its ends, a route says nothing
EARTH_RADIUS_M = 6_371_000.0  # a sphere is right to half a percent, which is enough for places that are near each other


@dataclass(frozen=True, eq=False)
class Route:
    """Arrays are [point], in the order of the fibre. Longitudes run on past 180 where the cable does.

    `kps` are in kilometres, and None if the survey has no posts. They stand still through a slack loop.
    """

    distances_m: np.ndarray
    latitudes: np.ndarray
    longitudes: np.ndarray
    kps: np.ndarray | None = None

    def locate(self, position_m: float | None) -> tuple[float, float] | tuple[None, None]:
        """Latitude and longitude."""
        if position_m is None or not self.reaches(position_m):
            return None, None
        north = float(np.interp(position_m, self.distances_m, self.latitudes))
        east = float(np.interp(position_m, self.distances_m, self.longitudes))
        return round(north, 7), round((east + 180) % 360 - 180, 7)

    def kp_at(self, position_m: float | None) -> float | None:
        if self.kps is None or position_m is None or not self.reaches(position_m):
            return None
        return round(float(np.interp(position_m, self.distances_m, self.kps)), 3)

    def points_m(self, positions_m: np.ndarray) -> np.ndarray:
        """Places on the fibre as [place, 3], in metres from the centre of the earth."""
        return point_m(*(np.interp(positions_m, self.distances_m, one) for one in (self.latitudes, self.longitudes)))

    def nearest_m(self, point_m: np.ndarray, around_m: float, reach_m: float) -> tuple[float, float]:
        """The place within `reach_m` of fibre from `around_m` that is nearest to a point, and how far it is from it."""
        steps_m = np.arange(round(reach_m) + 1)
        # Of places that are equally near, as in a slack loop, the first counts, so they go outwards from the middle.
        places_m = (around_m + np.column_stack([steps_m, -steps_m]).ravel()).clip(*self.distances_m[[0, -1]])
        apart_m = np.linalg.norm(self.points_m(places_m) - point_m, axis=1).round(1)
        return float(places_m[apart_m.argmin()]), float(apart_m.min())

    def passes_m(self, point_m: np.ndarray, within_m: float) -> list[float]:
        """The nearest place to a point, for each time that the fibre comes that near to it."""
        places_m = np.arange(self.distances_m[0], self.distances_m[-1] + 1)
        apart_m = np.linalg.norm(self.points_m(places_m) - point_m, axis=1)
        runs = np.flatnonzero(np.diff(apart_m <= within_m, prepend=False, append=False)).reshape(-1, 2)
        return [float(places_m[first + apart_m[first:stop].argmin()]) for first, stop in runs]

    def places_of(self, kp: float) -> list[float]:
        """Each place at which the fibre passes a kilometre post, in order."""
        if self.kps is None:
            return []
        return sorted([*self._crossings_m(self.kps, kp).tolist(), *self.distances_m[np.isclose(self.kps, kp)].tolist()])

    def kps_between(self, from_m: float, to_m: float) -> tuple[float, float]:
        """The lowest and the highest post that a stretch of fibre reaches."""
        assert self.kps is not None
        kps = np.interp(self.distances_m.clip(from_m, to_m), self.distances_m, self.kps)
        return float(kps.min()), float(kps.max())

    def spans_between(self, from_kp: float, to_kp: float) -> list[tuple[float, float]]:
        """Each stretch of fibre, from and to in metres, that lies between two posts. A loop passes them twice."""
        if self.kps is None:
            return []
        stops_m = np.union1d(self.distances_m, [*self.places_of(from_kp), *self.places_of(to_kp)])
        middles = np.interp((stops_m[:-1] + stops_m[1:]) / 2, self.distances_m, self.kps)
        inside = (middles >= from_kp) & (middles <= to_kp)
        ends_m = stops_m[np.flatnonzero(np.diff(inside, prepend=False, append=False))].round(1).reshape(-1, 2)
        return [(from_m, to_m) for from_m, to_m in ends_m.tolist() if to_m > from_m]

    def _crossings_m(self, kps: np.ndarray, kp: float) -> np.ndarray:
        legs = np.flatnonzero((kps[:-1] - kp) * (kps[1:] - kp) < 0)
        shares = (kp - kps[legs]) / np.diff(kps)[legs]
        return self.distances_m[legs] + shares * np.diff(self.distances_m)[legs]

    def reaches(self, position_m: float) -> bool:
        return bool(self.distances_m[0] - SLACK_M <= position_m <= self.distances_m[-1] + SLACK_M)


def point_m(latitudes: np.ndarray, longitudes: np.ndarray) -> np.ndarray:
    """As [place, 3], in metres from the centre of the earth."""
    north = np.radians(latitudes)
    east = np.radians(longitudes)
    across = np.cos(north)
    return EARTH_RADIUS_M * np.column_stack([across * np.cos(east), across * np.sin(east), np.sin(north)])


def read_route(path: Path, crs: str | None = None, spacing_m: float | None = None, fibre: str | None = None) -> Route:
    """Read a survey, and lay the fibre along it.

    Args:
        path: A table of points, or a file from a GIS.
        crs: The coordinate system, if the file does not state it.
        spacing_m: The fibre from one channel to the next, if the points are numbered by channel.
        fibre: Lines and points that name another fibre than this are left out.
    """
    # A site with no route need not load GDAL and PROJ.
    from daswatch.site import laying, survey_maps, survey_tables

    try:
        if path.suffix.lower() in survey_maps.SUFFIXES:
            survey = survey_maps.read_map(path, crs, spacing_m, fibre)
        else:
            survey = survey_tables.read_points(path, crs, spacing_m, fibre)
        return Route(*laying.lay(survey))
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: cannot be opened: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error

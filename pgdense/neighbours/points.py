"""Neighbours among points, and among vectors of up to three dimensions."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from pgdense.compute.kernels import Flags, Floats, Ints
from pgdense.compute.pool import Pool
from pgdense.compute.rows import NONE
from pgdense.geometry.spheroid import geocentric
from pgdense.neighbours.callback import Callback
from pgdense.neighbours.dataset import Dataset
from pgdense.neighbours.grid.cells import build_grid
from pgdense.neighbours.grid.dbscan import dbscan_on_grid
from pgdense.neighbours.interface import Work
from pgdense.neighbours.pairs import DbscanRule
from pgdense.neighbours.radius import Radius, geodesic_radius, straight_radius
from pgdense.neighbours.tree.neighbours import TreeNeighbours

if TYPE_CHECKING:
    from pyproj import Geod


class PointNeighbours(TreeNeighbours):
    """On the spheroid, the chord through the Earth decides all but a narrow band of pairs."""

    def __init__(self, dataset: Dataset, pool: Pool) -> None:
        super().__init__(dataset, pool)
        places, space = self.rows.places, self.space
        if (features := dataset.features) is not None:
            places = np.zeros((len(self), max(features.shape[1], 2)))
            places[:, : features.shape[1]] = features[dataset.rows.valid]
        self._has_groups, self._on_surface = dataset.groups is not None, places.shape[1] == 2
        self._geodesic: Callback | None = None
        self._highs: Floats | None = None  # if the rows have been spread over boxes
        if space.on_spheroid and self._on_surface:
            geod, lonlat = space.ground.geod, space.lonlat(places, pool)
            self._points, self.curvature_radius = geocentric(lonlat, geod, pool), geod.a
            self._geodesic = self._resources.enter_context(_geodesic_callback(lonlat, geod))
        else:
            self._points = space.embed(places, pool)

    @staticmethod
    def accepts(dataset: Dataset) -> bool:
        return True

    @property
    def work(self) -> Work:
        pairs = sum(self._candidate_pairs)
        return Work(pairs, self._geodesic.calls if self._geodesic else pairs)

    @cached_property
    def boxes(self) -> Floats:  # type: ignore[override]
        return np.stack([self._points, self._points if self._highs is None else self._highs], 1)

    @cached_property
    def originals(self) -> Ints:
        return super().originals if self._highs is None else np.arange(len(self))

    def rule(self, radius: float) -> Radius:
        if not self._geodesic:
            return straight_radius(self.to_coordinates(radius))
        return geodesic_radius(radius, self.space.ground.geod, self._geodesic.address)

    def coordinates(self) -> Floats:
        return self._points

    def surface_points(self) -> Floats | None:
        return self._points if self._on_surface else None

    def moved(self, lows: Floats, highs: Floats | None = None) -> "PointNeighbours":
        return self._view(_points=lows, _highs=highs, _geodesic=None)

    @property
    def _is_by_distance_alone(self) -> bool:
        return not self.windows and self._highs is None

    def dbscan(
        self,
        radius: float,
        min_points: float = 1,
        *,
        is_core: Flags | None = None,
        borders: bool = True,
    ) -> tuple[Ints, Flags]:
        if not self._is_by_distance_alone or (self.is_subset and self.groups.max() == NONE):
            return super().dbscan(radius, min_points, is_core=is_core, borders=borders)
        near, groups = self.rule(radius), self.groups if self._has_groups else None
        if self.is_subset:
            rows = np.flatnonzero(self.groups != NONE)
            grid = build_grid(self._points[rows], self.groups[rows], near, self.pool)
            grid = grid._replace(rows=rows[grid.rows])
        else:
            grid = build_grid(self._points, groups, near, self.pool)
        rule = DbscanRule(self.rows.weights, min_points, is_core, borders)
        labels, is_core, tested = dbscan_on_grid(grid, near, rule, len(self), self.pool)
        self._candidate_pairs.append(tested)
        return labels, is_core


def _geodesic_callback(lonlat: Floats, geod: "Geod") -> Callback:
    def distance(first: int, second: int) -> float:
        # A fixed order of the two ends makes the verdict symmetric to the last bit.
        start, end = sorted((lonlat[first].tolist(), lonlat[second].tolist()))
        return geod.inv(start[0], start[1], end[0], end[1])[2]

    return Callback(distance)

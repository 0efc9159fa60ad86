"""Runs an algorithm on points that are in memory. Tables and arrays both come through here."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np

from pgdense.algorithms.dbscan import Dbscan
from pgdense.algorithms.labels import Components
from pgdense.kernels import Floats, Ints, Pool
from pgdense.neighbours.grid import Grid, build_grid
from pgdense.neighbours.multistep import Filter, Search
from pgdense.neighbours.radius import Radius, straight_radius
from pgdense.neighbours.spheroid import geocentric, geodesic_radius, geodesic_referee
from pgdense.rows import Rows
from pgdense.space import Space


class Method(Protocol):
    @property
    def halo_in_eps(self) -> int:
        """How far from a row the rows lie that can change its label within a block."""

    def on_grid(self, grid: Grid, radius: Radius, weights: Floats | None, pool: Pool) -> Components:
        """Cluster points."""

    def among_candidates(
        self, search: Search, candidates: Filter, weights: Floats | None
    ) -> Components:
        """Cluster complex objects."""


_METHODS: dict[str, Callable[[Mapping[str, Any]], Method]] = {
    "dbscan": lambda given: Dbscan(given["min_points"], given["borders"]),
    "gdbscan": lambda given: Dbscan(given["min_weight"], given["borders"]),
}


def method_for(algorithm: str, arguments: Mapping[str, Any]) -> Method:
    return _METHODS[algorithm](arguments)


def no_components() -> Components:
    return Components(np.empty(0, np.int64), np.empty(0, np.bool_), 0)


def find_components(
    method: Method, rows: Rows, groups: Ints | None, space: Space, pool: Pool
) -> Components:
    """Cluster usable rows that are in key order."""
    if not len(rows):
        return no_components()

    def run(points: Floats, radius: Radius) -> Components:
        return method.on_grid(build_grid(points, groups, radius, pool), radius, rows.weights, pool)

    if not space.on_spheroid or rows.places.shape[1] == 3:
        found = run(space.embed(rows.places, pool), straight_radius(space.eps))
        return found._replace(exact_distances=found.candidate_pairs)
    geod, lonlat = space.ground.geod, space.lonlat(rows.places, pool)
    with geodesic_referee(lonlat, geod) as referee:
        found = run(geocentric(lonlat, geod, pool), geodesic_radius(space.eps, geod, referee))
    return found._replace(exact_distances=referee.calls)

"""Runs an algorithm on rows that are in memory. Tables and arrays both come through here."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any, Protocol

import numpy as np

from pgdense.algorithms.dbscan import Dbscan
from pgdense.algorithms.labels import Components
from pgdense.kernels import Floats, Ints, Pool
from pgdense.neighbours.grid import Grid, build_grid
from pgdense.neighbours.radius import Radius, straight_radius
from pgdense.neighbours.spheroid import geocentric, geodesic_radius, geodesic_referee
from pgdense.rows import Rows
from pgdense.space import Space


class Method(Protocol):
    @property
    def halo_in_eps(self) -> int:
        """How far from a row the rows lie that can change its label within a block."""

    def __call__(
        self, grid: Grid, radius: Radius, weights: Floats | None, pool: Pool
    ) -> Components: ...


_METHODS: dict[str, Callable[..., Method]] = {"dbscan": Dbscan}


def method_for(algorithm: str, arguments: Mapping[str, Any]) -> Method:
    """A method is a dataclass whose fields are named after the arguments that it needs."""
    method = _METHODS[algorithm]
    return method(**{field.name: arguments[field.name] for field in fields(method)})  # type: ignore[arg-type]


def find_components(
    method: Method, rows: Rows, groups: Ints | None, space: Space, pool: Pool
) -> Components:
    """Cluster usable rows that are in key order."""
    if not len(rows):
        return Components(np.empty(0, np.int64), np.empty(0, np.bool_), 0)
    referee = None
    if space.on_spheroid and rows.places.shape[1] == 2:
        geod, lonlat = space.ground.geod, space.lonlat(rows.places, pool)
        referee = geodesic_referee(lonlat, geod)
        points, radius = geocentric(lonlat, geod, pool), geodesic_radius(space.eps, geod, referee)
    else:
        points, radius = space.embed(rows.places, pool), straight_radius(space.eps)
    found = method(build_grid(points, groups, radius, pool), radius, rows.weights, pool)
    return found._replace(exact_distances=referee.calls if referee else found.candidate_pairs)

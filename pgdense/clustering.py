"""Runs an algorithm on points that are in memory. Tables and arrays both come through here."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Protocol, runtime_checkable

import numpy as np

from pgdense.algorithms.ao_dbscan import AoDbscan
from pgdense.algorithms.dbscan import Dbscan
from pgdense.algorithms.hdbscan import Hierarchy
from pgdense.algorithms.labels import Components
from pgdense.algorithms.optics import Optics
from pgdense.algorithms.population import Population
from pgdense.algorithms.suggest import Suggest
from pgdense.kernels import Floats, Ints, Pool
from pgdense.neighbours.grid import Grid, build_grid
from pgdense.neighbours.multistep import Filter, Search
from pgdense.neighbours.radius import Radius, straight_radius
from pgdense.neighbours.spheroid import geocentric, geodesic_radius, geodesic_referee
from pgdense.rows import Rows
from pgdense.space import Space


@runtime_checkable
class GlobalMethod(Protocol):
    """A method that needs all the rows at once."""

    def on_population(self, population: Population) -> Components: ...


class LocalMethod(Protocol):
    """A method that only looks within eps of each row."""

    @property
    def halo_in_eps(self) -> int:
        """How far from a row the rows lie that can change its label within a block."""

    def on_grid(self, grid: Grid, radius: Radius, weights: Floats | None, pool: Pool) -> Components:
        """Cluster points."""

    def among_candidates(
        self, search: Search, candidates: Filter, weights: Floats | None
    ) -> Components:
        """Cluster complex objects."""


Method = LocalMethod | GlobalMethod

# Each method, and the arguments that it is made from.
_METHODS: dict[str, tuple[Callable[..., Method], str]] = {
    "dbscan": (Dbscan, "min_points borders"),
    "gdbscan": (Dbscan, "min_weight borders"),
    "optics": (Optics, "min_points max_eps eps xi min_cluster_size stored"),
    "hdbscan": (Hierarchy, "min_points eps cut min_cluster_size quantile alpha stored"),
    "eps_hdbscan": (Hierarchy, "min_points eps cut min_cluster_size quantile alpha stored"),
    "ao_dbscan": (AoDbscan, "criterion"),
    "suggest": (Suggest, "min_points"),
}


def method_for(algorithm: str, arguments: Mapping[str, Any]) -> Method:
    method, names = _METHODS[algorithm]
    return method(*map(arguments.get, names.split()))


def run_globally(method: GlobalMethod, population: Population) -> Components:
    found = method.on_population(population)
    return found._replace(
        exact_distances=found.exact_distances + int(sum(population.exact_distances))
    )


def no_components() -> Components:
    return Components(np.empty(0, np.int64), np.empty(0, np.bool_), 0)


def find_components(
    method: Method, rows: Rows, groups: Ints | None, space: Space, pool: Pool
) -> Components:
    """Cluster usable rows that are in key order."""
    if not len(rows):
        return no_components()
    if isinstance(method, GlobalMethod):
        points = space.embed(rows.places, pool)

        def dbscan(eps: float, min_points: float) -> Components:
            return find_components(
                Dbscan(min_points, True), rows, groups, replace(space, eps=eps), pool
            )

        population = Population(
            np.stack([points, points], axis=1),
            np.zeros(len(rows), np.int64) if groups is None else groups,
            rows.weights,
            None,
            points if rows.places.shape[1] == 2 else None,
            space,
            pool,
            dbscan,
        )
        return run_globally(method, population)
    local = method

    def run(points: Floats, radius: Radius) -> Components:
        return local.on_grid(build_grid(points, groups, radius, pool), radius, rows.weights, pool)

    if not space.on_spheroid or rows.places.shape[1] == 3:
        found = run(space.embed(rows.places, pool), straight_radius(space.eps))
        return found._replace(exact_distances=found.candidate_pairs)
    geod, lonlat = space.ground.geod, space.lonlat(rows.places, pool)
    with geodesic_referee(lonlat, geod) as referee:
        found = run(geocentric(lonlat, geod, pool), geodesic_radius(space.eps, geod, referee))
    return found._replace(exact_distances=referee.calls)

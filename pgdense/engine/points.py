"""Runs an algorithm on points."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pgdense.algorithms.crisp.dbscan import Dbscan
from pgdense.algorithms.labels import Components
from pgdense.algorithms.methods import Method, PopulationMethod
from pgdense.algorithms.population import Population
from pgdense.compute.kernels import Flags, Floats, Ints
from pgdense.compute.pool import Pool
from pgdense.compute.rows import Rows
from pgdense.geometry.space import Space, plain_space
from pgdense.geometry.spheroid import geocentric, geodesic_callback, geodesic_radius
from pgdense.neighbours.grid import build_grid
from pgdense.neighbours.radius import straight_radius


def run_on(method: PopulationMethod, population: Population) -> Components:
    try:
        found = method.on_population(population)
    finally:
        del population.dbscan  # it refers back, and a cycle would keep a block's arrays alive
    return found._replace(
        candidate_pairs=found.candidate_pairs + sum(population.candidate_pairs),
        exact_distances=found.exact_distances + int(sum(population.exact_distances)),
    )


def no_components() -> Components:
    return Components(np.empty(0, np.int64), np.empty(0, np.bool_), 0)


def find_components(
    method: Method, rows: Rows, groups: Ints | None, space: Space, pool: Pool
) -> Components:
    """Cluster valid rows that are in key order."""
    if not len(rows):
        return no_components()

    def dbscan(
        eps: float,
        min_points: float,
        *,
        cores: Flags | None = None,
        among: Flags | None = None,
        moved: Floats | None = None,
    ) -> Components:
        chosen, codes, at_eps = rows, groups, replace(space, eps=eps)
        if moved is not None:
            chosen, at_eps = replace(rows, places=moved), plain_space(population.from_space(eps))
        if among is not None:
            chosen, codes = chosen.where(among), None if groups is None else groups[among]
        return find_components(Dbscan(min_points, True, cores), chosen, codes, at_eps, pool)

    with _measured(rows.places, space, pool) as (points, radius_at, callback):
        if isinstance(method, Dbscan):
            radius = radius_at(space.eps)
            grid = build_grid(points, groups, radius, pool)
            found = method.on_grid(grid, radius, rows.weights, pool)
        else:
            population = Population(
                np.stack([points, points], axis=1),
                np.zeros(len(rows), np.int64) if groups is None else groups,
                rows,
                None,
                points if rows.places.shape[1] == 2 else None,
                space,
                pool,
                dbscan,
                radius_at,
            )
            found = run_on(method, population)
    exact = found.exact_distances + callback.calls if callback else found.candidate_pairs
    return found._replace(exact_distances=exact)


@contextmanager
def _measured(places: Floats, space: Space, pool: Pool) -> Iterator[tuple[Floats, Any, Any]]:
    """Points to measure in straight lines, the neighbour rule at any eps, and any callback."""
    if not space.on_spheroid or places.shape[1] == 3:
        yield space.embed(places, pool), straight_radius, None
        return
    geod, lonlat = space.ground.geod, space.lonlat(places, pool)
    with geodesic_callback(lonlat, geod) as callback:
        radius_at = partial(geodesic_radius, geod=geod, callback=callback)
        yield geocentric(lonlat, geod, pool), radius_at, callback

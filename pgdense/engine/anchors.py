"""Settles the crowded part of a DBSCAN of shapes on the grid, so that a wide eps lists few pairs.

Two shapes are no farther apart than their first vertices. So a core among those points is a core
among the shapes, and two that are connected there are connected here.
"""

import numpy as np

from pgdense.algorithms.crisp.dbscan import Dbscan
from pgdense.compute.kernels import Floats, Ints, kernel
from pgdense.compute.pool import Pool
from pgdense.neighbours.grid import build_grid
from pgdense.neighbours.metrics import Metric, sure_limit
from pgdense.neighbours.multistep import UNKNOWN, Search
from pgdense.neighbours.radius import Radius

_FEW_ROWS = 2000  # whose pairs are all listed in less time than the grid takes to compile


def sure_components(
    method: Dbscan, search: Search, groups: Ints, weights: Floats | None, pool: Pool
) -> tuple[Ints, int]:
    """What a search may take as `known`, and the pairs tested. `groups` includes the copies."""
    prepared, rows = search.metric.prepared, np.flatnonzero(groups >= 0)
    known, within = np.full(len(groups), UNKNOWN), _sure_limit(search.metric, search.eps)
    if not within or len(rows) <= _FEW_ROWS:
        return known, 0
    radius, anchors = Radius(search.eps, within, within), prepared.vertices[prepared.starts[rows]]
    grid = build_grid(anchors, groups[rows], radius, pool)
    found = Dbscan(method.min_points, False, method.cores).on_grid(
        grid, radius, None if weights is None else weights[rows], pool
    )
    cores, components = rows[found.core], found.component[found.core]
    lowest = np.full(found.limit, UNKNOWN)
    np.minimum.at(lowest, components, cores)
    known[cores] = lowest[components]
    return known, found.candidate_pairs


@kernel
def _sure_limit(metric: Metric, eps: float) -> float:
    return sure_limit(metric, eps)

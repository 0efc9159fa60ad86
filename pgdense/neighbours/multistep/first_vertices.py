"""Settles the dense part of a DBSCAN of shapes on the grid, so that a wide eps lists few pairs.

Two shapes are no farther apart than their first vertices. So a core among those points is a core
among the shapes, and two that are connected there are connected here.
"""

import numpy as np

from pgdense.compute.kernels import Ints, kernel
from pgdense.compute.pool import Pool
from pgdense.neighbours.grid.cells import build_grid
from pgdense.neighbours.grid.dbscan import dbscan_on_grid
from pgdense.neighbours.metrics import Metric, sure_limit
from pgdense.neighbours.multistep.refinement import UNKNOWN, Search
from pgdense.neighbours.pairs import DbscanRule
from pgdense.neighbours.radius import Radius

_FEW_ROWS = 2000  # whose pairs are all listed in less time than the grid takes to compile


def sure_components(search: Search, groups: Ints, rule: DbscanRule, pool: Pool) -> tuple[Ints, int]:
    """Return a search's `known`, and the pairs tested. `groups` includes the duplicates."""
    prepared, rows = search.metric.prepared, np.flatnonzero(groups >= 0)
    known, within = np.full(len(groups), UNKNOWN), _sure_limit(search.metric, search.eps)
    if not within or len(rows) <= _FEW_ROWS:
        return known, 0
    radius = Radius(search.eps, within, within)
    grid = build_grid(prepared.vertices[prepared.starts[rows]], groups[rows], radius, pool)
    grid, rule = grid._replace(rows=rows[grid.rows]), rule._replace(borders=False)
    labels, is_core, tested = dbscan_on_grid(grid, radius, rule, len(groups), pool)
    cores, labels = np.flatnonzero(is_core), labels[is_core]
    lowest = np.full(len(rows), UNKNOWN)
    np.minimum.at(lowest, labels, cores)
    known[cores] = lowest[labels]
    return known, tested


@kernel
def _sure_limit(metric: Metric, eps: float) -> float:
    return sure_limit(metric, eps)

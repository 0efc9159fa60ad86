"""DBSCAN (Ester, Kriegel, Sander and Xu, KDD 1996), exact, on a grid of cliques.

A row is a core if its neighbours, itself included, weigh at least `min_points`. Clusters are the
connected components of the cores. Any other row with a core for a neighbour is a border of its
nearest core's cluster; without borders this is DBSCAN*.

Because a cell is a clique, a heavy cell is all cores without one distance being measured, and two
cells are joined by the first pair of neighbours found. So dense data is the cheap case.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pgdense.algorithms.crisp.gdbscan import expand
from pgdense.algorithms.labels import NONE, Components
from pgdense.compute.kernels import Flags, Floats, Ints, inline, kernel
from pgdense.compute.pool import Pool, chunks
from pgdense.compute.union_find import find, flatten, unite
from pgdense.compute.weights import fixed_point
from pgdense.neighbours.crowds import Scratch, cells_touch, new_scratch
from pgdense.neighbours.grid import Grid, subgrid
from pgdense.neighbours.multistep import Filter, Search
from pgdense.neighbours.radius import Radius
from pgdense.neighbours.search import (
    Query,
    cell_of,
    has_neighbour,
    nearest_point,
    new_window,
    query_at,
    slide,
    weigh_neighbours,
)

_PATIENCE = 4096  # pairs tested in vain, after which two cells are compared as wholes


@dataclass(frozen=True)
class Dbscan:
    min_points: float
    borders: bool
    cores: Flags | None = None  # if another rule has chosen them

    # A row's label needs its neighbours' core flags, which need their own neighbours.
    halo_in_eps = 2
    bytes_per_row = 230

    def among_candidates(
        self, search: Search, candidates: Filter, weights: Floats | None
    ) -> Components:
        return expand(search, candidates, weights, self.min_points, self.borders, self.cores)

    def on_grid(self, grid: Grid, radius: Radius, weights: Floats | None, pool: Pool) -> Components:
        count = len(grid.rows)
        if self.cores is None:
            is_core, tested = self._find_cores(grid, radius, weights, pool)
        else:
            is_core, tested = self.cores[grid.rows], []
        cores = subgrid(grid, is_core)
        parents = np.arange(len(cores.starts) - 1)
        tested += _connect_cells(cores, radius, parents, pool)

        found = Components(np.full(count, NONE), np.zeros(count, np.bool_), len(parents))
        pool.over(len(cores.rows), _label_cores, cores, parents, found.component, found.core)
        if self.borders:
            shared = (grid, is_core, cores, radius, parents, found.component, pool.abandoned)
            tested += pool.map(
                _label_borders, [(*c, new_window(grid), *shared) for c in chunks(count)]
            )
        return found._replace(candidate_pairs=sum(tested))

    def _find_cores(
        self, grid: Grid, radius: Radius, weights: Floats | None, pool: Pool
    ) -> tuple[Flags, list[int]]:
        count = len(grid.rows)
        units, threshold = fixed_point(
            None if weights is None else weights[grid.rows], count, self.min_points
        )
        totals, is_core = np.zeros(count + 1, np.int64), np.zeros(count, np.bool_)
        np.cumsum(units, out=totals[1:])
        shared = (grid, radius, totals, threshold, is_core, pool.abandoned)
        return is_core, pool.map(
            _mark_cores, [(*c, new_window(grid), *shared) for c in chunks(count)]
        )


@kernel
def _mark_cores(
    start: int,
    stop: int,
    window: Ints,
    grid: Grid,
    radius: Radius,
    totals: Ints,
    threshold: int,
    is_core: Flags,
    abandoned: Flags,
) -> int:
    tested = 0
    for cell in range(cell_of(grid, start), cell_of(grid, stop - 1) + 1):
        members = range(max(grid.starts[cell], start), min(grid.starts[cell + 1], stop))
        if totals[grid.starts[cell + 1]] - totals[grid.starts[cell]] >= threshold:
            for point in members:
                is_core[point] = True
            continue
        in_reach = 0
        for strip in range(len(window)):
            first, last = slide(
                window, strip, grid, grid.addresses[cell, 0], grid.addresses[cell, 1]
            )
            in_reach += totals[grid.starts[last]] - totals[grid.starts[first]]
        if in_reach < threshold:
            continue
        for point in members:
            if abandoned[0]:
                return tested
            query, missing = query_at(grid, point), threshold
            for strip in range(len(window)):
                first, last = grid.starts[window[strip, 0]], grid.starts[window[strip, 1]]
                weight, pairs = weigh_neighbours(query, grid, first, last, radius, totals, missing)
                missing, tested = missing - weight, tested + pairs
                if missing <= 0:
                    is_core[point] = True
                    break
    return tested


def _connect_cells(cores: Grid, radius: Radius, parents: Ints, pool: Pool) -> list[int]:
    """Point each cell at the root of its component. Returns counts of pairs tested."""
    # Each thread unites only the cells of its own stretch; one thread then closes the gaps.
    cuts = np.unique(np.searchsorted(cores.starts, chunks(len(cores.rows)))).tolist()
    ranges = list(pairwise(cuts))
    is_open = np.zeros(len(parents), np.bool_)
    order = np.empty(len(cores.rows), np.int64)

    def link(start: int, stop: int, floor: int, ceiling: int) -> int:
        shared = (start, stop, floor, ceiling, cores, radius, parents, is_open)
        tested = _link(*shared, new_window(cores), None)
        # Few runs come here, so the others are spared compiling it.
        if is_open[start:stop].any():
            tested += _link(*shared, new_window(cores), new_scratch(order))
        return tested

    tested = pool.map(link, [(a, b, a, b) for a, b in ranges])
    for first, stop in ranges[1:]:
        tested += pool.map(link, [(first, stop, 0, first)])
    flatten(parents)
    return tested


@kernel
def _link(
    start: int,
    stop: int,
    floor: int,
    ceiling: int,
    cores: Grid,
    radius: Radius,
    parents: Ints,
    is_open: Flags,
    window: Ints,
    scratch: Scratch | None,
) -> int:
    """Unite the cells start..stop with the earlier cells that they touch in floor..ceiling.

    Without `scratch`, a cell that takes too many tests is left open. With it, only those are done.
    """
    tested = 0
    last_column = cores.addresses[ceiling - 1, 0] + cores.nearby_columns[-1]
    for cell in range(start, stop):
        column, level = cores.addresses[cell, 0], cores.addresses[cell, 1]
        if column > last_column:
            break
        if scratch is not None and not is_open[cell]:
            continue
        root, is_open[cell] = find(parents, cell), False
        for strip in range(len(window)):
            if cores.nearby_columns[strip] > 0:
                continue
            first, last = slide(window, strip, cores, column, level)
            for other in range(min(last, cell, ceiling) - 1, max(first, floor) - 1, -1):
                if find(parents, other) == root:
                    continue
                if scratch is None:
                    touches, pairs = _touch_quickly(cores, cell, other, radius)
                    is_open[cell] |= not touches and pairs > _PATIENCE
                else:
                    touches, pairs = cells_touch(cores, cell, other, radius, scratch)
                tested += pairs
                if touches:
                    root = unite(parents, root, other)
    return tested


@inline
def _touch_quickly(cores: Grid, cell: int, other: int, radius: Radius) -> tuple[bool, int]:
    """Whether a pair of neighbours was found before patience ran out; and pairs tested."""
    tested = 0
    for point in range(cores.starts[cell], cores.starts[cell + 1]):
        touches, pairs = has_neighbour(query_at(cores, point), cores, other, radius)
        tested += pairs
        if touches or tested > _PATIENCE:
            return touches, tested
    return False, tested


@kernel
def _label_cores(
    start: int, stop: int, cores: Grid, roots: Ints, components: Ints, core: Flags
) -> None:
    cell = cell_of(cores, start)
    for point in range(start, stop):
        cell += cores.starts[cell + 1] == point
        components[cores.rows[point]] = roots[cell]
        core[cores.rows[point]] = True


@kernel
def _label_borders(
    start: int,
    stop: int,
    window: Ints,
    grid: Grid,
    is_core: Flags,
    cores: Grid,
    radius: Radius,
    roots: Ints,
    components: Ints,
    abandoned: Flags,
) -> int:
    tested, cell = 0, cell_of(grid, start)
    for point in range(start, stop):
        cell += grid.starts[cell + 1] == point
        if not is_core[point] and not abandoned[0]:
            for strip in range(len(window)):
                slide(window, strip, cores, grid.addresses[cell, 0], grid.addresses[cell, 1])
            root, pairs = _adopting_root(query_at(grid, point), cores, window, radius, roots)
            if root != NONE:
                components[grid.rows[point]] = root
            tested += pairs
    return tested


@inline
def _adopting_root(
    query: Query, cores: Grid, window: Ints, radius: Radius, roots: Ints
) -> tuple[int, int]:
    """The component of the nearest neighbouring core, which is sought only if two compete."""
    root, tested = NONE, 0
    for strip in range(len(window)):
        for cell in range(window[strip, 0], window[strip, 1]):
            if roots[cell] != root:
                touches, pairs = has_neighbour(query, cores, cell, radius)
                tested += pairs
                if touches and root != NONE:
                    nearest = nearest_point(query, cores, window, radius)
                    return roots[cell_of(cores, nearest)], tested
                if touches:
                    root = roots[cell]
    return root, tested

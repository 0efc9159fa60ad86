"""Take DBSCAN's three steps on a grid of cliques.

Because a cell is a clique, a heavy cell is all cores without one distance being measured, and two
cells are joined by the first pair of neighbours found. So dense data is the cheap case.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pgdense.compute.kernels import Flags, Ints, inline, kernel
from pgdense.compute.pool import Pool, chunks
from pgdense.compute.rows import NONE
from pgdense.compute.union_find import find, flatten, unite
from pgdense.compute.weights import fixed_point
from pgdense.neighbours.grid.cells import Grid, subgrid
from pgdense.neighbours.grid.dense_cells import Scratch, cells_touch, new_scratch
from pgdense.neighbours.grid.search import (
    Query,
    cell_of,
    has_neighbour,
    nearest_point,
    new_window,
    query_at,
    slide,
    weigh_neighbours,
)
from pgdense.neighbours.pairs import DbscanRule
from pgdense.neighbours.radius import Radius

_PATIENCE = 4096  # pairs tested in vain, after which two cells are compared as wholes


class _Search(NamedTuple):
    """One thread searches a grid with this."""

    grid: Grid
    radius: Radius
    window: Ints
    abandoned: Flags


def dbscan_on_grid(
    grid: Grid, radius: Radius, rule: DbscanRule, rows: int, pool: Pool
) -> tuple[Ints, Flags, int]:
    """Return a label and a core flag for each of so many rows, and the number of pairs tested."""
    count, tested = len(grid.rows), []

    def searches(searched: Grid, *arguments: object) -> list[tuple[object, ...]]:
        return [
            (*chunk, _Search(searched, radius, new_window(grid), pool.abandoned), *arguments)
            for chunk in chunks(count)
        ]

    if rule.is_core is None:
        own = None if rule.weights is None else rule.weights[grid.rows]
        units, threshold = fixed_point(own, count, rule.min_points)
        totals, is_core = np.zeros(count + 1, np.int64), np.zeros(count, np.bool_)
        np.cumsum(units, out=totals[1:])
        tested += pool.map(_mark_cores, searches(grid, totals, threshold, is_core))
        del own, units, totals
    else:
        is_core = rule.is_core[grid.rows]

    cores = subgrid(grid, is_core)
    roots = np.arange(len(cores.starts) - 1)
    tested += _connect_cells(cores, radius, roots, pool)

    labels, core_rows = np.full(rows, NONE), np.zeros(rows, np.bool_)
    pool.over(len(cores.rows), _label_cores, cores, roots, labels, core_rows)
    if rule.borders:
        tested += pool.map(_label_borders, searches(cores, grid, is_core, roots, labels))
    return labels, core_rows, sum(tested)


@kernel
def _mark_cores(
    start: int, stop: int, search: _Search, totals: Ints, threshold: int, is_core: Flags
) -> int:
    (grid, radius, window, abandoned), tested = search, 0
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
    """Point each cell at the root of its component. Return counts of pairs tested."""
    # Each thread unites only the cells of its own range; one thread then joins the ranges.
    cuts = np.unique(np.searchsorted(cores.starts, chunks(len(cores.rows)))).tolist()
    ranges = list(pairwise(cuts))
    is_open = np.zeros(len(parents), np.bool_)
    order = np.empty(len(cores.rows), np.int64)

    def link(cells: tuple[int, int], others: tuple[int, int]) -> int:
        def attempt(scratch: Scratch | None) -> int:
            search = _Search(cores, radius, new_window(cores), pool.abandoned)
            return _link(cells, others, search, parents, is_open, scratch)

        tested = attempt(None)
        # Few runs leave a cell open, so the others are spared compiling the second attempt.
        return tested + attempt(new_scratch(order)) if is_open[slice(*cells)].any() else tested

    tested = pool.map(link, [(cells, cells) for cells in ranges])
    for first, stop in ranges[1:]:
        tested += pool.map(link, [((first, stop), (0, first))])
    flatten(parents)
    return tested


@kernel
def _link(
    cells: tuple[int, int],
    others: tuple[int, int],
    search: _Search,
    parents: Ints,
    is_open: Flags,
    scratch: Scratch | None,
) -> int:
    """Unite a range of cells with the earlier cells that they touch in another range.

    Without `scratch`, a cell that takes too many tests is left open. With it, only those are done.
    """
    (cores, radius, window, _), (floor, ceiling), tested = search, others, 0
    last_column = cores.addresses[ceiling - 1, 0] + cores.nearby_columns[-1]
    for cell in range(*cells):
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
    """Return whether a pair of neighbours was soon found, and the number of pairs tested."""
    tested = 0
    for point in range(cores.starts[cell], cores.starts[cell + 1]):
        touches, pairs = has_neighbour(query_at(cores, point), cores, other, radius)
        tested += pairs
        if touches or tested > _PATIENCE:
            return touches, tested
    return False, tested


@kernel
def _label_cores(
    start: int, stop: int, cores: Grid, roots: Ints, labels: Ints, core: Flags
) -> None:
    cell = cell_of(cores, start)
    for point in range(start, stop):
        cell += cores.starts[cell + 1] == point
        labels[cores.rows[point]] = roots[cell]
        core[cores.rows[point]] = True


@kernel
def _label_borders(
    start: int, stop: int, search: _Search, grid: Grid, is_core: Flags, roots: Ints, labels: Ints
) -> int:
    cores, radius, window, abandoned = search
    tested, cell = 0, cell_of(grid, start)
    for point in range(start, stop):
        cell += grid.starts[cell + 1] == point
        if not is_core[point] and not abandoned[0]:
            for strip in range(len(window)):
                slide(window, strip, cores, grid.addresses[cell, 0], grid.addresses[cell, 1])
            root, pairs = _nearest_component(query_at(grid, point), cores, window, radius, roots)
            if root != NONE:
                labels[grid.rows[point]] = root
            tested += pairs
    return tested


@inline
def _nearest_component(
    query: Query, cores: Grid, window: Ints, radius: Radius, roots: Ints
) -> tuple[int, int]:
    """Return the component of the nearest core, which is sought only if two compete."""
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

"""Search a grid for neighbours, inside a kernel. Nothing here stores a pair of neighbours.

A search narrows in three steps. A *window* holds, for each nearby column, the range of cells
within reach. `next_run` walks a range and uses the box tree to skip or accept many points at a
time. `is_neighbour` settles those that are left.
"""

import math
from typing import NamedTuple

import numpy as np

from pgdense.compute.kernels import Floats, Ints, inline
from pgdense.neighbours.callback import call_back
from pgdense.neighbours.grid.cells import LEAF, REACH, Grid
from pgdense.neighbours.radius import Radius


class Query(NamedTuple):
    x: float
    y: float
    z: float
    row: int


@inline
def query_at(grid: Grid, point: int) -> Query:
    z = grid.points[point, 2] if grid.points.shape[1] == 3 else 0.0
    return Query(grid.points[point, 0], grid.points[point, 1], z, grid.rows[point])


@inline
def squared_distance(query: Query, points: Floats, point: int) -> float:
    dx, dy = points[point, 0] - query.x, points[point, 1] - query.y
    if points.shape[1] == 2:
        return dx * dx + dy * dy
    dz = points[point, 2] - query.z
    return dx * dx + dy * dy + dz * dz


@inline
def is_neighbour(query: Query, grid: Grid, point: int, radius: Radius) -> bool:
    squared = squared_distance(query, grid.points, point)
    if (squared > radius.within) & (squared <= radius.beyond):
        return call_back(radius.callback, query.row, grid.rows[point]) <= radius.eps
    return squared <= radius.within


@inline
def cell_of(grid: Grid, point: int) -> int:
    low, high = 0, len(grid.starts) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if grid.starts[middle] <= point else (low, middle)
    return low


def new_window(grid: Grid) -> Ints:
    """Return scratch space for one thread: a (first, stop) pair of cells for each nearby column."""
    return np.zeros((len(grid.nearby_columns), 2), np.int64)


@inline
def slide(window: Ints, strip: int, grid: Grid, column: int, level: int) -> tuple[int, int]:
    """Move one strip of the window to the cells around an address, which must never decrease."""
    column += grid.nearby_columns[strip]
    # On the ground, in three dimensions, most strips are empty and stay where they are.
    first = window[strip, 0]
    if not _is_before(grid.addresses, first, column, level + REACH + 1):
        return first, first
    first = _seek(grid.addresses, window[strip, 0], column, level - REACH)
    stop = _seek(grid.addresses, max(first, window[strip, 1]), column, level + REACH + 1)
    window[strip, 0], window[strip, 1] = first, stop
    return first, stop


@inline
def _seek(addresses: Ints, cell: int, column: int, level: int) -> int:
    """Return the first cell from `cell` on that is not before the address."""
    # Most moves are of a step or two, which costs less to take than to predict.
    cell += _is_before(addresses, cell, column, level)
    cell += _is_before(addresses, cell, column, level)
    step = 1
    while _is_before(addresses, cell, column, level):
        if cell + step < len(addresses) and _is_before(addresses, cell + step, column, level):
            cell, step = cell + step, step * 2
        else:
            cell, step = cell + 1, max(step // 4, 1)
    return cell


@inline
def _is_before(addresses: Ints, cell: int, column: int, level: int) -> bool:
    index = np.uint64(cell)  # spares numba's check for a negative index
    return addresses[index, 0] < column + (addresses[index, 1] < level)


@inline
def next_run(
    query: Query, grid: Grid, start: int, stop: int, within: float, beyond: float
) -> tuple[int, int, bool]:
    """Return the next run of the points start..stop that is not wholly `beyond` the query.

    Returns its bounds, which are equal if there is none, and whether it is wholly `within`.
    """
    while stop - start > LEAF:
        leaf = start // LEAF
        node, span = len(grid.boxes) // 2 + leaf, 1
        while node % 2 == 0 and (leaf + 2 * span) * LEAF <= stop:
            node, span = node // 2, span * 2
        while True:
            nearest, farthest = _box_distances(query, grid.boxes, node)
            end = (leaf + span) * LEAF
            if nearest > beyond:
                start = end
                break
            if farthest <= within or span == 1:
                return start, end, farthest <= within
            node, span = node * 2, span // 2
    return start, stop, False


@inline
def _box_distances(query: Query, boxes: Floats, node: int) -> tuple[float, float]:
    # Rounding is monotonic, so these bound `squared_distance` exactly.
    nearest, farthest = 0.0, 0.0
    for axis in range(boxes.shape[2]):
        value = query.x if axis == 0 else query.y if axis == 1 else query.z
        below, above = boxes[node, 0, axis] - value, value - boxes[node, 1, axis]
        gap, span = max(below, above, 0.0), min(below, above)
        nearest, farthest = nearest + gap * gap, farthest + span * span
    return nearest, farthest


@inline
def weigh_neighbours(
    query: Query, grid: Grid, start: int, stop: int, radius: Radius, totals: Ints, enough: int
) -> tuple[int, int]:
    """Weigh the neighbours among start..stop, up to `enough`. Also return the pairs tested.

    `totals[point]` is the weight of all the points before that one.
    """
    weight, tested = 0, 0
    while start < stop and weight < enough:
        start, end, inside = next_run(query, grid, start, stop, radius.within, radius.beyond)
        if inside:
            weight += totals[end] - totals[start]
        else:
            tested += end - start
            for point in range(start, end):
                own_weight = totals[point + 1] - totals[point]
                weight += own_weight * is_neighbour(query, grid, point, radius)
        start = end
    return weight, tested


@inline
def has_neighbour(query: Query, grid: Grid, cell: int, radius: Radius) -> tuple[bool, int]:
    """Return whether the query has a neighbour in a cell, and the number of pairs tested."""
    start, stop, tested = grid.starts[cell], grid.starts[cell + 1], 0
    while start < stop:
        start, end, _ = next_run(query, grid, start, stop, radius.within, radius.beyond)
        for point in range(start, end):
            tested += 1
            if is_neighbour(query, grid, point, radius):
                return True, tested
        start = end
    return False, tested


@inline
def nearest_point(query: Query, grid: Grid, window: Ints, radius: Radius) -> int:
    """Return the nearest point of a window that holds a neighbour. Ties go to the lowest row."""
    # Straight lines that differ by less than the undecided band may rank the other way round.
    doubt = math.sqrt(radius.beyond) - math.sqrt(radius.within)
    best, best_distance, bound = -1, np.inf, radius.beyond
    for strip in range(len(window)):
        start, stop = grid.starts[window[strip, 0]], grid.starts[window[strip, 1]]
        while start < stop:
            start, end, _ = next_run(query, grid, start, stop, -1.0, bound)
            for point in range(start, end):
                distance = math.sqrt(squared_distance(query, grid.points, point))
                if best < 0 or (
                    distance < best_distance - doubt
                    or (
                        distance <= best_distance + doubt
                        and _wins(query, grid, point, best, radius)
                    )
                ):
                    best, best_distance = point, distance
                    bound = min(((distance + doubt) * (1 + 1e-15)) ** 2, radius.beyond)
            start = end
    return best


@inline
def _wins(query: Query, grid: Grid, point: int, rival: int, radius: Radius) -> bool:
    """Break a near tie."""
    if radius.callback and squared_distance(query_at(grid, point), grid.points, rival) > 0:
        # To 10 nm, as ST_Distance reports geodesics.
        own = np.rint(1e8 * call_back(radius.callback, query.row, grid.rows[point]))
        other = np.rint(1e8 * call_back(radius.callback, query.row, grid.rows[rival]))
        if own != other:
            return own < other
    return grid.rows[point] < grid.rows[rival]

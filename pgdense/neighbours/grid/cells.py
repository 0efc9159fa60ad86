"""Build a sparse grid over 2-D or 3-D points, whose cells are so small that each is a clique.

Any two points of a cell are neighbours, and no point has a neighbour more than REACH cells away
along an axis. Only occupied cells exist, so memory is linear in the points at any radius.

A cell's address is (column, level): `level` counts cells along the last axis and `column` packs
the group and the other axes. Points are sorted by address, which makes the cells around any cell
a few contiguous ranges, one per nearby column.
"""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from pgdense.compute.kernels import Flags, Floats, Ints, inline, kernel
from pgdense.compute.pool import Pool
from pgdense.neighbours.radius import Radius

REACH = 2
LEAF = 16  # points under one box at the bottom of the box tree

_PADDING = 2 * REACH  # empty cells between groups, and around the edge of a packed axis
_SUBCELL_BITS = 4  # per axis; points in a cell follow a Z curve, so that boxes are compact
_MAX_CELLS = 2**30  # per axis; with more, division is too coarse to keep cells cliques
_END = np.iinfo(np.int64).max


class Grid(NamedTuple):
    points: Floats  # sorted by cell
    rows: Ints  # the input row of each point
    starts: Ints  # each cell's first point, then the number of points
    addresses: Ints  # each cell's (column, level), then a sentinel
    nearby_columns: Ints  # offsets of the columns within reach: nearest first, highest last
    boxes: Floats  # a binary heap of (low, high) corners over runs of LEAF points


def build_grid(points: Floats, groups: Ints | None, radius: Radius, pool: Pool) -> Grid:
    """Index finite points. Points in different `groups` (codes from 0) are never neighbours."""
    count, dimensions = points.shape
    side = math.sqrt(radius.within / dimensions) * (1 - 1e-5)
    columns, levels, stride = _locate(points, groups, side, pool)
    rows = _sort_order(columns, levels, pool)
    ordered, addresses = np.empty_like(points), np.empty((count + 1, 2), np.int64)
    pool.over(count, _gather, rows, points, columns, levels, ordered, addresses)
    starts = np.empty(count + 1, np.int64)
    cells = _collapse_cells(addresses, starts)
    steps = sorted(
        product(range(-REACH, REACH + 1), repeat=dimensions - 1), key=lambda s: math.hypot(*s)
    )
    nearby_columns = np.array(steps) @ np.array([stride, 1][3 - dimensions :])
    return Grid(
        ordered, rows, starts[: cells + 1], addresses[: cells + 1], nearby_columns, _boxes(ordered)
    )


def subgrid(grid: Grid, keep: Flags) -> Grid:
    """Return the grid of the points where `keep` is set. Cells keep their addresses."""
    count = int(np.count_nonzero(keep))
    room = min(count + 1, len(grid.starts)) + 1
    points, rows = np.empty((count + 1, grid.points.shape[1])), np.empty(count + 1, np.int64)
    starts, addresses = np.empty(room, np.int64), np.empty((room, 2), np.int64)
    cells = _copy_kept(grid, keep, points, rows, starts, addresses)
    return Grid(
        points[:count],
        rows[:count],
        starts[: cells + 1],
        addresses[: cells + 1],
        grid.nearby_columns,
        _boxes(points[:count]),
    )


def _locate(points: Floats, groups: Ints | None, side: float, pool: Pool) -> tuple[Ints, Ints, int]:
    """Return each point's column and level, and the column stride of the first axis in 3-D.

    The low bits of a level hold the point's place on its cell's Z curve.
    """
    count, dimensions = points.shape
    extent = np.empty((2, dimensions))
    _bound(points, 0, count, extent)
    with np.errstate(all="ignore"):
        spans = (extent[1] - extent[0]) / side + 1 + _PADDING
        column_count = spans[:-1].prod() * (1 if groups is None else groups.max() + 1)
    if not (spans.max() < _MAX_CELLS and column_count < 2**62):
        return _locate_by_strips(points, groups, side)
    widths = spans.astype(np.int64)
    columns = np.zeros(count, np.int64) if groups is None else groups.copy()
    levels = np.empty(count, np.int64)
    scale = 2**_SUBCELL_BITS / side
    pool.over(count, _divide, points, extent[0], scale, widths, columns, levels)
    return columns, levels, int(widths[1])


@kernel
def _divide(
    start: int,
    stop: int,
    points: Floats,
    origin: Floats,
    scale: float,
    widths: Ints,
    columns: Ints,
    levels: Ints,
) -> None:
    dimensions = points.shape[1]
    for row in range(start, stop):
        column, curve, cell = columns[row], 0, 0
        for axis in range(dimensions):
            subcell = int((points[row, axis] - origin[axis]) * scale)
            cell = subcell >> _SUBCELL_BITS
            if axis < dimensions - 1:
                column = column * widths[axis] + cell
            for bit in range(_SUBCELL_BITS):
                curve |= (subcell >> bit & 1) << (bit * dimensions + axis)
        columns[row] = column
        levels[row] = cell << (_SUBCELL_BITS * dimensions) | curve


def _locate_by_strips(points: Floats, groups: Ints | None, side: float) -> tuple[Ints, Ints, int]:
    """Do as `_locate` in an extent of too many cells, leaving out each axis's empty ranges."""
    count, dimensions = points.shape
    strips = np.empty((dimensions, count), np.int64)
    no_groups = np.zeros(count, np.int64)
    for axis in range(dimensions):
        values = np.ascontiguousarray(points[:, axis])
        if axis == 0 and groups is not None:
            _number_strips(values, groups, np.lexsort((values, groups)), side, strips[axis])
        else:
            _number_strips(values, no_groups, np.argsort(values), side, strips[axis])
    stride = int(strips[1].max()) + 1 + _PADDING
    columns = strips[0] if dimensions == 2 else strips[0] * stride + strips[1]
    return columns, strips[-1] << (_SUBCELL_BITS * dimensions), stride


@kernel
def _number_strips(values: Floats, groups: Ints, order: Ints, side: float, strips: Ints) -> None:
    # A strip is at most `side` wide, and starts more than `side` after the one before.
    strip, opener = 0, order[0]
    for row in order:
        if groups[row] != groups[opener]:
            strip, opener = strip + REACH + 1, row
        elif values[row] - values[opener] > side:
            strip, opener = strip + 1, row
        strips[row] = strip


def _sort_order(columns: Ints, levels: Ints, pool: Pool) -> Ints:
    """Sort as np.lexsort, but faster: numpy sorts plain integers with vector instructions.

    So each pass packs as many bits of the address as fit above the row's position, lowest first.
    """
    count = len(columns)
    position_bits, level_bits = count.bit_length(), int(levels.max()).bit_length()
    address_bits = max(level_bits + int(columns.max()).bit_length(), 1)
    order = np.arange(count)
    for shift in range(0, address_bits, 63 - position_bits):
        packed = np.empty(count, np.int64)
        pool.over(count, _pack, order, columns, levels, level_bits, shift, position_bits, packed)
        packed.sort()
        packed &= (1 << position_bits) - 1
        order = order[packed] if shift else packed
    return order


@kernel
def _pack(
    start: int,
    stop: int,
    order: Ints,
    columns: Ints,
    levels: Ints,
    level_bits: int,
    shift: int,
    position_bits: int,
    packed: Ints,
) -> None:
    for position in range(start, stop):
        row = order[position]
        if shift < level_bits:
            digit = columns[row] << (level_bits - shift) | levels[row] >> shift
        else:
            digit = columns[row] >> (shift - level_bits)
        packed[position] = (digit << position_bits | position) & _END


@kernel
def _gather(
    start: int,
    stop: int,
    rows: Ints,
    points: Floats,
    columns: Ints,
    levels: Ints,
    ordered: Floats,
    addresses: Ints,
) -> None:
    dimensions = points.shape[1]
    for point in range(start, stop):
        row = rows[point]
        _copy_point(points, row, ordered, point)
        addresses[point, 0] = columns[row]
        addresses[point, 1] = levels[row] >> (_SUBCELL_BITS * dimensions)


@kernel
def _collapse_cells(addresses: Ints, starts: Ints) -> int:
    """Turn one address per point into one per cell, in place. Return the number of cells."""
    count, cells = len(addresses) - 1, 0
    last_column, last_level = -1, -1
    for point in range(count):
        column, level = addresses[point, 0], addresses[point, 1]
        # Always writing, and keeping the entry only if it is new, avoids an unpredictable branch.
        addresses[cells, 0], addresses[cells, 1], starts[cells] = column, level, point
        cells += (column != last_column) | (level != last_level)
        last_column, last_level = column, level
    addresses[cells, 0], addresses[cells, 1], starts[cells] = _END, 0, count
    return cells


@kernel
def _copy_kept(
    grid: Grid, keep: Flags, points: Floats, rows: Ints, starts: Ints, addresses: Ints
) -> int:
    count, cells, cell = 0, 0, 0
    starts[0] = 0
    for point in range(len(keep)):
        _copy_point(grid.points, point, points, count)
        rows[count] = grid.rows[point]
        count += keep[point]
        addresses[cells, 0], addresses[cells, 1] = grid.addresses[cell, 0], grid.addresses[cell, 1]
        cell_ends = grid.starts[cell + 1] == point + 1
        starts[cells + 1] = count
        cells += cell_ends & (count > starts[cells])
        cell += cell_ends
    addresses[cells, 0], addresses[cells, 1] = _END, 0
    return cells


@inline
def _copy_point(source: Floats, row: int, target: Floats, position: int) -> None:
    target[position, 0], target[position, 1] = source[row, 0], source[row, 1]
    if source.shape[1] == 3:
        target[position, 2] = source[row, 2]


def _boxes(points: Floats) -> Floats:
    leaves = 1 << (len(points) // LEAF).bit_length()
    boxes = np.empty((2 * leaves, 2, points.shape[1]))
    _fill_boxes(points, boxes)
    return boxes


@kernel
def _fill_boxes(points: Floats, boxes: Floats) -> None:
    leaves = len(boxes) // 2
    for leaf in range(leaves):
        _bound(points, leaf * LEAF, min((leaf + 1) * LEAF, len(points)), boxes[leaves + leaf])
    for node in range(leaves - 1, 0, -1):
        for axis in range(points.shape[1]):
            boxes[node, 0, axis] = min(boxes[2 * node, 0, axis], boxes[2 * node + 1, 0, axis])
            boxes[node, 1, axis] = max(boxes[2 * node, 1, axis], boxes[2 * node + 1, 1, axis])


@kernel
def _bound(points: Floats, start: int, stop: int, box: Floats) -> None:
    for axis in range(points.shape[1]):
        low, high = np.inf, -np.inf
        for point in range(start, stop):
            low, high = min(low, points[point, axis]), max(high, points[point, axis])
        box[0, axis], box[1, axis] = low, high

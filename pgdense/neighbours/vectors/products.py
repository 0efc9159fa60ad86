"""Multiplies the vectors of two leaves, and lists the pairs that may be near enough to matter.

An unsigned index spares numba's check for a negative one.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgdense.compute.kernels import Flags, Floats, Ints, helper, inline, kernel
from pgdense.compute.rows import NONE
from pgdense.compute.union_find import find
from pgdense.geometry.edges import squared_box_distance
from pgdense.neighbours.vectors.blas import dot_rows
from pgdense.neighbours.vectors.tiles import Factors, Singles, Tiles, leaf_slots, squared_reach

_MIXED = -2  # in place of a set
_LANES = 16  # rows of products are padded to a multiple of this, for the vector instructions
_SKETCH_PAUSE = 3  # tiles that go without a sketch, after one has ruled out little


class Search(NamedTuple):
    """This says which pairs a step still wants, and the step narrows it as it goes.

    The slots are in disjoint sets, and no pair within a set is wanted. A slot wants the visible
    ones that are nearer than its set's limit, so long as that is above its own floor.
    """

    visible: Flags
    parents: Ints
    limits: Floats  # by root
    floors: Floats
    radius: float  # if it is not 0, a slot that wants any wants all that are nearer than this
    abandoned: Flags  # the pool's
    # `refresh` works these out from the above. They may lag, as a sweep only narrows a search.
    roots: NDArray[np.int32]
    reaches: Singles  # from `squared_reach`, or minus infinity
    node_roots: Ints  # the one set that is visible under a node, or _MIXED, or NONE
    node_reaches: Singles


def new_search(tiles: Tiles, visible: Flags, limits: Floats, abandoned: Flags) -> Search:
    count, nodes = len(visible), 2 * tiles.leaves
    return Search(
        visible,
        np.arange(count),
        limits,
        floors=np.zeros(count),
        radius=0.0,
        abandoned=abandoned,
        roots=np.empty(count, np.int32),
        reaches=np.empty(count, np.float32),
        node_roots=np.full(nodes, _MIXED),
        node_reaches=np.full(nodes, np.inf, np.float32),
    )


class Workspace(NamedTuple):
    """One thread multiplies with this."""

    slots: Ints  # two lists, each of some slots of a leaf
    gaps: Floats  # for each slot of two leaves
    factors: Singles  # the vectors of two such lists
    columns: Singles  # the norms and the reaches of the second
    column_roots: NDArray[np.int32]
    products: Singles
    passed: Flags  # by row, and by column
    kept: Ints  # the slots of those, and the columns that have passed in one row
    sketch_pause: Ints
    # The candidates.
    pairs: Ints
    bounds: Singles


def new_workspace(tiles: Tiles) -> Workspace:
    size = len(tiles.whole.norms) // tiles.leaves + _LANES
    return Workspace(
        slots=np.empty((2, size), np.int64),
        gaps=np.empty((2, size)),
        factors=np.empty(2 * size * tiles.whole.values.shape[1], np.float32),
        columns=np.empty((2, size), np.float32),
        column_roots=np.empty(size, np.int32),
        products=np.zeros(size * size, np.float32),
        passed=np.empty((2, size), np.bool_),
        kept=np.empty((3, size), np.int64),
        sketch_pause=np.zeros(1, np.int64),
        pairs=np.empty((size * size, 2), np.int64),
        bounds=np.empty(size * size, np.float32),
    )


@helper
def refresh(tiles: Tiles, search: Search, leaf: int) -> None:
    """Work out what a leaf's slots now want, and pass that up the tree."""
    common, widest = NONE, np.float32(-math.inf)
    start, stop = leaf_slots(tiles, leaf)
    for slot in range(np.uint64(start), np.uint64(stop)):
        root = find(search.parents, np.int64(slot))  # type: ignore[arg-type]
        limit = search.limits[root]
        reach = squared_reach(tiles, search.radius or limit)
        search.roots[slot] = root
        search.reaches[slot] = reach if limit > search.floors[slot] else -math.inf
        if search.visible[slot]:
            common, widest = _common(common, root), max(widest, search.reaches[slot])
    node = leaf
    while node and (search.node_roots[node] != common or search.node_reaches[node] != widest):
        search.node_roots[node], search.node_reaches[node] = common, widest
        common = _common(common, search.node_roots[node ^ 1])
        node, widest = node // 2, max(widest, search.node_reaches[node ^ 1])


@kernel
def refresh_all(tiles: Tiles, search: Search) -> None:
    for leaf in range(tiles.leaves, 2 * tiles.leaves):
        refresh(tiles, search, leaf)


@inline
def _common(first: int, second: int) -> int:
    return second if first == NONE else first if second in (NONE, first) else _MIXED


@inline
def common_root(search: Search, slots: Ints) -> int:
    common = NONE
    for slot in slots:
        common = _common(common, search.roots[slot])
    return common


@inline
def are_apart(first_root: int, second_root: int) -> bool:
    """Return whether two nodes with these `node_roots` may hold a pair that is in two sets."""
    return NONE not in (first_root, second_root) and _common(first_root, second_root) == _MIXED


@inline
def are_in_reach(tiles: Tiles, a: int, b: int, reach: float) -> bool:
    ranges = tiles.ranges
    for column, tolerance in enumerate(tiles.tolerances):
        low, high = ranges[a, 0, column], ranges[a, 1, column]
        if max(low - ranges[b, 1, column], ranges[b, 0, column] - high) > tolerance:
            return False
    return squared_box_distance(tiles.boxes, a, b) <= reach


@helper
def measure_gaps(tiles: Tiles, leaf: int, other: int, gaps: Floats) -> None:
    """Find the squared gap from each slot of a leaf to the box of another."""
    start, stop = leaf_slots(tiles, leaf)
    gaps[:] = 0
    for axis in range(len(tiles.projections)):
        low, high = tiles.boxes[other, 0, axis], tiles.boxes[other, 1, axis]
        along = tiles.projections[axis][start:stop]
        for position in range(len(along)):
            gap = max(low - along[position], along[position] - high, 0.0)
            gaps[position] += gap * gap


@inline
def list_visible(tiles: Tiles, search: Search, leaf: int, room: Ints) -> int:
    (start, stop), count = leaf_slots(tiles, leaf), np.uint64(0)
    for position, is_visible in enumerate(search.visible[start:stop]):
        room[count] = start + position
        count += np.uint64(is_visible)
    return np.int64(count)  # type: ignore[return-value]


@helper
def multiply(
    tiles: Tiles,
    search: Search,
    workspace: Workspace,
    sides: tuple[Ints, Ints],
    is_mutual: bool,
    found: int,
) -> int:
    """Add to the `found` candidates those between two rising lists of slots, and return the count.

    A pair is one if its first slot may want it or, if `is_mutual`, if either may. Within one leaf,
    a mutual pair is listed only from its lower slot.
    """
    rows, columns = sides
    if not len(rows) or not len(columns):
        return found
    is_triangle = is_mutual and rows[0] == columns[0]
    workspace.sketch_pause[0] -= 1
    if tiles.sketches.values.shape[1] and workspace.sketch_pause[0] < 0:
        _screen(tiles.sgemm, tiles.sketches, search, workspace, sides, is_mutual)
        row_count, column_count = _keep_passed(workspace, sides)
        if 4 * row_count * column_count > 3 * len(rows) * len(columns) and not is_triangle:
            workspace.sketch_pause[0] = _SKETCH_PAUSE
        rows, columns = workspace.kept[0][:row_count], workspace.kept[1][:column_count]
        if not row_count:
            return found
    _screen(tiles.sgemm, tiles.whole, search, workspace, (rows, columns), is_mutual)
    passed, stride = workspace.kept[2], _padded(len(columns))
    # Going backwards, a slot meets the rest of its leaf from near to far, so limits fall sooner.
    for row in range(len(rows) - 1, -1, -1):
        if workspace.passed[0, row]:
            slot, bounds, count = rows[row], workspace.products[row * stride :], np.uint64(0)
            for column in range(len(columns)):  # a branch here could not be predicted
                passed[count] = column
                count += np.uint64(bounds[column] < math.inf)
            for column in passed[:count]:
                workspace.pairs[found, 0], workspace.pairs[found, 1] = slot, columns[column]
                workspace.bounds[found] = bounds[column]
                found += slot < columns[column] or not is_triangle
    return found


@inline
def _padded(count: int) -> int:
    return (count + _LANES - 1) // _LANES * _LANES


@helper
def _screen(
    sgemm: int,
    factors: Factors,
    search: Search,
    workspace: Workspace,
    sides: tuple[Ints, Ints],
    is_mutual: bool,
) -> None:
    """Make each product a lower bound, or infinity if it is not wanted. Flag the rows with any."""
    (rows, columns), values = sides, factors.values
    stride = _padded(len(columns))
    products = workspace.products[: len(rows) * stride].reshape(len(rows), stride)
    room = workspace.factors[: (len(rows) + len(columns)) * values.shape[1]]
    both = room.reshape(len(rows) + len(columns), values.shape[1])
    left, right = both[: len(rows)], both[len(rows) :]
    left = left if _gather(values, rows, left) else values[rows[0] : rows[-1] + 1]
    right = right if _gather(values, columns, right) else values[columns[0] : columns[-1] + 1]
    dot_rows(sgemm, left, right, products)
    norms, reaches, roots = workspace.columns[0], workspace.columns[1], workspace.column_roots
    for column in range(len(columns)):
        slot = np.uint64(columns[column])
        norms[column], roots[column] = factors.norms[slot], search.roots[slot]
        reaches[column] = search.reaches[slot] if is_mutual else -math.inf
    norms[len(columns) : stride] = math.nan  # which passes no test
    for row, slot in enumerate(rows):
        norm, reach, root = factors.norms[slot], search.reaches[slot], search.roots[slot]
        bounds, passed = products[row], False
        for column in range(len(bounds)):  # with no branch, so that it is vectorised
            bound = norm + norms[column] - np.float32(2) * bounds[column]
            passes = ((bound <= reach) | (bound <= reaches[column])) & (roots[column] != root)
            bounds[column] = bound if passes else np.float32(math.inf)
            passed |= passes
        workspace.passed[0, row] = passed


@inline
def _keep_passed(workspace: Workspace, sides: tuple[Ints, Ints]) -> tuple[int, int]:
    """List the rows and the columns in which any pair has passed, and count them."""
    (rows, columns), passed, row_count, column_count = sides, workspace.passed[1], 0, 0
    passed[:] = False
    for row, slot in enumerate(rows):
        if workspace.passed[0, row]:
            workspace.kept[0, row_count], row_count = slot, row_count + 1
            bounds = workspace.products[row * _padded(len(columns)) :]
            for column in range(len(columns)):
                passed[column] |= bounds[column] < math.inf
    for column, slot in enumerate(columns):
        workspace.kept[1, column_count] = slot
        column_count += passed[column]
    return row_count, column_count


@inline
def _gather(singles: Singles, slots: Ints, room: Singles) -> bool:
    """Copy the slots' vectors unless they stand together, and return whether that was done."""
    if slots[-1] - slots[0] + 1 == len(slots):
        return False
    for position, slot in enumerate(slots):
        source, target = singles[slot], room[position]
        for axis in range(len(source)):
            target[axis] = source[axis]
    return True

"""Multiplies the vectors of two leaves, and lists the pairs that may be near enough to matter."""

import math
from typing import NamedTuple

import numpy as np

from pgdense.compute.kernels import Flags, Floats, Ints, helper, inline, kernel
from pgdense.compute.rows import NONE
from pgdense.compute.union_find import find
from pgdense.geometry.edges import squared_box_distance
from pgdense.neighbours.vectors.blas import dot_rows
from pgdense.neighbours.vectors.tiles import Singles, Tiles, leaf_slots, squared_reach

_MIXED = -2  # in place of a set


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
    roots: Ints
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
        roots=np.empty(count, np.int64),
        reaches=np.empty(count, np.float32),
        node_roots=np.full(nodes, _MIXED),
        node_reaches=np.full(nodes, np.inf, np.float32),
    )


class Workspace(NamedTuple):
    """One thread multiplies with this."""

    slots: Ints  # three lists, each of some slots of a leaf
    gaps: Floats
    factors: Singles  # the vectors of two such lists
    columns: Singles  # the norms and the reaches of the second
    column_roots: Ints
    products: Singles
    # The candidates.
    pairs: Ints
    bounds: Singles


def new_workspace(tiles: Tiles) -> Workspace:
    size = len(tiles.norms) // tiles.leaves + 1
    return Workspace(
        slots=np.empty((3, size), np.int64),
        gaps=np.empty(size),
        factors=np.empty((2, size, tiles.singles.shape[1]), np.float32),
        columns=np.empty((2, size), np.float32),
        column_roots=np.empty(size, np.int64),
        products=np.empty(size * size, np.float32),
        pairs=np.empty((size * size, 2), np.int64),
        bounds=np.empty(size * size, np.float32),
    )


@helper
def refresh(tiles: Tiles, search: Search, leaf: int) -> None:
    """Work out what a leaf's slots now want, and pass that up the tree."""
    common, widest = NONE, np.float32(-math.inf)
    start, stop = leaf_slots(tiles, leaf)
    for slot in range(start, stop):
        root = find(search.parents, slot)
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
    (start, stop), count = leaf_slots(tiles, leaf), 0
    for slot in range(start, stop):
        room[count] = slot
        count += search.visible[slot]
    return count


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
    products = workspace.products[: len(rows) * len(columns)].reshape(len(rows), len(columns))
    singles, left, right = tiles.singles, workspace.factors[0], workspace.factors[1]
    left = left if _gather(singles, rows, left) else singles[rows[0] :]
    right = right if _gather(singles, columns, right) else singles[columns[0] :]
    dot_rows(tiles.sgemm, left[: len(rows)], right[: len(columns)], products)
    norms, reaches, roots = workspace.columns[0], workspace.columns[1], workspace.column_roots
    for column, slot in enumerate(columns):
        norms[column], roots[column] = tiles.norms[slot], search.roots[slot]
        reaches[column] = search.reaches[slot] if is_mutual else -math.inf
    is_triangle = is_mutual and rows[0] == columns[0]
    for row, slot in enumerate(rows):
        norm, reach, root = tiles.norms[slot], search.reaches[slot], search.roots[slot]
        bounds, passed = products[row], np.int32(0)
        for column in range(len(bounds)):  # with no branch, so that it is vectorised
            bound = norm + norms[column] - np.float32(2) * bounds[column]
            passes = ((bound <= reach) | (bound <= reaches[column])) & (roots[column] != root)
            bounds[column] = bound if passes else np.float32(math.inf)
            passed = np.int32(passed + passes)
        if passed:
            for column in range((row + 1) * is_triangle, len(bounds)):
                if bounds[column] < math.inf:
                    workspace.pairs[found, 0], workspace.pairs[found, 1] = slot, columns[column]
                    workspace.bounds[found] = bounds[column]
                    found += 1
    return found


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

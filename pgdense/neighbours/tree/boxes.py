"""A balanced tree over boxes, in any number of dimensions. A box's position in it is its *slot*.

One huge box among small ones swells only its own ancestors, so it costs a query a few more nodes.
"""

from typing import Any, NamedTuple

import numpy as np

from pgdense.compute.kernels import Floats, Ints, inline, kernel
from pgdense.compute.pool import Pool
from pgdense.geometry.edges import clear_box, cover_box

_LEAF = 16


class Tree(NamedTuple):
    objects: Ints  # by slot
    boxes: Floats  # a heap of 2 * leaves nodes, and after it one box for each slot
    groups: Ints  # the lowest and the highest group under each node
    leaves: int


def build_tree(boxes: Floats, groups: Ints, pool: Pool) -> Tree:
    """Index the boxes whose group is not negative."""
    rows = np.flatnonzero(groups >= 0)
    leaves = 1 << ((len(rows) - 1) // _LEAF).bit_length()
    # Splitting by group first keeps groups that share a place out of each other's way.
    keys = np.empty((len(rows), 1 + boxes.shape[2]))
    _fill_keys(boxes, groups, rows, keys)
    parts = 1
    while parts < leaves:  # the top few levels one at a time, and then whole subtrees
        until = 2 * parts if parts < 16 else leaves
        pool.map(_arrange, [(keys, rows, part, parts, until) for part in range(parts)])
        parts = until
    nodes = np.empty((2 * leaves + len(rows), *boxes.shape[1:]))
    boxes.take(rows, axis=0, out=nodes[2 * leaves :], mode="clip")
    tree = Tree(rows, nodes, np.empty((2 * leaves, 2), np.int64), leaves)
    _fit_boxes(tree, groups[rows])
    return tree


@kernel
def _fill_keys(boxes: Floats, groups: Ints, rows: Ints, keys: Floats) -> None:
    for slot, row in enumerate(rows):
        keys[slot, 0] = groups[row]
        for axis in range(boxes.shape[2]):
            keys[slot, 1 + axis] = boxes[row, 0, axis] / 2 + boxes[row, 1, axis] / 2


@inline
def leaf_span(part: int, parts: int, count: int) -> tuple[int, int]:
    return part * count // parts, (part + 1) * count // parts


@inline
def leaf_of(tree: Tree, slot: int) -> int:
    return tree.leaves + ((slot + 1) * tree.leaves - 1) // len(tree.objects)


@inline
def slots_of(tree: Tree, leaf: int) -> range:
    start, stop = leaf_span(leaf - tree.leaves, tree.leaves, len(tree.objects))
    return range(start, stop)


@kernel
def _arrange(keys: Floats, rows: Ints, first: int, parts: int, until: int) -> None:
    """Split one of `parts` nodes at the median of its widest axis, and so on down to `until`."""
    last = first + 1
    while parts < until:
        for part in range(first, last):
            start, stop = leaf_span(part, parts, len(rows))
            widest, width = 0, 0.0
            for axis in range(keys.shape[1]):
                low, high = np.inf, -np.inf
                for slot in range(start, stop, (stop - start) // 32 + 1):
                    low, high = min(low, keys[slot, axis]), max(high, keys[slot, axis])
                if high - low > width:
                    widest, width = axis, high - low if axis else np.inf
            _select(
                keys, widest, rows, start, stop - 1, leaf_span(2 * part, 2 * parts, len(rows))[1]
            )
        first, last, parts = 2 * first, 2 * last, 2 * parts


@inline
def _select(keys: Floats, axis: int, rows: Ints, left: int, right: int, wanted: int) -> None:
    """This is Hoare's selection."""
    while left < right:
        pivot, low, high = keys[wanted, axis], left, right
        while low <= high:
            while keys[low, axis] < pivot:
                low += 1
            while keys[high, axis] > pivot:
                high -= 1
            if low <= high:
                rows[low], rows[high] = rows[high], rows[low]
                for column in range(keys.shape[1]):
                    keys[low, column], keys[high, column] = keys[high, column], keys[low, column]
                low, high = low + 1, high - 1
        left, right = low if high < wanted else left, high if wanted < low else right


@kernel
def _fit_boxes(tree: Tree, groups: Ints) -> None:
    for node in range(2 * tree.leaves - 1, 0, -1):
        clear_box(tree.boxes, node)
        low, high = np.iinfo(np.int64).max, -1
        if node >= tree.leaves:
            for slot in slots_of(tree, node):
                cover_box(tree.boxes, node, tree.boxes, 2 * tree.leaves + slot)
                low, high = min(low, groups[slot]), max(high, groups[slot])
        else:
            for child in (2 * node, 2 * node + 1):
                cover_box(tree.boxes, node, tree.boxes, child)
                low, high = min(low, tree.groups[child, 0]), max(high, tree.groups[child, 1])
        tree.groups[node, 0], tree.groups[node, 1] = low, high


def fold_nodes(tree: Tree, values: Any, combine: np.ufunc) -> Any:
    """Combine, for each node, the values of the slots under it."""
    leaves = tree.leaves
    nodes = np.empty(2 * leaves, values.dtype)
    nodes[leaves:] = combine.reduceat(values, np.arange(leaves) * len(values) // leaves)
    while leaves := leaves // 2:
        children = nodes[2 * leaves : 4 * leaves]
        nodes[leaves : 2 * leaves] = combine(children[::2], children[1::2])
    return nodes

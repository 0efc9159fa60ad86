"""A balanced tree over boxes, in any number of dimensions. A box's position in it is its *slot*.

One huge box among small ones swells only its own ancestors, so it costs a query a few more nodes.
"""

from typing import Any, NamedTuple

import numpy as np

from pgdense.compute.kernels import Floats, Ints, helper, inline, kernel
from pgdense.compute.pool import Pool, chunks
from pgdense.geometry.edges import clear_box, cover_box

LEAF = 16  # slots at most
_LEAVES_PER_TASK = 2048
_GROUP = -1  # in place of an axis


class Tree(NamedTuple):
    objects: Ints  # by slot
    boxes: Floats  # a heap of 2 * leaves nodes, and after it one box for each slot
    groups: Ints  # the lowest and the highest group under each node
    leaves: int
    height: int  # leaves is 2 to this power


class _Arrangement(NamedTuple):
    # By object.
    boxes: Floats
    groups: Ints
    # By slot.
    objects: Ints
    keys: Floats  # by which its node is being split


def build_tree(boxes: Floats, groups: Ints, pool: Pool) -> Tree:
    """Index the boxes whose group is not negative."""
    rows = np.flatnonzero(groups >= 0)
    height = ((len(rows) - 1) // LEAF).bit_length()
    leaves = 1 << height
    unsorted, parts = _Arrangement(boxes, groups, rows, np.empty(len(rows))), 1
    while parts < leaves:  # a level at a time, and then whole subtrees that fit in the cache
        until = 2 * parts if parts < max(4, leaves // _LEAVES_PER_TASK) else leaves
        pool.map(_arrange, [(unsorted, part, parts, until) for part in range(parts)])
        parts = until
    nodes = np.empty((2 * leaves + len(rows), *boxes.shape[1:]))
    tree = Tree(rows, nodes, np.empty((2 * leaves, 2), np.int64), leaves, height)
    pool.map(_fit_leaves, [(*chunk, tree, unsorted) for chunk in chunks(leaves, _LEAVES_PER_TASK)])
    for ends in (tree.boxes, tree.groups):
        _fold_up(ends[:, 0], leaves, np.minimum)
        _fold_up(ends[:, 1], leaves, np.maximum)
    return tree


@inline
def leaf_span(part: int, parts: int, count: int) -> tuple[int, int]:
    return part * count // parts, (part + 1) * count // parts


@inline
def leaf_of(tree: Tree, slot: int) -> int:
    return tree.leaves + ((slot + 1) * tree.leaves - 1) // len(tree.objects)


@inline
def slots_of(tree: Tree, leaf: int) -> range:
    before, count = leaf - tree.leaves, len(tree.objects)
    return range(before * count >> tree.height, (before + 1) * count >> tree.height)


@kernel
def _arrange(arrangement: _Arrangement, first: int, parts: int, until: int) -> None:
    """Split one of `parts` nodes at the median of its widest axis, and so on down to `until`."""
    last, objects, keys = first + 1, arrangement.objects, arrangement.keys
    while parts < until:
        for part in range(first, last):
            start, stop = leaf_span(part, parts, len(objects))
            widest, width = _GROUP, 0.0
            for axis in range(_GROUP, arrangement.boxes.shape[2]):
                low, high = np.inf, -np.inf
                for slot in range(start, stop, (stop - start) // 32 + 1):
                    key = _key(arrangement, slot, axis)
                    low, high = min(low, key), max(high, key)
                # Splitting by group first keeps groups that share a place out of each other's way.
                if high - low > width:
                    widest, width = axis, np.inf if axis == _GROUP else high - low
            for slot in range(start, stop):
                keys[np.uint64(slot)] = _key(arrangement, slot, widest)
            _select(keys, objects, start, stop, leaf_span(2 * part, 2 * parts, len(objects))[1])
        first, last, parts = 2 * first, 2 * last, 2 * parts


@inline
def _key(arrangement: _Arrangement, slot: int, axis: int) -> float:
    boxes, groups, objects, _ = arrangement
    box, along = np.uint64(objects[np.uint64(slot)]), np.uint64(axis)
    return groups[box] if axis == _GROUP else boxes[box, 0, along] / 2 + boxes[box, 1, along] / 2


@inline
def _select(keys: Floats, objects: Ints, start: int, stop: int, middle: int) -> None:
    """Put the least keys before `middle`, by quickselect."""
    while start < middle < stop:
        quarter = (stop - start) // 4
        a, b, c = keys[start + quarter], keys[middle], keys[stop - 1 - quarter]
        pivot = max(min(a, b), min(max(a, b), c))
        split = _partition(keys, objects, start, stop, pivot)
        if split == start:  # the pivot is the least, and all its equals can be set aside
            start = _partition(keys, objects, start, stop, np.nextafter(pivot, np.inf))
            if start == split:  # only infinite keys are left
                break
        elif split <= middle:
            start = split
        else:
            stop = split


@helper
def _partition(keys: Floats, objects: Ints, start: int, stop: int, pivot: float) -> int:
    """Move the keys below a pivot to the front, with no branch, and return where they end."""
    for slot in range(start, stop):
        a, b = np.uint64(start), np.uint64(slot)  # unsigned, to spare the check for a negative one
        start += keys[b] < pivot
        keys[a], keys[b], objects[a], objects[b] = keys[b], keys[a], objects[b], objects[a]
    return start


@kernel
def _fit_leaves(start: int, stop: int, tree: Tree, arrangement: _Arrangement) -> None:
    for leaf in range(tree.leaves + start, tree.leaves + stop):
        clear_box(tree.boxes, leaf)
        low, high = np.iinfo(np.int64).max, -1
        for slot in slots_of(tree, leaf):
            own, box = tree.objects[slot], 2 * tree.leaves + slot
            for axis in range(tree.boxes.shape[2]):
                tree.boxes[box, 0, axis] = arrangement.boxes[own, 0, axis]
                tree.boxes[box, 1, axis] = arrangement.boxes[own, 1, axis]
            cover_box(tree.boxes, leaf, arrangement.boxes, own)
            low, high = min(low, arrangement.groups[own]), max(high, arrangement.groups[own])
        tree.groups[leaf, 0], tree.groups[leaf, 1] = low, high


def leaf_starts(tree: Tree) -> Ints:
    """Return each leaf's first slot, and then the number of slots."""
    return np.arange(tree.leaves + 1) * len(tree.objects) >> tree.height


def fold_nodes(tree: Tree, values: Any, combine: np.ufunc) -> Any:
    """Combine, for each node, the values of the slots under it."""
    leaves = tree.leaves
    nodes = np.empty(2 * leaves, values.dtype)
    nodes[leaves:] = combine.reduceat(values, leaf_starts(tree)[:-1])
    _fold_up(nodes, leaves, combine)
    return nodes


def _fold_up(nodes: Any, leaves: int, combine: np.ufunc) -> None:
    while leaves := leaves // 2:
        children = nodes[2 * leaves : 4 * leaves]
        nodes[leaves : 2 * leaves] = combine(children[::2], children[1::2])

"""The moves of a walk through the tree, and the bounds that prune it.

The metric is None for points, whose distance is that between their boxes. numba compiles that case
apart from the one of complex objects.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pgdense.compute.kernels import Flags, Ints, inline
from pgdense.geometry.edges import squared_box_distance, squared_distance
from pgdense.neighbours.metrics import exact_distance, lower_bound
from pgdense.neighbours.tree.boxes import Tree, leaf_of
from pgdense.neighbours.tree.point_boxes import point_at


class Index(NamedTuple):
    tree: Tree
    groups: Ints  # by slot
    scale: float  # a box gap times this, less `slack`, is a lower bound
    slack: float
    abandoned: Flags  # the pool's; once it is set, every walk is empty
    # If not negative, all distances up to this count as 0, and the others as infinite.
    threshold: float = -1.0


class Traversal(NamedTuple):
    """One thread walks the tree with this."""

    tree_index: Index
    metric: Any
    workspace: Any
    stack: Ints


@inline
def holds_group(tree: Tree, node: int, group: int) -> bool:
    own = np.uint64(node)
    return (tree.groups[own, 0] <= group) & (group <= tree.groups[own, 1])


@inline
def start_walk(index: Index, slot: int, stack: Ints) -> int:
    """Stack the whole tree, as a slot's own leaf on top of ever larger nodes round it."""
    if index.abandoned[0]:
        return 0
    leaf, top = leaf_of(index.tree, slot), index.tree.height
    for height in range(top):
        stack[top - 1 - height] = leaf >> height ^ 1
    stack[top] = leaf
    return top + 1


@inline
def descend(index: Index, node: int, slot: int, stack: Ints, top: int) -> int:
    """Stack a node's children, the nearer on top."""
    boxes, own = index.tree.boxes, 2 * index.tree.leaves + slot
    flip = squared_box_distance(boxes, 2 * node, own) <= squared_box_distance(
        boxes, 2 * node + 1, own
    )
    stack[top], stack[top + 1] = 2 * node + flip, 2 * node + 1 - flip
    return top + 2


@inline
def node_bound(index: Index, node: int, slot: int) -> float:
    tree = index.tree
    if not holds_group(tree, node, index.groups[slot]):
        return math.inf
    gap = math.sqrt(squared_box_distance(tree.boxes, node, 2 * tree.leaves + slot))
    return _thresholded(index, gap * index.scale - index.slack)


@inline
def _thresholded(index: Index, distance: float) -> float:
    if index.threshold < 0:
        return distance
    return 0.0 if distance <= index.threshold else math.inf


@inline
def pair_bound(index: Index, metric: Any, slot: int, other: int) -> float:
    """Return a lower bound, which for points is the distance."""
    if index.groups[slot] != index.groups[other]:
        return math.inf
    tree = index.tree
    if metric is None:
        squared = squared_distance(point_at(tree, slot), point_at(tree, other))
        return _thresholded(index, math.sqrt(squared))
    gap = squared_box_distance(tree.boxes, 2 * tree.leaves + slot, 2 * tree.leaves + other)
    return _thresholded(index, lower_bound(metric, tree.objects[slot], tree.objects[other], gap))


@inline
def refined(
    index: Index,
    metric: Any,
    workspace: Any,
    pair: tuple[int, int],
    bound: float,
    enough: float,
    limit: float,
) -> float:
    """Return the distance of two slots with this `bound`: exact between `enough` and `limit`."""
    if metric is None:
        return bound
    if index.threshold >= 0:
        enough = limit = index.threshold
    a, b = index.tree.objects[pair[0]], index.tree.objects[pair[1]]
    return _thresholded(index, exact_distance(metric, a, b, enough, limit, workspace))

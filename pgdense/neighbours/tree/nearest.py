"""Searches with no fixed radius, for the methods that order or nest all the rows.

Arrays are by slot, and each kernel takes a range of slots.
"""

import math
from typing import NamedTuple

import numpy as np

from pgdense.compute.heap import add_nearest
from pgdense.compute.kernels import Floats, Ints, inline, kernel
from pgdense.geometry.edges import squared_distance
from pgdense.neighbours.tree.boxes import leaf_of, leaf_span, slots_of
from pgdense.neighbours.tree.point_boxes import point_at, square_above, squared_gap
from pgdense.neighbours.tree.traversal import (
    Index,
    Traversal,
    descend,
    holds_group,
    node_bound,
    pair_bound,
    refined,
    start_walk,
)


class CoreTest(NamedTuple):
    weights: Ints
    heaviest: Ints  # under each node, so that a crowd of weightless rows costs nothing
    threshold: int
    limit: float  # of the distance


@kernel
def core_distances(
    start: int,
    stop: int,
    traversal: Traversal,
    test: CoreTest,
    nearest: tuple[Floats, Ints],
    distances: Floats,
) -> None:
    """Find the least radius within which each slot is a core, unless that is infinite already.

    `nearest` is a heap of the fewest neighbours that reach the threshold. It has their distances
    negated, so that the farthest is on top, and their weights.
    """
    (index, metric, workspace, stack), (keys, held) = traversal, nearest
    for slot in range(start, stop):
        if distances[slot] == math.inf:
            continue
        size, missing = 0, test.threshold - test.weights[slot]
        bound = np.nextafter(test.limit, math.inf) if missing > 0 else 0.0
        top = start_walk(index, slot, stack)
        while top and bound > 0:
            top -= 1
            node = stack[top]
            if not test.heaviest[node] or node_bound(index, node, slot) >= bound:
                continue
            if node < index.tree.leaves:
                top = descend(index, node, slot, stack, top)
                continue
            for other in slots_of(index.tree, node):
                weight = test.weights[other]
                if not weight or other == slot:
                    continue
                distance = pair_bound(index, metric, slot, other)
                if distance >= bound:
                    continue
                distance = refined(index, metric, workspace, (slot, other), distance, 0.0, bound)
                if not distance < bound:
                    continue
                size, missing = add_nearest(keys, held, size, missing, distance, weight)
                if missing <= 0:
                    bound = -keys[0]
        distances[slot] = bound if missing <= 0 else math.inf


@kernel
def kth_distances(
    start: int, stop: int, traversal: Traversal, limit: float, nearest: Floats, distances: Floats
) -> None:
    """Do as `core_distances` does, for points of weight 1 and a threshold of `len(nearest)`.

    `nearest` has the least squared distances in order. While it is short, an insertion with no
    branch is much quicker than a heap's.
    """
    index, stack, beyond = traversal.tree_index, traversal.stack, square_above(limit)
    tree, last = index.tree, np.uint64(len(nearest) - 1)
    for slot in range(start, stop):
        if distances[slot] == math.inf or index.abandoned[0]:
            continue
        for rank in range(len(nearest)):
            nearest[rank] = beyond
        point, group = point_at(tree, slot), index.groups[slot]
        node = ancestor = leaf_of(tree, slot)  # the walk goes outwards, by each ancestor's sibling
        top = 0
        while True:
            if squared_gap(tree, node, point) < nearest[last] and holds_group(tree, node, group):
                if node < tree.leaves:
                    left = squared_gap(tree, 2 * node, point)
                    flip = left > squared_gap(tree, 2 * node + 1, point)
                    stack[top], node, top = 2 * node + 1 - flip, 2 * node + flip, top + 1
                    continue
                found, bound = top, nearest[last]  # the near slots go above the stack's top
                for other in slots_of(tree, node):
                    stack[np.uint64(found)] = other
                    is_near = squared_distance(point_at(tree, other), point) < bound
                    found += is_near & (index.groups[np.uint64(other)] == group)
                for entry in range(top, found):
                    near = point_at(tree, stack[np.uint64(entry)])
                    _insert(nearest, squared_distance(near, point))
            if top:
                node, top = stack[top - 1], top - 1
            elif ancestor > 1:
                node, ancestor = ancestor ^ 1, ancestor >> 1
            else:
                break
        distance = math.sqrt(nearest[last])
        distances[slot] = distance if nearest[last] < beyond and distance <= limit else math.inf


@inline
def _insert(values: Floats, value: float) -> None:
    """Put a value among some that are in order, and drop the greatest."""
    before = 0.0
    for rank in range(len(values)):
        values[rank], before = max(before, min(values[rank], value)), values[rank]


@kernel
def neighbour_weights(
    start: int, stop: int, traversal: Traversal, totals: Ints, sums: Ints
) -> None:
    """Sum the weight within the index's threshold. `totals[slot]` is all the weight before it."""
    index, metric, workspace, stack = traversal
    tree = index.tree
    for slot in range(start, stop):
        weight, top = 0, start_walk(index, slot, stack)
        while top:
            top -= 1
            node = stack[top]
            if node_bound(index, node, slot) > 0:
                continue
            if metric is None and _is_wholly_within(index, node, slot):
                parts = 1
                while 2 * parts <= node:
                    parts *= 2
                first, last = leaf_span(node - parts, parts, len(index.groups))
                weight += totals[last] - totals[first]
            elif node < tree.leaves:
                stack[top], stack[top + 1] = 2 * node, 2 * node + 1
                top += 2
            else:
                for other in slots_of(index.tree, node):
                    distance = 0.0 if other == slot else pair_bound(index, metric, slot, other)
                    if distance == 0 and other != slot:
                        distance = refined(
                            index, metric, workspace, (slot, other), distance, 0.0, 0.0
                        )
                    weight += (distance == 0) * (totals[other + 1] - totals[other])
        sums[slot] = weight


@inline
def _is_wholly_within(index: Index, node: int, slot: int) -> bool:
    boxes, total = index.tree.boxes, 0.0
    for axis in range(boxes.shape[2]):
        value = boxes[2 * index.tree.leaves + slot, 0, axis]
        total += max(value - boxes[node, 0, axis], boxes[node, 1, axis] - value) ** 2
    return (
        math.sqrt(total) <= index.threshold
        and index.tree.groups[node, 0] == index.tree.groups[node, 1]
    )


@kernel
def first_cores(
    start: int,
    stop: int,
    traversal: Traversal,
    core_levels: Floats,
    node_levels: Floats,
    hosts: Ints,
    levels: Floats,
) -> None:
    """Find the lowest level at which each row is a core or next to one, and that core.

    Ties go to the row itself, and then to the lowest row. One whose level is infinite already is
    left so.
    """
    index, metric, workspace, stack = traversal
    rows = index.tree.objects
    for slot in range(start, stop):
        if levels[slot] == math.inf:
            continue
        host, level, top = slot, core_levels[slot], start_walk(index, slot, stack)
        while top:
            top -= 1
            node = stack[top]
            bound = max(node_bound(index, node, slot), node_levels[node])
            if bound > level or (bound == level and host == slot):
                continue
            if node < index.tree.leaves:
                top = descend(index, node, slot, stack, top)
                continue
            for other in slots_of(index.tree, node):
                bound, core = pair_bound(index, metric, slot, other), core_levels[other]
                if max(bound, core) <= level and other != slot:
                    reach = max(
                        refined(index, metric, workspace, (slot, other), bound, core, level), core
                    )
                    if reach < level or (
                        reach == level and host != slot and rows[other] < rows[host]
                    ):
                        host, level = other, reach
        hosts[slot], levels[slot] = host, level


@kernel
def pairwise(start: int, stop: int, traversal: Traversal, slots: Ints, table: Floats) -> None:
    index, metric, workspace, _ = traversal
    for i in range(start, stop):
        for j in range(i):
            a, b = slots[i], slots[j]
            bound = pair_bound(index, metric, a, b)
            distance = refined(index, metric, workspace, (a, b), bound, 0.0, math.inf)
            table[i, j] = table[j, i] = distance

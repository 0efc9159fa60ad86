"""Searches with no fixed radius, in a tree, for the methods that order or nest all the rows.

Kernels here know a row by its *place* in the tree. They take a `Metric` for complex objects, and
None for points, whose distance is the gap between their boxes; numba compiles each case apart.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pgdense.compute.kernels import Flags, Floats, Ints, inline, kernel
from pgdense.geometry.edges import box_gap
from pgdense.neighbours.metrics import exact_distance, lower_bound
from pgdense.neighbours.tree import Tree, leaf_span


class Index(NamedTuple):
    tree: Tree
    groups: Ints  # by place
    scale: float  # a box gap times this, less `slack`, is a lower bound
    slack: float
    abandoned: Flags  # the pool's; once it is set, every walk is empty
    # If not negative, all distances up to this count as 0, and the others as infinite.
    step: float = -1.0


def new_stack() -> Ints:
    return np.empty(192, np.int64)


@inline
def start_walk(index: Index, place: int, stack: Ints) -> int:
    """Stack the whole tree, as a place's own leaf on top of ever larger nodes round it."""
    if index.abandoned[0]:
        return 0
    leaves = index.tree.leaves
    leaf = leaves + ((place + 1) * leaves - 1) // len(index.groups)
    top = 0
    while leaf >> top > 1:
        top += 1
    for height in range(top):
        stack[top - 1 - height] = leaf >> height ^ 1
    stack[top] = leaf
    return top + 1


@inline
def descend(index: Index, node: int, place: int, stack: Ints, top: int) -> int:
    """Stack a node's children, the nearer on top."""
    boxes, own = index.tree.boxes, 2 * index.tree.leaves + place
    flip = box_gap(boxes, 2 * node, own) <= box_gap(boxes, 2 * node + 1, own)
    stack[top], stack[top + 1] = 2 * node + flip, 2 * node + 1 - flip
    return top + 2


@inline
def places_of(index: Index, node: int) -> range:
    start, stop = leaf_span(node - index.tree.leaves, index.tree.leaves, len(index.groups))
    return range(start, stop)


@inline
def node_bound(index: Index, node: int, place: int) -> float:
    tree = index.tree
    if not tree.groups[node, 0] <= index.groups[place] <= tree.groups[node, 1]:
        return math.inf
    gap = math.sqrt(box_gap(tree.boxes, node, 2 * tree.leaves + place))
    return _stepped(index, gap * index.scale - index.slack)


@inline
def _stepped(index: Index, distance: float) -> float:
    if index.step < 0:
        return distance
    return 0.0 if distance <= index.step else math.inf


@inline
def pair_bound(index: Index, metric: Any, place: int, other: int) -> float:
    """A lower bound, which for points is the distance."""
    if index.groups[place] != index.groups[other]:
        return math.inf
    boxes, first = index.tree.boxes, 2 * index.tree.leaves
    a, b = np.uint64(first + place), np.uint64(first + other)
    if metric is None:
        dx, dy = boxes[a, 0, 0] - boxes[b, 0, 0], boxes[a, 0, 1] - boxes[b, 0, 1]
        dz = boxes[a, 0, 2] - boxes[b, 0, 2] if boxes.shape[2] == 3 else 0.0
        return _stepped(index, math.sqrt(dx * dx + dy * dy + dz * dz))
    rows = index.tree.rows
    gap = box_gap(boxes, first + place, first + other)
    return _stepped(index, lower_bound(metric, rows[place], rows[other], gap))


@inline
def refined(
    index: Index,
    metric: Any,
    place: int,
    other: int,
    bound: float,
    enough: float,
    limit: float,
    space: Any,
) -> float:
    """The distance of a pair with this `bound`: exact between `enough` and `limit`."""
    if metric is None:
        return bound
    if index.step >= 0:
        enough = limit = index.step
    rows = index.tree.rows
    return _stepped(index, exact_distance(metric, rows[place], rows[other], enough, limit, space))


@kernel
def core_distances(
    start: int,
    stop: int,
    index: Index,
    metric: Any,
    space: Any,
    stack: Ints,
    weights: Ints,
    threshold: int,
    limit: float,
    nearest: Floats,
    nearest_weights: Ints,
    cores: Floats,
) -> None:
    """The least radius, up to `limit`, within which each row's neighbours weigh `threshold`.

    Places where `cores` is infinite already are left so.
    """
    for place in range(start, stop):
        if cores[place] == math.inf:
            continue
        # A heap of the nearest so far, with no more of them than reach the threshold.
        count, missing = 0, threshold - weights[place]
        bound = np.nextafter(limit, math.inf) if missing > 0 else 0.0
        top = start_walk(index, place, stack)
        while top and bound > 0:
            top -= 1
            node = stack[top]
            if node_bound(index, node, place) >= bound:
                continue
            if node < index.tree.leaves:
                top = descend(index, node, place, stack, top)
                continue
            for other in places_of(index, node):
                distance = pair_bound(index, metric, place, other)
                if distance >= bound or other == place or not weights[other]:
                    continue
                distance = refined(index, metric, place, other, distance, 0.0, bound, space)
                if not distance < bound:
                    continue
                missing -= weights[other]
                if count and missing + nearest_weights[0] <= 0 and distance <= nearest[0]:
                    missing += nearest_weights[0]
                    _replace_farthest(nearest, nearest_weights, count, distance, weights[other])
                else:
                    _push(nearest, nearest_weights, count, distance, weights[other])
                    count += 1
                while missing + nearest_weights[0] <= 0:
                    count, missing = count - 1, missing + nearest_weights[0]
                    _replace_farthest(
                        nearest, nearest_weights, count, nearest[count], nearest_weights[count]
                    )
                if missing <= 0:
                    bound = nearest[0]
        cores[place] = bound if missing <= 0 else math.inf


@inline
def _push(distances: Floats, weights: Ints, slot: int, distance: float, weight: int) -> None:
    while slot and distances[(slot - 1) >> 1] < distance:
        parent = (slot - 1) >> 1
        distances[slot], weights[slot] = distances[parent], weights[parent]
        slot = parent
    distances[slot], weights[slot] = distance, weight


@inline
def _replace_farthest(
    distances: Floats, weights: Ints, count: int, distance: float, weight: int
) -> None:
    slot, child = 0, 1
    while child < count:
        child += distances[min(child + 1, count - 1)] > distances[child]
        if distances[child] <= distance:
            break
        distances[slot], weights[slot] = distances[child], weights[child]
        slot, child = child, 2 * child + 1
    distances[slot], weights[slot] = distance, weight


@kernel
def neighbour_weights(
    start: int,
    stop: int,
    index: Index,
    metric: Any,
    space: Any,
    stack: Ints,
    totals: Ints,
    sums: Ints,
) -> None:
    """The weight within `index.step` of each row. `totals[place]` is all the weight before it."""
    tree = index.tree
    for place in range(start, stop):
        weight, top = 0, start_walk(index, place, stack)
        while top:
            top -= 1
            node = stack[top]
            if node_bound(index, node, place) > 0:
                continue
            if metric is None and _is_within_step(index, node, place):
                parts = 1
                while 2 * parts <= node:
                    parts *= 2
                first, last = leaf_span(node - parts, parts, len(index.groups))
                weight += totals[last] - totals[first]
            elif node < tree.leaves:
                stack[top], stack[top + 1] = 2 * node, 2 * node + 1
                top += 2
            else:
                for other in places_of(index, node):
                    distance = 0.0 if other == place else pair_bound(index, metric, place, other)
                    if distance == 0 and other != place:
                        distance = refined(index, metric, place, other, distance, 0.0, 0.0, space)
                    weight += (distance == 0) * (totals[other + 1] - totals[other])
        sums[place] = weight


@inline
def _is_within_step(index: Index, node: int, place: int) -> bool:
    boxes, total = index.tree.boxes, 0.0
    for axis in range(boxes.shape[2]):
        value = boxes[2 * index.tree.leaves + place, 0, axis]
        total += max(value - boxes[node, 0, axis], boxes[node, 1, axis] - value) ** 2
    return (
        math.sqrt(total) <= index.step and index.tree.groups[node, 0] == index.tree.groups[node, 1]
    )


@kernel
def first_reached(
    start: int,
    stop: int,
    index: Index,
    metric: Any,
    space: Any,
    stack: Ints,
    cores: Floats,
    node_cores: Floats,
    hosts: Ints,
    levels: Floats,
) -> None:
    """The lowest level at which each row is a core or next to one, and that core.

    Ties go to the row itself, and then to the lowest row.
    """
    rows = index.tree.rows
    for place in range(start, stop):
        host, level, top = place, cores[place], start_walk(index, place, stack)
        while top:
            top -= 1
            node = stack[top]
            bound = max(node_bound(index, node, place), node_cores[node])
            if bound > level or (bound == level and host == place):
                continue
            if node < index.tree.leaves:
                top = descend(index, node, place, stack, top)
                continue
            for other in places_of(index, node):
                bound, core = pair_bound(index, metric, place, other), cores[other]
                if max(bound, core) <= level and other != place:
                    reach = max(
                        refined(index, metric, place, other, bound, core, level, space), core
                    )
                    if reach < level or (
                        reach == level and host != place and rows[other] < rows[host]
                    ):
                        host, level = other, reach
        hosts[place], levels[place] = host, level


@kernel
def pairwise(
    start: int,
    stop: int,
    index: Index,
    metric: Any,
    space: Any,
    stack: Ints,
    places: Ints,
    table: Floats,
) -> None:
    for i in range(start, stop):
        for j in range(i):
            bound = pair_bound(index, metric, places[i], places[j])
            table[i, j] = table[j, i] = refined(
                index, metric, places[i], places[j], bound, 0.0, math.inf, space
            )


def fold_nodes(index: Index, values: Any, combine: np.ufunc) -> Any:
    """For each node, its places' values combined."""
    leaves = index.tree.leaves
    nodes = np.empty(2 * leaves, values.dtype)
    nodes[leaves:] = combine.reduceat(values, np.arange(leaves) * len(values) // leaves)
    while leaves := leaves // 2:
        children = nodes[2 * leaves : 4 * leaves]
        nodes[leaves : 2 * leaves] = combine(children[::2], children[1::2])
    return nodes

"""Lists each row's neighbours with their distances, for points and complex objects alike.

The tree's boxes may have extra axes, such as time, so that those prune the search as space does.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pgdense.compute.kernels import Floats, Ints, helper, inline, kernel, separate
from pgdense.compute.rows import NONE
from pgdense.neighbours.callback import call_back
from pgdense.neighbours.metrics import exact_distance, lower_bound
from pgdense.neighbours.pairs import Batch
from pgdense.neighbours.radius import Radius
from pgdense.neighbours.tree.boxes import leaf_of, slots_of
from pgdense.neighbours.tree.traversal import Index, holds_group, start_walk


class RadiusQuery(NamedTuple):
    tree_index: Index
    radius: Radius  # for complex objects, `beyond` bounds the squared gap of their boxes
    limits: Floats  # neighbours differ by at most this much on each extra axis
    curvature_radius: float  # it turns a chord into an arc, and is 0 on the plane
    rows: Ints  # by slot
    slots: Ints  # by row


class LabelFilter(NamedTuple):
    """A walk passes over the label NONE and the label `excluded[slot]`, a whole node at once."""

    labels: Ints  # by slot
    lowest: Ints  # under each node, leaving out NONE
    highest: Ints
    excluded: Ints
    nearest_first: bool  # roughly; or else in the order of the slots


class RangeSearch(NamedTuple):
    """One thread lists neighbours with this."""

    query: RadiusQuery
    among: LabelFilter
    metric: Any
    workspace: Any
    stack: Ints


@inline
def _gap(query: RadiusQuery, box: int, slot: int) -> float:
    """Return the squared gap in space to a box, or infinity if an extra axis parts them."""
    boxes = query.tree_index.tree.boxes
    own, other = np.uint64(2 * query.tree_index.tree.leaves + slot), np.uint64(box)
    total, spatial = _side(boxes, own, other, 0) ** 2, boxes.shape[2] - len(query.limits)
    if spatial == 2:  # the usual case, spelled out
        total += _side(boxes, own, other, 1) ** 2
    else:
        for axis in range(1, spatial):
            total += _side(boxes, own, other, axis) ** 2
    is_parted = False
    for axis in range(spatial, boxes.shape[2]):
        is_parted |= _side(boxes, own, other, axis) > query.limits[np.uint64(axis - spatial)]
    return math.inf if is_parted else total


@inline
def _side(boxes: Floats, first: Any, second: Any, axis: int) -> float:
    along = np.uint64(axis)  # spares numba's check for a negative index
    below = boxes[second, 0, along] - boxes[first, 1, along]
    return max(below, boxes[first, 0, along] - boxes[second, 1, along], 0.0)


@inline
def _node_gap(query: RadiusQuery, node: int, slot: int) -> float:
    in_group = holds_group(query.tree_index.tree, node, query.tree_index.groups[slot])
    return _gap(query, node, slot) if in_group else math.inf


@inline
def _measure(query: RadiusQuery, metric: Any, workspace: Any, slot: int, other: int) -> float:
    """Return a neighbour's distance or a point's squared chord, and infinity for other rows."""
    index, radius = query.tree_index, query.radius
    squared = _gap(query, 2 * index.tree.leaves + other, slot)
    in_group = index.groups[np.uint64(other)] == index.groups[np.uint64(slot)]
    if metric is None:
        is_near = squared <= radius.within
        if (squared <= radius.beyond) & (not is_near):
            a, b = index.tree.objects[slot], index.tree.objects[other]
            is_near = call_back(radius.callback, a, b) <= radius.eps
        return squared if is_near & in_group else math.inf
    if other == slot:
        return 0.0
    a, b = index.tree.objects[slot], index.tree.objects[other]
    if squared > radius.beyond or not in_group or lower_bound(metric, a, b, squared) > radius.eps:
        return math.inf
    distance = exact_distance(metric, a, b, 0.0, radius.eps, workspace)
    return distance if distance <= radius.eps else math.inf


@inline
def _length(query: RadiusQuery, metric: Any, squared: float) -> float:
    """Turn what `_measure` gave into a distance."""
    if metric is not None:
        return squared
    if not query.curvature_radius:
        return math.sqrt(squared)
    sine = math.sqrt(squared) / (2 * query.curvature_radius)
    angle = sine + sine**3 / 6 if sine < 1e-4 else math.asin(min(sine, 1.0))
    # To the micrometre, so that mirror images tie whatever the rounding of their coordinates.
    return min(np.rint(2e6 * query.curvature_radius * angle) / 1e6, query.radius.eps)


@helper
def _list_near(search: RangeSearch, slot: int, batch: Batch, end: int, most: int) -> int:
    """Append up to `most` neighbours to a batch's entries, and return their new end."""
    query, among, metric, workspace, stack = search
    index, excluded, full = query.tree_index, among.excluded[slot], end + most
    stack[0] = 1
    top = start_walk(index, slot, stack) if among.nearest_first else 1
    while top and end < full and not index.abandoned[0]:
        top -= 1
        node = stack[top]
        highest = among.highest[node]
        if highest == NONE or (highest == excluded and among.lowest[node] == excluded):
            continue
        if _node_gap(query, node, slot) > query.radius.beyond:
            continue
        if node < index.tree.leaves:
            stack[top], stack[top + 1] = 2 * node + 1, 2 * node
            top += 2
            continue
        for other in slots_of(index.tree, node):
            label = among.labels[np.uint64(other)]
            if label != NONE and label != excluded:
                measure = _measure(query, metric, workspace, slot, other)
                batch.indices[np.uint64(end)], batch.distances[np.uint64(end)] = other, measure
                end += (measure < math.inf) & (end < full)
    for entry in range(full - most, end):
        batch.indices[entry] = query.rows[batch.indices[entry]]
        batch.distances[entry] = _length(query, metric, batch.distances[entry])
    return end


@kernel
def fill_batch(search: RangeSearch, batch: Batch, most: int, full: int) -> int:
    """List neighbours until the batch is `full`, and return how many of its rows are done."""
    batch.starts[0] = end = 0
    for position, row in enumerate(batch.rows):
        end = _list_near(search, search.query.slots[row], batch, end, most)
        batch.starts[position + 1] = end
        if end >= full:
            return position + 1
    return len(batch.rows)


@separate
def list_unassigned(search: RangeSearch, row: int, batch: Batch) -> int:
    return _list_near(search, search.query.slots[row], batch, 0, len(search.query.rows))


@separate
def hide_assigned(search: RangeSearch, row: int) -> None:
    """Take a row out of a filter in which every label is 0 or NONE."""
    tree, among, slot = search.query.tree_index.tree, search.among, search.query.slots[row]
    among.labels[slot], node = NONE, leaf_of(tree, slot)
    for other in slots_of(tree, node):
        if among.labels[other] != NONE:
            return
    among.highest[node] = NONE
    while node > 1 and among.highest[node ^ 1] == NONE:
        node //= 2
        among.highest[node] = NONE


@kernel
def distance_range(search: RangeSearch, rows: Ints, ends: Floats) -> None:
    """Find the distances of each row's nearest and farthest neighbour, leaving out 0.

    Among points, a node is passed over if it can improve neither, so dense data costs little.
    """
    query, _, metric, workspace, stack = search
    index = query.tree_index
    for row in rows:
        slot = query.slots[row]
        nearest, farthest, top = math.inf, 0.0, start_walk(index, slot, stack)
        # The own leaf soon gives a near row, and then the largest nodes give a far one.
        for low in range((top - 1) // 2):
            stack[low], stack[top - 2 - low] = stack[top - 2 - low], stack[low]
        while top:
            top -= 1
            node = stack[top]
            gap = _node_gap(query, node, slot)
            if gap > query.radius.beyond:
                continue
            if metric is None:
                span = _span(query, node, slot)
                if span == 0 or (span <= farthest and gap >= nearest):
                    continue
            if node < index.tree.leaves:
                flip = _span(query, 2 * node, slot) > _span(query, 2 * node + 1, slot)
                stack[top], stack[top + 1] = 2 * node + flip, 2 * node + 1 - flip
                top += 2
                continue
            for other in slots_of(index.tree, node):
                measure = _measure(query, metric, workspace, slot, other)
                nearest = min(nearest, measure if measure > 0 else math.inf)
                farthest = max(farthest, measure if measure < math.inf else 0.0)
        nearest, farthest = _length(query, metric, nearest), _length(query, metric, farthest)
        if farthest:  # on the spheroid, the nearest may have been rounded to 0
            ends[row, 0] = max(nearest, 1e-6 * (query.curvature_radius > 0))
            ends[row, 1] = farthest


@inline
def _span(query: RadiusQuery, node: int, slot: int) -> float:
    """Return the squared distance from a point to the farthest corner of a node."""
    boxes, total = query.tree_index.tree.boxes, 0.0
    for axis in range(boxes.shape[2] - len(query.limits)):
        value = boxes[2 * query.tree_index.tree.leaves + slot, 0, axis]
        total += max(value - boxes[node, 0, axis], boxes[node, 1, axis] - value) ** 2
    return total

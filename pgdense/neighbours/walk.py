"""Lists each row's neighbours with their distances, for points and complex objects alike.

As in nearest.py, a row is known by its place in a tree, and the metric is None for points. The
tree's boxes may have further axes, such as time, so that those prune the search as space does.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pgdense.compute.kernels import Floats, Ints, helper, inline, kernel
from pgdense.neighbours.metrics import exact_distance, lower_bound
from pgdense.neighbours.multistep import Lists
from pgdense.neighbours.nearest import Index, places_of, start_walk
from pgdense.neighbours.radius import Radius, call_back

HIDDEN = -1  # the label of a row that is never listed


class Scope(NamedTuple):
    """Who neighbours whom."""

    search: Index
    radius: Radius  # for complex objects, `beyond` bounds the squared gap of their boxes
    limits: Floats  # neighbours differ by at most this much on each further axis
    bend: float  # the radius that turns a chord into an arc; 0 on the plane


class Labelling(NamedTuple):
    """A walk passes over HIDDEN rows and those with the label `shunned[place]`, a node at once."""

    labels: Ints  # by place
    lowest: Ints  # under each node, leaving out HIDDEN
    highest: Ints
    shunned: Ints
    nearest_first: bool  # roughly; or else in the order of the places


@inline
def _gap(scope: Scope, box: int, place: int) -> float:
    """Squared, in space, from a place to a box; infinite if a further axis parts them."""
    boxes = scope.search.tree.boxes
    own, other = np.uint64(2 * scope.search.tree.leaves + place), np.uint64(box)
    total, spatial = _side(boxes, own, other, 0) ** 2, boxes.shape[2] - len(scope.limits)
    if spatial == 2:  # the usual case, spelled out
        total += _side(boxes, own, other, 1) ** 2
    else:
        for axis in range(1, spatial):
            total += _side(boxes, own, other, axis) ** 2
    is_parted = False
    for axis in range(spatial, boxes.shape[2]):
        is_parted |= _side(boxes, own, other, axis) > scope.limits[np.uint64(axis - spatial)]
    return math.inf if is_parted else total


@inline
def _side(boxes: Floats, first: Any, second: Any, axis: int) -> float:
    along = np.uint64(axis)  # spares numba's check for a negative index
    below = boxes[second, 0, along] - boxes[first, 1, along]
    return max(below, boxes[first, 0, along] - boxes[second, 1, along], 0.0)


@inline
def _node_gap(scope: Scope, node: int, place: int) -> float:
    groups = scope.search.tree.groups
    in_group = groups[node, 0] <= scope.search.groups[place] <= groups[node, 1]
    return _gap(scope, node, place) if in_group else math.inf


@inline
def _measure(scope: Scope, metric: Any, space: Any, place: int, other: int) -> float:
    """A neighbour's distance, or a point's squared chord. Infinity for any other row."""
    index, radius = scope.search, scope.radius
    squared = _gap(scope, 2 * index.tree.leaves + other, place)
    in_group = index.groups[np.uint64(other)] == index.groups[np.uint64(place)]
    if metric is None:
        is_near = squared <= radius.within
        if (squared <= radius.beyond) & (not is_near):
            a, b = index.tree.rows[place], index.tree.rows[other]
            is_near = call_back(radius.callback, a, b) <= radius.eps
        return squared if is_near & in_group else math.inf
    if other == place:
        return 0.0
    a, b = index.tree.rows[place], index.tree.rows[other]
    if squared > radius.beyond or not in_group or lower_bound(metric, a, b, squared) > radius.eps:
        return math.inf
    distance = exact_distance(metric, a, b, 0.0, radius.eps, space)
    return distance if distance <= radius.eps else math.inf


@inline
def _length(scope: Scope, metric: Any, squared: float) -> float:
    """A distance, from what `_measure` gave."""
    if metric is not None:
        return squared
    if not scope.bend:
        return math.sqrt(squared)
    sine = math.sqrt(squared) / (2 * scope.bend)
    angle = sine + sine**3 / 6 if sine < 1e-4 else math.asin(min(sine, 1.0))
    # To the micrometre, so that mirror images tie whatever the rounding of their coordinates.
    return min(np.rint(2e6 * scope.bend * angle) / 1e6, scope.radius.eps)


@helper
def list_near(
    place: int,
    scope: Scope,
    labelling: Labelling,
    metric: Any,
    space: Any,
    stack: Ints,
    lists: Lists,
    end: int,
    most: int,
) -> int:
    """Append up to `most` neighbours. Returns the lists' new end."""
    index, shunned, full = scope.search, labelling.shunned[place], end + most
    stack[0] = 1
    top = start_walk(index, place, stack) if labelling.nearest_first else 1
    while top and end < full and not index.abandoned[0]:
        top -= 1
        node = stack[top]
        highest = labelling.highest[node]
        if highest == HIDDEN or (highest == shunned and labelling.lowest[node] == shunned):
            continue
        if _node_gap(scope, node, place) > scope.radius.beyond:
            continue
        if node < index.tree.leaves:
            stack[top], stack[top + 1] = 2 * node + 1, 2 * node
            top += 2
            continue
        for other in places_of(index, node):
            label = labelling.labels[np.uint64(other)]
            if label != HIDDEN and label != shunned:
                measure = _measure(scope, metric, space, place, other)
                lists.others[np.uint64(end)], lists.bounds[np.uint64(end)] = other, measure
                end += (measure < math.inf) & (end < full)
    for entry in range(full - most, end):
        lists.bounds[entry] = _length(scope, metric, lists.bounds[entry])
    return end


@kernel
def fill_lists(
    scope: Scope,
    labelling: Labelling,
    metric: Any,
    space: Any,
    stack: Ints,
    lists: Lists,
    most: int,
    batch: int,
) -> int:
    """List neighbours until there are `batch`. Returns how many of the rows have their lists."""
    lists.starts[0] = end = 0
    for position, place in enumerate(lists.rows):
        end = list_near(place, scope, labelling, metric, space, stack, lists, end, most)
        lists.starts[position + 1] = end
        if end >= batch:
            return position + 1
    return len(lists.rows)


@inline
def hide(index: Index, labelling: Labelling, place: int) -> None:
    """Take a row out of a labelling in which every label is 0 or HIDDEN."""
    labelling.labels[place], leaves = HIDDEN, index.tree.leaves
    node = leaves + ((place + 1) * leaves - 1) // len(index.groups)
    for other in places_of(index, node):
        if labelling.labels[other] != HIDDEN:
            return
    labelling.highest[node] = HIDDEN
    while node > 1 and labelling.highest[node ^ 1] == HIDDEN:
        node //= 2
        labelling.highest[node] = HIDDEN


@kernel
def spreads(
    places: Ints, scope: Scope, metric: Any, space: Any, stack: Ints, ratios: Floats
) -> None:
    """The farthest neighbour's distance over the nearest's, leaving out 0; NaN with none.

    Among points, a node is passed over if it can improve neither, so a crowd costs little.
    """
    index = scope.search
    for place in places:
        nearest, farthest, top = math.inf, 0.0, start_walk(index, place, stack)
        # The own leaf soon gives a near row, and then the largest nodes give a far one.
        for low in range((top - 1) // 2):
            stack[low], stack[top - 2 - low] = stack[top - 2 - low], stack[low]
        while top:
            top -= 1
            node = stack[top]
            gap = _node_gap(scope, node, place)
            if gap > scope.radius.beyond:
                continue
            if metric is None:
                span = _span(scope, node, place)
                if span == 0 or (span <= farthest and gap >= nearest):
                    continue
            if node < index.tree.leaves:
                flip = _span(scope, 2 * node, place) > _span(scope, 2 * node + 1, place)
                stack[top], stack[top + 1] = 2 * node + flip, 2 * node + 1 - flip
                top += 2
                continue
            for other in places_of(index, node):
                measure = _measure(scope, metric, space, place, other)
                nearest = min(nearest, measure if measure > 0 else math.inf)
                farthest = max(farthest, measure if measure < math.inf else 0.0)
        nearest, farthest = _length(scope, metric, nearest), _length(scope, metric, farthest)
        ratios[place] = farthest / max(nearest, 1e-6 * (scope.bend > 0)) if farthest else math.nan


@inline
def _span(scope: Scope, node: int, place: int) -> float:
    """Squared, from a point to the farthest corner of a node."""
    boxes, total = scope.search.tree.boxes, 0.0
    for axis in range(boxes.shape[2] - len(scope.limits)):
        value = boxes[2 * scope.search.tree.leaves + place, 0, axis]
        total += max(value - boxes[node, 0, axis], boxes[node, 1, axis] - value) ** 2
    return total

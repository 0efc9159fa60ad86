"""Kernels compare whole shapes by the Hausdorff and the discrete Fréchet distance.

Both may stop early, as minimum_distance.py describes.
"""

import math

from pgdense.compute.kernels import Flags, Floats, Ints, helper, inline
from pgdense.geometry.edges import (
    Vector,
    nearest_on_edge,
    squared_distance,
    squared_distance_to_box,
    vector_at,
)
from pgdense.geometry.parabolas import Parabola, may_come_within, nearest_between
from pgdense.geometry.prepared import (
    PreparedShapes,
    arc_length,
    distance_between,
    is_added,
    leaf_count,
    leaf_edges,
    least_scale,
    on_spheroid,
    parabola_at,
    squared_limits,
)

_COUPLING = 3  # the column of the Fréchet table that follows x, y and z


@inline
def sides_bound(prepared: PreparedShapes, a: int, b: int) -> float:
    """Bound both distances from below, by how far a vertex lies outside the other shape's box."""
    vertices, boxes, excess = prepared.vertex_boxes, prepared.boxes, 0.0
    for axis in range(boxes.shape[2]):
        for one, other in ((a, b), (b, a)):
            below = boxes[other, 0, axis] - vertices[one, 0, axis]
            excess = max(excess, below, vertices[one, 1, axis] - boxes[other, 1, axis])
    return excess * least_scale(prepared)


@inline
def ends_bound(prepared: PreparedShapes, a: int, b: int) -> float:
    """Bound the Fréchet distance from below: it must couple the first vertices, and the last."""
    vertices, starts = prepared.vertices, prepared.starts
    firsts = squared_distance(vector_at(vertices, starts[a]), vector_at(vertices, starts[b]))
    lasts = squared_distance(
        vector_at(vertices, starts[a + 1] - 1), vector_at(vertices, starts[b + 1] - 1)
    )
    return math.sqrt(max(firsts, lasts)) * least_scale(prepared)


@helper
def hausdorff(
    prepared: PreparedShapes, a: int, b: int, enough: float, limit: float, stack: Ints
) -> float:
    """Return the farthest that a vertex of either shape is from the edges of the other."""
    farthest = enough
    within, beyond = squared_limits(prepared, farthest, limit)
    for one, other in ((a, b), (b, a)):
        for vertex in range(prepared.starts[one], prepared.starts[one + 1]):
            if is_added(prepared, vertex):
                continue
            point = vector_at(prepared.vertices, vertex)
            nearest, squared = _nearest_point(prepared, other, point, within, beyond, stack)
            if squared > beyond:
                return math.inf
            if squared > within:
                farthest = max(farthest, distance_between(prepared, point, nearest))
                within, _ = squared_limits(prepared, farthest, limit)
    return farthest


@inline
def _nearest_point(
    prepared: PreparedShapes, shape: int, point: Vector, within: float, beyond: float, stack: Ints
) -> tuple[Vector, float]:
    """Return the point of a shape's edges nearest to a point, and its squared distance."""
    tree, curved = prepared.trees[shape], prepared.major_axis > 0
    nearest, least = point, math.inf
    stack[0], top = 1, 1
    while top and least > within:
        top -= 1
        node = stack[top]
        if squared_distance_to_box(point, prepared.nodes, tree + node) > min(least, beyond):
            continue
        if node < leaf_count(prepared, shape):
            left, right = 2 * node, 2 * node + 1
            to_left = squared_distance_to_box(point, prepared.nodes, tree + left)
            to_right = squared_distance_to_box(point, prepared.nodes, tree + right)
            stack[top], stack[top + 1] = (right, left) if to_left <= to_right else (left, right)
            top += 2
            continue
        for vertex in leaf_edges(prepared, shape, node):
            edge = parabola_at(prepared, vertex)
            if edge.sag != 0:
                degenerate, bound = Parabola(point, point, 0.0), min(least, beyond)
                if not may_come_within(degenerate, edge, bound):
                    continue
                _, foot, squared = nearest_between(degenerate, edge, within, bound, stack[top:])
            else:
                foot = nearest_on_edge(edge.start, edge.end, point, curved)
                squared = squared_distance(foot, point)
            if squared < least:
                nearest, least = foot, squared
    return nearest, least


@helper
def frechet(
    prepared: PreparedShapes, a: int, b: int, limit: float, table: Floats, abandoned: Flags
) -> float:
    """Return the discrete Fréchet distance, by Eiter and Mannila's dynamic programme.

    `table` has a row for each vertex of b: its position, and the squared distance of the best
    coupling that ends there and at the current vertex of a.
    """
    count = prepared.starts[b + 1] - prepared.starts[b]
    for index in range(count):
        position = _position(prepared, prepared.starts[b] + index)
        table[index, 0], table[index, 1], table[index, 2] = position
        table[index, _COUPLING] = math.inf
    # A chord is no longer than its arc, so these are the only cells that can matter.
    beyond = limit * limit * (1 + 1e-12)
    low, high, corner = 0, 0, 0.0
    for vertex in range(prepared.starts[a], prepared.starts[a + 1]):
        point, diagonal, left = _position(prepared, vertex), corner, math.inf
        first, last, corner = -1, -1, math.inf
        for index in range(low, count):
            above = table[index, _COUPLING]
            step = squared_distance(point, (table[index, 0], table[index, 1], table[index, 2]))
            left = max(min(diagonal, above, left), step)
            if left > beyond:
                left = math.inf
            else:
                first, last = index if first < 0 else first, index
            table[index, _COUPLING], diagonal = left, above
            if index > high and left == math.inf:
                break
        if first < 0 or abandoned[0]:
            return math.inf
        low, high = first, last
    distance = math.sqrt(table[count - 1, _COUPLING])
    if prepared.major_axis == 0 or distance == math.inf:
        return distance
    start_a = _position(prepared, prepared.starts[a])
    start_b = _position(prepared, prepared.starts[b])
    return arc_length(prepared, distance, start_a, start_b)


@inline
def _position(prepared: PreparedShapes, vertex: int) -> Vector:
    point = vector_at(prepared.vertices, vertex)
    return on_spheroid(prepared, point) if prepared.major_axis > 0 else point


@helper
def greedy_coupling_within(prepared: PreparedShapes, a: int, b: int, limit: float) -> bool:
    """Tell whether the greedy coupling, which is an upper bound, stays within `limit`."""
    within, _ = squared_limits(prepared, limit, limit)
    vertices, i, j = prepared.vertices, prepared.starts[a], prepared.starts[b]
    last_i, last_j = prepared.starts[a + 1] - 1, prepared.starts[b + 1] - 1
    squared = squared_distance(vector_at(vertices, i), vector_at(vertices, j))
    while squared <= within and (i < last_i or j < last_j):
        squared, best = math.inf, (i, j)
        for step in ((i + 1, j + 1), (i + 1, j), (i, j + 1)):
            if step[0] <= last_i and step[1] <= last_j:
                option = squared_distance(
                    vector_at(vertices, step[0]), vector_at(vertices, step[1])
                )
                if option < squared:
                    squared, best = option, step
        i, j = best
    return squared <= within

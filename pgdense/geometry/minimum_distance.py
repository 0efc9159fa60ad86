"""Kernels measure the least distance between two shapes, edge to edge, as ST_Distance does.

The distances here and in curve_distances.py may stop early. They are exact between `enough` and
`limit`; otherwise they are some value that is at most `enough`, or above `limit`.
"""

import math

from pgdense.compute.kernels import Ints, helper, inline
from pgdense.geometry.edges import (
    Vector,
    cross,
    dot,
    edges_cross,
    minus,
    moved,
    nearest_on_edge,
    squared_box_distance,
    squared_distance,
    squared_distance_to_box,
    vector_at,
)
from pgdense.geometry.parabolas import (
    NodePair,
    child_pairs,
    may_come_within,
    nearest_between,
    push_pairs,
)
from pgdense.geometry.prepared import (
    PreparedShapes,
    distance_between,
    edge_at,
    leaf_count,
    leaf_edges,
    parabola_at,
    squared_limits,
)
from pgdense.geometry.shapes import HOLE, SHELL

STACK_SIZE = 384  # two trees of 64 levels and two parabolas of 32, two numbers an entry


@helper
def shape_distance(
    prepared: PreparedShapes, a: int, b: int, enough: float, limit: float, stack: Ints
) -> float:
    within, bound = squared_limits(prepared, enough, limit)
    if squared_box_distance(prepared.boxes, a, b) == 0 and (
        _holds_a_part(prepared, a, b, 0.0, stack) or _holds_a_part(prepared, b, a, 0.0, stack)
    ):
        return 0.0
    curved = prepared.major_axis > 0
    best, found = ((0.0, 0.0, 0.0), (0.0, 0.0, 0.0)), False
    stack[0], stack[1], top = 1, 1, 2
    while top and not (found and bound <= within):
        top -= 2
        node_a, node_b = nodes = stack[top], stack[top + 1]
        if _squared_distance_of_nodes(prepared, a, b, nodes) > bound:
            continue
        if node_a < leaf_count(prepared, a) or node_b < leaf_count(prepared, b):
            top = _push_children(prepared, a, b, nodes, stack, top)
            continue
        for edge_a in leaf_edges(prepared, a, node_a):
            p, p_end = edge_at(prepared, edge_a)
            for edge_b in leaf_edges(prepared, b, node_b):
                if len(prepared.sags):
                    one, other = parabola_at(prepared, edge_a), parabola_at(prepared, edge_b)
                    if may_come_within(one, other, bound):
                        on_a, on_b, least = nearest_between(one, other, within, bound, stack[top:])
                        if least <= bound:
                            best, bound, found = (on_a, on_b), least, True
                    continue
                q, q_end = edge_at(prepared, edge_b)
                if edges_cross(p, p_end, q, q_end, curved):
                    return 0.0
                # Every vertex starts some edge, so only the starts need trying.
                for pair in (
                    (p, nearest_on_edge(q, q_end, p, curved)),
                    (q, nearest_on_edge(p, p_end, q, curved)),
                ):
                    if squared_distance(pair[0], pair[1]) <= bound:
                        best, bound, found = pair, squared_distance(pair[0], pair[1]), True
    return distance_between(prepared, best[0], best[1]) if found else math.inf


@inline
def _push_children(
    prepared: PreparedShapes, a: int, b: int, nodes: NodePair, stack: Ints, top: int
) -> int:
    """Split the larger of two nodes, unless it is a leaf, and return the new top of the stack."""
    node_a, node_b = nodes
    splits_a = node_b >= leaf_count(prepared, b) or (
        node_a < leaf_count(prepared, a)
        and _half_perimeter(prepared, a, node_a) >= _half_perimeter(prepared, b, node_b)
    )
    left, right = child_pairs(nodes, splits_a)
    to_left = _squared_distance_of_nodes(prepared, a, b, left)
    if to_left <= _squared_distance_of_nodes(prepared, a, b, right):
        return push_pairs(stack, top, left, right)
    return push_pairs(stack, top, right, left)


@inline
def _squared_distance_of_nodes(prepared: PreparedShapes, a: int, b: int, nodes: NodePair) -> float:
    return squared_box_distance(
        prepared.nodes, prepared.trees[a] + nodes[0], prepared.trees[b] + nodes[1]
    )


@inline
def _half_perimeter(prepared: PreparedShapes, shape: int, node: int) -> float:
    box, total = prepared.trees[shape] + node, 0.0
    for axis in range(prepared.nodes.shape[2]):
        total += prepared.nodes[box, 1, axis] - prepared.nodes[box, 0, axis]
    return total


@helper
def meet_on_the_map(prepared: PreparedShapes, a: int, b: int, turn: float, stack: Ints) -> bool:
    """Tell whether two shapes meet, up to rounding, on a map that repeats after `turn`."""
    boxes, size = prepared.boxes, 0.0
    span = max(boxes[a, 1, 0] - boxes[b, 0, 0], boxes[b, 1, 0] - boxes[a, 0, 0])
    if 0 < turn <= span:
        turns = int(span / turn)
        for shift in range(-turns, turns + 1):
            if _holds_a_part(prepared, a, b, shift * turn, stack) or _holds_a_part(
                prepared, b, a, shift * turn, stack
            ):
                return True
    if squared_box_distance(boxes, a, b) != 0:
        return False
    for shape in (a, b):
        for axis in range(2):
            size = max(size, -boxes[shape, 0, axis], boxes[shape, 1, axis])
    tolerance = 4e-15 * size
    return shape_distance(prepared, a, b, tolerance, tolerance, stack) <= tolerance


@helper
def _holds_a_part(
    prepared: PreparedShapes, outer: int, inner: int, shift: float, stack: Ints
) -> bool:
    """Tell whether a polygon of one shape holds the start of a path of the other, moved along x.

    If not, and no edges meet, the two shapes are apart.
    """
    last = prepared.first_paths[outer + 1]
    for shell in range(prepared.first_paths[outer], last):
        if prepared.kinds[shell] != SHELL:
            continue
        for path in range(prepared.first_paths[inner], prepared.first_paths[inner + 1]):
            point = vector_at(prepared.vertices, prepared.first_vertices[path])
            point = moved(point, shift, (1.0, 0.0, 0.0))
            if squared_distance_to_box(point, prepared.path_boxes, shell) > 0:
                continue
            inside, hole = _winds_around(prepared, outer, shell, point, stack), shell + 1
            while inside and hole < last and prepared.kinds[hole] == HOLE:
                if squared_distance_to_box(point, prepared.path_boxes, hole) == 0:
                    inside = not _winds_around(prepared, outer, hole, point, stack)
                hole += 1
            if inside:
                return True
    return False


@helper
def _winds_around(
    prepared: PreparedShapes, shape: int, ring: int, point: Vector, stack: Ints
) -> bool:
    """Count a ring's signed crossings of a ray, which on the sphere ends at the antipode."""
    forward, across = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0)
    if prepared.major_axis > 0:
        if dot(point, vector_at(prepared.poles, ring)) <= 0:  # it could only hold the antipode
            return False
        across = cross(point, (0.0, 0.0, 1.0) if abs(point[2]) < 0.9 else (1.0, 0.0, 0.0))
        forward = cross(across, point)
    first, stop = prepared.first_vertices[ring], prepared.first_vertices[ring + 1]
    winding, top = 0, 1
    stack[0] = 1
    while top:
        top -= 1
        node = leftmost = rightmost = stack[top]
        while leftmost < leaf_count(prepared, shape):
            leftmost, rightmost = 2 * leftmost, 2 * rightmost + 1
        if (
            leaf_edges(prepared, shape, leftmost).start >= stop
            or leaf_edges(prepared, shape, rightmost).stop <= first
            or not _straddles(prepared, prepared.trees[shape] + node, point, across)
        ):
            continue
        if node != leftmost:
            stack[top], stack[top + 1] = 2 * node, 2 * node + 1
            top += 2
            continue
        for edge in leaf_edges(prepared, shape, node):
            a, b = edge_at(prepared, edge)
            side_a, side_b = dot(across, minus(a, point)), dot(across, minus(b, point))
            if first <= edge < stop and (side_a > 0) != (side_b > 0):
                crossing = moved(minus(a, point), side_a / (side_a - side_b), minus(b, a))
                if dot(forward, crossing) > 0:
                    winding += 1 if side_b > 0 else -1
    return winding != 0


@inline
def _straddles(prepared: PreparedShapes, node: int, point: Vector, normal: Vector) -> bool:
    """Tell whether a box meets the plane through a point."""
    low, high = 0.0, 0.0
    for axis in range(prepared.nodes.shape[2]):
        near = (prepared.nodes[node, 0, axis] - point[axis]) * normal[axis]
        far = (prepared.nodes[node, 1, axis] - point[axis]) * normal[axis]
        low, high = low + min(near, far), high + max(near, far)
    return low <= 0 <= high

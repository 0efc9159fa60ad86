"""Kernels use these operations on points and edges, on the plane or on the unit sphere.

On the plane z is 0. On the sphere, which `curved` selects, a point is a unit vector and an edge is
the shorter arc of a great circle. Differences are taken first, so small shapes keep their digits.
"""

import math

from pgdense.compute.kernels import Floats, inline

Vector = tuple[float, float, float]


@inline
def vector_at(points: Floats, index: int) -> Vector:
    return points[index, 0], points[index, 1], points[index, 2] if points.shape[1] == 3 else 0.0


@inline
def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inline
def moved(a: Vector, amount: float, direction: Vector) -> Vector:
    return a[0] + amount * direction[0], a[1] + amount * direction[1], a[2] + amount * direction[2]


@inline
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def squared_distance(a: Vector, b: Vector) -> float:
    return dot(minus(a, b), minus(a, b))


@inline
def normalised(a: Vector) -> Vector:
    return moved((0.0, 0.0, 0.0), 1 / math.sqrt(dot(a, a)), a)


@inline
def _side(a: Vector, b: Vector, point: Vector, curved: bool) -> float:
    """Return a positive number if the point is to the left of the edge from a to b."""
    turn = cross(minus(b, a), minus(point, a))
    return dot(turn, a) if curved else turn[2]


@inline
def _ahead(a: Vector, b: Vector, point: Vector, curved: bool) -> float:
    """Return a positive number if the point is beyond a in the direction of b."""
    heading = minus(b, a)
    if curved:
        heading = moved(heading, -dot(a, heading), a)
    return dot(heading, minus(point, a))


@inline
def nearest_on_edge(a: Vector, b: Vector, point: Vector, curved: bool) -> Vector:
    along = _ahead(a, b, point, curved)
    if along <= 0 or _ahead(b, a, point, curved) <= 0:
        return a if squared_distance(a, point) <= squared_distance(b, point) else b
    side = _side(a, b, point, curved)
    if side == 0:
        return point
    if not curved:
        return moved(a, along / squared_distance(a, b), minus(b, a))
    normal = cross(a, minus(b, a))
    return normalised(moved(point, -side / dot(normal, normal), normal))


@inline
def edges_cross(a: Vector, b: Vector, c: Vector, d: Vector, curved: bool) -> bool:
    """Tell whether the edges ab and cd pass through each other. Touching is not crossing."""
    turn = _side(a, b, c, curved)
    if turn * _side(a, b, d, curved) >= 0:
        return False
    # Tying these signs to the first rules out the antipodal meeting of two great circles.
    if turn * _side(c, d, b, curved) <= 0 or turn * _side(c, d, a, curved) >= 0:
        return False
    # For edges in line with each other all four signs are rounding noise, so demand an overlap.
    return (
        max(_ahead(a, b, c, curved), _ahead(a, b, d, curved)) >= 0
        and max(_ahead(b, a, c, curved), _ahead(b, a, d, curved)) >= 0
    )


@inline
def squared_box_distance(boxes: Floats, first: int, second: int) -> float:
    """Return the squared distance between two boxes, each a low and a high corner."""
    total = 0.0
    for axis in range(boxes.shape[2]):
        below = boxes[first, 0, axis] - boxes[second, 1, axis]
        apart = max(below, boxes[second, 0, axis] - boxes[first, 1, axis], 0.0)
        total += apart * apart
    return total


@inline
def squared_distance_to_box(point: Vector, boxes: Floats, box: int) -> float:
    total = 0.0
    for axis in range(boxes.shape[2]):
        value = point[0] if axis == 0 else point[1] if axis == 1 else point[2]
        apart = max(boxes[box, 0, axis] - value, value - boxes[box, 1, axis], 0.0)
        total += apart * apart
    return total


@inline
def clear_box(boxes: Floats, box: int) -> None:
    for axis in range(boxes.shape[2]):
        boxes[box, 0, axis], boxes[box, 1, axis] = math.inf, -math.inf


@inline
def cover_point(boxes: Floats, box: int, points: Floats, point: int, pad: float) -> None:
    for axis in range(boxes.shape[2]):
        boxes[box, 0, axis] = min(boxes[box, 0, axis], points[point, axis] - pad)
        boxes[box, 1, axis] = max(boxes[box, 1, axis], points[point, axis] + pad)


@inline
def cover_box(boxes: Floats, box: int, others: Floats, other: int) -> None:
    for axis in range(boxes.shape[2]):
        boxes[box, 0, axis] = min(boxes[box, 0, axis], others[other, 0, axis])
        boxes[box, 1, axis] = max(boxes[box, 1, axis], others[other, 1, axis])

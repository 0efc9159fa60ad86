"""A line that is straight on a map leaves its great circle, so kernels model it with parabolas.

Each passes through two unit vectors and is seen from the centre of the sphere. Half of one sags a
quarter as far as the whole, so it is subdivided only where a distance depends on it.
"""

import math
from typing import NamedTuple

from pgdense.compute.kernels import Flags, Floats, Ints, helper, inline, kernel
from pgdense.geometry.edges import (
    Vector,
    cross,
    dot,
    edges_cross,
    minus,
    moved,
    nearest_on_edge,
    normalised,
    squared_distance,
    vector_at,
)

# In radians. On the Earth, an edge is followed to within a centimetre.
TOLERANCE = 1.5e-9
FLAT = TOLERANCE / 10  # a sag that counts as none
_MISFIT = TOLERANCE / 2
_LONGEST = 0.1  # the longest chord of a parabola
SAG_FACTOR = 1.01  # up to that chord, its sag as seen from the centre is at most so much larger

NodePair = tuple[int, int]  # a node from each of two heaps that are searched together


class Parabola(NamedTuple):
    start: Vector
    end: Vector
    sag: float  # how far its middle lies to the left of the great circle


@inline
def _left(start: Vector, end: Vector) -> Vector:
    return normalised(cross(start, minus(end, start)))


@inline
def _point_on(parabola: Parabola, share: float) -> Vector:
    if share == 0 or share == 1:
        return parabola.end if share else parabola.start
    start, end, sag = parabola
    point = moved(start, share, minus(end, start))
    if sag:
        point = moved(point, 4 * share * (1 - share) * sag, _left(start, end))
    return normalised(point)


@kernel
def fit_parabolas(starts: Floats, ends: Floats, samples: Floats, sags: Floats, fits: Flags) -> None:
    """Fit a parabola to the middle one of each edge's three samples, and test it on all three."""
    for edge in range(len(starts)):
        start, end = vector_at(starts, edge), vector_at(ends, edge)
        share, offset = _locate(start, end, vector_at(samples, 3 * edge + 1))
        sag = offset / (4 * share * (1 - share)) if 0.25 < share < 0.75 else 0.0
        sags[edge] = sag if abs(sag) > FLAT else 0.0
        fits[edge] = squared_distance(start, end) <= _LONGEST**2
        for index in range(3 * edge, 3 * edge + 3):
            sample = vector_at(samples, index)
            point = _point_on(Parabola(start, end, sags[edge]), _locate(start, end, sample)[0])
            fits[edge] &= squared_distance(point, sample) <= _MISFIT**2


@inline
def _locate(start: Vector, end: Vector, point: Vector) -> tuple[float, float]:
    """Return the share of a chord at which the centre sees a point, and its leftward offset."""
    step = minus(end, start)
    middle = moved(start, 0.5, step)
    offset = moved(minus(point, start), dot(middle, middle) / dot(point, middle) - 1, point)
    share = dot(offset, step) / dot(step, step)
    if not 0 < share < 1:
        return 1.0 if share >= 1 else 0.0, 0.0
    return share, dot(offset, _left(start, end))


@inline
def may_come_within(one: Parabola, other: Parabola, bound: float) -> bool:
    """Tell whether the bounding spheres of two parabolas come within a squared distance."""
    lengths = math.sqrt(squared_distance(one.start, one.end))
    lengths += math.sqrt(squared_distance(other.start, other.end))
    reach = math.sqrt(bound) + 0.501 * lengths + SAG_FACTOR * (abs(one.sag) + abs(other.sag))
    doubled_middles = moved(one.start, 1.0, one.end), moved(other.start, 1.0, other.end)
    return squared_distance(doubled_middles[0], doubled_middles[1]) <= (2 * reach + FLAT) ** 2


@inline
def child_pairs(nodes: NodePair, splits_first: bool) -> tuple[NodePair, NodePair]:
    """Return the two pairs in which one node of a pair is replaced by its children."""
    a, b = nodes
    return ((2 * a, b), (2 * a + 1, b)) if splits_first else ((a, 2 * b), (a, 2 * b + 1))


@inline
def push_pairs(stack: Ints, top: int, nearer: NodePair, farther: NodePair) -> int:
    """Push two pairs so that the nearer is visited first, and return the new top."""
    stack[top], stack[top + 1] = farther
    stack[top + 2], stack[top + 3] = nearer
    return top + 4


@helper
def nearest_between(
    one: Parabola, other: Parabola, within: float, bound: float, stack: Ints
) -> tuple[Vector, Vector, float]:
    """Return the nearest points of two parabolas and their squared distance.

    That is infinite if it is above `bound`, and any pair up to `within` will do. The pieces of a
    parabola are numbered as in a heap.
    """
    best = (one.start, other.start, math.inf)
    stack[0], stack[1], top = 1, 1, 2
    while top:
        top -= 2
        node_a, node_b = stack[top], stack[top + 1]
        a, b = _piece(one, node_a), _piece(other, node_b)
        on_a, on_b = _nearest_on_arcs(a, b)
        squared, slack = squared_distance(on_a, on_b), SAG_FACTOR * (abs(a.sag) + abs(b.sag))
        least, most = squared, squared
        if slack:
            least, most = (
                max(math.sqrt(squared) - slack, 0.0) ** 2,
                (math.sqrt(squared) + slack) ** 2,
            )
        if least > bound:
            continue
        if most <= min(within, bound):
            return on_a, on_b, most
        if not slack:
            best, bound = (on_a, on_b, squared), squared
            continue
        splits_a = abs(a.sag) >= abs(b.sag)
        piece, point = (a, on_a) if splits_a else (b, on_b)
        left, right = child_pairs((node_a, node_b), splits_a)
        if squared_distance(point, piece.end) < squared_distance(point, piece.start):
            top = push_pairs(stack, top, right, left)
        else:
            top = push_pairs(stack, top, left, right)
    return best


@inline
def _piece(parabola: Parabola, node: int) -> Parabola:
    pieces = 1
    while 2 * pieces <= node:
        pieces *= 2
    start = _point_on(parabola, node / pieces - 1)
    end = _point_on(parabola, (node + 1) / pieces - 1)
    sag = parabola.sag / pieces / pieces
    return Parabola(start, end, sag if abs(sag) > FLAT else 0.0)


@inline
def _nearest_on_arcs(a: Parabola, b: Parabola) -> tuple[Vector, Vector]:
    """Return the nearest points as if both were great circles, or one point twice if they cross."""
    if edges_cross(a.start, a.end, b.start, b.end, True):
        return a.start, a.start
    best = (a.start, b.start)
    for end_a, end_b in ((a.start, b.start), (a.end, b.end)):
        for pair in (
            (end_a, nearest_on_edge(b.start, b.end, end_a, True)),
            (nearest_on_edge(a.start, a.end, end_b, True), end_b),
        ):
            if squared_distance(pair[0], pair[1]) < squared_distance(best[0], best[1]):
                best = pair
    return best

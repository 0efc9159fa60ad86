"""Convex hulls of many point sets at once."""

from typing import NamedTuple

import numpy as np

from pgdense.compute.kernels import Floats, Ints, inline, kernel
from pgdense.compute.ragged import grouped
from pgdense.geometry.outlines.totals import two_sum


class Sets(NamedTuple):
    """Sets of points, end to end: set k is points[starts[k]:starts[k + 1]]."""

    points: Floats
    starts: Ints

    def members(self, index: int) -> Floats:
        return self.points[self.starts[index] : self.starts[index + 1]]

    def bounds(self) -> tuple[Floats, Floats]:
        """Each set's low corner, and each set's high corner."""
        firsts = self.starts[:-1]
        return np.minimum.reduceat(self.points, firsts), np.maximum.reduceat(self.points, firsts)


def convex_rings(sets: Sets) -> Sets:
    """A closed anticlockwise ring round each set. It has no area if the set has none."""
    count = len(sets.starts) - 1
    owners = np.repeat(np.arange(count), np.diff(sets.starts))
    by_x = np.argsort(np.ascontiguousarray(sets.points[:, 0]))
    order, _ = grouped(owners, count, by_x)
    rings = Sets(np.empty((len(order) * 2 + count, 2)), np.zeros(count + 1, np.int64))
    _trace_rings(sets.points.take(order, axis=0), sets.starts, rings.points, rings.starts)
    # Adding zero clears the sign of -0, with which PostGIS would not see that a ring closes.
    return Sets(rings.points[: rings.starts[-1]] + 0.0, rings.starts)


def padded_rings(rings: Sets, pads: Floats) -> Sets:
    """Each ring grown by a square of half-width `pads[k]`."""
    if not pads.any():
        return rings
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    offsets = np.repeat(pads, np.diff(rings.starts))[:, None, None] * corners
    return convex_rings(Sets((rings.points[:, None] + offsets).reshape(-1, 2), rings.starts * 4))


def subdivided(rings: Sets, longest: Floats | float) -> Sets:
    """The same rings, with no edge longer along an axis than that ring's `longest`."""
    edges = np.diff(rings.points, axis=0, append=rings.points[-1:])
    edges[rings.starts[1:] - 1] = 0
    limits = np.repeat(longest, np.diff(rings.starts)) if np.ndim(longest) else longest
    pieces = (np.maximum(*np.abs(edges).T) // limits).astype(np.int64) + 1
    if pieces.max() == 1:
        return rings
    firsts = np.concatenate(([0], pieces.cumsum()))
    edge = np.repeat(np.arange(len(pieces)), pieces)
    along = (np.arange(firsts[-1]) - firsts[edge]) / pieces[edge]
    return Sets(rings.points[edge] + along[:, None] * edges[edge], firsts[rings.starts])


def planar_areas(rings: Sets) -> Floats:
    firsts = rings.starts[:-1]
    x, y = (rings.points - np.repeat(rings.points[firsts], np.diff(rings.starts), axis=0)).T
    # Each ring starts and ends at its own origin, so the step from one to the next adds nothing.
    return np.abs(np.add.reduceat(x * np.roll(y, -1) - y * np.roll(x, -1), firsts)) / 2


@kernel
def _trace_rings(points: Floats, starts: Ints, ring: Floats, ring_starts: Ints) -> None:
    """Andrew's monotone chain, on sets sorted by x."""
    end = 0
    for index in range(len(starts) - 1):
        first = end
        for direction in (1, -1):
            floor = end
            for step in range(starts[index + 1] - starts[index]):
                point = starts[index] + step if direction == 1 else starts[index + 1] - 1 - step
                end = _extend_chain(ring, floor, end, points[point, 0], points[point, 1], direction)
        ring[end, 0], ring[end, 1] = ring[first, 0], ring[first, 1]
        # The two chains repeat a corner where they meet.
        stop, end = end + 1, first + 1
        for vertex in range(first + 1, stop):
            ring[end, 0], ring[end, 1] = ring[vertex, 0], ring[vertex, 1]
            end += ring[end, 0] != ring[end - 1, 0] or ring[end, 1] != ring[end - 1, 1]
        ring_starts[index + 1] = end


@inline
def _extend_chain(ring: Floats, floor: int, end: int, x: float, y: float, direction: int) -> int:
    if end > floor and ring[end - 1, 0] == x:
        if (y - ring[end - 1, 1]) * direction >= 0:
            return end
        end -= 1
    while end - floor >= 2:
        if _turns_left(
            ring[end - 2, 0], ring[end - 2, 1], ring[end - 1, 0], ring[end - 1, 1], x, y
        ):
            break
        end -= 1
    ring[end, 0], ring[end, 1] = x, y
    return end + 1


@inline
def _turns_left(x0: float, y0: float, x1: float, y1: float, x2: float, y2: float) -> bool:
    """Exactly, so that the hull of some hulls is the hull of their points; true if in doubt."""
    left, right = (x1 - x0) * (y2 - y0), (y1 - y0) * (x2 - x0)
    if abs(left - right) > 4e-16 * (abs(left) + abs(right)):
        return left > right
    if two_sum(x1, -x0)[1] or two_sum(y2, -y0)[1] or two_sum(y1, -y0)[1] or two_sum(x2, -x0)[1]:
        return True
    errors = _product_error(x1 - x0, y2 - y0) - _product_error(y1 - y0, x2 - x0)
    return not (left - right) + errors <= 0


@inline
def _product_error(a: float, b: float) -> float:
    """Dekker's: what rounding takes from a * b."""
    a_high, b_high = a * 134217729.0, b * 134217729.0
    a_high, b_high = a_high - (a_high - a), b_high - (b_high - b)
    a_low, b_low = a - a_high, b - b_high
    return ((a_high * b_high - a * b) + a_high * b_low + a_low * b_high) + a_low * b_low

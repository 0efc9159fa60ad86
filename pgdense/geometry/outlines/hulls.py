"""This module makes the convex hulls of many point sets at once."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pgdense.compute.kernels import Flags, Floats, Ints, inline, kernel
from pgdense.compute.pool import Pool, chunks
from pgdense.compute.ragged import grouped, ranges, starts_of
from pgdense.geometry.outlines.totals import two_sum

# These are eight directions, anticlockwise.
_COMPASS = np.array([[1, 0], [1, 1], [0, 1], [-1, 1], [-1, 0], [-1, -1], [0, -1], [1, -1]], float)
_ROUNDING = 4e-16  # of a cross product, relative to its two terms
_SPLITTER = 2.0**27 + 1  # Veltkamp's, which cuts a float into two halves


class PointSets(NamedTuple):
    """Sets of points stand end to end: set k is points[starts[k]:starts[k + 1]]."""

    points: Floats
    starts: Ints

    def members(self, index: int) -> Floats:
        return self.points[self.starts[index] : self.starts[index + 1]]

    def take(self, chosen: Ints) -> "PointSets":
        entries, starts = ranges(self.starts, chosen)
        return PointSets(self.points.take(entries, axis=0), starts)

    def owners(self) -> Ints:
        """Return the set that each point is in."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def bounds(self) -> tuple[Floats, Floats]:
        """Return each set's low corner, and each set's high corner."""
        firsts = self.starts[:-1]
        return np.minimum.reduceat(self.points, firsts), np.maximum.reduceat(self.points, firsts)


def convex_rings(sets: PointSets) -> PointSets:
    """Return a closed anticlockwise ring round each set. It has no area if the set has none."""
    count = len(sets.starts) - 1
    by_x = np.argsort(np.ascontiguousarray(sets.points[:, 0]))
    order, _ = grouped(sets.owners(), count, by_x)
    rings = PointSets(np.empty((len(order) * 2 + count, 2)), np.zeros(count + 1, np.int64))
    _trace_rings(sets.points.take(order, axis=0), sets.starts, rings.points, rings.starts)
    # Adding zero clears the sign of -0, with which PostGIS would not see that a ring closes.
    return PointSets(rings.points[: rings.starts[-1]] + 0.0, rings.starts)


def batches(counts: Ints, size: int) -> list[tuple[int, int]]:
    """Cut sets of so many points into runs that have under `size` before their last set."""
    firsts = np.unique((counts.cumsum() - counts) // size, return_index=True)[1]
    return list(pairwise([*firsts.tolist(), len(counts)]))


def hull_candidates(
    sets: PointSets, members: Ints, starts: Ints, pool: Pool | None = None
) -> PointSets:
    """Return the points that may be on the hull of each cluster of sets.

    Cluster k has the sets members[starts[k]:starts[k + 1]].
    """
    keep = np.zeros(len(sets.points), np.bool_)

    def mark(first: int, stop: int) -> None:
        _mark_candidates(sets, members, starts[first : stop + 1], np.empty((9, 3)), keep)

    if pool:
        pool.map(mark, chunks(len(starts) - 1, 16))
    else:
        mark(0, len(starts) - 1)
    kept = np.flatnonzero(keep)
    entries, firsts = ranges(np.searchsorted(kept, sets.starts), members)
    return PointSets(sets.points.take(kept[entries], axis=0), firsts[starts])


def padded_rings(rings: PointSets, pads: Floats) -> PointSets:
    """Grow each ring by a square of half-width `pads[k]`."""
    if not pads.any():
        return rings
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    offsets = np.repeat(pads, np.diff(rings.starts))[:, None, None] * corners
    return convex_rings(
        PointSets((rings.points[:, None] + offsets).reshape(-1, 2), rings.starts * 4)
    )


def subdivided(rings: PointSets, longest: Floats | float) -> PointSets:
    """Cut edges so that none is longer along an axis than its ring's `longest`."""
    edges = np.diff(rings.points, axis=0, append=rings.points[-1:])
    edges[rings.starts[1:] - 1] = 0
    limits = np.repeat(longest, np.diff(rings.starts)) if np.ndim(longest) else longest
    pieces = (np.maximum(*np.abs(edges).T) // limits).astype(np.int64) + 1
    if pieces.max() == 1:
        return rings
    points, _, firsts = split_edges(rings.points, edges, pieces)
    return PointSets(points, firsts[rings.starts])


def split_edges(points: Floats, steps: Floats, pieces: Ints) -> tuple[Floats, Floats, Ints]:
    """Cut the step from each point into equal pieces.

    The result is the new points, the share of its step at which each lies, and where the old went.
    """
    firsts = starts_of(pieces)
    shares = (np.arange(firsts[-1]) - firsts[:-1].repeat(pieces)) / pieces.repeat(pieces)
    offsets = shares[:, None] * steps.repeat(pieces, axis=0)
    return points.repeat(pieces, axis=0) + offsets, shares, firsts


def planar_areas(rings: PointSets) -> Floats:
    firsts = rings.starts[:-1]
    x, y = (rings.points - np.repeat(rings.points[firsts], np.diff(rings.starts), axis=0)).T
    # Each ring starts and ends at its own origin, so the step from one to the next adds nothing.
    return np.abs(np.add.reduceat(x * np.roll(y, -1) - y * np.roll(x, -1), firsts)) / 2


@kernel
def _mark_candidates(
    sets: PointSets, members: Ints, starts: Ints, octagon: Floats, keep: Flags
) -> None:
    """Leave out the points inside the octagon of a cluster's extremes, after Akl and Toussaint.

    A row of `octagon` is a corner's x and y, and how far it reaches in its direction.
    """
    for cluster in range(len(starts) - 1):
        own = members[starts[cluster] : starts[cluster + 1]]
        octagon[:, 2] = -np.inf
        for member in own:
            for point in range(sets.starts[member], sets.starts[member + 1]):
                x, y = sets.points[point, 0], sets.points[point, 1]
                for side in range(8):
                    reach = x * _COMPASS[side, 0] + y * _COMPASS[side, 1]
                    if reach > octagon[side, 2]:
                        octagon[side, 0], octagon[side, 1], octagon[side, 2] = x, y, reach
        octagon[8, 0], octagon[8, 1] = octagon[0, 0], octagon[0, 1]
        for member in own:
            for point in range(sets.starts[member], sets.starts[member + 1]):
                x, y = sets.points[point, 0], sets.points[point, 1]
                keep[point] = not _is_surely_inside(octagon, x, y)


@inline
def _is_surely_inside(octagon: Floats, x: float, y: float) -> bool:
    inside, edges = True, 0
    for side in range(8):
        dx, dy = octagon[side + 1, 0] - octagon[side, 0], octagon[side + 1, 1] - octagon[side, 1]
        left, right = dx * (y - octagon[side, 1]), dy * (x - octagon[side, 0])
        is_edge = (dx != 0) | (dy != 0)
        inside &= (left - right > _ROUNDING * (abs(left) + abs(right))) | (not is_edge)
        edges += is_edge
    return inside and edges >= 3


@kernel
def _trace_rings(points: Floats, starts: Ints, ring: Floats, ring_starts: Ints) -> None:
    """Run Andrew's monotone chain on sets that are sorted by x, there and back."""
    for index in range(len(starts) - 1):
        count, first = starts[index + 1] - starts[index], ring_starts[index]
        end = floor = first
        for step in range(2 * count):
            is_back = step >= count
            point = starts[index] + (2 * count - 1 - step if is_back else step)
            x, y = points[point, 0], points[point, 1]
            floor = end if step == count else floor
            if end > floor and ring[end - 1, 0] == x:
                if ring[end - 1, 1] >= y if is_back else ring[end - 1, 1] <= y:
                    continue
                end -= 1
            while end - floor >= 2 and not _turns_left(
                ring[end - 2, 0], ring[end - 2, 1], ring[end - 1, 0], ring[end - 1, 1], x, y
            ):
                end -= 1
            ring[end, 0], ring[end, 1] = x, y
            end += 1
        ring[end, 0], ring[end, 1] = ring[first, 0], ring[first, 1]
        # The two chains repeat a corner where they meet.
        stop, end = end + 1, first + 1
        for vertex in range(first + 1, stop):
            ring[end, 0], ring[end, 1] = ring[vertex, 0], ring[vertex, 1]
            end += ring[end, 0] != ring[end - 1, 0] or ring[end, 1] != ring[end - 1, 1]
        ring_starts[index + 1] = end


@inline
def _turns_left(x0: float, y0: float, x1: float, y1: float, x2: float, y2: float) -> bool:
    """Tell whether three points turn left, and say yes if in doubt.

    No corner is lost to rounding, so the hull of some hulls is the hull of their points.
    """
    left, right = (x1 - x0) * (y2 - y0), (y1 - y0) * (x2 - x0)
    if abs(left - right) > _ROUNDING * (abs(left) + abs(right)):
        return left > right
    if two_sum(x1, -x0)[1] or two_sum(y2, -y0)[1] or two_sum(y1, -y0)[1] or two_sum(x2, -x0)[1]:
        return True
    errors = _product_error(x1 - x0, y2 - y0) - _product_error(y1 - y0, x2 - x0)
    return not (left - right) + errors <= 0


@inline
def _product_error(a: float, b: float) -> float:
    """Return what rounding takes from a * b, by Dekker's method."""
    a_high, b_high = a * _SPLITTER, b * _SPLITTER
    a_high, b_high = a_high - (a_high - a), b_high - (b_high - b)
    a_low, b_low = a - a_high, b - b_high
    return ((a_high * b_high - a * b) + a_high * b_low + a_low * b_high) + a_low * b_low

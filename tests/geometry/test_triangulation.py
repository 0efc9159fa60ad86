"""Triangulations, and the outlines that are read from them, are held to their definitions."""

from concurrent.futures import CancelledError
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from pgdense.compute.ragged import starts_of
from pgdense.geometry.outlines.concave import Bays, concave_rings
from pgdense.geometry.outlines.discs import disc_unions
from pgdense.geometry.outlines.hulls import PointSets
from pgdense.geometry.outlines.multipolygons import from_polygons
from pgdense.geometry.outlines.triangulation import GHOST, LATTICE, triangulate

WANTED = np.zeros(1, np.bool_)


def places(most, size=40):
    """Few places make stacks, lines and circles, and many make none."""
    coordinate = st.integers(0, most)
    return st.lists(st.tuples(coordinate, coordinate), min_size=1, max_size=size)


several_sets = st.lists(
    places(6) | places(1000).map(lambda p: np.divide(p, 100)), min_size=1, max_size=3
)


def point_sets(lists):
    return PointSets(np.vstack(lists).astype(float), starts_of(np.array([*map(len, lists)])))


def turn(a, b, c):
    return (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])


def depth_in_circle(a, b, c, point):
    """Return the in-circle determinant, exactly, as a share of the sizes of its terms."""
    terms = [
        ((p[0] - point[0]) ** 2 + (p[1] - point[1]) ** 2) * turn(point, q, r)
        for p, q, r in ((a, b, c), (b, c, a), (c, a, b))
    ]
    return Fraction(sum(terms), sum(map(abs, terms)) or 1)


@given(places(5) | places(LATTICE, 25))
def test_triangles_tile_the_hull_and_have_empty_circles(points):
    points = list(dict.fromkeys(points))
    mesh = triangulate(np.array(points), np.array([0, len(points)]), WANTED)
    corners = [each for each in mesh.origins.reshape(-1, 3).tolist() if GHOST not in each]
    triangles = [[points[corner] for corner in each] for each in corners]
    hull = shapely.MultiPoint(points).convex_hull
    assert all(turn(*each) > 0 for each in triangles)
    assert sum(turn(*each) for each in triangles) == pytest.approx(2 * hull.area, rel=1e-9)
    assert len(np.unique(corners)) == (len(points) if hull.area else 0)
    assert all(depth_in_circle(*each, point) < 1e-12 for each in triangles for point in points)


def test_a_triangulation_stops_when_it_is_abandoned():
    with pytest.raises(CancelledError):
        triangulate(np.array([(k, k * k) for k in range(9)]), np.array([0, 9]), ~WANTED)


@given(several_sets, st.sampled_from([0.01, 0.5, 0.5**0.5, 1, 1.25, 2.5, 100]))
def test_discs_unite_as_their_buffers_do(lists, radius):
    unions = from_polygons(disc_unions(point_sets(lists), np.full(len(lists), radius), WANTED))
    for points, union in zip(lists, unions, strict=True):
        centres = shapely.points(points)
        assert union.is_valid
        # A chord sags by a fiftieth of the radius, and the smallest holes are filled.
        assert union.covers(shapely.union_all(shapely.buffer(centres, 0.98 * radius)))
        assert shapely.union_all(shapely.buffer(centres, 1.02 * radius)).covers(union)
        [alone] = from_polygons(disc_unions(point_sets([points]), np.array([radius]), WANTED))
        assert alone.wkb == union.wkb


@given(several_sets, st.sampled_from([0, 1, 2, 3, 99]))
def test_a_concave_ring_has_lost_all_the_long_edges_that_it_can(lists, longest):
    sets = point_sets(lists)
    bays = Bays(sets.points, longest, np.ones(len(lists)), np.empty(0, np.int64))
    rings, slack = concave_rings(sets, bays, WANTED)
    for index in range(len(lists)):
        points, ring = np.unique(sets.members(index), axis=0), rings.members(index)
        hull = shapely.MultiPoint(points).convex_hull
        if hull.area < 1e-6:
            continue
        outline = shapely.make_valid(shapely.Polygon(ring))
        assert len(np.unique(ring, axis=0)) == len(ring) - 1
        assert shapely.dwithin(outline, shapely.points(points), slack[index]).all()
        if longest == 99:
            assert outline.area == pytest.approx(hull.area)
        for a, b in pairwise(ring):
            if np.hypot(*(a - b)) > longest:
                # The triangle behind an edge has the corner from which the edge looks widest.
                behind = points[turn(a, b, points.T) > 1e-9]
                angles = np.arctan2(turn(a, b, behind.T), ((a - behind) * (b - behind)).sum(axis=1))
                apexes = shapely.points(behind[angles > angles.max(initial=0) - 1e-6])
                assert shapely.dwithin(shapely.LineString(ring), apexes, 1e-6).any()

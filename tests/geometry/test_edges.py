"""On the spheroid, a geometry's edges are straight in its own CRS, as a map draws them."""

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from pyproj import Transformer
from scipy.optimize import minimize_scalar
from shapely import LineString, Point, box

import pgdense
from pgdense import SourceError, arrays
from pgdense.geometry.crs import load_crs
from tests.support.checks import (
    assert_blocks_change_nothing,
    assert_valid_and_covering,
    every_style,
)
from tests.support.scenes import random_shapes

PAIR = [1, 1]
WIDE = box(-170, -60, 170, 60)


def projected(shapes, srid):
    move = Transformer.from_crs(4326, srid, always_xy=True).transform
    return shapely.transform(shapes, move, interleaved=False)


def are_neighbours(shapes, metres, crs=4326, **arguments):
    return arrays.dbscan(shapes, eps=f"{metres} m", min_points=2, crs=crs, **arguments).core.all()


@every_style
@pytest.mark.parametrize("srid", [4326, 3857])
def test_a_box_holds_what_the_map_shows_in_it(db, srid, outline):
    shapes = [box(-109, 37, -102, 41), Point(-105.5, 37.03), Point(-105.5, 41.03)]
    db.shapes(projected(shapes, srid), srid)
    assert db.cluster(eps="100 m", min_points=2, outline=outline) == [1, 1, None]
    assert_valid_and_covering(db)


def test_new_rows_are_assigned_by_the_same_edges(db):
    db.points([(-105.5, 37.03), (-105.5, 41.03)], 4326, table="new")
    db.shapes([box(-109, 37, -102, 41)], 4326)
    db.dbscan(eps="100 m", min_points=1)
    pgdense.assign(db.url, "r", "new", output="a")
    assert db.labels("a") == [1, None]


@pytest.mark.parametrize("srid", [4326, 3857])
def test_a_predicate_finds_long_boxes_that_adjoin(db, srid):
    db.shapes(projected([box(0, 40, 20, 50), box(9, 30, 11, 40)], srid), srid)
    for eps in ("0 m", "10 m"):
        pgdense.gdbscan(db.url, "t", output="r", predicate="ST_Intersects", eps=eps, replace=True)
        assert db.labels() == PAIR


@every_style
@pytest.mark.parametrize("wide", [WIDE, WIDE.segmentize(10), box(-180, -90, 178, 60)])
def test_a_polygon_that_is_larger_than_a_hemisphere(db, wide, outline):
    db.shapes([wide, Point(0, 0), Point(179, 0)], 4326)
    assert db.cluster(eps="1 km", min_points=2, outline=outline) == [1, 1, None]
    assert_valid_and_covering(db)


def test_geography_needs_a_hemisphere_but_not_the_one_round_its_middle(db):
    db.shapes([WIDE.segmentize(10)], 4326, "geography")
    with pytest.raises(SourceError, match="does not fit in a hemisphere"):
        db.dbscan(eps="1 km")
    fjords = [(10 * (step % 2), 70 - step / 20) for step in range(400)]
    land = shapely.Polygon([*fjords, (10, -60), (-10, -60), (-10, 70)])
    db.shapes([land, Point(0, -55), Point(180, 55)], 4326, "geography")
    assert db.cluster(eps="1 km", min_points=2) == [1, 1, None]


@pytest.mark.parametrize("srid", [4326, 3857])
@pytest.mark.parametrize("metric", ["distance", "hausdorff"])
def test_a_step_across_the_antimeridian_goes_the_short_way(db, srid, metric):
    track = [(178, 0), (179, 0), (-179, 0), (-178, 0)]
    shapes = [LineString(track), LineString([(178, 0), (179.9, 0), (-178, 0)]), Point(0, 0)]
    db.shapes(projected(shapes, srid), srid)
    assert db.cluster(eps="1 m", min_points=2, metric=metric) == [1, 1, None]
    assert db.value("SELECT area_m2 FROM r_clusters") < 1e9


def test_longitudes_may_be_a_turn_apart():
    assert are_neighbours([box(-179, -1, 179, 1), Point(0, 0)], 0)
    assert are_neighbours([box(170, 0, 190, 9), Point(-175, 5)], 0)
    assert are_neighbours([LineString([(-180, 9), (180, 9)]), Point(0, 9)], 0)
    assert not are_neighbours([LineString([(179, 9), (180, 9), (-180, 9)]), Point(0, 9)], 1)


@pytest.mark.parametrize(
    ("kind", "srid", "size", "corner"),
    [
        ("geometry", 4326, 1.4, (-42, -42)),
        ("geometry", 4326, 1e-4, (70, 70)),
        ("geometry", 3857, 1e5, (0, 0)),
        ("geometry", 3413, 9e4, (-2.7e6, -2.7e6)),
        ("geography", 4326, 1.4, (138, -42)),
        # No smaller, or PostGIS takes parallel edges that are a hair apart to overlap.
        ("geography", 4326, 0.2, (70, 60)),
    ],
)
@settings(max_examples=3)
@given(seed=st.integers(0, 2**32))
def test_what_intersects_is_a_neighbour_and_a_wider_eps_loses_none(
    db, kind, srid, size, corner, seed
):
    rng = np.random.default_rng(seed)
    shapes = shapely.transform(random_shapes(rng, 32, 12), lambda xy: (xy + 24) * size + corner)
    if kind == "geography":  # where PostGIS takes an edge of no length to meet distant lines
        shapes = shapely.remove_repeated_points(shapes[shapely.is_valid(shapes)])
    db.shapes(shapes, srid, kind)
    # Each pair is a group, and so is a cluster only if its two shapes are neighbours.
    db.run(
        "DROP TABLE IF EXISTS pairs; CREATE TABLE pairs AS"
        " SELECT row_number() OVER () AS id, 100 * a.id + b.id AS pair, side AS geom,"
        # Part by part, as older GEOS refuses a collection whose polygons overlap.
        "  EXISTS (SELECT FROM ST_Dump(a.geom::geometry) x, ST_Dump(b.geom::geometry) y"
        f"         WHERE ST_Intersects(x.geom::{kind}, y.geom::{kind})) AS meet"
        " FROM t a JOIN t b ON a.id <= 16 AND b.id > 16, unnest(ARRAY[a.geom, b.geom]) AS side"
    )
    near = set(db.column("SELECT id FROM pairs WHERE meet"))
    assert near
    arguments = {"key": "id", "group_by": "pair", "min_points": 2, "outline": "none"}
    for metres in (0, *np.sort(10 ** rng.uniform(-6, 6, 2))):
        assert db.dbscan("pairs", eps=f"{metres} m", **arguments).space == "spheroid"
        found = set(db.column("SELECT id FROM r WHERE role = 'core'"))
        assert near <= found
        near = found


@pytest.mark.parametrize(
    "shape", [LineString([(179, 0), (-179, 0)]), box(-179.9, -0.1, 179.9, 0.1)], ids=["line", "box"]
)
def test_a_predicate_also_sees_the_long_way_round(db, shape):
    shapes = [shape, Point(7, 0), Point(180, 0)]
    db.shapes(shapes, 4326)
    assert db.cluster(eps="1 m", min_points=2) == [1, None, 1]
    for eps in (0, "1 m"):
        pgdense.gdbscan(db.url, "t", output="r", predicate="ST_Intersects", eps=eps, replace=True)
        assert db.labels() == [1, 1, 2]
    found = arrays.gdbscan(shapes, predicate=lambda a, b: True, eps="1 m", crs=4326)
    assert found.labels.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("srid", "ends"),
    [
        (4326, [(-60, 60), (60, 60)]),
        (4326, [(-80, -70), (90, 89)]),
        (4326, [(10, 50), (10.02, 50.01)]),
        (4807, [(10, 50), (30, 70)]),
        (3857, [(-9e6, -2e6), (7e6, 1.2e7)]),
        (3413, [(-3e6, 1e3), (2e6, 2e3)]),
        (5070, [(-2e6, 3e5), (2e6, 3e6)]),
    ],
)
def test_an_edge_is_followed_within_a_centimetre(srid, ends):
    crs, (start, end) = load_crs(str(srid)), np.array(ends, float)
    for share in (0.13, 0.6, 0.77):
        place = start + share * (end - start)
        [lonlat] = crs.to_lonlat(place[None])
        [beside] = crs.from_lonlat(np.array([crs.geod.fwd(*lonlat, 340, 20)[:2]]))

        def metres_to(step, place=place, beside=beside):
            pair = np.array([place + step * (end - start), beside])
            return crs.geod.inv(*crs.to_lonlat(pair).ravel())[2]

        metres = minimize_scalar(metres_to, bracket=(-1e-6, 1e-6), tol=1e-10).fun
        line = LineString(ends)
        for metric, other in (
            ("distance", Point(beside)),
            ("hausdorff", shapely.MultiPoint([*ends, beside])),
        ):
            assert are_neighbours([line, other], metres + 0.01, srid, metric=metric)
            assert not are_neighbours([line, other], metres - 0.01, srid, metric=metric)


def test_only_a_tracks_own_vertices_count():
    ends, bent = LineString([(0, 60), (40, 60)]), shapely.MultiPoint([(0, 60), (40, 60)])
    assert are_neighbours([ends, bent], 0, metric="hausdorff")
    assert not are_neighbours([ends, ends.segmentize(20)], 1e6, metric="frechet")
    assert are_neighbours([ends, ends.segmentize(20)], 0.01, metric="hausdorff")


@pytest.mark.every_server
@pytest.mark.parametrize("metric", ["distance", "hausdorff"])
@pytest.mark.parametrize("srid", [4326, 3413])
def test_long_edges_in_blocks_and_range_queries(db, srid, metric):
    rng = np.random.default_rng(0)
    starts = rng.uniform([-170, 30], [170, 70], (120, 1, 2))
    lines = projected(shapely.linestrings(starts + np.array([(0, 0), (2, 0)])), srid)
    # The same lines with a vertex in the middle, which is hundreds of metres off the great circle.
    halved = shapely.segmentize(lines, 0.6 * shapely.length(lines))
    others = shapely.centroid(lines) if metric == "distance" else halved
    db.shapes([*lines, *others], srid)
    arguments = {"eps": "1 m", "min_points": 2, "metric": metric}
    assert assert_blocks_change_nothing(db, "100 kB", **arguments)["blocks"] > 2
    assert db.labels()[:120] == db.labels()[120:]
    assert None not in db.labels()
    assert_valid_and_covering(db)


def test_an_edge_that_leaves_the_ground_is_refused():
    goode = "+proj=igh +ellps=WGS84"
    across_a_gap = projected([LineString([(-60, 60), (0, 60)])], goode)
    with pytest.raises(SourceError, match="leaves the ground"):
        are_neighbours(across_a_gap, 1, goode)


@pytest.mark.parametrize(
    "invalid",
    [
        "POLYGON((0 0, 4 0, 4 4, 0 4, 0 0), (6 6, 9 6, 9 9, 6 9, 6 6))",
        "POLYGON((0 0, 20 0, 20 20, 0 20, 0 0),"
        " (1 1, 9 1, 9 9, 1 9, 1 1), (6 6, 15 6, 15 15, 6 15, 6 6))",
    ],
)
def test_a_predicate_meets_what_the_repair_of_a_polygon_holds(db, invalid):
    shapes = [shapely.from_wkt(invalid), box(7, 7, 8, 8)]
    assert arrays.gdbscan(shapes, predicate=shapely.intersects).labels.tolist() == PAIR
    db.shapes(shapes)
    for predicate in ("ST_Intersects", shapely.intersects):
        pgdense.gdbscan(db.url, "t", output="r", predicate=predicate, replace=True)
        assert db.labels() == PAIR


def test_edges_are_followed_alike_in_every_stretch_of_vertices():
    starts = np.random.default_rng(0).uniform([-170, -70], [170, 70], (12_000, 1, 2))
    lines = shapely.linestrings(starts + np.array([(0, 0), (1, 0), (2, 0)]))
    # Each is 11 cm north of its line's second edge.
    beside = shapely.points(starts[:, 0] + (1.4, 1e-6))
    groups = np.tile(np.arange(len(lines)), 2)
    assert are_neighbours([*lines, *beside], 0.13, group_by=groups)
    assert not arrays.dbscan(
        [*lines, *beside], eps="0.09 m", min_points=2, crs=4326, group_by=groups
    ).core.any()

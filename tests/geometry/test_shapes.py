"""Lines, polygons, tracks and feature vectors in tables, against PostGIS's own distances."""

import csv
import gzip
from itertools import product

import numpy as np
import pytest
import shapely
from pyproj import Transformer
from shapely import box

import pgdense
from pgdense import PgdenseError
from tests.support import oracle
from tests.support.checks import (
    assert_blocks_change_nothing,
    assert_valid_and_covering,
    every_style,
)
from tests.support.commands import run
from tests.support.scenes import random_shapes, random_tracks

BOW_TIE = "POLYGON((0 0, 10 10, 10 0, 0 10, 0 0))"
GEODESIC_HAUSDORFF = """(
    SELECT max(ST_Distance(vertex.geom::geography, other::geography))
    FROM (VALUES (a.geom, b.geom), (b.geom, a.geom)) AS pair(one, other),
        ST_DumpPoints(one::geometry) vertex
)"""


def matrix(db, distance, where="true"):
    count = db.value("SELECT count(*) FROM t")
    distances = np.where(np.eye(count), 0, np.inf)
    for a, b, value in db.rows(
        f"SELECT a.id, b.id, {distance} FROM t a, t b WHERE a.id < b.id AND {where}"
    ):
        distances[a - 1, b - 1] = distances[b - 1, a - 1] = value
    return distances


def assert_equals_scan(db, distances, limit, **arguments):
    labels, core = oracle.dbscan(distances <= limit, distances.round(7), 3)
    assert len(set(labels)) > 2
    assert [label or -1 for label in db.cluster(min_points=3, **arguments)] == labels
    assert db.column("SELECT role = 'core' FROM r ORDER BY id") == core


def test_distance_is_edge_to_edge(db):
    frame = box(0, 100, 100, 200).difference(box(20, 120, 80, 180))
    db.shapes([box(0, 0, 1000, 10), box(1005, 0, 1015, 10), frame, box(40, 140, 60, 160)])
    assert db.cluster(eps=10, min_points=2) == [1, 1, None, None]
    db.shapes([box(0, 0, 100, 100), box(40, 40, 60, 60), "LINESTRING(9 9, 9 12)", "POINT(200 0)"])
    assert db.cluster(eps=0, min_points=2) == [1, 1, 1, None]


@every_style
def test_an_invalid_polygon_does_not_stop_a_run(db, outline):
    db.shapes([BOW_TIE, box(5, 0, 15, 10), "POLYGON((1 5, 2 5, 1 5, 1 5))"])
    assert db.cluster(eps=1, min_points=2, outline=outline) == [1, 1, 1]
    db.run("UPDATE t SET geom = ST_MakeValid(geom)")
    assert_valid_and_covering(db)


def test_edges_of_geography_are_great_circles(db):
    db.shapes(["LINESTRING(-60 60, 60 60)", "POINT(0 73.9)", "POINT(0 60)"], 4326, "geography")
    assert db.cluster(eps="300 m", min_points=2) == [1, 1, None]
    assert_valid_and_covering(db)
    assert db.cluster(eps="230 m", min_points=2) == [None] * 3


@every_style
@pytest.mark.parametrize("kind", ["geometry", "geography"])
def test_a_polygon_across_the_antimeridian(db, kind, outline):
    db.shapes(["POLYGON((179.99 0, -179.99 0, -179.99 .01, 179.99 .01, 179.99 0))"], 4326, kind)
    db.dbscan(eps="1 m", min_points=1, outline=outline)
    true = db.value("SELECT ST_Area(geom::geography) FROM t")
    assert db.value("SELECT area_m2 FROM r_clusters") == pytest.approx(true, rel=0.01)
    assert db.value("SELECT ST_Covers(outline, ST_Point(179.995, 0.005, 4326)) FROM r_clusters")


def test_curves_and_surfaces_with_a_predicate_and_in_a_frame(db):
    db.shapes(["CURVEPOLYGON(CIRCULARSTRING(0 0, 2 0, 0 0))", "TIN(((1 0, 5 0, 5 1, 1 0)))"])
    found = pgdense.gdbscan(db.url, "t", output="r", predicate="ST_Intersects")
    assert db.labels() == [1, 1]
    assert found.to_geopandas("labels").area.tolist() == pytest.approx([np.pi, 2], rel=0.01)


def test_one_line_among_many_points_at_a_wide_eps(db):
    points = shapely.points(np.random.default_rng(0).uniform(0, 1000, (5000, 2)))
    db.shapes([*points, "LINESTRING(1200 0, 9000 0)", "POINT(9000 9000)"])
    found = db.dbscan(eps=300)
    assert db.labels() == [1] * 5001 + [None]
    assert found.candidate_pairs < 3 * len(points)


def test_a_line_and_its_reverse(db):
    db.shapes(["LINESTRING(0 0, 40 0, 100 0)", "LINESTRING(100 0, 40 0, 0 0)"])
    assert db.cluster(metric="hausdorff", eps=0, min_points=2) == [1, 1]
    assert db.cluster(metric="frechet", eps=99.999, min_points=2) == [None, None]
    assert db.cluster(metric="frechet", eps=100, min_points=2) == [1, 1]


def test_every_type_and_the_ones_that_are_skipped(db):
    db.run("CREATE TABLE t (id serial PRIMARY KEY, geom geometry)")
    for text in (
        "MULTIPOINT ZM (0 0 1 2, 50 50 1 2)",
        "CIRCULARSTRING(1 0, 2 1, 3 0)",
        "TIN Z (((4 0 0, 5 0 0, 5 1 0, 4 0 0)))",
        "GEOMETRYCOLLECTION M (POINT M EMPTY, GEOMETRYCOLLECTION M (LINESTRING M (6 0 1, 7 0 1)))",
        "POINT(8 0)",
        "POINT(2 1.9)",
        "POLYGON EMPTY",
        "LINESTRING(0 0, NaN 1)",
        None,
    ):
        db.run("INSERT INTO t (geom) VALUES (%s)", [text])
    found = db.dbscan(eps=1.001, min_points=2)
    assert db.labels() == [1] * 6 + [None] * 3
    assert found.skipped == {"NULL geometry": 1, "empty or non-finite geometry": 2}
    with pytest.raises(PgdenseError, match="3d is for points"):
        db.dbscan(eps=1, metric="3d")
    assert db.dbscan(eps=1, filter="id > 6", metric="frechet").counts["skipped"] == 3


@every_style
def test_mixed_shapes_equal_st_distance(db, outline):
    db.shapes(random_shapes(np.random.default_rng(1), 200, size=170))
    assert_equals_scan(db, matrix(db, "ST_Distance(a.geom, b.geom)"), 1.3, eps=1.3, outline=outline)
    assert_valid_and_covering(db)


def on_the_globe(shapes, centre, metres):
    local = f"+proj=aeqd +lon_0={centre[0]} +lat_0={centre[1]} +ellps=WGS84"
    to_degrees = Transformer.from_crs(local, 4326, always_xy=True).transform
    return shapely.transform(
        shapes, lambda x, y: to_degrees(x * metres, y * metres), interleaved=False
    )


@pytest.mark.parametrize(
    ("kind", "centre", "metres"),
    [
        *product(["geography"], [(10, 50), (180, -20), (0, 90), (90, 0)], [10, 2e4]),
        # An edge this short is as good as a great circle, except beside a pole.
        *product(["geometry"], [(10, 50), (180, -20), (90, 0)], [10]),
    ],
)
def test_shapes_on_the_spheroid_equal_geography(db, kind, centre, metres):
    shapes = shapely.transform(
        random_shapes(np.random.default_rng(2), 90, 110), lambda xy: xy - 55.3
    )
    db.shapes(on_the_globe(shapes, centre, metres), 4326, kind)
    distances = matrix(db, "ST_Distance(a.geom::geography, b.geom::geography)")
    assert_equals_scan(db, distances, 1.3 * metres, eps=f"{1.3 * metres} m")
    assert db.value("SELECT bool_and(ST_IsValid(outline) AND area_m2 > 0) FROM r_clusters")


@pytest.mark.parametrize("centre", [(10, 50), (180, -20), (0, 90)])
def test_track_metrics_on_the_spheroid(db, centre):
    tracks = random_tracks(np.random.default_rng(3), 24)
    lines = on_the_globe(
        [shapely.LineString(track[::2] if len(track) > 4 else track) for track in tracks],
        centre,
        5e4,
    )
    db.shapes(lines, 4326, "geography")
    assert_equals_scan(db, matrix(db, GEODESIC_HAUSDORFF), 7e4, eps="70 km", metric="hausdorff")
    vertices = [shapely.get_coordinates(line) for line in lines]
    distances = np.array(
        [[oracle.frechet(a, b, oracle.geodesic_distances) for b in vertices] for a in vertices]
    )
    assert_equals_scan(db, distances, 9e4, eps="90 km", metric="frechet")


def test_land_polygons_equal_postgis(db, real_data):
    csv.field_size_limit(10**8)
    with gzip.open(real_data("gshhg_land.csv.gz"), "rt") as lines:
        land = np.array([shapely.from_wkt(row["wkt"]) for row in csv.DictReader(lines)])
    aegean = shapely.intersects(shapely.envelope(land), box(22, 35, 27, 39))
    db.shapes(land[aegean & (shapely.get_num_coordinates(land) < 2000)], 4326)
    near = "a.geom && ST_Expand(b.geom, 0.3)"
    assert_equals_scan(db, matrix(db, "ST_Distance(a.geom, b.geom)", near), 0.1, eps="0.1 deg")
    geodesic = "ST_Distance(a.geom::geography, b.geom::geography)"
    assert_equals_scan(db, matrix(db, geodesic, near), 1e4, eps="10 km")


def test_ship_tracks_equal_postgis(db, real_data):
    with gzip.open(real_data("ais_us_coast.csv.gz"), "rt") as lines:
        positions = np.loadtxt(lines, delimiter=",", skiprows=1, usecols=(1, 4, 5))
    tracks = np.split(positions[:, 1:], np.flatnonzero(np.diff(positions[:, 0])) + 1)
    tracks = [t[::6] for t in tracks if len(t) > 12 and -91 < t[0, 0] < -89.5][:70]
    db.shapes(map(shapely.LineString, tracks), 4326, declared="LineString")
    planar = matrix(db, "ST_HausdorffDistance(a.geom, b.geom)")
    assert_equals_scan(db, planar, 0.08, eps="0.08 deg", metric="hausdorff")
    geodesic = matrix(db, GEODESIC_HAUSDORFF, "ST_HausdorffDistance(a.geom, b.geom) < 0.12")
    assert_equals_scan(db, geodesic, 8000, eps="8 km", metric="hausdorff")
    frechet = matrix(db, "ST_FrechetDistance(a.geom, b.geom)")
    assert_equals_scan(db, frechet, 0.1, eps="0.1 deg", metric="frechet")


@pytest.mark.parametrize("metric", ["distance", "hausdorff", "frechet"])
@pytest.mark.parametrize("copy", ["geom", "geom::geography", "ST_Transform(geom, 3857)"])
def test_blocks_keys_and_storage_change_nothing(db, metric, copy):
    rng = np.random.default_rng(4)
    lines = [shapely.LineString(t / 100 + [rng.integers(3), 60]) for t in random_tracks(rng, 150)]
    db.shapes([*lines, box(-40, 20, 40, 58).segmentize(0.1), None], 4326)
    arguments = {"metric": metric, "eps": "1500 m", "min_points": 3}
    expected = db.cluster(**arguments)
    assert len(set(expected)) > 3
    db.run(
        f"CREATE TABLE s AS SELECT id, to_char(id, '000') AS k, {copy} AS geom"
        " FROM t ORDER BY random()"
    )
    assert assert_blocks_change_nothing(db, "60 kB", "s", **arguments)["blocks"] > 5
    assert db.labels() == expected
    db.dbscan("s", key="k", **arguments)
    assert db.column("SELECT cluster_id FROM r ORDER BY k") == expected


@pytest.mark.every_server
@pytest.mark.parametrize("dimensions", [2, 5, 30])
def test_features(db, dimensions):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(6, dimensions))[rng.integers(0, 6, 200)] * 9 + rng.normal(
        size=(200, dimensions)
    )
    eps = 0.6 * dimensions**0.68
    rest = [row[1:] for row in vectors.tolist()]
    db.points(
        [None, *rng.uniform(0, 99, (199, 2)).tolist()],
        a=("numeric", vectors[:, 0].tolist()),
        v=("float8[]", rest),
    )
    assert_equals_scan(db, oracle.planar_distances(vectors), eps, eps=eps, features="a, v")
    assert db.value("SELECT space FROM r_run") == "features"
    db.run("CREATE VIEW placed AS SELECT * FROM t WHERE id > 1")
    assert_valid_and_covering(db, "placed")
    assert assert_blocks_change_nothing(db, "20 kB", eps=eps, features=["a", "v"])["blocks"] > 2


@pytest.mark.every_server
def test_features_with_no_geometry_and_missing_values(db):
    db.run(
        "CREATE TABLE t AS SELECT * FROM (VALUES (1, '{0,0,0,0}'::real[]), (2, '{0,0,0,1}'),"
        " (3, '{0,0,0,2}'), (4, NULL), (5, '{0,NULL,0,0}')) AS v(id, v)"
    )
    found = db.dbscan(features="v", metric="euclidean", eps=1, min_points=2)
    assert db.labels() == [1, 1, 1, None, None]
    assert found.skipped == {"NULL or non-finite feature": 2}
    assert db.rows("SELECT representative, centre, outline FROM r_clusters") == [(2, None, None)]
    assert db.dbscan(features="v", eps=1, filter="id = 4").counts["skipped"] == 1
    db.run("INSERT INTO t VALUES (6, '{1,2}')")
    for arguments, message in (
        ({}, "not all flat arrays of one length"),
        ({"eps": "1 m"}, "features have no unit"),
        ({"metric": "frechet"}, "for geometries"),
    ):
        with pytest.raises(PgdenseError, match=message):
            db.dbscan(**{"features": "v", "eps": 1} | arguments)


PARCELS = [
    box(0, 0, 1, 1),
    box(1, 0, 2, 1),
    box(2, 0.3, 3, 0.6),
    box(2.5, 0, 4, 1),
    box(9, 0, 10, 1),
]


@pytest.mark.every_server
@pytest.mark.parametrize(
    ("srid", "kind"), [(32633, "geometry"), (4326, "geometry"), (4326, "geography")]
)
def test_gdbscan(db, srid, kind):
    db.shapes(PARCELS, srid, kind)
    db.run("ALTER TABLE t ADD w float8 DEFAULT 0.5; UPDATE t SET w = 2 WHERE id = 5")

    def labels(predicate, **arguments):
        pgdense.gdbscan(db.url, "t", output="r", predicate=predicate, replace=True, **arguments)
        return db.labels()

    assert labels("ST_Intersects", min_weight=2) == [1, 1, 1, 1, None]
    assert labels("st_intersects", min_weight=1.5, weight="w", borders=False) == [
        None,
        1,
        1,
        None,
        2,
    ]
    if kind == "geometry":
        assert labels("ST_Touches", min_weight=2) == [1, 1, 1, None, None]
        assert labels(shapely.touches, min_weight=2) == [1, 1, 1, None, None]
    db.run(
        "CREATE FUNCTION same_size(a geometry, b geometry) RETURNS boolean"
        " LANGUAGE sql AS 'SELECT ST_Area(a) = ST_Area(b)'"
    )
    assert labels("same_size", eps=1 if srid == 32633 else "99 km") == [1, 1, 2, 3, 4]
    assert labels("same_size", eps=7 if srid == 32633 else "800 km") == [1, 1, 2, 3, 1]
    for name in ("ST_Distance", "true; DROP TABLE t", "a.b.c"):
        with pytest.raises(PgdenseError, match="not the name of a boolean function"):
            labels(name)


def test_sql_and_the_shell_agree_with_python(in_server):
    db = in_server
    db.shapes([*PARCELS, BOW_TIE.replace("10", "-10")])
    db.run("ALTER TABLE t ADD v int[]; UPDATE t SET v = ARRAY[id / 2, 0, 0, 0]")
    for name, arguments in (
        ("gdbscan", {"predicate": "ST_Touches", "min_weight": 2, "outline": "dissolve"}),
        ("dbscan", {"metric": "hausdorff", "eps": 2, "min_points": 2}),
        ("dbscan", {"features": "v", "eps": 0, "min_points": 2}),
    ):
        getattr(pgdense, name)(db.url, "t", output="python", replace=True, **arguments)
        assert db.contents("python")[1]
        named = ", ".join(f"{key} => {value!r}" for key, value in arguments.items())
        db.run(f"CALL pgdense.{name}('t', 'called', {named}, replace => true)")
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in arguments.items()]
        assert run(name, "t", "--output=shell", "--replace", *flags, PGDENSE_DB=db.url)[0] == 0
        assert db.contents("called") == db.contents("shell") == db.contents("python")


def test_copies_count_as_one_only_if_the_predicate_binds_them(db):
    db.shapes(["POINT Z(0 0 0)"] * 3000 + ["POINT Z(0 0 9)", "POINT Z(5 5 5)"], declared="PointZ")
    made = pgdense.gdbscan(db.url, "t", output="r", predicate="ST_3DIntersects", min_weight=2)
    assert db.labels() == [1] * 3000 + [None] * 2
    assert made.candidate_pairs < 10
    made = pgdense.gdbscan(
        db.url, "t", output="s", predicate="ST_Touches", min_weight=2, filter="id < 9"
    )
    assert made.counts["clusters"] == 0

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from pyproj import Geod

from benchmarks.data import city
from pgdense import ParameterError
from pgdense.geometry.outlines.of_shapes import ShapeMembers
from pgdense.geometry.outlines.tracing import Tracer
from tests.support.checks import assert_valid_and_covering, every_style


@every_style
@pytest.mark.parametrize(
    "points",
    [
        [(5e5, 5)] * 3,
        [5e5, 5e5 + 1, 5e5 + 2],
        [(5e5, 0), (5e5, 1)],
        [(5e5 + 0.1 * k, 6e6 + 0.3 * k) for k in range(9)],
    ],
)
def test_coincident_or_collinear_members(db, outline, points):
    db.points(points)
    for eps in (0, 2):
        db.dbscan(eps=eps, min_points=1, outline=outline)
        assert_valid_and_covering(db)
    declared = "SELECT type, srid FROM geometry_columns WHERE f_geometry_column = 'outline'"
    assert db.rows(f"{declared} AND f_table_schema = current_schema()") == [("MULTIPOLYGON", 32633)]


@every_style
@pytest.mark.parametrize("last", ["POINT(0.001 51.501)", "LINESTRING(0.001 51.501, -0 51.5)"])
def test_a_negative_zero(db, outline, last):
    db.shapes(["POINT(-0 51.5)", "POINT(0 51.5)", "POINT(0.001 51.5)", last], 4326)
    assert db.cluster(eps="200 m", min_points=2, outline=outline) == [1] * 4
    assert_valid_and_covering(db)


@pytest.mark.parametrize(
    ("start", "end", "spread"),
    [((5, 52), (-70, 37), 1), ((140, 35), (-120, 37), 1), ((0, 0), (0, 0), 85)],
)
def test_many_long_arcs_have_a_simple_outline_that_covers_them(db, start, end, spread):
    ends = np.random.default_rng(0).uniform(-spread, spread, (150, 2, 2)) * [2, 1] + [start, end]
    db.shapes(shapely.linestrings(ends), 4326, "geography")
    db.dbscan(eps="500 km", min_points=1)
    assert db.rows("SELECT ST_IsValid(outline), ST_NRings(outline) < 3 FROM r_clusters") == [
        (True, True)
    ]
    outline = shapely.from_wkb(db.value("SELECT ST_AsBinary(outline) FROM r_clusters"))
    along = db.column("SELECT ST_AsBinary(ST_Segmentize(geom, 3e4)) FROM t")
    assert shapely.intersects_xy(outline, shapely.get_coordinates(shapely.from_wkb(along))).all()


@pytest.mark.parametrize("ends", [[(5, 52), (-70, 37)], [(140, 35), (-120, 37)]])
def test_only_the_arcs_near_an_outline_are_traced_finely(db, monkeypatch, ends):
    lines = shapely.linestrings(np.random.default_rng(0).normal(ends, 1, (2000, 2, 2)))
    db.shapes(lines, 4326, "geography")
    traced, trace = [], Tracer.trace

    def counting(*arguments):
        shapes = trace(*arguments)
        traced.append(len(shapes.vertices))
        return shapes

    monkeypatch.setattr(Tracer, "trace", counting)
    assert db.dbscan(eps="10 km", memory="32 MB").counts["clusters"] == 1
    assert 0 < sum(traced) < 60 * len(lines)
    contents = db.contents()
    monkeypatch.setattr(ShapeMembers, "_near_the_hull", lambda _, rows, *__: rows >= 0)
    db.dbscan(eps="10 km")
    assert db.contents() == contents


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1, max_size=30))
def test_rounding_never_leaves_a_member_out(db, steps):
    db.points(np.array(steps) * 0.1 + [0.7, 1.3])
    db.dbscan(eps=0.35, min_points=1)
    assert_valid_and_covering(db)


def test_summaries_equal_postgis(db):
    db.points(city(5000) + np.array([450_000, 0]))  # where the plane's areas are true
    db.dbscan(eps=600, min_points=6)
    disagreements = db.rows(
        """
        WITH members AS (
            SELECT cluster_id, count(*), ST_Collect(geom) AS geom
            FROM t JOIN r USING (id) GROUP BY 1
        )
        SELECT cluster_id FROM r_clusters c JOIN members m USING (cluster_id)
        WHERE size <> count OR ST_Distance(centre, ST_Centroid(geom)) > 1e-6
           OR NOT ST_Equals(outline, ST_ConvexHull(geom)) OR abs(area_m2 - ST_Area(outline)) > 1e-6
           OR representative <> (SELECT id FROM t JOIN r USING (id) WHERE cluster_id = c.cluster_id
                                 ORDER BY geom <-> centre, id LIMIT 1)
        """
    )
    assert disagreements == []
    sizes = db.column("SELECT size FROM r_clusters ORDER BY cluster_id")
    assert len(sizes) > 20
    assert sizes == sorted(sizes, reverse=True)


def test_styles_follow_a_bend_more_and_more_closely(db):
    angles = np.linspace(0, 1.5 * np.pi, 200)
    arc = np.column_stack([np.cos(angles), np.sin(angles)])
    db.points(np.vstack([100 * arc, 95 * arc]))
    areas = {}
    for outline in ("convex", "concave", "dissolve", "none"):
        db.dbscan(eps=6, min_points=3, outline=outline)
        areas[outline] = db.value("SELECT area_m2 FROM r_clusters")
    assert areas["convex"] > 4 * max(areas["concave"], areas["dissolve"])
    assert db.rows("SELECT outline, area_m2 FROM r_clusters") == [(None, None)]


def disc(centre, metres, count=150):
    rng = np.random.default_rng(0)
    around = rng.uniform(0, 360, count), metres * np.sqrt(rng.uniform(0, 1, count))
    return np.column_stack(Geod(ellps="WGS84").fwd(*np.tile(centre, (count, 1)).T, *around)[:2])


@every_style
@pytest.mark.parametrize("kind", ["geometry", "geography"])
@pytest.mark.parametrize("centre", [(10, 60), (180, -17), (0, 90), (40, -89.999)])
@pytest.mark.parametrize("metres", [300, 5e5])
def test_anywhere_on_the_globe(db, outline, kind, centre, metres):
    db.points(disc(centre, metres), 4326, kind)
    db.dbscan(eps=f"{metres / 2} m", min_points=3, outline=outline)
    assert_valid_and_covering(db)
    [(area, off_centre)] = db.rows(
        "SELECT area_m2, ST_Distance(centre::geography, ST_Point(%s, %s, 4326)) FROM r_clusters",
        centre,
    )
    assert 0.5 < area / (np.pi * metres**2) < 1.6
    assert off_centre < metres / 5
    if kind == "geography":
        assert db.value(
            "SELECT bool_and(ST_Intersects(outline::geography, geom)) FROM t, r_clusters"
        )


@pytest.mark.parametrize(
    ("srid", "centre", "eps"),
    [
        (3857, (20, 65), "3 km"),
        (3857, (20, 65), 7000),
        (3857, (180, 60), "3 km"),
        (3031, (0, -90), "3 km"),
    ],
)
def test_areas_are_true_in_a_distorting_projection(db, srid, centre, eps):
    db.points(disc(centre, 5000), 4326)
    db.run(f"CREATE TABLE s AS SELECT id, ST_Transform(geom, {srid}) AS geom FROM t")
    db.dbscan("s", eps=eps, min_points=3)
    assert_valid_and_covering(db, "s")
    local = f"+proj=laea +lon_0={centre[0]} +lat_0={centre[1]} +ellps=WGS84"
    true = db.value(
        "SELECT ST_Area(ST_ConvexHull(ST_Collect(ST_Transform(geom, %s)))) FROM t", [local]
    )
    assert db.column("SELECT area_m2 FROM r_clusters") == [pytest.approx(true, rel=0.03)]


@pytest.mark.parametrize("centre", [(0, 10), (180, 10)])
def test_longitudes_from_0_to_360(db, centre):
    db.points(disc(centre, 5000) % 360, 4326)
    db.dbscan(eps="3 km", min_points=3)
    assert_valid_and_covering(db)
    assert db.value("SELECT ST_Area(outline) FROM r_clusters") < 0.01


def test_a_cluster_round_the_whole_earth(db):
    db.points([(x, y) for x in range(-180, 180, 5) for y in (-3, 3)], 4326)
    db.dbscan(eps="700 km", min_points=3)
    assert_valid_and_covering(db)
    assert db.value("SELECT area_m2 FROM r_clusters") == pytest.approx(2.62e13, rel=0.02)


def test_the_concave_outline_of_a_line_along_a_parallel_is_thin(db):
    db.shapes(["LINESTRING(-109 41, -102 41)"], 4326)
    db.dbscan(eps="100 m", min_points=1, outline="concave")
    assert_valid_and_covering(db)
    assert db.value("SELECT area_m2 FROM r_clusters") < 5e6


@pytest.mark.parametrize("style", ["concave", "dissolve"])
def test_the_length_of_edges_counts_towards_the_budget_of_an_outline(db, style):
    db.shapes([f"LINESTRING(5 {52 + n / 1000}, -70 37)" for n in range(600)], 4326)
    with pytest.raises(ParameterError, match=f"a {style} outline needs"):
        db.dbscan(eps="10 km", outline=style, memory="32 MB")


@pytest.mark.parametrize(("srid", "kind"), [(32633, "geometry"), (4326, "geography")])
def test_dissolved_points_are_postgis_buffers_with_fewer_vertices(db, srid, kind):
    db.points(city(3000) / 10 + np.array([490_000, 5_000_000]))
    db.run(f"CREATE TABLE s AS SELECT id, ST_Transform(geom, {srid})::{kind} AS geom FROM t")
    db.dbscan("s", eps="100 m", min_points=3, outline="dissolve")
    assert_valid_and_covering(db, "s")
    ours, theirs, differences, areas = np.array(
        db.rows(
            """
            SELECT ST_NPoints(outline), ST_NPoints(discs),
                   ST_Area(ST_SymDifference(ST_Transform(outline, 32633), discs)) / area_m2,
                   ST_Area(discs) / area_m2
            FROM r_clusters JOIN (
                SELECT cluster_id, ST_Union(ST_Buffer(geom, 50, 4)) AS discs
                FROM t JOIN r USING (id) GROUP BY 1
            ) AS peer USING (cluster_id)
            """
        )
    ).T
    assert len(ours) > 20
    assert ours.sum() < theirs.sum()
    assert differences.max() < 0.03
    assert areas == pytest.approx(1, rel=0.01)


@pytest.mark.parametrize("outline", ["concave", "dissolve"])
@pytest.mark.parametrize("of_points", [True, False])
def test_an_outline_does_not_depend_on_those_drawn_with_it(db, monkeypatch, outline, of_points):
    centres = [(10, 60), (180, -17), (0, 90), (-70, 0), (179.99, 5)]
    places = np.vstack([disc(centre, 1000, 40) for centre in centres])
    if of_points:
        db.points(places, 4326)
    else:
        db.shapes(shapely.linestrings(np.stack([places, places * (1 - 1e-6)], axis=1)), 4326)
    arguments = {"eps": "300 m", "min_points": 2, "outline": outline}
    db.dbscan(**arguments)
    assert_valid_and_covering(db)
    together = db.contents()
    monkeypatch.setattr("pgdense.run.room._LARGEST_BATCH", 1)
    db.dbscan(**arguments)
    assert db.contents() == together


@pytest.mark.parametrize(("last", "area"), [("100 0, 0 0", 10_000), ("100 0", 7500)])
def test_a_member_closes_a_bay(db, last, area):
    db.shapes([f"LINESTRING(0 0, 0 100, 100 100, {last})", "LINESTRING(50 50, 50 100)"])
    db.dbscan(eps=40, min_points=1, outline="concave")
    assert db.value("SELECT ST_Area(outline) FROM r_clusters") == pytest.approx(area)


def test_a_dense_cluster_is_dissolved_in_less_memory_than_a_sparse_one(db):
    rng = np.random.default_rng(0)
    db.points(rng.uniform(0, 1000, (10_000, 2)))
    arguments = {"min_points": 1, "outline": "dissolve", "memory": "32 MB"}
    assert db.dbscan(eps=200, **arguments).counts["clusters"] == 1
    with pytest.raises(ParameterError, match="a dissolve outline needs"):
        db.dbscan(eps=20, **arguments)

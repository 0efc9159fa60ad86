"""The distance rules, on small inputs where a planar or spherical shortcut is wrong."""

import gzip

import numpy as np
import pytest
import shapely
from pyproj import Geod

import pgdense
from benchmarks.data import city
from pgdense import ParameterError, SourceError, arrays
from pgdense.spec.units import parse_distance
from tests.support import oracle
from tests.support.checks import assert_blocks_change_nothing

both_kinds = pytest.mark.parametrize("kind", ["geometry", "geography"])
NOISE, PAIR = [None, None], [1, 1]


@both_kinds
def test_a_degree_of_longitude_shrinks_northwards(db, kind):
    db.points([(0, 60), (0.001, 60), (0, 0), (0.001, 0)], 4326, kind)
    assert db.cluster(eps="80 m", min_points=2) == PAIR + NOISE
    assert db.rows("SELECT space, unit FROM r_run") == [("spheroid", "metre")]


def test_a_bare_number_is_metres_for_geography_and_unclear_for_degrees(db):
    db.points([(0, 60), (0.001, 60)], 4326)
    with pytest.raises(ParameterError, match=r"'80 m'.*'80 deg'"):
        db.dbscan(eps=80)
    assert db.cluster(eps="0.001 deg", min_points=2) == PAIR
    assert db.cluster(eps="0.0009°", min_points=2) == NOISE
    db.points([(0, 60), (0.001, 60)], 4326, "geography")
    assert db.cluster(eps=56, min_points=2) == PAIR
    assert db.cluster(eps=55, min_points=2) == NOISE


@pytest.mark.parametrize(
    ("eps", "expected"), [("400 m", NOISE), ("0.4 km", NOISE), ("1312 ft", NOISE), ("500 m", PAIR)]
)
def test_units(db, eps, expected):
    db.points([(0, 0), (0.003, 0.003)], 4326)
    assert db.cluster(eps=eps, min_points=2) == expected


@pytest.mark.parametrize(
    ("length", "metres"),
    {
        "5 dm": 0.5,
        "5 decimetres": 0.5,
        "7 mm": 0.007,
        "7 cm": 0.07,
        "10000 in": 254,
        "10000 ft": 3048,
        "10000 yd": 9144,
        "1000 mi": 1609344,
        "625 fath": 1143,
        "625 ch": 12573,
        "62500 links": 12573,
        "1 nmi": 1852,
        "3937 us-in": 100,
        "3937 us-ft": 1200,
        "3937 us-yd": 3600,
        "3937 us-ch": 79200,
        "3937 US survey miles": 6336000,
    }.items(),
)
def test_a_unit_is_what_its_definition_says(length, metres):
    assert parse_distance("eps", length).in_unit_of(1.0) == metres


def test_decimetres(db):
    db.points([5e5, 5e5 + 0.3, 5e5 + 0.9])
    assert db.cluster(eps="5 dm", min_points=2) == [1, 1, None]


def stored_in(db, srid, places):
    """Table t, whose column declares neither a type nor an SRID."""
    db.points(places, 4326, table="lonlat")
    db.run(
        "DROP TABLE IF EXISTS t;"
        f" CREATE TABLE t AS SELECT id, ST_Transform(geom, {srid}) AS geom FROM lonlat"
    )


@pytest.mark.parametrize(
    ("srid", "start", "azimuth", "metres", "space"),
    [
        (3857, (32.5, 0.3), 0, 99.5, "spheroid"),
        (5070, (-96, 38), 0, 99.5, "spheroid"),
        (5070, (-96, 38), 90, 100.5, "spheroid"),
        (32633, (17.9, 0.3), 0, 99.5, "plane"),
        (27700, (-6, 57), 0, 100.5, "plane"),
    ],
)
def test_the_plane_serves_only_within_a_thousandth(db, srid, start, azimuth, metres, space):
    stored_in(db, srid, [start, Geod(ellps="WGS84").fwd(*start, azimuth, metres)[:2]])
    assert db.cluster(eps="100 m", min_points=2) == (PAIR if metres < 100 else NOISE)
    assert db.value("SELECT space FROM r_run") == space


def test_a_stored_result_keeps_its_plane(db):
    db.points([(5e5, 0), (5e5, 99.9)])
    db.dbscan(eps="100 m", min_points=2)
    pgdense.optics(db.url, "t", output="o", eps="100 m", min_points=2)
    # There the plane is 0.5% out of scale, and these are 99.7 m apart on the ground.
    db.run(
        "INSERT INTO t VALUES (3, ST_Point(1.14e6, 0, 32633)), (4, ST_Point(1.14e6, 100.2, 32633)),"
        " (5, ST_Point(1.14e6, -1, 32633))"
    )
    for result in ("r", "o"):
        assert pgdense.refresh(db.url, result).space == "plane"
        assert db.labels(result) == [1, 1, 2, None, 2]
    assert pgdense.recut(db.url, "o", eps="100.1 m").space == "plane"
    assert db.labels("o")[3] is None
    assert pgdense.assign(db.url, "r", "t").space == "plane"
    assert db.labels("r_assigned") == [1, 1, 2, None, 2]
    assert db.cluster(eps="100 m", min_points=2) == [2, 2, 1, 1, 1]


def test_an_area_is_on_the_ground_where_the_plane_is_a_little_out(db):
    db.points([(0, 0), (100, 0), (0, 100)])
    db.dbscan(eps=200, min_points=1)
    true = "ST_Area(ST_Transform(outline, 4326)::geography)"
    assert db.value(f"SELECT area_m2 / {true} FROM r_clusters") == pytest.approx(1, abs=1e-5)


def test_geocentric_points_have_three_axes(db):
    stored_in(db, 4978, [(20, 34, 0), (20, -34, 0), (20, 34.000001, 0)])
    assert db.cluster(eps="1 m", min_points=2) == [1, None, 1]
    pgdense.assign(db.url, "r", "t", output="a")
    assert db.labels("a") == [1, None, 1]
    places = db.rows("SELECT ST_X(geom), ST_Y(geom), ST_Z(geom) FROM t ORDER BY id")
    for items in (places, shapely.points(places)):
        assert arrays.dbscan(items, eps="1 m", min_points=2, crs=4978).labels.tolist() == [1, -1, 1]
    db.run("UPDATE t SET geom = ST_MakeLine(geom, geom)")
    with pytest.raises(SourceError, match="geocentric"):
        db.dbscan(eps="1 m")


@pytest.mark.every_server
@both_kinds
def test_the_moon(db, kind):
    db.points([(0.02, 0)], 104903, kind, table="new")  # 606 m from the first
    spread = np.random.default_rng(0).uniform(1, 2.2, (1000, 2))
    db.points([(0, 0), (-0.02, 0), *spread.tolist()], 104903, kind)
    assert assert_blocks_change_nothing(db, "50 kB", eps="1 km", min_points=2)["blocks"] > 3
    pgdense.assign(db.url, "r", "new", output="a")
    assert db.labels("a") == db.labels()[:1] != [None]


def test_a_projection_that_proj_cannot_invert(db):
    db.points([0, 1, 9], 22700)
    assert db.cluster(eps=1, min_points=2) == [1, 1, None]
    assert db.value("SELECT area_m2 FROM r_clusters") is None
    with pytest.raises(ParameterError, match="bare number"):
        db.dbscan(eps="1 m")


@pytest.mark.parametrize("make", [np.array, shapely.points])
def test_heights_in_arrays(make):
    def labels(places, **arguments):
        found = arrays.dbscan(make(places), eps="10 m", min_points=2, crs=4326, **arguments)
        return found.labels.tolist()

    places = [(10, 50, 0), (10, 50, 9), (10, 50, 30)]
    assert labels(places) == [1, 1, 1]
    assert labels(places, metric="3d") == [1, 1, -1]
    with pytest.raises(SourceError, match="3d needs"):
        labels([(10, 50)], metric="3d")


def test_a_projection_in_feet(db):
    db.points([(1000000, 200000), (1000300, 200000)], 2263)
    assert db.cluster(eps="100 m", min_points=2) == PAIR
    assert db.rows("SELECT space, unit FROM r_run") == [("plane", "metre")]
    assert db.cluster(eps="300 us-ft", min_points=2) == PAIR
    assert db.cluster(eps=100, min_points=2) == NOISE
    assert db.value("SELECT unit FROM r_run") == "US survey foot"


def test_web_mercator_is_measured_on_the_spheroid(db):
    db.points([(0, 60), (0.001, 60)], 4326)
    db.run("CREATE VIEW mercator AS SELECT id, ST_Transform(geom, 3857) AS geom FROM t")
    assert db.cluster("mercator", eps="80 m", min_points=2) == PAIR
    assert db.value("SELECT space FROM r_run") == "spheroid"
    assert db.cluster("mercator", eps=80, min_points=2) == NOISE


def test_angles_in_grads(db):
    db.points([(0, 0), (0.001, 0)], 4807)  # 100.19 m on Clarke's ellipsoid
    assert db.cluster(eps="100.2 m", min_points=2) == PAIR
    assert db.cluster(eps="100.1 m", min_points=2) == NOISE


@both_kinds
def test_the_earth_is_not_a_sphere(db, kind):
    db.points([(0, 0), (0, 0.009)], 4326, kind)
    assert db.cluster(eps="1 km", min_points=2) == PAIR


@both_kinds
def test_the_antimeridian_and_the_pole_are_ordinary_places(db, kind):
    db.points([(179.9996, 0), (-179.9996, 0), (0, 89.9996), (180, 89.9996)], 4326, kind)
    assert db.cluster(eps="100 m", min_points=2) == [1, 1, 2, 2]
    seam, pole = db.rows(
        "SELECT abs(ST_X(centre)), ST_Y(centre), ST_Area(outline), area_m2 FROM r_clusters"
        " ORDER BY cluster_id"
    )
    assert seam[:2] == pytest.approx((180, 0))
    assert seam[2] < 1e-6
    assert pole[1] == pytest.approx(90)
    assert 0 < seam[3] < 1000
    assert 0 < pole[3] < 1000


def test_large_coordinates_keep_their_digits(db):
    db.points([(500000, 6000000 + y) for y in (0, 0.1, 0.3)])
    assert db.cluster(eps=0.15, min_points=2) == [1, 1, None]


def test_srid_0_takes_only_bare_numbers(db):
    db.points([0, 1], 0)
    assert db.cluster(eps=1, min_points=2) == PAIR
    assert db.value("SELECT area_m2 FROM r_clusters") is None
    with pytest.raises(ParameterError, match="SRID 0"):
        db.dbscan(eps="1 m")


@pytest.mark.parametrize(("srid", "x", "y"), [(32633, 5e5, 6e6), (4326, 10, 50), (3857, 0, 9e6)])
def test_heights(db, srid, x, y):
    db.points([(x, y, 0), (x, y, 9), (x, y, 30)], srid)
    assert db.cluster(eps="10 m", min_points=2) == [1, 1, 1]
    assert db.cluster(eps="10 m", min_points=2, metric="3D") == [1, 1, None]
    assert db.value("SELECT ST_Z(centre) FROM r_clusters") == 4.5


def assert_equals_postgis(db, predicate, distance, min_points, **arguments):
    """Hold a run to the definition, with PostGIS saying who is near whom."""
    count = db.value("SELECT count(*) FROM t")
    pairs = np.array(
        db.rows(f"SELECT a.id - 1, b.id - 1, {distance} FROM t a JOIN t b ON {predicate}")
    )
    near, distances = np.zeros((count, count), bool), np.zeros((count, count))
    at = tuple(pairs[:, :2].astype(int).T)
    near[at], distances[at] = True, pairs[:, 2]
    labels, core = oracle.dbscan(near, distances, min_points)
    assert len(set(labels)) > 3
    assert [label or -1 for label in db.cluster(min_points=min_points, **arguments)] == labels
    assert db.column("SELECT role = 'core' FROM r ORDER BY id") == core


def test_pairs_at_eps_are_decided_as_st_dwithin_does(db):
    db.points(np.random.default_rng(0).integers(0, 250, (1500, 2)) * 0.1 + [0.3, 7])
    assert_equals_postgis(
        db, "ST_DWithin(a.geom, b.geom, 0.5)", "ST_Distance(a.geom, b.geom)", 3, eps=0.5
    )


def test_3d_equals_st_3ddwithin(db):
    db.points(np.random.default_rng(0).integers(0, 40, (1000, 3)).astype(float))
    within, distance = "ST_3DDWithin(a.geom, b.geom, 3)", "ST_3DDistance(a.geom, b.geom)"
    assert_equals_postgis(db, within, distance, 4, eps=3, metric="3d")


@pytest.mark.parametrize("memory", ["2 GB", "50 kB"])
def test_the_globe_equals_geography_st_dwithin(db, memory):
    rng = np.random.default_rng(0)
    latitudes = np.degrees(np.arcsin(rng.uniform(-1, 1, 2000)))
    db.points(np.column_stack([rng.uniform(-180, 180, 2000), latitudes]), 4326, "geography")
    within, distance = "ST_DWithin(a.geom, b.geom, 4e5)", "ST_Distance(a.geom, b.geom)"
    assert_equals_postgis(db, within, distance, 4, eps="400 km", memory=memory)


def test_earthquakes_equal_geography_st_dwithin(db, real_data):
    with gzip.open(real_data("earthquakes.csv.gz"), "rt") as lines:
        db.points(np.loadtxt(lines, delimiter=",", skiprows=1, usecols=(2, 3)), 4326, "geography")
    db.dbscan(eps="50 km", min_points=10)
    db.run(
        "CREATE TABLE pairs AS SELECT a.id AS a, b.id AS b, ST_Distance(a.geom, b.geom) AS metres"
        " FROM t a JOIN t b ON ST_DWithin(a.geom, b.geom, 50000)"
    )
    cores = db.column("SELECT a FROM pairs GROUP BY a HAVING count(*) >= 10 ORDER BY a")
    assert db.column("SELECT id FROM r WHERE role = 'core' ORDER BY id") == cores
    labels = np.array([-1] + [label or -1 for label in db.labels()])
    a, b = np.array(db.rows("SELECT a, b FROM pairs ORDER BY a, metres, b")).T
    a, b = a[np.isin(b, cores)], b[np.isin(b, cores)]
    roots, linked = np.arange(len(labels)), np.isin(a, cores)
    while (roots[a[linked]] != roots[b[linked]]).any():
        np.minimum.at(roots, a[linked], roots[b[linked]])
    reached, nearest = np.unique(a, return_index=True)
    expected = np.full(len(labels), -1)
    expected[reached] = roots[b[nearest]]
    oracle.assert_same_cores_and_noise(labels, labels > 0, expected)


def test_equals_st_clusterdbscan(db):
    db.points(city(40_000))
    labels = [label or -1 for label in db.cluster(eps=200, min_points=10)]
    peer = db.column(
        "SELECT coalesce(ST_ClusterDBSCAN(geom, 200, 10) OVER (), -1) FROM t ORDER BY id"
    )
    core = db.column("SELECT role = 'core' FROM r ORDER BY id")
    oracle.assert_same_cores_and_noise(labels, core, peer)

"""The distance rules, on small inputs where a planar or spherical shortcut is wrong."""

import gzip

import numpy as np
import pytest

from benchmarks.data import city
from pgdense import ParameterError
from tests import oracle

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

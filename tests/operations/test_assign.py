"""New rows are labelled against a stored result."""

import numpy as np
import pytest
import shapely

import pgdense
from benchmarks.data import city
from pgdense import PgdenseError
from pgdense.postgres.reading import probes
from tests.support import oracle
from tests.support.commands import run
from tests.support.runs import ARGUMENTS, TRIO, call, load_events

FITS = [
    ("dbscan", {"eps": "2 km"}),
    ("dbscan", {"eps": "2 km", "borders": False}),
    ("dbscan", {"eps": "2 km", "min_cluster_size": 12, "key": "k"}),
    ("dbscan", {"eps": 9, "features": "accuracy, id"}),
    ("st_dbscan", ARGUMENTS["st_dbscan"]),
    *((name, ARGUMENTS[name] | {"min_membership": least}) for name in TRIO for least in (0, 0.5)),
]


@pytest.fixture(params=["probes", "scan"])
def either_way(request, monkeypatch):
    """Small tables are simply read, unless probes are made to look cheap."""
    monkeypatch.setattr(probes, "_ROWS_READ_FOR_A_PROBE", 0 if request.param == "probes" else 10**9)


def text_of(db, table):
    return db.column(f"SELECT t::text FROM {table} t ORDER BY 1")


@pytest.mark.every_server
@pytest.mark.parametrize(("name", "arguments"), FITS)
def test_fitted_rows_get_their_own_labels(db, either_way, name, arguments):
    load_events(db)
    made = call(db, name, group_by="g", weight="w", **arguments)
    assigned = pgdense.assign(db.url, "r", "t", key=arguments.get("key"))
    labels = f"(SELECT {arguments.get('key', 'id')}, cluster_id, role FROM {{}})"
    assert text_of(db, labels.format("r_assigned")) == text_of(db, labels.format("r"))
    assert assigned.counts | {"blocks": 1} == made.counts
    assert made.counts["clusters"] > 1
    if name.startswith("fuzzy") and not arguments["min_membership"]:
        assert text_of(db, "r_assigned") == text_of(db, "r")
        assert text_of(db, "r_assigned_memberships") == text_of(db, "r_memberships")


@pytest.mark.parametrize(
    ("srid", "kind"), [(32633, "geometry"), (4326, "geometry"), (4326, "geography")]
)
def test_a_new_row_joins_its_nearest_core(db, either_way, srid, kind):
    rng = np.random.default_rng(0)
    points = city(600) / 10
    points = np.vstack([points, points[:150] + rng.normal(0, 200, (150, 2))])
    if srid == 4326:
        points = points / 1e5 + [179.95, 60]
        points[:, 0] = (points[:, 0] + 180) % 360 - 180
    distances = (oracle.geodesic_distances if srid == 4326 else oracle.planar_distances)(points)
    db.points(points, srid, kind)
    db.run("SET enable_seqscan = off")
    db.dbscan(eps=250 if srid != 4326 else "250 m", min_points=4, filter="id <= 600")
    labels, is_core = map(
        np.array, zip(*db.rows("SELECT cluster_id, role = 'core' FROM r ORDER BY id"), strict=True)
    )
    pgdense.assign(db.connection, "r", "t", filter="id > 600", output="new")
    expected = []
    for row in distances[600:, :600]:
        nearest = np.where(is_core, row, np.inf).argmin()
        role = "core" if (row <= 250).sum() + 1 >= 4 else "border"
        expected.append((labels[nearest], role) if row[nearest] <= 250 else (None, "noise"))
    assert db.rows("SELECT cluster_id, role FROM new ORDER BY id") == expected
    assert len({role for _, role in expected}) == 3


def test_fuzzy_memberships_of_new_rows(in_server):
    db = in_server
    db.points([0, 1, 2, 5.5, 6.5])
    call(db, "fuzzy_border_dbscan", eps_low=1, eps_high=3, min_points=2)
    db.points([3.5, 0.5, 20, None], table="new")
    db.run("CALL pgdense.assign('r', 'new', output => 'a')")
    assert db.rows("TABLE a_memberships ORDER BY 1, 2") == [
        (1, 1, "border", 0.25),
        (1, 2, "border", 0.5),
        (2, 1, "core", 1),
    ]
    assert "Skipped 1 row: NULL geometry" in run("assign", "r", "new", "--db", db.url)[1]
    assert db.labels("a") == db.labels("r_assigned") == [2, 1, None, None]


def test_shapes_and_another_reference_system(db, either_way):
    corners = city(300) + np.array([450_000, 5_000_000])
    db.shapes(shapely.box(*corners.T, *(corners + 900).T))
    db.dbscan(eps=500, min_points=1)
    db.run("CREATE VIEW new AS SELECT id, ST_Transform(ST_Centroid(geom), 4326) AS spot FROM t")
    pgdense.assign(db.url, "r", "new")
    assert db.labels("r_assigned") == db.labels()


def test_a_few_rows_are_probed_through_the_index(db, statements):
    db.points(city(20_000))
    db.dbscan(eps=300)
    assigned = pgdense.assign(db.url, "r", "t", filter="id <= 20")
    assert db.labels("r_assigned") == db.labels()[:20]
    assert any("LATERAL" in each and "ST_DWithin" in each for each in statements)
    assert assigned.candidate_pairs < 5000


def test_refusals(db):
    load_events(db, 50)
    for name, arguments in (("vdbscan", {}), ("st_dbscan", ARGUMENTS["st_dbscan"] | {"delta": 1})):
        call(db, name, **arguments)
        with pytest.raises(PgdenseError, match="cannot be assigned"):
            pgdense.assign(db.url, "r", "t")
    db.dbscan(eps="1 km", group_by="g")
    before = db.contents()
    db.points([0], 0, table="bare", g=("text", ["a"]))
    db.points([0], 4326, table="ungrouped")
    for source, output, message in (
        ("bare", None, "SRID"),
        ("ungrouped", None, "no column g"),
        ("t", "r", "overwrite"),
    ):
        with pytest.raises(PgdenseError, match=message):
            pgdense.assign(db.url, "r", source, output=output, replace=True)
    assert db.contents() == before


@pytest.mark.every_server
def test_stray_new_rows_spoil_nothing(db):
    db.points([(500_000, 5e6)] * 2, g=("int", [1, 1]))
    db.dbscan(eps="9 m", min_points=2, group_by="g")
    db.run(
        "CREATE TABLE new AS SELECT id, '1' AS g, ST_Transform(geom, 4326) AS geom FROM t"
        " WHERE id = 1 UNION ALL VALUES (2, '1', ST_Point(0, 0, 4326)), (3, '1', 'POINT EMPTY')"
    )
    pgdense.assign(db.url, "r", "new")
    assert db.column("SELECT role FROM r_assigned ORDER BY id") == ["core", "noise", "skipped"]


@pytest.mark.every_server
def test_the_fitted_rows_are_those_that_passed_the_filter_then(db):
    db.points([0, 1], fresh=("bool", [True, True]), g=("varchar(2)", ["US", "US"]))
    db.dbscan(eps=1, min_points=2, filter="fresh", group_by="g")
    db.run("UPDATE t SET fresh = false")
    db.points([2, 2], table="new", g=("text", ["US", "USA"]))
    frame = pgdense.assign(db.url, "r", "new").to_geopandas("labels")
    assert (frame.role.tolist(), frame.crs.to_epsg()) == (["core", "noise"], 32633)


@pytest.mark.every_server
@pytest.mark.parametrize("last", ["POINT(9 0)", "LINESTRING(9 0, 9 1)"])
def test_keys_and_groups_whose_operators_are_off_the_search_path(new_database, monkeypatch, last):
    monkeypatch.setattr(probes, "_ROWS_READ_FOR_A_PROBE", 0)
    db = new_database("CREATE SCHEMA x; CREATE EXTENSION ltree SCHEMA x", postgis=True)
    db.shapes(["POINT(0 0)"] * 5 + [last], declared="Point" if "POINT" in last else "Geometry")
    db.run(
        "ALTER TABLE t ADD branch x.ltree; UPDATE t SET branch = 'a.b' WHERE id IN (3, 4);"
        " UPDATE t SET branch = 'a.c' WHERE id = 5;"
        " ALTER TABLE t ALTER id TYPE x.ltree USING ('row.n' || id)::x.ltree"
    )
    expected, arguments = [1, 1, 2, 2, None, None], {"group_by": "branch", "replace": True}
    pgdense.gdbscan(db.url, "t", output="r", predicate="ST_Intersects", min_weight=2, **arguments)
    assert db.labels() == expected
    assert db.cluster(eps=1, min_points=2, metric="hausdorff", **arguments) == expected
    assert db.cluster(eps=1, min_points=2, **arguments) == expected
    pgdense.assign(db.url, "r", "t")
    assert db.labels("r_assigned") == expected


@pytest.mark.parametrize(
    ("fitted", "new", "latitude"),
    [
        ("ST_Transform({}, 5070)", "{}", 37.0005),
        ("{}::geography", "{}", 37.0005),
        ("{}", "{}::geography", 37.0515),
        ("{}", "ST_Transform({}, 3857)", 37.0005),
    ],
)
def test_a_long_edge_keeps_its_course_in_the_results_system(db, fitted, new, latitude):
    point = fitted.format(f"ST_Point(-105.5, {latitude}, 4326)")
    line = new.format("'SRID=4326;LINESTRING(-109 37, -102 37)'::geometry")
    db.run(f"CREATE TABLE t AS SELECT id, {point} AS geom FROM generate_series(1, 2) AS id")
    db.run(f"CREATE TABLE lines AS SELECT 1 AS id, {line} AS geom")
    db.dbscan(eps="100 m", min_points=2)
    pgdense.assign(db.url, "r", "lines")
    assert db.labels("r_assigned") == [1]


def test_new_rows_without_the_heights_that_a_result_needs_are_named(db):
    db.points([(6378137, 0, 0)], 4978)
    db.points([(0, 0)], 4326, table="flat")
    db.dbscan(eps="1 m", min_points=1)
    with pytest.raises(PgdenseError, match="needs a Z in every row of flat"):
        pgdense.assign(db.url, "r", "flat")


@pytest.fixture(params=[("dbscan", {"eps": "3 km"}), ("hdbscan", {})], ids=lambda fit: fit[0])
def fit(request, db):
    """Table t has a key and a geometry. Table loose has the same rows, with neither."""
    load_events(db, 300)
    db.run(
        "CREATE TABLE loose AS SELECT id AS n, ST_X(geom) AS east, ST_Y(geom) AS north, g, w,"
        " 7 AS core_level FROM t"
    )
    name, arguments = request.param
    return lambda *source, **more: call(
        db, name, *source, group_by="g", weight="w", **arguments, **more
    )


def labels_by(db, table, key):
    return db.rows(f"SELECT {key}, cluster_id, role FROM {table} ORDER BY 1")


@pytest.mark.every_server
def test_new_rows_from_a_query_and_from_columns(db, fit):
    fit(keep="k", aggregates="max(accuracy) AS worst")
    expected = labels_by(db, "r", "id")
    pgdense.assign(db.url, "r", query="SELECT id, g, w, geom FROM t;", output="a")
    assert labels_by(db, "a", "id") == expected
    assert "k" not in db.rows("SELECT to_jsonb(a) FROM a")[0][0]

    xy = {"x": "east", "y": "north", "replace": True}
    pgdense.assign(db.url, "r", "loose", key="n", keep="geom, core_level", output="a", **xy)
    assert labels_by(db, "a", "n") == expected
    assert db.rows("SELECT count(geom), min(core_level) FROM a") == [(300, 7)]
    assert db.column("SELECT parameters -> 'kept_columns' ->> 'core_level' FROM a_run") == [
        "core_level"
    ]
    for _ in range(2):
        pgdense.assign(db.url, "r", "loose", output="b", **xy)
        assert labels_by(db, "b", "n") == expected
    assert db.column("SELECT max(row_id) FROM b") == [301]


@pytest.mark.parametrize("key", ["n", None])
def test_a_result_on_columns(db, fit, key):
    fit("loose", x="east", y="north", key=key)
    if not key:  # the result has its own copy of the rows
        db.run("DELETE FROM loose")
    pgdense.assign(db.url, "r", "t")
    assert labels_by(db, "r_assigned", "id") == labels_by(db, "r", "n")


def test_a_result_of_a_query_and_new_rows_whose_id_repeats(db, fit):
    fit(None, query="SELECT id, g, w, geom FROM t WHERE id > 0")
    twice = "SELECT id, g, w, ST_X(geom) AS lon, ST_Y(geom) AS lat FROM t, generate_series(1, 2)"
    pgdense.assign(db.url, "r", query=twice, srid=4326)
    assert labels_by(db, "r_assigned", "id")[::2] == labels_by(db, "r", "id")


def test_new_rows_are_named_once(db):
    db.points([0])
    db.dbscan(eps=1)
    for source, query in ((None, None), ("t", "TABLE t")):
        with pytest.raises(PgdenseError, match=r"assign (needs source|takes source or query)"):
            pgdense.assign(db.url, "r", source, query=query)

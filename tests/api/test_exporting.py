"""Arrays, frames and files have what the tables have, whether the result is stored or held."""

import csv
import json
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import geopandas
import numpy as np
import psycopg
import pyogrio
import pytest
import shapely

import pgdense
from pgdense.api.exporting import write_file
from pgdense.compute.progress import Progress
from pgdense.files.destination import Destination
from pgdense.spec import layers
from tests.support.database import Meddler

CALL = {"eps": "2 m", "min_points": 2}
TEXTS = ["=1+1", "Zürich, 東京", "-5", None, "", ' @a\n"b"', "[1]"]
LARGE = 2**62 + 1


@pytest.fixture
def db(db):
    db.points(
        [0, 1, 10, 11, 12, 50, None],
        name=("text", TEXTS),
        big=("bigint", [-LARGE, LARGE, None, 3, 4, 5, 6]),
        lot=("text", ["a", "a", None, None, None, "a", "a"]),
        at=("timestamptz", [f"2025-03-0{day} 12:00:00.25+02" for day in range(1, 8)]),
    )
    db.run("ALTER TABLE t ADD code uuid; UPDATE t SET code = md5(id::text)::uuid")
    return db


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(layers, "_FIRST_ROWS", 2)
    monkeypatch.setattr(layers, "_MOST_ROWS", 3)


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_layer(path, layer):
    return pyogrio.read_arrow(path, layer=layer)[1].to_pydict()


def as_lists(columns):
    return {name: column.tolist() for name, column in columns.items()}


def from_table(db, table, order):
    """Read a table without pgdense."""
    types = db.rows(
        "SELECT attname, atttypid = 'geometry'::regtype FROM pg_attribute"
        " WHERE attrelid = %s::regclass AND attnum > 0 ORDER BY attnum",
        [table],
    )
    values = {name: f'ST_AsBinary("{name}")' if shape else f'"{name}"' for name, shape in types}
    return {n: db.column(f"SELECT {v} FROM {table} ORDER BY {order}") for n, v in values.items()}


CASES = {
    "plain": ("dbscan", CALL, "id"),
    "uuid": (
        "dbscan",
        CALL | {"key": "code", "group_by": "lot", "keep": "name, big, at"},
        "code",
    ),
    "composite": ("dbscan", CALL | {"key": "at, id", "outline": "none"}, "at, id"),
    "aggregates": (
        "st_dbscan",
        CALL | {"time_eps": "2 days", "keep": "geom", "aggregates": "min(big), max(name)"},
        "id",
    ),
    "keyless": ("dbscan", CALL | {"source": None, "query": "SELECT geom, big FROM t"}, "row_id"),
    "text": (
        "dbscan",
        CALL | {"source": None, "query": "SELECT substr('bÄaZ_cB', id, 1) AS id, geom FROM t"},
        'id COLLATE "C"',
    ),
    "tree": ("hdbscan", {"min_points": 2}, "id"),
    "memberships": ("fuzzy_border_dbscan", {"eps_low": 2, "eps_high": 12, "min_points": 2}, "id"),
    "empty": ("dbscan", CALL | {"filter": "false"}, "id"),
}


@pytest.mark.parametrize(("algorithm", "arguments", "key"), CASES.values(), ids=CASES)
def test_rows_files_and_tables_are_identical(db, algorithm, arguments, key):
    cluster, arguments = getattr(pgdense, algorithm), {"source": "t"} | arguments
    held = cluster(db.url, **arguments)
    assert (held.output, db.tables()) == (None, ["t"])
    stored = cluster(db.url, output="r", **arguments)
    orders = {
        "labels": key,
        "clusters": "cluster_id",
        "tree": "node",
        "memberships": "id, cluster_id",
    }
    paths = held.export("held.gpkg"), pgdense.export(db.url, "r", to="stored.gpkg")
    parts = [name for name, _ in pyogrio.list_layers(paths[0])]
    assert pyogrio.list_layers(paths[0]).tolist() == pyogrio.list_layers(paths[1]).tolist()
    assert len(parts) == len(db.tables()) - 1
    for part in set(parts) - {"run"}:
        expected = from_table(db, "r" if part == "labels" else f"r_{part}", orders[part])
        assert as_lists(held.to_numpy(part)) == as_lists(stored.to_numpy(part)) == expected
        saved = read_layer(paths[0], part)
        assert saved == read_layer(paths[1], part)
        if "centre" in expected and arguments.get("outline") != "none":
            saved["centre"] = shapely.to_wkb(shapely.from_wkt(saved["centre"])).tolist()
        for name, values in expected.items():
            is_uuid = key == "code" and name in ("code", "representative")
            assert saved[name] == (list(map(str, values)) if is_uuid else values), name
        for suffix in ("csv", "geojson"):
            files = [
                run.export(f"{n}.{suffix}", table=part, replace=True).read_bytes()
                for n, run in enumerate((held, stored))
            ]
            assert files[0] == files[1]
    for part in ("labels", "clusters"):
        assert held.to_geopandas(part).equals(stored.to_geopandas(part))
    assert read_layer(paths[0], "run")["counts"] == read_layer(paths[1], "run")["counts"]


def test_a_geopackage_has_the_crs_and_the_users_columns(db):
    db.dbscan(**CALL)
    db.run("""ALTER TABLE r_clusters ADD fid text DEFAULT 'x', ADD "Size" int DEFAULT 7""")
    path = pgdense.export(db.url, "r", to="r.GPKG")
    assert pyogrio.list_layers(path).tolist() == [
        ["clusters", "MultiPolygon"],
        ["labels", "Point"],
        ["run", None],
    ]
    clusters, labels = (geopandas.read_file(path, layer=name) for name in ("clusters", "labels"))
    assert clusters.crs.to_epsg() == labels.crs.to_epsg() == 32633
    assert clusters[["size", "fid", "Size_2"]].to_numpy().tolist() == [[3, "x", 7], [2, "x", 7]]
    assert labels.geometry.x.tolist()[:6] == [0, 1, 10, 11, 12, 50]


def test_geojson_is_in_wgs_84(db):
    run = db.dbscan(**CALL, keep="name, big")
    features = json.loads(run.export("r.geojson", table="labels").read_text())["features"]
    lon_lat = "SELECT ST_X(g), ST_Y(g) FROM t, ST_Transform(geom, 4326) AS g WHERE id = 3"
    assert features[2]["geometry"]["coordinates"] == pytest.approx(db.rows(lon_lat)[0], abs=1e-12)
    assert [each["properties"]["name"] for each in features] == TEXTS
    assert features[1]["properties"]["big"] == LARGE
    largest = json.loads(run.export("c.geojson").read_text())["features"][0]
    centre = shapely.from_wkt(largest["properties"]["centre"])
    assert shapely.geometry.shape(largest["geometry"]).contains(centre)


@pytest.mark.parametrize(
    "points",
    [[(179.9, 0), (-179.9, 0), (179.9, 0.1)], [(0, 89.9), (120, 89.9), (-120, 89.9)]],
    ids=["antimeridian", "pole"],
)
def test_geojson_keeps_an_outline_at_the_edge_of_the_map(db, points):
    db.points(points, srid=4326)
    run = db.dbscan(eps="50 km", min_points=2)
    [saved], [stored] = (
        geopandas.read_file(run.export("r.geojson")).geometry,
        run.to_geopandas().geometry,
    )
    assert saved.symmetric_difference(stored).area < 1e-9 * stored.area


def test_geojson_needs_a_reference_system(db, tmp_path):
    db.points([0, 1], srid=0)
    run = db.dbscan(eps=2, min_points=2)
    with pytest.raises(pgdense.OutputError, match="no reference system"):
        run.export("r.geojson")
    assert not list(tmp_path.iterdir())
    assert geopandas.read_file(run.export("r.gpkg"), layer="labels").crs is None


def test_text_stays_text_in_a_csv(db):
    db.run('ALTER TABLE t RENAME lot TO "=lot"')
    path = db.dbscan(**CALL, keep=["name", "big", "=lot"]).export("r.csv")
    rows = read_csv(path)
    assert path.read_bytes().startswith(b'\xef\xbb\xbf"id"')
    assert list(rows[0])[3:] == ["name", "big", "'=lot", "geometry_x", "geometry_y"]
    names = ["'=1+1", "Zürich, 東京", "'-5", "", "", '\' @a\n"b"', "[1]"]
    assert [row["name"] for row in rows] == names
    assert [row["big"] for row in rows[:3]] == [str(-LARGE), str(LARGE), ""]
    assert [row["geometry_x"] for row in rows] == ["0", "1", "10", "11", "12", "50", ""]


def test_a_csv_has_longitudes_or_wkt(db):
    db.run("CREATE TABLE xy AS SELECT id, -0.1 * id AS east, 1 / 3::float8 AS north FROM t")
    run = pgdense.dbscan(db.url, "xy", x="east", y="north", eps="20 km", min_points=2)
    row = read_csv(run.export("xy.csv"))[0]
    assert (float(row["longitude"]), float(row["latitude"])) == (-0.1, 1 / 3)
    db.shapes(["POINT(0 0)", "LINESTRING(1 0, 2 0)", "POINT EMPTY"])
    rows = read_csv(db.dbscan(**CALL).export("shapes.csv"))
    assert [row["geometry"] for row in rows] == [
        "POINT (0 0)",
        "LINESTRING (1 0, 2 0)",
        "POINT EMPTY",
    ]


@pytest.mark.parametrize("suffix", ["gpkg", "geojson", "csv"])
def test_exported_labels_can_be_loaded(db, suffix):
    db.points([(-0.125, 51.5), (-0.126, 51.5), (2.25, 48.75)], srid=4326)
    path = db.dbscan(eps="1 km", min_points=2).export(f"r.{suffix}", table="labels")
    pgdense.load(db.url, path, table="again")
    same = "SELECT count(*) FROM again JOIN t USING (id) WHERE ST_Equals(again.geom, t.geom)"
    assert (db.value(same), db.labels("again")) == (3, db.labels())


# A value in SQL, in an array, and in a GeoPackage.
LATEST = datetime.max.replace(tzinfo=UTC)
VALUES = [
    ("true", True, 1),
    ("2::int2", 2, 2),
    ("0.5::real", 0.5, 0.5),
    ("'infinity'::float8", np.inf, np.inf),
    ("-1.25", Decimal("-1.25"), -1.25),
    (f"{LARGE // 10}::numeric(18)", LARGE // 10, LARGE // 10),
    (f"{LARGE}0::numeric(20)", LARGE * 10, f"{LARGE}0"),
    ("'ab'::char(3)", "ab", "ab"),
    ("'\\x00ff'::bytea", b"\0\xff", "\\x00ff"),
    ("""'{"a": [1]}'::jsonb""", {"a": [1]}, '{"a": [1]}'),
    ("ARRAY[1, NULL]", [1, None], "[1, null]"),
    ("ARRAY['infinity'::date]", ["infinity"], '["infinity"]'),
    ("'-infinity'::date", date.min, "0001-01-01"),
    ("'infinity'::timestamptz", LATEST, "9999-12-31T23:59:59.999Z"),
    ("'2025-01-02 03:04'::timestamp", datetime(2025, 1, 2, 3, 4), "2025-01-02T03:04:00"),
    ("'-1 hour'::interval", timedelta(hours=-1), -3600),
    ("int4range(1, 3)", "[1,3)", "[1,3)"),
    ("'sad'::mood", "sad", "sad"),
    ("3::positive", 3, 3),
    ("'POINT(1 2)'::geography", shapely.Point(1, 2).wkb, "POINT (1 2)"),
]


@pytest.mark.parametrize("output", [None, "r"])
def test_any_type_can_be_kept(db, output):
    db.run("CREATE TYPE mood AS ENUM ('sad'); CREATE DOMAIN positive AS int CHECK (VALUE > 0)")
    values = ", ".join(f"{sql} AS v{n}" for n, (sql, *_) in enumerate(VALUES))
    db.run(f"CREATE TABLE u AS SELECT id, geom, {values} FROM t WHERE id = 1")
    db.run("INSERT INTO u SELECT id, geom FROM t WHERE id = 2")
    run = pgdense.dbscan(db.url, "u", output=output, geometry="geom", keep="*", **CALL)
    columns = run.to_numpy()
    with closing(sqlite3.connect(run.export("r.gpkg"))) as file:
        for n, (sql, value, saved) in enumerate(VALUES):
            assert columns[f"v{n}"].tolist() == [value, None], sql
            assert file.execute(f"SELECT v{n} FROM labels").fetchall() == [(saved,), (None,)], sql
    assert [columns[name].dtype for name in ("v0", "v1", "v2", "v18")] == ["?", "i2", "f4", "i4"]
    assert read_csv(run.export("r.csv"))[0]["v4"] == "-1.25"
    features = json.loads(run.export("r.geojson", table="labels").read_text())["features"]
    assert features[0]["properties"]["v3"] is None
    assert run.to_geopandas("labels").iloc[1, 4:].isna().all()


@pytest.mark.parametrize("output", [None, "r"])
def test_the_labels_follow_what_has_become_of_the_source(db, output):
    run = pgdense.dbscan(db.url, "t", output=output, **CALL)
    db.run("ALTER TABLE t ALTER geom TYPE geometry(Point, 4326) USING ST_Transform(geom, 4326)")
    db.run("ALTER TABLE t DROP CONSTRAINT t_pkey; INSERT INTO t SELECT * FROM t WHERE id = 3")
    db.run("UPDATE t SET id = 9 WHERE id = 1")
    with pytest.warns(UserWarning, match="no geometry now for 1 label"):
        frame = run.to_geopandas("labels")
    expected = [np.nan, 1, 10, 11, 12, 50, np.nan]
    assert frame.geometry.x.tolist() == pytest.approx(expected, nan_ok=True)
    db.run("DROP TABLE t")
    with pytest.warns(UserWarning, match="can no longer be read"):
        assert list(read_csv(run.export("r.csv"))[0]) == ["id", "cluster_id", "role"]
    with pytest.warns(UserWarning, match="can no longer be read"):
        assert run.to_geopandas("labels").geometry.isna().all()


@pytest.mark.parametrize("output", [None, "r"])
def test_the_source_is_read_under_the_runs_settings(db, output):
    connection = db.session()
    query = "SELECT id, geom FROM t WHERE id < 3"
    run = pgdense.dbscan(connection, query=query, output=output, **CALL)
    connection.execute("SET search_path = pg_catalog")
    assert run.to_geopandas("labels").geometry.x.tolist() == [0, 1]
    assert connection.execute("SHOW search_path").fetchone() == ("pg_catalog",)


def test_another_role_never_runs_the_stored_sql(db):
    db.run("CREATE SEQUENCE calls")
    db.dbscan(**CALL, filter="nextval('calls') > 0")
    calls, (role, url) = db.value("SELECT last_value FROM calls"), db.role()
    db.run(f"GRANT ALL ON t, calls, r, r_clusters, r_run TO {role}")
    with pytest.warns(UserWarning, match="no geometry, as only the owner"):
        path = pgdense.export(url, "r", to="r.gpkg")
    assert read_layer(path, "labels")["cluster_id"] == db.labels()
    assert db.value("SELECT last_value FROM calls") == calls


def test_assigned_labels_have_their_own_reference_system(db):
    db.dbscan(**CALL)
    db.run("CREATE TABLE new AS SELECT id, ST_Transform(geom, 4326) AS geom FROM t")
    pgdense.assign(db.url, "r", "new")
    frame = pgdense.open(db.url, "r_assigned").to_geopandas("labels")
    assert frame.to_crs(32633).geometry.x[2] == pytest.approx(10)
    assert len(geopandas.read_file(pgdense.export(db.url, "r_assigned", to="r.geojson"))) == 7


def test_a_held_result_outlives_its_connection(db):
    with psycopg.connect(db.url) as connection:
        run = pgdense.dbscan(connection, "t", **CALL)
    assert run.to_geopandas().crs.to_epsg() == 32633
    run.to_numpy()["cluster_id"][0] = 99
    with pytest.warns(UserWarning, match="connection to the source is closed"):
        assert read_layer(run.export("r.gpkg"), "labels")["cluster_id"][0] == 2
    for use in (lambda: run.labels, lambda: run.tree, run.plot, lambda: run.report("r.html")):
        with pytest.raises(pgdense.OutputError, match="to_numpy, to_geopandas or export"):
            use()


def test_all_tables_are_from_one_snapshot(db):
    db.dbscan(**CALL)
    before = db.labels()
    meddler = Meddler("export labels", lambda: db.dbscan(eps="100 m", min_points=2))
    path = write_file(db.url, "r", Destination("r.gpkg", None, False), meddler).path
    assert read_layer(path, "labels")["cluster_id"] == before != db.labels()
    assert json.loads(read_layer(path, "run")["counts"][0])["clusters"] == 2


@pytest.mark.parametrize("suffix", ["gpkg", "geojson", "csv"])
def test_an_export_that_stops_leaves_the_old_file(db, tmp_path, suffix):
    class Impatient(Progress):
        def show(self, label, fraction):
            if label == "export labels" and fraction:
                raise KeyboardInterrupt

    db.dbscan(**CALL)
    path = tmp_path / f"r.{suffix}"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_file(db.connection, "r", Destination(path, "labels", True), Impatient())
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")
    assert pgdense.export(db.connection, "r", to=path, replace=True).stat().st_size > 3


def test_a_file_is_never_overwritten_unasked(db, tmp_path):
    db.dbscan(**CALL)
    path = tmp_path / "r.csv"
    meddler = Meddler("export labels", lambda: path.write_text("mine"))
    for _ in ("during", "before"):
        with pytest.raises(pgdense.OutputError, match="already exists"):
            write_file(db.url, "r", Destination(path, None, False), meddler)
    assert path.read_text() == "mine"
    with closing(sqlite3.connect(pgdense.export(db.url, "r", to="r.gpkg"))) as other:
        other.executescript("PRAGMA journal_mode = WAL; CREATE TABLE notes (note)")
        with pytest.raises(pgdense.OutputError, match="open in another program"):
            pgdense.export(db.url, "r", to="r.gpkg", replace=True)


@pytest.mark.parametrize("folder", ["a b!c", "Zürich.zip", "x?y#z;1"])
def test_any_folder_will_do(db, tmp_path, folder):
    (tmp_path / folder).mkdir()
    path = db.dbscan(**CALL).export(tmp_path / folder / "r.gpkg")
    assert list(tmp_path.rglob("*.gpkg")) == [path]
    with closing(sqlite3.connect(path)) as file:
        assert file.execute("SELECT count(*) FROM labels").fetchone() == (7,)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"to": "r.xlsx"}, "cannot tell a format"),
        ({"to": None}, "to cannot be None"),
        ({"to": "missing/r.csv"}, "cannot write missing/r.csv"),
        ({"to": "r" * 300 + ".csv"}, "cannot write"),
        ({"table": "tree"}, "Use clusters or labels or run"),
        ({"result": "t"}, "not a pgdense result"),
    ],
)
def test_bad_arguments(db, tmp_path, arguments, message):
    db.dbscan(**CALL)
    with pytest.raises(pgdense.PgdenseError, match=message):
        pgdense.export(db.url, **{"result": "r", "to": "r.csv"} | arguments)
    assert not list(tmp_path.iterdir())


def test_batches_of_large_rows_are_short(monkeypatch):
    monkeypatch.undo()
    small, large = (np.ma.array([value] * 10, object) for value in (b"x", bytes(2**20)))
    assert layers.batch_rows({"shape": large}) < 20 < 10_000 < layers.batch_rows({"shape": small})


@pytest.mark.parametrize("output", [None, "r"])
def test_keys_that_have_passed_to_other_rows_are_noticed(db, output):
    run = pgdense.dbscan(db.url, "t", output=output, **CALL)
    db.run("UPDATE t SET id = -id")
    db.run("UPDATE t SET id = CASE id WHEN -1 THEN 3 WHEN -3 THEN 1 ELSE -id END")
    for read in (lambda: run.to_geopandas("labels"), lambda: run.export("r.csv")):
        with pytest.warns(UserWarning, match="gives 2 labels a geometry outside"):
            read()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("outline", ["convex", "concave", "dissolve"])
def test_no_row_of_an_unchanged_source_is_said_to_have_moved(db, outline):
    places = [(179.9, 0), (-179.9, 0), (200, 10), (200.1, 10), (0, 89.9), (180, 89.9), (90, 90)]
    rows = ", ".join(f"({n}, ST_Point({x}, {y}, 4326))" for n, (x, y) in enumerate(places))
    db.run(f"CREATE TABLE g (id int PRIMARY KEY, geom geometry); INSERT INTO g VALUES {rows}")
    run = pgdense.dbscan(db.url, "g", eps="50 km", min_points=2, outline=outline)
    assert run.to_geopandas("labels").cluster_id.nunique() == 3

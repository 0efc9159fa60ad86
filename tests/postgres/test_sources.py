"""Any rows can be clustered: a query, columns of coordinates, and a source with no key."""

import numpy as np
import pytest

import pgdense
from benchmarks.data import city
from pgdense import OutputError, ParameterError, SourceError
from tests.support.runs import ARGUMENTS, call, everything, load_events

LINE = [0, 1, 2, 50, 100, 101]
LABELS = [1, 1, 1, None, 2, 2]
NEAR = {"eps": 1.5, "min_points": 2}


def columns_of(db, table):
    return [column.name for column in db.run(f"TABLE {table}").description]


def test_a_query_gives_what_its_view_does(interface):
    db = interface
    db.points(LINE, kind_id=("int", [1, 1, 1, 1, 1, 2]))
    db.run("CREATE TABLE kinds AS SELECT * FROM (VALUES (1, 'a%'), (2, 'b')) AS v(id, name)")
    query = "with k AS (TABLE kinds) select t.id, geom, name FROM t JOIN k ON k.id = kind_id -- ok"
    db.run(f"CREATE VIEW v AS {query}")
    db.call("dbscan", source="v", output="expected", group_by="name", **NEAR)
    db.call("dbscan", query=f" {query}\n; -- done\n", output="r", group_by="name", **NEAR)
    assert db.labels() == [1, 1, 1, None, None, None]
    assert db.contents() == db.contents("expected")
    db.run("UPDATE t SET kind_id = 1")
    db.call("refresh", result="r")
    assert db.labels() == LABELS


def test_a_query_passes_on_its_types_and_collations(interface):
    db = interface
    db.points(LINE)
    db.run("CREATE DOMAIN code AS varchar(5)")
    query = 'SELECT id::text COLLATE "POSIX" AS id, geom, id::code c, 1.5::numeric(3,1) n FROM t'
    db.call("dbscan", query=query, output="r", keep="c, n", **NEAR)
    assert db.rows(
        "SELECT format_type(atttypid, atttypmod), attcollation::regcollation::text"
        " FROM pg_attribute WHERE attrelid = 'r'::regclass AND attname IN ('id', 'c', 'n')"
        " ORDER BY attnum"
    ) == [("text", '"POSIX"'), ("character varying(5)", '"default"'), ("numeric(3,1)", "-")]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"query": "TABLE t; DROP TABLE t"}, "not one valid SELECT"),
        ({"query": "TABLE t) AS a; DROP TABLE t; SELECT FROM (SELECT"}, "not one valid SELECT"),
        ({"query": "TABLE t) AS a, (SELECT"}, "not one valid SELECT"),
        ({"query": "DELETE FROM t RETURNING *"}, "not one valid SELECT"),
        ({"query": "WITH d AS (DELETE FROM t RETURNING *) TABLE d"}, "not one valid SELECT"),
        ({"query": "SELECT * INTO u FROM t"}, "not one valid SELECT"),
        ({"query": "SELECT * FROM t WHERE id = $1"}, "not one valid SELECT"),
        ({"query": "SELECT * FROM nowhere"}, '"nowhere" does not exist'),
        ({"query": "SELECT * FROM t, t AS u"}, "2 columns named id"),
        ({"query": "TABLE t", "source": "t"}, "not both"),
        ({}, "needs source"),
        ({"source": "SELECT * FROM t"}, "as query"),
        ({"source": "my crashes.csv.gz"}, "pgdense load 'my crashes.csv.gz'"),
        ({"source": "crashes.gpkg"}, "pgdense load crashes.gpkg"),
        ({"source": "t", "x": "id"}, "go together"),
        ({"source": "t", "x": "id", "y": "geom"}, "not a number"),
        ({"source": "t", "x": "id", "y": "id", "geometry": "geom"}, "one or the other"),
        ({"source": "t", "srid": 4326}, "srid is for x and y"),
        ({"source": "t", "keep": "nmae"}, "no column nmae"),
        ({"query": "TABLE t", "label_column": "c"}, "to be a table"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(interface, arguments, complaint):
    db = interface
    db.points(LINE)
    with pytest.raises(Exception, match=complaint):
        db.call("dbscan", output="r", **NEAR, **arguments)
    assert db.tables() == ["t"]
    assert db.value("SELECT count(*) FROM t") == len(LINE)


@pytest.mark.parametrize("kind", ["float8", "numeric", "real"])
@pytest.mark.parametrize("memory", ["2 GB", "300 kB"])
def test_coordinates_give_what_their_points_do(db, kind, memory):
    db.points([None, *np.round(city(3000) / 1e5 + [9, 50], 4).tolist()], 4326)
    db.run(f'CREATE TABLE u AS SELECT id, ST_X(geom)::{kind} "Lon", ST_Y(geom)::{kind} lat FROM t')
    db.dbscan(output="expected", eps="900 m")
    for named in ({"x": "lon", "y": "LAT"}, {}):
        run = db.dbscan("u", eps="900 m", memory=memory, **named)
        assert db.contents() == db.contents("expected")
    assert (run.counts["blocks"] > 1) == (memory != "2 GB")
    assert not any(pgdense.refresh(db.url, "r").changed.values())


def test_coordinates_may_be_projected_and_kept_as_a_point(db):
    db.points(LINE)
    db.run("CREATE TABLE u AS SELECT id, ST_X(geom)::int AS e, 0 AS n FROM t")
    assert db.cluster("u", x="e", y="n", srid=32633, keep="geom", **NEAR) == LABELS
    assert db.value("SELECT bool_and(r.geom = t.geom) FROM r JOIN t USING (id)")
    with pytest.raises(SourceError, match="with x"):
        db.dbscan("u", **NEAR)


def test_swapped_coordinates_are_refused(db):
    db.run("CREATE TABLE t AS SELECT 1 AS id, 151.2 AS lon, -33.9 AS lat")
    with pytest.raises(pgdense.PgdenseError, match="atitude"):
        db.dbscan(x="lat", y="lon", eps="1 km")


def test_a_source_with_no_key_keeps_every_row_and_column(interface):
    db = interface
    db.points([0, 0, 1, 50], role=("text", list("aabc")), row_id=("json", ["{}"] * 4))
    db.run("ALTER TABLE t DROP id")
    db.call("dbscan", source="t", output="r", **NEAR)
    names = ["row_id", "cluster_id", "role", "geom", "source_role", "source_row_id"]
    assert columns_of(db, "r") == names
    assert db.rows("SELECT ST_X(geom), source_role, cluster_id FROM r ORDER BY 1") == [
        (0, "a", 1),
        (0, "a", 1),
        (1, "b", 1),
        (50, "c", None),
    ]
    assert db.column("SELECT row_id FROM r ORDER BY 1") == [1, 2, 3, 4]


@pytest.mark.parametrize("memory", ["2 GB", "300 kB"])
def test_row_ids_do_not_depend_on_the_order_of_the_rows(db, memory):
    db.points(np.round(city(3000), -2))
    db.run("CREATE TABLE a AS SELECT geom, id % 3 AS n FROM t ORDER BY id")
    db.run("CREATE TABLE b AS SELECT geom, id % 3 AS n FROM t ORDER BY -id")
    db.dbscan("a", output="expected", eps=900)
    db.dbscan("b", eps=900, memory=memory)
    assert db.contents() == db.contents("expected")


@pytest.mark.parametrize("guess", ["id / 2", "nullif(id, 3)", "(id / 2)::text"])
def test_a_column_id_that_proves_no_key_is_just_a_column(db, guess):
    db.points(LINE)
    query = f"SELECT {guess} AS id, geom FROM t"
    run = db.dbscan(None, query=query, **NEAR)
    assert any("row_id" in hint for hint in run.hints)
    assert db.column("SELECT cluster_id FROM r ORDER BY ST_X(geom)") == LABELS
    with pytest.raises(SourceError, match="the key"):
        db.dbscan(None, query=query, key="id", **NEAR)
    db.run("DELETE FROM t WHERE id IN (3, 5)")  # which leaves a key
    pgdense.refresh(db.url, "r")
    assert columns_of(db, "r") == ["row_id", "cluster_id", "role", "id", "geom"]


def test_a_role_that_cannot_read_every_column_is_told_about_the_key(db):
    db.run("CREATE TABLE t AS SELECT 1 id, 0 lon, 0 lat, n secret FROM generate_series(1, 2) n")
    role, url = db.role()
    db.run(f"GRANT SELECT (id, lon, lat) ON t TO {role}")
    with pytest.raises(SourceError, match="1 is repeated"):
        pgdense.dbscan(url, "t", eps="1 m", srid="EPSG:4326")


def test_a_key_that_has_gone_bad_does_not_change_the_results_shape(db):
    db.points(LINE)
    db.run("ALTER TABLE t DROP CONSTRAINT t_pkey, ALTER id DROP NOT NULL")
    db.dbscan(**NEAR)
    db.run("UPDATE t SET id = NULL WHERE id = 1")
    with pytest.raises(SourceError, match="NULL in some rows"):
        db.dbscan(**NEAR)
    assert db.labels() == LABELS
    db.dbscan(None, query="TABLE t", **NEAR)
    assert db.value("SELECT count(row_id) - count(id) FROM r") == 1


def test_a_users_column_never_moves_to_another_numbered_row(db):
    db.points(LINE)
    db.run("ALTER TABLE t DROP id")
    db.dbscan(**NEAR)
    db.run("ALTER TABLE r ADD note text; UPDATE r SET note = ST_X(geom)")
    db.run("DELETE FROM t WHERE ST_X(geom) = 0")
    for again in (lambda: db.dbscan(**NEAR), lambda: pgdense.refresh(db.url, "r")):
        with pytest.raises(OutputError, match="column note"):
            again()
    with pytest.raises(ParameterError, match="needs a key"):
        db.dbscan(output="other", label_column="c", **NEAR)


@pytest.mark.parametrize("name", [*ARGUMENTS, "optics", "hdbscan"])
def test_every_algorithm_takes_a_query_of_coordinates(db, name):
    load_events(db, 300)
    arguments = ARGUMENTS.get(name, {}) | {"keep": "k, g", "aggregates": "max(k) AS top"}
    call(db, name, output="expected", **arguments)
    query = "SELECT id, ST_X(geom) AS e, ST_Y(geom) AS n, k, g, w, accuracy, at FROM t"
    call(db, name, None, query=query, x="e", y="n", **arguments)
    assert everything(db) == everything(db, "expected")
    assert db.value("SELECT count(top) > 0 FROM r_clusters")

"""Without an output, a run gives the rows that it would have stored, and writes nothing."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg import sql

import pgdense
from pgdense.postgres.schema import procedures
from pgdense.registry import OPERATIONS
from tests.support.database import Database, wait_until
from tests.support.runs import ARGUMENTS, call, load_events, on_every_server
from tests.support.servers import BareServer, temporary_server

LINE = [0, 1, 2, 50, 100, 101]
LABELS = [1, 1, 1, None, 2, 2]
NEAR = "eps => 1.5, min_points => 2"
EVERY = ARGUMENTS | {
    "dbscan": {"eps": "2 km"},
    "gdbscan": {"predicate": "ST_Intersects"},
    "optics": {},
    "hdbscan": {},
    "eps_hdbscan": {"eps": "2 km"},
    "ao_dbscan": {},
}
EXTRAS = {"keep": "g, geom, at", "aggregates": "count(DISTINCT g) AS kinds, max(at)"}


def returned(db, function, **arguments):
    """Return a function's rows as JSON, with the properties beside the other columns."""
    named = [f"{name} => {sql.Literal(value).as_string()}" for name, value in arguments.items()]
    return db.column(
        "SELECT to_jsonb(f) - 'properties' || coalesce(properties, '{}')"
        f" FROM pgdense.{function}({', '.join(named)}) AS f"
    )


def stored(db, table, key="id"):
    """Return a table's rows as `returned` would: keys and kept geometries are text."""
    names = [column.name for column in db.run(f"TABLE {table} LIMIT 0").description]
    texts = {name: name for name in names if name in ("geom", "predecessor")}
    texts |= {"id": key} if table == "r" else {}
    pairs = ", ".join(f"'{name}', {value}::text" for name, value in texts.items())
    return db.column(f"SELECT to_jsonb(s) - '{key}' || jsonb_build_object({pairs}) FROM {table} s")


def by(name, rows):
    assert rows
    return {row[name]: row for row in rows} | {"count": len(rows)}


def check_holds_what_is_stored(run, stored_run):
    for part in (table.part for table in OPERATIONS[run.algorithm].tables[:-1]):
        held, expected = (
            {name: values.tolist() for name, values in each.to_numpy(part).items()}
            for each in (run, stored_run)
        )
        assert held == expected
    assert run.counts == stored_run.counts


def test_every_algorithm_is_tested_here():
    assert EVERY.keys() == {name for name, each in OPERATIONS.items() if each.is_algorithm}


@pytest.mark.parametrize("name", on_every_server([*EVERY], "dbscan", "optics", "st_dbscan"))
def test_the_rows_are_those_of_the_tables(in_server, name):
    db, arguments = in_server, EVERY[name] | EXTRAS
    load_events(db, 300)
    if OPERATIONS[name].has("group_by"):
        arguments |= {"group_by": "g", "weight": "w"}
    run = call(db, name, **arguments)
    with db.connection.transaction():
        db.run("SET TRANSACTION READ ONLY")
        labels = returned(db, f"{name}_labels", source="t", **arguments)
        clusters = returned(db, f"{name}_clusters", source="t", **arguments)
    assert by("id", labels) == by("id", stored(db, "r"))
    assert by("cluster_id", clusters) == by("cluster_id", stored(db, "r_clusters"))
    with db.connection.transaction():
        db.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        check_holds_what_is_stored(getattr(pgdense, name)(db.connection, "t", **arguments), run)


@pytest.mark.every_server
@pytest.mark.parametrize("memory", ["2 GB", "200 kB"])
@pytest.mark.parametrize("key", ["id", "k", "md5(k)::uuid", "repeat(k, 40)", "id / 2.0"])
def test_any_key_comes_back_as_id(in_server, key, memory):
    db, arguments = in_server, {"eps": "2 km", "key": "own", "memory": memory} | EXTRAS
    load_events(db)
    arguments["query"] = f"SELECT {key} AS own, g, geom, at FROM t"
    run = db.dbscan(None, **arguments)
    assert (run.counts["blocks"] > 1) == (memory != "2 GB")
    labels = returned(db, "dbscan_labels", **arguments)
    assert by("id", labels) == by("id", stored(db, "r", "own"))
    clusters = returned(db, "dbscan_clusters", **arguments)
    assert by("cluster_id", clusters) == by("cluster_id", stored(db, "r_clusters"))
    check_holds_what_is_stored(pgdense.dbscan(db.url, **arguments), run)


@pytest.mark.parametrize("arguments", [{}, {"query": "SELECT g, geom FROM t", "source": None}])
def test_plain_labels_and_those_of_a_source_with_no_key(in_server, arguments):
    db, arguments = in_server, {"source": "t", "eps": "2 km"} | arguments
    load_events(db)
    run, expected = (
        db.dbscan(**arguments),
        stored(db, "r", "row_id" if "query" in arguments else "id"),
    )
    assert by("id", returned(db, "dbscan_labels", **arguments)) == by("id", expected)
    check_holds_what_is_stored(pgdense.dbscan(db.url, **arguments), run)


def test_a_key_of_several_columns_is_the_text_of_their_row(in_server):
    in_server.points(LINE, name=("text", ["a, b", *"bcdef"]))
    rows = f"pgdense.optics_labels('t', {NEAR}, key => 'name, id') AS labels"
    joined = f"{rows} JOIN t ON labels.id = ROW(name, t.id)::text ORDER BY t.id"
    assert in_server.column(f"SELECT cluster_id FROM {joined}") == LABELS
    assert in_server.column(f"SELECT predecessor FROM {joined}")[:2] == [None, '("a, b",1)']


def test_no_rows_and_no_clusters(in_server):
    db = in_server
    db.points(LINE)
    for filter_, count in (("false", 0), ("id = 4", 1)):
        given = {"source": "t", "eps": 1, "filter": filter_, "aggregates": "count(*)"}
        assert len(returned(db, "dbscan_labels", **given)) == count
        assert returned(db, "dbscan_clusters", **given) == []
        check_holds_what_is_stored(pgdense.dbscan(db.url, **given), db.dbscan(**given))


@pytest.mark.every_server
def test_a_function_can_fill_a_table_or_a_materialized_view(in_server):
    db = in_server
    db.points(LINE)
    rows = f"SELECT id::int, cluster_id FROM pgdense.dbscan_labels('{db.schema}.t', {NEAR})"
    db.run(f"CREATE TABLE r AS {rows}; CREATE MATERIALIZED VIEW m AS {rows}")
    db.run("CREATE UNIQUE INDEX ON m (id)")
    for how in ("", "CONCURRENTLY"):
        db.run(f"REFRESH MATERIALIZED VIEW {how} m")
    assert db.labels() == db.labels("m") == LABELS
    with db.connection.transaction():
        db.run("CREATE TABLE copy AS TABLE t; TRUNCATE t; INSERT INTO t TABLE copy")
        assert db.column(f"SELECT cluster_id FROM ({rows}) AS r ORDER BY id") == LABELS


@pytest.mark.every_server
def test_a_function_waits_for_a_reload_and_sees_its_rows(in_server):
    db, loader = in_server, in_server.session()
    db.points(LINE)
    watcher, sizes = db.session(), f"SELECT size FROM pgdense.dbscan_clusters('t', {NEAR})"
    is_waiting = (
        "SELECT EXISTS (SELECT FROM pg_locks WHERE relation = 't'::regclass AND NOT granted)"
    )
    with ThreadPoolExecutor(1) as pool:
        with loader.transaction():
            loader.execute("CREATE TABLE copy AS TABLE t; TRUNCATE t")
            loader.execute("INSERT INTO t SELECT * FROM copy WHERE id > 3")
            found = pool.submit(db.column, sizes)
            wait_until(lambda: watcher.execute(is_waiting).fetchone()[0])
        assert found.result() == [2]


def test_a_function_sees_the_snapshot_of_its_query(in_server):
    db = in_server
    db.points(LINE)
    db.run("CREATE FUNCTION clear() RETURNS int LANGUAGE sql AS 'DELETE FROM t; SELECT 2'")
    rows = "pgdense.dbscan_labels('t', 1.5, clear(), keep => 'geom')"
    assert db.column(f"SELECT cluster_id FROM {rows} ORDER BY id") == LABELS
    assert db.value("SELECT count(*) FROM t") == 0


@pytest.mark.every_server
@pytest.mark.parametrize(
    ("expression", "complaint"),
    [
        (f"dbscan_labels(query => 'SELECT 1 AS id, geom FROM t', {NEAR})", "1 is repeated"),
        ("dbscan_labels('t')", "needs eps"),
        ("dbscan_clusters('nowhere', 1)", "no table or view nowhere"),
        (f"dbscan_clusters('t', {NEAR}, aggregates => '1 / (count(*) - 2)')", "division by zero"),
        (f"dbscan_labels('t', {NEAR}, filter => 'random() < 2', keep => 'name')", "volatile"),
    ],
)
def test_an_error_names_its_cause_and_no_internals(in_server, expression, complaint):
    in_server.points(LINE, name=("text", list("abcdef")))
    with pytest.raises(psycopg.Error, match=complaint) as caught:
        in_server.run(f"SELECT * FROM pgdense.{expression}")
    assert "\n" not in caught.value.diag.context


def test_an_error_of_a_procedure_has_one_line_of_context(interface):
    if not interface.calls_in_sql:
        with pytest.raises(pgdense.ParameterError, match="keep_ids needs an output"):
            interface.points(LINE), interface.call("dbscan", source="t", eps=1, keep_ids=True)
        return
    with pytest.raises(psycopg.Error, match="dbscan_labels") as caught:
        interface.call("dbscan", source="t", eps=1)
    assert "\n" not in caught.value.diag.context


def test_without_the_server_a_function_says_so(managed):
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="cannot wait for a worker"):
        managed.run("SELECT * FROM pgdense.dbscan_labels('t', 1)")


def test_a_role_that_can_only_read_needs_no_more(in_server):
    db = in_server
    db.points(LINE)
    role, url = db.role()
    db.run(f"REVOKE CREATE ON SCHEMA {db.schema} FROM {role}; GRANT SELECT ON t TO {role}")
    run = pgdense.dbscan(url, query="SELECT geom FROM t", eps=1.5, min_points=2)
    assert run.counts["clusters"] == 2
    db.run(f"SET ROLE {role}")
    assert db.column(f"SELECT size FROM pgdense.dbscan_clusters('t', {NEAR})") == [3, 2]
    db.run(f"RESET ROLE; REVOKE SELECT ON t FROM {role}; SET ROLE {role}")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        db.run(f"SELECT * FROM pgdense.dbscan_labels('t', {NEAR})")


def test_in_a_read_committed_transaction_the_rows_are_copied_only_if_they_must_be(db):
    db.points(LINE)
    has_written = "SELECT pg_current_xact_id_if_assigned() IS NOT NULL"
    with db.connection.transaction():
        pgdense.dbscan(db.connection, "t", eps=1.5, min_points=2)
        assert not db.value(has_written)
        run = pgdense.dbscan(db.connection, "t", eps=1.5, min_points=2, aggregates="sum(id)")
        assert run.to_numpy("clusters")["sum"].tolist() == [6, 11]
        assert not db.rows("SELECT FROM pg_class WHERE relnamespace = pg_my_temp_schema()")


def test_a_view_outlives_an_upgrade(new_database, server_python, monkeypatch):
    db = new_database(postgis=True)
    db.points(LINE)
    pgdense.install(db.url, python=server_python)
    db.run(f"CREATE VIEW r AS SELECT * FROM pgdense.dbscan_labels('t', {NEAR})")
    db.run("CREATE VIEW s AS SELECT * FROM pgdense.suggest('t', 2)")
    names = "SELECT proname FROM pg_proc WHERE proname ~ '^dbscan_labels' ORDER BY 1"
    pgdense.install(db.url, runner="worker")
    assert db.column(names) == ["dbscan_labels"]
    monkeypatch.setattr(procedures, "_FOR_TABLES_ONLY", ("output",))  # as if it gained arguments
    for _ in range(2):
        pgdense.install(db.url, python=server_python)
        assert len(db.column(names)) == 2
    assert db.labels() == LABELS
    assert db.rows("TABLE s")
    db.run("DROP VIEW r, s")
    pgdense.install(db.url, runner="worker")
    assert db.column(names) == ["dbscan_labels"]


def test_a_hot_standby_serves_both():
    with temporary_server(BareServer) as server:
        url = server.url("postgres")
        db = Database(url)
        db.run("CREATE EXTENSION postgis SCHEMA public")
        load_events(db)
        pgdense.install(url, python=server.interpreter())
        query = "SELECT ST_X(geom) AS lon, ST_Y(geom) AS lat, g, at FROM t"
        given = {"query": query, "eps": "2 km", "aggregates": EXTRAS["aggregates"]}
        run = db.dbscan(None, **given)
        db.connection.close()
        server.stop()
        (server.data / "standby.signal").touch()
        server.start()
        with psycopg.connect(db.url, autocommit=True) as db.connection:
            assert db.value("SELECT pg_is_in_recovery()")
            labels, clusters = (
                returned(db, f"dbscan_{p}", **given) for p in ("labels", "clusters")
            )
            assert by("id", labels) == by("id", stored(db, "r", "row_id"))
            assert by("cluster_id", clusters) == by("cluster_id", stored(db, "r_clusters"))
            check_holds_what_is_stored(pgdense.dbscan(db.url, **given), run)

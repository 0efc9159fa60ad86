"""A load is all or nothing, and a replaced table keeps what hangs on it."""

import sys
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

import pgdense
from pgdense import DatabaseError, OutputError, PgdenseError
from pgdense.api.loading import load, load_file
from pgdense.files.reading import records
from pgdense.postgres import loading
from tests.support.commands import run
from tests.support.database import Meddler, wait_until

OLD = "id,v,lon,lat\n1,1.5,8,47\n2,2.5,8.0001,47\n"
NEW = "id,v,lon,lat\n2,7,9,48\n3,8,9,48\n4,9,9,48\n"


@pytest.fixture
def file(tmp_path):
    def file(text):
        (path := tmp_path / "rows.csv").write_text(text)
        return path

    return file


@pytest.fixture
def old(db, file):
    load(db.url, file(OLD), table="t")


def ids(db, table="t"):
    return db.column(f"SELECT id FROM {table} ORDER BY id")


def test_a_plain_role_gets_a_table_that_is_ready_to_cluster(db, file, monkeypatch):
    monkeypatch.setattr(records, "_BATCH", 1)
    monkeypatch.setattr(loading, "_BYTES_IN_A_COPY", 100)
    _, url = db.role()
    assert load(url, file(NEW), table="My table").table == f'{db.schema}."My table"'

    here = f"'{db.schema}'"
    assert db.rows(f"SELECT type, srid FROM geometry_columns WHERE f_table_schema = {here}") == [
        ("POINT", 4326)
    ]
    indexes = db.column(f"SELECT indexdef FROM pg_indexes WHERE schemaname = {here}")
    assert {each.split("USING ")[1] for each in indexes} == {"btree (id)", "gist (geom)"}
    assert "geom" in db.column(f"SELECT attname FROM pg_stats WHERE schemaname = {here}")
    pgdense.dbscan(url, "My table", output="r", eps="50 m", min_points=2)
    assert db.labels() == [1, 1, 1]
    with pytest.raises(OutputError, match="may not create tables in schema pg_catalog"):
        load(url, file(OLD), table="pg_catalog.t")


def test_the_command(db, file, old):
    arguments = ["load", str(file(NEW)), "--table", "t", "--db", db.url]
    status, _, err = run(*arguments)
    assert (status, "already exists" in err, ids(db)) == (1, True, [1, 2])
    status, out, _ = run(*arguments, "--replace", "--x", "lat", "--y", "lon", "--srid", "4258")
    assert (status, "Loaded 3 rows" in out) == (0, True)
    assert db.column("SELECT DISTINCT ST_AsEWKT(geom) FROM t") == ["SRID=4258;POINT(48 9)"]


def test_the_extra_is_named_if_it_is_missing(db, file, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyogrio", None)
    with pytest.raises(PgdenseError, match="pip install pyogrio pyarrow"):
        pgdense.load(db.url, file(OLD), table="t")


def test_it_joins_the_callers_transaction_and_encoding(db, file):
    with psycopg.connect(db.url, client_encoding="latin1") as connection:
        connection.execute("SELECT")
        load(connection, file("é,lon,lat\nü,1,2"), table="t")
        assert connection.execute("SELECT é FROM t").fetchall() == [("ü",)]
        connection.rollback()
    assert db.tables() == []


@pytest.mark.parametrize("table", ["t", "new"])
def test_a_cancelled_load_changes_nothing(db, file, old, table):
    def cancel():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        load_file(db.connection, file("a,lon,lat\n1,2,3"), table, True, Meddler("index", cancel))
    assert (db.tables(), db.column("SELECT v FROM t ORDER BY id")) == (["t"], [1.5, 2.5])


def test_replacing_keeps_views_and_grants_and_lets_readers_read(db, file, old):
    role, url = db.role()
    db.run(f"CREATE VIEW seen AS SELECT * FROM t; GRANT SELECT ON t TO {role}")
    reader, early = db.session(url), db.session()
    reader.execute("BEGIN; SELECT FROM t")
    early.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")

    # The view keeps v a float, although its new values are whole.
    assert load(db.url, file(NEW), table="t", replace=True).columns["v"] == "double precision"
    assert ids(db, "seen") == [2, 3, 4]
    assert reader.execute("SELECT count(*) FROM t").fetchone() == (3,)
    assert early.execute("SELECT sum(v) FROM t").fetchone() == (4,)
    assert db.value(f"SELECT count(*) FROM pg_indexes WHERE schemaname = '{db.schema}'") == 2


def test_replacing_waits_for_a_writer_and_leaves_none_of_its_rows(db, file, old):
    writer = db.session()
    writer.execute("BEGIN; INSERT INTO t (id) VALUES (99)")
    with ThreadPoolExecutor() as threads:
        done = threads.submit(load, db.url, file(NEW), table="t", replace=True)
        try:
            wait_until(lambda: db.locks("relation = 't'::regclass AND NOT granted"))
        finally:
            writer.execute("COMMIT")
        done.result()
    assert ids(db) == [2, 3, 4]


def test_replacing_follows_the_files_columns_and_key(db, file, old):
    db.run("CREATE VIEW seen AS SELECT id, geom FROM t")
    loaded = load(db.url, file("id,w,lon,lat\n5,a,1,2\n5,b,1,2\n,c,1,2"), table="t", replace=True)
    assert "Dropped column v" in str(loaded)
    assert db.rows("SELECT row_id, id, w FROM t") == [(1, 5, "a"), (2, 5, "b"), (3, None, "c")]
    load(db.url, file(OLD), table="t", replace=True)
    assert db.rows("SELECT id, v FROM t") == [(1, 1.5), (2, 2.5)]


def test_replacing_finds_a_late_repeat_of_the_key(db, file, old, monkeypatch):
    monkeypatch.setattr(records, "_BATCH", 1)
    assert load(db.url, file(OLD + "1,0,0,0"), table="t", replace=True).key == "row_id"
    assert ids(db) == [1, 1, 2]


@pytest.mark.parametrize(
    ("statement", "text", "message"),
    [
        ("CREATE VIEW seen AS SELECT v FROM t", "id,lon,lat\n1,2,3", "view seen uses column v"),
        ("CREATE VIEW seen AS SELECT v FROM t", NEW.replace(",7,", ",x,"), "precision to text"),
        ("CREATE TABLE c (id int8 REFERENCES t ON DELETE CASCADE)", NEW, "foreign key .* of c"),
        ("CREATE TABLE c () INHERITS (t)", NEW, "not an ordinary table"),
        ("ALTER TABLE t RENAME TO c; CREATE VIEW t AS TABLE c", NEW, "not an ordinary table"),
        ("ALTER TABLE t ADD CHECK (id < 4)", NEW, "violates check constraint"),
    ],
)
def test_replacing_harms_nothing_else(db, file, old, statement, text, message):
    db.run(statement)
    with pytest.raises((OutputError, DatabaseError), match=message):
        load(db.url, file(text), table="t", replace=True)
    assert ids(db) == [1, 2]


def test_only_the_owner_replaces_and_never_a_result(db, file, old):
    with pytest.raises(OutputError, match="you do not own it"):
        load(db.role()[1], file(NEW), table="t", replace=True)
    db.dbscan(eps="50 m", min_points=2)
    with pytest.raises(OutputError, match="part of a pgdense result"):
        load(db.url, file(NEW), table="r", replace=True)

"""Other sessions read the result, and reload the source, while pgdense runs."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest

import pgdense
from pgdense import PgdenseError
from pgdense.api.functions import perform
from pgdense.compute.progress import Progress
from pgdense.run.call import Call
from tests.support.database import wait_until

LEVELS = ("READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE")
DIGESTS = [
    "SELECT md5(string_agg(t::text, '' ORDER BY id)) FROM r t",
    "SELECT md5(string_agg(t::text, '' ORDER BY cluster_id)) FROM r_clusters t",
    "SELECT md5(string_agg(t::text, '')) FROM r_run t",
]
# As a tile server calls one: it has the snapshot of its caller, and takes its locks only later.
STABLE_READER = f"""
CREATE FUNCTION digests(pause float8) RETURNS text[] STABLE LANGUAGE plpgsql AS $$
DECLARE found text[];
BEGIN
    {" ".join(f"PERFORM pg_sleep(pause); found := found || ({each});" for each in DIGESTS)}
    RETURN found;
END $$
"""
REPLACE = {"source": "t", "output": "r", "min_points": 2, "replace": True}


def read_in_one_snapshot(session, level, rng):
    with session.transaction():
        session.execute(f"SET TRANSACTION ISOLATION LEVEL {level}")
        if level == "READ COMMITTED":
            return tuple(session.execute("SELECT digests(%s)", [rng.random() / 50]).fetchone()[0])
        session.execute("SELECT pg_sleep(%s)", [rng.random() / 10])
        found = {each: session.execute(each).fetchone()[0] for each in rng.sample(DIGESTS, 3)}
        return tuple(found[each] for each in DIGESTS)


def test_every_read_is_a_whole_result(interface):
    db, rng, finished = interface, random.Random(0), threading.Event()
    db.points(np.random.default_rng(0).uniform(0, 1000, (1500, 2)))
    db.call("dbscan", eps=15, **REPLACE)
    db.run(STABLE_READER)
    whole = {tuple(map(db.value, DIGESTS))}

    def keep_reading(level):
        session, own_rng, seen = db.session(), random.Random(level), set()
        while not finished.is_set():
            seen.add(read_in_one_snapshot(session, level, own_rng))
        return seen

    with ThreadPoolExecutor() as threads:
        readers = [threads.submit(keep_reading, level) for level in LEVELS]
        try:
            for operation in rng.sample(["refresh", "dbscan"] * 6, 12):
                moved = f"id % 7 = {rng.randrange(7)}"
                db.run(f"UPDATE t SET id = -id, geom = ST_Translate(geom, 20, 0) WHERE {moved}")
                if operation == "refresh":
                    db.call("refresh", result="r")
                else:
                    db.call("dbscan", eps=rng.randint(10, 20), **REPLACE)
                whole.add(tuple(map(db.value, DIGESTS)))
                time.sleep(rng.random() / 10)
        finally:
            finished.set()
    assert len(whole) == 13
    for reader in readers:
        assert reader.result() <= whole
        assert len(reader.result()) > 2


@pytest.mark.parametrize("has_read", [False, True])
def test_an_old_snapshot_keeps_a_large_result_that_is_replaced(interface, has_read):
    """Such a result is loaded without its primary key, unless a reader is in the way."""
    db, reader = interface, interface.session()
    db.run(
        "CREATE TABLE t AS SELECT n AS id, ST_Point(n / 2 * 3 + n % 2, 0) AS geom"
        " FROM generate_series(0, 59999) AS n"
    )
    db.call("dbscan", eps=1, outline="none", **REPLACE)
    db.run("ALTER INDEX r_pkey RENAME TO mine")
    reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    reader.execute("SELECT FROM r, r_clusters LIMIT 1" if has_read else "SELECT")
    db.call("dbscan", eps=2, outline="none", **REPLACE)
    look = (
        "SELECT (SELECT count(DISTINCT cluster_id) FROM r), (SELECT count(*) FROM r_clusters),"
        " (SELECT cluster_id FROM r WHERE id = 59999)"
    )
    assert reader.execute(look).fetchone() == (30_000, 30_000, 30_000)
    reader.execute("COMMIT")
    assert reader.execute(look).fetchone() == (1, 1, 1)
    assert db.value("SELECT 'mine'::regclass <> 'r_clusters_pkey'::regclass")


def test_a_refresh_blocks_no_reader(db):
    db.points([0, 1, 10, 11])
    db.dbscan(eps=1, min_points=2)
    pgdense.refresh(db.url, "r")
    db.run("UPDATE t SET geom = ST_Point(id, 0, 32633); SET lock_timeout = 100")
    sizes = []

    class Reader(Progress):
        def finishing(self, report):
            sizes.extend(
                db.column("SELECT c.size FROM r_clusters c, r_run LEFT JOIN r_changes ON true")
            )
            sizes.append(db.value("SELECT count(DISTINCT cluster_id) FROM r"))

    perform("refresh", db.url, {"result": "r"}, Reader())
    assert sizes == [2, 2, 2]
    assert db.column("SELECT size FROM r_clusters") == [4]


NEW_ROWS = "SELECT n AS id, ST_Point(n, 0, 32633) AS geom FROM generate_series(1, 5) n"
PARTITIONED = (
    "ALTER TABLE t RENAME TO part; CREATE TABLE t (LIKE part) PARTITION BY RANGE (id);"
    " ALTER TABLE t ATTACH PARTITION part DEFAULT"
)
VIEW = "ALTER TABLE t RENAME TO base; CREATE VIEW t AS TABLE base"
RELOADS = {
    "truncate": ("SELECT", f"TRUNCATE t; INSERT INTO t {NEW_ROWS}"),
    "rewrite": ("SELECT", f"DELETE FROM t; INSERT INTO t {NEW_ROWS}; ALTER TABLE t ADD x serial"),
    "swap": (
        "SELECT",
        f"CREATE TABLE new AS {NEW_ROWS}; ALTER TABLE t RENAME TO old;"
        " ALTER TABLE new RENAME TO t; DROP TABLE old",
    ),
    "partition": (PARTITIONED, f"TRUNCATE part; INSERT INTO part {NEW_ROWS}"),
    "view redefined": (
        f"{VIEW}; CREATE TABLE green (LIKE base)",
        f"INSERT INTO green {NEW_ROWS}; CREATE OR REPLACE VIEW t AS TABLE green",
    ),
    "child exchanged": (
        "ALTER TABLE t RENAME TO blue; CREATE TABLE t (LIKE blue); ALTER TABLE blue INHERIT t;"
        " CREATE TABLE green (LIKE blue)",
        f"INSERT INTO green {NEW_ROWS}; ALTER TABLE blue NO INHERIT t; ALTER TABLE green INHERIT t",
    ),
    "partition exchanged": (
        f"{PARTITIONED}; CREATE TABLE green (LIKE part)",
        f"INSERT INTO green {NEW_ROWS}; ALTER TABLE t DETACH PARTITION part;"
        " ALTER TABLE t ATTACH PARTITION green DEFAULT",
    ),
    "base of a view": (VIEW, f"TRUNCATE base; INSERT INTO base {NEW_ROWS}"),
}


def refresh_during(db, setup, reload):
    db.points([0, 1, 2])
    db.run(setup)
    db.call("dbscan", eps=1, **REPLACE)
    db.run("ALTER TABLE r_clusters ADD name text; UPDATE r_clusters SET name = 'harbour'")
    loader = db.session()
    with ThreadPoolExecutor() as threads, loader.transaction():
        loader.execute(reload)
        run = threads.submit(db.call, "refresh", result="r")
        wait_until(lambda: db.waiting() or run.done())
    run.result()
    return db.rows("SELECT name, size FROM r_clusters")


@pytest.mark.parametrize("how", RELOADS)
def test_a_run_sees_the_rows_of_a_reload_that_it_waited_for(db, how):
    assert refresh_during(db, *RELOADS[how]) == [("harbour", 5)]


def test_a_change_that_was_rolled_back_is_none(db):
    db.points([0, 1, 2])
    db.run(VIEW)
    older = db.session()
    older.execute("BEGIN; SELECT pg_current_xact_id()")
    db.run("BEGIN; CREATE OR REPLACE VIEW t AS TABLE base LIMIT 1; ROLLBACK")
    assert db.cluster(eps=1, min_points=2) == [1, 1, 1]


def test_a_reload_is_seen_from_every_interface(interface):
    assert refresh_during(interface, *RELOADS["truncate"]) == [("harbour", 5)]


def test_a_callers_snapshot_that_is_older_than_a_reload_is_refused(db):
    db.points([0, 1, 2])
    db.dbscan(eps=1, min_points=2)
    caller = db.session()
    caller.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    db.run(RELOADS["truncate"][1])
    with pytest.raises(PgdenseError) as refusal:
        pgdense.dbscan(caller, eps=1, **REPLACE)
    assert refusal.value.sqlstate == "40001"
    caller.execute("COMMIT")
    assert db.labels() == [1, 1, 1]


def test_a_table_that_is_reloaded_at_every_try_is_given_up(db, monkeypatch):
    db.points([0, 1, 2])
    db.run("CREATE TABLE wanted AS SELECT id FROM t")

    def reload_first(*arguments, source=Call.source):
        db.run("TRUNCATE wanted; INSERT INTO wanted SELECT id FROM t")
        return source(*arguments)

    monkeypatch.setattr(Call, "source", reload_first)
    arguments = REPLACE | {"eps": 1, "filter": "id IN (TABLE wanted)"}
    with pytest.raises(PgdenseError, match="wanted has changed"):
        pgdense.dbscan(db.url, **arguments)
    assert db.tables() == ["t", "wanted"]


def cross_paths(db, first, second, **arguments):
    """An application runs two statements, and a run comes between them."""
    application = db.session()
    with ThreadPoolExecutor() as threads, application.transaction():
        application.execute(first)
        run = threads.submit(db.call, "dbscan", **REPLACE | arguments)
        wait([run], timeout=0.7)  # it gets as far as it can
        application.execute(second)
    run.result()


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("more", [{}, {"group_by": "g"}], ids=["same columns", "new columns"])
def test_a_reader_of_two_tables_never_gets_a_deadlock(interface, order, more):
    interface.points([0, 1, 10, 11], g=("int", [1] * 4))
    interface.call("dbscan", eps=1, **REPLACE)
    cross_paths(interface, *["TABLE r_clusters", "TABLE r"][::order], eps=20, **more)
    assert interface.labels() == [1] * 4


@pytest.mark.parametrize("is_first_run", [False, True])
@pytest.mark.parametrize("keys", [(1, 4), (4, 1)])
def test_a_writer_of_the_source_never_gets_a_deadlock(db, is_first_run, keys):
    db.points([0, 1, 10, 11], n=("int", [0] * 4))
    if not is_first_run:
        db.dbscan(eps=0.1, label_column="c")
    updates = [f"UPDATE t SET n = 1 WHERE id = {key}" for key in keys]
    cross_paths(db, *updates, eps=20, label_column="c")
    assert db.rows("SELECT n, c FROM t ORDER BY id") == [(1, 1), (0, 1), (0, 1), (1, 1)]


def test_the_source_stays_readable_while_a_new_label_column_is_filled(interface):
    db, gate = interface, interface.session()
    db.points([0, 1])
    db.run(
        "CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0"
        " AS $$ BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NEW; END $$;"
        " CREATE TRIGGER pause BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION pause();"
        " SET lock_timeout = 100"
    )
    with ThreadPoolExecutor() as threads, gate.transaction():
        gate.execute("SELECT pg_advisory_xact_lock(7)")
        run = threads.submit(db.call, "dbscan", eps=1, label_column="c", **REPLACE)
        wait_until(lambda: db.waiting() or run.done())
        assert db.column("SELECT c FROM t") == [None, None]
    run.result()
    assert db.column("SELECT c FROM t") == [1, 1]


def test_readers_do_not_queue_behind_a_run_that_waits_for_a_long_transaction(db):
    db.points([0, 1])
    db.dbscan(eps=1)
    slow = db.session()
    with ThreadPoolExecutor() as threads, slow.transaction():
        slow.execute("TABLE t")
        run = threads.submit(db.dbscan, eps=1, min_points=2, label_column="c")
        wait([run], timeout=0.5)
        queued = [time.sleep(0.01) or db.waiting() for _ in range(100)]
        assert not run.done()
    run.result()
    assert sum(queued) < 10
    assert db.column("SELECT c FROM t") == [1, 1]


@pytest.mark.parametrize("body", ["RETURN NULL", "RETURN OLD"])
def test_a_trigger_that_skips_the_labels_is_an_error(db, body):
    db.points([0, 1])
    db.run(
        f"CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; END $$;"
        " CREATE TRIGGER skip BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION skip()"
    )
    with pytest.raises(PgdenseError, match="a trigger or a rule keeps you"):
        db.dbscan(eps=1, min_points=2, label_column="c")
    assert db.tables() == ["t"]
    assert db.value("SELECT to_jsonb(t) ? 'c' FROM t") is False

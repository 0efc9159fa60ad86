"""Two worker processes on loopback give the tables that one process gives."""

import os
import signal

import dask
import psycopg
import pytest
import shapely
from distributed import Client, LocalCluster

import pgdense
from benchmarks.data import city
from pgdense import PgdenseError
from pgdense.api.functions import perform
from pgdense.compute.progress import Progress
from tests.support.cancelling import SECONDS, Impatient, scatter
from tests.support.commands import run, worker_thread
from tests.support.database import wait_until
from tests.support.runs import ARGUMENTS, call, everything, load_events, on_every_server


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        dask.config.set({"distributed.worker.profile.enabled": False}),
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize(
    "name", on_every_server(["dbscan", "fuzzy_border_dbscan", "st_dbscan"], "st_dbscan")
)
def test_identical_tables(db, client, name):
    load_events(db)
    arguments = ARGUMENTS.get(name, {"eps": "2 km"}) | {"group_by": "g", "outline": "concave"}
    call(db, name, **arguments)
    expected = everything(db)
    made = call(db, name, scheduler=client, memory="200 kB", **arguments)
    assert (everything(db), made.counts["blocks"] > 5) == (expected, True)
    assert "scheduler" not in made.parameters


def test_a_query_with_kept_columns_and_aggregates(db, client):
    load_events(db)
    arguments = {"query": "TABLE t", "eps": "2 km", "keep": "k", "aggregates": "max(k)"}
    db.dbscan(None, output="expected", **arguments)
    made = db.dbscan(None, scheduler=client, memory="200 kB", **arguments)
    assert (db.contents(), made.counts["blocks"] > 1) == (db.contents("expected"), True)


def test_shapes_and_a_predicate_from_the_shell(db, client):
    db.shapes(shapely.buffer(shapely.points(city(1500)), 200, quad_segs=1))
    pgdense.gdbscan(db.url, "t", output="r", predicate="ST_Intersects")
    options = ["--output=s", "--predicate=ST_Intersects", "--scheduler", client.scheduler.address]
    assert run("gdbscan", "t", *options, "--db", db.url)[0] == 0
    assert db.contents("s") == db.contents()
    assert db.value("SELECT (counts -> 'blocks')::int FROM s_run") > 1
    assert not any("scratch" in table for table in db.tables())


def test_a_worker_is_killed_while_the_source_is_written(db, client):
    db.points(city(20_000))
    db.dbscan(eps=300, output="before")
    victims = list(client.run(os.getpid).values())[:1]

    class Saboteur(Progress):
        def show(self, label, fraction):
            # By now the worker holds finished blocks, which must be read again.
            if victims and (fraction or 0) > 0.5:
                db.run("UPDATE t SET geom = ST_Translate(geom, 20000, 0) WHERE id % 2 = 0")
                os.kill(victims.pop(), signal.SIGKILL)

    arguments = {"source": "t", "output": "r", "eps": 300, "memory": "1 MB", "scheduler": client}
    perform("dbscan", db.url, arguments, Saboteur())
    assert not victims
    assert db.contents() == db.contents("before")
    assert pgdense.refresh(db.url, "r", scheduler=client).changed["shrunk"] > 0


def test_a_queued_job_uses_its_workers_scheduler_if_it_can(managed, client):
    db = managed
    db.points(city(3000), k=("text", range(3000)))
    statement = "CALL pgdense.dbscan('t', 'r', 300, key => '{}', replace => true)"
    with worker_thread(db.url, client.scheduler.address):
        for key, is_spread in (("id", True), ("k", False)):
            db.run(statement.format(key))
            assert db.value("SELECT (counts -> 'blocks')::int > 1 FROM r_run") == is_spread
        job = db.value(
            """SELECT pgdense._enqueue('refresh', '{"result": "r", "scheduler": "x"}')"""
        )
        with pytest.raises(psycopg.Error, match="does not take scheduler"):
            db.run(f"CALL pgdense.wait({job})")


def test_workers_read_as_the_callers_role(db, client):
    db.points(city(3000))
    role, _ = db.role()
    db.run(f"GRANT SELECT ON t TO {role}; ALTER TABLE t ENABLE ROW LEVEL SECURITY")
    db.run(f"CREATE POLICY odd ON t USING (id % 2 = 1); SET ROLE {role}")
    made = pgdense.dbscan(db.connection, "t", output="r", eps=300, scheduler=client)
    db.run("RESET ROLE")
    assert made.counts["rows"] == 1500


@pytest.mark.every_server
def test_what_other_connections_cannot_see(db, client):
    db.points([0, 1], k=("text", "ab"))
    db.run("CREATE TEMP TABLE mine AS TABLE t")

    def refused(message, source="t", **arguments):
        with pytest.raises(PgdenseError, match=message):
            pgdense.dbscan(db.connection, source, output="r", eps=1, scheduler=client, **arguments)

    refused("temporary table", "mine")
    db.run("CREATE EXTENSION file_fdw; CREATE SERVER files FOREIGN DATA WRAPPER file_fdw")
    db.run(
        "CREATE FOREIGN TABLE remote (id int, geom geometry(Point, 32633)) SERVER files"
        " OPTIONS (program 'echo 1,', format 'csv')"
    )
    refused("foreign table", "remote", key="id")
    refused("volatile", filter="random() < 2")
    refused("volatile", filter="random() < 2", keep="k")
    refused("uses now", filter="now() > '2000-01-01'", aggregates="max(k)")
    refused("temporary table", None, query="TABLE mine", keep="geom")
    refused("not one integer", key="k")
    refused("uses now", filter="now() > '2000-01-01'")
    refused("uses current_setting", filter="current_setting('app.x', true) IS NULL")
    refused("features", features="id")
    with db.connection.transaction():
        refused("caller's transaction")
    assert db.tables() == ["t"]


@pytest.mark.every_server
def test_workers_that_see_other_rows_are_caught(db, client):
    db.points([n // 2 for n in range(100)])
    db.run(
        "CREATE FUNCTION shift() RETURNS int STABLE LANGUAGE plpgsql AS"
        " $$BEGIN RETURN length(coalesce(current_setting('app.x', true), '')); END$$;"
        " SET app.x = 'y'"
    )
    with pytest.raises(PgdenseError, match="the 50 rows that the blocks found are not the 50"):
        pgdense.dbscan(
            db.connection, "t", output="r", eps=1, filter="id % 2 = shift()", scheduler=client
        )


def test_a_cancel_stops_the_blocks_that_are_running(db, client):
    def running():
        return sum(client.run(lambda dask_worker: dask_worker.state.executing_count).values())

    scatter(db, 80_000)
    heavy = {"eps_high": 9000, "min_points_high": 70_000, "scheduler": client}
    arguments = {"source": "t", "key": "id", "output": "r", **heavy}
    perform("fuzzy_dbscan", db.url, arguments | {"filter": "id < 9", "output": "compiled"})
    with pytest.raises(KeyboardInterrupt):
        perform("fuzzy_dbscan", db.url, arguments, Impatient())
    wait_until(lambda: not running(), SECONDS)

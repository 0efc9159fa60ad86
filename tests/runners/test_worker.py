"""CALL and submit through workers, for plain roles in a database without PL/Python."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg import errors
from psycopg.conninfo import make_conninfo

import pgdense
from pgdense.postgres.schema import jobs
from pgdense.runners.worker import Worker
from tests.support.commands import worker_process, worker_thread
from tests.support.database import Database, wait_until
from tests.support.runs import CALL
from tests.support.servers import temporary_server

pytestmark = pytest.mark.every_server

SUBMIT = "SELECT pgdense.submit('dbscan', 't', {}, eps => 20, min_points => 2, replace => true)"


class Analyst:
    """A plain role that may read t."""

    def __init__(self, db):
        self.db = db
        self.name, self.url = db.role()
        db.run(f"GRANT SELECT ON t TO {self.name}")
        self.session = db.session(self.url)
        self.run = self.session.execute

    def submit(self, output="r"):
        return self.run(SUBMIT.format(f"'{output}'")).fetchone()[0]

    def job(self, job):
        return self.db.rows("SELECT state, attempts FROM pgdense.jobs WHERE id = %s", [job])[0]

    def make_first_result(self):
        pgdense.dbscan(self.url, "t", output="r", eps=2, min_points=2)
        return self.db.contents()


@pytest.fixture
def db(managed):
    managed.points([0, 1, 10, 11, 12])
    return managed


@pytest.fixture
def ann(db):
    return Analyst(db)


def test_a_plain_role_calls_without_plpython(db, ann):
    assert db.rows("SELECT FROM pg_language WHERE lanname LIKE 'plpython%'") == []
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="no pgdense worker is running"):
        ann.run(CALL.format(2))
    assert pgdense.doctor(ann.url)[-1].remedy.startswith("Start `pgdense worker`")
    with worker_thread(ann.url):
        ann.run(CALL.format(2))
        assert not any(finding.remedy for finding in pgdense.doctor(ann.url))
    assert db.labels() == [2, 2, 1, 1, 1]
    assert "2 clusters in 5 rows" in ann.session.notices[-1]


def test_a_call_waits_for_a_worker_that_is_still_compiling(db, ann, monkeypatch):
    compiled = threading.Event()
    monkeypatch.setattr("pgdense.runners.worker.warm_up", compiled.wait)
    with worker_thread(ann.url):
        ann.run(CALL.format(2))
    compiled.set()
    assert db.labels() == [2, 2, 1, 1, 1]


def test_a_server_that_cannot_watch_its_clients(db, ann, monkeypatch):
    """One on Windows refuses any interval but 0, as all of them refuse a negative one."""
    monkeypatch.setitem(jobs.WATCH_THE_CLIENT, "client_connection_check_interval", "-1")
    db.run(f"ALTER ROLE {ann.name} SET idle_in_transaction_session_timeout = 200")
    with worker_thread(ann.url):
        ann.run(CALL.format(2))
    assert db.labels() == [2, 2, 1, 1, 1]


def test_submit_wait_and_cancel(db, ann):
    with ann.session.transaction():
        kept, dropped = ann.submit("kept"), ann.submit("dropped")
    assert "no pgdense worker" in ann.session.notices[0]
    assert ann.run(f"SELECT pgdense.cancel({dropped})").fetchone() == (True,)
    odd = ann.run("SELECT pgdense.submit('drop', result => 'kept', eps => 1)").fetchone()[0]
    with worker_thread(ann.url):
        ann.run(f"CALL pgdense.wait({kept})")
        with pytest.raises(errors.QueryCanceled, match="was cancelled"):
            ann.run(f"CALL pgdense.wait({dropped})")
        with pytest.raises(errors.InvalidParameterValue, match="drop does not take eps"):
            ann.run(f"CALL pgdense.wait({odd})")
    assert ann.run(f"SELECT pgdense.cancel({kept})").fetchone() == (False,)
    assert db.tables() == ["kept", "kept_clusters", "kept_run", "t"]


def test_a_running_job_shows_progress_and_can_be_cancelled(db, ann):
    before = ann.make_first_result()
    with worker_thread(ann.url), db.holding_up_the_last_write() as held_up:
        job = ann.submit()
        wait_until(
            lambda: (f"job {job}: write",) in ann.run("SELECT progress FROM pgdense.workers")
        )
        assert ann.run(f"SELECT pgdense.cancel({job})").fetchone() == (True,)
        wait_until(lambda: not held_up())
    assert db.contents() == before


def test_a_job_cancelled_at_the_last_moment_writes_nothing(db, ann):
    before = ann.make_first_result()
    with worker_process(ann.url) as worker:
        with db.holding_up_the_last_write() as held_up:
            job = ann.submit()
            wait_until(held_up)
            worker.send_signal(signal.SIGSTOP)
            ann.run(f"SELECT pgdense.cancel({job})")
        worker.send_signal(signal.SIGCONT)
        assert "interrupted" in next(line for line in worker.stderr if "started" not in line)
    assert db.contents() == before


@pytest.mark.parametrize(
    ("statements", "message"),
    [
        (["BEGIN", CALL.format(2)], "inside a transaction block(?s:.*)transaction: false"),
        (["BEGIN", "CALL pgdense.wait(1)"], "inside a transaction block"),
        (["CREATE TEMP TABLE t AS TABLE t", CALL.format(2)], "temporary table t"),
        (
            [
                "CREATE TEMP TABLE ids (id int)",
                "CALL pgdense.dbscan('t', 'r', 1, filter => 'id IN (TABLE ids)')",
            ],
            "temporary table ids",
        ),
    ],
)
def test_what_a_worker_cannot_do(db, ann, statements, message):
    *setup, call = statements
    for statement in setup:
        ann.run(statement)
    with worker_thread(ann.url), pytest.raises(psycopg.Error, match=message):
        ann.run(call)
    assert db.rows("SELECT FROM pgdense.jobs WHERE owner = %s", [ann.name]) == []


def test_row_security_is_refused_unless_the_caller_opts_in(db, ann):
    db.run("ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON t USING (id > 2)")
    ann.run("CREATE VIEW v AS SELECT * FROM t")
    with worker_thread(ann.url):
        for source in ("t", "v"):
            with pytest.raises(errors.InsufficientPrivilege, match="allow_row_security"):
                ann.run(f"CALL pgdense.dbscan('{source}', 'r', 2)")
        ann.run("CALL pgdense.dbscan('t', 'r', 2, allow_row_security => true)")
    assert db.column("SELECT id FROM r ORDER BY id") == [3, 4, 5]


def test_roles_are_kept_apart(db, ann):
    bob, job = Analyst(db), ann.submit()
    assert bob.run("SELECT FROM pgdense.jobs").fetchall() == []
    assert bob.run("UPDATE pgdense.jobs SET state = 'done'").rowcount == 0
    assert bob.run("DELETE FROM pgdense.jobs").rowcount == 0
    assert bob.run(f"SELECT pgdense.cancel({job})").fetchone() == (False,)
    with pytest.raises(errors.UndefinedObject):
        bob.run(f"CALL pgdense.wait({job})")
    forged = f"INSERT INTO pgdense.jobs (owner, operation) VALUES ('{ann.name}', 'drop')"
    for statement in (
        forged,
        "TRUNCATE pgdense.jobs",
        f"UPDATE pgdense.jobs SET owner = '{ann.name}'",
    ):
        with pytest.raises(errors.InsufficientPrivilege):
            bob.run(statement)
    # Not even a superuser's worker, which row security does not bind, takes another role's job.
    with worker_thread(bob.url), worker_thread(db.url):
        bob.run("CALL pgdense.dbscan('t', 'bobs', 2)")
        db.run("CALL pgdense.dbscan('t', 'admins', 2)")
        for escape in (f"set_config('role', '{ann.name}', false) > ''", "EXISTS (TABLE admins)"):
            with pytest.raises(errors.InsufficientPrivilege):
                bob.run("CALL pgdense.dbscan('t', 'x', 2, filter => %s)", [escape])
    assert ann.job(job) == ("queued", 0)


def test_a_worker_will_not_stand_in_for_another_role(db, ann):
    with pytest.raises(pgdense.PgdenseError, match=f"Log in as {ann.name}"):
        Worker(make_conninfo(db.url, options=f"-c role={ann.name}")).run()


def test_two_workers_share_one_queue(db, ann):
    with worker_thread(ann.url), worker_thread(ann.url):
        with ann.session.transaction():
            submitted = [ann.submit(f"r{n}") for n in range(12)]
        for job in submitted:
            ann.run(f"CALL pgdense.wait({job})")
    assert {ann.job(job) for job in submitted} == {("done", 1)}
    assert ann.run("SELECT count(DISTINCT worker) FROM pgdense.jobs").fetchone() == (2,)
    assert ann.run("SELECT FROM pgdense.workers").fetchall() == []


def test_the_job_of_a_killed_worker_is_retried(db, ann):
    before = ann.make_first_result()
    with ThreadPoolExecutor() as threads:
        with worker_process(ann.url) as worker, db.holding_up_the_last_write() as held_up:
            call = threads.submit(ann.run, CALL.format(20))
            wait_until(held_up)
            worker.kill()
            wait_until(lambda: not held_up())
        assert db.contents() == before
        with worker_thread(ann.url):
            call.result()
    assert ann.run("SELECT state, attempts FROM pgdense.jobs").fetchall() == [("done", 2)]
    assert db.labels() == [1] * 5


def test_a_job_that_keeps_losing_its_connection_is_given_up(db, ann):
    fatal = "pg_terminate_backend(pg_backend_pid())"
    with worker_thread(ann.url):
        with pytest.raises(psycopg.Error, match="lost by its worker 3 times"):
            ann.run("CALL pgdense.dbscan('t', 'r', 2, filter => %s)", [fatal])
        assert db.tables() == ["t"]
        ann.run(CALL.format(2))


@pytest.mark.parametrize(("signals", "state"), [(1, ("done", 1)), (2, ("queued", 0))])
def test_shutdown_finishes_the_job_or_hands_it_back(db, ann, signals, state):
    ann.make_first_result()
    with worker_process(ann.url) as worker:
        with db.holding_up_the_last_write() as held_up:
            job = ann.submit()
            wait_until(held_up)
            for number in (signal.SIGTERM, signal.SIGINT)[:signals]:
                worker.send_signal(number)
            if signals == 2:
                worker.wait(20)
        assert worker.wait(20) == 0
    assert ann.job(job) == state


@pytest.mark.skipif("PGDENSE_TEST_DB" in os.environ, reason="restarts the embedded server")
def test_a_server_restart_in_mid_run():
    with temporary_server() as server, worker_thread(server.url()):
        db = Database(server.url())
        db.points([0, 1, 10, 11, 12])
        db.dbscan(eps=2, min_points=2)
        blocker = db.session()
        blocker.execute("BEGIN; LOCK r_run IN SHARE MODE")
        job = db.value(SUBMIT.format("'r'"))
        wait_until(lambda: db.rows("SELECT FROM pg_locks WHERE NOT granted"))
        server.stop()
        server.start()
        blocker.close()
        db.connection.close()
        with psycopg.connect(db.url, autocommit=True) as db.connection:
            db.run(f"CALL pgdense.wait({job})")
            assert db.labels() == [1] * 5
            assert db.rows("SELECT state, attempts FROM pgdense.jobs") == [("done", 2)]

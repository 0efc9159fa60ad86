"""CALL through the PL/Python shim and its child process."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

import pgdense
from pgdense.postgres.schema import install
from tests.support.database import wait_until
from tests.support.runs import CALL

pytestmark = pytest.mark.every_server


@pytest.fixture
def db(db):
    db.points([0, 1, 10, 11, 12])
    return db


def children(connection):
    """The live child processes of a connection's backend."""
    if not Path(f"/proc/{connection.info.backend_pid}").exists():
        pytest.skip("the server's processes cannot be seen from here")
    parents = {
        path.parent: process_state(path.parent.name) for path in Path("/proc").glob("[0-9]*/stat")
    }
    return [
        int(p.name)
        for p, state in parents.items()
        if state and state[1] == str(connection.info.backend_pid)
    ]


def process_state(pid):
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return None if fields[0] == "Z" else fields


def kill(pid, number):
    try:
        os.kill(pid, number)
    except PermissionError:
        pytest.skip("the server's processes belong to another user")


def test_a_rolled_back_call_leaves_nothing(in_server):
    with in_server.connection.transaction(force_rollback=True):
        in_server.run("DELETE FROM t WHERE id = 5")
        in_server.run("CALL pgdense.dbscan('t', 'r', 2, 2, label_column => 'c', memory => '1 kB')")
        assert in_server.labels() == [1, 1, 2, 2]
    assert in_server.tables() == ["t"]
    assert in_server.value("SELECT to_jsonb(t) ? 'c' FROM t") is False


def test_temporary_tables_and_functions(in_server):
    in_server.run("CREATE TEMP TABLE few AS SELECT * FROM t WHERE id < 3")
    in_server.run(
        "CREATE FUNCTION nightly() RETURNS void LANGUAGE plpgsql"
        " AS $$ BEGIN CALL pgdense.dbscan('few', 'r', 2, 2); END $$; SELECT nightly()"
    )
    assert in_server.labels() == [1, 1]


def test_the_callers_rights_and_row_security_apply(in_server):
    role, url = in_server.role()
    caller = in_server.session(url)
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        caller.execute(CALL.format(2))
    in_server.run(f"GRANT SELECT ON t TO {role}; ALTER TABLE t ENABLE ROW LEVEL SECURITY")
    in_server.run("CREATE POLICY mine ON t USING (id > current_setting('app.floor')::int)")
    caller.execute("SET app.floor = 2")
    caller.execute(CALL.format(2))
    assert in_server.column("SELECT id FROM r ORDER BY id") == [3, 4, 5]
    assert (
        in_server.value("SELECT relowner::regrole::text FROM pg_class WHERE oid = 'r'::regclass")
        == role
    )
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        caller.execute(
            "CALL pgdense.dbscan('t', 'x', 2, filter => 'EXISTS (SELECT FROM pg_authid)')"
        )


def test_the_child_is_kept_for_the_session_and_no_longer(in_server):
    caller = in_server.session()
    caller.execute(CALL.format(2))
    [child] = children(caller)
    with pytest.raises(psycopg.errors.InvalidParameterValue):
        caller.execute(CALL.format(-1))
    with pytest.raises(psycopg.errors.QueryCanceled):
        caller.execute("SET LOCAL statement_timeout = 10; SELECT pg_sleep(5)")
    caller.execute(CALL.format(2))
    assert children(caller) == [child]
    caller.close()
    wait_until(lambda: not process_state(child))


def test_an_idle_child_ends_and_the_next_call_starts_another(
    new_database, server_python, monkeypatch
):
    db = new_database(postgis=True)
    monkeypatch.setattr(install, "IDLE_SECONDS", 0.3)
    pgdense.install(db.url, python=server_python)
    db.points([0, 1])
    caller = db.session()
    for eps, labels in ((2, [1, 1]), (0.5, [None, None])):
        caller.execute(CALL.format(eps))
        assert db.labels() == labels
        wait_until(lambda: not children(caller), 20)


def test_a_busy_child_ends_with_its_parent():
    """It may be computing, and so not reading its pipe, when its backend is killed."""
    child = "from pgdense.runners import child; child._Watchdog().start(); print()\nwhile 1: pass"
    parent = (
        f"import subprocess, sys; command = [sys.executable, '-uc', {child!r}];"
        " child = subprocess.Popen(command, stdout=subprocess.PIPE);"
        " child.stdout.readline(); print(child.pid)"
    )
    pid = int(subprocess.check_output([sys.executable, "-c", parent], stderr=subprocess.DEVNULL))
    wait_until(lambda: not process_state(pid), 20)


def test_no_child_outlives_a_terminated_backend(in_server):
    caller = in_server.session()
    caller.execute(CALL.format(2))
    [child], before = children(caller), in_server.contents()
    with ThreadPoolExecutor() as threads, in_server.holding_up_the_last_write() as held_up:
        call = threads.submit(caller.execute, CALL.format(20))
        in_server.run("SELECT pg_terminate_backend(%s)", wait_until(held_up))
        with pytest.raises(psycopg.OperationalError):
            call.result()
    wait_until(lambda: not process_state(child))
    assert in_server.contents() == before


def test_a_killed_child_is_an_ordinary_error(in_server):
    caller = in_server.session()
    caller.execute(CALL.format(2))
    [child], before = children(caller), in_server.contents()
    with ThreadPoolExecutor() as threads:
        with in_server.holding_up_the_last_write() as held_up:
            call = threads.submit(caller.execute, CALL.format(20))
            wait_until(held_up)
            kill(child, signal.SIGKILL)
        with pytest.raises(psycopg.Error, match="ended unexpectedly, with status -9"):
            call.result()
    assert in_server.contents() == before
    caller.execute(CALL.format(20))
    assert in_server.labels() == [1] * 5


def test_a_timeout_does_not_wait_for_a_busy_child(in_server):
    caller = in_server.session()
    caller.execute(CALL.format(2))
    [child] = children(caller)
    kill(child, signal.SIGSTOP)
    caller.execute("SET statement_timeout = 200")
    with pytest.raises(psycopg.errors.QueryCanceled, match="statement timeout"):
        caller.execute(CALL.format(20))
    assert children(caller) == []


def test_caps_hold(new_database, server_python):
    db = new_database(postgis=True)
    pgdense.install(db.url, python=server_python, max_memory="64 kB", max_threads=1)
    db.points(list(range(1000)))
    caller = db.session()
    caller.execute("CALL pgdense.dbscan('t', 'r', 1, memory => '9 TB', threads => 999)")
    [(parameters, counts)] = db.rows("SELECT parameters, counts FROM r_run")
    assert (parameters["memory"], parameters["threads"]) == ("65536 bytes", 1)
    assert counts["blocks"] > 1
    # Installing compiled the kernels.
    assert not any("Compiling" in notice for notice in caller.notices)

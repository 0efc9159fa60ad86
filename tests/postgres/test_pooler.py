"""Behind a real PgBouncer in transaction mode, which lends one backend to many clients."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

import pgdense
from tests.support.commands import worker_thread
from tests.support.database import wait_until

POOL_SIZE = 3
# Loading a library adds settings of its own, which have a dot.
SETTINGS = "SELECT name, setting FROM pg_settings WHERE name !~ '[.]|application_name'"


@pytest.fixture
def pooled(managed):
    """The URL of a pooler in front of the managed database."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        pytest.skip("no pgbouncer to run")
    info = managed.connection.info
    server = make_conninfo(
        host=info.host, port=info.port, dbname=info.dbname, user=info.user
    ) + f" password={info.password}" * bool(info.password)
    # It will not run as root, so it runs as the owner of the server's socket.
    account = {}
    if os.geteuid() == 0:
        account["user"] = Path(info.host).owner() if info.host.startswith("/") else "nobody"
    with tempfile.TemporaryDirectory() as folder:
        if account:
            shutil.chown(folder, **account)
        settings = Path(folder, "pgbouncer.ini")
        settings.write_text(
            f"[databases]\npooled = {server}\n[pgbouncer]\nunix_socket_dir = {folder}\n"
            f"auth_type = any\npool_mode = transaction\ndefault_pool_size = {POOL_SIZE}\n"
            "server_round_robin = 1\n"
        )
        with subprocess.Popen([program, "--quiet", settings], **account) as process:
            wait_until(Path(folder, ".s.PGSQL.6432").exists, 20)
            yield make_conninfo(host=folder, port=6432, dbname="pooled", user=info.user)
            process.kill()


def every_backend(db, url):
    """What the next client would inherit from each: settings, locks, channels, statements."""
    sessions = [db.session(url) for _ in range(POOL_SIZE)]
    leftovers = (
        "SELECT pg_listening_channels(), '' UNION ALL SELECT name, '' FROM pg_prepared_statements"
        " UNION ALL SELECT mode, '' FROM pg_locks"
        " WHERE locktype = 'advisory' AND pid = pg_backend_pid()"
    )
    for session in sessions:
        session.execute("BEGIN")
    found = [set(session.execute(f"{SETTINGS} UNION ALL {leftovers}")) for session in sessions]
    for session in sessions:
        session.close()
    return found


def test_python_and_a_worker_leave_nothing_on_the_pools_backends(managed, pooled):
    db = managed
    db.points([0, 1, 10, 11, 12], k=("text", "abcde"))
    before = every_backend(db, pooled)
    source, output = f"{db.schema}.t", f"{db.schema}.r"
    pgdense.dbscan(pooled, source, output=output, eps=2, min_points=2, label_column="c")
    pgdense.refresh(pooled, output)
    assert db.labels() == [2, 2, 1, 1, 1]

    with worker_thread(pooled):
        db.run("SET TimeZone = 'Asia/Tokyo'")
        for eps in range(2, 10):  # more than it takes for a driver to prepare a statement
            db.run(f"CALL pgdense.dbscan('t', 'direct', {eps}, 2, key => 'k', replace => true)")
        db.session(pooled).execute(
            f"CALL pgdense.dbscan('{source}', '{output}', 20, 2, replace => true)"
        )
        with pytest.raises(psycopg.errors.DivisionByZero):
            db.run("CALL pgdense.dbscan('t', 'x', 2, filter => '1 / (id - 2) > 0')")
    assert db.labels() == db.column("SELECT cluster_id FROM direct") == [1] * 5
    assert every_backend(db, pooled) == before


def test_a_pooled_job_can_be_cancelled(managed, pooled):
    db = managed
    db.points([0, 1])
    db.dbscan(eps=2, min_points=2)
    before = db.contents()
    with worker_thread(pooled), db.holding_up_the_last_write() as held_up:
        job = db.value("SELECT pgdense.submit('dbscan', 't', 'r', eps => 0.5, replace => true)")
        wait_until(held_up)
        assert db.value(f"SELECT pgdense.cancel({job})")
        wait_until(lambda: db.value("SELECT bool_and(progress IS NULL) FROM pgdense.workers"))
    assert db.contents() == before

"""Runs the real programs: `pgdense`, its worker, and PostgreSQL's clients."""

import os
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import psycopg

from pgdense.embedded.server import EmbeddedServer
from pgdense.runners.worker import Worker
from tests.support.database import wait_until


def start(*arguments, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    return subprocess.Popen(
        [sys.executable, "-m", "pgdense", *arguments],
        env=inherited | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def client_program(name, *arguments, stdin=None):
    """Run psql or pg_dump: the embedded server's, or for another server the one on the path."""
    program = name if "PGDENSE_TEST_DB" in os.environ else EmbeddedServer().programs / "bin" / name
    return subprocess.run([program, *arguments], input=stdin, capture_output=True, text=True)


@contextmanager
def worker_thread(url, scheduler=None):
    worker = Worker(url, scheduler)
    thread = threading.Thread(target=worker.run)
    thread.start()
    try:
        wait_until(lambda: worker.ready.is_set() or not thread.is_alive())
        yield worker
    finally:
        worker.stop()
        worker.stop()
        # An idle worker would notice only at its next poll.
        with suppress(psycopg.OperationalError), psycopg.connect(url) as connection:
            connection.execute("NOTIFY pgdense_jobs")
        thread.join()


@contextmanager
def worker_process(url):
    with start("worker", "--db", url) as process:
        try:
            assert any("Serving" in line for line in process.stderr)
            yield process
        finally:
            process.kill()


def run(*arguments, **variables):
    """The exit status, standard output and standard error."""
    process = start(*arguments, **variables)
    out, err = process.communicate(timeout=300)
    return process.returncode, out, err

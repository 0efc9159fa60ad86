"""A cancel ends the computing too, and not only the wait for it.

Left alone, each thread's first chunk of these runs would take far longer than the tests allow.
"""

import os
import signal
import threading

import numpy as np
import pytest
import shapely

import pgdense
from pgdense import arrays
from pgdense.api.functions import perform
from pgdense.compute import killable
from pgdense.compute.pool import Pool
from tests.support.cancelling import SECONDS, Impatient, scatter
from tests.support.commands import worker_thread
from tests.support.database import wait_until


def is_computing():
    return any(thread.name.startswith("pgdense") for thread in threading.enumerate())


@pytest.mark.parametrize(
    ("name", "heavy"),
    [
        ("hdbscan", {"min_points": 40_000}),
        ("fn_dbscan", {"eps": 9000, "min_cardinality": 50_000}),
        ("dbscan", {"eps": 4000, "min_points": 200_000}),
    ],
)
def test_a_run_on_a_table_stops(db, name, heavy):
    scatter(db, 400_000 if name == "dbscan" else 100_000)
    arguments = {"source": "t", "key": "id", "output": "r", **heavy}
    perform(name, db.url, arguments | {"filter": "id < 9", "output": "compiled"})
    with pytest.raises(KeyboardInterrupt):
        perform(name, db.url, arguments, Impatient())
    wait_until(lambda: not is_computing(), SECONDS)
    assert "r" not in db.tables()


def test_one_long_outline_stops(db):
    scatter(db, 150_000)
    lines = "SELECT id, ST_MakeLine(geom, ST_Translate(geom, 1, 1)) AS geom FROM t"
    db.run(f"CREATE TABLE s AS {lines}")
    arguments = {"source": "s", "key": "id", "output": "r", "eps": 99, "outline": "dissolve"}
    perform("dbscan", db.url, arguments | {"filter": "id < 9", "min_points": 1, "output": "few"})
    with pytest.raises(KeyboardInterrupt):
        perform("dbscan", db.url, arguments, Impatient(12))
    wait_until(lambda: not is_computing(), SECONDS)


def test_a_long_call_gives_the_same_from_its_own_process(db, monkeypatch):
    scatter(db, 500)
    arguments = {"key": "id", "eps": 2000, "outline": "concave"}
    db.dbscan(output="here", **arguments)
    monkeypatch.setattr(killable, "_SECONDS_WORTH_A_PROCESS", 0)
    db.dbscan(**arguments)
    assert db.contents() == db.contents("here")
    with Pool(1) as pool:
        assert pool.run(killable.call, 9, os.getppid) == os.getpid()
        with pytest.raises(ZeroDivisionError):
            pool.run(killable.call, 9, divmod, 1, 0)


@pytest.fixture
def interruptible():
    """Handle Ctrl-C, which a shell's background jobs are started to ignore."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_stops_one_long_distance_between_arrays(interruptible):
    def cluster(vertices):
        tracks = np.random.default_rng(0).random((2, vertices, 2))
        tracks[:, 0] = tracks[:, -1] = 0.5
        arrays.hdbscan(shapely.linestrings(tracks), min_points=2, metric="frechet")

    cluster(5)
    ctrl_c = (threading.main_thread().ident, signal.SIGINT)
    threading.Timer(0.7, signal.pthread_kill, ctrl_c).start()
    with pytest.raises(KeyboardInterrupt):
        cluster(150_000)
    wait_until(lambda: not is_computing(), SECONDS)


def test_a_cancelled_job_ends_its_transaction_and_frees_the_worker(managed):
    db = managed
    scatter(db, 200_000)
    pgdense.hdbscan(db.url, "t", key="id", output="compiled", filter="id < 9")
    submit = "SELECT pgdense.submit('hdbscan', 't', 'r', key => 'id', min_points => 5000)"
    on_source = "relation = 't'::regclass"
    with worker_thread(db.url):
        wait_until(lambda: not is_computing())  # its own warming up
        job = db.value(submit)
        progress = "SELECT progress FROM pgdense.workers"
        wait_until(lambda: any("cluster" in (text or "") for text in db.column(progress)))
        assert db.locks(on_source)
        assert db.value(f"SELECT pgdense.cancel({job})")
        wait_until(lambda: not db.locks(on_source) and not is_computing(), SECONDS)
    assert "r" not in db.tables()


def test_an_error_that_closes_the_pool_is_not_taken_for_a_cancel():
    with pytest.raises(pgdense.ParameterError, match="coordinates"):
        pgdense.arrays.soft_dbscan([1, 2, 3], eps=1, min_points=2, metric=lambda a, b: abs(a - b))

"""A run keeps to `memory` or refuses, whatever the data makes of it; and so for room on disk."""

import re
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import shapely

import pgdense
from benchmarks.data import city
from pgdense import PgdenseError
from pgdense.compute.store import Store
from pgdense.postgres.connect import ClientSession
from tests.support.runs import call, everything, load_events


@pytest.fixture
def strictly(monkeypatch):
    """Small budgets count too, so that small tables can outgrow them."""
    monkeypatch.setattr("pgdense.compute.budget.UNNOTICED", 0)


def uniform(count, side):
    return np.random.default_rng(0).uniform(0, side, (count, 2))


def peak_megabytes(run):
    tracemalloc.start()
    try:
        return run(), tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def refused(run, message):
    """Returns the memory that the hint asks for."""
    with pytest.raises(PgdenseError, match=message) as refusal:
        run()
    assert refusal.value.sqlstate == "53200"
    return re.search(r"'(\d+ MB)'", refusal.value.hint)[1]


@pytest.mark.usefixtures("strictly")
def test_rows_with_many_memberships_are_read_in_smaller_blocks(db):
    db.points(uniform(20_000, 1265))
    arguments = {"eps_low": 4, "eps_high": 30, "min_points": 2, "threads": 1}
    run = partial(call, db, "fuzzy_border_dbscan", **arguments)
    assert run(memory="16 MB", dry_run=True).plan["blocks"] == 1
    run(output="whole")
    made, peak = peak_megabytes(partial(run, memory="16 MB"))
    assert made.counts["blocks"] > 1
    assert peak < 16
    assert not db.rows("TABLE whole_memberships EXCEPT TABLE r_memberships")
    assert db.value("SELECT count(*) FROM r_memberships") > 130_000


def test_memberships_that_no_block_can_hold_are_refused_before_they_are_listed(db):
    db.points(uniform(20_000, 1265))
    run = partial(call, db, "fuzzy_border_dbscan", eps_low=4, min_points=2, memory="40 MB")
    run(eps_high=5, filter="id < 500")  # loads what is loaded once
    _, peak = peak_megabytes(lambda: refused(partial(run, eps_high=400), "within twice eps"))
    assert peak < 40


def test_a_cut_that_triangulates_is_refused_before_any_row_is_read(db):
    db.points(uniform(2000, 1000))
    run = partial(call, db, "hdbscan", memory="2 MB")
    run(cut="eom")
    enough = refused(partial(run, cut="alpha_shape", dry_run=True), "all 2,000 rows")
    refused(partial(pgdense.recut, db.url, "r", cut="alpha_shape", memory="2 MB"), "all 2,000")
    assert run(cut="alpha_shape", memory=enough).counts["clusters"]


@pytest.mark.usefixtures("strictly")
@pytest.mark.parametrize("outline", ["concave", "dissolve"])
def test_an_outline_that_outgrows_the_budget_is_refused(db, outline):
    db.points(uniform(1500, 100))
    run = partial(db.dbscan, eps=10, outline=outline, memory="2 MB", threads=8)
    assert run(memory=refused(run, "all the 1,500 vertices")).counts["clusters"] == 1
    db.points(uniform(1500, 100).round(-1))  # a stack is one vertex
    assert run().counts["clusters"] == 1


@pytest.mark.every_server
@pytest.mark.usefixtures("strictly")
def test_more_clusters_than_can_be_numbered_are_refused(db):
    db.points(range(20_000))
    run = partial(db.dbscan, eps=0.1, min_points=1, memory="1 MB")
    enough = refused(run, "20,000 clusters")
    assert run(memory=enough).counts["clusters"] == 20_000
    again = partial(pgdense.refresh, db.url, "r", memory=enough)  # which also matches them
    assert not any(again(memory=refused(again, "20,000 clusters")).changed.values())


@pytest.mark.parametrize(
    ("name", "key", "eps"),
    [
        ("hdbscan", "id", None),
        ("optics", "k", None),
        ("dbscan", "id", 200),
        ("dbscan", "k", 90_000),
    ],
)
def test_no_statement_returns_more_than_postgresql_can(db, monkeypatch, name, key, eps):
    load_events(db)
    arguments = {"key": key, "group_by": "g", "weight": "w", "eps": eps and f"{eps} m"}
    call(db, name, **arguments)
    expected, sizes, query = everything(db), [], ClientSession.query

    def record(session, statement, *parameters):
        rows = query(session, statement, *parameters)
        if "AS block" in statement:
            sizes.append(sum(len(value) for value in rows[0] if isinstance(value, bytes | str)))
        return rows

    monkeypatch.setattr("pgdense.postgres.reading.points.MOST_BYTES", 10_000)  # half the limit
    monkeypatch.setattr(ClientSession, "query", record)
    call(db, name, output="pieces", **arguments)
    assert everything(db, "pieces") == expected
    assert max(sizes) <= 20_000 < sum(sizes) / 2


@pytest.fixture
def full_disk(monkeypatch):
    if not Path("/dev/full").exists():
        pytest.skip("this system has no /dev/full")
    monkeypatch.setattr(tempfile, "TemporaryFile", partial(Path("/dev/full").open, "w+b"))


@pytest.mark.every_server
@pytest.mark.usefixtures("full_disk")
@pytest.mark.parametrize("of_points", [True, False])
def test_no_room_for_temporary_files(db, of_points):
    if of_points:
        db.points(city(3000))
    else:  # too large to cut round
        db.shapes(shapely.buffer(shapely.points(city(100)), 90_000))
    with pytest.raises(PgdenseError, match="no room for temporary files") as error:
        db.dbscan(eps=100, memory="100 kB")
    assert (error.value.sqlstate, "TMPDIR" in error.value.hint) == ("53100", True)
    assert db.tables() == ["t"]
    db.dbscan(eps=100)


@pytest.mark.usefixtures("full_disk")
def test_a_mapped_array_gets_its_room_before_it_is_written():
    with pytest.raises(PgdenseError, match="no room for temporary files"):
        Store(on_disk=True).empty(1000, 3)

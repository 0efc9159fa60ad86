"""Each operation waits for a distant server only a few times."""

import pytest

import pgdense
from benchmarks.data import city
from benchmarks.relay import Relay
from pgdense.postgres.connect import ClientSession

DBSCAN = {"source": "t", "output": "r", "eps": "2 km"}


@pytest.mark.parametrize(
    ("operation", "arguments", "most"),
    [
        ("dbscan", DBSCAN | {"output": "new"}, 6),
        ("dbscan", DBSCAN | {"output": "new", "key": "code"}, 6),
        ("dbscan", DBSCAN | {"output": "new", "filter": "id > 5", "group_by": "lot"}, 8),
        ("hdbscan", {"source": "t", "output": "new"}, 6),
        ("dbscan", DBSCAN | {"replace": True}, 8),
        ("refresh", {"result": "r"}, 13),
        ("assign", {"result": "r", "source": "t"}, 16),
        ("suggest", {"source": "t"}, 4),
        ("drop", {"result": "r"}, 5),
    ],
)
def test_round_trips_after_connecting(db, operation, arguments, most):
    codes, lots = [f"n{n}" for n in range(500)], "ab" * 250
    db.points(city(500), code=("text", codes), lot=("text", lots))
    pgdense.dbscan(db.url, **DBSCAN)
    with Relay(db.url) as relay, db.session(relay.url) as connection:
        connecting = relay.round_trips
        getattr(pgdense, operation)(connection, **arguments)
        assert 2 <= relay.round_trips - connecting <= most


@pytest.mark.parametrize("key", ["int2", "int4", "int8"])
@pytest.mark.parametrize(
    ("name", "arguments"), [("optics", {}), ("hdbscan", {}), ("fuzzy_dbscan", {"eps_high": 9000})]
)
def test_copy_stores_what_insert_does(db, monkeypatch, key, name, arguments):
    db.points([*map(tuple, city(200).tolist()), None], k=(key, range(-100, 101)))
    tables = {}
    for copies in (False, True):
        monkeypatch.setattr(ClientSession, "should_copy", lambda _, n, yes=copies: yes and n > 0)
        getattr(pgdense, name)(db.url, "t", output="r", key="k", **arguments)
        written = sorted(set(db.tables()) - {"t", "r_run"})
        tables[copies] = [db.rows(f"TABLE {table} ORDER BY 1, 2") for table in written]
        pgdense.drop(db.url, "r")
    assert tables[True] == tables[False]
    assert len(tables[True][0]) == 201

"""A source that is read in blocks gives the result of one block, through its index."""

import numpy as np
import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pgdense
from benchmarks.data import city
from pgdense.api import perform
from pgdense.db.connect import ClientSession
from pgdense.progress import Progress


def globe(count, seed=0):
    """Everywhere, with crowds at the poles and on the antimeridian."""
    rng = np.random.default_rng(seed)
    lonlat = rng.uniform([-180, -90], [180, 90], (count, 2))
    lonlat[::5, 0] = (rng.normal(0, 3, len(lonlat[::5])) % 360) - 180
    return lonlat


@pytest.fixture
def statements(monkeypatch):
    """Every statement that runs send to the real server."""
    seen, query = [], ClientSession.query

    def record(session, statement, *parameters):
        seen.append(statement)
        return query(session, statement, *parameters)

    monkeypatch.setattr(ClientSession, "query", record)
    return seen


def assert_blocks_change_nothing(db, memory, source="t", **arguments):
    assert db.dbscan(source, **arguments).counts["blocks"] == 1
    whole = db.contents()
    run = db.dbscan(source, memory=memory, threads=1, **arguments)
    assert db.contents() == whole
    return run.counts


@settings(max_examples=30)
@given(
    st.lists(st.tuples(st.integers(0, 30), st.integers(0, 6)), min_size=1, max_size=80),
    st.sampled_from([0, 1, 2, 3]),
    st.integers(1, 5),
    st.sampled_from(["1 kB", "3 kB"]),
)
def test_any_seam(db, points, eps, min_points, memory):
    db.points(points)
    assert_blocks_change_nothing(db, memory, eps=eps, min_points=min_points)


def test_a_seam_through_a_contested_border(db):
    db.points([0, 1, 2, 8, 17, 27, 33, 34, 35])
    assert assert_blocks_change_nothing(db, "1500", eps=10, min_points=4)["blocks"] == 2


@pytest.mark.parametrize("memory", ["2 kB", "10 kB", "100 kB"])
def test_a_chain_crosses_every_block(db, memory):
    db.points(list(range(1000)))
    counts = assert_blocks_change_nothing(db, memory, eps=1, min_points=3)
    assert counts["clusters"] == 1
    assert counts["blocks"] > 2


@pytest.mark.parametrize(
    ("expression", "arguments"),
    [
        ("geom", {}),
        ("geom::geography", {}),
        ("ST_ShiftLongitude(geom)", {}),
        ("ST_Transform(ST_Scale(geom, 1, 0.94), 3857)", {}),
        ("ST_Force3D(geom, -3e6 * (id % 2))", {"metric": "3d"}),
    ],
)
@pytest.mark.parametrize("index", [True, False])
def test_the_globe(db, expression, arguments, index):
    db.points(globe(3000), 4326)
    db.run(f"CREATE TABLE s AS SELECT id, {expression} AS geom FROM t")
    if index:
        db.run("CREATE INDEX ON s USING gist (geom)")
    counts = assert_blocks_change_nothing(db, "40 kB", "s", eps="250 km", min_points=4, **arguments)
    assert min(counts["blocks"], counts["clusters"]) > 10


def test_groups_weights_and_text_keys(db):
    rng = np.random.default_rng(0)
    columns = {
        "k": ("text", [f"k{n}" for n in rng.permutation(5000)]),
        "g": ("text", rng.choice(["a", "b", None], 5000)),
        "w": ("float8", rng.uniform(0, 2, 5000).tolist()),
    }
    db.points(city(5000), **columns)
    counts = assert_blocks_change_nothing(db, "100 kB", eps=900, key="k", group_by="g", weight="w")
    assert min(counts["blocks"], counts["clusters"]) > 10


@pytest.mark.parametrize(
    ("srid", "kind", "eps"),
    [(32633, "geometry", 50), (4326, "geometry", "9 km"), (4326, "geography", 9000)],
)
def test_blocks_are_read_through_the_gist_index(db, statements, srid, kind, eps):
    db.points(city(40_000) if srid != 4326 else globe(40_000), srid, kind)
    run = db.dbscan(eps=eps, memory="250 kB")
    reads = [s for s in statements if "ST_DWithin" in s and not s.startswith("EXPLAIN")]
    assert len(reads) == run.counts["blocks"] > 30
    for read in reads:
        plan = "\n".join(db.column(f"EXPLAIN {read}"))
        assert "t_geom_idx" in plan
        assert "Seq Scan" not in plan
    assert not any("pgdense_scratch" in statement for statement in statements)


def test_a_source_without_an_index_is_staged_and_left_alone(db, statements):
    db.points(city(3000), index=False)
    assert_blocks_change_nothing(db, "100 kB", eps=500)
    assert any(statement.startswith("CREATE UNLOGGED") for statement in statements)
    assert db.column("SELECT indexname FROM pg_indexes WHERE tablename = 't'") == ["t_pkey"]
    assert db.tables() == ["r", "r_clusters", "r_run", "t"]


def test_a_volatile_filter_is_evaluated_once(db):
    db.points(city(4000))
    db.dbscan(eps=900, filter="random() < 0.5", memory="50 kB")
    db.dbscan(eps=900, filter="id IN (SELECT id FROM r)", output="again")
    assert db.contents() == db.contents("again")


@pytest.mark.parametrize("in_callers_transaction", [False, True])
def test_all_blocks_see_one_snapshot(db, in_callers_transaction):
    db.points(city(3000))
    db.dbscan(eps=900, output="before")

    class Meddler(Progress):
        def show(self, label, fraction):
            if label.startswith("read block 2 of"):
                db.run("UPDATE t SET geom = ST_Translate(geom, 20000, 0) WHERE id % 2 = 0")

    with psycopg.connect(db.url) as connection:
        if in_callers_transaction:
            connection.execute("SELECT")
        arguments = {"source": "t", "output": "r", "eps": 900, "memory": "100 kB"}
        perform("dbscan", connection, arguments, Meddler())
    assert db.contents() == db.contents("before")
    db.dbscan(eps=900, output="after")
    assert db.contents("after") != db.contents("before")


def test_a_key_repeated_in_two_blocks(db):
    db.points(list(range(0, 1000, 10)), k=("int", [*range(99), 0]))
    with pytest.raises(pgdense.SourceError, match="0 is repeated"):
        db.dbscan(eps=1, key="k", memory="2 kB")

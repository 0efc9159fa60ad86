"""A source that is read in blocks gives the result of one block, through its index."""

import tracemalloc
from functools import partial

import numpy as np
import psycopg
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

import pgdense
from benchmarks.data import city
from pgdense.api.functions import perform
from pgdense.compute.progress import Progress
from tests.support import commands
from tests.support.checks import assert_blocks_change_nothing


def globe(count, seed=0):
    """Everywhere, with crowds at the poles and on the antimeridian."""
    rng = np.random.default_rng(seed)
    lonlat = rng.uniform([-180, -90], [180, 90], (count, 2))
    lonlat[::5, 0] = (rng.normal(0, 3, len(lonlat[::5])) % 360) - 180
    return lonlat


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
        pytest.param(
            "ST_Transform(ST_Scale(geom, 1, 0.94), 3857)", {}, marks=pytest.mark.every_server
        ),
        pytest.param(
            "ST_Force3D(geom, -3e6 * (id % 2))", {"metric": "3d"}, marks=pytest.mark.every_server
        ),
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


@pytest.mark.parametrize("outline", ["convex", "concave", "dissolve", "none"])
def test_outlines_across_seams(db, outline):
    along = np.arange(600) * 0.7
    slanted = np.column_stack([along, along * 0.3]) + np.array([500_000, 5_000_000])
    db.points(np.vstack([slanted, city(1500) / 300 + [500_000, 5_000_200]]))
    counts = assert_blocks_change_nothing(db, "40 kB", eps=8, outline=outline)
    assert min(counts["blocks"], counts["clusters"]) > 10


@pytest.mark.every_server
@pytest.mark.parametrize("arguments", [{}, {"weight": "w", "group_by": "g"}])
def test_a_pile_that_outgrows_a_block(db, statements, monkeypatch, arguments):
    monkeypatch.setattr("pgdense.compute.budget.UNNOTICED", 0)
    points = np.vstack([np.full((6000, 2), 50_000), city(2000)])
    points[-300:] = 50_000 + np.random.default_rng(0).normal(0, 3000, (300, 2))
    db.points(points, w=("real", [0.001, None, 0] * 2666 + [1, 1]), g=("int", [0, 1] * 4000))
    assert assert_blocks_change_nothing(db, "200 kB", eps=600, **arguments)["blocks"] > 10
    assert any("GROUP BY shape" in statement for statement in statements)


@pytest.mark.parametrize(
    ("srid", "kind", "algorithm", "arguments"),
    [
        (32633, "geometry", "dbscan", {"eps": 300, "min_points": 3}),
        (32633, "geometry", "dbscan", {"eps": 1400, "metric": "hausdorff", "outline": "dissolve"}),
        (32633, "geometry", "gdbscan", {"predicate": "ST_Intersects", "min_weight": 2}),
        (32633, "geometry", "fuzzy_dbscan", {"eps_high": 600}),
        (4326, "geometry", "dbscan", {"eps": "300 m"}),
        (4326, "geography", "gdbscan", {"predicate": shapely.intersects, "min_weight": 2}),
    ],
)
def test_small_shapes_are_clustered_region_by_region(
    db, statements, srid, kind, algorithm, arguments
):
    middles = np.random.default_rng(0).uniform(0, 70_000, (2500, 2))
    size = 1 if srid == 32633 else 1e-5
    squares = shapely.buffer(shapely.points(middles * size), 500 * size, quad_segs=1)
    db.shapes([None, "POLYGON EMPTY", *squares], srid, kind)
    run = partial(getattr(pgdense, algorithm), db.url, "t", output="r", replace=True, **arguments)
    run()
    whole = db.contents()
    counts = run(memory="1 MB").counts
    assert min(counts["blocks"], counts["clusters"]) >= 3
    assert db.contents() == whole
    assert any("AS owned" in each and "ST_DWithin" in each for each in statements)


@pytest.mark.every_server
def test_a_budget_that_cannot_be_met_is_refused_with_an_estimate(db):
    db.run(
        "CREATE TABLE t AS SELECT id, ST_Point(id % 500, id / 500) AS geom"
        " FROM generate_series(1, 200000) AS id"
    )
    with pytest.raises(pgdense.ParameterError, match=r"about 43\.9 MB") as refusal:
        db.dbscan(eps=1000, memory="10 MB")
    enough = refusal.value.hint.split("'")[1]
    assert db.tables() == ["t"]
    assert db.dbscan(eps=1000, memory=enough).counts["clusters"] == 1


def test_a_dry_run_foretells_the_run_and_writes_nothing(db):
    db.points(city(20_000))
    plan = db.dbscan(eps=50, memory="1 MB", dry_run=True).plan
    assert (plan["rows"], plan["index"], db.tables()) == (20_000, "the source's own", ["t"])
    assert 0.3 * 2**20 < plan["memory"] <= 2**20
    assert db.dbscan(eps=50, memory="1 MB").counts["blocks"] == plan["blocks"] > 5
    db.run("DROP INDEX t_geom_idx")
    options = ["--output=s", "--eps=50", "--memory=1MB", "--dry-run", "--db", db.url]
    status, said, _ = commands.run("dbscan", "t", *options)
    assert (status, "20,000 rows" in said, "temporary copy" in said) == (0, True, True)


def test_memory_follows_the_budget_and_not_the_rows(db):
    db.points(np.random.default_rng(0).uniform(0, 18_000, (150_000, 2)))
    db.dbscan(eps=100, filter="id < 5000", memory="200 kB")  # loads what is loaded once
    peaks = []
    for memory in ("2 GB", "4 MB"):
        tracemalloc.start()
        db.dbscan(eps=100, memory=memory)
        peaks.append(tracemalloc.get_traced_memory()[1] / 2**20)
        tracemalloc.stop()
    assert peaks[0] > 15
    assert peaks[1] < 5


@pytest.mark.every_server
def test_rows_with_no_place_keep_to_the_budget_too(db):
    db.points([0, 1, 2, *[None, "POINT EMPTY"] * 2000])
    assert db.dbscan(eps=1, memory="100 kB", dry_run=True).plan["memory"] < 102_400
    assert assert_blocks_change_nothing(db, "100 kB", eps=1, min_points=2)["skipped"] == 4000


def test_a_pole_is_not_cut_into_slivers(db):
    rng = np.random.default_rng(0)
    db.points(rng.uniform([-180, 87], [180, 90], (12_000, 2)), 4326)
    assert 3 < assert_blocks_change_nothing(db, "1 MB", eps="5 km")["blocks"] < 40


def test_a_random_sample_is_drawn_once(db):
    db.points(city(4000))
    db.run("CREATE VIEW some_rows AS SELECT * FROM t TABLESAMPLE bernoulli(70)")
    counts = db.dbscan("some_rows", eps=900, memory="100 kB").counts
    assert (counts["blocks"] > 3, counts["rows"]) == (True, pytest.approx(2800, abs=200))

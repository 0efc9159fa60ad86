"""A result follows its source, and its clusters keep their ids."""

from collections import Counter

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

import pgdense
from benchmarks.data import city
from pgdense import PgdenseError
from pgdense.api.functions import perform
from tests.support import oracle
from tests.support.commands import run
from tests.support.database import Meddler

POINT = "ST_Point(%s, 0, 32633)"


def changes(db):
    return db.rows("TABLE r_changes ORDER BY cluster_id")


def grouping(db, result):
    return oracle.as_sets(np.array([label or -1 for label in db.labels(result)]))


def test_a_newcomer_a_merge_and_a_split(in_server):
    db = in_server
    db.points([0, 1, 2, 6, 7, 8])
    db.dbscan(eps=2, min_points=3)
    db.run("INSERT INTO t SELECT 110 + x, ST_Point(x, 0, 32633) FROM generate_series(-100, -97) x")
    assert pgdense.refresh(db.url, "r").changed["new"] == 1
    assert db.labels() == [1, 1, 1, 2, 2, 2, 3, 3, 3, 3]
    assert changes(db) == [(3, "new", None, 4, None)]

    db.run(f"INSERT INTO t VALUES (20, {POINT})", [4])
    db.run("CALL pgdense.refresh('r')")
    assert db.labels() == [1] * 6 + [3] * 4 + [1]
    assert changes(db) == [(1, "grown", None, 7, 3), (2, "merged", 1, None, 3)]

    db.run("DELETE FROM t WHERE id = 20")
    assert "Clusters: 1 shrunk, 1 split." in run("refresh", "r", "--db", db.url)[1]
    assert db.labels() == [1, 1, 1, 4, 4, 4, 3, 3, 3, 3]
    assert changes(db) == [(1, "shrunk", None, 3, 7), (4, "split", 1, 3, None)]

    db.run("DELETE FROM t WHERE id = 5")
    pgdense.refresh(db.url, "r")
    assert changes(db) == [(4, "gone", None, None, 3)]
    db.run(f"INSERT INTO t VALUES (5, {POINT})", [7])
    pgdense.refresh(db.url, "r")
    assert db.rows("SELECT cluster_id, size FROM r_clusters ORDER BY 1") == [(1, 3), (3, 4), (5, 3)]
    pgdense.refresh(db.url, "r")
    assert changes(db) == []
    assert len(pgdense.drop(db.url, "r")) == 4


EDITS = st.dictionaries(st.integers(1, 50), st.none() | st.integers(0, 60), max_size=12)


@settings(max_examples=25)
@given(st.lists(st.integers(0, 60), max_size=40), st.lists(EDITS, max_size=3), st.booleans())
def test_any_inserts_moves_and_deletes(db, points, rounds, in_blocks):
    db.points(points)
    db.dbscan(eps=2, min_points=3)
    dealt = set(db.labels())
    for edits in rounds:
        before = dict(db.rows("SELECT id, cluster_id FROM r WHERE cluster_id > 0"))
        for key, x in edits.items():
            db.run("DELETE FROM t WHERE id = %s", [key])
            if x is not None:
                db.run(f"INSERT INTO t VALUES (%s, {POINT})", [key, x])
        pgdense.refresh(db.url, "r", memory="3 kB" if in_blocks else "1 GB")
        db.dbscan(eps=2, min_points=3, output="fresh")
        assert grouping(db, "r") == grouping(db, "fresh")

        after = dict(db.rows("SELECT id, cluster_id FROM r WHERE cluster_id > 0"))
        old, new = Counter(before.values()), Counter(after.values())
        assert not (new.keys() - old.keys()) & dealt
        dealt |= new.keys()
        overlaps = Counter((before[key], after[key]) for key in before.keys() & after.keys())
        for (was, now), shared in overlaps.items():
            # An id passes elsewhere only for an overlap that is at least as large.
            assert max(overlaps[was, was], overlaps[now, now]) >= shared
        assert {row[0]: row[3:] for row in changes(db)} == {
            each: (new.get(each), old.get(each)) for each in old + new if new[each] != old[each]
        }
        assert dict(db.rows("SELECT cluster_id, size FROM r_clusters")) == new


@pytest.mark.parametrize(
    ("algorithm", "arguments", "part"),
    [("hdbscan", {}, "tree"), ("fuzzy_dbscan", {"eps_high": "2 km"}, "memberships")],
)
def test_every_table_and_the_label_column_follow_the_ids(db, algorithm, arguments, part):
    db.points(city(1500) / 1e5, 4326, k=("text", [f"k{n}" for n in range(1500)]))
    shared = {"key": "k", "filter": "id % 7 > 0", **arguments}
    getattr(pgdense, algorithm)(db.url, "t", output="r", label_column="label", **shared)
    db.run("DELETE FROM t WHERE label = 1")
    pgdense.refresh(db.url, "r")
    assert (1, "gone") in [row[:2] for row in changes(db)]
    ids = db.column("SELECT cluster_id FROM r_clusters ORDER BY 1")
    assert ids[0] == 2
    for query in ("label FROM t", "cluster_id FROM r", f"cluster_id FROM r_{part}"):
        assert sorted(set(db.column(f"SELECT {query}")) - {None}) == ids


def test_names_given_to_clusters_stay_with_them(db):
    db.points([0, 1, 10, 11])
    db.dbscan(eps=1, min_points=2)
    db.run("ALTER TABLE r_clusters ADD name text; UPDATE r_clusters SET name = 'c' || cluster_id")
    db.run("CREATE TABLE visits (cluster_id int REFERENCES r_clusters)")
    db.run(f"INSERT INTO t VALUES (5, {POINT})", [12])
    pgdense.refresh(db.url, "r")
    assert db.rows("SELECT name, size, ST_X(centre) FROM r_clusters ORDER BY 1") == [
        ("c1", 2, 0.5),
        ("c2", 3, 11),
    ]


def versions(db, table):
    return dict(db.rows(f"SELECT t::text, xmin::text FROM {table} t"))


@pytest.mark.parametrize("key", ["id", "k"])
@pytest.mark.parametrize(
    ("algorithm", "arguments", "parts"),
    [
        ("dbscan", {"eps": 1}, ["r", "r_clusters"]),
        ("optics", {"max_eps": 1, "eps": 1}, ["r", "r_clusters", "r_tree"]),
        ("hdbscan", {}, ["r", "r_clusters", "r_tree"]),
        ("fuzzy_dbscan", {"eps_high": 1}, ["r", "r_clusters", "r_memberships"]),
    ],
)
def test_only_the_rows_that_change_are_written(db, key, algorithm, arguments, parts):
    xs = [*np.arange(12) / 16, *np.arange(12) / 16 + 50, 99, None]
    db.points(xs, k=("text", [f"k{n:02}" for n in range(26)]))
    getattr(pgdense, algorithm)(db.url, "t", output="r", key=key, **arguments)
    before = {table: versions(db, table) for table in parts}
    pgdense.refresh(db.url, "r")
    assert {table: versions(db, table) for table in parts} == before

    db.run(f"UPDATE t SET geom = {POINT} WHERE id = 25", [50.8])
    pgdense.refresh(db.url, "r")
    for table in parts:
        after = versions(db, table)
        assert all(after[row] == before[table][row] for row in after.keys() & before[table].keys())
    getattr(pgdense, algorithm)(db.url, "t", output="fresh", key=key, **arguments)
    others = "SELECT to_jsonb(t) - 'cluster_id' FROM {} t ORDER BY 1"
    assert db.column(others.format("r")) == db.column(others.format("fresh"))


@pytest.mark.parametrize("loss", ["DELETE FROM t", "UPDATE t SET geom = NULL"])
def test_a_source_with_no_usable_row_is_refused(db, loss):
    db.points([0, 1])
    db.dbscan(eps=1, min_points=2)
    before = db.contents()
    db.run(loss)
    with pytest.raises(PgdenseError, match="no row left") as refusal:
        pgdense.refresh(db.url, "r")
    assert "replace" in refusal.value.hint
    assert db.contents() == before
    assert db.dbscan(eps=1, min_points=2).counts["clusters"] == 0


@pytest.mark.every_server
@pytest.mark.parametrize("has_changes_already", [False, True])
def test_the_values_of_a_cluster_that_ends_are_kept(db, has_changes_already):
    db.points([0, 1, 2, 4, 5, 20, 21])
    db.dbscan(eps=1, min_points=2)
    if has_changes_already:
        pgdense.refresh(db.url, "r")
    db.run("ALTER TABLE r_clusters ADD name text; UPDATE r_clusters SET name = 'c' || cluster_id")
    db.run(f"UPDATE t SET id = 8, geom = {POINT} WHERE id = 7", [3])
    kept = "SELECT cluster_id, change, user_values FROM r_changes WHERE user_values IS NOT NULL"
    for _ in range(2):  # the next refresh does not lose them either
        pgdense.refresh(db.url, "r")
        assert sorted(db.rows(kept)) == [(2, "merged", {"name": "c2"}), (3, "gone", {"name": "c3"})]
    db.run("UPDATE r_clusters SET name = NULL")
    with pytest.raises(PgdenseError, match="values in column user_values"):
        db.dbscan(eps=1, min_points=2)
    db.run("DELETE FROM r_changes")
    db.dbscan(eps=1, min_points=2)


@pytest.mark.parametrize("part", ["r", "r_clusters", "r_changes", "r_run"])
def test_a_table_that_inherits_from_a_result_is_left_alone(db, part):
    db.points([0, 1])
    db.dbscan(eps=1, min_points=2)
    db.run(f"INSERT INTO t VALUES (3, {POINT})", [2])
    pgdense.refresh(db.url, "r")
    db.run(f"CREATE TABLE history (day date) INHERITS ({part}); INSERT INTO history TABLE {part}")
    before = versions(db, "history")
    db.run("UPDATE t SET id = id + 10, geom = ST_Translate(geom, 5, 0)")
    pgdense.refresh(db.url, "r")
    assert db.rows("SELECT id, cluster_id FROM ONLY r ORDER BY id") == [(11, 2), (12, 2), (13, 2)]
    assert before
    assert versions(db, "history") == before


def test_it_keeps_to_the_recorded_space_and_settings(db):
    db.points([(0, 8.4e6), (100, 8.4e6), (0, 0), (100, 0)], 3857, day=("date", ["2020-02-01"] * 4))
    db.run("SET DateStyle = DMY")
    arguments = {"eps": "80 m", "min_points": 2, "filter": "day = '01/02/2020'"}
    pgdense.dbscan(db.connection, "t", output="r", **arguments)
    db.run("DELETE FROM t WHERE id < 3")
    made = pgdense.refresh(db.url, "r")
    assert (made.space, made.counts["rows"]) == ("spheroid", 2)


def test_what_cannot_be_refreshed(db):
    db.points([0, 1])
    pgdense.gdbscan(db.url, "t", output="r", predicate=shapely.intersects)
    with pytest.raises(PgdenseError, match="Python predicate"):
        pgdense.refresh(db.url, "r")
    db.dbscan(eps=1)
    with pytest.raises(PgdenseError, match="only the owner"):
        pgdense.refresh(db.role()[1], "r")
    db.run("ALTER TABLE t ALTER geom TYPE geometry(Point, 2263) USING ST_SetSRID(geom, 2263)")
    with pytest.raises(PgdenseError, match="now in SRID 2263"):
        pgdense.refresh(db.url, "r")


@pytest.mark.parametrize("more", ["", ", ADD note text"])
def test_foreign_keys_from_the_labels(db, more):
    db.points([0, 1, 10, 11])
    db.dbscan(eps=1, min_points=2)
    db.run(
        "ALTER TABLE r ADD FOREIGN KEY (cluster_id) REFERENCES r_clusters,"
        f" ADD FOREIGN KEY (id) REFERENCES t DEFERRABLE INITIALLY DEFERRED{more}"
    )
    db.run("UPDATE t SET geom = ST_Point(id * 9 + 2, 0, 32633) WHERE id < 3")
    db.run(f"INSERT INTO t VALUES (5, {POINT}), (6, {POINT})", [50, 51])
    db.run(f"UPDATE t SET geom = {POINT} WHERE id = 1", [-9])
    pgdense.refresh(db.url, "r")
    assert db.labels() == [None, None, 2, 2, 3, 3]
    assert db.column("SELECT cluster_id FROM r_clusters ORDER BY 1") == [2, 3]


def test_a_label_column_in_a_busy_source(db):
    db.points([0, 1, 9])
    db.dbscan(eps=1, min_points=2, label_column="label")
    db.run(f"UPDATE t SET geom = {POINT} WHERE id = 3", [2])
    meddler = Meddler("summarise", lambda: db.run("UPDATE t SET geom = geom"))
    perform("refresh", db.url, {"result": "r"}, meddler)
    assert db.column("SELECT label FROM t") == [1, 1, 1]

"""Clusters that share no rows keep their ids by place, and reused keys do not mislead."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pgdense
from pgdense import PgdenseError
from pgdense.run.identities import match_clusters, sum_overlaps

# The rule, pair by pair. On the spheroid, lengths are chords.
SAME_PLACE = """
WITH measured AS (
    SELECT *, (SELECT max(ST_3DDistance({centre}, {vertex})) FROM ST_DumpPoints(outline)) AS radius,
           {centre} AS at
    FROM (SELECT true AS is_old, * FROM old UNION ALL SELECT false, * FROM fresh_clusters) AS t
)
SELECT a.cluster_id, b.cluster_id
FROM measured a, measured b, ST_3DDistance(a.at, b.at) AS distance
WHERE a.is_old AND NOT b.is_old AND a.g IS NOT DISTINCT FROM b.g
  AND (ST_Intersects(a.outline, b.outline) OR distance <= 100) AND {in_time}
ORDER BY round(coalesce(distance + abs(a.radius - b.radius), 0)::numeric, 6), {offset}
         abs(a.size - b.size), distance, 1, 2
"""


def in_turn(pairs):
    taken = {}
    for old, new in pairs:
        if new not in taken and old not in taken.values():
            taken[new] = old
    return taken


@settings(max_examples=20)
@given(
    st.integers(0, 999),
    st.sampled_from([32633, 4326]),
    st.sampled_from(["convex", "concave", "dissolve", "none"]),
    st.booleans(),
    st.sampled_from(["1 GB", "60 kB"]),
)
def test_places_follow_the_rule(db, seed, srid, outline, has_time, memory):
    rng, count = np.random.default_rng(seed), 240
    places = rng.normal(size=(count, 2)) * rng.choice([150, 600], (count, 1))
    places = np.where(rng.random((count, 1)) < 0.2, places[rng.integers(5, size=count)], places)
    places = np.add(places, [5e5, 0]) if srid == 32633 else (places / 1e5 + [0, 240]) % 360 - 180
    groups, times = rng.choice(["a", None], count), rng.uniform(0, 9, count).tolist()
    db.points(places, srid, g=("text", groups), at=("float8", times))
    name, own = ("st_dbscan", {"time_eps": 2, "time_column": "at"}) if has_time else ("dbscan", {})
    own |= {"eps": "100 m", "min_points": 2, "group_by": "g", "outline": outline, "replace": True}
    run = getattr(pgdense, name)
    db.run("DROP TABLE IF EXISTS old, r, r_clusters, fresh, fresh_clusters")
    run(db.url, "t", output="r", filter="id % 2 = 0", **own)
    db.run("CREATE TABLE old AS TABLE r_clusters")
    run(db.url, "t", output="fresh", filter="id % 2 = 1", **own)
    run(db.url, "t", output="r", filter="id % 2 = 1", keep_ids=True, memory=memory, **own)

    embedded = "ST_Force3D({})" if srid == 32633 else "ST_Transform(ST_Force3D({}), 4978)"
    query = SAME_PLACE.format(
        centre=embedded.format("centre"),
        vertex=embedded.format("geom"),
        in_time="greatest(a.started_at - b.ended_at, b.started_at - a.ended_at) <= 2"
        if has_time
        else "true",
        offset="abs(a.started_at - b.started_at) + abs(a.ended_at - b.ended_at)," * has_time,
    )
    kept = db.rows(
        "SELECT f.cluster_id, r.cluster_id FROM fresh_clusters f JOIN r_clusters r"
        " USING (representative) WHERE r.cluster_id IN (SELECT cluster_id FROM old)"
    )
    assert dict(kept) == in_turn(db.rows(query))
    assert kept


def plainly(old, new, near):
    """Return each new cluster's old one by the manual's words, from each key's two clusters."""
    rows = {pair: list(zip(old, new, strict=True)).count(pair) for pair in product(old, new)}
    rows = {pair: count for pair, count in rows.items() if count and all(pair)}

    def size(pair, choose):
        return choose(old.count(pair[0]), new.count(pair[1]))

    def pairs_of(candidates):
        return [(a, b) for b, a in in_turn(candidates).items()]

    def apart_from(pairs):
        return pairs_of(p for p in near if all(p[0] != a and p[1] != b for a, b in pairs))

    by_rows = pairs_of(sorted(rows, key=lambda pair: (-rows[pair], pair)))
    firm = [pair for pair in by_rows if rows[pair] >= 0.75 * size(pair, max)]
    firm = firm if 2 * len(firm) >= len(by_rows) else []
    doubted = [pair for pair in by_rows if pair not in firm]
    added, by_place = apart_from(rows), apart_from(firm)
    by_keys = sum(size(p, min) if p in near else rows[p] for p in doubted + added)
    lie_apart = 2 * sum(pair not in near for pair in doubted) > len(doubted)
    is_reused = lie_apart and sum(size(pair, min) for pair in by_place) > by_keys
    return {b: a for a, b in (firm + by_place if is_reused else by_rows + added)}


CLUSTER = st.integers(0, 5)


@settings(max_examples=300)
@given(
    st.lists(st.tuples(CLUSTER, CLUSTER, st.integers(1, 9)), max_size=12),
    st.lists(st.tuples(CLUSTER, CLUSTER), unique=True, max_size=12),
)
def test_rows_and_places_together_follow_the_rule(runs, near):
    old, new = ([run[side] for run in runs for _ in range(run[2])] for side in (0, 1))
    new = [sorted({0, *new}).index(each) for each in new]
    near = [(a, b) for a, b in near if a and b and a in old and b in new]
    ids = np.array(sorted(set(old) - {0}), np.int64)
    before, now = np.array(old, np.int64), np.array(new, np.int64)

    def at_same_place(firsts, seconds):
        pairs = [(ids.searchsorted(a), b - 1) for a, b in near]
        asked = [(a, b) for a, b in pairs if a in firsts and b in seconds]
        return np.array(asked, np.int64).reshape(-1, 2).T

    sizes = np.bincount(before, minlength=1)[ids], np.bincount(now)[1:]
    found, _ = match_clusters(sum_overlaps([(before, now)]), ids, *sizes, 5, at_same_place, True)
    assert {n: old for n, old in enumerate(found) if 0 < old <= 5} == plainly(old, new, near)


def again(db, points, first_key=101, **arguments):
    """Run on other rows, and return their ids."""
    db.points(points)
    db.run(f"UPDATE t SET id = -id; UPDATE t SET id = {first_key - 1} - id")
    return db.cluster(keep_ids=True, **{"eps": 2, "min_points": 2} | arguments)


@pytest.mark.parametrize("outline", ["convex", "none"])
def test_a_speck_does_not_take_the_id_of_the_ring_round_it(db, outline):
    angles = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    ring = 10 * np.column_stack([np.cos(angles), np.sin(angles)])
    again(db, [*ring.tolist(), (1, 0), (1, 0)], 1, outline=outline)
    labels = again(db, [(0, 0), (0, 0), *(ring + np.array([1, 0])).tolist()], outline=outline)
    assert labels == [2, 2] + [1] * 60


def test_a_cluster_that_merges_leaves_its_id_to_no_other(db):
    again(db, [0, 1, 2, 3, (3, 5), (3, 7), (5, 7)], 1)
    assert again(db, [0, 1, 2, 3, 4, 5, 6, (3, 6), (3, 6)], 1) == [1] * 7 + [3, 3]
    assert (2, "merged") in db.rows("SELECT cluster_id, change FROM r_changes")


def test_keys_that_a_reload_has_dealt_anew_are_no_evidence(db):
    rng = np.random.default_rng(0)
    places = np.repeat(np.arange(8) * 100, np.arange(12, 4, -1))
    assert again(db, places, 1) == (places // 100 + 1).tolist()
    for reloaded in (rng.permutation(places[5:]), np.sort(places)[::-1], np.roll(places, 30)):
        assert again(db, reloaded, 1) == (reloaded // 100 + 1).tolist()


def test_moving_objects_keep_their_ids_where_others_were(db):
    again(db, [0] * 5 + [100] * 5 + [200] * 5, 1)
    swapped = again(db, [100] * 4 + [0, 100] + [0] * 4 + [900] * 3 + [950] * 2, 1)
    assert swapped == [1] * 4 + [2, 1] + [2] * 4 + [3] * 3 + [4] * 2


def test_groups_are_compared_by_value_as_far_as_both_runs_have_them(db):
    db.points([0] * 5, g=("numeric", [1, 1, 1, 2, 2]), h=("text", "aaabb"))
    db.dbscan(eps=1, min_points=2, group_by="g")
    query = "SELECT id + {} AS id, geom, h, {} AS g FROM t"
    for shift, g, groups in [(10, "3.0 - g", "h, g"), (20, "(3.0 - g)::text", "g")]:
        given = {"query": query.format(shift, g), "group_by": groups}
        assert db.cluster(None, eps=1, min_points=2, keep_ids=True, **given) == [2, 2, 2, 1, 1]


def test_clusters_by_features_are_not_matched_by_place(db):
    db.points([0, 1], f=("int", [1, 1]))
    db.dbscan(eps=1, min_points=2, features="f")
    db.run("UPDATE t SET id = id + 5, f = 99")
    assert pgdense.refresh(db.url, "r").changed["new"] == 1


def test_heights_tell_floors_apart(db):
    db.points([(0, 0, 0)] * 3 + [(0, 0, 9)] * 2)
    db.dbscan(eps=1, min_points=2, metric="3d")
    db.run("UPDATE t SET id = id + 5, geom = ST_PointZ(0, 0, 9 - ST_Z(geom), 32633)")
    pgdense.refresh(db.url, "r")
    assert db.labels() == [2, 2, 2, 1, 1]


@pytest.mark.parametrize(
    "edit", ["DELETE FROM r_clusters WHERE size = 2", "UPDATE r_clusters SET centre = NULL"]
)
def test_a_cluster_whose_place_was_lost_is_new(db, edit):
    again(db, [0, 1], 1)
    db.run(edit)
    assert again(db, [0, 1]) == [2, 2]


def test_places_beyond_the_budget_are_refused_with_one_that_will_do(db, monkeypatch):
    monkeypatch.setattr("pgdense.compute.budget.UNNOTICED", 2**20)
    again(db, np.arange(1500) * 9, 1, min_points=1)
    with pytest.raises(PgdenseError, match="3,000 old and new clusters") as refusal:
        again(db, np.arange(1500) * 9, 2001, min_points=1, memory="1300 kB")
    memory = refusal.value.hint.split("'")[1]
    assert max(db.cluster(eps=2, min_points=1, keep_ids=True, memory=memory)) == 1500


def test_overlaps_beyond_the_budget_are_refused(db, monkeypatch):
    monkeypatch.setattr("pgdense.compute.budget.UNNOTICED", 2**20)
    lines = "SELECT {} + n AS id, ST_MakeLine(ST_Point(n * {}, n * {}), ST_Point({})) AS geom"
    lines += " FROM generate_series(1, 120) AS n"
    arguments = {"eps": 0.1, "min_points": 1, "keep_ids": True, "memory": "1 MB"}
    db.dbscan(None, query=lines.format(0, 1, 0, "n, 200"), **arguments)
    with pytest.raises(PgdenseError, match="pairs of an old and a new cluster overlap"):
        db.dbscan(None, query=lines.format(500, 0, 1, "200, n"), **arguments)

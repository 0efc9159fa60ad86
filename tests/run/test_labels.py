"""Who gets which label: borders, groups, weights, keys and rows that cannot take part."""

import numpy as np
import pytest

import pgdense

CONTESTED = [0, 1, 2, 8, 17, 27, 33, 34, 35]
LEFT_WINS = [1, 1, 1, 1, 1, 2, 2, 2, 2]
in_blocks_too = pytest.mark.parametrize("memory", ["2 GB", "1 kB"])


@in_blocks_too
@pytest.mark.parametrize("order", ["id", "id DESC", "md5(id::text)"])
def test_a_border_joins_its_nearest_core_in_any_row_order(db, order, memory):
    db.points(CONTESTED)
    db.run(f"CREATE TABLE shuffled AS SELECT * FROM t ORDER BY {order}")
    assert db.cluster("shuffled", eps=10, min_points=4, memory=memory) == LEFT_WINS
    assert db.value("SELECT role FROM r WHERE id = 5") == "border"


def test_without_borders(db):
    db.points(CONTESTED)
    assert db.cluster(eps=10, min_points=4, borders=False) == [1, 1, 1, 1, None, 2, 2, 2, 2]


def test_small_clusters_become_noise(db):
    db.points([-10, -9, 0, 9, 19, 28, 29])
    assert db.cluster(eps=10, min_points=4) == [1, 1, 1, 1, 2, 2, 2]
    assert db.cluster(eps=10, min_points=4, min_cluster_size=4) == [1, 1, 1, 1, None, None, None]
    assert db.column("SELECT DISTINCT role FROM r WHERE id > 4") == ["noise"]


@in_blocks_too
def test_rows_without_a_place_or_weight_are_skipped(db, memory):
    points = [0, None, "POINT EMPTY", 1, 100, 3, 4]
    db.points(points, w=("int", [1, 1, 1, 1, 1, 1, None]))
    db.run("UPDATE t SET geom = ST_Point('Infinity', 0, 32633) WHERE id = 6")
    run = db.dbscan(eps=2, min_points=1, weight="w", memory=memory)
    assert db.labels() == [1, None, None, 1, 2, None, None]
    assert db.column("SELECT id FROM r WHERE role = 'skipped' ORDER BY id") == [2, 3, 6, 7]
    reasons = {"NULL geometry": 1, "empty or non-finite geometry": 2, "NULL weight": 1}
    assert run.skipped == db.value("SELECT skipped FROM r_run") == reasons
    assert "Skipped 1 row: NULL weight" in repr(run)


@in_blocks_too
@pytest.mark.parametrize("points", [[], [None] * 9])
def test_nothing_to_cluster(db, points, memory):
    db.points(points, g=("text", ["a"] * len(points)))
    db.run("CREATE VIEW untyped AS SELECT id, geom::geometry, g FROM t")
    for source in ("t", "untyped"):
        run = db.dbscan(source, eps="2 m", group_by="g", memory=memory)
        assert db.labels() == points
        assert "no row to cluster" in run.hints[0]


@pytest.mark.every_server
@in_blocks_too
@pytest.mark.parametrize(
    ("kind", "a", "b", "c"),
    [
        ("text", "", "null", ['it\'s "é"\\'] * 3),
        ("text", "a", "b", [None] * 3),
        ("bigint", 2**62, 2**62 + 1, [2**62 + 2] * 3),
        ("numeric", 2, 3, ["1", "1.0", "1.00"]),
        ("float8", 0.1 + 0.2, 0.3, ["0", "-0", "0"]),
        ("timestamptz", "2020-01-01Z", "2021-01-01Z", ["2022-01-01 12:00+01"] * 3),
        ("jsonb", "1", "2", ['{"a": [1]}'] * 3),
    ],
)
def test_groups(db, kind, a, b, c, memory):
    db.points([0, 0, 1, 0, 1, 2], g=(kind, [a, b, b, *c]))
    assert db.cluster(eps=2, min_points=3, group_by="g", memory=memory) == [None] * 3 + [1] * 3
    assert db.value("SELECT c.g IS NOT DISTINCT FROM t.g FROM r_clusters c, t WHERE id = 6")


def test_groups_of_several_columns_and_a_taken_name(db):
    db.points(
        [0] * 5, size=("int", [1, 1, 1, 1, None]), day=("date", ["2020-01-02"] * 2 + [None] * 3)
    )
    assert db.cluster(eps=1, min_points=2, group_by="SIZE, day") == [1, 1, 2, 2, None]
    groups = db.rows("SELECT source_size, day::text FROM r_clusters ORDER BY cluster_id")
    assert groups == [(1, "2020-01-02"), (1, None)]


def test_weights(db):
    db.points([0, 1, 100, 101], w=("numeric", [4, 1, 3, 1]), r=("real", [0.7, 0.3, 0.7, 0.2]))
    assert db.cluster(eps=2, min_points=5, weight="w") == [1, 1, None, None]
    assert db.rows("SELECT size, weight FROM r_clusters") == [(2, 5)]
    assert db.cluster(eps=2, min_points=1, weight="r") == [1, 1, None, None]


def test_filter(db):
    db.points([0, 1, 2, 3], name=("text", ["a%", "a%", "b", "a%"]))
    assert db.cluster(eps=1, min_points=2, filter="t.name LIKE 'a%' -- note") == [1, 1, None]
    assert db.column("SELECT id FROM r ORDER BY id") == [1, 2, 4]


@pytest.mark.every_server
def test_a_filter_and_groups_under_another_date_style(db):
    db.points([0, 1], at=("timestamptz", ["2025-02-01 12:00Z"] * 2))
    db.run("SET DateStyle = 'SQL, DMY'; SET TimeZone = 'Asia/Kolkata'")
    arguments = {"filter": "at::text LIKE '01/02/%'", "group_by": "at"}
    pgdense.dbscan(db.connection, "t", output="r", eps=1, min_points=2, **arguments)
    assert db.column("SELECT size FROM r_clusters JOIN t USING (at)") == [2, 2]


@in_blocks_too
@pytest.mark.parametrize(
    "key",
    [
        "md5(id::text)::uuid AS k",
        "E'k\\t\\\\''' || id AS k",
        "id + 9007199254740992 AS k",
        "(-id)::int2 AS k",
        "id / 7.0 AS k",
        "id / 3 AS k, date '2020-01-01' + id AS role",
        "id AS cluster_id, 1 AS source_cluster_id",
    ],
)
def test_every_row_comes_back_under_its_own_key(db, key, memory):
    db.points(CONTESTED)
    odd = '"My ""odd"" 100%"'
    names = [part.split()[-1] for part in key.split(", ")]
    db.run(f"CREATE TABLE {odd} AS SELECT {key}, id AS n, geom FROM t")
    db.run(f"ALTER TABLE {odd} ADD PRIMARY KEY ({', '.join(names)})")
    run = db.dbscan(odd, output='"100% $1"', eps=10, min_points=4, memory=memory)
    stored = [column.name for column in run.labels.primary_key]
    same = " AND ".join(f"s.{name} = r.{kept}" for name, kept in zip(names, stored, strict=True))
    assert (
        db.column(f'SELECT r.cluster_id FROM {odd} s JOIN "100% $1" r ON {same} ORDER BY n')
        == LEFT_WINS
    )
    column = "representative" if len(names) == 1 else f"representative_{names[0]}"
    last = f"representative_{names[-1]}" if len(names) > 1 else column
    joined = (
        f'{odd} s JOIN "100% $1_clusters" c ON {column} = s.{names[0]} AND {last} = s.{names[-1]}'
    )
    assert db.column(f"SELECT n FROM {joined} ORDER BY c.cluster_id") == [4, 7]


def test_text_keys_break_ties_in_c_order(db):
    db.points([0, 100], k=('text COLLATE "und-x-icu"', ["a", "B"]))
    db.dbscan(key="k", eps=1, min_points=1)
    assert db.column("SELECT r.k FROM r JOIN t USING (k) ORDER BY cluster_id") == ["B", "a"]


@pytest.mark.parametrize(("eps", "hint"), [(0.5, "larger eps"), (5, "smaller eps")])
def test_a_useless_result_gets_a_hint(db, eps, hint):
    db.points(list(range(20)))
    assert hint in db.dbscan(eps=eps, min_points=3).hints[0]


def test_dense_data_needs_no_pairs(db):
    for points in (np.argwhere(np.ones((500, 400))), np.ones((200_000, 2))):
        db.points(points, index=False)
        run = db.dbscan(eps=1000, min_points=10)
        assert db.column("SELECT size FROM r_clusters") == [200_000]
        assert run.candidate_pairs < 1000


@pytest.mark.every_server
def test_postgis_off_the_search_path_and_a_role_with_few_rights(new_database):
    db = new_database(
        "CREATE SCHEMA extensions",
        "CREATE EXTENSION postgis SCHEMA extensions",
        "GRANT USAGE ON SCHEMA extensions TO PUBLIC",
    )
    db.points(CONTESTED, kind="extensions.geometry")
    role, url = db.role()
    db.run(f"GRANT SELECT ON t TO {role}")
    db.run(f"REVOKE TEMP ON DATABASE {db.connection.info.dbname} FROM PUBLIC")
    for extra in ({}, {"memory": "1 kB"}, {"memory": "1 kB", "filter": "random() < 2"}):
        pgdense.dbscan(url, "t", output="r", eps="10 m", min_points=4, replace=True, **extra)
        assert db.labels() == LEFT_WINS

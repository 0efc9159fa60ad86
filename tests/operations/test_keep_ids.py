"""A run with keep_ids takes any arguments, and keeps the ids and all that is the user's."""

import pytest

import pgdense
from pgdense import OutputError, PgdenseError
from pgdense.registry import OPERATIONS
from tests.support.runs import ARGUMENTS, load_events

ALGORITHMS = ARGUMENTS | {
    "dbscan": {"eps": "2 km", "min_points": 5},
    "gdbscan": {"eps": "2 km", "predicate": "ST_Disjoint"},
    "optics": {},
    "hdbscan": {},
    "eps_hdbscan": {"eps": "2 km"},
}
XS = [0, 1, 2, 10, 11]


def keep(db, name="dbscan", source="t", **arguments):
    given = {"eps": 1, "min_points": 2} if name == "dbscan" else {}
    return getattr(pgdense, name)(db.url, source, output="r", keep_ids=True, **given | arguments)


def columns(db, table):
    return [column.name for column in db.run(f"TABLE {table}").description]


def name_them(db):
    db.run("ALTER TABLE r_clusters ADD name text; UPDATE r_clusters SET name = 'c' || cluster_id")


def names(db):
    return db.rows("SELECT name, size FROM r_clusters ORDER BY cluster_id")


def less_ids(db, result):
    """Return the labels and the clusters as they would be under any ids."""
    labels = f"SELECT to_jsonb(t) - 'cluster_id' - 'note', representative FROM {result} t"
    labels += f" LEFT JOIN {result}_clusters USING (cluster_id) ORDER BY 1"
    clusters = f"SELECT to_jsonb(t) - 'cluster_id' - 'name' FROM {result}_clusters t ORDER BY 1"
    return db.rows(labels), db.rows(clusters)


@pytest.mark.every_server
def test_it_makes_the_result_and_then_follows_the_arguments(interface):
    db, call = interface, {"output": "r", "min_points": 2, "keep_ids": True}
    db.points(XS)
    db.call("dbscan", source="t", eps=1, **call)
    name_them(db)
    db.run("CREATE TABLE u AS SELECT id + 9 AS id, geom FROM t; DROP TABLE t")
    db.call("dbscan", source="u", eps=2, filter="id <> 11", replace=True, **call)
    assert names(db) == [("c1", 2), ("c2", 2)]
    db.call("hdbscan", source="u", min_cluster_size=2, **call)
    assert names(db) == [("c1", 3), ("c2", 2)]
    db.call("refresh", result="r")
    assert db.rows("SELECT algorithm, source FROM r_run") == [("hdbscan", f"{db.schema}.u")]


@pytest.mark.parametrize("key", ["id", "k", "k, id"])
def test_each_algorithm_in_turn_takes_over_the_result(db, key):
    load_events(db, 300)
    keep(db, key=key, eps="3 km")
    name_them(db)
    db.run("ALTER TABLE r ADD note text; UPDATE r SET note = 'mine'")
    known = [name for name, each in OPERATIONS.items() if each.is_algorithm]
    for name in known if key == "id" else ["optics", "fuzzy_dbscan", "optics", "dbscan"]:
        arguments = ALGORITHMS.get(name, {}) | {"key": key}
        before = db.rows("SELECT cluster_id, name FROM r_clusters WHERE name IS NOT NULL")
        run = keep(db, name, **arguments)
        getattr(pgdense, name)(db.url, "t", output="fresh", replace=True, **arguments)
        if "," not in key:
            assert less_ids(db, "r") == less_ids(db, "fresh"), name
        own = "SELECT to_jsonb(t) - 'cluster_id' - 'note' FROM {} t ORDER BY 1"
        assert db.rows(own.format("r")) == db.rows(own.format("fresh"))
        assert run.changed["new"] + run.changed["split"] < run.counts["clusters"], name
        assert db.column("SELECT DISTINCT note FROM r") == ["mine"]
        assert set(before) <= set(
            db.rows(
                "SELECT cluster_id, name FROM r_clusters"
                " UNION SELECT cluster_id, user_values ->> 'name' FROM r_changes"
            )
        )


@pytest.mark.parametrize("eps", [{}, {"eps": 1, "time_eps": "inf"}, {"eps": 1, "time_eps": 0}])
def test_places_at_the_limits_of_the_parameters(db, eps):
    db.points([0, 0, 0, 9, 9], at=("int", [1] * 5))
    name, own = "gdbscan", {"predicate": "ST_Intersects", "min_weight": 2}
    if "time_eps" in eps:
        name, own = "st_dbscan", eps | {"time_column": "at", "min_points": 2}
    assert keep(db, name, **own).counts["clusters"] == 2
    db.run("UPDATE t SET id = id + 9")
    assert not any(keep(db, name, **own).changed.values())


def test_a_result_with_no_row_yet_is_updated_too(db):
    db.points(XS, 4326)
    query = "SELECT id, geom::geometry FROM t"
    for condition, ids in [
        ("false", []),
        ("false", []),
        ("id > 3", [1, 1]),
        ("true", [2] * 3 + [1] * 2),
    ]:
        keep(db, source=None, query=query, filter=condition, eps="1 deg")
        assert db.labels() == ids


def test_it_never_runs_the_earlier_sql(db):
    db.points(XS)
    db.run("CREATE SEQUENCE calls")
    keep(db, source=None, query="SELECT *, nextval('calls') FROM t", filter="nextval('calls') > 0")
    calls = db.value("SELECT last_value FROM calls")
    keep(db)
    db.run("""UPDATE r_run SET parameters = parameters || '{"filter": "nextval(''calls'') > 0"}'""")
    keep(db)
    assert db.value("SELECT last_value FROM calls") == calls


@pytest.mark.every_server
def test_our_columns_come_go_and_change_type_round_the_users(db):
    db.points(XS, a=("int", range(5)), b=("text", "vwxyz"))
    keep(db, keep="a", aggregates="sum(a) AS total, max(b) AS last")
    name_them(db)
    db.run("ALTER TABLE r ADD note text; UPDATE r SET note = 'n' || id")
    db.run("CREATE TABLE visits (id int REFERENCES r, cluster_id int REFERENCES r_clusters)")
    db.run("INSERT INTO visits VALUES (1, 2); CREATE VIEW v AS SELECT name, size FROM r_clusters")

    keep(db, keep="a, b", aggregates="max(b) AS total, count(*) AS n", weight="id")
    assert db.rows("SELECT name, total, n, weight FROM r_clusters ORDER BY 1") == [
        ("c1", "x", 3, 6),
        ("c2", "z", 2, 9),
    ]
    assert "last" not in columns(db, "r_clusters")
    db.run("ALTER TABLE t ALTER a TYPE date USING date '2020-01-01' + a, ALTER id TYPE int8")
    pgdense.refresh(db.url, "r")
    assert db.rows("SELECT a::text, b, note FROM r WHERE id = 2") == [("2020-01-02", "w", "n2")]
    keep(db, keep="*")
    db.run("ALTER TABLE t DROP a, ADD c int DEFAULT 7")
    pgdense.refresh(db.url, "r")
    assert columns(db, "r") == ["id", "cluster_id", "role", "note", "b", "geom", "c"]
    assert db.column("SELECT note || c FROM r ORDER BY id") == [f"n{n}7" for n in range(1, 6)]
    assert db.rows("TABLE v ORDER BY 1") == [("c1", 3), ("c2", 2)]


@pytest.mark.parametrize(
    ("mine", "arguments", "problem"),
    [
        ("ALTER TABLE r ADD a text", {"keep": "a"}, "needs a column a, and you have added"),
        ("ALTER TABLE r_clusters ADD m text", {"aggregates": "1 AS m"}, "needs a column m"),
        ("CREATE VIEW v AS SELECT n FROM r_clusters", {}, "would cost view v"),
        ("CREATE VIEW v AS SELECT n FROM r_clusters", {"aggregates": "1.5 AS n"}, "cost view v"),
        ("CREATE INDEX mine ON r_clusters (n)", {}, "would cost index mine"),
        ("CREATE TABLE history () INHERITS (r_clusters)", {}, "would cost table history"),
        ("ALTER TABLE r ADD note int DEFAULT 1", {"key": "a"}, "key is another.* column note"),
        ("CREATE TABLE notes (id int REFERENCES r)", {"key": "a"}, "foreign key notes_id_fkey"),
        ("ALTER TABLE t DROP id; ALTER TABLE r ADD note int DEFAULT 1", {}, "has no key.* note"),
        ("DELETE FROM t", {"replace": True}, "no row left"),
        ("DROP TABLE r_run", {}, "no ids to keep"),
    ],
)
def test_it_refuses_to_lose_anything(db, mine, arguments, problem):
    db.points(XS, a=("int", range(5)))
    keep(db, aggregates="count(*) AS n")
    db.run(mine)
    before = [db.rows(f"SELECT t::text FROM {each} t ORDER BY 1") for each in ("r", "r_clusters")]
    with pytest.raises(PgdenseError, match=problem):
        keep(db, **arguments)
    assert [db.rows(f"SELECT t::text FROM {e} t ORDER BY 1") for e in ("r", "r_clusters")] == before


def test_the_result_of_assign_has_no_ids_to_keep(db):
    db.points(XS)
    db.dbscan(eps=1, output="fitted")
    pgdense.assign(db.url, "fitted", "t", output="r")
    with pytest.raises(OutputError, match="no ids to keep"):
        keep(db)


@pytest.mark.parametrize("algorithm", ["dbscan", "fuzzy_dbscan"])
def test_another_key_or_srid(db, algorithm):
    db.points([5e5 + x for x in XS], k=("text", "edcba"))
    own = {"eps": "1.5 m"} if algorithm == "dbscan" else {"eps_high": "1.5 m", "min_points_high": 2}
    keep(db, algorithm, **own)
    name_them(db)
    db.run("ALTER TABLE r ADD note text")
    for query, key in [
        ("SELECT k, nullif(id, 1) AS id, geom FROM t", "k"),
        ("SELECT md5(k)::uuid AS k, ST_Transform(geom, 4326) AS geom FROM t", "k"),
        ("SELECT ST_Transform(geom, 3857) AS geom FROM t", None),
        ("SELECT 6 - id AS row_id, geom FROM t", "row_id"),
        ("SELECT id, k, geom FROM t", "k, id"),
    ]:
        run = keep(db, algorithm, None, query=query, key=key, keep="*", **own)
        assert (names(db), sum(run.changed.values())) == ([("c1", 3), ("c2", 2)], 0), query
        assert db.column("SELECT count(*) FROM r GROUP BY cluster_id ORDER BY cluster_id") == [3, 2]


@pytest.mark.parametrize("memory", ["1 GB", "3 kB"])
def test_rows_with_no_key_are_known_by_their_values(db, memory):
    db.run("CREATE TABLE t AS SELECT x, now() AS loaded FROM unnest('{5,5,6,20,21}'::int[]) x")
    arguments = {"features": "x", "memory": "1 GB"}
    if memory != "1 GB":
        db.run("ALTER TABLE t ADD y int DEFAULT 0")
        arguments = {"x": "x", "y": "y", "srid": 0, "memory": memory}
    keep(db, **arguments)
    name_them(db)
    db.run("UPDATE t SET loaded = now(); INSERT INTO t VALUES (20), (21), (0), (0)")
    for _ in range(2):
        keep(db, **arguments)
        assert names(db) == [("c1", 3), ("c2", 4), (None, 2)]
    assert db.rows("SELECT DISTINCT x, cluster_id FROM r ORDER BY 1") == [
        (0, 3), (5, 1), (6, 1), (20, 2), (21, 2)
    ]  # fmt: skip


def test_replace_does_not_leave_a_users_values_on_renumbered_rows(db):
    db.points(XS)
    db.run("ALTER TABLE t DROP id")
    db.dbscan(eps=1)
    db.run("ALTER TABLE r ADD note text DEFAULT 'mine'")
    with pytest.raises(OutputError, match=r"has no key.* values in column note"):
        db.dbscan(eps=1)

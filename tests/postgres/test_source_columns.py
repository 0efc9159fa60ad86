"""A result can have copies of the source's columns, and aggregates of them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import pgdense
from pgdense.api.functions import perform
from tests.support.database import Meddler, wait_until
from tests.support.runs import load_events

FIGURES = "count(DISTINCT g) AS kinds, mode() WITHIN GROUP (ORDER BY at) AS usual, max(t.k) -- top"
NEAR = {"eps": 1.5, "min_points": 2}


def check(db, key="id"):
    same = " AND ".join(f"r.{name} = t.{name}" for name in key.split(", "))
    by_hand = f"SELECT cluster_id, {FIGURES}\nFROM t JOIN (SELECT id AS n, cluster_id FROM ("
    by_hand += f"SELECT t.id, cluster_id FROM t JOIN r ON {same}) AS j) AS r ON n = id"
    expected = db.rows(f"{by_hand} WHERE cluster_id > 0 GROUP BY 1 ORDER BY 1")
    assert len(expected) > 3
    assert db.rows("SELECT cluster_id, kinds, usual, max FROM r_clusters ORDER BY 1") == expected
    same += " AND ROW(r.w, r.geom)::text = ROW(t.w, t.geom)::text"
    assert db.value(f"SELECT bool_and(num_nulls(r.id, t.id) = 0) FROM r FULL JOIN t ON {same}")


@pytest.mark.parametrize("key", ["id", "k", "k, id"])
@pytest.mark.parametrize("memory", ["2 GB", "300 kB"])
def test_they_follow_the_source(interface, key, memory):
    db = interface
    load_events(db)
    given = {"key": key, "keep": "w, GEOM, id", "aggregates": FIGURES, "memory": memory}
    db.call("dbscan", source="t", output="r", eps="2 km", **given)
    check(db, key)
    db.run("UPDATE t SET w = -w, g = k WHERE id % 7 = 0; DELETE FROM t WHERE id % 11 = 0")
    db.call("refresh", result="r", memory=memory)
    check(db, key)


def test_a_refresh_writes_only_what_has_changed(db):
    load_events(db)
    db.dbscan(eps="2 km", keep="w", aggregates="max(w)")
    versions = "SELECT xmin::text FROM r UNION ALL SELECT xmin::text FROM r_clusters"
    [before] = set(db.column(versions))
    db.run("UPDATE t SET w = 99 WHERE id = (SELECT representative FROM r_clusters LIMIT 1)")
    pgdense.refresh(db.url, "r")
    assert sum(version != before for version in db.column(versions)) == 2


def test_recut_computes_them_again(db):
    load_events(db)
    pgdense.optics(db.url, "t", output="r", eps="1 km", keep="w, geom", aggregates=FIGURES)
    pgdense.recut(db.url, "r", eps="3 km")
    check(db)


@pytest.mark.parametrize("in_transaction", [False, True])
def test_they_are_of_the_rows_that_were_clustered(db, in_transaction):
    db.points([0, 1], n=("int", [1, 2]))
    other, own = db.session(), db.session()
    meddler = Meddler("write", lambda: other.execute("UPDATE t SET n = 100"))
    given = {"source": "t", "output": "r", "keep": "n", "aggregates": "sum(n)", **NEAR}
    own.execute("BEGIN" if in_transaction else "SELECT")
    perform("dbscan", own, given, meddler)
    own.commit()
    assert db.value("SELECT sum(n) FROM t") == 200
    assert db.value("SELECT sum(n) FROM r") == db.value("SELECT sum FROM r_clusters") == 3


def test_a_call_on_its_own_has_one_snapshot_for_them(in_server):
    db = in_server
    db.points([0, 1], n=("int", [1, 2]))
    given = {"source": "t", "output": "r", "keep": "n", "replace": True, **NEAR}
    aggregates = "sum(n), current_setting('transaction_isolation') AS level"
    db.calls_in_sql = True
    db.call("dbscan", aggregates=aggregates, **given)
    assert db.rows("SELECT sum, level FROM r_clusters") == [(3, "repeatable read")]
    with ThreadPoolExecutor(1) as pool:
        with db.connection.transaction():
            db.run("TRUNCATE t; INSERT INTO t SELECT id, ST_Point(id, 0, 32633), 5 FROM r")
            call = pool.submit(db.call, "dbscan", aggregates=aggregates, **given)
            wait_until(lambda: db.locks("relation = 't'::regclass AND NOT granted"))
        call.result()
    assert db.value("SELECT sum(n) FROM r") == db.value("SELECT sum FROM r_clusters") == 10


def test_many_clusters_are_told_apart(db):
    db.points([n // 2 * 10 for n in range(1200)])
    db.dbscan(aggregates="max(id) - min(id) AS span, count(*) AS n", **NEAR)
    assert db.rows("SELECT span, n, count(*) FROM r_clusters GROUP BY 1, 2") == [(1, 2, 600)]


def test_a_volatile_filter_is_evaluated_once(db):
    load_events(db)
    db.dbscan(eps="3 km", filter="random() < 0.5", keep="*", aggregates="count(*) AS n")
    assert db.value("SELECT bool_and(n = size) FROM r_clusters")
    assert db.value("SELECT count(k) FROM r") == db.value("SELECT counts -> 'rows' FROM r_run")


def test_odd_names_and_whole_rows(db):
    db.points([0, 1], **{'"a ""b"""': ("int", [1, 2]), "cluster_id": ("int", [7, 8])})
    aggregates = 'sum("a ""b""") AS "x; y", max(cluster_id) AS top, min(to_jsonb(t) ->> \'id\')'
    db.dbscan(keep=['a "b"', "cluster_id"], aggregates=aggregates, **NEAR)
    assert db.rows('SELECT "x; y", top, min FROM r_clusters') == [(3, 8, "1")]
    assert db.rows('SELECT "a ""b""", source_cluster_id FROM r ORDER BY id') == [(1, 7), (2, 8)]


@pytest.mark.parametrize(
    ("aggregates", "complaint"),
    [
        ("count(*); DROP TABLE t", "not a list of aggregates"),
        ("count(*) INTO u", "not a list of aggregates"),
        ("1 FROM (SELECT 1) AS a(pgdense_cluster) UNION SELECT 1, 1", "not a list of aggregates"),
        ("id", "must appear in the GROUP BY"),
        ("sum(nmae)", "nmae"),
        ("count(*) AS size", "another name"),
        ("min(id), min(-id)", "2 columns named min"),
        ("unnest(array_agg(id))", "several rows"),
        ("1 + unnest(array_agg(id)) AS n", "several rows"),
        ("1 / (count(*) - 2) AS n", "division by zero"),
    ],
)
def test_bad_aggregates_are_refused_and_change_nothing(interface, aggregates, complaint):
    db = interface
    db.points([0, 1])
    with pytest.raises(Exception, match=complaint):
        db.call("dbscan", source="t", output="r", aggregates=aggregates, **NEAR)
    assert db.tables() == ["t"]


@pytest.mark.parametrize(
    "arguments",
    [
        {"source": "t", "aggregates": "(SELECT max(n) FROM secret) AS n"},
        {"source": None, "query": "SELECT t.* FROM t JOIN secret ON n = id"},
    ],
)
def test_a_role_sees_nothing_of_a_table_that_only_the_sql_reads(db, arguments):
    reader, _ = db.role()
    db.run("CREATE TABLE secret AS SELECT 1 AS n")
    db.run(f"ALTER DEFAULT PRIVILEGES IN SCHEMA {db.schema} GRANT SELECT ON TABLES TO {reader}")
    db.points([0, 1])
    may_read = f"SELECT has_table_privilege('{reader}', 'r_clusters', 'SELECT')"
    db.dbscan(**NEAR)
    assert db.value(may_read)
    for _ in ("over the old result", "as a new one"):
        db.dbscan(**arguments, **NEAR)
        assert not db.value(may_read)
        pgdense.drop(db.url, "r")


def test_a_grant_does_not_extend_to_columns_that_come_later(db):
    reader, _ = db.role()
    db.points([0, 1])
    db.dbscan(keep="*", **NEAR)
    db.run(f"GRANT SELECT ON r TO {reader}")
    may_read = f"SELECT has_table_privilege('{reader}', 'r', 'SELECT')"
    pgdense.refresh(db.url, "r")
    assert db.value(may_read)
    db.run("ALTER TABLE t ADD salary int")
    assert any(reader in hint for hint in pgdense.refresh(db.url, "r").hints)
    assert not db.value(may_read)


@pytest.mark.parametrize("how", [{"replace": True}, {"keep_ids": True}])
@pytest.mark.parametrize(
    "rows",
    [{"source": None, "query": "SELECT id, geom FROM r"}, {"filter": "id IN (SELECT id FROM r)"}],
)
def test_a_run_may_read_the_result_that_it_writes_over(db, rows, how):
    db.points([0, 1, 2, 50])
    given = {"keep": "geom", "aggregates": "count(*) AS n", **NEAR}
    db.dbscan(**given)
    db.dbscan(**rows, **how, **given)
    assert db.rows("SELECT ST_X(geom), cluster_id FROM r ORDER BY id") == [
        (0, 1),
        (1, 1),
        (2, 1),
        (50, None),
    ]
    assert db.rows("SELECT size, n FROM r_clusters") == [(3, 3)]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT row_number() OVER () AS id, id AS own, geom FROM t",
        "SELECT id, id AS own, geom FROM t LIMIT 1000",
        "SELECT DISTINCT ON (id / 2) id, id AS own, geom FROM t ORDER BY id / 2",
        "SELECT id AS own, geom FROM t LIMIT 1000",
    ],
)
def test_they_do_not_depend_on_how_a_query_is_planned(in_server, query):
    """The narrow second reading could use the index alone, which has the rows in another order."""
    db = in_server
    db.run(
        "CREATE TABLE t AS SELECT id, ST_Point(id % 2 * 1e3, 0, 32633) AS geom, repeat('x', 99)"
        " FROM generate_series(1, 4000) AS id ORDER BY md5(id::text)"
    )
    db.run("ALTER TABLE t ADD PRIMARY KEY (id)")
    db.run("VACUUM ANALYZE t")
    given = {"query": query, "keep": "own", "aggregates": "count(*) AS n", **NEAR}
    run, held = db.dbscan(None, **given), pgdense.dbscan(db.url, **given)
    for each in (run, held):
        labels, clusters = each.to_numpy("labels"), each.to_numpy("clusters")
        assert len(labels["own"].compressed()) == each.counts["rows"]
        assert len({*zip(labels["own"] % 2, labels["cluster_id"], strict=True)}) == 2
        assert clusters["n"].tolist() == clusters["size"].tolist()
    returned = "pgdense.dbscan_labels(query => %s, eps => 1, keep => 'own')"
    pairs = f"SELECT DISTINCT (properties ->> 'own')::int %% 2, cluster_id FROM {returned}"
    assert len(db.rows(pairs, [query])) == 2


def test_a_label_column_is_not_among_all_the_columns(db):
    db.points([0, 1])
    for _ in range(2):
        run = db.dbscan(keep="*", label_column="c", **NEAR)
    assert run.labels.columns.keys() == ["id", "cluster_id", "role", "geom"]

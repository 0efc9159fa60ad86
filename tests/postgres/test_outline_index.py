"""The outlines have one spatial index, which is in nobody's way."""

import pytest

import pgdense
from pgdense.api.functions import perform
from pgdense.compute.progress import Progress


@pytest.fixture
def db(db):
    db.points([0, 1, 10, 11])
    db.dbscan(eps=1, min_points=2)
    return db


def indexes(db):
    return db.column(
        "SELECT indexrelid::regclass::text FROM pg_index"
        " WHERE indrelid = 'r_clusters'::regclass AND NOT indisprimary"
    )


def test_it_serves_a_query_after_any_run(db):
    [name] = indexes(db)
    db.run("SET enable_seqscan = off")
    query = "EXPLAIN SELECT FROM r_clusters WHERE ST_Intersects(outline, ST_Point(0, 0, {}))"
    assert name in str(db.rows(query.format(32633)))
    pgdense.refresh(db.url, "r")
    db.dbscan(None, query="SELECT id, ST_Transform(geom, 3857) FROM t", eps=1)
    assert indexes(db) == [name]
    assert name in str(db.rows(query.format(3857)))


@pytest.mark.parametrize("how", ["keep_ids", "replace"])
def test_an_older_result_gets_it_under_a_reader(db, how):
    db.run(f"DROP INDEX {indexes(db)[0]}; SET lock_timeout = 100")
    reader, seen = db.session(), []

    class Reading(Progress):
        def finishing(self, report):
            seen.extend(db.column("SELECT size FROM r_clusters"))

    with reader.transaction():
        reader.execute("TABLE r_clusters")
        arguments = {"source": "t", "output": "r", "eps": 20, "min_points": 2, how: True}
        perform("dbscan", db.url, arguments, Reading())
    assert (seen, len(indexes(db))) == ([2, 2], 1)


def test_the_users_own_takes_its_place(db):
    db.run(f"DROP INDEX {indexes(db)[0]}; CREATE INDEX mine ON r_clusters USING gist (outline)")
    pgdense.refresh(db.url, "r")
    assert indexes(db) == ["mine"]


def test_it_is_no_obstacle_to_dropping_a_renamed_column(db):
    db.run("ALTER TABLE r_clusters RENAME outline TO shape")
    db.dbscan(eps=1, min_points=2)
    assert len(indexes(db)) == 1


def test_a_large_replace_builds_only_ours_anew(db, monkeypatch):
    monkeypatch.setattr("pgdense.postgres.results.refill._MANY_ROWS", 1)
    db.run("CREATE INDEX mine ON r_clusters USING gist (outline)")
    oids = "SELECT relname, oid FROM pg_class WHERE oid = ANY (%s::regclass[])"
    before = dict(db.rows(oids, [indexes(db)]))
    db.dbscan(eps=20, min_points=2)
    after = dict(db.rows(oids, [indexes(db)]))
    assert after.keys() == before.keys()
    assert [name for name in after if after[name] == before[name]] == ["mine"]

"""Databases as people have set them up: timeouts, odd types and names, publications."""

import time

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

import pgdense
from pgdense import PgdenseError
from pgdense.api.functions import perform
from pgdense.postgres import connect
from pgdense.postgres.results import stored_labels
from tests.support.database import Meddler

EXPECTED = [2, 2, 1, 1, 1]


@pytest.fixture
def db(db):
    db.points([0, 1, 10, 11, 12])
    return db


def test_a_short_idle_timeout_does_not_end_a_run(db):
    impatient = make_conninfo(
        db.url, options=f"-c search_path={db.schema} -c idle_in_transaction_session_timeout=200"
    )
    arguments = {"source": "t", "output": "r", "eps": 2, "min_points": 2}
    perform("dbscan", impatient, arguments, Meddler("summarise", lambda: time.sleep(0.4)))
    assert db.labels() == EXPECTED


def test_a_server_that_is_too_old_is_named_at_once(db, monkeypatch):
    version = db.connection.info.server_version // 10_000
    monkeypatch.setattr(connect, "OLDEST_POSTGRESQL", version + 1)
    with pytest.raises(PgdenseError, match=f"{version + 1} or later, and this is {version}"):
        db.dbscan(eps=2)


def test_a_user_name_with_an_at_sign_in_the_query_of_a_url(db):
    info, role = db.connection.info, f"{db.schema}@example.org"
    db.run(f"""CREATE ROLE "{role}" LOGIN SUPERUSER PASSWORD 'secret'""")
    url = f"postgresql:///{info.dbname}?host={info.host}&port={info.port}&user={role}"
    try:
        assert pgdense.suggest(f"{url}&password=secret", f"{db.schema}.t", min_points=2)
    finally:
        db.run(f'DROP ROLE "{role}"')


@pytest.mark.parametrize(
    "key_type",
    [
        "required_int",
        "required_text",
        "far.ltree",
        "far.citext",
        "uuid USING md5(id::text)::uuid",
    ],
)
@pytest.mark.parametrize("algorithm", ["dbscan", "optics"])
def test_keys_of_other_types(db, algorithm, key_type):
    db.run(
        "CREATE SCHEMA IF NOT EXISTS far; CREATE EXTENSION IF NOT EXISTS ltree SCHEMA far;"
        " CREATE EXTENSION IF NOT EXISTS citext SCHEMA far;"
        " CREATE DOMAIN required_int AS int NOT NULL; CREATE DOMAIN required_text AS text NOT NULL"
    )
    conversion = "" if "USING" in key_type else f" USING id::text::{key_type}"
    db.run(f"ALTER TABLE t ADD place serial, ALTER id TYPE {key_type}{conversion}")
    arguments = {"output": "r", "eps": 2, "min_points": 2, "label_column": "c", "replace": True}
    for _ in range(2):
        getattr(pgdense, algorithm)(db.url, "t", **arguments)
    db.run("DELETE FROM t WHERE place = 5")
    pgdense.refresh(db.url, "r")
    assert db.column("SELECT c FROM t ORDER BY place") == [2, 2, 1, 1]
    if algorithm == "optics":
        assert pgdense.recut(db.url, "r", eps=20).counts["clusters"] == 1
    else:
        assert pgdense.assign(db.url, "r", "t").counts["core"] == 4


def test_long_names_in_a_composite_key(db):
    first, second = ("é" * 25 + ending for ending in ("a", "b"))
    db.run(f"CREATE VIEW v AS SELECT id / 2 AS {first}, id % 2 AS {second}, geom FROM t")
    arguments = {"output": "r", "key": [first, second], "eps": 2, "min_points": 2, "replace": True}
    for _ in range(2):
        pgdense.optics(db.url, "v", **arguments)
    pgdense.refresh(db.url, "r")
    assert db.column(f"SELECT cluster_id FROM r ORDER BY {first}, {second}") == EXPECTED
    assert pgdense.recut(db.url, "r", eps=20).counts["clusters"] == 1


def test_a_users_comments_on_our_columns_stay(db):
    db.dbscan(eps=2, min_points=2)
    db.run("COMMENT ON COLUMN r.role IS 'Mine.'; COMMENT ON COLUMN r_clusters.size IS 'Mine.'")
    pgdense.refresh(db.url, "r")
    assert db.cluster(eps=20, min_points=2) == [1] * 5
    assert db.value("SELECT col_description('r'::regclass, 3)") == "Mine."


def test_a_publication_of_all_tables(new_database):
    db = new_database("CREATE PUBLICATION everything FOR ALL TABLES", postgis=True)
    db.points([0, 1, 10, 11, 12], k=("text", "abcde"))
    for _ in range(2):
        pgdense.optics(db.url, "t", output="r", key="k", eps=2, min_points=2, replace=True)
    for key in (5, 4):
        db.run(f"DELETE FROM t WHERE id = {key}")
        pgdense.refresh(db.url, "r")
    assert db.column("SELECT cluster_id FROM r ORDER BY k") == [2, 2, None]


def test_a_temporary_output(db):
    db.run("ALTER TABLE t ALTER id TYPE text")
    for eps in (20, 2):
        arguments = {"eps": eps, "min_points": 2, "filter": "id > ''", "replace": True}
        pgdense.dbscan(db.connection, "t", output="pg_temp.x", **arguments)
    pgdense.refresh(db.connection, "pg_temp.x")
    assert db.labels("pg_temp.x") == EXPECTED
    assert db.tables() == ["t"]
    assert len(pgdense.drop(db.connection, "pg_temp.x")) == 4


def test_a_worker_says_that_it_cannot_write_a_temporary_output(managed):
    managed.points([0])
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="your temporary tables"):
        managed.run("SELECT pgdense.submit('dbscan', 't', 'pg_temp.x', eps => 1)")


@pytest.mark.parametrize("algorithm", ["optics", "hdbscan"])
def test_a_stored_structure_too_large_for_one_value_is_read_in_pages(db, monkeypatch, algorithm):
    getattr(pgdense, algorithm)(db.url, "t", output="r", min_points=2, min_cluster_size=2)
    monkeypatch.setattr(stored_labels, "_ROWS_PER_READ", 2)
    pgdense.recut(db.url, "r", eps="2 m")
    assert db.labels() == EXPECTED

"""Vectors are read from arrays on any server, and from pgvector's types where it is installed."""

import numpy as np
import psycopg
import pytest

import pgdense
from pgdense.errors import PgdenseError
from tests.support.checks import assert_blocks_change_nothing
from tests.support.database import Database
from tests.support.servers import temporary_database


@pytest.fixture(scope="module")
def pgvector_url(server_url, postgis_template):
    """Give a database whose pgvector is off the search path."""
    with psycopg.connect(server_url) as admin:
        if not admin.execute("SELECT FROM pg_available_extensions WHERE name = 'vector'").rowcount:
            pytest.skip("the server has no pgvector")
    setup = "CREATE SCHEMA ext", "CREATE EXTENSION vector SCHEMA ext"
    with temporary_database(server_url, *setup, template=postgis_template) as url:
        yield url


@pytest.fixture
def pgvector(pgvector_url):
    with Database(pgvector_url) as db:
        yield db


def fill(db, kind, width=7):
    """Store vectors out of key order, and return them with the table's NULL and zero vector."""
    rng = np.random.default_rng(0)
    vectors = rng.integers(-40, 40, (4, width))[rng.integers(0, 4, 150)]
    vectors = (vectors + rng.integers(-5, 6, vectors.shape)) / 8  # exact in a halfvec
    vectors[:40], vectors[40] = np.nan, 0
    db.run(f"CREATE TABLE t (id int PRIMARY KEY, a int, v {kind})")
    for key in rng.permutation(150).tolist():
        values = None if key < 40 else vectors[key].tolist()
        db.run("INSERT INTO t VALUES (%s, %s, %s::float8[])", [key, key % 2, values])
    return vectors


def labels_of(vectors, **arguments):
    labels = pgdense.arrays.dbscan(vectors, **arguments).labels.tolist()
    assert max(labels) > 1
    return [label if label > 0 else None for label in labels]


def assert_read_exactly(db, vectors):
    for arguments in ({"eps": 1}, {"eps": 0.01, "metric": "cosine"}):
        assert db.cluster(features="v", **arguments) == labels_of(vectors, **arguments)
    assert assert_blocks_change_nothing(db, "20 kB", features="v", **arguments)["blocks"] > 2
    wider = np.column_stack([np.arange(150) % 2, vectors, vectors])
    db.run("CREATE VIEW twice AS SELECT *, v AS w FROM t")
    assert db.cluster("twice", features="a, v, w", eps=1.5) == labels_of(wider, eps=1.5)
    assert db.dbscan(features="v", eps=1, filter="id < 40").counts["skipped"] == 40


@pytest.mark.every_server
@pytest.mark.parametrize("kind", ["float4[]", "float8[]", "numeric[]"])
def test_arrays_are_read_exactly(db, kind):
    vectors = fill(db, kind)
    db.run("UPDATE t SET v[3] = NULL WHERE id IN (50, 51); UPDATE t SET v[3] = 1 WHERE id = 51")
    vectors[50:52, 2] = np.nan, 1
    assert_read_exactly(db, vectors)
    for odd in ("{}", "{{1,2,3,4,5,6,7}}", "{1,2,3,4,5,NULL,NULL,NULL}"):
        db.run("UPDATE t SET v = %s WHERE id = 99", [odd])
        with pytest.raises(PgdenseError, match="not all flat arrays of one length"):
            db.dbscan(features="v", eps=1)


@pytest.mark.parametrize("kind", ["ext.vector(7)", "ext.vector", "ext.halfvec(7)", "embedding"])
def test_pgvector_is_read_exactly(pgvector, kind):
    pgvector.run("CREATE DOMAIN embedding AS ext.halfvec")
    assert_read_exactly(pgvector, fill(pgvector, kind))


def test_pgvector_needs_no_right_on_its_schema_and_one_length(pgvector):
    vectors, (role, url) = fill(pgvector, "ext.vector"), pgvector.role()
    pgvector.run(f"GRANT SELECT ON t TO {role}")
    pgdense.dbscan(url, "t", output="r", features="v", eps=1)
    assert pgvector.labels() == labels_of(vectors, eps=1)
    pgvector.run("UPDATE t SET v = '[1,2]' WHERE id = 99")
    with pytest.raises(PgdenseError, match="of one length"):
        pgvector.dbscan(features="v", eps=1)


@pytest.mark.parametrize("width", [2, 3, 40])
def test_the_cosine_is_pgvectors(pgvector, width):
    fill(pgvector, "ext.vector", width)
    pgdense.hdbscan(pgvector.url, "t", output="r", features="v", metric="cosine", min_points=9)
    ninth = """
        SELECT (SELECT a.v OPERATOR(ext.<=>) b.v FROM t b ORDER BY 1 OFFSET 8 LIMIT 1), core_level
        FROM t a JOIN r USING (id) WHERE id > 40"""
    theirs, ours = np.array(pgvector.rows(ninth)).T
    np.testing.assert_allclose(ours, theirs, 0, 1e-6)


def test_new_vectors_are_assigned(pgvector):
    fill(pgvector, "ext.vector(7)")
    labels = pgvector.cluster(features="v", metric="cosine", eps=0.01)
    pgvector.run("CREATE VIEW doubled AS SELECT id, v OPERATOR(ext.+) v AS v FROM t")
    pgdense.assign(pgvector.url, "r", source="doubled", output="n")
    assert pgvector.labels("n") == labels
    pgvector.run("CREATE VIEW halves AS SELECT id, v::ext.halfvec FROM t")
    with pytest.raises(PgdenseError, match="halfvec in the other"):
        pgdense.assign(pgvector.url, "r", source="halves", output="h")


@pytest.mark.every_server
def test_the_cosine_goes_by_direction_alone(db):
    db.run(
        "CREATE TABLE t AS SELECT *, ST_Point(x, y) AS geom FROM (VALUES (1, 900, 100), (2, 9, 0),"
        " (3, 90, -10), (4, 0, 0), (5, 0, NULL)) AS v(id, x, y)"
    )
    found = db.dbscan(features="x, y", metric="cosine", eps=0.01, min_points=2)
    assert db.labels() == [1, 1, 1, None, None]
    assert found.skipped == {"NULL or non-finite feature": 1, "zero vector": 1}
    assert db.value("SELECT representative FROM r_clusters") == 2
    with pytest.raises(PgdenseError, match="metric cosine needs features"):
        db.dbscan(metric="cosine", eps=1)

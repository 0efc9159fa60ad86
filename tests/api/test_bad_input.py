"""Bad input gets one error that names the cause and the remedy, and changes nothing."""

import pickle

import pytest

import pgdense
from pgdense import PgdenseError

VIEW = "CREATE VIEW v AS SELECT {} FROM t"


@pytest.mark.parametrize("memory", ["2 GB", "1 kB"])
@pytest.mark.parametrize(
    ("columns", "arguments", "message"),
    [
        ("*", {"source": "nowhere"}, "no table or view nowhere"),
        ("*", {"source": "r_cluster"}, "Did you mean r_clusters"),
        ("*", {"source": "t; DROP TABLE t"}, "no table or view"),
        ("*", {"source": "t_pkey"}, "not a table or view"),
        ("*", {"source": 5}, "source cannot be"),
        ("*", {"output": "nowhere.r"}, "no schema nowhere"),
        ("*", {"geometry": "shape"}, "no column shape.*\n.*id, geom"),
        ("*", {"geometry": "id"}, "not geometry or geography"),
        ("*", {"group_by": "g, h"}, "no column g "),
        ("*", {"weight": "geom"}, "not a number"),
        ("*", {"eps": "5 parsecs"}, "unknown unit"),
        ("*", {"eps": float("nan")}, "must be a number"),
        ("*", {"eps": -1}, "negative"),
        ("*", {"eps": "1 deg"}, "degrees only measure"),
        ("*", {"min_points": 2.5}, "whole number"),
        ("*", {"outline": "round"}, "convex, concave"),
        ("*", {"memory": "plenty"}, "512 MB"),
        ("*", {"metric": "3d"}, "needs a Z"),
        ("*", {"label_column": "c"}, "source to be a table"),
        ("*", {"filter": "yeer = 1"}, '"yeer" does not exist'),
        ("*", {"filter": "id"}, "not a boolean"),
        ("*", {"filter": "true) OR (true"}, "not a boolean"),
        ("*", {"filter": "true); DROP TABLE r; SELECT (true"}, "not a boolean"),
        ("*", {"filter": "true THEN 1 END; DROP TABLE r; SELECT ($a$"}, "not a boolean"),
        ("*", {"filter": "id = $1"}, "not a boolean"),
        ("id", {}, "no geometry or geography column"),
        ("id, geom, geom AS other", {}, "2 spatial columns: geom, other"),
        ("nullif(id, 2) AS id, geom", {"key": "id"}, "NULL in some rows"),
        ("nullif(id, 2)::text AS id, geom", {"key": "id"}, "NULL in some rows"),
        ("id / 2 AS id, geom", {"key": "id"}, "1 is repeated"),
        ("'k' || id / 2 AS id, geom", {"key": "id"}, "k1 is repeated"),
        ("*, -id AS w", {"weight": "w"}, "negative"),
        ("id, ST_SetSRID(geom, 4326 * (id % 2)) AS geom", {}, "mixes SRIDs, 0 and 4326"),
        ("id, ST_Point(0, 90 + id, 4326) AS geom", {"eps": "1 m"}, "latitude 96 is out of range"),
        ("id, ST_Point(5e5, 0, 4326) AS geom", {"eps": "1 m"}, "longitude 500000"),
    ],
)
def test_errors(db, columns, arguments, message, memory):
    db.points([0, 1, 10, 11, 12, 13])
    db.dbscan(eps=2, min_points=2)
    db.run(VIEW.format(columns))
    before = db.contents(), db.tables()
    with pytest.raises(PgdenseError, match=message) as raised:
        db.dbscan(**{"source": "v", "eps": 2, "memory": memory} | arguments)
    assert raised.value.hint
    assert (db.contents(), db.tables()) == before


def test_missing_rights(db):
    db.points([0, 1])
    role, url = db.role()
    with pytest.raises(
        PgdenseError, match=r"permission denied for table t\n.*SELECT on the source"
    ):
        pgdense.dbscan(url, "t", output="r", eps=1)
    db.run(f"GRANT SELECT ON t TO {role}")
    with pytest.raises(PgdenseError, match="only the owner of t"):
        pgdense.dbscan(url, "t", output="r", eps=1, label_column="c")
    db.run(f"REVOKE CREATE ON SCHEMA {db.schema} FROM {role}")
    with pytest.raises(PgdenseError, match="may not create tables in schema"):
        pgdense.dbscan(url, "t", output="r", eps=1)


def test_no_postgis(new_database):
    with pytest.raises(PgdenseError, match="CREATE EXTENSION postgis"):
        new_database().dbscan(eps=1)


@pytest.mark.parametrize(
    ("db", "message"),
    [
        ("postgresql://me:s3cret@/gis?host={}", "cannot connect to dbname=gis"),
        ("host={} dbname=gis password=s3cret", "cannot connect to dbname=gis"),
        ("postgresql://me:s3cret%zz@/gis?host={}", "not a valid URL"),
        ("postgresql://me:x@s3cret@/gis?host={}", "not a valid URL"),
        ("postgresql://me:1/s3cret@/gis?host={}", "not a valid URL"),
        ("host={} password=x s3cret", "not a valid URL"),
    ],
)
def test_an_unreachable_database_is_named_without_its_password(db, message, tmp_path):
    with pytest.raises(PgdenseError, match=message) as raised:
        pgdense.dbscan(db.format(tmp_path), "t", output="r", eps=1)
    assert "s3cret" not in str(raised.value)
    assert raised.value.__suppress_context__


def test_an_error_can_be_sent_from_another_process():
    with pytest.raises(PgdenseError) as raised:
        pgdense.arrays.dmdbscan([(0, 0)], standardise=True, crs=4326)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy), str(copy)) == (type(raised.value), str(raised.value))

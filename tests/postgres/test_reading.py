"""Values reach the algorithms as they are stored, and reading needs no right to write."""

import psycopg
import pytest

import pgdense
from benchmarks.data import city
from pgdense import PgdenseError


@pytest.mark.parametrize(
    ("weight", "min_points", "clusters"),
    [(4_999_996, 5_000_000, 0), (4_999_996, 4_999_996, 1), (2**30 + 128, 2**30 + 128, 1)],
)
def test_a_real_weight_keeps_all_its_digits(db, weight, min_points, clusters):
    db.points([0], w=("real", [weight]))
    assert db.dbscan(eps=1, weight="w", min_points=min_points).counts["clusters"] == clusters


def test_real_fractions_add_up_as_they_are_written(db):
    db.points([0] * 10 + [9], w=("real", [0.7] * 10 + [123456.75]))
    db.run("SET extra_float_digits = 0")
    pgdense.dbscan(db.connection, "t", output="r", eps=1, weight="w", min_points=7)
    assert db.labels() == [1] * 10 + [2]
    assert db.value("SELECT weight::numeric::text FROM r_clusters WHERE size = 1") == "123456.75"


@pytest.mark.parametrize(("time_eps", "labels"), [(2, [1, 1]), (1, [None, None])])
def test_real_times_keep_all_their_digits(db, time_eps, labels):
    db.points([0, 0], at=("real", [1_000_004, 1_000_006]))
    pgdense.st_dbscan(
        db.url, "t", output="r", eps=1, time_column="at", time_eps=time_eps, min_points=2
    )
    assert db.labels() == labels


def test_a_result_from_reals_rounded_to_six_digits_can_still_be_recut(db):
    db.points([0, 1, 2, 50, 51, 52, 99], exact=("real", [1.2345678] * 6 + [None]))
    db.run("ALTER TABLE t ADD w float8; UPDATE t SET w = exact::numeric")
    pgdense.hdbscan(db.url, "t", output="r", weight="w", min_points=2, min_cluster_size=3)
    db.run("ALTER TABLE t ALTER w TYPE real USING exact")
    with pytest.raises(PgdenseError, match="has changed"):
        pgdense.recut(db.url, "r", cut="leaf")
    db.run("UPDATE r_run SET pgdense_version = '0.2.0'")
    for cut in ("leaf", "eom"):
        assert pgdense.recut(db.url, "r", cut=cut).counts["clusters"] == 2


@pytest.mark.parametrize("in_callers_transaction", [False, True])
def test_suggest_takes_a_text_key_in_a_read_only_session(db, in_callers_transaction):
    db.points(city(500), k=("text", [f"k{n}" for n in range(500)]))
    expected = pgdense.suggest(db.url, "t")
    with psycopg.connect(db.url, autocommit=True) as reader:
        reader.execute("SET default_transaction_read_only = on")
        if in_callers_transaction:
            reader.execute("BEGIN")
        assert list(pgdense.suggest(reader, "t", key="k")) == list(expected)
        db.run("UPDATE t SET k = 'k7' WHERE id = 1")
        with pytest.raises(PgdenseError, match="k7 is repeated"):
            pgdense.suggest(reader, "t", key="k")


def test_rows_with_no_srid_need_no_right_to_the_reference_systems(new_database):
    db = new_database("REVOKE SELECT ON spatial_ref_sys FROM PUBLIC", postgis=True)
    db.points([0, 1], srid=0)
    role, url = db.role()
    db.run(f"GRANT SELECT ON t TO {role}")
    assert pgdense.dbscan(url, "t", output="r", eps=2, min_points=2).counts["core"] == 2

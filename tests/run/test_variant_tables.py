"""The variants in tables: through each interface, in any row order, and in blocks."""

from datetime import datetime, timedelta

import numpy as np
import pytest
import shapely

import pgdense
from benchmarks.data import city
from pgdense import PgdenseError, arrays
from tests.support.commands import run, worker_thread
from tests.support.runs import ARGUMENTS, TRIO, call, everything, load_events, on_every_server


@pytest.mark.parametrize("name", on_every_server(ARGUMENTS, "fdbscan"))
def test_one_answer_from_every_interface_in_any_order(in_server, name):
    db, arguments = in_server, ARGUMENTS[name] | {"key": "k", "group_by": "g", "weight": "w"}
    load_events(db)
    assert call(db, name, **arguments).counts["clusters"] > 3
    expected = everything(db)
    db.run("CREATE TABLE s AS SELECT * FROM t ORDER BY random()")
    call(db, name, "s", threads=1, **arguments)
    assert everything(db) == expected
    named = ", ".join(f"{parameter} => {value!r}" for parameter, value in arguments.items())
    db.run(f"CALL pgdense.{name}('t', output => 'called', {named})")
    assert everything(db, "called") == expected
    options = [f"--{option.replace('_', '-')}={value}" for option, value in arguments.items()]
    assert run(name, "t", "--output=shell", *options, "--db", db.url)[0] == 0
    assert everything(db, "shell") == expected


@pytest.mark.parametrize("name", on_every_server([*TRIO, "st_dbscan"], "st_dbscan"))
def test_blocks_change_nothing(db, name):
    load_events(db, 4000)
    arguments = ARGUMENTS[name] | {"group_by": "g", "weight": "w"}
    call(db, name, **arguments)
    expected = everything(db)
    assert call(db, name, memory="150 kB", **arguments).counts["blocks"] > 10
    assert everything(db) == expected


@pytest.mark.every_server
@pytest.mark.parametrize("name", ARGUMENTS)
def test_small_groups_and_an_empty_table(db, name):
    columns = {
        "w": ("int", [1] * 6),
        "accuracy": ("int", [0] * 6),
        "at": ("date", ["2020-01-01"] * 6),
    }
    db.points([0, 0, 1, 0, 1, 2], g=("text", "abbccc"), **columns)
    arguments = {
        "fuzzy_core_dbscan": {"eps": 2, "min_points_low": 2},
        "fuzzy_border_dbscan": {"eps_low": 2, "eps_high": 3, "min_points": 3},
        "fuzzy_dbscan": {"eps_high": 4, "min_points_low": 2},
        "fn_dbscan": {"eps": 2, "min_cardinality": 2},
    }.get(name) or ARGUMENTS[name] | {"eps": 2, "min_points": 3}
    call(db, name, group_by="g", **arguments)
    assert db.labels() == [None] * 3 + [1] * 3
    db.run("TRUNCATE t")
    assert call(db, name, group_by="g", **arguments).counts["rows"] == 0
    assert db.labels() == []


@pytest.mark.every_server
@pytest.mark.parametrize("name", ARGUMENTS)
def test_shapes_where_they_have_a_meaning(db, name):
    squares = shapely.buffer(shapely.points(city(300) + np.array([450e3, 5e6])), 900, quad_segs=1)
    db.shapes(squares)
    db.run(
        "ALTER TABLE t ADD w int DEFAULT 1, ADD accuracy int DEFAULT 1, ADD at date DEFAULT now()"
    )
    if name in ("fdbscan", "vmdbscan", "vddbscan"):
        with pytest.raises(PgdenseError, match="coordinates of points"):
            call(db, name, **ARGUMENTS[name])
        return
    assert call(db, name, **ARGUMENTS[name]).counts["clusters"] > 1
    same = (
        {"time": np.zeros(300), "eps": 3000, "time_eps": 1}
        if name == "st_dbscan"
        else ARGUMENTS[name]
    )
    found = getattr(arrays, name)(squares, crs=32633, **same)
    assert [label or -1 for label in db.labels()] == found.labels.tolist()


def test_memberships_scores_and_recut(db):
    db.points([0, 1, 2, 3.5, 5.5, 6.5, 20])
    made = call(db, "fuzzy_border_dbscan", eps_low=1, eps_high=3, min_points=2)
    shares = [
        (1, 1, "core", 1), (2, 1, "core", 1), (3, 1, "core", 1),
        (4, 1, "border", 0.25), (4, 2, "border", 0.5), (5, 2, "core", 1), (6, 2, "core", 1),
    ]  # fmt: skip
    assert db.rows("TABLE r_memberships ORDER BY 1, 2") == shares
    assert db.rows("SELECT cluster_id, membership FROM r WHERE id IN (4, 7) ORDER BY id") == [
        (2, 0.5),
        (None, 0),
    ]
    coefficient = (5 + 0.25**2 + 0.5**2) / 7
    scores = db.rows("SELECT partition_coefficient, fuzzy_performance_index FROM r_run")[0]
    assert (
        scores == tuple(made.scores.values()) == pytest.approx((coefficient, 2 * coefficient - 1))
    )
    assert made.memberships.primary_key.columns.keys() == ["id", "cluster_id"]
    pgdense.recut(db.url, "r", min_membership=0.6)
    assert db.labels() == [1, 1, 1, None, 2, 2, None]
    assert db.rows("TABLE r_memberships ORDER BY 1, 2") == shares
    pgdense.recut(db.url, "r", min_membership=0)
    assert db.labels()[3] == 2
    db.dbscan(eps=1)
    assert db.tables() == ["r", "r_clusters", "r_run", "t"]


@pytest.mark.parametrize("kind", ["timestamptz", "timestamp", "float8", "numeric"])
def test_tenths_of_a_second_in_2023(db, kind):
    times = [1.7e9 + offset for offset in (0, 0.1, 3, 3.1)]
    if kind.startswith("time"):
        times = [datetime(1970, 1, 1) + timedelta(seconds=time) for time in times]
    db.points([0] * 5, at=(kind, [*times, None]))
    for span in ("0.5 s", timedelta(milliseconds=100)):
        made = call(db, "st_dbscan", eps=1, min_points=2, time_column="at", time_eps=span)
        assert db.labels() == [1, 1, 2, 2, None]
    assert made.skipped == {"NULL or non-finite time": 1}
    cast = "::float8" * (kind == "numeric")
    assert db.rows("SELECT started_at, ended_at FROM r_clusters ORDER BY cluster_id") == db.rows(
        f"SELECT min(at){cast}, max(at){cast}"
        " FROM t JOIN r USING (id) WHERE cluster_id > 0 GROUP BY cluster_id ORDER BY cluster_id"
    )


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin", "Pacific/Apia"])
def test_a_change_of_clocks(managed, zone):
    db = managed
    times = ["2021-03-28 01:50+01", "2021-03-28 03:10+02"]
    db.points([0, 0], at=("timestamptz", times), day=("date", ["2021-03-28", "2021-03-29"]))
    db.run(f"SET TimeZone = '{zone}'")
    statement = "CALL pgdense.st_dbscan('t', 'r', 1, {}, 2, time_column => '{}', replace => true)"
    with worker_thread(db.url):
        for span, column in (
            ("'30 minutes'", "at"),
            ("interval '20 min'", "at"),
            (1, "id"),
            ("'1 day'", "day"),
        ):
            db.run(statement.format(span, column))
            assert db.labels() == [1, 1]
    assert (
        db.value("SELECT started_at || ' ' || ended_at FROM r_clusters") == "2021-03-28 2021-03-29"
    )


def test_density_factors_and_levels_of_clusters(db):
    db.points([0, 1, 4, 100, 110, 120], at=("int", [0] * 6))
    call(db, "st_dbscan", eps=4, min_points=3, time_column="at", time_eps=0)
    assert db.column("SELECT density_factor FROM r_clusters") == [
        pytest.approx(3 / (4 + 3 + 4 / 3))
    ]
    assert "Chose eps 4, 10 metre" in repr(
        call(db, "vdbscan", eps=["4 m", "0.01 km"], min_points=3)
    )
    assert db.column("SELECT eps FROM r_clusters ORDER BY cluster_id") == [4, 10]


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("st_dbscan", {"time_eps": 30}, "bare 30"),
        ("st_dbscan", {"time_eps": "soon"}, "time_eps cannot be"),
        ("st_dbscan", {"time_eps": "-1 day"}, "time_eps cannot be"),
        ("st_dbscan", {"time_eps": "1 h", "time_column": "millis"}, "too much to be seconds"),
        ("st_dbscan", {"time_eps": "1 h", "time_column": "geom"}, "not a timestamp"),
        ("st_dbscan", {"time_eps": "1 h", "delta": 1}, "column of values"),
        ("fuzzy_core_dbscan", {"min_points_low": 9, "min_points_high": 3}, "above min_points_high"),
        ("fuzzy_dbscan", {"eps_low": "1 km", "eps_high": "9 m"}, "above eps_high"),
        ("vdbscan", {"eps": "1,500 m"}, "only some"),
        ("dmdbscan", {"standardise": True}, "distort"),
        ("soft_dbscan", {"fuzziness": 1}, "above 1"),
    ],
)
def test_bad_input(db, name, arguments, message):
    db.points([0], at=("timestamptz", ["now"]), millis=("int8", [1_700_000_000_000]))
    with pytest.raises(PgdenseError, match=message):
        call(db, name, **({} if "eps_high" in arguments else {"eps": 1}) | arguments)
    assert db.tables() == ["t"]

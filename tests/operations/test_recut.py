"""Orderings and hierarchies in tables: their columns, `recut` and `suggest`."""

import numpy as np
import pytest

import pgdense
from benchmarks.data import city
from pgdense import PgdenseError
from tests.support.checks import assert_valid_and_covering
from tests.support.commands import run, worker_thread
from tests.support.hierarchies import call, everything

CALLS = [
    ("optics", {}),
    ("hdbscan", {}),
    ("hdbscan", {"cut": "alpha_shape"}),
    ("eps_hdbscan", {"eps": "2 km", "cut": "parameter_change"}),
]


@pytest.fixture
def places(db):
    rng = np.random.default_rng(0)
    columns = {
        "k": ("text", [f"k{n}" for n in rng.permutation(901)]),
        "g": ("int", [n % 2 for n in range(901)]),
    }
    db.points([None, *(city(900) / 1e5 + [10, 60]).tolist()], 4326, **columns)
    return db


def test_optics_columns(db):
    db.points([0, 1, 2, 100, 101, 102, 500, None])
    call(db, "optics", min_points=3, max_eps=5)
    assert db.labels() == [1, 1, 1, 2, 2, 2, None, None]
    columns = "ordering, reachability, core_distance, predecessor"
    assert db.rows(f"SELECT {columns} FROM r ORDER BY id") == [
        (1, None, 2, None), (2, 2, 1, 1), (3, 1, 2, 2),
        (4, None, 2, None), (5, 2, 1, 4), (6, 1, 2, 5),
        (7, None, None, None), (None, None, None, None),
    ]  # fmt: skip
    assert db.rows("SELECT size, selected, cluster_id FROM r_tree ORDER BY node") == [
        (3, True, 1),
        (3, True, 2),
    ]
    db.run("ALTER TABLE r_tree ADD name text")
    with pytest.raises(PgdenseError, match="column name"):
        db.dbscan(eps=5)
    db.run("ALTER TABLE r_tree DROP name")
    db.dbscan(eps=5)
    assert db.tables() == ["r", "r_clusters", "r_run", "t"]


def test_an_ordering_cut_at_eps_keeps_its_first_border(db):
    db.points([0, 1, 2, 3, 4])
    call(db, "optics", min_points=3, eps=1)
    assert db.labels() == [1] * 5


@pytest.mark.parametrize(("srid", "step", "metres"), [(2263, 300, 91.44), (4326, 0.001, 111.319)])
def test_distances_are_reported_in_metres(db, srid, step, metres):
    x, y = (1e6, 2e5) if srid == 2263 else (0, 0)
    db.points([(x, y), (x + step, y)], srid)
    call(db, "optics", min_points=2)
    assert db.column("SELECT core_distance FROM r") == [pytest.approx(metres, abs=1e-3)] * 2
    for eps, labels in ((metres + 0.01, [1, 1]), (metres - 0.01, [None, None])):
        pgdense.recut(db.url, "r", eps=f"{eps} m")
        assert db.labels() == labels
    assert db.value("SELECT unit FROM r_run") == "metre"
    if srid == 2263:  # metres, as the result has them, or feet, as the column does?
        with pytest.raises(PgdenseError, match="with its unit"):
            pgdense.recut(db.url, "r", eps=95)


@pytest.mark.parametrize(("algorithm", "arguments"), CALLS)
def test_tiny_groups_and_empty_tables(db, algorithm, arguments):
    db.points([0, 0, 1, 0, 1, 2], g=("text", "abbccc"))
    fixed = {} if "eps" in arguments else {"min_points": 3}
    call(db, algorithm, group_by="g", min_cluster_size=3, **fixed, **arguments)
    assert db.labels() == [None] * 3 + [1] * 3
    assert call(db, algorithm, filter="false", **arguments).counts["rows"] == 0
    assert call(db, "ao_dbscan", filter="id = 1").counts["rows"] == 1


@pytest.mark.parametrize(
    ("algorithm", "first", "change"),
    [
        ("optics", {}, {"xi": 0.1}),
        ("optics", {"max_eps": "9 km", "key": "k, g"}, {"eps": "2 km"}),
        ("optics", {"key": "k", "group_by": "g"}, {"min_cluster_size": 12}),
        ("hdbscan", {"key": "k", "filter": "id > 9"}, {"cut": "leaf"}),
        ("hdbscan", {"group_by": "g"}, {"cut": "alpha_shape", "quantile": 0.9}),
        ("hdbscan", {"cut": "parameter_change"}, {"eps": "2 km"}),
        ("eps_hdbscan", {"eps": "3 km"}, {"cut": "parameter_change"}),
    ],
)
def test_recut_equals_a_fresh_run(places, algorithm, first, change):
    call(places, algorithm, **first)
    before = everything(places, "r")
    call(places, algorithm, "fresh", **first | change)
    pgdense.recut(places.url, "r", output="copy", **change)
    assert everything(places, "r") == before != everything(places, "fresh")
    pgdense.recut(places.url, "r", **change)
    assert everything(places, "r") == everything(places, "copy") == everything(places, "fresh")


def test_what_recut_refuses(places):
    def refused(message, url=places.url, **arguments):
        with pytest.raises(PgdenseError, match=message):
            pgdense.recut(url, "r", **arguments)

    places.dbscan(eps="1 km")
    refused("nothing to cut")
    call(places, "hdbscan")
    refused("cannot be recut by xi", xi=0.1)
    role, url = places.role()
    places.run(f"GRANT ALL ON t, r, r_run TO {role}")
    refused("only the owner", url, output="mine")
    places.run("UPDATE t SET geom = ST_Translate(geom, 0, 1e-9) WHERE id = 5")
    refused("source has changed", cut="leaf")
    places.run("DELETE FROM t WHERE id = 6")
    refused("source has changed", cut="leaf")
    call(places, "hdbscan")
    places.run("UPDATE r SET link = 99999")
    refused("has been edited")


def test_too_little_memory_is_refused_with_an_estimate(places):
    for memory in ("10 kB", "300 kB"):
        with pytest.raises(
            PgdenseError, match=r"all 901 rows in memory at once, which takes about 0.5 MB"
        ):
            call(places, "hdbscan", memory=memory)


@pytest.mark.parametrize(("algorithm", "arguments"), [*CALLS, ("ao_dbscan", {})])
def test_sql_the_shell_and_row_order_change_nothing(places, in_server, algorithm, arguments):
    db, arguments = places, arguments | {"outline": "concave"}
    call(db, algorithm, **arguments)
    assert_valid_and_covering(db)
    db.run("CREATE TABLE shuffled AS SELECT * FROM t ORDER BY random()")
    named = ", ".join(f"{key} => {value!r}" for key, value in arguments.items())
    db.run(f"CALL pgdense.{algorithm}('shuffled', 'called', {named})")
    flags = [f"--{key}={value}" for key, value in arguments.items()]
    assert run(algorithm, "t", "--output=shell", *flags, PGDENSE_DB=db.url)[0] == 0
    assert db.contents("called") == db.contents("shell") == db.contents()


def test_suggest(places, in_server):
    db = places
    expected = [
        tuple(each.values()) for each in pgdense.suggest(db.url, "t", min_points=4)["suggestions"]
    ]
    assert len(expected) >= 3
    assert expected[0][1] == "metre"
    assert db.rows("SELECT * FROM pgdense.suggest('t', min_points => 4)") == expected
    assert "the knee of the curve" in run("suggest", "t", PGDENSE_DB=db.url)[1]
    assert db.tables() == ["t"]
    db.run("SET pgdense.runner = worker")
    with worker_thread(db.url):
        db.run("CALL pgdense.suggest('t', output => 's', min_points => 4)")
    assert db.rows("SELECT * FROM s ORDER BY eps") == expected
    assert db.value("SELECT count(*) FROM s_curve") == 101
    assert pgdense.drop(db.url, "s") == ["s", "s_curve"]


def test_a_result_whose_key_was_renamed_can_be_recut(db):
    db.points([0, 1, 2, 50, 51, 52])
    pgdense.hdbscan(db.url, "t", output="first", min_points=2, min_cluster_size=3)
    db.run("ALTER TABLE first RENAME id TO place_id")
    pgdense.recut(db.url, "first", output="r", cut="leaf")
    assert db.labels() == [1, 1, 1, 2, 2, 2]


def test_max_cluster_size_stays_until_a_cut_that_has_none(places):
    db = places

    def largest():
        return db.column("SELECT max(size) FROM r_clusters")[0]

    call(db, "hdbscan", "direct", group_by="g", max_cluster_size=15)
    call(db, "hdbscan", group_by="g", eps="5 km")
    pgdense.recut(db.url, "r", max_cluster_size=15)
    assert everything(db, "r") == everything(db, "direct")
    pgdense.recut(db.url, "r", min_eps="3 km")
    pgdense.refresh(db.url, "r")
    assert largest() <= 15
    pgdense.recut(db.url, "r", cut="parameter_change")
    assert largest() > 15
    with pytest.raises(PgdenseError, match="no meaning with cut parameter_change"):
        pgdense.recut(db.url, "r", max_cluster_size=15)

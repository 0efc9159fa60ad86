"""What holds for CALL whichever way it runs."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from benchmarks.data import city
from pgdense.registry import OPERATIONS
from tests.support.commands import client_program, worker_thread
from tests.support.database import wait_until
from tests.support.runs import CALL

pytestmark = pytest.mark.every_server


@pytest.fixture(params=["in_server", "managed"])
def way(request, server_url):
    db = request.getfixturevalue(request.param)
    db.points([0, 1, 10, 11, 12])
    if request.param == "in_server":
        yield db
    else:
        with worker_thread(db.url), worker_thread(db.url):
            yield db


@pytest.mark.parametrize(
    ("sql", "python"),
    [
        ("eps => 700", {"eps": 700}),
        (
            "eps => 700.5, borders => false, outline => 'concave'",
            {"eps": 700.5, "borders": False, "outline": "concave"},
        ),
        (
            "eps => '0.9 km', key => 'k', group_by => 'g', weight => 'w',"
            " filter => $$k NOT LIKE '%7'$$, memory => '100 kB'",
            {
                "eps": "0.9 km",
                "key": "k",
                "group_by": "g",
                "weight": "w",
                "filter": "k NOT LIKE '%7'",
            },
        ),
    ],
)
def test_psql_gives_the_tables_that_python_gives(way, sql, python):
    rng = np.random.default_rng(0)
    way.points(
        [*city(3000).tolist(), None],
        k=("text", [f"k{n}" for n in range(3001)]),
        g=("numeric", rng.choice(["1", "1.0", "2", None], 3001)),
        w=("float8", rng.uniform(0, 3, 3001).tolist()),
    )
    way.dbscan(output="python", **python)
    psql = client_program("psql", way.url, "-Xc", f"CALL pgdense.dbscan('t', output => 'r', {sql})")
    assert psql.stdout == "CALL\n", psql.stderr
    assert f"NOTICE:  {way.schema}.r: " in psql.stderr
    assert way.contents() == way.contents("python")
    assert len(way.contents()[1]) > 5
    way.run("CALL pgdense.drop('r')")
    assert "r" not in way.tables()


@pytest.mark.parametrize(
    ("arguments", "sqlstate", "message"),
    [
        ("'nowhere', 'x', 1", "42P01", "no table or view nowhere"),
        ("'no where', 'x', 1", "42P01", "no table or view no where"),
        ("'t', 'x', '1 parsec'", "22023", "unknown unit"),
        ("'t', 'x', NULL", "22023", "needs eps"),
        ("'t', 't', 1", "42P07", "t exists"),
        (
            "'t', 'x', 1, filter => 'true THEN 1 END; DROP TABLE t; SELECT CASE WHEN true'",
            "22023",
            "filter",
        ),
        ("'t', 'x', 1, filter => '1 / (id - 2) > 0'", "22012", "division by zero"),
    ],
)
def test_errors_have_a_sqlstate_and_a_hint(way, arguments, sqlstate, message):
    with pytest.raises(psycopg.Error, match=message) as raised:
        way.run(f"CALL pgdense.dbscan({arguments})")
    assert raised.value.sqlstate == sqlstate
    assert raised.value.diag.message_hint
    assert "Traceback" not in str(raised.value)
    assert way.tables() == ["t"]


def test_names_and_times_mean_what_they_do_to_the_caller(way):
    way.run("ALTER TABLE t ADD at timestamptz DEFAULT '2021-02-01 23:30Z'")
    way.run("UPDATE t SET at = '2021-02-01 10:00Z' WHERE id > 2")
    caller = way.session(make_conninfo(way.url, options=""))
    caller.execute(f"SET search_path = {way.schema}; SET TimeZone = 'Asia/Tokyo'")
    caller.execute("SET DateStyle = 'SQL, DMY'")
    caller.execute("CALL pgdense.dbscan('t', 'r', 2, filter => $$at::date = '01/02/2021'$$)")
    assert way.column("SELECT id FROM r ORDER BY id") == [3, 4, 5]
    assert way.value("SELECT settings ->> 'DateStyle' FROM r_run") == "SQL, DMY"
    assert caller.execute("SHOW DateStyle").fetchone() == ("SQL, DMY",)


def test_two_calls_race_for_one_output(way):
    way.run(CALL.format(2))
    with ThreadPoolExecutor() as threads:
        with way.holding_up_the_last_write() as held_up:
            first = threads.submit(way.session().execute, CALL.format(2))
            wait_until(held_up)
            second = threads.submit(way.session().execute, CALL.format(20))
            wait_until(lambda: way.locks("locktype = 'advisory' AND NOT granted"))
        first.result(), second.result()
    way.dbscan(eps=20, min_points=2, output="alone")
    assert way.contents() == way.contents("alone")


@pytest.mark.parametrize("how", ["cancel", "timeout"])
def test_an_interrupted_call_leaves_the_old_result(way, how):
    way.run(CALL.format(2))
    before, caller = way.contents(), way.session()
    caller.execute(CALL.format(2))
    caller.execute(f"SET statement_timeout = {700 if how == 'timeout' else 0}")
    with ThreadPoolExecutor() as threads, way.holding_up_the_last_write() as held_up:
        call = threads.submit(caller.execute, CALL.format(20))
        if how == "cancel":
            wait_until(held_up)
            # PostgreSQL drops a cancel that comes in the very instant of a lock timeout, and the
            # first wait ends in one after some milliseconds.
            time.sleep(0.4)
            caller.cancel_safe()
        with pytest.raises(psycopg.errors.QueryCanceled):
            call.result(timeout=20)
        wait_until(lambda: not held_up())
    assert way.contents() == before
    caller.execute("RESET statement_timeout")
    caller.execute(CALL.format(20))
    assert way.labels() == [1] * 5


def test_procedures_mirror_the_python_functions(way):
    for operation in OPERATIONS.values():
        (names, comment), *_ = way.rows(
            "SELECT proargnames, obj_description(oid) FROM pg_proc WHERE proname = %s"
            " AND prokind = 'p' AND pronamespace = 'pgdense'::regnamespace",
            [operation.name],
        )
        arguments = [a for a in operation.arguments if a.name != "scheduler"]
        assert set(names) - {"allow_row_security"} == {a.name for a in arguments}
        assert all(argument.parameter.help in comment for argument in arguments)

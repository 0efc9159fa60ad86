import json
import re
import signal
import subprocess
import sys

import pytest

from pgdense.cli import cli
from pgdense.registry import OPERATIONS
from tests.support.commands import run, start
from tests.support.database import wait_until

CLUSTER = ("dbscan", "t", "--output", "r", "--eps", "2m", "--min-points", "2")


@pytest.fixture
def db(db):
    db.points([0, 1, 10, 11, 12, None])
    return db


def test_summary_json_and_drop(db):
    status, out, _ = run(*CLUSTER, "--db", db.url, PGDENSE_DB="host=/ignored")
    assert status == 0
    assert "2 clusters in 6 rows" in out
    assert "Skipped 1 row: NULL geometry" in out
    from_shell = db.contents()
    db.dbscan(eps="2 m", min_points=2)
    assert db.contents() == from_shell

    _, out, _ = run(*CLUSTER, "--replace", "--no-borders", "--json", PGDENSE_DB=db.url)
    report = json.loads(out)
    assert (report["counts"]["core"], report["parameters"]["borders"]) == (5, False)

    assert run("drop", "r", PGDENSE_DB=db.url)[:2] == (0, "Dropped r, r_clusters, r_run.\n")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("--eps", "2 parsecs"), 2, "Error: eps has an unknown unit"),
        (("--min-points", "many"), 2, "Error: min_points cannot be 'many'"),
        (("--key", "[red]"), 1, "Error: t has no column [red]"),
        (("--colour",), 2, "No such option"),
    ],
)
def test_errors_have_a_status_and_no_traceback(db, arguments, status, message):
    found, out, err = run(*CLUSTER, *arguments, PGDENSE_DB=db.url)
    assert (found, out) == (status, "")
    assert message in err
    assert "Traceback" not in err


def test_libpq_variables_are_followed(tmp_path):
    status, _, err = run(*CLUSTER, PGHOST=tmp_path, PGPASSWORD="s3cret")
    assert status == 1
    assert str(tmp_path) in err
    assert "s3cret" not in err


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_cancels_the_query_and_leaves_nothing(db, stop):
    slow = "pg_sleep(600) IS NOT NULL"
    process = start(*CLUSTER, "--filter", slow, "--key", "id,geom", PGDENSE_DB=db.url)
    sleeping = (
        "SELECT count(*) FROM pg_stat_activity"
        " WHERE datname = current_database() AND wait_event = 'PgSleep'"
    )
    wait_until(lambda: db.value(sleeping))
    process.send_signal(stop)
    assert "Traceback" not in process.communicate(timeout=30)[1]
    assert process.returncode == 130
    assert db.value(sleeping) == 0
    assert db.tables() == ["t"]


def test_kernels_compile_once_and_say_so(db, tmp_path):
    first, second = (
        run(*CLUSTER, "--replace", PGDENSE_DB=db.url, NUMBA_CACHE_DIR=tmp_path)[2] for _ in range(2)
    )
    assert first.count("Compiling") == 1
    assert second == ""


def test_a_run_imports_only_what_it_needs(db):
    _, _, imports = run(*CLUSTER, PGDENSE_DB=db.url, PYTHONPROFILEIMPORTTIME=1)
    assert not re.findall(r" (rich|sqlalchemy|alembic|matplotlib|scipy\.linalg)$", imports, re.M)


def test_help_imports_nothing_heavy():
    script = "import sys, pgdense.cli; print({'numpy', 'psycopg', 'sqlalchemy'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_help_starts_with_the_everyday_commands():
    text = run("--help")[1]
    sections = [re.findall(r"^  ([a-z_]+)  ", each, re.M) for each in text.split("\n\n")[3:]]
    assert {"dbscan", "list", "export"} <= set(sections[0])
    assert sorted(name for names in sections for name in names) == cli.list_commands(None)
    algorithms = [name for name, each in OPERATIONS.items() if each.is_algorithm]
    assert sections[2] == algorithms[1:]


def test_a_result_goes_to_a_file_or_nowhere(db, tmp_path):
    unstored = (*CLUSTER[:2], *CLUSTER[4:], "--db", db.url)
    assert "Nothing was saved" in run(*unstored)[1]
    query = ("dbscan", "--query", "SELECT * FROM t", *unstored[2:])
    report = json.loads(run(*query, "--to", tmp_path / "held.csv", "--json")[1])
    assert ("held" not in report, report["file"]["rows"]) == (True, {"labels": 6})
    assert db.tables() == ["t"]

    _, out, _ = run(*CLUSTER, "--to", tmp_path / "both.csv", "--db", db.url)
    assert "both.csv: labels (6 rows).\nFor another table, use --table clusters." in out
    assert run("export", "r", "--to", tmp_path / "stored.csv", "--db", db.url)[0] == 0
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1
    assert re.search(rf"^r +dbscan +{db.schema}.t +2 +6  20", run("list", "--db", db.url)[1], re.M)
    assert "r" in [each["name"] for each in json.loads(run("list", "--json", "--db", db.url)[1])]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--to", "mine.csv"), "already exists"),
        (("--to", "r.shp"), "cannot tell a format"),
        (("--to", "r.csv", "--table", "tree"), "table cannot be 'tree'"),
        (("--table", "labels"), "--table picks"),
    ],
)
def test_a_bad_file_is_refused_before_the_work(db, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.csv").write_text("mine")
    assert message in run(*CLUSTER, *arguments, "--db", db.url)[2]
    assert db.tables() == ["t"]

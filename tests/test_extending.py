"""The two worked examples of docs/architecture.md are added to a copy of the package, and run."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import shapely

from tests.support.commands import run

ROOT = Path(__file__).parents[1]
EXAMPLES = dict(
    re.findall(
        r"^```py\n# (\S+)\n(.*?)^```", (ROOT / "docs/architecture.md").read_text(), re.M | re.S
    )
)

# Unit squares along a line. In group a, the weights make two peaks with a valley between them.
XS, GROUPS = [0, 2, 4, 6, 8, 10, 12, 50, 2, 4], list("aaaaaaaabb")
WEIGHTS = [3, 9, 2, 1, 2, 5, 3, 1, 4, 4]
LABELS = [1, 1, 1, 1, 2, 2, 2, None, 3, 3]
DENSITIES = [12, 14, 12, 5, 8, 10, 8, 1, 8, 8]


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    root = tmp_path_factory.mktemp("extended")
    for name in ("pgdense", "sql", "migrations"):
        shutil.copytree(ROOT / name, root / name)

    def insert(file, before, line):
        head, found, tail = (root / file).read_text().partition(before)
        assert found
        (root / file).write_text(f"{head}{line}\n{found}{tail}")

    for file, code in EXAMPLES.items():
        (root / file).write_text(code)
    insert("pgdense/registry.py", ")\n\n_PLACES", '"algorithms.hill_climbing.HillClimbing",')
    insert("pgdense/spec/parameters.py", '    "3d"', '"manhattan": (POINTS,),')
    kinds = "pgdense/neighbours/kinds.py"
    insert(kinds, "from pgdense.neighbours.objects", "from .manhattan import ManhattanNeighbours")
    insert(kinds, "    OwnObjectNeighbours,", "ManhattanNeighbours,")
    return root


def python(root, code, *arguments):
    command = [sys.executable, "-c", f"import json, sys, pgdense, shapely\n{code}", *arguments]
    return subprocess.check_output(
        command, cwd=root, text=True, env=os.environ | {"PYTHONPATH": ""}
    )


def test_the_algorithm_is_short():
    assert len(EXAMPLES["pgdense/algorithms/hill_climbing.py"].splitlines()) <= 60


def test_the_algorithm_works_everywhere(extended, new_database, monkeypatch):
    db = new_database("CREATE EXTENSION postgis")
    db.shapes([shapely.box(x, 0, x + 1, 1) for x in XS])
    db.run("ALTER TABLE t ADD kind text, ADD mass int")
    db.run("UPDATE t SET kind = (%s::text[])[id], mass = (%s::int[])[id]", [GROUPS, WEIGHTS])
    printed = python(
        extended,
        f"""
import threading, psycopg
from pgdense.runners.worker import Worker
db, squares = sys.argv[1], [shapely.box(x, 0, x + 1, 1) for x in {XS}]
found = pgdense.arrays.hill_climbing(squares, eps=1, group_by={GROUPS}, weight={WEIGHTS})
print(json.dumps([found.labels.tolist(), found.density.tolist()]))
pgdense.hill_climbing(db, "t", output="by_python", eps="1 m", group_by="kind", weight="mass")
pgdense.install(db, runner="worker")
worker = Worker(db)
threading.Thread(target=worker.run, daemon=True).start()
worker.ready.wait()
psycopg.connect(db, autocommit=True).execute(
    "CALL pgdense.hill_climbing('t', 'by_sql', '100 cm', group_by => 'kind', weight => 'mass')"
)
sys.stdout.flush()
import os; os._exit(0)
""",
        db.url,
    )
    monkeypatch.chdir(extended)
    options = ["--output=by_shell", "--eps=1m", "--group-by=kind", "--weight=mass", "--db", db.url]
    assert run("hill_climbing", "t", *options)[0] == 0
    assert "Give each peak of density" in run("--help")[1]

    assert json.loads(printed) == [[label or -1 for label in LABELS], DENSITIES]
    for result in ("by_python", "by_sql", "by_shell"):
        assert db.labels(result) == LABELS
        assert db.column(f"SELECT density FROM {result} ORDER BY id") == DENSITIES
        clusters = db.rows(f"SELECT kind, weight, peak FROM {result}_clusters ORDER BY cluster_id")
        assert clusters == [("a", 15, 14), ("a", 10, 10), ("b", 8, 8)]


def test_the_kind_of_neighbour_serves_tables(extended, db):
    # The first two are 4.2 apart in a straight line, and the last two 5 apart either way.
    db.points([(0, 0), (3, 3), (20, 0), (25, 0)])
    python(
        extended,
        """
for name in ("dbscan", "optics", "hdbscan"):
    call = getattr(pgdense, name)
    call(sys.argv[1], "t", output=name, eps=5, min_points=2, metric="manhattan")
""",
        db.url,
    )
    for result in ("dbscan", "optics", "hdbscan"):
        assert db.labels(result) == [None, None, 1, 1]
    assert db.column("SELECT core_distance FROM optics ORDER BY id") == [6, 6, 5, 5]

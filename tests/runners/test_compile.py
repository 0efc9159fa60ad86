"""After `pgdense compile`, no run has anything left to compile."""

import importlib
import os
import pkgutil
from contextlib import suppress
from itertools import product

import numpy as np
import pytest
import shapely

import pgdense
from pgdense.compute import cache_directory
from pgdense.compute.compiling import helpers
from pgdense.compute.kernels import Kernel
from pgdense.compute.progress import Progress
from pgdense.registry import OPERATIONS
from pgdense.runners.warm_up import compile_everything, warm_up
from pgdense.spec.declarations import REQUIRED
from pgdense.spec.parameters import METRICS
from tests.support.commands import run
from tests.support.database import wait_until

pytestmark = pytest.mark.timeout(600)  # if the cache is empty

ALGORITHMS = [name for name, declaration in OPERATIONS.items() if declaration.is_algorithm]
VALUES = {"time_eps": "2 days", "accuracy": "w", "predicate": "ST_Intersects"}
OUTLINES = ["convex", "concave", "dissolve"]
SOURCES = {
    "plane": {"geometry": "on_plane", "group_by": "g"},
    "spheroid": {"geometry": "lonlat", "weight": "w"},
    "heights": {"geometry": "with_height", "metric": "3d"},
    "shapes": {"geometry": "areas", "weight": "w", "group_by": "g"},
    "geography": {"geometry": "on_globe"},
    "curves": {"geometry": "areas", "metric": "hausdorff"},
    "6 features": {"geometry": "lonlat", "features": "short", "group_by": "g"},
    "64 features": {"geometry": "areas", "features": "long", "weight": "w"},
}


def kernels():
    names = [module.name for module in pkgutil.walk_packages(pgdense.__path__, "pgdense.")]
    modules = [importlib.import_module(name) for name in names if name != "pgdense.__main__"]
    found = {each for module in modules for each in vars(module).values() if type(each) is Kernel}
    return {each for each in found if not each.options.get("no_cpython_wrapper")}


def specialisations():
    return {(each, types) for each in kernels() for types in each.dispatcher.signatures}


def required(name, distance):
    declaration = OPERATIONS[name]
    names = [each.name for each in declaration.arguments if each.default is REQUIRED]
    return {n: VALUES.get(n, distance) for n in names if n not in ("source", "output")}


def load(db):
    db.run(
        """
        CREATE TABLE t AS
        SELECT id, id / 40 AS g, 1 + mod(id, 3) AS w, date '2020-01-01' + mod(id, 4) AS at,
               ST_Transform(p, 32631)::geometry(Point, 32631) AS on_plane,
               p::geometry(Point, 4326) AS lonlat,
               ST_Force3D(p, id)::geometry(PointZ, 4326) AS with_height,
               ST_Buffer(p, 1e-4, 1) AS areas,
               ST_MakeLine(p, ST_Translate(p, 0.2, 0.1))::geography AS on_globe,
               array_fill(x::real, ARRAY[5]) || y::real AS short,
               array_fill(x, ARRAY[63]) || y AS long
        FROM generate_series(1, 60) id,
             LATERAL (SELECT sin(id / 2) + 9 * mod(id / 2, 3) AS x, cos(id / 2 * 7) AS y) xy,
             ST_Point(3 + x / 1000, 50 + y / 1000, 4326) p
        UNION ALL SELECT 0, 0, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL
        """
    )


def run_on_tables(db):
    """Each algorithm meets each source, and the outlines take turns. Return what was refused."""
    refused = set()
    for turn, (name, source) in enumerate(product(ALGORITHMS, SOURCES)):
        given = {n: v for n, v in SOURCES[source].items() if OPERATIONS[name].has(n)}
        given |= required(name, 5 if "features" in given else "150 m")
        given |= {"output": f"r{turn}", "outline": OUTLINES[turn % 3]}
        try:
            getattr(pgdense, name)(db.connection, "t", **given)
        except (pgdense.ParameterError, pgdense.SourceError):
            refused.add((name, source))
            continue
        if name == ALGORITHMS[0]:
            pgdense.refresh(db.connection, given["output"])
            pgdense.assign(db.connection, given["output"], "t", geometry=given["geometry"])
    return refused


def run_on_arrays():
    """Users' arrays may be read-only, in columns, or of another type."""
    numbers = np.random.default_rng(0).normal(size=(3000, 64))
    frozen = numbers[:, :2].copy()
    frozen.flags.writeable = False
    arrays = [frozen, numbers[:, :3].astype(np.float32), np.asfortranarray(numbers[:500, :6])]
    arrays += [numbers[::5], shapely.linestrings(numbers[:2100, :4].reshape(-1, 2, 2) / 9)]
    for items, metric in product(arrays, METRICS):
        columns = {"weight": np.ones((len(items), 2))[:, 0], "group_by": np.arange(len(items)) % 2}
        with suppress(pgdense.ParameterError, pgdense.SourceError):
            pgdense.arrays.dbscan(items, eps=0.01, metric=metric, **columns)
            pgdense.arrays.hdbscan(items[:200], metric=metric)


def test_compiling_everything_leaves_nothing_for_a_run(db, monkeypatch):
    for each in kernels():  # so that what earlier tests have loaded does not count
        monkeypatch.delitem(vars(each), "Entry", raising=False)
    compile_everything(Progress())
    compiled = specialisations()
    assert [each.__qualname__ for each in kernels() - {each for each, _ in compiled}] == []

    load(db)
    refused = run_on_tables(db)
    assert not [name for name, source in refused if source in ("plane", "spheroid")]
    assert not [source for name, source in refused if name == ALGORITHMS[0]]
    run_on_arrays()
    assert [(each.__qualname__, types) for each, types in specialisations() - compiled] == []


def test_another_process_compiles_kernels_that_a_run_uses(tmp_path, monkeypatch):
    warm_up()
    needed = {file.name for file in cache_directory.directory().iterdir()}
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache_directory, "is_empty", lambda: True)
    with helpers(1, "dbscan", "distance", "convex", "points"):
        wait_until(lambda: len([*tmp_path.glob("*/pgdense.*")]) > 1)
    assert {file.name for file in tmp_path.glob("*/pgdense.*")} <= needed


def test_compile_refuses_where_it_could_keep_nothing(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / f"pgdense-{os.geteuid()}-kernels-{pgdense.__version__}").touch()
    status, _, err = run("compile", NUMBA_CACHE_DIR=tmp_path / "file", TMPDIR=tmp_path)
    assert status == 1
    assert "nowhere to keep the kernels" in err

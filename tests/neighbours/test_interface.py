"""Every algorithm gives the same answer on every kind of neighbour that can serve it."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

import pgdense
from pgdense import arrays
from pgdense.neighbours import kinds
from pgdense.neighbours.interface import Neighbours
from pgdense.neighbours.pairs import Batch
from pgdense.registry import OPERATIONS
from pgdense.run.call import Call
from pgdense.spec.parameters import SHAPES
from tests.support.scenes import random_tracks

ON_ANY_OBJECTS = [
    name for name, each in OPERATIONS.items() if SHAPES in each.takes and not each.has("predicate")
]
ON_ANY_OBJECTS.remove("soft_dbscan")  # it needs their middles
VARIANTS = [
    *((name, {}) for name in ON_ANY_OBJECTS),
    ("st_dbscan", {"delta": 1}),
    ("hdbscan", {"cut": "parameter_change"}),
    ("eps_hdbscan", {"cut": "parameter_change"}),
    ("optics", {"max_eps": 6}),
]


class FullScan(Neighbours):
    """This has only what a kind must have."""

    @staticmethod
    def accepts(dataset):
        return True

    def search(self, rows, radius):
        steps = self.rows.places[rows, None] - self.rows.places
        distances = np.sqrt(np.square(steps).sum(axis=2))
        positions, others = np.nonzero(distances <= radius)
        return Batch.from_pairs(rows, positions, others, distances[positions, others])

    def rounding_errors(self):
        return 4 * 2.0**-52 * np.linalg.norm(self.rows.places, axis=1)


def arguments_for(name, eps):
    required = {"eps": eps, "eps_high": eps, "time_eps": 3}
    declared = OPERATIONS[name].arguments
    return {
        a.name: required[a.name] for a in declared if a.name in required and a.default is not None
    }


@settings(max_examples=10)
@given(st.integers(0, 2**32), st.booleans(), st.booleans())
@pytest.mark.parametrize(("name", "more"), VARIANTS, ids=str)
def test_a_plain_search_equals_the_grid_and_the_tree(name, more, seed, grouped, weighted):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(70, 2)) * rng.choice([1, 3], (70, 1)) + rng.choice([0, 15], (70, 1))
    points = points[rng.integers(0, 70, 90)]  # with duplicates
    arguments = arguments_for(name, 2) | more
    if grouped and OPERATIONS[name].has("group_by"):
        arguments["group_by"] = rng.integers(0, 2, 90)
    if weighted:
        arguments["weight"] = rng.choice([0.5, 1, 2], 90)
    if "time_eps" in arguments:
        arguments["time"] = rng.integers(0, 8, 90)
    if "delta" in arguments:
        arguments["value"] = rng.integers(0, 4, 90)
    quick = getattr(arrays, name)(points, **arguments)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kinds, "KINDS", [FullScan])
        plain = getattr(arrays, name)(points, **arguments)
    assert plain.labels.tolist() == quick.labels.tolist()
    assert plain.roles.tolist() == quick.roles.tolist()
    for column, values in quick.columns.items():
        np.testing.assert_allclose(plain.columns[column], values, 1e-12, err_msg=column)


@pytest.mark.parametrize(("name", "more"), VARIANTS, ids=str)
def test_a_sql_predicate_that_always_holds_changes_nothing(db, monkeypatch, statements, name, more):
    tracks = [shapely.LineString(track) for track in random_tracks(np.random.default_rng(1), 40)]
    db.run("CREATE FUNCTION holds(geometry, geometry) RETURNS bool RETURN true")
    db.shapes([*tracks, None, *tracks[:5]], 0)
    db.run("ALTER TABLE t ADD at int, ADD v int; UPDATE t SET at = id % 5, v = id % 4")
    arguments = arguments_for(name, 1.5) | more | {"metric": "hausdorff", "replace": True}
    if "time_eps" in arguments:
        arguments |= {"time_column": "at", "value_column": "v" if more else None}
    getattr(pgdense, name)(db.url, "t", output="r", **arguments)
    plain, task = db.contents(), Call.task

    def with_predicate(call, *rest):
        return task(replace(call, request=replace(call.request, predicate="holds")), *rest)

    monkeypatch.setattr(Call, "task", with_predicate)
    getattr(pgdense, name)(db.url, "t", output="r", **arguments)
    assert db.contents() == plain
    assert any("holds" in each and "JOIN" in each for each in statements)

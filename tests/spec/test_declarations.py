"""A declaration is checked at import, and is the only place that knows its algorithm."""

import ast
import inspect
import pickle
from pathlib import Path
from typing import Annotated

import numpy as np
import pytest

import pgdense
from pgdense.algorithms.base import Algorithm, Fit
from pgdense.arrays.items import run_on_items
from pgdense.compute.progress import Progress
from pgdense.postgres.connect import open_session
from pgdense.postgres.schema.procedures import generated_routines
from pgdense.registry import OPERATIONS, summary
from pgdense.run.execute import execute
from pgdense.spec.declarations import algorithm
from pgdense.spec.kinds import COUNT, Parameter
from pgdense.spec.parameters import Eps
from pgdense.spec.request import Request
from pgdense.spec.tables import BOOLEAN, FLOAT, INTEGER, Aggregate, Column, Table

PACKAGE = Path(pgdense.__file__).parent


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"radius": "esp"}, "unknown 'esp'"),
        ({"radius": "k"}, "unknown 'k'"),
        ({}, "which of its distances"),
        ({"radius": "eps", "hallo": 2}, "hallo"),
        ({"radius": "eps", "recut": ("kk",)}, "unknown 'kk'"),
        ({"radius": "eps", "recut_from": ("link",)}, "unknown 'link'"),
        ({"radius": "eps", "takes": ["point"]}, "unknown 'point'"),
        ({"radius": "eps", "clusters": [Column("x", FLOAT, "")]}, "needs an aggregate"),
        ({"radius": "eps", "clusters": [Column("x", FLOAT, "", Aggregate("avg", "x"))]}, "'avg'"),
        ({"radius": "eps", "tables": [Table("mine", "_mine", "", ())]}, "unknown 'mine'"),
    ],
)
def test_a_misspelt_setting_fails_at_once(settings, complaint):
    class Method(Algorithm):
        eps: Eps
        k: Annotated[int, Parameter("", COUNT)] = 1

    with pytest.raises(TypeError, match=complaint):
        algorithm(**settings)(Method)


def test_a_field_that_is_no_parameter_fails_at_once():
    class Method(Algorithm):
        min_pionts: int = 5

    with pytest.raises(TypeError, match="min_pionts"):
        algorithm()(Method)


@pytest.mark.parametrize(
    ("label", "rank", "complaint"),
    [([-2], [0], "from 0"), ([0.0], [0], "integers"), ([0], [2**31], "rank"), ([0], [], "rank")],
)
def test_a_fit_that_cannot_be_stored_is_refused(label, rank, complaint):
    @algorithm(labels=[Column("rank", INTEGER, "")])
    class Method(Algorithm):
        def fit(self, neighbours):
            return Fit(np.array(label), np.ones(1, bool), {"rank": np.array(rank)})

    with pytest.raises(TypeError, match=complaint):
        run_on_items(Method.declaration, {"items": [(0, 0)]})


@pytest.mark.parametrize("key", ["id", "name"])
def test_a_column_of_any_type_can_be_null(db, key):
    @algorithm(
        labels=[Column("flag", BOOLEAN, ""), Column("rank", INTEGER, ""), Column("x", FLOAT, "")],
        clusters=[Column("mean_rank", FLOAT, "", Aggregate("mean", "rank"))],
    )
    class Method(Algorithm):
        def fit(self, neighbours):
            columns = {"flag": np.arange(2) > 0, "rank": np.array([10, -1]), "x": np.arange(2)}
            return Fit(np.zeros(2, int), np.ones(2, bool), columns)

    db.points([(0, 0), (1, 1), (2, 2)])
    db.run("UPDATE t SET geom = NULL WHERE id = 3")
    db.run("ALTER TABLE t ADD name text GENERATED ALWAYS AS (id::text) STORED")
    request = Request.checked(Method.declaration, {"source": "t", "output": "r", "key": key})
    with open_session(db.url) as session:
        execute(session, request, Progress())
    rows = db.rows("SELECT flag, rank, x FROM r ORDER BY " + key)
    assert rows == [(False, 10, 0), (True, None, 1), (None, None, None)]
    assert db.column("SELECT mean_rank FROM r_clusters") == [10]


def test_columns_are_matched_by_name():
    @algorithm(labels=[Column("score", FLOAT, "")])
    class Method(Algorithm):
        def fit(self, neighbours):
            return Fit(np.zeros(1, int), np.ones(1, bool), {"scroe": np.ones(1)})

    with pytest.raises(TypeError, match="scroe"):
        run_on_items(Method.declaration, {"items": [(0, 0)]})


def signatures(routines):
    """Map each routine, and each overload of it, to its arguments in order."""
    found = {}
    for routine in routines:
        if routine.startswith("CREATE"):
            name, _, rest = routine.replace('"', "").replace("OR REPLACE ", "").partition("(")
            arguments = rest.partition(") ")[0].replace(" DEFAULT NULL", "").split(", ")
            found[name, *(each for each in arguments if each.startswith("time_eps"))] = arguments
    return found


def test_positional_calls_of_the_last_release_keep_their_meaning():
    released = signatures(
        Path(__file__).with_name("released_routines.txt").read_text().splitlines()
    )
    current = signatures(generated_routines([*OPERATIONS.values()], "public"))
    assert len(released) > 23
    for routine, arguments in released.items():
        assert current[routine][: len(arguments)] == arguments, routine


def test_only_the_registry_lists_algorithms():
    names = {name for name, each in OPERATIONS.items() if each.is_algorithm}
    for path in PACKAGE.rglob("*.py"):
        constants = (getattr(node, "value", None) for node in ast.walk(ast.parse(path.read_text())))
        found = names & {each for each in constants if isinstance(each, str)}
        # The demo runs one.
        assert found == ({"dbscan"} if path == PACKAGE / "cli/server.py" else set()), path


@pytest.mark.parametrize("name", OPERATIONS)
def test_a_function_describes_itself(name):
    function, declaration = getattr(pgdense, name), OPERATIONS[name]
    assert function.__doc__.startswith(summary(name))
    assert summary(name) == declaration.summary
    assert [*inspect.signature(function).parameters][1:] == [a.name for a in declaration.arguments]
    assert pickle.loads(pickle.dumps(function)) is function
    with pytest.raises(TypeError, match=name):
        function("db", "a", "b", "c")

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
from pgdense.postgres.schema.procedures import generated_routines
from pgdense.registry import OPERATIONS, summary
from pgdense.spec.declarations import algorithm
from pgdense.spec.kinds import COUNT, Parameter
from pgdense.spec.parameters import Eps
from pgdense.spec.tables import FLOAT, Column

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
            name, _, rest = routine.replace('"', "").partition("(")
            arguments = rest.partition(") ")[0].split(", ")
            found[name, *(each for each in arguments if each.startswith("time_eps"))] = arguments
    return found


def test_positional_calls_of_the_last_release_keep_their_meaning():
    released = signatures(
        Path(__file__).with_name("released_routines.txt").read_text().splitlines()
    )
    current = signatures(generated_routines([*OPERATIONS.values()]))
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

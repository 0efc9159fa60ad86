"""Makes each declared algorithm a function on arrays."""

from collections.abc import Callable
from dataclasses import fields, replace
from functools import cache
from typing import Any

from pgdense.registry import OPERATIONS
from pgdense.spec.declarations import REQUIRED, Argument, Declaration
from pgdense.spec.kinds import DURATION, FUNCTION, TEXT, Parameter
from pgdense.spec.parameters import SHAPES
from pgdense.spec.signatures import make_function


def _argument(name: str, annotation: str, default: Any, meaning: str) -> Argument:
    return Argument(
        name,
        Parameter(meaning, replace(TEXT, python=annotation), positional=name == "items"),
        default,
    )


_ITEMS = _argument(
    "items",
    "Any",
    REQUIRED,
    "Points or feature vectors, shapely geometries, a data frame, or objects of your own. An item's"
    " index is its key. Longitude comes first, and a height counts only with the metric '3d'.",
)
_METRIC = _argument(
    "metric",
    "str | Callable[[Any, Any], float]",
    "distance",
    "As for a table or, for objects of your own, your symmetric distance.",
)
_LOWER_BOUND = _argument(
    "lower_bound",
    "Callable[[Any, Any], float] | ArrayLike",
    None,
    "This spares most calls of your metric. It is a cheap function that is never above it or,"
    " faster, an array with a row for each object, where the distance between two rows never is.",
)
_CRS = _argument("crs", "Any", None, "Anything that pyproj takes. It lets a distance have a unit.")
_BY_ITEM = "One {} for each item, or the name of a data frame's column."


def works_on_arrays(declaration: Declaration) -> bool:
    return declaration.is_algorithm or hasattr(declaration.definition, "compute")


@cache
def function_for(name: str) -> Callable[..., Any]:
    declaration = OPERATIONS[name]

    def call(given: dict[str, Any]) -> Any:
        from pgdense.arrays.items import run_on_items

        return run_on_items(declaration, given)

    returns = "Clustering" if declaration.is_algorithm else "dict[str, Any]"
    return make_function("pgdense.arrays", declaration, _arguments(declaration), returns, call)


def _arguments(declaration: Declaration) -> list[Argument]:
    own = {field.name for field in fields(declaration.definition)} - {"source", "output"}
    arguments = [_ITEMS]
    for each in declaration.arguments:
        if measure := each.parameter.measure:  # only in a table can the time be looked for
            default = REQUIRED if measure == "time" else each.default
            arguments.append(_argument(measure, "ArrayLike", default, _BY_ITEM.format(measure)))
        elif each.name == "group_by":
            arguments.append(_argument(each.name, "ArrayLike", None, _BY_ITEM.format("group")))
        elif each.parameter.kind in (DURATION, FUNCTION):
            annotation = (
                "Any" if each.parameter.kind == DURATION else "Callable[[Any, Any], object]"
            )
            arguments.append(_argument(each.name, annotation, each.default, each.parameter.help))
        elif each.name in (*own, "min_cluster_size", "threads"):
            arguments.append(each)
    if SHAPES in declaration.takes or declaration.has("metric"):
        arguments += [_METRIC, _LOWER_BOUND]
    return [*arguments, _CRS]

"""The algorithms on plain arrays, with no database. Editors read __init__.pyi."""

from typing import Any

from pgdense.arrays.clustering import Clustering
from pgdense.arrays.functions import function_for, works_on_arrays
from pgdense.registry import OPERATIONS


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return __dir__()
    if name not in OPERATIONS or not works_on_arrays(OPERATIONS[name]):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return function_for(name)


def __dir__() -> list[str]:
    return [Clustering.__name__, *(n for n, each in OPERATIONS.items() if works_on_arrays(each))]

"""Density-based clustering of PostGIS tables, in place and in true metres."""

from typing import Any

from pgdense import arrays
from pgdense.api.admin import doctor, install, uninstall
from pgdense.api.exporting import export
from pgdense.api.functions import function_for
from pgdense.api.pictures import plot, report
from pgdense.api.results import list_results
from pgdense.api.results import open as open
from pgdense.api.run import Run
from pgdense.errors import (
    DatabaseError,
    OutputError,
    ParameterError,
    PgdenseError,
    ServerError,
    SourceError,
)
from pgdense.registry import OPERATIONS
from pgdense.version import __version__ as __version__

# `open` is left out, so that `import *` does not hide the built-in one.
__all__ = [
    "DatabaseError",
    "OutputError",
    "ParameterError",
    "PgdenseError",
    "Run",
    "ServerError",
    "SourceError",
    "arrays",
    "doctor",
    "export",
    "install",
    "list_results",
    "plot",
    "report",
    "uninstall",
]
__all__ += OPERATIONS


def __getattr__(name: str) -> Any:
    """Each operation's function is made when it is first used. Editors read __init__.pyi."""
    if name not in OPERATIONS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return function_for(name)


def __dir__() -> list[str]:
    return [*__all__, "open", "__version__"]

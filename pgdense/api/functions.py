"""Makes each declared operation a Python function."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

from pgdense.api.run import Run
from pgdense.compute.progress import Progress
from pgdense.registry import OPERATIONS
from pgdense.spec.declarations import Argument
from pgdense.spec.kinds import TEXT, Parameter
from pgdense.spec.request import Request
from pgdense.spec.signatures import make_function

if TYPE_CHECKING:
    from pgdense.postgres.connect import Database

_DB = Parameter(
    "A URL, a libpq string, a psycopg connection, or a SQLAlchemy Engine, Connection or Session. If"
    " it has a transaction open, the run joins it and does not commit it.",
    replace(TEXT, python="Database"),
    positional=True,
)


@cache
def function_for(name: str) -> Callable[..., Any]:
    """The function returns a `Run`, unless the operation has an `answer` of its own."""
    declaration = OPERATIONS[name]
    answer = getattr(declaration.definition, "answer", None)

    def call(given: dict[str, Any]) -> Any:
        report = perform(name, given["db"], given)
        return answer(report) if answer else Run(given["db"], report)

    returns = str(answer.__annotations__["return"]).replace("typing.", "") if answer else "Run"
    arguments = [Argument("db", _DB), *declaration.arguments]
    return make_function("pgdense", declaration, arguments, returns, call)


def perform(
    name: str, db: "Database", arguments: Mapping[str, Any], progress: Progress | None = None
) -> dict[str, Any]:
    """Run an operation over a client connection, and return its report.

    With no output, the report's "held" has the result's layers.
    """
    from pgdense.postgres.connect import open_session
    from pgdense.postgres.selectables import as_arguments
    from pgdense.run.execute import execute

    source = arguments.get("source")
    is_selectable = not isinstance(source, str | None)
    given = {**arguments, "source": "select()"} if is_selectable else arguments
    request = Request.checked(OPERATIONS[name], given)
    with open_session(db, source if is_selectable else None) as session:
        if is_selectable:
            changes = as_arguments(source, session.schema_translations)
            request = request.changed(**changes | ({"key": request.key} if request.key else {}))
        report = execute(session, request, progress or Progress())
        if "held" in report:
            from pgdense.postgres.results.layers import HeldLayers

            return report | {"held": HeldLayers(db, session, report)}
        return report

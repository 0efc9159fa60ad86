"""Write the SQL routines that mirror the declared operations."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from pgdense.postgres.results.layout import MARK
from pgdense.postgres.session import identifier, literal
from pgdense.spec.declarations import REQUIRED, Argument, Declaration
from pgdense.spec.kinds import DURATION, FLAG, Parameter

_ALLOW_ROW_SECURITY = Argument(
    "allow_row_security",
    Parameter("Let a worker read tables whose policies depend on the role alone.", FLAG),
    default=None,
)


def generated_routines(operations: Sequence[Declaration]) -> Iterator[str]:
    for operation in operations:
        yield from _procedure(operation, "text")
        if any(argument.parameter.kind == DURATION for argument in operation.arguments):
            # A quoted literal still picks the first, as PostgreSQL prefers text.
            yield from _procedure(operation, "interval")
            yield from _procedure(operation, "double precision")
    yield from _submit(operations)
    for operation in filter(_returns_rows, operations):
        yield from _function(operation)


def _returns_rows(operation: Declaration) -> bool:
    """An operation with tables of its own and an optional output can give them as rows too."""
    return bool(operation.tables) and any(
        argument.name == "output" and argument.default is None for argument in operation.arguments
    )


def _in_order(arguments: Iterable[Argument]) -> list[Argument]:
    """A positional call must keep its meaning, so what a later release added goes last."""
    return sorted(arguments, key=lambda argument: argument.parameter.since)


def _arguments(operation: Declaration) -> list[Argument]:
    arguments = [argument for argument in operation.arguments if argument.parameter.kind.sql]
    if operation.has("memory"):  # as all have that read a source
        arguments.append(_ALLOW_ROW_SECURITY)
    if _returns_rows(operation):  # its procedure can only write
        arguments = [replace(a, default=REQUIRED) if a.name == "output" else a for a in arguments]
    return sorted(_in_order(arguments), key=lambda argument: argument.default is not REQUIRED)


def _type(argument: Argument, duration: str = "text") -> str:
    return duration if argument.parameter.kind == DURATION else argument.parameter.kind.sql or ""


def _procedure(operation: Declaration, duration: str) -> Iterator[str]:
    name, arguments = f"pgdense.{identifier(operation.name)}", _arguments(operation)
    declarations = ", ".join(_declaration(a, a.default, duration) for a in arguments)
    signature = ", ".join(_type(argument, duration) for argument in arguments)
    yield (
        f"CREATE PROCEDURE {name}({declarations}) LANGUAGE plpgsql AS $$\nBEGIN\n"
        f"    CALL pgdense._run({literal(operation.name)}, {_as_jsonb(arguments)});\nEND\n$$"
    )
    lines = [f"{MARK}: {operation.summary}", *(f"{a.name}: {a.parameter.help}" for a in arguments)]
    yield f"COMMENT ON PROCEDURE {name}({signature}) IS {literal(chr(10).join(lines))}"


def _submit(operations: Sequence[Declaration]) -> Iterator[str]:
    """Write one function for all operations, with every argument that any of them takes."""
    by_name = {a.name: a for each in operations for a in _arguments(each)}
    arguments = _in_order(by_name.values())
    declarations = ", ".join(_declaration(argument, None) for argument in arguments)
    yield (
        f"CREATE FUNCTION pgdense.submit(operation text, {declarations}) RETURNS bigint"
        f" LANGUAGE sql AS $$\n    SELECT pgdense._enqueue(operation, {_as_jsonb(arguments)})\n$$"
    )
    comment = (
        f"{MARK}: Queue an operation for a worker and return the job's id, without waiting."
        " After the operation's name come the arguments of its procedure."
    )
    yield f"COMMENT ON FUNCTION pgdense.submit IS {literal(comment)}"


def _function(operation: Declaration) -> Iterator[str]:
    name, table = f"pgdense.{operation.name}", operation.tables[0]
    arguments = [a for a in _in_order(operation.arguments) if a.name not in ("output", "replace")]
    declarations = ", ".join(_declaration(argument, argument.default) for argument in arguments)
    columns = ", ".join(f"{identifier(column.name)} {column.type.name}" for column in table.columns)
    rows = (
        f"pgdense._rows({literal(operation.name)}, {literal(table.part)}, {_as_jsonb(arguments)})"
    )
    yield (
        f"CREATE FUNCTION {name}({declarations}) RETURNS TABLE ({columns}) LANGUAGE sql AS $$\n"
        f"    SELECT * FROM jsonb_to_recordset({rows}) AS t({columns})\n$$"
    )
    yield f"COMMENT ON FUNCTION {name} IS {literal(f'{MARK}: {operation.summary}')}"


def _declaration(argument: Argument, default: object, duration: str = "text") -> str:
    declaration = f"{identifier(argument.name)} {_type(argument, duration)}"
    if default is REQUIRED:
        return declaration
    if default is None:
        return f"{declaration} DEFAULT NULL"
    return f"{declaration} DEFAULT {literal(default) if isinstance(default, str) else default}"


def _as_jsonb(arguments: Iterable[Argument]) -> str:
    pairs = [f"{literal(a.name)}, {identifier(a.name)}" for a in arguments]
    # A function takes at most 100 arguments.
    objects = (
        f"jsonb_build_object({', '.join(pairs[i : i + 50])})" for i in range(0, len(pairs), 50)
    )
    return f"jsonb_strip_nulls({' || '.join(objects)})"

"""Writes the SQL routines that mirror the declared operations."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from pgdense.parameters.operations import OPERATIONS, REQUIRED, Argument, Operation
from pgdense.postgres.results.layout import MARK, SUGGESTIONS
from pgdense.postgres.session import identifier, literal
from pgdense.spec.kinds import Parameter

# anycompatible takes both eps => 50 and eps => '50 m'.
_TYPES = {
    "text": "text",
    "names": "text",
    "distance": "anycompatible",
    "distances": "anycompatible",
    "duration": "text",
    "integer": "bigint",
    "whole": "bigint",
    "limit": "double precision",
    "degree": "double precision",
    "number": "double precision",
    "share": "double precision",
    "boolean": "boolean",
    "function": "text",
}

_ALLOW_ROW_SECURITY = Argument(
    "allow_row_security",
    Parameter("Let a worker read tables whose policies depend on the role alone.", "boolean"),
    default=None,
    positional=False,
)
_ADDED_LATER = ("min_eps",)


def generated_routines() -> Iterator[str]:
    for operation in OPERATIONS.values():
        yield from _procedure(operation, _TYPES)
        if any(argument.parameter.kind == "duration" for argument in operation.arguments):
            # A quoted literal still picks the first, as PostgreSQL prefers text.
            for sql_type in ("interval", "double precision"):
                yield from _procedure(operation, _TYPES | {"duration": sql_type})
    yield from _submit()
    yield from _suggest_function()


def _arguments(operation: Operation) -> list[Argument]:
    reads_a_source = operation.name != "drop"
    arguments = [a for a in operation.arguments if a.parameter.in_sql]
    if reads_a_source:
        # A positional call must keep its meaning, so what was added later comes after this.
        later = [a for a in arguments if a.name in _ADDED_LATER]
        arguments = [*(a for a in arguments if a not in later), _ALLOW_ROW_SECURITY, *later]
    if operation.name == "suggest":  # a procedure can only write; the function returns rows
        arguments = [replace(a, default=REQUIRED) if a.name == "output" else a for a in arguments]
    return sorted(arguments, key=lambda argument: argument.default is not REQUIRED)


def _procedure(operation: Operation, types: Mapping[str, str]) -> Iterator[str]:
    name, arguments = f"pgdense.{identifier(operation.name)}", _arguments(operation)
    declarations = ", ".join(_declaration(a, a.default, types) for a in arguments)
    signature = ", ".join(types[argument.parameter.kind] for argument in arguments)
    yield (
        f"CREATE PROCEDURE {name}({declarations}) LANGUAGE plpgsql AS $$\nBEGIN\n"
        f"    CALL pgdense._run({literal(operation.name)}, {_as_jsonb(arguments)});\nEND\n$$"
    )
    lines = [f"{MARK}: {operation.summary}", *(f"{a.name}: {a.parameter.help}" for a in arguments)]
    yield f"COMMENT ON PROCEDURE {name}({signature}) IS {literal(chr(10).join(lines))}"


def _submit() -> Iterator[str]:
    """One function for all operations, with every argument that any of them takes."""
    by_name = {a.name: a for each in OPERATIONS.values() for a in _arguments(each)}
    arguments = sorted(by_name.values(), key=lambda argument: argument.name in _ADDED_LATER)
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


def _suggest_function() -> Iterator[str]:
    operation = OPERATIONS["suggest"]
    arguments = [a for a in operation.arguments if a.name not in ("output", "replace")]
    declarations = ", ".join(_declaration(argument, argument.default) for argument in arguments)
    columns = ", ".join(field.definition for field in SUGGESTIONS.fields)
    yield (
        f"CREATE FUNCTION pgdense.suggest({declarations}) RETURNS TABLE ({columns})"
        " LANGUAGE sql AS $$\n"
        f"    SELECT * FROM jsonb_to_recordset(pgdense._suggestions({_as_jsonb(arguments)}))"
        f" AS t({columns})\n$$"
    )
    yield f"COMMENT ON FUNCTION pgdense.suggest IS {literal(f'{MARK}: {operation.summary}')}"


def _declaration(argument: Argument, default: object, types: Mapping[str, str] = _TYPES) -> str:
    declaration = f"{identifier(argument.name)} {types[argument.parameter.kind]}"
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

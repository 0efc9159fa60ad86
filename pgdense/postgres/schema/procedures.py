"""Write the SQL routines that mirror the declared operations."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from pgdense.postgres.results.layout import MARK
from pgdense.postgres.results.queries import function_columns, function_type
from pgdense.postgres.session import ONE_ORDER, PINNED_SETTINGS, identifier, literal
from pgdense.spec.declarations import REQUIRED, Argument, Declaration
from pgdense.spec.kinds import DURATION, FLAG, Parameter

_ALLOW_ROW_SECURITY = Argument(
    "allow_row_security",
    Parameter("Let a worker read tables whose policies depend on the role alone.", FLAG),
    default=None,
)
_FOR_TABLES_ONLY = ("output", "replace", "keep_ids", "label_column", "dry_run")

# Only a public routine raises, since an error's context lists every call that is under way.
_RAISE = """IF outcome ? 'error' THEN
        RAISE USING MESSAGE = outcome #>> '{error,message}', HINT = outcome #>> '{error,hint}',
            ERRCODE = outcome #>> '{error,sqlstate}';
    END IF;"""
_REPORT = f"{_RAISE}\n    PERFORM pgdense._notify(outcome -> 'summary');"
# Where the result is returned as rows, only the hints become notices.
_REPORT_HINTS = f"{_RAISE}\n    PERFORM pgdense._notify(outcome #> '{{report,hints}}');"

_WAIT = f"""CREATE PROCEDURE pgdense.wait(job bigint) LANGUAGE plpgsql AS $$
DECLARE
    outcome jsonb;
BEGIN
    CALL pgdense._check_can_commit(outcome);
    IF outcome IS NULL THEN
        CALL pgdense._wait(job, false, outcome);
    END IF;
    {_REPORT}
END
$$;
COMMENT ON PROCEDURE pgdense.wait IS
    '{MARK}: Wait for a job from pgdense.submit, and give its summary or its error.'"""

_PROCEDURE = """LANGUAGE plpgsql AS $$
DECLARE
    arguments jsonb := {arguments};
    outcome jsonb;
BEGIN
    CALL pgdense._run({operation}, arguments, outcome);
    {report}
END
$$"""

# A user's view may hold on to a function of an earlier release, which calls one of the next two.
_ROWS_AS_JSON = f"""CREATE FUNCTION pgdense._rows(operation text, part text, arguments jsonb)
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    outcome jsonb := pgdense._not_in_server(operation);
    answer text;
BEGIN
    IF pgdense.runner() = 'server' THEN
        CALL pgdense._run_in_server(operation, arguments::text, false, answer);
        outcome := answer;
    END IF;
    {_REPORT_HINTS}
    RETURN outcome -> 'report' -> part;
END
$$;
COMMENT ON FUNCTION pgdense._rows IS '{MARK}: internal.'"""

_SETTINGS = " ".join(
    f"SET {name} = {value}" for name, value in (PINNED_SETTINGS | ONE_ORDER).items()
)

# The first row is the outcome, and the others are queries. A STABLE function cannot write, and all
# its statements share the snapshot of the query that calls it.
_ROWS = f"""CREATE FUNCTION pgdense._result_rows(
    operation text, arguments jsonb, part text, names text, columns text, tries int DEFAULT 40)
RETURNS SETOF record LANGUAGE plpgsql STABLE ROWS 10000
{_SETTINGS} AS $$
DECLARE
    outcome jsonb;
    statement text;
    has_rows boolean := false;
BEGIN
    IF pgdense.runner() <> 'server' THEN
        outcome := pgdense._not_in_server(operation);
    ELSE
        FOR statement IN SELECT pgdense._queries_in_server(operation, arguments::text, part) LOOP
            IF outcome IS NULL THEN
                outcome := statement;
                CONTINUE;
            END IF;
            has_rows := true;
            BEGIN
                RETURN QUERY EXECUTE format('SELECT %s FROM (%s) AS result', names, statement);
            EXCEPTION WHEN OTHERS OR query_canceled THEN  -- or its context would hold every label
                outcome := pgdense._error(SQLSTATE, SQLERRM, 'Nothing was changed.');
                EXIT;
            END;
        END LOOP;
    END IF;
    -- A plain query would have taken its snapshot after waiting for the source to be reloaded.
    IF outcome #>> '{{error,sqlstate}}' = '40001' AND tries > 1 AND NOT has_rows
       AND current_setting('transaction_isolation') = 'read committed' THEN
        statement := format(
            'SELECT * FROM pgdense._result_rows(%L, %L, %L, %L, %L, %s) AS result(%5$s)',
            operation, arguments, part, names, columns, tries - 1);
        RETURN QUERY EXECUTE
            format('SELECT * FROM pgdense._on_new_snapshot(%L) AS result(%s)', statement, columns);
        RETURN;
    END IF;
    {_REPORT_HINTS}
END
$$;
COMMENT ON FUNCTION pgdense._result_rows IS '{MARK}: internal.'"""

_SMALL_FUNCTION = """RETURNS TABLE ({columns}) LANGUAGE sql AS $$
    SELECT * FROM jsonb_to_recordset(pgdense._rows({operation}, {part}, {arguments}))
        AS result({columns})
$$"""

_ROW_FUNCTION = """RETURNS TABLE ({columns}) LANGUAGE sql STABLE AS $$
    SELECT * FROM pgdense._result_rows({operation}, {arguments}, {part}, {names}, {quoted})
        AS result({columns})
$$"""


def generated_routines(operations: Sequence[Declaration], postgis: str | None) -> Iterator[str]:
    """Without PostGIS's schema, the functions that return a result's rows are left out."""
    yield from (_WAIT, _ROWS_AS_JSON, _ROWS)
    for operation in operations:
        has_duration = any(each.parameter.kind == DURATION for each in operation.arguments)
        # A quoted literal still picks the first, as PostgreSQL prefers text.
        for duration in ("text", "interval", "double precision") if has_duration else ("text",):
            yield from _procedure(operation, duration)
            if operation.is_algorithm and postgis:
                yield from _row_functions(operation, duration, postgis)
    yield from _submit(operations)
    for operation in filter(_has_small_function, operations):
        yield from _small_function(operation)


def _has_small_function(operation: Declaration) -> bool:
    """Such a function has the procedure's name, and returns the first of its few small tables."""
    return bool(operation.tables) and not operation.is_algorithm


def _in_order(arguments: Iterable[Argument]) -> list[Argument]:
    """A positional call must keep its meaning, so what a later release added goes last."""
    return sorted(arguments, key=lambda argument: argument.parameter.since)


def _arguments(operation: Declaration) -> list[Argument]:
    arguments = [argument for argument in operation.arguments if argument.parameter.kind.sql]
    if operation.has("memory"):  # as all have that read a source
        arguments.append(_ALLOW_ROW_SECURITY)
    first = ("source", "output")
    if _has_small_function(operation):  # which a call must not fit too
        arguments = [replace(a, default=REQUIRED) if a.name in first else a for a in arguments]
    return sorted(
        _in_order(arguments), key=lambda a: not (a.default is REQUIRED or a.name in first)
    )


def _routine(
    head: str, arguments: Sequence[Argument], rest: str, summary: str, duration: str = "text"
) -> Iterator[str]:
    """`head` is the kind of routine and its name."""
    declarations, types, has_default = [], [], False
    for argument in arguments:
        kind = argument.parameter.kind
        types.append(duration if kind == DURATION else kind.sql or "")
        # After one default, PostgreSQL wants them all. The engine then says what is missing.
        has_default |= argument.default is not REQUIRED
        default = f" DEFAULT {_default(argument)}" if has_default else ""
        declarations.append(f"{identifier(argument.name)} {types[-1]}{default}")
    create = "CREATE OR REPLACE" if "RETURNS TABLE" in rest else "CREATE"  # a view may call it
    yield f"{create} {head}({', '.join(declarations)}) {rest}"
    lines = [f"{MARK}: {summary}", *(f"{a.name}: {a.parameter.help}" for a in arguments)]
    yield f"COMMENT ON {head}({', '.join(types)}) IS {literal(chr(10).join(lines))}"


def _default(argument: Argument) -> str:
    if argument.default in (None, REQUIRED):
        return "NULL"
    return literal(argument.default) if isinstance(argument.default, str) else str(argument.default)


def _procedure(operation: Declaration, duration: str) -> Iterator[str]:
    arguments, head = _arguments(operation), f"PROCEDURE pgdense.{identifier(operation.name)}"
    body = _PROCEDURE.format(
        operation=literal(operation.name), arguments=_as_jsonb(arguments), report=_REPORT
    )
    return _routine(head, arguments, body, operation.summary, duration)


def _submit(operations: Sequence[Declaration]) -> Iterator[str]:
    """Write one function for all operations, with every argument that any of them takes."""
    by_name = {a.name: replace(a, default=None) for each in operations for a in _arguments(each)}
    arguments = _in_order(by_name.values())
    declarations = ", ".join(
        f"{identifier(each.name)} {each.parameter.kind.sql} DEFAULT NULL" for each in arguments
    )
    yield (
        f"CREATE FUNCTION pgdense.submit(operation text, {declarations}) RETURNS bigint"
        f" LANGUAGE sql AS $$\n    SELECT pgdense._enqueue(operation, {_as_jsonb(arguments)})\n$$"
    )
    comment = (
        f"{MARK}: Queue an operation for a worker and return the job's id, without waiting."
        " After the operation's name come the arguments of its procedure."
    )
    yield f"COMMENT ON FUNCTION pgdense.submit IS {literal(comment)}"


def _small_function(operation: Declaration) -> Iterator[str]:
    table = operation.tables[0]
    arguments = [a for a in _in_order(operation.arguments) if a.name not in _FOR_TABLES_ONLY]
    body = _SMALL_FUNCTION.format(
        columns=", ".join(f"{identifier(each.name)} {each.type.name}" for each in table.columns),
        operation=literal(operation.name),
        arguments=_as_jsonb(arguments),
        part=literal(table.part),
    )
    return _routine(f"FUNCTION pgdense.{operation.name}", arguments, body, operation.summary)


def _row_functions(operation: Declaration, duration: str, postgis: str) -> Iterator[str]:
    left_out = (*_FOR_TABLES_ONLY, _ALLOW_ROW_SECURITY.name)
    arguments = [each for each in _arguments(operation) if each.name not in left_out]
    for table in operation.tables[:2]:
        columns = {
            identifier(name): function_type(column, postgis)
            for name, column in function_columns(table).items()
        } | {"properties": "jsonb"}
        definitions = ", ".join(f"{name} {kind}" for name, kind in columns.items())
        body = _ROW_FUNCTION.format(
            columns=definitions,
            quoted=literal(definitions),
            names=literal(", ".join(columns)),
            operation=literal(operation.name),
            arguments=_as_jsonb(arguments),
            part=literal(table.part),
        )
        summary = f"Return the {table.part} of {operation.name} as rows, and write nothing."
        head = f"FUNCTION pgdense.{operation.name}_{table.part}"
        yield from _routine(head, arguments, body, summary, duration)


def _as_jsonb(arguments: Iterable[Argument]) -> str:
    pairs = [f"{literal(a.name)}, {identifier(a.name)}" for a in arguments]
    # A function takes at most 100 arguments.
    objects = (
        f"jsonb_build_object({', '.join(pairs[i : i + 50])})" for i in range(0, len(pairs), 50)
    )
    return f"jsonb_strip_nulls({' || '.join(objects)})"

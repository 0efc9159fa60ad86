"""Run an operation that makes a few small tables from all the rows, and labels none."""

from collections.abc import Callable
from typing import Any

from pgdense.neighbours.interface import Neighbours
from pgdense.postgres.results.disclosure import Disclosure
from pgdense.postgres.session import Scratch
from pgdense.run.call import Call
from pgdense.run.hints import stack_hints
from pgdense.run.reading import read_whole
from pgdense.run.writing import records, write_result


def tabulate(call: Call, compute: Callable[[Neighbours], dict[str, Any]]) -> dict[str, Any]:
    """`compute` gives each table's rows under its name. They are written if there is an output."""
    session, request, tables = call.session, call.request, call.request.declaration.tables
    output = call.output(request.output, tables) if request.output else None
    schema = output.schema if output else session.value("SELECT current_schema()::text")
    scratch = Scratch(session, schema)
    source = call.source()
    if output:
        call.claim(output, source)
    task = call.task(source, scratch, writes_keys=False)
    block = read_whole(task)
    with task.progress.step("cluster"):
        _, found, _ = task.pool.run(block.compute, task, compute, dict[str, Any]())
    report = {table.part: [] for table in tables} | found
    report["hints"] = stack_hints(
        request, report, "feature unit" if source.features else block.space.unit
    )
    if output:
        contents = {table: records(task.selection, report[table.part]) for table in tables}
        write_result(task, output, Disclosure(output.existing, source, request), contents)
    scratch.drop_all()
    return report

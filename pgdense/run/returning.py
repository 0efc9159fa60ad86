"""Hand a result to the caller instead of writing it."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from pgdense.errors import ParameterError
from pgdense.postgres.reading.source import Source
from pgdense.postgres.results.binary_copy import FixedWidth
from pgdense.postgres.results.frames import fetch_columns
from pgdense.postgres.results.layout import Layout, lay_out
from pgdense.postgres.results.queries import RowFunction, select_batches, select_clusters
from pgdense.postgres.results.writer import fixed_width_columns
from pgdense.run.call import Call
from pgdense.run.task import Task
from pgdense.run.writing import Batches
from pgdense.spec.tables import KEPT, Table

_BYTES_PER_VALUE = 24  # with the copies that are made on the way
_BYTES_PER_KEPT_VALUE = 120


def check_can_return(call: Call, source: Source) -> None:
    for name in ("label_column", "keep_ids"):
        if call.request.arguments[name]:
            raise ParameterError(f"{name} needs an output", "Name one, or leave it out.")
    if call.function:
        call.function.check(source)


def return_result(
    task: Task,
    batches: Batches,
    describe: Callable[[], dict[str, Any]],
    function: RowFunction | None,
) -> dict[str, Any]:
    """The report has the `queries` that a function is to run, or else the tables that are `held`."""
    selection, srid = task.selection, task.selection.srid or 0
    layouts = {
        table.part: lay_out(table, selection.source, srid, task.heights)
        for table in task.request.declaration.tables
    }
    tables = {table.part: table for table in batches}

    def queries(table: Table) -> Iterator[str]:
        if table.part == "clusters":
            return select_clusters(
                selection, layouts, batches[table](), batches[tables["labels"]]()
            )
        return select_batches(selection, layouts[table.part], batches[table]())

    def held(table: Table) -> Iterator[Mapping[str, Any]]:
        layout = layouts[table.part]
        types = {field.name: field.type for field in layout.fields}
        nothing = ", ".join(f"NULL::{kind}" for kind in types.values())
        empty = fetch_columns(selection.session, f"SELECT {nothing} LIMIT 0", (), types)
        yield empty
        for batch in batches[table]() if table.part != "clusters" else [None]:
            known = batch and selection.source.integer_key
            if known and (columns := fixed_width_columns(layout, selection, batch)):
                yield {n: _masked(c, empty[n].dtype) for n, c in zip(types, columns, strict=True)}
                continue
            for query in select_batches(selection, layout, [batch]) if batch else queries(table):
                yield fetch_columns(selection.session, query, (), types)

    with task.progress.step("return"):
        if not function or function.part == "labels" or selection.source.aggregates:
            _check_room(task, layouts["labels"], describe()["counts"]["rows"], not function)
        if function:
            table, layout = tables[function.part], layouts[function.part]
            for _ in batches[tables["labels"]]():  # which checks the key across the blocks
                pass
            result = {"queries": [function.select(table, layout, q) for q in queries(table)]}
        else:
            result = {"held": {table.part: _joined([*held(table)]) for table in batches}}
    selection.scratch.drop_all()
    described = {part: layout.describe() for part, layout in layouts.items()}
    return describe() | result | {"output": None, "srid": srid, "tables": described}


def _check_room(task: Task, labels: Layout, rows: int, holds_kept: bool) -> None:
    each = _BYTES_PER_VALUE * len(labels.computed.fields)
    each += _BYTES_PER_KEPT_VALUE * len(labels.of_type(KEPT)) * holds_kept
    task.pool.budget.require(
        f"with no output, all {rows:,} labels are in memory at once", rows * each, "name an output"
    )


def _masked(column: FixedWidth, dtype: np.dtype[Any]) -> Any:
    values = np.array(column.texts, object)[column.values] if column.texts else column.values
    return np.ma.array(values, dtype, mask=False if column.present is None else ~column.present)


def _joined(pieces: list[Mapping[str, Any]]) -> dict[str, Any]:
    return {name: np.ma.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}

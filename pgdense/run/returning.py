"""Hand a result to the caller instead of writing it."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from pgdense.compute.store import Columns
from pgdense.errors import ParameterError
from pgdense.postgres.results.aggregates import rows_by_join, rows_by_lookup
from pgdense.postgres.results.binary_copy import FixedWidth
from pgdense.postgres.results.frames import concatenate_columns, fetch_columns
from pgdense.postgres.results.layout import Layout, lay_out
from pgdense.postgres.results.queries import (
    select_batches,
    select_clusters,
    select_for_function,
    select_members,
)
from pgdense.postgres.results.writer import fixed_width_columns
from pgdense.run.task import Task
from pgdense.run.writing import Batches
from pgdense.spec.request import Request
from pgdense.spec.tables import KEPT

_BYTES_PER_VALUE = 24  # with the copies that are made on the way
_BYTES_PER_KEPT_VALUE = 120


def check_can_return(request: Request) -> None:
    for name in ("label_column", "keep_ids"):
        if request.arguments[name]:
            raise ParameterError(f"{name} needs an output", "Name one, or leave it out.")


def return_result(
    task: Task,
    batches: Batches,
    describe: Callable[[], dict[str, Any]],
    part: str | None,
) -> dict[str, Any]:
    """The report has the `queries` for a function that wants one part, or else all `held`."""
    selection, tables = task.selection, _Tables(task, batches)
    with task.progress.step("return"):
        if part != "clusters" or selection.source.aggregates:
            _check_room(task, tables.layouts["labels"], describe()["counts"]["rows"], not part)
        if part:
            result: dict[str, Any] = {"queries": tables.queries_for(part)}
        else:
            result = {"held": {table.part: tables.held(table.part) for table in batches}}
    selection.scratch.drop_all()
    described = {part: layout.describe() for part, layout in tables.layouts.items()}
    return describe() | result | {"output": None, "srid": selection.srid or 0, "tables": described}


class _Tables:
    def __init__(self, task: Task, batches: Batches) -> None:
        selection = self._selection = task.selection
        self._declaration, self._budget = task.request.declaration, task.budget
        self._batches = {table.part: each for table, each in batches.items()}
        self.layouts = {
            table.part: lay_out(table, selection.source, selection.srid or 0, task.heights)
            for table in self._declaration.tables
        }

    def queries_for(self, part: str) -> list[str]:
        table, layout = self._declaration.table(part), self.layouts[part]
        assert table is not None
        if part != "labels":
            for _ in self._batches["labels"]():  # which checks the key across the blocks
                pass
        queries = self._queries(part, self._batches[part]())
        return [select_for_function(table, layout, query) for query in queries]

    def held(self, part: str) -> dict[str, Any]:
        """Return a table's columns. The server is asked only for those that it has to make."""
        selection, layout = self._selection, self.layouts[part]
        types = {field.name: field.type for field in layout.fields}
        fetch = partial(fetch_columns, selection.session, parameters=(), types=types)
        nothing = ", ".join(f"NULL::{kind}" for kind in types.values())
        empty = fetch(f"SELECT {nothing} LIMIT 0")
        pieces, waiting = [empty], []
        for batch in self._batches[part]():
            known = selection.source.integer_key and fixed_width_columns(layout, selection, batch)
            if not known:
                waiting.append(batch)
                continue
            pieces.append(
                {n: _masked(c, empty[n].dtype) for n, c in zip(types, known, strict=True)}
            )
        pieces += map(fetch, self._queries(part, waiting))
        return concatenate_columns(pieces, types)

    def _queries(self, part: str, batches: Iterable[Columns]) -> Iterator[str]:
        layout = self.layouts[part]
        if part == "clusters":
            return select_clusters(self._selection, layout, batches, self._labelled_rows)
        return select_batches(self._selection, layout, batches)

    def _labelled_rows(self) -> str:
        selection, layout, labels = self._selection, self.layouts["labels"], self._batches["labels"]
        return rows_by_lookup(selection, labels(), self._budget) or rows_by_join(
            selection, select_members(selection, layout, labels()), layout
        )


def _check_room(task: Task, labels: Layout, rows: int, holds_kept: bool) -> None:
    each = _BYTES_PER_VALUE * len(labels.computed.fields)
    each += _BYTES_PER_KEPT_VALUE * len(labels.of_type(KEPT)) * holds_kept
    task.pool.budget.require(
        f"with no output, all {rows:,} labels are in memory at once", rows * each, "name an output"
    )


def _masked(column: FixedWidth, dtype: np.dtype[Any]) -> Any:
    values = np.array(column.texts, object)[column.values] if column.texts else column.values
    return np.ma.array(values, dtype, mask=False if column.present is None else ~column.present)

"""Present the tables of a result that is not stored as queries, which have its rows in them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from pgdense.postgres.reading.selection import Selection
from pgdense.postgres.reading.user_sql import CLUSTER
from pgdense.postgres.results.aggregates import select_aggregates
from pgdense.postgres.results.layout import Field, Layout, column_list
from pgdense.postgres.results.writer import as_queries
from pgdense.postgres.session import identifier
from pgdense.spec.tables import (
    AGGREGATES,
    KEPT,
    KEY,
    MEMBER,
    OTHER_ROW,
    POINT,
    POLYGONS,
    Column,
    Table,
)

Batches = Iterable[Mapping[str, Any]]


def select_batches(selection: Selection, layout: Layout, batches: Batches) -> Iterator[str]:
    for batch in batches:
        yield from as_queries(layout.loaded, selection, batch)


def select_clusters(
    selection: Selection, layout: Layout, batches: Batches, labelled_rows: Callable[[], str]
) -> Iterator[str]:
    """Yield one query, in order and with the aggregates, unless there is no cluster."""
    if not (rows := _union(select_batches(selection, layout, batches))):
        return
    columns, rows = ["clusters.*"], f"{rows} AS clusters"
    if fields := layout.of_type(AGGREGATES):
        rows += f" FULL JOIN ({select_aggregates(selection, labelled_rows())}) AS computed"
        rows += f" ON {CLUSTER} = cluster_id"
        columns += [f"computed.{field.sql}" for field in fields]
    yield f"SELECT {', '.join(columns)} FROM {rows} ORDER BY cluster_id"


def select_members(selection: Selection, layout: Layout, labels: Batches) -> str:
    """Return a subquery for the key and the cluster_id of the rows that have one."""
    layout = replace(layout, fields=layout.fields[: layout.key_length + 1])
    members = (
        {name: batch[name][batch["cluster_id"] > 0] for name in ("key", "cluster_id")}
        for batch in labels
    )
    return _union(select_batches(selection, layout, members))


def _union(queries: Iterable[str]) -> str:
    text = " UNION ALL ".join(queries)
    return text and f"({text})"


def function_columns(table: Table) -> dict[str, Column]:
    """A function's columns are fixed, so it returns the table's others as JSON, in `properties`."""
    columns = [column for column in table.columns if column.type != KEPT]
    if table.part == "clusters":
        columns = [*takewhile(lambda column: column.type != MEMBER, columns)]
    return {"id" if column.type == KEY else column.name: column for column in columns}


def function_type(column: Column, postgis: str) -> str:
    if column.type in (POINT, POLYGONS):
        return f"{postgis}.geometry"
    return "text" if column.type in (KEY, OTHER_ROW) else column.type.name


def select_for_function(table: Table, layout: Layout, query: str) -> str:
    """Give one of a table's queries the columns of its function."""
    own, fields = function_columns(table), layout.columns
    values = [f"{_as_column(fields[each])} AS {identifier(name)}" for name, each in own.items()]
    properties = "NULL::jsonb"
    if others := [field for field in layout.fields if field.declared not in own.values()]:
        selected = ", ".join(map(_as_property, others))
        properties = f"(SELECT to_jsonb(pgdense_row) FROM (SELECT {selected}) AS pgdense_row)"
    return f"SELECT {', '.join(values)}, {properties} AS properties FROM ({query}) AS result"


def _as_column(fields: Sequence[Field]) -> str:
    first, kind = fields[0].sql, fields[0].declared.type
    if len(fields) > 1:  # of a key
        return f"CASE WHEN {first} IS NOT NULL THEN ROW({column_list(fields)})::text END"
    return f"{first}::{'text' if kind in (KEY, OTHER_ROW) else fields[0].type.partition('(')[0]}"


def _as_property(field: Field) -> str:
    # GeoJSON would round a geometry.
    is_spatial = field.type.partition("(")[0].endswith(("geometry", "geography"))
    return f"result.{field.sql}{'::text' if is_spatial else ''} AS {field.sql}"

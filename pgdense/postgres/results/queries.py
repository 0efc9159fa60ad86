"""Present the tables of a result that is not stored as queries, which have its rows in them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from pgdense.errors import ParameterError
from pgdense.postgres.reading.selection import Selection
from pgdense.postgres.reading.source import Source
from pgdense.postgres.reading.user_sql import CLUSTER
from pgdense.postgres.results.aggregates import select_aggregates
from pgdense.postgres.results.layout import Field, Layout
from pgdense.postgres.results.writer import as_queries
from pgdense.postgres.session import identifier
from pgdense.spec.tables import AGGREGATES, CLUSTERS, KEPT, KEY, OTHER_ROW, Column, Table

Batches = Iterable[Mapping[str, Any]]

DEFAULT_KEY_TYPE = "bigint"


def select_batches(selection: Selection, layout: Layout, batches: Batches) -> Iterator[str]:
    for batch in batches:
        yield from as_queries(layout.loaded, selection, batch)


def select_clusters(
    selection: Selection, layouts: Mapping[str, Layout], clusters: Batches, labels: Batches
) -> Iterator[str]:
    """Yield one query, in order and with the aggregates, unless there is no cluster."""
    if not (rows := _union(select_batches(selection, layouts["clusters"], clusters))):
        return
    columns, rows = ["clusters.*"], f"{rows} AS clusters"
    if fields := layouts["clusters"].of_type(AGGREGATES):
        layout = layouts["labels"]
        layout = replace(layout, fields=layout.fields[: layout.key_length + 1])  # and cluster_id
        members = (
            {name: batch[name][batch["cluster_id"] > 0] for name in ("key", "cluster_id")}
            for batch in labels
        )
        labelled = _union(select_batches(selection, layout, members))
        rows += f" JOIN ({select_aggregates(selection, labelled, layout)}) AS computed"
        rows += f" ON {CLUSTER} = cluster_id"
        columns += [f"computed.{field.sql}" for field in fields]
    yield f"SELECT {', '.join(columns)} FROM {rows} ORDER BY cluster_id"


def _union(queries: Iterable[str]) -> str:
    text = " UNION ALL ".join(queries)
    return text and f"({text})"


def function_columns(table: Table) -> list[Column]:
    """A function's columns are fixed, so it returns the table's others as JSON, in `properties`."""
    if table.part == "clusters":
        names = [column.name for column in CLUSTERS.columns]
        return list(table.columns[: names.index("representative")])
    return [column for column in table.columns if column.type != KEPT]


def function_column_name(column: Column) -> str:
    return identifier("id" if column.type == KEY else column.name)


class RowFunction(NamedTuple):
    """This is a call of a SQL function that returns one table of a result."""

    part: str
    key_type: str = DEFAULT_KEY_TYPE  # as the catalog writes it

    def check(self, source: Source) -> None:
        if self.part != "labels":
            return
        if len(source.key) > 1:
            raise ParameterError(
                f"the key of {source.relation.label} has {len(source.key)} columns, and id is one",
                "Name one with key, or make one in a query, as in concat_ws('/', a, b) AS id.",
            )
        if self.key_type == DEFAULT_KEY_TYPE and not source.integer_key:
            key = source.key[0]
            raise ParameterError(
                f"the key {key.name} is {key.type}, and id is a bigint unless you say otherwise",
                f"Add key_type => NULL::{key.type}.",
                "42804",
            )

    def select(self, table: Table, layout: Layout, query: str) -> str:
        """Give one of the table's queries the function's columns."""
        own, columns = function_columns(table), layout.columns
        values = [
            f"{self._cast(columns[each][0], layout.fields[0])} AS {function_column_name(each)}"
            for each in own
        ]
        properties = "NULL::jsonb"
        if others := [field for field in layout.fields if field.declared not in own]:
            selected = ", ".join(map(_as_property, others))
            properties = f"(SELECT to_jsonb(pgdense_row) FROM (SELECT {selected}) AS pgdense_row)"
        return f"SELECT {', '.join(values)}, {properties} AS properties FROM ({query}) AS result"

    def _cast(self, field: Field, key: Field) -> str:
        if field.declared.type in (KEY, OTHER_ROW):
            return f"result.{field.sql}::{key.type}::{self.key_type}"
        return f"result.{field.sql}::{field.type.partition('(')[0]}"


def _as_property(field: Field) -> str:
    # GeoJSON would round a geometry.
    is_spatial = field.type.partition("(")[0].endswith(("geometry", "geography"))
    return f"result.{field.sql}{'::text' if is_spatial else ''} AS {field.sql}"

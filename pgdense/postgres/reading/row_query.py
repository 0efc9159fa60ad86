"""Build the query that gives a source's columns the names that all readers use."""

from dataclasses import replace

from pgdense.postgres.catalog import Column
from pgdense.postgres.packing import as_double, key_order
from pgdense.postgres.reading.features import select_features
from pgdense.postgres.reading.source import Source
from pgdense.postgres.times import TIME_TYPES


def key_aliases(source: Source) -> list[str]:
    return [f"key_{index}" for index in range(len(source.key))]


def group_aliases(source: Source) -> list[str]:
    return [f"group_{index}" for index in range(len(source.groups))]


def carried_alias(source: Source, column: Column) -> str:
    return f"carried_{source.carried.index(column)}"


def select_rows(source: Source, ranked: bool = True) -> str:
    keys = [column.sql for column in source.key]
    rank = keys[0]
    if ranked and not source.integer_key:
        order = key_order(keys, source.key)
        rank = f"dense_rank() OVER (ORDER BY {order})"
        rank = f"CASE WHEN num_nulls({', '.join(keys)}) = 0 THEN {rank} END"
    place = source.geometry.sql if source.geometry else f"NULL::{source.postgis}.geometry"
    columns = [f"{rank} AS rank", f"{place} AS place"]
    columns += [f"{key} AS key_{index}" for index, key in enumerate(keys)]
    columns += [f"{group.sql} AS group_{index}" for index, group in enumerate(source.groups)]
    for name, column in source.measures.items():
        is_time = column.base in TIME_TYPES
        value = f"date_part('epoch', {column.sql})" if is_time else as_double(column)
        columns.append(f"{value} AS {name}")
    columns += [f"{each.sql} AS {carried_alias(source, each)}" for each in source.carried]
    columns += select_features(source.features)
    return f"SELECT {', '.join(columns)} FROM {source.relation.sql} WHERE {source.condition}"


def select_values(source: Source) -> str:
    """Return a query for all that is read of the source, which neither ranks nor numbers it."""
    return select_rows(replace(source, key=source.kept) if source.is_numbered else source, False)


def select_to_join(source: Source) -> str:
    """Return the rows to join with stored labels, which record who passed the filter then."""
    if set(source.key) == set(source.relation.primary_key):
        source = replace(source, condition="true")
    return select_rows(source, ranked=False)

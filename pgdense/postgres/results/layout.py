"""Turn a declared table into the columns that it has for one source."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pgdense.errors import ParameterError
from pgdense.postgres.catalog import NAME_BYTES, Column
from pgdense.postgres.reading.recorded import aggregate_columns, kept_columns
from pgdense.postgres.reading.source import SourceColumns
from pgdense.postgres.session import identifier
from pgdense.postgres.times import stored_type
from pgdense.spec import tables
from pgdense.spec.declarations import Declaration
from pgdense.spec.tables import (
    AGGREGATES,
    GROUP,
    KEPT,
    KEY,
    MEMBER,
    OTHER_ROW,
    PARTS,
    POINT,
    POLYGONS,
    TIME,
    Table,
)

# Comments that start with this are how pgdense knows its own tables and columns.
MARK = "pgdense"


def table_comment(part: str) -> str:
    return f"{MARK} {part}: {PARTS[part].comment}"


@dataclass(frozen=True)
class Field:
    """A declared column becomes one field or, for a key or a group, perhaps several."""

    name: str
    type: str
    declared: tables.Column
    collation: str | None = None

    @property
    def sql(self) -> str:
        return identifier(self.name)

    @property
    def full_type(self) -> str:
        return self.type + (f" COLLATE {self.collation}" if self.collation else "")

    @property
    def definition(self) -> str:
        return f"{self.sql} {self.full_type}"


@dataclass(frozen=True)
class Layout:
    part: str
    fields: tuple[Field, ...]
    key_length: int = 0  # the first so many fields are the primary key
    is_numbered: bool = False  # whether the source's key is a row number, which each run deals anew

    @property
    def key(self) -> tuple[Field, ...]:
        return self.fields[: self.key_length]

    @property
    def columns(self) -> dict[tables.Column, list[Field]]:
        declared = dict.fromkeys(field.declared for field in self.fields)
        return {each: [f for f in self.fields if f.declared == each] for each in declared}

    @property
    def loaded(self) -> "Layout":
        """A run leaves the other fields as they are when it loads the table."""
        fields = (f for f in self.fields if f.declared.type != AGGREGATES)
        return replace(self, fields=tuple(f for f in fields if not f.declared.is_optional))

    @property
    def computed(self) -> "Layout":
        """Return the layout less the columns that only the database has values for."""
        fields = (f for f in self.fields if f.declared.type not in (KEPT, AGGREGATES))
        return replace(self, fields=tuple(fields))

    def of_type(self, kind: tables.Type) -> list[Field]:
        return [field for field in self.fields if field.declared.type == kind]

    def describe(self, schema: str | None = None, output: str | None = None) -> dict[str, object]:
        return {
            "schema": schema,
            "name": output and output + PARTS[self.part].suffix,
            "columns": {field.name: field.type for field in self.fields},
            "key": [field.name for field in self.key],
        }


def column_list(fields: Iterable[Field]) -> str:
    return ", ".join(field.sql for field in fields)


def lay_out(table: Table, source: SourceColumns, srid: int = 0, heights: bool = False) -> Layout:
    aggregates = source.aggregates.columns if source.aggregates else ()
    given = {KEY: source.key, GROUP: source.groups, KEPT: source.kept, AGGREGATES: aggregates}
    fields = {
        column: _own_fields(column, source, srid, heights)
        for column in table.columns
        if column.type not in given
    }
    taken = {field.name for each in fields.values() for field in each}
    theirs = [column for column in table.columns if column.type in given]
    reserved = {c.name for each in theirs if each.type != AGGREGATES for c in given[each.type]}
    for column in theirs:
        fields[column] = [_borrow(each, column, taken, reserved) for each in given[column.type]]
    in_order = sorted(table.columns, key=lambda column: column.type in (GROUP, KEPT, AGGREGATES))
    key_length = sum(len(fields[column]) for column in in_order[: table.key_length])
    all_fields = tuple(field for column in in_order for field in fields[column])
    return Layout(table.part, all_fields, key_length, source.is_numbered)


def _own_fields(
    column: tables.Column, source: SourceColumns, srid: int, heights: bool
) -> list[Field]:
    kind, sql = column.type, column.type.name
    if kind in (MEMBER, OTHER_ROW):
        names = _key_valued(column.name, [key.name for key in source.key])
        return [
            # A key's domain may forbid NULL.
            Field(name, key.base_type if kind == OTHER_ROW else key.type, column, key.collation)
            for name, key in zip(names, source.key, strict=True)
        ]
    if column.aggregate and column.aggregate.of == "weight" and "weight" not in source.measures:
        return []
    if kind in (POINT, POLYGONS):
        shape = "PointZ" if kind == POINT and heights else kind.name
        sql = f"{source.postgis}.geometry({shape},{srid})"
    return [
        Field(column.name, stored_type(source.measures["time"]) if kind == TIME else sql, column)
    ]


def _key_valued(name: str, key_names: Sequence[str]) -> list[str]:
    """Name the columns that hold some row's key."""
    if len(key_names) == 1:
        return [name]
    names = [f"{name}_{each}".encode()[:NAME_BYTES].decode(errors="ignore") for each in key_names]
    if len(set(names)) < len(names):
        return [f"{name}_{position}" for position in range(1, len(names) + 1)]
    return names


def _borrow(column: Column, declared: tables.Column, taken: set[str], reserved: set[str]) -> Field:
    """Name and type a field as a source column, with `source_` in front of a name that is taken."""
    name = column.name
    if declared.type == AGGREGATES and name in taken:
        raise ParameterError(
            f"aggregates cannot make a column {name}, as the clusters have one",
            "Give it another name with AS.",
        )
    while name in taken or (name != column.name and name in reserved):
        name = f"source_{name}"
    taken.add(name)
    # A copy must not fail a domain's checks, which old values and a column's first NULLs may.
    kind = column.base_type if declared.type == KEPT else column.type
    return Field(name, kind, declared, column.collation)


def recorded_names(
    part: str, parameters: Mapping[str, Any], made_by: Declaration | None
) -> set[str]:
    """Return the names of the columns that a run with these parameters gave to one table."""
    measures = {"weight": "weight", "time": "time_column"}
    source = SourceColumns(
        postgis="",
        key=tuple(map(Column, parameters.get("key") or ())),
        groups=tuple(map(Column, parameters.get("group_by") or ())),
        measures={name: Column(name) for name, given in measures.items() if parameters.get(given)},
        kept=(),
        aggregates=None,
    )
    table = (made_by and made_by.table(part)) or PARTS[part]
    table = table.with_columns(tables.USER_VALUES) if part == "changes" else table
    added = {"labels": kept_columns(parameters).values(), "clusters": aggregate_columns(parameters)}
    return {*(field.name for field in lay_out(table, source).fields), *added.get(part, ())}

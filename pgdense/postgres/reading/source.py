"""Work out which table and columns a call means, and check them before any row is read."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pgdense.errors import DatabaseError, ParameterError, SourceError
from pgdense.geometry.crs import Crs, load_crs
from pgdense.postgres.catalog import (
    INTEGER_BYTES,
    NUMBERS,
    Column,
    Relation,
    ask_relations,
    name_parts,
    no_such_relation,
    require_column,
    require_columns,
    table_name_parts,
)
from pgdense.postgres.locks import ask_changed_table, check_snapshot, retry_on_lock
from pgdense.postgres.pipeline import Reply, Row
from pgdense.postgres.reading.features import check_features
from pgdense.postgres.selectables import Query
from pgdense.postgres.session import CALLER_SETTINGS, Scratch, Session, identifier
from pgdense.postgres.times import TIME_TYPES
from pgdense.spec.request import Request

_IS_BOOLEAN = "SELECT prorettype = 'bool'::regtype FROM pg_proc WHERE oid = to_regprocedure($1)"
_TYPE_MODIFIER = re.compile(r"\((\w+)(?:,(\d+))?\)$")

_REFERENCE_SYSTEMS = """
SELECT srid, auth_name || ':' || auth_srid AS code, srtext::text, proj4text::text
FROM {}.spatial_ref_sys WHERE srid = ANY (ARRAY(SELECT {}))
"""
_SRIDS = """
{}.postgis_typmod_srid(atttypmod) FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
WHERE attrelid = to_regclass($1) AND typname IN ('geometry', 'geography')
"""


class _MissingError(Exception):
    """There is no such source. Similar names can be sought once its statements are rolled back."""


@dataclass(frozen=True)
class SourceColumns:
    """A result's own columns are modelled on these."""

    postgis: str  # PostGIS's schema, quoted: it need not be on the search path
    key: tuple[Column, ...]
    groups: tuple[Column, ...]
    measures: Mapping[str, Column]  # as in `Rows.measures`


@dataclass(frozen=True)
class Source(SourceColumns):
    relation: Relation
    name: str  # for the run record
    geometry: Column | None  # there need be none with features
    features: tuple[Column, ...]
    condition: str  # the filter, checked and in parentheses
    srid: int | None  # as the column declares it
    shape: str  # as the column declares it, less any Z or M; "Geometry" for any
    settings: Mapping[str, str]  # the caller's, under which the filter is read
    reference_systems: Sequence[Row]  # that its columns declare, for `lookup_crs`

    @property
    def geography(self) -> bool:
        return self.geometry is not None and self.geometry.base == "geography"

    @property
    def integer_key(self) -> bool:
        return len(self.key) == 1 and self.key[0].base in INTEGER_BYTES


def inspect_source(
    session: Session, request: Request, query: Query | None, scratch: Scratch
) -> Source:
    """The source, and all that it reads, then stays locked against being reloaded."""
    postgis, settings = postgis_schema(session), session.ask_settings(CALLER_SETTINGS)

    def lock() -> tuple[Relation, str, str, Reply, Callable[[], list[Row]]]:
        name = (
            identifier(*table_name_parts(session, request.source))
            if not query
            else scratch.view(query.sql)
        )
        found, condition = ask_relations(session, [name]), _condition(session, name, request.filter)
        changed_table = ask_changed_table(session)
        systems: Callable[[], list[Row]] = list  # a run with no SRID needs no such right
        if session.facts.may_read_reference_systems:
            systems = session.ask(_REFERENCE_SYSTEMS.format(postgis, _SRIDS.format(postgis)), name)
        if not (relation := found().get(name)):
            raise _MissingError
        label = request.source if query else relation.label
        if relation.kind not in "rpvmf":
            raise SourceError(f"{label} is not a table or view", "Name a table or view.", "42809")
        return relation, label, condition(relation), changed_table, systems

    try:
        relation, label, condition, changed_table, systems = retry_on_lock(
            session, lock, only_locks=True
        )
    except _MissingError:
        raise no_such_relation(session, request.source) from None
    check_snapshot(session, relation, changed_table)
    names = request.features
    features = require_columns(session, relation, "features", names) if names else ()
    check_features(features)
    geometry = None
    if not features or request.geometry or any(c.is_spatial for c in relation.columns):
        geometry = _geometry(session, relation, label, request.geometry)
    declared = _TYPE_MODIFIER.search(geometry.base_type if geometry else "")
    shape, srid = declared.groups() if declared else ("Geometry", None)
    groups = request.group_by
    return Source(
        postgis=postgis,
        key=_key(session, relation, label, request.key or (query and query.key)),
        groups=require_columns(session, relation, "group_by", groups) if groups else (),
        measures=_measures(session, relation, label, request),
        relation=relation,
        name=query.sql if query else relation.qualified_name,
        geometry=geometry,
        features=features,
        condition=condition,
        srid=int(srid or 0) or None,
        shape=shape.rstrip("ZM"),
        settings=settings(),
        reference_systems=systems(),
    )


def resolve_predicate(session: Session, source: Source, text: str) -> tuple[str, str]:
    """Find a boolean function of two shapes as a call would, and the type it takes."""
    parts = name_parts(session, text)
    name, st = identifier(*parts), source.postgis
    names = {1: [name, f"{st}.{name}"], 2: [name]}.get(len(parts), [])
    kinds = ["geography", "geometry"] if source.geography else ["geometry"]
    overloads = [(name, kind) for kind in kinds for name in names]
    found = session.batch((_IS_BOOLEAN, f"{f}({st}.{kind}, {st}.{kind})") for f, kind in overloads)
    if [(True,)] in found:
        return overloads[found.index([(True,)])]
    raise ParameterError(
        f"predicate {text} is not the name of a boolean function of two geometries",
        "Name one such as ST_Touches or ST_Intersects, or create your own.",
        "42883",
    )


def postgis_schema(session: Session) -> str:
    schema = session.facts.postgis
    if schema is None:
        database = session.value("SELECT current_database()::text")
        raise SourceError(
            f"PostGIS is not installed in database {database}",
            "Run CREATE EXTENSION postgis there, or connect to the database that has your data.",
            "0A000",
        )
    return schema


def lookup_crs(
    session: Session, postgis: str, srid: int, declared: Sequence[Row] = ()
) -> Crs | None:
    """Load a reference system, unless it is unknown. It may be among those `declared` already."""
    if srid == 0:
        return None
    known = [row for row in declared if row[0] == srid]
    known = known or session.ask_once(_REFERENCE_SYSTEMS.format(postgis, "$1::int"), str(srid))()
    definitions = [definition for _, *row in known for definition in row if definition]
    return load_crs(*definitions) if definitions else None


def _geometry(session: Session, relation: Relation, label: str, name: str | None) -> Column:
    spatial = [column for column in relation.columns if column.is_spatial]
    names = ", ".join(column.name for column in spatial)
    if not spatial:
        raise SourceError(
            f"{label} has no geometry or geography column",
            "Cluster a view that makes one, such as ST_Point(lon, lat, 4326).",
        )
    if name is None and len(spatial) > 1:
        raise SourceError(
            f"{label} has {len(spatial)} spatial columns: {names}", "Name one with geometry."
        )
    column = require_column(session, relation, "geometry", name) if name else spatial[0]
    if column not in spatial:
        raise SourceError(
            f"column {column.name} is {column.type}, not geometry or geography", f"Use {names}."
        )
    return column


def _key(session: Session, relation: Relation, label: str, names: Any) -> tuple[Column, ...]:
    if names:
        return require_columns(session, relation, "key", names)
    ids = sorted((c for c in relation.columns if c.name.lower() == "id"), key=lambda c: c.name)
    if key := relation.primary_key or ids[-1:]:
        return tuple(key)
    raise SourceError(
        f"{label} has no primary key and no column id",
        "Name the column, or columns, that identify a row with key.",
    )


def _measures(
    session: Session, relation: Relation, label: str, request: Request
) -> dict[str, Column]:
    columns = {
        measure: require_column(session, relation, parameter, name)
        for measure, parameter in request.declaration.measures.items()
        if (name := request.arguments[parameter])
    }
    if "time" in request.declaration.measures and "time" not in columns:
        times = [column for column in relation.columns if column.base in TIME_TYPES]
        if len(times) != 1:
            names = ", ".join(column.name for column in times) or "none"
            raise SourceError(
                f"{label} does not have exactly one timestamp or date column: it has {names}",
                "Name the time with time_column.",
            )
        columns["time"] = times[0]
    for measure, column in columns.items():
        kinds = "a timestamp, a date or a number" if measure == "time" else "a number"
        if column.base not in NUMBERS and not (measure == "time" and column.base in TIME_TYPES):
            raise SourceError(
                f"{measure} column {column.name} is {column.type}, not {kinds}",
                "Name another column, or cluster a view that casts this one.",
            )
    return columns


def _condition(session: Session, table: str, text: str | None) -> Callable[[Relation], str]:
    """Ask for the filter to be checked. Planning a query also locks the tables that it reads."""
    # Text that parses both inside CASE and inside parentheses closes neither, so it is one
    # expression. The line ends keep a trailing -- comment to itself.
    forms = ["true"] if text is None else [f"CASE WHEN {text}\nTHEN true END", f"({text}\n)"]
    *_, parsed = [session.parse(f"SELECT FROM {table} WHERE {each} LIMIT 0") for each in forms]

    def checked(relation: Relation) -> str:
        try:
            parsed()
        except DatabaseError as error:
            is_malformed = error.sqlstate.startswith(("42", "22", "0A", "08P"))
            if text is None or not is_malformed or error.sqlstate == "42501":
                raise
            raise ParameterError(
                f"filter is not a boolean expression on {relation.label}: {error.message}",
                "Write only what would follow WHERE, such as year = 2025.",
            ) from None
        return forms[-1]

    return checked

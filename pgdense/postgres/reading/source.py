"""Work out which table and columns a call means, and check them before any row is read."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from pgdense.errors import ParameterError, SourceError
from pgdense.geometry.crs import Crs, load_crs
from pgdense.postgres.catalog import (
    INTEGER_BYTES,
    Column,
    Relation,
    ask_relations,
    name_parts,
    no_such_relation,
    require_columns,
    table_name_parts,
)
from pgdense.postgres.locks import ask_changed_table, check_snapshot, retry_on_lock
from pgdense.postgres.pipeline import Reply, Row
from pgdense.postgres.reading.choices import (
    WGS_84,
    choose_coordinates,
    choose_geometry,
    choose_kept,
    choose_key,
    choose_measures,
)
from pgdense.postgres.reading.features import check_features
from pgdense.postgres.reading.user_sql import (
    Aggregates,
    ask_aggregates,
    ask_filter,
    ask_query,
    trimmed,
)
from pgdense.postgres.session import CALLER_SETTINGS, Session, identifier, literal
from pgdense.spec.request import Request

_IS_BOOLEAN = "SELECT prorettype = 'bool'::regtype FROM pg_proc WHERE oid = to_regprocedure($1)"
_TYPE_MODIFIER = re.compile(r"\((\w+)(?:,(\d+))?\)$")

_REFERENCE_SYSTEMS = """
SELECT srid, auth_name || ':' || auth_srid AS code, srtext::text, proj4text::text
FROM {}.spatial_ref_sys WHERE srid = ANY (ARRAY(SELECT {}))
"""
_DECLARED_SRIDS = """
{}.postgis_typmod_srid(atttypmod) FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
WHERE attrelid = to_regclass({}) AND typname IN ('geometry', 'geography')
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
    kept: tuple[Column, ...]
    aggregates: Aggregates | None

    @property
    def is_numbered(self) -> bool:
        return any(column.expression for column in self.key)


@dataclass(frozen=True)
class Source(SourceColumns):
    relation: Relation
    name: str  # for the run record
    geometry: Column | None  # there need be none with features
    coordinates: tuple[Column, ...]  # x and y, if the geometry is made of them
    features: tuple[Column, ...]
    condition: str  # the filter, checked and in parentheses
    srid: int | None  # as the column declares it
    shape: str  # as the column declares it, less any Z or M; "Geometry" for any
    key_is_a_guess: bool  # from its name alone
    settings: Mapping[str, str]  # the caller's, under which the filter is read
    reference_systems: Sequence[Row]  # that its columns declare, for `lookup_crs`

    @property
    def geography(self) -> bool:
        return self.geometry is not None and self.geometry.base == "geography"

    @property
    def integer_key(self) -> bool:
        return len(self.key) == 1 and self.key[0].base in INTEGER_BYTES

    @property
    def carried(self) -> tuple[Column, ...]:
        """These columns are read only inside the database, to be kept or aggregated."""
        inputs = self.aggregates.inputs if self.aggregates else ()
        return tuple(dict.fromkeys([*self.kept, *inputs]))


def inspect_source(session: Session, request: Request) -> Source:
    """The source, and all that it reads, then stays locked against being reloaded."""
    postgis, settings = postgis_schema(session), session.ask_settings(CALLER_SETTINGS)

    def lock() -> tuple[Relation, str, Aggregates | None, Reply, Callable[[], list[Row]]]:
        srids = [str(request.srid or WGS_84)]
        if request.query:
            name, found = ask_query(session, request.query)
        else:
            name, found = _ask_table(session, request.source or "")
            srids.append(_DECLARED_SRIDS.format(postgis, literal(name)))
        condition = ask_filter(session, name, request.filter)
        aggregates = ask_aggregates(session, name, request.aggregates)
        changed_table = ask_changed_table(session)
        systems: Callable[[], list[Row]] = list  # a run with no SRID needs no such right
        if session.facts.may_read_reference_systems:
            systems = session.ask(_REFERENCE_SYSTEMS.format(postgis, " UNION SELECT ".join(srids)))
        relation = found()
        return relation, condition(relation), aggregates(relation), changed_table, systems

    try:
        relation, condition, aggregates, changed_table, systems = retry_on_lock(
            session, lock, only_locks=True
        )
    except _MissingError:
        raise no_such_relation(session, request.source or "") from None
    check_snapshot(session, relation, changed_table)
    names = request.features
    features = require_columns(session, relation, "features", names) if names else ()
    check_features(features)
    coordinates = choose_coordinates(session, relation, request)
    geometry = choose_geometry(session, relation, request, coordinates, postgis)
    declared = _TYPE_MODIFIER.search(geometry.base_type if geometry else "")
    shape, srid = declared.groups() if declared else ("Geometry", None)
    key, groups = choose_key(session, relation, request), request.group_by
    return Source(
        postgis=postgis,
        key=key,
        groups=require_columns(session, relation, "group_by", groups) if groups else (),
        measures=choose_measures(session, relation, request),
        kept=choose_kept(session, relation, request.keep, key, geometry),
        aggregates=aggregates,
        relation=relation,
        name=trimmed(request.query) if request.query else relation.qualified_name,
        geometry=geometry,
        coordinates=coordinates,
        features=features,
        condition=condition,
        srid=int(srid or 0) or None,
        shape=shape.rstrip("ZM"),
        key_is_a_guess=not (request.key or relation.primary_key or key[0].expression),
        settings=settings(),
        reference_systems=systems(),
    )


def _ask_table(session: Session, text: str) -> tuple[str, Callable[[], Relation]]:
    name = identifier(*table_name_parts(session, text))
    relations = ask_relations(session, [name])

    def found() -> Relation:
        if not (relation := relations().get(name)):
            raise _MissingError
        if relation.kind not in "rpvmf":
            raise SourceError(
                f"{relation.label} is not a table or view", "Name a table or view.", "42809"
            )
        return relation

    return name, found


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

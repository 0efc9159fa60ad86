"""Read the tables of a result, stored or held in memory, as layers."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import datetime
from itertools import repeat
from typing import Any

import numpy as np
import pyproj

from pgdense.errors import DatabaseError
from pgdense.postgres.catalog import same_key
from pgdense.postgres.connect import Database, open_session
from pgdense.postgres.locks import check_snapshot
from pgdense.postgres.packing import key_order
from pgdense.postgres.reading.choices import WGS_84
from pgdense.postgres.reading.recorded import kept_columns, source_rows
from pgdense.postgres.reading.source import lookup_crs, postgis_schema
from pgdense.postgres.results.frames import (
    as_columns,
    as_wkb,
    base_types,
    fetch_columns,
    stream_columns,
    value_of,
)
from pgdense.postgres.results.outline_boxes import OutlineBoxes
from pgdense.postgres.results.stored import StoredResult, why_not_replayable
from pgdense.postgres.session import PINNED_SETTINGS, Session, callers_settings, identifier
from pgdense.spec.layers import Columns, Field, Layer, batch_rows, check_table, unused_name
from pgdense.spec.reports import counted

# Every row of a cursor will be fetched.
READING_SETTINGS = {**PINNED_SETTINGS, "cursor_tuple_fraction": "1"}

_SHAPES = ("Point", "LineString", "Polygon", "MultiPoint", "MultiLineString", "MultiPolygon")
_WKB_HEADER = 5  # bytes, which give the byte order and the type
_NO_LONGER_VALID = ("42", "3F", "22", "0A")  # classes of SQLSTATE


class _UnplacedError(Exception):
    """The labels cannot have a geometry, for the reason given."""


class Layers(ABC):
    """Layers are read one at a time. `notes` then says what they lack."""

    def __init__(self, record: Mapping[str, Any], parts: Collection[str]) -> None:
        self._record, self._parameters = record, record["parameters"]
        self.parts = sorted(parts, key=lambda part: (part != "clusters", part == "run"))
        self.has_geometry = self._parameters.get("geometry") is not None
        self.notes: list[str] = []

    def table(self, part: str) -> Layer:
        """Return a table with its own columns only."""
        check_table(part, self.parts)
        fields, shown = self._fields(part), None
        if part == "clusters":
            names = ["centre"] if self._parameters["outline"] == "none" else ["outline", "centre"]
            shown = next((name for name in names if name in fields), None)
        return Layer(part, fields, shown, self._rows(part), self._batches(part))

    def layer(self, part: str) -> Layer:
        """Return the same, except that the labels have their rows' geometry if that can be had."""
        table = self.table(part)
        if part != "labels" or not self.has_geometry:
            return table
        copy = kept_columns(self._parameters).get(self._parameters["geometry"], "")
        try:
            if copy in table.fields and table.fields[copy].value == "geometry":
                name, field, batches = copy, self._survey(copy), table.batches
            elif self._parameters.get("numbered"):
                raise _UnplacedError("their copy of it has been dropped")
            else:
                name = unused_name("geometry", table.fields)
                field, batches = self._joined(name)
                batches = self._noting_changes(batches, name)
        except _UnplacedError as reason:
            self.notes.append(f"The labels have no geometry, as {reason}.")
            return table
        return Layer(part, {**table.fields, name: field}, name, table.rows, batches)

    def _noting_changes(self, batches: Iterator[Columns], name: str) -> Iterator[Columns]:
        lost, strays, boxes = 0, 0, None
        if "clusters" in self.parts and self._parameters["outline"] != "none":
            outline = self._fields("clusters").get("outline")
            boxes = OutlineBoxes(self._batches("clusters"), outline.crs) if outline else None
        for batch in batches:
            if "role" in batch:
                lost += int(np.count_nonzero(batch["role"].data[batch[name].mask] != "skipped"))
            if boxes and "cluster_id" in batch:
                strays += boxes.count_outside(batch["cluster_id"], batch[name])
            yield batch
        if strays:
            self.notes.append(
                f"The source has changed, and gives {counted(strays, 'label')} a geometry outside"
                " the cluster's outline: rows have moved, or keys have passed to other rows."
                " Cluster it again."
            )
        if lost:
            self.notes.append(
                f"The source has changed, and has no geometry now for {counted(lost, 'label')}."
            )

    @abstractmethod
    def largest_clusters(self, count: int) -> Columns:
        """Return the first rows of the clusters by size, without their geometries."""

    @abstractmethod
    def _fields(self, part: str) -> dict[str, Field]: ...

    @abstractmethod
    def _rows(self, part: str) -> int: ...

    @abstractmethod
    def _batches(self, part: str) -> Iterator[Columns]: ...

    @abstractmethod
    def _survey(self, name: str) -> Field:
        """Describe the labels' copy of the geometry by the values in it."""

    @abstractmethod
    def _joined(self, name: str) -> tuple[Field, Iterator[Columns]]:
        """Return the source's geometry, and the labels with it under this name."""


class StoredLayers(Layers):
    """These are for use inside one transaction, under `settings`."""

    def __init__(self, stored: StoredResult) -> None:
        super().__init__(stored.record, stored.existing.parts)
        self._stored, self._session = stored, stored.session
        self._postgis = postgis_schema(stored.session)
        self._tables = stored.existing.parts
        self._srid = stored.srid if "clusters" in self._tables else None
        self._refusal = why_not_replayable(stored.existing)

    def settings(self) -> AbstractContextManager[None]:
        # Another role's search path could make us call its functions.
        return nullcontext() if self._refusal else self._session.pinned(self._stored.settings)

    def hold(self) -> None:
        """Keep the tables as they are, and check that the snapshot can see their rows."""
        self._session.ask_all(f"SELECT FROM {each.only} LIMIT 0" for each in self._tables.values())
        check_snapshot(self._session, self._stored.labels)

    def largest_clusters(self, count: int) -> Columns:
        types = _without_geometry(self._types("clusters"))
        query = f"SELECT {', '.join(map(identifier, types))} FROM {self._tables['clusters'].only}"
        return fetch_columns(
            self._session, f"{query} ORDER BY size DESC, cluster_id LIMIT {count}", (), types
        )

    def _types(self, part: str) -> dict[str, str]:
        return {column.name: column.base_type for column in self._tables[part].columns}

    def _fields(self, part: str) -> dict[str, Field]:
        return _describe(self._session, self._types(part))

    def _rows(self, part: str) -> int:
        counts = self._record["counts"]
        known = {"labels": counts["rows"], "clusters": counts["clusters"]}
        return known.get(part, max(int(self._tables[part].rows), 0))

    def _batches(self, part: str) -> Iterator[Columns]:
        order = self._order(part)
        query = f"SELECT * FROM {self._tables[part].only} AS result {order and f'ORDER BY {order}'}"
        return stream_columns(self._session, query, self._types(part))

    def _order(self, part: str) -> str:
        key = self._tables[part].primary_key
        return key_order([f"result.{column.sql}" for column in key], key)

    def _survey(self, name: str) -> Field:
        return self._kind_of(f"SELECT {identifier(name)} AS place FROM {self._stored.labels.only}")

    def _kind_of(self, places: str) -> Field:
        header = f"substring({as_wkb(self._postgis, 'place')} FOR {_WKB_HEADER})"
        found = self._session.query(
            f"SELECT DISTINCT {self._postgis}.ST_SRID(place) AS srid, {header} AS header"
            f" FROM ({places}) AS places WHERE place IS NOT NULL ORDER BY 1 DESC"
        )
        if self._srid is None:  # assigned labels have no clusters to tell it
            self._srid = found[0][0] if found else 0
        shape = _common_shape({header for _, header in found})
        return Field("geometry", shape=shape, crs=_crs(self._session, self._srid))

    def _joined(self, name: str) -> tuple[Field, Iterator[Columns]]:
        labels, key = self._stored.labels, self._stored.labels.primary_key
        if self._refusal:
            raise _UnplacedError(self._refusal.message)
        if len(key) != len(self._parameters["key"]):
            raise _UnplacedError("their primary key has been changed")
        source = source_rows(self._record, self._postgis)
        theirs = (f"source.key_{index}" for index in range(len(key)))
        same = same_key(key, (f"result.{column.sql}" for column in key), theirs)
        rows = f"{labels.only} AS result LEFT JOIN ({source}) AS source ON {same}"
        with _reading_source(self._session):
            self._session.ask(f"SELECT FROM {rows} LIMIT 0")
            field = self._kind_of(source)
        check_snapshot(self._session, labels)
        order, place = self._order("labels"), _in_srid(self._postgis, "source.place", self._srid)
        # A view's key may no longer be unique.
        query = f"SELECT DISTINCT ON ({order}) result.*, {place} FROM {rows} ORDER BY {order}"
        types = {**self._types("labels"), name: "geometry"}
        return field, stream_columns(self._session, query, types)


class HeldLayers(Layers):
    """These need the database again only for the source's geometry."""

    def __init__(self, db: Database, session: Session, report: Mapping[str, Any]) -> None:
        super().__init__(report, report["tables"])
        self._db, self._held = db, dict(report["held"])
        with session.transaction():
            self._types = {
                part: base_types(session, table["columns"])
                for part, table in report["tables"].items()
            }
            self._described = {part: _describe(session, t) for part, t in self._types.items()}
            self._crs = _crs(session, report["srid"])
        record = {**report, "created_at": datetime.fromisoformat(report["created_at"])}
        types = self._types["run"]
        self._held["run"] = as_columns([tuple(record[name] for name in types)], types)

    def largest_clusters(self, count: int) -> Columns:
        names = _without_geometry(self._types["clusters"])
        return {name: self._held["clusters"][name][:count] for name in names}

    def _fields(self, part: str) -> dict[str, Field]:
        return self._described[part]

    def _rows(self, part: str) -> int:
        return len(next(iter(self._held[part].values())))

    def _batches(self, part: str) -> Iterator[Columns]:
        return _in_batches(self._held[part])

    def _survey(self, name: str) -> Field:
        return self._kind_of(self._held["labels"][name])

    def _kind_of(self, places: np.ma.MaskedArray[Any, Any]) -> Field:
        shape = _common_shape({wkb[:_WKB_HEADER] for wkb in places.compressed().tolist()})
        return Field("geometry", shape=shape, crs=self._crs)

    def _joined(self, name: str) -> tuple[Field, Iterator[Columns]]:
        try:
            places = self._source_places()
        except DatabaseError as error:
            if not error.sqlstate.startswith("08"):
                raise
            raise _UnplacedError(f"the source cannot be reached: {error.message}") from None
        return self._kind_of(places), _in_batches({**self._held["labels"], name: places})

    def _source_places(self) -> np.ma.MaskedArray[Any, Any]:
        labels, key = self._held["labels"], self._record["tables"]["labels"]["key"]
        if getattr(self._db, "closed", False):
            raise _UnplacedError("the connection to the source is closed")
        types = {f"key_{index}": self._types["labels"][name] for index, name in enumerate(key)}
        positions = {each: n for n, each in enumerate(_hashable([labels[name] for name in key]))}
        places = np.full(len(positions) + 1, None, object)  # the last takes the source's new rows
        settings = READING_SETTINGS | callers_settings(self._record["settings"])
        with open_session(self._db) as session, session.transaction(), session.pinned(settings):
            postgis = postgis_schema(session)
            place = _in_srid(postgis, "place", self._record["srid"])
            rows = f"({source_rows(self._record, postgis)}) AS source"
            query = f"SELECT {', '.join(types)}, {place} FROM {rows}"
            with _reading_source(session):
                for batch in stream_columns(session, query, {**types, "place": "geometry"}):
                    *keys, found = batch.values()
                    places[[*map(positions.get, _hashable(keys), repeat(-1))]] = found.data
        return np.ma.MaskedArray(places[:-1], np.equal(places[:-1], None))  # type: ignore[call-overload]


@contextmanager
def _reading_source(session: Session) -> Iterator[None]:
    try:
        with session.transaction():
            yield
    except DatabaseError as error:
        if not error.sqlstate.startswith(_NO_LONGER_VALID):
            raise
        raise _UnplacedError(f"the source can no longer be read: {error.message}") from None


def _in_srid(postgis: str, place: str, srid: int | None) -> str:
    """The source may have been reprojected since the run."""
    if not srid:
        return place
    moved = f"{postgis}.ST_Transform({place}, {srid})"
    return f"CASE WHEN {postgis}.ST_SRID({place}) IN (0, {srid}) THEN {place} ELSE {moved} END"


def _hashable(key: list[np.ma.MaskedArray[Any, Any]]) -> Iterable[Any]:
    columns = [
        column.tolist() if column.dtype.kind == "i" else map(str, column.tolist()) for column in key
    ]
    return columns[0] if len(columns) == 1 else zip(*columns, strict=True)


def _in_batches(columns: Columns) -> Iterator[Columns]:
    start, batch = 0, None
    while batch is None or start < len(next(iter(columns.values()))):
        stop = start + batch_rows(batch)
        batch, start = {name: column[start:stop] for name, column in columns.items()}, stop
        yield batch


def _without_geometry(types: Mapping[str, str]) -> dict[str, str]:
    return {name: each for name, each in types.items() if value_of(each) != "geometry"}


def _describe(session: Session, types: Mapping[str, str]) -> dict[str, Field]:
    return {name: _field(session, declared) for name, declared in types.items()}


def _field(session: Session, declared: str) -> Field:
    if (value := value_of(declared)) != "geometry":
        whole = re.fullmatch(r"numeric\((\d+),0\)", declared)
        return Field(value, int(whole[1]) if whole else None)
    modifier = re.search(r"\((\w+?)(Z?)(?:,(\d+))?\)$", declared)
    shape, heights, srid = modifier.groups() if modifier else (None, "", None)
    default = WGS_84 if declared.endswith("geography") else 0
    return Field(
        value,
        shape=f"{shape} {heights}".strip() if shape in _SHAPES else "Unknown",
        crs=_crs(session, int(srid or default)),
    )


def _crs(session: Session, srid: int) -> pyproj.CRS | None:
    crs = lookup_crs(session, postgis_schema(session), srid)
    return crs.definition if crs else None


def _common_shape(headers: Collection[bytes]) -> str:
    """Name the one type of geometry that some WKB has. With no rows to say, it is a point."""
    codes = {int.from_bytes(header[1:], "little") for header in headers} or {1}
    dimensions, kind = divmod(min(codes), 1000)
    if len(codes) > 1 or dimensions > 1 or kind > len(_SHAPES):
        return "Unknown"
    return _SHAPES[kind - 1] + " Z" * dimensions

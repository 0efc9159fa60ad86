"""Reads a source's rows, whole or by index-backed range queries, packed into a few binary values.

One aggregate for each column is several times faster than one message for each row.
"""

import re
from typing import Any, NamedTuple, NoReturn

import numpy as np

from pgdense.blocks import Box, Region
from pgdense.db.groups import Groups
from pgdense.db.session import Scratch, Session, select_list
from pgdense.db.source import Source
from pgdense.errors import SourceError
from pgdense.kernels import Flags, Floats
from pgdense.rows import Rows


class Survey(NamedTuple):
    rows: int
    placed: int
    extent: Floats | None


class Batch(NamedTuple):
    rows: Rows  # in key order
    owned: Flags  # the others are halo
    null_geometries: int


class Reader:
    """Reads `selection`, which has the columns rank, key_N, place, weight and group_N.

    That is the source itself until `stage` copies it. A key that is not one integer is staged at
    once, since only PostgreSQL can rank it; such keys then never leave the database.
    """

    def __init__(self, session: Session, source: Source, scratch: Scratch, heights: bool) -> None:
        self._session, self._source, self._scratch = session, source, scratch
        self._st = source.postgis
        self._axes = "xyz" if heights else "xy"
        self._reprojected = False
        self.groups = Groups(session, source.groups)
        self.srid = source.srid
        self.staged = False
        self.selection = f"({self._select()}) AS selection"
        if not source.integer_key:
            self.stage()

    def _select(self) -> str:
        source = self._source
        keys = [column.sql for column in source.key]
        order = ", ".join(c.sql + (' COLLATE "C"' if c.collation else "") for c in source.key)
        rank = keys[0] if source.integer_key else f"dense_rank() OVER (ORDER BY {order})"
        if not source.integer_key:
            rank = f"CASE WHEN num_nulls({', '.join(keys)}) = 0 THEN {rank} END"
        columns = [f"{rank} AS rank", f"{source.geometry.sql} AS place"]
        columns += [f"{key} AS key_{index}" for index, key in enumerate(keys)]
        columns += [f"{group.sql} AS group_{index}" for index, group in enumerate(source.groups)]
        if source.weight:
            # By way of its digits, a real 0.7 stays 0.7.
            digits = "::numeric" if source.weight.base == "float4" else ""
            columns.append(f"{source.weight.sql}{digits}::float8 AS weight")
        return f"SELECT {', '.join(columns)} FROM {source.relation.sql} WHERE {source.condition}"

    def stage(self) -> None:
        """Copy the selection, once, so that every later statement sees the same rows."""
        if not self.staged:
            self.selection, self.staged = self._scratch.table(self._select()), True

    def estimate_count(self) -> int:
        plan = self._session.plan(f"SELECT FROM {self.selection}")
        return int(re.findall(r"rows=(\d+)", plan)[0])

    def read_all(self, limit: int) -> Batch | None:
        """Every row, in one statement and so on one snapshot; None if that is over `limit`."""
        return self._read("true", "true", limit)

    def read_region(self, region: Region) -> Batch:
        owned = self._inside(region.block)
        batch = self._read(self.range_query(region), owned)
        assert batch is not None
        return batch

    def read_unplaced(self) -> Batch:
        """The rows that no range query finds."""
        batch = self._read(f"({self._is_placed()}) IS NOT TRUE", "true")
        assert batch is not None
        return batch

    def statement(self, where: str, owned: str, limit: int | None = None) -> str:
        packed = ["int8send(rank)"]
        packed += [_pack_float(self._coordinate(axis, "shape")) for axis in self._axes]
        packed += [_pack_float("weight")] if self._source.weight else []
        packed += ["boolsend(owned)"] if owned != "true" else []
        aggregates = ["count(*)", "count(shape)", *(f"string_agg({each}, '')" for each in packed)]
        aggregates += [*self.groups.aggregates(), *self._checks()]
        # The limit also keeps the planner from repeating the cast for each use of `shape`.
        return (
            f"SELECT {select_list(aggregates)} FROM ("
            f" SELECT *, {self._shape} AS shape, {owned} AS owned FROM {self.selection}"
            f" WHERE {where} LIMIT {'ALL OFFSET 0' if limit is None else limit + 1}) AS block"
        )

    def _read(self, where: str, owned: str, limit: int | None = None) -> Batch | None:
        count, geometries, *packed = self._session.query(self.statement(where, owned, limit))[0]
        if limit is not None and count > limit:
            return None
        values = iter(packed)
        keys = _unpack(next(values), ">i8")
        if len(keys) < count:
            self._refuse_key("is NULL in some rows")
        places = np.empty((count, len(self._axes)))
        for axis in range(len(self._axes)):
            places[:, axis] = np.frombuffer(next(values) or b"", ">f8")
        weights = _unpack(next(values), ">f8") if self._source.weight else None
        is_owned = np.ones(count, np.bool_) if owned == "true" else _unpack(next(values), "?")
        groups = self.groups.encode([next(values) for _ in self._source.groups])
        self._check(*values)
        rows = Rows(keys, places, weights, groups)
        if (order := rows.key_order()) is not None:
            rows, is_owned = rows.take(order), is_owned[order]
        self.check_unique(rows)
        return Batch(rows, is_owned, count - geometries)

    def survey(self) -> Survey:
        """Count and bound the rows, as `_locator` places them, without fetching any."""
        coordinates = [self._coordinate(axis, self._locator) for axis in "xy"]
        coordinates += [self._coordinate("z", self._shape)] * (len(self._axes) - 2)
        named = ", ".join(f"{sql} AS {axis}" for sql, axis in zip(coordinates, "xyz", strict=False))
        finite = " AND ".join(_is_finite(axis) for axis in self._axes)
        aggregates = [f"count(*) FILTER (WHERE {finite})"]
        aggregates += [
            f"{end}({a}) FILTER (WHERE {finite})" for end in ("min", "max") for a in self._axes
        ]
        count, placed, *rest = self._session.query(
            f"SELECT {select_list(['count(*)', *aggregates, *self._checks()])} FROM ("
            f" SELECT {self._shape} AS shape, {named} FROM {self.selection} OFFSET 0) AS located"
        )[0]
        corners = 2 * len(self._axes)
        self._check(*rest[corners:])
        return Survey(count, placed, np.reshape(rest[:corners], (2, -1)) if placed else None)

    def sample(self, share: float) -> Floats:
        x, y = (_pack_float(self._coordinate(axis, self._locator)) for axis in "xy")
        packed = self._session.value(
            f"SELECT string_agg({x} || {y}, '') FROM {self.selection}"
            f" WHERE hashint8(rank) < {int((2 * min(share, 1) - 1) * 2**31)}"
            f" AND {self._is_placed()}"
        )
        return _unpack(packed, ">f8").reshape(-1, 2)

    def locate_in_degrees(self) -> None:
        """Make blocks out of longitude and latitude, for a projection that is not to be trusted."""
        self.stage()
        self._reprojected = True

    def has_usable_index(self) -> bool:
        if self.srid is None:
            self.srid = self._session.value(
                f"SELECT {self._st}.ST_SRID(place) FROM {self.selection}"
                f" WHERE {self._is_placed()} LIMIT 1"
            )
        # The smallest of regions asks whether an index can be used, not whether it is worth it.
        speck = Box(0.0, 0.0, 0.0, 0.0)
        probe = Region(speck, [speck], 1e-9, (0.0, 0.0, 1.0))
        # A CTE with a volatile function in it is not inlined, so the index goes unused. That is
        # wanted: such a filter must be evaluated once, by staging.
        plan = self._session.plan(
            f"WITH once AS (SELECT * FROM {self.selection})"
            f" SELECT FROM once WHERE {self.range_query(probe)}"
        )
        return re.search(r"Index Cond: .*&&.*expand\(", plan) is not None

    def build_index(self) -> None:
        """Index the staged copy; the user's own table is never touched."""
        assert self.staged
        self._session.script(
            [
                f"CREATE INDEX ON {self.selection} USING gist (({self._locator}))",
                f"ANALYZE {self.selection}",
            ]
        )

    def range_query(self, region: Region) -> str:
        """The filter step: a condition that no row of the region fails."""
        st, srid = self._st, 4326 if self._reprojected else self.srid or 0
        near = " OR ".join(
            f"{st}.ST_DWithin({self._locator},"
            f" {st}.ST_MakeEnvelope({', '.join(map(_number, box))}, {srid}),"
            f" {_number(region.margin)})"
            for box in region.boxes
        )
        conditions = [f"({near})"]
        if self._source.geography and region.cap and not self.staged:
            # A geography box has great circles for edges, so its index is asked for a disc.
            longitude, latitude, metres = map(_number, region.cap)
            centre = f"{st}.ST_SetSRID({st}.ST_MakePoint({longitude}, {latitude}), {srid})"
            conditions.append(f"{st}.ST_DWithin(place, {centre}::{st}.geography, {metres}, false)")
        if not self._source.only_points:  # an empty geometry may have another SRID
            conditions.insert(0, f"NOT {st}.ST_IsEmpty({self._shape})")
        return " AND ".join(conditions)

    def key_hash(self) -> int:
        """What ranks leave out of a fingerprint."""
        if self._source.integer_key:
            return 0
        keys = ", ".join(f"key_{index}" for index in range(len(self._source.key)))
        hashed = f'sum(hashtextextended(ROW({keys})::text COLLATE "C", rank))'
        return int(self._session.value(f"SELECT coalesce({hashed}, 0)::text FROM {self.selection}"))

    def check_unique(self, rows: Rows) -> None:
        repeated = rows.keys[1:][rows.keys[1:] == rows.keys[:-1]]
        if len(repeated):
            shown = repeated[0]
            if not self._source.integer_key:
                keys = ", ".join(f"key_{index}" for index in range(len(self._source.key)))
                shown = self._session.value(
                    f"SELECT concat_ws(', ', {keys}) FROM {self.selection} WHERE rank = {shown}"
                )
            self._refuse_key(f"is not unique: {shown} is repeated")

    def _refuse_key(self, problem: str) -> NoReturn:
        names = ", ".join(column.name for column in self._source.key)
        raise SourceError(
            f"the key ({names}) {problem}",
            "Name a column, or several, that identify every row with key.",
        )

    @property
    def _shape(self) -> str:
        return f"place::{self._st}.geometry"

    @property
    def _locator(self) -> str:
        """The geometry by which rows fall into blocks."""
        if self._reprojected:
            return f"CASE WHEN {self._is_placed()} THEN {self._st}.ST_Transform(place, 4326) END"
        return self._shape

    def _coordinate(self, axis: str, shape: str) -> str:
        value = f"{self._st}.ST_{axis.upper()}({shape})"
        if self._source.only_points:
            return value
        return f"CASE WHEN {self._st}.ST_GeometryType({shape}) = 'ST_Point' THEN {value} END"

    def _is_placed(self) -> str:
        return " AND ".join(_is_finite(self._coordinate(axis, self._shape)) for axis in self._axes)

    def _inside(self, box: Box) -> str:
        x, y = (self._coordinate(axis, self._locator) for axis in "xy")
        west, south, east, north = map(_number, box)
        return f"{x} >= {west} AND {x} < {east} AND {y} >= {south} AND {y} < {north}"

    def _checks(self) -> list[str]:
        """Aggregates over `shape` for what the column's type does not promise."""
        st = self._st
        if self._source.only_points and self._axes == "xy":
            return []
        present = f"FILTER (WHERE NOT {st}.ST_IsEmpty(shape))"
        return [
            f"min({st}.ST_SRID(shape)) {present}",
            f"max({st}.ST_SRID(shape)) {present}",
            f"max(nullif({st}.ST_GeometryType(shape), 'ST_Point')) {present}",
            f"min({st}.ST_Zmflag(shape)) {present}",
        ]

    def _check(
        self, low: int | None = None, high: int | None = None, kind: str | None = None, zm: int = 3
    ) -> None:
        column = self._source.geometry.name
        if low is None:
            return
        if low != high:
            raise SourceError(
                f"column {column} mixes SRIDs, {low} and {high} among them",
                "Bring them to one with ST_Transform, or pick one with a filter on ST_SRID.",
            )
        if kind:
            raise SourceError(
                f"column {column} holds a {kind.removeprefix('ST_')}, not only points",
                "Cluster a view with ST_PointOnSurface of it, or keep the points with a filter.",
                "0A000",
            )
        if "z" in self._axes and zm < 2:
            raise SourceError(
                f"metric 3d needs a Z in every row, and column {column} has rows without",
                "Use the default metric, or a view that adds heights with ST_Force3D.",
            )
        self.srid = low


def _number(value: float) -> str:
    return f"'{float(value)!r}'::float8"


def _is_finite(value: str) -> str:
    return f"abs({value}) < 'Infinity'"  # PostgreSQL sorts NaN above infinity


def _pack_float(value: str) -> str:
    return f"float8send(coalesce({value}, 'NaN'))"


def _unpack(packed: bytes | None, dtype: str) -> Any:
    values = np.frombuffer(packed or b"", dtype)
    return values.astype(values.dtype.newbyteorder("="))

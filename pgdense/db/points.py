"""Reads points, whole or block by block through index-backed range queries."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgdense.blocks import Box, Region
from pgdense.db.selection import Selection, number, packed, packed_floats, unpack
from pgdense.db.session import select_list
from pgdense.errors import SourceError
from pgdense.kernels import Flags, Floats
from pgdense.rows import Rows


class NotOnlyPointsError(Exception):
    """The column, whose type does not say, turns out to hold other shapes."""


class Survey(NamedTuple):
    rows: int
    placed: int
    extent: Floats | None


class Batch(NamedTuple):
    rows: Rows  # in key order
    owned: Flags  # the others are halo
    null_geometries: int


class PointReader:
    def __init__(self, selection: Selection, heights: bool) -> None:
        self._selection, self._source = selection, selection.source
        self._session, self._st = selection.session, selection.source.postgis
        self._axes = "xyz" if heights else "xy"
        self._reprojected = False
        self._locator = selection.shape  # the geometry by which rows fall into blocks

    def read_all(self, limit: int | None) -> Batch | None:
        """Every row, in one statement and so on one snapshot; None if that is over `limit`."""
        return self._read("true", limit=limit)

    def read_region(self, region: Region) -> Batch:
        batch = self._read(self._range_query(region), owned=self._inside(region.block))
        assert batch is not None
        return batch

    def read_unplaced(self) -> Batch:
        """The rows that no range query finds."""
        batch = self._read(f"({self._is_placed()}) IS NOT TRUE")
        assert batch is not None
        return batch

    def _read(self, where: str, owned: str | None = None, limit: int | None = None) -> Batch | None:
        aggregates = [packed("boolsend(owned)") if owned else "NULL::bytea"]
        aggregates += [packed_floats(self._coordinate(axis, "shape")) for axis in self._axes]
        values = [f"{owned} AS owned"] if owned else []
        read = self._selection.read(values, [*aggregates, *self._checks()], where, limit)
        if read is None:
            return None
        flags, *rest = read.aggregates
        places = np.empty((len(read.rows), len(self._axes)))
        for axis in range(len(self._axes)):
            places[:, axis] = np.frombuffer(rest.pop(0) or b"", ">f8")
        self._check(*rest)
        is_owned = unpack(flags, "?") if owned else np.ones(len(places), np.bool_)
        if read.order is not None:
            places, is_owned = places.take(read.order, axis=0), is_owned[read.order]
        return Batch(replace(read.rows, places=places), is_owned, read.null_geometries)

    def survey(self) -> Survey:
        """Count and bound the rows, as the locator places them, without fetching any."""
        shape, axes = self._selection.shape, self._axes
        named = ", ".join(
            f"{self._coordinate(axis, shape if axis == 'z' else self._locator)} AS {axis}"
            for axis in axes
        )
        finite = f"FILTER (WHERE {' AND '.join(map(_is_finite, axes))})"
        corners = [f"{end}({axis}) {finite}" for end in ("min", "max") for axis in axes]
        aggregates = ["count(*)", f"count(*) {finite}", *corners, *self._checks()]
        count, placed, *rest = self._session.query(
            f"SELECT {select_list(aggregates)} FROM ("
            f" SELECT {shape} AS shape, {named} FROM {self._selection.sql} OFFSET 0) AS located"
        )[0]
        self._check(*rest[len(corners) :])
        return Survey(count, placed, np.reshape(rest[: len(corners)], (2, -1)) if placed else None)

    def sample(self, share: float) -> Floats:
        places = packed_floats(*(self._coordinate(axis, self._locator) for axis in "xy"))
        chosen = f"hashint8(rank) < {int((2 * min(share, 1) - 1) * 2**31)}"
        statement = (
            f"SELECT {places} FROM {self._selection.sql} WHERE {chosen} AND {self._is_placed()}"
        )
        return unpack(self._session.value(statement), ">f8").reshape(-1, 2)

    def locate_in_degrees(self) -> None:
        """Make blocks out of longitude and latitude, for a projection that is not to be trusted."""
        self._selection.stage()
        self._reprojected = True
        self._locator = (
            f"CASE WHEN {self._is_placed()} THEN {self._st}.ST_Transform(place, 4326) END"
        )

    def has_usable_index(self) -> bool:
        selection = self._selection
        srid = selection.srid or self._session.value(
            f"SELECT {self._st}.ST_SRID(place) FROM {selection.sql}"
            f" WHERE {self._is_placed()} LIMIT 1"
        )
        selection.note_srids(srid, srid)
        # The smallest of regions asks whether an index can be used, not whether it is worth it.
        speck = Box(0.0, 0.0, 0.0, 0.0)
        return selection.index_serves(self._range_query(Region(speck, [speck], 1e-9, (0, 0, 1))))

    def build_index(self) -> None:
        """Index the staged copy; the user's own table is never touched."""
        assert self._selection.staged
        table = self._selection.sql
        self._session.script(
            [f"CREATE INDEX ON {table} USING gist (({self._locator}))", f"ANALYZE {table}"]
        )

    def _range_query(self, region: Region) -> str:
        """The filter step: a condition that no row of the region fails."""
        st, selection = self._st, self._selection
        srid = 4326 if self._reprojected else selection.srid or 0
        envelopes = (
            f"{st}.ST_MakeEnvelope({', '.join(map(number, box))}, {srid})" for box in region.boxes
        )
        near = (
            f"{st}.ST_DWithin({self._locator}, {box}, {number(region.margin)})" for box in envelopes
        )
        conditions = [f"({' OR '.join(near)})"]
        if self._source.geography and region.cap and not selection.staged:
            # A geography box has great circles for edges, so its index is asked for a disc.
            longitude, latitude, metres = map(number, region.cap)
            centre = f"{st}.ST_SetSRID({st}.ST_MakePoint({longitude}, {latitude}), {srid})"
            conditions.append(f"{st}.ST_DWithin(place, {centre}::{st}.geography, {metres}, false)")
        if not self._source.srid:  # an empty geometry may have another
            conditions.insert(0, f"NOT {st}.ST_IsEmpty({selection.shape})")
        return " AND ".join(conditions)

    def _coordinate(self, axis: str, shape: str) -> str:
        value = f"{self._st}.ST_{axis.upper()}({shape})"
        if self._source.shape == "Point":
            return value
        return f"CASE WHEN {self._st}.ST_GeometryType({shape}) = 'ST_Point' THEN {value} END"

    def _is_placed(self) -> str:
        shape = self._selection.shape
        return " AND ".join(_is_finite(self._coordinate(axis, shape)) for axis in self._axes)

    def _inside(self, box: Box) -> str:
        x, y = (self._coordinate(axis, self._locator) for axis in "xy")
        west, south, east, north = map(number, box)
        return f"{x} >= {west} AND {x} < {east} AND {y} >= {south} AND {y} < {north}"

    def _checks(self) -> list[str]:
        """Aggregates for `_check`, over what the column's type does not promise."""
        over = self._selection.over_present_shapes
        return [
            *self._selection.srid_range(),
            "false"
            if self._source.shape == "Point"
            else over("bool_or", "ST_GeometryType", "<> 'ST_Point'"),
            over("min", "ST_Zmflag") if "z" in self._axes else "3",
        ]

    def _check(
        self, low: int | None, high: int | None, others: bool | None, zm: int | None
    ) -> None:
        self._selection.note_srids(low, high)
        if others:
            raise NotOnlyPointsError
        if zm is not None and zm < 2:
            raise SourceError(
                f"metric 3d needs a Z in every row of {self._source.relation.label}",
                "Use the default metric, or a view that adds heights with ST_Force3D.",
            )


def _is_finite(value: str) -> str:
    return f"abs({value}) < 'Infinity'"  # PostgreSQL sorts NaN above infinity

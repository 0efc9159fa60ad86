"""Say in SQL which rows are in the place that `around` names."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgdense.compute.rows import INSIDE
from pgdense.errors import DatabaseError, ParameterError
from pgdense.geometry.regions import Box
from pgdense.geometry.space import Space
from pgdense.postgres.catalog import Column
from pgdense.postgres.packing import number
from pgdense.postgres.reading.source import Source, lookup_crs
from pgdense.postgres.session import DATA_EXCEPTION, Session, literal

TURNS = (0, -360, 360)
_EDGE_METRES = 5000  # such a great circle is straight on the map, to about a metre

_PARTS = """
SELECT {st}.ST_SRID(shape), {st}.ST_XMin(shape), {st}.ST_YMin(shape), {st}.ST_XMax(shape),
       {st}.ST_YMax(shape), area::text, rest::text
FROM (SELECT {st}.ST_MakeValid({shape}) OFFSET 0) AS given(shape), LATERAL (
    SELECT {st}.ST_Collect(geom) FILTER (WHERE {st}.ST_Dimension(geom) = 2) AS area,
           {st}.ST_Collect(geom) FILTER (WHERE {st}.ST_Dimension(geom) < 2) AS rest
    FROM {st}.ST_Dump(shape) WHERE NOT {st}.ST_IsEmpty(geom)) AS parts
"""


class _Parts(NamedTuple):
    """These are SQL for a geometry's polygons and for the rest of it, if it has any."""

    srid: int
    box: Box
    area: str | None
    rest: str | None

    @property
    def size(self) -> float:
        return max(self.box.east - self.box.west, self.box.north - self.box.south)

    def whole(self, postgis: str) -> str:
        return f"{postgis}.ST_Collect(ARRAY[{', '.join(filter(None, (self.area, self.rest)))}])"


class Place:
    def __init__(self, session: Session, source: Source, srid: int, text: str) -> None:
        """`srid` is that of the rows."""
        self._session, self._source, self._srid, self._st = session, source, srid, source.postgis
        assert source.geometry is not None
        st, self._column = source.postgis, source.geometry.sql
        self._shape, given = f"{self._column}::{st}.geometry", f"{literal(text)}::{st}.geometry"
        own = f"coalesce(nullif({st}.ST_SRID({given}), 0), {srid})"
        self._given = self._parts(
            f"{st}.ST_SetSRID({st}.ST_CurveToLine({st}.ST_Force2D({given})), {own})"
        )
        if self._given.srid and not srid:
            raise _unusable("it has an SRID, and the rows have none", "Leave its SRID out.")
        self._moved = self._given if self._given.srid == srid else self._move()
        if self._given.rest and not self._moved:
            raise _unusable(f"it lies beyond the map of SRID {srid}")

    @property
    def box(self) -> Box | None:
        """This is in the rows' coordinates. An area that their map cannot show has none."""
        return self._moved.box if self._moved else None

    def _parts(self, shape: str) -> _Parts:
        try:
            with self._session.transaction():
                [row] = self._session.query(_PARTS.format(st=self._st, shape=shape))
        except DatabaseError as error:
            if not error.sqlstate.startswith(("XX000", DATA_EXCEPTION)):
                raise
            raise _unusable(error.message) from None
        srid, *corners, area, rest = row
        if not ((area or rest) and np.isfinite(corners).all()):
            raise _unusable("it is empty, or not finite")
        area, rest = (each and f"{literal(each)}::{self._st}.geometry" for each in (area, rest))
        return _Parts(srid, Box(*corners), area, rest)

    def _move(self) -> _Parts | None:
        """Transform the place, unless it would not come back, or would be turned inside out."""
        st, given = self._st, self._given
        cut = self._cut(given.whole(st), given)
        with suppress(ParameterError):
            moved = self._parts(f"{st}.ST_Transform({cut}, {self._srid})")
            back = self._parts(f"{st}.ST_Transform({moved.whole(st)}, {given.srid})")
            if not np.allclose(back.box, given.box, 0, 1e-4 * (given.size + 1)):
                return None
            inner = f"{st}.ST_Transform({st}.ST_PointOnSurface({given.area}), {self._srid})"
            if not given.area or (
                moved.area
                and self._session.value(f"SELECT {st}.ST_Intersects({moved.area}, {inner})")
            ):
                return moved
        return None

    def _cut(self, shape: str, parts: _Parts) -> str:
        """Cut edges short, so that they keep their course when their ends are transformed."""
        longest = number(parts.size / 256)
        return f"{self._st}.ST_Segmentize({shape}, {longest})" if parts.size else shape

    def marking(self, space: Space) -> Source:
        """Return the source with the measure INSIDE."""
        parts = self._moved or self._given
        tests = [self._meets(parts.area, parts, space)] if parts.area else []
        tests += [self._is_near(parts.rest, parts, space)] if parts.rest else []
        expression = f"(({' OR '.join(tests)}) IS TRUE)::int"
        inside = Column(INSIDE, "integer", "int4", expression=expression)
        return replace(self._source, measures={**self._source.measures, INSIDE: inside})

    def _meets(self, area: str, parts: _Parts, space: Space) -> str:
        st, source, shape = self._st, self._source, self._shape
        if parts.srid != self._srid:
            crs = lookup_crs(self._session, st, parts.srid)
            moved = f"{st}.ST_Transform({shape}, {parts.srid})"
            return self._intersects(moved, area, bool(crs and crs.in_degrees))
        in_degrees = bool(space.crs and space.crs.in_degrees)
        if not space.on_spheroid or source.shape == "Point":
            return self._intersects(shape, area, in_degrees)
        if source.geography:
            shape = f"{st}.ST_Segmentize({self._column}, {_EDGE_METRES})::{st}.geometry"
        # A shape that steps over the antimeridian is not where a map would draw it.
        lonlat = self._in_degrees(shape, space)
        shifted = f"{st}.ST_ShiftLongitude({lonlat})"
        in_lonlat = self._in_degrees(self._cut(area, parts), space)
        test = (
            f"CASE WHEN {width(st, lonlat)} > 180 AND {width(st, shifted)} < 180"
            f" THEN {self._intersects(shifted, in_lonlat, True)}"
            f" ELSE {self._intersects(shape, area, in_degrees)} END"
        )
        if not source.geography:
            return test
        inner = f"{st}.ST_PointOnSurface({area})::{st}.geography"
        return f"{test} OR {st}.ST_Intersects({self._column}, {inner})"  # as a pole's cap may

    def _intersects(self, shape: str, area: str, in_degrees: bool) -> str:
        st = self._st
        copies = (
            f"{st}.ST_Translate({area}, {turn}, 0)" for turn in TURNS[: 3 if in_degrees else 1]
        )
        return " OR ".join(f"{st}.ST_Intersects({shape}, {each})" for each in copies)

    def _is_near(self, rest: str, parts: _Parts, space: Space) -> str:
        st, shape, others = self._st, self._shape, [rest]
        if space.on_spheroid:
            shape = f"{self._in_degrees(shape, space)}::{st}.geography"
            others = [f"{self._in_degrees(self._cut(rest, parts), space)}::{st}.geography"]
        elif space.crs and space.crs.in_degrees:
            others = [f"{st}.ST_Translate({rest}, {turn}, 0)" for turn in TURNS]
        return " OR ".join(
            f"{st}.ST_DWithin({shape}, {each}, {number(space.eps)})" for each in others
        )

    def _in_degrees(self, shape: str, space: Space) -> str:
        return (
            f"({shape})" if space.ground.in_degrees else f"{self._st}.ST_Transform({shape}, 4326)"
        )


def width(postgis: str, shape: str) -> str:
    return f"{postgis}.ST_XMax({shape}) - {postgis}.ST_XMin({shape})"


def _unusable(
    cause: str,
    hint: str = "Give a geometry where the rows are, such as 'SRID=4326;POINT(4.9 52.4)'.",
) -> ParameterError:
    return ParameterError(f"around cannot be used: {cause}", hint)

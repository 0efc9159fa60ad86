"""Say in SQL which rows are in the place that `around` names, and which are near it."""

from dataclasses import replace
from itertools import product

import numpy as np

from pgdense.compute.kernels import Floats
from pgdense.compute.rows import INSIDE
from pgdense.errors import DatabaseError, ParameterError
from pgdense.geometry.regions import Box, Region
from pgdense.geometry.space import Space
from pgdense.postgres.catalog import Column
from pgdense.postgres.packing import number
from pgdense.postgres.reading.locator import range_query
from pgdense.postgres.reading.source import Source
from pgdense.postgres.session import Session, literal

# Only vertices are transformed, so the edges are cut short first. An area that reaches round the
# far side of a projection would be turned inside out.
_IN_SRID = """
SELECT moved::text, {st}.ST_Dimension(moved) = 2 AS is_area, {st}.ST_XMin(moved),
       {st}.ST_YMin(moved), {st}.ST_XMax(moved), {st}.ST_YMax(moved),
       {st}.ST_HausdorffDistance({st}.ST_Envelope(back), {st}.ST_Envelope(cut))
           <= 1e-4 * (size + 1)
       AND (srid = {srid} OR {st}.ST_Dimension(cut) < 2 OR {st}.ST_Intersects(
           {st}.ST_MakeValid(moved), {st}.ST_Transform({st}.ST_PointOnSurface(cut), {srid}))
       ) AS comes_back
FROM (SELECT {st}.ST_MakeValid({st}.ST_CurveToLine({st}.ST_Force2D($1::{st}.geometry))) OFFSET 0)
         AS given(shape),
     LATERAL (SELECT coalesce(nullif({st}.ST_SRID(shape), 0), {srid}),
                     {st}.ST_Length({st}.ST_BoundingDiagonal(shape))) AS facts(srid, size),
     LATERAL (SELECT {st}.ST_SetSRID(
         CASE WHEN size > 0 THEN {st}.ST_Segmentize(shape, size / 256) ELSE shape END, srid)
     ) AS pieces(cut),
     LATERAL (SELECT CASE srid WHEN {srid} THEN {st}.ST_SetSRID(shape, srid)
                     ELSE {st}.ST_Transform(cut, {srid}) END OFFSET 0) AS there(moved),
     LATERAL (SELECT CASE srid WHEN {srid} THEN cut
                     ELSE {st}.ST_Transform(moved, srid) END OFFSET 0) AS home(back)
WHERE NOT {st}.ST_IsEmpty(shape)
"""
_FAR = 1e9  # beyond any map


class Place:
    """This is the geometry of `around`, in the source's reference system."""

    def __init__(self, session: Session, source: Source, srid: int, text: str) -> None:
        self._session, self._source, self._srid, self._st = session, source, srid, source.postgis
        assert source.geometry is not None
        self._column = source.geometry.sql
        self._shape = f"{self._column}::{self._st}.geometry"
        try:
            rows = session.query(_IN_SRID.format(st=self._st, srid=srid), text)
        except DatabaseError as error:
            if not error.sqlstate.startswith(("XX000", "22")):
                raise
            raise _unusable(error.message) from None
        if not rows:
            raise _unusable("it is empty")
        [(hex_text, self.is_area, *corners, comes_back)] = rows
        if not (comes_back and np.isfinite(corners).all()):
            raise _unusable(f"it reaches beyond the map of SRID {srid}")
        self.box, self._sql = Box(*corners), f"{literal(hex_text)}::{self._st}.geometry"

    def marking(self, space: Space) -> Source:
        """Return the source with the measure INSIDE."""
        test = self._meets(space) if self.is_area else self._is_near(space)
        inside = Column(INSIDE, "integer", "int4", expression=f"(({test}) IS TRUE)::int")
        return replace(self._source, measures={**self._source.measures, INSIDE: inside})

    def _meets(self, space: Space) -> str:
        st = self._st
        if self._source.geography and self._source.shape != "Point":
            return f"{st}.ST_Intersects({self._column}, {self._as_geography(space)})"
        in_degrees = space.on_spheroid and space.ground.in_degrees
        on_the_map = " OR ".join(
            f"{st}.ST_Intersects({self._shape}, {st}.ST_Translate({self._sql}, {turn}, 0))"
            for turn in ((0, -360, 360) if in_degrees else (0,))
        )
        if not space.on_spheroid or self._source.shape == "Point":
            return on_the_map
        # A shape that steps over the antimeridian is not where a map would draw it.
        shape = self._in_degrees(self._shape, space)
        wide, shifted = (self._width(each) for each in (shape, f"{st}.ST_ShiftLongitude({shape})"))
        on_the_globe = f"{st}.ST_Intersects({shape}::{st}.geography, {self._as_geography(space)})"
        return (
            f"CASE WHEN {wide} > 180 AND {shifted} < 180 THEN {on_the_globe} ELSE {on_the_map} END"
        )

    def _width(self, shape: str) -> str:
        return f"{self._st}.ST_XMax({shape}) - {self._st}.ST_XMin({shape})"

    def _in_degrees(self, shape: str, space: Space) -> str:
        return (
            f"({shape})" if space.ground.in_degrees else f"{self._st}.ST_Transform({shape}, 4326)"
        )

    def _is_near(self, space: Space) -> str:
        st, shape, place = self._st, self._shape, self._sql
        if space.on_spheroid:
            shape = f"{self._in_degrees(shape, space)}::{st}.geography"
            place = self._as_geography(space)
        return f"{st}.ST_DWithin({shape}, {place}, {number(space.eps)})"

    def _as_geography(self, space: Space) -> str:
        """Its edges keep their course, which is straight on the source's map."""
        st, (west, south, east, north) = self._st, self.box
        place = self._sql
        if size := max(east - west, north - south):
            place = f"{st}.ST_Segmentize({place}, {number(size / 256)})"
        return f"{self._in_degrees(place, space)}::{st}.geography"

    def within(self, source: Source, region: Region, space: Space) -> Source:
        """Return a source with only the rows that a range query finds in a region."""
        if source.geography:  # whose edges may leave a box on the map
            region = region._replace(boxes=[])
        near = range_query(source, self._column, self._shape, self._srid, region, space)
        relation = replace(source.relation, rows=0)  # so that reading is tried before counting
        return replace(source, relation=relation, condition=f"{source.condition} AND {near}")

    def has_index(self, space: Space) -> bool:
        origin = Box(0.0, 0.0, 0.0, 0.0)
        source = self.within(self._source, Region(origin, [origin], 0.0, (0, 0, 1)), space)
        return self._session.uses_spatial_index(f"SELECT FROM {_rows(source)}")

    def has_wide_shapes(self) -> bool:
        """Return whether a shape in degrees may step over the antimeridian, out of its box."""
        st, shape = self._st, self._shape
        meridians = " OR ".join(
            f"{shape} OPERATOR({st}.&&) {st}.ST_MakeEnvelope({x}, -90, {x}, 90, {self._srid})"
            for x in (-180, 0, 180)
        )
        is_wide = f"({meridians}) AND {self._width(shape)} > 180"
        return self._session.value(f"SELECT count(*) > 0 FROM {_rows(self._source)} AND {is_wide}")

    def extent(self) -> Floats | None:
        """Return the low and the high corner of all the rows, by four descents of the index."""
        st, shape, ends = self._st, self._shape, []
        for end, axis in product(("Min", "Max"), "XY"):
            box = [-_FAR, -_FAR, _FAR, _FAR]
            side = "XY".index(axis)
            box[side] = box[side + 2] = -_FAR if end == "Min" else _FAR
            edge = f"{st}.ST_MakeEnvelope({', '.join(map(number, box))}, {self._srid})"
            value = f"{st}.ST_{axis}{end}({shape})"
            ends.append(
                f"(SELECT {value} FROM {_rows(self._source)} AND abs({value}) < 'Infinity'"
                f" ORDER BY {shape} OPERATOR({st}.<#>) {edge} LIMIT 1)"
            )
        corners = self._session.row(ends)
        return None if None in corners else np.reshape(corners, (2, 2))


def find_srid(session: Session, source: Source) -> int | None:
    """Return the SRID that the column declares, or else that of any row."""
    assert source.geometry is not None
    st, shape = source.postgis, f"{source.geometry.sql}::{source.postgis}.geometry"
    rows = f"{_rows(source)} AND NOT {st}.ST_IsEmpty({shape}) LIMIT 1"
    return source.srid or session.value(f"SELECT {st}.ST_SRID({shape}) FROM {rows}")


def _rows(source: Source) -> str:
    return f"{source.relation.sql} WHERE {source.condition}"


def _unusable(cause: str) -> ParameterError:
    return ParameterError(
        f"around cannot be used: {cause}",
        "Give a geometry where the rows are, such as 'SRID=4326;POINT(4.9 52.4)'.",
    )

"""Ask a source's spatial index, in ways whose cost does not follow the number of its rows."""

from dataclasses import replace
from itertools import product

import numpy as np

from pgdense.compute.kernels import Floats
from pgdense.geometry.regions import Box, Region
from pgdense.geometry.space import Space
from pgdense.postgres.packing import number
from pgdense.postgres.reading.locator import range_query
from pgdense.postgres.reading.place import width
from pgdense.postgres.reading.source import Source
from pgdense.postgres.session import Session

_FAR = 1e9  # beyond any map


class SpatialIndex:
    def __init__(self, session: Session, source: Source, srid: int) -> None:
        self._session, self._source, self._srid, self._st = session, source, srid, source.postgis
        assert source.geometry is not None
        self._column = source.geometry.sql
        self._shape = f"{self._column}::{self._st}.geometry"

    def within(self, source: Source, region: Region, space: Space) -> Source:
        """Return a source with only the rows that a range query finds in a region."""
        if source.geography:  # whose edges may leave a box on the map
            region = region._replace(boxes=[])
        near = range_query(source, self._column, self._shape, self._srid, region, space)
        relation = replace(source.relation, rows=0)  # so that reading is tried before counting
        return replace(source, relation=relation, condition=f"{source.condition} AND {near}")

    def exists(self, space: Space) -> bool:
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
        is_wide = f"({meridians}) AND {width(st, shape)} > 180"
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

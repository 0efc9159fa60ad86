"""Say in SQL which rows fall in which block, through index-backed range queries.

A point is located at itself, and any other shape at the low corner of its box.
"""

from typing import NamedTuple

import numpy as np

from pgdense.compute.kernels import Floats
from pgdense.geometry.crs import EARTH_RADIUS
from pgdense.geometry.regions import Box, Region, Sample
from pgdense.geometry.space import Space
from pgdense.postgres.packing import number, packed_floats, unpack
from pgdense.postgres.reading.objects import bytes_of_a_row
from pgdense.postgres.reading.points import PointReader
from pgdense.postgres.reading.selection import Selection, Subset
from pgdense.postgres.reading.source import Source


class Survey(NamedTuple):
    rows: int
    key_sum: int
    placed: int
    extent: Floats | None  # of the shapes
    widest: float  # the longest diagonal of a shape's box
    sample: Sample


def geography_reach(metres: float, space: Space) -> float:
    """Scale a radius for a geography index, which takes every body to be the Earth's size."""
    ground = space.ground
    return metres if ground.is_of_the_earth else metres * max(EARTH_RADIUS / ground.geod.b, 1)


class Locator:
    def __init__(self, selection: Selection, points: PointReader | None, space: Space) -> None:
        """`points` is None for other shapes."""
        self._selection, self._source, self._points = selection, selection.source, points
        self._st, self._space, self._shape = selection.source.postgis, space, selection.shape
        # A projection that is not to be trusted gives way to degrees.
        self._in_degrees = space.on_spheroid and not space.ground.in_degrees
        if self._in_degrees:
            moved = f"{self._st}.ST_Transform(place, 4326)"
            if not space.ground.is_of_the_earth:  # PROJ goes from no body to another
                degrees = f"'+proj=longlat +a={space.ground.geod.a} +b={space.ground.geod.b}'::text"
                moved = f"{self._st}.ST_SetSRID({self._st}.ST_Transform(place, {degrees}), 4326)"
            self._shape = f"CASE WHEN {self._is_placed()} THEN {moved} END"

    def _corners(self, shape: str) -> list[str]:
        """Return the low coordinates, and then the high ones. A point has them once."""
        if not self._points:
            return [f"{self._st}.ST_{a}{end}({shape})" for end in ("Min", "Max") for a in "XY"]
        own = self._selection.shape
        return [self._points.coordinate(a, own if a == "z" else shape) for a in self._points.axes]

    def _is_placed(self) -> str:
        return " AND ".join(map(_is_finite, self._corners(self._selection.shape)))

    def survey(self, share: float) -> Survey:
        """Count and bound the rows in one pass, and fetch only about this share of them."""
        selection, points = self._selection, self._points
        corners = {f"c{index}": sql for index, sql in enumerate(self._corners(self._shape))}
        names = list(corners)
        lows, highs = (names, names) if points else (names[:2], names[2:])
        finite = " AND ".join(map(_is_finite, names))
        chosen = f"hashint8(rank) <= {int((2 * min(share, 1) - 1) * 2**31)} AND {finite}"
        # Rows at one place are duplicates only if they agree in these too.
        attributes = ", ".join([*selection.attributes, *lows[2:]])
        sampled = [*lows[:2], f'hashtext(ROW({attributes})::text COLLATE "C")::float8']
        sampled.append("1::float8" if points else f"({bytes_of_a_row(selection)})::float8")
        bounds = [*(f"min({c})" for c in lows), *(f"max({c})" for c in highs)]
        bounds.append("max(0)" if points else "max(point(c0, c1) <-> point(c2, c3))")
        aggregates = [
            "count(*)",
            "count(rank)",
            "coalesce(sum(rank), 0)::text",
            f"{packed_floats(*sampled)} FILTER (WHERE {chosen})",
            *(f"{each} FILTER (WHERE placed)" for each in ("count(*)", *bounds)),
            *(points.checks() if points else selection.srid_range()),
        ]
        located = ", ".join(f"{sql} AS {name}" for name, sql in corners.items())
        count, keyed, key_sum, sample, placed, *rest = selection.session.aggregate(
            aggregates,
            f"(SELECT *, {finite} AS placed FROM ("
            f" SELECT *, {selection.shape} AS shape, {located} FROM {selection.sql} OFFSET 0"
            ") AS located OFFSET 0) AS surveyed",
        )
        (points.check if points else selection.check_srids)(*rest[len(bounds) :])
        if keyed < count:
            selection.refuse_key("is NULL in some rows")
        extent = np.reshape(rest[: len(bounds) - 1], (2, -1)) if placed else None
        table = unpack(sample, ">f8").reshape(-1, 4)
        sizes = table[:, 3] * placed / max(len(table), 1)
        widest = rest[len(bounds) - 1] or 0
        return Survey(count, int(key_sum), placed, extent, widest, Sample(table[:, :3], sizes))

    def can_use_index(self) -> bool:
        # The smallest of regions asks whether an index can be used, not whether it is worth it.
        origin = Box(0.0, 0.0, 0.0, 0.0)
        region = Region(origin, [origin], 1e-9, (0, 0, 1))
        return self._selection.index_serves(self._range_query(region))

    def build_index(self) -> None:
        """Index the staged copy; the user's own table is never touched."""
        assert self._selection.staged
        table = self._selection.sql
        self._selection.session.script(
            [f"CREATE INDEX ON {table} USING gist (({self._shape}))", f"ANALYZE {table}"]
        )

    def rows_of(self, region: Region) -> Subset:
        in_slice = []
        if region.slices > 1:
            in_slice = [f"abs(hashint8extended(rank, 1) % {region.slices}) = {region.slice}"]
        if not region.boxes:
            return Subset(" AND ".join([f"({self._is_placed()}) IS NOT TRUE", *in_slice]))
        x, y, *others = self._corners(self._shape)
        west, south, east, north = map(number, region.block)
        owned = [f"{x} >= {west} AND {x} < {east} AND {y} >= {south} AND {y} < {north}"]
        owned += [*map(_is_finite, others), *in_slice]
        return Subset(self._range_query(region), " AND ".join(owned), region.has_duplicates)

    def _range_query(self, region: Region) -> str:
        """Return the filter step: a condition that no row of the region fails."""
        selection = self._selection
        srid = 4326 if self._in_degrees else selection.srid or 0
        region = region._replace(cap=None) if selection.staged else region
        near = range_query(self._source, "place", self._shape, srid, region, self._space)
        if self._source.srid:
            return near
        return f"NOT {self._st}.ST_IsEmpty({selection.shape}) AND {near}"  # it may have any SRID


def range_query(
    source: Source, column: str, shape: str, srid: int, region: Region, space: Space
) -> str:
    """Return a condition on a spatial column, which is `shape` as a geometry in that SRID."""
    st = source.postgis
    envelopes = (
        f"{st}.ST_MakeEnvelope({', '.join(map(number, box))}, {srid})" for box in region.boxes
    )
    near = (f"{st}.ST_DWithin({shape}, {box}, {number(region.margin)})" for box in envelopes)
    condition = f"({' OR '.join(near)})"
    if not (source.geography and region.cap):
        return condition
    # A geography box has great circles for edges, so its index is asked for a disc.
    longitude, latitude = map(number, region.cap[:2])
    metres = number(geography_reach(region.cap[2], space))
    centre = f"{st}.ST_SetSRID({st}.ST_MakePoint({longitude}, {latitude}), {srid})"
    disc = f"{st}.ST_DWithin({column}, {centre}::{st}.geography, {metres}, false)"
    return f"{condition} AND {disc}" if region.boxes else disc


def _is_finite(value: str) -> str:
    return f"abs({value}) < 'Infinity'"  # PostgreSQL sorts NaN above infinity

"""Gather new rows, and the fitted rows that index probes find near them, in a scratch table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pgdense.compute.kernels import Floats, Ints
from pgdense.compute.pool import chunks
from pgdense.geometry.space import Space
from pgdense.postgres.packing import key_order, number, packed, packed_floats, unpack
from pgdense.postgres.reading.locator import geography_reach
from pgdense.postgres.reading.row_query import group_aliases, key_aliases, select_to_join
from pgdense.postgres.reading.selection import Selection
from pgdense.postgres.reading.source import Source, lookup_crs
from pgdense.postgres.results.stored import StoredResult

_EDGE_METRES = 500  # such an edge has the same course, to about a centimetre, on any usual map
_ROWS_READ_FOR_A_PROBE = 200  # in the time that one takes
_LEAST_SHARE = 200  # of the rows that all probes for the nearest may find, for each
_LONGEST_SEARCH = 20_000  # rows; for more, the planner may sort the table instead
_ROWS_PER_STATEMENT = 4_000_000
_EVERYWHERE = 1e30  # an index's boxes are float4
_TURNS = ", unnest('{0,-360,360}'::float8[]) AS turn"


class SureCores(NamedTuple):
    """Cores this near a new row are all one cluster. If they weigh enough, it needs no others."""

    eps: float
    limits: dict[str, float]  # by measure
    weight: int


class NearestRows(NamedTuple):
    """A new row needs only the fitted rows that are as near as the nearest of so much weight."""

    weight: float  # with 0, the nearest one
    is_by_distance: bool  # whether PostGIS's distance is the result's


class NearbyRows(NamedTuple):
    clusters: Ints  # of the fitted rows
    strengths: Floats
    columns: dict[str, Floats]  # of the fitted rows, but `key_hash` goes on to the new ones
    new_keys: Ints
    null_geometries: int  # among the new rows


class Gathered(NamedTuple):
    table: str  # keyed from 0 by id: the fitted rows and then the new ones, each in key order
    columns: Sequence[str]  # that it has of the labels

    def read(self, new: Selection, count: int) -> NearbyRows:
        """Read what it has besides a source's columns. It has `count` rows."""
        names = ["id", "key_hash", "cluster_id", "strength", *self.columns]
        aggregates = [
            packed_floats(*(f"{name}::float8" for name in names)),
            f"{packed('int8send(rank)')} FILTER (WHERE is_new)",
            "count(*) = count(rank)",
            "count(*) FILTER (WHERE is_new AND place IS NULL)",
        ]
        values, keys, nulls = np.empty((count, len(names))), [np.empty(0, np.int64)], 0
        for start, stop in chunks(count, _ROWS_PER_STATEMENT):
            rows = f"{self.table} WHERE id >= {start} AND id < {stop}"
            floats, ranks, has_keys, unplaced = new.session.aggregate(aggregates, rows)
            if not has_keys:
                new.refuse_key("is NULL in some rows")
            some = np.frombuffer(floats, ">f8").reshape(-1, len(names))
            values[some[:, 0].astype(np.int64)] = some
            keys.append(unpack(ranks, ">i8"))
            nulls += unplaced
        new_keys = np.sort(np.concatenate(keys))
        clusters, strengths, *others = values[: count - len(new_keys), 2:].T
        columns = dict(zip(self.columns, others, strict=True)) | {"key_hash": values[:, 1]}
        return NearbyRows(
            np.fmax(clusters, -1).astype(np.int64), strengths, columns, new_keys, nulls
        )


@dataclass(frozen=True)
class Probes:
    stored: StoredResult
    fitted: Source
    new: Selection
    space: Space
    can_probe: bool = True  # whether a distance is never less than that between the geometries

    def gather(
        self, length: float, shortcut: SureCores | NearestRows | None, columns: Sequence[str] = ()
    ) -> Gathered:
        """No row beyond `length` matters. The fitted rows come with these `columns` of labels."""
        eps = self.space.from_length(length)
        source, scratch = self.fitted, self.new.scratch
        keys = key_aliases(source)
        others = [*self.new.attributes, *{"weight"} & source.measures.keys()]
        if source.features:
            others.append("features")
        carried = ", ".join([*others, "place"])
        # A cast to a type with a length would cut a value down to another group's.
        casts = (f"::{column.type}" if column.modifier < 0 else "" for column in source.groups)
        groups = [f"group_{i}{cast} AS group_{i}" for i, cast in enumerate(casts)]
        moved = ", ".join([*groups, *others[len(groups) :], f"{self._new_place()} AS place"])
        is_nearest = isinstance(shortcut, NearestRows)
        own_hash, new_hash = (
            f'hashtextextended(ROW({each})::text COLLATE "C", 0)' if is_nearest else "0::int8"
            for each in (", ".join(keys), self.new.keys)
        )
        new = scratch.table(f"SELECT rank, {new_hash} AS key_hash, {moved} FROM {self.new.sql}")
        own = ", ".join(f"source.{key}" for key in keys)
        labels, numbers = self.stored.fitted_rows(columns), ", ".join(["strength", *columns])
        select = f"SELECT {own}, {carried}, cluster_id, {numbers} FROM"
        fitted = f"{select} {self.stored.joined_to(source, labels)}"
        if count := self._count_probes():
            if not isinstance(shortcut, NearestRows):
                fitted = self._near(fitted, new, eps, shortcut)
            elif rows := self._nearest(new, count, eps, shortcut):
                fitted = f"{select} {self.stored.looked_up(source, rows, labels)}"
        order = key_order(keys, source.key)
        table = scratch.table(
            "SELECT row_number() OVER (ORDER BY is_new, rank) - 1 AS id, * FROM ("
            f" SELECT false AS is_new, row_number() OVER (ORDER BY {order}) AS rank,"
            f" {own_hash} AS key_hash, cluster_id, {numbers},"
            f" {moved if source.features else carried} FROM ({fitted}) AS fitted UNION ALL"
            f" SELECT true, rank, key_hash, NULL, NULL, {'NULL, ' * len(columns)}{carried}"
            f" FROM {new}) AS combined"
        )
        return Gathered(table, columns)

    def _new_place(self) -> str:
        """Return a new row's shape in the result's type and SRID, or NULL if features are used."""
        st, place, srid = self.fitted.postgis, self.new.shape, self.stored.srid
        if self.fitted.features:
            return f"NULL::{st}.geometry"
        moved = f"{st}.ST_Transform({self._in_short_edges()}, {srid})" if srid else place
        empty = f"{st}.ST_SetSRID({place}, {srid})"  # which may have any SRID
        moved = f"CASE WHEN {st}.ST_IsEmpty({place}) THEN {empty} ELSE {moved} END"
        return f"({moved})::{self._type}"

    def _in_short_edges(self) -> str:
        """Segmentize long edges to keep their course, as only vertices are transformed."""
        new, st, shape = self.new, self.fitted.postgis, self.new.shape
        is_alike = (new.srid, new.source.geography) == (self.stored.srid, self.fitted.geography)
        # The other metrics depend on which vertices a shape has.
        is_by_edges = self.stored.record["parameters"].get("metric", "distance") == "distance"
        if is_alike or new.source.shape == "Point" or not is_by_edges:
            return shape
        if new.source.geography:
            return f"{st}.ST_Segmentize(place, {_EDGE_METRES})::{st}.geometry"
        if not (crs := lookup_crs(new.session, st, new.srid or 0)):
            return shape
        if not crs.geographic:
            return f"{st}.ST_Segmentize({shape}, {_EDGE_METRES / crs.unit_size})"
        step, half_turn = _EDGE_METRES / crs.geod.a / crs.unit_size, math.pi / crs.unit_size
        # A wider shape may step over the antimeridian, and must go on doing so.
        is_narrow = f"{st}.ST_XMax({shape}) - {st}.ST_XMin({shape}) <= {half_turn}"
        return f"CASE WHEN {is_narrow} THEN {st}.ST_Segmentize({shape}, {step}) ELSE {shape} END"

    def _count_probes(self) -> int:
        """Return 0 unless index probes are possible, and quicker than reading every fitted row."""
        session, source, space, st = self.new.session, self.fitted, self.space, self.fitted.postgis
        if source.features or not self.can_probe:
            return 0
        count, are_points = self._new_rows
        if self._in_degrees and not (space.ground.in_degrees and are_points):
            return 0
        if count * _ROWS_READ_FOR_A_PROBE > self.stored.record["counts"]["rows"]:
            return 0
        probe = f"SELECT FROM {self._rows} WHERE {st}.ST_DWithin(place, {self._origin}, 1e-9)"
        return max(count, 1) if session.uses_spatial_index(probe) else 0

    @cached_property
    def _new_rows(self) -> tuple[int, bool]:
        """This is their number, and whether both they and the fitted rows are all points."""
        is_point = f"bool_and({self.fitted.postgis}.ST_GeometryType(shape) = 'ST_Point')"
        count, are_points = self.new.count_with([is_point])
        return count, bool(are_points) and self.fitted.shape == "Point"

    @property
    def _rows(self) -> str:
        return f"({select_to_join(self.fitted)}) AS source"

    @property
    def _origin(self) -> str:
        st = self.fitted.postgis
        return f"{st}.ST_SetSRID({st}.ST_MakePoint(0, 0), {self.stored.srid})::{self._type}"

    @property
    def _type(self) -> str:
        return f"{self.fitted.postgis}.{'geography' if self.fitted.geography else 'geometry'}"

    @property
    def _in_degrees(self) -> bool:
        """Return whether the index measures on a plane while the result does not."""
        return self.space.on_spheroid and not self.fitted.geography

    def _near(self, fitted: str, new: str, eps: float, shortcut: SureCores | None) -> str:
        st, keys = self.fitted.postgis, key_aliases(self.fitted)
        reach = geography_reach(eps, self.space) if self.fitted.geography else eps
        around, near = "", f"{st}.ST_DWithin(place, new.place, {number(reach * 1.001)})"
        if self._in_degrees:
            around, near = _TURNS, f"{st}.ST_DWithin(place, {self._box(number(eps))}, 0)"
        probe = (
            "SELECT new.rank AS new_rank, near.* FROM {} AS new{},"
            " LATERAL (SELECT * FROM ({}) AS fitted WHERE {}) AS near"
        )
        found = probe.format(new, around, fitted, f"{near} OFFSET 0")
        if shortcut:
            close = probe.format(
                new, "", fitted, f"{self._is_sure_core(shortcut)} LIMIT {shortcut.weight}"
            )
            weight = "weight" if "weight" in self.fitted.measures else "1"
            left = (
                f"(SELECT * FROM {new} WHERE rank NOT IN (SELECT new_rank FROM pgdense_close"
                f" GROUP BY new_rank HAVING sum({weight}) >= {shortcut.weight}))"
            )
            rest = probe.format(left, around, fitted, f"{near} OFFSET 0")
            found = f"WITH pgdense_close AS MATERIALIZED ({close})"
            found += f" TABLE pgdense_close UNION ALL {rest}"
        return f"SELECT DISTINCT ON ({', '.join(keys)}) * FROM ({found}) AS found"

    def _is_sure_core(self, shortcut: SureCores) -> str:
        unit = self.space.ground.metres_per_degree[1] if self._in_degrees else 1
        eps = 0.999 * shortcut.eps / unit
        conditions = [
            f"{self.fitted.postgis}.ST_DWithin(place, new.place, {number(eps)})",
            "strength > 0",
        ]
        conditions += [
            f"abs({name} - new.{name}) <= {number(most)}" for name, most in shortcut.limits.items()
        ]
        return " AND ".join([*conditions, self._same_group("fitted")])

    def _same_group(self, side: str) -> str:
        conditions = ["true"]
        for name, column in zip(group_aliases(self.fitted), self.fitted.groups, strict=True):
            own, new = f"{side}.{name}", f"new.{name}"
            conditions.append(f"({own} {column.equals} {new} OR num_nulls({own}, {new}) = 2)")
        return " AND ".join(conditions)

    def _box(self, radius: str) -> str:
        """Return a box round all within a radius of a new row. In degrees it needs `_TURNS`."""
        st = self.fitted.postgis
        if self.fitted.geography:
            scale = number(1.001 * geography_reach(1, self.space))
            return f"{st}._ST_Expand(new.place, {scale} * {radius})"
        if not self._in_degrees:
            return f"{st}.ST_Expand(new.place, 1.001 * {radius})"
        up = f"({number(1.005 / self.space.ground.metres_per_degree[0])} * {radius})"
        # Degrees of longitude are shortest at the edge nearest a pole.
        widest = f"cosd(least(abs({st}.ST_Y(new.place)) + {up}, 90))"
        across = f"CASE WHEN {up} < 30 * {widest} THEN {up} / {widest} ELSE 720 END"
        return f"{st}.ST_Expand({st}.ST_Translate(new.place, turn, 0), {across}, {up})"

    def _nearest(self, new: str, count: int, eps: float, needed: NearestRows) -> str | None:
        """Return a query for the source's rows that are needed, unless it is quicker to read all.

        What a probe costs is known only once it is made, so they all stop at half the rows.
        """
        source, st, shape = self.fitted, self.fitted.postgis, self.new.shape
        budget = max(self.stored.record["counts"]["rows"] // 2, count * _LEAST_SHARE)
        radius = number(min(eps, _EVERYWHERE))
        # Among other groups' rows, one search may need several times its share.
        if search := self._search(needed, min(4 * budget // count, _LONGEST_SEARCH)):
            radius = f"least(({search}), {radius})"
        groups = "".join(f", {name}" for name in group_aliases(source))
        size = " + ".join(f"{st}.ST_{a}Max({shape}) - {st}.ST_{a}Min({shape})" for a in "XY")
        places = (  # a stack of new rows is one probe
            f"SELECT {st}.ST_GeomFromEWKB(ewkb)::{self._type} AS place{groups} FROM ("
            f" SELECT DISTINCT {st}.ST_AsEWKB({shape}) AS ewkb{groups} FROM {new}"
            f" WHERE {size} < 'Infinity') AS each OFFSET 0"
        )
        found = self.new.scratch.table(
            f"SELECT source.*, {self._same_group('source')} AS is_wanted"
            f" FROM (SELECT *, {radius} AS radius FROM ({places}) AS new OFFSET 0) AS new"
            f"{_TURNS if self._in_degrees else ''}, LATERAL (SELECT * FROM {self._rows}"
            f" WHERE place OPERATOR({st}.&&) {self._box('new.radius')} OFFSET 0) AS source"
            f" LIMIT {budget}"
        )
        if self.new.session.value(f"SELECT count(*) FROM {found}") == budget:
            return None
        keys = ", ".join(key_aliases(source))
        return f"SELECT DISTINCT ON ({keys}) * FROM {found} WHERE is_wanted"

    def _search(self, needed: NearestRows, most: int) -> str | None:
        """Return a query for a radius round a new row that holds enough, if the index can tell.

        Any rows of enough weight give one, so the index's order need only be roughly right. It is
        NULL if they are not among the first `most`.
        """
        source, space, st = self.fitted, self.space, self.fitted.postgis
        weight = "weight" if needed.weight and "weight" in source.measures else "1"
        # Between other geographies the index's order is rechecked, and that can fail.
        is_ordered = not source.geography or self._new_rows[1]
        if not (needed.is_by_distance and is_ordered) or (
            weight == "1" and needed.weight > most / 8
        ):
            return None
        operator = f"OPERATOR({st}.{'<->' if source.geography else '<#>'})"

        def first_rows(place: str) -> str:
            return f"SELECT * FROM {self._rows} ORDER BY place {operator} {place} LIMIT {most}"

        if "Order By:" not in self.new.session.plan(first_rows(self._origin)):
            return None
        alike = (
            f"SELECT * FROM ({first_rows('new.place')}) AS source"
            f" WHERE {self._same_group('source')} OFFSET 0"
        )
        distance = f"{st}.ST_Distance(source.place, new.place)"
        if space.on_spheroid:  # where the result's lengths are bent chords
            unit = space.ground.metres_per_degree[1] if self._in_degrees else 1
            distance = f"{number(1.01 * unit)} * {distance} + 0.001"
        return (
            f"SELECT radius FROM (SELECT max({distance}) OVER so_far AS radius,"
            f" sum({weight}) OVER so_far AS total"
            f" FROM {self.stored.looked_up(source, alike, self.stored.fitted_rows())}"
            " WINDOW so_far AS (ROWS UNBOUNDED PRECEDING)) AS sums"
            f" WHERE total >= {number(needed.weight)} LIMIT 1"
        )

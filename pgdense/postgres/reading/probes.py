"""Gather new rows, and the fitted rows that index probes find near them, in a scratch table."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pgdense.compute.kernels import Floats, Ints
from pgdense.geometry.space import Space
from pgdense.postgres.packing import key_order, number, packed, packed_floats, unpack
from pgdense.postgres.reading.locator import geography_reach
from pgdense.postgres.reading.row_query import key_aliases, select_to_join
from pgdense.postgres.reading.selection import Selection
from pgdense.postgres.reading.source import Source, lookup_crs
from pgdense.postgres.results.stored import StoredResult

_EDGE_METRES = 500  # such an edge has the same course, to about a centimetre, on any usual map
_ROWS_READ_FOR_A_PROBE = 200  # in the time that one takes


class SureCores(NamedTuple):
    """Cores this near a new row are all one cluster. If they weigh enough, it needs no others."""

    eps: float
    limits: dict[str, float]  # by measure
    weight: int


class NearbyRows(NamedTuple):
    table: str  # keyed from 0 by id: the fitted rows and then the new ones, each in key order
    clusters: Ints  # of the fitted rows
    strengths: Floats
    new_keys: Ints
    null_geometries: int  # among the new rows


@dataclass(frozen=True)
class Probes:
    stored: StoredResult
    fitted: Source
    new: Selection
    space: Space | None  # None if geometry does not bound the distance

    def gather(self, shortcut: SureCores | None) -> NearbyRows:
        session, source, scratch = self.new.session, self.fitted, self.new.scratch
        keys = key_aliases(source)
        others = [*self.new.attributes, *{"weight"} & source.measures.keys()]
        if source.features:
            others.append("features")
        carried = ", ".join([*others, "place"])
        # A cast to a type with a length would cut a value down to another group's.
        casts = (f"::{column.type}" if column.modifier < 0 else "" for column in source.groups)
        groups = [f"group_{i}{cast} AS group_{i}" for i, cast in enumerate(casts)]
        moved = ", ".join([*groups, *others[len(groups) :], f"{self._new_place()} AS place"])
        new = scratch.table(f"SELECT rank, {moved} FROM {self.new.sql}")
        own = ", ".join(f"source.{key}" for key in keys)
        joined = self.stored.joined_to(source, self.stored.fitted_rows())
        fitted = f"SELECT {own}, {carried}, cluster_id, strength FROM {joined}"
        if self._can_probe(new):
            fitted = self._near(fitted, new, keys, shortcut)
        table = scratch.table(
            "SELECT row_number() OVER (ORDER BY is_new, rank) - 1 AS id, * FROM ("
            f" SELECT false AS is_new, row_number() OVER (ORDER BY {key_order(keys, source.key)})"
            f" AS rank, cluster_id, strength, {moved if source.features else carried}"
            f" FROM ({fitted}) AS fitted"
            f" UNION ALL SELECT true, rank, NULL, NULL, {carried} FROM {new}) AS combined"
        )
        aggregates = [
            f"{packed('int8send(coalesce(cluster_id, -1))')} FILTER (WHERE NOT is_new)",
            f"{packed_floats('strength')} FILTER (WHERE NOT is_new)",
            f"{packed('int8send(rank)')} FILTER (WHERE is_new)",
            "count(*) = count(rank)",
            "count(*) FILTER (WHERE is_new AND place IS NULL)",
        ]
        in_order = f"(SELECT * FROM {table} ORDER BY id OFFSET 0) AS combined"
        clusters, strengths, new_keys, has_keys, nulls = session.aggregate(aggregates, in_order)
        if not has_keys:
            self.new.refuse_key("is NULL in some rows")
        clusters = np.maximum(unpack(clusters, ">i8"), -1)
        return NearbyRows(table, clusters, unpack(strengths, ">f8"), unpack(new_keys, ">i8"), nulls)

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

    def _can_probe(self, new: str) -> bool:
        """Return whether index probes are possible, and quicker than reading every fitted row."""
        session, source, space, st = self.new.session, self.fitted, self.space, self.fitted.postgis
        if space is None:
            return False
        is_point = f"{st}.ST_GeometryType({self.new.shape}) = 'ST_Point'"
        count, are_points = session.aggregate(["count(*)", f"bool_and({is_point})"], new)
        if self._in_degrees and not (
            space.ground.in_degrees and are_points and source.shape == "Point"
        ):
            return False
        if count * _ROWS_READ_FOR_A_PROBE > self.stored.record["counts"]["rows"]:
            return False
        origin = f"{st}.ST_SetSRID({st}.ST_MakePoint(0, 0), {self.stored.srid})"
        rows = f"({select_to_join(source)}) AS source"
        return session.uses_spatial_index(
            f"SELECT FROM {rows} WHERE {st}.ST_DWithin(place, {origin}::{self._type}, 1e-9)"
        )

    @property
    def _type(self) -> str:
        return f"{self.fitted.postgis}.{'geography' if self.fitted.geography else 'geometry'}"

    @property
    def _in_degrees(self) -> bool:
        """Return whether the index measures on a plane while the result does not."""
        return bool(self.space and self.space.on_spheroid and not self.fitted.geography)

    def _near(self, fitted: str, new: str, keys: list[str], shortcut: SureCores | None) -> str:
        assert self.space is not None
        st, eps = self.fitted.postgis, self.space.eps
        reach = geography_reach(eps, self.space) if self.fitted.geography else eps
        around, near = "", f"{st}.ST_DWithin(place, new.place, {number(reach * 1.001)})"
        if self._in_degrees:
            up = number(1.005 * eps / self.space.ground.metres_per_degree[0])
            # Degrees of longitude are shortest at the edge nearest a pole.
            widest = f"cosd(least(abs({st}.ST_Y(new.place)) + {up}, 90))"
            across = f"CASE WHEN {up} < 30 * {widest} THEN {up} / {widest} ELSE 720 END"
            around = ", unnest('{0,-360,360}'::float8[]) AS turn"
            box = f"{st}.ST_Expand({st}.ST_Translate(new.place, turn, 0), {across}, {up})"
            near = f"{st}.ST_DWithin(place, {box}, 0)"
        probe = (
            "SELECT new.rank AS new_rank, near.* FROM {} AS new{},"
            " LATERAL (SELECT * FROM ({}) AS fitted WHERE {}) AS near"
        )
        found = probe.format(new, around, fitted, f"{near} OFFSET 0")
        # ST_DWithin leaves out one of the three geocentric axes, so it finds no sure neighbours.
        if shortcut and not (self.space.crs and self.space.crs.geocentric):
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
        assert self.space is not None
        unit = self.space.ground.metres_per_degree[1] if self._in_degrees else 1
        eps = 0.999 * shortcut.eps / unit
        conditions = [
            f"{self.fitted.postgis}.ST_DWithin(place, new.place, {number(eps)})",
            "strength > 0",
        ]
        conditions += [
            f"abs({name} - new.{name}) <= {number(most)}" for name, most in shortcut.limits.items()
        ]
        for index, column in enumerate(self.fitted.groups):
            own, new = f"group_{index}", f"new.group_{index}"
            conditions.append(f"({own} {column.equals} {new} OR num_nulls({own}, {new}) = 2)")
        return " AND ".join(conditions)

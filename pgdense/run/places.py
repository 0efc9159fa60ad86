"""Gather the footprints of some stored clusters and of some new ones, and compare them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyproj
import shapely

from pgdense.compute.kernels import Floats, Ints
from pgdense.compute.pool import chunks
from pgdense.compute.ragged import pick, starts_of
from pgdense.geometry.crs import Crs
from pgdense.geometry.footprints import Footprints, at_same_place, measure
from pgdense.geometry.outlines.hulls import batches
from pgdense.geometry.outlines.summary import Wkb
from pgdense.geometry.space import Space
from pgdense.postgres.reading.source import lookup_crs
from pgdense.postgres.results.layout import Layout
from pgdense.postgres.results.stored import StoredResult
from pgdense.postgres.results.stored_places import StoredPlaces
from pgdense.run.summaries import Tables
from pgdense.run.task import Task

# An outline may have a vertex for each row, and a cluster takes as much as so many vertices.
_ROWS_PER_READ = 1_000_000
_ROWS_PER_CLUSTER = 32
_PARSED_AT_ONCE = 4096
_BYTES_PER_FOOTPRINT = 180  # with its share of the search, and without its outline


class _Batch(NamedTuple):
    positions: Ints  # among the clusters that were asked for
    centres: Any  # as WKB
    outlines: Any
    times: Floats
    groups: Ints


class Comparison:
    def __init__(self, earlier: StoredResult, task: Task, layout: Layout, space: Space) -> None:
        self._earlier, self._task, self._space = earlier, task, space
        self._stored = StoredPlaces(earlier, task.selection, layout)
        self._axes = 3 if task.heights and self._stored.has_heights else 2
        self._clusters = self._gathered = self._outline_bytes = 0

    def pairs(
        self, tables: Tables, ids: Ints, old_sizes: Ints, numbers: Ints, sizes: Ints
    ) -> tuple[Ints, Ints]:
        """Return the positions, among the sorted ids and numbers, of those at the same place."""
        task, stored, reprojection = self._task, self._stored, None
        if (srid := self._earlier.srid) != task.selection.srid:
            selection, crs = task.selection, task.crs()
            before = lookup_crs(selection.session, selection.source.postgis, srid)
            reprojection = _transformer(before, crs) if before and crs else None
        if not (stored.has_centres and (reprojection or srid == task.selection.srid)):
            return ids[:0], numbers[:0]

        self._clusters = len(ids) + len(numbers)
        codes: dict[object, int] = defaultdict(count().__next__)
        new = self._gather(self._new(tables, numbers, codes), sizes)
        groups = stored.ask_groups(ids, list(codes))
        old = self._gather(self._old(ids, old_sizes), old_sizes, reprojection)
        old_groups, new_groups = np.split(groups(), [len(ids)])
        old, new = old._replace(groups=old_groups), new._replace(groups=new_groups[new.groups])
        request = task.request
        time_eps = max((getattr(request.operation, name) for name in request.durations), default=0)
        if time_eps == math.inf:
            old, new, time_eps = *(f._replace(times=f.times[:, :0]) for f in (old, new)), 0
        return at_same_place(old, new, self._space.eps, time_eps, task.pool)

    def _old(self, ids: Ints, sizes: Ints) -> Iterator[_Batch]:
        at_once = min(max(self._task.budget // 200, 100_000), _ROWS_PER_READ)
        for first, stop in batches(sizes + _ROWS_PER_CLUSTER, at_once):
            *shapes, times = self._stored.read(ids[first:stop])
            centres, outlines = (_apart(Wkb(*each)) for each in shapes)
            positions = np.arange(first, stop)
            yield _Batch(positions, centres, outlines, times, np.zeros_like(positions))

    def _new(self, tables: Tables, numbers: Ints, codes: dict[object, int]) -> Iterator[_Batch]:
        for summary in tables.clusters:
            positions: Any = numbers[:-1].searchsorted(summary["cluster_id"])
            if not (wanted := numbers[positions] == summary["cluster_id"]).any():
                continue
            times = [summary["aggregates"][each.declared.aggregate] for each in self._stored.times]
            batch = _Batch(
                positions,
                _apart(summary["centre"]),
                _apart(summary["outline"]),
                np.reshape(times, (len(times), len(positions))).T,
                np.fromiter(map(codes.__getitem__, summary["group"]), np.int64),
            )
            yield pick(batch, wanted)

    def _gather(
        self, given: Iterable[_Batch], sizes: Ints, reprojection: pyproj.Transformer | None = None
    ) -> Footprints:
        pool, total = self._task.pool, len(sizes)
        found = Footprints(
            np.empty((total, 3 if self._space.on_spheroid else self._axes)),
            np.empty(total),
            np.empty(total, object),
            np.empty((total, len(self._stored.times))),
            sizes,
            np.empty(total, np.int64),
        )
        for whole in given:
            self._check_room(whole)
            for start, stop in chunks(len(whole.positions), _PARSED_AT_ONCE):
                at, centres, outlines, times, groups = pick(whole, slice(start, stop))
                points, shapes = shapely.from_wkb(centres), shapely.from_wkb(outlines)
                if reprojection:
                    points, shapes = (_moved(each, reprojection) for each in (points, shapes))
                    outlines = shapely.to_wkb(shapes)
                found.centres[at], found.radii[at] = pool.run(
                    measure, points, shapes, self._axes, self._space, pool
                )
                found.outlines[at], found.times[at], found.groups[at] = outlines, times, groups
                pool.progress.repeat()
        return found

    def _check_room(self, batch: _Batch) -> None:
        """The run's own labels and summaries may hold the other half of the budget."""
        self._gathered += len(batch.positions)
        self._outline_bytes += sum(map(len, filter(None, batch.outlines)))
        budget, fixed = self._task.pool.budget, _BYTES_PER_FOOTPRINT * self._clusters
        if not budget.allows(2 * (fixed + self._outline_bytes)):
            expected = fixed + self._outline_bytes * self._clusters / self._gathered
            cause = f"{self._clusters:,} old and new clusters must be matched by their places"
            raise budget.refusal(cause, 2 * expected, "raise min_points", spare=0.25)


def _apart(shapes: Wkb) -> Any:
    """Return an array with the WKB of each geometry, or None."""
    data, spans = bytes(shapes.data), pairwise(starts_of(shapes.lengths).tolist())
    return np.array([data[start:stop] or None for start, stop in spans], object)


def _transformer(before: Crs, now: Crs) -> pyproj.Transformer | None:
    try:
        return pyproj.Transformer.from_crs(before.definition, now.definition, always_xy=True)
    except pyproj.exceptions.ProjError:  # one is not of this planet, say
        return None


def _moved(shapes: Any, transformer: pyproj.Transformer) -> Any:
    """Return the geometries in another system, and None for those that are off its map."""
    places, owners = shapely.get_coordinates(shapes, return_index=True)
    # pyproj would take arrays of one value for scalars, with a warning from numpy.
    places = np.column_stack(transformer.transform(*places.T.tolist()))
    is_off = ~np.isfinite(places).all(axis=1)
    heights = shapely.get_coordinates(shapes, include_z=True)[:, 2:]
    moved = shapely.set_coordinates(shapes, np.hstack([np.nan_to_num(places), heights]))
    moved[owners[is_off]] = None
    return moved

"""Grow the clusters that have a member in some place, by range queries on the spatial index.

The rows in a window are clustered as if there were no others. A row's label depends only on the
rows in its halo, so once the window holds the halo of every row reached, those clusters are whole.
"""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from pgdense.compute.kernels import Flags, Floats
from pgdense.compute.pool import Pool
from pgdense.errors import ParameterError
from pgdense.geometry import windows
from pgdense.geometry.regions import Box, with_reach
from pgdense.geometry.space import Space
from pgdense.postgres.reading.place import TURNS, Place
from pgdense.postgres.reading.selection import Selection
from pgdense.postgres.reading.source import Source
from pgdense.postgres.reading.spatial_index import SpatialIndex, find_srid
from pgdense.run.merge import IdMap, number_clusters
from pgdense.run.planning import make_room_for_keys
from pgdense.run.results import BlockResult, Scan
from pgdense.run.scan import scan_source
from pgdense.run.task import Task

_FIRST_MARGIN = 10  # times eps
# Clusters that are still open beyond this share of the table are finished as in a full run.
_LARGE_SHARE = 0.15
_FEW_ROWS = 20_000

_NO_INDEX = "No spatial index serves around, so all the rows were read."
_WIDE_SHAPES = "Some shapes may span half the world, so around had to read all the rows."


class Expansion:
    """`task` is of the source with no rows, so that nothing has been copied yet."""

    def __init__(self, task: Task, source: Source) -> None:
        request = task.request
        if request.features or task.needs_all_rows:
            cause = "features" if request.features else request.declaration.whole_if
            raise ParameterError(
                f"around cannot be used with {cause}: a label then depends on distant rows",
                "Leave it out, or choose the rows with filter.",
            )
        self._task, self._source, self._session = task, source, task.selection.session
        self._queries = self._rows = 0

    def scan(self) -> tuple[Task, Scan]:
        task = self._task
        assert task.request.around is not None
        with task.progress.step("plan"):
            srid = task.selection.srid = find_srid(self._session, self._source)
            if srid is None:  # no row has a place
                return task, scan_source(task)
            place = Place(self._session, self._source, srid, task.request.around)
            index, crs, extent = SpatialIndex(self._session, self._source, srid), task.crs(), None
            # A full run would choose between the plane and the spheroid by all its rows.
            if crs and not (crs.geocentric or (crs.in_degrees and task.space(None).on_spheroid)):
                extent = index.extent()
            space = task.space(extent)
            self._task, marked = replace(task, extent=extent), place.marking(space)
            obstacle = self._obstacle(index, space, extent)
        grown = None
        if place.box and not obstacle:
            grown = self._grow(index, _first_window(place.box, space, extent), marked, space)
        task, scan = grown or self._scan(self._task, marked)
        counts = {"range_queries": self._queries, "rows_read": self._rows}
        return task, scan._replace(counts=counts, hints=[obstacle] if obstacle else [])

    def _obstacle(self, index: SpatialIndex, space: Space, extent: Floats | None) -> str | None:
        source = self._source
        if not index.exists(space):
            return _NO_INDEX
        if not space.on_spheroid or source.geography or source.shape == "Point":
            return None
        if extent is None:
            return _WIDE_SHAPES if index.has_wide_shapes() else None
        whole = windows.envelope(windows.in_degrees(extent.reshape(1, 4), space))
        return None if windows.is_local(whole, space) else _WIDE_SHAPES

    def _grow(
        self, index: SpatialIndex, window: Box | None, source: Source, space: Space
    ) -> tuple[Task, Scan] | None:
        """Return the scan of a window that holds the clusters whole, unless it is too large."""
        local = replace(self._task, request=self._task.request.changed(scheduler=None))
        while window and windows.is_local(window, space):
            if not (region := windows.region_of(window, space)):
                break
            resources = local.resources.enter_context(ExitStack())
            self._queries += 1
            task, scan = self._scan(
                replace(local, resources=resources), index.within(source, region, space)
            )
            with task.progress.step("cluster"):
                needed = _needed(task, scan, (window.west + window.east) / 2)
            if not (window := needed and windows.widened(window, needed)):
                return task, scan
            resources.close()
            if self._rows > _FEW_ROWS and self._rows > _LARGE_SHARE * self._estimated_rows():
                break
        return None

    def _scan(self, task: Task, source: Source) -> tuple[Task, Scan]:
        empty = self._task.selection
        empty.scratch.drop_all()
        with task.progress.step("read"):
            task = replace(task, selection=Selection(self._session, source, empty.scratch))
        task.selection.srid = empty.srid
        make_room_for_keys(task)
        scan = scan_source(task)._replace(is_around=True)
        self._rows += sum(scan.map_all(_length))
        return task, scan

    def _estimated_rows(self) -> int:
        source = self._source
        return self._session.estimate_count(f"{source.relation.sql} WHERE {source.condition}")


def _first_window(box: Box, space: Space, extent: Floats | None) -> Box:
    boxes, margin = np.array([box]), _FIRST_MARGIN * space.eps
    if space.on_spheroid:
        boxes = windows.in_degrees(boxes, space)
    elif space.crs and space.crs.in_degrees and extent is not None:
        # The rows may write a longitude another way than the place does.
        copies = boxes + np.outer(TURNS, [1, 0, 1, 0])
        meets = windows.meet(copies, with_reach(Box(*extent.ravel()), margin, space))
        boxes = copies[meets] if meets.any() else boxes
    return with_reach(windows.envelope(boxes), margin, space)


def _length(block: BlockResult, pool: Pool) -> int:
    return len(block.rows)


def _needed(task: Task, scan: Scan, middle: float) -> Box | None:
    """Return a box round the halos of the rows that have been reached, if there are any."""
    space, id_maps = scan.space, number_clusters(scan, None).id_maps
    calls = {number: (id_map, space, middle) for number, id_map in enumerate(id_maps)}
    found, needed = list(scan.results.map(_of_those_reached, calls)), None
    # Each step from neighbour to neighbour may also cross a shape.
    for _ in range(int(task.request.halo)):
        if needed:
            found = list(scan.map_all(_of_those_in, needed, space, middle))
        if not len(extents := np.vstack(found)):
            return None
        lowest = extents[:, 4].min() if task.heights else None
        needed = with_reach(windows.envelope(extents[:, :4]), space.eps, space, lowest)
    return needed


def _of_those_reached(
    block: BlockResult, pool: Pool, id_map: IdMap, space: Space, middle: float
) -> Floats:
    boxes = windows.boxes_of(block.rows.places, block.shapes, space, middle)
    return _extent(block, boxes, id_map.reaches(block))


def _of_those_in(block: BlockResult, pool: Pool, box: Box, space: Space, middle: float) -> Floats:
    boxes = windows.boxes_of(block.rows.places, block.shapes, space, middle)
    return _extent(block, boxes, windows.meet(boxes, box))


def _extent(block: BlockResult, boxes: Floats, chosen: Flags) -> Floats:
    """Return one row, or none, of the chosen rows' box and their lowest height."""
    if not (chosen := chosen & block.rows.valid).any():
        return np.empty((0, 5))
    return np.array([[*windows.envelope(boxes[chosen]), block.rows.places[chosen, -1].min()]])

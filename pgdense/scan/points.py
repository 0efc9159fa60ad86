"""Scans points, in one block or in many."""

import math

import numpy as np

from pgdense.algorithms.labels import Components
from pgdense.algorithms.methods import bytes_per_row, halo_in_eps
from pgdense.algorithms.seams import Seams
from pgdense.blocks import Region, plan_regions
from pgdense.clustering import find_components
from pgdense.db.points import PointReader, Survey
from pgdense.errors import SourceError
from pgdense.rows import Rows
from pgdense.scan.task import Scan, Task
from pgdense.space import Space

_MOST_ROWS = 12_000_000  # keeps what one statement returns far below PostgreSQL's 1 GB
_SAMPLE_PER_BLOCK = 500


def scan_points(task: Task) -> Scan:
    reader, capacity = PointReader(task.selection, task.heights), _capacity(task)
    with task.progress.step("read"):
        may_fit = task.selection.estimate_count() <= 2 * capacity
        batch = reader.read_all(capacity) if may_fit else None
        if batch is None and task.needs_all_rows:
            task.check_memory()
            batch = reader.read_all(None)
    if batch is None:
        return _scan_in_blocks(task, reader)
    with task.progress.step("cluster"):
        space = task.space(batch.rows.extent)
        found = _cluster(task, batch.rows, space)
    return Scan(batch.rows, found, space, 1, batch.null_geometries)


def _capacity(task: Task) -> int:
    return min(task.budget // bytes_per_row(task.method), _MOST_ROWS)


def _cluster(task: Task, rows: Rows, space: Space) -> Components:
    usable = rows.where(rows.usable)
    groups = task.selection.groups.merged(usable.groups)
    return find_components(task.method, usable, groups, space, task.pool)


def _scan_in_blocks(task: Task, reader: PointReader) -> Scan:
    step, seams, parts = task.progress.step, Seams(), []
    with step("plan"):
        survey, space, regions = _plan(task, reader)
    for number, region in enumerate(regions, 1):
        detail = f"block {number} of {len(regions)}"
        with step("read", detail):
            rows, owned, _ = reader.read_region(region)
        with step("cluster", detail):
            seams.add(rows.keys[rows.usable], owned[rows.usable], _cluster(task, rows, space))
            parts.append(rows.where(owned & rows.placed))
    null_geometries = 0
    if survey.placed < survey.rows or not regions:
        with step("read"):
            rows, _, null_geometries = reader.read_unplaced()
            parts.append(rows)
    with step("cluster"):
        rows = Rows.concatenate(parts)
        parts.clear()
        if len(rows) != survey.rows:
            raise SourceError(
                f"range queries found {len(rows):,} rows of the {survey.rows:,} in the source",
                "Its spatial index may be damaged: REINDEX it.",
                "XX002",
            )
        rows = rows.take(np.argsort(rows.keys))
        task.selection.check_unique(rows)
        found = seams.join() if regions else _cluster(task, rows, space)
    return Scan(rows, found, space, max(len(regions), 1), null_geometries)


def _plan(task: Task, reader: PointReader) -> tuple[Survey, Space, list[Region]]:
    selection, capacity = task.selection, _capacity(task)
    if not (selection.is_repeatable() and reader.has_usable_index()):
        selection.stage()
    survey = reader.survey()
    space = task.space(survey.extent)
    if survey.extent is None:
        return survey, space, []
    if space.on_spheroid and not space.ground.in_degrees:
        reader.locate_in_degrees()
        survey = reader.survey()
    if selection.staged:
        reader.build_index()
    assert survey.extent is not None
    blocks = math.ceil(survey.placed / capacity)
    sample = reader.sample(max(_SAMPLE_PER_BLOCK * blocks, 20_000) / survey.placed)
    reach = halo_in_eps(task.method) * space.eps
    return survey, space, plan_regions(sample, survey.placed, survey.extent, capacity, space, reach)

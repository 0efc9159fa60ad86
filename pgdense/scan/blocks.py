"""Scans a source block by block: plans the regions, then reads one while it clusters the last."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pgdense.algorithms.methods import bytes_per_row, halo_in_eps
from pgdense.algorithms.seams import cut_off_halo
from pgdense.compute.store import Shelf, Store
from pgdense.engine.points import find_components
from pgdense.geometry.regions import Region, placeless_regions, plan_regions, reaching_into
from pgdense.geometry.shapes import take_shapes
from pgdense.geometry.space import Space
from pgdense.postgres.reading.locator import Locator, Survey
from pgdense.postgres.reading.objects import COPIES, MOST_BYTES, ObjectReader
from pgdense.postgres.reading.points import PointReader
from pgdense.scan.parts import LocalParts, Part, Parts, Scan
from pgdense.scan.shapes import cluster_shapes
from pgdense.scan.task import Task

MOST_POINTS = 12_000_000  # keeps what one statement returns far below PostgreSQL's 1 GB
_SAMPLE_PER_BLOCK = 2000
_BYTES_FOR_A_THIRD_AXIS = 60


@dataclass(frozen=True)
class Blocks:
    """All that any connection needs, besides its task, to read and cluster one of them."""

    of_points: bool
    space: Space

    def locator(self, task: Task) -> Locator:
        points = PointReader(task.selection, task.heights) if self.of_points else None
        return Locator(task.selection, points, self.space)

    def read(self, task: Task, region: Region) -> Callable[[], Part]:
        """Gives the work that is left, which needs the database only for a SQL predicate."""
        selection, subset = task.selection, self.locator(task).rows_of(region)
        selection.groups = selection.groups.afresh()
        if self.of_points:
            points = PointReader(selection, task.heights).read(subset)
            assert points is not None
            (rows, owned, null_geometries), shapes = points, None
        else:
            rows, shapes, _, null_geometries, owned = ObjectReader(selection).read(subset)
        groups, group_values = selection.groups.merged(rows.groups), selection.groups.group_values()

        def cluster() -> Part:
            if shapes is None:
                codes = None if groups is None else groups[rows.valid]
                placed = rows
                found = find_components(
                    task.method, rows.where(rows.valid), codes, self.space, task.pool
                )
            else:
                placed, found = cluster_shapes(
                    task, rows, shapes, groups, self.space, Store(), False
                )
            found, halo = cut_off_halo(found, placed.keys[placed.valid], owned[placed.valid])
            if "weight" not in selection.source.measures:  # a pile has lent its rows weights
                placed = replace(placed, weights=None)
            own_shapes = shapes and take_shapes(shapes, np.flatnonzero(owned))
            return Part(
                placed.where(owned), found, null_geometries, group_values, own_shapes, None, halo
            )

        return cluster


@dataclass(frozen=True)
class Plan:
    blocks: Blocks
    rows: int
    key_sum: int
    regions: list[Region]
    peak: int  # bytes, of the fullest block
    has_index: bool

    @property
    def count(self) -> int:
        return max(sum(bool(region.boxes) for region in self.regions), 1)


def plan_blocks(task: Task, of_points: bool, count: int, workers: int) -> Plan:
    selection, each = task.selection, bytes_per_row(task.method)
    if not selection.is_repeatable():
        selection.stage()
    # Sizes are in rows for points, and in stored bytes for other shapes.
    unit, most = (each, MOST_POINTS) if of_points else (COPIES, MOST_BYTES)
    sampled = np.clip(_SAMPLE_PER_BLOCK * count * each / task.budget, 20_000, 1_000_000)
    blocks = Blocks(of_points, Space(None, False, 0.0, ""))
    survey = blocks.locator(task).survey(sampled / max(count, 1))
    blocks = Blocks(of_points, space := task.space(survey.extent))
    regions: list[Region] = []
    peak, placeless = 0.0, survey.rows - survey.placed
    if survey.extent is not None:
        if space.on_spheroid and not space.ground.in_degrees:
            survey = blocks.locator(task).survey(sampled / count)
        if of_points and (space.on_spheroid or task.heights):
            unit += _BYTES_FOR_A_THIRD_AXIS
        capacity = min(task.budget / unit, most, 1.3 * survey.sample.sizes.sum() / workers + 1)
        assert survey.extent is not None
        reach = _reach(task, survey, space)
        regions = plan_regions(survey.sample, survey.extent, capacity, space, reach, of_points)
        peak = unit * max(region.load for region in regions)
    has_index = bool(regions) and not selection.staged and blocks.locator(task).has_usable_index()
    if placeless or not regions:
        regions += placeless_regions(placeless, min(task.budget / each, MOST_POINTS))
        peak = max(peak, each * regions[-1].load)
    return Plan(blocks, survey.rows, survey.key_sum, regions, math.ceil(peak), has_index)


def _reach(task: Task, survey: Survey, space: Space) -> float:
    """Each step from neighbour to neighbour may also cross a shape."""
    across = survey.widest
    if space.on_spheroid:  # edges may bulge, and a range query sees only straight ones
        across *= 3 * space.ground.metres_per_degree[1]
    return halo_in_eps(task.method) * (space.eps + across)


def scan_in_blocks(task: Task, plan: Plan) -> Scan:
    step, parts = task.progress.step, Shelf[Part](task.temporary_file())
    if not plan.has_index and plan.count > 1:
        with step("plan"):
            task.selection.stage()
            plan.blocks.locator(task).build_index()
    task.resources.enter_context(task.selection.session.roomy_bitmaps())
    # Statements stay on this thread, where Ctrl-C can cancel them and nothing follows a rollback.
    overlaps = not isinstance(task.arguments.get("predicate"), str)
    running = task.pool.start(lambda: None)
    for number, region in enumerate(plan.regions, 1):
        detail = f"block {number} of {len(plan.regions)}"
        with step("read", detail):
            cluster = plan.blocks.read(task, region)
        with step("cluster", detail):
            task.pool.result(running)
            if overlaps:
                running = task.pool.start(lambda work: parts.append(work()), cluster)
            else:
                parts.append(cluster())
        del cluster
    with step("cluster"):
        task.pool.result(running)
    return scan_of(LocalParts(parts, task.pool), plan)


def scan_of(parts: Parts, plan: Plan) -> Scan:
    return Scan(
        parts,
        plan.blocks.space,
        plan.count,
        reaching_into(plan.regions),
        expected=(plan.rows, plan.key_sum % 2**64),
    )

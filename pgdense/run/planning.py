"""Decide how a source is read within the budget: whole, in blocks, or not at all."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pgdense.errors import DistributionError
from pgdense.geometry.regions import Region, placeless_regions, plan_regions
from pgdense.geometry.space import Space
from pgdense.postgres.reading.locator import Locator, Survey
from pgdense.postgres.reading.objects import COPIES, MOST_BYTES, ObjectReader
from pgdense.postgres.reading.points import PointReader
from pgdense.run.room import bytes_per_point, outline_bytes
from pgdense.run.task import Task

MOST_POINTS = 12_000_000  # keeps what one statement returns far below PostgreSQL's 1 GB
_SAMPLE_PER_BLOCK = 2000
_BYTES_FOR_A_THIRD_AXIS = 60
_BYTES_PER_LABEL = 100  # at most, with the columns of OPTICS
_COPIES_OF_A_KEY = 4  # while it is read and sorted
_BYTES_PER_OBJECT = 500  # besides its coordinates
# A block may outgrow MOST_BYTES by this much, as that is half of what PostgreSQL can return.
_LEEWAY = 1.6


@dataclass(frozen=True)
class Plan:
    of_points: bool
    space: Space
    rows: int
    key_sum: int
    regions: list[Region]
    peak: int  # bytes, of the fullest block
    has_index: bool

    @property
    def count(self) -> int:
        return max(sum(bool(region.boxes) for region in self.regions), 1)


class Forecast(NamedTuple):
    rows: int
    peak: int  # bytes
    plan: Plan | None = None  # for blocks
    range_bytes: int | None = None  # for objects that go to temporary files
    blocks: int = 1


def key_bytes(task: Task) -> int:
    """Return what a row takes besides, if its key is ranked in memory."""
    return _COPIES_OF_A_KEY * task.selection.key_width


def make_room_for_keys(task: Task) -> None:
    """Leave the keys in the database, unless the stored rows can be read at once with theirs."""
    rows, width = task.stored_rows, task.selection.key_width
    in_one_statement = rows * (width + _BYTES_PER_LABEL) <= MOST_BYTES
    if width and not (
        in_one_statement and rows * (task.bytes_per_row + key_bytes(task)) <= task.budget
    ):
        task.selection.rank_in_database()


def points_in_one_block(task: Task, excess: float, more_bytes: int = 0) -> int:
    in_one_statement = min(PointReader(task.selection, task.heights).most_rows, MOST_POINTS)
    return min(int(task.budget / (bytes_per_point(task, excess) + more_bytes)), in_one_statement)


def forecast(task: Task, of_points: bool, workers: int = 1, excess: float = 1.0) -> Forecast:
    """`excess` is how many times its declared bytes a row has proved to take."""
    selection, scheduler, budget = task.selection, task.request.scheduler, task.pool.budget
    declared, range_bytes = task.bytes_per_row, min(task.budget // COPIES, MOST_BYTES)
    if of_points:
        reader, each = PointReader(selection, task.heights), bytes_per_point(task, excess)
        rows, readable = reader.count(), reader.most_rows * declared
        peak = held = int(rows * each)
        capacity = points_in_one_block(task, excess)
        fits, excess, room = rows <= capacity, each / declared, max(capacity, 1) * declared
    else:
        rows, stored = ObjectReader(selection).measure()
        held = int(rows * (max(excess * declared, _BYTES_PER_OBJECT) + outline_bytes(task)))
        peak, room = max(COPIES * stored, held), int(task.budget / excess)
        readable = COPIES * MOST_BYTES
        fits = stored <= range_bytes and budget.allows(held)
    if task.needs_all_rows and held > task.budget:
        raise budget.refusal(f"this method needs all {rows:,} rows in memory at once", held)
    if (fits and not scheduler) or (of_points and task.needs_all_rows):
        return Forecast(rows, peak)
    if not task.needs_all_rows and not selection.source.features:
        plan = _plan_blocks(task, room, of_points, rows, max(workers, 1))
        peak, is_readable = int(excess * plan.peak), plan.peak <= _LEEWAY * readable
        if is_readable and (budget.allows(peak) if of_points or scheduler else peak <= task.budget):
            return Forecast(rows, peak, plan, blocks=plan.count)
        cause = "a block must hold all the rows within twice eps of it"
        if scheduler and not is_readable:
            raise DistributionError(
                f"a scheduler cannot be used: {cause}, and one statement cannot return so many",
                "Leave it out, or use a smaller eps.",
            )
        if scheduler or (of_points and is_readable):
            raise budget.refusal(cause, peak, "use a smaller eps", spare=0.25)
        if of_points:
            budget.require("at this eps the rows are read all at once", held, "use a smaller eps")
            return Forecast(rows, held)
    budget.require(f"these {rows:,} objects cannot be cut into regions", held)
    return Forecast(
        rows, max(held, range_bytes * COPIES), None, range_bytes, -(-stored // range_bytes)
    )


def locator_for(task: Task, of_points: bool, space: Space) -> Locator:
    points = PointReader(task.selection, task.heights) if of_points else None
    return Locator(task.selection, points, space)


def _plan_blocks(task: Task, room: int, of_points: bool, count: int, workers: int) -> Plan:
    selection, each = task.selection, task.bytes_per_row
    if not selection.is_repeatable():
        selection.stage()
    # Sizes are in rows for points, and in stored bytes for other shapes.
    unit, most = (each, MOST_POINTS) if of_points else (COPIES, MOST_BYTES)
    sampled = np.clip(_SAMPLE_PER_BLOCK * count * each / room, 20_000, 1_000_000)
    survey = locator_for(task, of_points, Space(None, False, 0.0, "")).survey(
        sampled / max(count, 1)
    )
    space = task.space(survey.extent)
    locator = locator_for(task, of_points, space)
    regions: list[Region] = []
    peak, placeless = 0.0, survey.rows - survey.placed
    if survey.extent is not None:
        if space.on_spheroid and not space.ground.in_degrees:
            survey = locator.survey(sampled / count)
        if of_points and (space.on_spheroid or task.heights):
            unit += _BYTES_FOR_A_THIRD_AXIS
        capacity = min(room / unit, most, 1.3 * survey.sample.sizes.sum() / workers + 1)
        assert survey.extent is not None
        reach = _reach(task, survey, space)
        regions = plan_regions(survey.sample, survey.extent, capacity, space, reach, of_points)
        peak = unit * max(region.load for region in regions)
    has_index = bool(regions) and not selection.staged and locator.can_use_index()
    if placeless or not regions:
        regions += placeless_regions(placeless, min(room / each, MOST_POINTS))
        peak = max(peak, each * regions[-1].load)
    return Plan(of_points, space, survey.rows, survey.key_sum, regions, math.ceil(peak), has_index)


def _reach(task: Task, survey: Survey, space: Space) -> float:
    """Return the width of a halo. Each step from neighbour to neighbour may also cross a shape."""
    across = survey.widest
    if space.on_spheroid:  # edges may bulge, and a range query sees only straight ones
        across *= 3 * space.ground.metres_per_degree[1]
    return task.request.halo * (space.eps + across)

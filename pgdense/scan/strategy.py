"""Decides how a source is read within the budget: whole, in blocks, or not at all."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from pgdense.algorithms.methods import bytes_per_row
from pgdense.compute.budget import OverBudgetError
from pgdense.engine.objects import standardised
from pgdense.errors import DistributionError, ParameterError
from pgdense.geometry.space import NeedsHeightsError
from pgdense.postgres.reading.candidates import resolve_predicate
from pgdense.postgres.reading.objects import COPIES, MOST_BYTES, ObjectReader
from pgdense.postgres.reading.points import NotOnlyPointsError, PointReader
from pgdense.postgres.reading.selection import Subset
from pgdense.runners.dask import check_can_distribute, connect_to_cluster, scan_on_cluster
from pgdense.scan.blocks import MOST_POINTS, Plan, plan_blocks, scan_in_blocks
from pgdense.scan.needs import bytes_per_point, check_room_for_clusters, outline_bytes
from pgdense.scan.parts import Scan
from pgdense.scan.task import Task
from pgdense.scan.whole import scan_objects, scan_points

Result = TypeVar("Result")

_BYTES_PER_OBJECT = 500  # besides its coordinates
# A block may outgrow MOST_BYTES by this much, as that is half of what PostgreSQL can return.
_LEEWAY = 1.6


class Forecast(NamedTuple):
    rows: int
    peak: int  # bytes
    plan: Plan | None = None  # for blocks
    stretch_bytes: int | None = None  # for objects that go to temporary files
    blocks: int = 1


def scan_source(task: Task) -> Scan:
    return _as_points_if_possible(task, _scan_within_budget)


def dry_run(task: Task) -> dict[str, Any]:
    """What `scan_source` would do. It refuses as that would."""
    forecast = _as_points_if_possible(task, _forecast)
    index = "not needed"
    if forecast.plan and forecast.blocks > 1:
        index = "the source's own" if forecast.plan.has_index else "built on a temporary copy"
        if task.arguments.get("scheduler") and not forecast.plan.has_index:
            index = "none, so each block scans the source"
    return {
        "rows": forecast.rows,
        "blocks": forecast.blocks,
        "index": index,
        "memory": forecast.peak,
    }


def _as_points_if_possible(task: Task, work: Callable[[Task, bool], Result]) -> Result:
    source, metric = task.selection.source, task.metric
    predicate = task.arguments.get("predicate")
    if isinstance(predicate, str):
        resolve_predicate(task.selection.session, source, predicate)
    if task.arguments.get("scheduler"):
        check_can_distribute(task)
    if source.features:
        if metric not in ("distance", "euclidean"):
            raise ParameterError(
                f"metric {metric} is for geometries, not features", "Leave it out."
            )
    elif task.arguments.get("standardise"):
        standardised(None)
    elif metric == "euclidean":
        raise ParameterError(
            "metric euclidean needs features", "Name the columns, or leave it out."
        )
    elif metric in ("distance", "3d") and not predicate and source.shape in ("Point", "Geometry"):
        with suppress(NotOnlyPointsError):
            # A column that declares no SRID may turn out to be geocentric, and is then read again.
            with suppress(NeedsHeightsError):
                return work(task, True)
            return work(task, True)
    if metric == "3d":
        raise ParameterError(
            f"metric 3d is for points, and {source.relation.label} holds other shapes",
            "Use the default metric, which ignores heights, or keep the points with a filter.",
        )
    return work(task, False)


def _scan_within_budget(task: Task, of_points: bool) -> Scan:
    """Rows that prove to take more than their method declared are read again, fewer at a time."""
    excess = 1.0
    while True:
        resources = task.resources.enter_context(ExitStack())
        try:
            scan = _scan(replace(task, resources=resources), of_points, excess)
            check_room_for_clusters(task, scan)
            return scan
        except OverBudgetError as error:
            if not error.bytes_per_row or task.needs_all_rows:
                raise
            excess = 1.2 * max(excess, error.bytes_per_row / bytes_per_row(task.method))
        resources.close()


def _scan(task: Task, of_points: bool, excess: float) -> Scan:
    selection, scheduler = task.selection, task.arguments.get("scheduler")
    reader = PointReader(selection, task.heights)
    capacity = _points_in_one_block(task, excess)
    # Most sources fit, and trying costs less than counting.
    if of_points and not scheduler and selection.estimate_count() <= 1.2 * capacity:
        with task.progress.step("read"):
            points = reader.read(Subset(limit=capacity))
        if points:
            return scan_points(task, points)
    with task.progress.step("plan"):
        client = scheduler and connect_to_cluster(task)
        if isinstance(task.arguments.get("predicate"), str) and not selection.is_repeatable():
            selection.stage()  # the predicate must be shown the shapes that were read
        workers = sum(client.nthreads().values()) if client else 1
        forecast = _forecast(task, of_points, workers, excess)
    if forecast.plan:
        return (
            scan_on_cluster(task, forecast.plan, client)
            if client
            else scan_in_blocks(task, forecast.plan)
        )
    if not of_points:
        return scan_objects(task, forecast.stretch_bytes)
    with task.progress.step("read"):
        points = reader.read_all(forecast.rows)
    return scan_points(task, points)


def _points_in_one_block(task: Task, excess: float) -> int:
    in_one_statement = min(PointReader(task.selection, task.heights).most_rows, MOST_POINTS)
    return min(int(task.budget / bytes_per_point(task, excess)), in_one_statement)


def _forecast(task: Task, of_points: bool, workers: int = 1, excess: float = 1.0) -> Forecast:
    selection, scheduler, budget = task.selection, task.arguments.get("scheduler"), task.pool.budget
    declared, stretch = bytes_per_row(task.method), min(task.budget // COPIES, MOST_BYTES)
    if of_points:
        reader, each = PointReader(selection, task.heights), bytes_per_point(task, excess)
        rows, readable = reader.count(), reader.most_rows * declared
        peak = held = int(rows * each)
        capacity = _points_in_one_block(task, excess)
        fits, excess, room = rows <= capacity, each / declared, max(capacity, 1) * declared
    else:
        rows, stored = ObjectReader(selection).measure()
        held = int(rows * (max(excess * declared, _BYTES_PER_OBJECT) + outline_bytes(task)))
        peak, room = max(COPIES * stored, held), int(task.budget / excess)
        readable = COPIES * MOST_BYTES
        fits = stored <= stretch and budget.allows(held)
    if task.needs_all_rows and held > task.budget:
        raise budget.refusal(f"this method needs all {rows:,} rows in memory at once", held)
    if (fits and not scheduler) or (of_points and task.needs_all_rows):
        return Forecast(rows, peak)
    if not task.needs_all_rows and not selection.source.features:
        plan = plan_blocks(replace(task, budget=room), of_points, rows, max(workers, 1))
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
    return Forecast(rows, max(held, stretch * COPIES), None, stretch, -(-stored // stretch))

"""Decides how a source is read within the budget: whole, in blocks, or not at all."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from pgdense.algorithms.methods import bytes_per_row
from pgdense.db.reading.candidates import resolve_predicate
from pgdense.db.reading.objects import COPIES, MOST_BYTES, ObjectReader
from pgdense.db.reading.points import NotOnlyPointsError, PointReader
from pgdense.engine.objects import standardised
from pgdense.errors import ParameterError
from pgdense.runners.dask import check_can_distribute, connect_to_cluster, scan_on_cluster
from pgdense.scan.blocks import MOST_POINTS, Plan, plan_blocks, scan_in_blocks
from pgdense.scan.parts import Scan
from pgdense.scan.task import Task
from pgdense.scan.whole import scan_objects, scan_points

Result = TypeVar("Result")

# An excess up to this is lost in the memory of an idle process, and is no reason to refuse.
_UNNOTICED = 32 * 2**20
_BYTES_PER_OBJECT = 500  # besides its coordinates


class Forecast(NamedTuple):
    rows: int
    peak: int  # bytes
    plan: Plan | None = None  # for blocks
    stretch_bytes: int | None = None  # for objects that go to temporary files
    blocks: int = 1


def scan_source(task: Task) -> Scan:
    return _as_points_if_possible(task, _scan)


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
            return work(task, True)
    if metric == "3d":
        raise ParameterError(
            f"metric 3d is for points, and {source.relation.label} holds other shapes",
            "Use the default metric, which ignores heights, or keep the points with a filter.",
        )
    return work(task, False)


def _scan(task: Task, of_points: bool) -> Scan:
    selection, scheduler = task.selection, task.arguments.get("scheduler")
    capacity = _points_in_one_block(task)
    # Most sources fit, and trying costs less than counting.
    may_fit = of_points and not scheduler and selection.estimate_count() <= 1.2 * capacity
    if may_fit and (scan := scan_points(task, capacity)):
        return scan
    with task.progress.step("plan"):
        client = scheduler and connect_to_cluster(task)
        if isinstance(task.arguments.get("predicate"), str) and not selection.is_repeatable():
            selection.stage()  # the predicate must be shown the shapes that were read
        forecast = _forecast(task, of_points, sum(client.nthreads().values()) if client else 1)
    if forecast.plan:
        return (
            scan_on_cluster(task, forecast.plan, client)
            if client
            else scan_in_blocks(task, forecast.plan)
        )
    if not of_points:
        return scan_objects(task, forecast.stretch_bytes)
    scan = scan_points(task, None)
    assert scan is not None
    return scan


def _points_in_one_block(task: Task) -> int:
    return min(task.budget // bytes_per_row(task.method), MOST_POINTS)


def _forecast(task: Task, of_points: bool, workers: int = 1) -> Forecast:
    selection, scheduler = task.selection, task.arguments.get("scheduler")
    if of_points:
        rows = PointReader(selection, task.heights).count()
        peak = held = rows * bytes_per_row(task.method)
        fits = rows <= _points_in_one_block(task)
    else:
        rows, stored = ObjectReader(selection).measure()
        held = rows * max(bytes_per_row(task.method), _BYTES_PER_OBJECT)
        peak, fits = max(COPIES * stored, held), stored <= min(task.budget // COPIES, MOST_BYTES)
    if task.needs_all_rows and held > task.budget:
        raise _refusal(task, f"this method needs all {rows:,} rows in memory at once", held)
    if (fits and not scheduler) or (of_points and task.needs_all_rows):
        return Forecast(rows, peak)
    if not task.needs_all_rows and not selection.source.features:
        plan = plan_blocks(task, of_points, rows, max(workers, 1))
        allowed = max(task.budget, _UNNOTICED) if of_points or scheduler else task.budget
        if plan.peak <= allowed:
            return Forecast(rows, plan.peak, plan, blocks=plan.count)
        if of_points or scheduler:
            raise _refusal(
                task, "a block must hold all the rows within twice eps of it", plan.peak, True
            )
    if held > max(task.budget, _UNNOTICED):
        raise _refusal(task, f"these {rows:,} objects cannot be cut into regions", held)
    stretch = min(task.budget // COPIES, MOST_BYTES)
    return Forecast(rows, max(held, stretch * COPIES), None, stretch, -(-stored // stretch))


def _refusal(task: Task, cause: str, needed: int, eps_helps: bool = False) -> ParameterError:
    megabytes = int(needed * (1.25 if eps_helps else 1)) // 2**20 + 1  # a plan rests on a sample
    return ParameterError(
        f"{cause}, which takes about {needed / 2**20:,.1f} MB,"
        f" and memory is {task.arguments['memory']}",
        f"Set memory to '{megabytes} MB', {'use a smaller eps, ' * eps_helps}"
        "or choose fewer rows with a filter.",
        "53200",
    )

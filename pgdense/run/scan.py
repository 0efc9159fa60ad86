"""Fit an algorithm to a whole source: at once, block by block, or on a Dask cluster."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from pgdense.compute.budget import OverBudgetError
from pgdense.compute.store import SpooledList
from pgdense.geometry.regions import reaching_into
from pgdense.run.block import Block
from pgdense.run.dask import check_can_distribute, connect_to_cluster, fit_on_cluster
from pgdense.run.planning import Plan, forecast, locator_for
from pgdense.run.reading import as_points_if_possible, read_or_plan, read_region
from pgdense.run.results import BlockResult, LocalResults, Scan
from pgdense.run.room import check_room_for_clusters
from pgdense.run.task import Task


def scan_source(task: Task) -> Scan:
    check_can_distribute(task)
    return as_points_if_possible(task, _scan_within_budget)


def dry_run(task: Task) -> dict[str, Any]:
    """Say what `scan_source` would do, or refuse as that would."""
    check_can_distribute(task)
    rows, peak, plan, _, blocks = as_points_if_possible(task, forecast)
    index = "not needed"
    if plan and blocks > 1:
        index = "the source's own" if plan.has_index else "built on a temporary copy"
        if not plan.has_index and (task.request.scheduler or not task.selection.scratch.can_write):
            index = "none, so each block scans the source"
    return {"rows": rows, "blocks": blocks, "index": index, "memory": peak}


def _scan_within_budget(task: Task, of_points: bool) -> Scan:
    """Rows that prove to take more than was declared are read again, fewer at a time."""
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
            excess = 1.2 * max(excess, error.bytes_per_row / task.bytes_per_row)
        resources.close()


def _scan(task: Task, of_points: bool, excess: float) -> Scan:
    client = task.request.scheduler and connect_to_cluster(task)
    read = read_or_plan(task, of_points, sum(client.nthreads().values()) if client else 1, excess)
    if isinstance(read, Block):
        with task.progress.step("cluster"):
            result = read.fit(task) if read.queries(task) else task.pool.run(read.fit, task)
        return Scan.of_one(result, read.space, task.pool, read.statements)
    task.resources.enter_context(task.selection.session.raised_work_mem())
    results = fit_on_cluster(task, read, client) if client else _fit_in_turn(task, read)
    expected = (read.rows, read.key_sum % 2**64)
    return Scan(results, read.space, read.count, reaching_into(read.regions), expected=expected)


def _fit_in_turn(task: Task, plan: Plan) -> LocalResults:
    """Read each block while the last one is fitted."""
    step, results = task.progress.step, SpooledList[BlockResult](task.temporary_file())
    if not plan.has_index and plan.count > 1 and task.selection.scratch.can_write:
        with step("plan"):
            task.selection.stage()
            locator_for(task, plan.of_points, plan.space).build_index()

    def fit(block: Block) -> None:
        results.append(block.fit(task))

    # Statements stay on this thread, where Ctrl-C can cancel them and nothing follows a rollback.
    running = task.pool.start(lambda: None)
    for number, region in enumerate(plan.regions, 1):
        detail = f"block {number} of {len(plan.regions)}"
        with step("read", detail):
            block = read_region(task, plan, region)
        with step("cluster", detail):
            task.pool.result(running)
            if block.queries(task):
                fit(block)
            else:
                running = task.pool.start(fit, block)
        del block
    with step("cluster"):
        task.pool.result(running)
    return LocalResults(results, task.pool)

"""Run a scan's block tasks on a Dask cluster.

Each task reads its own block, on the snapshot that the run's transaction has exported. So it gives
the same result whenever it runs, and Dask may run it again for a worker that is lost. Results stay
on the workers. Their boundary rows come back to be merged, and then their labels, a few at a time.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from pgdense.compute.budget import Budget
from pgdense.compute.pool import Pool
from pgdense.compute.progress import Progress
from pgdense.errors import DistributionError, PgdenseError, ServerError
from pgdense.geometry.regions import Region
from pgdense.postgres.connect import first_line
from pgdense.postgres.reading.selection import Selection
from pgdense.postgres.reading.source import Source
from pgdense.postgres.session import Scratch
from pgdense.postgres.snapshot import Snapshot, export_snapshot, why_unshareable
from pgdense.run.planning import Plan
from pgdense.run.reading import read_region
from pgdense.run.results import BlockResult
from pgdense.run.task import Task
from pgdense.spec.request import Request
from pgdense.version import __version__

Result = TypeVar("Result")

_SECONDS_FOR_A_WORKER = 30
_RESULTS_AHEAD = 4


def check_can_distribute(task: Task) -> None:
    if not task.request.scheduler:
        return
    cause = why_unshareable(task.selection)
    if task.needs_all_rows or task.selection.source.features:
        cause = "this run cannot be cut into regions, as it has features or needs all rows at once"
    if cause:
        raise DistributionError(
            f"a scheduler cannot be used: {cause}", "Change that, or leave it out."
        )


def connect_to_cluster(task: Task) -> Any:
    try:
        import distributed
    except ImportError:
        raise PgdenseError(
            "a scheduler needs Dask",
            "Install pgdense with its extra dask, here and on the workers.",
        ) from None
    client = task.request.scheduler
    with task.progress.step("plan"), _cluster_errors():
        if isinstance(client, str):
            client = distributed.Client(client, timeout=10, set_as_default=False)
            task.resources.callback(client.close)
        client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
    return client


@contextmanager
def _cluster_errors() -> Iterator[None]:
    try:
        yield
    except PgdenseError:
        raise
    except Exception as error:  # Dask's errors have no common root
        raise ServerError(
            f"the Dask cluster failed with {type(error).__name__}: {first_line(error)}",
            "Check the scheduler's address, and that it has workers with this release of pgdense.",
        ) from error


@dataclass(frozen=True, repr=False)  # Dask logs the arguments of a task that fails
class _Job:
    version: str
    snapshot: Snapshot
    source: Source
    srid: int | None
    request: Request
    plan: Plan
    budget: Budget


def _fit_block(job: _Job, region: Region) -> BlockResult:
    if job.version != __version__:
        raise ServerError(
            f"a Dask worker has pgdense {__version__}, not {job.version}",
            "Install one release everywhere.",
        )
    with ExitStack() as stack:
        session = stack.enter_context(job.snapshot.session())
        scratch = Scratch(session, job.snapshot.scratch_schema)
        selection = Selection(session, job.source, scratch)
        selection.srid, pool = job.srid, stack.enter_context(_pool(job.budget))
        task = Task(selection, job.request, pool, stack)
        result = read_region(task, job.plan, region).fit(task)
        scratch.drop_all()
        return result


def fit_on_cluster(task: Task, plan: Plan, client: Any) -> "_RemoteResults":
    selection, request = task.selection, task.request.changed(scheduler=None)
    snapshot, source, budget = export_snapshot(selection), selection.source, task.pool.budget
    source = replace(source, kept=(), aggregates=None)  # for which each block would copy the rows
    plan_alone = replace(plan, regions=[])
    job = _Job(__version__, snapshot, source, selection.srid, request, plan_alone, budget)
    with _cluster_errors():
        futures = [client.submit(_fit_block, job, region, pure=False) for region in plan.regions]
    task.resources.callback(_cancel, client, futures)
    return _RemoteResults(client, futures, task.pool)


def _cancel(client: Any, futures: list[Any]) -> None:
    with suppress(OSError):
        client.cancel(futures)


def _pool(budget: Budget) -> Pool:
    return Pool(1, _UntilCancelled(), budget)


class _UntilCancelled(Progress):
    """Dask only marks a running task as cancelled, and leaves it to run to its end."""

    def __init__(self) -> None:
        import distributed

        super().__init__()
        worker = distributed.get_worker()
        self._task = worker.state.tasks[worker.get_current_task()]

    def show(self, label: str, fraction: float | None) -> None:
        if self._task.state == "cancelled":
            raise CancelledError


@dataclass(frozen=True, repr=False)
class _Call:
    """A call hides its arguments from Dask, which would search tuples for tasks."""

    function: Callable[..., Any]
    arguments: Sequence[Any]
    budget: Budget

    def run(self, block: BlockResult) -> Any:
        with _pool(self.budget) as pool:
            return pool.run(self.function, block, pool, *self.arguments)


class _RemoteResults(NamedTuple):
    client: Any
    futures: list[Any]
    pool: Pool

    def map(
        self, function: Callable[..., Result], calls: Mapping[int, Sequence[Any]]
    ) -> Iterator[Result]:
        submit, budget = self.client.submit, self.pool.budget
        submitted = (
            submit(_Call.run, _Call(function, values, budget), self.futures[number], pure=False)
            for number, values in calls.items()
        )
        pending: deque[Any] = deque()
        try:
            for done in range(len(calls)):
                with _cluster_errors():
                    pending.extend(islice(submitted, _RESULTS_AHEAD - len(pending)))
                yield self._wait(pending[0], done, len(calls))
                pending.popleft()
        except (Exception, KeyboardInterrupt):
            _cancel(self.client, list(pending))
            raise

    def _wait(self, future: Any, done: int, total: int) -> Any:
        while True:
            self.pool.progress.advance(done, total)
            with _cluster_errors():
                with suppress(TimeoutError):
                    return future.result(timeout=0.5)
                self.client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)

"""Work is spread over threads, which leaves the caller's thread free to report and cancel."""

import os
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from itertools import islice, pairwise
from typing import Any, Self, TypeVar

import numpy as np

from pgdense.compute import killable
from pgdense.compute.budget import Budget
from pgdense.compute.kernels import Flags
from pgdense.compute.progress import Progress

Result = TypeVar("Result")

CHUNK_ROWS = 32_768
_CALLS_AHEAD = 1024  # a future takes 2 kB, and there may be a call for each of millions of clusters
_SECONDS_BETWEEN_REPORTS = 0.1


def chunks(count: int, size: int = CHUNK_ROWS) -> list[tuple[int, int]]:
    """Cut range(count) into (start, stop) pairs."""
    return list(pairwise([*range(0, count, size), count]))


def available_threads() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Pool:
    """A pool runs functions on ordinary threads, and reports progress while it waits for them.

    An exception that leaves its `with` block sets `abandoned[0]`. A kernel whose chunk may be long
    looks at that for each row, and then returns with any answer, which is never handed on.
    """

    def __init__(
        self,
        threads: int | None = None,
        progress: Progress | None = None,
        budget: Budget | None = None,
        abandoned: Flags | None = None,
    ) -> None:
        self.threads = threads or available_threads()
        self.progress = progress or Progress()
        self.budget = budget or Budget()
        self.abandoned = np.zeros(1, np.bool_) if abandoned is None else abandoned
        self._executor, self._driver = (
            ThreadPoolExecutor(count, "pgdense", killable.watch, (self.abandoned,))
            for count in (self.threads, 1)
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, interruption: object, *details: object) -> None:
        if interruption:
            self.abandoned[0] = True
        for executor in (self._driver, self._executor):
            executor.shutdown(wait=False, cancel_futures=True)

    @property
    def closed(self) -> bool:
        """Tell a long task whether it is no longer wanted."""
        return bool(self.abandoned[0])

    def serial(self) -> "Pool":
        """Return a pool of one thread for a user's code, which need not be thread-safe."""
        return Pool(1, self.progress, self.budget, self.abandoned)

    def start(self, function: Callable[..., Result], *arguments: Any) -> Future[Result]:
        """Begin work that itself uses the pool, and needs no database, on one further thread."""
        return self._driver.submit(function, *arguments)

    def run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Call a function as `start` does and wait, so that no long sort holds up a cancel."""
        return self.result(self.start(function, *arguments))

    def result(self, future: Future[Result]) -> Result:
        # A future that a shutdown has cancelled is done, but wakes no waiter.
        while not future.done():
            if wait([future], _SECONDS_BETWEEN_REPORTS).not_done:
                self.progress.repeat()
        answer = future.result()  # its own error may be what has closed the pool
        if self.closed:
            raise CancelledError
        return answer

    def map(
        self,
        function: Callable[..., Result],
        calls: Iterable[Iterable[Any]],
        progress: tuple[int, int] | None = None,
    ) -> list[Result]:
        """Call `function` with each tuple of arguments; results come in the same order.

        `progress` is what to report as done and as the total, if not the calls.
        """
        calls = list(calls)
        submitted = (self._executor.submit(function, *arguments) for arguments in calls)
        futures, results = deque(islice(submitted, _CALLS_AHEAD)), []
        while futures:
            results.append(self.result(futures.popleft()))
            futures.extend(islice(submitted, 1))
            self.progress.advance(*progress or (len(results), len(calls)))
        return results

    def over(self, count: int, function: Callable[..., Result], *arguments: Any) -> list[Result]:
        """Call `function(start, stop, *arguments)` on each chunk of range(count)."""
        return self.map(function, [(*chunk, *arguments) for chunk in chunks(count)])

"""How numba kernels are compiled, and spread over threads."""

import logging
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from itertools import islice, pairwise
from types import SimpleNamespace
from typing import Any, Self, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numpy.typing import NDArray

from pgdense import killable
from pgdense.budget import Budget
from pgdense.kernel_cache import KernelCache
from pgdense.progress import Progress

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Bytes = NDArray[np.uint8]

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")

CHUNK_ROWS = 32_768
_CALLS_AHEAD = 1024  # a future takes 2 kB, and there may be a call for each of millions of clusters
_SECONDS_BETWEEN_REPORTS = 0.1

# Kernels allocate nothing, so they can do without numba's runtime. Its atomic reference counts
# would otherwise be contended by every thread that passes the same arrays to a helper.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, on first need, and cache it on disk."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    return dispatcher


def inline(function: Function) -> Function:
    """Compile a helper that only kernels call."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


def helper(function: Function) -> Function:
    """As `inline`, for one that is too large to be worth copying into each caller."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def separate(function: Function) -> Function:
    """As `helper`, for one so large that each caller would take seconds to compile its copy.

    It is compiled once, and a kernel is handed its `address_of` as an argument.
    """
    compiled: Any = kernel(function)
    getattr(compiled, "targetoptions", {})["no_cfunc_wrapper"] = False
    return cast(Function, compiled)


def address_of(function: Any, *arguments: Any) -> Any:
    """A `separate` function as a value that a kernel can call, with arguments like these."""
    if numba.config.DISABLE_JIT:
        return function
    types = tuple(map(numba.typeof, arguments))
    function.compile(types)
    found = numba.types.CompileResultWAP(function.overloads[types])
    # Unless it is told the type, numba spends a millisecond on it at each call of a kernel.
    return SimpleNamespace(
        __wrapper_address__=found.__wrapper_address__, _numba_type_=numba.typeof(found)
    )


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Explains the pause of a first run, once."""

    said = False

    def on_start(self, compilation: Any) -> None:
        if not self.said and compilation.data["dispatcher"].__module__.startswith("pgdense."):
            self.said = True
            logging.getLogger(__name__).warning(
                "Compiling pgdense's kernels. This takes some seconds, once; they are then cached."
            )

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())


def chunks(count: int, size: int = CHUNK_ROWS) -> list[tuple[int, int]]:
    """Cut range(count) into (start, stop) pairs."""
    return list(pairwise([*range(0, count, size), count]))


def available_threads() -> int:
    return numba.config.NUMBA_DEFAULT_NUM_THREADS


class Pool:
    """Runs work on ordinary threads, which leaves the caller's free to report and cancel.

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
        """For long tasks to see that they are no longer wanted."""
        return bool(self.abandoned[0])

    def serial(self) -> "Pool":
        """A pool of one thread, for calling a user's code, which need not be thread-safe."""
        return Pool(1, self.progress, self.budget, self.abandoned)

    def start(self, function: Callable[..., Result], *arguments: Any) -> Future[Result]:
        """Begin work that itself uses the pool, and needs no database, on one further thread."""
        return self._driver.submit(function, *arguments)

    def run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """As `start`, to the end. So not even one long sort holds up a cancel."""
        return self.result(self.start(function, *arguments))

    def result(self, future: Future[Result]) -> Result:
        # A future that a shutdown has cancelled is done, but wakes no waiter.
        while not future.done():
            if wait([future], _SECONDS_BETWEEN_REPORTS).not_done:
                self.progress.repeat()
        if self.closed:
            raise CancelledError
        return future.result()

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

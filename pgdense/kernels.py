"""How numba kernels are compiled, cached and spread over threads."""

import hashlib
import logging
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Self, TypeVar

import numba
import numpy as np
import platformdirs
from numba.core import event
from numpy.typing import NDArray

from pgdense.progress import Progress

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Bytes = NDArray[np.uint8]

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")

CHUNK_ROWS = 32_768
_DECORATED = re.compile(rb"@(kernel|inline|helper)")


@cache
def _cache_directory() -> str:
    # numba checks only the file that defines a kernel, and would keep one whose helpers in
    # another file have changed. So the directory is named after all the kernel sources.
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    digest = hashlib.sha256(b"".join(s for s in sources if _DECORATED.search(s)))
    root = numba.config.CACHE_DIR or platformdirs.user_cache_dir("pgdense")
    return str(Path(root, f"kernels-{digest.hexdigest()[:12]}"))


# Kernels allocate nothing, so they can do without numba's runtime. Its atomic reference counts
# would otherwise be contended by every thread that passes the same arrays to a helper.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, on first need, and cache it on disk."""
    users_directory, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _cache_directory()
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    finally:
        numba.config.CACHE_DIR = users_directory


def inline(function: Function) -> Function:
    """Compile a helper that only kernels call."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


def helper(function: Function) -> Function:
    """As `inline`, for one that is too large to be worth copying into each caller."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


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
    """Runs kernels on ordinary threads, which leaves the caller's free to report and cancel."""

    def __init__(self, threads: int | None = None, progress: Progress | None = None) -> None:
        self.threads = threads or available_threads()
        self._executor = ThreadPoolExecutor(self.threads, thread_name_prefix="pgdense")
        self.progress = progress or Progress()
        self.closed = False  # for long tasks to see that they are no longer wanted

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.closed = True
        self._executor.shutdown(wait=False, cancel_futures=True)

    def serial(self) -> "Pool":
        """A pool of one thread, for calling a user's code, which need not be thread-safe."""
        return Pool(1, self.progress)

    def map(
        self,
        function: Callable[..., Result],
        calls: Iterable[Iterable[Any]],
        progress: tuple[int, int] | None = None,
    ) -> list[Result]:
        """Call `function` with each tuple of arguments; results come in the same order.

        `progress` is what to report as done and as the total, if not the calls.
        """
        futures = [self._executor.submit(function, *arguments) for arguments in calls]
        results = []
        for future in futures:
            results.append(future.result())
            self.progress.advance(*progress or (len(results), len(futures)))
        return results

    def over(self, count: int, function: Callable[..., Result], *arguments: Any) -> list[Result]:
        """Call `function(start, stop, *arguments)` on each chunk of range(count)."""
        return self.map(function, [(*chunk, *arguments) for chunk in chunks(count)])

"""Compile on several cores. numba has one lock for a process, so others have to fill the cache."""

import gc
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pgdense.compute import killable

_MOST_HELPERS = 7  # each takes some 300 MB


def collect_seldom() -> None:
    """Spare a process of our own most collections, since imports and the compiler free little."""
    gc.set_threshold(200_000)


@contextmanager
def helpers(count: int, *work: str) -> Iterator[None]:
    """Start so many processes at the first kernel that has to be compiled, and end them afterwards.

    `work` is the arguments of runners/warm_up.py. Without any, they compile everything.
    """
    from pgdense.compute import kernel_cache

    processes: list[subprocess.Popen[bytes]] = []
    lock, waiting = threading.Lock(), list(range(min(count, _MOST_HELPERS)))

    def start() -> None:
        with lock, suppress(OSError):
            while waiting and killable.can_start() and kernel_cache.directory():
                waiting.pop()
                processes.append(killable.start("pgdense.runners.warm_up", *work))

    kernel_cache.on_miss.append(start)
    try:
        yield
    finally:
        kernel_cache.on_miss.remove(start)
        with lock:
            waiting.clear()
        for process in processes:
            with process:
                process.kill()

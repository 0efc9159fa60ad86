"""Compile on several cores. numba has one lock for a process, so others have to fill the cache."""

import gc
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from pgdense.compute import cache_directory, killable

_MOST_HELPERS = 7  # each takes some 300 MB


on_miss: list[Callable[[], None]] = []  # each is called whenever a kernel has to be compiled


@contextmanager
def uncollected() -> Iterator[None]:
    """Pause the garbage collector. Imports and the compiler make millions of lasting objects."""
    collects = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collects:
            if not gc.get_freeze_count():  # this makes them old without a look at each
                gc.freeze()
                gc.unfreeze()
            gc.enable()


@contextmanager
def helpers(count: int, *work: str) -> Iterator[None]:
    """Start so many processes as soon as there is anything to compile, and end them afterwards.

    `work` is the arguments of runners/warm_up.py. Without any, they compile everything.
    """
    processes: list[subprocess.Popen[bytes]] = []
    lock, waiting = threading.Lock(), list(range(min(count, _MOST_HELPERS)))

    def start() -> None:
        with lock, suppress(OSError):
            while waiting and killable.can_start() and cache_directory.directory():
                waiting.pop()
                processes.append(killable.start("pgdense.runners.warm_up", *work))

    on_miss.append(start)
    try:
        if waiting and cache_directory.is_empty():
            start()
        yield
    finally:
        on_miss.remove(start)
        with lock:
            waiting.clear()
        for process in processes:
            with process:
                process.kill()

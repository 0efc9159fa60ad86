"""Compile kernels before a real run needs them. As a program, this does so for another process."""

import gc
import os
import random
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress

from pgdense.compute.compiling import helpers
from pgdense.compute.kernels import Kernel
from pgdense.compute.killable import end_with_the_caller
from pgdense.compute.pool import available_threads
from pgdense.compute.progress import Progress
from pgdense.registry import OPERATIONS
from pgdense.spec.parameters import POINTS


def warm_up() -> None:
    """Compile what the first algorithm needs for points. Most other runs use a good part of it."""
    for step in _steps(next(iter(OPERATIONS)), "distance", "convex", POINTS):
        step()


def compile_everything(progress: Progress, processes: int | None = None) -> None:
    """Compile every kernel, for every type of argument that a run gives it."""
    from pgdense.runners.rehearsal import every_step

    steps = list(every_step())
    with helpers((processes or available_threads()) - 1), progress.step("compile"):
        for done, step in enumerate(steps):
            progress.advance(done, len(steps))
            step()


def _steps(name: str, metric: str, outline: str, *kinds: str) -> list[Callable[[], object]]:
    from pgdense.runners.rehearsal import scenes_of, steps_of_a_run

    scenes = [scene for kind in kinds for scene in scenes_of(kind, metric)]
    return [step for scene in scenes for step in steps_of_a_run(OPERATIONS[name], scene, outline)]


def _help_with(steps: Iterable[Callable[[], object]]) -> None:
    """Find the kernels of some steps by running those as plain Python, and compile the last first.

    The process that needs them begins with the first, so the two meet in the middle.
    """
    wanted = Kernel.wanted = {}
    for step in steps:
        with suppress(Exception):  # Python is not quite numba, and a kernel missed costs only time
            step()
    Kernel.wanted = None
    for kernel, signature in reversed(wanted):
        with suppress(Exception):
            kernel.dispatcher.compile_unless_claimed(signature)


def main() -> None:
    gc.set_threshold(1_000_000)  # this process holds no rows, and frees little
    threading.Thread(target=end_with_the_caller, daemon=True).start()
    if sys.argv[1:]:
        name, metric, outline, *kinds = sys.argv[1:]
        for kind in kinds:
            _help_with(_steps(name, metric, outline, kind))
    else:
        from pgdense.runners.rehearsal import every_step

        steps = list(every_step())
        for step in random.sample(steps, len(steps)):
            _help_with([step])
    os._exit(0)


if __name__ == "__main__":
    main()

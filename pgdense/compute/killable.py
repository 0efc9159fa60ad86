"""A long call to a library is made in a process of its own, which a cancel can kill.

GEOS and Qhull cannot be interrupted. This module imports little, so that the process starts soon.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

Result = TypeVar("Result")

_SECONDS_WORTH_A_PROCESS = 1.5
_thread = threading.local()


def watch(abandoned: Any) -> None:
    """Have this thread's calls killed once `abandoned[0]` is set."""
    _thread.abandoned = abandoned


def call(seconds: float, function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function, in another process if its estimated `seconds` make that worthwhile."""
    abandoned = getattr(_thread, "abandoned", None)
    if seconds > _SECONDS_WORTH_A_PROCESS and abandoned is not None and can_start():
        # If the call fails there, it is made here, where it raises its own error.
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            return _in_a_process(function, arguments, abandoned)
    return function(*arguments)


def can_start() -> bool:
    # A program that embeds Python, such as QGIS, may name itself as the interpreter.
    return Path(sys.executable or "").name.lower().startswith("python")


def start(module: str, *arguments: str) -> subprocess.Popen[bytes]:
    """Run a module as this process would import it. It is to call `end_with_the_caller`."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        process_group=0,  # Ctrl-C is for us to handle
    )


def _in_a_process(function: Callable[..., Result], arguments: Any, abandoned: Any) -> Result:
    with (
        start(__name__) as process,
        ThreadPoolExecutor(1, thread_name_prefix="pgdense-killable") as asker,
    ):
        try:
            answer = asker.submit(_ask, process, (function, arguments))
            while wait([answer], 0.1).not_done:
                if abandoned[0]:
                    raise CancelledError
            return answer.result()
        finally:
            process.kill()


def _ask(process: Any, question: Any) -> Any:
    pickle.dump(question, process.stdin)
    process.stdin.flush()
    return pickle.load(process.stdout)


def end_with_the_caller() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _answer() -> None:
    function, arguments = pickle.load(sys.stdin.buffer)
    threading.Thread(target=end_with_the_caller, daemon=True).start()
    pickle.dump(function(*arguments), sys.stdout.buffer)


if __name__ == "__main__":
    _answer()

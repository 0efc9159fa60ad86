"""Find, share and lock the places where compiled kernels are kept. This needs no numba."""

import os
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs

from pgdense.errors import PgdenseError
from pgdense.version import __version__

# Whoever can write here can as well change the package's code, so its owner needs no check.
SHARED = Path(__file__).parents[1] / "__pycache__" / f"kernels-{__version__}"


@cache
def directory() -> Path | None:
    """Return the first that we can write and no other user can, since the files are pickles."""
    for candidate in (_in_the_users_cache, _among_temporary_files):
        with suppress(OSError, RuntimeError):  # the latter, if there is no home at all
            path = candidate()
            path.mkdir(0o700, parents=True, exist_ok=True)
            if is_private(path.lstat()) and os.access(path, os.W_OK):
                return path
    return None


def _in_the_users_cache() -> Path:
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("pgdense")
    return Path(root, f"kernels-{__version__}").expanduser()


def _among_temporary_files() -> Path:
    user = os.geteuid() if os.name == "posix" else "own"
    return Path(tempfile.gettempdir(), f"pgdense-{user}-kernels-{__version__}")


def is_private(status: os.stat_result) -> bool:
    if os.name != "posix":  # on Windows both places are in the user's profile
        return True
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def is_empty() -> bool:
    return not any(any(place.glob("pgdense.*")) for place in (directory(), SHARED) if place)


def share() -> Path:
    """Copy the kernels that this user has compiled into the package, for every user to read."""
    try:
        SHARED.mkdir(parents=True, exist_ok=True)
        for folder in (SHARED.parent, SHARED):
            folder.chmod(folder.stat().st_mode | 0o555)
        for file in own.glob("pgdense.*") if (own := directory()) else ():
            shutil.copyfile(file, SHARED / file.name).chmod(0o644)
    except OSError as error:
        raise PgdenseError(
            f"cannot write {SHARED}: {error.strerror}",
            "Run this as the user who installed pgdense.",
        ) from None
    return SHARED


@contextmanager
def locked(name: str, seconds: float) -> Iterator[bool]:
    """Yield False if another process still holds the lock after so long. Any other failure passes.

    The system frees the lock of a process that dies.
    """
    deadline, is_free = time.monotonic() + seconds, True
    with ExitStack() as held:
        with suppress(OSError):
            if os.name == "posix" and (own := directory()):
                file = held.enter_context((own / f".{name}").open("w"))
                while not (is_free := _try_to_lock(file)) and time.monotonic() < deadline:
                    time.sleep(0.01)
                if is_free:
                    held.callback(_remove, Path(file.name))
        yield is_free


def _try_to_lock(file: Any) -> bool:
    import fcntl

    with suppress(BlockingIOError):
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # unlike flock, not inherited by a fork
        return True
    return False


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()

"""Keeps compiled kernels on disk. The cache only saves time, so nothing in it can fail a run.

numba's own cache refuses to work without a writable directory, and runs whatever a damaged file
holds. Here each compiled signature is one file with a checksum, and any other file is a miss.
"""

import hashlib
import logging
import os
import pickle
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib import resources
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numba
import platformdirs
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys

from pgdense.compute.processors import portable_processors
from pgdense.errors import PgdenseError
from pgdense.version import __version__

# Whoever can write here can as well change the package's code, so its owner needs no check.
SHARED = Path(__file__).parents[1] / "__pycache__" / f"kernels-{__version__}"

on_miss: list[Callable[[], None]] = []  # called whenever a kernel has to be compiled

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_LONGEST_WAIT = 30  # seconds, after which the process that has claimed a kernel may be stopped


class KernelCache(caching.NullCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        if not (code := self._find(signature, context.codegen())):
            return None
        if b"NRT_" in code:  # of all that numba prepares for compiling, loading may need only this
            rtsys.initialize(context)
        return compiler.CompileResult._rebuild(context, *pickle.loads(code))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # Dynamic globals are addresses, which hold in this process alone.
        if (own := directory()) and not compiled.library.has_dynamic_globals:
            name = self._name(signature, compiled.codegen.magic_tuple())
            _write(own / name, serialize.dumps(compiled._reduce()))

    @contextmanager
    def claimed(self, signature: Any, codegen: Any, waits: bool) -> Iterator[bool]:
        """Keep other processes from compiling a kernel too. Yield whether it is ours to compile."""
        if self._find(signature, codegen):
            yield False
            return
        for notify in (_explain_the_pause, *on_miss):
            notify()
        name = self._name(signature, codegen.magic_tuple())
        with _locked(name, _LONGEST_WAIT if waits else 0) as is_ours:
            yield is_ours

    def _find(self, signature: Any, codegen: Any) -> bytes | None:
        target, own = codegen.magic_tuple(), directory()
        if own and (code := _read(own / self._name(signature, target), _is_private)):
            return code
        for processor in portable_processors() if os.access(SHARED, os.X_OK) else ():
            if code := _read(SHARED / self._name(signature, (target[0], processor, ""))):
                return code
        return None

    def _name(self, signature: Any, target: tuple[str, str, str]) -> str:
        function = self._function
        digest = _hash(_code_hash(function), signature, _fields(signature), target, _compiler())
        return f"{function.__module__}.{function.__qualname__}-{digest}"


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
            f"cannot write {SHARED}: {error.strerror}", "Run this as the user who installed pgdense."
        ) from None
    return SHARED


@cache
def _explain_the_pause() -> None:
    logging.getLogger(__name__).warning(
        "Compiling pgdense's kernels. This takes some seconds, once; they are then cached."
    )


@cache
def _compiler() -> str:
    ours = (resources.files("pgdense.compute") / "compiler.py").read_bytes()
    return _hash(ours, numba.__version__, sys.implementation.cache_tag)


@cache
def _code_hash(function: Any) -> str:
    """Hash a function with the helpers and constants that are compiled into it."""

    def described(value: Any) -> Any:
        if inner := getattr(value, "__wrapped__", None):
            return _code_hash(inner), getattr(value, "options", None)
        if isinstance(value, CodeType):  # whose text has its address
            constants = [described(each) for each in value.co_consts if each != function.__doc__]
            return value.co_code, value.co_names, constants
        return _described_class(value) if isinstance(value, type) else value

    used = [function.__code__, *map(function.__globals__.get, function.__code__.co_names)]
    return _hash([described(value) for value in used if not isinstance(value, ModuleType)])


def _described_class(kind: Any) -> tuple[Any, ...]:
    return kind.__module__, kind.__qualname__, getattr(kind, "_fields", ())


def _fields(types: Any) -> list[Any]:
    """List the named tuples in a signature, whose text leaves out the names of their fields."""
    return [
        (_described_class(each.instance_class), _fields(each))
        for each in types
        if isinstance(each, numba.types.BaseNamedTuple)
    ]


def _read(path: Path, trusts: Callable[[os.stat_result], bool] | None = None) -> bytes | None:
    with suppress(OSError), path.open("rb") as file:
        # Whoever can write above the directory could have put another in its place.
        if not trusts or trusts(os.fstat(file.fileno())):
            checksum, code = file.read(_CHECKSUM_BYTES), file.read()
            if checksum == hashlib.sha256(code).digest():
                return code
    return None


def _write(path: Path, code: bytes) -> None:
    with suppress(OSError):
        descriptor, draft = tempfile.mkstemp(dir=path.parent)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(hashlib.sha256(code).digest() + code)
            Path(draft).replace(path)
        finally:
            Path(draft).unlink(missing_ok=True)


@contextmanager
def _locked(name: str, seconds: float) -> Iterator[bool]:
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


@cache
def directory() -> Path | None:
    """Return the first that we can write and no other user can, since the files are pickles."""
    for candidate in (_in_the_users_cache, _among_temporary_files):
        with suppress(OSError, RuntimeError):  # the latter, if there is no home at all
            path = candidate()
            path.mkdir(0o700, parents=True, exist_ok=True)
            if _is_private(path.lstat()) and os.access(path, os.W_OK):
                return path
    return None


def _in_the_users_cache() -> Path:
    root = numba.config.CACHE_DIR or platformdirs.user_cache_dir("pgdense")
    return Path(root, f"kernels-{__version__}").expanduser()


def _among_temporary_files() -> Path:
    user = os.geteuid() if os.name == "posix" else "own"
    return Path(tempfile.gettempdir(), f"pgdense-{user}-kernels-{__version__}")


def _is_private(status: os.stat_result) -> bool:
    if os.name != "posix":  # on Windows both places are in the user's profile
        return True
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _hash(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

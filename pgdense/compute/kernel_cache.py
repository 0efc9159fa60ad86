"""Keeps compiled kernels on disk. The cache only saves time, so nothing in it can fail a run.

numba's own cache refuses to work without a writable directory, and runs whatever a damaged file
holds. Here each compiled signature is one file with a checksum, and any other file is a miss.
"""

import hashlib
import logging
import os
import pickle
import stat
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numba
import platformdirs
from numba.core import caching, compiler, serialize

from pgdense.version import __version__

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(caching.NullCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        path = self._path(signature, context.codegen())
        if code := path and _read(path):
            return compiler.CompileResult._rebuild(context, *pickle.loads(code))
        _explain_the_pause()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        path = self._path(signature, compiled.codegen)
        # Dynamic globals are addresses, which hold in this process alone.
        if path and not compiled.library.has_dynamic_globals:
            _write(path, serialize.dumps(compiled._reduce()))

    def _path(self, signature: Any, codegen: Any) -> Path | None:
        function, directory = self._function, _directory()
        built_for = (codegen.magic_tuple(), numba.__version__, sys.implementation.cache_tag)
        digest = _hash(_code_hash(function), signature, _fields(signature), built_for)
        return directory and directory / f"{function.__module__}.{function.__qualname__}-{digest}"


@cache
def _explain_the_pause() -> None:
    logging.getLogger(__name__).warning(
        "Compiling pgdense's kernels. This takes some seconds, once; they are then cached."
    )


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


def _read(path: Path) -> bytes | None:
    with suppress(OSError), path.open("rb") as file:
        # Whoever can write above the directory could have put another in its place.
        if _is_private(os.fstat(file.fileno())):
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


@cache
def _directory() -> Path | None:
    """The first that we can write and no other user can, since the files are pickles."""
    for candidate in (_in_the_users_cache, _among_temporary_files):
        with suppress(OSError, RuntimeError):  # the latter, if there is no home at all
            directory = candidate()
            directory.mkdir(0o700, parents=True, exist_ok=True)
            if _is_private(directory.lstat()) and os.access(directory, os.W_OK):
                return directory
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

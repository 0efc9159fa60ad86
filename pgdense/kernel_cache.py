"""Keeps compiled kernels on disk. The cache only saves time, so nothing in it can fail a run.

numba's own cache refuses to work without a writable directory, and runs whatever a damaged file
holds. Here each compiled signature is one file with a checksum, and any other file is a miss.
"""

import hashlib
import os
import pickle
import re
import stat
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core import caching, compiler, serialize

_DECORATED = re.compile(rb"@(kernel|inline|helper|separate)")
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(caching.NullCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        path = self._path(signature, context.codegen())
        code = path and _read(path)
        return compiler.CompileResult._rebuild(context, *pickle.loads(code)) if code else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        path = self._path(signature, compiled.codegen)
        # Dynamic globals are addresses, which hold in this process alone.
        if path and not compiled.library.has_dynamic_globals:
            _write(path, serialize.dumps(compiled._reduce()))

    def _path(self, signature: Any, codegen: Any) -> Path | None:
        built_for = (signature, codegen.magic_tuple(), numba.__version__, sys.version)
        directory = _directory()
        return directory and directory / f"{self._name}-{_short_hash(repr(built_for).encode())}"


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
    return Path(root, f"kernels-{_sources_hash()}").expanduser()


def _among_temporary_files() -> Path:
    user = os.geteuid() if os.name == "posix" else "own"
    return Path(tempfile.gettempdir(), f"pgdense-{user}-kernels-{_sources_hash()}")


def _is_private(status: os.stat_result) -> bool:
    if os.name != "posix":  # on Windows both places are in the user's profile
        return True
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _sources_hash() -> str:
    """Of all the files with kernels, since a kernel holds copies of helpers from other files."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return _short_hash(b"".join(source for source in sources if _DECORATED.search(source)))


def _short_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]

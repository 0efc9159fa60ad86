"""Keeps compiled kernels on disk. The cache only saves time, so nothing in it can fail a run.

numba's own cache refuses to work without a writable directory, and runs whatever a damaged file
holds. Here each compiled signature is one file with a checksum, and any other file is a miss.
"""

import hashlib
import logging
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import resources
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numba
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys

from pgdense.compute.cache_directory import SHARED, directory, is_private, locked
from pgdense.compute.compiling import on_miss, uncollected
from pgdense.compute.processors import portable_processors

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
        _explain_the_pause()
        for notify in on_miss.copy():
            notify()
        name = self._name(signature, codegen.magic_tuple())
        with locked(name, _LONGEST_WAIT if waits else 0) as is_ours, uncollected():
            yield is_ours

    def _find(self, signature: Any, codegen: Any) -> bytes | None:
        target, own = codegen.magic_tuple(), directory()
        if own and (code := _read(own / self._name(signature, target), is_private)):
            return code
        for processor in portable_processors() if os.access(SHARED, os.X_OK) else ():
            if code := _read(SHARED / self._name(signature, (target[0], processor, ""))):
                return code
        return None

    def _name(self, signature: Any, target: tuple[str, str, str]) -> str:
        function = self._function
        digest = _hash(_code_hash(function), signature, _fields(signature), target, _compiler())
        return f"{function.__module__}.{function.__qualname__}-{digest}"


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

    names = function.__code__.co_names
    used = [function.__code__, function.__defaults__, *map(function.__globals__.get, names)]
    for module in [each for each in used if isinstance(each, ModuleType)]:
        if module.__name__.startswith("pgdense."):
            used += map(vars(module).get, names)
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


def _hash(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

"""Marks the functions that numba compiles. numba itself is imported when one is first called."""

from collections.abc import Callable
from functools import update_wrapper
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Bytes = NDArray[np.uint8]

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they can do without numba's runtime. Its atomic reference counts
# would otherwise be contended by every thread that passes the same arrays to a helper.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


class Kernel:
    """This stands in for numba's dispatcher, both for Python and for other kernels."""

    def __init__(self, function: Callable[..., Any], **options: bool) -> None:
        update_wrapper(self, function)
        self.function, self.options = function, _OPTIONS | options

    @property
    def dispatcher(self) -> Any:
        if "_dispatcher" not in vars(self):
            import numba

            from pgdense.compute.kernel_cache import KernelCache

            dispatcher = numba.njit(**self.options)(self.function)
            if not self.options.get("no_cpython_wrapper"):
                dispatcher._cache = KernelCache(self.function)
            vars(self).setdefault("_dispatcher", dispatcher)  # the first thread to get here wins
        return vars(self)["_dispatcher"]

    @property
    def _numba_type_(self) -> Any:
        return self.dispatcher._numba_type_

    def __call__(self, *arguments: Any) -> Any:
        return self.dispatcher(*arguments)


def kernel(function: Function) -> Function:
    """Python calls this function. It is compiled on first need, and cached on disk."""
    return cast(Function, Kernel(function))


def inline(function: Function) -> Function:
    """Only kernels call this function, and each gets a copy of it."""
    return cast(Function, Kernel(function, forceinline=True, no_cpython_wrapper=True))


def helper(function: Function) -> Function:
    """Only kernels call this function, which is too large to copy into each place of call."""
    return cast(Function, Kernel(function, no_cpython_wrapper=True))


def separate(function: Function) -> Function:
    """This function is compiled once, and a kernel is handed its `address_of` as an argument."""
    return cast(Function, Kernel(function, no_cfunc_wrapper=False))


def address_of(function: Any, *arguments: Any) -> Any:
    """Return a `separate` function as a value that a kernel can call with arguments like these."""
    import numba

    if numba.config.DISABLE_JIT:
        return function
    types = tuple(map(numba.typeof, arguments))
    function.dispatcher.compile(types)
    found = numba.types.CompileResultWAP(function.dispatcher.overloads[types])
    # Unless it is told the type, numba spends a millisecond on it at each call of a kernel.
    return SimpleNamespace(
        __wrapper_address__=found.__wrapper_address__, _numba_type_=numba.typeof(found)
    )

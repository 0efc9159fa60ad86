"""Marks the functions that numba compiles. numba itself is imported when one is first called."""

from collections.abc import Callable
from functools import cache, cached_property, partial, update_wrapper
from types import SimpleNamespace
from typing import Any, ClassVar, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from pgdense.compute.compiling import uncollected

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

    # While this is set, kernels run as plain Python, and it gathers what would have been compiled.
    wanted: ClassVar[dict[tuple["Kernel", Any], None] | None] = None

    def __init__(self, function: Callable[..., Any], **options: bool) -> None:
        update_wrapper(self, function)
        self.function, self.options = function, _OPTIONS | options

    @property
    def dispatcher(self) -> Any:
        return vars(self).get("Entry") or self._make("Entry")

    @property
    def _numba_type_(self) -> Any:
        return (vars(self).get("Callee") or self._make("Callee"))._numba_type_

    def _make(self, kind: str) -> Any:
        made = self.function
        if compiler := _compiler():
            made = getattr(compiler, kind)(self.function, self.options)
        return vars(self).setdefault(kind, made)  # the first thread to get here wins

    def __call__(self, *arguments: Any) -> Any:
        if not self.options.get("no_cpython_wrapper"):
            if self.wanted is None:
                return self.dispatcher(*arguments)
            self.wanted[self, self.dispatcher.types_of(*arguments)] = None
        return self.function(*arguments)


@cache
def _compiler() -> Any:
    with uncollected():
        import numba

        from pgdense.compute import compiler

    return None if numba.config.DISABLE_JIT else compiler


class _Intrinsic(Kernel):
    @cached_property
    def _numba_type_(self) -> Any:
        from pgdense.compute.compiler import type_of_intrinsic

        return type_of_intrinsic(self.function)


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """This is numba's decorator of that name, but it waits to import numba."""
    return _Intrinsic(definition, no_cpython_wrapper=True)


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
    import numba.experimental.function_type

    if numba.config.DISABLE_JIT:
        return function
    types = function.dispatcher.types_of(*arguments)
    if Kernel.wanted is not None:
        Kernel.wanted[function, types] = None
        interpreted: Any = partial(function.function)
        returns = numba.typeof(function.__annotations__["return"]())
        interpreted._numba_type_ = numba.types.FunctionType(returns(*types))
        return interpreted
    function.dispatcher.compile(types)
    found = numba.types.CompileResultWAP(function.dispatcher.overloads[types])
    # Unless it is told the type, numba spends a millisecond on it at each call of a kernel.
    return SimpleNamespace(
        __wrapper_address__=found.__wrapper_address__, _numba_type_=numba.typeof(found)
    )

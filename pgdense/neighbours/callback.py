"""Lets a kernel call Python, for a geodesic or for a user's function."""

import ctypes
import itertools
import math
from collections.abc import Callable
from typing import Any, Self

from pgdense.compute.kernels import intrinsic


class Callback:
    """Kernels can call this Python function of two rows for the length of a `with` block.

    An exception cannot pass through a kernel. So the first one is kept for the block's end, and
    every call after it, or after that end, gets NaN at once.
    """

    def __init__(self, function: Callable[[int, int], float]) -> None:
        self._function: Callable[[int, int], float] | None = function
        self._error: Exception | None = None
        self._counter = itertools.count()
        self._callback = _CALLBACK(self._call)
        self.address = ctypes.cast(self._callback, ctypes.c_void_p).value or 0
        self.calls = 0

    def _call(self, first: int, second: int) -> float:
        next(self._counter)  # unlike +=, atomic across threads
        ask = self._function
        try:
            return math.nan if ask is None else float(ask(first, second))
        except Exception as error:
            self._function, self._error = None, error
            return math.nan

    def __enter__(self) -> Self:
        return self

    def __exit__(self, interruption: object, *details: object) -> None:
        self._function, self.calls = None, next(self._counter)
        if interruption:
            _ABANDONED.append(self)  # a kernel may still be running, and about to call
        elif self._error:
            raise self._error


def mutual(
    predicate: Callable[[Any, Any], object], item: Callable[[int], Any]
) -> Callable[[int, int], float]:
    """Test two rows' items. Neighbourhood must be mutual, so either order counts."""

    def holds(first: int, second: int) -> float:
        a, b = item(first), item(second)
        return bool(predicate(a, b) or predicate(b, a))

    return holds


_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int64, ctypes.c_int64)
_ABANDONED: list[Callback] = []


@intrinsic
def call_back(typing_context: Any, address: Any, first: Any, second: Any) -> Any:
    """Call a `Callback` by its address. A plain integer argument keeps the kernel cacheable."""
    from llvmlite import ir
    from numba import types

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function = ir.FunctionType(ir.DoubleType(), [ir.IntType(64)] * 2)
        return builder.call(builder.inttoptr(arguments[0], function.as_pointer()), arguments[1:])

    return types.float64(types.int64, types.int64, types.int64), generate

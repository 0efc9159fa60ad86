"""The neighbour rule, `distance <= eps`, as bounds on a squared straight-line distance."""

import ctypes
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


class Radius(NamedTuple):
    """Squared distances up to `within` are neighbours; those above `beyond` are not.

    The sliver between the two is put to the `Referee` at address `referee`.
    """

    eps: float
    within: float
    beyond: float
    referee: int = 0


def straight_radius(eps: float) -> Radius:
    """A radius with no sliver, which agrees with ST_DWithin's `sqrt(squares) <= eps` to the bit."""
    limit = eps * eps
    while math.sqrt(limit) > eps:
        limit = math.nextafter(limit, 0)
    while math.sqrt(math.nextafter(limit, math.inf)) <= eps:
        limit = math.nextafter(limit, math.inf)
    return Radius(eps, limit, limit)


class Referee:
    """A Python distance between two rows that kernels can call. Keep it alive while they run."""

    def __init__(self, distance: Callable[[int, int], float]) -> None:
        self._verdicts: list[None] = []
        verdicts = self._verdicts

        def counted(first: int, second: int) -> float:
            verdicts.append(None)  # unlike +=, atomic across threads
            return distance(first, second)

        self._callback = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int64, ctypes.c_int64)(counted)
        self.address = ctypes.cast(self._callback, ctypes.c_void_p).value or 0

    @property
    def calls(self) -> int:
        return len(self._verdicts)


@intrinsic  # type: ignore[untyped-decorator]
def ask_referee(typing_context: Any, address: Any, first: Any, second: Any) -> Any:
    """Call a `Referee` by its address. A plain integer argument keeps the kernel cacheable."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function = ir.FunctionType(ir.DoubleType(), [ir.IntType(64)] * 2)
        return builder.call(builder.inttoptr(arguments[0], function.as_pointer()), arguments[1:])

    return types.float64(types.int64, types.int64, types.int64), generate

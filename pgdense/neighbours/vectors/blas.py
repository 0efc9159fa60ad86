"""Lets a kernel multiply matrices with SciPy's BLAS, on the kernel's own thread."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from pgdense.compute.kernels import intrinsic

_LOCK = threading.Lock()
_LIMIT = ExitStack()
_users = 0


@cache
def sgemm_address() -> int:
    from numba.extending import get_cython_function_address

    return get_cython_function_address("scipy.linalg.cython_blas", "sgemm")


@intrinsic
def dot_rows(typing_context: Any, sgemm: Any, left: Any, right: Any, products: Any) -> Any:
    """Put `left @ right.T` in the first columns of `products`.

    numba's own `dot` needs the runtime that kernels do without.
    """
    from llvmlite import ir
    from numba import types
    from numba.core import cgutils

    matrix = types.Array(types.float32, 2, "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def pointer(value: Any) -> Any:
            return cgutils.alloca_once_value(builder, value)

        def size(array: Any, axis: int) -> Any:
            return pointer(builder.trunc(builder.extract_value(array.shape, axis), ir.IntType(32)))

        a, b, c = (context.make_array(matrix)(context, builder, each) for each in arguments[1:])
        rows, columns, width = size(a, 0), size(b, 0), size(a, 1)
        transposed, plain = (pointer(ir.IntType(8)(ord(letter))) for letter in "TN")
        one, zero = (pointer(ir.FloatType()(factor)) for factor in (1, 0))
        # BLAS goes by columns, so it sees each matrix transposed.
        given = [transposed, plain, columns, rows, width, one, b.data, width, a.data, width]
        given += [zero, c.data, size(c, 1)]
        function = ir.FunctionType(ir.VoidType(), [each.type for each in given])
        builder.call(builder.inttoptr(arguments[0], function.as_pointer()), given)
        return context.get_dummy_value()

    return types.void(types.int64, matrix, matrix, matrix), generate


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    sgemm_address()  # which loads its library
    return ThreadpoolController()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS from starting threads of its own, as the pool already fills the cores.

    The setting is the whole process's, so the last run that needs it puts it back.
    """
    global _users
    with _LOCK:
        if not _users:
            _LIMIT.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _LOCK:
            _users -= 1
            if not _users:
                _LIMIT.close()

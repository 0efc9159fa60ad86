"""The trimmed compiler gives what Python does, and leaves numba as it was for others."""

import gc

import numba
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pgdense.compute.kernels import inline, kernel
from pgdense.neighbours.radius import Radius


@inline
def clamped(value, low, high):
    return min(max(value, low), high)


@kernel
def extremes(a, b, c, whole):
    return min(a, b, c), max(a, b), max(whole, a if a > 0 else b), clamped(whole, 0, 9)


@kernel
def reach_of_first(radius, values):
    return radius.eps + values[0]


@given(st.floats(), st.floats(), st.floats(), st.integers(-(2**53), 2**53))
def test_min_and_max_are_pythons_even_for_nan_and_signed_zero(a, b, c, whole):
    expected = extremes.function(a, b, c, whole)
    assert np.array(extremes(a, b, c, whole)).tobytes() == np.array(expected, float).tobytes()


def test_a_read_only_array_needs_no_kernel_of_its_own():
    radius, frozen = Radius(1.0, 1.0, 1.0), np.frombuffer(np.array([2.0]).tobytes())
    assert [reach_of_first(radius, each) for each in (frozen, np.ones(1), frozen)] == [3, 2, 3]
    assert len(reach_of_first.dispatcher.signatures) == 1
    assert gc.isenabled()


def test_a_users_own_numba_function_is_compiled_as_usual():
    extremes(1.0, 2.0, 3.0, 4)
    own = numba.njit(lambda radius: max([radius.eps * step for step in range(3)]))
    assert own(Radius(2.0, 0.0, 0.0)) == 4

"""Weights as integers, so that a sum is the same in any order."""

import math

import numpy as np

from pgdense.compute.kernels import Floats, Ints

ALMOST = 1 - 1e-9  # so that a sum that truly reaches a threshold, as three thirds do, is not short


def fixed_point(weights: Floats | None, count: int, threshold: float) -> tuple[Ints, int]:
    """The weights of `count` rows, 1 by default, and the threshold, on one integer scale.

    Rounding up, to ten digits of the threshold, means that weights which truly reach it, such as
    three thirds, never fall short.
    """
    if weights is None:
        return np.ones(count, np.int64), min(math.ceil(threshold), count + 1)
    scale = 10.0 ** (10 - math.ceil(math.log10(threshold)))
    # The nudge keeps 0.07 * 1e9, which is a hair above a whole number, from rounding up.
    units = np.fmin(np.append(weights, threshold), threshold) * (scale * (1 - 1e-14))
    whole_units = np.ceil(units).astype(np.int64)
    return whole_units[:-1], int(whole_units[-1])

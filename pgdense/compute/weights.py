"""These sums and medians of weights are the same in any order."""

import math

import numpy as np

from pgdense.compute.kernels import Floats, Ints

ROUNDING = 4 * 2.0**-52  # of a difference of two distances, relative to the coordinates
ALMOST = 1 - 1e-9  # so that a sum that truly reaches a threshold, as three thirds do, is not short


def fixed_point(weights: Floats | None, count: int, threshold: float) -> tuple[Ints, int]:
    """Put the weights of `count` rows, 1 by default, and a threshold on one integer scale.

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


def medians(values: Floats, groups: Ints, count: int, weights: Floats | None = None) -> Floats:
    """Return the lower median in each of `count` groups, and 0 for an empty one."""
    if weights is None and count == 1 and len(values):
        return np.partition(values, (len(values) - 1) // 2)[[(len(values) - 1) // 2]]
    weights = np.ones(len(values)) if weights is None else weights
    order, totals = np.lexsort((values, groups)), np.bincount(groups, weights, count)
    middles = np.searchsorted(weights[order].cumsum(), totals.cumsum() - totals / 2)
    return np.where(totals > 0, np.append(values[order], 0)[middles], 0.0)

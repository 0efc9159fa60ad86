"""The two ways of clustering complex objects that integrated multi-step clustering replaces.

Both use pgdense's own exact distances, which stop as soon as a pair is decided, on all cores. Only
the measuring of pairs is timed: the cluster expansion after it is left out, in their favour.
"""

import time
from typing import NamedTuple

import numba
import numpy as np

from pgdense.compute.pool import Pool, chunks
from pgdense.neighbours.metrics import Metric, exact_distance, new_workspace


class Cost(NamedTuple):
    seconds: float
    exact_distances: int


@numba.njit(nogil=True)
def _measure(metric, firsts, seconds, enough, limit, workspace):
    near = 0
    for pair in range(len(firsts)):
        near += (
            exact_distance(metric, firsts[pair], seconds[pair], enough, limit, workspace) <= limit
        )
    return near


def refine(metric: Metric, pairs: np.ndarray, eps: float, stop_early: bool = True) -> Cost:
    firsts, seconds = np.ascontiguousarray(pairs.T)
    limits = (eps, eps) if stop_early else (0.0, np.inf)
    calls = [
        (metric, firsts[start:stop], seconds[start:stop], *limits, new_workspace(metric))
        for start, stop in chunks(len(pairs), 1024)
    ]
    _measure(*calls[0])
    started = time.perf_counter()
    with Pool() as pool:
        pool.map(_measure, calls)
    return Cost(time.perf_counter() - started, len(pairs))


def full_scan(metric: Metric, eps: float, sample: int, stop_early: bool = True) -> Cost:
    """Every pair once, timed on a sample."""
    count = len(metric.boxes)
    pairs = np.random.default_rng(0).integers(0, count, (sample, 2))
    everything = count * (count - 1) // 2
    # In order of their first row, as a scan would meet them.
    took = refine(metric, pairs[np.argsort(pairs[:, 0])], eps, stop_early).seconds
    return Cost(took * everything / sample, everything)

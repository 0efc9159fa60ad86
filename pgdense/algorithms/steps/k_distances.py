"""Reads values of eps off the sorted k-distance curve, which the papers do by eye."""

import math

import numpy as np

from pgdense.compute.kernels import Floats

_DEPTH = 1.5  # how many times rarer than the peaks beside it a valley must be
_SHARES = np.arange(101) / 100


def curve(distances: Floats) -> Floats:
    """Return the least distance that 0, 1, ... 100% of the rows do not exceed."""
    ordered = np.sort(distances)
    return ordered[np.maximum(-(-np.arange(101) * len(ordered) // 100) - 1, 0)]


def knee(percentiles: Floats) -> float:
    """Return the point farthest below the chord. The last percent would swamp the rest."""
    chord = percentiles[0] + (percentiles[99] - percentiles[0]) * _SHARES[:100] / _SHARES[99]
    return float(percentiles[np.argmax(chord - percentiles[:100])])


def density_levels(distances: Floats, rows: float) -> list[float]:
    """Return an eps for each plateau of the curve: the foot of each jump, and the last knee.

    `rows` is how many each distance reaches over.
    """
    distances = np.sort(distances[np.isfinite(distances)])
    if not len(distances):
        return []
    fewest, levels, start = max(2 * rows, len(distances) // 50), [], 0
    positive = distances[distances > 0]
    for valley in _valleys(np.log(positive), rows) if len(positive) >= 2 * fewest else ():
        stop = int(np.searchsorted(distances, math.exp(valley)))
        if min(stop - start, len(distances) - stop) >= fewest:
            levels.append(distances[stop - 1])
            start = stop
    rest = curve(distances[start:])
    # A curve that bends the other way has its knee at its very start.
    return sorted({round_up(level) for level in [*levels, max(knee(rest), rest[50])]})


def _valleys(logs: Floats, rows: float) -> list[float]:
    """A plateau is a peak in the histogram of logarithms, and a jump is a valley between two."""
    # Within one density on a plane, the logarithms scatter by half over the root of k.
    step = 0.05 / math.sqrt(rows)
    bell = np.exp(-0.5 * (np.arange(-15, 16) / 5) ** 2)
    heights = np.convolve(np.bincount(((logs - logs[0]) / step).astype(np.int64)), bell)
    valleys, peak, lowest, bottom = [], 0.0, math.inf, 0
    for position, height in enumerate(heights.tolist()):
        if min(peak, height) > _DEPTH * lowest:
            valleys.append(logs[0] + (bottom - 14.5) * step)
            peak = 0.0
        if height > peak:
            peak, lowest = height, math.inf
        elif height < lowest:
            lowest, bottom = height, position
    return valleys


def round_up(value: float) -> float:
    """Round to two significant digits, which is all that such a choice deserves."""
    rounded = float(f"{value:.2g}")
    if rounded >= value:
        return rounded
    return float(f"{rounded + 10 ** np.floor(np.log10(value) - 1):.2g}")

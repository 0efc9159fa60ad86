"""Totals are sums and extremes over clusters that do not depend on the split into blocks.

A sum is a pair of floats, the second of which holds what the first has rounded away. That is some
thirty digits, so the order of the terms does not show in the sixteen that are kept.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from pgdense.compute.kernels import Floats, Ints, inline, kernel
from pgdense.spec.tables import Aggregate

# Each is an array by cluster. A sum is by cluster, column and half of the pair.
Totals = dict[Aggregate, Floats]

_EXTREMES = {"min": np.minimum, "max": np.maximum}


def terms_of(aggregate: Aggregate, values: Floats) -> Floats:
    """Return what each row adds to an aggregate. For a mean, it adds to a count too."""
    if values.dtype.kind != "f":
        values = np.where(values < 0, np.nan, values)
    is_mean = aggregate.function.endswith("mean")
    return np.column_stack([~np.isnan(values), values]) if is_mean else values


def value_of(aggregate: Aggregate, total: Floats) -> Floats:
    if aggregate.function in _EXTREMES:
        return total
    if aggregate.function == "sum":
        return total[:, 0, 0]
    count, added = total[:, :, 0].T
    with np.errstate(invalid="ignore", divide="ignore"):
        return added / count if aggregate.function == "mean" else count / added


def total_up(columns: Mapping[Aggregate, Floats], members: Ints, starts: Ints) -> Totals:
    """Total the terms of rows, or earlier totals. Sums pass over NaN."""
    totals = {}
    for aggregate, column in columns.items():
        if extreme := _EXTREMES.get(aggregate.function):
            totals[aggregate] = extreme.reduceat(column[members], starts[:-1])
            continue
        terms = column.reshape(*column.shape, *[1] * (3 - column.ndim))
        totals[aggregate] = np.zeros((len(starts) - 1, terms.shape[1], 2))
        _add_up(np.ascontiguousarray(terms), members, starts, totals[aggregate])
    return totals


def combine(ids: Sequence[Ints], blocks: Sequence[Totals]) -> Totals:
    """Join the totals of several blocks, in the order of the ids."""
    joined = np.concatenate(ids)
    order = np.argsort(joined, kind="stable")
    starts = np.append(np.unique(joined[order], return_index=True)[1], len(order))
    return total_up(
        {n: np.concatenate([block[n] for block in blocks]) for n in blocks[0]}, order, starts
    )


def quotients(sums: Floats, counts: Floats) -> Floats:
    """Divide with one rounding, so that the mean of equal values is that value."""
    high, low, counts = sums[:, :, 0], sums[:, :, 1], counts.reshape(-1, 1)
    with np.errstate(all="ignore"):
        rough = high / counts
        # Veltkamp's split gives halves whose products with a count are exact.
        scaled = rough * (2**27 + 1)
        upper = scaled - (scaled - rough)
        rest = ((high - upper * counts) - (rough - upper) * counts + low) / counts
    return rough + np.nan_to_num(rest, posinf=0, neginf=0)


@kernel
def _add_up(terms: Floats, members: Ints, starts: Ints, sums: Floats) -> None:
    for index in range(len(sums)):
        for column in range(terms.shape[1]):
            high, low = 0.0, 0.0
            for entry in range(starts[index], starts[index + 1]):
                for half in range(terms.shape[2]):
                    term = terms[members[entry], column, half]
                    high, error = two_sum(high, term if term == term else 0.0)
                    low += error
            sums[index, column, 0], sums[index, column, 1] = two_sum(high, low)


@inline
def two_sum(a: float, b: float) -> tuple[float, float]:
    """Return the rounded sum, and exactly what that misses, as Knuth does."""
    total = a + b
    back = total - a
    return total, (a - (total - back)) + (b - back) if np.isfinite(total) else 0.0

"""Run an algorithm on a dataset in memory. Tables and arrays both come through here."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from pgdense.algorithms.base import Fit
from pgdense.compute.pool import Pool
from pgdense.compute.rows import NONE
from pgdense.errors import SourceChangedError
from pgdense.neighbours.dataset import Dataset
from pgdense.neighbours.interface import Neighbours, Work
from pgdense.neighbours.kinds import neighbours_in
from pgdense.spec.request import Request
from pgdense.spec.tables import FINITE, FLOAT, INTEGER, OTHER_ROW

Answer = TypeVar("Answer")


def no_fit() -> Fit:
    return Fit(np.empty(0, np.int64), np.empty(0, np.bool_))


def on_neighbours(
    dataset: Dataset, pool: Pool, work: Callable[[Neighbours], Answer], if_empty: Answer
) -> tuple[Answer, Work]:
    if not dataset.rows.valid.any():
        return if_empty, Work()
    with neighbours_in(dataset, pool) as neighbours:
        answer = work(neighbours)
    return answer, neighbours.work


def fit_rows(request: Request, stored: Mapping[str, Any] | None, neighbours: Neighbours) -> Fit:
    """Fit the requested algorithm, and check its answer. Another row is then known by its key."""
    algorithm, count = request.measured(neighbours.space.length), len(neighbours)
    if stored and any(len(column) != count for column in stored.values()):
        raise SourceChangedError
    fit = algorithm.refit(neighbours, stored) if stored else algorithm.fit(neighbours)

    declaration, columns = request.declaration, dict(fit.columns)
    aggregated = {each.of for each in declaration.aggregates} - {"weight", *declaration.measures}
    if wrong := columns.keys() ^ {*(each.name for each in declaration.own_labels), *aggregated}:
        raise TypeError(f"{declaration.name} declares or gives, but not both: {', '.join(wrong)}")
    for name, column in {"labels": fit.labels, "is_core": fit.is_core, **columns}.items():
        if len(column) != count:
            raise TypeError(f"{declaration.name} must give {name} one value for each row")
    if fit.labels.dtype.kind != "i" or fit.labels.min() < NONE:
        raise TypeError(f"the labels of {declaration.name} must be integers from 0, or NONE")
    keys = neighbours.rows.keys
    for name, kind, *_ in declaration.own_labels:
        if kind == OTHER_ROW:
            columns[name] = np.where(columns[name] == NONE, keys, keys[columns[name]])
        elif kind in (FLOAT, FINITE):
            columns[name] = columns[name].astype(np.float64, copy=False)
        elif kind == INTEGER and columns[name].max() >= 2**31:
            raise TypeError(f"{name} of {declaration.name} is too large for an integer")
    return replace(fit, columns=columns)

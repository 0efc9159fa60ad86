"""Clusters shapes that have been read, with PostGIS as the filter where distances are costly."""

from dataclasses import replace
from functools import partial

import numpy as np

from pgdense.algorithms.labels import Components
from pgdense.compute.kernels import Ints
from pgdense.compute.pool import Pool
from pgdense.compute.rows import Rows
from pgdense.compute.store import Store
from pgdense.engine.objects import (
    find_object_components,
    for_a_predicate,
    place_shapes,
    with_predicate,
)
from pgdense.geometry.regions import probe_boxes
from pgdense.geometry.repairs import repaired
from pgdense.geometry.shapes import Shapes
from pgdense.geometry.space import Space
from pgdense.neighbours.metrics import MINIMUM
from pgdense.neighbours.multistep import Filter, Lists, Search
from pgdense.neighbours.tree import TreeFilter
from pgdense.postgres.reading.candidates import RangeQueries, are_bound_copies, resolve_predicate
from pgdense.scan.task import Task


def may_query(task: Task) -> bool:
    """Whether `cluster_shapes` may send statements, and so must stay on the caller's thread."""
    has_costly_pairs = task.metric != "distance" and not task.needs_all_rows
    return has_costly_pairs or isinstance(task.arguments.get("predicate"), str)


def cluster_shapes(
    task: Task,
    rows: Rows,
    shapes: Shapes,
    groups: Ints | None,
    space: Space,
    store: Store,
    are_all: bool,
) -> tuple[Rows, Components]:
    """The rows with their places, and their components. A block's rows are not `are_all`."""
    selection, predicate = task.selection, task.arguments.get("predicate")
    placed = place_shapes(shapes, space, store, task.pool, task.metric)
    rows = replace(rows, places=placed.middles)
    placed = for_a_predicate(placed) if predicate else placed
    metric, space, function = placed.metric, placed.space, None
    if isinstance(predicate, str):
        function = resolve_predicate(selection.session, selection.source, predicate)

    def make_filter(search: Search, pool: Pool) -> Filter:
        # A gap is so cheap that a query would cost more, and a block came from a query already.
        if not function and (metric.kind == MINIMUM or not are_all):
            return TreeFilter(search, pool)
        return RangeQueries(
            selection,
            rows.keys,
            _in_company(search, pool) if function else np.flatnonzero(rows.valid),
            *probe_boxes(placed, with_edges=bool(function)),
            pool,
            space=space,
            predicate=function,
        )

    are_bound = function and partial(are_bound_copies, selection, function)
    in_python = predicate if callable(predicate) else None
    with with_predicate(
        metric, in_python, lambda row: repaired(shapes.geometry(row)), task.pool
    ) as (metric, pool):
        return rows, find_object_components(
            task.method, metric, space, rows, groups, pool, make_filter, are_bound
        )


def _in_company(search: Search, pool: Pool) -> Ints:
    """The rows that have another's box within reach. No others are worth a query."""
    counts = np.zeros(len(search.groups), np.int64)

    def count(lists: Lists) -> None:
        counts[lists.rows] = np.diff(lists.starts)

    TreeFilter(search, pool)(np.flatnonzero(search.groups >= 0), count)
    return np.flatnonzero(counts > 1)

"""Scans complex objects: shapes of any type, and feature vectors.

One shape can reach across any block, so objects are not clustered block by block. A source that
outgrows the budget is read in blocks of keys, and its coordinates go to temporary files.
"""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from pgdense.algorithms.labels import Components
from pgdense.blocks import probe_boxes
from pgdense.db.candidates import RangeQueries, resolve_predicate
from pgdense.db.objects import Block, ObjectReader
from pgdense.kernels import Pool
from pgdense.neighbours.metrics import GAP, shape_metric
from pgdense.neighbours.multistep import Filter, Search
from pgdense.neighbours.shapes import join_shapes
from pgdense.neighbours.tree import TreeFilter
from pgdense.objects import (
    SHAPE_METRICS,
    PlacedShapes,
    extent_of,
    find_object_components,
    find_vector_components,
    finite_rows,
    place_shapes,
    standardised,
    widened,
    with_predicate,
)
from pgdense.rows import Rows
from pgdense.scan.task import Scan, Task
from pgdense.space import Space, feature_space, main_distance, outline_space
from pgdense.store import Store

_COPIES = 6  # of a block's bytes that are in memory at once, while it is read and indexed
_MOST_BYTES = 256 * 2**20  # keeps what one statement returns far below PostgreSQL's 1 GB


def scan_objects(task: Task) -> Scan:
    selection, step = task.selection, task.progress.step
    source, predicate = selection.source, task.arguments.get("predicate")
    with step("read"):
        by_features = feature_space(main_distance(task.arguments)) if source.features else None
        function = None
        if isinstance(predicate, str):
            function = resolve_predicate(selection.session, source, predicate)
            selection.stage()  # the predicate must be shown the shapes that were read
        task.check_memory()
        reader = ObjectReader(selection)
        conditions = reader.plan(min(task.budget // _COPIES, _MOST_BYTES))
    store = Store(on_disk=len(conditions) > 1)
    whole = _read(task, reader, conditions, store)
    with step("cluster"):
        extent = extent_of(whole.shapes)
        space = outline_space(task.crs(), extent) if source.features else task.space(extent)
        placed = place_shapes(whole.shapes, space, store, task.pool)
        rows = replace(whole.rows, places=placed.middles)
        if by_features:
            rows = replace(rows, measurable=finite_rows(whole.features))
            groups = selection.groups.merged(rows.groups)
            scaled = task.arguments.get("standardise")
            found = find_vector_components(
                task.method,
                standardised(whole.features) if scaled else whole.features,
                by_features,
                rows,
                groups,
                task.pool,
            )
        else:
            found = _cluster_shapes(task, rows, placed, space, function)
    features = whole.features if source.features else None
    return Scan(rows, found, space, len(conditions), whole.null_geometries, whole.shapes, features)


def _read(task: Task, reader: ObjectReader, conditions: list[str], store: Store) -> Block:
    blocks = []
    with ExitStack() as stack:
        vertices, features = (stack.enter_context(store.stacker()) for _ in range(2))
        for number, condition in enumerate(conditions, 1):
            with task.progress.step("read", f"block {number} of {len(conditions)}"):
                block = reader.read(condition)
                vertices.add(block.shapes.vertices)
                features.add(block.features)
                rest = block.shapes._replace(vertices=np.empty(0))
                blocks.append(block._replace(shapes=rest, features=np.empty(0)))
        return Block(
            Rows.concatenate([block.rows for block in blocks]),
            join_shapes([block.shapes for block in blocks], vertices.array()),
            features.array(),
            sum(block.null_geometries for block in blocks),
        )


def _cluster_shapes(
    task: Task, rows: Rows, placed: PlacedShapes, space: Space, function: tuple[str, str] | None
) -> Components:
    metric = shape_metric(SHAPE_METRICS[task.metric], placed.figures)
    predicate = task.arguments.get("predicate")
    space = widened(space, placed) if predicate else space
    groups = task.selection.groups.merged(rows.groups)

    def make_filter(search: Search, pool: Pool) -> Filter:
        if metric.kind == GAP and not function:  # cheap enough that a query would cost more
            return TreeFilter(search, pool)
        return RangeQueries(
            task.selection,
            rows.keys,
            np.flatnonzero(rows.usable),
            *probe_boxes(placed, space, with_edges=bool(function)),
            pool,
            space=space,
            predicate=function,
        )

    callable_predicate = predicate if callable(predicate) else None
    with with_predicate(metric, callable_predicate, placed.shapes.geometry, task.pool) as (
        metric,
        pool,
    ):
        return find_object_components(
            task.method, metric, space, rows, groups, pool, make_filter, bool(predicate)
        )

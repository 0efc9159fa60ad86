"""Scans a source as one part.

Objects that outgrow the budget but cannot be cut into regions, such as feature vectors or a
continent, are read in ranges of keys, and their coordinates go to temporary files.
"""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import numpy as np

from pgdense.compute.rows import Rows
from pgdense.compute.store import Store
from pgdense.engine.objects import (
    extent_of,
    find_vector_components,
    finite_rows,
    place_shapes,
    standardised,
)
from pgdense.engine.points import find_components
from pgdense.geometry.shapes import join_shapes
from pgdense.geometry.space import feature_space, main_distance, outline_space
from pgdense.postgres.reading.objects import ObjectReader, Objects
from pgdense.postgres.reading.points import Points
from pgdense.postgres.reading.selection import Subset
from pgdense.scan.parts import Part, Scan
from pgdense.scan.shapes import cluster_shapes, may_query
from pgdense.scan.task import Task


def scan_points(task: Task, points: Points) -> Scan:
    groups = task.selection.groups
    with task.progress.step("cluster"):
        space, valid = task.space(points.rows.extent), points.rows.where(points.rows.valid)
        codes = groups.merged(valid.groups)
        found = task.pool.run(find_components, task.method, valid, codes, space, task.pool)
    return Scan.of_one(
        Part(points.rows, found, points.null_geometries, groups.group_values()), space, task.pool
    )


def scan_objects(task: Task, stretch_bytes: int | None) -> Scan:
    selection, reader = task.selection, ObjectReader(task.selection)
    by_features = selection.source.features and feature_space(main_distance(task.arguments))
    with task.progress.step("read"):
        subsets = reader.ranges(stretch_bytes) if stretch_bytes else [Subset()]
    store = Store(on_disk=len(subsets) > 1)
    rows, shapes, features, null_geometries, _ = _read(task, reader, subsets, store)
    with task.progress.step("cluster"):
        groups, extent = selection.groups.merged(rows.groups), extent_of(shapes)
        if by_features:
            space = outline_space(task.crs(), extent)
            places = place_shapes(shapes, space, store, task.pool).middles
            rows = replace(rows, places=places, measurable=finite_rows(features))
            vectors = standardised(features) if task.arguments.get("standardise") else features
            found = task.pool.run(
                find_vector_components, task.method, vectors, by_features, rows, groups, task.pool
            )
        else:
            space = task.space(extent)
            work = partial(cluster_shapes, task, rows, shapes, groups, space, store, True)
            rows, found = work() if may_query(task) else task.pool.run(work)
    group_values = selection.groups.group_values()
    part = Part(
        rows, found, null_geometries, group_values, shapes, features if by_features else None
    )
    return Scan.of_one(part, space, task.pool, len(subsets))


def _read(task: Task, reader: ObjectReader, subsets: list[Subset], store: Store) -> Objects:
    blocks = []
    with ExitStack() as stack:
        vertices, features = (stack.enter_context(store.stacker()) for _ in range(2))
        for number, subset in enumerate(subsets, 1):
            with task.progress.step("read", f"block {number} of {len(subsets)}"):
                block = reader.read(subset)
                vertices.add(block.shapes.vertices)
                features.add(block.features)
                rest = block.shapes._replace(vertices=np.empty(0))
                blocks.append(block._replace(shapes=rest, features=np.empty(0)))
        return Objects(
            Rows.concatenate([block.rows for block in blocks]),
            join_shapes([block.shapes for block in blocks], vertices.array()),
            features.array(),
            sum(block.null_geometries for block in blocks),
            np.concatenate([block.owned for block in blocks]),
        )

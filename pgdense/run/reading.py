"""Read a source into blocks.

Objects that outgrow the budget but cannot be cut into regions, such as feature vectors or a
continent, are read in ranges of keys, and their coordinates go to temporary files.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import numpy as np

from pgdense.compute.rows import Rows
from pgdense.compute.store import Store
from pgdense.errors import ParameterError
from pgdense.geometry.placing import extent_of
from pgdense.geometry.regions import Region
from pgdense.geometry.shapes import join_shapes
from pgdense.geometry.space import NeedsHeightsError, feature_space, outline_space
from pgdense.neighbours.dataset import StandardiseError
from pgdense.postgres.reading.common_columns import Fetched
from pgdense.postgres.reading.groups import Groups
from pgdense.postgres.reading.objects import ObjectReader, bytes_of_a_row
from pgdense.postgres.reading.points import NotOnlyPointsError, PointReader
from pgdense.postgres.reading.selection import Subset
from pgdense.postgres.reading.source import resolve_predicate
from pgdense.run.block import Block
from pgdense.run.planning import Plan, forecast, key_bytes, locator_for, points_in_one_block
from pgdense.run.task import Task
from pgdense.spec.parameters import FEATURES, METRICS, POINTS, SHAPES

Result = TypeVar("Result")


def as_points_if_possible(task: Task, work: Callable[[Task, bool], Result]) -> Result:
    """Call `work` to read points and, if the rows prove to be no points, other objects."""
    source, request, metric = task.selection.source, task.request, task.request.metric
    if isinstance(request.predicate, str):
        resolve_predicate(task.selection.session, source, request.predicate)
    if source.features and FEATURES not in METRICS[metric]:
        raise ParameterError(f"metric {metric} is for geometries, not features", "Leave it out.")
    if source.features:
        return work(task, False)
    if request.standardise:
        raise StandardiseError
    if METRICS[metric] == (FEATURES,):
        raise ParameterError(
            f"metric {metric} needs features", "Name the columns, or leave it out."
        )
    if (
        POINTS in METRICS[metric]
        and not request.predicate
        and source.shape in ("Point", "Geometry")
    ):
        with suppress(NotOnlyPointsError):
            # A column that declares no SRID may turn out to be geocentric, and is then read again.
            with suppress(NeedsHeightsError):
                return work(task, True)
            return work(task, True)
    if SHAPES not in METRICS[metric]:
        raise ParameterError(
            f"metric {metric} is for points, and {source.relation.label} holds other shapes",
            "Use the default metric, which ignores heights, or keep the points with a filter.",
        )
    return work(task, False)


def read_whole(task: Task) -> Block:
    """Read for a task that needs all the rows at once."""
    block = as_points_if_possible(task, read_or_plan)
    assert isinstance(block, Block)
    return block


def read_or_plan(
    task: Task, of_points: bool, workers: int = 1, excess: float = 1.0
) -> Block | Plan:
    """Read the source if it is one block, and else plan its regions."""
    selection, request, step = task.selection, task.request, task.progress.step
    reader, capacity = (
        PointReader(selection, task.heights),
        points_in_one_block(task, excess, key_bytes(task)),
    )
    points = None
    # Most sources fit, and trying costs less than counting.
    if of_points and not request.scheduler and selection.may_have_at_most(1.2 * capacity):
        with step("read"):
            points = reader.read(Subset(limit=capacity))
    if not points:
        with step("plan"):
            if isinstance(request.predicate, str) and not selection.is_repeatable():
                selection.stage()  # the predicate must be shown the shapes that were read
            expected = forecast(task, of_points, workers, excess)
            if (
                selection.key_width
                and expected.peak + expected.rows * key_bytes(task) > task.budget
            ):
                selection.rank_in_database()
        if expected.plan:
            return expected.plan
        if not of_points:
            return _read_objects(task, expected.range_bytes)
        with step("read"):
            points = reader.read_all(expected.rows)
    return Block.of(points, selection, task.space(points.rows.extent))


def read_region(task: Task, plan: Plan, region: Region) -> Block:
    selection = task.selection
    selection.groups = Groups(selection.session, selection.source.groups)  # with codes of its own
    reader = PointReader(selection, task.heights) if plan.of_points else ObjectReader(selection)
    read = reader.read(locator_for(task, plan.of_points, plan.space).rows_of(region))
    assert read is not None
    return Block.of(read, selection, plan.space)


def _read_objects(task: Task, range_bytes: int | None) -> Block:
    selection, size = task.selection, bytes_of_a_row(task.selection)
    reader = ObjectReader(selection)
    if selection.source.features:
        feature_space(task.request.radius)  # a wrong unit need not wait for the rows
    with task.progress.step("read"):
        subsets = selection.ranges(size, range_bytes) if range_bytes else [Subset()]
    store = Store(on_disk=len(subsets) > 1)
    rows, shapes, null_geometries = [], [], 0
    with store.stacker() as vertices, store.stacker() as features:
        for number, subset in enumerate(subsets, 1):
            with task.progress.step("read", f"block {number} of {len(subsets)}"):
                read = reader.read(subset)
                assert read.shapes is not None
                assert read.features is not None
                vertices.add(read.shapes.vertices)
                features.add(read.features)
                rows.append(read.rows)
                shapes.append(read.shapes._replace(vertices=np.empty(0)))
                null_geometries += read.null_geometries
        joined = join_shapes(shapes, vertices.array())
        read = Fetched(Rows.concatenate(rows), null_geometries, None, joined, features.array())
    if selection.source.features:
        space = outline_space(task.crs(), extent_of(joined), selection.source.geography)
    else:
        space = task.space(extent_of(joined))
    return replace(Block.of(read, selection, space), store=store, statements=len(subsets))

"""Reads a source and finds its components: where the database and the algorithms meet."""

from contextlib import suppress

from pgdense.db.points import NotOnlyPointsError
from pgdense.errors import ParameterError
from pgdense.objects import standardised
from pgdense.scan.objects import scan_objects
from pgdense.scan.points import scan_points
from pgdense.scan.task import Scan, Task

__all__ = ["Scan", "Task", "scan_source"]


def scan_source(task: Task) -> Scan:
    source, metric = task.selection.source, task.metric
    predicate = task.arguments.get("predicate")
    if source.features:
        if metric not in ("distance", "euclidean"):
            raise ParameterError(
                f"metric {metric} is for geometries, not features", "Leave it out."
            )
    elif task.arguments.get("standardise"):
        standardised(None)
    elif metric == "euclidean":
        raise ParameterError(
            "metric euclidean needs features", "Name the columns, or leave it out."
        )
    elif metric in ("distance", "3d") and not predicate and source.shape in ("Point", "Geometry"):
        with suppress(NotOnlyPointsError):
            return scan_points(task)
    if metric == "3d":
        raise ParameterError(
            f"metric 3d is for points, and {source.relation.label} holds other shapes",
            "Use the default metric, which ignores heights, or keep the points with a filter.",
        )
    return scan_objects(task)

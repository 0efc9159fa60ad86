"""Estimate the memory that a run needs for its groups, outlines and clusters."""

import numpy as np

from pgdense.algorithms.steps.labels import tally
from pgdense.compute.pool import Pool
from pgdense.geometry.space import Space
from pgdense.run.results import BlockResult, Scan
from pgdense.run.task import Task

# What GEOS takes for each distinct vertex of a cluster that it is outlining.
BYTES_TO_DRAW_A_VERTEX = {"concave": 1200, "dissolve": 1800}

_COPIES_OF_A_GROUP = 4  # while it is read
_OUTLINE_BYTES_PER_ROW = {"concave": 100, "dissolve": 600}
# To join and number the blocks of a scan. Half of it is free again when they are summarised.
_BYTES_PER_COMPONENT = 150
_BYTES_PER_HALO_CORE = 32
_BYTES_TO_MATCH_A_CLUSTER = 350  # with those of the result that is refreshed
_BYTES_PER_SUMMARY = 450
_BYTES_PER_BENT_OUTLINE = 12_000


def summary_bytes(style: str, space: Space) -> int:
    """Return the bytes of a cluster. On the spheroid, a redrawn outline has many short edges."""
    if space.on_spheroid and style in BYTES_TO_DRAW_A_VERTEX:
        return _BYTES_PER_SUMMARY + _BYTES_PER_BENT_OUTLINE
    return _BYTES_PER_SUMMARY


def outline_bytes(task: Task) -> int:
    """Return the bytes of a row, for the outlines that grow with their clusters."""
    return 0 if task.predicts else _OUTLINE_BYTES_PER_ROW.get(task.request.outline, 0)


def bytes_per_point(task: Task, excess: float) -> float:
    """`excess` is how many times its declared bytes a row has proved to take."""
    declared = task.bytes_per_row
    reading = declared / 2 + _COPIES_OF_A_GROUP * task.selection.group_bytes
    return max(excess * declared + outline_bytes(task), reading)


def check_room_for_clusters(task: Task, scan: Scan) -> None:
    """Refuse if the budget cannot hold the clusters, whose number only a scan can tell."""
    budget = task.pool.budget
    rows, clusters, halo_cores = np.array(list(scan.map_all(_sizes))).T
    to_number = _BYTES_PER_COMPONENT + _BYTES_TO_MATCH_A_CLUSTER * task.keeps_ids
    joining = to_number * clusters.sum() + _BYTES_PER_HALO_CORE * halo_cores.sum()
    cause = f"some {clusters.sum():,} clusters must be numbered and summarised"
    if not scan.whole and not budget.allows(joining):
        raise budget.refusal(cause, joining, "raise min_points", spare=0.25)
    each = summary_bytes(task.request.outline, scan.space)
    # A block that has been clustered takes under half of its peak.
    needs = rows * task.bytes_per_row / 2 + each * clusters
    if not budget.allows(needed := needs.max() + joining / 2):
        error = budget.refusal(cause, needed, "raise min_points")
        error.bytes_per_row = 2 * needs.max() / rows[needs.argmax()]
        raise error


def _sizes(block: BlockResult, pool: Pool) -> tuple[int, int, int]:
    clusters = int(np.count_nonzero(tally(block.fit.labels, block.label_count)[0]))
    return len(block.rows), clusters, len(block.halo.keys)

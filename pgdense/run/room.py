"""Estimate the memory that a run needs for its groups, outlines and clusters."""

from dataclasses import replace

import numpy as np

from pgdense.algorithms.steps.labels import tally
from pgdense.compute.budget import UNNOTICED
from pgdense.compute.kernels import Floats, Ints
from pgdense.compute.pool import Pool
from pgdense.compute.rows import NONE, row_hashes
from pgdense.geometry.outlines.drawing import OutlineBuilder
from pgdense.geometry.outlines.tracing import Tracer
from pgdense.geometry.space import Space
from pgdense.run.merge import IdMap, Numbering
from pgdense.run.results import BlockResult, Scan
from pgdense.run.task import Task

# What each distinct vertex of a cluster takes while it is outlined.
_BYTES_TO_DRAW_A_VERTEX = {"concave": 1200, "dissolve": 1800}

# A dissolved point takes little, unless it is so far from others that much of its disc shows.
_BYTES_TO_DISSOLVE_A_POINT = 800
_BYTES_TO_DRAW_A_DISC = 5000
_LARGEST_BATCH = 8192  # vertices
_COPIES_OF_A_GROUP = 4  # while it is read
_OUTLINE_BYTES_PER_ROW = {"concave": 100, "dissolve": 600}
# To join and number the blocks of a scan. Half of it is free again when they are summarised.
_BYTES_PER_COMPONENT = 150
_BYTES_PER_HALO_CORE = 32
_BYTES_TO_MATCH_A_CLUSTER = 350  # with those of the result that is refreshed
_BYTES_PER_SUMMARY = 450
_BYTES_PER_BENT_OUTLINE = 12_000


def summary_bytes(style: str, space: Space, block: BlockResult) -> int:
    """Return the bytes of a cluster. On the spheroid, shapes are redrawn with many short edges."""
    if space.on_spheroid and style in _BYTES_TO_DRAW_A_VERTEX and block.shapes is not None:
        return _BYTES_PER_SUMMARY + _BYTES_PER_BENT_OUTLINE
    return _BYTES_PER_SUMMARY


def room_to_draw(
    scan: Scan, numbering: Numbering, builder: OutlineBuilder, pool: Pool
) -> OutlineBuilder:
    """Return a builder that draws no more at once than fits the half of the budget left to it."""
    if builder.style not in _BYTES_TO_DRAW_A_VERTEX:
        return builder
    vertices, sizes = np.zeros((2, len(numbering.sizes) + 1), np.int64)
    calls = {n: (id_map, builder) for n, id_map in enumerate(numbering.id_maps)}
    for ids, counts, own in scan.results.map(_bytes_to_draw, calls):
        vertices[ids] += counts
        sizes[ids] += own
    needs = (2 * np.sort(sizes)[::-1][: pool.threads].cumsum()).tolist()
    pool.budget.require(
        f"a {builder.style} outline needs all the {vertices[sizes.argmax()]:,} vertices of its"
        " cluster at once",
        needs[0],
        "use a convex outline",
    )
    at_once = sum(map(pool.budget.allows, needs))
    batch = max(pool.budget.size, UNNOTICED) / 8 / at_once / _BYTES_TO_DRAW_A_DISC
    return replace(builder, at_once=at_once, batch_vertices=int(min(batch + 1, _LARGEST_BATCH)))


def _bytes_to_draw(
    block: BlockResult, pool: Pool, id_map: IdMap, builder: OutlineBuilder
) -> tuple[Ints, Ints, Ints]:
    """Return the block's clusters, their vertices and their bytes. A stack of points is one."""
    clusters, each = id_map.labelled(block).cluster, _BYTES_TO_DRAW_A_VERTEX[builder.style]
    rows = np.flatnonzero(clusters != NONE)
    clusters = clusters[rows]
    discs: Ints | int = 0

    def distinct(places: Floats) -> Ints:
        return np.bincount(clusters[np.unique(row_hashes(clusters, places), return_index=True)[1]])

    if block.shapes is None:
        places = block.rows.places[rows]
        counts = distinct(places)
        if builder.style == "dissolve":
            radius, each = builder.space.eps_in_coordinates / 2, _BYTES_TO_DISSOLVE_A_POINT
            with np.errstate(over="ignore"):
                discs = distinct(np.floor(places / radius)) if radius else counts
    else:
        # A vertex that only shows the course of a long edge takes a sixth as much.
        added = Tracer(block.shapes, builder.space).added_vertices(rows)
        counts = np.bincount(clusters, np.diff(block.shapes.starts)[rows] + added // 6).astype(
            np.int64
        )
    ids = np.flatnonzero(counts)
    return ids, counts[ids], (each * counts + _BYTES_TO_DRAW_A_DISC * discs)[ids]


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
    sizes = scan.map_all(_sizes, task.request.outline, scan.space)
    rows, clusters, halo_cores, each = np.array(list(sizes)).T
    to_number = _BYTES_PER_COMPONENT + _BYTES_TO_MATCH_A_CLUSTER * task.keeps_ids
    joining = to_number * clusters.sum() + _BYTES_PER_HALO_CORE * halo_cores.sum()
    cause = f"some {clusters.sum():,} clusters must be numbered and summarised"
    if not scan.whole and not budget.allows(joining):
        raise budget.refusal(cause, joining, "raise min_points", spare=0.25)
    # A block that has been clustered takes under half of its peak.
    needs = rows * task.bytes_per_row / 2 + each * clusters
    if not budget.allows(needed := needs.max() + joining / 2):
        error = budget.refusal(cause, needed, "raise min_points")
        error.bytes_per_row = 2 * needs.max() / rows[needs.argmax()]
        raise error


def _sizes(block: BlockResult, pool: Pool, style: str, space: Space) -> tuple[int, ...]:
    clusters = int(np.count_nonzero(tally(block.fit.labels, block.label_count)[0]))
    return len(block.rows), clusters, len(block.halo.keys), summary_bytes(style, space, block)

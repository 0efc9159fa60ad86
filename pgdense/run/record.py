"""The record is what a run says about itself in the row of OUTPUT_run."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

from pgdense.algorithms.steps.labels import Labelled
from pgdense.algorithms.steps.memberships import partition_scores, sum_of_squares
from pgdense.compute.pool import Pool
from pgdense.compute.rows import NONE, sum_of_hashes
from pgdense.postgres.reading.groups import group_hashes
from pgdense.postgres.reading.source import Source
from pgdense.postgres.results.layout import lay_out
from pgdense.run.results import BlockResult, Scan
from pgdense.run.task import Task
from pgdense.spec.declarations import Declaration
from pgdense.spec.request import Request
from pgdense.spec.tables import FORMAT_VERSION, KEPT, ROLES
from pgdense.spec.units import Distance
from pgdense.version import __version__

_NOT_RECORDED = ("source", "query", "output", "replace", "keep_ids", "scheduler", "dry_run")


@dataclass(frozen=True)
class RunStatistics:
    """The statistics of several blocks add up to those of the run."""

    totals: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)
    largest_time: float = 0.0

    def __add__(self, other: "RunStatistics") -> "RunStatistics":
        largest = max(self.largest_time, other.largest_time)
        return RunStatistics(self.totals + other.totals, self.skipped + other.skipped, largest)


def statistics_of(block: BlockResult, labels: Labelled) -> RunStatistics:
    rows, times = block.rows, block.rows.measures.get("time")
    totals = {role: int(np.count_nonzero(labels.role == code)) for code, role in enumerate(ROLES)}
    totals |= {
        **block.work._asdict(),
        "hashes": rows.fingerprint(group_hashes(block.group_values)),
        "at_origin": _clustered_at_origin(block, labels),
        "squares": sum_of_squares(labels.memberships) if labels.memberships else 0,
    }
    largest = 0.0 if times is None else np.abs(times[rows.valid]).max(initial=0)
    return RunStatistics(Counter(totals), Counter(_skip_reasons(block)), float(largest))


def _clustered_at_origin(block: BlockResult, labels: Labelled) -> int:
    """Count the points at (0 0), where failed GPS fixes and failed geocoding end up."""
    if block.features is not None:
        return 0
    rows = np.flatnonzero(block.rows.places[:, 0] == 0)
    rows = rows[(block.rows.places[rows, 1] == 0) & (labels.cluster[rows] != NONE)]
    if block.shapes is None:
        return len(rows)
    return int(np.count_nonzero(block.shapes.starts[rows + 1] - block.shapes.starts[rows] == 1))


def _skip_reasons(block: BlockResult) -> dict[str, int]:
    left = block.rows.complete
    incomplete = len(left) - int(np.count_nonzero(left))
    reasons = {"NULL or non-finite feature": incomplete}
    if block.features is None:
        reasons = {
            "NULL geometry": block.null_geometries,
            "empty or non-finite geometry": incomplete - block.null_geometries,
        }
    elif block.features.shape[1]:  # only the cosine skips a zero vector
        zeros = int(np.count_nonzero(~left & ~block.features.any(axis=1)))
        reasons = {"NULL or non-finite feature": incomplete - zeros, "zero vector": zeros}
    for name, known in block.rows.known().items():
        reason = "NULL weight" if name == "weight" else f"NULL or non-finite {name}"
        reasons[reason], left = int(np.count_nonzero(left & ~known)), left & known
    return reasons


def fingerprint_of(task: Task, scan: Scan, row_hash: int, key_hash: int) -> str:
    """A shape counts by its middle and, where all are in one block anyway, by every vertex."""
    total, whole = row_hash + key_hash, scan.whole
    if whole and (task.needs_all_rows or whole.features is not None):
        for values in (whole.shapes and whole.shapes.vertices, whole.features):
            if values is not None:
                total += sum_of_hashes(np.arange(len(values)), values)
    return f"{total % 2**64:016x}"


def has_same_rows(task: Task, scan: Scan, row_hash: int) -> bool:
    """Compare with the earlier result, by the fingerprint as the release that made it took it."""
    assert task.earlier is not None
    earlier, selection = task.earlier.record, task.selection
    release = tuple(map(int, earlier["pgdense_version"].split(".")[:2]))
    reals = [name for name, column in selection.source.measures.items() if column.base == "float4"]
    if reals and release < (0, 3):  # a real had only six digits
        row_hash = sum(scan.map_all(_rounded_hashes, reals))
    key_hash = selection.key_hash_before_0_4() if release < (0, 4) else selection.key_hash()
    return fingerprint_of(task, scan, row_hash, key_hash) == earlier["fingerprint"]


def _rounded_hashes(block: BlockResult, pool: Pool, reals: list[str]) -> int:
    rounded: dict[str, Any] = {
        name: np.fromiter(
            (float(f"{real:.6g}") for real in block.rows.measures[name].astype(np.float32)), float
        )
        for name in reals
    }
    return replace(block.rows, measures={**block.rows.measures, **rounded}).fingerprint(
        group_hashes(block.group_values)
    )


def make_record(
    request: Request,
    task: Task,
    scan: Scan,
    statistics: RunStatistics,
    clusters: int,
    fingerprint: str,
) -> dict[str, Any]:
    source, totals = task.selection.source, statistics.totals
    roles = {role: totals[role] for role in ROLES}
    rows, timings = sum(roles.values()), task.progress.timings | {"total": task.progress.elapsed}
    scores = partition_scores(totals["squares"], rows - roles["skipped"], clusters)
    return {
        "format_version": FORMAT_VERSION,
        "pgdense_version": __version__,
        "created_at": datetime.now(UTC).isoformat(),
        "algorithm": request.declaration.name,
        "parameters": _recorded(request, source, task.request.declaration),
        "chosen": dict(scan.whole.fit.chosen) if scan.whole else {},
        "source": source.name,
        "fingerprint": fingerprint,
        "space": "features" if source.features else scan.space.name,
        "unit": "feature unit" if source.features else scan.space.unit,
        "settings": dict(source.settings),
        "counts": {
            "rows": rows,
            "clusters": clusters,
            **roles,
            "blocks": scan.blocks,
            **scan.counts,
        },
        "skipped": dict(+statistics.skipped),
        "candidate_pairs": totals["candidate_pairs"],
        "exact_distances": totals["exact_distances"],
        "timings": {step: round(seconds, 4) for step, seconds in timings.items()},
    } | (scores if request.declaration.table("memberships") else {})


def _recorded(request: Request, source: Source, algorithm: Declaration) -> dict[str, Any]:
    """Return the arguments that would repeat the run."""
    measures, (_, labels, *_) = algorithm.measures, algorithm.tables
    given = {
        name: _as_given(value)
        for name, value in request.arguments.items()
        if name not in _NOT_RECORDED
    }
    if source.features:
        given["features"] = [column.name for column in source.features]
    if "group_by" in given:
        given["group_by"] = [column.name for column in source.groups] or None
    given["geometry"] = source.geometry and source.geometry.name
    given["key"] = [column.name for column in source.key]
    if source.coordinates:
        given["x"], given["y"] = (column.name for column in source.coordinates)
    # The rest say what the arguments came to, and are no arguments themselves.
    if source.is_numbered:
        given["numbered"] = True
    if source.kept:
        names = (field.name for field in lay_out(labels, source).of_type(KEPT))
        given["kept_columns"] = dict(zip((c.name for c in source.kept), names, strict=True))
    if source.aggregates:
        given["aggregate_columns"] = [column.name for column in source.aggregates.columns]
    named = measures.keys() & source.measures.keys()
    return given | {measures[name]: source.measures[name].name for name in sorted(named)}


def _as_given(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_given(each) for each in value]
    return (
        str(value) if isinstance(value, Distance) or callable(value) or value == math.inf else value
    )

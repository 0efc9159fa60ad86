"""What a run says about itself: the row of OUTPUT_run, and its hints."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import numpy as np

import pgdense
from pgdense.algorithms.labels import ROLES, Labels, partition_scores
from pgdense.db.layout import FORMAT_VERSION, FUZZY
from pgdense.db.selection import Selection
from pgdense.db.source import MEASURE_PARAMETERS, Source
from pgdense.parameters.units import Distance
from pgdense.rows import sum_of_hashes
from pgdense.scan import Scan, Task

# The parameters that loosen a run as they grow, and those that tighten it.
_LOOSER = ("eps", "max_eps", "eps_low", "eps_high", "time_eps", "value_eps")
_TIGHTER = ("min_points", "min_weight", "min_points_low", "min_cardinality")
_TIGHTER_IF_GIVEN = ("relative_cardinality", "min_membership")


def make_record(
    algorithm: str,
    task: Task,
    scan: Scan,
    labels: Labels,
    fingerprint: str,
    settings: Mapping[str, str],
    seconds: float,
) -> dict[str, Any]:
    source, timings = task.selection.source, task.progress.timings | {"total": seconds}
    return {
        "format_version": FORMAT_VERSION,
        "pgdense_version": pgdense.__version__,
        "created_at": datetime.now(UTC).isoformat(),
        "algorithm": algorithm,
        "parameters": _recorded(task.arguments, source),
        "chosen": dict(scan.found.chosen),
        "source": source.name,
        "fingerprint": fingerprint,
        "space": "features" if source.features else scan.space.name,
        "unit": "feature unit" if source.features else scan.space.unit,
        "settings": settings,
        "counts": _counts(scan, labels),
        "skipped": _skip_reasons(scan),
        "candidate_pairs": scan.found.candidate_pairs,
        "exact_distances": scan.found.exact_distances,
        "timings": {step: round(seconds, 4) for step, seconds in timings.items()},
    } | (_scores(scan, labels) if algorithm in FUZZY else {})


def _scores(scan: Scan, labels: Labels) -> dict[str, Any]:
    squares = labels.memberships.squares() if labels.memberships else 0
    return partition_scores(squares, int(scan.rows.usable.sum()), len(labels.sizes))


def _as_given(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_given(each) for each in value]
    return (
        str(value) if isinstance(value, Distance) or callable(value) or value == math.inf else value
    )


def fingerprint_of(scan: Scan, selection: Selection) -> str:
    total = scan.rows.fingerprint(selection.groups.hashes()) + selection.key_hash()
    for values in (scan.shapes and scan.shapes.vertices, scan.features):
        if values is not None:
            total += sum_of_hashes(np.arange(len(values)), values)
    return f"{total % 2**64:016x}"


def _recorded(arguments: Mapping[str, Any], source: Source) -> dict[str, Any]:
    """The arguments that would repeat the run."""
    given = {
        name: _as_given(value)
        for name, value in arguments.items()
        if name not in ("source", "output", "replace", "stored", "earlier")
    }
    if source.features:
        given["features"] = [column.name for column in source.features]
    if "group_by" in given:
        given["group_by"] = [column.name for column in source.groups] or None
    return (
        given
        | {
            "geometry": source.geometry and source.geometry.name,
            "key": [column.name for column in source.key],
        }
        | {MEASURE_PARAMETERS[name]: column.name for name, column in source.measures.items()}
    )


def _counts(scan: Scan, labels: Labels) -> dict[str, int]:
    roles = {role: int(np.count_nonzero(labels.role == code)) for code, role in enumerate(ROLES)}
    return {"rows": len(scan.rows), "clusters": len(labels.sizes), **roles, "blocks": scan.blocks}


def _skip_reasons(scan: Scan) -> dict[str, int]:
    rows = scan.rows
    complete = int(np.count_nonzero(left := rows.complete))
    reasons = {"NULL or non-finite feature": len(rows) - complete}
    if scan.features is None:
        reasons = {
            "NULL geometry": scan.null_geometries,
            "empty or non-finite geometry": len(rows) - complete - scan.null_geometries,
        }
    for name, known in rows.known().items():
        reason = "NULL weight" if name == "weight" else f"NULL or non-finite {name}"
        reasons[reason], left = int(np.count_nonzero(left & ~known)), left & known
    return {reason: count for reason, count in reasons.items() if count}


def hints(labels: Labels, counts: Any, arguments: Mapping[str, Any]) -> list[str]:
    usable = counts["rows"] - counts["skipped"]
    if not usable:
        cause = "the filter" if arguments["filter"] and not counts["rows"] else "the source"
        return [f"There was no row to cluster. Check {cause}."]
    looser = [name for name in _LOOSER if arguments.get(name)]
    tighter = [name for name in _TIGHTER if name in arguments]
    tighter += [name for name in _TIGHTER_IF_GIVEN if arguments.get(name)]
    if not counts["clusters"]:
        tighter += ["min_cluster_size"] * ((arguments["min_cluster_size"] or 0) > 1 or not tighter)
        advice = [
            *(f"a larger {name}" for name in looser),
            *(f"a smaller {name}" for name in tighter),
        ]
        return [f"Every row is noise. Try {', or '.join(advice)}."]
    if labels.sizes[0] >= 0.9 * usable:
        advice = [f"a smaller {name}" for name in looser]
        advice += (
            ["cut leaf"] if arguments.get("cut") == "eom" else [f"a larger {n}" for n in tighter]
        )
        share = labels.sizes[0] / usable
        return [
            f"One cluster holds {share:.0%} of the rows."
            f" Try {', or '.join(advice) or 'another cut or criterion'}."
        ]
    return []

"""One run from start to end: source, blocks, neighbours, algorithm, result tables."""

from collections.abc import Mapping
from datetime import UTC, datetime
from time import perf_counter
from typing import Any

import numpy as np

import pgdense
from pgdense.algorithms.labels import ROLES, Labels, number_clusters
from pgdense.clustering import method_for
from pgdense.db.catalog import StaleSnapshotError
from pgdense.db.label_column import LabelColumn
from pgdense.db.layout import FORMAT_VERSION, PARTS, RUN, clusters_layout, labels_layout
from pgdense.db.output import Output, drop_result
from pgdense.db.selectables import Query
from pgdense.db.selection import Selection
from pgdense.db.session import CALLER_SETTINGS, Scratch, Session, budget_bytes
from pgdense.db.source import Source, inspect_source, qualified_name
from pgdense.db.writer import Writer
from pgdense.errors import DatabaseError
from pgdense.kernels import Pool
from pgdense.outlines.summary import summarise
from pgdense.progress import Progress
from pgdense.rows import sum_of_hashes
from pgdense.scan import Scan, Task, scan_source
from pgdense.units import Distance

# Compiling a plan costs more than it saves on these statements. The digits make the text of a
# float, which is how groups travel, read back as the same value.
_PINNED = {"jit": "off", "extra_float_digits": "3"}
_ATTEMPTS = 3
_LOST_A_RACE = ("40001", "40P01")


def execute(
    session: Session,
    operation: str,
    arguments: Mapping[str, Any],
    progress: Progress,
    query: Query | None = None,
) -> dict[str, Any]:
    """Carry out an operation with checked arguments, all or nothing. Returns a report for JSON."""
    # Updates of a busy source would fail under repeatable read; the reader stages instead.
    isolation = "READ COMMITTED" if arguments.get("label_column") else "REPEATABLE READ"
    attempts_left = 1 if session.joins_transaction else _ATTEMPTS
    while True:
        try:
            with session.transaction(isolation):
                settings = session.settings(CALLER_SETTINGS)
                with session.pinned(_PINNED):
                    if operation == "drop":
                        report = {"dropped": drop_result(session, arguments["result"])}
                    else:
                        with Pool(arguments["threads"], progress) as pool:
                            report = _cluster(
                                session, operation, arguments, query, settings, pool, progress
                            )
                progress.finishing(report)
                return report
        except DatabaseError as error:
            # Finding that another run has finished meanwhile is taking turns, not failing.
            attempts_left -= session.joins_transaction or not isinstance(error, StaleSnapshotError)
            if error.sqlstate not in _LOST_A_RACE or not attempts_left:
                raise


def _cluster(
    session: Session,
    algorithm: str,
    arguments: Mapping[str, Any],
    query: Query | None,
    settings: dict[str, str],
    pool: Pool,
    progress: Progress,
) -> dict[str, Any]:
    started = perf_counter()
    with progress.step("check"):
        budget = budget_bytes(session, arguments["memory"])
        output = Output.for_writing(session, arguments["output"], arguments["replace"])
        scratch = Scratch(session, output.schema)
        source = inspect_source(session, arguments, query, scratch)
        output.check_apart_from(source.relation)
        labels_table = labels_layout(source)
        output.check_replaceable(labels_table)
        label_column = arguments["label_column"] and LabelColumn(
            session, source, arguments["label_column"]
        )

    with progress.step("read"):
        selection = Selection(session, source, scratch)
    task = Task(selection, arguments, method_for(algorithm, arguments), budget, pool, progress)
    if source.srid and not source.features:  # a wrong unit need not wait for the rows
        task.space(None)
    scan = scan_source(task)

    with progress.step("summarise"):
        rows, style = scan.rows, arguments["outline"]
        labels = number_clusters(scan.found, rows.usable, arguments["min_cluster_size"])
        summary = summarise(
            rows, labels, style, scan.space, source.geography, pool, scan.shapes, scan.features
        )
        fingerprint = _fingerprint(scan, selection)

    if selection.srid is None:  # no row said, which is no reason to change the columns
        selection.srid = output.earlier_srid()
    writer = Writer(selection)
    clusters_table = clusters_layout(source, selection.srid, task.heights)
    with progress.step("write"):
        with output.filling(labels_table, source, scratch) as table:
            writer.labels(table, labels_table, rows, labels)
        with output.filling(clusters_table, source, scratch) as table:
            writer.clusters(table, clusters_table, rows, summary)
        if label_column:
            label_column.write(output.table("labels"), labels_table)

    timings = progress.timings | {"total": perf_counter() - started}
    record = {
        "format_version": FORMAT_VERSION,
        "pgdense_version": pgdense.__version__,
        "created_at": datetime.now(UTC).isoformat(),
        "algorithm": algorithm,
        "parameters": _recorded(arguments, source),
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
    }
    with output.filling(RUN, source, scratch) as table:
        writer.record(table, record)
    scratch.drop_all()
    tables = {
        layout.part: {
            "schema": output.schema,
            "name": output.name + PARTS[layout.part][0],
            "columns": {field.name: field.type for field in layout.fields},
            "key": [field.name for field in layout.key],
        }
        for layout in (labels_table, clusters_table, RUN)
    }
    return record | {
        "output": qualified_name(session, output.schema, output.name),
        "tables": tables,
        "hints": _hints(labels, record["counts"], arguments),
    }


def _fingerprint(scan: Scan, selection: Selection) -> str:
    total = scan.rows.fingerprint(selection.groups.hashes()) + selection.key_hash()
    for values in (scan.shapes and scan.shapes.vertices, scan.features):
        if values is not None:
            total += sum_of_hashes(np.arange(len(values)), values)
    return f"{total % 2**64:016x}"


def _recorded(arguments: Mapping[str, Any], source: Source) -> dict[str, Any]:
    """The arguments that would repeat the run."""
    given = {
        name: str(value) if isinstance(value, Distance) or callable(value) else value
        for name, value in arguments.items()
        if name not in ("source", "output", "replace")
    }
    if source.features:
        given["features"] = [column.name for column in source.features]
    return given | {
        "geometry": source.geometry and source.geometry.name,
        "key": [column.name for column in source.key],
        "group_by": [column.name for column in source.groups] or None,
        "weight": source.weight and source.weight.name,
    }


def _counts(scan: Scan, labels: Labels) -> dict[str, int]:
    roles = {role: int(np.count_nonzero(labels.role == code)) for code, role in enumerate(ROLES)}
    return {"rows": len(scan.rows), "clusters": len(labels.sizes), **roles, "blocks": scan.blocks}


def _skip_reasons(scan: Scan) -> dict[str, int]:
    rows = scan.rows
    complete, usable = (int(np.count_nonzero(flags)) for flags in (rows.complete, rows.usable))
    reasons = {"NULL or non-finite feature": len(rows) - complete}
    if scan.features is None:
        reasons = {
            "NULL geometry": scan.null_geometries,
            "empty or non-finite geometry": len(rows) - complete - scan.null_geometries,
        }
    reasons["NULL weight"] = complete - usable
    return {reason: count for reason, count in reasons.items() if count}


def _hints(labels: Labels, counts: Any, arguments: Mapping[str, Any]) -> list[str]:
    usable = counts["rows"] - counts["skipped"]
    if not usable:
        cause = "the filter" if arguments["filter"] and not counts["rows"] else "the source"
        return [f"There was no row to cluster. Check {cause}."]
    threshold = "min_weight" if "min_weight" in arguments else "min_points"
    if not counts["clusters"]:
        smaller = threshold + " or min_cluster_size" * (arguments["min_cluster_size"] > 1)
        return [f"Every row is noise. Try a larger eps, or a smaller {smaller}."]
    if labels.sizes[0] >= 0.9 * usable:
        return [
            f"One cluster holds {labels.sizes[0] / usable:.0%} of the rows."
            f" Try a smaller eps, or a larger {threshold}."
        ]
    return []

"""A clustering run: source, blocks, neighbours, algorithm, result tables."""

from dataclasses import replace
from typing import Any

import numpy as np

from pgdense.algorithms.identities import match_clusters, sum_overlaps
from pgdense.algorithms.labels import NONE
from pgdense.algorithms.methods import bytes_per_row
from pgdense.errors import SourceChangedError, SourceError
from pgdense.geometry.outlines.drawing import OutlineBuilder
from pgdense.pipeline import record
from pgdense.pipeline.call import Call, UpdatesSourceError
from pgdense.pipeline.finishing import Tables, finish
from pgdense.pipeline.numbering import Numbering, number_clusters
from pgdense.pipeline.writing import Succession, contents_of, write_result
from pgdense.postgres.locks import check_snapshot
from pgdense.postgres.reading.source import inspect_source
from pgdense.postgres.results import layout
from pgdense.postgres.results.disclosure import Disclosure
from pgdense.postgres.results.label_column import LabelColumn
from pgdense.postgres.results.stored import StoredResult
from pgdense.postgres.results.stored_labels import StoredLabels
from pgdense.postgres.session import Scratch
from pgdense.postgres.times import check_seconds
from pgdense.scan.parts import Scan
from pgdense.scan.strategy import dry_run, scan_source
from pgdense.scan.task import Task


def cluster(
    call: Call, heir_to: StoredResult | None = None, cut_from: StoredResult | None = None
) -> dict[str, Any]:
    """Clusters take their ids from those of `heir_to`. The run is a new cut of `cut_from`."""
    session, algorithm, arguments = call.session, call.operation, call.arguments
    step = call.progress.step
    with step("check"):
        further = [*layout.further_parts(algorithm), *["changes"] * bool(heir_to)]
        output = call.output(("labels", "clusters", "run", *further))
        scratch = Scratch(session, output.schema)
        source = inspect_source(session, arguments, call.query, scratch)
        output.check_apart_from(source.relation)
        labels_layout = layout.labels_layout(source, algorithm)
        output.check_replaceable(labels_layout)
        disclosure = Disclosure(output.existing, source, arguments)
        if cut_from:
            disclosure.add_result(cut_from.existing)
        name = arguments["label_column"]
        label_column = LabelColumn(session, source, name) if name else None
        if label_column and not (call.may_update_source or arguments.get("dry_run")):
            raise UpdatesSourceError(label_column)

    task = replace(call.task(source, scratch), keeps_ids=bool(heir_to))
    if arguments.get("dry_run"):
        plan = dry_run(task)
        scratch.drop_all()
        return {"output": output.qualified_name(), "algorithm": algorithm, "plan": plan}
    scan = scan_source(task)
    with step("summarise"):
        numbering = number_clusters(scan, arguments["min_cluster_size"])
        # A batch may be compared with the stored labels, which takes as much again.
        batch_rows = max(task.budget // bytes_per_row(task.method) // 4, 4096)
        tables = finish(
            scan, numbering, _pen(task, scan), task.pool, batch_rows, task.temporary_file
        )
        fingerprint = record.fingerprint_of(task, scan, tables.facts)
        if "stored" in arguments and not record.has_same_rows(task, scan, fingerprint):
            raise SourceChangedError
        if time := source.measures.get("time"):
            check_seconds(time, arguments["time_eps"], tables.facts.largest_time)
        succession = None
        if heir_to:
            succession = _succession(heir_to, task, tables, numbering, labels_layout)

    if task.selection.srid is None:  # no row said, which is no reason to change the columns
        task.selection.srid = output.existing.srid

    def describe() -> dict[str, Any]:
        clusters = len(numbering.sizes)
        report = record.make_record(algorithm, task, scan, tables.facts, clusters, fingerprint)
        if succession:
            report["chosen"] |= {"last_cluster_id": succession.changes.last_id}
            report["changes"] = succession.changes.counts()
        return report

    contents = contents_of(algorithm, task, output, scan, numbering, tables, succession)
    report = write_result(task, output, disclosure, contents, algorithm, describe, label_column)
    hints = record.hints(numbering.sizes, report, tables.facts, task)
    return report | {"hints": hints + output.notes}


def _pen(task: Task, scan: Scan) -> OutlineBuilder:
    space, source = scan.space, task.selection.source
    reach = scan.whole.found.reach if scan.whole else None
    if reach is not None and len(reach) and not source.features:
        space = replace(space, eps=float(np.quantile(reach, 0.9)) / space.reported_per_unit)
    return OutlineBuilder(task.arguments["outline"], space, source.geography)


def _succession(
    earlier: StoredResult, task: Task, tables: Tables, numbering: Numbering, labels: layout.Layout
) -> Succession:
    totals, selection = tables.facts.totals, task.selection
    if earlier.has_valid_rows and not any(totals[role] for role in ("core", "border", "noise")):
        check_snapshot(selection.session, selection.source.relation)
        raise SourceError(
            f"{selection.source.relation.label} has no row left to cluster, so every cluster of"
            f" {earlier.labels.label} would go",
            "Nothing was changed. If you mean that, run its algorithm with replace, or drop it.",
            "55000",
        )
    stored = StoredLabels(selection, earlier.labels, labels)
    overlaps = sum_overlaps(
        (old["cluster_id"], np.append(new["cluster_id"], NONE)[stored.positions(new, old)])
        for batch in tables.labels
        for new, old in stored.beside(batch)
    )
    # A user may have deleted a cluster's row. It then has the size that we can still see.
    listed, listed_sizes = earlier.sizes()
    old_ids = np.union1d(listed, overlaps.old)
    seen = np.bincount(old_ids.searchsorted(overlaps.old), overlaps.rows, len(old_ids))
    old_sizes = seen.astype(np.int64)
    old_sizes[old_ids.searchsorted(listed)] = listed_sizes
    last_id = max(earlier.last_cluster_id, int(old_ids.max(initial=0)))
    return Succession(
        *match_clusters(overlaps, old_ids, old_sizes, numbering.sizes, last_id), stored
    )

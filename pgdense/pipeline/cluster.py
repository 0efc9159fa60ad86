"""A clustering run: source, blocks, neighbours, algorithm, result tables."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from pgdense.algorithms.identities import Changes, match_clusters, sum_overlaps
from pgdense.algorithms.labels import NONE
from pgdense.algorithms.methods import bytes_per_row
from pgdense.db.reading.source import inspect_source
from pgdense.db.results import layout
from pgdense.db.results.label_column import LabelColumn
from pgdense.db.results.output import Output
from pgdense.db.results.stored import StoredResult
from pgdense.db.results.writer import Writer
from pgdense.db.session import Scratch
from pgdense.db.times import check_seconds
from pgdense.errors import SourceChangedError
from pgdense.kernels import Ints
from pgdense.outlines.drawing import Pen
from pgdense.pipeline import record
from pgdense.pipeline.call import Call
from pgdense.pipeline.finishing import Tables, finish
from pgdense.pipeline.numbering import Numbering, number_clusters
from pgdense.scan.parts import Scan
from pgdense.scan.strategy import dry_run, scan_source
from pgdense.scan.task import Task
from pgdense.store import Columns


def cluster(call: Call, heir_to: StoredResult | None = None) -> dict[str, Any]:
    """Clusters take their ids from those of `heir_to`, if it is given."""
    session, algorithm, arguments, step = (
        call.session,
        call.operation,
        call.arguments,
        call.progress.step,
    )
    with step("check"):
        further = [*layout.further_parts(algorithm), *["changes"] * bool(heir_to)]
        output = call.output(("labels", "clusters", "run", *further))
        scratch = Scratch(session, output.schema)
        source = inspect_source(session, arguments, call.query, scratch)
        output.check_apart_from(source.relation)
        labels_layout = layout.labels_layout(source, algorithm)
        output.check_replaceable(labels_layout)
        name = arguments["label_column"]
        label_column = name and LabelColumn(session, source, name)

    task = call.task(source, scratch)
    if arguments.get("dry_run"):
        plan = dry_run(task)
        scratch.drop_all()
        return {"output": output.qualified_name(), "algorithm": algorithm, "plan": plan}
    scan = scan_source(task)
    with step("summarise"):
        numbering = number_clusters(scan, arguments["min_cluster_size"])
        batch_rows = max(task.budget // bytes_per_row(task.method) // 2, 4096)
        tables = finish(
            scan, numbering, _pen(task, scan), task.pool, batch_rows, task.temporary_file
        )
        fingerprint = record.fingerprint_of(task, scan, tables.facts)
        if "stored" in arguments and arguments["earlier"]["fingerprint"] != fingerprint:
            raise SourceChangedError
        if time := source.measures.get("time"):
            check_seconds(time, arguments["time_eps"], tables.facts.largest_time)
        ids, changes = np.arange(len(numbering.sizes) + 1), None
        if heir_to:
            ids, changes = _inherit(heir_to, task, tables, numbering)

    if task.selection.srid is None:  # no row said, which is no reason to change the columns
        task.selection.srid = output.earlier_srid()
    with step("write"):
        _write(algorithm, task, output, scan, numbering, tables, np.append(ids, NONE), changes)
        if label_column:
            label_column.write(output.table("labels"), labels_layout)
    report = record.make_record(
        algorithm, task, scan, tables.facts, len(numbering.sizes), fingerprint
    )
    if changes:
        report["chosen"] |= {"last_cluster_id": changes.last_id}
        report["changes"] = changes.counts()
    hints = record.hints(numbering.sizes, report["counts"], arguments)
    return close(task, output, report) | {"hints": hints}


def close(task: Task, output: Output, report: dict[str, Any]) -> dict[str, Any]:
    """Write the run's record, which comes last, and complete its report."""
    selection, run_layout = task.selection, layout.run_layout(report["algorithm"])
    with output.filling(run_layout, selection) as table:
        Writer(selection).records(table, run_layout, [report])
    output.finish()
    selection.scratch.drop_all()
    return report | {"output": output.qualified_name(), "tables": output.written}


def _pen(task: Task, scan: Scan) -> Pen:
    space, source = scan.space, task.selection.source
    reach = scan.whole.found.reach if scan.whole else None
    if reach is not None and len(reach) and not source.features:
        space = replace(space, eps=float(np.quantile(reach, 0.9)) / space.reported_per_unit)
    return Pen(task.arguments["outline"], space, source.geography)


def _inherit(
    earlier: StoredResult, task: Task, tables: Tables, numbering: Numbering
) -> tuple[Ints, Changes]:
    overlaps = sum_overlaps(
        (earlier.clusters_of(task.selection, batch["key"]), batch["cluster_id"])
        for batch in tables.labels
    )
    old_ids, old_sizes = earlier.sizes()
    last_id = max(earlier.last_cluster_id, int(old_ids.max(initial=0)))
    return match_clusters(overlaps, old_ids, old_sizes, numbering.sizes, last_id)


def _write(
    algorithm: str,
    task: Task,
    output: Output,
    scan: Scan,
    numbering: Numbering,
    tables: Tables,
    ids: Ints,
    changes: Changes | None,
) -> None:
    """`ids` turns each cluster's number into the id under which it is written."""
    selection, source, writer = task.selection, task.selection.source, Writer(task.selection)

    def renamed(batches: Iterable[Columns]) -> Iterator[Columns]:
        for batch in batches:
            yield batch | {"cluster_id": ids[batch["cluster_id"]]} if changes else batch

    with output.filling(labels := layout.labels_layout(source, algorithm), selection) as table:
        # The labels are locked first, as readers lock them; but they may refer to the clusters.
        clusters = layout.clusters_layout(source, algorithm, selection.srid or 0, task.heights)
        with output.filling(clusters, selection, keeps_ids=bool(changes)) as target:
            for summary in tables.clusters:
                writer.clusters(target, clusters, summary._replace(ids=ids[summary.ids]))
        for batch in renamed(tables.labels):
            selection.check_unique(batch["key"])
            writer.labels(table, labels, batch)
    if algorithm in layout.FUZZY:
        with output.filling(shares := layout.memberships_layout(source), selection) as table:
            for batch in renamed(tables.memberships):
                writer.labels(table, shares, batch)
    if algorithm in layout.NESTED:
        with output.filling(layout.TREE, selection) as table:
            if scan.whole and (nodes := scan.whole.found.nodes):
                writer.tree(table, nodes, ids[numbering.namings[0].ids])
    if changes:
        with output.filling(layout.CHANGES, selection) as table:
            writer.changes(table, changes)


def suggest(call: Call) -> dict[str, Any]:
    session = call.session
    output = call.output(("suggestions", "curve")) if call.arguments["output"] else None
    schema = output.schema if output else session.value("SELECT current_schema()::text") or ""
    scratch = Scratch(session, schema)
    source = inspect_source(session, call.arguments, call.query, scratch)
    if output:
        output.check_apart_from(source.relation)
    task = call.task(source, scratch)
    whole = scan_source(task).whole
    assert whole is not None
    report: dict[str, Any] = {"suggestions": [], "curve": []} | dict(whole.found.chosen)
    for each in (layout.SUGGESTIONS, layout.CURVE) if output else ():
        assert output is not None
        with output.filling(each, task.selection) as table:
            Writer(task.selection).records(table, each, report[each.part])
    scratch.drop_all()
    return report

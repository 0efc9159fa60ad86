"""A clustering run: source, blocks, neighbours, algorithm, result tables."""

from dataclasses import replace
from typing import Any

import numpy as np

from pgdense.algorithms.identities import Changes, match_clusters, sum_overlaps
from pgdense.algorithms.labels import NONE
from pgdense.algorithms.methods import bytes_per_row
from pgdense.db.reading.source import inspect_source
from pgdense.db.results import layout
from pgdense.db.results.label_column import LabelColumn
from pgdense.db.results.stored import StoredResult
from pgdense.db.session import Scratch
from pgdense.db.times import check_seconds
from pgdense.errors import SourceChangedError
from pgdense.kernels import Ints
from pgdense.outlines.drawing import Pen
from pgdense.pipeline import record
from pgdense.pipeline.call import Call
from pgdense.pipeline.finishing import Tables, finish
from pgdense.pipeline.numbering import Numbering, number_clusters
from pgdense.pipeline.writing import close, write_tables
from pgdense.scan.parts import Scan
from pgdense.scan.strategy import dry_run, scan_source
from pgdense.scan.task import Task


def cluster(call: Call, heir_to: StoredResult | None = None) -> dict[str, Any]:
    """Clusters take their ids from those of `heir_to`, if it is given."""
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
        write_tables(
            algorithm, task, output, scan, numbering, tables, np.append(ids, NONE), changes
        )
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

"""Writes what a run has found, table by table."""

from collections.abc import Iterable, Iterator
from typing import Any

from pgdense.algorithms.identities import Changes
from pgdense.db.results import layout
from pgdense.db.results.output import Output
from pgdense.db.results.writer import Writer
from pgdense.kernels import Ints
from pgdense.pipeline.finishing import Tables
from pgdense.pipeline.numbering import Numbering
from pgdense.scan.parts import Scan
from pgdense.scan.task import Task
from pgdense.store import Columns


def write_tables(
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


def close(task: Task, output: Output, report: dict[str, Any]) -> dict[str, Any]:
    """Write the run's record, which comes last, and complete its report."""
    selection, run_layout = task.selection, layout.run_layout(report["algorithm"])
    with output.filling(run_layout, selection) as table:
        Writer(selection).records(table, run_layout, [report])
    output.finish()
    selection.scratch.drop_all()
    return report | {
        "output": output.qualified_name(),
        "srid": selection.srid or 0,
        "tables": output.written,
    }

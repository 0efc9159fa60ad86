"""Writes what a run has found, table by table."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pgdense.algorithms.identities import GONE, MERGED, Changes
from pgdense.algorithms.labels import NONE
from pgdense.compute.kernels import Ints
from pgdense.compute.store import Columns
from pgdense.pipeline.finishing import Tables
from pgdense.pipeline.numbering import Numbering
from pgdense.postgres.catalog import Column
from pgdense.postgres.results import layout, writer
from pgdense.postgres.results.checksum import note_checksum
from pgdense.postgres.results.disclosure import Disclosure
from pgdense.postgres.results.existing import ExistingResult
from pgdense.postgres.results.label_column import LabelColumn
from pgdense.postgres.results.label_writer import LabelWriter
from pgdense.postgres.results.output import Output
from pgdense.postgres.results.refill import Target
from pgdense.postgres.results.stored_labels import StoredLabels
from pgdense.scan.parts import Scan
from pgdense.scan.task import Task

# A table, and a function that loads its rows. That may be called more than once.
Content = tuple[layout.Layout, Callable[[Target], None]]


class Succession(NamedTuple):
    """How the clusters of a refresh follow from those before it."""

    ids: Ints  # for each cluster's number
    changes: Changes
    stored_labels: StoredLabels


def contents_of(
    algorithm: str,
    task: Task,
    output: Output,
    scan: Scan,
    numbering: Numbering,
    tables: Tables,
    succession: Succession | None,
) -> list[Content]:
    """The clusters come first, as a user's foreign key may lead to them from the labels."""
    selection, source = task.selection, task.selection.source
    ids = np.append(succession.ids if succession else np.arange(len(numbering.sizes) + 1), NONE)

    def renamed(batches: Iterable[Columns]) -> Iterator[Columns]:
        for batch in batches:
            yield batch | {"cluster_id": ids[batch["cluster_id"]]} if succession else batch

    def checked(batches: Iterable[Columns]) -> Iterator[Columns]:
        for batch in batches:
            selection.check_unique(batch["key"])
            yield batch

    def clusters(target: Target) -> None:
        for summary in tables.clusters:
            writer.write_clusters(target, selection, summary._replace(ids=ids[summary.ids]))
        if target.old:
            kept = _columns_to_keep(output.existing, succession)
            writer.end_other_clusters(target, ids[1:-1], output.table("changes"), kept)

    def labels(target: Target) -> None:
        stored = succession.stored_labels if succession else None
        LabelWriter(target, selection).write(checked(renamed(tables.labels)), stored)

    def memberships(target: Target) -> None:
        LabelWriter(target, selection).write(renamed(tables.memberships))

    def tree(target: Target) -> None:
        nodes = scan.whole.found.nodes if scan.whole else None
        writer.write_tree(target, nodes, ids[numbering.namings[0].ids])

    contents: list[Content] = [
        (layout.clusters_layout(source, algorithm, selection.srid or 0, task.heights), clusters),
        (layout.labels_layout(source, algorithm), labels),
    ]
    if algorithm in layout.FUZZY:
        contents.append((layout.memberships_layout(source), memberships))
    if algorithm in layout.NESTED:
        contents.append((layout.TREE, tree))
    if succession:
        changes = _changes_layout(output.existing, succession)
        contents.append((changes, lambda target: writer.write_changes(target, succession.changes)))
    return contents


def _columns_to_keep(existing: ExistingResult, succession: Succession | None) -> list[Column]:
    """The user's columns of OUTPUT_clusters, if some cluster ends."""
    if not (succession and np.isin(succession.changes.change, (MERGED, GONE)).any()):
        return []
    return [column for column in existing.user_columns("clusters") if not column.is_generated]


def _changes_layout(existing: ExistingResult, succession: Succession) -> layout.Layout:
    """Adding columns takes a lock that readers must wait for, so it is done as seldom as can be."""
    if table := existing.parts.get("changes"):
        has_them = any(column.name == "user_values" for column in table.columns)
        needs_them = has_them or bool(_columns_to_keep(existing, succession))
    else:
        needs_them = bool(existing.user_columns("clusters"))
    return layout.CHANGES_WITH_USER_VALUES if needs_them else layout.CHANGES


def write_result(
    task: Task,
    output: Output,
    disclosure: Disclosure,
    contents: Sequence[Content],
    algorithm: str,
    describe: Callable[[], dict[str, Any]],
    label_column: LabelColumn | None = None,
) -> dict[str, Any]:
    """Write the contents, and last the record that `describe` gives. Returns the run's report."""
    selection, run_layout = task.selection, layout.run_layout(algorithm)
    layouts = {each.part: each for each, _ in contents} | {"run": run_layout}

    def write() -> dict[str, Any]:
        with task.progress.step("write"):
            for each, fill in contents:
                with output.filling(each) as target:
                    fill(target)
            output.delete_old_rows()
            if label_column:
                label_column.write(output.table("labels"), layouts["labels"])
        report = describe()
        with output.filling(run_layout) as target:
            writer.write_records(target, [report])
        note_checksum(selection.session, target.table, report)
        return report

    source = selection.source.relation
    task.progress.show("write", None)  # the wait for locks comes before the step
    report = output.write(
        write, [*layouts.values()], source, disclosure, label_column, task.keeps_ids
    )
    selection.scratch.drop_all()
    name = output.existing.name
    return report | {
        "output": output.qualified_name(),
        "srid": selection.srid or 0,
        "tables": {part: each.describe(output.schema, name) for part, each in layouts.items()},
    }

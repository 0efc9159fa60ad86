"""Write what a run has found, table by table."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from pgdense.algorithms.base import Nodes
from pgdense.compute.kernels import Ints
from pgdense.compute.rows import NONE
from pgdense.compute.store import Columns
from pgdense.postgres.catalog import Column
from pgdense.postgres.reading.selection import Selection
from pgdense.postgres.results.aggregates import rows_by_join, rows_by_lookup, update_aggregates
from pgdense.postgres.results.checksum import ask_checksum, note_checksum
from pgdense.postgres.results.differences import LabelWriter, end_other_clusters
from pgdense.postgres.results.disclosure import Disclosure
from pgdense.postgres.results.existing import ExistingResult
from pgdense.postgres.results.label_column import LabelColumn
from pgdense.postgres.results.layout import lay_out
from pgdense.postgres.results.output import Output
from pgdense.postgres.results.refill import Target
from pgdense.postgres.results.writer import write_rows
from pgdense.run.identities import GONE, MERGED
from pgdense.run.matching import Matching
from pgdense.run.merge import Numbering
from pgdense.run.results import Scan
from pgdense.run.summaries import Tables
from pgdense.run.task import Task
from pgdense.spec.tables import CHANGES, KEY, USER_VALUES, Table

# Each table has a function that gives or loads its rows. That may be called more than once.
Batches = dict[Table, Callable[[], Iterator[Columns]]]
Contents = dict[Table, Callable[[Target], None]]


def batches_of(
    task: Task, scan: Scan, numbering: Numbering, tables: Tables, matching: Matching | None = None
) -> Batches:
    """Return what gives each table's rows. The clusters come first, for foreign keys' sake."""
    declaration = task.request.declaration
    ids = np.append(matching.ids if matching else np.arange(len(numbering.sizes) + 1), NONE)

    def renamed(batches: Iterable[Columns]) -> Iterator[dict[str, Any]]:
        for batch in batches:
            yield batch | {"cluster_id": ids[batch["cluster_id"]]} if matching else batch

    def clusters() -> Iterator[Columns]:
        columns = declaration.tables[0].columns
        for summary in renamed(tables.clusters):
            values: Any = summary["aggregates"]
            yield summary | {c.name: values[c.aggregate] for c in columns if c.aggregate in values}

    def labels() -> Iterator[Columns]:
        for batch in renamed(tables.labels):
            task.selection.check_unique(batch["key"])
            yield batch

    def memberships() -> Iterator[Columns]:
        return renamed(tables.memberships)

    def tree() -> Iterator[Columns]:
        if nodes := scan.whole and scan.whole.fit.tree:
            yield _tree_columns(nodes, ids[numbering.id_maps[0].ids])

    parts = {"clusters": clusters, "labels": labels, "memberships": memberships, "tree": tree}
    return {table: parts[table.part] for table in declaration.tables if table.part in parts}


def contents_of(
    selection: Selection, output: Output, batches: Batches, matching: Matching | None
) -> Contents:
    """Return what fills each table, and clears an old one of the rows that have gone."""

    def fill(table: Table, target: Target) -> None:
        if table.columns[0].type == KEY:
            stored = matching.stored_labels if matching and table.part == "labels" else None
            LabelWriter(target, selection).write(batches[table](), stored)
            return
        keys = [np.empty(0, np.int64)]
        for batch in batches[table]():
            write_rows(target, selection, batch)
            keys.append(batch[table.columns[0].name])
        if target.old and table.part == "tree":
            target.delete_later(f"node > {sum(map(len, keys))}")
        elif target.old:
            kept = _columns_to_keep(output.existing, matching)
            end_other_clusters(target, np.concatenate(keys), output.table("changes"), kept)

    contents: Contents = {table: partial(fill, table) for table in batches}
    if matching:
        changes = matching.changes._asdict()
        table = _changes_table(output.existing, matching)
        contents[table] = lambda target: write_rows(target, selection, changes)
    return contents


def fill_aggregates(task: Task, output: Output, batches: Batches) -> None:
    """Give the clusters their aggregates, once they and the labels are written."""
    selection, (clusters, labels, *_) = task.selection, task.request.declaration.tables
    if selection.source.aggregates:
        rows = rows_by_lookup(selection, batches[labels](), task.budget) or rows_by_join(
            selection, f"ONLY {output.table('labels')}", lay_out(labels, selection.source)
        )
        layout = lay_out(clusters, selection.source)
        update_aggregates(selection, rows, output.table("clusters"), layout)


def _tree_columns(nodes: Nodes, ids: Ints) -> dict[str, Any]:
    """`ids` has the cluster that each of the first nodes became, or NONE."""
    count = len(nodes.parent)
    return nodes._asdict() | {
        "node": np.arange(count) + 1,
        "parent": np.where(nodes.parent == NONE, NONE, nodes.parent + 1),
        "cluster_id": np.append(ids, np.full(count, NONE))[:count],
    }


def _columns_to_keep(existing: ExistingResult, matching: Matching | None) -> list[Column]:
    """Return the user's columns of OUTPUT_clusters, if some cluster ends."""
    if not (matching and np.isin(matching.changes.change, (MERGED, GONE)).any()):
        return []
    return [column for column in existing.user_columns("clusters") if not column.is_generated]


def _changes_table(existing: ExistingResult, matching: Matching) -> Table:
    """Adding columns takes a lock that readers must wait for, so it is done as seldom as can be."""
    if table := existing.parts.get("changes"):
        has_them = any(column.name == "user_values" for column in table.columns)
        needs_them = has_them or bool(_columns_to_keep(existing, matching))
    else:
        needs_them = bool(existing.user_columns("clusters"))
    return CHANGES.with_columns(USER_VALUES) if needs_them else CHANGES


def records(selection: Selection, rows: Sequence[Mapping[str, Any]]) -> Callable[[Target], None]:
    """Return what loads a few rows that are given as dictionaries."""

    def fill(target: Target) -> None:
        names = (column.name for column in target.layout.columns)
        write_rows(target, selection, {name: [row[name] for row in rows] for name in names})

    return fill


def write_result(
    task: Task,
    output: Output,
    disclosure: Disclosure,
    contents: Contents,
    record: tuple[Table, Callable[[], dict[str, Any]]] | None = None,
    label_column: LabelColumn | None = None,
    afterwards: Callable[[], None] = lambda: None,
) -> dict[str, Any]:
    """Write the contents, and last the record, which is made only then. Return the report."""
    selection, source = task.selection, task.selection.source
    layouts = {
        table.part: lay_out(table, source, selection.srid or 0, task.heights)
        for table in ([*contents, record[0]] if record else contents)
    }

    def write() -> dict[str, Any]:
        with task.progress.step("write"):
            # It leaves out the timings, so it need not wait for them.
            checksum = record and ask_checksum(selection.session, record[1]())
            for table, fill in contents.items():
                with output.filling(layouts[table.part]) as target:
                    fill(target)
            output.delete_old_rows()
            afterwards()
            if label_column:
                label_column.write(output.table("labels"), layouts["labels"])
            selection.session.flush()
        report = record[1]() if record else {}
        if checksum:
            with output.filling(layouts["run"]) as target:
                records(selection, [report])(target)
            note_checksum(selection.session, target.table, checksum)
        return report

    task.progress.show("write", None)  # the wait for locks comes before the step
    report = output.write(
        write, [*layouts.values()], source.relation, disclosure, label_column, task.keeps_ids
    )
    selection.scratch.drop_all()
    name = output.existing.name
    return report | {
        "output": output.qualified_name,
        "srid": selection.srid or 0,
        "tables": {part: each.describe(output.schema, name) for part, each in layouts.items()},
    }

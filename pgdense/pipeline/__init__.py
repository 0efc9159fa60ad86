"""One run from start to end: source, blocks, neighbours, algorithm, result tables."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

import numpy as np

from pgdense.algorithms.labels import BORDER, CORE, Labels, for_all_rows, number_clusters
from pgdense.algorithms.memberships import settle
from pgdense.algorithms.methods import method_for
from pgdense.db import layout
from pgdense.db.catalog import StaleSnapshotError
from pgdense.db.label_column import LabelColumn
from pgdense.db.output import Output, drop_result
from pgdense.db.selectables import Query
from pgdense.db.selection import Selection
from pgdense.db.session import CALLER_SETTINGS, Scratch, Session, budget_bytes
from pgdense.db.source import Source, inspect_source, qualified_name
from pgdense.db.times import check_seconds, time_span
from pgdense.db.writer import Writer
from pgdense.errors import DatabaseError, SourceChangedError
from pgdense.kernels import Pool
from pgdense.outlines.summary import Summary, summarise
from pgdense.pipeline import record
from pgdense.pipeline.rerun import plan_recut
from pgdense.progress import Progress
from pgdense.scan import Scan, Task, scan_source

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
                with session.pinned(_PINNED):
                    report = _dispatch(session, operation, arguments, progress, query)
                progress.finishing(report)
                return report
        except DatabaseError as error:
            # Finding that another run has finished meanwhile is taking turns, not failing.
            attempts_left -= session.joins_transaction or not isinstance(error, StaleSnapshotError)
            if error.sqlstate not in _LOST_A_RACE or not attempts_left:
                raise


def _dispatch(
    session: Session,
    operation: str,
    arguments: Mapping[str, Any],
    progress: Progress,
    query: Query | None,
) -> dict[str, Any]:
    if operation == "drop":
        return {"dropped": drop_result(session, arguments["result"])}
    started, settings = perf_counter(), None
    if operation == "recut":
        with progress.step("read"):
            arguments, query = plan_recut(session, arguments)
        operation = arguments["earlier"]["algorithm"]
        settings = {name: arguments["earlier"]["settings"][name] for name in CALLER_SETTINGS}
    with (
        session.pinned(settings) if settings else nullcontext(),
        Pool(arguments["threads"], progress) as pool,
    ):
        run = _Run(session, operation, arguments, query, pool, progress, started)
        return run.suggest() if operation == "suggest" else run.cluster()


@dataclass(frozen=True)
class _Run:
    session: Session
    algorithm: str
    arguments: Mapping[str, Any]
    query: Query | None
    pool: Pool
    progress: Progress
    started: float

    def _output(self, parts: tuple[str, ...]) -> Output:
        return Output.for_writing(
            self.session, self.arguments["output"], self.arguments["replace"], parts
        )

    def _scan(self, source: Source, scratch: Scratch) -> tuple[Task, Scan]:
        with self.progress.step("read"):
            budget = budget_bytes(self.session, self.arguments["memory"])
            selection = Selection(self.session, source, scratch)
        time, given = source.measures.get("time"), dict(self.arguments)
        if time:
            given["time_span"] = time_span(self.session, time, given["time_eps"])
        method = method_for(self.algorithm, given)
        task = Task(selection, self.arguments, method, budget, self.pool, self.progress)
        if source.srid and not source.features:  # a wrong unit need not wait for the rows
            task.space(None)
        scan = scan_source(task)
        if time and scan.rows.times is not None:
            times = np.abs(scan.rows.times[scan.rows.usable])
            check_seconds(time, given["time_eps"], times.max(initial=0))
        return task, scan._replace(found=settle(scan.found))

    def cluster(self) -> dict[str, Any]:
        session, arguments, step = self.session, self.arguments, self.progress.step
        further = layout.further_parts(self.algorithm)
        with step("check"):
            output = self._output(("labels", "clusters", "run", *further))
            scratch = Scratch(session, output.schema)
            source = inspect_source(session, arguments, self.query, scratch)
            output.check_apart_from(source.relation)
            labels_table = layout.labels_layout(source, self.algorithm)
            output.check_replaceable(labels_table)
            name = arguments["label_column"]
            label_column = name and LabelColumn(session, source, name)

        task, scan = self._scan(source, scratch)
        selection, rows = task.selection, scan.rows
        with step("summarise"):
            fingerprint = record.fingerprint_of(scan, selection)
            if "earlier" in arguments and arguments["earlier"]["fingerprint"] != fingerprint:
                raise SourceChangedError
            labels = number_clusters(scan.found, rows.usable, arguments["min_cluster_size"])
            summary = self._summarise(scan, labels, source)

        if selection.srid is None:  # no row said, which is no reason to change the columns
            selection.srid = output.earlier_srid()
        writer = Writer(selection)
        clusters_table = layout.clusters_layout(
            source, self.algorithm, selection.srid, task.heights
        )
        run_table = layout.run_layout(self.algorithm)
        layouts = [labels_table, clusters_table, run_table]
        with step("write"):
            with output.filling(labels_table, source, scratch) as table:
                columns = for_all_rows(scan.found.columns, rows.usable)
                own = {"key": rows.keys, "cluster_id": labels.cluster, "role": labels.role}
                writer.labels(table, labels_table, columns | own)
            if "memberships" in further:
                layouts.append(layout.memberships_layout(source))
                with output.filling(layouts[-1], source, scratch) as table:
                    if shares := labels.memberships:
                        columns = {
                            "key": rows.keys[shares.row],
                            "cluster_id": shares.cluster,
                            "role": np.where(shares.core, CORE, BORDER).astype(np.uint8),
                            "membership": shares.membership,
                        }
                        writer.labels(table, layouts[-1], columns)
            with output.filling(clusters_table, source, scratch) as table:
                writer.clusters(table, clusters_table, rows, summary)
            if "tree" in further:
                layouts.append(layout.TREE)
                with output.filling(layout.TREE, source, scratch) as table:
                    writer.tree(table, scan.found, labels.cluster[rows.usable])
            if label_column:
                label_column.write(output.table("labels"), labels_table)

        settings, seconds = session.settings(CALLER_SETTINGS), perf_counter() - self.started
        report = record.make_record(
            self.algorithm, task, scan, labels, fingerprint, settings, seconds
        )
        with output.filling(run_table, source, scratch) as table:
            writer.records(table, run_table, [report])
        scratch.drop_all()
        return report | {
            "output": qualified_name(session, output.schema, output.name),
            "tables": {each.part: each.describe(output.schema, output.name) for each in layouts},
            "hints": record.hints(labels, report["counts"], arguments),
        }

    def _summarise(self, scan: Scan, labels: Labels, source: Source) -> Summary:
        space, reach = scan.space, scan.found.reach
        if reach is not None and len(reach) and not source.features:
            space = replace(space, eps=float(np.quantile(reach, 0.9)) / space.reported_per_unit)
        style = self.arguments["outline"]
        return summarise(
            scan.rows,
            labels,
            style,
            space,
            source.geography,
            self.pool,
            scan.shapes,
            scan.features,
            for_all_rows(scan.found.columns, scan.rows.usable),
        )

    def suggest(self) -> dict[str, Any]:
        session = self.session
        output = self._output(("suggestions", "curve")) if self.arguments["output"] else None
        schema = output.schema if output else session.value("SELECT current_schema()::text") or ""
        scratch = Scratch(session, schema)
        source = inspect_source(session, self.arguments, self.query, scratch)
        if output:
            output.check_apart_from(source.relation)
        task, scan = self._scan(source, scratch)
        report: dict[str, Any] = {"suggestions": [], "curve": []} | dict(scan.found.chosen)
        for each in (layout.SUGGESTIONS, layout.CURVE) if output else ():
            assert output is not None
            with output.filling(each, source, scratch) as table:
                Writer(task.selection).records(table, each, report[each.part])
        scratch.drop_all()
        return report

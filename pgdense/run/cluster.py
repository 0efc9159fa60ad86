"""Cluster a source, and write or return the result's tables."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pgdense.errors import SourceChangedError
from pgdense.geometry.outlines.drawing import OutlineBuilder
from pgdense.postgres.reading.source import Source
from pgdense.postgres.results.disclosure import Disclosure
from pgdense.postgres.results.label_column import LabelColumn
from pgdense.postgres.results.layout import Layout, lay_out
from pgdense.postgres.results.output import Output
from pgdense.postgres.results.stored import StoredResult
from pgdense.postgres.results.stored_labels import StoredLabels
from pgdense.postgres.session import Scratch
from pgdense.postgres.times import check_seconds
from pgdense.run import record
from pgdense.run.call import Call, UpdatesSourceError
from pgdense.run.expansion import Expansion
from pgdense.run.hints import hints
from pgdense.run.matching import match_with
from pgdense.run.merge import number_clusters
from pgdense.run.planning import make_room_for_keys
from pgdense.run.results import Scan
from pgdense.run.returning import check_can_return, return_result
from pgdense.run.scan import dry_run, scan_source
from pgdense.run.summaries import summarise_blocks
from pgdense.run.task import Task
from pgdense.run.writing import batches_of, contents_of, fill_aggregates, write_result
from pgdense.spec.tables import CHANGES


def cluster(call: Call, recuts: bool = False) -> dict[str, Any]:
    """A call that repeats an earlier run may be a new cut of it."""
    request, earlier, step = call.request, call.earlier, call.progress.step
    declaration = request.declaration
    with step("check"):
        parts = [*declaration.tables, CHANGES] if request.keep_ids else declaration.tables
        output = call.output(request.output, parts) if request.output else None
        source = call.source()
        layouts = {table.part: lay_out(table, source) for table in declaration.tables}
        claim = _claim(call, output, source, layouts["labels"]) if output else None
        if not claim:
            check_can_return(request)
        if output and _was_keyed(output, source):  # so that a fault in the data is an error
            source = replace(source, key_is_a_guess=False)
        updated = claim.updated if claim else None

    scratch = Scratch(call.session, output.schema if output else None)
    expands = request.around and not request.dry_run
    task = replace(
        call.task(replace(source, condition="false") if expands else source, scratch),
        keeps_ids=bool(updated),
        stored_rows=output.existing.most_rows if output else 0,
    )
    make_room_for_keys(task)
    if request.dry_run:
        plan = dry_run(task)
        scratch.drop_all()
        name = output and output.qualified_name
        return {"output": name, "algorithm": declaration.name, "plan": plan}
    if earlier and recuts and declaration.recut_from:
        with step("read"):
            stored = StoredLabels(task.selection, earlier.labels, layouts["labels"].computed)
            task = replace(
                task, stored=stored.read_valid(declaration.recut_from, earlier.valid_rows)
            )
    task, scan = Expansion(task, source).scan() if expands else (task, scan_source(task))

    with step("summarise"):
        numbering = number_clusters(scan, request.min_cluster_size)
        # A batch may be compared with the stored labels, which takes as much again.
        batch_rows = max(task.budget // request.bytes_per_row // 4, 4096)
        builder = _outline_builder(task, scan)
        tables = summarise_blocks(
            scan, numbering, builder, task.pool, batch_rows, task.temporary_file
        )
        statistics = tables.statistics
        row_hash = statistics.totals["hashes"]
        fingerprint = record.fingerprint_of(task, scan, row_hash, task.selection.key_hash())
        if recuts and not record.has_same_rows(task, scan, row_hash):
            raise SourceChangedError
        for text in request.durations.values():
            check_seconds(source.measures["time"], text, statistics.largest_time)
        matching = None
        if updated:
            matching = match_with(updated, task, tables, numbering, layouts, builder.space)

    if task.selection.srid is None:  # no row said, which is no reason to change the columns
        task.selection.srid = output.existing.srid if output else 0

    def describe() -> dict[str, Any]:
        report = record.make_record(
            request, task, scan, statistics, len(numbering.sizes), fingerprint
        )
        if matching:
            report["chosen"] |= {"last_cluster_id": matching.changes.last_id}
            report["changes"] = matching.changes.counts()
        return report

    batches = batches_of(task, scan, numbering, tables, matching)
    if output and claim:
        contents = contents_of(task.selection, output, batches, matching)
        last = (declaration.tables[-1], describe)
        aggregate = partial(fill_aggregates, task, output, batches)
        report = write_result(
            task, output, claim.disclosure, contents, last, claim.label_column, aggregate
        )
    else:
        report = return_result(task, batches, describe, call.returned_part)
    advice = hints(request, report, numbering.sizes, statistics.totals["at_origin"])
    return report | {"hints": [*scan.hints, *advice] + (output.notes if output else [])}


def _was_keyed(output: Output, source: Source) -> bool:
    """Return whether the output has a result of the same source, whose guessed key was one."""
    earlier = output.existing.record if source.key_is_a_guess else None
    return bool(
        earlier
        and earlier.values["source"] == source.name
        and "numbered" not in (earlier.values["parameters"] or ())
    )


class _Claim(NamedTuple):
    disclosure: Disclosure
    label_column: LabelColumn | None
    updated: StoredResult | None  # if its ids are to be kept


def _claim(call: Call, output: Output, source: Source, labels: Layout) -> _Claim:
    """Refuse, before the work is done, an output that could not be written."""
    request, earlier = call.request, call.earlier
    call.claim(output, source)
    output.check_replaceable(labels)
    updated = output.result_to_update() if request.keep_ids else None
    disclosure = Disclosure(output.existing, source, request)
    if earlier and earlier.labels.sql != output.table("labels"):
        disclosure.add_result(earlier.existing)
    name = request.label_column
    label_column = LabelColumn(call.session, source, name) if name else None
    if label_column and not (call.may_update_source or request.dry_run):
        raise UpdatesSourceError(label_column)
    return _Claim(disclosure, label_column, updated)


def _outline_builder(task: Task, scan: Scan) -> OutlineBuilder:
    space, radii = scan.space, scan.whole.fit.radii if scan.whole else None
    if radii is not None and len(radii) and not task.selection.source.features:
        space = replace(space, eps=float(np.quantile(radii, 0.9)) / space.reported_per_unit)
    return OutlineBuilder(task.request.outline, space)

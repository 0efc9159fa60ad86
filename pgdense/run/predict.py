"""Label the rows of a source against a stored result, with the fitted rows that lie near them."""

from dataclasses import replace
from typing import Any

import numpy as np

from pgdense.algorithms.base import Fit
from pgdense.algorithms.steps.labels import Labelled, label_rows
from pgdense.algorithms.steps.memberships import resolve_memberships
from pgdense.algorithms.steps.prediction import CoreRule, NearestRule, predict
from pgdense.compute.kernels import Floats, Ints
from pgdense.compute.ragged import pick
from pgdense.errors import SourceError, SridChangedError
from pgdense.geometry.space import Space, feature_space, recorded_space
from pgdense.neighbours.interface import Neighbours
from pgdense.postgres.reading.features import check_alike_features
from pgdense.postgres.reading.probes import Gathered, NearbyRows, NearestRows, Probes, SureCores
from pgdense.postgres.reading.selection import Selection
from pgdense.postgres.reading.source import Source, inspect_source, lookup_crs
from pgdense.postgres.results.differences import LabelWriter
from pgdense.postgres.results.disclosure import Disclosure
from pgdense.postgres.results.refill import Target
from pgdense.postgres.results.stored import StoredResult
from pgdense.postgres.session import Scratch, identifier
from pgdense.postgres.times import TIME_TYPES
from pgdense.run import record
from pgdense.run.call import Call
from pgdense.run.reading import read_whole
from pgdense.run.results import BlockResult, Scan
from pgdense.run.summaries import label_columns
from pgdense.run.task import Task
from pgdense.run.writing import write_result
from pgdense.spec.declarations import Declaration
from pgdense.spec.parameters import OF_THE_SOURCE
from pgdense.spec.tables import LABELS, RUN

_PARTS = ("labels", "memberships", "run")  # of those that the algorithm has


def label_new_rows(call: Call, stored: StoredResult) -> dict[str, Any]:
    session, request, original = call.session, call.request, call.fitted(stored)
    declared = original.request.declaration.tables
    with call.progress.step("check"):
        name = request.output or identifier(stored.labels.schema, f"{stored.labels.name}_assigned")
        output = call.output(name, [table for table in declared if table.part in _PARTS])
        scratch = Scratch(session, output.schema)
        own = {name: getattr(request, name) for name in ("source", "keep", *OF_THE_SOURCE)}
        of_new_rows = replace(original.request.changed(**own), numbered=request.numbered)
        new_source = inspect_source(session, of_new_rows)
        call.claim(output, new_source)
        output.check_apart_from(stored.labels)
        disclosure = Disclosure(output.existing, new_source, request)
        disclosure.add_result(stored.existing)
        new = Selection(session, new_source, scratch)
        new.stage()  # under the caller's settings, before the stored ones apply
    with session.pinned(stored.settings):
        fitted = original.source()
        output.check_apart_from(fitted.relation)
        disclosure.add_source(fitted)
        _check_alike(stored, fitted, new)
        space = _space_of(original, stored, fitted)
        rule = original.timed(fitted).measured(space.length).core_rule()
        with call.progress.step("read"):
            levels = stored.levels() if isinstance(rule, NearestRule) and rule.core_distance else {}
            probes = Probes(stored, fitted, new, space)
            gathered = _gather(probes, original.request.metric, rule, levels)
        task = _task_on(gathered.table, original, rule, fitted, new)
        block = read_whole(task)  # which refuses if they are too many for the memory
        with call.progress.step("read"):
            nearby = gathered.read(new, len(block.rows))
    columns = nearby.columns | _by_row(levels, nearby.clusters)

    def label(neighbours: Neighbours) -> Fit:
        return predict(neighbours, rule, nearby.clusters, nearby.strengths, columns)

    with call.progress.step("cluster"):
        whole = task.pool.run(block.fit, task, label)
    scan = Scan.of_one(whole, block.space, task.pool, block.statements)
    result, labels = _new_rows_only(whole, nearby)
    new.check_unique(result.rows.keys)
    task = replace(task, selection=new)
    labelled, memberships = label_columns(result.rows, labels)

    def fill(target: Target) -> None:
        batch = labelled if target.layout.part == "labels" else memberships
        LabelWriter(target, new).write([batch] if batch and len(batch["key"]) else [])

    def describe() -> dict[str, Any]:
        statistics, fingerprint = record.statistics_of(result, labels), stored.record["fingerprint"]
        clusters = len(np.unique(labels.cluster[labels.cluster > 0]))
        return record.make_record(request, task, scan, statistics, clusters, fingerprint)

    tables = [table for table in task.request.declaration.tables if table.part in _PARTS[:-1]]
    report = write_result(task, output, disclosure, dict.fromkeys(tables, fill), (RUN, describe))
    return report | {"hints": output.notes}


def _space_of(original: Call, stored: StoredResult, fitted: Source) -> Space:
    if fitted.features:
        return feature_space(original.request.radius)
    crs = lookup_crs(original.session, fitted.postgis, stored.srid)
    return recorded_space(stored.record, original.request.radius, crs, None)


def _gather(
    probes: Probes, metric: str, rule: CoreRule | NearestRule, levels: dict[str, Floats]
) -> Gathered:
    space = probes.space
    # PostGIS's distance leaves out one of the three geocentric axes.
    is_by_distance = metric == "distance" and not (space.crs and space.crs.geocentric)
    probes = replace(probes, can_probe=not (metric == "3d" and space.on_spheroid))
    if isinstance(rule, CoreRule):
        are_points = probes.fitted.shape == probes.new.source.shape == "Point"
        shortcut = _sure_cores(rule, space) if is_by_distance and are_points else None
        return probes.gather(rule.closeness.high, shortcut)
    # With a root among the clusters, this is NaN.
    highest = levels["high"].max(initial=0) if levels else np.nan
    return probes.gather(
        float(np.fmin(highest, rule.limit)),
        NearestRows(rule.weight, is_by_distance),
        [*filter(None, [rule.core_distance]), *rule.columns],
    )


def _by_row(of_clusters: dict[str, Floats], clusters: Ints) -> dict[str, Floats]:
    ids = of_clusters.get("cluster_id", np.empty(0)).astype(np.int64)
    positions = np.full(max(ids.max(initial=0), clusters.max(initial=0)) + 2, -1)
    positions[ids] = np.arange(len(ids))
    return {n: np.append(each, np.nan)[positions[clusters]] for n, each in of_clusters.items()}


def _for_new_rows(declaration: Declaration, rule: CoreRule | NearestRule) -> Declaration:
    """Leave out the columns of the labels that have no meaning for a new row."""
    labels = LABELS.with_columns(
        [each for each in declaration.own_labels if each.name in rule.columns]
    )
    tables = tuple(labels if table.part == "labels" else table for table in declaration.tables)
    return replace(declaration, tables=tables, recut_from=())


def _task_on(
    table: str, original: Call, rule: CoreRule | NearestRule, fitted: Source, new: Selection
) -> Task:
    request = original.request.changed(
        source=table,
        key="id",
        geometry="place",
        **dict.fromkeys(["query", "x", "y", "srid", "filter"]),
        group_by=[f"group_{index}" for index in range(len(fitted.groups))],
        features="features" if fitted.features else None,
    )
    measures = {request.declaration.measures[name]: name for name in fitted.measures}
    declaration = _for_new_rows(request.declaration, rule)
    request = replace(request, declaration=declaration, arguments={**request.arguments, **measures})
    original = replace(original, request=request)
    source = original.source()
    # Errors are to name the user's table.
    source = replace(source, relation=replace(source.relation, label=new.source.relation.label))
    return replace(original.task(source, new.scratch), predicts=True)


def _check_alike(stored: StoredResult, fitted: Source, new: Selection) -> None:
    if fitted.srid not in (None, stored.srid):
        raise SridChangedError(fitted.srid, stored.srid)
    check_alike_features(fitted.features, new.source.features)
    times = [source.measures.get("time") for source in (fitted, new.source)]
    if len({time and time.base in TIME_TYPES for time in times}) > 1:
        raise SourceError(
            "the time is a number in only one of the two sources", "Assign a view that casts it."
        )
    new.check_srids(*new.count_with(new.srid_range())[1:])
    if not fitted.features and new.srid is not None and bool(new.srid) != bool(stored.srid):
        raise SourceError(
            "only one of the result and the new rows has an SRID", "Set it with ST_SetSRID."
        )


def _sure_cores(rule: CoreRule, space: Space) -> SureCores | None:
    if rule.sharing and rule.sharing.cores_overlap:  # a core must still meet the other clusters
        return None
    halves = {name: 0.499 * limit for name, limit in rule.limits.items()}
    return SureCores(space.from_length(rule.closeness.low) / 2, halves, int(rule.counts.high))


def _new_rows_only(whole: BlockResult, nearby: NearbyRows) -> tuple[BlockResult, Labelled]:
    fit, first = resolve_memberships(whole.fit), len(nearby.clusters)
    ids = np.arange(int(nearby.clusters.max(initial=0)) + 1)
    clusters, roles, columns, shares = label_rows(
        fit, whole.rows, ids, whole.declaration.own_labels
    )
    shares = shares and pick(shares, shares.row >= first)
    shares = shares and shares._replace(row=shares.row - first)
    columns = {name: column[first:] for name, column in columns.items()}
    rows = replace(whole.rows.take(np.arange(first, len(whole.rows))), keys=nearby.new_keys)
    features = None if whole.features is None else whole.features[first:]
    result = replace(whole, rows=rows, null_geometries=nearby.null_geometries, features=features)
    return result, Labelled(clusters[first:], roles[first:], columns, shares)

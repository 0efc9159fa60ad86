"""Labels the rows of a source against a stored result."""

from dataclasses import replace
from typing import Any

import numpy as np

from pgdense.algorithms.crisp.dbscan import Dbscan
from pgdense.algorithms.crisp.st_dbscan import StDbscan
from pgdense.algorithms.fuzzy.trio import FuzzyDbscan
from pgdense.algorithms.labels import Labels, further_columns, label_rows
from pgdense.algorithms.memberships import settle
from pgdense.algorithms.newcomers import Newcomers, as_fuzzy
from pgdense.compute.ragged import pick
from pgdense.compute.store import Columns
from pgdense.errors import ParameterError, SourceError, SridChangedError
from pgdense.geometry.space import Space, main_distance, recorded_space
from pgdense.pipeline import record
from pgdense.pipeline.call import Call
from pgdense.pipeline.finishing import label_columns
from pgdense.pipeline.rerun import as_it_was_made
from pgdense.pipeline.writing import Content, write_result
from pgdense.postgres.reading.probes import Crowd, Meeting, Probes
from pgdense.postgres.reading.selection import Selection
from pgdense.postgres.reading.source import MEASURE_PARAMETERS, Source, inspect_source, lookup_crs
from pgdense.postgres.results import layout
from pgdense.postgres.results.disclosure import Disclosure
from pgdense.postgres.results.label_writer import LabelWriter
from pgdense.postgres.results.stored import StoredResult
from pgdense.postgres.session import Scratch, identifier
from pgdense.postgres.times import TIME_TYPES
from pgdense.scan.parts import Part, Scan
from pgdense.scan.strategy import scan_source
from pgdense.scan.task import Task

_EXACT = ("dbscan", "st_dbscan", "fuzzy_core_dbscan", "fuzzy_border_dbscan", "fuzzy_dbscan")


def assign(call: Call) -> dict[str, Any]:
    session, given, step = call.session, call.arguments, call.progress.step
    with step("check"):
        stored = call.stored_result(for_writing=False)
        algorithm, parameters = stored.record["algorithm"], stored.record["parameters"]
        if algorithm not in _EXACT or parameters.get("delta") is not None:
            raise ParameterError(
                f"a label from {algorithm}{' with delta' * (algorithm in _EXACT)} depends on more"
                " than the rows nearby, so new rows cannot be assigned",
                f"Add them to the source and refresh the result, or use {', '.join(_EXACT)}.",
            )
        name = given["output"] or identifier(stored.labels.schema, f"{stored.labels.name}_assigned")
        call = replace(call, arguments={**given, "output": name})
        output = call.output(("labels", "run", *layout.further_parts(algorithm)))
        scratch = Scratch(session, output.schema)
        new_source = inspect_source(session, {**parameters, **given}, call.query, scratch)
        for relation in (new_source.relation, stored.labels):
            output.check_apart_from(relation)
        disclosure = Disclosure(output.existing, new_source, given)
        disclosure.add_result(stored.existing)
        new = Selection(session, new_source, scratch)
        new.stage()  # under the caller's settings, before the stored ones apply
    with session.pinned(stored.settings):
        fit = as_it_was_made(call, stored, {})
        fitted = inspect_source(session, fit.arguments, fit.query, scratch)
        output.check_apart_from(fitted.relation)
        disclosure.add_source(fitted)
        task, scan, meeting = _meet(fit, stored, fitted, new)
    assert scan.whole is not None
    part, labels, columns = _newcomers_only(scan.whole, meeting)
    new.check_unique(part.rows.keys)
    own, shares = label_columns(part.rows, labels, columns)
    task = replace(task, selection=new, arguments=call.arguments)

    def content(each: layout.Layout, rows: Columns | None) -> Content:
        batches = [rows] if rows and len(rows["key"]) else []
        return each, lambda target: LabelWriter(target, new).write(batches)

    def describe() -> dict[str, Any]:
        facts, fingerprint = record.facts_of(part, labels), stored.record["fingerprint"]
        clusters = len(np.unique(labels.cluster[labels.cluster > 0]))
        return record.make_record("assign", task, scan, facts, clusters, fingerprint)

    contents = [content(layout.labels_layout(new_source, algorithm), own)]
    if algorithm in layout.FUZZY:
        contents.append(content(layout.memberships_layout(new_source), shares))
    report = write_result(task, output, disclosure, contents, "assign", describe)
    return report | {"hints": output.notes}


def _meet(
    fit: Call, stored: StoredResult, fitted: Source, new: Selection
) -> tuple[Task, Scan, Meeting]:
    """Cluster the new rows with the fitted rows near them."""
    session, method = fit.session, fit.method(fitted)
    assert isinstance(method, Dbscan | StDbscan | FuzzyDbscan)
    _check_alike(stored, fitted, new)
    metric, space = fit.arguments["metric"], None
    if not fitted.features:
        crs = lookup_crs(session, fitted.postgis, stored.srid)
        space = recorded_space(stored.record, main_distance(fit.arguments), crs, None)
    with fit.progress.step("read"):
        are_points = metric == "distance" and fitted.shape == new.source.shape == "Point"
        crowd = _crowd(method, space) if space and are_points else None
        bounded = None if metric == "3d" and space and space.on_spheroid else space
        meeting = Probes(stored, fitted, new, bounded).gather(crowd)
    columns = {MEASURE_PARAMETERS[name]: name for name in fitted.measures} | {
        "source": meeting.table,
        "key": "id",
        "geometry": "place",
        "filter": None,
        "group_by": [f"group_{index}" for index in range(len(fitted.groups))],
        "features": "features" if fitted.features else None,
    }
    met = replace(fit, arguments={**fit.arguments, **columns}, query=None)
    source = inspect_source(session, met.arguments, None, new.scratch)
    # Errors are to name the user's table.
    source = replace(source, relation=replace(source.relation, label=new.source.relation.label))
    task = met.task(source, new.scratch, Newcomers(method, meeting.clusters, meeting.strengths))
    task = replace(task, holds_strays=True)
    return task, scan_source(task), meeting


def _check_alike(stored: StoredResult, fitted: Source, new: Selection) -> None:
    if fitted.srid not in (None, stored.srid):
        raise SridChangedError(fitted.srid, stored.srid)
    times = [source.measures.get("time") for source in (fitted, new.source)]
    if len({time and time.base in TIME_TYPES for time in times}) > 1:
        raise SourceError(
            "the time is a number in only one of the two sources", "Assign a view that casts it."
        )
    new.note_srids(*new.read_srids())
    if not fitted.features and new.srid is not None and bool(new.srid) != bool(stored.srid):
        raise SourceError(
            "only one of the result and the new rows has an SRID", "Set it with ST_SetSRID."
        )


def _crowd(method: Dbscan | StDbscan | FuzzyDbscan, space: Space) -> Crowd | None:
    rule, limits = as_fuzzy(method), {}
    if rule.cores_overlap:  # such a core must still meet the other clusters
        return None
    if isinstance(method, StDbscan):
        limits = {"time": method.time_span, "value": method.value_eps}
    halves = {name: 0.499 * limit for name, limit in limits.items() if limit is not None}
    return Crowd(rule.distances(space).low / 2, halves, int(rule.counts.high))


def _newcomers_only(whole: Part, meeting: Meeting) -> tuple[Part, Labels, dict[str, Any]]:
    found, valid, first = settle(whole.found), whole.rows.valid, len(meeting.clusters)
    labels = label_rows(found, valid, np.arange(found.limit))
    shares = labels.memberships and pick(labels.memberships, labels.memberships.row >= first)
    shares = shares and shares._replace(row=shares.row - first)
    rows = replace(whole.rows.take(np.arange(first, len(valid))), keys=meeting.new_keys)
    columns = {
        name: column[first:] for name, column in further_columns(found, labels, valid).items()
    }
    part = replace(whole, rows=rows, null_geometries=meeting.null_geometries)
    return part, Labels(labels.cluster[first:], labels.role[first:], shares), columns

"""`recut` and `refresh`: the call that made a result, made again."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pgdense.errors import DistributionError, ParameterError
from pgdense.parameters.operations import OPERATIONS
from pgdense.pipeline.call import Call
from pgdense.pipeline.cluster import cluster
from pgdense.postgres.catalog import table_name_parts
from pgdense.postgres.results.layout import FUZZY, NESTED
from pgdense.postgres.results.stored import StoredResult
from pgdense.postgres.selectables import Query, is_query
from pgdense.postgres.session import identifier

_CUTS = ("cut", "quantile", "alpha", "min_cluster_size")
_CHANGEABLE = {
    "optics": ("eps", "min_eps", "xi", "min_cluster_size"),
    "hdbscan": ("eps", "min_eps", *_CUTS),
    "eps_hdbscan": _CUTS,
    **dict.fromkeys(FUZZY, ("min_membership", "min_cluster_size")),
}


def as_it_was_made(call: Call, stored: StoredResult, changes: Mapping[str, Any]) -> Call:
    """To be run under the stored settings. Its argument `earlier` is the result's record."""
    record, given = stored.record, call.arguments
    own = {"source": record["source"], "output": stored.labels.sql, "replace": True}
    own |= {name: given.get(name) for name in ("memory", "threads", "scheduler", "dry_run")}
    arguments = OPERATIONS[record["algorithm"]].check(_parameters(record, own | dict(changes)))
    if given.get("scheduler") and "scheduler" not in arguments:
        raise DistributionError(
            f"a scheduler cannot be used: {record['algorithm']} needs all rows at once",
            "Leave it out.",
        )
    query = Query(record["source"], []) if is_query(record["source"]) else None
    return replace(
        call,
        operation=record["algorithm"],
        arguments=arguments | {"earlier": {**record, "srid": stored.srid}},
        query=query,
    )


def _parameters(record: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A result from before min_eps keeps the defaults of its release, and so its clusters."""
    given = {**record["parameters"], **changes}
    if record["algorithm"] in ("optics", "hdbscan") and "min_eps" not in record["parameters"]:
        given.setdefault("min_eps", 0)
        has_default_size = not given.get("eps") and given.get("cut", "eom") in ("eom", "leaf")
        if given.get("weight") and has_default_size:  # which counted rows
            given["min_cluster_size"] = given.get("min_cluster_size") or given["min_points"]
    return given


def refresh(call: Call) -> dict[str, Any]:
    stored = call.stored_result(for_writing=True)
    algorithm, predicate = stored.record["algorithm"], stored.record["parameters"].get("predicate")
    if algorithm == "assign" or str(predicate).startswith(("<", "functools.")):
        raise ParameterError(
            f"{call.arguments['result']} was made by assign or with a Python predicate, which"
            " cannot be replayed",
            "Make the same call again, with replace.",
        )
    with call.session.pinned(stored.settings):
        return cluster(as_it_was_made(call, stored, {}), heir_to=stored)


def recut(call: Call) -> dict[str, Any]:
    session, given = call.session, call.arguments
    stored = call.stored_result(for_writing=not given["output"])
    algorithm = stored.record["algorithm"]
    if algorithm not in _CHANGEABLE:
        raise ParameterError(
            f"{given['result']} is from {algorithm}, which leaves nothing to cut",
            f"Run {algorithm} again, or use one of {', '.join(_CHANGEABLE)}.",
        )
    changes = {
        name: given[name]
        for name in ("eps", "min_eps", "xi", "min_membership", *_CUTS)
        if given[name] is not None
    }
    if misfits := sorted(changes.keys() - set(_CHANGEABLE[algorithm])):
        raise ParameterError(
            f"a result of {algorithm} cannot be recut by {', '.join(misfits)}",
            f"Use {', '.join(_CHANGEABLE[algorithm])}.",
        )
    if algorithm != "eps_hdbscan" and changes.keys() & {"xi", "cut", "min_eps"}:
        changes.setdefault("eps", None)  # or the earlier eps would still decide the labels
    if given["output"]:
        # Qualified now, since the run will have the stored search path.
        parts = [
            session.value("SELECT current_schema()::text") or "",
            *table_name_parts(session, given["output"]),
        ]
        changes |= {
            "output": identifier(*parts[-2:]),
            "replace": given["replace"],
            "label_column": None,
        }
    again, structure = as_it_was_made(call, stored, changes), None
    if algorithm in NESTED:  # memberships are as quick to find again as to read back
        with call.progress.step("read"):
            structure = stored.ordering() if algorithm == "optics" else stored.hierarchy()
    with session.pinned(stored.settings):
        again = replace(again, arguments={**again.arguments, "stored": structure})
        return cluster(again, cut_from=stored if given["output"] else None)

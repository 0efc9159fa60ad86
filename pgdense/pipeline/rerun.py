"""Turns a call of `recut` into the call that made the result, with its stored structure."""

from collections.abc import Mapping
from typing import Any

from pgdense.db.catalog import table_name_parts
from pgdense.db.layout import FUZZY, NESTED
from pgdense.db.selectables import Query, is_query
from pgdense.db.session import Session, identifier
from pgdense.db.stored import StoredResult
from pgdense.errors import ParameterError
from pgdense.parameters.operations import OPERATIONS

_CUTS = ("cut", "quantile", "alpha", "min_cluster_size")
_CHANGEABLE = {
    "optics": ("eps", "xi", "min_cluster_size"),
    "hdbscan": ("eps", *_CUTS),
    "eps_hdbscan": _CUTS,
    **dict.fromkeys(FUZZY, ("min_membership", "min_cluster_size")),
}


def plan_recut(session: Session, given: Mapping[str, Any]) -> tuple[dict[str, Any], Query | None]:
    """The arguments for the result's own algorithm; `earlier` is its record."""
    stored = StoredResult(session, given["result"])
    record, algorithm = stored.record, stored.record["algorithm"]
    if algorithm not in _CHANGEABLE:
        raise ParameterError(
            f"{given['result']} is from {algorithm}, which leaves nothing to cut",
            f"Run {algorithm} again, or use one of {', '.join(_CHANGEABLE)}.",
        )
    changes = {
        name: given[name]
        for name in ("eps", "xi", "min_membership", *_CUTS)
        if given[name] is not None
    }
    if misfits := sorted(changes.keys() - set(_CHANGEABLE[algorithm])):
        raise ParameterError(
            f"a result of {algorithm} cannot be recut by {', '.join(misfits)}",
            f"Use {', '.join(_CHANGEABLE[algorithm])}.",
        )
    if algorithm != "eps_hdbscan" and changes.keys() & {"xi", "cut"}:
        changes.setdefault("eps", None)  # or the earlier eps would still decide the labels
    target: dict[str, Any] = {"output": stored.labels.sql, "replace": True}
    if given["output"]:
        # Qualified now, since the run will have the stored search path.
        parts = [
            session.value("SELECT current_schema()::text") or "",
            *table_name_parts(session, given["output"]),
        ]
        target = {
            "output": identifier(*parts[-2:]),
            "replace": given["replace"],
            "label_column": None,
        }
    query = Query(record["source"], []) if is_query(record["source"]) else None
    resources = {"memory": given["memory"], "threads": given["threads"], "source": record["source"]}
    arguments = OPERATIONS[algorithm].check(record["parameters"] | changes | target | resources)
    structure = None  # memberships are as quick to find again as to read back
    if algorithm in NESTED:
        structure = stored.ordering() if algorithm == "optics" else stored.hierarchy()
    return arguments | {"stored": structure, "earlier": record}, query

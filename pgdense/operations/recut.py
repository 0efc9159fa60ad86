"""Labels a stored result anew."""

from typing import TYPE_CHECKING, Annotated, Any

from pgdense.algorithms.hdbscan import CONDENSED_CUTS, Alpha, Cut, LargestCluster, Quantile
from pgdense.algorithms.optics import Xi
from pgdense.errors import ParameterError
from pgdense.registry import OPERATIONS, find
from pgdense.spec.declarations import operation
from pgdense.spec.kinds import Parameter
from pgdense.spec.parameters import CutEps, MinEps, MinMembership, Result, SmallestCluster

if TYPE_CHECKING:
    from pgdense.run.call import Call


@operation(shared=("replace", "memory", "threads"))
class Recut:
    """Label a stored ordering, hierarchy or fuzzy result anew. Other parameters stay the same."""

    result: Result
    output: Annotated[
        str | None, Parameter("Name of a new result. Default: overwrite this one.")
    ] = None
    eps: CutEps = None
    xi: Xi | None = None
    cut: Cut | None = None
    min_cluster_size: SmallestCluster = None
    quantile: Quantile | None = None
    alpha: Alpha = None
    min_membership: MinMembership | None = None
    min_eps: MinEps = None
    max_cluster_size: LargestCluster = None

    def run(self, call: "Call") -> dict[str, Any]:
        from pgdense.postgres.catalog import table_name_parts
        from pgdense.postgres.session import identifier
        from pgdense.run.cluster import cluster

        session, stored = call.session, call.stored_result(self.result, for_writing=not self.output)
        changes = self._changes(stored.record["algorithm"])
        if self.output:
            # It is qualified now, since the run will have the stored search path.
            schema = session.value("SELECT current_schema()::text") or ""
            name = identifier(*[schema, *table_name_parts(session, self.output)][-2:])
            changes |= {"output": name, "replace": call.request.replace, "label_column": None}
        again = call.repeating(stored, **changes)
        with session.pinned(stored.settings):
            return cluster(again, recuts=True)

    def _changes(self, algorithm: str) -> dict[str, Any]:
        if not (changeable := find(algorithm).recut):
            others = ", ".join(name for name, each in OPERATIONS.items() if each.recut)
            raise ParameterError(
                f"{self.result} is from {algorithm}, which leaves nothing to cut",
                f"Run {algorithm} again, or use one of {others}.",
            )
        changes = {name: value for name, value in vars(self).items() if value is not None}
        changes = {name: changes[name] for name in changes.keys() - {"result", "output"}}
        if misfits := sorted(changes.keys() - set(changeable)):
            raise ParameterError(
                f"a result of {algorithm} cannot be recut by {', '.join(misfits)}",
                f"Use {', '.join(changeable)}.",
            )
        if "eps" in changeable and changes.keys() & {"xi", "cut", "min_eps", "max_cluster_size"}:
            changes.setdefault("eps", None)  # or the earlier eps would still decide the labels
        if self.eps is not None or self.cut not in (None, *CONDENSED_CUTS):
            changes.setdefault("max_cluster_size", None)  # an earlier one goes with its cut
        return changes

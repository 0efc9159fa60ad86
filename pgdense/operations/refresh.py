"""Runs a result again."""

from typing import TYPE_CHECKING, Any

from pgdense.errors import ParameterError
from pgdense.registry import find
from pgdense.spec.declarations import operation
from pgdense.spec.parameters import Result

if TYPE_CHECKING:
    from pgdense.run.call import Call


@operation(shared=("memory", "threads", "scheduler", "dry_run"))
class Refresh:
    """Run a result again on its source as that is now. Clusters keep their ids."""

    result: Result

    def run(self, call: "Call") -> dict[str, Any]:
        from pgdense.run.cluster import cluster

        stored = call.stored_result(self.result, for_writing=True)
        predicate = str(stored.record["parameters"].get("predicate"))
        # A Python predicate is recorded by its repr, and no function's name starts like that.
        if not find(stored.record["algorithm"]).is_algorithm or predicate.startswith(
            ("<", "functools.")
        ):
            raise ParameterError(
                f"{self.result} was made by assign or with a Python predicate, which cannot be"
                " replayed",
                "Make the same call again, with replace.",
            )
        with call.session.pinned(stored.settings):
            return cluster(call.repeating(stored, keep_ids=True))

"""Labels new rows against a stored result."""

from typing import TYPE_CHECKING, Annotated, Any

from pgdense.errors import ParameterError
from pgdense.registry import OPERATIONS, find
from pgdense.spec.declarations import operation
from pgdense.spec.kinds import RELATION, Parameter
from pgdense.spec.parameters import OF_THE_SOURCE, Result

if TYPE_CHECKING:
    from pgdense.run.call import Call


@operation(shared=(*OF_THE_SOURCE, "keep", "replace", "memory", "threads"))
class Assign:
    """Label new rows with the clusters of a stored result, which stays as it is.

    `query`, `geometry`, `x`, `y`, `srid`, `key`, `filter` and `keep` are those of the new rows.
    Groups, weights, times, values and features must be in columns named as the result's were.
    """

    result: Result
    source: Annotated[
        str | None, Parameter("The table or view of the rows to label.", RELATION, positional=True)
    ] = None
    output: Annotated[str | None, Parameter("Name of the labels. Default: RESULT_assigned.")] = None

    def run(self, call: "Call") -> dict[str, Any]:
        from pgdense.run.predict import label_new_rows

        stored = call.stored_result(self.result, for_writing=False)
        made_by = find(stored.record["algorithm"])
        is_whole = stored.record["parameters"].get(made_by.whole_if) is not None
        if is_whole or not made_by.can_assign:
            method = f"{made_by.name} with {made_by.whole_if}" if is_whole else made_by.name
            others = ", ".join(name for name, each in OPERATIONS.items() if each.can_assign)
            raise ParameterError(
                f"a label from {method} depends on more than the rows nearby, so new rows cannot"
                " be assigned",
                f"Add them to the source and refresh the result, or use {others}.",
            )
        return label_new_rows(call, stored)

"""Removes a result."""

from typing import TYPE_CHECKING, Any

from pgdense.spec.declarations import operation
from pgdense.spec.parameters import Result

if TYPE_CHECKING:
    from pgdense.run.call import Call


@operation()
class Drop:
    """Remove the tables of a result.

    It returns their names. A table that pgdense did not make is never dropped, and a `label_column`
    stays in the source.
    """

    result: Result

    def run(self, call: "Call") -> dict[str, Any]:
        from pgdense.postgres.results.output import drop_result

        return {"dropped": drop_result(call.session, self.result)}

    @staticmethod
    def answer(report: dict[str, Any]) -> list[str]:
        return report["dropped"]

    @staticmethod
    def describe(report: dict[str, Any]) -> list[str]:
        return [f"Dropped {', '.join(report['dropped'])}."]

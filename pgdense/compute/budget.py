"""A budget is the memory that a run may use. A run that needs more is refused."""

import math
from typing import NamedTuple

from pgdense.errors import ParameterError

# An excess up to this is lost in the memory of an idle process, and is no reason to refuse.
UNNOTICED = 32 * 2**20


class OverBudgetError(ParameterError):
    sqlstate = "53200"
    bytes_per_row = 0.0  # what each row took, if fewer rows at a time would take less


class Budget(NamedTuple):
    size: float = math.inf  # bytes
    text: str = "unlimited"  # as the user wrote it

    def allows(self, needed: float) -> bool:
        return needed <= max(self.size, UNNOTICED)

    def refusal(
        self, cause: str, needed: float, remedy: str = "", spare: float = 0.0
    ) -> OverBudgetError:
        """Return the error to raise. Its hint adds a `spare` share, for an estimated need."""
        megabytes = int(needed * (1 + spare)) // 2**20 + 1
        advice = filter(None, [f"Set memory to '{megabytes} MB'", remedy])
        return OverBudgetError(
            f"{cause}, which takes about {needed / 2**20:,.1f} MB, and memory is {self.text}",
            f"{', '.join(advice)}, or choose fewer rows with a filter.",
        )

    def require(self, cause: str, needed: float, remedy: str = "") -> None:
        if not self.allows(needed):
            raise self.refusal(cause, needed, remedy)

"""The checked arguments of one call."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from pgdense.errors import ParameterError
from pgdense.spec.declarations import REQUIRED, Declaration
from pgdense.spec.kinds import DISTANCE, DISTANCES, DURATION, Kind
from pgdense.spec.parameters import Shared
from pgdense.spec.units import Distance


@dataclass(frozen=True, kw_only=True)
class Request(Shared):
    """A parameter that the operation does not take has its default here."""

    declaration: Declaration
    operation: Any  # the declared dataclass; its distances are as written until `measured`
    arguments: Mapping[str, Any]  # all of them by name, as the run record will have them

    # The run acts on these too, though it is the operation that declares them.
    source: str | None = None
    output: str | None = None
    predicate: str | Callable[[Any, Any], object] | None = None
    standardise: bool = False

    numbered: bool = False  # whether the rows are to get a row_id, whatever key they seem to have

    @classmethod
    def checked(cls, declaration: Declaration, given: Mapping[str, Any]) -> Self:
        """Check the arguments that the operation takes. None stands for the default."""
        arguments: dict[str, Any] = {}
        for each in declaration.arguments:
            value = each.default if given.get(each.name) is None else given[each.name]
            if value is REQUIRED:
                raise ParameterError(f"{declaration.name} needs {each.name}", each.parameter.help)
            arguments[each.name] = None if value is None else each.parameter.check(each.name, value)
        own, shared = (
            {field.name: arguments[field.name] for field in fields(kind) if field.name in arguments}
            for kind in (declaration.definition, cls)
        )
        if declaration.has("query"):
            _check_source(declaration.name, arguments)
        operation = declaration.definition(**own)
        return cls(declaration=declaration, operation=operation, arguments=arguments, **shared)

    @classmethod
    def from_sql(cls, declaration: Declaration, given: Mapping[str, Any]) -> Self:
        """Check arguments that no signature has vetted."""
        names = [each.name for each in declaration.arguments if each.parameter.kind.sql]
        if unknown := sorted(set(given) - {*names, "allow_row_security"}):
            raise ParameterError(
                f"{declaration.name} does not take {', '.join(unknown)}",
                f"It takes {', '.join(names)}.",
            )
        return cls.checked(declaration, given)

    def check_has_output(self) -> None:
        """A procedure has nowhere else to put a result."""
        name = self.declaration.name
        if self.declaration.is_algorithm and not (self.output or self.dry_run):
            raise ParameterError(
                f"{name} needs output",
                f"Name the result, or SELECT FROM pgdense.{name}_labels or _clusters instead.",
            )

    def changed(self, **changes: Any) -> Self:
        """Return this request with some of the parameters that the run acts on changed."""
        return replace(self, arguments={**self.arguments, **changes}, **changes)

    @property
    def radius(self) -> Distance | None:
        """This distance decides how the run measures. A min_eps of 0 fits any way of measuring."""
        for name in self.declaration.radius:
            given = self.arguments[name]
            if isinstance(given, list):
                if len({each.unit is None for each in given}) > 1:
                    raise ParameterError(
                        f"{name} has a unit on only some of its levels",
                        "Write them like '20 m, 80 m'.",
                    )
                return given[-1]
            if given and (given.amount or name != "min_eps"):
                return given
        return None

    @property
    def halo(self) -> float:
        """The halo is in radii. It is infinite if the operation needs all the rows at once."""
        whole_if = self.declaration.whole_if
        is_whole = whole_if and self.arguments[whole_if] is not None
        return math.inf if is_whole else self.declaration.halo

    @property
    def bytes_per_row(self) -> int:
        declared = self.declaration.bytes_per_row
        return declared(self.operation) if callable(declared) else declared

    @property
    def durations(self) -> dict[str, str]:
        return self._given(DURATION)

    def with_durations(self, spans: Mapping[str, float]) -> Self:
        """Give the operation its durations as numbers in the unit of the rows' times."""
        return replace(self, operation=replace(self.operation, **spans)) if spans else self

    def measured(self, length: Callable[[str, Distance], float]) -> Any:
        """Return the operation with each of its distances turned into a number."""
        numbers: dict[str, Any] = {
            name: length(name, given) for name, given in self._given(DISTANCE).items()
        }
        for name, levels in self._given(DISTANCES).items():
            numbers[name] = [length(name, each) for each in levels]
        return replace(self.operation, **numbers)

    def _given(self, kind: Kind) -> dict[str, Any]:
        return {
            each.name: self.arguments[each.name]
            for each in self.declaration.arguments
            if each.parameter.kind == kind and self.arguments[each.name] is not None
        }


def _check_source(operation: str, arguments: Mapping[str, Any]) -> None:
    if bool(arguments["source"]) == bool(arguments["query"]):
        problem = "takes source or query, not both" if arguments["query"] else "needs source"
        raise ParameterError(
            f"{operation} {problem}", "Name a table or view as source, or give a SELECT as query."
        )
    if bool(arguments["x"]) != bool(arguments["y"]):
        raise ParameterError("x and y go together", "Name both columns.")
    if arguments["x"] and arguments["geometry"]:
        raise ParameterError("x and y take the place of geometry", "Give one or the other.")

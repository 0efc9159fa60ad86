"""An operation's Python signature is its declaration.

`@operation` reads the annotated parameters from it, and the CLI, the SQL procedures and the
reference pages are made from what it read.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, get_args

from pgdense.errors import ParameterError
from pgdense.spec.kinds import Parameter

Function = TypeVar("Function", bound=Callable[..., Any])

REQUIRED = inspect.Parameter.empty


def _notes(annotation: Any) -> list[Any]:
    """What an annotation is made of, looking inside one like `Xi | None` too."""
    parts = get_args(annotation)
    return [*parts, *(inner for part in parts for inner in get_args(part))]


@dataclass(frozen=True)
class Argument:
    name: str
    parameter: Parameter
    default: Any
    positional: bool


@dataclass(frozen=True)
class Operation:
    name: str
    summary: str
    arguments: tuple[Argument, ...]

    @classmethod
    def declared_by(cls, function: Callable[..., Any]) -> "Operation":
        arguments = tuple(
            Argument(name, note, each.default, each.kind is not each.KEYWORD_ONLY)
            for name, each in inspect.signature(function).parameters.items()
            for note in _notes(each.annotation)
            if isinstance(note, Parameter)
        )
        return cls(
            function.__name__, inspect.cleandoc(function.__doc__ or "").split("\n")[0], arguments
        )

    def check(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Every argument, checked and in its internal form. None stands for the default."""
        checked = {}
        for argument in self.arguments:
            value = given.get(argument.name)
            value = argument.default if value is None else value
            if value is REQUIRED:
                raise ParameterError(f"{self.name} needs {argument.name}", argument.parameter.help)
            checked[argument.name] = (
                None if value is None else argument.parameter.check(argument.name, value)
            )
        return checked

    def check_exactly(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """As `check`, for arguments from SQL, which no signature has vetted."""
        names = [argument.name for argument in self.arguments if argument.parameter.in_sql]
        if unknown := sorted(set(given) - {*names, "allow_row_security"}):
            raise ParameterError(
                f"{self.name} does not take {', '.join(unknown)}", f"It takes {', '.join(names)}."
            )
        return self.check(given)


OPERATIONS: dict[str, Operation] = {}


def find_operation(name: str) -> Operation:
    if found := OPERATIONS.get(name.strip().lower()):
        return found
    raise ParameterError(f"there is no operation {name!r}", f"Use {', '.join(OPERATIONS)}.")


def operation(function: Function) -> Function:
    """Offer a Python function as a command and as a SQL procedure too."""
    OPERATIONS[function.__name__] = Operation.declared_by(function)
    return function

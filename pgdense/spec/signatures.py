"""Makes the Python function of a declaration, with a signature and a docstring for `help`."""

import inspect
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

from pgdense.spec.declarations import Argument, Declaration


class _Source(str):
    """An annotation that is shown without quotes need not import what it names."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def make_function(
    module: str,
    declaration: Declaration,
    arguments: Sequence[Argument],
    returns: str,
    call: Callable[[dict[str, Any]], Any],
) -> Callable[..., Any]:
    """`call` takes the arguments that were given, by name."""
    signature = inspect.Signature(
        list(map(_parameter, arguments)), return_annotation=_Source(returns)
    )

    def function(*positional: Any, **named: Any) -> Any:
        try:
            given = signature.bind(*positional, **named).arguments
        except TypeError as error:
            raise TypeError(f"{declaration.name}() {error}") from None
        return call(given)

    lines = (
        textwrap.fill(
            f"{each.name}: {each.parameter.help}",
            92,
            initial_indent=" " * 4,
            subsequent_indent=" " * 8,
        )
        for each in arguments
    )
    function.__doc__ = "\n".join([declaration.description, "", "Args:", *lines])
    annotations = {name: each.annotation for name, each in signature.parameters.items()}
    function.__annotations__ = annotations | {"return": signature.return_annotation}
    function.__module__, function.__name__ = module, declaration.name
    function.__qualname__, function.__signature__ = declaration.name, signature  # type: ignore[attr-defined]
    return function


def _parameter(argument: Argument) -> inspect.Parameter:
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    annotation = argument.parameter.kind.python
    return inspect.Parameter(
        argument.name,
        kind if argument.parameter.positional else inspect.Parameter.KEYWORD_ONLY,
        default=argument.default,
        annotation=_Source(f"{annotation} | None" if argument.default is None else annotation),
    )

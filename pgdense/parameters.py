"""The parameters that operations take, each declared once, with its help and its check.

An operation's Python signature is its declaration: `@operation` reads the annotations below from
it, and the CLI, the SQL procedures and the reference pages are made from what it read.
"""

import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar, get_args

from pgdense.errors import ParameterError
from pgdense.units import parse_distance

Function = TypeVar("Function", bound=Callable[..., Any])
Kind = Literal["text", "names", "distance", "integer", "number", "share", "boolean", "function"]

REQUIRED = inspect.Parameter.empty
_LARGEST_COUNT = 2**31 - 1


@dataclass(frozen=True)
class Parameter:
    help: str
    kind: Kind = "text"  # what the CLI and SQL carry it as
    choices: tuple[str, ...] = ()

    def check(self, name: str, value: Any) -> Any:
        """The value in its one internal form."""
        match self.kind:
            case "distance":
                return parse_distance(name, value)
            case "integer":
                return _count(name, value)
            case "number":
                return _positive(name, value)
            case "share" if _positive(name, value) >= 1:
                raise ParameterError(f"{name} cannot be {value!r}", "Use a number between 0 and 1.")
            case "share":
                return float(value)
            case "function" if callable(value):
                return value
            case "boolean" if value in (True, False):
                return bool(value)
            case "boolean":
                raise ParameterError(f"{name} must be true or false, not {value!r}", self.help)
            case "names" if isinstance(value, list | tuple) and value:
                return [_text(name, item) for item in value]
        text = _text(name, value)
        if self.choices and text.lower() not in self.choices:
            raise ParameterError(f"{name} cannot be {value!r}", f"Use {', '.join(self.choices)}.")
        return text.lower() if self.choices else text


def _text(name: str, value: object) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ParameterError(f"{name} cannot be {value!r}", "Give it as text that is not blank.")
    return value.strip()


def _positive(name: str, value: Any) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if 1e-150 <= float(value) <= 1e150:
            return float(value)
    raise ParameterError(f"{name} cannot be {value!r}", "Use a number above 0.")


def _count(name: str, value: Any) -> int:
    with suppress(TypeError, ValueError):
        whole = isinstance(value, str) or (isinstance(value, float) and value.is_integer())
        count = int(value) if whole else operator.index(value)
        if 1 <= count <= _LARGEST_COUNT and not isinstance(value, bool):
            return count
    raise ParameterError(
        f"{name} cannot be {value!r}", f"Use a whole number from 1 to {_LARGEST_COUNT:,}."
    )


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
        """As `check`, for arguments that no signature has vetted."""
        names = [argument.name for argument in self.arguments]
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


Source = Annotated[Any, Parameter("The table, view or materialized view to cluster.")]
Result = Annotated[str, Parameter("The name that was given as output.")]
Output = Annotated[
    str, Parameter("Name of the result: tables OUTPUT, OUTPUT_clusters and OUTPUT_run.")
]
Replace = Annotated[bool, Parameter("Overwrite an earlier result of the same name.", "boolean")]
Geometry = Annotated[
    str | None, Parameter("The geometry or geography column. Default: the only one.")
]
Key = Annotated[
    str | Sequence[str] | None,
    Parameter("The columns that identify a row. Default: the primary key, else id.", "names"),
]
Filter = Annotated[
    str | None, Parameter("A boolean SQL expression; only the rows that pass it are clustered.")
]
GroupBy = Annotated[
    str | Sequence[str] | None,
    Parameter("Columns whose groups are each clustered on their own. NULL is a group.", "names"),
]
Weight = Annotated[
    str | None, Parameter("A non-negative column; weight k counts as k rows in the core test.")
]
Eps = Annotated[
    float | str,
    Parameter("Rows at most this far apart are neighbours: '150 m', '0.5 km'.", "distance"),
]
MinPoints = Annotated[
    int, Parameter("A row with this many neighbours, itself included, is a core.", "integer")
]
MinClusterSize = Annotated[int, Parameter("Clusters of fewer rows become noise.", "integer")]
Borders = Annotated[
    bool, Parameter("Let rows next to a core join its cluster. Off gives DBSCAN*.", "boolean")
]
Metric = Annotated[
    str,
    Parameter(
        "How distance is measured: between nearest points, in 3-D, by shape, or between features.",
        choices=("distance", "3d", "hausdorff", "frechet", "euclidean"),
    ),
]
Features = Annotated[
    str | Sequence[str] | None,
    Parameter("Numeric or array columns to cluster by; the geometry is then only drawn.", "names"),
]
Predicate = Annotated[
    str | Callable[[Any, Any], object],
    Parameter("A boolean function of two geometries, such as ST_Touches.", "function"),
]
Reach = Annotated[
    float | str, Parameter("How far apart rows that pass the predicate may be.", "distance")
]
MinWeight = Annotated[
    float,
    Parameter("A row whose neighbours, itself included, weigh this much is a core.", "number"),
]
Outline = Annotated[
    str,
    Parameter(
        "The shape drawn round each cluster.", choices=("convex", "concave", "dissolve", "none")
    ),
]
LabelColumn = Annotated[
    str | None, Parameter("Also write cluster_id into this column, which is added to the source.")
]
Memory = Annotated[str, Parameter("Memory budget; a source that needs more is read in blocks.")]
Threads = Annotated[int | None, Parameter("Threads to compute on. Default: all cores.", "integer")]
MaxEps = Annotated[
    float | str | None,
    Parameter("Rows farther apart are never neighbours. Default: no limit.", "distance"),
]
CutEps = Annotated[
    float | str | None,
    Parameter("Label as DBSCAN would at this eps, instead of by xi or cut.", "distance"),
]
Xi = Annotated[
    float, Parameter("The least relative step in reachability that bounds a cluster.", "share")
]
SmallestCluster = Annotated[
    int | None,
    Parameter(
        "The fewest rows in a cluster. Default for xi, eom and leaf: min_points, or 5.", "integer"
    ),
]
Cut = Annotated[
    str,
    Parameter(
        "How clusters are picked from the hierarchy.",
        choices=("eom", "leaf", "parameter_change", "alpha_shape"),
    ),
]
Quantile = Annotated[
    float, Parameter("For the last two cuts: jumps above this quantile part clusters.", "share")
]
Alpha = Annotated[
    float | None,
    Parameter(
        "For alpha_shape: the squared radius of its discs. Default: from the data.", "number"
    ),
]
Criterion = Annotated[
    str,
    Parameter(
        "What the search maximises.", choices=("silhouette", "density_silhouette", "correlation")
    ),
]
RecutOutput = Annotated[str | None, Parameter("Name of a new result. Default: overwrite this one.")]
SuggestOutput = Annotated[str | None, Parameter("Also write the tables OUTPUT and OUTPUT_curve.")]

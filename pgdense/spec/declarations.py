"""An operation is a frozen dataclass whose fields are its parameters.

Its decorator says what else there is to know of it. The Python functions, the command, the
procedure, the reference and the result's layout are all made from the resulting `Declaration`.
"""

import inspect
import math
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import MISSING, dataclass, fields
from typing import Any, TypeVar, dataclass_transform, get_args

from pgdense.spec.kinds import DISTANCE, DISTANCES, Parameter
from pgdense.spec.parameters import FEATURES, POINTS, SHAPES, Output, Shared, Source
from pgdense.spec.tables import (
    CLUSTERS,
    LABELS,
    MEMBERSHIPS,
    PARTS,
    RUN,
    SCORES,
    Aggregate,
    Column,
    Function,
    Table,
)

Class = TypeVar("Class", bound=type)

REQUIRED = inspect.Parameter.empty


@dataclass(frozen=True)
class Argument:
    name: str
    parameter: Parameter
    default: Any = REQUIRED


@dataclass(frozen=True)
class Declaration:
    definition: type
    arguments: tuple[Argument, ...]
    tables: tuple[Table, ...] = ()
    radius: tuple[str, ...] = ()
    halo: float = math.inf
    whole_if: str | None = None
    bytes_per_row: int | Callable[[Any], int] = 500
    takes: Collection[str] = ()
    recut: tuple[str, ...] = ()
    recut_from: tuple[str, ...] = ()
    k_distance: bool = False

    def __post_init__(self) -> None:
        kinds = {argument.name: argument.parameter.kind for argument in self.arguments}
        distances = [name for name, kind in kinds.items() if kind in (DISTANCE, DISTANCES)]
        columns = [column.name for table in self.tables for column in table.columns]
        for setting, names, known in (
            ("radius", self.radius, distances),
            ("whole_if", filter(None, [self.whole_if]), kinds),
            ("takes", self.takes, (POINTS, SHAPES, FEATURES)),
            ("recut", self.recut, kinds),
            ("recut_from", self.recut_from, columns),
            ("aggregates", (each.function for each in self.aggregates), get_args(Function)),
            ("tables", (table.part for table in self.tables), PARTS),
        ):
            if unknown := set(names) - set(known):
                raise TypeError(f"the {setting} of {self.name} names the unknown {unknown.pop()!r}")
        if self.takes and not self.radius and (distances or math.isfinite(self.halo)):
            raise TypeError(f"{self.name} must say which of its distances is the radius")

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.definition, "declaration")  # it may hold a lambda

    @property
    def name(self) -> str:
        return operation_name(self.definition.__name__)

    @property
    def description(self) -> str:
        return inspect.cleandoc(self.definition.__doc__ or "")

    @property
    def summary(self) -> str:
        return self.description.partition("\n")[0]

    @property
    def is_algorithm(self) -> bool:
        return bool(self.takes)

    @property
    def can_assign(self) -> bool:
        """An algorithm can label new rows if it has a `core_rule`."""
        return hasattr(self.definition, "core_rule")

    @property
    def measures(self) -> dict[str, str]:
        """Each measure that a row may have, such as its weight, maps to the parameter for it."""
        return {
            each.parameter.measure: each.name for each in self.arguments if each.parameter.measure
        }

    @property
    def own_labels(self) -> tuple[Column, ...]:
        """OUTPUT has these columns besides the usual ones."""
        return (self.table("labels") or LABELS).columns[len(LABELS.columns) :]

    @property
    def aggregates(self) -> list[Aggregate]:
        columns = (self.table("clusters") or CLUSTERS).columns
        return [column.aggregate for column in columns if column.aggregate]

    def table(self, part: str) -> Table | None:
        return next((table for table in self.tables if table.part == part), None)

    def has(self, argument: str) -> bool:
        return any(each.name == argument for each in self.arguments)


def operation_name(class_name: str) -> str:
    return re.sub("(?<=.)([A-Z])", r"_\1", class_name).lower()


@dataclass_transform(frozen_default=True, kw_only_default=True)
def algorithm(
    *,
    radius: str | tuple[str, ...] = (),
    halo: float = math.inf,
    whole_if: str | None = None,
    bytes_per_row: int | Callable[[Any], int] = 500,
    takes: Collection[str] = (POINTS, SHAPES, FEATURES),
    groups: bool = True,
    labels: Sequence[Column] = (),
    clusters: Sequence[Column] = (),
    tables: Sequence[Table] = (),
    recut: tuple[str, ...] = (),
    recut_from: tuple[str, ...] = (),
    k_distance: bool = True,
) -> Callable[[Class], Class]:
    """Declare a clustering algorithm.

    Args:
        radius: The distance that decides how the run measures; of several, the first one given.
        halo: A row's label depends only on the rows within this many radii. With a halo, the
            algorithm works in blocks and on Dask. It must then search no farther than its radius,
            and count rows by their weights, as duplicates in a halo may come as one row. Blocks
            are joined wherever they share a core, and `Fit.chosen` is not kept.
        whole_if: If this parameter is given, it needs all the rows at once after all.
        bytes_per_row: The peak of reading and clustering, or a function of the algorithm for it.
        takes: What it can cluster.
        groups: Whether it takes group_by.
        labels: Its own columns of OUTPUT, which `Fit.columns` fills by name.
        clusters: Its own columns of OUTPUT_clusters, each with an aggregate.
        tables: Which of TREE and MEMBERSHIPS it writes too.
        recut: The parameters that `recut` may change.
        recut_from: The stored columns that `recut` hands to its `refit`.
        k_distance: Whether min_points makes a core as in DBSCAN, so that the curve applies.
    """

    def declare(definition: Any) -> Any:
        for column in (each for each in clusters if not each.aggregate):
            raise TypeError(f"the clusters' column {column.name} needs an aggregate")
        own = _arguments_of(dataclass(frozen=True, kw_only=True)(definition))
        by_predicate = any(argument.name == "predicate" for argument in own)
        offered = {
            "group_by": groups,
            "metric": SHAPES in takes and not by_predicate,
            "features": FEATURES in takes and not by_predicate,
            "around": math.isfinite(halo),
            "scheduler": math.isfinite(halo),
        } | {argument.name: False for argument in own}
        first = (_argument("source", Source, None), _argument("output", Output, None))
        last = [each for each in _arguments_of(Shared) if offered.get(each.name, True)]
        run = RUN.with_columns(SCORES) if MEMBERSHIPS in tables else RUN
        definition.declaration = Declaration(
            definition,
            (*first, *own, *last),
            (CLUSTERS.with_columns(clusters), LABELS.with_columns(labels), *tables, run),
            (radius,) if isinstance(radius, str) else radius,
            halo,
            whole_if,
            bytes_per_row,
            takes,
            recut,
            recut_from,
            k_distance,
        )
        return definition

    return declare


@dataclass_transform(frozen_default=True, kw_only_default=True)
def operation(
    *, shared: Sequence[str] = (), tables: Sequence[Table] = ()
) -> Callable[[Class], Class]:
    """Declare any other operation, with the `shared` parameters that it takes."""

    def declare(definition: Any) -> Any:
        own = _arguments_of(dataclass(frozen=True, kw_only=True)(definition))
        by_name = {argument.name: argument for argument in _arguments_of(Shared)}
        arguments = (*own, *(by_name[name] for name in shared))
        definition.declaration = Declaration(definition, arguments, tuple(tables))
        return definition

    return declare


def _arguments_of(definition: Any) -> list[Argument]:
    return [
        _argument(field.name, field.type, REQUIRED if field.default is MISSING else field.default)
        for field in fields(definition)
    ]


def _argument(name: str, annotation: Any, default: Any = REQUIRED) -> Argument:
    for part in (annotation, *get_args(annotation)):  # it may be inside a union with None
        for note in getattr(part, "__metadata__", ()):
            if isinstance(note, Parameter):
                return Argument(name, note, default)
    raise TypeError(f"the field {name} is not annotated with a Parameter")

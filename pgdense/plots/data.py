"""Give the figures a stored result, each piece of which is read when it is first needed."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from pgdense.compute.kernels import Ints
from pgdense.compute.progress import Progress
from pgdense.errors import ParameterError, SourceError
from pgdense.geometry.space import recorded_space
from pgdense.plots.frame import Frame
from pgdense.plots.style import PALETTE, contrasting_colours
from pgdense.postgres.catalog import find_relation, require_relation
from pgdense.postgres.connect import Database, open_session
from pgdense.postgres.locks import retry_transaction
from pgdense.postgres.reading.source import lookup_crs, postgis_schema
from pgdense.postgres.results import plot_queries
from pgdense.postgres.results.existing import is_ours
from pgdense.postgres.results.plot_queries import LabelledRows, Outlines
from pgdense.postgres.results.stored import StoredResult, why_not_replayable
from pgdense.postgres.session import PINNED_SETTINGS, Session
from pgdense.registry import find
from pgdense.run.call import Call, find_result
from pgdense.spec.request import Request
from pgdense.spec.tables import CURVE

Picture = TypeVar("Picture")


class Suggestions:
    """The tables that `suggest` writes have only the k-distance figure."""

    kinds = ("k_distance",)
    eps = min_points = None

    def __init__(self, name: str, found: Mapping[str, Any]) -> None:
        self.name, self.k_distances = name, found


class PlotData:
    def __init__(self, call: Call, result: str) -> None:
        self._session = call.session
        self.stored = StoredResult(find_result(call.session, result, False))
        self._is_replayable = why_not_replayable(self.stored.existing) is None
        self.record, self.name = self.stored.record, self.stored.labels.label
        self.algorithm, self.parameters = self.record["algorithm"], self.record["parameters"]
        self._declaration = find(self.algorithm)
        if not self._declaration.is_algorithm:
            raise ParameterError(
                f"{self.name} holds assigned labels, and no clusters",
                "Name the result that they are from.",
            )
        self._call = call
        if self._is_replayable:  # another role's search path could make us call its functions
            call.resources.enter_context(call.session.pinned(self.stored.settings))
        self.min_points = self.record["chosen"].get("min_points", self.parameters.get("min_points"))

    @cached_property
    def _fit(self) -> Call | None:
        """Only the owner may evaluate the stored source and filter."""
        return self._call.fitted(self.stored) if self._is_replayable else None

    @property
    def kinds(self) -> list[str]:
        declaration, has_map = self._declaration, self.parameters["geometry"] is not None
        # The curve would mislead where a core is more than a count within a distance.
        has_plain_cores = (
            self.min_points is not None
            and declaration.k_distance
            and not self.parameters.get("standardise")
        )
        suits = {
            "map": has_map,
            "reachability": any(column.name == "reachability" for column in declaration.own_labels),
            "hierarchy": declaration.table("tree"),
            "memberships": declaration.table("memberships"),
            "timeline": "time" in declaration.measures,
            "k_distance": self._is_replayable and has_plain_cores,
        }
        return [kind for kind, suited in suits.items() if suited]

    @cached_property
    def rows(self) -> LabelledRows | None:
        """Return the labelled rows, or None if the source is gone or not for us to read."""
        if not self._fit or self.parameters["geometry"] is None:
            return None
        try:
            source = self._fit.source()
        except SourceError:
            return None
        return plot_queries.read_labelled_rows(self.stored, source)

    @cached_property
    def outlines(self) -> Outlines:
        return plot_queries.read_outlines(self.stored)

    @cached_property
    def frame(self) -> Frame:
        crs = lookup_crs(self._session, postgis_schema(self._session), self.stored.srid)
        points = [self.outlines.shapes.vertices, self.outlines.centres]
        return Frame(crs, np.vstack([*points, *([self.rows.shapes.vertices] if self.rows else [])]))

    @cached_property
    def _colours(self) -> Ints:
        return contrasting_colours(self.frame.project(self.outlines.centres), self.outlines.sizes)

    def colours_of(self, clusters: Ints) -> Ints:
        """Return positions in the palette, the same in every figure. Noise is just past its end."""
        ids = self.outlines.ids
        table = np.arange(max(clusters.max(initial=0), ids.max(initial=0)) + 1) % len(PALETTE)
        table[ids], table[0] = self._colours, len(PALETTE)
        return table[clusters]

    @cached_property
    def k_distances(self) -> Mapping[str, Any]:
        assert self._fit is not None
        given = {**self._fit.request.arguments, "output": None, "min_points": self.min_points}
        request = Request.checked(find("suggest"), given)
        with self._session.transaction():
            return request.operation.run(replace(self._fit, request=request))

    @property
    def eps(self) -> list[float]:
        """Return the run's values of eps, in the result's unit."""
        assert self._fit is not None
        if "eps" in self.record["chosen"]:
            return np.ravel(self.record["chosen"]["eps"]).tolist()
        eps = self._fit.request.radius
        if eps is None or eps is self._fit.request.arguments.get("min_eps"):
            return []
        space = recorded_space(self.record, eps, self.frame.crs, None)
        return [space.eps * space.reported_per_unit]


def with_plot_data(
    db: Database, result: str, draw: Callable[[PlotData | Suggestions], Picture]
) -> Picture:
    """Call `draw` with a stored result, all of which it reads on one snapshot."""

    # A figure may repeat a part of the result's run, with the defaults that a refresh has.
    request = Request.checked(find("refresh"), {"result": result})

    def attempt() -> Picture:
        with session.pinned(PINNED_SETTINGS), ExitStack() as resources:
            call = Call(session, request, Progress(), resources)
            return draw(_suggestions(session, result) or PlotData(call, result))

    with open_session(db) as session:
        return retry_transaction(session, "REPEATABLE READ", attempt)


def _suggestions(session: Session, result: str) -> Suggestions | None:
    table = require_relation(session, result)
    curve = find_relation(session, [table.schema, table.name + CURVE.suffix])
    if not (is_ours(table, "suggestions") and curve):
        return None
    found = {
        part: session.records(f"SELECT * FROM {each.only} ORDER BY 1")
        for part, each in (("suggestions", table), ("curve", curve))
    }
    return Suggestions(table.label, found)

"""A call is a request on a session, inside its transaction. Every operation starts from one."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from pgdense.compute.budget import Budget
from pgdense.compute.pool import Pool
from pgdense.compute.progress import Progress
from pgdense.errors import DistributionError, OutputError
from pgdense.postgres.catalog import require_relation
from pgdense.postgres.reading.recorded import copied_rows, is_query
from pgdense.postgres.reading.selection import Selection
from pgdense.postgres.reading.source import Source, inspect_source
from pgdense.postgres.results.existing import ExistingResult
from pgdense.postgres.results.label_column import LabelColumn
from pgdense.postgres.results.output import Output, place_output
from pgdense.postgres.results.stored import StoredResult, why_not_replayable
from pgdense.postgres.session import Scratch, Session
from pgdense.postgres.times import time_span
from pgdense.registry import OPERATIONS, find
from pgdense.run.ahead import compiling_ahead
from pgdense.run.task import Task
from pgdense.spec.parameters import OF_THE_SOURCE
from pgdense.spec.request import Request
from pgdense.spec.tables import Table
from pgdense.spec.units import parse_size


class UpdatesSourceError(Exception):
    """The call turns out to write a label_column, so it must start again in a way that can."""

    def __init__(self, column: LabelColumn) -> None:
        self.column = column


@dataclass(frozen=True)
class Call:
    session: Session
    request: Request
    progress: Progress
    resources: ExitStack  # closed before the commit
    may_update_source: bool = False  # whether the transaction is fit for a label_column
    earlier: StoredResult | None = None  # if this repeats its run
    returned_part: str | None = None  # if a SQL function is to return it

    def output(self, name: str, tables: Iterable[Table]) -> Output:
        """Look for an output, which must then be claimed. Its tables come with the source's."""
        parts = [table.part for table in tables]
        schema, table, qualified_name = place_output(self.session, name, parts)
        existing = ExistingResult(self.session, schema, table, True, OPERATIONS)
        return Output(existing, qualified_name, parts)

    def claim(self, output: Output, source: Source) -> None:
        """Check that the output may be written from this source."""
        output.check_is_free(self.request.replace or self.request.keep_ids)
        output.check_apart_from(source.relation)
        if not self.request.dry_run:
            self.resources.enter_context(output.existing.past_row_security())
            output.check_is_latest()

    def stored_result(self, name: str, for_writing: bool) -> StoredResult:
        """Find a result whose SQL is to be run again."""
        existing = find_result(self.session, name, for_writing)
        self.resources.enter_context(existing.past_row_security())
        if refusal := why_not_replayable(existing):
            raise refusal
        return StoredResult(existing)

    def repeating(self, stored: StoredResult, **changes: Any) -> "Call":
        """Return the call that made a result. It must be run under the result's settings."""
        record, declaration = stored.record, find(stored.record["algorithm"])
        if self.request.scheduler and not declaration.has("scheduler"):
            raise DistributionError(
                f"a scheduler cannot be used: {declaration.name} needs all rows at once",
                "Leave it out.",
            )
        given = {**record["parameters"], "output": stored.labels.sql}
        given["query" if is_query(record["source"]) else "source"] = record["source"]
        if given.get("x"):
            given["geometry"] = None  # which only names the point
        given |= {
            n: getattr(self.request, n) for n in ("memory", "threads", "scheduler", "dry_run")
        }
        given |= {"replace": True, "keep_ids": False, **changes}
        # A result from before min_eps keeps the defaults of its release, and so its clusters.
        if declaration.has("min_eps") and "min_eps" not in record["parameters"]:
            given.setdefault("min_eps", 0)
            has_default_size = not given.get("eps") and given.get("cut", "eom") in ("eom", "leaf")
            if given.get("weight") and has_default_size:  # which counted rows
                given["min_cluster_size"] = given.get("min_cluster_size") or given["min_points"]
        request = replace(Request.checked(declaration, given), numbered="numbered" in given)
        return replace(self, request=request, earlier=stored)

    def fitted(self, stored: StoredResult) -> "Call":
        """Return a call that reads the rows that a result was fitted on, and no more of them."""
        call = self.repeating(stored, keep=None, aggregates=None)
        if not call.request.numbered:
            return call
        # The source's rows may have other numbers by now, but the result has a copy of them.
        parameters = stored.record["parameters"]
        query, key = copied_rows(stored.labels, parameters)
        request = call.request.changed(
            **dict.fromkeys(OF_THE_SOURCE) | {"source": None, "query": query, "key": [key]}
        ).changed(geometry=parameters["geometry"])
        return replace(call, request=replace(request, numbered=False))

    def source(self) -> Source:
        return inspect_source(self.session, self.request)

    def timed(self, source: Source) -> Request:
        """Return the request with its durations in the unit of the source's times."""
        spans = {
            name: time_span(self.session, source.measures["time"], text)
            for name, text in self.request.durations.items()
        }
        return self.request.with_durations(spans)

    def task(self, source: Source, scratch: Scratch, writes_keys: bool = True) -> Task:
        with self.progress.step("read"):
            request = self.timed(source)
            budget = Budget(parse_size("memory", request.memory), request.memory)
            selection = Selection(self.session, source, scratch, writes_keys)
        pool = self.resources.enter_context(Pool(request.threads, self.progress, budget))
        self.resources.enter_context(compiling_ahead(request, source, pool))
        task = Task(selection, request, pool, self.resources, self.earlier)
        if source.srid and not source.features:  # a wrong unit need not wait for the rows
            task.space(None)
        return task


def find_result(session: Session, name: str, for_writing: bool) -> ExistingResult:
    named = require_relation(session, name)
    existing = ExistingResult(session, named.schema, named.name, for_writing, OPERATIONS)
    if not {"labels", "run"} <= existing.parts.keys():
        raise OutputError(
            f"{name} is not a pgdense result", "Give the name that was used as output.", "42809"
        )
    return existing

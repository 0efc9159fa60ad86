"""What every operation starts from."""

from collections.abc import Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from pgdense.algorithms.methods import Method, method_for
from pgdense.compute.budget import Budget
from pgdense.compute.pool import Pool
from pgdense.compute.progress import Progress
from pgdense.postgres.reading.selection import Selection
from pgdense.postgres.reading.source import Source
from pgdense.postgres.results.label_column import LabelColumn
from pgdense.postgres.results.output import Output, find_output
from pgdense.postgres.results.stored import StoredResult, find_result, why_not_replayable
from pgdense.postgres.selectables import Query
from pgdense.postgres.session import Scratch, Session, budget_bytes
from pgdense.postgres.times import time_span
from pgdense.scan.task import Task


class UpdatesSourceError(Exception):
    """The call turns out to write a label_column, so it must start again in a way that can."""

    def __init__(self, column: LabelColumn) -> None:
        self.column = column


@dataclass(frozen=True)
class Call:
    session: Session
    operation: str
    arguments: Mapping[str, Any]
    query: Query | None  # if the source is not a name
    progress: Progress
    resources: ExitStack  # closed before the commit
    may_update_source: bool = False  # whether the transaction is fit for a label_column

    def output(self, parts: Collection[str]) -> Output:
        existing = find_output(self.session, self.arguments["output"], parts)
        output = Output(existing, parts, self.arguments["replace"])
        if not self.arguments.get("dry_run"):
            self.resources.enter_context(existing.past_row_security())
            output.check_is_latest()
        return output

    def stored_result(self, for_writing: bool) -> StoredResult:
        """The result that the call names, whose SQL it is to run again."""
        existing = find_result(self.session, self.arguments["result"], for_writing)
        self.resources.enter_context(existing.past_row_security())
        if refusal := why_not_replayable(existing):
            raise refusal
        return StoredResult(existing)

    def method(self, source: Source) -> Method:
        given = dict(self.arguments)
        if time := source.measures.get("time"):
            given["time_span"] = time_span(self.session, time, given["time_eps"])
        return method_for(self.operation, given)

    def task(
        self,
        source: Source,
        scratch: Scratch,
        method: Method | None = None,
        writes_keys: bool = True,
    ) -> Task:
        with self.progress.step("read"):
            method = method or self.method(source)
            budget = budget_bytes(self.session, self.arguments["memory"])
            selection = Selection(self.session, source, scratch, writes_keys)
        pool = Pool(
            self.arguments["threads"], self.progress, Budget(budget, self.arguments["memory"])
        )
        self.resources.enter_context(pool)
        task = Task(selection, self.arguments, method, budget, pool, self.progress, self.resources)
        if source.srid and not source.features:  # a wrong unit need not wait for the rows
            task.space(None)
        return task

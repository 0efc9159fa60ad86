"""What every operation starts from."""

from collections.abc import Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from pgdense.algorithms.methods import Method, method_for
from pgdense.db.reading.selection import Selection
from pgdense.db.reading.source import Source
from pgdense.db.results.output import Output
from pgdense.db.selectables import Query
from pgdense.db.session import Scratch, Session, budget_bytes
from pgdense.db.times import time_span
from pgdense.kernels import Pool
from pgdense.progress import Progress
from pgdense.scan.task import Task


@dataclass(frozen=True)
class Call:
    session: Session
    operation: str
    arguments: Mapping[str, Any]
    query: Query | None  # if the source is not a name
    progress: Progress
    resources: ExitStack  # closed before the commit

    def output(self, parts: Collection[str]) -> Output:
        return Output.for_writing(
            self.session, self.arguments["output"], self.arguments["replace"], parts
        )

    def method(self, source: Source) -> Method:
        given = dict(self.arguments)
        if time := source.measures.get("time"):
            given["time_span"] = time_span(self.session, time, given["time_eps"])
        return method_for(self.operation, given)

    def task(self, source: Source, scratch: Scratch, method: Method | None = None) -> Task:
        with self.progress.step("read"):
            method = method or self.method(source)
            budget = budget_bytes(self.session, self.arguments["memory"])
            selection = Selection(self.session, source, scratch)
        pool = self.resources.enter_context(Pool(self.arguments["threads"], self.progress))
        task = Task(selection, self.arguments, method, budget, pool, self.progress, self.resources)
        if source.srid and not source.features:  # a wrong unit need not wait for the rows
            task.space(None)
        return task

"""Queue statements, and send them together when an answer is needed.

A round trip to a managed database costs more than most statements do. So callers `ask` early, and
wait late. The statements still run in order, each seeing what the earlier ones left.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from pgdense.errors import DatabaseError

Parameter: TypeAlias = str | bytes
Statement: TypeAlias = str | tuple[Any, ...]  # SQL alone, or SQL and then its parameters
Row: TypeAlias = tuple[Any, ...]
Verb: TypeAlias = Literal["query", "parse", "describe", "begin", "release", "rollback"]

_MOST_BYTES = 2**22  # of parameters in the queue


@dataclass(eq=False)
class Reply:
    """Call a reply for its rows. It raises the error of its own statement, or of an earlier one."""

    pipeline: "Pipeline" = field(repr=False)
    statement: str
    parameters: Sequence[Parameter] = field(default=(), repr=False)
    verb: Verb = "query"
    depth: int = 0  # of the transactions that were open when it was queued
    may_fail: bool = True
    rows: list[Row] | None = None  # once it has run

    def __call__(self) -> list[Row]:
        if self.rows is None:
            self.pipeline.wait_for(self)
        assert self.rows is not None, "the statement was rolled back before it was sent"
        return self.rows


class Pipeline(ABC):
    """After an error nothing more is sent, until the transaction that it ended is rolled back."""

    def __init__(self) -> None:
        self._queue: list[Reply] = []
        self._remembered: dict[tuple[Parameter, ...], Reply] = {}
        self._failure: DatabaseError | None = None
        self._depth = 0

    @abstractmethod
    def _send(self, batch: Sequence[Reply]) -> None:
        """Run statements in one round trip, up to the first error, and give each its rows."""

    def _beginning(self, isolation: str | None, lock_first: str | None) -> list[str]:
        """Return what begins a transaction, or nothing if the connection is in one already."""
        return []

    def ask(self, statement: str, *parameters: Parameter) -> Reply:
        """Queue a statement. It has run, at the latest, when its transaction's block ends."""
        reply = self._add(statement, parameters)
        queued = (len(value) for each in self._queue for value in each.parameters)
        if not self._depth or (parameters and sum(queued) > _MOST_BYTES):
            self.flush()
        return reply

    def ask_all(self, statements: Iterable[Statement]) -> list[Reply]:
        replies = [
            self._add(s) if isinstance(s, str) else self._add(s[0], s[1:]) for s in statements
        ]
        if not self._depth:
            self.flush()
        return replies

    def ask_once(self, statement: str, *parameters: Parameter) -> Reply:
        """Ask something whose answer holds for the whole transaction, unless it has been asked."""
        reply = self._remembered.get((statement, *parameters))
        if not (self._depth and reply and (reply.rows is not None or reply in self._queue)):
            reply = self._remembered[statement, *parameters] = self.ask(statement, *parameters)
        return reply

    def parse(self, query: str) -> Reply:
        """Ask whether a text is exactly one valid query. It may run, so it must be trivial."""
        return self._add(query, verb="parse")

    def describe(self, query: str) -> Reply:
        """Ask for the name, type and modifier of each column of a query that gives no rows."""
        return self._add(query, verb="describe")

    def flush(self) -> None:
        """Send the queue, and raise the first error."""
        self._exchange()
        if failure := self._failure:
            self._failure = failure if self._depth else None
            raise failure

    def wait_for(self, reply: Reply) -> None:
        self._exchange()
        if reply.rows is None or not self._depth:
            self.flush()

    @contextmanager
    def transaction(
        self, isolation: str | None = None, lock_first: str | None = None
    ) -> Iterator[None]:
        """Open a transaction or, inside another, a savepoint at that one's isolation.

        A new transaction locks the table `lock_first` for reading before it takes its snapshot.
        """
        savepoint, depth = f"SAVEPOINT pgdense_{self._depth}", self._depth
        beginning = [] if depth else self._beginning(isolation, lock_first)
        if not depth:
            self._remembered.clear()
        start, *_ = [
            self._add(sql, verb="begin", may_fail=False) for sql in beginning or [savepoint]
        ]
        self._depth += 1
        try:
            yield
            # An error must show inside the block, whose caller may be waiting to catch it.
            if depth and (
                self._failure or any(r.may_fail and r.depth > depth for r in self._queue)
            ):
                self.flush()
            end = "COMMIT" if beginning else f"RELEASE {savepoint}"
            self._add(end, verb="release", may_fail=False)
            if not depth:
                self.flush()
        except BaseException:
            self._depth = depth
            if start in self._queue:
                del self._queue[self._queue.index(start) :]
            elif beginning or start.rows is not None:
                self._undo(
                    ["ROLLBACK"]
                    if beginning
                    else [f"ROLLBACK TO {savepoint}", f"RELEASE {savepoint}"]
                )
            if not depth:
                self._queue, self._failure = [], None
            raise
        self._depth = depth

    def _undo(self, statements: Sequence[str]) -> None:
        self._queue, self._failure = [], None
        for statement in statements:
            self._add(statement, verb="rollback")
        with suppress(DatabaseError):  # the connection is lost, and the first error says more
            self.flush()

    def _add(
        self,
        statement: str,
        parameters: Sequence[Parameter] = (),
        verb: Verb = "query",
        may_fail: bool = True,
    ) -> Reply:
        self._queue.append(Reply(self, statement, parameters, verb, self._depth, may_fail))
        return self._queue[-1]

    def _exchange(self) -> None:
        batch, self._queue = self._queue, []
        if batch and not self._failure:
            try:
                self._send(batch)
            except DatabaseError as error:
                self._failure = error

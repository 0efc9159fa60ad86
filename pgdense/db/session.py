"""The one narrow way in which the engine reaches a database."""

import json
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from psycopg import sql

from pgdense.errors import DatabaseError

_REMEDIES = {
    "42501": "Ask the owner for that right. A run needs SELECT on the source, CREATE on the"
    " output's schema, and to own any result that it replaces.",
    "25006": "Results are tables, so connect to a database that can be written.",
    "2BP01": "Drop or change those objects first.",
    "57014": "Nothing was changed. If this was a timeout, raise statement_timeout.",
}

# Compiling a plan costs more than it saves on these statements. The other two make the text of a
# value, which is how groups travel, read back as the same value.
_PINNED = {"jit": "off", "extra_float_digits": "3", "DateStyle": "ISO"}
_RECORDED = ("search_path", "TimeZone", "DateStyle", "IntervalStyle")


def identifier(*parts: str) -> str:
    return sql.Identifier(*parts).as_string()


def literal(text: str) -> str:
    return sql.Literal(text).as_string()


def refusal(message: str, detail: str | None, hint: str | None, sqlstate: str) -> DatabaseError:
    """Our error for a statement that PostgreSQL refused."""
    return DatabaseError(
        f"{message}: {detail}" if detail else message,
        _REMEDIES.get(sqlstate) or hint or "Nothing was changed.",
        sqlstate,
    )


class Session(ABC):
    """Runs statements whose parameters, $1 and so on, are text or bytea.

    Results hold only booleans, integers, floats, text and bytea, on which every way of reaching
    the server agrees.
    """

    can_copy = False
    joins_transaction = True  # whether the caller has one open, which is not ours to end

    @abstractmethod
    def query(self, statement: str, *parameters: str | bytes) -> list[tuple[Any, ...]]:
        """Run exactly one statement."""

    @abstractmethod
    def script(self, statements: Iterable[str]) -> None:
        """Run statements that hold no SQL of the user's."""

    @abstractmethod
    def transaction(self, isolation: str | None = None) -> AbstractContextManager[None]:
        """All or nothing. Inside another transaction, a savepoint at that one's isolation."""

    def copy(self, table: str, chunks: Iterable[memoryview]) -> None:
        """Load tuples in COPY's binary format, if `can_copy`."""
        raise NotImplementedError

    def value(self, statement: str, *parameters: str | bytes) -> Any:
        rows = self.query(statement, *parameters)
        return rows[0][0] if rows else None

    def records(self, statement: str, *parameters: str | bytes) -> list[dict[str, Any]]:
        """Rows as dictionaries, whose values may be anything that JSON can hold."""
        wrapped = f"SELECT coalesce(json_agg(q), '[]')::text FROM ({statement}) AS q"
        return json.loads(self.value(wrapped, *parameters))

    def plan(self, statement: str) -> str:
        return "\n".join(line for (line,) in self.query(f"EXPLAIN {statement}"))

    @contextmanager
    def pinned_settings(self) -> Iterator[dict[str, str]]:
        """Gives the caller's settings that a filter can depend on. Use inside a transaction."""
        names = list({*_PINNED, *_RECORDED})
        reads = ", ".join(f"current_setting('{name}')" for name in names)
        before = dict(zip(names, self.query(f"SELECT {reads}")[0], strict=True))
        self._set_locally(_PINNED)
        yield {name: before[name] for name in _RECORDED}
        # After an error, rolling back restores them.
        self._set_locally({name: before[name] for name in _PINNED})

    def _set_locally(self, settings: dict[str, str]) -> None:
        calls = (
            f"set_config('{name}', {literal(value)}, true)" for name, value in settings.items()
        )
        self.query(f"SELECT {', '.join(calls)}")


class Scratch:
    """Relations that live only inside the run's transaction, so that nobody else sees them.

    They go in the output's schema, where the caller must be able to create tables anyway.
    """

    def __init__(self, session: Session, schema: str) -> None:
        self._session, self._schema = session, schema
        self._drops: list[str] = []

    def table(self, query: str) -> str:
        return self._create("UNLOGGED TABLE", query)

    def view(self, query: str) -> str:
        return self._create("VIEW", query)

    def _create(self, kind: str, query: str) -> str:
        name = identifier(self._schema, f"pgdense_scratch_{secrets.token_hex(8)}")
        self._session.query(f"CREATE {kind} {name} AS {query}")
        self._drops.append(f"DROP {kind.split()[-1]} {name}")
        return name

    def drop_all(self) -> None:
        self._session.script(reversed(self._drops))

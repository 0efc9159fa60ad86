"""The one narrow way in which the engine reaches a database."""

import json
import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from psycopg import sql

from pgdense.errors import DatabaseError, ParameterError

_REMEDIES = {
    "42501": "Ask the owner for that right. A run needs SELECT on the source, CREATE on the"
    " output's schema, and to own any result that it replaces.",
    "25006": "Results are tables, so connect to a database that can be written.",
    "2BP01": "Drop or change those objects first.",
    "57014": "Nothing was changed. If this was a timeout, raise statement_timeout.",
}

SCRATCH_PREFIX = "pgdense_scratch_"

# What the meaning of a name or of a filter can depend on.
CALLER_SETTINGS = (
    "search_path",
    "TimeZone",
    "DateStyle",
    "IntervalStyle",
    "standard_conforming_strings",
)
# A transaction of ours is idle, as the server sees it, whenever we compute.
NEVER_IDLE = {"idle_in_transaction_session_timeout": "0"}
# Compiling a plan costs more than it saves on these statements. The digits make the text of a
# float, which is how groups travel, read back as the same value.
PINNED_SETTINGS = {"jit": "off", "extra_float_digits": "3", **NEVER_IDLE}

_VOLATILE = re.compile(
    r"CTE Scan on once|Foreign Scan|statement_timestamp\(|Sampling: (?!.*REPEATABLE)"
)


def identifier(*parts: str) -> str:
    return sql.Identifier(*parts).as_string()


def literal(text: str) -> str:
    return sql.Literal(text).as_string()


def text_array(items: Iterable[str]) -> str:
    """A parameter that can be cast to an array of any type."""
    quoted = (item.replace("\\", "\\\\").replace('"', '\\"') for item in items)
    return "{" + ",".join(f'"{item}"' for item in quoted) + "}"


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)  # a SQL_ASCII database refuses escapes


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
    the server agrees. Their columns need distinct names, because PL/Python keys rows by name.
    """

    can_copy = False
    joins_transaction = True  # whether the caller has one open, which is not ours to end

    @abstractmethod
    def query(self, statement: str, *parameters: str | bytes) -> list[tuple[Any, ...]]:
        """Run one statement."""

    @abstractmethod
    def parse(self, statement: str) -> None:
        """Raise unless this is exactly one valid query. It may be run, so it must be trivial."""

    @abstractmethod
    def script(self, statements: Iterable[str]) -> None:
        """Run statements that hold no SQL of the user's."""

    @abstractmethod
    def transaction(
        self, isolation: str | None = None, lock_first: str | None = None
    ) -> AbstractContextManager[None]:
        """All or nothing. Inside another transaction, a savepoint at that one's isolation.

        A new transaction locks the table `lock_first` for reading before it takes its snapshot.
        """

    def commit(self) -> None:  # noqa: B027
        """Show the transactions that have ended to other sessions, unless `joins_transaction`."""

    def copy(self, table: str, chunks: Iterable[memoryview]) -> None:
        """Load tuples in COPY's binary format, if `can_copy`."""
        raise NotImplementedError

    def value(self, statement: str, *parameters: str | bytes) -> Any:
        rows = self.query(statement, *parameters)
        return rows[0][0] if rows else None

    def row(self, expressions: Iterable[str], *parameters: str | bytes) -> tuple[Any, ...]:
        return self.query(f"SELECT {select_list(expressions)}", *parameters)[0]

    def records(self, statement: str, *parameters: str | bytes) -> list[dict[str, Any]]:
        """Rows as dictionaries, whose values may be anything that JSON can hold."""
        wrapped = f"SELECT coalesce(json_agg(q), '[]')::text FROM ({statement}) AS q"
        return json.loads(self.value(wrapped, *parameters))

    def plan(self, statement: str) -> str:
        return "\n".join(line for (line,) in self.query(f"EXPLAIN {statement}"))

    def uses_spatial_index(self, query: str) -> bool:
        return re.search(r"Index Cond: .*&&.*expand\(", self.plan(query)) is not None

    def is_volatile(self, query: str) -> bool:
        """Whether two statements on one snapshot may get different rows from it."""
        # Only a volatile function keeps the planner from inlining a CTE that is used once.
        plan = self.plan(f"VERBOSE WITH once AS ({query}) SELECT * FROM once")
        return _VOLATILE.search(plan) is not None

    def has_one_snapshot(self) -> bool:
        """Whether all the statements of this transaction see the same rows."""
        return not self.value("SHOW transaction_isolation").startswith("read ")

    def lock(self, name: str, shared: bool = False) -> None:
        """Wait for others who hold this name, and hold it until the transaction ends."""
        function = "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock"
        self.query(f"SELECT {function}(hashtextextended($1, 0))::text", f"pgdense {name}")

    def settings(self, names: Collection[str]) -> dict[str, str]:
        return dict(zip(names, self.row(f"current_setting('{n}')" for n in names), strict=True))

    def configure(self, settings: Mapping[str, str]) -> None:
        """No setting outlives the transaction, as a pooler may lend the connection to another."""
        self.query(configuring(settings))

    @contextmanager
    def pinned(self, settings: Mapping[str, str]) -> Iterator[None]:
        """Use inside a transaction. The caller's settings come back, even if it goes on."""
        before = self.settings(settings)
        self.configure(settings)
        yield
        self.configure(before)  # after an error, rolling back does it

    def roomy_bitmaps(self) -> AbstractContextManager[None]:
        """A block's bitmap that outgrows work_mem makes PostgreSQL test every row of its pages."""
        kilobytes = "SELECT greatest(setting::int, 65536) FROM pg_settings WHERE name = 'work_mem'"
        return self.pinned({"work_mem": str(self.value(kilobytes))})


def configuring(settings: Mapping[str, str]) -> str:
    calls = (f"set_config({literal(n)}, {literal(v)}, true)" for n, v in settings.items())
    return f"SELECT {select_list(calls)}"


def select_list(expressions: Iterable[str]) -> str:
    return ", ".join(f"{sql} AS column_{index}" for index, sql in enumerate(expressions))


def budget_bytes(session: Session, size: str, name: str = "memory") -> int:
    # PostgreSQL's units are binary already, but it does not know them as MiB or M.
    spelled = re.sub(r"([kmgt])(ib)?$", r"\1b", str(size).lower())
    try:
        budget = session.value("SELECT pg_size_bytes($1)", spelled)
    except DatabaseError as error:
        if not error.sqlstate.startswith("22"):
            raise
        budget = 0
    if budget < 1024:
        raise ParameterError(
            f"{name} cannot be {size!r}",
            "Write a size of 1 kB or more, such as '512 MB' or '2 GB'.",
        )
    return budget


def callers_settings(recorded: Mapping[str, str]) -> dict[str, str]:
    """Those of a job or a record that are to be applied. Earlier releases recorded fewer."""
    return {name: recorded[name] for name in CALLER_SETTINGS if name in recorded}


def is_temporary(schema: str) -> bool:
    return schema.startswith("pg_temp")


class Scratch:
    """Relations that live only inside the run's transaction, so that nobody else sees them.

    They go in the output's schema, where the caller must be able to create tables anyway.
    """

    def __init__(self, session: Session, schema: str) -> None:
        self._session, self.schema = session, schema
        self._drops: list[str] = []

    def table(self, query: str) -> str:
        return self._create("TABLE" if is_temporary(self.schema) else "UNLOGGED TABLE", query)

    def view(self, query: str) -> str:
        return self._create("VIEW", query)

    def _create(self, kind: str, query: str) -> str:
        name = identifier(self.schema, f"{SCRATCH_PREFIX}{secrets.token_hex(8)}")
        self._session.query(f"CREATE {kind} {name} AS {query}")
        # It may go sooner, with a savepoint that is rolled back.
        self._drops.append(f"DROP {kind.split()[-1]} IF EXISTS {name}")
        return name

    def drop_all(self) -> None:
        self._session.script(reversed(self._drops))
        self._drops.clear()

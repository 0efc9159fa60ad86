"""A session is the one way in which the engine reaches a database."""

import json
import re
import secrets
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

from psycopg import sql

from pgdense.errors import DatabaseError, ParameterError
from pgdense.postgres.pipeline import Parameter, Pipeline, Row, Statement

_REMEDIES = {
    "42501": "Ask the owner for that right. A run needs SELECT on the source, CREATE on the"
    " output's schema, and to own any result that it replaces.",
    "25006": "Connect to a database that can be written, or leave out output to write nothing.",
    "2BP01": "Drop or change those objects first.",
    "57014": "Nothing was changed. If this was a timeout, raise statement_timeout.",
}

DATA_EXCEPTION = "22"  # the class of SQLSTATEs for malformed values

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

_ORDER_MATTERS = re.compile(
    r"(^|-> +)(Limit|WindowAgg|Unique|Group|[\w ]*Aggregate) ", re.MULTILINE
)
# With these, one plan on one snapshot gives its rows in one order.
ONE_ORDER = {"max_parallel_workers_per_gather": "0", "synchronize_seqscans": "off"}

_FACTS = """
SELECT extnamespace::regnamespace::text AS postgis,
       (SELECT has_table_privilege(oid, 'SELECT') FROM pg_class
        WHERE relname = 'spatial_ref_sys' AND relnamespace = extnamespace) AS may_read,
       current_setting('transaction_isolation') !~ '^read ' OR $1::bool AS has_one_snapshot,
       NOT current_setting('transaction_read_only')::bool AND NOT $1::bool
           AND has_database_privilege(current_database(), 'TEMPORARY') AS may_write,
       (1000 * date_part('epoch', current_setting('deadlock_timeout')::interval))::int8 AS deadlock,
       (1000 * date_part('epoch', current_setting('lock_timeout')::interval))::int8 AS lock
FROM (SELECT) AS one_row LEFT JOIN pg_extension ON extname = 'postgis'
"""


class Facts(NamedTuple):
    """These hold for a whole transaction."""

    postgis: str | None  # its schema, quoted
    may_read_reference_systems: bool | None
    has_one_snapshot: bool  # whether all the statements see the same rows
    may_write_temporary_tables: bool
    deadlock_timeout: int  # milliseconds
    lock_timeout: int  # the caller's own


def identifier(*parts: str) -> str:
    return sql.Identifier(*parts).as_string()


def literal(text: str) -> str:
    return sql.Literal(text).as_string()


def text_array(items: Iterable[str]) -> str:
    """Return a parameter that can be cast to an array of any type."""
    quoted = (item.replace("\\", "\\\\").replace('"', '\\"') for item in items)
    return "{" + ",".join(f'"{item}"' for item in quoted) + "}"


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)  # a SQL_ASCII database refuses escapes


def refusal(message: str, detail: str | None, hint: str | None, sqlstate: str) -> DatabaseError:
    """Return our error for a statement that PostgreSQL refused."""
    return DatabaseError(
        f"{message}: {detail}" if detail else message,
        _REMEDIES.get(sqlstate) or hint or "Nothing was changed.",
        sqlstate,
    )


class Session(Pipeline):
    """A session runs statements whose parameters, $1 and so on, are text or bytea.

    Results hold only booleans, integers, floats, text and bytea, on which every way of reaching
    the server agrees. Their columns need distinct names, because PL/Python keys rows by name.
    """

    recodes_text = False  # whether the connection has another encoding than the database
    joins_transaction = True  # whether the caller has one open, which is not ours to end
    is_stable = False  # whether it is inside a STABLE function, on the calling query's snapshot

    def batch(self, statements: Iterable[Statement]) -> list[list[Row]]:
        """Run statements in one round trip, and return the rows of each."""
        return [reply() for reply in self.ask_all(statements)]

    def script(self, statements: Iterable[str]) -> None:
        """Run texts that hold no SQL of the user's. Each may be several statements."""
        if text := ";\n".join(statements):
            self.flush()
            self._run_script(text)

    @abstractmethod
    def _run_script(self, text: str) -> None: ...

    def commit(self) -> None:
        """Show the transactions that have ended to other sessions, unless `joins_transaction`."""

    def should_copy(self, rows: int) -> bool:
        """Return whether `copy` is there, and is quicker than INSERT for so many rows."""
        return False

    def copy(self, table: str, chunks: Iterable[memoryview]) -> None:
        """Load tuples in COPY's binary format."""
        raise NotImplementedError

    def query(self, statement: str, *parameters: Parameter) -> list[Row]:
        return self.ask(statement, *parameters)()

    def value(self, statement: str, *parameters: Parameter) -> Any:
        rows = self.query(statement, *parameters)
        return rows[0][0] if rows else None

    def row(self, expressions: Iterable[str], *parameters: Parameter) -> Row:
        return self.query(f"SELECT {select_list(expressions)}", *parameters)[0]

    def aggregate(self, aggregates: Iterable[str], rows: str, *parameters: Parameter) -> Row:
        """Return the values of some aggregates over `rows`, which is what follows FROM."""
        return self.query(f"SELECT {select_list(aggregates)} FROM {rows}", *parameters)[0]

    def records(self, statement: str, *parameters: Parameter) -> list[dict[str, Any]]:
        return self.ask_records(statement, *parameters)()

    def ask_records(
        self, statement: str, *parameters: Parameter
    ) -> Callable[[], list[dict[str, Any]]]:
        """Ask for the rows as dictionaries, whose values may be anything that JSON can hold."""
        wrapped = f"SELECT coalesce(json_agg(q), '[]')::text FROM ({statement}) AS q"
        reply = self.ask(wrapped, *parameters)
        return lambda: json.loads(reply()[0][0])

    def plan(self, statement: str) -> str:
        # A STABLE function may not EXPLAIN, but one that it calls may.
        lines = (
            self.query("SELECT pgdense._explain($1)", statement)
            if self.is_stable
            else self.query(f"EXPLAIN {statement}")
        )
        return "\n".join(line for (line,) in lines)

    def estimate_count(self, rows: str) -> int:
        """Return the planner's guess. `rows` is what follows FROM."""
        return int(re.findall(r"rows=(\d+)", self.plan(f"SELECT FROM {rows}"))[0])

    def uses_spatial_index(self, query: str) -> bool:
        return re.search(r"Index Cond: .*&&.*expand\(", self.plan(query)) is not None

    def is_volatile(self, query: str) -> bool:
        """Return whether two statements on one snapshot may get different rows from it."""
        # Only a volatile function keeps the planner from inlining a CTE that is used once.
        plan = self.plan(f"VERBOSE WITH once AS ({query}) SELECT * FROM once")
        return _VOLATILE.search(plan) is not None

    def depends_on_order(self, query: str) -> bool:
        """Return whether another plan may give other rows, as it may for a LIMIT."""
        return _ORDER_MATTERS.search(self.plan(query)) is not None

    def ask_facts(self) -> Callable[[], Facts]:
        reply = self.ask_once(_FACTS, str(self.is_stable))
        return lambda: Facts(*reply()[0])

    @property
    def facts(self) -> Facts:
        return self.ask_facts()()

    def lock(self, name: str, shared: bool = False) -> None:
        """Make the next statements wait for others who hold this name, and then hold it."""
        function = "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock"
        self.ask(f"SELECT {function}(hashtextextended($1, 0))::text", f"pgdense {name}")

    def ask_settings(self, names: Collection[str]) -> Callable[[], dict[str, str]]:
        shown = select_list(f"current_setting({literal(name)})" for name in names)
        reply = self.ask(f"SELECT {shown}")
        return lambda: dict(zip(names, reply()[0], strict=True))

    @contextmanager
    def pinned(self, settings: Mapping[str, str]) -> Iterator[None]:
        """Apply settings inside a transaction, and restore the caller's afterwards."""
        before = self.ask_settings(settings)
        self.ask(configuring(settings))
        yield
        self.ask(configuring(before())).may_fail = False  # as a rollback would

    def raised_work_mem(self) -> AbstractContextManager[None]:
        """Raise work_mem, as a bitmap that outgrows it makes PostgreSQL test whole pages."""
        kilobytes = "SELECT greatest(setting::int, 65536) FROM pg_settings WHERE name = 'work_mem'"
        return self.pinned({"work_mem": str(self.value(kilobytes))})


@contextmanager
def ignoring(sqlstate: str) -> Iterator[None]:
    """Suppress the database's errors whose SQLSTATE starts with this code or class."""
    try:
        yield
    except DatabaseError as error:
        if not error.sqlstate.startswith(sqlstate):
            raise


def configuring(settings: Mapping[str, str]) -> str:
    """Set for the transaction only, as a pooler may lend the connection to another client."""
    calls = (f"set_config({literal(n)}, {literal(v)}, true)" for n, v in settings.items())
    return f"SELECT {select_list(calls)}"


def select_list(expressions: Iterable[str]) -> str:
    return ", ".join(f"{sql} AS column_{index}" for index, sql in enumerate(expressions))


def callers_settings(recorded: Mapping[str, str]) -> dict[str, str]:
    """Return the caller's settings from a job or a record. Earlier releases kept fewer."""
    return {name: recorded[name] for name in CALLER_SETTINGS if name in recorded}


def is_temporary(schema: str) -> bool:
    return schema.startswith("pg_temp")


class Scratch:
    """Scratch relations live only inside the run's transaction, so nobody else sees them.

    They go in the output's schema, where the caller must be able to create tables anyway. A run
    with no output makes none for the sake of speed, and a temporary one only to be right.
    """

    def __init__(self, session: Session, schema: str | None) -> None:
        self._session, self.schema, self.can_write = session, schema or "pg_temp", bool(schema)
        self._drops: list[str] = []

    def table(self, query: str) -> str:
        if not (self.can_write or self._session.facts.may_write_temporary_tables):
            raise ParameterError(
                "this run reads the rows more than once, and can neither be sure of the same ones"
                " nor copy them",
                "Leave out volatile functions and foreign tables, and use no transaction or a"
                " REPEATABLE READ one. Or write the result to an output.",
                "0A000",
            )
        return self._create("TABLE" if is_temporary(self.schema) else "UNLOGGED TABLE", query)

    def view(self, query: str) -> str:
        return self._create("VIEW", query)

    def pin(self, settings: Mapping[str, str]) -> None:
        """Apply settings that stand in for a copy, until `drop_all`."""
        self._drops.append(configuring(self._session.ask_settings(settings)()))
        self._session.ask(configuring(settings))

    def _create(self, kind: str, query: str) -> str:
        name = identifier(self.schema, f"{SCRATCH_PREFIX}{secrets.token_hex(8)}")
        self._session.ask(f"CREATE {kind} {name} AS {query}")
        # It may go sooner, with a savepoint that is rolled back.
        self._drops.append(f"DROP {kind.split()[-1]} IF EXISTS {name}")
        return name

    def drop_all(self) -> None:
        self._session.ask_all(reversed(self._drops))
        self._drops.clear()

"""Open sessions over psycopg, from every kind of `db` that a user may pass."""

import math
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, TypeAlias

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row

from pgdense.errors import DatabaseError, ParameterError
from pgdense.postgres.pipeline import Reply, Row
from pgdense.postgres.session import NEVER_IDLE, Session, configuring, refusal

if TYPE_CHECKING:
    import sqlalchemy.orm

Database: TypeAlias = (
    "str | psycopg.Connection[Any] | sqlalchemy.URL | sqlalchemy.Engine | sqlalchemy.Connection"
    " | sqlalchemy.orm.Session"
)

OLDEST_POSTGRESQL = 14

_ACCESS_MODES = {None: "", True: "READ ONLY", False: "READ WRITE"}
_ROUND_TRIPS_OF_COPY = 3  # it cannot be pipelined
_SECONDS_THAT_COPY_SAVES = 6e-7  # for each row
_COPY_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_COPY_TRAILER = b"\xff\xff"


class ClientSession(Session):
    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        super().__init__()
        if (version := connection.info.server_version // 10_000) < OLDEST_POSTGRESQL:
            raise DatabaseError(
                f"pgdense needs PostgreSQL {OLDEST_POSTGRESQL} or later, and this is {version}",
                "Upgrade the server, or read the rows and use pgdense.arrays.",
                "0A000",
            )
        if connection.info.encoding == "ascii":  # psycopg would give all text as bytes
            raise ParameterError(
                "the connection's client encoding is SQL_ASCII",
                "Connect with client_encoding='utf8', or pass a URL.",
            )
        if connection.pgconn.pipeline_status:
            raise ParameterError(
                "the connection is in pipeline mode", "Call pgdense outside the pipeline's block."
            )
        self.connection, status = connection, connection.info.parameter_status
        self.recodes_text = status("client_encoding") != status("server_encoding")
        self.joins_transaction = connection.info.transaction_status != TransactionStatus.IDLE
        self._round_trip = math.inf  # seconds, of the quickest so far
        self.own_settings: dict[str, str] = {}  # for each transaction that this session begins
        self.schema_translations: Mapping[str | None, str | None] = {}  # SQLAlchemy's

    def _cursor(self) -> psycopg.RawCursor[Row]:
        # A raw cursor leaves a % in a name or a filter alone.
        return psycopg.RawCursor(self.connection, row_factory=tuple_row)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            info = error.diag
            if info.sqlstate and not self.connection.broken:
                message = info.message_primary or str(error)
                raise refusal(
                    message, info.message_detail, info.message_hint, info.sqlstate
                ) from None
            raise DatabaseError(
                f"lost the database: {first_line(error)}",
                "Check that the server is up and run again; an unfinished run leaves nothing.",
            ) from None

    def _send(self, batch: Sequence[Reply]) -> None:
        with self._errors():
            cursors, started = [self._cursor() for _ in batch], time.perf_counter()
            try:
                with self._pipeline() if len(batch) > 1 else nullcontext():
                    for cursor, each in zip(cursors, batch, strict=True):
                        # Binary results use the extended protocol, which refuses a second
                        # statement. Nothing is prepared, as a pooler may lend the connection.
                        cursor.execute(each.statement, each.parameters, binary=True, prepare=False)
            finally:
                self._round_trip = min(self._round_trip, time.perf_counter() - started)
                for cursor, each in zip(cursors, batch, strict=True):
                    if (result := cursor.pgresult) is not None and each.verb == "describe":
                        columns = enumerate(cursor.description or ())
                        each.rows = [(c.name, c.type_code, result.fmod(n)) for n, c in columns]
                    elif result is not None:
                        each.rows = [] if cursor.rownumber is None else cursor.fetchall()

    @contextmanager
    def _pipeline(self) -> Iterator[None]:
        """Send statements without waiting for replies, and raise the first one's error.

        Depending on when the replies arrive, psycopg would log the PipelineAborted of a skipped
        statement, or raise that instead.
        """
        first: BaseException | None = None
        try:
            with self.connection.pipeline():
                try:
                    yield
                except psycopg.Error as error:
                    first = error
        except psycopg.errors.PipelineAborted as aborted:
            first = first or aborted.__context__ or aborted
        if first:
            raise first

    def _run_script(self, text: str) -> None:
        with self._errors():
            self._cursor().execute(text, prepare=False)

    def _beginning(self, isolation: str | None, lock_first: str | None) -> list[str]:
        connection = self.connection
        if connection.info.transaction_status != TransactionStatus.IDLE:
            return []
        statements = []
        if connection.autocommit:  # or else psycopg sends this
            statements.append(f"BEGIN {_ACCESS_MODES[connection.read_only]}")
        statements += [f"SET LOCAL {name} = {value}" for name, value in NEVER_IDLE.items()]
        if isolation:
            statements.append(f"SET TRANSACTION ISOLATION LEVEL {isolation}")
        if lock_first:
            statements.append(f"LOCK {lock_first} IN ACCESS SHARE MODE")
        if self.own_settings:  # last, as this takes the snapshot
            statements.append(configuring(self.own_settings))
        return statements

    def should_copy(self, rows: int) -> bool:
        return rows * _SECONDS_THAT_COPY_SAVES > _ROUND_TRIPS_OF_COPY * self._round_trip

    @contextmanager
    def copying(self, statement: str) -> Iterator[psycopg.Copy]:
        self.flush()
        with self._errors(), self._cursor().copy(statement) as stream:
            yield stream

    def copy(self, table: str, chunks: Iterable[memoryview]) -> None:
        with self.copying(f"COPY {table} FROM STDIN BINARY") as stream:
            stream.write(_COPY_HEADER)
            for chunk in chunks:
                stream.write(chunk)
            stream.write(_COPY_TRAILER)

    def cancel(self) -> None:
        """Interrupt, from another thread, the statement that is running."""
        with self._errors():
            self.connection.cancel_safe(timeout=5)

    @property
    def is_pooled(self) -> bool:
        """Return whether a pooler, which makes up the process id that it reports, is in between."""
        return self.value("SELECT pg_backend_pid()") != self.connection.info.backend_pid

    def wait_for_notification(self, seconds: float) -> None:
        with self._errors():
            list(self.connection.notifies(timeout=seconds, stop_after=1))


@contextmanager
def open_session(db: Database, source: object = None) -> Iterator[ClientSession]:
    """Open a session. A SQLAlchemy Session may have an engine of its own for the `source`."""
    with ExitStack() as stack:
        if isinstance(db, str):
            yield ClientSession(stack.enter_context(closing(connect(db))))
        elif isinstance(db, psycopg.Connection):
            yield ClientSession(db)
        else:
            from pgdense.postgres.engines import borrow_session

            yield borrow_session(db, source, stack)


def connect(conninfo: str) -> psycopg.Connection[Any]:
    """Connect by a URL, a libpq string or a database name. Errors never show the password."""
    conninfo = re.sub(r"^(postgres(?:ql)?)\+\w+://", r"\1://", conninfo.strip())
    try:
        named = re.fullmatch(r"[\w.-]+", conninfo)
        options: dict[str, Any] = {"dbname": conninfo} if named else conninfo_to_dict(conninfo)
        if _password_leaks(conninfo) or not re.fullmatch(r"[\d,]*", str(options.get("port", ""))):
            raise psycopg.ProgrammingError
    except psycopg.ProgrammingError:  # libpq's message would quote the string
        raise ParameterError(
            "the database is not a valid URL or libpq string",
            "Write postgresql://user:password@host:5432/name, with any @ / % or space in the"
            " password percent-encoded, or 'host=... dbname=...'.",
        ) from None
    defaults: dict[str, Any] = {"fallback_application_name": "pgdense"}
    if "PGCONNECT_TIMEOUT" not in os.environ:
        defaults["connect_timeout"] = "10"
    options = {**defaults, **options, "client_encoding": "utf8"}
    try:
        return psycopg.connect(autocommit=True, **options)
    except psycopg.Error as error:
        shown = [f"{k}={options[k]}" for k in ("dbname", "host", "port", "user") if k in options]
        raise DatabaseError(
            f"cannot connect to {' '.join(shown) or 'the default database of libpq'}:"
            f" {first_line(error)}",
            "Check the address and that the server is up. `pgdense db start` runs one for you.",
        ) from None


def _password_leaks(conninfo: str) -> bool:
    """Return whether an unescaped @ or / has put part of a password where errors show it."""
    if not re.match(r"\w+://", conninfo):
        return False
    after_the_user = re.sub(r"^[^@/]*@", "", conninfo.partition("://")[2])
    return "@" in after_the_user.partition("?")[0]


def first_line(error: Exception) -> str:
    return " ".join(str(error).split("\n")[0].split())

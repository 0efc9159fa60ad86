"""Sessions over psycopg, from every kind of `db` that a user may pass."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row

from pgdense.db.session import Session, refusal
from pgdense.errors import DatabaseError, ParameterError

if TYPE_CHECKING:
    import sqlalchemy.orm

Database: TypeAlias = (
    "str | psycopg.Connection[Any] | sqlalchemy.URL | sqlalchemy.Engine | sqlalchemy.Connection"
    " | sqlalchemy.orm.Session"
)

_COPY_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_COPY_TRAILER = b"\xff\xff"


class ClientSession(Session):
    can_copy = True

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        if connection.info.encoding == "ascii":  # psycopg would give all text as bytes
            raise ParameterError(
                "the connection's client encoding is SQL_ASCII",
                "Connect with client_encoding='utf8', or pass a URL.",
            )
        self.connection = connection
        self.joins_transaction = connection.info.transaction_status != TransactionStatus.IDLE

    @contextmanager
    def _cursor(self) -> Iterator[psycopg.RawCursor[tuple[Any, ...]]]:
        # A raw cursor leaves a % in a name or a filter alone.
        with self._errors(), psycopg.RawCursor(self.connection, row_factory=tuple_row) as cursor:
            yield cursor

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
                f"lost the database: {_first_line(error)}",
                "Check that the server is up and run again; an unfinished run leaves nothing.",
            ) from None

    def query(self, statement: str, *parameters: str | bytes) -> list[tuple[Any, ...]]:
        with self._cursor() as cursor:
            # Binary results use the extended protocol, which also refuses a second statement.
            cursor.execute(statement, parameters, binary=True, prepare=False)
            return cursor.fetchall() if cursor.description else []

    def parse(self, statement: str) -> None:
        self.query(statement)

    def script(self, statements: Iterable[str]) -> None:
        if text := ";\n".join(statements):
            with self._cursor() as cursor:
                cursor.execute(text, prepare=False)

    @contextmanager
    def transaction(self, isolation: str | None = None) -> Iterator[None]:
        outermost = self.connection.info.transaction_status == TransactionStatus.IDLE
        with self._errors(), self.connection.transaction():
            if isolation and outermost:
                self.script([f"SET TRANSACTION ISOLATION LEVEL {isolation}"])
            yield

    def copy(self, table: str, chunks: Iterable[memoryview]) -> None:
        with self._cursor() as cursor, cursor.copy(f"COPY {table} FROM STDIN BINARY") as stream:
            stream.write(_COPY_HEADER)
            for chunk in chunks:
                stream.write(chunk)
            stream.write(_COPY_TRAILER)

    def cancel(self) -> None:
        """Interrupt, from another thread, the statement that is running."""
        with self._errors():
            self.connection.cancel_safe(timeout=5)

    def wait_for_notification(self, seconds: float) -> None:
        with self._errors():
            list(self.connection.notifies(timeout=seconds, stop_after=1))


@contextmanager
def open_session(db: Database) -> Iterator[ClientSession]:
    with ExitStack() as stack:
        if isinstance(db, str):
            connection = connect(db)
            stack.callback(connection.close)
        else:
            connection = db if isinstance(db, psycopg.Connection) else _borrow(db, stack)
        yield ClientSession(connection)


def connect(conninfo: str) -> psycopg.Connection[Any]:
    """Connect by a URL, a libpq string or a database name. Errors never show the password."""
    conninfo = re.sub(r"^(postgres(?:ql)?)\+\w+://", r"\1://", conninfo.strip())
    try:
        named = re.fullmatch(r"[\w.-]+", conninfo)
        options: dict[str, Any] = {"dbname": conninfo} if named else conninfo_to_dict(conninfo)
        # An unescaped @ or / in a password spills the rest of it into the fields that are shown.
        spilled = "://" in conninfo and re.match(
            r"[^@]*(@[^/?]*@|/[^?]*@)", conninfo.split("://")[1]
        )
        if spilled or not re.fullmatch(r"[\d,]*", str(options.get("port", ""))):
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
            f" {_first_line(error)}",
            "Check the address and that the server is up. `pgdense db start` runs one for you.",
        ) from None


def _first_line(error: Exception) -> str:
    return " ".join(str(error).split("\n")[0].split())


def _borrow(db: object, stack: ExitStack) -> psycopg.Connection[Any]:
    """The psycopg connection behind a SQLAlchemy object, in its transaction if it has one."""
    from sqlalchemy import URL, Connection, Engine, exc, orm

    if isinstance(db, Engine) and db.dialect.driver != "psycopg":
        db = db.url
    if isinstance(db, URL):
        address = db.translate_connect_args(username="user", database="dbname")
        options = {name: ",".join(values) for name, values in db.normalized_query.items()}
        return stack.enter_context(connect(make_conninfo(**address | options)))
    if isinstance(db, orm.scoped_session):
        db = db()
    if not isinstance(db, Engine | Connection | orm.Session):
        raise ParameterError(
            f"db cannot be a {type(db).__module__}.{type(db).__name__}",
            "Pass a URL, a psycopg 3 connection, or a SQLAlchemy Engine, Connection or Session.",
        )
    joining = not isinstance(db, Engine) and db.in_transaction()
    try:
        if isinstance(db, orm.Session):
            if not joining:
                stack.enter_context(db.begin())
            db.flush()
            db = db.connection()
        elif isinstance(db, Engine):
            db = stack.enter_context(db.connect())
        if joining:
            db.exec_driver_sql("SELECT")  # the driver sends BEGIN only with a first statement
    except exc.OperationalError as error:
        raise DatabaseError(
            f"cannot use the database: {_first_line(error)}", "Check that the server is up."
        ) from None
    connection = db.connection.driver_connection
    if not isinstance(connection, psycopg.Connection):
        raise ParameterError(
            f"this SQLAlchemy connection uses the driver {db.dialect.driver}",
            "Create the engine with a postgresql+psycopg:// URL, or pass the Engine itself.",
        )
    return connection

"""Reach the same database and tables that SQLAlchemy itself would."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg import sql
from psycopg.conninfo import make_conninfo
from sqlalchemy import orm
from sqlalchemy.dialects.postgresql import psycopg as psycopg_dialect
from sqlalchemy.dialects.postgresql.base import PGCompiler

from pgdense.errors import DatabaseError, ParameterError
from pgdense.postgres.connect import ClientSession, first_line, open_session
from pgdense.postgres.session import identifier

# What an engine's events have set on a new connection. The role is not in pg_settings.
_SESSION_SETTINGS = """
SELECT name, current_setting(name) FROM pg_settings
WHERE source = 'session' AND NOT starts_with(name, 'transaction_')
UNION ALL SELECT 'role', current_setting('role')
"""


def borrow_session(db: object, source: object, stack: ExitStack) -> ClientSession:
    """Open a session on a SQLAlchemy object's connection, in its transaction if it has one."""
    if isinstance(db, sa.URL):
        address = db.translate_connect_args(username="user", database="dbname")
        options = {name: ",".join(values) for name, values in db.normalized_query.items()}
        return stack.enter_context(open_session(make_conninfo(**address | options)))
    try:
        connection = _connection(db, source, stack)
        driver = connection.connection.driver_connection
        if isinstance(driver, psycopg.Connection):
            session = ClientSession(driver)
        elif isinstance(db, sa.Engine) and db.dialect.driver == "psycopg2":
            session = _session_like(connection, stack)
        else:
            raise ParameterError(
                f"this SQLAlchemy connection uses the driver {connection.dialect.driver}",
                "Create the engine with a postgresql+psycopg:// URL, or pass the Engine's url.",
            )
    except (sa.exc.OperationalError, sa.exc.UnboundExecutionError) as error:
        raise DatabaseError(
            f"cannot use the database: {first_line(error)}", "Check that the server is up."
        ) from None
    translations = connection.get_execution_options().get("schema_translate_map")
    session.schema_translations = translations or {}
    if schema := session.schema_translations.get(None):
        _search_first(session, schema, stack)
    return session


def _connection(db: object, source: object, stack: ExitStack) -> sa.Connection:
    if isinstance(db, orm.scoped_session):
        db = db()
    if isinstance(db, sa.Engine):
        return stack.enter_context(db.connect())
    if not isinstance(db, sa.Connection | orm.Session):
        raise ParameterError(
            f"db cannot be a {type(db).__module__}.{type(db).__name__}",
            "Pass a URL, a psycopg 3 connection, or a SQLAlchemy Engine, Connection or Session.",
        )
    joining = db.in_transaction()
    if isinstance(db, orm.Session):
        if not joining:
            stack.enter_context(db.begin())
        db.flush()
        target = sa.inspect(source, raiseerr=False)
        role = "mapper" if isinstance(target, orm.Mapper) else "clause"
        db = db.connection(bind_arguments={role: target})
    if joining:
        db.exec_driver_sql("SELECT")  # the driver sends BEGIN only with a first statement
    return db


def _session_like(connection: sa.Connection, stack: ExitStack) -> ClientSession:
    """Open a psycopg 3 connection with the address and settings of a psycopg2 one."""
    driver: Any = connection.connection.driver_connection
    settings = {row[0]: row[1] for row in connection.exec_driver_sql(_SESSION_SETTINGS)}
    connection.rollback()
    conninfo = make_conninfo(driver.dsn, password=driver.info.password or None)
    session = stack.enter_context(open_session(conninfo))
    session.own_settings = settings
    return session


def _search_first(session: ClientSession, schema: str, stack: ExitStack) -> None:
    """Put a schema first on the search path, so plain names resolve as SQLAlchemy's do."""
    with session.transaction():
        path = {"search_path": f"{identifier(schema)}, {session.value('SHOW search_path')}"}
    if session.joins_transaction:
        stack.enter_context(session.transaction())
        stack.enter_context(session.pinned(path))
    else:
        session.own_settings |= path


class _Compiler(PGCompiler):
    def render_literal_value(self, value: Any, type_: Any) -> str:
        """Text and types such as Geometry, which has no literal, are quoted by the driver."""
        own = type_.dialect_impl(self.dialect)
        if not isinstance(value, str) and own.literal_processor(self.dialect):
            return super().render_literal_value(value, type_)  # type: ignore[no-untyped-call]
        process = own.bind_processor(self.dialect)
        return sql.Literal(process(value) if process else value).as_string()


def plain_sql(statement: sa.Select[Any], translations: Mapping[str | None, str | None]) -> str:
    """Return a statement's SQL with its values written in."""
    dialect = psycopg_dialect.dialect(paramstyle="named", dbapi=psycopg)  # type: ignore[no-untyped-call]
    try:
        compiled = _Compiler(
            dialect,
            statement,
            schema_translate_map=translations or None,
            render_schema_translate=bool(translations),
            compile_kwargs={"literal_binds": True},
        )
    except (sa.exc.SQLAlchemyError, psycopg.Error) as error:
        raise ParameterError(
            f"the select() cannot be written as plain SQL: {error}",
            "Pass that value as text with a cast, or create a view and pass its name.",
        ) from None
    return str(compiled)

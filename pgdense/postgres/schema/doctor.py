"""Look at what is installed, how calls will run, and what stands in their way."""

from collections.abc import Iterator, Sequence

from pgdense.errors import PgdenseError
from pgdense.postgres.reading.source import postgis_schema
from pgdense.postgres.schema.finding import Finding
from pgdense.postgres.schema.install import installed_version, is_current, try_engine
from pgdense.postgres.session import Session
from pgdense.spec.declarations import Declaration
from pgdense.version import __version__


def examine(session: Session, operations: Sequence[Declaration]) -> Iterator[Finding]:
    database, role, server = session.row(
        ["current_database()::text", "current_user::text", "current_setting('server_version')"]
    )
    yield Finding("database", f"{database} as {role}, PostgreSQL {server}")
    subject = "PostGIS"
    try:
        with session.transaction():
            yield Finding(subject, _postgis(session))
            subject = "procedures"
            yield Finding(subject, _procedures(operations, session))
            in_server = session.value("SELECT pgdense.runner()") == "server"
            subject, check = ("engine", _engine) if in_server else ("workers", _workers)
            yield Finding(subject, check(session))
    except PgdenseError as error:
        yield Finding(subject, error.message, error.hint)


def _postgis(session: Session) -> str:
    schema = postgis_schema(session)
    return f"{session.value(f'SELECT {schema}.postgis_lib_version()')} in schema {schema}"


def _procedures(operations: Sequence[Declaration], session: Session) -> str:
    version = installed_version(session)
    if version is None:
        raise PgdenseError(
            "not installed, so only Python and the CLI work", "Run `pgdense install` for CALL."
        )
    if not is_current(session, operations):
        raise PgdenseError(
            f"pgdense {version}, from another build than this {__version__}",
            "Run `pgdense install` to upgrade them.",
        )
    return f"pgdense {version}"


def _engine(session: Session) -> str:
    settings = try_engine(session)
    return (
        f"calls run in the server, by {settings['python']}, with at most"
        f" {settings['max_memory'] / 2**20:,.0f} MB and {settings['max_threads'] or 'all'} threads"
    )


def _workers(session: Session) -> str:
    workers, queued = session.row(
        [
            "(SELECT count(*) FROM pgdense._live_workers())",
            "(SELECT count(*) FROM pgdense.jobs WHERE owner = current_user AND state = 'queued')",
        ]
    )
    if not workers:
        raise PgdenseError(
            f"calls need a worker, and none is running for this role ({queued} queued)",
            "Start `pgdense worker`, logged in as this role.",
        )
    return f"calls run by workers: {workers} running for this role, {queued} queued"

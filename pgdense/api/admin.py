"""Install, remove and examine the SQL procedures. Python and the CLI work without them."""

import os
import sys
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Literal, NamedTuple

from pgdense.errors import ParameterError, PgdenseError
from pgdense.postgres.schema.finding import Finding
from pgdense.registry import OPERATIONS
from pgdense.spec.kinds import COUNT, Parameter

if TYPE_CHECKING:
    from pgdense.postgres.connect import Database


class Installation(NamedTuple):
    runner: Literal["server", "worker"]
    why_not_in_server: PgdenseError | None = None


def install(
    db: "Database",
    *,
    runner: Literal["auto", "server", "worker"] = "auto",
    python: str | None = None,
    max_memory: str = "2 GB",
    max_threads: int | None = None,
) -> Installation:
    """Create or upgrade schema pgdense, all or nothing, in the caller's transaction if one is open.

    With `runner="auto"`, calls will run in the server if it has PL/Python, the role is a superuser
    and the server can run `python`; else by workers. `python` is a path on the server's machine,
    by default this interpreter's. Calls in the server are held to `max_memory` and `max_threads`.
    """
    from pgdense.postgres.connect import open_session
    from pgdense.postgres.schema.install import install_schema, install_shim
    from pgdense.spec.units import parse_size

    mode = Parameter("", choices=("auto", "server", "worker")).check("runner", runner)
    if max_threads is not None:
        max_threads = COUNT.check("max_threads", max_threads)
    if python and not PurePosixPath(python).is_absolute():
        raise ParameterError(f"python cannot be {python!r}", "Give an absolute path on the server.")
    # An empty search path keeps anyone's look-alike functions out of what gets installed.
    with open_session(db) as session, session.transaction(), session.pinned({"search_path": ""}):
        memory = parse_size("max_memory", max_memory)
        install_schema(session, [*OPERATIONS.values()])
        if mode == "worker":
            return Installation("worker")
        try:
            with session.transaction():
                install_shim(session, os.fspath(python or sys.executable), memory, max_threads)
        except PgdenseError as error:
            if mode == "server" or python:
                raise
            return Installation("worker", error)
        return Installation("server")


def uninstall(db: "Database") -> bool:
    """Remove the procedures and the job queue; results stay. Returns whether they were there."""
    from pgdense.postgres.connect import open_session
    from pgdense.postgres.schema.install import uninstall_schema

    with open_session(db) as session, session.transaction():
        return uninstall_schema(session)


def doctor(db: "Database") -> list[Finding]:
    """Return what is installed, how calls will run, and the remedy for the first fault."""
    from pgdense.postgres.connect import open_session
    from pgdense.postgres.schema.doctor import examine

    with open_session(db) as session:
        return list(examine(session, [*OPERATIONS.values()]))

"""Install schema pgdense: tables through migrations, and routines replayed every time."""

import hashlib
import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pgdense.errors import OutputError, PgdenseError
from pgdense.postgres.results.layout import MARK
from pgdense.postgres.schema.procedures import generated_routines
from pgdense.postgres.session import Session, identifier, literal, text_array
from pgdense.spec.declarations import Declaration
from pgdense.version import __version__

IDLE_SECONDS = 180  # after which a session's engine ends, and gives its memory back

_TABLES = ("pgdense.jobs", "pgdense.workers", "pgdense.schema_revision")

_OUR_ROUTINES = f"""
SELECT oid::regprocedure::text AS signature, prosrc AS body,
       regexp_replace(proname, '_[0-9]+$', '') || '_' || oid AS retired_name, proname::text,
       EXISTS (SELECT FROM pg_depend
               WHERE refclassid = 'pg_proc'::regclass AND refobjid = p.oid) AS is_in_use
FROM pg_proc p WHERE pronamespace = to_regnamespace('pgdense')
  AND starts_with(obj_description(oid, 'pg_proc'), '{MARK}: ')
"""

# Default privileges may have added TRUNCATE or TRIGGER, which row security does not restrain.
_EXTRA_GRANTEES = """
SELECT DISTINCT c.oid::regclass::text AS table_name,
       CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS grantee,
       privilege_type
FROM pg_class c, aclexplode(relacl)
WHERE c.oid = ANY ($1::regclass[]) AND grantee <> relowner AND privilege_type <> 'SELECT'
  AND (privilege_type <> 'DELETE' OR NOT relrowsecurity)
"""


def _shipped(name: str) -> Path:
    """sql/ and migrations/ are inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).parents[2]
    return package / name if (package / name).is_dir() else package.parent / name


def installed_version(session: Session) -> str | None:
    if session.value("SELECT to_regprocedure('pgdense.version()') IS NULL"):
        return None
    return session.value("SELECT pgdense.version()")


def is_current(session: Session, operations: Sequence[Declaration]) -> bool:
    """Return whether the routines in the database are exactly this package's."""
    found = session.value("SELECT obj_description(to_regnamespace('pgdense'), 'pg_namespace')")
    return (
        found == _schema_comment(_routines(session, operations))
        and installed_version(session) == __version__
    )


def _routines(session: Session, operations: Sequence[Declaration]) -> list[str]:
    version = literal(__version__)
    return [
        *(path.read_text() for path in sorted(_shipped("sql").glob("*.sql"))),
        *generated_routines(operations, session.facts.postgis),
        f"CREATE FUNCTION pgdense.version() RETURNS text LANGUAGE sql AS $$SELECT {version}$$",
        f"COMMENT ON FUNCTION pgdense.version IS '{MARK}: The release that is installed.'",
    ]


def _shim() -> str:
    return (_shipped("sql") / "shim.py").read_text()


def _schema_comment(routines: Sequence[str]) -> str:
    digest = hashlib.sha256("".join([*routines, _shim()]).encode()).hexdigest()[:12]
    return f"Density-based clustering of PostGIS tables. Routines {digest}."


def install_schema(session: Session, operations: Sequence[Declaration]) -> None:
    """Create or upgrade the schema, inside the caller's transaction."""
    session.lock("installation")
    owner, me = session.row(
        [
            "(SELECT pg_get_userbyid(nspowner)::text FROM pg_namespace WHERE nspname = 'pgdense')",
            "current_user::text",
        ]
    )
    superusers = "SELECT bool_and(rolsuper) FROM pg_roles WHERE rolname IN ($1, $2)"
    if owner is None:
        if not session.value("SELECT has_database_privilege(current_database(), 'CREATE')"):
            raise OutputError(
                f"role {me} may not create a schema in this database",
                "Ask for CREATE on the database, or for an empty schema pgdense that you own.",
                "42501",
            )
        session.query("CREATE SCHEMA pgdense")
    elif owner != me and not session.value(superusers, owner, me):
        # Its owner could have planted code there for the installer to run.
        raise OutputError(
            f"schema pgdense belongs to role {owner}",
            "Install as that role, or uninstall first.",
            "42501",
        )
    routines = _routines(session, operations)
    _make_way_for(session, routines)
    _migrate(session)
    session.script(
        [*routines, f"COMMENT ON SCHEMA pgdense IS {literal(_schema_comment(routines))}"]
    )
    # Who may use pgdense is decided by USAGE on the schema, which an upgrade leaves alone.
    ours, extras = session.batch([_OUR_ROUTINES, (_EXTRA_GRANTEES, text_array(_TABLES))])
    signatures = ", ".join(signature for signature, *_ in ours)
    revocations = (f"REVOKE {right} ON {table} FROM {role}" for table, role, right in extras)
    session.script([f"GRANT EXECUTE ON ROUTINE {signatures} TO PUBLIC", *revocations])


def _migrate(session: Session) -> None:
    from alembic.operations import Operations
    from alembic.runtime.migration import MigrationContext, MigrationStep
    from alembic.script import ScriptDirectory

    scripts, current = ScriptDirectory(str(_shipped("migrations"))), None
    if session.value("SELECT to_regclass('pgdense.schema_revision') IS NULL"):
        session.query("GRANT USAGE ON SCHEMA pgdense TO PUBLIC")
    else:
        current = session.value("SELECT version_num::text FROM pgdense.schema_revision")
    if current not in (None, *(script.revision for script in scripts.walk_revisions())):
        raise PgdenseError(
            f"schema pgdense is at revision {current}, from a later release than this one",
            "Upgrade the pgdense package.",
            "55000",
        )
    pending = reversed(list(scripts.iterate_revisions("head", current)))
    steps = [MigrationStep.upgrade_from_script(scripts.revision_map, each) for each in pending]
    # Alembic only writes the SQL, which can then run in whatever transaction the session is in.
    statements = io.StringIO()
    options = {
        "as_sql": True,
        "output_buffer": statements,
        "transactional_ddl": False,
        "starting_rev": current,
        "version_table": "schema_revision",
        "version_table_schema": "pgdense",
        "fn": lambda revision, context: steps,
    }
    context = MigrationContext.configure(
        dialect_name="postgresql", dialect_opts={"paramstyle": "named"}, opts=options
    )
    context.run_migrations(op=Operations(context))
    session.script([statements.getvalue()])


def install_shim(session: Session, python: str, max_memory: int, max_threads: int | None) -> None:
    """Make calls run in the server, or raise if it cannot run pgdense with that interpreter."""
    is_superuser, has_plpython = session.row(
        [
            "current_setting('is_superuser')::bool",
            "EXISTS (SELECT FROM pg_available_extensions WHERE name = 'plpython3u')",
        ]
    )
    if not has_plpython:
        raise PgdenseError(
            "the server has no PL/Python",
            "Install its plpython3u package, or use a worker.",
            "0A000",
        )
    if not is_superuser:
        raise PgdenseError(
            "only a superuser can install PL/Python functions",
            "Install as one, or use a worker.",
            "42501",
        )
    settings = {
        "python": python,
        "version": __version__,
        "max_memory": max_memory,
        "max_threads": max_threads,
        "idle_seconds": IDLE_SECONDS,
    }
    body = f"{_shim()}\n\nreturn run(plpy, SD, {settings!r}, operation, arguments"
    session.script(
        [
            "CREATE EXTENSION IF NOT EXISTS plpython3u",
            "CREATE PROCEDURE pgdense._run_in_server("
            "operation text, arguments text, is_alone boolean, INOUT outcome text)"
            f" LANGUAGE plpython3u AS {literal(f'{body}, is_alone)')}",
            "CREATE FUNCTION pgdense._queries_in_server("
            "operation text, arguments text, part text) RETURNS SETOF text"
            f" LANGUAGE plpython3u STABLE AS {literal(f'{body}, part=part)')}",
            *(
                f"COMMENT ON ROUTINE pgdense.{name} IS '{MARK}: internal.';"
                f" GRANT EXECUTE ON ROUTINE pgdense.{name} TO PUBLIC"
                for name in ("_run_in_server", "_queries_in_server")
            ),
        ]
    )
    try_engine(session)


def try_engine(session: Session) -> Mapping[str, Any]:
    """Have the server start its engine and compile the kernels. Return the shim's settings."""
    outcome = json.loads(session.value("CALL pgdense._run_in_server('warm_up', '{}', false, NULL)"))
    if error := outcome.get("error"):
        raise PgdenseError(
            error["message"],
            "Run `pgdense install --python PATH` with an interpreter on the server's machine that"
            " has this release of pgdense, and that the server's user can run.",
            error["sqlstate"],
        )
    return outcome["settings"]


def uninstall_schema(session: Session) -> bool:
    """Remove the schema inside the caller's transaction, and return whether it was there."""
    session.lock("installation")
    if session.value("SELECT to_regclass('pgdense.schema_revision') IS NULL"):
        return False
    _drop(session, [signature for signature, *_ in session.query(_OUR_ROUTINES)])
    session.query(f"DROP TABLE IF EXISTS {', '.join(_TABLES)}")
    # Someone may keep results or other things of their own in the schema.
    in_use = "SELECT 1 FROM pg_depend WHERE refobjid = 'pgdense'::regnamespace AND deptype = 'n'"
    if not session.query(in_use):
        session.query("DROP SCHEMA pgdense")
    return True


def _make_way_for(session: Session, routines: Sequence[str]) -> None:
    """Drop our routines, but for those that a user's view calls.

    Such a one is replaced in place or, if it has changed, lives on under another name.
    """
    replaceable = [each for each in routines if each.startswith("CREATE OR REPLACE")]
    unused, renamings = [], []
    for signature, body, retired_name, name, is_in_use in session.query(_OUR_ROUTINES):
        if not is_in_use:
            unused.append(signature)
        elif name != retired_name and not any(body in each for each in replaceable):
            renamings.append(f"ALTER ROUTINE {signature} RENAME TO {identifier(retired_name)}")
    session.script(renamings)
    _drop(session, unused)


def _drop(session: Session, signatures: Sequence[str]) -> None:
    if signatures:
        session.query(f"DROP ROUTINE {', '.join(signatures)}")

"""Keep a result from showing a role anything that it could not read for itself."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from pgdense.errors import OutputError
from pgdense.postgres.dependencies import Dependency
from pgdense.postgres.session import Session, literal, text_array

_GRANTS = """
SELECT c.oid, relowner, acl.*
FROM pg_class c, LATERAL (
    SELECT relacl UNION ALL SELECT attacl FROM pg_attribute WHERE attrelid = c.oid
) AS lists(list), aclexplode(list) AS acl
WHERE c.oid = {}
"""

_ROLE_NAME = "CASE {0} WHEN 0 THEN 'public' ELSE pg_get_userbyid({0}) END"

# A grant goes only with its grantor's, who need not be the owner. The owner is listed if it
# lacks access itself, as when a superuser replaces another role's result.
_HOLDERS = f"""
SELECT DISTINCT oid::regclass::text AS table_name,
       quote_ident({_ROLE_NAME.format("holder")}) AS holder, holder = relowner AS is_owner,
       name <> current_user AND (CASE holder WHEN relowner THEN $4 ELSE $3 END::bool OR EXISTS (
           SELECT FROM pg_class WHERE oid = ANY ($2::oid[]) AND NOT (
               has_table_privilege(name, oid, 'SELECT')
               AND has_schema_privilege(name, relnamespace, 'USAGE')))) AS lacks_access
FROM (
    SELECT oid, relowner, grantee, CASE grantor WHEN relowner THEN grantee ELSE grantor END
    FROM ({_GRANTS.format("ANY ($1::regclass[])")}) AS grants WHERE grantee <> relowner
    UNION SELECT oid, relowner, relowner, relowner FROM pg_class WHERE oid = ANY ($1::regclass[])
) AS held(oid, relowner, grantee, holder),
LATERAL (SELECT {_ROLE_NAME.format("grantee")}) AS named(name)
"""

# Row security is the one thing that binds pg_read_all_data. The first policy admits everyone, until
# the owner adds its own; the second holds that role's members to their grants.
_POLICIES = f"""
CREATE POLICY pgdense_everyone ON {{table}} USING (NOT EXISTS (
    SELECT FROM pg_policy
    WHERE polrelid = {{oid}} AND polpermissive AND polname <> 'pgdense_everyone'));
CREATE POLICY pgdense_grantees ON {{table}} AS RESTRICTIVE TO pg_read_all_data USING (EXISTS (
    SELECT FROM ({_GRANTS.format("{oid}")}) AS grants WHERE privilege_type = 'SELECT'
    AND CASE grantee WHEN 0 THEN true ELSE pg_has_role(grantee, 'USAGE') END))
"""

_UNGUARDED = """
SELECT given FROM unnest($1::text[]) AS given JOIN pg_class c ON c.oid = given::regclass
WHERE NOT relrowsecurity AND NOT EXISTS (SELECT FROM pg_policy WHERE polrelid = c.oid)
"""

# A trigger runs with the rights of whoever writes the table.
_OTHERS_TRIGGER = """
SELECT tgname::text, tgrelid::regclass::text, proowner::regrole::text
FROM pg_trigger t JOIN pg_class c ON c.oid = tgrelid
JOIN pg_depend ON classid = 'pg_trigger'::regclass AND objid = t.oid
JOIN pg_proc p ON refclassid = 'pg_proc'::regclass AND p.oid = refobjid
WHERE tgrelid = ANY ($1::regclass[]) AND NOT pg_has_role(proowner, relowner, 'MEMBER')
  AND has_table_privilege(proowner, tgrelid, 'TRIGGER')
LIMIT 1
"""


class Holders(NamedTuple):
    roles: set[str]  # that had any right on the tables, other than as their owner
    revoked: set[str]  # those of them that have lost it


def revoke_unauthorised(
    session: Session,
    tables: Sequence[str],
    dependencies: Collection[Dependency],
    among: Collection[str] | None = None,
) -> Holders:
    """Take all rights on some tables from the roles that cannot read all the dependencies.

    Only the roles `among` those given are considered, if any are given.
    """
    relations = [str(each.oid) for each in dependencies if not each.is_function]
    is_personal = any(each.is_personal for each in dependencies)
    is_guarded = any(each.is_guarded for each in dependencies)
    holders, revocations = Holders(set(), set()), []
    for table, holder, is_owner, lacks_access in session.query(
        _HOLDERS, text_array(tables), text_array(relations), str(is_personal), str(is_guarded)
    ):
        if among is not None and holder not in among:
            continue
        if is_owner and lacks_access:
            raise OutputError(
                f"{table} belongs to role {holder}, which may not read what this run reads",
                "Choose another output.",
                "42501",
            )
        if not is_owner:
            holders.roles.add(holder)
        if lacks_access:
            holders.revoked.add(holder)
            revocations.append(f"REVOKE ALL ON {table} FROM {holder} CASCADE")
    session.ask_all(revocations)
    return holders


def revoke_escalating_rights(
    session: Session, tables: Sequence[str], record: str | None, roles: Collection[str]
) -> None:
    """Take back the rights by which a role could have its own SQL run as the owner."""
    statements = [f"REVOKE TRIGGER ON {', '.join(tables)}"]
    if record in tables:
        statements.append(f"REVOKE INSERT, UPDATE, DELETE, TRUNCATE ON {record}")
    session.ask_all(f"{statement} FROM {', '.join(roles)}" for statement in statements if roles)


def check_triggers(session: Session, tables: Sequence[str]) -> None:
    for trigger, table, role in session.query(_OTHERS_TRIGGER, text_array(tables)):
        raise OutputError(
            f"trigger {trigger} on {table} would run a function of role {role} with your rights",
            f"Drop the trigger. If you trust it, REVOKE TRIGGER ON {table} FROM {role}.",
            "42501",
        )


def find_unguarded(session: Session, tables: Sequence[str]) -> list[str]:
    """Return the tables on which neither we nor their owner have set up row security."""
    return [table for (table,) in session.query(_UNGUARDED, text_array(tables))]


def guard(session: Session, tables: Sequence[str]) -> None:
    """Show the rows of some tables only to their owner and to the roles that it has named."""
    session.script(
        f"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY;"
        + _POLICIES.format(table=table, oid=f"{literal(table)}::regclass")
        for table in tables
    )

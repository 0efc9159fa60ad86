"""Keeps a new result from showing anything to a role that cannot read its whole source."""

import re

from pgdense.db.catalog import Relation
from pgdense.db.session import Session

# `beneath` is the source and, if it is a view, all that it reads. A view may show each role
# different rows, so no role is taken to see them all if anything there looks at who is asking.
_OUTSIDERS = r"""
WITH RECURSIVE beneath(oid) AS (
    SELECT $2::oid
    UNION
    SELECT d.refobjid FROM beneath
    JOIN pg_class v ON v.oid = beneath.oid AND v.relkind = 'v'
    JOIN pg_rewrite r ON r.ev_class = v.oid
    JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
                    AND d.refclassid = 'pg_class'::regclass
), personal AS (
    SELECT FROM beneath JOIN pg_class c USING (oid)
    WHERE relrowsecurity OR relkind = 'f' OR starts_with(relname, 'pgdense_scratch_')
       OR reloptions::text ~ 'security_'
    UNION ALL
    -- Built-in functions leave no trace in pg_depend, so read the view's own parse tree.
    SELECT FROM beneath JOIN pg_class c USING (oid) JOIN pg_rewrite ON ev_class = c.oid
    WHERE relkind = 'v' AND (ev_action::text ~ 'SQLVALUEFUNCTION' OR EXISTS (
        SELECT FROM regexp_matches(ev_action::text, 'funcid (\d+)', 'g') AS called
        JOIN pg_proc ON pg_proc.oid = called[1]::oid WHERE provolatile <> 'i'))
), grantees AS (
    SELECT DISTINCT CASE grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(grantee) END AS name
    FROM pg_class, aclexplode(relacl) WHERE oid = $1::regclass AND grantee <> relowner
)
SELECT quote_ident(name) FROM grantees
WHERE $3::bool OR EXISTS (SELECT FROM personal)
   OR NOT has_table_privilege(name, $2::oid, 'SELECT')
   OR NOT has_schema_privilege(
       name, (SELECT relnamespace FROM pg_class WHERE oid = $2::oid), 'USAGE')
"""


def restrict_to_readers(session: Session, table: str, source: Relation, condition: str) -> None:
    """Take back what default privileges have just granted on `table` to such roles."""
    if session.value("SELECT relacl IS NULL FROM pg_class WHERE oid = $1::regclass", table):
        return
    # Which rows pass a subquery says something about the tables that it reads.
    reads_more = bool(re.search(r"\b(select|table)\b", condition, re.IGNORECASE))
    found = session.query(_OUTSIDERS, table, str(source.oid), str(reads_more))
    outsiders = [name for (name,) in found]
    if outsiders:
        session.query(f"REVOKE ALL ON {table} FROM {', '.join(outsiders)}")

"""Take locks without harming other sessions, and notice their changes behind a snapshot."""

import random
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

from pgdense.errors import DatabaseError, StaleSnapshotError
from pgdense.postgres.catalog import Relation
from pgdense.postgres.pipeline import Reply
from pgdense.postgres.session import SCRATCH_PREFIX, Session, configuring, ignoring

Result = TypeVar("Result")

LOCK_NOT_AVAILABLE, DEADLOCK = "55P03", "40P01"

# A stale snapshot mostly shows before the work is done, so it is worth many more tries.
_STALE_TRIES, _OTHER_TRIES = 40, 4

# Milliseconds.
_FOR_A_ROW = 5
_MORE_EACH_TRY = 50
_LONGEST_PAUSE = 1000
_POLL = 100

# Another run that waits for its turn holds nothing that we need.
_HOLDS_OTHERS_UP = """
SELECT EXISTS (
    SELECT FROM pg_locks
    WHERE NOT granted AND locktype <> 'advisory'
      AND waitstart < clock_timestamp() - current_setting('deadlock_timeout')::interval
      AND pg_backend_pid() = ANY (pg_blocking_pids(pid)))
"""

# Autovacuum is left out, as it yields only to a session that queues for the lock.
_HOLDERS = """
SELECT virtualtransaction FROM pg_locks
WHERE relation = to_regclass($1) AND granted AND pid IS DISTINCT FROM pg_backend_pid()
  AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
  AND mode <> 'ShareUpdateExclusiveLock' AND (mode <> 'AccessShareLock' OR $2 = 'ACCESS EXCLUSIVE')
"""

# The functions read the catalog as it is now, and its tables show it as of the snapshot. A view or
# a parent has changed if a transaction that the snapshot does not show has ended one of its rows.
# Nor does a STABLE function's snapshot show the table that the calling statement is creating.
_CHANGED_TABLE = """
SELECT relation::regclass::text
FROM pg_locks CROSS JOIN pg_identify_object('pg_class'::regclass, relation, 0) AS current
LEFT JOIN pg_class c ON c.oid = relation
WHERE pid = pg_backend_pid() AND locktype = 'relation' AND relation >= 16384
  AND NOT ($1::bool AND relation IN (
      SELECT relation FROM pg_locks
      WHERE pid = pg_backend_pid() AND locktype = 'relation' AND mode = 'AccessExclusiveLock'))
  AND current.type IN ('table', 'partitioned table', 'materialized view', 'view') AND (
       c.oid IS NULL
    OR pg_relation_filenode(relation) <> relfilenode
    OR current.identity <> format('%s.%I', relnamespace::regnamespace, relname)
       AND relpersistence <> 't'
    OR EXISTS (
        SELECT FROM (
            SELECT xmax FROM pg_rewrite WHERE ev_class = relation
            UNION ALL SELECT xmax FROM pg_inherits WHERE inhparent = relation
            UNION ALL SELECT xmax FROM pg_attribute WHERE attrelid = relation
        ) AS ended(xid),
        CAST(pg_snapshot_xmin(pg_current_snapshot())::text AS int8) AS oldest,
        CAST((xid::text::int8 - oldest) & 4294967295 AS int8) AS later
        WHERE CASE WHEN xid <> '0' AND later < 2147483648
                   THEN pg_xact_status((oldest + later)::text::xid8) = 'committed' END))
LIMIT 1
"""


def retry_transaction(session: Session, isolation: str, work: Callable[[], Result]) -> Result:
    """Do some work in a transaction, and in a new one if it loses a race with another session."""
    lock_first, failures = None, Counter[bool]()
    while True:
        try:
            with session.transaction(isolation, lock_first):
                return work()
        except DatabaseError as error:
            is_stale = isinstance(error, StaleSnapshotError)
            failures[is_stale] += 1
            # The table to lock may be gone by now, or closed to us. The next try will say so.
            may_retry = error.sqlstate in (StaleSnapshotError.sqlstate, DEADLOCK) or (
                lock_first and error.sqlstate.startswith("42")
            )
            if not may_retry or failures[is_stale] >= (_STALE_TRIES if is_stale else _OTHER_TRIES):
                raise
            if session.joins_transaction and session.facts.has_one_snapshot:
                raise
            lock_first = getattr(error, "lock_first", None)
        session.commit()


def retry_on_lock(
    session: Session,
    work: Callable[[], Result],
    *,
    altered: Sequence[str] = (),
    updated: Sequence[str] = (),
    only_locks: bool = False,
    seconds: float | None = None,
) -> Result:
    """Do some work in a savepoint, and start it again whenever another session is in its way.

    PostgreSQL ends a deadlock by failing whoever checks for one first, which is after
    deadlock_timeout. We let go sooner, so that it is never the other session.

    The tables that the work has `altered` are locked at its start. Those of which it has `updated`
    rows are too, once a row has got in the way. Work that `only_locks` may wait longer. It all
    gives up after `seconds`, or else after the session's own lock_timeout.
    """
    *_, deadlock_timeout, lock_timeout = session.facts
    deadline = time.monotonic() + (seconds or lock_timeout / 1000 or float("inf"))
    attempt = 0
    while True:
        attempt += 1
        locks = dict.fromkeys(altered, "ACCESS EXCLUSIVE")
        if attempt > 1:
            locks = dict.fromkeys(updated, "EXCLUSIVE") | locks
        wait = attempt * _MORE_EACH_TRY
        safe_wait = max(min(wait, deadlock_timeout // (2 + 2 * len(locks))), 1)
        settings = {"lock_timeout": str(safe_wait if only_locks else _FOR_A_ROW)}
        wanted = None
        try:
            with session.transaction(), session.pinned(settings):
                if locks and attempt > 1:
                    # Only a wait this long makes autovacuum yield, and it holds up no query.
                    mode = "SHARE UPDATE EXCLUSIVE"
                    _lock(session, ", ".join(locks), mode, deadlock_timeout + 200, settings)()
                # While we hold no lock yet, no wait can close a cycle.
                asked = {
                    lock: _lock(session, *lock, safe_wait if position else wait, settings)
                    for position, lock in enumerate(locks.items())
                }
                for wanted in asked:
                    asked[wanted]()
                wanted = None
                return work()
        except DatabaseError as error:
            if error.sqlstate != LOCK_NOT_AVAILABLE or time.monotonic() > deadline:
                raise
        _pause(session, wait)
        # Others queue behind us while we wait for a lock, so we first outwait those who have it.
        holders = _holders(session, *wanted) if wanted else set()
        while wanted and holders and time.monotonic() < deadline:
            _pause(session, _POLL)
            holders &= _holders(session, *wanted)


def _holders(session: Session, table: str, mode: str) -> set[str]:
    """Return the other transactions that stand in the way of a lock."""
    return {holder for (holder,) in session.query(_HOLDERS, table.removeprefix("ONLY "), mode)}


def _pause(session: Session, milliseconds: int) -> None:
    if session.value(_HOLDS_OTHERS_UP):  # a deadlock that PostgreSQL cannot see
        raise DatabaseError(
            "this run and another session were waiting for each other", "Run again.", DEADLOCK
        )
    time.sleep(random.uniform(0.5, 1) * min(milliseconds, _LONGEST_PAUSE) / 1000)


def _lock(session: Session, tables: str, mode: str, wait: int, afterwards: dict[str, str]) -> Reply:
    """Ask to wait so many milliseconds for a lock, and then put back the settings `afterwards`."""
    lock = f"LOCK {tables} IN {mode} MODE"
    return session.ask_all(
        [configuring({"lock_timeout": str(wait)}), lock, configuring(afterwards)]
    )[1]


def try_to_lock(session: Session, table: str) -> bool:
    """Lock a table exclusively, unless another session is using it."""
    with ignoring(LOCK_NOT_AVAILABLE), session.transaction():
        session.query(f"LOCK {table} NOWAIT")
        return True
    return False


def ask_changed_table(session: Session) -> Reply:
    """Ask for a table that we hold, and that was emptied, swapped or redefined after our snapshot.

    Such a table would look empty. Those under a view, and partitions, are held too.
    """
    return session.ask(_CHANGED_TABLE, str(session.is_stable))


def check_snapshot(session: Session, source: Relation, changed_table: Reply | None = None) -> None:
    for (changed,) in (changed_table or ask_changed_table(session))():
        may_lock = (
            source.kind in "rpv"
            and not source.query
            and session.value("SELECT has_table_privilege(to_regclass($1), 'SELECT')", source.sql)
        )
        is_permanent = not source.name.startswith(SCRATCH_PREFIX)
        raise StaleSnapshotError(changed, source.sql if may_lock and is_permanent else None)

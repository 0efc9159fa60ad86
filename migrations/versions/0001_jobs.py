"""The job queue and its workers."""

from alembic.operations import Operations

revision = "0001"
down_revision = None

TABLES = """
CREATE TABLE pgdense.workers (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    owner name NOT NULL DEFAULT current_user,
    pid integer NOT NULL DEFAULT pg_backend_pid(),
    seen_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    progress text
);
COMMENT ON TABLE pgdense.workers IS 'pgdense: your workers, and what each is doing.';

CREATE TABLE pgdense.jobs (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    owner name NOT NULL DEFAULT current_user,
    operation text NOT NULL,
    arguments jsonb NOT NULL,
    settings jsonb NOT NULL,
    state text NOT NULL DEFAULT 'queued'
        CHECK (state IN ('queued', 'running', 'done', 'failed', 'cancelled')),
    attempts integer NOT NULL DEFAULT 0,
    worker bigint,
    outcome jsonb,
    submitted_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    finished_at timestamptz
);
COMMENT ON TABLE pgdense.jobs IS 'pgdense: your jobs. Finished ones are kept for a week.';
CREATE INDEX jobs_unfinished ON pgdense.jobs (owner, id) WHERE state IN ('queued', 'running');

-- Every routine runs with its caller's rights, so these policies are all that keeps roles apart.
ALTER TABLE pgdense.workers ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON pgdense.workers USING (owner = current_user);
GRANT SELECT, DELETE, INSERT (progress), UPDATE (seen_at, progress) ON pgdense.workers TO PUBLIC;

ALTER TABLE pgdense.jobs ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON pgdense.jobs USING (owner = current_user);
GRANT SELECT, DELETE, INSERT (operation, arguments, settings),
      UPDATE (state, attempts, worker, outcome, finished_at) ON pgdense.jobs TO PUBLIC
"""


def upgrade(op: Operations) -> None:
    op.execute(TABLES)

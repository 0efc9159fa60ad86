"""A worker behind a pooler has no backend of its own."""

from alembic.operations import Operations

revision = "0002"
down_revision = "0001"


def upgrade(op: Operations) -> None:
    op.execute("ALTER TABLE pgdense.workers ALTER pid DROP NOT NULL")
    op.execute("GRANT INSERT (pid) ON pgdense.workers TO PUBLIC")

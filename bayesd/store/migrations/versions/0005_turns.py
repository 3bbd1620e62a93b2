"""What is needed to take owners in turn, and to count what each has stored."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("ticket", sa.Text))
    op.drop_index("ix_jobs_status_queue", "jobs")
    op.create_index(
        "ix_jobs_turns", "jobs", ["status", "queue", "owner", "parent", "number", "due_at"]
    )
    op.create_index("ix_jobs_use", "jobs", ["queue", "owner", "started_at", "file_bytes"])
    op.add_column("workers", sa.Column("processes", sa.Integer))
    op.add_column("datasets", sa.Column("file_bytes", sa.BigInteger))
    datasets = sa.table(
        "datasets", sa.column("id"), sa.column("contents", sa.JSON), sa.column("file_bytes")
    )
    connection = op.get_bind()
    # Not in SQL, as PostgreSQL reads no field of a JSON value that holds a NUL.
    for dataset, contents, _ in connection.execute(datasets.select()).all():
        row = datasets.update().where(datasets.c.id == dataset)
        connection.execute(row.values(file_bytes=contents["bytes"]))

"""A checksum for each file and blob. The rows that are already there have none."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for name in ("file_checksum", "reply_checksum", "task_checksum"):
        op.add_column("jobs", sa.Column(name, sa.BigInteger))
    op.add_column("datasets", sa.Column("checksum", sa.BigInteger))

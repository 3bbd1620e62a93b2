"""What tells a job that takes its machine down from those that were only there."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("losses", sa.Integer, nullable=False, server_default="0"))
    op.add_column("jobs", sa.Column("lost_with", sa.JSON(none_as_null=True)))
    op.add_column("workers", sa.Column("started_at", sa.Double))

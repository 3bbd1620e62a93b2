"""A job's callback, and the secrets that sign them."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("callback_url", sa.Text))
    op.add_column("jobs", sa.Column("callback", sa.JSON(none_as_null=True)))
    op.add_column("jobs", sa.Column("callback_due_at", sa.Double))
    op.create_index("ix_jobs_callback_due_at", "jobs", ["callback_due_at"])
    op.create_table(
        "signing_secrets",
        sa.Column("owner", sa.Text, primary_key=True),
        sa.Column("secret", sa.Text, nullable=False),
    )

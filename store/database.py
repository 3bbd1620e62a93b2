"""The tables, and the connection to them."""

import sqlite3
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.pool import ConnectionPoolEntry

metadata = sa.MetaData()

# A row is a fit, or a costly result of one: then it has a `parent`, a `route` and a `request`.
jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("id", sa.String(64), nullable=False, unique=True),
    sa.Column("parent", sa.String(64), sa.ForeignKey("jobs.id", ondelete="CASCADE"), index=True),
    sa.Column("route", sa.String(64), nullable=False),
    sa.Column("request", sa.Text),
    sa.Column("name", sa.Text, index=True),
    sa.Column("idempotency_key", sa.Text, unique=True),
    sa.Column("fingerprint", sa.String(64)),
    sa.Column("submission", sa.JSON(none_as_null=True)),
    sa.Column("status", sa.String(16), nullable=False),
    sa.Column("queue", sa.String(16), nullable=False),
    sa.Column("worker", sa.Text),
    sa.Column("attempt", sa.Integer, nullable=False, server_default="0"),
    sa.Column("crashes", sa.Integer, nullable=False, server_default="0"),
    sa.Column("interruptions", sa.Integer, nullable=False, server_default="0"),
    # When to look at the row again: the end of its lease, or the time to repeat its message.
    sa.Column("due_at", sa.Double),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("started_at", sa.Double),
    sa.Column("finished_at", sa.Double),
    sa.Column("progress", sa.JSON(none_as_null=True)),
    sa.Column("error", sa.JSON(none_as_null=True)),
    sa.Column("outcome", sa.JSON(none_as_null=True)),
    sa.Column("converged", sa.Boolean),
    sa.Column("file", sa.Text),
    sa.Column("file_bytes", sa.BigInteger),
    sa.Index("ix_jobs_status_queue", "status", "queue", "number"),
    # A number is never used again, so that it tells apart two rows that had one id.
    sqlite_autoincrement=True,
)

workers = sa.Table(
    "workers",
    metadata,
    sa.Column("name", sa.String(255), primary_key=True),
    sa.Column("queue", sa.String(16), nullable=False),
    sa.Column("seen_at", sa.Double, nullable=False),
)


def connect(data_dir: Path) -> sa.Engine:
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(data_dir / "jobs.sqlite")),
        connect_args={"timeout": 30},
        # Every change is one statement, so none needs a transaction around it.
        isolation_level="AUTOCOMMIT",
        hide_parameters=True,
        pool_size=8,
        max_overflow=-1,
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: ConnectionPoolEntry) -> None:
        for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
            connection.execute(f"PRAGMA {pragma}")

    return engine

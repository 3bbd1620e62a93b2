"""The tables, and the connection to them."""

import sqlite3
from pathlib import Path
from typing import Any

import orjson
import sqlalchemy as sa
from sqlalchemy.pool import ConnectionPoolEntry

from bayesd.store.integrity import Damage
from bayesd.store.settings import Settings
from bayesd.store.slots import Slots
from bayesd.store.wal import WalConnection

LOCAL_OWNER = "local"
"""Whose the jobs are in a service that has no keys."""

OUTAGES = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError, OSError)
"""What is raised while the database or the files cannot be reached, or are full."""

DAMAGED_TABLES = "The service's database is damaged. Restore it from a backup."

metadata = sa.MetaData()


class Words(sa.TypeDecorator[str]):
    """Text that a client can look rows up by. PostgreSQL would raise on a NUL in it."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, _: sa.Dialect) -> str | None:
        return value and value.replace("\0", "\x01")


def _number() -> sa.Column[int]:
    return sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True)


# A row is a fit; or a costly result or a share of one, which has a `parent` and a `request`.
jobs = sa.Table(
    "jobs",
    metadata,
    _number(),
    sa.Column("id", Words, nullable=False, unique=True),
    sa.Column("owner", sa.Text, nullable=False),
    sa.Column("parent", sa.Text, sa.ForeignKey("jobs.id", ondelete="CASCADE"), index=True),
    sa.Column("route", sa.String(64), nullable=False),
    sa.Column("request", sa.Text),
    sa.Column("name", Words, index=True),
    sa.Column("idempotency_key", Words),
    sa.Column("fingerprint", sa.String(64)),
    sa.Column("submission", sa.JSON(none_as_null=True)),
    sa.Column("status", sa.String(16), nullable=False),
    sa.Column("queue", sa.String(16), nullable=False),
    sa.Column("worker", sa.Text),
    sa.Column("attempt", sa.Integer, nullable=False, server_default="0"),
    sa.Column("crashes", sa.Integer, nullable=False, server_default="0"),
    sa.Column("interruptions", sa.Integer, nullable=False, server_default="0"),
    # See `bayesd.store.losses`. The second has the numbers of all the jobs of its latest loss.
    sa.Column("losses", sa.Integer, nullable=False, server_default="0"),
    sa.Column("lost_with", sa.JSON(none_as_null=True)),
    # When to look at the row again: the end of its lease, or the time to repeat its message.
    # A queued row with none is held, and no worker may claim it.
    sa.Column("due_at", sa.Double),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("started_at", sa.Double),
    sa.Column("finished_at", sa.Double, index=True),
    sa.Column("progress", sa.JSON(none_as_null=True)),
    sa.Column("error", sa.JSON(none_as_null=True)),
    sa.Column("outcome", sa.JSON(none_as_null=True)),
    sa.Column("converged", sa.Boolean),
    sa.Column("file", sa.Text),
    # Until the job has ended, what it is expected to take.
    sa.Column("file_bytes", sa.BigInteger),
    # A small result's reply; or a fit's default summary, and the key of the request for that.
    sa.Column("summary_key", sa.String(64)),
    sa.Column("reply", sa.LargeBinary),
    # A small task, until the job has ended.
    sa.Column("task", sa.LargeBinary),
    # See `bayesd.store.integrity`. The task's holds whether it is in the row or in a file.
    sa.Column("file_checksum", sa.BigInteger),
    sa.Column("reply_checksum", sa.BigInteger),
    sa.Column("task_checksum", sa.BigInteger),
    # See `bayesd.store.callbacks`. Once it is delivered or given up, it is due at no time.
    sa.Column("callback_url", sa.Text),
    sa.Column("callback", sa.JSON(none_as_null=True)),
    sa.Column("callback_due_at", sa.Double, index=True),
    # Of the message that led to the last attempt. It tells which job a process ran when it died.
    sa.Column("ticket", sa.Text),
    sa.UniqueConstraint("idempotency_key", "owner", name="uq_jobs_idempotency_key"),
    sa.Index("ix_jobs_turns", "status", "queue", "owner", "parent", "number", "due_at"),
    # Not with the owner first, or SQLite would prefer it for every look-up of an owner's rows.
    sa.Index("ix_jobs_use", "queue", "owner", "started_at", "file_bytes"),
    # A number is never used again, so that it tells apart two rows that had one id.
    sqlite_autoincrement=True,
)

workers = sa.Table(
    "workers",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("queue", sa.String(16), nullable=False),
    sa.Column("seen_at", sa.Double, nullable=False),
    sa.Column("started_at", sa.Double),
    sa.Column("processes", sa.Integer),
)

datasets = sa.Table(
    "datasets",
    metadata,
    _number(),
    sa.Column("id", Words, nullable=False, unique=True),
    sa.Column("owner", sa.Text, nullable=False),
    sa.Column("folder", sa.Text, nullable=False, unique=True),
    sa.Column("contents", sa.JSON, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("checksum", sa.BigInteger),
    sa.Column("file_bytes", sa.BigInteger),
)

# A revoked key keeps its row, so that revoking the last one does not open the service to all.
keys = sa.Table(
    "keys",
    metadata,
    sa.Column("digest", sa.String(64), primary_key=True),
    sa.Column("owner", sa.Text, nullable=False),
    sa.Column("read_only", sa.Boolean, nullable=False),
    sa.Column("revoked", sa.Boolean, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
)

signing_secrets = sa.Table(
    "signing_secrets",
    metadata,
    sa.Column("owner", sa.Text, primary_key=True),
    sa.Column("secret", sa.Text, nullable=False),
)


def is_damage(error: BaseException) -> bool:
    """Whether a statement failed because the database's own bytes have changed."""
    cause = getattr(error, "orig", error)
    code = getattr(cause, "sqlite_errorcode", 0) & 0xFF  # Without the extended part.
    return (
        isinstance(cause, Damage)
        or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
        or getattr(cause, "sqlstate", None) in ("XX001", "XX002")  # PostgreSQL: data, index.
    )


def _from_json(text: str | bytes) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise Damage from error


_OPTIONS: dict[str, Any] = {
    # Every change is one statement, so none needs a transaction around it.
    "isolation_level": "AUTOCOMMIT",
    "pool_reset_on_return": None,
    "skip_autocommit_rollback": True,
    "hide_parameters": True,
    "json_serializer": lambda value: orjson.dumps(
        value, option=orjson.OPT_SERIALIZE_NUMPY
    ).decode(),
    "json_deserializer": _from_json,
}
_POSTGRESQL = {
    # So that a server which has vanished is given up on in seconds, and not in hours.
    "connect_timeout": 5,
    "tcp_user_timeout": 10_000,
    "keepalives_idle": 5,
    # Behind PgBouncer a session passes from client to client, so nothing is prepared or set in it.
    "prepare_threshold": None,
}
POOL_SIZE = 10


def connect(settings: Settings, *, durable: bool = True, slots: Slots | None = None) -> sa.Engine:
    """Unless `durable`, a change to SQLite does not wait for the disk, and a power cut may undo it.

    With `slots`, there is one connection to PostgreSQL at most, and only while one of them is held.
    """
    if settings.database_url:
        return _postgresql(settings.database_url, slots)
    return _sqlite(settings.data_dir / "jobs.sqlite", durable)


def _postgresql(url: str, slots: Slots | None) -> sa.Engine:
    engine = sa.create_engine(
        sa.make_url(url).set(drivername="postgresql+psycopg"),
        connect_args=_POSTGRESQL,
        pool_pre_ping=True,
        pool_size=1 if slots else POOL_SIZE,
        max_overflow=0,
        **_OPTIONS,
    )
    if slots:
        slots.govern(engine)
    return engine


def _sqlite(path: Path, durable: bool) -> sa.Engine:
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(path)),
        connect_args={"timeout": 30, "factory": WalConnection},
        pool_size=POOL_SIZE,
        max_overflow=-1,
        **_OPTIONS,
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: WalConnection, _: ConnectionPoolEntry) -> None:
        connection.execute("PRAGMA journal_mode=WAL")
        connection.execute("PRAGMA foreign_keys=ON")
        connection.execute(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")

    @sa.event.listens_for(engine, "checkin")
    def checkpoint(connection: WalConnection | None, _: ConnectionPoolEntry) -> None:
        if connection:
            connection.checkpoint_if_due()

    return engine

"""Brings the data folder and the database up to this release."""

import fcntl
from pathlib import Path

import sqlalchemy as sa

from bayesd.schemas.errors import ConflictError, DamagedError
from bayesd.store.database import DAMAGED_TABLES, connect, is_damage, metadata
from bayesd.store.settings import Settings

SEAL_FILE = "backup.crc32"
"""In a backup, the checksum of its tables. It goes if the backup is put to use as a data folder."""

_HERE = Path(__file__).parent
# Alembic's own table. Alembic is slow to import, so it is loaded only when it has work to do.
_VERSION = sa.Table(
    "alembic_version", sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True)
)
# Any number will do, so long as every process takes the same lock.
_POSTGRESQL_LOCK = 0xBA7E5D


def upgrade(settings: Settings) -> None:
    settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    (settings.data_dir / SEAL_FILE).unlink(missing_ok=True)
    known = sorted(path.name[:4] for path in _HERE.glob("versions/[0-9]*.py"))
    engine = connect(settings)
    try:
        # The API and the workers may start together.
        with (settings.data_dir / "upgrade.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            with engine.connect() as connection:
                _begin_alone(connection)
                current = _revision(connection)
                if current is None:
                    _create(connection, known[-1])
                elif current not in known:
                    raise ConflictError("The data were stored by a newer release of bayesd.")
                elif current != known[-1]:
                    migrate(connection)
                connection.commit()
    except sa.exc.DatabaseError as error:
        if is_damage(error):
            raise DamagedError(DAMAGED_TABLES) from None
        raise
    finally:
        engine.dispose()


def _begin_alone(connection: sa.Connection) -> None:
    """One transaction, so that a process killed in it leaves no half-made table."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    else:
        connection.exec_driver_sql("BEGIN")
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_POSTGRESQL_LOCK})")


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(_VERSION.name):
        return None
    return connection.execute(_VERSION.select()).scalar()


def _create(connection: sa.Connection, revision: str) -> None:
    metadata.create_all(connection)
    _VERSION.create(connection)
    connection.execute(_VERSION.insert().values(version_num=revision))


def migrate(connection: sa.Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_HERE).replace("%", "%%"))
    command.upgrade(config, "head")

"""Brings the data folder and the database up to this release."""

import fcntl
from pathlib import Path

import sqlalchemy as sa

from schemas.errors import ConflictError
from store.database import connect
from store.settings import Settings

_HERE = Path(__file__).parent
# Any number will do, so long as every process takes the same lock.
_POSTGRESQL_LOCK = 0xBA7E5D


def upgrade(settings: Settings) -> None:
    settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    known = sorted(path.name[:4] for path in _HERE.glob("versions/[0-9]*.py"))
    engine = connect(settings)
    try:
        # The API and the workers may start together.
        with (settings.data_dir / "upgrade.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            with engine.connect() as connection:
                current = _revision(connection)
                if current and current not in known:
                    raise ConflictError("The data were stored by a newer release of bayesd.")
                if current != known[-1]:
                    _migrate(connection)
    finally:
        engine.dispose()


def _revision(connection: sa.Connection) -> str | None:
    """Read without Alembic, which most starts then need not import."""
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def _migrate(connection: sa.Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_HERE).replace("%", "%%"))
    # One transaction, so that a process killed here leaves no half-made table.
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    else:
        connection.exec_driver_sql("BEGIN")
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_POSTGRESQL_LOCK})")
    command.upgrade(config, "head")
    connection.commit()

"""Brings a data folder up to this release."""

import fcntl
from pathlib import Path

from alembic import command
from alembic.config import Config

from store.database import connect


def upgrade(data_dir: Path) -> None:
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    engine = connect(data_dir)
    # The API and the workers may start together.
    with (data_dir / "upgrade.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with engine.connect() as connection:
            # One transaction, so that a process killed here leaves no half-made table.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
            connection.commit()
    engine.dispose()

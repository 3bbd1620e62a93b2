"""No checkpoint overlaps a write, which older versions of SQLite do not always survive."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from bayesd.store import sqlite_broker
from bayesd.store.backend import Backend
from bayesd.store.migrations import upgrade
from bayesd.store.queue import TASK
from bayesd.store.settings import Settings
from bayesd.store.wal import LOG_BYTES

LARGE = 2**16


@pytest.fixture
def backend(tmp_path):
    upgrade(settings := Settings(data_dir=tmp_path))
    yield (backend := Backend(settings))
    backend.engine.dispose()


def can_write(path):
    with closing(sqlite3.connect(path, timeout=0)) as other:
        try:
            other.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError:
            return False
    return True


@pytest.mark.parametrize("name", ["jobs", "broker"])
def test_writers_are_locked_out_of_every_checkpoint_and_the_log_stays_short(backend, name):
    path = backend.settings.data_dir / f"{name}.sqlite"

    def write(number):
        if name == "jobs":
            backend.jobs.add(id=str(number), route="fit", queue="long", task=bytes(LARGE))
        else:
            backend.broker.send_task(TASK, ("x" * LARGE,), queue="long")

    write(0)
    with backend.engine.connect() as pooled:
        opened = {"jobs": pooled.connection.dbapi_connection}
    connection = opened.get(name) or sqlite_broker._connections[str(path)]
    assert connection.execute("PRAGMA wal_autocheckpoint").fetchone() == (0,)
    writable = []
    connection.set_trace_callback(
        lambda statement: "checkpoint" in statement and writable.append(can_write(path))
    )
    for number in range(1, 3 * LOG_BYTES // LARGE):
        write(number)
        assert path.with_suffix(".sqlite-wal").stat().st_size < LOG_BYTES + 3 * LARGE
    assert 2 <= len(writable) <= 6
    assert not any(writable)


def test_many_writers_and_readers_lose_nothing(backend):
    def work(writer):
        for number in range(100):
            job = f"{writer}{number}"
            backend.leases.add(id=job, route="fit", queue="long", task=bytes(LARGE))
            assert backend.jobs.get(job)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, "abcd"))
    assert backend.jobs.count_queued() == 400
    assert (backend.settings.data_dir / "jobs.sqlite").stat().st_size > 200 * LARGE
    with backend.engine.connect() as connection:
        assert connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"

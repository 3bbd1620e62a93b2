"""PostgreSQL's connections stay few, and carry no state that a pooler would mix up."""

import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
import sqlalchemy as sa

from bayesd.schemas.jobs import Progress
from bayesd.store.backend import Backend
from bayesd.store.database import POOL_SIZE, connect
from bayesd.store.jobs import QUEUES
from bayesd.store.migrations import upgrade
from bayesd.store.settings import Settings
from bayesd.store.slots import Slots
from tests.support.servers import eventually, free_port
from tests.support.storage import PgBouncer

OTHERS = (
    "SELECT count(*) FROM pg_stat_activity "
    "WHERE datname = current_database() AND pid <> pg_backend_pid()"
)


def live_through(backend, job):
    backend.jobs.add(id=job, route="fit", queue="long")
    row = backend.leases.claim(job, "long", "w")  # It may be one that another has added.
    assert backend.leases.renew(row, Progress(stage="sampling", fraction=0))
    assert backend.jobs.succeed(row, row.id, 1, {"job": job}).outcome == {"job": job}


def test_behind_pgbouncer_every_job_ends_and_every_ending_is_durable(postgresql, tmp_path):
    with PgBouncer(postgresql) as pooler, ThreadPoolExecutor(4) as pool:
        shared = pooler.settings()
        machines = [Settings(data_dir=tmp_path / name, **shared) for name in "abcd"]
        list(pool.map(upgrade, machines))

        def work(settings):
            backend = Backend(settings)
            for number in range(12):  # psycopg would prepare a statement at its sixth use.
                live_through(backend, f"{settings.data_dir.name}{number}")
                with backend.engine.connect() as connection:
                    assert connection.scalar(sa.text("SHOW synchronous_commit")) == "on"
            backend.engine.dispose()

        list(pool.map(work, machines))


def test_any_number_of_processes_work_within_their_slots(postgresql, tmp_path):
    """Each has locks and an engine of its own, as a process would."""
    upgrade(settings := Settings(data_dir=tmp_path, **postgresql.settings()))
    backends = [Backend(settings, Slots(tmp_path / "slots", 4)) for _ in range(12)]
    opened, counts = set(), []
    for backend in backends:
        sa.event.listen(backend.engine, "connect", lambda connection, _: opened.add(connection))
        sa.event.listen(
            backend.engine,
            "checkout",
            lambda *_: counts.append(sum(not each.closed for each in list(opened))),
        )
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(live_through, backends, "abcdefghijkl"))
    assert 2 < max(counts) <= 4
    with psycopg.connect(settings.database_url, autocommit=True) as watcher:
        eventually(lambda: watcher.execute(OTHERS).fetchone() == (2,), 10)
        watcher.execute(OTHERS.replace("count(*)", "pg_terminate_backend(pid, 5000)"))
    for backend in backends:
        assert backend.jobs.get("a").finished
        backend.engine.dispose()


def test_a_slot_is_passed_on_after_a_failure_of_any_kind(postgresql, tmp_path):
    down = {"database_url": f"postgresql://bayesd@127.0.0.1:{free_port()}/none"}
    up = postgresql.settings()
    trials = [
        (down, "SELECT 1"),
        (up, "SELECT pg_terminate_backend(pg_backend_pid())"),
        (up, "SELECT 1 / 0"),
        (down, "SELECT 1"),
    ]
    engines = [connect(Settings(**shared), slots=Slots(tmp_path, 1)) for shared, _ in trials]
    started = time.monotonic()
    for engine, (_, statement) in zip(engines, trials, strict=True):
        with pytest.raises(sa.exc.DBAPIError), engine.connect() as connection:
            connection.exec_driver_sql(statement)
    assert time.monotonic() - started < 20


def test_three_workers_and_two_apis_fit_in_what_postgresql_allows_by_default(postgresql):
    with psycopg.connect(postgresql.settings()["database_url"]) as connection:
        most, reserved = (
            int(connection.execute(f"SHOW {name}").fetchone()[0])
            for name in ("max_connections", "superuser_reserved_connections")
        )
    # The parent of each queue's processes has one at times, and so has each supervisor.
    worker, api = Settings().worker_connections + len(QUEUES) + 1, POOL_SIZE + 1
    assert 3 * worker + 2 * api <= most - reserved

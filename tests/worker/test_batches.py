"""A batch spreads over the workers, and survives all that a job does without losing its shares."""

import time
from contextlib import ExitStack, contextmanager, suppress

import psutil
import pytest

from bayesd.store import backup
from bayesd.store.backend import Backend
from bayesd.store.migrations import upgrade
from bayesd.store.settings import Settings
from tests.e2e.workload import batch
from tests.support.servers import (
    REGRESSION,
    eventually,
    family_of,
    living,
    pool_of,
    serving,
    worker_of,
)
from tests.support.storage import Redis

SETTINGS = {"workers": 1, "lease_seconds": 2, "preload": False}
SMALL, LARGE = batch(10), batch(300)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("batches"), **SETTINGS) as client:
        yield client


@pytest.fixture(scope="module")
def undisturbed(service):
    return summary(service, start(service))


def start(api, request=SMALL):
    return api.post("/fit", json=request).raise_for_status().json()["id"]


def summary(api, job):
    reply = api.get(f"/jobs/{job}/summary?wait=120")
    assert reply.status_code == 200, reply.text
    return reply.content


def shares(api, job, status):
    return [row for row in api.backend.jobs.shares_of(job) if row.status == status]


def under_way(api, job):
    """The shares that are done, once there are some, and others are running."""
    return eventually(lambda: shares(api, job, "running") and shares(api, job, "succeeded"))


def each(action, processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            action(process)


@contextmanager
def watching(api):
    """Gives a function that tells which files each share has ever had, by a trigger of SQLite's."""
    with api.backend.engine.connect() as connection:
        run = connection.exec_driver_sql
        run("CREATE TABLE IF NOT EXISTS gone (id, file)")
        run(
            "CREATE TRIGGER IF NOT EXISTS keep BEFORE DELETE ON jobs WHEN old.file IS NOT NULL "
            "BEGIN INSERT INTO gone VALUES (old.id, old.file); END"
        )
        yield lambda row: run("SELECT file FROM gone WHERE id = ?", (row.id,)).scalars().all()


def assert_tidy(api, job):
    jobs, files = api.backend.jobs, api.backend.files
    eventually(lambda: not jobs.shares_of(job) and files.names(job) == [jobs.get(job).file], 10)


def test_progress_rises_and_shares_run_in_several_processes(service, undisturbed):
    job, fractions, helpers = start(service), [], set()
    while not (row := service.backend.jobs.get(job)).finished:
        if row.progress and row.progress["stage"] == "fitting parts":
            fractions.append(row.progress["fraction"])
        helpers |= {share.worker for share in shares(service, job, "running")} - {row.worker}
        time.sleep(0.02)
    assert helpers
    assert fractions == sorted(fractions)
    assert fractions[-1] > 0
    assert summary(service, job) == undisturbed
    assert_tidy(service, job)
    metrics = service.get("/metrics").text
    assert 'route="share"' not in metrics
    assert 'bayesd_job_duration_seconds_count{queue="quick"}' not in metrics


@pytest.mark.parametrize("victim", ["job", "share"])
def test_it_resumes_after_a_process_is_killed(service, undisturbed, victim):
    with watching(service) as files_of:
        done = under_way(service, job := start(service))
        rows = {
            "job": lambda: [service.backend.jobs.get(job)],
            "share": lambda: shares(service, job, "running"),
        }
        each(psutil.Process.kill, pool_of(worker_of(eventually(rows[victim])[0])))
        assert summary(service, job) == undisturbed
        assert_tidy(service, job)
        assert [files_of(row) for row in done] == [[row.file] for row in done]
    row = service.backend.jobs.get(job)  # So short a lease may end before the death is noticed.
    assert row.crashes + row.interruptions == (victim == "job")


def test_it_resumes_after_the_whole_service_is_killed(tmp_path, undisturbed):
    with serving(tmp_path, **SETTINGS) as api:
        family = family_of(api.process)
        done = under_way(api, job := start(api))
        each(psutil.Process.suspend, family)  # So that no parent sees its child die.
        each(psutil.Process.kill, family)
        eventually(lambda: not living(family))
    assert not api.backend.jobs.get(job).finished
    with watching(api) as files_of, serving(tmp_path, **SETTINGS) as api:
        assert summary(api, job) == undisturbed
        assert_tidy(api, job)
        assert [files_of(row) for row in done] == [[row.file] for row in done]


@pytest.mark.parametrize(("method", "path"), [("POST", "/cancel"), ("DELETE", "")])
def test_stopping_it_stops_its_shares_and_leaves_nothing(service, method, path):
    under_way(service, job := start(service, LARGE))
    assert service.request(method, f"/jobs/{job}{path}").is_success

    def is_idle():
        family = living(family_of(service.process))
        before = sum(process.cpu_times().user for process in family)
        time.sleep(0.6)
        return sum(process.cpu_times().user for process in living(family)) - before < 0.1

    eventually(is_idle, 10)
    assert not service.backend.jobs.shares_of(job)
    assert not (service.data_dir / "jobs" / job).exists()


def test_more_batches_than_processes_all_end(service, undisturbed):
    jobs = [start(service) for _ in range(3)]
    assert {summary(service, job) for job in jobs} == {undisturbed}


def test_a_backup_taken_meanwhile_is_restored_to_many_machines(
    service, undisturbed, postgresql, s3, tmp_path
):
    """Its task is a file. There it has more workers."""
    padded = SMALL | {"data": SMALL["data"] | {"note": [f"{row:0>500}" for row in range(200)]}}
    under_way(service, job := start(service, padded))
    pool = pool_of(worker_of(service.backend.jobs.get(job)))
    each(psutil.Process.suspend, pool)
    try:
        assert "task" in service.backend.files.names(job)
        backup.back_up(service.backend, tmp_path / "backup")
    finally:
        each(psutil.Process.resume, pool)
    service.delete_jobs([job])
    with ExitStack() as stack:
        shared = stack.enter_context(Redis()).settings() | postgresql.settings() | s3.settings()
        upgrade(settings := Settings(data_dir=tmp_path / "data", **shared))
        backup.restore_from(tmp_path / "backup", Backend(settings))
        many = stack.enter_context(serving(settings.data_dir, **SETTINGS | shared | {"workers": 3}))
        assert summary(many, job) == undisturbed
        assert_tidy(many, job)


def test_another_owners_quick_fit_passes_large_batches(service):
    """It adds keys, and so comes last."""
    jobs = [start(service, LARGE) for _ in range(2)]
    for job in jobs:
        under_way(service, job)
    key = service.backend.keys.add("ann", read_only=False)
    eventually(lambda: not service.answers("/jobs"))
    service.headers["Authorization"] = f"Bearer {key}"
    service.fit(REGRESSION, {name: SMALL["data"][name] for name in "xy"})
    assert [service.backend.jobs.get(job).status for job in jobs] == ["running", "running"]

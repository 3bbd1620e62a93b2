"""Whatever is killed, every accepted job finishes and every result is whole."""

import signal
import time
from contextlib import suppress

import psutil
import pytest

from bayesd.store.backend import TASK_FILE
from bayesd.store.queue import publish
from tests.support.fitting import prepared
from tests.support.servers import (
    BAYESD,
    assert_problem,
    eventually,
    family_of,
    living,
    pool_of,
    running,
    serving,
    variables,
    worker_of,
)

# Enough for the long queue, and to be caught while running.
STEPS = 35_000
SETTINGS = {"workers": 1, "lease_seconds": 3, "preload": False, "job_memory_bytes": 2**30}


def draws(api, job):
    return api.get(f"/jobs/{job}/draws?wait=120").raise_for_status().json()["draws"]


def signal_all(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def add_as_quick(api, job, **sampling):
    """A job whose cost the API has misjudged."""
    task, _ = prepared(["x ~ Normal(0, 1)"], sampling={"seed": 1, **sampling})
    backend = api.backend
    backend.files.write(job, TASK_FILE, task.to_bytes())
    size = {"rows": 0, "parameters": 1, "draws": 4000}
    submission = {"seed": 1, "statements": [], "dropped_rows": [], "size": size}
    row = backend.jobs.add(id=job, route="fit", queue="quick", submission=submission)
    publish(backend.broker, [row])


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("recovery"), **SETTINGS) as client:
        yield client


@pytest.fixture(scope="module")
def undisturbed(service):
    return draws(service, service.start_walk(STEPS))


def test_a_job_that_proves_long_moves_to_the_long_queue(service):
    add_as_quick(service, "slow", method="metropolis", tune=10**7)
    assert service.until_running("slow", attempt=2).queue == "long"
    add_as_quick(service, "compiled", method="nuts")
    eventually(lambda: service.backend.jobs.get("compiled").queue == "long")
    for job in ("compiled", "slow"):
        row = service.backend.jobs.get(job)
        assert (row.finished, row.crashes, row.interruptions) == (False, 0, 0)
        service.delete(f"/jobs/{job}")


def test_a_job_is_run_again_after_one_crash_and_fails_after_two(service):
    job = service.start_walk()
    for attempt in (1, 2):
        signal_all(pool_of(worker_of(service.until_running(job, attempt))), signal.SIGKILL)
    assert service.job(job, wait=60)["status"] == "failed"
    assert_problem(service.get(f"/jobs/{job}/summary"), 409, "2 times", "memory")


def test_the_death_of_idle_processes_stops_no_queue(service):
    row = service.backend.jobs.get(service.job(service.start_walk(100), wait=60)["id"])
    signal_all(pool_of(worker_of(row)), signal.SIGKILL)
    assert service.job(service.start_walk(100), wait=30)["status"] == "succeeded"


def test_a_job_that_runs_out_of_memory_fails_alone_and_says_why(service):
    job = service.submit(["x ~ Normal(0, 1, shape=1000)"], draws=60_000).json()["id"]
    assert "memory" in service.job(job, wait=120)["error"]["detail"]
    assert service.job(service.start_walk(100), wait=60)["status"] == "succeeded"


def test_a_killed_worker_and_a_killed_api_come_back_and_lose_nothing(service, undisturbed):
    job = service.start_walk(STEPS)
    worker = worker_of(service.until_running(job))
    pool = worker.children()
    signal_all([worker, service.http_process()], signal.SIGKILL)
    eventually(lambda: service.answers("/health"))
    assert draws(service, job) == undisturbed
    assert not living(pool)
    row = service.backend.jobs.get(job)
    assert (row.crashes, row.interruptions) == (0, 1)


def test_a_new_worker_takes_a_job_that_waits_and_sigterm_hands_them_back(service):
    busy = service.fill_long_queue()
    second = service.start_walk()
    time.sleep(0.2)
    # No reminder is needed: a worker that starts looks for a job.
    with service.backend.engine.connect() as connection:
        connection.exec_driver_sql("UPDATE jobs SET due_at = 1e12 WHERE id = ?", (second,))
    command = [BAYESD, "worker", "--data-dir", str(service.data_dir), "--workers", "1"]
    with running(command, variables(SETTINGS)) as other:
        assert worker_of(service.until_running(second)).ppid() == other.pid
        signal_all(family := family_of(other), signal.SIGTERM)
        assert other.wait(30) == 0
    eventually(lambda: not living(family))
    row = service.backend.jobs.get(second)
    assert (row.status, row.crashes, row.interruptions) == ("queued", 0, 0)
    for job in (second, *busy):
        service.delete(f"/jobs/{job}")


def test_after_everything_is_killed_a_restart_finishes_every_job(
    service, undisturbed, tmp_path, monkeypatch
):
    done = service.start_walk(100)
    before = draws(service, done)
    jobs = [service.start_walk(STEPS), service.start_walk(STEPS)]
    service.until_running(jobs[0])
    quick = [service.start_walk(100) for _ in range(6)]
    signal_all(family := family_of(service.process), signal.SIGKILL)
    eventually(lambda: not living(family))
    for broker_file in service.data_dir.glob("broker.sqlite*"):
        broker_file.unlink()

    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with serving(service.data_dir, port=service.base_url.port, **SETTINGS) as again:
        assert [draws(again, job) for job in jobs] == [undisturbed] * 2
        assert [draws(again, job) for job in (done, *quick)] == [before] * 7
        assert not list(again.data_dir.glob("jobs/*/*.part"))

        # The supervisor alone takes the rest with it.
        family = family_of(again.process)
        again.process.kill()
        eventually(lambda: not living(family))
    assert not list(tmp_path.iterdir()), "temporary files were left behind"

"""PostgreSQL, Redis and a bucket, with processes that share no folder."""

from contextlib import ExitStack

import psutil

from tests.e2e import faults
from tests.e2e.workload import PLUMBING
from tests.support.servers import BAYESD, Client, bayesd, eventually, free_port, running, variables
from tests.support.storage import PgBouncer, Redis

MODEL = {"statements": ["y ~ Normal(b * x, 1)", "b ~ Normal(0, 1)"]}
TABLE = "x,y\n" + "".join(f"{row % 7},{row % 5}\n" for row in range(5000))


def test_a_backup_of_one_machine_is_restored_to_many_and_served(api, postgresql, s3, tmp_path):
    dataset = api.post("/datasets", content=TABLE).json()["id"]
    request = {"model": MODEL, "dataset": dataset, "name": "restored", "sampling": {"seed": 1}}
    job = api.post("/fit?wait=60", json=request).json()
    draws = api.get(job["links"]["draws"]).json()
    assert bayesd("backup", tmp_path / "backup", data_dir=api.data_dir).returncode == 0

    with Redis() as redis:
        shared = redis.settings() | postgresql.settings() | s3.settings() | {"preload": False}
        run = bayesd("restore", tmp_path / "backup", data_dir=tmp_path / "a", **shared)
        assert run.returncode == 0, run.stderr
        environment = variables(shared | {"port": (port := free_port())})
        with (
            running([BAYESD, "api", "--data-dir", tmp_path / "b"], environment),
            running([BAYESD, "worker", "--data-dir", tmp_path / "c"], environment),
            Client(port, tmp_path / "b", shared) as many,
        ):
            eventually(lambda: many.answers("/ready"))
            assert many.job("@restored") == job
            assert many.get(job["links"]["draws"]).json() == draws

            again = many.post("/fit?wait=120", json=request).json()
            assert many.get(again["links"]["draws"]).json() == draws
            assert many.job("@restored")["id"] == again["id"]
            # On a worker, which has to fetch both the fit and the table.
            asked = {"dataset": dataset}
            reply = many.post(f"{again['links']['predict']}?wait=120", json=asked)
            assert len(reply.json()["predictions"]["y"]) == 5000
            assert len(many.backend.files.names(again["id"])) == 2
            assert 'outcome="succeeded",route="predict"' in many.get("/metrics").text
            many.delete(f"/jobs/{again['id']}")
            assert many.backend.files.names(again["id"]) == []


def test_behind_pgbouncer_a_job_that_takes_its_container_down_fails_alone(postgresql, tmp_path):
    with Redis() as redis, PgBouncer(postgresql) as pooler, ExitStack() as stack:
        shared = redis.settings() | pooler.settings()
        shared |= {"workers": 2, "worker_connections": 3, "lease_seconds": 2, "preload": False}
        api, container = (
            faults.Host(command, shared | {"data_dir": tmp_path / "data"}, tmp_path / "log")
            for command in ("api", "worker")
        )
        for host in (api, container):
            host.start()
            stack.callback(host.kill)
        client = stack.enter_context(Client(api.port, tmp_path / "data", shared))
        eventually(lambda: client.answers("/ready"))
        bystander, culprit = client.start_walk(35_000), client.start_walk()
        client.until_running(bystander)
        for attempt in (1, 2):
            client.until_running(culprit, attempt)
            container.each(psutil.Process.suspend)  # So that no parent sees its child die.
            container.kill()
            if attempt == 1:
                container.start()
        assert "went down 2 times" in client.job(culprit, wait=60)["error"]["detail"]
        assert client.job(bystander, wait=60)["status"] == "succeeded"
        assert [client.backend.jobs.get(job).attempt for job in (culprit, bystander)] == [2, 2]


def test_no_job_is_lost_or_doubled_whatever_fails():
    tested_apart = ("stop a worker", "crash a worker")  # In tests/worker.
    report = faults.run(
        seed=1,
        jobs=24,
        rounds=1,
        hosts=1,
        lease_seconds=2,
        leave_out=tested_apart,
        workload=PLUMBING,
        preload=False,
    )
    assert report.violations == []
    assert report.accepted == 24

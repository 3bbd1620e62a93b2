"""Real servers on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import httpx
import psutil

from bayesd.store.backend import Backend
from bayesd.store.settings import Settings
from bayesd.store.workers import SPARE, pool_size
from tests.support.fitting import plain

BAYESD = str(Path(sys.executable).with_name("bayesd"))
# The small fit that the trials of a whole service send.
REGRESSION = [
    "y ~ Normal(a + b * x, sigma)",
    "a ~ Normal(0, 10)",
    "b ~ Normal(0, 10)",
    "sigma ~ HalfNormal(5)",
]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(condition, seconds=60):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.05)
    return value


class Client(httpx.Client):
    def __init__(self, port, data_dir, settings=None):
        self.data_dir, self.settings = data_dir, settings or {}
        super().__init__(base_url=f"http://127.0.0.1:{port}", timeout=330, trust_env=False)

    @cached_property
    def backend(self):
        """The service's stored state."""
        return Backend(Settings(data_dir=self.data_dir, **self.settings))

    def answers(self, path):
        try:
            return self.get(path).status_code == 200
        except httpx.TransportError:
            return False

    def http_process(self):
        """The process that answers requests."""
        self.get("/health")
        (process,) = (
            process
            for process in family_of(self.process)
            if any(
                link.laddr.port == self.base_url.port and link.raddr
                for link in process.net_connections()
            )
        )
        return process

    def submit(self, model, data=None, *, wait=0, fields=None, **sampling):
        source = model if isinstance(model, dict) else {"statements": model}
        body = {"model": source, "data": plain(data or {}), "sampling": {"seed": 1, **sampling}}
        return self.post("/fit", json=body | (fields or {}), params={"wait": wait})

    def fit(self, model, data=None, **options):
        """The address of a job that has succeeded."""
        reply = self.submit(model, data, wait=300, **options)
        assert reply.json()["status"] == "succeeded", reply.text
        return reply.json()["links"]["self"]

    def start_walk(self, steps=10**7, **options):
        """The id of a job that needs no compile and little memory; by default it takes minutes."""
        reply = self.submit(["x ~ Normal(0, 1)"], method="metropolis", tune=steps, **options)
        assert reply.is_success, reply.text
        return reply.json()["id"]

    def fill_long_queue(self):
        """The ids of as many endless jobs as one owner can run, once they all do."""
        share = pool_size(self.backend.settings, "long") - SPARE["long"]
        return [self.until_running(self.start_walk()).id for _ in range(share)]

    def delete_jobs(self, jobs):
        for job in jobs:
            self.delete(f"/jobs/{job}")

    def job(self, job, wait=0):
        return self.get(f"/jobs/{job}", params={"wait": wait}).raise_for_status().json()

    def until_running(self, job, attempt=1):
        """The job's row, once that attempt or a later one has begun."""

        def begun():
            row = self.backend.jobs.get(job)
            return row.status == "running" and row.attempt >= attempt and row

        return eventually(begun)


def worker_of(row):
    """The process that holds the pool in which a job runs."""
    return psutil.Process(int(row.worker.split("@")[0].split("-")[1]))


def pool_of(worker):
    """Its children, but for the one that clears up after a spawned pool."""
    return [p for p in worker.children() if "semaphore_tracker" not in " ".join(p.cmdline())]


def family_of(process):
    root = psutil.Process(process.pid)
    return [root, *root.children(recursive=True)]


def living(processes):
    def lives(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if lives(process)]


def assert_problem(reply, status, *words):
    assert reply.status_code == status, reply.text
    assert reply.headers["content-type"] == "application/problem+json"
    problem = reply.json()
    assert problem["status"] == status
    assert problem["errors"][0].keys() == {"loc", "message"}
    for word in words:
        assert word in problem["detail"]


def variables(settings):
    return {f"BAYESD_{name.upper()}": str(value) for name, value in settings.items()}


def only_with(environment):
    inherited = {name: v for name, v in os.environ.items() if not name.startswith("BAYESD_")}
    if method := os.environ.get("BAYESD_START_METHOD"):  # As `make test-spawn` sets.
        inherited["BAYESD_START_METHOD"] = method
    return inherited | (environment or {})


def bayesd(*arguments, **settings):
    command, environment = [BAYESD, *map(str, arguments)], only_with(variables(settings))
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


@contextmanager
def running(command, environment=None, **options):
    """In a session of its own, as a service is, so that its long jobs do not yield to the tests."""
    environment = only_with(environment)
    process = subprocess.Popen(command, env=environment, start_new_session=True, **options)
    try:
        yield process
    finally:
        process.send_signal(signal.SIGTERM)
        process.wait(30)


@contextmanager
def serving(data_dir, *, port=None, cwd=None, log=None, **settings):
    """A client of `bayesd serve`, once it is ready. Its `process` is the supervisor."""
    port = port or free_port()
    command = [BAYESD, "serve", "--port", str(port), "--data-dir", str(data_dir)]
    with (
        running(command, variables(settings), cwd=cwd, stderr=log) as process,
        Client(port, data_dir, settings) as client,
    ):
        client.process = process
        eventually(lambda: client.answers("/ready") or process.poll() is not None, 180)
        assert process.poll() is None, "the service did not start"
        yield client

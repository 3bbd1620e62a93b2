"""Both ways to run. With no Docker engine, the compose file's services run as processes."""

import json
import signal
import subprocess
import sys
from contextlib import ExitStack

import psutil
import pytest
import yaml

from tests.support.environment import ROOT, program, shared
from tests.support.servers import (
    BAYESD,
    Client,
    assert_problem,
    eventually,
    free_port,
    running,
    serving,
)

COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())


class Stack(ExitStack):
    """The compose file's commands and environment, with this machine's addresses and folders."""

    def __init__(self, folder):
        super().__init__()
        port, redis_port = free_port(), free_port()
        self.local = {
            "0.0.0.0": "127.0.0.1",
            "//redis:": "//127.0.0.1:",
            ":8000": f":{port}",
            ":6379": f":{redis_port}",
        }
        self.whole = {"8000": str(port), "6379": str(redis_port), "/data": str(folder)}
        self.whole |= {"bayesd": BAYESD, "python": sys.executable}
        self.api = self.enter_context(Client(port, folder))
        self.processes = {}

    def _here(self, word):
        for there, here in self.local.items():
            word = word.replace(there, here)
        return self.whole.get(word, word)

    def _run(self, service, command):
        environment = COMPOSE["services"][service].get("environment", {})
        return running(
            [self._here(word) for word in command],
            {name: self._here(value) for name, value in environment.items()},
            stdout=subprocess.DEVNULL,
        )

    def start(self, service):
        command = COMPOSE["services"][service]["command"]
        self.processes[service] = self.enter_context(self._run(service, command))

    def healthy(self, service):
        with self._run(service, COMPOSE["services"][service]["healthcheck"]["test"][1:]) as check:
            return check.wait() == 0


def has_pymc(process):
    return any("nutpie" in area.path or "pytensor" in area.path for area in process.memory_maps())


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    program("redis-server")
    with Stack(tmp_path_factory.mktemp("compose")) as stack:
        stack.start("redis")
        eventually(lambda: stack.healthy("redis"))
        stack.start("api")
        eventually(lambda: stack.api.answers("/health"))
        assert_problem(stack.api.get("/ready"), 503, "No worker")
        stack.start("worker")
        eventually(lambda: stack.api.answers("/ready"), 180)
        stack.api.process = stack.processes["api"]
        yield stack


@pytest.mark.parametrize("override", [[], ["docker-compose.cluster.yml"]])
def test_compose_accepts_the_file_and_publishes_only_the_api_on_loopback(override):
    files = [f"--file={name}" for name in ("docker-compose.yml", *override)]
    command = [program("docker-compose"), *files, "config", "--format", "json"]
    secrets = {"POSTGRES_PASSWORD": "a", "S3_SECRET_KEY": "b"}
    services = json.loads(subprocess.check_output(command, cwd=ROOT, env=secrets))["services"]
    published = [(name, p["host_ip"]) for name, s in services.items() for p in s.get("ports", [])]
    assert published == [("api", "127.0.0.1")]
    assert services["api"].get("volumes") == services["worker"].get("volumes")
    assert ("BAYESD_DATABASE_URL" in services["worker"]["environment"]) == bool(override)
    assert services["api"]["environment"] == services["worker"]["environment"]


def test_every_health_check_passes(stack):
    assert all(map(stack.healthy, COMPOSE["services"]))


@pytest.fixture
def served(tmp_path):
    """A service of its own, so that its memory is that of these cases."""
    with serving(tmp_path) as client:
        yield client


@pytest.mark.parametrize("way", ["serve", "compose"])
def test_the_reference_cases_pass_and_the_api_process_stays_light(request, way):
    paths = sorted(shared("cases").glob("*.json"))
    cases = [path.stem for path in paths]
    if way == "compose":
        stack = request.getfixturevalue("stack")
        api, workers = stack.api, stack.processes["worker"]
    else:
        api = request.getfixturevalue("served")
        workers = api.process
    command = [sys.executable, shared("check_cases"), str(api.base_url), *cases, "--seed", "1"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr

    process = api.http_process()
    eventually(lambda: process.memory_info().rss < 300e6)  # Freed memory goes back on a timer.
    assert not has_pymc(process)
    assert not any(map(has_pymc, psutil.Process(workers.pid).children()))  # Only jobs load it.


def test_a_job_accepted_while_redis_is_frozen_or_down_runs_when_it_is_back(stack):
    stack.processes["redis"].send_signal(signal.SIGSTOP)
    try:
        jobs = [stack.api.start_walk(100)]
    finally:
        stack.processes["redis"].kill()
    stack.processes["redis"].wait()
    assert_problem(stack.api.get("/ready"), 503, "broker")
    jobs.append(stack.api.start_walk(100))
    stack.start("redis")
    assert [stack.api.job(job, wait=90)["status"] for job in jobs] == ["succeeded"] * 2

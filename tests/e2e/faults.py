"""Breaks a service while jobs flow through it, and checks them all.

The seed fixes the jobs and the order, victims and lengths of the faults.
"""

import hashlib
import itertools
import queue
import random
import signal
import subprocess
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import psutil

from bayesd.store import reaper
from bayesd.store.backend import Backend
from bayesd.store.database import jobs as table
from bayesd.store.settings import Settings
from tests.e2e.workload import KINDS, Kind
from tests.support.receiver import receiving
from tests.support.servers import (
    BAYESD,
    eventually,
    family_of,
    free_port,
    living,
    only_with,
    variables,
)
from tests.support.storage import PostgreSQL, Redis

CLIENTS = 8
LOST_SECONDS = 180
STOPS_ALL_WORK = ("kill Redis", "kill PostgreSQL", "fill the folder")
LOSES_A_MACHINE = ("kill a worker", "freeze a worker")


class Host:
    """`bayesd api` or `bayesd worker`, with all its processes."""

    def __init__(self, command: str, settings: dict, log: Path) -> None:
        self.port, self._log = free_port(), log
        self._command = [BAYESD, command]
        self._environment = only_with(variables(settings | {"port": self.port}))
        self._environment["TMPDIR"] = str(log.parent)  # A host that is killed clears up nothing.

    def start(self) -> None:
        with self._log.open("a") as log:
            self.process = subprocess.Popen(self._command, env=self._environment, stderr=log)

    def each(self, action: Callable[[psutil.Process], object]) -> None:
        with suppress(psutil.NoSuchProcess):
            for process in living(family_of(self.process)):
                with suppress(psutil.NoSuchProcess):
                    action(process)

    def kill(self) -> None:
        self.each(psutil.Process.kill)
        self.process.wait()


class Cluster(ExitStack):
    def __init__(self, hosts: int, servers: bool, **settings: object) -> None:
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.settings = settings | {"data_dir": self.folder / "data", "workers": 1}
        self._hosts, self._kinds = hosts, (Redis, PostgreSQL) if servers else ()

    def start(self) -> None:
        self.servers = [self.enter_context(kind()) for kind in self._kinds]
        for server in self.servers:
            self.settings |= server.settings()
        self.receiver = self.enter_context(receiving(204))
        self.settings["callback_hosts"] = f"127.0.0.1:{self.receiver.server_port}"
        self.apis, self.workers = (
            [Host(command, self.settings, self.folder / "log") for _ in range(self._hosts)]
            for command in ("api", "worker")
        )
        for host in self.apis + self.workers:
            host.start()
            self.callback(host.kill)
        self._client = self.enter_context(httpx.Client(timeout=40, trust_env=False))
        self._turns = itertools.cycle(self.apis)
        self.export = b""

    def insist(self, method: str, path: str, done: int = 200, **options: object) -> httpx.Response:
        """As a client should: it repeats a request that gets no reply, a 503, or "not yet"."""
        deadline = time.monotonic() + LOST_SECONDS
        while time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                address = f"http://127.0.0.1:{next(self._turns).port}{path}"
                reply = self._client.request(method, address, **options)
                if reply.status_code == done:
                    return reply
                assert reply.status_code in (202, 503), f"{path}: {reply.text[:300]}"
            time.sleep(0.1)
        raise AssertionError(f"{path}: no result after {LOST_SECONDS} s")

    def submit(self, kind: str, key: str) -> str:
        headers = {"Idempotency-Key": key}
        if request := KINDS[kind].request:
            body = request | {"callback": f"http://{self.settings['callback_hosts']}/"}
            reply = self.insist("POST", "/fit", 202, json=body, headers=headers)
        else:
            reply = self.insist("POST", "/jobs/import", 201, content=self.export, headers=headers)
        return reply.json()["id"]

    def result(self, kind: str, job: str) -> tuple[str, float]:
        """A hash of it, and the time that the job took, which a second run would change."""
        content = self.insist(*KINDS[kind].asking(job, wait=20), json=KINDS[kind].question).content
        took = self.insist("GET", f"/jobs/{job}").json()["timings"]["total"]
        return hashlib.sha256(content).hexdigest(), took


@contextmanager
def killed(victim: Host | Redis | PostgreSQL) -> Iterator[None]:
    victim.kill()
    yield
    victim.start()


@contextmanager
def stopped(host: Host) -> Iterator[None]:
    host.process.send_signal(signal.SIGTERM)
    host.process.wait(30)
    yield
    host.start()


@contextmanager
def crashed(host: Host) -> Iterator[None]:
    """Its supervisor lives, and has to start the rest again."""
    for process in psutil.Process(host.process.pid).children():
        process.kill()
    yield


@contextmanager
def frozen(host: Host, lease_seconds: float) -> Iterator[None]:
    host.each(psutil.Process.suspend)
    time.sleep(lease_seconds)
    yield
    host.each(psutil.Process.resume)


@contextmanager
def full(hosts: list[Host]) -> Iterator[None]:
    """The kernel fails every write to a file, as on a full disk, by a size limit of zero."""

    def limit(size: int) -> None:
        for host in hosts:
            host.each(lambda p: p.rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY)))

    limit(0)
    yield
    limit(psutil.RLIM_INFINITY)


def faults_of(cluster: Cluster, rng: random.Random, lease_seconds: float) -> list[tuple]:
    faults = {
        "kill an API": killed(rng.choice(cluster.apis)),
        "kill a worker": killed(rng.choice(cluster.workers)),
        "stop a worker": stopped(rng.choice(cluster.workers)),
        "crash a worker": crashed(rng.choice(cluster.workers)),
        "freeze a worker": frozen(rng.choice(cluster.workers), lease_seconds),
        "fill the folder": full(cluster.apis + cluster.workers),
    } | {f"kill {type(server).__name__}": killed(server) for server in cluster.servers}
    return rng.sample(list(faults.items()), len(faults))


@dataclass
class Report:
    accepted: int = 0
    rerun: int = 0
    violations: list[str] = field(default_factory=list)
    resumed_after: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))


class Trial:
    def __init__(self, cluster: Cluster, kinds: Collection[str]) -> None:
        self.cluster, self.report = cluster, Report()
        self.permits = threading.Semaphore(0)
        self.kinds: dict[str, str] = {}
        self.first_read: dict[str, tuple[str, float]] = {}
        self.expected: dict[str, str] = {}
        for kind in kinds:
            self.expected[kind] = cluster.result(kind, job := cluster.submit(kind, kind))[0]
            cluster.export = cluster.export or cluster.insist("GET", f"/jobs/{job}/export").content
        self.own_jobs = len(kinds)
        self.backend = Backend(Settings(**cluster.settings))

    def follow(self, number: int, kind: str) -> None:
        self.permits.acquire()
        try:
            self.kinds[job := self.cluster.submit(kind, str(number))] = kind
            self.first_read[job] = self.cluster.result(kind, job)
        except AssertionError as error:
            self.report.violations.append(str(error))

    def time_resumption(self, fault: str) -> None:
        """Until a new job in each of the three queues has given its result."""
        started, kinds = time.monotonic(), ("result on a worker", "long queue")
        for kind, job in [(k, self.cluster.submit(k, f"{k} {started}")) for k in kinds]:
            self.cluster.result(kind, job)
        self.own_jobs += len(kinds)
        self.report.resumed_after[fault].append(time.monotonic() - started)

    def outlast(self, moment: float) -> None:
        """Until the jobs that a machine may have taken with it before then have ended.

        One that is lost with two machines in a row is taken for the cause, and rightly fails.
        """
        exposed = (table.c.losses > 0) | (table.c.started_at < moment)
        unfinished = table.select().where(exposed, table.c.finished_at.is_(None))
        with self.backend.engine.connect() as connection:
            eventually(lambda: not connection.execute(unfinished).all(), LOST_SECONDS)

    def unannounced(self) -> set[str]:
        """The jobs whose callbacks do not come."""
        owed = {job for job, kind in self.kinds.items() if KINDS[kind].request}
        with suppress(queue.Empty):
            while owed:
                _, headers, _ = self.cluster.receiver.calls.get(timeout=LOST_SECONDS)
                owed.discard(headers["Webhook-Id"])
        return owed

    def audit(self) -> Report:
        report, backend = self.report, self.backend
        report.violations += [f"{job}: no callback" for job in self.unannounced()]
        reaper.expire(backend)
        reaper.clear_orphans(backend, spared_seconds=-1)
        rows = backend.jobs.page(None, None, None, 10**9)
        report.accepted, report.rerun = len(self.kinds), sum(row.attempt > 1 for row in rows)
        if len(rows) != report.accepted + self.own_jobs:
            report.violations.append(f"{len(rows) - self.own_jobs} rows for {report.accepted} jobs")
        for job, first in self.first_read.items():
            kind = self.kinds[job]
            if first[0] != self.expected[kind] or self.cluster.result(kind, job) != first:
                report.violations.append(f"{job} ({kind}): a wrong result, or two")
            if sum(".nc" in name for name in backend.files.names(job)) != 1:
                report.violations.append(f"{job} ({kind}): not exactly one stored fit")
            if backend.jobs.shares_of(job):
                report.violations.append(f"{job} ({kind}): its shares are left")
        return report


def run(
    seed: int,
    jobs: int,
    rounds: int,
    hosts: int,
    lease_seconds: float,
    servers: bool = True,
    leave_out: Collection[str] = (),
    workload: Mapping[str, Kind] = KINDS,
    **settings: object,
) -> Report:
    rng = random.Random(seed)
    kinds = rng.choices(list(workload), [kind.weight for kind in workload.values()], k=jobs)
    with Cluster(hosts, servers, lease_seconds=lease_seconds, **settings) as cluster:
        cluster.start()
        trial = Trial(cluster, workload)
        faults = [f for _ in range(rounds) for f in faults_of(cluster, rng, lease_seconds)]
        faults = [(name, fault) for name, fault in faults if name not in leave_out]
        with ThreadPoolExecutor(CLIENTS) as clients:
            followed = clients.map(trial.follow, itertools.count(), kinds)
            try:
                for name, fault in faults:
                    trial.permits.release(-(-jobs // len(faults)))
                    time.sleep(rng.uniform(0.05, 0.4))
                    with fault:
                        time.sleep(rng.uniform(0.1, 0.5) * lease_seconds)
                        if name in STOPS_ALL_WORK:
                            cluster.insist("GET", "/ready", done=503)
                    mended_at = time.time()
                    trial.time_resumption(name)
                    if name in LOSES_A_MACHINE:
                        trial.outlast(mended_at)
            finally:
                trial.permits.release(jobs)
            list(followed)
        return trial.audit()

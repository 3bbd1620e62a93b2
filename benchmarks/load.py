"""Many clients send small fits and read their summaries: `python -m benchmarks.load`.

Then as many send every kind of job at once, batches among them, and each result must be the one
that an idle service gave.
"""

import argparse
import asyncio
import itertools
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import orjson
import psutil
import uvloop

from bayesd.store.workers import pool_size
from tests.e2e.workload import KINDS
from tests.support.servers import REGRESSION, Client, eventually, family_of, living, serving
from tests.support.storage import redis_and_postgresql

ROWS = 100
WARM_UP_FITS = 100
PARTS = 10


def request(number: int) -> bytes:
    """A regression on data of its own, so that no cache can help."""
    x, noise = np.random.default_rng(number).normal(size=(2, ROWS))
    body = {"model": {"statements": REGRESSION}, "data": {"x": x, "y": 1 + 2 * x + noise}}
    return orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)


class Connection:
    """The least of HTTP/1.1, since the clients take their CPU time from the service."""

    async def open(self, port: int) -> "Connection":
        self._reader, self._writer = await asyncio.open_connection("127.0.0.1", port)
        return self

    async def ask(self, line: str, body: bytes = b"") -> tuple[int, dict]:
        head = f"{line} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        self._writer.write(head.encode() + body)
        reply = await self._reader.readuntil(b"\r\n\r\n")
        length = int(reply.partition(b"content-length:")[2].split()[0])
        return int(reply.split()[1]), orjson.loads(await self._reader.readexactly(length))

    def close(self) -> None:
        self._writer.close()


@dataclass
class Tally:
    seconds: list[float] = field(default_factory=list)
    errors: int = 0


async def client(port: int, numbers: Iterator[int], tally: Tally) -> None:
    connection = await Connection().open(port)
    for number in numbers:
        body, started = request(number), time.perf_counter()
        status, reply = await connection.ask("POST /fit", body)
        if status == 202:
            status, reply = await connection.ask(f"GET /jobs/{reply['id']}/summary?wait=120")
        tally.seconds.append(time.perf_counter() - started)
        is_right = status == 200 and abs(reply["parameters"]["b"]["mean"] - 2) < 1
        tally.errors += not (is_right and reply["converged"])
    connection.close()


async def run(port: int, clients: int, numbers: Iterator[int]) -> Tally:
    tally = Tally()
    await asyncio.gather(*(client(port, numbers, tally) for _ in range(clients)))
    return tally


def cpu_seconds(family: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in family)


def wait_until_idle(process: psutil.Process) -> None:
    """Workers go on loading libraries for some seconds after the service is ready."""
    spent = -1.0
    while (now := cpu_seconds(living(family_of(process)))) > spent + 0.2:
        spent = now
        time.sleep(2)


def occupy(api: Client) -> list[str]:
    """Starts more NUTS fits than the workers can take, each of which would run for minutes."""
    data = orjson.loads(request(0))["data"]
    jobs = [
        api.submit(REGRESSION, data, method="nuts", tune=10**6).json()["id"]
        for _ in range(pool_size(api.backend.settings, "long"))
    ]
    eventually(lambda: api.job(jobs[0])["progress"]["fraction"], 300)
    return jobs


def measure(port: int, process: psutil.Process, clients: int, fits: int) -> int:
    numbers = itertools.count()
    total = uvloop.run(run(port, clients, itertools.islice(numbers, WARM_UP_FITS)))
    total.seconds, elapsed = [], 0.0
    print("  fits  fits/s  median ms  p99 ms  CPU ms/fit  memory MB  errors")
    for _ in range(PARTS):
        family = living(family_of(process))
        started, spent = time.perf_counter(), cpu_seconds(family)
        part = uvloop.run(run(port, clients, itertools.islice(numbers, fits // PARTS)))
        seconds, count = time.perf_counter() - started, len(part.seconds)
        cpu = (cpu_seconds(family) - spent) / count
        memory = sum(each.memory_full_info().pss for each in family)
        total.seconds += part.seconds
        total.errors += part.errors
        elapsed += seconds
        median, slow = np.quantile(part.seconds, [0.5, 0.99]) * 1000
        print(
            f"{len(total.seconds):6} {count / seconds:7.1f} {median:10.1f} {slow:7.1f} "
            f"{cpu * 1000:11.1f} {memory / 2**20:10.0f} {part.errors:7}"
        )
    median, slow = np.quantile(total.seconds, [0.5, 0.99]) * 1000
    print(
        f"{clients} clients: {len(total.seconds) / elapsed:.1f} fits a second, "
        f"median {median:.1f} ms, p99 {slow:.1f} ms, {total.errors} errors"
    )
    return total.errors


def mix(api: Client, clients: int, jobs: int) -> int:
    first = api.post("/fit?wait=300", json=KINDS["small"].request).json()["id"]
    export = api.get(f"/jobs/{first}/export")

    def result(name: str) -> bytes | None:
        kind = KINDS[name]
        if kind.request:
            job = api.post("/fit", json=kind.request)
        else:
            job = api.post("/jobs/import", content=export.content)
        method, address = kind.asking(job.raise_for_status().json()["id"], wait=300)
        reply = api.request(method, address, json=kind.question)
        return reply.content if reply.status_code == 200 else None

    expected = {name: result(name) for name in KINDS}
    weights = [kind.weight for kind in KINDS.values()]
    names = [*KINDS, *random.Random(1).choices(list(KINDS), weights, k=jobs - len(KINDS))]
    started = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        results = zip(names, pool.map(result, names), strict=True)
        wrong = [name for name, content in results if not content or content != expected[name]]
    seconds = time.perf_counter() - started
    print(
        f"{len(names)} jobs of {len(KINDS)} kinds in {seconds:.1f} s, {len(wrong)} errors", *wrong
    )
    return len(wrong)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=50)
    parser.add_argument("--fits", type=int, default=10_000)
    parser.add_argument("--mixed", type=int, default=300, help="jobs of every kind")
    parser.add_argument("--servers", action="store_true", help="use Redis and PostgreSQL")
    parser.add_argument("--busy", action="store_true", help="beside long NUTS fits")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        settings = stack.enter_context(redis_and_postgresql()) if options.servers else {}
        log = stack.enter_context((folder / "log").open("w"))
        started = time.perf_counter()
        api = stack.enter_context(serving(folder / "data", log=log, **settings))
        print(f"Ready after {time.perf_counter() - started:.2f} s")
        wait_until_idle(api.process)
        endless = occupy(api) if options.busy else []
        errors = measure(api.base_url.port, api.process, options.clients, options.fits)
        api.delete_jobs(endless)
        errors += mix(api, options.clients, options.mixed)
    sys.exit(bool(errors))


if __name__ == "__main__":
    main()

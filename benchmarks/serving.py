"""One-row predictions from large fits: their rate, and the API's memory over many such fits."""

import asyncio
import itertools
import statistics
import time

import numpy as np
import orjson

from benchmarks.timing import Table, duration, fetch, verdict

GROUPS, ROWS, CLIENTS, FITS = 2000, 20_000, 16, 100
SECONDS, TARGET = 5, 200
FORMULAS = {"serve_intercepts": "y ~ x + (1|g)", "serve_slopes": "y ~ x + (1 + x|g)"}
_RNG = np.random.default_rng(0)


def _fit(client, formula):
    g, x = np.arange(ROWS) % GROUPS, _RNG.normal(size=ROWS)
    intercepts, slopes = _RNG.normal(size=(2, GROUPS))
    y = intercepts[g] + (1 + 0.5 * slopes[g]) * x + _RNG.normal(size=ROWS)
    return client.fit({"formula": formula}, {"y": y, "x": x, "g": [f"g{each}" for each in g]})


def _row():
    """Another each time, so that no reply comes from a cache."""
    return orjson.dumps({"data": {"x": [_RNG.normal()], "g": [f"g{_RNG.integers(GROUPS)}"]}})


async def _ask(port, job, deadline):
    """One client's waits. It writes HTTP itself, as a library would cost more than the service."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    head = f"POST {job}/predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n".encode()
    waits = []
    while (started := time.perf_counter()) < deadline:
        writer.write(head % len(body := _row()) + body)
        lines = await reader.readuntil(b"\r\n\r\n")
        reply = await reader.readexactly(int(lines.split(b"content-length:")[1].split()[0]))
        assert lines.startswith(b"HTTP/1.1 200"), reply
        waits.append(time.perf_counter() - started)
    writer.close()
    return waits


def _rate(client, job):
    async def together():
        port, deadline = client.base_url.port, time.perf_counter() + SECONDS
        return await asyncio.gather(*(_ask(port, job, deadline) for _ in range(CLIENTS)))

    process = client.http_process()
    spent, started = sum(process.cpu_times()[:2]), time.perf_counter()
    waits = list(itertools.chain(*asyncio.run(together())))
    rate, spent = len(waits) / (time.perf_counter() - started), sum(process.cpu_times()[:2]) - spent
    cuts = statistics.quantiles(waits, n=100)
    return verdict(rate, TARGET), *map(duration, (cuts[49], cuts[98], spent / len(waits)))


def _memory(table, client):
    """All the fits are kept until the end, which takes 6.5 GB of disk."""
    process, jobs = client.http_process(), []
    for count in range(1, FITS + 1):
        jobs.append(_fit(client, FORMULAS["serve_intercepts"]))
        for job in jobs[-1:] * 50 + jobs * (is_shown := count == 1 or count % (FITS // 4) == 0):
            fetch(client, f"{job}/predict", _row())
        if is_shown:
            table.add(count, f"{process.memory_info().rss / 1e6:.0f} MB")
    for job in jobs:
        client.delete(job)


def compare(client, names, _):
    rates = Table(
        f"One-row predictions for {CLIENTS} clients, from {GROUPS:,} groups",
        "model, a second, median, 99%, API's CPU time for each",
    )
    for name, formula in FORMULAS.items():
        if not names or name in names:
            rates.add(name, *_rate(client, job := _fit(client, formula)))
            client.delete(job)
    memory = Table("The API's memory, after predictions from each fit", "fits, resident")
    if not names or "serve_memory" in names:
        _memory(memory, client)
    return [rates, memory]

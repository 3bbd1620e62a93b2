"""What every speed comparison shares."""

import statistics
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

import orjson
import psutil

from bayesd.inference.checks.convergence import GREATEST_R_HAT
from tests.support.servers import family_of

DRAWS = 4000


def timed(work, *arguments):
    started = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - started, result


class Timing(NamedTuple):
    """One fit, by the service or a peer."""

    seconds: float
    """From the request, or the peer's first call, to the summary."""
    ess: float
    """The least of bulk and tail, over all parameters."""
    result: object = None
    converged: bool = True
    finished: bool = True
    r_hat: float | None = None
    """A peer's greatest."""
    divergences: int | None = None

    @classmethod
    def of_chains(cls, seconds, ess, r_hat, divergences, result=None):
        """Returns a peer's run, which has converged if its R-hat is low and nothing diverged."""
        converged = bool(r_hat < GREATEST_R_HAT and not divergences)
        return cls(seconds, float(ess), result, converged, True, float(r_hat), int(divergences))

    @classmethod
    def given_up(cls, seconds):
        """Returns a peer's run that was stopped, as if it had just then got independent draws."""
        return cls(seconds, DRAWS, converged=False, finished=False)

    @property
    def speed(self):
        return self.ess / self.seconds


def warm_fit(peer, limit):
    """Times a peer once. A short run is repeated, as it paid for what is loaded on first use."""
    first = peer.fit(0, limit)
    return peer.fit(0, limit) if first.finished and first.seconds < 2 else first


@dataclass(frozen=True)
class Repeats:
    count: int
    patience: float
    """Seconds after which a slow measurement is not repeated again."""
    peer_rows: int
    """The most rows at which a peer is run, in the suites by size."""
    peers: object
    """The `Peers` of the suites `fits` and `hard`."""

    def of(self, measure, spent=0):
        """The results of `measure(0)`, `measure(1)`, ..., with `spent` seconds gone already."""
        results, deadline = [], time.monotonic() + self.patience - spent
        while len(results) < self.count and (not results or time.monotonic() < deadline):
            results.append(measure(len(results)))
        return results

    def median_seconds(self, work):
        return statistics.median(self.of(lambda turn: timed(work, turn)[0]))


def fetch(client, path, body=None):
    """The parsed reply. The body is encoded beforehand, as the peer has its data in memory too."""
    reply = client.request("GET" if body is None else "POST", path, content=body)
    while body is None and reply.status_code == 202:
        reply = client.get(path)
    assert reply.is_success, reply.text
    return orjson.loads(reply.content)


def fit_and_summarise(client, body):
    job = fetch(client, "/fit", body)["links"]["self"]
    return job, fetch(client, f"{job}/summary?wait=300")


def extra_memory(process):
    """Yields a list that ends up holding the most megabytes that any one process has gained."""
    return _memory_over({member: member.memory_info().rss for member in family_of(process)})


def peak_memory(process):
    """The same for the most that any one process has held."""
    return _memory_over(dict.fromkeys(family_of(process), 0))


@contextmanager
def _memory_over(before):
    gained, done = [0.0], threading.Event()

    def watch():
        while not done.wait(0.02):
            for member, start in before.items():
                with suppress(psutil.Error):
                    gained[0] = max(gained[0], (member.memory_info().rss - start) / 1e6)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield gained
    finally:
        done.set()
        watcher.join()


class Table:
    """A Markdown table, printed at the end, and row by row meanwhile."""

    def __init__(self, title, header):
        columns = header.split(", ")
        self._head = [f"\n{title}\n", _line(columns), _line(["---"] * len(columns))]
        self._rows = []

    def add(self, *cells, quietly=False):
        self._rows.append(_line(cells))
        if not quietly:
            print(self._rows[-1], flush=True)

    def show(self):
        if self._rows:
            print(*self._head, *self._rows, sep="\n")


def _line(cells):
    return "| " + " | ".join(map(str, cells)) + " |"


def duration(seconds):
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def verdict(ratio, target, *, is_bound=False):
    text = f"{ratio:,.0f}" if ratio >= 20 else f"{ratio:.{2 if ratio < 3 else 1}f}"
    text = ">" * is_bound + text
    return text if ratio >= target else f"**{text}** (target {round(target, 1):g})"


def within(text, is_met):
    return text if is_met else f"**{text}**"

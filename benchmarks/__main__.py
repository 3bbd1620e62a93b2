"""`make bench`: the service and its peers, side by side on the same cores."""

import argparse
import logging
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

# Chains run in threads of their own, for the service and the peer alike.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

from benchmarks import (
    commands,
    decisions,
    fits,
    forecasts,
    forms,
    formulas,
    hard,
    large,
    many,
    peers,
    plots,
    predictions,
    routes,
    scaling,
    serving,
)
from benchmarks.load import wait_until_idle
from benchmarks.timing import Repeats
from tests.support import servers
from tests.support.storage import redis_and_postgresql

SUITES = {
    suite.__name__.removeprefix("benchmarks."): suite
    for suite in (
        fits,
        hard,
        forms,
        large,
        scaling,
        routes,
        predictions,
        serving,
        formulas,
        plots,
        commands,
        decisions,
        many,
    )
} | {"time": forecasts}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", help="the models to time; by default all")
parser.add_argument("--suite", choices=SUITES, action="append", help="by default all")
parser.add_argument("--repeats", type=int, default=5)
parser.add_argument("--patience", type=float, default=600, help="seconds to spend on repeats")
parser.add_argument("--peer-rows", type=int, default=20_000, help="the most to run a peer at")
parser.add_argument(
    "--peers",
    type=lambda text: [name for name in text.split(",") if name],
    default=",".join(peers.NAMES),
    help="those of `fits`, `hard` and `forms`, with commas between; by default %(default)s",
)
parser.add_argument("--peer-seconds", type=float, help="when to give up on a fit of those peers")
parser.add_argument("--peer-cache", type=Path, help="a JSON file that keeps their timings")
parser.add_argument("--job-seconds", type=float, help="when the service gives up on a fit")
parser.add_argument("--servers", action="store_true", help="use Redis and PostgreSQL")
arguments = parser.parse_args()
if unknown := set(arguments.peers) - set(peers.NAMES):
    parser.error(f"no peer is called {', '.join(unknown)}; choose from {', '.join(peers.NAMES)}")
for library in ("pymc", "bambi"):
    logging.getLogger(library).setLevel(logging.ERROR)
chosen = peers.Peers(arguments.peers, arguments.peer_seconds, arguments.peer_cache)
repeats = Repeats(arguments.repeats, arguments.patience, arguments.peer_rows, chosen)
tables = []
with ExitStack() as stack:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    settings = stack.enter_context(redis_and_postgresql()) if arguments.servers else {}
    if arguments.job_seconds:
        settings = settings | {"max_job_seconds": arguments.job_seconds}
    client = stack.enter_context(servers.serving(folder, log_level="warning", **settings))
    wait_until_idle(client.process)
    for suite in arguments.suite or SUITES:
        tables += SUITES[suite].compare(client, arguments.names, repeats)
for table in tables:
    table.show()

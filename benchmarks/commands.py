"""Every command as a process of its own, beside a fresh Python script that does the same.

A size is a number of rows: `make bench ARGS="--suite commands 100 10000"`.
"""

import re
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from benchmarks.routes import FEW_ROWS, MOST_REPEATS, SIZES, generate
from benchmarks.timing import Table, duration, timed, verdict
from tests.support.servers import BAYESD, only_with, serving, variables

FULL, RIVAL = "y ~ x + z + (1|g)", "y ~ x + (1|g)"
# In the order in which they are run. Each turn fits anew, so no reply comes from a cache.
COMMANDS = {
    "fit": ["rows.csv", FULL, "--name", "full"],
    "summary": ["@full", "--prob", "0.9"],
    "query": ["@full", "x / sigma"],
    "effects": ["@full", "x", "0", "1"],
    "predict": ["@full", "new.csv"],
    "compare": ["@full", "@rival"],
    "plot": ["@full", "trace", "-o", "trace.png"],
    "report": ["@full", "-o", "report.html"],
    "jobs": [],
}

_READ = "import arviz as az; fit = az.from_netcdf('full.nc')\n"
_MODEL = f"""import bambi, pandas as pd
rows = pd.read_csv('rows.csv'); model = bambi.Model('{FULL}', rows)
"""
_SAMPLE = "model.fit(inference_method='nutpie', tune=400, chains=4, cores=4, progressbar=False)"
# By command: what the script calls, and the script.
PEERS = {
    "fit": (
        "Model.fit, az.summary, to_netcdf",
        f"{_MODEL}import arviz as az; fit = {_SAMPLE}\n"
        "print(az.summary(fit)); fit.to_netcdf('full.nc')",
    ),
    "summary": ("az.summary", f"{_READ}print(az.summary(fit, ci_prob=0.9))"),
    "query": (
        "az.summary",
        f"{_READ}print(az.summary((fit.posterior.x / fit.posterior.sigma).to_dataset(name='q')))",
    ),
    "effects": (
        "Model.predict at each value",
        f"{_READ}{_MODEL}for x in (0.0, 1.0):\n"
        " print(model.predict(fit, data=rows.assign(x=x), inplace=False).posterior.mu.mean())",
    ),
    "predict": (
        "Model.predict, az.hdi",
        f"{_READ}{_MODEL}model.predict(fit, 'response', pd.read_csv('new.csv'))\n"
        "print(az.hdi(fit.posterior_predictive.y).to_pandas().to_string())",
    ),
    "compare": (
        "compute_log_likelihood, az.compare",
        f"{_READ}{_MODEL}model.compute_log_likelihood(fit); rival = az.from_netcdf('rival.nc')\n"
        f"bambi.Model('{RIVAL}', rows).compute_log_likelihood(rival)\n"
        "print(az.compare({'full': fit, 'rival': rival}))",
    ),
    "plot": ("az.plot_trace_dist", f"{_READ}az.plot_trace_dist(fit).savefig('peer.png')"),
}


def _run(*command, environment=None):
    options = {"env": only_with(environment), "capture_output": True, "text": True}
    seconds, done = timed(lambda: subprocess.run(command, **options))
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return seconds, done.stdout


def _turn(client):
    """The seconds of each client command."""

    def bayesd(*arguments):
        return _run(BAYESD, *arguments, environment={"BAYESD_URL": str(client.base_url)})[0]

    bayesd("fit", "rows.csv", RIVAL, "--name", "rival")
    seconds = {name: bayesd(name, *arguments) for name, arguments in COMMANDS.items()}
    seconds["cancel"] = bayesd("cancel", client.start_walk())
    time.sleep(1)  # Until its worker has stopped.
    return seconds


def _peers(*, is_first):
    """The seconds of each script. An untimed fit first fills the disk cache of compiled code."""
    fit = PEERS["fit"][1]
    _run(sys.executable, "-c", fit.replace(FULL, RIVAL).replace("full.nc", "rival.nc"))
    if is_first:
        _run(sys.executable, "-c", fit)
    return {name: _run(sys.executable, "-c", script)[0] for name, (_, script) in PEERS.items()}


def _add_clients(table, client, rows, repeats, *, is_first):
    frame = pd.DataFrame(generate(rows, np.clip(rows // 100, 5, 1000)))
    frame.to_csv("rows.csv", index=False)
    frame[: rows // 10].drop(columns="y").to_csv("new.csv", index=False)
    is_small = rows <= FEW_ROWS
    turns = [_turn(client) for _ in range(min(repeats.count, MOST_REPEATS) if is_small else 1)]
    theirs = _peers(is_first=is_first) if rows <= repeats.peer_rows else {}
    for name in turns[0]:
        ours, peer = median(turn[name] for turn in turns), ("", "", "")
        if name in theirs:
            peer = PEERS[name][0], duration(theirs[name]), verdict(theirs[name] / ours, 1)
        table.add(f"{rows:,}", f"`{name}`", duration(ours), *peer)


def _add_operators(table, client):
    """On all that the service holds by now. Keys go in the copy, or the service would need one."""

    def bayesd(words, *arguments, settings=None):
        environment = variables(settings or {"data_dir": "restored"})
        seconds, printed = _run(BAYESD, *words.split(), *arguments, environment=environment)
        table.add(f"`{words}`", duration(seconds))
        return printed

    live = {"data_dir": client.data_dir, **client.settings}
    bayesd("--help")
    bayesd("alive", settings=live)
    bayesd("backup", "copy", settings=live)
    megabytes = sum(path.stat().st_size for path in Path("copy").rglob("*")) / 1e6
    bayesd("restore", "copy")
    started = time.perf_counter()
    with serving(Path("restored"), log_level="warning"):
        table.add("`serve`, until ready", duration(time.perf_counter() - started))
    bayesd("keys add", "owner")
    bayesd("keys revoke", bayesd("keys list").split()[0])
    table.add("(the size of that backup)", f"{megabytes:,.0f} MB")


def compare(client, names, repeats):
    clients = Table("Client commands", "rows, command, bayesd, peer's calls, peer, ratio")
    operators = Table("Operator's commands", "command, bayesd")
    sizes = [int(name) for name in names or SIZES if re.fullmatch(r"\d+", name)]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for rows in sizes:
            _add_clients(clients, client, rows, repeats, is_first=rows == sizes[0])
        if sizes:
            _add_operators(operators, client)
    return [clients, operators]

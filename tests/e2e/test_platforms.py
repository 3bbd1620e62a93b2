"""The service on machines unlike this one, as nearly as Linux can imitate them."""

import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.servers import (
    REGRESSION,
    bayesd,
    eventually,
    family_of,
    free_port,
    living,
    serving,
)

DATA = {"x": [1, 2, 3, 4, 5, 6], "y": [1.1, 1.9, 3.2, 3.9, 5.1, 6.2]}
SMALL = {"workers": 1, "preload": False}

# No process may fork, the limit on memory counts as macOS's does, and the disk has no named pipes.
LAPTOP = """
import collections, errno, os, psutil

def refuse(*_):
    raise OSError(errno.ENOTSUP, "not on this machine")

os.fork = os.mkfifo = refuse
del os.sched_getaffinity
Size, size = collections.namedtuple("Size", "rss vms"), psutil.Process.memory_info
psutil.Process.memory_info = lambda process: Size(*size(process)[:2])
"""


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Has every Python process that is started from now on run some code first."""

    def imitate(code):
        (folder := tmp_path / "machine").mkdir()
        (folder / "sitecustomize.py").write_text(code)
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)

    return imitate


def semaphores(processes):
    """Linux shows them as files. Their maker maps them under another name, so these are inodes."""
    maps = (Path(f"/proc/{process.pid}/maps") for process in processes)
    lines = (line for path in maps if path.exists() for line in path.read_text().splitlines())
    return {int(line.split()[4]) for line in lines if "/dev/shm/sem." in line}


def test_it_serves_with_no_fork_and_no_named_pipe_and_leaves_nothing(api, machine, tmp_path):
    machine(LAPTOP)
    (tmp_path / "random.py").write_text("raise SystemExit('the wrong module')")
    with (
        (tmp_path / "log").open("w") as log,
        serving(tmp_path / "data", cwd=tmp_path, log=log, start_method="spawn", **SMALL) as laptop,
    ):
        job, usual = (each.fit(REGRESSION, DATA) for each in (laptop, api))
        draws = [each.get(f"{at}/draws").json() for each, at in ((laptop, job), (api, usual))]
        assert draws[0]["draws"] == draws[1]["draws"]
        imported = laptop.post("/jobs/import", content=laptop.get(f"{job}/export").content)
        assert imported.is_success, imported.text
        held = semaphores(family := family_of(laptop.process))
    eventually(lambda: not living(family))
    assert not held & {path.stat().st_ino for path in Path("/dev/shm").glob("sem.*")}
    lines = (tmp_path / "log").read_text().splitlines()
    assert [line for line in lines if '"level":"info"' not in line] == []


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("import sqlite3; sqlite3.sqlite_version_info = (3, 34, 1)", "needs 3.35 or later"),
        ("import sys; sys.modules['_sqlite3'] = None", "cannot load SQLite"),
        ("import click, httpx, sys; sys.platform = 'win32'; sys.modules['fcntl'] = None", "WSL"),
    ],
)
def test_a_machine_that_cannot_serve_is_told_the_remedy(machine, tmp_path, code, words):
    machine(code)
    run = bayesd("serve", "--port", free_port(), "--data-dir", tmp_path / "data")
    assert run.returncode == 1
    assert words in run.stderr and "Traceback" not in run.stderr
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("import sys; sys.modules['llvmlite'] = None", "llvmlite"),
        (
            "import os, resource; resource.setrlimit = lambda *_: os._exit(9)",
            "as soon as they start",
        ),
    ],
    ids=["a worker", "its children"],
)
def test_what_cannot_start_stops_the_service_and_is_not_tried_for_ever(
    machine, tmp_path, code, words
):
    machine(code)
    run = bayesd("worker", "--data-dir", tmp_path / "data", job_memory_bytes=2**30, **SMALL)
    assert run.returncode == 1
    assert words in run.stderr and "worker cannot start here" in run.stderr
    assert "restarting" not in run.stderr
    assert not [
        p
        for p in psutil.process_iter(["cmdline"])
        if str(tmp_path / "data") in (p.info["cmdline"] or ())
    ]


def test_with_no_cache_to_write_the_libraries_get_one_in_the_data_folder(tmp_path):
    (home := tmp_path / "home").touch()  # Not even root can make a folder in a file.
    environment = {
        "HOME": str(home),
        "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
        # As if the installed package could not be written to.
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator,UserWideCacheLocator",
    }
    (tmp_path / "program.py").write_text(
        "import pathlib, bayesd.cli.host\n"
        "bayesd.cli.host.provide_caches(pathlib.Path('my data, kept'))\n"
        "import pytensor.link.numba.cache\n"
        "from bayesd.inference.numerics.jit import FLOAT, compiled\n"
        "print(compiled(FLOAT)(lambda x: 2 * x)(3))\n"
    )
    command = [sys.executable, "program.py"]
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert run.stdout == "6.0\n", run.stderr
    assert {path.name for path in (tmp_path / "my data, kept").iterdir()} == {"numba", "pytensor"}

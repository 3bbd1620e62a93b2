"""Keeps the service's processes running, and leaves none of them behind."""

import gc
import multiprocessing
import os
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from pathlib import Path

from bayesd.store.logs import log

# Forked, so that the libraries are imported once and their memory is shared.
_FORK = multiprocessing.get_context("fork")
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_RESTART_SECONDS = 0.5
_SCRATCH_SECONDS = 86_400


@dataclass(frozen=True)
class Part:
    run: Callable[[], None]
    drain_seconds: float = 0
    """The time between SIGTERM and SIGKILL."""
    after: Callable[[int, bool], None] = lambda *_: None
    """Given the part's id and whether it was told to stop, once all of its processes are dead."""


def _run_part(part: Callable[[], None], lifeline: tuple[int, int], scratch: str) -> None:
    tempfile.tempdir = scratch
    # In a group of its own, a part gets no Ctrl-C, and can be ended with all that it has started.
    # Not a session: Linux may share the CPU equally among those, however nice they are.
    os.setpgid(0, 0)
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # It may still write to the terminal.
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    reading, writing = lifeline
    os.close(writing)

    def die_with_supervisor() -> None:
        os.read(reading, 1)
        shutil.rmtree(scratch, ignore_errors=True)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=die_with_supervisor, daemon=True).start()
    try:
        part()
    except Exception:
        log.exception("The process failed.")
        os._exit(1)


def _end(process: BaseProcess, part: Part, *, orderly: bool) -> None:
    assert process.pid is not None
    if part.drain_seconds:
        process.terminate()
        process.join(part.drain_seconds)
    process.kill()
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.join()
    try:
        part.after(process.pid, orderly)
    except Exception:
        log.exception("Could not clear up after the %s process.", process.name)


def _sweep(scratch: str) -> None:
    """PyTensor leaves a file there for each function that it compiles, and may read it again."""
    with suppress(OSError):
        os.utime(scratch)  # The system may clear a folder that looks unused.
        for path in Path(scratch).iterdir():
            if path.is_file() and path.stat().st_mtime < time.time() - _SCRATCH_SECONDS:
                path.unlink()


def _stop_on_signals() -> threading.Event:
    stopping = threading.Event()
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN or number != signal.SIGHUP:  # Under nohup.
            signal.signal(number, lambda *_: stopping.set())
    return stopping


def supervise(parts: Mapping[str, Part]) -> None:
    """Runs each part in a process, and starts it again if it dies, until a signal says to stop."""
    stopping, lifeline = _stop_on_signals(), os.pipe()
    scratch = tempfile.mkdtemp(prefix="bayesd-")  # A part that is killed clears up nothing.
    gc.freeze()  # Collections would unshare the imported libraries, and slow the exit.

    def start(name: str) -> BaseProcess:
        arguments = (parts[name].run, lifeline, scratch)
        (process := _FORK.Process(target=_run_part, args=arguments, name=name)).start()
        return process

    running, swept_at = {name: start(name) for name in parts}, time.monotonic()
    gc.enable()
    while not stopping.is_set():
        time.sleep(0.1)
        if time.monotonic() > swept_at + _SCRATCH_SECONDS / 24:
            _sweep(scratch)
            swept_at = time.monotonic()
        for name, process in running.items():
            if not process.is_alive() and not stopping.is_set():
                log.warning("The %s process ended with %s; restarting it.", name, process.exitcode)
                _end(process, parts[name], orderly=False)
                time.sleep(_RESTART_SECONDS)
                running[name] = start(name)
    for name, process in running.items():
        _end(process, parts[name], orderly=True)
    shutil.rmtree(scratch, ignore_errors=True)

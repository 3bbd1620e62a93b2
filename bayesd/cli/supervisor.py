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
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from bayesd.schemas.errors import UnavailableError
from bayesd.store.allocator import keep_freed_memory
from bayesd.store.logs import log, log_failure_to_start, start_logging
from bayesd.store.settings import Settings

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_KILLED = (-signal.SIGKILL, -signal.SIGTERM)
_RESTART_SECONDS = 0.5
_SCRATCH_SECONDS = 86_400


@dataclass(frozen=True)
class Part:
    """One process of the service. Its functions must pickle, to reach a spawned process."""

    run: Callable[[Callable[[], None]], None]
    """Given a function to call once it has started up."""
    drain_seconds: float = 0
    """The time between SIGTERM and SIGKILL."""
    before: Callable[[], None] | None = None
    """Called in the part's process. What this starts is not killed with the part."""
    after: Callable[[int, bool], None] | None = None
    """Given the part's id and whether it was told to stop, once all of its processes are dead."""


def _run_part(
    settings: Settings, part: Part, ends: tuple[Connection, Connection], scratch: str
) -> None:
    """`ends` are those of a pipe to the supervisor: the part's own, and the other."""
    gc.disable()  # The part turns it on when it has loaded its libraries.
    keep_freed_memory()
    start_logging(settings.log_level)
    tempfile.tempdir = os.environ["TMPDIR"] = scratch
    lifeline, supervisors = ends
    supervisors.close()
    if part.before:
        part.before()
    # In a group of its own, a part gets no Ctrl-C, and can be ended with all that it has started.
    # Not a session: Linux may share the CPU equally among those, however nice they are.
    os.setpgid(0, 0)
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # It may still write to the terminal.
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    has_started = threading.Event()

    def started() -> None:
        has_started.set()
        lifeline.send(multiprocessing.current_process().name)

    def die_with_supervisor() -> None:
        lifeline.poll(None)  # Nothing is sent this way, so only its closing ends the wait.
        shutil.rmtree(scratch, ignore_errors=True)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=die_with_supervisor, daemon=True).start()
    try:
        part.run(started)
    except Exception as error:
        if has_started.is_set():
            log.exception("The process failed.")
        else:
            log_failure_to_start(error)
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
        if part.after:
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


def supervise(settings: Settings, parts: Mapping[str, Part]) -> None:
    """Runs each part in a process, and starts it again if it dies, until a signal says to stop.

    Raises `UnavailableError` if a part fails that has never started up: it would only fail again.
    """
    context: Any = multiprocessing.get_context(settings.start_method)
    stopping, (lifeline, reports) = _stop_on_signals(), context.Pipe()
    scratch = tempfile.mkdtemp(prefix="bayesd-")  # A part that is killed clears up nothing.
    running: dict[str, BaseProcess] = {}
    proven: set[str] = set()
    gc.freeze()  # Collections would unshare the imported libraries, and slow the exit.
    gc.enable()

    def start(name: str) -> None:
        arguments = (settings, parts[name], (lifeline, reports), scratch)
        (process := context.Process(target=_run_part, args=arguments, name=name)).start()
        running[name] = process

    def restart(name: str) -> None:
        code = running[name].exitcode
        if name not in proven and code not in _KILLED:
            raise UnavailableError(
                f"The {name} cannot start here (exit code {code}); the lines above say why. If "
                "they name a library, install bayesd again in a new virtual environment."
            )
        log.warning("The %s process ended with %s; restarting it.", name, code)
        _end(running.pop(name), parts[name], orderly=False)
        time.sleep(_RESTART_SECONDS)
        start(name)

    try:
        for name in parts:
            start(name)
        swept_at = time.monotonic()
        while not stopping.is_set():
            time.sleep(0.1)
            if time.monotonic() > swept_at + _SCRATCH_SECONDS / 24:
                _sweep(scratch)
                swept_at = time.monotonic()
            dead = [name for name in parts if not running[name].is_alive()]
            while reports.poll():
                proven.add(reports.recv())
            for name in dead:
                if not stopping.is_set():
                    restart(name)
    finally:
        for name in filter(running.__contains__, parts):
            _end(running[name], parts[name], orderly=True)
        shutil.rmtree(scratch, ignore_errors=True)

"""Keeps the service's processes running, and leaves none of them behind."""

import gc
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.process import BaseProcess

from store.logs import log

# Forked, so that the libraries are imported once and their memory is shared.
_FORK = multiprocessing.get_context("fork")
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_RESTART_SECONDS = 0.5


@dataclass(frozen=True)
class Part:
    run: Callable[[], None]
    drain_seconds: float = 0
    """The time between SIGTERM and SIGKILL."""
    after: Callable[[int], None] = lambda _: None
    """Given the part's process id, once it and all that it started are dead."""


def _run_part(part: Callable[[], None], lifeline: tuple[int, int]) -> None:
    # In a group of its own, a part gets no Ctrl-C, and can be ended with all that it has started.
    os.setsid()
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    reading, writing = lifeline
    os.close(writing)

    def die_with_supervisor() -> None:
        os.read(reading, 1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=die_with_supervisor, daemon=True).start()
    try:
        part()
    except Exception:
        log.exception("The process failed.")
        os._exit(1)


def _end(process: BaseProcess, part: Part) -> None:
    assert process.pid is not None
    if part.drain_seconds:
        process.terminate()
        process.join(part.drain_seconds)
    process.kill()
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.join()
    try:
        part.after(process.pid)
    except Exception:
        log.exception("Could not clear up after the %s process.", process.name)


def supervise(parts: Mapping[str, Part]) -> None:
    """Runs each part in a process, and starts it again if it dies, until a signal says to stop."""
    stopping = threading.Event()
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN or number != signal.SIGHUP:  # Under nohup.
            signal.signal(number, lambda *_: stopping.set())
    lifeline = os.pipe()
    gc.freeze()  # Collections would unshare the imported libraries, and slow the exit.

    def start(name: str) -> BaseProcess:
        process = _FORK.Process(target=_run_part, args=(parts[name].run, lifeline), name=name)
        process.start()
        return process

    running = {name: start(name) for name in parts}
    gc.enable()
    while not stopping.is_set():
        time.sleep(0.1)
        for name, process in running.items():
            if not process.is_alive() and not stopping.is_set():
                log.warning("The %s process ended with %s; restarting it.", name, process.exitcode)
                _end(process, parts[name])
                time.sleep(_RESTART_SECONDS)
                running[name] = start(name)
    for name, process in running.items():
        _end(process, parts[name])

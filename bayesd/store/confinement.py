"""A child process for files that cannot be trusted, on which HDF5 may crash, or loop for ever."""

import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

_FATAL = (signal.SIGXCPU, signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGFPE)


def run_apart(code: str, *arguments: str | Path) -> bytes | None:
    """What the code prints, or None if it crashed or ran out of the time that it had allowed."""
    child = subprocess.run([sys.executable, "-P", "-c", code, *arguments], capture_output=True)
    if -child.returncode in _FATAL:
        return None
    child.check_returncode()
    return child.stdout


def allow(seconds: float, memory_bytes: int) -> None:
    """Called in the child: it may use this much more CPU time, and this much memory in all."""
    for kind, most in (
        (resource.RLIMIT_CORE, 0),
        (resource.RLIMIT_CPU, int(time.process_time() + seconds)),
        (resource.RLIMIT_DATA, memory_bytes),
    ):
        hard = resource.getrlimit(kind)[1]
        resource.setrlimit(
            kind, (most if hard == resource.RLIM_INFINITY else min(most, hard), hard)
        )


def allow_reading(path: Path) -> None:
    size = path.stat().st_size
    allow(2 + size / 2e7, 2**30 + 4 * size)

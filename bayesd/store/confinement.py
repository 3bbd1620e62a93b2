"""A child process for files that cannot be trusted, on which HDF5 may crash, or loop for ever."""

import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil

_FATAL = (signal.SIGXCPU, signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGFPE)


def run_apart(code: str, *arguments: str | Path) -> bytes | None:
    """What the code prints, or None if it crashed or ran out of the time that it had allowed."""
    child = subprocess.run([sys.executable, "-P", "-c", code, *arguments], capture_output=True)
    if -child.returncode in _FATAL:
        return None
    child.check_returncode()
    return child.stdout


def _limit(kind: int, most: int) -> None:
    hard = resource.getrlimit(kind)[1]
    resource.setrlimit(kind, (most if hard == resource.RLIM_INFINITY else min(most, hard), hard))


def allow_open_files(needed: int) -> int:
    """Raises the limit, which is 256 on a Mac. Returns how many of those needed are allowed."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY and soft < needed:
        _limit(resource.RLIMIT_NOFILE, needed)
    return needed if hard == resource.RLIM_INFINITY else min(needed, hard)


def allow_memory(more_bytes: int) -> None:
    """From now on, this process fails to allocate past this much beyond its present size."""
    # Linux counts the data segments. macOS counts the whole address space, which starts at
    # hundreds of gigabytes, and refuses a limit below that.
    size = psutil.Process().memory_info()
    _limit(resource.RLIMIT_DATA, getattr(size, "data", size.vms) + more_bytes)


def allow(seconds: float, memory_bytes: int) -> None:
    """Called in the child: it may use this much more CPU time, and this much more memory."""
    _limit(resource.RLIMIT_CORE, 0)
    _limit(resource.RLIMIT_CPU, int(time.process_time() + seconds))
    allow_memory(memory_bytes)


def allow_reading(path: Path) -> None:
    size = path.stat().st_size
    allow(2 + size / 2e7, 2**30 + 4 * size)

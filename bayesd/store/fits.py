"""Opens the file of a fit, and only if it is intact."""

import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import orjson

from bayesd.schemas.archive import Archive
from bayesd.schemas.errors import JobDeletedError
from bayesd.store import netcdf
from bayesd.store.backend import Backend
from bayesd.store.integrity import Damage, checksum, decoding, reported, verify
from bayesd.store.jobs import JobRow

_REMEDY = "Delete the job and send its request again, or have the file restored from a backup."
_TRIAL = """
import pathlib, resource, sys, time
from bayesd.store import netcdf
path = pathlib.Path(sys.argv[1])
seconds = int(time.process_time() + 2 + path.stat().st_size / 2e7)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 1))
try:
    netcdf.read(path)
except Exception:
    pass
"""
_FATAL = (signal.SIGXCPU, signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGFPE)


def read_fit[T](
    backend: Backend, row: JobRow, decode: Callable[[Archive], T], is_coherent: Callable[[T], bool]
) -> T:
    """The decoded fit of a job that has succeeded.

    A file with no checksum is examined instead, by `is_coherent` among other things. If it passes,
    its checksum is recorded. Raises `DamagedError`, or `JobDeletedError` if the job is gone.
    """

    def load(path: Path) -> T:
        verify(path, row.file_checksum, row.file_bytes)
        if row.file_checksum is not None:
            return decode(netcdf.read(path))
        _try_reading(path)
        with decoding():
            fit = decode(archive := netcdf.read(path))
            if not (_agrees(archive, row) and is_coherent(fit)):
                raise Damage
        backend.jobs.record_checksum(row, checksum(path))
        return fit

    if row.file is None:
        raise JobDeletedError
    with reported(f"The file of job {row.id}", _REMEDY):
        try:
            return backend.files.load(row.id, row.file, load)
        except FileNotFoundError:
            if (now := backend.jobs.get(row.id)) and now.file:
                raise
            raise JobDeletedError from None


def _try_reading(path: Path) -> None:
    """In a process of its own, as HDF5 can crash on a damaged file, or loop for ever."""
    trial = subprocess.run([sys.executable, "-P", "-c", _TRIAL, path], capture_output=True)
    if -trial.returncode in _FATAL:
        raise Damage
    trial.check_returncode()


def _agrees(archive: Archive, row: JobRow) -> bool:
    """Whether the file and the row are the same in what they both state."""
    recipe, verdict = (orjson.loads(archive.attributes[name]) for name in ("recipe", "verdict"))
    in_file = recipe | recipe["sampling"] | verdict
    in_row = (row.submission or {}) | (row.outcome or {})
    shared = ("statements", "seed", "dropped_rows", "method", "plan", "converged")
    return all(in_file[name] == in_row[name] for name in shared)

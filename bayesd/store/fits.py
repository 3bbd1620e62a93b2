"""Opens the file of a fit, and only if it is intact."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from pathlib import Path

import orjson

from bayesd.schemas.archive import Archive
from bayesd.schemas.errors import JobDeletedError
from bayesd.store import netcdf
from bayesd.store.backend import Backend
from bayesd.store.confinement import run_apart
from bayesd.store.integrity import Damage, checksum, decoding, reported, verify
from bayesd.store.jobs import JobRow

_REMEDY = "Delete the job and send its request again, or have the file restored from a backup."
_TRIAL = """
import contextlib, pathlib, sys
from bayesd.store import confinement, netcdf
confinement.allow_reading(path := pathlib.Path(sys.argv[1]))
with contextlib.suppress(Exception):
    netcdf.read(path)
"""
MAPPED_BYTES = 2**22
"""A larger file is read only as far as each question needs."""


def read_fit[T](
    backend: Backend, row: JobRow, decode: Callable[[Archive], T], is_coherent: Callable[[T], bool]
) -> T:
    """The decoded fit of a job that has succeeded.

    A file with no checksum is examined instead, by `is_coherent` among other things. If it passes,
    its checksum is recorded. Raises `DamagedError`, or `JobDeletedError` if the job is gone.
    """

    def load(path: Path) -> T:
        if row.file_checksum is not None and (row.file_bytes or 0) > MAPPED_BYTES:
            status = path.stat()
            _verify_once(
                path, row.file_checksum, row.file_bytes, (status.st_ino, status.st_ctime_ns)
            )
            return decode(netcdf.read(path, mapped=True))
        verify(path, row.file_checksum, row.file_bytes)
        if row.file_checksum is not None:
            return decode(netcdf.read(path))
        if run_apart(_TRIAL, path) is None:
            raise Damage
        with decoding():
            fit = decode(archive := netcdf.read(path))
            if not (_agrees(archive, row) and is_coherent(fit)):
                raise Damage
        backend.jobs.record_checksum(row, checksum(path))
        return fit

    return _load(backend, row, load)


def verified_file(backend: Backend, row: JobRow) -> Path:
    """Where the file of a job that has succeeded can be read. Raises as `read_fit` does."""
    return _load(backend, row, lambda path: verify(path, row.file_checksum, row.file_bytes))


@lru_cache(4096)
def _verify_once(path: Path, expected: int, size: int, _version: Hashable) -> None:
    """A large file would otherwise be read whole each time that it comes back into a cache."""
    verify(path, expected, size)


def _load[T](backend: Backend, row: JobRow, load: Callable[[Path], T]) -> T:
    if row.file is None:
        raise JobDeletedError
    with reported(f"The file of job {row.id}", _REMEDY):
        try:
            return backend.files.load(row.id, row.file, load)
        except FileNotFoundError:
            if (now := backend.jobs.get(row.id)) and now.file:
                raise
            raise JobDeletedError from None


def _agrees(archive: Archive, row: JobRow) -> bool:
    """Whether the file and the row are the same in what they both state."""
    recipe, verdict = (orjson.loads(archive.attributes[name]) for name in ("recipe", "verdict"))
    in_file = recipe | recipe["sampling"] | verdict
    in_row = (row.submission or {}) | (row.outcome or {})
    shared = ("statements", "seed", "dropped_rows", "method", "plan", "converged")
    return all(in_file[name] == in_row[name] for name in shared)

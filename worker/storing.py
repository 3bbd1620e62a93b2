"""How a worker's outcome is stored: a fit as a file, and a failure as a problem."""

import errno
import secrets
from typing import Any

from bayesd.schemas.archive import Archive
from bayesd.schemas.errors import BayesdError, FitError
from bayesd.store import netcdf
from bayesd.store.backend import Backend
from bayesd.store.integrity import checksum
from bayesd.worker.lease import Lease

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# The default summary of a fit up to this size is kept in its row, at about 400 bytes a parameter.
MOST_SUMMARISED = 20_000

type Columns = dict[str, Any]
"""The columns of a row that describe its result."""


def fresh_name(job: str, suffix: str = "") -> str:
    """No other attempt writes to this name, so no reader can ever meet a file that changes."""
    return f"{job}-{secrets.token_hex(6)}{suffix}"


def store(backend: Backend, lease: Lease, archive: Archive, folder: str, file: str) -> Columns:
    def write() -> Columns:
        with backend.files.writing(folder, file) as path:
            netcdf.write(archive, path)
            size, total = path.stat().st_size, checksum(path)
        return {"file": file, "file_bytes": size, "file_checksum": total}

    return lease.patiently(write)


def explain(error: Exception) -> BayesdError:
    if isinstance(error, BayesdError):
        return error
    if isinstance(error, MemoryError):
        return FitError("The job ran out of memory. Try fewer draws or a smaller model.")
    if isinstance(error, OSError) and error.errno in NO_ROOM:
        return FitError("The service's data folder is full, so the result could not be stored.")
    return BayesdError(f"The job met an internal fault ({type(error).__name__}); the log has more.")

"""What the service needs of its machine. What is lacking is made up for, or named with a remedy."""

import os
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from bayesd.store.settings import Settings

_LEAST_SQLITE = (3, 35)  # For RETURNING.
# macOS's is Accelerate, which reads the last.
_BLAS_THREADS = (
    "OPENBLAS_NUM_THREADS",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def require_unix() -> None:
    if sys.platform == "win32":
        raise click.ClickException(
            "The service does not run on Windows. Run it in WSL or in Docker; "
            "the commands that fit and analyse can then use it from here."
        )


def require_sqlite(settings: "Settings") -> None:
    remedy = "Use a Python that brings its own, as those of uv and conda do"
    try:
        import sqlite3
    except ImportError:
        raise click.ClickException(f"This Python cannot load SQLite. {remedy}.") from None
    is_used = not (settings.database_url and settings.broker_url)
    if is_used and sqlite3.sqlite_version_info < _LEAST_SQLITE:
        raise click.ClickException(
            f"This Python has SQLite {sqlite3.sqlite_version}, and bayesd needs "
            f"{'.'.join(map(str, _LEAST_SQLITE))} or later. {remedy}, or set BAYESD_DATABASE_URL "
            "and BAYESD_BROKER_URL."
        )


def settle_environment() -> None:
    """Sets what libraries read as they load, here and in every process that is started later."""
    # Sums split over threads round differently, so a seed would depend on the number of cores.
    os.environ.update(dict.fromkeys(_BLAS_THREADS, "1"))
    # A spawned process would import a file such as random.py from the working folder.
    os.environ["PYTHONSAFEPATH"] = "1"
    # Celery lets these override its configuration, and they are meant for some other program.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]


def _is_writable(folder: str | Path) -> bool:
    try:
        (folder := Path(folder).expanduser()).mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except (OSError, RuntimeError):  # The second is for a user who has no home.
        return False
    return True


def provide_caches(spare: Path) -> None:
    """numba and PyTensor fail to load with no cache to write. If need be, theirs go in `spare`."""
    usual = "~/Library/Caches" if sys.platform == "darwin" else os.environ.get("XDG_CACHE_HOME")
    spare = spare.absolute()
    if not any(
        map(_is_writable, filter(None, [os.environ.get("NUMBA_CACHE_DIR"), usual or "~/.cache"]))
    ):
        os.environ["NUMBA_CACHE_DIR"] = str(spare / "numba")
    if not _is_writable("~/.pytensor"):  # Of two flags the later counts, so the operator's holds.
        flags = (f"base_compiledir='{spare / 'pytensor'}'", os.environ.get("PYTENSOR_FLAGS"))
        os.environ["PYTENSOR_FLAGS"] = ",".join(filter(None, flags))

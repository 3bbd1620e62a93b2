"""Files that are either whole or absent."""

import os
import shutil
import time
import uuid
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


class Files:
    """One folder for each job, so that deleting a job is deleting its folder."""

    def __init__(self, root: Path) -> None:
        self._root = root
        root.mkdir(exist_ok=True)

    def path(self, job: str, name: str) -> Path:
        return self._root / job / name

    def create(self, job: str) -> None:
        (self._root / job).mkdir()
        _sync(self._root)

    @contextmanager
    def writing(self, job: str, name: str) -> Iterator[Path]:
        """A temporary path. What was written there is on disk under `name` when the block ends."""
        draft = self.path(job, f"{name}.part")
        try:
            yield draft
            _sync(draft)
            draft.rename(self.path(job, name))
            _sync(draft.parent)
        finally:
            draft.unlink(missing_ok=True)

    def write(self, job: str, name: str, content: bytes) -> None:
        with self.writing(job, name) as path:
            path.write_bytes(content)

    def remove(self, job: str, name: str) -> None:
        self.path(job, name).unlink(missing_ok=True)

    def remove_starting(self, job: str, prefix: str) -> None:
        for path in (self._root / job).glob(f"{prefix}*"):
            path.unlink(missing_ok=True)

    def remove_strays(self, jobs: Container[str], older_than_seconds: float) -> None:
        """Removes what a process left that was killed while it added or deleted a job.

        A folder that holds a fit is kept even with no row, in case it is the table that was lost.
        """
        for folder in self._root.glob("*/"):
            if folder.name in jobs or (folder.suffix != ".removed" and any(folder.glob("*.nc"))):
                continue
            with suppress(FileNotFoundError):
                if folder.stat().st_mtime < time.time() - older_than_seconds:
                    shutil.rmtree(folder)

    def remove_all(self, job: str) -> None:
        # Renamed first, so that a worker which is still writing cannot leave a file behind.
        doomed = self._root / f"{uuid.uuid4().hex}.removed"
        try:
            (self._root / job).rename(doomed)
        except FileNotFoundError:
            return
        shutil.rmtree(doomed)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

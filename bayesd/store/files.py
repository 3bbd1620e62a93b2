"""Files that are either whole or absent, and that never change once they are written."""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bayesd.store.integrity import verify


class Files:
    """One folder for each job or dataset, so that deleting it is deleting its folder."""

    def __init__(self, root: Path) -> None:
        self._root = root
        root.mkdir(parents=True, exist_ok=True)

    def path(self, folder: str, name: str) -> Path:
        """Where the file can be read. Raises `FileNotFoundError` if there is none."""
        (path := self._root / folder / name).stat()
        return path

    def load[T](self, folder: str, name: str, reader: Callable[[Path], T]) -> T:
        """What `reader` makes of the file. It is for the reader to raise `Damage`."""
        return reader(self.path(folder, name))

    def read(self, folder: str, name: str, checksum: int | None, size: int | None = None) -> bytes:
        """The content. Raises `Damage` or `FileNotFoundError` unless it is as it was written."""
        return self.load(folder, name, lambda path: verify(path.read_bytes(), checksum, size))

    def verified(self, folder: str, name: str, checksum: int | None, size: int | None) -> Path:
        """Like `read`, for content that need not be in memory."""
        return self.load(folder, name, lambda path: verify(path, checksum, size))

    @contextmanager
    def writing(self, folder: str, name: str) -> Iterator[Path]:
        """A temporary path. What was written there is stored under `name` when the block ends."""
        (self._root / folder).mkdir(exist_ok=True)
        with draft_in(self._root / folder) as draft:
            yield draft
            # No one looks for it before its row says so. So it can be renamed first, and on most
            # file systems one wait for the disk then covers the file, its name and its folder.
            kept = draft.rename(draft.with_name(name))
            for path in (kept, kept.parent, self._root):
                sync(path)

    def write(self, folder: str, name: str, content: bytes) -> None:
        with self.writing(folder, name) as path:
            path.write_bytes(content)

    def names(self, folder: str) -> list[str]:
        return [path.name for path in (self._root / folder).glob("*")]

    def untouched_since(self, moment: float) -> Iterator[tuple[str, list[str]]]:
        """Each folder in which nothing was written after that time, with its files' names."""
        for folder in self._root.glob("*/"):
            with suppress(FileNotFoundError):
                if folder.stat().st_mtime < moment:
                    yield folder.name, self.names(folder.name)

    def remove(self, folder: str, name: str) -> None:
        (self._root / folder / name).unlink(missing_ok=True)

    def remove_all(self, folder: str) -> None:
        # A worker may be adding a file. It removes that itself, once it finds its job gone.
        for path in (self._root / folder).glob("*"):
            path.unlink(missing_ok=True)
        with suppress(OSError):
            (self._root / folder).rmdir()

    def check(self) -> None:
        """Raises `OSError` unless a file could be stored now."""
        with draft_in(self._root) as probe:
            probe.write_bytes(bytes(2**16))


@contextmanager
def draft_in(folder: Path) -> Iterator[Path]:
    draft = folder / f"{uuid.uuid4().hex}.part"
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

"""A backup is a data folder of one machine, whatever the storage that it was copied from.

So a restore also moves a service from one kind of storage to another.
"""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from schemas.errors import ConflictError, NotFoundError
from schemas.jobs import UNFINISHED
from store.backend import TASK_FILE, Backend
from store.database import datasets, jobs, keys
from store.datasets import TABLE_FILE
from store.files import Files
from store.migrations import upgrade
from store.settings import Settings

type _Row = dict[str, Any]


def back_up(source: Backend, folder: Path) -> int:
    if folder.exists() and any(folder.iterdir()):
        raise ConflictError(f"{folder} is not empty.")
    # Under another name until it is whole, so that one which was cut short cannot pass for one.
    folder = folder.resolve()
    draft = folder.with_name(f"{folder.name}.part")
    if draft.exists():
        raise ConflictError(f"{draft} is in the way. It may be a backup that was cut short.")
    with _opened(draft) as target:
        count = _copy(source, target)
    draft.rename(folder)
    return count


def restore_from(folder: Path, target: Backend) -> int:
    if not (folder / "jobs.sqlite").exists() or folder.suffix == ".part":
        raise NotFoundError(f"There is no whole backup at {folder}.")
    if any(_select(target, table.select().limit(1)) for table in (jobs, datasets, keys)):
        raise ConflictError(
            "The storage already holds jobs, datasets or keys. Restore to a new one."
        )
    with _opened(folder) as source:
        return _copy(source, target)


@contextmanager
def _opened(folder: Path) -> Iterator[Backend]:
    settings = Settings.model_construct(data_dir=folder)  # The environment describes other storage.
    upgrade(settings)
    backend = Backend(settings)
    try:
        yield backend
    finally:
        backend.engine.dispose()


def _select(backend: Backend, query: sa.Executable) -> list[_Row]:
    with backend.engine.connect() as connection:
        return [dict(row) for row in connection.execute(query).mappings()]


def _insert(backend: Backend, table: sa.Table, row: _Row) -> None:
    """The row is numbered anew, so that the database's own count stays right."""
    with backend.engine.connect() as connection:
        connection.execute(table.insert(), {k: v for k, v in row.items() if k != "number"})


def _copy(source: Backend, target: Backend) -> int:
    for key in _select(source, keys.select()):
        _insert(target, keys, key)
    for dataset in _select(source, datasets.select().order_by(datasets.c.number)):
        if _copy_file(source.dataset_files, target.dataset_files, dataset["folder"], TABLE_FILE):
            _insert(target, datasets, dataset)
    # Cached results are left out: they are computed again on request.
    fits = sa.select(jobs.c.id).where(jobs.c.parent.is_(None)).order_by(jobs.c.number)
    return sum(_copy_job(source, target, fit["id"]) for fit in _select(source, fits))


def _copy_job(source: Backend, target: Backend, job: str) -> bool:
    """False for one that was deleted meanwhile. One that ends meanwhile is read again."""
    for _ in range(3):
        for row in _select(source, jobs.select().where(jobs.c.id == job)):
            is_unfinished = row["status"] in UNFINISHED
            name = TASK_FILE if is_unfinished and row["task"] is None else row["file"]
            if name is None or _copy_file(source.files, target.files, job, name):
                waiting = {"status": "queued", "due_at": 0, "worker": None, "progress": None}
                _insert(target, jobs, row | waiting if is_unfinished else row)
                return True
            time.sleep(1)  # A deletion removes the files before the row.
            break
        else:
            return False
    raise NotFoundError(f"The file of job {job} is missing. Delete that job, and try again.")


def _copy_file(source: Files, target: Files, folder: str, name: str) -> bool:
    try:
        original = source.path(folder, name).open("rb")
    except FileNotFoundError:
        return False
    with original, target.writing(folder, name) as path, path.open("wb") as copy:
        shutil.copyfileobj(original, copy)
    return True

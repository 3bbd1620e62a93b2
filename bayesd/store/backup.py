"""A backup is a data folder of one machine, whatever the storage that it was copied from.

So a restore also moves a service from one kind of storage to another. Both verify what they copy.
"""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import sqlalchemy as sa

from bayesd.schemas.errors import ConflictError, DamagedError, NotFoundError
from bayesd.schemas.jobs import UNFINISHED
from bayesd.store.backend import TASK_FILE, Backend
from bayesd.store.database import connect, datasets, is_damage, jobs, keys, signing_secrets
from bayesd.store.datasets import TABLE_FILE, DatasetRow
from bayesd.store.files import Files, sync
from bayesd.store.integrity import Damage, checksum, verify
from bayesd.store.migrations import SEAL_FILE, upgrade
from bayesd.store.settings import Settings

type _Row = dict[str, Any]

_TABLES = "jobs.sqlite"


def back_up(source: Backend, folder: Path) -> int:
    """Returns the number of jobs. Raises `DamagedError`, and makes no backup, if any is lost."""
    if folder.exists() and any(folder.iterdir()):
        raise ConflictError(f"{folder} is not empty.")
    # Under another name until it is whole, so that one which was cut short cannot pass for one.
    folder = folder.resolve()
    draft = folder.with_name(f"{folder.name}.part")
    if draft.exists():
        raise ConflictError(f"{draft} is in the way. It may be a backup that was cut short.")
    with _opened(draft) as target:
        count, lost = _copy(source, target)
    if lost:
        shutil.rmtree(draft)
        raise DamagedError(
            f"These are damaged or missing: {', '.join(lost)}. Put their files back from an "
            "earlier backup, or delete them, and try again."
        )
    (draft / SEAL_FILE).write_bytes(_seal(draft))
    sync(draft / SEAL_FILE)
    draft.rename(folder)
    return count


def restore_from(folder: Path, target: Backend) -> int:
    """Returns the number of jobs, and leaves the backup as it is.

    Raises `DamagedError` at once if its tables are damaged. If only some jobs or datasets are, it
    does so after restoring all the others.
    """
    if not (folder / _TABLES).exists() or folder.suffix == ".part":
        raise NotFoundError(f"There is no whole backup at {folder}.")
    tables = (jobs, datasets, keys, signing_secrets)
    if any(_select(target, table.select().limit(1)) for table in tables):
        raise ConflictError(
            "The storage already holds jobs, datasets or keys. Restore to a new one."
        )
    with TemporaryDirectory(dir=target.settings.data_dir) as scratch:
        _mirror(folder.resolve(), Path(scratch))
        with _opened(Path(scratch)) as source:
            count, lost = _copy(source, target)
    if lost:
        raise DamagedError(
            f"These are damaged or missing in the backup: {', '.join(lost)}. All else was "
            f"restored, with {count:,} jobs. For those too, restore another backup to new storage."
        )
    return count


def _seal(folder: Path) -> bytes:
    return b"%08x\n" % checksum(folder / _TABLES)


def _mirror(backup: Path, scratch: Path) -> None:
    """Makes a data folder of the backup's files and a copy of its tables, which may be migrated."""
    for path in backup.glob(f"{_TABLES}*"):
        shutil.copyfile(path, scratch / path.name)
    for name in ("jobs", "datasets"):
        if (backup / name).exists():
            (scratch / name).symlink_to(backup / name)
    seal = backup / SEAL_FILE
    if not (seal.read_bytes() == _seal(scratch) if seal.exists() else _is_well_formed(scratch)):
        raise DamagedError(f"{backup / _TABLES} is damaged. Restore another backup.")


def _is_well_formed(folder: Path) -> bool:
    """What SQLite can tell of tables that have no checksum."""
    engine = connect(Settings.model_construct(data_dir=folder))
    try:
        with engine.connect() as connection:
            verdict = connection.exec_driver_sql("PRAGMA integrity_check").scalar()
            return verdict == "ok" and sa.inspect(connection).has_table(jobs.name)
    except sa.exc.DatabaseError as error:
        if is_damage(error):
            return False
        raise
    finally:
        engine.dispose()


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


def _copy(source: Backend, target: Backend) -> tuple[int, list[str]]:
    """The number of jobs copied, and the jobs and datasets that are damaged or missing."""
    for table in (keys, signing_secrets):
        for row in _select(source, table.select()):
            _insert(target, table, row)
    count, lost = 0, []
    for row in _select(source, datasets.select().order_by(datasets.c.number)):
        dataset = DatasetRow(**row)
        ends = (source.dataset_files, target.dataset_files)
        if _copy_file(*ends, dataset.folder, TABLE_FILE, dataset.verify):
            _insert(target, datasets, row)
        elif source.datasets.in_folders([dataset.folder]):
            lost.append(f"dataset {dataset.id}")
    # Cached results and the shares of unfinished batches are left out, to be computed again.
    fits = sa.select(jobs.c.id).where(jobs.c.parent.is_(None)).order_by(jobs.c.number)
    for fit in _select(source, fits):
        try:
            count += _copy_job(source, target, fit["id"])
        except Damage:
            lost.append(f"job {fit['id']}")
    return count, lost


def _copy_job(source: Backend, target: Backend, job: str) -> bool:
    """False for one that is being deleted. One that ends meanwhile is read again."""
    tried = None
    while rows := _select(source, jobs.select().where(jobs.c.id == job)):
        [row] = rows
        name, expected, size = row["file"], row["file_checksum"], row["file_bytes"]
        if row["status"] == "succeeded" and name is None:
            break
        if row["status"] in UNFINISHED:
            row |= {"status": "queued", "due_at": 0, "worker": None, "progress": None}
            row |= {"losses": 0, "lost_with": None}  # The rows get other numbers.
            if row["task"] is None:
                # Until the job has ended, its `file_bytes` is a guess at its fit's.
                name, expected, size = TASK_FILE, row["task_checksum"], None
            else:
                verify(row["task"], row["task_checksum"])
        check = partial(verify, expected=expected, size=size)
        if name is None or _copy_file(source.files, target.files, job, name, check):
            _insert(target, jobs, row)
            return True
        if name == tried:
            raise Damage
        tried = name
    return False


def _copy_file(
    source: Files, target: Files, folder: str, name: str, check: Callable[[Path], Path]
) -> bool:
    """False if the file is missing, or `check` finds it damaged."""
    try:
        original = source.load(folder, name, check).open("rb")
    except (Damage, FileNotFoundError):
        return False
    with original, target.writing(folder, name) as path, path.open("wb") as copy:
        shutil.copyfileobj(original, copy)
    return True

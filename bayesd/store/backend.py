"""Everything that a process needs in order to reach the stored state."""

import copy
from typing import Any, Self

from bayesd.store.callbacks import Callbacks
from bayesd.store.database import LOCAL_OWNER, connect
from bayesd.store.datasets import Datasets
from bayesd.store.files import Files
from bayesd.store.integrity import checksum
from bayesd.store.jobs import JobRow, Jobs
from bayesd.store.keys import Keys
from bayesd.store.notices import Notices, PipedNotices
from bayesd.store.queue import celery_app, publish
from bayesd.store.settings import Settings
from bayesd.store.slots import Slots
from bayesd.store.workers import Workers

TASK_FILE = "task"
# A task or a result up to this size is kept in its row, which saves a file and a wait for the disk.
IN_ROW_BYTES = 2**16


def task_file(job: str, parent: str | None) -> str:
    return f"{job}-{TASK_FILE}" if parent else TASK_FILE


def _files(settings: Settings, prefix: str) -> Files:
    if settings.files_url:
        from bayesd.store.bucket import Bucket

        return Bucket(settings, prefix)
    return Files(settings.data_dir / prefix)


def _notices(settings: Settings) -> Notices:
    if settings.broker_url:
        from bayesd.store.redis_notices import RedisNotices

        return RedisNotices(settings.broker_url)
    return PipedNotices(settings.data_dir / "notices")


class Backend:
    def __init__(self, settings: Settings, slots: Slots | None = None) -> None:
        self.settings = settings
        self.engine = connect(settings, slots=slots)
        hasty = self.engine if settings.database_url else connect(settings, durable=False)
        self.leases = Jobs(hasty, settings.lease_seconds)
        """For claims and renewals. If a power cut undoes one, the job is merely run again."""
        self.files = _files(settings, "jobs")
        self.dataset_files = _files(settings, "datasets")
        self.keys = Keys(self.engine)
        self.callbacks = Callbacks(self.engine)
        self.workers = Workers(self.engine, settings.lease_seconds)
        self.broker = celery_app(settings)
        self.notices = _notices(settings)
        self._confine(LOCAL_OWNER)

    def _confine(self, owner: str) -> None:
        self.owner = owner
        self.jobs = Jobs(self.engine, self.settings.lease_seconds, owner)
        self.datasets = Datasets(self.engine, self.dataset_files, owner)

    def of(self, owner: str) -> Self:
        """A view through which only this owner's jobs and datasets can be found."""
        view = copy.copy(self)
        view._confine(owner)
        return view

    def enqueue(self, job: str, parent: str | None, task: bytes, **values: Any) -> JobRow | None:
        """Stores the task, then the row, and only then sends a message. None as for `Jobs.add`."""
        in_row = len(task) <= IN_ROW_BYTES
        if not in_row:
            self.files.write(parent or job, task_file(job, parent), task)
        values |= {"task": task if in_row else None, "task_checksum": checksum(task)}
        # If this raises, the row may have been stored all the same. So the file is the reaper's.
        if row := self.jobs.add(id=job, parent=parent, **values):
            publish(self.broker, [row])
        return row

    def delete_job(self, job: str) -> None:
        # The row goes last, so that a deletion which is cut short can be repeated.
        if self.jobs.cancel(job):
            self.jobs.release_file(job)
            self.files.remove_all(job)
            self.jobs.delete(job)

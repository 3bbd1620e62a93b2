"""Everything that a process needs in order to reach the stored state."""

import copy
from typing import Self

from store.database import LOCAL_OWNER, connect
from store.datasets import Datasets
from store.files import Files
from store.jobs import Jobs
from store.keys import Keys
from store.queue import celery_app
from store.settings import Settings

TASK_FILE = "task"


def _files(settings: Settings, prefix: str) -> Files:
    if settings.files_url:
        from store.bucket import Bucket

        return Bucket(settings, prefix)
    return Files(settings.data_dir / prefix)


class Backend:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.engine = connect(settings)
        self.leases = Jobs(connect(settings, durable=False), settings.lease_seconds)
        """For claims and renewals. If one is lost, the job is merely run again."""
        self.files = _files(settings, "jobs")
        self.dataset_files = _files(settings, "datasets")
        self.keys = Keys(self.engine)
        self.broker = celery_app(settings)
        self._confine(LOCAL_OWNER)

    def _confine(self, owner: str) -> None:
        self.jobs = Jobs(self.engine, self.settings.lease_seconds, owner)
        self.datasets = Datasets(self.engine, self.dataset_files, owner)

    def of(self, owner: str) -> Self:
        """A view through which only this owner's jobs and datasets can be found."""
        view = copy.copy(self)
        view._confine(owner)
        return view

    def delete_job(self, job: str) -> None:
        # The row goes last, so that a deletion which is cut short can be repeated.
        if self.jobs.cancel(job):
            self.files.remove_all(job)
            self.jobs.delete(job)

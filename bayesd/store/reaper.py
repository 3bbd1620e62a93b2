"""Finds work that has been forgotten, and clears what is no longer needed."""

import time
from itertools import batched, groupby

from bayesd.store.backend import Backend
from bayesd.store.files import Files
from bayesd.store.jobs import QUEUES, JobRow
from bayesd.store.losses import requeue_silent
from bayesd.store.queue import publish

_RESULT_SPARED_SECONDS = 120
_ORPHAN_SPARED_SECONDS = 600
_TURNS_OF_GRACE = 4
_LONGEST_TURN_SECONDS = 2
_AT_ONCE = 400
_DAY_SECONDS = 86_400


class Reminder:
    """Requeues jobs whose worker is silent, and repeats messages that may have been lost."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._turns = 0
        self._turned_at = time.time()

    def __call__(self) -> None:
        jobs, lease_seconds = self._backend.jobs, self._backend.settings.lease_seconds
        # A machine that has slept, as a laptop does, has had an outage too.
        pause, self._turned_at = time.time() - self._turned_at, time.time()
        turns = self._turns if pause < max(lease_seconds / 2, _LONGEST_TURN_SECONDS) else 0
        self._turns = 0  # It stays so if the database is down.
        # After an outage every lease looks expired, until its worker has had time to renew it.
        if turns >= _TURNS_OF_GRACE:
            requeue_silent(jobs, self._backend.workers, lease_seconds)
        if jobs.has_overdue():
            self._remind()
        self._turns = turns + 1

    def _remind(self) -> None:
        backend = self._backend
        # With no worker to take them, messages would only pile up.
        served = set(QUEUES).difference(backend.workers.unserved_queues())
        if (overdue := backend.jobs.overdue(served)) and publish(backend.broker, overdue):
            backend.jobs.reminded(overdue)


def expire(backend: Backend) -> None:
    """Removes cached results past their budget, and temporary datasets and jobs past their time."""
    settings = backend.settings
    backend.datasets.delete_temporary(before=time.time() - _DAY_SECONDS)
    backend.jobs.drop_spent_shares()
    for row in backend.jobs.evict_results(settings.result_bytes, _RESULT_SPARED_SECONDS):
        if row.file:
            backend.files.remove(row.folder, row.file)
    if settings.retention_days:
        moment = time.time() - settings.retention_days * _DAY_SECONDS
        while rows := backend.jobs.ended_before(moment, _AT_ONCE):
            for row in rows:
                backend.of(row.owner).delete_job(row.id)


def clear_orphans(backend: Backend, spared_seconds: float = _ORPHAN_SPARED_SECONDS) -> None:
    """Removes the files that no row refers to, as a process that was killed leaves them."""
    moment = time.time() - spared_seconds
    for batch in map(dict, batched(backend.files.untouched_since(moment), _AT_ONCE)):
        rows = sorted(backend.jobs.in_folders(list(batch)), key=lambda row: row.folder)
        known = {folder: list(group) for folder, group in groupby(rows, lambda row: row.folder)}
        for folder, names in batch.items():
            _clear_folder(backend.files, folder, names, known.get(folder, []))
    for batch in map(dict, batched(backend.dataset_files.untouched_since(moment), _AT_ONCE)):
        used = {row.folder for row in backend.datasets.in_folders(list(batch))}
        for folder in batch.keys() - used:
            backend.dataset_files.remove_all(folder)


def _clear_folder(files: Files, folder: str, names: list[str], rows: list[JobRow]) -> None:
    # A fit with no row at all is kept, in case it is the job table that was lost or replaced.
    has_lost_row = not rows and any(name.endswith(".nc") for name in names)
    if has_lost_row or not all(row.finished for row in rows):
        return
    if used := {row.file for row in rows if row.file}:
        for name in set(names) - used:
            files.remove(folder, name)
    else:
        files.remove_all(folder)

"""A job that takes its machine down is tried twice, and no other job fails for it."""

import random
import time
from collections import Counter

import pytest

from bayesd.store import reaper
from bayesd.store.backend import Backend
from bayesd.store.database import jobs as table
from bayesd.store.jobs import MOST_INTERRUPTIONS, QUEUES, SHARE
from bayesd.store.losses import requeue_silent
from bayesd.store.migrations import upgrade
from bayesd.store.settings import Settings

LEASE = 60


class Machine:
    """It runs whatever it may claim. Its workers keep their names when it is started again."""

    def __init__(self, backend):
        self.backend, self.jobs = backend, backend.jobs
        self.running, self.tries = {}, Counter()
        self.start()

    def start(self):
        for queue in QUEUES:
            self.backend.workers.report_alive(f"{queue}-7@box", queue, time.time())

    def add(self, *names, queue="long"):
        for name in names:
            self.jobs.add(id=name, route="fit", queue=queue)

    def reap(self):
        requeue_silent(self.jobs, self.backend.workers, LEASE)

    def claim(self):
        self.reap()
        for row in self.jobs.page(None, "queued", None, 99):
            if claimed := self.jobs.claim("ticket", row.queue, f"{row.queue}-7@box"):
                self.running[claimed.id] = claimed
                self.tries[claimed.id] += 1
        return set(self.running)

    def finish(self, name):
        assert self.jobs.succeed(self.running.pop(name), "file", 1, {})

    def end_leases(self, *names, seconds=-1):
        ending = table.update().where(table.c.id.in_(names))
        with self.backend.engine.connect() as connection:
            connection.execute(ending.values(due_at=time.time() + seconds))

    def die(self):
        self.end_leases(*self.running)
        self.running.clear()
        self.start()
        self.reap()

    def status(self, name):
        return self.jobs.get(name).status


@pytest.fixture(params=["sqlite", "postgresql"])
def machine(request, tmp_path):
    shared = {} if request.param == "sqlite" else request.getfixturevalue("postgresql").settings()
    upgrade(settings := Settings(data_dir=tmp_path, lease_seconds=LEASE, **shared))
    yield Machine(backend := Backend(settings))
    backend.engine.dispose()


def test_amid_any_traffic_the_culprit_is_tried_twice_and_all_others_succeed(machine):
    rng = random.Random(1)
    for trial in range(6):
        culprit, others = f"culprit {trial}", [f"{trial} {number}" for number in range(8)]
        arriving = rng.sample([culprit, *others], 9)
        while arriving or machine.jobs.count_unfinished():
            for name in [arriving.pop() for _ in range(min(len(arriving), rng.randrange(4)))]:
                machine.add(name, queue=rng.choice(QUEUES))
            if culprit in (running := machine.claim()):
                machine.die()
            elif running:
                machine.finish(rng.choice(sorted(running)))
        assert machine.tries[culprit] == 2
        assert "went down 2 times" in machine.jobs.get(culprit).error["detail"]
        assert {machine.status(name) for name in others} == {"succeeded"}


@pytest.mark.parametrize("deleted", [False, True])
def test_a_long_job_outlives_one_culprit_after_another(machine, deleted):
    machine.add("innocent")
    for culprit in "abc":
        machine.add(culprit)
        assert machine.claim() == {"innocent", culprit}
        machine.die()
        if deleted:
            machine.jobs.delete(culprit)
        elif culprit == "a":  # Both are lost for the first time, and the older goes first.
            machine.jobs.cancel(culprit)
        else:
            assert machine.claim() == {culprit}
            machine.die()
            assert machine.status(culprit) == "failed"
    machine.claim()
    machine.finish("innocent")


def test_quick_jobs_go_first_and_new_jobs_are_not_held_up(machine):
    machine.add("long")
    machine.add("quick", queue="quick")
    machine.claim()
    machine.die()
    assert [row.id for row in machine.jobs.overdue(QUEUES)] == ["quick"]
    machine.add("new")
    assert machine.claim() == {"quick", "new"}


def test_leases_that_end_moments_apart_are_one_loss(machine):
    machine.add("a", "b")
    machine.claim()
    machine.start()
    machine.end_leases("a")
    machine.end_leases("b", seconds=1)
    machine.reap()
    machine.die()
    assert machine.claim() == {"a"}


def test_a_lease_that_ends_under_a_living_worker_is_no_loss(machine):
    machine.add("a")
    for _ in range(3):
        machine.claim()
        machine.end_leases("a")
    machine.reap()
    row = machine.jobs.get("a")
    assert (row.status, row.losses, row.interruptions) == ("queued", 0, 3)


def test_no_number_of_orderly_restarts_fails_a_job(machine):
    machine.add("a")
    for _ in range(MOST_INTERRUPTIONS + 1):
        machine.claim()
        machine.jobs.take_back("long-7@box", orderly=True)
    assert (machine.status("a"), machine.tries["a"]) == ("queued", MOST_INTERRUPTIONS + 1)


def test_a_laptop_that_wakes_gives_its_jobs_time_to_renew(machine, monkeypatch):
    remind = reaper.Reminder(machine.backend)
    machine.add("a")
    machine.claim()
    for _ in range(9):
        remind()
    monkeypatch.setattr(time, "time", lambda real=time.time: real() + 3600)
    remind()
    assert machine.status("a") == "running"
    for _ in range(9):
        remind()
    assert machine.status("a") == "queued"


def test_a_batch_never_waits_for_a_share_that_waits_for_it(machine):
    machine.add("batch")
    for share in ("first", "second"):
        machine.jobs.add(id=share, parent="batch", route=SHARE, queue="long")
    assert machine.jobs.count_queued() == 1
    for _ in range(3):
        row = machine.jobs.claim("ticket", "long", "long-7@box")
        machine.running[row.id] = row
    machine.die()
    machine.reap()
    assert machine.jobs.claim("ticket", "long", "long-7@box").id == "first"
    assert (held := machine.jobs.get("second")).is_held
    assert machine.jobs.withdraw(held)

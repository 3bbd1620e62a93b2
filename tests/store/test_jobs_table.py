import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from schemas.jobs import Progress
from store.database import connect, metadata
from store.files import Files
from store.jobs import MOST_INTERRUPTIONS, Jobs
from store.migrations import upgrade


@pytest.fixture
def database(tmp_path):
    upgrade(tmp_path)
    yield (engine := connect(tmp_path))
    engine.dispose()


@pytest.fixture
def jobs(database):
    table = Jobs(database, lease_seconds=60)
    table.add(id="a", route="fit", queue="long")
    return table


def test_the_migrations_build_the_tables_that_the_code_expects(database, tmp_path):
    upgrade(tmp_path)
    with database.connect() as connection:
        context = MigrationContext.configure(connection, opts={"compare_server_default": True})
        assert compare_metadata(context, metadata) == []


def test_one_of_many_claims_wins(jobs):
    assert jobs.claim("a", "quick", "w") is None
    with ThreadPoolExecutor(8) as pool:
        claims = list(pool.map(lambda n: jobs.claim("a", "long", f"w{n}"), range(8)))
    assert [claim.attempt for claim in claims if claim] == [1]


def test_an_expired_attempt_is_requeued_and_can_change_nothing(jobs, database):
    stale = Jobs(database, lease_seconds=-1).claim("a", "long", "w")
    jobs.report_alive("v", "long")
    assert [row.id for row in jobs.overdue()] == ["a"]
    current = jobs.claim("a", "long", "v")
    assert not jobs.renew(stale, Progress(stage="sampling", fraction=0))
    assert not jobs.succeed(stale, "stale.nc", 1, {})
    assert jobs.succeed(current, "current.nc", 1, {})
    assert jobs.get("a").file == "current.nc"


def test_an_attempt_at_a_deleted_row_does_not_hold_a_new_row_of_that_id(jobs):
    stale = jobs.claim("a", "long", "w")
    jobs.delete("a")
    jobs.add(id="a", route="fit", queue="long")
    jobs.claim("a", "long", "w")
    assert not jobs.succeed(stale, "stale.nc", 1, {})


def test_interruptions_have_a_cap_of_their_own(jobs):
    for _ in range(MOST_INTERRUPTIONS):
        assert jobs.claim("a", "long", "w")
        jobs.retire("w")
    assert (jobs.get("a").status, jobs.get("a").crashes) == ("failed", 0)


def test_no_messages_pile_up_for_a_queue_with_no_worker(jobs):
    jobs.claim("a", "long", "w")
    jobs.retire("w")
    assert jobs.overdue() == []


def test_the_oldest_results_are_evicted_and_the_rest_go_with_their_fit(jobs):
    for result in ("old", "new"):
        jobs.add(id=result, parent="a", route="loo", queue="results")
        jobs.succeed(jobs.claim(result, "results", "w"), result, 10**6, {})
    assert jobs.evict_results(1_500_000, spare_seconds=60) == []
    assert [row.id for row in jobs.evict_results(1_500_000, spare_seconds=-1)] == ["old"]
    jobs.delete("a")
    assert jobs.get("new") is None


def test_a_file_is_whole_or_absent(tmp_path):
    files = Files(tmp_path)
    files.create("a")

    def write_half():
        with files.writing("a", "fit.nc") as path:
            path.write_bytes(b"half")
            assert not files.path("a", "fit.nc").exists()
            raise MemoryError

    with pytest.raises(MemoryError):
        write_half()
    assert not list((tmp_path / "a").iterdir())


def test_the_sweep_removes_only_old_folders_with_no_job_and_no_fit(tmp_path):
    files = Files(tmp_path)
    held = {"known": "task", "new": "task", "stray": "task", "fit": "a.nc", "x.removed": "a.nc"}
    for folder, name in held.items():
        files.create(folder)
        files.write(folder, name, b"")
        if folder != "new":
            os.utime(tmp_path / folder, (0, time.time() - 100))
    files.remove_strays({"known"}, older_than_seconds=50)
    assert {path.name for path in tmp_path.iterdir()} == {"known", "new", "fit"}

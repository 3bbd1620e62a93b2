from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from bayesd.schemas.errors import ConflictError
from bayesd.schemas.jobs import Progress
from bayesd.store.backend import Backend
from bayesd.store.callbacks import Callbacks, owing
from bayesd.store.database import connect, metadata
from bayesd.store.jobs import MOST_INTERRUPTIONS, Jobs
from bayesd.store.losses import requeue_silent
from bayesd.store.migrations import migrate, upgrade
from bayesd.store.reaper import Reminder
from bayesd.store.settings import Settings
from bayesd.store.workers import Workers


@pytest.fixture(params=["sqlite", "postgresql"])
def settings(request, tmp_path):
    shared = {} if request.param == "sqlite" else request.getfixturevalue("postgresql").settings()
    return Settings(data_dir=tmp_path, **shared)


@pytest.fixture
def database(settings):
    upgrade(settings)
    yield (engine := connect(settings))
    engine.dispose()


@pytest.fixture
def jobs(database):
    table = Jobs(database, lease_seconds=60)
    table.add(id="a", route="fit", queue="long")
    return table


@pytest.mark.parametrize("by_migrations", [True, False])
def test_either_way_of_building_the_tables_gives_what_the_code_expects(settings, by_migrations):
    with (database := connect(settings)).connect() as connection:
        if by_migrations:
            migrate(connection)
        upgrade(settings)
        migrate(connection)
        context = MigrationContext.configure(connection, opts={"compare_server_default": True})
        assert compare_metadata(context, metadata) == []
    database.dispose()


def test_machines_that_start_together_build_the_tables_once(postgresql, tmp_path):
    shared = postgresql.settings()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(upgrade, [Settings(data_dir=tmp_path / name, **shared) for name in "abcd"]))
    with (database := connect(Settings(**shared))).connect() as connection:
        assert len(connection.exec_driver_sql("SELECT * FROM alembic_version").all()) == 1
    database.dispose()


def test_the_tables_of_a_newer_release_are_left_alone(database, settings):
    with database.connect() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(ConflictError, match="newer release"):
        upgrade(settings)


def test_an_owner_finds_and_changes_only_its_own_rows(database):
    ann, bob = (Jobs(database, 60, owner) for owner in ("ann", "bob"))
    shared = {"route": "fit", "queue": "long", "name": "n", "idempotency_key": "k"}
    ann.add(id="a", **shared)
    ann.succeed(ann.claim("a", "long", "w"), "a.nc", 1, {"converged": True})
    assert bob.get("a") is bob.by_key("k") is bob.newest_converged("n") is None
    assert bob.add(id="b", **shared)
    assert ann.cancel("b") is None
    bob.delete("a")
    assert [(row.id, row.status) for row in bob.page("n", None, 2**62, 9)] == [("b", "queued")]
    assert ann.newest_converged("n").id == ann.by_key("k").id == "a"


def test_a_nul_is_stored_or_matches_nothing(jobs):
    assert jobs.get("a\0") is jobs.newest_converged("\0") is None
    assert jobs.page("\0", None, None, 9) == []
    row = jobs.add(id="b", route="fit", queue="long", submission={"statements": ["\0"]})
    assert row.submission == {"statements": ["\0"]}


def test_a_prepared_statement_reads_and_fails_as_any_other(jobs, database):
    outcome = {"converged": True, "plan": ["β", None]}
    ended = jobs.succeed(jobs.claim("a", "long", "w"), "a.nc", 1, outcome, b"\0{}", "key")
    assert [ended] == [jobs.get("a")] == jobs.page(None, None, None, 9)
    assert (ended.converged is True, ended.error, jobs.reply(ended)) == (True, None, b"\0{}")
    assert jobs.add(id="a", route="fit", queue="long") is None
    with database.connect() as connection:
        connection.exec_driver_sql("DROP TABLE jobs")
    with pytest.raises(sa.exc.DBAPIError):
        jobs.get("a")
    assert database.pool.checkedout() == 0


def test_one_of_many_claims_wins(jobs):
    assert jobs.claim("a", "quick", "w") is None
    with ThreadPoolExecutor(8) as pool:
        claims = list(pool.map(lambda n: jobs.claim("a", "long", f"w{n}"), range(8)))
    assert [claim.attempt for claim in claims if claim] == [1]


def test_a_callback_is_due_once_its_job_ends_and_again_if_a_claim_runs_out(jobs, database):
    callbacks = Callbacks(database)
    jobs.add(id="b", route="fit", queue="quick", **owing("http://a.invalid"))
    assert not callbacks.claim(9, 0)
    assert jobs.cancel("a").finished and jobs.cancel("b").finished
    assert callbacks.claim(9, 0) == [("local", "b")]
    with ThreadPoolExecutor(4) as pool:
        assert sum(map(len, pool.map(callbacks.claim, [9] * 4, [60] * 4))) == 1
        assert len(set(pool.map(callbacks.secret, ["ann"] * 4))) == 1


def test_an_expired_attempt_is_requeued_and_can_change_nothing(jobs, database):
    stale = Jobs(database, lease_seconds=-1).claim("a", "long", "w")
    requeue_silent(jobs, Workers(database, 60), 60)
    assert [row.id for row in jobs.overdue(["long"])] == ["a"]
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
        jobs.take_back("w")
    assert (jobs.get("a").status, jobs.get("a").crashes) == ("failed", 0)


def test_no_messages_pile_up_for_a_queue_with_no_worker(jobs, settings):
    backend = Backend(settings)
    jobs.claim("a", "long", "w")
    jobs.take_back("w")
    Reminder(backend)()
    assert jobs.has_overdue()
    backend.workers.report_alive("v", "long")
    Reminder(backend)()
    assert not jobs.has_overdue()
    backend.engine.dispose()


def test_the_oldest_results_are_evicted_and_the_rest_go_with_their_fit(jobs):
    for result in ("old", "new"):
        jobs.add(id=result, parent="a", route="loo", queue="results")
        jobs.succeed(jobs.claim(result, "results", "w"), result, 10**6, {})
    assert jobs.evict_results(1_500_000, spare_seconds=60) == []
    assert [row.id for row in jobs.evict_results(1_500_000, spare_seconds=-1)] == ["old"]
    jobs.delete("a")
    assert jobs.get("new") is None

"""The order in which queued rows are claimed, on SQLite and on PostgreSQL."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from bayesd.store import migrations
from bayesd.store.database import connect
from bayesd.store.datasets import Datasets
from bayesd.store.jobs import Jobs
from tests.store.test_jobs_table import database, settings  # noqa: F401 (fixtures)


@pytest.fixture
def add(database):  # noqa: F811
    numbers = count()

    def add(owner, rows=1, queue="long", **values):
        table = Jobs(database, 60, owner)
        made = (f"{owner}{next(numbers)}" for _ in range(rows))
        return [table.add(id=job, route="fit", queue=queue, **values).id for job in made]

    return add


@pytest.fixture
def jobs(database):  # noqa: F811
    return Jobs(database, 60)


def test_one_process_serves_owners_in_turn_and_each_in_its_own_order(jobs, add):
    ann, bob, cat = add("ann", 4), add("bob", 2), add("cat")
    order = []
    while row := jobs.claim("t", "long", "w"):
        order.append(jobs.succeed(row, None, 0, {}).id)
    assert order == [ann[0], bob[0], cat[0], ann[1], bob[1], ann[2], ann[3]]


def test_an_owner_with_a_long_job_gets_no_second_process_while_another_has_none(jobs, add):
    add("ann", 2), add("bob", 3)
    assert jobs.claim("t", "long", "w").owner == "ann"
    for _ in range(3):
        assert jobs.succeed(jobs.claim("t", "long", "w"), None, 0, {}).owner == "bob"


def test_the_many_rows_of_one_fit_let_the_owners_other_work_pass(jobs, add):
    (fit,) = add("ann", queue="quick")
    parts, later = add("ann", 3, parent=fit), add("ann")
    assert [jobs.claim("t", "long", "w").id for _ in range(4)] == [parts[0], *later, *parts[1:]]


def test_an_owner_runs_no_more_than_its_share(jobs, add):
    add("ann", 3)
    first, _, third = (jobs.claim("t", "long", "w", share=2) for _ in range(3))
    assert third is None
    add("bob")
    assert jobs.claim("t", "long", "w", share=2).owner == "bob"
    assert not jobs.has_claimable("long", share=2)
    jobs.succeed(first, None, 0, {})
    assert jobs.claim("t", "long", "w", share=2).owner == "ann"


def test_whatever_arrives_and_ends_the_owner_with_the_fewest_running_is_next(jobs, add):
    generator, queued, running = random.Random(1), Counter(), []
    for _ in range(150):
        step = generator.random()
        if step < 0.4:
            add(owner := generator.choice("aaabbc"))
            queued[owner] += 1
        elif step < 0.7 and +queued:
            held = Counter(row.owner for row in running)
            running.append(row := jobs.claim("t", "long", "w"))
            assert held[row.owner] == min(held[owner] for owner in +queued)
            queued[row.owner] -= 1
        elif running:
            jobs.succeed(running.pop(generator.randrange(len(running))), None, 0, {})


def test_claims_that_race_for_one_row_each_get_another(jobs, add):
    made = add("ann", 12) + add("bob", 12)
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(lambda n: jobs.claim(f"t{n}", "long", "w"), range(24)))
    assert sorted(row.id for row in rows) == sorted(made)


def test_a_crash_counts_against_the_job_that_its_message_led_to(jobs, add):
    add("local", 2)
    first, second = jobs.claim("one", "long", "w"), jobs.claim("two", "long", "w")
    assert jobs.record_crash("two", "w")
    assert (jobs.get(first.id).crashes, jobs.get(second.id).crashes) == (0, 1)


def test_datasets_from_before_the_limit_count_towards_it(settings):  # noqa: F811
    with (engine := connect(settings)).connect() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", migrations.__path__[0])
        command.upgrade(config, "0003")
        insert = (
            "INSERT INTO datasets (id, owner, folder, contents, created_at) "
            "VALUES ('d', 'ann', 'f', :contents, 0)"
        )
        contents = '{"bytes": 3000000000, "columns": ["\\u0000"]}'
        connection.execute(sa.text(insert), {"contents": contents})
        migrations.migrate(connection)
    assert Datasets(engine, None, "ann").stored_bytes() == 3_000_000_000
    engine.dispose()

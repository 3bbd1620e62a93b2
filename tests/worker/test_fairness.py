"""Neither a job nor an owner blocks a queue, and a job that must wait says why."""

from contextlib import ExitStack, closing

import pytest

from bayesd import Client as PythonClient
from tests.support.servers import Client, bayesd, eventually, serving
from tests.support.storage import Redis

# Over a second, so for the long queue, but soon over.
STEPS = 25_000


@pytest.fixture(scope="module", params=["sqlite", "servers"])
def service(request, tmp_path_factory):
    """With the fewest processes that there can be."""
    with ExitStack() as stack:
        settings = {"workers": 1, "preload": False}
        if request.param == "servers":
            settings |= stack.enter_context(Redis()).settings()
            settings |= request.getfixturevalue("postgresql").settings()
        yield stack.enter_context(serving(tmp_path_factory.mktemp("fair"), **settings))


def client_of(service, owner):
    client = Client(service.base_url.port, service.data_dir, service.settings)
    client.key = service.backend.keys.add(owner, read_only=False)
    client.headers["Authorization"] = f"Bearer {client.key}"
    client.backend = service.backend.of(owner)
    eventually(lambda: not service.answers("/jobs") and client.answers("/jobs"))
    return closing(client)


def waits_for(client, job, reason):
    return eventually(lambda: (client.job(job)["waiting"] or {}).get("reason") == reason)


def without_reminders(service):
    with service.backend.engine.connect() as connection:
        connection.exec_driver_sql("UPDATE jobs SET due_at = 1e12 WHERE status = 'queued'")


def test_neither_an_endless_fit_nor_a_long_kfold_holds_up_the_only_owner(service):
    endless = service.until_running(service.start_walk())
    model = ["y ~ Normal(b * x, 1)", "b ~ Normal(0, 1)"]
    fit = service.fit(
        model, {"x": [1, 2] * 50, "y": [0.5, 1.5] * 50}, method="metropolis", tune=STEPS
    )
    job = fit.rpartition("/")[2]
    assert endless.queue == service.backend.jobs.get(job).queue == "long"
    assert [service.job(endless.id)[field] for field in ("status", "waiting")] == ["running", None]
    service.delete_jobs([endless.id])

    def rows():
        return service.backend.jobs.in_folders([job])

    assert service.post(f"{fit}/kfold?wait=0", json={"k": 20}).status_code == 202
    eventually(lambda: any(row.status == "running" for row in rows()))
    beside = service.until_running(service.start_walk())
    costly = {"data": {"x": list(range(5000))}}
    assert service.post(f"{fit}/predict?wait=120", json=costly).status_code == 200
    states = {row.route: row.status for row in rows()}
    assert states["predict"] == "succeeded"
    assert states["kfold"] in ("queued", "running")
    service.delete_jobs([beside.id, job])


def test_a_job_behind_its_owners_says_so_and_starts_when_one_ends(service):
    running = service.fill_long_queue()
    waits_for(service, third := service.start_walk(), "own_jobs")
    words = "Waiting for one of your 2 running long jobs to end."
    with PythonClient(url := str(service.base_url)) as client:
        fit = client.job(third)
        assert words in repr(fit)
        with pytest.raises(TimeoutError, match=words):
            fit.wait(0)
    assert f"1 queued: {words}" in bayesd("jobs", "--url", url).stdout
    assert service.get(f"/jobs/{third}/summary?wait=0").json()["waiting"]["message"] == words
    without_reminders(service)
    service.delete(f"/jobs/{running[0]}")
    service.delete_jobs([service.until_running(third).id, running[1]])


def test_a_process_is_kept_for_other_owners_who_then_go_first(service):
    """It adds keys, and so comes last."""
    with (
        client_of(service, "ann") as ann,
        client_of(service, "bob") as bob,
        client_of(service, "cat") as cat,
    ):
        anns = [ann.start_walk() for _ in range(4)]
        for job in anns[:2]:
            ann.until_running(job)
        bob.until_running(bob.start_walk())
        waits_for(cat, last := cat.start_walk(), "busy")
        assert service.answers("/ready")
        ann.delete(f"/jobs/{anns[0]}")
        cat.until_running(last)
        assert [ann.job(job)["status"] for job in anns[1:]] == ["running", "queued", "queued"]
        for client in (ann, bob, cat):
            client.delete_jobs(job["id"] for job in client.get("/jobs").json()["jobs"])

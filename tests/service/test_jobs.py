"""The life of a job, as a client sees it."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import numpy as np
import pytest

from tests.support.servers import assert_problem, eventually, family_of, living

QUICK = {"model": {"statements": ["x ~ Normal(0, 1)"]}, "sampling": {"method": "metropolis"}}


def converged_job(api, name):
    job = api.job(api.start_walk(500, draws=4000, fields={"name": name}), wait=60)
    assert job["converged"], job
    return job["id"]


def cpu_seconds(api):
    return sum(sum(process.cpu_times()[:2]) for process in living(family_of(api.process)))


def is_idle(api):
    """A job that would take minutes keeps this false. The tests of the lease bound the delay."""
    before = cpu_seconds(api)
    time.sleep(0.5)
    return cpu_seconds(api) - before < 0.15


def test_a_job_is_accepted_and_then_succeeds(api):
    reply = api.post("/fit", json=QUICK)
    assert reply.status_code == 202
    job = api.get(reply.headers["location"], params={"wait": 60}).json()
    assert (job["status"], job["method"], job["error"]) == ("succeeded", "metropolis", None)
    assert job["statements"] == ["x ~ Normal(0, 1)"]
    assert job["seed"] == reply.json()["seed"]
    assert job["progress"] == {"stage": "succeeded", "fraction": 1}
    assert job["timings"]["total"] >= job["timings"]["fitting"] > 0
    assert [path.suffix for path in (api.data_dir / "jobs" / job["id"]).iterdir()] == [".nc"]


def test_waiting_for_the_end_gives_200(api):
    reply = api.post("/fit?wait=60", json=QUICK)
    assert (reply.status_code, reply.json()["status"]) == (200, "succeeded")


def test_the_summary_kept_in_the_row_is_the_one_that_the_file_gives(api):
    rng = np.random.default_rng(0)
    job = api.fit({"formula": "y ~ (1|g)"}, {"y": rng.normal(size=40), "g": np.arange(40) % 5})
    row = api.backend.jobs.get(job.rpartition("/")[2])
    kept = api.backend.jobs.reply(row)
    assert api.get(f"{job}/summary").content == kept
    assert api.get(f"{job}/summary?prob=0.5").json()["interval"]["prob"] == 0.5
    with api.backend.engine.connect() as connection:
        change = "UPDATE jobs SET reply = X'78', summary_key = 'another release' WHERE id = ?"
        connection.exec_driver_sql(change, (row.id,))
    assert api.get(f"{job}/summary").json()["parameters"] == json.loads(kept)["parameters"]


def test_many_new_rows_reach_a_worker_packed_and_leave_only_the_result(api):
    job = api.fit(["b ~ Normal(0, 9)", "y ~ Normal(b * x, 0.01)"], {"x": [1], "y": [2]})
    reply = api.post(f"{job}/predict?wait=60", json={"data": {"x": [*range(9000)]}})
    assert reply.json()["predictions"]["y"][-1]["expected"]["mean"] == pytest.approx(18e3, rel=0.01)
    fit, result = api.backend.jobs.in_folders([job.rpartition("/")[2]])[:2]
    assert len(fit.request or result.request) < 1000
    eventually(lambda: len(api.backend.files.names(fit.folder)) == 2)


def test_a_small_result_of_a_worker_is_kept_in_its_row_and_served_again(api):
    job = api.fit(["m ~ Normal(0, 1)", "y ~ Normal(m, 1)"], {"y": [1, 2]})
    first, again = (api.get(f"{job}/evidence?wait=120") for _ in range(2))
    folder = job.rpartition("/")[2]
    (result,) = (row for row in api.backend.jobs.in_folders([folder]) if row.parent)
    assert first.content == again.content == api.backend.jobs.reply(result)
    assert first.headers["content-type"] == "application/json"
    assert len(api.backend.files.names(folder)) == 1


def test_a_job_says_which_rows_it_used(api):
    model, data = ["m ~ Normal(0, 1)", "y ~ Normal(m, 1)"], {"y": [1, None, 3]}
    job = api.submit(model, data, fields={"missing": "drop"}).json()
    assert (job["dropped_rows"], job["responses"]["y"]["rows"]) == ([1], 2)


def test_a_job_names_the_columns_that_a_prediction_needs(api):
    data = {"y": [1, 2, 4], "x": [0.5, 1, 2], "g": ["b", "a", "b"], "unused": [1, 2, 3]}
    job = api.submit({"formula": "log(y) ~ scale(x) + (1|g)"}, data).json()
    assert job["predictors"] == {"x": 0.5, "g": "b"}


def test_a_long_job_shows_progress_holds_up_no_quick_one_and_stops_when_canceled(api):
    job, behind = api.start_walk(), api.start_walk()
    first = eventually(lambda: api.job(job)["progress"]["fraction"])
    eventually(lambda: api.job(job)["progress"]["fraction"] > first)
    pending = api.get(f"/jobs/{job}/summary?wait=0.05")
    assert (pending.status_code, pending.headers["retry-after"]) == (202, "1")

    assert api.post("/fit?wait=60", json=QUICK).json()["status"] == "succeeded"
    assert api.job(job)["status"] == "running"

    for each in (behind, job, job):
        assert api.post(f"/jobs/{each}/cancel").json()["status"] == "canceled"
    eventually(lambda: is_idle(api))
    assert_problem(api.get(f"/jobs/{job}/summary"), 409, "canceled")
    assert not (api.data_dir / "jobs" / job).exists()


def test_nuts_runs_in_a_worker_and_stops_when_canceled(api):
    model = ["x ~ Normal(0, 1)"]
    assert api.get(api.fit(model, method="nuts")).json()["method"] == "nuts"
    rows = {"y": np.linspace(-1, 1, 50_000)}  # So that it would run for many minutes.
    job = api.submit([*model, "y ~ Cauchy(x, 1)"], rows, method="nuts", tune=10**6).json()["id"]
    eventually(lambda: api.job(job)["progress"]["fraction"])
    api.post(f"/jobs/{job}/cancel")
    eventually(lambda: is_idle(api))
    assert api.job(job)["status"] == "canceled"


def test_a_finished_job_cannot_be_canceled(api):
    job = api.post("/fit?wait=60", json=QUICK).json()["id"]
    assert_problem(api.post(f"/jobs/{job}/cancel"), 409, "succeeded")
    assert api.get(f"/jobs/{job}/summary").status_code == 200


@pytest.mark.parametrize("finished", [True, False])
def test_delete_removes_the_job_and_its_files(api, finished):
    if finished:
        job = api.job(api.start_walk(100), wait=60)["id"]
        assert api.get(f"/jobs/{job}/summary").status_code == 200
    else:
        job = api.until_running(api.start_walk()).id
    assert api.delete(f"/jobs/{job}").status_code == 204
    for reply in (api.get(f"/jobs/{job}/summary"), api.delete(f"/jobs/{job}")):
        assert_problem(reply, 404, job)
    assert not list(api.data_dir.glob(f"jobs/{job}*"))


def test_the_list_is_filtered_and_paged_newest_first(api):
    name = "paged & listed"
    jobs = [api.start_walk(100, fields={"name": name}) for _ in range(4)]
    jobs.append(canceled := api.start_walk(fields={"name": name}))
    api.post(f"/jobs/{canceled}/cancel")
    pages = [api.get("/jobs", params={"name": name, "limit": 2}).json()]
    while pages[-1]["next"]:
        pages.append(api.get(pages[-1]["next"]).json())
    assert [len(page["jobs"]) for page in pages] == [2, 2, 1]
    assert [job["id"] for page in pages for job in page["jobs"]] == jobs[::-1]
    listed = api.get("/jobs", params={"name": name, "status": "canceled"}).json()
    assert [job["id"] for job in listed["jobs"]] == [canceled]


def test_a_name_stands_for_its_newest_converged_job(api):
    assert_problem(api.get("/jobs/@nightly"), 404, "nightly")
    older, newer = converged_job(api, "nightly"), converged_job(api, "nightly")
    stuck = api.start_walk(10, proposal_scale=1e-4, fields={"name": "nightly"})
    assert api.job(stuck, wait=60)["converged"] is False
    assert api.job("@nightly")["id"] == newer
    api.delete("/jobs/@nightly")
    assert api.job("@nightly")["id"] == older


@pytest.mark.parametrize("name", ["sales/summary", "100%2F β?#"])
def test_any_name_can_be_addressed(api, name):
    job = converged_job(api, name)
    address = f"@{quote(name, safe='')}"
    assert api.job(address)["id"] == job
    assert "x" in api.get(f"/jobs/{address}/summary").json()["parameters"]


def test_retries_with_one_key_start_one_job_even_when_they_come_at_once(api):
    def send(body):
        return api.post("/fit", json=body, headers={"Idempotency-Key": "once"})

    body = QUICK | {"name": "retried"}
    with ThreadPoolExecutor(8) as pool:
        ids = {reply.json()["id"] for reply in pool.map(send, [body] * 16)}
    assert [job["id"] for job in api.get("/jobs?name=retried").json()["jobs"]] == [*ids]
    assert all(api.backend.jobs.get(path.name) for path in (api.data_dir / "jobs").iterdir())
    assert_problem(send(QUICK), 422, "another request")


def events_of(reply):
    return (json.loads(line[5:]) for line in reply.iter_lines() if line.startswith("data:"))


@pytest.mark.parametrize(("method", "action"), [("POST", "/cancel"), ("DELETE", "")])
def test_events_follow_a_job_until_it_ends_or_is_deleted(api, method, action):
    job = api.start_walk()
    with api.stream("GET", f"/jobs/{job}/events") as reply:
        assert reply.headers["content-type"].startswith("text/event-stream")
        events = events_of(reply)
        assert next(e for e in events if e["progress"]["fraction"])["status"] == "running"
        api.request(method, f"/jobs/{job}{action}")
        rest = [event["status"] for event in events]
    assert method == "DELETE" or rest[-1] == "canceled"


def test_a_finished_job_has_one_event_and_an_unknown_one_has_none(api):
    job = api.post("/fit?wait=60", json=QUICK).json()
    assert list(events_of(api.get(job["links"]["events"]))) == [job]
    assert_problem(api.get("/jobs/nothing/events"), 404)

"""An uploaded table is stored once, and stands for `data`."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tests.reading.files import sheet
from tests.support.servers import assert_problem

MODEL = {"statements": ["y ~ Normal(b * x, 1)", "b ~ Normal(0, 1)"]}


def table(rows, seed):
    x, y = np.random.default_rng(seed).integers(-9, 9, (2, rows)).tolist()
    return {"x": x, "y": y}, "x,y\n" + "".join(f"{a},{b}\n" for a, b in zip(x, y, strict=True))


def upload(api, text):
    reply = api.post("/datasets", content=text)
    assert reply.status_code == 201, reply.text
    assert api.get(reply.headers["location"]).json() == reply.json()
    return reply.json()["id"]


def submit(api, dataset, wait=0, **sampling):
    body = {"model": MODEL, "dataset": dataset, "sampling": {"seed": 1, **sampling}}
    return api.post("/fit", json=body, params={"wait": wait})


def test_a_table_is_stored_once_even_if_it_is_sent_many_times_at_once(api):
    before = len(list(api.data_dir.glob("datasets/*")))
    with ThreadPoolExecutor(4) as pool:
        (dataset,) = set(pool.map(lambda text: upload(api, text), [table(50, 1)[1]] * 8))
    assert len(list(api.data_dir.glob("datasets/*"))) == before + 1
    newer = upload(api, table(50, 2)[1])
    first = api.get("/datasets?limit=1").json()
    assert (first["datasets"][0]["id"], first["datasets"][0]["rows"]) == (newer, 50)
    assert api.get(first["next"]).json()["datasets"][0]["id"] == dataset
    for each in (dataset, newer):
        assert api.delete(f"/datasets/{each}").status_code == 204
        assert_problem(api.get(f"/datasets/{each}"), 404, each)
    assert len(list(api.data_dir.glob("datasets/*"))) == before


def test_deleting_a_dataset_harms_no_finished_or_queued_fit(api):
    data, text = table(5000, 3)
    dataset, blockers = upload(api, text), api.fill_long_queue()
    finished = submit(api, dataset, wait=60).json()["id"]
    queued = submit(api, dataset, method="metropolis", tune=5000).json()["id"]
    api.delete(f"/datasets/{dataset}")
    api.delete_jobs(blockers)
    assert api.job(queued, wait=60)["status"] == "succeeded"
    inline = api.get(f"{api.fit(MODEL, data)}/summary").json()
    assert api.get(f"/jobs/{finished}/summary").json() == inline
    assert_problem(submit(api, dataset), 404, dataset)


def test_a_temporary_table_is_shared_with_no_other_upload_and_goes_in_time(api):
    kept = upload(api, text := table(50, 4)[1])
    first, second = (api.post("/datasets?temporary=true", content=text).json()["id"] for _ in "12")
    api.delete(f"/datasets/{first}")
    assert submit(api, second, wait=60).json()["status"] == "succeeded"
    api.backend.datasets.delete_temporary(before=time.time())
    assert [api.get(f"/datasets/{each}").status_code for each in (kept, second)] == [200, 404]


def test_the_first_rows_are_shown_as_they_were_read(api):
    text = upload(api, "x;g\n1,5;007\n;a\n3;\n4;b")
    shown = api.get(f"/datasets/{text}/rows?limit=3").json()["data"]
    assert shown == {"x": [1.5, None, 3], "g": ["007", "a", None]}
    data = {"n": 3, "kind": "a", "X": [[1, 2], [3, None]], "words": [["a", "b"], ["c", "a"]]}
    assert api.get(f"/datasets/{upload(api, json.dumps(data))}/rows").json()["data"] == data


def test_data_and_dataset_exclude_each_other(api):
    body = {"model": MODEL, "dataset": "any", "data": {"x": [1], "y": [1]}}
    assert_problem(api.post("/fit", json=body), 422, "not both")


def test_an_error_about_an_uploaded_row_names_its_line(api):
    def uploaded(text):
        return api.post("/datasets", content=text).raise_for_status().json()["id"]

    def refusal(path, text, **body):
        return api.post(path, json={"dataset": uploaded(text), **body}).json()["detail"]

    model = {"formula": "y ~ x + g", "family": "poisson"}
    head = "A title\n\ny,x,g\n1,1,a\n\n2,2,b\n0,3,a\n"
    assert "'x' in lines 8, 10 of the file" in refusal(
        "/fit", head + "3,,b\n1,2,a\n4,,b\n", model=model
    )
    dropping = refusal("/fit", head + "3,,b\n2.5,2,a\n", model=model, missing="drop")
    assert "holds 2.5 in line 9 of the file" in dropping
    job = api.post("/fit?wait=60", json={"model": model, "dataset": uploaded(head)}).json()
    assert "'c' in line 4 of the file" in refusal(job["links"]["predict"], "x,g\n1,a\n\n2,c\n")
    later = refusal(
        job["links"]["self"] + "/update", "y,x,g\n1,,a\n1,1,a\n-1,2,b\n", missing="drop"
    )
    assert "holds -1 in line 4 of the file" in later


def test_a_job_names_its_source_and_the_rows_of_the_sheet_that_it_dropped(api):
    rows = [[None if n in (4, 12, 22) else n % 5 + n / 9, n, "ab"[n % 2]] for n in range(4, 30)]
    dataset = upload(api, sheet([["Trial"], [], ["y", "x", "g"], *rows]))
    body = {"model": {"formula": "y ~ x"}, "dataset": dataset, "source": "trial.xlsx"}
    assert_problem(api.post("/fit", json=body), 422, "lines 4, 12", "22 of the file")
    for by in (["g"], []):
        body |= {"missing": "drop", "by": by}
        assert api.post("/check", json=body).json()["dropped_lines"] == [4, 12, 22]
        job = api.post("/fit?wait=60", json=body).json()
        told = {"source": "trial.xlsx", "dropped_lines": [4, 12, 22], "by": by, "variables": ["x"]}
        assert job.items() >= (told | {"time": None, "survival": False}).items()
        assert job["predictors"].get("g") == ("a" if by else None)
        part = api.get(job["links"]["self"], params={"part": "b"} if by else {}).json()
        assert part["source"] == "trial.xlsx"
    for y, lines in ((2, [4, 12, 22]), (None, [])):
        more = {"data": {"y": [1, y], "x": [3, 4]}, "missing": "drop"}
        new = api.post(f"/jobs/{job['id']}/update", json=more).json()
        assert (new["source"], new["dropped_lines"]) == ("trial.xlsx", lines)


def test_rows_that_are_only_read_predict_as_their_upload_does(api):
    lines = [
        f"{n % 7},5;{('007', '7')[n % 2]};{2**60 + n % 3};0{n % 9 + 1}/02/2024;"
        f"2024-03-30T{n:02}:00+0{n % 2}:30;03/04/2024 {n * 7 % 24:02}:10 -0{n % 3}:30;"
        f"{n % 5 > 1};{n if n % 4 else ''};1;2"
        for n in range(24)
    ]
    text = "\n".join(["y;code;id;day;at;local;flag;gap;twice;twice", *lines])
    stored = api.post("/datasets?dates=dmy", content=text).json()
    before = api.get("/datasets").json()
    read = api.post("/datasets/read?dates=dmy", content=text).json()
    assert api.get("/datasets").json() == before
    assert (read["rows"], read["columns"]) == (24, stored["columns"])
    assert "twice" not in read["data"]
    assert read["data"]["gap"][:2] == [None, 1]
    assert read["data"]["local"][1] == "2024-04-03T07:10:00-01:30"
    model = {"formula": "y ~ code + C(id) + day + at + local + flag"}
    job = api.post("/fit?wait=60", json={"model": model, "dataset": stored["id"]}).json()
    first, second = (
        api.post(f"/jobs/{job['id']}/predict", json=rows).raise_for_status().json()
        for rows in ({"dataset": stored["id"]}, {"data": read["data"]})
    )
    assert first == second
    assert_problem(api.post("/datasets/read", content="x\n" + "1\n" * 100_001), 422, "100,000")

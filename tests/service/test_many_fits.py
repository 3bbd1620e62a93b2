"""A fit with `by`, and `part` on every route, by HTTP and through the client."""

import io

import numpy as np
import pandas as pd
import pytest

import bayesd
from tests.support.servers import assert_problem

# A label that needs quoting in an address, and a part whose predictor is constant.
ODD, FAILED = "a/b & c,d", "flat"
LINE = {"formula": "y ~ x"}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    sku = np.repeat(["7", ODD, FAILED], [30, 20, 5])
    x = np.where(sku == FAILED, 1, rng.normal(size=55))
    y = x + 10 * (sku == ODD) + rng.normal(size=55)
    return {"sku": sku.tolist(), "x": x.tolist(), "y": y.tolist()}


def started(api, model, data, **fields):
    body = {"model": model, "data": data, "by": "sku", "sampling": {"seed": 1}, **fields}
    return api.post("/fit?wait=60", json=body).raise_for_status().json()


@pytest.fixture(scope="module")
def job(api, data):
    return started(api, LINE, data)


@pytest.fixture(scope="module")
def client(api):
    with bayesd.Client(str(api.base_url)) as client:
        yield client


def test_a_job_and_its_check_count_all_parts(api, job, data):
    assert (job["size"]["parts"], job["size"]["rows"], job["converged"]) == (3, 55, False)
    checked = api.post("/check", json={"model": LINE, "data": data, "by": "sku"}).json()
    assert (checked["rows"], checked["unused_columns"]) == (55, [])


def test_the_links_of_a_part_lead_to_it(api, job):
    part = api.get(job["links"]["self"], params={"part": ODD}).json()
    assert (part["size"]["rows"], part["converged"]) == (20, True)
    whole = api.get(job["links"]["summary"]).json()
    assert (
        api.get(part["links"]["summary"]).json()["parameters"] == whole["parts"][ODD]["parameters"]
    )
    assert api.get(api.get(part["links"]["plots"]).json()["plots"]["forest"]["address"]).is_success


@pytest.mark.parametrize("route", ["draws", "diagnostics", "loo", "ppc", "sensitivity"])
def test_a_result_is_of_the_chosen_part(api, job, route):
    address = job["links"][route]
    assert_problem(api.get(address), 422, "one at a time")
    assert_problem(api.get(address, params={"part": "007"}), 422, "no part '007'")
    assert_problem(api.get(address, params={"part": FAILED}), 409, "has no fit")
    first, second = (api.get(address, params={"part": own}) for own in ("7", ODD))
    assert first.raise_for_status().content != second.raise_for_status().content


def test_the_part_may_be_in_the_address_or_the_body(api, job):
    address, body = job["links"]["query"], {"expressions": {"a": "Intercept"}}
    replies = [
        api.post(address, json=body | {"part": 7}),
        api.post(address, json=body, params={"part": ODD}),
    ]
    assert [round(own.json()["results"]["a"]["mean"] / 10) for own in replies] == [0, 1]
    assert_problem(api.post(address, json=body | {"part": 7}, params={"part": ODD}), 422, "differ")


def test_a_part_cannot_be_deleted(api, job):
    assert_problem(api.delete(job["links"]["self"], params={"part": "7"}), 422, "whole job")
    assert api.get(job["links"]["self"]).is_success


def test_a_part_is_updated_with_its_own_rows_only(api, job):
    address, rows = f"/jobs/{job['id']}/update", {"x": [0, 1], "y": [0, 1]}
    mixed = {"part": "7", "data": rows | {"sku": ["7", ODD]}}
    assert_problem(api.post(address, json=mixed), 422, "only its own rows")
    new = api.post(address, json={"part": "7", "data": rows | {"sku": [7, 7]}}).json()
    assert new["size"]["rows"] == 32


@pytest.mark.parametrize(
    ("route", "options"),
    [("predict", {}), ("effects", {"variable": "x"}), ("query", {"expressions": {"y": "y"}})],
)
def test_a_part_answers_for_its_own_rows_only(api, job, route, options):
    address, body = f"/jobs/{job['id']}/{route}", {"part": "7", **options}
    rows = {"x": [0, 1], "sku": ["7", ODD]}
    assert_problem(api.post(address, json=body | {"data": rows}), 422, "only its own rows")
    assert api.post(address, json=body | {"data": rows | {"sku": 7}}).status_code == 200


def test_parts_are_compared(api, job, data):
    jobs = [started(api, {"formula": "y ~ 1"}, data)["id"], job["id"]]
    assert_problem(api.post("/compare", json={"jobs": jobs}), 422, "one at a time")
    ranked = api.post("/compare", json={"jobs": jobs, "part": "7"}).json()["models"]
    assert [own["job"] for own in ranked] == jobs[::-1]


def test_tables_have_a_line_for_every_part_and_row(api, job, data):
    content = api.get(job["links"]["summary"], params={"format": "parquet"}).content
    summary = pd.read_parquet(io.BytesIO(content))
    assert summary.groupby("part").size().to_dict() == {"7": 3, ODD: 3, FAILED: 1}
    assert summary.error.notna().tolist() == (summary.part == FAILED).tolist()
    rows = {"sku": [ODD, FAILED, "7"], "x": [0, 0, 0]}
    text = api.post(job["links"]["predict"], params={"format": "csv"}, json={"data": rows}).text
    found = pd.read_csv(io.StringIO(text))
    assert found.sku.tolist() == rows["sku"]
    np.testing.assert_array_equal((found.expected_mean / 10).round(), [1, np.nan, 0])


def test_a_batch_is_exported_whole(api, data):
    gaps = {"y": [None if row in (3, 40) else y for row, y in enumerate(data["y"])]}
    job = started(api, LINE, data | gaps, missing="drop")
    content = api.get(job["links"]["export"]).content
    moved = api.post("/jobs/import", content=content).raise_for_status().json()
    assert moved["dropped_rows"] == job["dropped_rows"] == [3, 40]
    assert api.get(moved["links"]["summary"]).json() == api.get(job["links"]["summary"]).json()


def test_the_client_takes_the_keys_of_a_groupby_as_labels(client):
    frame = pd.DataFrame(
        {
            "day": pd.to_datetime(["2024-01-01", "2024-01-02"] * 2),
            "sku": pd.Categorical([ODD, ODD, "007", "007"]),
            "new": [True, False] * 2,
            "y": [0, 10, 20, 30],
        }
    )
    by = ["day", "sku", "new"]
    fit = client.fit(["y ~ Normal(m, 0.1)", "m ~ Normal(0, 100)"], frame, by=by)
    for key, rows in frame.groupby(by):
        assert round(fit.part(key).summary().loc["m", "mean"]) == rows.y.item()
        assert fit.part(key).job.size["rows"] == 1


def test_the_client_shows_a_failed_part_and_overlays_no_other(client, job):
    fit = client.job(job["id"])
    assert [fit.part(own).converged for own in (7, FAILED)] == [True, False]
    assert "failed" in repr(fit.part(FAILED))
    assert "has no fit" in fit.part(FAILED)._repr_html_()
    with pytest.raises(bayesd.InvalidRequest, match="same part"):
        fit.part(7).plot("forest", overlay=fit.part(ODD))

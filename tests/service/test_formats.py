"""`format` in the address, wherever the answer is computed."""

import io

import pandas as pd
import pytest

from tests.support.asking import LINE, line_data
from tests.support.servers import assert_problem


@pytest.fixture(scope="module")
def job(api):
    return api.fit(LINE, line_data(), draws=100)


@pytest.mark.parametrize("rows", [2, 20_000], ids=["in the API", "large, on a worker"])
def test_predictions_as_parquet(api, job, rows):
    x = [row / 7 for row in range(rows)]
    reply = api.post(f"{job}/predict?format=parquet&wait=120", json={"data": {"x": x}})
    assert reply.headers["content-type"] == "application/vnd.apache.parquet"
    assert list(pd.read_parquet(io.BytesIO(reply.content)).x) == x


def test_a_comparison_as_csv(api, job):
    flat = api.fit(["y ~ Normal(a, 2)", "a ~ Normal(0, 10)"], line_data(), draws=100)
    ids = [address.rpartition("/")[2] for address in (job, flat)]
    reply = api.post("/compare?format=csv", json={"jobs": ids[::-1]})
    assert list(pd.read_csv(io.StringIO(reply.text)).job) == ids


def test_a_reply_that_is_no_table_refuses_a_format(api, job):
    assert_problem(api.get(f"{job}/ppc?format=csv"), 422, "format")

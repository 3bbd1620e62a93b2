"""Large bodies take turns in memory, and none that waits holds up another."""

import io
import json
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa

from bayesd.inference.tables.table import read_json
from bayesd.reading import describe
from bayesd.schemas.limits import Limits
from bayesd.store import database
from bayesd.store.datasets import Datasets
from bayesd.store.files import Files
from tests.support.environment import ROOT
from tests.support.servers import Client, assert_problem, eventually, free_port, running, serving

MODEL = {"statements": ["b ~ Normal(0, 9)", "y ~ Normal(b * x, 1)"]}
LINE = {"x": [1, 2], "y": [2, 4]}
PAST_A_TURN = b" " * 2**24
BUDGET = 250_000_000


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    """One of its own, whose budget no other test disturbs."""
    folder = tmp_path_factory.mktemp("bodies")
    with serving(folder, workers=1, preload=False, waiting_bytes=BUDGET) as client:
        yield client


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("traced"), free_port()
    command = [sys.executable, "-m", "tests.support.traced_api", str(port), str(folder)]
    with running(command, cwd=ROOT), Client(port, folder) as client:
        eventually(lambda: client.answers("/health"), 180)
        yield client


def huge(**fields):
    return json.dumps(fields).encode() + PAST_A_TURN


def another_gets_through(api):
    return api.post("/check", content=huge(model=MODEL, data=LINE), timeout=100).is_success


def peak_of(api, path, body, count):
    api.post("/trace")
    with ThreadPoolExecutor(count) as pool:
        replies = pool.map(lambda _: api.post(path, content=body), range(count))
        assert all(reply.is_success for reply in replies)
    return api.post("/peak").json()


def has_room_for(api, size):
    """Asked without sending the body, which would itself take room."""
    head = b"POST /check HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"
    with socket.create_connection(("127.0.0.1", api.base_url.port)) as asking:
        asking.sendall(head + b"Content-Length: %d\r\n\r\n" % size)
        return asking.recv(100).startswith(b"HTTP/1.1 100")


@pytest.mark.parametrize("uploaded", [False, True])
def test_many_at_once_take_no_more_memory_than_one(traced, uploaded):
    data = LINE | {f"unused{number}": [0.5] * 300_000 for number in range(1 + 9 * uploaded)}
    body = huge(model=MODEL, data=data)
    if uploaded:
        dataset = traced.post("/datasets", json=data).json()["id"]
        body = json.dumps({"model": MODEL, "dataset": dataset})
    one, many = (peak_of(traced, "/check", body, count) for count in (1, 8))
    assert len(PAST_A_TURN) < many < one + 8 * 2**21  # A connection has buffers of its own.


def parquet(rows, columns):
    file, ones = io.BytesIO(), pa.array(np.ones(rows))
    pq.write_table(pa.table({f"c{i}": ones for i in range(columns)}), file, compression="zstd")
    return file.getvalue()


def test_a_compressed_file_takes_its_turn_by_what_it_becomes(traced):
    file = parquet(1_000_000, 30)
    assert len(file) < 2**18
    one, many = (peak_of(traced, "/datasets", file, count) for count in (1, 3))
    assert 240e6 < many < 1.1 * one


@pytest.mark.parametrize("rows", [10, 100_000, 3_000_000])
def test_a_compressed_file_is_read_whole_in_any_turn(api, rows):
    assert api.post("/datasets", content=parquet(rows, 1)).json()["rows"] == rows


def test_a_file_that_outgrows_every_turn_is_told_the_real_limit(api):
    assert_problem(api.post("/datasets", content=parquet(1_000_000, 40)), 422, "268,435,456")


@pytest.mark.parametrize("cells", [[[0.5] * 500_000] * 2, ["a" * 4_000_000, "b" * 4_000_000]])
def test_a_dataset_is_sized_with_its_matrices_and_text(tmp_path, cells):
    engine = sa.create_engine("sqlite://", isolation_level="AUTOCOMMIT")
    datasets = Datasets(engine, Files(tmp_path), "owner")
    database.datasets.create(engine)
    table = read_json({"x": cells}, Limits())
    row = datasets.add(table.to_bytes(), describe(table).model_dump())
    assert datasets.size(row.id) == pytest.approx(8_000_000, rel=0.01)


def test_waiting_bodies_have_a_budget(api):
    head = b"POST /check HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % BUDGET
    body = huge(model=MODEL, data=LINE)
    with socket.create_connection(("127.0.0.1", api.base_url.port)) as stalled:
        stalled.sendall(head + b" " * (BUDGET - 1))
        eventually(lambda: not has_room_for(api, 2**18 + 1))
        for content in (body, iter([body])):  # With a stated length, and without.
            reply = api.post("/check", content=content)
            assert_problem(reply, 429, "BAYESD_WAITING_BYTES")
            assert reply.headers["Retry-After"]
        assert api.post("/check", json={"model": MODEL, "data": LINE}).is_success
    eventually(lambda: another_gets_through(api))


def test_a_stalled_upload_holds_up_no_other(api):
    with socket.create_connection(("127.0.0.1", api.base_url.port)) as stalled:
        head = b"POST /fit HTTP/1.1\r\nHost: localhost\r\nContent-Length: 200000000\r\n\r\n"
        stalled.sendall(head + 2 * PAST_A_TURN)
        assert another_gets_through(api)


def test_a_refused_body_gives_up_its_turn(api):
    for path in ("/fit", "/datasets"):
        assert_problem(api.post(path, content=b"{" + PAST_A_TURN), 422)
    assert another_gets_through(api)


def test_requests_that_wait_for_a_job_hold_up_no_other(api):
    blockers = api.fill_long_queue()
    sampling = {"method": "metropolis", "tune": 30_000}
    body = huge(model=MODEL, data=LINE, sampling=sampling, name="behind")
    with ThreadPoolExecutor() as pool:
        fitting = pool.submit(api.post, "/fit?wait=120", content=body)
        (job,) = eventually(lambda: api.get("/jobs?name=behind").json()["jobs"])
        address, rows = job["links"]["predict"], huge(data={"x": [10]})
        assert api.post(f"{address}?wait=0.1", content=rows).status_code == 202
        predicting = pool.submit(api.post, f"{address}?wait=120", content=rows)
        try:
            eventually(lambda: not has_room_for(api, BUDGET - len(rows) + 1))
            assert another_gets_through(api)
            # The fit's body has been read and no longer counts. The new rows still do.
            room = b"{" + b" " * (BUDGET - len(rows) - 1)
            assert_problem(api.post("/check", content=room), 422)
            assert_problem(api.post("/check", content=room + b" "), 429)
            assert not (fitting.done() or predicting.done())
        finally:
            api.delete_jobs(blockers)
    assert fitting.result().json()["status"] == "succeeded"
    (row,) = predicting.result().json()["predictions"]["y"]
    assert row["expected"]["mean"] == pytest.approx(20, abs=1)

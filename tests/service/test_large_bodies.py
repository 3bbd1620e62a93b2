"""Large bodies take turns in memory, and none that waits holds up another."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.servers import assert_problem, eventually, serving

MODEL = {"statements": ["b ~ Normal(0, 9)", "y ~ Normal(b * x, 1)"]}
LINE = {"x": [1, 2], "y": [2, 4]}
PAST_A_TURN = b" " * 2**24


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    """One of its own, whose memory no other test disturbs."""
    with serving(tmp_path_factory.mktemp("bodies"), workers=1, preload=False) as client:
        yield client


def huge(**fields):
    return json.dumps(fields).encode() + PAST_A_TURN


def another_gets_through(api):
    return api.post("/check", content=huge(model=MODEL, data=LINE), timeout=20).is_success


@pytest.mark.parametrize("uploaded", [False, True])
def test_many_at_once_take_no_more_memory_than_one(api, uploaded):
    process = Path(f"/proc/{api.http_process().pid}")
    data = LINE | {f"unused{number}": [0.5] * 2_000_000 for number in range(1 + 3 * uploaded)}
    body = huge(model=MODEL, data=data)
    if uploaded:
        dataset = api.post("/datasets", json=data).json()["id"]
        body = json.dumps({"model": MODEL, "dataset": dataset})

    def peak_of(count):
        (process / "clear_refs").write_text("5")  # Forgets the peak so far.
        with ThreadPoolExecutor(count) as pool:
            replies = pool.map(lambda _: api.post("/check", content=body), range(count))
            assert all(reply.is_success for reply in replies)
        return int((process / "status").read_text().split("VmHWM:")[1].split()[0])

    one, many = map(peak_of, (1, 8))
    assert many < 1.3 * one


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
    blocker = api.until_running(api.start_walk()).id
    sampling = {"method": "metropolis", "tune": 30_000}
    body = huge(model=MODEL, data=LINE, sampling=sampling, name="behind")
    with ThreadPoolExecutor() as pool:
        fitting = pool.submit(api.post, "/fit?wait=120", content=body)
        (job,) = eventually(lambda: api.get("/jobs?name=behind").json()["jobs"])
        address, rows = job["links"]["predict"], huge(data={"x": [10]})
        assert api.post(f"{address}?wait=0.1", content=rows).status_code == 202
        predicting = pool.submit(api.post, f"{address}?wait=120", content=rows)
        time.sleep(0.5)
        try:
            assert another_gets_through(api)
            assert not (fitting.done() or predicting.done())
        finally:
            api.delete(f"/jobs/{blocker}")
    assert fitting.result().json()["status"] == "succeeded"
    (row,) = predicting.result().json()["predictions"]["y"]
    assert row["expected"]["mean"] == pytest.approx(20, abs=1)

"""A request past a limit is refused, and the reply names the setting."""

import json
import socket
import sys
from itertools import count

import psutil
import pytest

from bayesd.inference.preparation import prepare
from bayesd.inference.tables.table import read_json
from bayesd.schemas.errors import InputError
from bayesd.schemas.fit import FitRequest
from bayesd.schemas.limits import Limits
from bayesd.service.bodies import _parse
from tests.support.servers import (
    BAYESD,
    Client,
    assert_problem,
    eventually,
    free_port,
    running,
    serving,
    variables,
)

PRIOR = "x ~ Normal(0, 1)"


def flat_sum(name, terms):
    return f"{name} = {' + '.join(['x'] * terms)}"


@pytest.mark.parametrize(
    ("setting", "statements", "options"),
    [
        ("STATEMENTS", [f"x{i} ~ Normal(0, 1)" for i in range(2001)], {}),
        ("STATEMENT_LENGTH", [PRIOR, flat_sum("y", 12_600)], {}),
        ("MODEL_LENGTH", [PRIOR, *(flat_sum(f"y{i}", 12_000) for i in range(5))], {}),
        ("NESTING", [PRIOR, f"y = {'exp(' * 51}x{')' * 51}"], {}),
        ("STORED_VALUES", [PRIOR], {"draws": 62_500_001}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_default_limits(capped, setting, statements, options):
    assert_problem(capped.submit(statements, **options), 422, f"BAYESD_MAX_{setting})")
    assert_refused_quickly(json.dumps({"model": {"statements": statements}, "sampling": options}))


def assert_refused_quickly(body):
    """By the API's own steps. Effort is counted in calls, which no other load can change."""
    content, limits, calls = body.encode(), Limits(), count()
    sys.setprofile(lambda *_: next(calls))
    try:
        with pytest.raises(InputError):  # noqa: PT012 (any step may refuse)
            request = FitRequest.model_validate(_parse(content, limits))
            prepare(request, read_json(request.data, limits), limits)
    finally:
        sys.setprofile(None)
    assert next(calls) < 1_000_000


@pytest.fixture
def capped(api):
    """The API process may take 400 MB more."""
    process = api.http_process()
    before = process.rlimit(psutil.RLIMIT_DATA)
    process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + 400 * 2**20, before[1]))
    yield api
    process.rlimit(psutil.RLIMIT_DATA, before)


def with_data(text):
    return f'{{"model": {{"statements": ["{PRIOR}", "y ~ Normal(x, 1)"]}}, "data": {text}}}'


def on_groups(model):
    labels = [f"level {number}" for number in range(2000)]
    data = {"y": [*range(2000)], "a": labels}
    return json.dumps({"model": model, "data": data | {f"x{i}": data["y"] for i in range(30)}})


SWELLING = {
    "one row too many": (lambda: with_data(f'{{"y": [{"0," * 5_000_000}0]}}'), "MAX_ROWS"),
    "a long column": (lambda: with_data(f'{{"y": [{"0," * 40_000_000}0]}}'), "MAX_ROWS"),
    "many records": (lambda: with_data(f"[{'{"y":1},' * 8_000_000}{{}}]"), "MAX_ROWS"),
    "many wrong values": (lambda: json.dumps({"levels": {"g": [None] * 10**6}}), "MAX_OTHER"),
    "a huge shape": (
        lambda: json.dumps({"model": {"statements": ["b ~ Normal(0, 1, shape=[99999, 99999])"]}}),
        "",
    ),
    "an interaction of bases": (
        lambda: on_groups({"formula": f"y ~ a:{':'.join(f'bs(x{i}, df=40)' for i in range(4))}"}),
        "",
    ),
    "an interaction of everything": (
        lambda: on_groups({"formula": f"y ~ {' * '.join(f'x{i}' for i in range(30))}"}),
        "",
    ),
}


@pytest.mark.parametrize("case", SWELLING)
def test_a_request_that_would_swell_is_refused_under_a_memory_cap(capped, case):
    body, word = SWELLING[case]
    assert_problem(capped.post("/fit", content=(text := body())), 422, word)
    assert_refused_quickly(text)


def test_a_declared_length_past_the_limit_is_refused_before_the_body_is_sent(api):
    with socket.create_connection(("127.0.0.1", api.base_url.port), timeout=30) as connection:
        connection.sendall(
            b"POST /fit HTTP/1.1\r\nHost: localhost\r\nContent-Length: 268435457\r\n\r\n"
        )
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    limits = {"max_body_bytes": 1000, "max_rows": 3, "max_job_seconds": 2}
    with serving(tmp_path_factory.mktemp("strict"), workers=1, preload=False, **limits) as client:
        yield client


def test_the_body_limit_holds_with_or_without_a_declared_length(strict):
    for content in (b" " * 1001, iter([b" " * 600] * 2)):
        assert_problem(strict.post("/fit", content=content), 413, "BAYESD_MAX_BODY_BYTES")


@pytest.mark.parametrize("data", [{"y": [1, 2, 3, 4]}, [{"y": 1}] * 4])
def test_the_row_limit(strict, data):
    assert_problem(strict.submit([PRIOR, "y ~ Normal(x, 1)"], data), 422, "BAYESD_MAX_ROWS")


def test_the_limit_on_the_queue(tmp_path):
    """With no workers, so that the jobs stay queued."""
    command = [BAYESD, "api", "--port", str(port := free_port()), "--data-dir", str(tmp_path)]
    with running(command, variables({"max_queued_jobs": 2})), Client(port, tmp_path) as api:
        eventually(lambda: api.answers("/health"), 180)
        queued = [api.start_walk(), api.start_walk()]
        refused = api.submit([PRIOR])
        assert_problem(refused, 429, "BAYESD_MAX_QUEUED_JOBS")
        assert "retry-after" in refused.headers
        api.delete(f"/jobs/{queued[0]}")
        assert api.submit([PRIOR]).status_code == 202


def test_the_limit_on_a_jobs_time(strict):
    job = strict.start_walk()
    assert strict.job(job, wait=120)["status"] == "failed"
    assert_problem(strict.get(f"/jobs/{job}/summary"), 409, "BAYESD_MAX_JOB_SECONDS")
    assert strict.job(strict.start_walk(10), wait=120)["status"] == "succeeded"

"""Connections, the time of an upload and each owner's disk, on an API with no workers."""

import resource
import socket
import time
from contextlib import ExitStack, closing, suppress
from http.client import HTTPResponse

import pytest

from bayesd.store.backend import Backend
from bayesd.store.jobs import QUEUES
from bayesd.store.migrations import upgrade
from bayesd.store.settings import Settings
from tests.support.servers import (
    BAYESD,
    Client,
    assert_problem,
    eventually,
    free_port,
    running,
    variables,
)

CONNECTIONS = 8
LIMITS = {
    "max_connections": CONNECTIONS,
    "max_upload_seconds": 1,
    "max_owner_bytes": 200_000,
    "max_queued_jobs": 3,
    "lease_seconds": 600,
}
PRIOR = ["x ~ Normal(0, 1)"]


def few_open_files():
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """It follows a service that was killed, whose workers have left their rows."""
    upgrade(settings := Settings(data_dir=(folder := tmp_path_factory.mktemp("bounds"))))
    for queue in QUEUES:
        Backend(settings).workers.report_alive(f"{queue}-1@gone", queue)
    command = [BAYESD, "api", "--port", str(port := free_port()), "--data-dir", str(folder)]
    with (
        running(command, variables(LIMITS), preexec_fn=few_open_files) as process,
        Client(port, folder) as client,
    ):
        client.process = process
        client.keys = {name: client.backend.keys.add(name, read_only=False) for name in "ab"}
        eventually(lambda: client.answers("/health"), 180)
        yield client


def as_owner(service, name):
    service.headers["Authorization"] = f"Bearer {service.keys[name]}"
    eventually(lambda: service.answers("/jobs"))


@pytest.fixture
def api(service):
    as_owner(service, "a")
    yield service
    for name in service.keys:
        as_owner(service, name)
        for kind in ("jobs", "datasets"):
            for each in service.get(f"/{kind}").json()[kind]:
                service.delete(f"/{kind}/{each['id']}")


def connect(api):
    return socket.create_connection(("127.0.0.1", api.base_url.port), timeout=20)


def head(api, line, more=""):
    key = api.headers["Authorization"]
    return f"{line} HTTP/1.1\r\nHost: localhost\r\nAuthorization: {key}\r\n{more}\r\n".encode()


def reply_on(connection):
    with closing(HTTPResponse(connection)) as reply:
        reply.begin()
        return reply.status, reply.headers, reply.read().decode()


def ask(api, connection, path="/jobs"):
    connection.sendall(head(api, f"GET {path}"))
    return reply_on(connection)


def table(seed):
    """Of about 120,000 bytes once it is stored."""
    return "x\n" + "".join(f"{row + seed / 10}\n" for row in range(10_000))


def test_workers_that_died_with_the_last_service_do_not_make_it_ready(api):
    assert_problem(api.get("/ready"), 503, "No worker", "quick, results, long")
    assert api.submit(PRIOR).json()["waiting"]["reason"] == "no_worker"


def test_a_connection_too_many_is_refused_and_the_others_are_served(api):
    with ExitStack() as stack:
        held = []
        while len(held) <= CONNECTIONS:
            status, headers, body = ask(api, connection := stack.enter_context(connect(api)))
            if status != 200:
                break
            held.append(connection)
        assert (status, len(held)) == (503, CONNECTIONS - 1)  # The client has one.
        assert "BAYESD_MAX_CONNECTIONS" in body
        assert headers["Retry-After"] and headers["X-Request-ID"]
        assert connection.recv(1) == b""
        assert ask(api, held[0])[0] == 200
        assert ask(api, stack.enter_context(connect(api)), "/health")[0] == 200
        held.pop().close()
        eventually(lambda: ask(api, stack.enter_context(connect(api)))[0] == 200)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="It reads a limit as Linux lets it.")
def test_the_limit_on_open_files_is_raised_to_fit_the_connections(api):
    assert api.http_process().rlimit(resource.RLIMIT_NOFILE)[0] > 128


def test_a_connection_that_never_completes_a_request_is_closed(api):
    with connect(api) as silent, connect(api) as halting:
        halting.sendall(b"GET /jobs HTT")
        assert silent.recv(1) == halting.recv(1) == b""


def test_a_client_that_stops_reading_loses_its_connection(api):
    def is_open():
        ports = {link.raddr.port for link in process.net_connections() if link.raddr}
        return deaf.getsockname()[1] in ports

    process = api.http_process()
    with connect(api) as deaf:
        deaf.sendall(head(api, "GET /openapi.json") * 200)  # More than the system's buffers hold.
        assert deaf.recv(1)
        eventually(lambda: not is_open(), 20)


@pytest.mark.parametrize("path", ["/fit", "/datasets", "/jobs/import"])
def test_a_body_that_trickles_is_refused_when_its_time_is_up(api, path):
    with connect(api) as connection:
        connection.sendall(head(api, f"POST {path}", "Content-Length: 1000\r\n"))
        for _ in range(4):
            with suppress(OSError):  # On a busy machine the time may be up already.
                connection.sendall(b" ")
            time.sleep(0.1)
        status, headers, body = reply_on(connection)
    assert (status, headers["Connection"]) == (408, "close")
    assert "BAYESD_MAX_UPLOAD_SECONDS" in body


def test_the_wait_for_a_job_is_no_part_of_the_upload(api):
    assert api.submit(PRIOR, wait=1.2).status_code == 202


def test_datasets_and_queued_fits_share_their_owners_room_until_they_go(api):
    dataset = api.post("/datasets", content=table(1)).json()["id"]
    assert_problem(api.post("/datasets", content=table(2)), 422, "BAYESD_MAX_OWNER_BYTES", "Delete")
    assert api.post("/datasets", content=table(1)).json()["id"] == dataset
    # Each will store 4,000 draws of 8 bytes.
    first, second, third = (api.submit(PRIOR) for _ in range(3))
    assert first.status_code == second.status_code == 202
    assert_problem(third, 422, "BAYESD_MAX_OWNER_BYTES")
    exported = b"\x89HDF\r\n\x1a\n" + bytes(50_000)
    assert_problem(api.post("/jobs/import", content=exported), 422, "BAYESD_MAX_OWNER_BYTES")
    api.post(first.json()["links"]["cancel"])
    assert api.submit(PRIOR).status_code == 202
    api.delete(f"/datasets/{dataset}")
    assert api.post("/datasets", content=table(2)).status_code == 201
    as_owner(api, "b")
    assert api.post("/datasets", content=table(3)).status_code == 201


def test_a_fit_that_could_never_be_stored_is_refused_before_it_runs(api):
    assert_problem(api.submit(PRIOR, draws=10_000), 422, "BAYESD_MAX_OWNER_BYTES", "Store less")


def test_an_owner_who_fills_the_queue_leaves_room_for_others(api):
    assert [api.submit(PRIOR).status_code for _ in range(4)] == [202, 202, 202, 429]
    as_owner(api, "b")
    assert api.submit(PRIOR).status_code == 202

"""Between the client and a real service stands a proxy that loses things."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest

import bayesd
from bayesd.client import connection

PREFIX = "/stats/v1"
DATA = {"y": [1.2, 2.9, 2.1, 4.8, 3.6, 3.1, 2.2, 4.0]}


@pytest.fixture
def proxy(api, monkeypatch):
    """Its `faults` befall the next requests: a status, or "lose" to pass it on and then hang up."""
    monkeypatch.setattr(connection, "_FIRST_PAUSE", 0.001)

    class Handler(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            server.seen.append((self.command, self.path, self.headers))
            fault = server.faults.pop(0) if server.faults else None
            if isinstance(fault, int):
                return self.send_error(fault)
            assert self.path.startswith(PREFIX)
            path, headers = self.path.removeprefix(PREFIX), dict(self.headers)
            with api.stream(self.command, path, content=body, headers=headers) as reply:
                content = b"".join(reply.iter_raw())
            if fault != "lose":
                self.send_response_only(reply.status_code)
                for name, value in reply.headers.items():
                    if name != "transfer-encoding":
                        self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)
            return None

        do_GET = do_POST = do_DELETE = relay  # noqa: N815

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.faults, server.seen = [], []
        server.url = f"http://127.0.0.1:{server.server_port}{PREFIX}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_lost_reply_starts_no_second_job(proxy):
    with bayesd.Client(proxy.url) as client:
        proxy.faults += ["lose", 502, "lose", 503]
        fit = client.fit("y ~ 1", DATA, name="lost-reply", seed=1)
        proxy.faults += ["lose"]
        later = fit.update(DATA, name="lost-reply")
        assert [each.id for each in client.jobs(name="lost-reply", limit=1)] == [later.id, fit.id]
        assert later.job.size["rows"] == 16
        for each in (fit, later):
            proxy.faults += ["lose"]
            each.delete()


def test_retries_end_and_a_refusal_is_not_repeated(proxy):
    with bayesd.Client(proxy.url + "/", retries=2) as client:
        proxy.faults += [503] * 3
        with pytest.raises(bayesd.Unavailable, match="503"):
            client.job("a")
        with pytest.raises(bayesd.NotFound):
            client.job("a")
    assert len(proxy.seen) == 4


def test_bodies_and_replies_are_compressed_if_asked(proxy, client):
    data = {"y": np.random.default_rng(1).normal(size=5000)}
    with bayesd.Client(proxy.url, compress=True) as far:
        fit = far.fit("y ~ 1", data, seed=1)
        pd.testing.assert_frame_equal(fit.summary(), client.fit("y ~ 1", data, seed=1).summary())
    assert proxy.seen[0][2]["content-encoding"] == proxy.seen[-1][2]["accept-encoding"] == "gzip"


def test_an_absent_service_is_reported_at_once_and_without_secrets():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://me:secret@127.0.0.1:{closed.getsockname()[1]}"
        with (
            bayesd.Client(url, retries=1000) as client,
            pytest.raises(bayesd.Unavailable) as caught,
        ):
            client.job("a")
    assert "bayesd serve" in str(caught.value) and "secret" not in f"{caught.value}{client}"
    with pytest.raises(bayesd.AccessDenied, match=r"^The API key holds characters that no key has"):
        bayesd.Client(url, key="sec\nret")

"""Real servers on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.support.fitting import plain

BAYESD = str(Path(sys.executable).with_name("bayesd"))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(condition, seconds=60):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.05)
    return value


class Client(httpx.Client):
    def __init__(self, port):
        super().__init__(base_url=f"http://127.0.0.1:{port}", timeout=330, trust_env=False)

    def answers(self, path):
        try:
            return self.get(path).status_code == 200
        except httpx.TransportError:
            return False

    def submit(self, model, data=None, *, wait=0, fields=None, **sampling):
        source = model if isinstance(model, dict) else {"statements": model}
        body = {"model": source, "data": plain(data or {}), "sampling": {"seed": 1, **sampling}}
        return self.post("/fit", json=body | (fields or {}), params={"wait": wait})

    def fit(self, model, data=None, **options):
        """The address of a job that has succeeded."""
        reply = self.submit(model, data, wait=300, **options)
        assert reply.json()["status"] == "succeeded", reply.text
        return reply.json()["links"]["self"]


@contextmanager
def running(command, environment=None):
    process = subprocess.Popen(command, env=os.environ | (environment or {}))
    try:
        yield process
    finally:
        process.send_signal(signal.SIGTERM)
        process.wait(30)


@contextmanager
def serving(data_dir, **settings):
    """A client of `bayesd serve`, once it is ready. Its `process` is the supervisor."""
    port = free_port()
    environment = {f"BAYESD_{name.upper()}": str(value) for name, value in settings.items()}
    command = [BAYESD, "serve", "--port", str(port), "--data-dir", str(data_dir)]
    with running(command, environment) as process, Client(port) as client:
        client.process = process
        eventually(lambda: client.answers("/ready"), 180)
        yield client

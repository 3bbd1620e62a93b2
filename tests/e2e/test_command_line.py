import signal
import socket
from contextlib import closing
from http.client import HTTPConnection

import pytest

from tests.support.servers import bayesd, eventually, family_of, living, serving


def test_it_runs_among_other_modules_of_our_names_and_ctrl_c_ends_it_all(tmp_path, monkeypatch):
    (tmp_path / "schemas").mkdir()
    for module in ("worker", "store", "service", "cli", "celeryconfig", "schemas/__init__"):
        (tmp_path / f"{module}.py").write_text("raise SystemExit('the wrong module')")
    monkeypatch.setenv("CELERY_BROKER_URL", "memory://another-program")
    monkeypatch.setenv("CELERY_CONFIG_MODULE", "celeryconfig")
    with (
        serving(tmp_path / "data", cwd=tmp_path, preload=False) as api,
        closing(HTTPConnection("127.0.0.1", api.base_url.port)) as waiting,
    ):
        assert api.job(api.start_walk(100), wait=60)["status"] == "succeeded"
        job = api.until_running(api.start_walk()).id
        waiting.request("GET", "/health")
        waiting.getresponse().read()
        waiting.request("GET", f"/jobs/{job}/summary?wait=300")
        api.job(job)  # The event loop has read the earlier request before it answers this one.
        family = family_of(api.process)
        api.process.send_signal(signal.SIGINT)
        assert api.process.wait(30) == 0
        eventually(lambda: not living(family))
        assert waiting.getresponse().status == 202
        assert api.backend.jobs.get(job).status == "queued"
    assert "No worker" in bayesd("alive", "--data-dir", tmp_path / "data").stderr


def test_a_port_in_use_is_reported(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        run = bayesd("serve", "--port", port, "--data-dir", tmp_path)
    assert run.returncode == 1
    assert "in use" in run.stderr and str(port) in run.stderr
    assert "Traceback" not in run.stderr


@pytest.mark.parametrize(
    ("name", "value"),
    [("PORT", "http"), ("BROKER_URL", "amqp://u:secret@localhost"), ("FILES_URL", "ftp://secret")],
)
def test_a_bad_setting_is_named(tmp_path, name, value):
    run = bayesd("alive", "--data-dir", tmp_path, **{name: value})
    assert run.returncode == 2
    assert f"BAYESD_{name}" in run.stderr
    assert "secret" not in run.stderr

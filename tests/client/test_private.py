"""`bayesd.serve()`."""

import socket
import subprocess
import sys

import pandas as pd
import psutil
import pytest

import bayesd
from tests.support.servers import bayesd as command
from tests.support.servers import eventually, family_of, living

pytestmark = pytest.mark.filterwarnings("ignore::bayesd.ResultWarning")


def test_it_keeps_to_its_own_storage_and_ends_with_its_client(tmp_path, monkeypatch):
    monkeypatch.setenv("BAYESD_DATA_DIR", str(tmp_path / "another"))
    monkeypatch.setenv("BAYESD_MAX_ROWS", "2")
    monkeypatch.setenv("BAYESD_API_KEY", command("keys", "add", "me", data_dir=tmp_path).stdout)
    reading = command("keys", "add", "me", "--read-only", data_dir=tmp_path).stdout
    days = pd.date_range("2024-01-01", periods=12, tz="Asia/Tokyo", name="day")
    frame = pd.DataFrame({"y": [1.1, 5, 3, 7.2, 5, 9, 6.9, 11, 9, 13.1, 11, 15]}, days)
    frame["g"] = pd.Categorical([2, 1] * 6)
    receiver = socket.create_server(("127.0.0.1", 0))
    receiver.settimeout(60)
    hook = f"127.0.0.1:{receiver.getsockname()[1]}"
    settings = {"preload": False, "root_path": "/stats", "callback_hosts": hook}
    with receiver, bayesd.serve(tmp_path, **settings) as client:
        family = family_of(client._process)
        fit = client.fit("y ~ day + g", frame, seed=1, callback=f"http://{hook}/done")
        with receiver.accept()[0] as call:
            assert call.recv(2**16).startswith(b"POST /done")
            call.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")
            eventually(lambda: fit.job.callback["status"] == "delivered")
        # A key that may store no table still asks about a frame.
        with bayesd.Client(f"{client.url}/stats", reading) as reader:
            pd.testing.assert_frame_equal(reader.job(fit.id).predict(frame), fit.predict(frame))
            with pytest.raises(bayesd.AccessDenied, match="read-only"):
                reader.fit("y ~ 1", frame)
        with bayesd.Client(client.url, "") as stranger, pytest.raises(bayesd.AccessDenied):
            stranger.job(fit.id)
    eventually(lambda: not living(family))
    assert (tmp_path / "jobs.sqlite").exists() and not (tmp_path / "another").exists()


def test_it_ends_with_an_owner_that_is_killed_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with subprocess.Popen([sys.executable, "-c", "import bayesd; bayesd.serve()"]) as owner:
        eventually(lambda: [*tmp_path.glob("*/jobs.sqlite")])
        family = psutil.Process(owner.pid).children(recursive=True)
        owner.kill()
    eventually(lambda: not living(family))
    assert len(family) >= 2 and not [*tmp_path.iterdir()]


def test_a_service_that_cannot_start_says_why():
    with pytest.raises(bayesd.Unavailable, match="BAYESD_WORKERS"):
        bayesd.serve(workers=0)

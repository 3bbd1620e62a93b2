import subprocess
import sys

DEAF_WORK = """
import sys, threading, time
from bayesd.store.backend import Backend
from bayesd.store.migrations import upgrade
from bayesd.store.settings import Settings
from bayesd.worker.lease import Lease

upgrade(settings := Settings(data_dir=sys.argv[1]))
backend = Backend(settings)
backend.jobs.add(id="a", route="fit", queue="long")
lease = Lease(backend, backend.jobs.claim("a", "long", "w"))
backend.jobs.cancel("a")

class Told(threading.Event):
    def wait(self, seconds):
        print(seconds, flush=True)
        return super().wait(seconds)

lease._ended = Told()
with lease:
    time.sleep(100)
"""


def test_work_that_never_looks_at_its_lease_ends_within_two_seconds_of_a_cancel(tmp_path):
    """The seconds are those that the lease asks to wait, which a busy machine does not change."""
    run = subprocess.run([sys.executable, "-c", DEAF_WORK, tmp_path], capture_output=True)
    assert (run.returncode, run.stderr) == (1, b"")
    assert 0 < sum(map(float, run.stdout.split())) < 2

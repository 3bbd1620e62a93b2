import subprocess
import sys

DEAF_WORK = """
import sys, time
from store.backend import Backend
from store.migrations import upgrade
from store.settings import Settings
from worker.lease import Lease

upgrade(settings := Settings(data_dir=sys.argv[1]))
backend = Backend(settings)
backend.jobs.add(id="a", route="fit", queue="long")
with Lease(backend, backend.jobs.claim("a", "long", "w")):
    backend.jobs.cancel("a")
    for tick in range(1, 100):
        time.sleep(0.1)
        print(tick, flush=True)
"""


def test_work_that_never_looks_at_its_lease_ends_within_two_seconds_of_a_cancel(tmp_path):
    run = subprocess.run([sys.executable, "-c", DEAF_WORK, tmp_path], capture_output=True)
    assert (run.returncode, run.stderr) == (1, b"")
    assert int(run.stdout.split()[-1]) < 20

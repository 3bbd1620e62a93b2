"""Processes and threads are sized by the cores that may be used, and not by the host's."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.servers import only_with

ON_A_LARGE_HOST = """
import os
os.cpu_count = lambda: 64
{}
from bayesd.inference.parallel import cores
from bayesd.store.settings import Settings
print(cores(), Settings().workers)
"""
# The quota's files lie on a file system that only the trial's own process sees.
APART = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
MOUNT = "mount -t tmpfs none /sys/fs/cgroup; (cd /sys/fs/cgroup; {}); "


def sizes(setup, *before):
    command = [*before, sys.executable, "-c", ON_A_LARGE_HOST.format(setup)]
    return tuple(map(int, subprocess.check_output(command, env=only_with({})).split()))


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no affinity on this platform")
def test_by_affinity():
    assert sizes("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])") == (1, 1)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("echo 150000 100000 >cpu.max", (2, 1)),
        ("echo max 100000 >cpu.max", (64, 16)),
        ("mkdir cpu; echo 800 >cpu/cpu.cfs_quota_us; echo 100 >cpu/cpu.cfs_period_us", (8, 2)),
    ],
)
def test_by_the_quota_of_either_version_of_cgroups(files, expected):
    if not shutil.which("unshare") or subprocess.run([*APART, MOUNT.format(":")]).returncode:
        pytest.skip("mount namespaces are not available")
    script = MOUNT.format(files) + 'exec "$@"'
    assert sizes("os.sched_getaffinity = lambda _: range(64)", *APART, script, "sh") == expected

"""Hard posteriors through the service, against their references."""

import subprocess
import sys

import pytest

from tests.support.environment import shared


@pytest.mark.parametrize("name", ["pilots", "item_response", "recapture", "trend_changes", "arma"])
def test_a_hard_case_passes(api, name):
    case = shared("hard", f"{name}.json")
    command = [sys.executable, shared("check_cases"), str(api.base_url), case, "--seed", "1"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr

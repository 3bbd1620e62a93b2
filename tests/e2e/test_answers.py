"""Decisions, forecasts and past faults against their known answers, on a running service."""

import subprocess
import sys

import pytest

from tests.support.environment import SHARED, shared

CASES = [
    f"{folder}/{path.stem}"
    for folder in ("decisions", "faults", "time")
    for path in sorted((SHARED / folder).glob("*.json"))
] or ["none"]


@pytest.mark.parametrize("name", CASES)
def test_the_answer_is_right(api, name):
    command = [sys.executable, shared("check_answers"), str(api.base_url), shared(f"{name}.json")]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr

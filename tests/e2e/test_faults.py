"""Inputs that once gave a wrong answer with no warning, on a running service."""

import json
import subprocess
import sys

import pytest

from tests.support.environment import SHARED, shared

# No route can sample these two rightly. Each must then say so, and why.
MAY_FAIL = {"overflow": "undefined_density", "one_split_group": "multimodal"}
CASES = sorted(path.stem for path in (SHARED / "faults").glob("*.json")) or ["none"]


@pytest.mark.parametrize("name", CASES)
def test_the_answer_is_right(api, name):
    path = shared("faults", f"{name}.json")
    if name in MAY_FAIL:
        request = json.loads(path.read_text())["steps"][0]["fit"]
        summary = api.get(f"{api.fit(request['model'], request['data'])}/summary").json()
        if not summary["converged"]:
            assert MAY_FAIL[name] in {warning["code"] for warning in summary["warnings"]}
            return
    command = [sys.executable, shared("check_answers"), str(api.base_url), path]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr

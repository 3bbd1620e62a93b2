"""Well-known analyses against brms's answers, on a running service."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from tests.support.environment import SHARED, shared

CASES = sorted(path.stem for path in (SHARED / "formulas").glob("*.json")) or ["none"]


def with_brms_priors(steps):
    """Under mi(), brms does not scale its default priors, and they move its estimates.

    Those of its intercepts are at the mean age.
    """
    steps[1] = json.loads(re.sub(r"(?<=[ _])age\b", "center(age)", json.dumps(steps[1])))
    keys = [f"{response}_{own}" for response in ("bmi", "chl") for own in ("Intercept", "sigma")]
    steps[1]["fit"]["model"]["priors"] = dict.fromkeys(keys, "student_t(3, 0, 2.5)")


def with_the_lower_end(steps):
    """brms gives the mean of counts from 2 up, though its likelihood is of those from 1 up."""
    expect = steps[2]["expect"] = {k: v for k, v in steps[2]["expect"].items() if "mean" in k}
    rates = np.linspace(0.5, 5, 1000)
    from_two, from_one = (
        rates * stats.poisson.sf(k - 1, rates) / stats.poisson.sf(k, rates) for k in (1, 0)
    )
    expect |= {key: np.interp(ends, from_two, from_one).tolist() for key, ends in expect.items()}


MENDED = {"imputation": with_brms_priors, "truncated": with_the_lower_end}


@pytest.mark.parametrize("name", CASES)
def test_the_answer_is_that_of_brms(api, name, tmp_path):
    case = json.loads(shared("formulas", f"{name}.json").read_text())
    MENDED.get(name, list)(case["steps"])
    (path := tmp_path / "case.json").write_text(json.dumps(case))
    command = [sys.executable, shared("check_answers"), str(api.base_url), path]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr

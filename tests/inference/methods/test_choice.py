"""What holds for every named method."""

import subprocess
import sys

import numpy as np
import pytest

from bayesd.inference.fit import Fit
from bayesd.schemas.errors import InputError
from tests.support.asking import ask
from tests.support.environment import ROOT
from tests.support.exact import COIN, Schools
from tests.support.fitting import fit_of, prepared

SCHOOLS = Schools(groups=15, spread=6)
POOLED = SCHOOLS.statements, SCHOOLS.data
COUNT = ["y ~ Binomial(n, 0.5)", "n ~ Poisson(9)"], {"y": 4}
WIDE = ["x ~ Gamma(2, 2, shape=600)", "target += -sum(x)"], {}
LASSO = ["y ~ Normal(b, 1)", "b ~ Laplace(0, s)", "s ~ HalfNormal(1)"], {"y": [1, 2]}


@pytest.mark.parametrize(
    ("method", "case", "reason"),
    [
        *((name, COUNT, "n is discrete") for name in ("advi", "laplace", "map", "empirical_bayes")),
        ("smc", COUNT, "too many values"),
        ("rejection", COUNT, "too many values"),
        ("smc", (["y ~ Normal(m, 1)", "m ~ Flat()"], {"y": 1}), "m is improper"),
        ("rejection", POOLED, "up to 6 dimensions"),
        ("importance", WIDE, "up to 40"),
        ("laplace", WIDE, "up to 500"),
        ("map", WIDE, "up to 500"),
        ("mle", POOLED, "mu, tau.*empirical_bayes"),
        ("empirical_bayes", COIN, "hyperparameter"),
        ("empirical_bayes", LASSO, "cannot be integrated out"),
    ],
)
def test_a_method_that_does_not_apply_says_why(method, case, reason):
    with pytest.raises(InputError, match=reason) as caught:
        prepared(*case, sampling={"method": method})
    assert caught.value.loc == ("sampling", "method")


def test_few_stored_draws_do_not_admit_a_model_too_large_to_check():
    with pytest.raises(InputError, match="past the limit"):
        prepared(["x ~ Normal(0, 1, shape=600000)"], sampling={"draws": 1})


def test_an_optimizer_needs_a_point_estimate():
    with pytest.raises(InputError, match='"map" or "mle"'):
        prepared(*COIN, sampling={"optimizer": "annealing"})


@pytest.mark.parametrize(
    "method",
    ["gibbs", "importance", "rejection", "smc", "laplace", "map", "mle", "empirical_bayes"],
)
def test_a_fit_has_the_draws_asked_for_repeats_and_answers_from_its_file(method):
    case = POOLED if method == "empirical_bayes" else COIN
    fit, again = (fit_of(*case, method=method, chains=2, draws=151) for _ in range(2))
    assert fit.posterior.matrix.shape[1:] == (2, 151)
    assert np.array_equal(fit.posterior.matrix, again.posterior.matrix)
    stored = Fit.from_archive(fit.to_archive())
    assert stored.verdict.details == fit.verdict.details
    for route in ("summary", "diagnostics", "loo", "ppc", "evidence"):
        assert ask(stored, route)["converged"]


def test_checking_a_request_loads_neither_numba_nor_pymc():
    script = """
import sys
from contextlib import suppress
import bayesd.inference.analysis.questions
from tests.support.exact import COIN, Schools
from tests.support.fitting import engine, prepared
from bayesd.schemas.errors import InputError
for method in engine.METHODS:
    for case in (COIN, (Schools.statements, {"y": [1, 2], "se": [1, 1], "school": [0, 1]})):
        with suppress(InputError):
            prepared(*case, sampling={"method": method})
assert not {"numba", "pymc"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)


def test_a_warm_up_that_would_fill_the_memory_is_refused():
    with pytest.raises(InputError, match="'tune' of at most"):
        prepared(["x ~ Normal(0, 1)"], sampling={"method": "nuts", "tune": 10**7})

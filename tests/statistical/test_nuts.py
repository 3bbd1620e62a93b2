"""NUTS itself, and the other routes held to it. Each new structure costs a compile."""

import numpy as np
import pytest
from scipy import stats

from bayesd.inference.samplers.pymc import compilation, hamiltonian
from tests.statistical.calibration import SCENARIOS, calibrate
from tests.statistical.random_models import disagreement, random_model
from tests.support.fitting import LIMIT, assert_posterior, codes_of, fit_of

SCHOOLS = SCENARIOS["nuts"].model.split(";")
DATA = {"y": [2.8, 0.8, -0.3, 0.7], "g": [0, 1, 2, 3]}


def test_nuts_is_calibrated():
    found = calibrate(SCENARIOS["nuts"], 25)
    assert found.p > 1e-3
    assert found.converged > 0.8


def test_new_data_and_prior_constants_compile_nothing_and_leave_no_trace(monkeypatch):
    before = fit_of(SCHOOLS, DATA, method="nuts")
    monkeypatch.setattr(compilation.nutpie, "compile_pymc_model", None)
    other = [statement.replace("Normal(0, 1)", "Normal(5, 3)") for statement in SCHOOLS]
    more = {"y": [9, 8, 7, 6.5, 7.5], "g": [0, 1, 2, 3, 3]}
    assert disagreement(fit_of(other, more, method="nuts"), fit_of(other, more)) < LIMIT
    monkeypatch.setattr(hamiltonian, "cores", lambda: 1)
    after = fit_of(SCHOOLS, DATA, method="nuts")
    assert np.array_equal(before.posterior.matrix, after.posterior.matrix)


def test_divergences_fail_the_fit():
    fit = fit_of(SCHOOLS, DATA, method="nuts", target_accept=0.1)
    assert not fit.converged
    assert "divergences" in codes_of(fit)
    assert fit.sample_stats["diverging"].any()


def test_auto_agrees_with_nuts_unless_a_jacobian_is_dropped(without_jacobian):
    model = [statement.replace("HalfNormal(1)", "Gamma(2, 2)") for statement in SCHOOLS]
    nuts = fit_of(model, DATA, method="nuts")
    assert disagreement(fit_of(model, DATA), nuts) < LIMIT
    with without_jacobian():
        assert disagreement(fit_of(model, DATA), nuts) > LIMIT


@pytest.mark.parametrize("seed", [0, 2, 3])
def test_auto_and_the_general_sampler_agree_with_nuts_on_a_random_model(seed):
    auto, nuts = (fit_of(*random_model(seed), method=method) for method in ("auto", "nuts"))
    assert auto.converged
    assert auto.verdict.method != "nuts"
    assert disagreement(auto, nuts) < LIMIT
    general = fit_of(*random_model(seed), route="hamiltonian")
    assert general.converged
    assert disagreement(general, nuts) < LIMIT


def test_compound_steps_sample_an_unbounded_count():
    fit = fit_of(["seen ~ Binomial(n, 0.5)", "n ~ Poisson(10)"], {"seen": 4})
    assert fit.verdict.method == "nuts"
    assert_posterior(fit, "n", stats.poisson(5, loc=4))

import numpy as np
import pytest
from scipy import stats

from bayesd.schemas.errors import InputError
from tests.support.fitting import assert_posterior, codes_of, fit_of, prepared

PAIR = ["v ~ MvNormal([0, 0], [[1, 0.9], [0.9, 1]])"]


def acceptance(fit):
    return np.mean(fit.verdict.acceptance_rates["all"])


@pytest.mark.parametrize("scale", [0.5, 2.4, 10.0])
def test_the_acceptance_rate_of_a_given_scale_is_the_known_one(scale):
    fit = fit_of(["x ~ Normal(0, 3)"], method="metropolis", proposal_scale=3 * scale, draws=3000)
    assert acceptance(fit) == pytest.approx(2 / np.pi * np.arctan(2 / scale), abs=4.5 * 0.006)
    assert_posterior(fit, "x", stats.norm(0, 3))


def test_a_uniform_step_is_a_half_width_in_the_parameters_own_units():
    fit = fit_of(
        ["x ~ Gamma(5, 1)"],
        method="metropolis",
        proposal="uniform",
        proposal_scale={"x": 4},
        draws=3000,
    )
    assert 3.9 < np.abs(np.diff(fit.posterior.matrix)).max() <= 4
    assert_posterior(fit, "x", stats.gamma(5))


def test_a_given_covariance_shapes_the_steps():
    scale = {"vars": ["v[1]", "v[0]"], "cov": [[1e-2, 0], [0, 1e-6]]}
    steps = np.diff(fit_of(PAIR, method="metropolis", proposal_scale=scale).posterior.matrix)
    assert steps[1].std() / steps[0].std() == pytest.approx(100, rel=0.15)


def test_adaptation_copes_with_scales_far_apart():
    model = ["a ~ Normal(1e6, 1e-3)", "b ~ Gamma(3, 1e-4)", "k ~ Poisson(4)"]
    fit = fit_of(model[:2], method="metropolis", draws=3000)
    assert fit.converged
    assert_posterior(fit, "a", stats.norm(1e6, 1e-3))
    assert_posterior(fit_of(model[2:], method="metropolis", draws=3000), "k", stats.poisson(4))


def test_a_step_that_is_far_too_small_is_not_converged():
    fit = fit_of(PAIR, method="metropolis", proposal_scale=0.001)
    assert not fit.converged
    assert {"r_hat", "low_ess"} <= codes_of(fit)


@pytest.mark.parametrize(
    ("sampling", "words"),
    [
        ({"proposal_scale": {"v[0]": 1}}, r"leaves out v\[1\]"),
        ({"proposal_scale": {"w": 1}}, "no parameter 'w'"),
        ({"proposal_scale": {"vars": ["v"], "cov": [[1, 2], [2, 1]]}}, "positive definite"),
        ({"proposal_scale": {"vars": ["v"], "cov": [[1]]}}, "2 by 2"),
        ({"init": {"v": [1, 2, 3]}}, r"shape \[2\]"),
        ({"method": "auto", "proposal_scale": 1}, "metropolis"),
    ],
)
def test_options_that_do_not_fit_the_model_are_refused(sampling, words):
    with pytest.raises(InputError, match=words):
        prepared(PAIR, sampling={"method": "metropolis", **sampling})

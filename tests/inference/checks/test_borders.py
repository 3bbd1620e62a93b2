"""Mass beside a density that cannot be computed is a fault, unless a bound was declared there."""

import numpy as np
import pytest
from scipy import stats

from bayesd.inference.checks import borders
from bayesd.inference.model.posterior import Posterior
from tests.support.fitting import LIMIT, codes_of, draws_of, fit_of, model_of

RNG = np.random.default_rng(0)
X, NOISE = RNG.uniform(0, 1, 40), RNG.normal(size=40)
DATA = {"x": X, "y": NOISE, "k": RNG.poisson(3 * X**2), "z": (RNG.random(40) < X) * 1}
DOSES = {"dose": [1, 3, 10, 30, 300, 1000, 3000], "y": [0, 0, 0.01, -0.05, 0.99, 1.03, 1]}
# A Hill curve, in a spelling that has no stable form.
HILL = ["y ~ Normal(dose^h * (100^h + dose^h)^-1, 0.05)", "h ~ HalfNormal(100)"]


def fault_of(fit):
    assert not fit.converged
    [fault] = [each for each in fit.verdict.warnings if each.code == "undefined_density"]
    return fault


@pytest.mark.parametrize("method", ["auto", "metropolis", "gibbs", "importance", "rejection"])
@pytest.mark.parametrize("seed", range(2))
def test_an_overflow_where_there_is_mass_is_named_by_every_method(method, seed):
    fault = fault_of(fit_of(HILL, DOSES, method=method, seed=seed))
    assert fault.parameters == ["h"]
    assert "a power that depends on h overflows near h = 88.6" in fault.message


def test_an_overflow_is_named_where_the_gradient_gives_out_before_it():
    assert fault_of(fit_of(HILL, DOSES, method="nuts", target_accept=0.8)).parameters == ["h"]


@pytest.mark.parametrize("mean", ["invlogit(h * log(dose / 100))", "dose^h / (100^h + dose^h)"])
def test_a_stable_form_gives_the_right_answer(mean):
    fit = fit_of([f"y ~ Normal({mean}, 0.05)", HILL[1]], DOSES)
    h = np.linspace(0, 600, 6001)
    curve = stats.logistic.cdf(h[:, None] * np.log(np.divide(DOSES["dose"], 100)))
    density = stats.norm.pdf(DOSES["y"], curve, 0.05).prod(axis=1) * stats.norm.pdf(h, 0, 100)
    error = 60 / np.sqrt(fit.posterior.mixing.ess_bulk[0])
    assert fit.converged
    assert abs(draws_of(fit, "h").mean() - np.average(h, weights=density)) < LIMIT * error


@pytest.mark.parametrize(
    ("statements", "words"),
    [
        (["y ~ Normal(sqrt(a) * x, 1)", "a ~ Normal(0, 1)"], "sqrt() that depends on a is undef"),
        (["y ~ Normal(sqrt(a) * x, 1)", "a ~ Uniform(-1, 1)"], "sqrt()"),
        (
            [
                "y ~ Normal(a, 3000)",
                "a ~ Normal(28, 3)",
                "target += 2 * log(sqrt(exp(-a^2))) + a^2",
            ],
            "log()",
        ),
        (["y ~ Normal(exp(a) / (3 + exp(a)) - 1, 1)", "a ~ Normal(700, 10)"], "exp() that"),
        (
            [
                "y ~ Normal(sqrt(a) * x + b, 1)",
                "a ~ Normal(0, 1)",
                "b ~ Normal(0, 1)",
                "target += where(b > -0.3, 0, -inf)",
            ],
            "sqrt()",
        ),
    ],
)
def test_other_undeclared_borders_are_named(statements, words):
    assert words in fault_of(fit_of(statements, DATA, method="metropolis", draws=3000)).message


@pytest.mark.parametrize(
    "statements",
    [
        ["x ~ Uniform(0, exp(a))", "a ~ Normal(0, 1)"],
        ["x ~ Mixture([0.5, 0.5], [Uniform(0, exp(a)), Uniform(-1, 0)])", "a ~ Normal(0, 1)"],
        ["y ~ Normal(exp(a) * x, 1)", "a ~ Normal(0, 1)", "target += where(a < -1, 0, -inf)"],
        ["y ~ Normal(a * x, 1)", "a ~ Normal(0, 1)", "target += log(a > 0)"],
        ["y ~ Normal(a * x, 1)", "a ~ Normal(0, 1)", "target += log(1 - 25 * a^2)"],
        ["y ~ Normal(a * x, 1)", "a ~ Normal(0, 1)", "target += log(max(0, a))"],
        ["y ~ Normal(sqrt(a) * x, 1)", "a ~ HalfNormal(1)"],
        ["y ~ Normal(sqrt(a) * x, 1)", "a ~ Normal(0, 1)", "target += where(a > 0, 0, -inf)"],
        ["y ~ Normal(0, sqrt(a))", "a ~ Normal(0, 5)"],
        ["k ~ Poisson(a + 2 * x)", "a ~ Normal(0, 1)"],
        ["z ~ Bernoulli(exp(a + 2 * x))", "a ~ Normal(-3, 1)"],
        ["y ~ Normal(exp(u), 30)", "u ~ Normal(0, a)", "a ~ Normal(0, 1)"],
        ["k ~ Poisson(exp(a + b * x))", "a ~ Normal(0, 100)", "b ~ Cauchy(0, 100)"],
    ],
)
def test_a_declared_bound_or_a_density_that_vanishes_is_no_fault(statements):
    fit = fit_of(statements, DATA, method="metropolis", draws=3000)
    assert "undefined_density" not in codes_of(fit)


@pytest.mark.parametrize(("mean", "found"), [(0.5, True), (1.5, True), (6, False)])
def test_one_entry_among_many_is_seen_at_its_border(mean, found):
    model = ["y ~ Normal(0 * sqrt(u[g]), 1)", "u[g] ~ Normal(9 - x, 1)"]
    data = {"y": np.zeros(300), "g": np.arange(300), "x": np.r_[9 - mean, np.zeros(299)]}
    model, centres = model_of(model, data), 9 - data["x"]
    draws = stats.truncnorm(-centres, np.inf, centres).rvs((4000, 300), random_state=1)
    assert bool(borders.check(model, Posterior.from_values(model, {"u": draws}, 4))) == found

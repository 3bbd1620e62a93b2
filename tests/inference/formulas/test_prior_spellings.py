"""Priors as brms spells them, and keys that cover a class of parameters."""

import numpy as np
import pytest
from scipy import stats

from bayesd.inference.graph.evaluator import from_data
from bayesd.inference.graph.nodes import constant
from tests.inference.model.reading import refusal
from tests.statistical.test_forms import update
from tests.support.asking import ask
from tests.support.fitting import assert_posterior, codes_of, fit_of, model_of, prepared

rng = np.random.default_rng(0)
x, z, y, w = rng.normal(size=(4, 48))
DATA = {"x": x, "z": z, "y": y, "w": w, "g": np.arange(48) % 8, "r": list("abc") * 16}
DATA |= {"k": np.arange(48) % 4, "count": rng.poisson(1, 48)}

STAN = {
    "std_normal()": stats.norm(),
    "normal(0, 2)": stats.norm(0, 2),
    "normal(0.5, 2)": stats.norm(0.5, 2),
    "student_t(3, 0, 2.5)": stats.t(3, 0, 2.5),
    "student_t(3, 1, 2.5)": stats.t(3, 1, 2.5),
    "cauchy(0, 2)": stats.cauchy(0, 2),
    "cauchy(-1, 2)": stats.cauchy(-1, 2),
    "double_exponential(0, 2)": stats.laplace(0, 2),
    "logistic(0, 2)": stats.logistic(0, 2),
    "lognormal(1, 0.5)": stats.lognorm(0.5, scale=np.e),
    "exponential(2)": stats.expon(scale=0.5),
    "gamma(2, 4)": stats.gamma(2, scale=0.25),
    "inv_gamma(2, 4)": stats.invgamma(2, scale=4),
    "chi_square(1 + 2)": stats.chi2(3),
    "weibull(2, 3)": stats.weibull_min(2, scale=3),
    "beta(2, 3)": stats.beta(2, 3),
    "beta_proportion(0.4, 5)": stats.beta(2, 3),
    "uniform(-1, 4)": stats.uniform(-1, 5),
}


def model(formula, priors, **more):
    return {"formula": formula, "priors": priors, **more}


def priors_of(source):
    """The right side of each statement, by its name."""
    statements = prepared(source, DATA)[0].recipe.statements
    pairs = (text.removeprefix("param ").partition(" ~ ") for text in statements)
    return {left.partition("[")[0].strip("`"): right for left, _, right in pairs}


@pytest.mark.parametrize("prior", STAN)
@pytest.mark.parametrize(
    ("key", "bounds", "ends"),
    [
        ("x", "", (-np.inf, np.inf)),
        ("sigma", "", (0, np.inf)),
        ("x", "lb=0.1, ub=0.9", (0.1, 0.9)),
        ("sigma", "ub=0.9", (0, 0.9)),
    ],
)
def test_stans_priors_have_its_densities_within_the_parameters_range(prior, key, bounds, ends):
    text = f"{prior[:-1]}, {bounds})".replace("(, ", "(") if bounds else prior
    built, exact = model_of(model("y ~ x", {key: text}), DATA), STAN[prior]
    points = np.array([0.2, 0.5, 0.8])
    found = from_data(built.variables[key].prior.log_density(constant(points)), built.table)[0]
    assert found == pytest.approx(exact.logpdf(points) - np.log(np.diff(exact.cdf(ends))))


def test_a_fuller_key_wins_and_a_class_covers_only_its_own():
    keys = ["*", "z", "sigma_*", "*_sigma", "x|g_sigma", "*|k_sigma"]
    priors = {key: f"normal(0, {number})" for number, key in enumerate(keys, 11)}
    source = model(
        ["y ~ x + z + r + s(w) + (x|g) + (1|k)", "sigma ~ x + (1|g)"], priors | {"*_corr": "lkj(3)"}
    )
    found = priors_of(source)
    assert [found[name] for name in ("x", "r", "z", "sigma_x")] == [
        f"Normal(0, {sd})" for sd in (11, 11, 12, 13)
    ]
    assert [found[f"{name}_sigma"] for name in ("1|g", "sigma_1|g", "x|g", "1|k")] == [
        f"HalfNormal({sd})" for sd in (14, 14, 15, 16)
    ]
    assert found["g_corr"].startswith("LKJCorr(2, eta=3")
    defaults = prepared(source, DATA)[0].recipe.defaults
    assert set(defaults) == {"Intercept", "sigma_Intercept", "s(w)_linear", "s(w)_sigma"}


def test_the_star_covers_each_responses_slopes_but_no_threshold():
    found = priors_of(model(["y ~ x", "w ~ x"], {"*": "normal(0, 11)", "w_*": "normal(0, 12)"}))
    assert (found["y_x"], found["w_x"]) == ("Normal(0, 11)", "Normal(0, 12)")
    source = model("k ~ x", {"*": "normal(0, 1)"}, family="cumulative")
    assert prepared(source, DATA)[0].recipe.defaults == ["threshold"]


@pytest.mark.parametrize(("prior", "shares"), [("2", [2, 2, 2]), ("c(1, 2, 3)", [1, 2, 3])])
def test_a_dirichlet_takes_one_number_or_one_for_each_share(prior, shares):
    source = model("y ~ mo(k)", {"mo(k)_simplex": f"dirichlet({prior})", "*": "horseshoe()"})
    variables = model_of(source, DATA).variables
    assert variables["mo(k)_simplex"].prior.nodes[0].value.tolist() == shares
    assert "hs_global" in variables["mo(k)"].parents


def test_an_update_keeps_the_priors_of_a_class():
    fit = fit_of(model("y ~ x + (1|g)", {"*": "normal(0, 7)", "*_sigma": "normal(0, 9)"}), DATA)
    built = update(fit, DATA)
    assert [built.variables[name].prior.nodes[-1].value for name in ("x", "1|g_sigma")] == [7, 9]


def test_only_what_no_class_covers_is_warned_of_as_a_default():
    priors = {"*": "normal(0, 1)", "sigma": "exponential(1)"}
    warnings = ask(fit_of(model("y ~ x + z", priors), DATA), "evidence")["warnings"]
    assert [w["parameters"] for w in warnings if w["code"] == "default_priors"] == [["Intercept"]]


def test_constants_leave_the_exact_posterior_of_the_rest():
    priors = {"x": "constant(2)", "r": "constant(-1)", "sigma": "constant(1.5)"}
    fit = fit_of(model("y ~ x + r", priors | {"Intercept": "normal(0, 1)"}), DATA)
    rest, precision = y - 2 * x + (np.array(DATA["r"]) != "a"), 1 + 48 / 1.5**2
    assert_posterior(fit, "Intercept", stats.norm(rest.sum() / 1.5**2 / precision, precision**-0.5))
    assert fit.converged and not codes_of(fit)
    summary = ask(fit, "summary")["parameters"]
    assert [summary[name]["mean"] for name in ("x", "r[c]", "sigma")] == [2, -1, 1.5]


@pytest.mark.parametrize(
    ("key", "prior", "words"),
    [
        ("*_sigma", "normal(0, 1)", "the keys are *"),
        ("sigma_*", "normal(0, 1)", "No parameter takes"),
        ("x", "normal(0)", "write normal(mu, sigma)"),
        ("x", "normal(0, -1)", "positive"),
        ("x", "normal(0, 1, lb=2, ub=1)", "no values between"),
        ("x", "normal(0, 1, lb=z)", "one number"),
        ("sigma", "uniform(-2, -1)", "no values between"),
        ("sigma", "Normal(0, 1)", "lower-case"),
        ("sigma", "constant(0)", "positive"),
        ("x", "constant(z)", "cannot be fixed"),
        ("x", "dirichlet(1)", "one number"),
        ("x", "lkj(2)", "LKJCorr"),
    ],
)
def test_a_prior_that_cannot_hold_is_refused(key, prior, words):
    error = refusal(model("y ~ x + z", {key: prior}), DATA)
    assert words in error.message
    assert error.loc == ("model", "priors", key)

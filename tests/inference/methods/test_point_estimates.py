"""`map`, `mle` and `empirical_bayes`."""

import numpy as np
import pytest
from scipy import optimize, special, stats

from tests.support.asking import ask, line_data
from tests.support.exact import COIN, Schools
from tests.support.fitting import assert_posterior, codes_of, fit_of


def estimates(fit, *names):
    found = fit.verdict.details.estimates
    return np.array([[found[name].estimate, found[name].se] for name in names]).T


@pytest.mark.parametrize(("shift", "unit"), [(0, 1), (2000, 1e-4), (-50, 1e6)])
def test_the_mle_of_a_line_is_least_squares_whatever_the_priors(shift, unit):
    data = line_data()
    x, y = data["x"] + shift, data["y"] * unit
    model = [
        "y ~ Normal(a + b * x, s)",
        "a ~ Normal(0, 1)",
        "b ~ Normal(5, 1)",
        "s ~ HalfNormal(1)",
    ]
    fit = fit_of([*model, "twice = 2 * b"], {"x": x, "y": y}, method="mle")
    line = stats.linregress(x, y)
    sigma = np.std(y - line.intercept - line.slope * x)
    errors = np.array([line.intercept_stderr, line.stderr, 2 * line.stderr]) * np.sqrt(28 / 30)
    values, ses = estimates(fit, "a", "b", "twice", "s")
    assert fit.converged and "approximation" in codes_of(fit)
    assert values == pytest.approx([line.intercept, line.slope, 2 * line.slope, sigma], rel=1e-5)
    assert ses == pytest.approx([*errors, sigma / np.sqrt(60)], rel=1e-3)
    assert fit.verdict.details.maximum == pytest.approx(-15 * np.log(2 * np.pi * np.e * sigma**2))


@pytest.mark.parametrize(("method", "wins", "tries"), [("mle", 3, 20), ("map", 4, 23)])
def test_no_jacobian_moves_the_optimum_and_the_summary_shows_it(method, wins, tries):
    summary, p = ask(fit_of(*COIN, method=method), "summary"), wins / tries
    shown = summary["parameters"]["p"]
    assert shown["mean"] == summary["details"]["estimates"]["p"]["estimate"]
    assert [shown["mean"], shown["median"]] == pytest.approx([p, p], rel=1e-6)
    assert shown["sd"] == pytest.approx(np.sqrt(p * (1 - p) / tries), rel=1e-4)


def test_the_mode_of_a_lasso_is_on_its_kinks():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 6)) + rng.normal(size=(40, 1))
    y = X[:, :2] @ [1, -1] + rng.normal(size=40)
    b = np.zeros(6)
    for j in np.tile(np.arange(6), 500):
        pull = X[:, j] @ (y - X @ b + X[:, j] * b[j])
        b[j] = np.sign(pull) * max(abs(pull) - 10, 0) / (X[:, j] @ X[:, j])
    model = ["y ~ Normal(X @ b, 1)", "b ~ Laplace(0, 0.1, shape=6)"]
    fit = fit_of(model, {"X": X, "y": y}, method="map")
    assert fit.converged and (b == 0).sum() >= 2 and "kink" in fit.verdict.warnings[0].message
    assert estimates(fit, *fit.posterior.names)[0] == pytest.approx(b, abs=1e-3)


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (["y ~ Binomial(20, a)", "a ~ Beta(1, 1)"], {"y": 0}),
        (["y ~ Bernoulli(logit_p=a * x)", "a ~ Normal(0, 1)"], {"y": [0, 0, 1], "x": [-2, -1, 1]}),
        (["y ~ Normal(a + b, 1)", "a ~ Normal(0, 1)", "b ~ Normal(0, 1)"], {"y": [1, 2]}),
        (["y ~ Normal(a * b, 1)", "a ~ HalfNormal(1)", "b ~ Uniform(0, 9)"], {"y": [1, 2]}),
        (["y ~ Normal(m, a)", "m ~ Normal(0, 1)", "a ~ HalfNormal(1)"], {"y": [1, 1]}),
        (["y ~ Uniform(0, a)", "a ~ HalfNormal(9)"], {"y": [1, 2]}),
    ],
    ids=["boundary", "separation", "ridge", "curved ridge", "unbounded", "cliff"],
)
def test_a_likelihood_with_no_peak_is_not_converged(model, data):
    fit = fit_of(model, data, method="mle")
    assert not fit.converged and fit.verdict.details.estimates["a"].se is None
    assert fit.verdict.warnings[0].code == "no_optimum"


def test_a_median_regression_is_the_linear_programme():
    rng = np.random.default_rng(0)
    X = np.c_[np.ones(41), rng.normal(3, 1, (41, 2))]
    y = X @ [1, 2, -1] + rng.laplace(size=41)
    dual = optimize.linprog(-y, A_eq=X.T, b_eq=np.zeros(3), bounds=(-1, 1))
    fit = fit_of(["y ~ Laplace(X @ b, 1)", "b ~ Flat(shape=3)"], {"X": X, "y": y}, method="mle")
    assert fit.converged
    assert fit.verdict.details.maximum == pytest.approx(dual.fun - 41 * np.log(2), abs=1e-3)


def test_annealing_finds_the_highest_of_many_peaks():
    terms = " + ".join(f"10 * cos(2 * pi * (x[{k}] - 1)) - (x[{k}] - 1) ^ 2" for k in range(5))
    model = ["x ~ Uniform(-20, 20, shape=5)", f"target += {terms}"]
    fit = fit_of(model, method="map", optimizer="annealing")
    assert fit.converged and "annealing" in fit.verdict.plan
    assert estimates(fit, *fit.posterior.names)[0] == pytest.approx(np.ones(5), abs=1e-5)


def test_a_second_peak_as_high_is_named():
    fit = fit_of(["y ~ Normal(m ^ 2, 1)", "m ~ Normal(0, 5)"], {"y": 16}, method="mle")
    assert "multimodal" in codes_of(fit) and abs(estimates(fit, "m")[0, 0]) == pytest.approx(4)


def maximum(log_likelihood, start):
    options = {"xatol": 1e-8, "fatol": 1e-12}
    found = optimize.minimize(
        lambda p: -log_likelihood(*p), start, method="Nelder-Mead", options=options
    )
    return found.x, -found.fun


def test_empirical_bayes_for_normal_effects():
    schools = Schools(groups=15, spread=6)
    y, se = schools.y, schools.se
    (mu, tau), top = maximum(lambda m, t: stats.norm.logpdf(y, m, np.hypot(t, se)).sum(), [2, 5])
    fit = fit_of(schools.statements, schools.data, method="empirical_bayes")
    assert fit.converged and codes_of(fit) == {"approximation"}
    assert estimates(fit, "mu", "tau")[0] == pytest.approx([mu, tau], rel=1e-5)
    assert fit.verdict.details.maximum == pytest.approx(top)
    kept = tau**2 / (tau**2 + se[0] ** 2)
    assert_posterior(fit, "theta[0]", stats.norm(mu + kept * (y[0] - mu), se[0] * np.sqrt(kept)))


def test_empirical_bayes_for_effects_written_non_centred():
    schools = Schools(groups=15, spread=6)
    model = ["y ~ Normal(mu + tau * z[school], se)", "z[school] ~ Normal(0, 1)"]
    fit = fit_of([*model, *schools.statements[2:]], schools.data, method="empirical_bayes")
    assert estimates(fit, "tau")[0] == pytest.approx(
        maximum(schools.log_marginal, [5])[0], rel=1e-5
    )


def test_empirical_bayes_for_rates():
    rng = np.random.default_rng(0)
    hits = rng.binomial(40, rng.beta(3, 7, 60))
    (a, b), _ = maximum(lambda a, b: stats.betabinom.logpmf(hits, 40, a, b).sum(), [2, 2])
    model = ["hits ~ Binomial(40, p[g])", "p[g] ~ Beta(a, b)", "a ~ HalfFlat()", "b ~ HalfFlat()"]
    fit = fit_of(model, {"hits": hits, "g": np.arange(60)}, method="empirical_bayes")
    assert estimates(fit, "a", "b")[0] == pytest.approx([a, b], rel=1e-4)
    assert_posterior(fit, "p[0]", stats.beta(a + hits[0], b + 40 - hits[0]))


def test_empirical_bayes_for_counts_is_near_to_quadrature():
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.exp(rng.normal(2, 0.7, 40)))
    z, weights = special.roots_hermitenorm(150)

    def log_marginal(mu, tau):
        return np.log(stats.poisson.pmf(counts[:, None], np.exp(mu + tau * z)) @ weights).sum()

    model = [
        "n ~ Poisson(exp(u[g]))",
        "u[g] ~ Normal(mu, tau)",
        "mu ~ Normal(0, 5)",
        "tau ~ HalfNormal(2)",
    ]
    fit = fit_of(model, {"n": counts, "g": np.arange(40)}, method="empirical_bayes")
    values, ses = estimates(fit, "mu", "tau")
    assert (np.abs(values - maximum(log_marginal, [2, 1])[0]) < 0.25 * ses).all()


def test_a_scale_estimated_as_zero_is_not_converged():
    schools = Schools()
    fit = fit_of(schools.statements, schools.data | {"y": schools.y / 10}, method="empirical_bayes")
    assert not fit.converged and fit.verdict.warnings[0].parameters == ["tau"]

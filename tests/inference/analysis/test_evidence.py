import numpy as np
import pytest
from scipy import integrate, special, stats

from bayesd.inference.analysis.evidence import strength
from bayesd.schemas.errors import InputError
from tests.support.asking import LINE, ask, line_data, line_posterior
from tests.support.exact import COIN, COIN_EVIDENCE, COIN_POSTERIOR, ConjugateLine, Schools
from tests.support.fitting import LIMIT, fit_of


def assert_close(reply, exact, estimator=None):
    value = reply["log_evidence" if "log_evidence" in reply else "log_bf10"]
    assert reply["converged"] and reply["se"] < 0.1
    assert abs(value - exact) < LIMIT * reply["se"] + 1e-6
    assert estimator in (None, reply.get("estimator"))


@pytest.mark.parametrize("method", ["auto", "map", "metropolis"])
def test_a_conjugate_model_has_a_closed_form_whatever_fitted_it(method):
    fit = fit_of(*COIN, method=method, draws=3000)
    assert_close(ask(fit, "evidence"), COIN_EVIDENCE, "closed_form")


@pytest.mark.parametrize(("columns", "shift"), [(3, 0), (3, 1e4), (70, 0)])
def test_a_linear_model_keeps_its_constants_in_any_basis(columns, shift):
    rng = np.random.default_rng(0)
    X = rng.normal(shift, 1, (90, columns))
    y = (X - shift) @ rng.normal(size=columns) + rng.normal(size=90)
    model = ["y ~ Normal(X @ b, s)", f"b ~ Normal(0, 2, shape={columns})", "s ~ Exponential(1)"]
    axes, lengths, _ = np.linalg.svd(X)
    signal = np.pad(2 * lengths, (0, 90 - columns))
    grid = np.linspace(0.2, 12, 3000)
    logs = stats.norm.logpdf(axes.T @ y, 0, np.hypot(signal, grid[:, None])).sum(axis=1) - grid
    exact = special.logsumexp(logs) + np.log(grid[1] - grid[0])
    assert_close(ask(fit_of(model, {"X": X, "y": y}), "evidence"), exact, "quadrature")


def test_a_transformed_response_is_scored_on_its_own_scale():
    y = np.array([1.5, 7, 3])
    exact = stats.multivariate_normal(cov=np.eye(3) + 4).logpdf(np.log(y)) - np.log(y).sum()
    for likelihood in ("log(y) ~ Normal(m, 1)", "y ~ LogNormal(m, 1)"):
        fit = fit_of([likelihood, "m ~ Normal(0, 2)"], {"y": y})
        assert_close(ask(fit, "evidence"), exact, "closed_form")


def test_a_hierarchy_and_the_null_of_no_spread():
    schools = Schools()
    fit = fit_of(schools.statements, schools.data)
    assert ask(fit, "evidence")["log_evidence"] == pytest.approx(schools.log_evidence, abs=0.01)
    found = ask(fit, "bayes-factor", parameter="tau")["log_bf10"]
    assert found == pytest.approx(schools.log_evidence - schools.log_marginal(0), abs=0.01)


def test_a_point_null_for_one_group_tells_of_the_population():
    schools = Schools()
    grid = np.linspace(0.02, 30, 750)
    above, below = [], []
    for tau in grid:
        prior = 25 + tau**2 * np.eye(8)
        covariance = np.linalg.inv(np.linalg.inv(prior) + np.diag(schools.se**-2))
        mean = covariance @ (schools.y / schools.se**2)
        above.append(stats.norm.pdf(0, 0, np.sqrt(prior[2, 2])))
        below.append(stats.norm.pdf(0, mean[2], np.sqrt(covariance[2, 2])))
    exact = np.log((stats.halfnorm(0, 5).pdf(grid) @ above) / (schools.tau.pdf(grid) @ below))
    reply = ask(fit_of(schools.statements, schools.data), "bayes-factor", parameter="theta[2]")
    assert reply["converged"] and abs(reply["log_bf10"] - exact) < LIMIT * reply["se"] + 1e-4


def test_a_point_null_for_a_level_of_a_formula():
    y, arm = np.array([1, 2, 4, 3, 7, 9.0]), ["a", "a", "b", "b", "c", "c"]
    priors = {"Intercept": "Normal(0, 5)", "arm": "Normal(0, 5)"}
    fit = fit_of(
        {"formula": "y | se(s) ~ arm", "priors": priors}, {"y": y, "arm": arm, "s": [1] * 6}
    )
    design = np.c_[np.ones(6), np.equal(arm, "b"), np.equal(arm, "c")]
    full, null = (
        stats.multivariate_normal(cov=np.eye(6) + 25 * X @ X.T).logpdf(y)
        for X in (design, design[:, :2])
    )
    assert_close(ask(fit, "bayes-factor", parameter="arm[c]"), full - null)


def counts_case(prior, groups):
    counts = np.random.default_rng(0).poisson(6, groups)
    model = [
        f"n ~ Poisson({'exp(u[g])' if prior.startswith('Normal') else 'u[g]'})",
        f"u[g] ~ {prior}",
    ]
    return model, {"n": counts, "g": np.arange(groups)}


def log_marginal_of_counts(counts, prior):
    grid = np.linspace(0.01, 40, 4000)
    return np.log(
        integrate.simpson(stats.poisson.pmf(counts[:, None], grid) * prior.pdf(grid), x=grid)
    ).sum()


def test_importance_sampling_for_effects_under_a_count():
    model, data = counts_case("Normal(2, 0.5)", 50)
    exact = log_marginal_of_counts(data["n"], stats.lognorm(0.5, scale=np.exp(2)))
    assert_close(ask(fit_of(model, data), "evidence"), exact, "importance")


def test_bridge_sampling_where_nothing_can_be_integrated_out():
    model, data = counts_case("Weibull(3, 7)", 50)
    exact = log_marginal_of_counts(data["n"], stats.weibull_min(3, scale=7))
    fit = fit_of(model, data, method="gibbs", draws=3000)
    assert_close(ask(fit, "evidence"), exact, "bridge")


def test_an_ordered_prior_with_unlike_entries_is_normalised():
    model = ["y ~ Normal(m[0], 1e3)", "m ~ Normal([0, 2], 1, ordered=true)"]
    assert_close(ask(fit_of(model, {"y": 0}), "evidence"), stats.norm(0, 1e3).logpdf(0))


def test_a_point_null_for_a_coin():
    reply = ask(fit_of(*COIN), "bayes-factor", parameter="p", value=0.5)
    assert_close(reply, stats.beta(2, 3).logpdf(0.5) - COIN_POSTERIOR.logpdf(0.5))
    assert (
        reply["reading"] == "very strong evidence against p = 0.5" and "Jeffreys" in reply["scale"]
    )


def test_a_point_null_far_in_the_tail():
    fit = fit_of(["y ~ Normal(m, 0.2)", "m ~ Normal(0, 10)"], {"y": 5})
    exact = stats.norm(0, np.hypot(10, 0.2)).logpdf(5) - stats.norm(0, 0.2).logpdf(5)
    assert exact > 300
    assert_close(ask(fit, "bayes-factor", parameter="m"), exact)


@pytest.mark.parametrize("slope", [0, 5])
def test_a_point_null_whose_prior_depends_on_the_noise(slope):
    line = ConjugateLine(rows=60, slope=slope)
    reply = ask(fit_of(line.statements, line.data), "bayes-factor", parameter="b")
    assert_close(reply, stats.t(6, 0, np.sqrt(6)).logpdf(0) - line.posteriors["b"].logpdf(0))
    assert ("against" if slope else "for") in reply["reading"]


def test_a_point_null_for_one_entry_of_a_vector():
    data = line_data()
    model = ["y ~ Normal(b[0] + b[1] * x, 2)", "b ~ Normal(0, 10, shape=2)"]
    mean, covariance = line_posterior(**data)
    exact = stats.norm(0, 10).logpdf(0.3) - stats.norm(mean[1], np.sqrt(covariance[1, 1])).logpdf(
        0.3
    )
    assert_close(ask(fit_of(model, data), "bayes-factor", parameter="b[1]", value=0.3), exact)


def test_a_point_null_in_a_logistic_regression():
    model = ["y ~ Binomial(50, logit_p=a + b * x)", "a ~ Normal(0, 2)", "b ~ Normal(0, 2)"]
    grid = np.linspace(-8, 8, 801)
    weights = stats.norm(0, 2).pdf(grid) * (grid[1] - grid[0])
    first = stats.binom.pmf(8, 50, special.expit(grid))
    second = stats.binom.pmf(44, 50, special.expit(grid[:, None] + grid))
    exact = np.log((weights * first) @ second @ weights / ((weights * first) @ second[:, 400]))
    fit = fit_of(model, {"y": [8, 44], "x": [0, 1]})
    assert_close(ask(fit, "bayes-factor", parameter="b"), exact)


def test_a_null_that_the_data_rule_out():
    reply = ask(fit_of(*COIN), "bayes-factor", parameter="p")
    assert reply["bf10"] is None and reply["reading"] == "extreme evidence against p = 0"


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"parameter": "slpoe"}, "Did you mean 'slope'"),
        ({"parameter": "twice"}, "derived"),
        ({"parameter": "w"}, r"such as w\[0\]"),
        ({"parameter": "w[0]"}, "depend on one another"),
        ({"parameter": "s"}, "noise of zero"),
        ({"parameter": "s", "value": -1}, "from 0 to inf"),
    ],
)
def test_a_null_that_cannot_be_tested_says_why(options, reason):
    model = ["y ~ Normal(slope, s)", "slope ~ Normal(0, 1)", "s ~ HalfNormal(1)"]
    fit = fit_of([*model, "w ~ Dirichlet([1, 1])", "twice = 2 * slope"], {"y": [1, 2, 4]})
    with pytest.raises(InputError, match=reason):
        ask(fit, "bayes-factor", **options)


def test_improper_priors_are_refused():
    fit = fit_of([*LINE[:2], "b ~ Flat()"], line_data())
    for route, options in (("evidence", {}), ("bayes-factor", {"parameter": "a"})):
        with pytest.raises(InputError, match="b is improper"):
            ask(fit, route, **options)


def test_the_scale():
    words = [strength(np.log(factor)) for factor in (1, 2.9, 1 / 4, 11, 31, 1 / 101)]
    assert words == ["anecdotal", "anecdotal", "moderate", "strong", "very strong", "extreme"]


def test_a_bayes_factor_does_not_depend_on_what_was_asked_before():
    model = ["y ~ Poisson(exp(a + b * x + c * x^2))", *(f"{name} ~ Normal(0, 1)" for name in "abc")]
    data = {"x": np.linspace(-1, 1, 6), "y": [1, 0, 2, 3, 2, 6]}
    fresh, used = fit_of(model, data), fit_of(model, data)
    evidence = ask(used, "evidence")
    ask(used, "bayes-factor", parameter="c")
    assert ask(used, "bayes-factor", parameter="b") == ask(fresh, "bayes-factor", parameter="b")
    assert ask(fresh, "evidence") == evidence != ask(fresh, "evidence", seed=7)


def test_default_priors_are_named_where_they_matter():
    def named(fit, route, **query):
        warnings = ask(fit, route, **query)["warnings"]
        return {name for w in warnings if w["code"] == "default_priors" for name in w["parameters"]}

    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=30), "k": np.arange(30) % 3, "y": rng.normal(size=30)}
    priors = {"C(k, reference=1)": "Normal(0, 1)"}
    model = {"formula": "y ~ x + C(k, reference=1)", "priors": priors}
    fit = fit_of(model, data)
    assert named(fit, "evidence") == {"Intercept", "x", "sigma"}
    assert named(fit, "bayes-factor", parameter="x") == {"x"}
    assert not named(fit, "bayes-factor", parameter="C(k, reference=1)[2]")
    assert not named(fit_of(fit.task.recipe.statements, data), "evidence")
    priors |= dict.fromkeys(["Intercept", "x", "sigma"], "HalfNormal(1)")
    assert not named(fit_of(model, data), "evidence")

"""Several columns as one observation: `mvbind`, `multinomial` and `dirichlet`."""

import numpy as np
import pytest
from scipy import special, stats

from bayesd.schemas.errors import InputError
from tests.inference.model.reading import log_likelihood, names_of, refusal
from tests.support.asking import ask, downloaded, fit_from
from tests.support.fitting import LIMIT, assert_posterior, fit_of, model_of, routes_of

ROWS, DRAWS = 40, 4000
_rng = np.random.default_rng(0)
x, w = _rng.normal(size=ROWS), _rng.integers(1, 4, ROWS)
CORR = np.array([[1, 0.8], [0.8, 1]])
COV, MEANS = CORR * np.outer([1, 2], [1, 2]), np.c_[1 + 2 * x, -x]
Y = MEANS + _rng.multivariate_normal([0, 0], COV, ROWS)
P = special.softmax(np.c_[0 * x, 0.5 + x, -0.5 * x], axis=1)
COUNTS = _rng.multinomial(_rng.integers(1, 9, ROWS), P)
SHARES = np.array([_rng.dirichlet(9 * p + 1) for p in P])
DATA = {
    **dict(zip("yzabcpqr", np.c_[Y, COUNTS, SHARES].T, strict=True)),
    "x": x,
    "w": w,
    "t": np.exp(Y[:, 1]),
    "n": COUNTS.sum(axis=1),
    "m": COUNTS,
    "g": np.arange(ROWS) % 5,
}
LINES = {"y_Intercept": 1, "y_x": 2, "z_Intercept": 0, "z_x": -1, "y_sigma": 1, "z_sigma": 2}
LINES |= {"rescor": CORR}
ODDS = {"Intercept": [0.5, 0], "x": [1, -0.5]}
MVBIND = {"formula": "mvbind(y, z) ~ x"}
MULTINOMIAL = {"formula": "cbind(a, b, c) | trials(n) ~ x", "family": "multinomial"}


def fixed_at(model, values):
    return fit_from(model, DATA, {name: [value] * DRAWS for name, value in values.items()})


def test_correlated_errors_have_scipys_densities():
    normal = stats.multivariate_normal(cov=COV).logpdf(Y - MEANS)
    assert log_likelihood(model_of(MVBIND, DATA), LINES) == pytest.approx(normal.sum())
    student = model_of(MVBIND | {"family": "student"}, DATA)
    assert [name for name in names_of(student) if "nu" in name] == ["nu"]
    expected = stats.multivariate_t(shape=COV, df=5).logpdf(Y - MEANS).sum()
    assert log_likelihood(student, LINES | {"nu": 5}) == pytest.approx(expected)
    logged = model_of({"formula": "mvbind(y, log(t)) | weights(w) ~ x"}, DATA)
    values = {name.replace("z_", "t_"): value for name, value in LINES.items()}
    assert log_likelihood(logged, values) == pytest.approx(w @ (normal - Y[:, 1]))


def test_sigmas_may_differ_by_row():
    model = model_of({"formula": ["mvbind(y, z) ~ x", "sigma ~ 0 + x"]}, DATA)
    sds = np.exp(np.outer(x, [0.3, -0.2]))
    expected = stats.multivariate_normal(cov=CORR).logpdf((Y - MEANS) / sds) - np.log(sds).sum(1)
    values = LINES | {"y_sigma_x": 0.3, "z_sigma_x": -0.2}
    assert log_likelihood(model, values) == pytest.approx(expected.sum())


def test_the_collapsed_route_finds_the_exact_posterior_of_a_slope():
    """With one design, and the covariance known, each slope has that of least squares."""
    statements = [
        f"[y, z] ~ MvNormal([b1 * x, b2 * x], sigma=[1, 2], corr={CORR.tolist()})",
        *(f"{name} ~ Normal(0, 1000)" for name in ("b1", "b2")),
    ]
    exact = stats.norm(x @ Y[:, 1] / (x @ x), 2 / np.sqrt(x @ x))
    assert_posterior(fit_of(statements, DATA), "b2", exact)
    assert routes_of(fit_of({"formula": "mvbind(y, z) ~ x + (1|g)"}, DATA)) == ["collapsed"]


def test_each_response_has_its_marginal_law_and_a_query_draws_them_together():
    fit = fixed_at(MVBIND, LINES)
    [found] = ask(fit, "predict", data={"x": [1], "y": [99], "z": [0]})["predictions"]["z"]
    assert found["expected"]["mean"] == pytest.approx(-1)
    assert abs(found["predictive"]["sd"] - 2) < LIMIT * 2 / (2 * DRAWS) ** 0.5
    assert found["elpd"] == pytest.approx(stats.norm(-1, 2).logpdf(0))
    slopes = {e["response"]: e["mean"] for e in ask(fit, "effects", variable="x")["average_slopes"]}
    assert slopes == pytest.approx({"y": 2, "z": -1}, abs=1e-5)
    [gap] = ask(fit, "query", data={"x": [1]}, expressions={"gap": "z - y"})["results"].values()
    assert gap["sd"] == pytest.approx(1.8**0.5, rel=LIMIT / (2 * DRAWS) ** 0.5)


def test_scores_and_downloads_are_of_whole_rows(tmp_path):
    fit = fixed_at(MVBIND, LINES)
    exact = stats.multivariate_normal(cov=COV).logpdf(Y - MEANS)
    assert ask(fit, "waic")["elpd"] == pytest.approx(exact.sum())
    with pytest.raises(InputError, match="scored together"):
        ask(fit, "loo", response="y")
    tree = downloaded(fit, tmp_path)
    np.testing.assert_allclose(tree["log_likelihood"]["y_z"][0, 0], exact)
    np.testing.assert_allclose(tree["observed_data"]["z"], Y[:, 1])
    y, z = (tree["posterior_predictive"][name].values[..., 0].ravel() for name in "yz")
    assert abs(np.corrcoef(y, z)[0, 1] - 0.8) < LIMIT * (1 - 0.8**2) / DRAWS**0.5


def test_given_responses_inform_a_new_group_as_one_observation():
    model = [
        f"[y, z] ~ MvNormal([u[g], u[g]], sigma=[1, 1], corr={CORR.tolist()})",
        "u[g] ~ Normal(0, tau)",
        "tau ~ HalfNormal(1)",
    ]
    fit = fixed_at(model, {"u": np.zeros(5), "tau": 1})
    for given, variance in ((["y"], 1), (["y", "z"], 0.9)):
        reply = ask(fit, "predict", data={"g": [9], "y": [3], "z": [3]}, given=given)
        found = reply["predictions"]["z"][0]["expected"]
        assert abs(found["mean"] - 3 / (1 + variance)) < LIMIT * found["sd"] / DRAWS**0.5


@pytest.mark.parametrize("left", ["cbind(a, b, c)", "m"])
@pytest.mark.parametrize("trials", ["", " | trials(n)"])
def test_the_multinomial_is_scipys(left, trials):
    model = model_of({"formula": f"{left}{trials} ~ x", "family": "multinomial"}, DATA)
    expected = stats.multinomial.logpmf(COUNTS, DATA["n"], P).sum()
    assert log_likelihood(model, ODDS) == pytest.approx(expected)


def test_the_dirichlet_is_scipys_and_each_share_is_a_beta():
    source, values = {"formula": "cbind(p, q, r) ~ x", "family": "dirichlet"}, ODDS | {"phi": 9}
    expected = sum(map(stats.dirichlet.logpdf, SHARES, 9 * P))
    assert log_likelihood(model_of(source, DATA), values) == pytest.approx(expected)
    reply = ask(fixed_at(source, values), "predict", data={"x": x[:1], "q": [0.3]}, response="q")
    exact = stats.beta(9 * P[0, 1], 9 * (1 - P[0, 1]))
    assert reply["predictions"]["q"][0]["elpd"] == pytest.approx(exact.logpdf(0.3))


def test_counts_are_predicted_by_column_and_add_up_in_a_query():
    fit, new = fixed_at(MULTINOMIAL, ODDS), {"x": x[:1], "n": [10]}
    found = ask(fit, "predict", data=new)["predictions"]
    assert [found[name][0]["expected"]["mean"] for name in "abc"] == pytest.approx(10 * P[0])
    [total] = ask(fit, "query", data=new, expressions={"all": "a + b + c"})["results"].values()
    assert (total["mean"], total["sd"]) == (10, 0)
    implied = fixed_at(MULTINOMIAL | {"formula": "cbind(a, b, c) ~ x"}, ODDS)
    reply = ask(implied, "effects", variable="x", values=[0])
    shares = [effect["mean"] for effect in reply["predictions"]]
    assert shares == pytest.approx(special.softmax([0, 0.5, 0]))
    assert not reply["warnings"]


def test_other_families_are_independent():
    model = model_of({"formula": "mvbind(a, b) ~ x", "family": "poisson"}, DATA)
    assert {*model.observations} == {"a", "b"}


@pytest.mark.parametrize(
    ("formula", "family", "words"),
    [
        ("m ~ x", "categorical", "multinomial or dirichlet"),
        ("m ~ x", "cumulative", "multinomial or dirichlet"),
        ("cbind(a, b, c) ~ x", "categorical", "(multinomial)"),
        ("cbind(y, z) ~ x", "gaussian", "write mvbind"),
        ("a ~ x", "multinomial", "use categorical"),
        ("cbind(a, a) ~ x", "multinomial", "different columns"),
        ("cbind(a, m) ~ x", "multinomial", "one number in each row"),
        ("cbind(a, b, c) ~ b", "multinomial", "cannot be a predictor"),
        ("cbind(a, b, c) | trials(n + 1) ~ x", "multinomial", "must add up to n"),
        ("cbind(a, b, p) ~ x", "multinomial", "whole number"),
        ("cbind(p, q) ~ x", "dirichlet", "add to 1"),
        ("mvbind(y, z) | trunc(lb=-99) ~ x", "gaussian", "its own formula"),
    ],
)
def test_refusals_of_formulas(formula, family, words):
    assert words in refusal({"formula": formula, "family": family}, DATA).message


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("[y, z] ~ Normal(s, 1)", "single numbers"),
        ("[y, z, x] ~ MvNormal([s, s], [[1, 0], [0, 1]])", "3 columns"),
        ("[y, zz] ~ MvNormal([s, s], [[1, 0], [0, 1]])", "columns of the data"),
        ("[y, y] ~ MvNormal([s, s], [[1, 0], [0, 1]])", "listed twice"),
        ("[y, m] ~ MvNormal([s, s], [[1, 0], [0, 1]])", "one number a row"),
        ("[y, z] ~ MvNormal(0, sigma=[s, s], corr=[[2, 0], [0, 1]])", "ones on its diagonal"),
        ("[a, b] ~ MarkovChain([[s, 1 - s], [s, 1 - s]], steps=1)", "observed together by"),
    ],
)
def test_refusals_of_statements(statement, words):
    assert words in refusal([statement, "s ~ Beta(1, 1)"], DATA).message

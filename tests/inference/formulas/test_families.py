"""Each family, link, addition and distributional formula recovers what simulated its data."""

import numpy as np
import pytest
from scipy import special, stats

from bayesd.inference.fit import Fit
from bayesd.schemas.families import RESPONSE_FAMILIES
from tests.inference.model.reading import log_likelihood
from tests.statistical.forms import FORMS
from tests.support.asking import ask
from tests.support.fitting import draws_of, fit_of, model_of

ROWS = 400
_rng = np.random.default_rng(7)
x, arm, n = _rng.uniform(-1, 1, ROWS), _rng.choice(["a", "b"], ROWS), _rng.integers(5, 20, ROWS)
DATA = {"x": x, "arm": arm, "n": n}
LINE = {"Intercept": 0.8, "x": 0.5}
eta = 0.8 + 0.5 * x
MEANS = {
    "identity": eta,
    "log": np.exp(eta),
    "inverse": 1 / eta,
    "logit": special.expit(eta),
    "probit": special.ndtr(eta),
    "cloglog": 1 - np.exp(-np.exp(eta)),
    "cauchit": stats.cauchy.cdf(eta),
    "sqrt": eta**2,
    "softplus": np.log1p(np.exp(eta)),
}


def negative_binomial(mu, alpha=3):
    return stats.nbinom(alpha, alpha / (alpha + mu))


# For each family: its other parameters, and SciPy's law of the rows that are not extra zeros.
LAWS = {
    "gaussian": ({"sigma": 0.3}, lambda mu: stats.norm(mu, 0.3)),
    "student_t": ({"sigma": 0.3, "nu": 3}, lambda mu: stats.t(3, mu, 0.3)),
    "lognormal": ({"sigma": 0.3}, lambda mu: stats.lognorm(0.3, scale=np.exp(mu))),
    "gamma": ({"alpha": 5}, lambda mu: stats.gamma(5, scale=mu / 5)),
    "beta": ({"kappa": 40}, lambda mu: stats.beta(40 * mu, 40 * (1 - mu))),
    "weibull": ({"alpha": 2}, lambda mu: stats.weibull_min(2, scale=mu / special.gamma(1.5))),
    "bernoulli": ({}, stats.bernoulli),
    "binomial": ({}, lambda mu: stats.binom(n, mu)),
    "beta_binomial": ({"kappa": 6}, lambda mu: stats.betabinom(n, 6 * mu, 6 * (1 - mu))),
    "poisson": ({}, stats.poisson),
    "negative_binomial": ({"alpha": 3}, negative_binomial),
    "zero_inflated_poisson": ({"psi": 0.7}, stats.poisson),
    "zero_inflated_negative_binomial": ({"psi": 0.7, "alpha": 3}, negative_binomial),
    "hurdle_lognormal": (
        {"psi": 0.7, "sigma": 0.3},
        lambda mu: stats.lognorm(0.3, scale=np.exp(mu)),
    ),
}


def simulated(family, link):
    others, law = LAWS[family]
    rng = np.random.default_rng(3)
    y = law(MEANS[link]).rvs(random_state=rng) * (rng.random(ROWS) < others.get("psi", 1))
    left = "y | trials(n)" if RESPONSE_FAMILIES[family].response == "trials" else "y"
    model = {"formula": f"{left} ~ x", "family": family, "link": link}
    constant = {"priors": {"psi": "Beta(1, 1)"}} if family.startswith("hurdle") else {}
    return model | constant, DATA | {"y": y}


def assert_recovers(model, data, truth, **fields):
    """Each true value is within 4 posterior sds, and the data have narrowed those."""
    fit = fit_of(model, data, fields=fields)
    assert fit.converged
    for name, value in truth.items():
        draws = draws_of(fit, name)
        if name.endswith(("alpha", "kappa", "nu", "sigma")):  # Their tails make a plain sd erratic.
            draws, value = np.log(draws), np.log(value)
        assert abs(draws.mean() - value) < 4 * draws.std() < 4 * 0.5, name
    rows = {name: column[:3] for name, column in data.items() if name != "y"}
    assert all(np.isfinite(row["predictive"]["sd"]) for row in predictions(fit, rows))
    assert len(ask(fit, "ppc", draws=5)["draws"]["y"]) == 5
    # Each parameter of a well-specified model costs about one unit of elpd.
    assert 0.4 * len(truth) < ask(fit, "loo")["p"] < 2 * fit.model.size
    return fit


def predictions(fit, rows):
    return ask(fit, "predict", data=rows)["predictions"]["y"]


def test_every_family_is_tested():
    in_forms = [form.model.get("family") for form in FORMS.values()]
    tested = [
        RESPONSE_FAMILIES.get(name)
        for name in (*LAWS, "categorical", "cumulative", *map(str, in_forms))
    ]
    likelihoods = {family.likelihood for family in tested if family}
    assert [
        name for name, own in RESPONSE_FAMILIES.items() if own.likelihood not in likelihoods
    ] == []


@pytest.mark.parametrize(
    ("family", "link"),
    [
        (f, link)
        for f in LAWS
        for link in RESPONSE_FAMILIES[f].links
        if RESPONSE_FAMILIES[f].links[0] != "logit" or MEANS[link].max() < 1
    ],
)
def test_the_likelihood_is_scipys(family, link):
    source, data = simulated(family, link)
    (others, law), y = LAWS[family], data["y"]
    exact, psi = law(MEANS[link]), others.get("psi", 1)
    density = exact.pmf(y) if hasattr(exact.dist, "pmf") else exact.pdf(y)
    expected = np.log(psi * density + (1 - psi) * (y == 0)).sum()
    assert log_likelihood(model_of(source, data), LINE | others) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("family", "link"),
    [
        *((family, RESPONSE_FAMILIES[family].links[0]) for family in LAWS),
        *[("gaussian", "log"), ("gamma", "inverse"), ("bernoulli", "probit")],
        *[("binomial", "cloglog"), ("poisson", "identity")],
    ],
)
def test_known_parameters_are_recovered(family, link):
    others, law = LAWS[family]
    fit = assert_recovers(*simulated(family, link), LINE | others)
    expected = predictions(fit, {"x": x[:1], "n": n[:1]})[0]["expected"]
    mean = others.get("psi", 1) * law(MEANS[link]).mean()[0]
    assert abs(expected["mean"] - mean) < 4 * expected["sd"]


def test_categorical():
    logits = np.stack([0 * x, 0.5 - x, -0.3 + 1.2 * x + 0.8 * (arm == "b")], axis=1)
    chosen = (logits + np.random.default_rng(3).gumbel(size=logits.shape)).argmax(axis=1)
    data = DATA | {"y": np.array(["bus", "car", "walk"])[chosen]}
    truth = {
        "Intercept[car]": 0.5,
        "x[car]": -1,
        "x[walk]": 1.2,
        "arm[b,car]": 0,
        "arm[b,walk]": 0.8,
    }
    assert_recovers({"formula": "y ~ x + arm", "family": "categorical"}, data, truth)


@pytest.mark.parametrize(("link", "noise"), [("logit", stats.logistic), ("probit", stats.norm)])
def test_cumulative(link, noise):
    order = ["low", "mid", "high", "top"]
    grade = np.digitize(1.2 * x + noise.rvs(size=ROWS, random_state=3), [-1, 0.2, 1.5])
    model = {"formula": "y ~ x", "family": "cumulative", "link": link}
    truth = {"x": 1.2, "threshold[0]": -1, "threshold[1]": 0.2, "threshold[2]": 1.5}
    assert_recovers(model, DATA | {"y": np.array(order)[grade]}, truth, levels={"y": order})


def test_a_formula_for_sigma():
    y = np.random.default_rng(3).normal(eta, np.exp(-1 + 0.9 * (arm == "b")))
    truth = LINE | {"sigma_Intercept": -1, "sigma_arm[b]": 0.9}
    assert_recovers({"formula": ["y ~ x", "sigma ~ arm"]}, DATA | {"y": y}, truth)


def test_a_formula_for_psi():
    rng = np.random.default_rng(3)
    y = rng.poisson(n * np.exp(eta)) * (rng.random(ROWS) < special.expit(1 - 1.5 * (arm == "b")))
    model = {"formula": ["y ~ x + offset(log(n))", "psi ~ arm"], "family": "zero_inflated_poisson"}
    assert_recovers(model, DATA | {"y": y}, LINE | {"psi_Intercept": 1, "psi_arm[b]": -1.5})


def test_censored_times():
    times = LAWS["weibull"][1](MEANS["log"]).rvs(random_state=3)
    data = DATA | {"y": np.minimum(times, 2.5), "died": times < 2.5}
    model = {"formula": "y | cens(not died) ~ x", "family": "weibull"}
    assert_recovers(model, data, LINE | {"alpha": 2})


def test_known_standard_errors():
    rng = np.random.default_rng(3)
    data = DATA | {"y": rng.normal(eta, np.hypot(3 / n, 0.4)), "s": 3 / n}
    assert_recovers({"formula": "y | se(s, sigma=true) ~ x"}, data, LINE | {"sigma": 0.4})
    alone = model_of({"formula": "y | se(s) ~ x"}, data)
    assert list(alone.reported) == ["Intercept", "x"]
    assert log_likelihood(alone, LINE) == pytest.approx(
        stats.norm(eta, 3 / n).logpdf(data["y"]).sum()
    )


def test_weights_count_rows_and_join_other_additions():
    source, data = simulated("binomial", "logit")
    model = model_of(source | {"formula": "y | trials(n) + weights(n / 2, scale=false) ~ x"}, data)
    expected = n / 2 @ stats.binom(n, MEANS["logit"]).logpmf(data["y"])
    assert log_likelihood(model, LINE) == pytest.approx(expected)


def test_correlated_effects_are_stored_once():
    g, x = np.arange(60) % 6, np.cos(np.arange(60))
    fit = fit_of(
        {"formula": "y ~ x + (x|g)"}, {"y": np.sin(np.arange(60) ** 2) + g, "x": x, "g": g}
    )
    again = Fit.from_archive(fit.to_archive()).posterior
    assert len(again.matrix) == fit.model.size
    assert len(again.select([])) == fit.model.size - 3  # Of the correlations, the one pair.
    columns = [fit.posterior.values[name] for name in ("1|g", "x|g")]
    assert np.array_equal(again.values["g_effects"], np.stack(columns, axis=-1))


@pytest.mark.parametrize("term", ["(x|g:h)", "(x|h/g)"])
def test_correlated_effects_of_a_group_that_two_columns_label(term):
    data = {"y": eta, "x": x, "g": np.arange(ROWS) % 5, "h": np.arange(ROWS) % 2}
    model = model_of({"formula": f"y ~ x + {term}"}, data)
    pair = "g:h" if ":" in term else "h:g"
    assert model.variables[f"{pair}_effects"].node.shape == (10, 2)


def test_correlated_group_effects():
    rng, g = np.random.default_rng(3), np.arange(ROWS) % 50
    u = rng.multivariate_normal([0, 0], [[1, -0.3], [-0.3, 0.25]], 50)
    y = rng.normal(eta + u[g, 0] + u[g, 1] * x, 0.2)
    truth = {
        "1|g_sigma": 1,
        "x|g_sigma": 0.5,
        "g_corr[1,x]": -0.6,
        "1|g[3]": u[3, 0],
        "x|g[3]": u[3, 1],
    }
    assert_recovers({"formula": "y ~ x + (x|g)"}, DATA | {"y": y, "g": g}, LINE | truth)

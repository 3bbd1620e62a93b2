"""brms's further families, its names for their parameters, its calls of a family, and `rate`."""

import json
from functools import reduce
from operator import getitem

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from scipy.special import expit

from bayesd.inference import engine
from bayesd.inference.analysis.context import table_of
from bayesd.inference.analysis.prediction.update import updated
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.graph.evaluator import Program
from bayesd.inference.run import Unwatched
from bayesd.schemas.limits import Limits
from bayesd.schemas.prediction import UpdateRequest
from tests.inference.model.reading import evaluate, log_likelihood, refusal
from tests.statistical.forms.families import FORMS, INVERSES, base_law, drawn
from tests.support.asking import ask
from tests.support.environment import shared
from tests.support.fitting import LIMIT, codes_of, draws_of, fit_of, model_of, prepared

X = np.random.default_rng(0).normal(size=200)
COUNTS = np.random.default_rng(1).negative_binomial(3, 0.5, 200) * (np.arange(200) % 4 > 0)


def formula(text, family, **fields):
    return {"formula": text, "family": family, **fields}


class Exact:
    """A family as brms defines it, from SciPy's law of what is not an atom."""

    def __init__(self, family, mu, others):
        self.law = law = base_law(family, mu, others)
        self.is_discrete = hasattr(law, "pmf")
        apart = sum(others.get(name, 0) for name in ("hu", "zi", "zoi"))
        self.ones = apart * others.get("coi", 0)
        self.zeros = apart - self.ones
        self.lost = law.pmf(0) if "hu" in others and self.is_discrete else 0
        self.share = (1 - apart) / (1 - self.lost)

    def density(self, y):
        own = self.law.pmf(y) - self.lost * (y == 0) if self.is_discrete else self.law.pdf(y)
        is_atom = (y == 0) * (self.zeros > 0) | (y == 1) * (self.ones > 0)
        own = own if self.is_discrete else np.where(is_atom, 0, own)
        return self.share * own + self.zeros * (y == 0) + self.ones * (y == 1)

    def cdf(self, y):
        return self.share * (self.law.cdf(y) - self.lost) + self.zeros + self.ones * (y >= 1)

    def mean(self):
        return self.share * self.law.mean() + self.ones


@pytest.mark.parametrize("family", FORMS)
def test_density_tails_mean_and_draws_are_as_brms_defines_them(family):
    form, rng = FORMS[family], np.random.default_rng(2)
    truth, data = form.simulate(rng, 40)
    others = {name: value for name, value in truth.items() if name not in ("Intercept", "x")}
    mu = INVERSES[form.model["link"]](truth["Intercept"] + truth["x"] * data["x"])
    exact, y, model = Exact(family, mu, others), data["y"], model_of(form.model, data)
    own = model.observations["y"]
    found = evaluate(model, own.log_likelihood(), truth)
    np.testing.assert_allclose(found, np.log(exact.density(y)), rtol=1e-9)
    np.testing.assert_allclose(evaluate(model, own.law.mean(), truth), exact.mean())
    if family != "von_mises":
        below, above = (
            np.exp(evaluate(model, own.law.log_tail(own.value, upper=side), truth))
            for side in (False, True)
        )
        np.testing.assert_allclose([below, 1 - above], [exact.cdf(y)] * 2, atol=1e-9)
    many = {name: np.full(5000, value) for name, value in truth.items()}
    [draws] = Program([own.draw()], model.table)(many, rng)
    shares = exact.cdf(y) - (exact.cdf(-np.pi) if family == "von_mises" else 0)
    error = np.sqrt(np.sum(shares * (1 - shares)) / 5000)
    assert abs(((draws <= y[:, None]).mean(axis=1) - shares).sum()) < LIMIT * error


@pytest.mark.parametrize(("mu", "shape"), [(1e-9, 2), (0.3, 0.05), (400, 0.01), (400, 9)])
def test_a_hurdle_draws_positive_counts_however_rare_they_are(mu, shape):
    statements = [f"y ~ HurdleNegativeBinomial(1, {mu} * a, {shape})", "a ~ Normal(1, 1)"]
    model, rng = model_of(statements, {"y": [1]}), np.random.default_rng(0)
    [[draws]] = Program([model.observations["y"].draw()], model.table)({"a": np.ones(40_000)}, rng)
    law = base_law("hurdle_negbinomial", mu, {"shape": shape})
    for point in (0, 1, 3, 400):
        share = law.sf(point) / law.sf(0)
        assert abs((draws > point).mean() - share) <= LIMIT * np.sqrt(share * (1 - share) / 40_000)


def test_a_truncated_share_keeps_its_ones():
    statements = [
        "y ~ Truncated(ZeroOneInflatedBeta(0.6, 0.3, a, 3), lower=0.2)",
        "a ~ Gamma(2, 1)",
    ]
    model, inner = model_of(statements, {"y": [0.5, 1]}), stats.beta(2, 3)
    moment = integrate.quad(lambda y: y * inner.pdf(y), 0.2, 1)[0]
    expected = (0.6 * moment + 0.12) / (0.6 * inner.sf(0.2) + 0.12)
    assert evaluate(model, model.observations["y"].law.mean(), {"a": 2}) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("family", "y", "advice"),
    [
        *[(name, [0, 1.5, 2], "hurdle_gamma") for name in ("exponential", "inverse.gaussian")],
        ("shifted_lognormal", [0, 1.5, 2], "hurdle_lognormal"),
        ("gamma", [0, 1, 2], "hurdle_negbinomial"),
        ("hurdle_gamma", [0, -1, 2], "gaussian"),
        ("beta", [0, 0.2, 0.5], "zero_inflated_beta"),
        *[(name, [0, 0.2, 1], "zero_one_inflated_beta") for name in ("beta", "zero_inflated_beta")],
        ("zero_one_inflated_beta", [0, 20, 100], "Divide percentages"),
        ("hurdle_poisson", [0, 1.5, 2], "hurdle_gamma"),
        ("geometric", [0, -99, 2], "missing"),
        ("von_mises", [10, 200, 350], "degrees"),
        ("von_mises", [0.1, 4, 6], "Take 2 pi"),
    ],
)
def test_a_response_outside_the_support_is_pointed_to_what_fits(family, y, advice):
    error = refusal(formula("y ~ 1", family), {"y": y})
    assert advice in error.message
    assert error.loc[:2] == ("data", "y")


@pytest.mark.parametrize(
    ("family", "entries", "priors", "names"),
    [
        ("negbinomial", [], {}, {"shape"}),
        ("negative_binomial", [], {"shape": "gamma(2, 1)"}, {"shape"}),
        ("negbinomial", ["alpha ~ x"], {}, {"alpha_Intercept", "alpha_x"}),
        ("negbinomial", ["shape = 2"], {}, set()),
        ("student", ["nu = 4"], {}, {"sigma"}),
        ("zero_inflated_poisson", [], {"zi": "beta(1, 9)"}, {"zi"}),
        ("zero_inflated_poisson", ["zi ~ x"], {"zi_x": "normal(0, 1)"}, {"zi_Intercept", "zi_x"}),
        ("hurdle_poisson", [], {}, {"hu_Intercept", "hu_x"}),
        ("hurdle_poisson", [], {"hu": "Beta(2, 2)"}, {"hu"}),
        ("hurdle_poisson", ["psi ~ 1"], {}, {"psi_Intercept"}),
        ("hurdle_lognormal", ["hu = 0.25"], {}, {"sigma"}),
        ("hurdle_lognormal", [], {"hu_x": "Normal(0, 1)"}, {"sigma", "hu_Intercept", "hu_x"}),
    ],
)
def test_a_parameter_is_reported_as_it_was_spelt(family, entries, priors, names):
    model = model_of(formula(["y ~ x", *entries], family, priors=priors), {"y": COUNTS, "x": X})
    assert set(model.variables) - {"Intercept", "x"} == names


def test_a_predictor_does_not_rename_a_parameter():
    model = formula(
        "y ~ x * zi_score", "zero_inflated_poisson", priors={"zi_score:x": "Normal(0, 1)"}
    )
    assert "psi" in model_of(model, {"y": COUNTS, "x": X, "zi_score": X[::-1]}).variables


@pytest.mark.parametrize(
    ("entries", "values"),
    [
        (["zi = 0.2"], {}),
        (["psi = 0.8"], {}),
        (["zi ~ 1"], {"zi_Intercept": np.log(1 / 4)}),
        (["psi ~ 1"], {"psi_Intercept": np.log(4)}),
    ],
)
def test_zi_is_the_chance_of_an_extra_zero(entries, values):
    model = model_of(formula(["y ~ 1", *entries], "zero_inflated_poisson"), {"y": COUNTS})
    expected = np.log(0.8 * stats.poisson(np.e).pmf(COUNTS) + 0.2 * (COUNTS == 0)).sum()
    assert log_likelihood(model, {"Intercept": 1, **values}) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("family", "entries", "words"),
    [
        ("asym_laplace", ["quantile = 90"], "strictly between 0 and 1"),
        ("asym_laplace", ["quantile = 1"], "strictly between 0 and 1"),
        ("negbinomial", ["shape = 0"], "positive"),
        ("negbinomial", ["shape = x"], "one number"),
        ("negbinomial", ["shape = 2", "alpha ~ x"], "given already"),
        ("hurdle_poisson", ["hu = 0"], "strictly"),
        ("hurdle_poisson", ["zi ~ x"], "hu"),
        ("geometric", ["shape = 2"], "none"),
        ('negbinomial(link_shape="identity")', [], 'link_shape="log"'),
        ('poisson("logit")', [], "links of poisson"),
    ],
)
def test_a_wrong_entry_is_refused(family, entries, words):
    assert words in refusal(formula(["y ~ x", *entries], family), {"y": COUNTS, "x": X}).message


@pytest.mark.parametrize(
    ("family", "mean"),
    [
        ('binomial("probit")', stats.norm.cdf),
        ("binomial(link = cauchit)", stats.cauchy.cdf),
        ('binomial(link="log")', np.exp),
        ('Gamma(link="log")', np.exp),
        ("Gamma()", np.reciprocal),
        ("Gamma", np.exp),
        ("Beta()", expit),
        ("inverse.gaussian()", lambda eta: eta**-0.5),
        ('inverse.gaussian(link = "1/mu^2")', lambda eta: eta**-0.5),
        ('Gamma("log", link_shape="log")', np.exp),
        ('brmsfamily("Gamma", link="identity")', lambda eta: eta),
    ],
)
def test_a_family_is_called_as_in_r(family, mean):
    is_binomial = family.startswith("binomial")
    data = {"y": [0, 1, 1] if is_binomial else [0.2, 0.5, 0.7]}
    model = model_of(formula("y | trials(1) ~ 1" if is_binomial else "y ~ 1", family), data)
    eta = -0.7 if is_binomial else 0.7
    values = dict.fromkeys(model.variables, 2) | {"Intercept": eta}
    assert evaluate(model, model.observations["y"].law.mean(), values) == pytest.approx(mean(eta))


@pytest.mark.parametrize(
    ("family", "link", "shape"),
    [("poisson", "sqrt", 1e9), ("negbinomial", "log", 3), ("geometric", "identity", 1)],
)
def test_an_exposure_multiplies_the_mean_and_the_shape(family, link, shape):
    a, b = np.exp(X), 1 + np.arange(200) % 3
    model = model_of(
        formula("y | rate(a + b) ~ 1", family, link=link), {"y": COUNTS, "a": a, "b": b}
    )
    mu = {"sqrt": 0.49, "log": np.exp(0.7), "identity": 0.7}[link]
    exact = base_law("hurdle_negbinomial", mu * (a + b), {"shape": shape * (a + b)})
    found = log_likelihood(model, {"Intercept": 0.7, "shape": shape})
    assert found == pytest.approx(exact.logpmf(COUNTS).sum(), rel=1e-5)


def test_the_unit_of_an_exposure_changes_no_prior():
    def log_prior(unit):
        data = {"y": COUNTS, "e": unit * np.exp(X)}
        model = model_of(formula("y | rate(e) ~ 1", "negbinomial"), data)
        values = {"Intercept": 1 - np.log(unit), "shape": 3 / unit}
        return evaluate(model, model.log_prior(), values) - np.log(unit)

    assert log_prior(86_400) == pytest.approx(log_prior(1), abs=0.01)


@pytest.mark.parametrize(("family", "link"), [("poisson", "sqrt"), ("binomial", "log")])
def test_a_link_with_an_edge_is_fitted(family, link):
    rng, x = np.random.default_rng(3), np.linspace(0, 1, 200)
    truth = (0.6, 0.8) if link == "sqrt" else (-1.5, 1.2)
    eta = truth[0] + truth[1] * x
    y = rng.poisson(eta**2) if link == "sqrt" else rng.binomial(1, np.exp(eta))
    left = "y" if link == "sqrt" else "y | trials(1)"
    fit = fit_of(formula(f"{left} ~ x", family, link=link), {"y": y, "x": x})
    assert fit.converged and not codes_of(fit)
    for name, value in zip(("Intercept", "x"), truth, strict=True):
        assert abs(draws_of(fit, name).mean() - value) < 4 * draws_of(fit, name).std() < 1.6


def test_the_inverse_square_link_may_reach_its_edge():
    y = drawn(np.random.default_rng(1), "inverse_gaussian", np.exp(1 + 0.3 * X), {"shape": 20})
    fit = fit_of(formula("y ~ x", "inverse.gaussian"), {"y": y, "x": X})
    assert fit.converged and not codes_of(fit)
    assert (draws_of(fit, "Intercept") + draws_of(fit, "x") * X.max() > 0).all()


@pytest.mark.parametrize("name", ["quantile", "extra_zeros"])
def test_a_reference_case_is_met_with_no_prior_widened(name):
    """The likelihood of the extra zeros levels off beside its peak, which must not draw the fit."""
    _, step, *calls = json.loads(shared("formulas", f"{name}.json").read_text())["steps"]
    fit = fit_of(step["fit"]["model"], pd.read_csv(shared("data", f"{name}.csv")).to_dict("list"))
    assert fit.converged and not codes_of(fit)
    assert "widened" not in fit.verdict.plan
    reply = ask(fit, "predict", **calls[0]["body"]) if calls else ask(fit, "summary")
    for path, (lower, upper) in (calls or [step])[0]["expect"].items():
        keys = (int(key) if key.isdigit() else key for key in path.split("/"))
        assert lower <= reduce(getitem, keys, reply) <= upper, path


def test_only_ones_may_be_inflated():
    model = formula(["y ~ 1", "coi = 1"], "zero_one_inflated_beta")
    assert "coi" not in model_of(model, {"y": [0.2, 0.5, 1]}).variables
    assert "rules out 0" in refusal(model, {"y": [0.2, 0, 1]}).message


def test_a_quantile_is_mu_and_its_expected_value_is_the_mean():
    y = 1 + X + np.random.default_rng(4).exponential(size=200)
    fit = fit_of(formula(["y ~ x", "quantile = 0.9"], "asym_laplace"), {"y": y, "x": X})
    assert fit.converged and not codes_of(fit)
    a, b, sigma = (draws_of(fit, name).mean() for name in ("Intercept", "x", "sigma"))
    assert (y < a + b * X).mean() == pytest.approx(0.9, abs=0.02)
    found = ask(fit, "query", expressions={"q": "mu", "m": "expected(y)"}, data={"x": 1})["results"]
    assert found["q"]["mean"] == pytest.approx(a + b)
    assert found["m"]["mean"] == pytest.approx(a + b - sigma * 0.8 / 0.09)


def test_a_shift_that_is_most_of_the_response_is_found():
    y = 5000 + np.random.default_rng(5).lognormal(4 + 0.3 * X, 0.5)
    fit = fit_of(formula("y ~ x", "shifted_lognormal"), {"y": y, "x": X})
    assert fit.converged
    for name, value in {"Intercept": 4, "x": 0.3, "sigma": 0.5, "ndt": 5000}.items():
        assert abs(draws_of(fit, name).mean() - value) < 4 * draws_of(fit, name).std(), name
    assert np.isfinite(ask(fit, "kfold", k=2)["elpd"])
    request = UpdateRequest(data={"y": [3.0], "x": [0]})
    task, _ = updated(FitView(fit), request, table_of(request, Limits()), Limits())
    assert "ndt ~ Uniform(0, 3)" in task.recipe.statements
    assert draws_of(engine.fit(task, Unwatched()), "ndt").max() < 3


@pytest.mark.parametrize(
    ("family", "entry", "name"),
    [
        ("hurdle_poisson", ["hu ~ 1"], "hu"),
        ("hurdle_gamma", ["psi ~ z"], "psi"),
        ("zero_inflated_binomial", [], "zi"),
        ("zero_inflated_beta", ["zi ~ z"], "zi"),
        ("zero_one_inflated_beta", ["coi ~ x"], "zoi"),
        ("zero_one_inflated_beta", ["zoi ~ x"], "coi"),
    ],
)
def test_varying_zeros_names_the_parameter_as_the_user_does(family, entry, name):
    rng, x = np.random.default_rng(6), np.linspace(-1, 1, 300)
    others = dict.fromkeys(FORMS[family].model["priors"].keys() - {"Intercept", "x"}, 8)
    others |= {key: expit(2.5 * x) for key in others.keys() & {"hu", "zi", "zoi", "coi"}}
    data = {"y": drawn(rng, family, np.full(300, 0.6), others), "x": x, "z": rng.normal(size=300)}
    fit = fit_of(formula([FORMS[family].model["formula"], *entry], family), data)
    [warning] = fit.verdict.warnings
    assert warning.code == "varying_zeros"
    assert f"add {name} ~" in warning.remedy


def test_point_masses_leave_loo_pit_uniform():
    form = FORMS["zero_one_inflated_beta"]
    fit = fit_of(form.model, form.simulate(np.random.default_rng(7), 400)[1])
    assert stats.kstest(ask(fit, "ppc", draws=1)["loo_pit"]["y"], "uniform").pvalue > 0.01


def test_an_effect_under_zero_inflation_is_for_one_trial():
    rng, n = np.random.default_rng(8), 1 + np.arange(200) % 9
    y = rng.binomial(n, expit(X)) * (rng.random(200) < 0.7)
    fit = fit_of(formula("y | trials(n) ~ x", "zero_inflated_binomial"), {"y": y, "n": n, "x": X})
    share = ((1 - draws_of(fit, "zi")) * expit(draws_of(fit, "Intercept"))).mean()
    [effect] = ask(fit, "effects", variable="x", values=[0])["predictions"]
    [row] = ask(fit, "predict", data={"x": [0], "n": [50]})["predictions"]["y"]
    assert [effect["mean"], row["expected"]["mean"]] == pytest.approx([share, 50 * share])


@pytest.mark.parametrize(("family", "key"), [("inverse_gaussian", "shape"), ("exgaussian", "beta")])
def test_a_default_prior_follows_the_units(family, key):
    y = np.random.default_rng(9).gamma(4, size=200)

    def log_prior(unit):
        model = prepared(formula("y ~ 1", family), {"y": unit * y})[1]
        return evaluate(model, model.variables[key].log_prior(), {key: 3 * unit}) + np.log(unit)

    assert log_prior(1e6) == pytest.approx(log_prior(1), abs=0.01)

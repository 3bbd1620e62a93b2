"""Default priors leave to the data what the data settle."""

import numpy as np
import pytest
from scipy.special import expit

from bayesd.inference.analysis.prediction.update import updated
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.tables.table import read_json
from bayesd.schemas.limits import Limits
from bayesd.schemas.prediction import UpdateRequest
from tests.support.fitting import LIMIT, draws_of, fit_of, plain, prepared

DOSES = np.array([0, 0.1, 0.3, 1, 3, 10, 30, 100, 1000])
CASES = {}


def case(formula, family="gaussian"):
    def register(simulate):
        CASES[simulate.__name__] = {"formula": formula, "family": family}, simulate

    return register


@case("y | trials(n) ~ x", "binomial")
def doses_over_decades(rng):
    return {"x": DOSES, "n": [20] * 9, "y": rng.binomial(20, expit(-2 + 0.8 * DOSES))}


@case("y ~ x", "bernoulli")
def skewed_predictor(rng):
    x = rng.lognormal(0, 2, 300)
    return {"x": x, "y": rng.binomial(1, expit(-2 + 1.5 * x))}


@case("y ~ x", "bernoulli")
def sharp_turn(rng):
    x = rng.uniform(-50, 50, 400)
    return {"x": x, "y": rng.binomial(1, expit(0.4 * x))}


@case("y ~ x + I(x^2)", "bernoulli")
def narrow_window(rng):
    x = rng.uniform(-10, 10, 600)
    return {"x": x, "y": rng.binomial(1, expit(3 - x**2))}


@case("y ~ x", "poisson")
def counts_that_die_out(rng):
    x = np.repeat(DOSES, 2)
    return {"x": x, "y": rng.poisson(20 * np.exp(-0.8 * x))}


@case("y | weights(w) ~ x", "bernoulli")
def rare_events_in_a_table_of_counts(rng):
    return {"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "w": [2e6, 8, 1e6, 15]}


@case("y ~ x + offset(o)", "bernoulli")
def wide_offset(rng):
    x = rng.normal(size=300)
    o = -12 * x + rng.normal(size=300)
    return {"x": x, "o": o, "y": rng.binomial(1, expit(12 * x + o))}


@case("y ~ x * g")
def a_range_for_each_group(rng):
    share, g = rng.random(60), np.repeat(["a", "b"], 30)
    return {"x": share * np.where(g == "a", 1, 1000), "g": g, "y": rng.normal(5 * share)}


@case("y ~ x", "student_t")
def outlier_in_the_predictor(rng):
    x = rng.normal(size=60)
    return {"x": np.append(x[1:], 999), "y": np.append(rng.normal(2 * x[1:]), 1998)}


@case("y ~ x", "cumulative")
def skewed_ordinal(rng):
    x = np.repeat(DOSES, 30)
    return {"x": x, "y": np.digitize(2 * x + rng.logistic(size=len(x)), [0.5, 2.5])}


@case("y ~ x", "categorical")
def skewed_nominal(rng):
    x = np.repeat(DOSES, 30)
    scores = np.outer(1 - x, [0, 1, 2]) + rng.gumbel(size=(len(x), 3))
    return {"x": x, "y": np.array(["a", "b", "c"])[scores.argmax(axis=1)]}


@case(["y ~ 1", "psi ~ x"], "hurdle_lognormal")
def mostly_zeros(rng):
    x = np.repeat(DOSES, 30)
    return {"x": x, "y": rng.lognormal(size=len(x)) * rng.binomial(1, expit(1 - x))}


@case(["y ~ g", "sigma ~ g"])
def almost_no_noise(rng):
    g = np.repeat(["a", "b"], 10)
    return {"g": g, "y": np.where(g == "a", rng.normal(0, 1e-3, 20), rng.normal(100, 5, 20))}


@case("y ~ x", "gamma")
def precise_amounts(rng):
    x = rng.normal(size=20)
    return {"x": x, "y": np.exp(x) * rng.gamma(1e5, 1e-5, 20)}


@case("y ~ x", "beta")
def precise_shares(rng):
    x = rng.normal(size=20)
    return {"x": x, "y": rng.beta(1e5 * expit(x), 1e5 * expit(-x))}


@case("y | cens(left=c) ~ x")
def tobit(rng):
    x = rng.normal(size=600)
    y = rng.normal(-1500 + 500 * x, 800)
    return {"x": x, "y": np.maximum(y, 0), "c": y < 0}


@case("y | cens(c) ~ x", "lognormal")
def few_events(rng):
    x = rng.integers(2, size=1000)
    y = rng.lognormal(7.5 + 0.5 * x, 1.2)
    return {"x": x, "y": np.minimum(y, 365), "c": y > 365}


@case("y | cens(c) ~ x", "weibull")
def few_failures(rng):
    x = rng.integers(2, size=1000)
    y = rng.weibull(0.6, 1000) * np.exp(11 + 0.5 * x)
    return {"x": x, "y": np.minimum(y, 365), "c": y > 365}


def within_groups(rng):
    g = np.repeat(np.arange(12), 8)
    change = rng.normal(size=len(g))
    return {"g": g, "x": rng.normal(200, 40, 12)[g] + change, "y": rng.normal(50 + change, 0.3)}


CASES["acts_within_groups"] = {"formula": "y ~ x + (1|g)"}, within_groups
CASES["acts_within_categories"] = {"formula": "y ~ x + C(g)"}, within_groups


@case("y | trials(n) ~ 1 + (1|g)", "binomial")
def groups_many_steps_apart(rng):
    effects = np.linspace(-9, 9, 12)
    return {"g": np.arange(12), "n": [10**6] * 12, "y": rng.binomial(10**6, expit(effects))}


@case("y ~ c:x", "bernoulli")
def nearly_separated_rare_level(rng):
    is_b, x = np.arange(2000) % 4 == 1, rng.normal(size=2000)
    return {"c": np.where(is_b, "b", "a"), "x": x, "y": rng.binomial(1, expit(60 * x * is_b))}


@case("y ~ C(g)")
def reference_apart_from_many_levels(rng):
    g = np.repeat(np.arange(60), 4)
    return {"g": g, "y": rng.normal(4 * (g == 0))}


def loosened(statement):
    """With a default scale that is far wider."""
    for law in ("~ Normal(", "~ HalfStudentT(", "~ LogNormal("):
        head, found, arguments = statement.partition(law)
        if found and not statement.startswith("y ") and "_sigma`)" not in arguments:
            first, scale = arguments.split(", ", 1)
            return f"{head}{law}{first}, {3 if 'Log' in law else 30} * {scale}"
    return statement.replace("~ HalfNormal(", "~ HalfNormal(30 * ")


@pytest.mark.parametrize("name", CASES)
def test_defaults_agree_with_wide_priors(name):
    model, simulate = CASES[name]
    data = simulate(np.random.default_rng(0))
    fit = fit_of(model, data)
    wide = fit_of([*map(loosened, fit.task.recipe.statements)], data)
    assert fit.converged and wide.converged
    noise = np.sqrt(1 / fit.posterior.mixing.ess_bulk + 1 / wide.posterior.mixing.ess_bulk)
    for parameter, error in zip(fit.posterior.names, noise, strict=True):
        found, free = draws_of(fit, parameter), draws_of(wide, parameter)
        assert abs(found.mean() - free.mean()) < (0.15 + LIMIT * error) * free.std(), parameter
        assert found.std() == pytest.approx(free.std(), rel=0.2), parameter


def test_separated_doses_give_the_observed_shares():
    data = {"x": DOSES, "n": [20] * 9, "y": 20 * (DOSES > 2)}
    fit = fit_of({"formula": "y | trials(n) ~ x", "family": "binomial"}, data)
    intercept, slope = draws_of(fit, "Intercept"), draws_of(fit, "x")
    assert fit.converged and slope.mean() < 10
    assert expit(intercept + slope).mean() < 0.15 and expit(intercept + 3 * slope).mean() > 0.85


def default_sd(model, data, name):
    statements = prepared(model, data)[0].recipe.statements
    [prior] = [each for each in statements if each.removeprefix("param ").startswith(name)]
    return float(prior.rpartition("(")[2].split(",")[-1].strip(" )"))


@pytest.mark.parametrize("formula", ["y{} ~ c * x + z", "y{} ~ x + z + (1 + x|g)"])
@pytest.mark.parametrize("family", ["gaussian", "poisson", "bernoulli"])
def test_defaults_are_the_same_for_any_order_and_for_a_frequency_table(formula, family):
    rng, rows = np.random.default_rng(0), 6000
    table = {
        "c": np.where(np.arange(rows) % 400 == 1, "b", "a"),
        "g": np.arange(rows) % 30,
        "x": rng.lognormal(0, 2, rows),
        "z": rng.normal(np.arange(rows) % 30),
        "y": rng.binomial(1, 0.3, rows),
        "n": rng.integers(0, 4, rows),
    }
    order = rng.permutation(np.repeat(np.arange(rows), table["n"]))
    written_out = {name: column[order] for name, column in table.items()}
    found, expected = (
        prepared({"formula": formula.format(left), "family": family}, data)[0].recipe.statements
        for left, data in ((" | weights(n)", table), ("", written_out))
    )
    assert found[1:] == expected[1:]


def test_the_job_shows_the_priors_that_were_sampled(api):
    model, simulate = CASES["sharp_turn"]
    data = simulate(np.random.default_rng(0))
    job = api.get(api.fit(model, data)).json()
    assert "default prior of x held the data back" in job["plan"]
    again = api.fit(job["statements"], data)
    first, second = (api.get(f"{each}/draws").json() for each in (job["links"]["self"], again))
    assert first["draws"] == second["draws"]


def test_ordinary_data_are_fitted_once():
    rng = np.random.default_rng(0)
    for rows in (8, 20, 100, 1000):
        x, g = rng.normal(size=rows), np.arange(rows) % 4
        for family, y in (("gaussian", rng.normal(x)), ("poisson", rng.poisson(np.exp(x / 2)))):
            for formula in ("y ~ x", "y ~ x + (1|g)"):
                fit = fit_of({"formula": formula, "family": family}, {"x": x, "g": g, "y": y})
                assert "widened" not in fit.verdict.plan, (rows, family, formula)


def test_an_update_derives_the_defaults_from_the_joint_rows():
    rng = np.random.default_rng(0)
    x = np.arange(12.0)
    y = rng.normal(10 + 4 * np.maximum(x - 5, 0), 0.05)
    model = {"formula": "y ~ x", "priors": {"sigma": "HalfNormal(7)"}}
    first, later = fit_of(model, {"x": x[:6], "y": y[:6]}), plain({"x": x[6:], "y": y[6:]})
    task, _ = updated(FitView(first), UpdateRequest(), read_json(later, Limits()), Limits())
    assert task.recipe.statements == prepared(model, {"x": x, "y": y})[0].recipe.statements


@pytest.mark.parametrize(
    ("model", "names"),
    [
        ({"formula": "y ~ arm + (1|g)"}, ["psi_Intercept", "psi_arm"]),
        ({"formula": "y ~ 0 + arm"}, ["psi_Intercept", "psi_arm"]),
        ({"formula": ["y ~ arm", "psi ~ 1"]}, ["psi_Intercept"]),
        ({"formula": "y ~ arm", "priors": {"psi": "Beta(2, 2)"}}, ["psi"]),
        ({"formula": "y ~ 1"}, ["psi"]),
    ],
)
def test_a_hurdle_follows_the_mean_unless_told_otherwise(model, names):
    data = {"y": [0, 1.5, 2, 0, 3, 0], "arm": ["a", "b"] * 3, "g": [0, 0, 1, 1, 2, 2]}
    built = prepared({**model, "family": "hurdle_lognormal"}, data)[1]
    assert [
        name for name in built.order if name.startswith("psi") and name in built.variables
    ] == names


@pytest.mark.parametrize("end", [20, 40, 200, 2000])
@pytest.mark.parametrize("shape", [lambda t: np.exp(-t), lambda t: np.exp(-((t - 10) ** 2) / 8)])
def test_a_decay_or_a_bump_has_a_prior_of_its_own_size(shape, end):
    x, y = shape(np.linspace(0, end, 400)), np.random.default_rng(0).normal(size=400)
    assert 2 < default_sd({"formula": "y ~ x"}, {"x": x, "y": y}, "x ~") * x.std() < 30


def test_rounding_dust_changes_no_prior():
    rng = np.random.default_rng(0)
    x = np.where(rng.random(400) < 0.2, rng.uniform(1, 3, 400), rng.choice([0, 5.6e-17], 400))
    data = {"y": rng.normal(x), "g": np.arange(400) % 20}
    dusty, clean = (
        prepared({"formula": "y ~ x + (1 + x|g)"}, data | {"x": each})[0].recipe.statements
        for each in (x, x.round(9))
    )
    assert dusty == clean


def test_a_category_without_events_keeps_its_default():
    data = {"g": np.repeat(["a", "b"], 30), "y": np.arange(60) < 12}
    task = fit_of({"formula": "y ~ g", "family": "bernoulli"}, data).task
    assert task.recipe.statements[-1].endswith("Normal(0, 5)")


@pytest.mark.parametrize(
    ("formula", "family"),
    [("k | trials(n) ~ g", "beta_binomial"), ("k ~ g", "negative_binomial")],
)
def test_large_counts_with_no_overdispersion_are_as_precise_as_they_are(formula, family):
    g, n = np.arange(40) % 2, np.full(40, 2e9)
    k = np.random.default_rng(0).poisson(1e6, 40)
    fit = fit_of({"formula": formula, "family": family}, {"k": k, "n": n, "g": g})
    assert 0.95 < draws_of(fit, "g").std() / np.sqrt(2 / 20e6) < 1.25

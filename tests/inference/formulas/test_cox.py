"""The family cox, against Cox's partial likelihood."""

import numpy as np
import pytest
from scipy import optimize

from bayesd.schemas.errors import InputError
from tests.inference.model.test_censoring import terms
from tests.statistical.test_forms import update
from tests.support.asking import ask, document
from tests.support.fitting import draws_of, fit_of, model_of

SLOPE = 1.0


def cox(formula="Surv(t, s) ~ x", **others):
    return {"formula": formula, "family": "cox", **others}


def study(kind="steep", rows=400):
    rng = np.random.default_rng(0)
    g = np.arange(rows) % 2
    x, entry = rng.normal(g), np.zeros(rows)
    hazard = rng.exponential(np.exp(-SLOPE * x))
    end = rng.exponential(30, rows)
    match kind:
        case "steep":
            time = hazard**4
        case "spikes":
            time = np.interp(hazard, [0, 0.1, 1, 1.1, 3, 1e5], [0, 10, 10.5, 20, 22, 1e5])
        case "cured":
            time = np.where(hazard < 0.2, hazard, np.inf)
        case "strata":
            time = np.where(g, hazard**2, 5 * hazard**0.3)
        case "late":
            entry = rng.uniform(40, 70, rows)
            time, end = 80 * ((entry / 80) ** 6 + hazard) ** (1 / 6), entry + end
        case "tied":
            time, end = np.ceil(2 * hazard), np.ceil(end / 5)
    return {"x": x, "g": g, "a": entry, "t": np.minimum(time, end), "s": 1 * (time <= end)}


def partial_estimate(data, strata):
    x, t, events = data["x"], data["t"], data["s"] > 0
    at_risk = (data["a"] < t[events, None]) & (t >= t[events, None])
    at_risk &= strata == strata[events, None]

    def loss(b):
        return np.log(at_risk @ np.exp(b * x)).sum() - b * x[events].sum()

    best = optimize.minimize_scalar(loss).x
    return best, 0.01 / np.sqrt(loss(best + 0.01) + loss(best - 0.01) - 2 * loss(best))


@pytest.mark.parametrize(
    ("kind", "formula"),
    [
        ("steep", "Surv(t, s) ~ x"),
        ("spikes", "t | cens(1 - s) ~ 0 + x"),
        ("cured", "Surv(t, s) ~ x"),
        ("strata", "Surv(t, s) ~ x + strata(g)"),
        ("strata", "Surv(t, s) | bhaz(gr=g) ~ x"),
        ("late", "Surv(a, t, s) ~ x"),
    ],
)
def test_a_slope_is_that_of_the_partial_likelihood(kind, formula):
    data = study(kind)
    fit = fit_of(cox(formula), data)
    estimate, error = partial_estimate(data, data["g"] * (kind == "strata"))
    assert fit.converged and not fit.verdict.warnings
    assert abs(draws_of(fit, "x").mean() - estimate) < 0.5 * error
    assert draws_of(fit, "x").std() == pytest.approx(error, rel=0.1)


def test_heavy_ties_do_not_shrink_a_slope():
    data = study("tied", 2000)
    draws, (breslow, _) = draws_of(fit_of(cox(), data), "x"), partial_estimate(data, 0 * data["g"])
    assert abs(draws.mean() - SLOPE) < 3 * draws.std() < SLOPE - breslow


def at_a_point(model):
    rng = np.random.default_rng(1)
    values = {name: rng.random(own.node.shape) for name, own in sorted(model.variables.items())}
    values["baseline"] /= values["baseline"].sum(axis=-1, keepdims=True)
    return terms(model, **values)


def test_weights_count_as_repeated_rows():
    data = study("strata", 90) | {"w": np.arange(90) % 3 + 1}
    repeated = {name: np.repeat(cells, data["w"]) for name, cells in data.items()}
    weighted = model_of(cox("Surv(t, s) | weights(w) ~ x + strata(g)"), data)
    plain = model_of(cox("Surv(t, s) ~ x + strata(g)"), repeated)
    assert at_a_point(weighted).sum() == pytest.approx(at_a_point(plain).sum())


def test_a_row_that_is_split_in_two_has_the_same_likelihood():
    data = study("late", 90)
    middle, formula = (data["a"] + data["t"]) / 2, cox("Surv(a, t, s) ~ x + strata(g)")
    halves = data | {"t": middle, "s": 0 * data["s"]}, data | {"a": middle}
    split = {name: np.r_[halves[0][name], halves[1][name]] for name in data}
    whole = at_a_point(model_of(formula, data))
    assert at_a_point(model_of(formula, split)).reshape(2, -1).sum(axis=0) == pytest.approx(whole)


def test_the_sparse_product_of_strata_is_the_plain_one():
    model = ["t ~ Censored(Cox(exp(b * x), {}, strata=g), right=not s)", "b ~ Normal(0, 1)"]
    model += ["baseline[C(g)] ~ Dirichlet([1, 1, 1, 1, 1, 1, 1, 1])"]
    sparse, plain = (
        at_a_point(model_of([model[0].format(text), *model[1:]], study("strata", 60)))
        for text in ("baseline[g]", "baseline[g] + 0 * b")
    )
    assert sparse == pytest.approx(plain)


def test_group_effects_smooths_and_crossed_strata_fit_and_are_reported():
    data = study("strata", 240) | {"site": np.arange(240) // 20, "h": np.arange(240) // 2 % 2}
    fit = fit_of(cox("Surv(t, s) ~ s(x, k=5) + (1|site) + strata(g, h)"), data)
    assert fit.converged
    assert document(fit, "plots", kind="smooths")
    assert ask(fit, "summary")["parameters"]
    new = {"x": 0, "g": 0, "h": 1, "site": [0, 99]}
    known, unseen = ask(fit, "survival", data=new, times=[3])["curves"]["t"]
    assert (known["flags"], unseen["flags"]) == ([], ["new_level"])
    with pytest.raises(InputError, match="'g'"):
        ask(fit, "survival", data=new | {"g": 7}, times=[3])


def test_intervals_give_the_slope_too():
    data = study("tied", 600)
    data |= {"u": data["t"], "t": data["t"] - data["s"], "c": 1 + data["s"]}
    draws = draws_of(fit_of(cox("t | cens(c, u) ~ x"), data), "x")
    assert abs(draws.mean() - SLOPE) < 3 * draws.std()


def test_an_update_learns_the_baseline_again():
    data = study(rows=60)
    later = {"x": [0], "t": [10 * data["t"].max()], "s": [1]}
    assert np.isfinite(at_a_point(update(fit_of(cox(), data, draws=100), later))).all()


@pytest.mark.parametrize(
    ("model", "changes", "words"),
    [
        (cox(), {"s": np.zeros(60)}, "every row is censored"),
        (cox(), {"t": np.arange(60) - 1}, "zero or more"),
        (cox(), {"t": np.zeros(60)}, "no time passes"),
        (cox("Surv(t, s) ~ x + strata(g)"), {"g": np.arange(60) // 2}, r"\(1\|g\)"),
        (cox("Surv(t, s) ~ x + g + strata(g)"), {}, "no hazard ratio"),
        (cox("Surv(t, s) ~ x:strata(g)"), {}, "can only be added"),
        (cox("Surv(t, s) | bhaz(df=2) ~ x"), {}, "from 4 to 100"),
        (cox("t | trunc(ub=1e9) ~ x"), {}, "from below"),
        (cox(priors={"baseline": "Normal(0, 1)"}), {}, "Dirichlet prior"),
        (cox("t ~ x + strata(g)", family="weibull"), {}, "family cox"),
        (cox("t | bhaz(df=6) ~ x", family="weibull"), {}, "family cox"),
    ],
)
def test_what_a_cox_model_cannot_fit_is_refused(model, changes, words):
    with pytest.raises(InputError, match=words):
        model_of(model, study(rows=60) | changes)

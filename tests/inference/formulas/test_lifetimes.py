"""Late entry, censored rows and tied times, against SciPy and Kaplan-Meier."""

import numpy as np
import pytest
from scipy import stats

from bayesd.inference.analysis.context import table_of
from bayesd.inference.analysis.plots import catalogue
from bayesd.inference.analysis.plots.context import PlotContext
from bayesd.inference.analysis.prediction.update import updated
from bayesd.inference.analysis.view.fit import FitView
from bayesd.schemas.errors import InputError
from bayesd.schemas.limits import Limits
from bayesd.schemas.plots import PlotRequest
from bayesd.schemas.prediction import UpdateRequest
from tests.inference.formulas.test_cox import cox, partial_estimate, study
from tests.inference.model.reading import log_likelihood
from tests.support.asking import ask
from tests.support.fitting import LIMIT, draws_of, fit_of, model_of, prepared


def curve(fit, times, **data):
    [found] = ask(fit, "survival", times=times, data=data)["curves"]["t"]
    return np.array(found["survival"]["mean"]), np.array(found["survival"]["sd"])


@pytest.mark.parametrize("left", ["Surv(a, t, e)", "t | trunc(lb=a) + cens(1 - e)"])
def test_late_entry_truncates_a_whole_mixture(left):
    rng = np.random.default_rng(1)
    time, a = rng.lognormal(2 * (rng.random(900) > 0.6), 0.4), rng.uniform(0, 3, 900)
    time, a = time[time > a], a[time > a]
    t, e = np.minimum(time, 12), 1 * (time < 12)
    source = {"formula": f"{left} ~ 1", "family": "mixture(lognormal, lognormal)"}

    def mixed(method, x):
        first, second = (getattr(stats.lognorm(0.4, scale=np.exp(m)), method)(x) for m in (0, 2))
        return 0.6 * first + 0.4 * second

    data = {"a": a, "t": t, "e": e}
    truth = {"mu_levels": [0, 2], "sigma1": 0.4, "sigma2": 0.4, "theta": [0.6, 0.4]}
    exact = np.log(np.where(e, mixed("pdf", t), mixed("sf", t)) / mixed("sf", a)).sum()
    assert log_likelihood(model_of(source, data), truth) == pytest.approx(exact)
    mean, sd = curve(fit_of(source, data), [3], a=[0])
    assert abs(mean - mixed("sf", 3)) < 3 * sd < 0.1


@pytest.mark.parametrize(
    ("left", "first", "code"),
    [
        ("y | cens(c) + weights(w)", 50, 1),
        ("Surv(y, 1 - c)", 1e-6, 1),
        ("y | cens(c, u)", 0, 2),
        ("y | cens(c)", 1e9, -1),
    ],
)
def test_a_bound_that_says_nothing_moves_neither_a_default_nor_the_shift(left, first, code):
    rng = np.random.default_rng(1)
    x = rng.normal(size=200)
    y, is_first = 300 + rng.lognormal(4 + 0.5 * x), np.arange(200) == 0
    data = {"x": x, "y": np.where(is_first, first, y), "c": code * is_first, "w": 1 + 0 * x}
    family = {"family": "shifted_lognormal"}
    source = family | {"formula": f"{left} ~ x"}
    fit = fit_of(source, data | {"u": np.where(is_first, 1e9, None)})
    plain = fit_of(family | {"formula": "y ~ x"}, {"x": x[1:], "y": y[1:]})
    assert fit.converged
    assert f"ndt ~ Uniform(0, {y[1:].min()})" in fit.task.recipe.statements
    for name in ("ndt", "x", "sigma"):
        found, wanted = draws_of(fit, name), draws_of(plain, name)
        assert abs(found.mean() - wanted.mean()) < LIMIT * wanted.std() * np.sqrt(2 / 1000)
    model_of(family | {"formula": [source["formula"], "ndt = 290"]}, data | {"u": 1e9 + 0 * x})


def test_default_priors_are_scaled_to_the_ranges_of_censored_rows():
    def priors(left, **data):
        return prepared({"formula": f"{left} ~ 1"}, data)[0].recipe.statements[1:]

    assert priors("y | cens(c)", y=[-1e9, 1, 2, 6], c=[1, 0, 0, 0]) == priors("y", y=[1, 1, 2, 6])
    wanted = priors("y", y=[1, 20, 300])
    assert priors("y | cens(c, u)", y=[0, 0, 0], u=[2, 40, 600], c=[2, 2, 2]) == wanted


@pytest.mark.parametrize(
    ("left", "lag", "late"),
    [("Surv(t, e)", 0, False), ("Surv(a, t, e)", 0, True), ("t | cens(1 - e)", 1, False)],
)
def test_under_surv_a_count_has_outlasted_its_entry_and_its_censoring(left, lag, late):
    a, t, e = np.array([[-1, 0, 1, 0], [0, 2, 2, 5], [1, 0, 1, 0]])
    model = model_of({"formula": f"{left} ~ 1", "family": "poisson"}, {"a": a, "t": t, "e": e})
    law = stats.poisson(3)
    exact = np.where(e, law.logpmf(t), law.logsf(t - lag)) - late * law.logsf(a)
    assert log_likelihood(model, {"Intercept": np.log(3)}) == pytest.approx(exact.sum())


def test_the_results_of_censored_counts_are_the_same_in_either_spelling():
    time = np.random.default_rng(1).geometric(0.2, 300) - 1
    strict, plain = (
        fit_of({"formula": f"{left} ~ 1", "family": "geometric"}, {"t": t, "e": time <= 2})
        for left, t in (("Surv(t, e)", time.clip(0, 2)), ("t | cens(not e)", time.clip(0, 3)))
    )
    mean, sd = curve(strict, [2], t=[0])
    assert abs(mean - (time > 2).mean()) < sd
    lines = [
        catalogue.sheet_of(PlotContext(FitView(f), PlotRequest(kind="ppc")))
        for f in (strict, plain)
    ]
    found, wanted = (sheet.panels[0].lines[-1].get_xydata() for sheet in lines)
    assert found == pytest.approx(wanted)
    assert ask(strict, "loo")["elpd"] == pytest.approx(ask(plain, "loo")["elpd"], abs=0.3)


def tied(kind, rows=1000):
    rng = np.random.default_rng(1)
    x, g = rng.integers(0, 2, rows), np.arange(rows) % 2
    hazard = rng.exponential(np.exp(-0.7 * x))
    visit = np.searchsorted([0.2, 0.4, 0.6, 0.8, 1, 1.3], hazard).clip(max=5)
    time, end = np.array([7, 14, 28, 56, 84, 168.0])[visit], np.full(rows, np.inf)
    match kind:
        case "heap" | "small heap":
            mass = 0.4 if kind == "heap" else 0.1
            time = np.round(730 * np.minimum(hazard, np.maximum(hazard - mass, 0.5))) + 1
        case "dropouts":
            end = rng.uniform(0, 200, rows)
        case "two schedules":
            time = np.where(g, time, 10 * (1 + visit))
        case "from zero":
            time = np.array([0, 5, 10, 50, 55, 300.0])[visit]
    return {
        "x": x,
        "g": g,
        "a": 0 * x,
        "t": np.minimum(time, end),
        "s": (hazard < 1.3) & (time <= end),
    }


@pytest.mark.parametrize(
    ("kind", "formula", "times"),
    [
        ("visits", "Surv(t, s) ~ x", [7, 14, 28, 84]),
        ("dropouts", "Surv(t, s) ~ x", [7, 14, 56, 84]),
        ("heap", "Surv(t, s) ~ x", [200, 360, 365, 366, 400]),
        ("small heap", "Surv(t, s) ~ x", [360, 365, 366, 370]),
        ("two schedules", "Surv(t, s) ~ x + strata(g)", [7, 14, 56, 84]),
        ("from zero", "Surv(a, t, s) ~ x", [0, 5, 10, 55]),
    ],
)
def test_curves_follow_kaplan_meier_however_unevenly_times_are_tied(kind, formula, times):
    data = tied(kind)
    fit = fit_of(cox(formula), data)
    own = data["g"] >= ("strata" in formula)
    estimate = stats.ecdf(stats.CensoredData.right_censored(data["t"][own], ~data["s"][own])).sf
    share = data["x"][own].mean()
    (first, sd), (second, _) = (curve(fit, times, x=[x], g=[1]) for x in (0, 1))
    assert fit.converged
    assert (abs((1 - share) * first + share * second - estimate.evaluate(times)) < sd / 2).all()
    assert abs(draws_of(fit, "x").mean() - 0.7) < 3 * draws_of(fit, "x").std()
    new = {"x": 0, "g": 1, "a": 0, "t": 20.5, "s": True}
    request = UpdateRequest(data=new)
    assert updated(FitView(fit), request, table_of(request, Limits()), Limits())


def test_a_cox_model_has_a_peak_but_no_normal_posterior():
    data = study()
    with pytest.raises(InputError, match="or 'map'"):
        fit_of(cox(), data, method="laplace")
    fit = fit_of(cox(), data, method="map")
    estimate, error = partial_estimate(data, 0 * data["g"])
    assert fit.converged
    assert abs(draws_of(fit, "x").mean() - estimate) < 0.5 * error
    assert draws_of(fit, "x").std() == pytest.approx(error, rel=0.1)


@pytest.mark.parametrize(
    ("labels", "event"),
    [
        (["alive", "dead"], "dead"),
        (["Event", "Censored"], "Event"),
        (["no", "yes"], "..."),
        (["alive", "dead", "transplant"], "..."),
    ],
)
def test_a_label_is_offered_as_the_event_only_if_it_plainly_is(labels, event):
    with pytest.raises(InputError) as error:
        model_of(cox(), study(rows=60) | {"s": np.resize(labels, 60)})
    assert f's == "{event}"' in error.value.message


def test_the_survival_plot_is_of_the_time_whichever_formula_comes_first():
    data = study(rows=60)
    source = {"formula": ["x ~ g", "Surv(t, s) ~ x"], "family": ["gaussian", "cox"]}
    fit = fit_of(source, data)
    for kind, shown in (("survival", "t"), ("ppc", "x")):
        sheet = catalogue.sheet_of(PlotContext(FitView(fit), PlotRequest(kind=kind)))
        assert sheet.panels[0].get_xlabel() == shown
        assert f"also observes {'x' if shown == 't' else 't'}" in sheet.notes[-1]

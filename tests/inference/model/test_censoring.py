"""Censoring of every kind, and written densities, against SciPy."""

import numpy as np
import pytest
from scipy import stats

from bayesd.inference.analysis.comparison import require_comparable
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.graph.evaluator import Program
from bayesd.inference.preparation import describe_responses
from bayesd.schemas.errors import InputError
from tests.statistical.test_forms import update
from tests.support.asking import LINE, ask, document, fit_from, line_data, line_fit
from tests.support.fitting import LIMIT, fit_of, model_of

PRIOR = "m ~ Normal(0, 1)"
NAMES = ["none", "right", "left", "interval", "interval"]
DATA = {"y": [2, 3, 4, 5, 0], "u": [None, None, 1, 9, 2], "c": [0, 1, -1, 2, 2], "name": NAMES}


def terms(model, **values):
    [observation] = model.observations.values()
    values = {name: np.array([value]) for name, value in values.items()}
    return Program([observation.log_likelihood()], model.table)(values)[0][:, 0]


def expected(exact):
    whole = hasattr(exact, "pmf")
    first = exact.pmf(2) if whole else exact.pdf(2)
    return np.log(
        [first, exact.sf(3 - whole), exact.cdf(4), *exact.cdf([9, 2]) - exact.cdf([5, 0])]
    )


@pytest.mark.parametrize(
    "kinds", ["code=c", "code=name", "right=c == 1, left=c == -1, interval=c == 2"]
)
@pytest.mark.parametrize(
    ("left", "law", "upper", "exact"),
    [
        ("y", "Weibull(2, 4 * m)", "u", stats.weibull_min(2, scale=4)),
        ("y", "Poisson(4 * m)", "u", stats.poisson(4)),
        ("log(y)", "Normal(m, 1)", "u", stats.lognorm(1, scale=np.e)),
        ("log(y)", "Normal(m, 1)", "log(u)", stats.lognorm(1, scale=np.e)),
        ("y", "Truncated(Normal(m, 2), lower=1, upper=8)", "u", stats.truncnorm(0, 3.5, 1, 2)),
    ],
)
def test_each_kind_of_row_has_its_probability(kinds, left, law, upper, exact):
    model = model_of([f"{left} ~ Censored({law}, {kinds}, upper={upper})", PRIOR], DATA)
    assert terms(model, m=1) == pytest.approx(expected(exact))
    assert describe_responses(model)["y"].censored == 4


def test_an_interval_far_in_a_tail_keeps_its_digits():
    model = ["y ~ Censored(Normal(m, 1), interval=true, upper=u)", PRIOR]
    found = terms(model_of(model, {"y": [50, -51, 50], "u": [51, -50, np.finfo(float).max]}), m=0)
    assert found == pytest.approx(stats.norm.logsf(50))


@pytest.mark.parametrize("missing", ["error", "drop"])
def test_a_formula_keeps_the_rows_that_need_no_upper_end(missing):
    formula = {"formula": "y | cens(name, u) ~ 1", "family": "lognormal"}
    model = model_of(formula, DATA, missing=missing)
    assert terms(model, Intercept=1, sigma=1) == pytest.approx(expected(stats.lognorm(1, 0, np.e)))


@pytest.mark.parametrize("codes", ["c", "name"])
@pytest.mark.parametrize("upper", [", u", ""])
def test_an_update_reads_codes_that_the_first_rows_lacked(codes, upper):
    formula = {"formula": f"y | cens({codes}{upper}) ~ 1", "family": "lognormal"}
    count = 5 if upper else 3
    first = {"y": [1, 2, 3], "u": [None] * 3, "c": [0] * 3, "name": ["none"] * 3}
    fit = fit_from(formula, first, {"Intercept": np.ones(40), "sigma": np.ones(40)})
    model = update(fit, {name: cells[:count] for name, cells in DATA.items()})
    exact = expected(stats.lognorm(1, 0, np.e))[:count]
    assert terms(model, Intercept=1, sigma=1)[3:] == pytest.approx(exact)


@pytest.mark.parametrize("status", [[1, 0, 1], [2, 1, 2], [True, False, True]])
def test_surv_reads_the_codings_of_r(status):
    data, exact = {"a": [0, 1, 2], "t": [2, 3, 4], "s": status}, stats.lognorm(1, 0, np.e)
    plain = np.array([exact.logpdf(2), exact.logsf(3), exact.logpdf(4)])
    for left, entry in (("Surv(t, s)", 0), ("Surv(a, t, s)", exact.logsf(data["a"]))):
        model = model_of({"formula": f"{left} ~ 1", "family": "lognormal"}, data)
        assert terms(model, Intercept=1, sigma=1) == pytest.approx(plain - entry)


@pytest.mark.parametrize(
    ("left", "changes", "words"),
    [
        ("y | cens(c)", {}, "with an upper end"),
        ("y | cens(c, u)", {"u": [1, 1, 1, None, 2]}, "needs its upper end"),
        ("y | cens(c, u)", {"u": [1, 1, 1, 5, 2]}, "must be above the recorded value"),
        ("y | cens(c, u)", {"y": [0, 3, 4, 5, 0]}, "must be a positive number"),
        ("y | cens(c, v)", {}, "'v'"),
        ("y | cens(name, u)", {"name": ["dead"] * 5}, "holds 'dead'"),
        ("Surv(y, name)", {}, "which label is the event"),
        ("Surv(y, c)", {}, "0 or 1 throughout"),
    ],
)
def test_bad_censoring_is_refused(left, changes, words):
    with pytest.raises(InputError, match=words):
        model_of(
            {"formula": f"{left} ~ 1", "family": "weibull"},
            {**DATA, "y": [2, 3, 4, 5, 1]} | changes,
        )


def test_the_checks_of_a_right_model_pass_under_intervals():
    rng = np.random.default_rng(0)
    y, exact = rng.lognormal(1, 1, 400), rng.random(400) < 0.2
    low = np.where(exact, y, y // 3 * 3)
    data = {
        "y": low,
        "u": [None if e else v + 3 for e, v in zip(exact, low, strict=True)],
        "c": 2 * ~exact,
    }
    fit = fit_of({"formula": "log(y) | cens(c, u) ~ 1"}, data)
    assert fit.converged
    values = FitView(fit).responses["y"].imputed(fit.posterior, rng)
    assert ((low <= values) & (values <= low + 3 * ~exact)).all()
    checks = ask(fit, "ppc", draws=5)
    assert stats.kstest(checks["loo_pit"]["y"], "uniform").statistic < LIMIT * 0.5 / 20
    scored = ask(fit, "predict", data=data)["elpd"]["y"]["elpd"]
    assert scored == pytest.approx(ask(fit, "loo")["elpd"], abs=3)
    assert not require_comparable(iter([("a", FitView(fit)), ("b", FitView(fit))]), None)
    other = fit_of({"formula": "log(y) | cens(c, u + 1) ~ 1"}, data | {"u": low + 3})
    with pytest.raises(InputError, match="other ends"):
        require_comparable(iter([("a", FitView(fit)), ("b", FitView(other))]), None)


WRITTEN = ["y ~ Density(-(y - a - b * x)^2 / 8 - log(2 * sqrt(2 * pi)))", *LINE[1:]]


def test_a_written_density_is_scored_as_its_distribution_is():
    named, written = line_fit(), line_fit(model=WRITTEN)
    for route in ("loo", "waic"):
        found = ask(written, route, response="y")["elpd"]
        assert found == pytest.approx(ask(named, route)["elpd"])
    first, second = (ask(fit, "kfold", k=3, seed=1)["elpd"] for fit in (written, named))
    assert first == pytest.approx(second, abs=0.3)
    [warning] = require_comparable(iter([("a", FitView(named)), ("b", FitView(written))]), None)
    assert warning.code == "unnormalised"
    assert document(written, "netcdf")


@pytest.mark.parametrize(
    ("route", "options"),
    [("ppc", {}), ("predict", {"data": {"x": [1]}}), ("effects", {"variable": "x"})],
)
def test_a_written_density_has_no_draws(route, options):
    with pytest.raises(InputError, match="no mean, no draws"):
        ask(line_fit(model=WRITTEN), route, **options)


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("y ~ Density(a + b * x)", "in terms of 'y'"),
        ("y ~ Density(sum(a * y) + b)", "in terms of 'y'"),
        ("y ~ Truncated(Density(a * y + b), lower=-99)", "cannot be censored or truncated"),
        ("y ~ Mixture([0.5, 0.5], [Density(a * y), Normal(b, 1)])", "component"),
    ],
)
def test_a_misused_density_is_refused(statement, words):
    with pytest.raises(InputError, match=words):
        model_of([statement, *LINE[1:]], line_data())

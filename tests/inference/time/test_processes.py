"""Likelihoods, forecasts and smoothed levels at fixed parameters, against independent ones."""

import numpy as np
import pytest
from scipy import linalg, stats
from statsmodels.tsa.arima_process import arma_acovf
from statsmodels.tsa.statespace.sarimax import SARIMAX
from statsmodels.tsa.statespace.structural import UnobservedComponents

from bayesd.inference.graph.evaluator import Program
from bayesd.inference.model.compiled import CompiledDensity
from bayesd.inference.model.prior import draw_prior
from bayesd.inference.model.target import Target
from tests.support.asking import ask, fit_from
from tests.support.fitting import LIMIT, model_of

STEPS, DRAWS = 150, 4000
RNG = np.random.default_rng(0)
X, SERIES = (
    RNG.normal(size=STEPS + 12),
    RNG.normal(size=STEPS).cumsum() / 3 + RNG.normal(size=STEPS),
)
HELD = RNG.permutation(np.setdiff1d(np.arange(STEPS), [1, 20, 21, 22, 70, 72, STEPS - 2]))
DATA = {"t": HELD, "x": X[HELD], "y": (SERIES + 2 * X[:STEPS])[HELD]}
GAPPED = np.where(np.isin(np.arange(STEPS), HELD), SERIES, np.nan)
AT = {"b": np.full(DRAWS, 2.0), "s": np.full(DRAWS, 0.8)}
PRIORS = ["b ~ Normal(0, 5)", "s ~ HalfNormal(2)"]


def arma(ar, ma):
    return SARIMAX(GAPPED, order=(len(ar), 0, len(ma))).smooth([*ar, *ma, 0.64])


def structural(level, start, parameters, **more):
    model = UnobservedComponents(GAPPED, level, **more)
    model.ssm.initialize_known(np.zeros(len(start)), np.array(start))
    model.loglikelihood_burn = 0
    return model.smooth(parameters)


CASES = {
    "ar=0.7": lambda: arma([0.7], []),
    "ar=[0.5, -0.2, 0.3]": lambda: arma([0.5, -0.2, 0.3], []),
    "ma=[0.5, 0.2]": lambda: arma([], [0.5, 0.2]),
    "ar=[0.9, -0.2], ma=-0.4": lambda: arma([0.9, -0.2], [-0.4]),
    "walk=0.3, start=2": lambda: structural("llevel", [[4]], [0.64, 0.09]),
    # Its first state is the start, moved on by the first slope.
    "walk=0.1, order=2, start=2, slope=0.5": lambda: structural(
        "strend", [[4.25, 0.25], [0.25, 0.26]], [0.64, 0.01]
    ),
    "walk=0.3, start=2, ar=0.6": lambda: structural(
        "rwalk", np.diag([4, 1]), [0.09, 0.64, 0.6], autoregressive=1
    ),
}


def fitted(options):
    return fit_from([f"y ~ Normal(b * x, s, time=t, {options})", *PRIORS], DATA, AT)


def assert_normal(bands, means, variances):
    sds = np.sqrt(variances)
    assert np.abs(([b["mean"] for b in bands] - means) / sds).max() < LIMIT / np.sqrt(DRAWS)
    assert np.abs([b["sd"] for b in bands] / sds - 1).max() < LIMIT / np.sqrt(2 * DRAWS)


@pytest.mark.parametrize("options", CASES)
def test_the_likelihood_is_a_kalman_filters(options):
    model, reference = fitted(options).model, CASES[options]()
    nodes = [model.observations["y"].log_likelihood(), model.log_likelihood()]
    rows, total = Program(nodes, model.table)({name: own[:1] for name, own in AT.items()})
    assert rows[:, 0] == pytest.approx(reference.llf_obs[HELD], rel=1e-6)
    assert total.item() == pytest.approx(reference.llf, rel=1e-7)


@pytest.mark.parametrize("options", CASES)
def test_forecasts_are_a_kalman_filters(options):
    reference, later = CASES[options]().get_forecast(12), np.array([11, 0, 1, 4])
    rows = ask(fitted(options), "predict", data={"t": STEPS + later, "x": X[STEPS + later]})
    means = reference.predicted_mean + 2 * X[STEPS:]
    bands = [row["predictive"] for row in rows["predictions"]["y"]]
    assert_normal(bands, means[later], reference.var_pred_mean[later])


@pytest.mark.parametrize(
    "options", [each for each in CASES if "walk" in each and "ar=" not in each]
)
def test_the_expected_value_at_a_fitted_time_is_the_smoothed_level(options):
    reference, at = CASES[options](), np.array([0, 21, 70, 71, STEPS - 1])
    rows = ask(fitted(options), "predict", data={"t": at, "x": 0})["predictions"]["y"]
    means, variances = reference.smoothed_state[0, at], reference.smoothed_state_cov[0, 0, at]
    assert_normal([row["expected"] for row in rows], means, variances)


def covariance(ar, ma, size):
    return linalg.toeplitz(arma_acovf(np.r_[1, -np.array(ar)], np.r_[1, ma], size, 0.64))


def test_gaps_and_totals_follow_the_joint_normal():
    fit, whole = fitted("ar=[0.9, -0.2], ma=-0.4"), covariance([0.9, -0.2], [-0.4], STEPS + 12)
    at = np.r_[20, 21, 22, STEPS - 2, STEPS : STEPS + 12]
    gain = linalg.solve(whole[np.ix_(HELD, HELD)], whole[np.ix_(HELD, at)]).T
    mean, left = gain @ SERIES[HELD], whole[np.ix_(at, at)] - gain @ whole[np.ix_(HELD, at)]
    reply = ask(fit, "predict", data={"t": at, "x": 0}, aggregate={"stat": "sum"})
    assert_normal([row["predictive"] for row in reply["predictions"]["y"]], mean, left.diagonal())
    assert_normal([reply["aggregate"]["y"][0]["predictive"]], mean.sum(keepdims=True), left.sum())
    total = ask(fit, "query", horizon=12, data={"x": 0}, expressions={"total": "sum(y)"})
    assert_normal([total["results"]["total"]], mean[4:].sum(keepdims=True), left[4:, 4:].sum())


def test_series_with_their_own_sigmas_are_apart_and_a_new_one_is_stationary():
    own = {name: np.tile(cells, 2) for name, cells in DATA.items()}
    own |= {"g": np.repeat(["a", "b"], len(HELD)), "size": np.repeat([1, 3], len(HELD))}
    own["y"] = own["y"] * own["size"]
    model = ["y ~ Normal(b * x * size, s * size, ar=0.7, time=t, series=g)", *PRIORS]
    fit, reference = fit_from(model, own, AT), CASES["ar=0.7"]()
    total = Program([fit.model.log_likelihood()], fit.model.table)({"b": [2], "s": [0.8]})[0]
    assert total.item() == pytest.approx(2 * reference.llf - len(HELD) * np.log(3))
    new = {"t": STEPS + 2, "g": ["b", "a", "c"], "x": 0, "size": [3, 1, 2]}
    bands = [row["predictive"] for row in ask(fit, "predict", data=new)["predictions"]["y"]]
    ahead = reference.get_forecast(3)
    variances = np.r_[ahead.var_pred_mean[2] * np.array([9, 1]), 4 * 0.64 / 0.51]
    assert_normal(bands, ahead.predicted_mean[2] * np.array([3, 1, 0]), variances)


@pytest.mark.parametrize("left", ["y ~ LogNormal", "log(y) ~ Normal"])
def test_errors_on_the_log_scale_have_their_jacobian_and_mean(left):
    model = [f"{left}(b * x, s, ar=0.7, time=t)", *PRIORS]
    fit, reference = fit_from(model, DATA | {"y": np.exp(DATA["y"])}, AT), CASES["ar=0.7"]()
    total = Program([fit.model.log_likelihood()], fit.model.table)({"b": [2], "s": [0.8]})[0]
    assert total.item() == pytest.approx(reference.llf - DATA["y"].sum())
    [row] = ask(fit, "predict", horizon=1, data={"x": 0})["predictions"]["y"]
    ahead = reference.get_forecast(1)
    median, mean = np.exp(ahead.predicted_mean[0] + np.r_[0, ahead.var_pred_mean[0] / 2])
    assert row["predictive"]["median"] == pytest.approx(median, rel=0.08)
    assert row["expected"]["mean"] == pytest.approx(mean, rel=0.04)


def test_a_missing_response_is_a_gap():
    data = {"t": np.arange(STEPS), "x": X[:STEPS], "y": GAPPED + 2 * X[:STEPS]}
    data["y"] = [None if np.isnan(y) else y for y in data["y"]]
    for options in ("ar=0.7", "walk=0.3, start=2"):
        model = model_of([f"y ~ Normal(b * x, s, {options}, time=t, missing=true)", *PRIORS], data)
        total = Program([model.log_likelihood()], model.table)({"b": [2], "s": [0.8]})[0]
        assert total.item() == pytest.approx(CASES[options]().llf)


@pytest.mark.parametrize("options", ["ar=[p, 0.1]", "ar=p, ma=[p, 0.2]", "walk=p, order=2, ar=p"])
def test_the_compiled_gradient_is_that_of_the_likelihood(options):
    statements = [f"y ~ Normal(b * x, s, time=t, {options})", *PRIORS, "p ~ Uniform(0, 0.8)"]
    target = Target(model_of(statements, DATA))
    points = np.random.default_rng(1).normal(0, 0.5, (11, 3))
    values, gradients = CompiledDensity(target, {})(points)
    steps = [(target(points + h) - target(points - h)) / 2e-6 for h in 1e-6 * np.eye(3)]
    assert values == pytest.approx(target(points))
    assert gradients == pytest.approx(np.transpose(steps), rel=1e-5, abs=1e-4)


LATENT = ["y ~ Poisson(exp(u))", "u ~ ARMA(0.8, ar=[0.9, -0.2], ma=-0.4, time=t)"]
COUNTS = {"t": [7, 0, 1, 4], "y": [1, 0, 2, 5]}


def test_a_latent_process_has_the_covariance_of_its_kind_in_its_prior_and_its_draws():
    model, rng = model_of(LATENT, COUNTS), np.random.default_rng(2)
    values = draw_prior(model.variables.values(), model.table, 20_000, rng)
    rates, density = Program([*model.observations["y"].law.nodes, model.log_prior()], model.table)(
        values
    )
    exact = covariance([0.9, -0.2], [-0.4], 8)[np.ix_(COUNTS["t"], COUNTS["t"])]
    assert np.cov(np.log(rates)) == pytest.approx(exact, abs=0.05)
    inner = stats.multivariate_normal(cov=covariance([0.9, -0.2], [], 9))
    assert density[0, :5] == pytest.approx(inner.logpdf(values["u"][:5]))


def test_a_latent_process_goes_on_from_its_last_state():
    path = np.linspace(0, 1, 9)
    fit = fit_from(["y ~ Normal(u, 1)", LATENT[1]], COUNTS, {"u": np.tile(path, (DRAWS, 1))})
    rows = ask(fit, "predict", data={"t": [4, 8, 9]})["predictions"]["y"]
    first = 0.9 * path[8] - 0.2 * path[7]
    means = np.array([first - 0.4 * path[8], 0.9 * first - 0.2 * path[8] - 0.4 * first])
    assert rows[0]["expected"]["mean"] == pytest.approx(path[5] - 0.4 * path[4])
    assert_normal([row["expected"] for row in rows[1:]], means, 0.64 * np.array([1, 1.25]))

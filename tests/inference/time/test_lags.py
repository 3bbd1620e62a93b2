"""Lags and recurrences, against loops that are written out by hand."""

import numpy as np
import pytest
from scipy import signal, stats

from bayesd.inference.graph.evaluator import Program
from bayesd.inference.model.compiled import CompiledDensity
from bayesd.inference.model.target import Target
from bayesd.schemas.errors import InputError
from tests.support.asking import ask, fit_from
from tests.support.fitting import LIMIT, model_of

ROWS, DRAWS = 60, 4000
RNG = np.random.default_rng(0)
X, Y = RNG.gamma(2, size=ROWS), RNG.normal(size=ROWS)
ORDER = RNG.permutation(ROWS)
DATA = {"t": ORDER, "x": X[ORDER], "y": Y[ORDER]}
PRIORS = ["a ~ Uniform(0, 1)", "b ~ Uniform(0, 1)"]
A, B = 0.6, 0.3
TIME = {"time": "t"}


def fixed(statements, data=DATA, **fields):
    draws = {"a": np.full(DRAWS, A), "b": np.full(DRAWS, B)}
    return fit_from([*statements, *PRIORS], data, draws, fields=TIME | fields)


def pointwise(fit, name="y"):
    node = fit.model.observations[name].log_likelihood()
    return Program([node], fit.model.table)({"a": [A], "b": [B]})[0][:, 0]


def garch_variances(y):
    v = [0.5 + A * 0 + B * 1]
    for error in y:
        v.append(0.5 + A * error**2 + B * v[-1])
    return np.array(v)


def by_arma(y):
    errors = signal.lfilter([1, -A], [1, 0, B], y)
    return stats.norm.logpdf(errors)


def by_holt(y):
    level, slope, found = 0, 0, []
    for value in y:
        found.append(stats.norm.logpdf(error := value - level - slope))
        level, slope = level + slope + A * error, slope + A * B * error
    return np.array(found)


GARCH = ["y ~ Normal(0, sqrt(v))", "v = 0.5 + a * lag(y^2, first=0) + b * lag(v, first=1)"]
RECURRENCES = {
    "garch": (GARCH, lambda y: stats.norm.logpdf(y, 0, np.sqrt(garch_variances(y)[:-1]))),
    "two steps back": (
        ["y ~ Normal(m, 1)", "m = a * lag(y, first=0) + b * lag(y - m, 2, first=0)"],
        by_arma,
    ),
    "values that refer to each other": (
        [
            "y ~ Normal(m, 1)",
            "m = lag(level, first=0) + lag(slope, first=0)",
            "level = m + a * (y - m)",
            "slope = lag(slope, first=0) + a * b * (y - m)",
        ],
        by_holt,
    ),
    "adstock": (
        ["y ~ Normal(b * adstock(x, a), 1)"],
        lambda y: stats.norm.logpdf(y, B * signal.lfilter([1], [1, -A], X)),
    ),
    "a lag of parameters": (
        ["y ~ Normal(b * x + a * lag(y - b * x), 1)"],
        lambda y: np.r_[0, stats.norm.logpdf((y - B * X)[1:], A * (y - B * X)[:-1])],
    ),
    "a start that waits for a lag": (
        ["y ~ Normal(m, 1)", "m = a * lag(y) + b * lag(y - m, first=0)"],
        lambda y: np.r_[0, stats.norm.logpdf(signal.lfilter([1], [1, B], y[1:] - A * y[:-1]))],
    ),
}


@pytest.mark.parametrize(("statements", "by_hand"), RECURRENCES.values(), ids=RECURRENCES)
def test_the_likelihood_and_its_compiled_gradient(statements, by_hand):
    fit = fixed(statements)
    assert pointwise(fit) == pytest.approx(by_hand(Y)[ORDER])
    target, points = Target(fit.model), np.random.default_rng(1).normal(0, 0.5, (9, 2))
    values, gradients = CompiledDensity(target, {})(points)
    steps = [(target(points + h) - target(points - h)) / 2e-6 for h in 1e-6 * np.eye(2)]
    assert values == pytest.approx(target(points))
    assert gradients == pytest.approx(np.transpose(steps), rel=1e-5, abs=1e-5)


@pytest.mark.parametrize(("statements", "by_hand"), RECURRENCES.values(), ids=RECURRENCES)
def test_fitted_rows_that_are_sent_again_are_scored_as_in_the_fit(statements, by_hand):
    for at in (np.arange(ROWS), np.flatnonzero(ORDER > 40)):
        reply = ask(fixed(statements), "predict", data={k: own[at] for k, own in DATA.items()})
        scores = [row.get("elpd", 0) for row in reply["predictions"]["y"]]
        assert scores == pytest.approx(by_hand(Y)[ORDER][at])


def test_numpy_runs_a_recurrence_as_the_machine_code_does(monkeypatch):
    monkeypatch.setattr("bayesd.inference.numerics.kernels.is_accelerated", lambda: False)
    for statements, by_hand in RECURRENCES.values():
        assert pointwise(fixed(statements)) == pytest.approx(by_hand(Y)[ORDER])


def test_each_series_starts_anew():
    data = {"t": [*range(30), *range(5, 35)], "g": ["u"] * 30 + ["v"] * 30, "y": Y}
    by_hand = RECURRENCES["garch"][1]
    found = pointwise(fixed(GARCH, data, series="g"))
    assert found == pytest.approx(np.r_[by_hand(Y[:30]), by_hand(Y[30:])])


def test_a_forecast_feeds_its_own_draws_back_through_steps_that_are_not_asked_for():
    variances = [garch_variances(Y)[-1]]
    for _ in range(2):
        variances.append(0.5 + (A + B) * variances[-1])
    found = ask(fixed(GARCH), "query", data={"t": [ROWS, ROWS + 2]}, expressions={"v": "v"})
    first, third = found["results"].values()
    assert first["mean"] == pytest.approx(variances[0])
    assert abs(third["mean"] - variances[2]) < LIMIT * third["sd"] / np.sqrt(DRAWS)


DYNAMIC = ["y ~ Normal(a * lag(y) + b * x, 1)"]


def test_a_total_allows_for_what_each_shock_does_to_later_steps():
    later = np.arange(6.0)
    reply = ask(fixed(DYNAMIC), "predict", horizon=6, data={"x": later}, aggregate={"stat": "sum"})
    mean = signal.lfilter([1], [1, -A], B * later, zi=[A * Y[-1]])[0].sum()
    sd, total = np.linalg.norm(np.cumsum(A**later)), reply["aggregate"]["y"][0]["predictive"]
    assert reply["rows"] == {"t": (ROWS + later).tolist()}
    assert abs(total["mean"] - mean) < LIMIT * sd / np.sqrt(DRAWS)
    assert total["sd"] == pytest.approx(sd, rel=LIMIT / np.sqrt(2 * DRAWS))


def test_recorded_values_after_the_fit_are_compared_with_the_forecast_and_do_not_feed_it():
    asked = {"horizon": 3, "expressions": {"total": "sum(y)", "lift": "sum(data.y - y)"}}
    low, high = (
        ask(fixed(DYNAMIC), "query", data={"x": 0, "y": [y] * 3}, **asked)["results"]
        for y in (0, 50)
    )
    assert low["total"] == high["total"]
    assert high["lift"]["mean"] == pytest.approx(150 - high["total"]["mean"])


def test_labels_are_fed_back_as_their_categories():
    data = {"t": np.arange(ROWS), "y": np.where(Y > 0, "wet", "dry")}
    fit = fixed(['y ~ Bernoulli(b + a * lag(y == "wet"))'], data)
    rows = ask(fit, "predict", horizon=2)["predictions"]["y"]
    first = B + A * (Y[-1] > 0)
    chances = [row["probabilities"]["wet"]["mean"] for row in rows]
    assert chances == pytest.approx([first, B + A * first], abs=0.02)


def test_responses_that_follow_each_other_are_forecast_together():
    model = ["y ~ Normal(a * lag(x), 0.01)", "x ~ Normal(b * lag(y), 0.01)"]
    rows = ask(fixed(model), "predict", horizon=3, response="y")["predictions"]["y"]
    means = [A * X[-1], A * B * Y[-1], A * B * A * X[-1]]
    assert [row["expected"]["mean"] for row in rows] == pytest.approx(means, abs=1e-3)


@pytest.mark.parametrize(
    ("statements", "carried"),
    [
        (DYNAMIC, B * np.cumsum(A ** np.arange(ROWS - 1)).mean()),
        (RECURRENCES["adstock"][0], B * np.cumsum(A ** np.arange(ROWS)).mean()),
        (["y ~ Normal(a * x + b * lag(x, 2), 1)"], A + B),
        (["y ~ Normal(b * x, 1, ar=a)"], B),
    ],
)
def test_effects_carry_a_change_forward_but_leave_the_errors_as_they_are(statements, carried):
    reply = ask(fixed(statements), "effects", variable="x", values=[1, 2])
    assert reply["contrasts"][0]["mean"] == pytest.approx(carried)
    assert reply["average_slopes"][0]["mean"] == pytest.approx(carried, rel=1e-4)


def test_a_leading_indicator_is_needed_only_past_its_lead():
    fit = fixed(["y ~ Normal(a + b * lag(x, 3), 1)"])
    rows = ask(fit, "predict", horizon=3)["predictions"]["y"]
    assert [row["expected"]["mean"] for row in rows] == pytest.approx(A + B * X[-3:])
    with pytest.raises(InputError, match=f"needs 'x' at t {ROWS},"):
        ask(fit, "predict", horizon=4)


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"horizon": 2}, "needs the column 'x'"),
        ({"data": {"t": ROWS + 3, "x": 1}}, f"needs 'x' at t {ROWS},"),
        ({"data": {"x": 1}}, "needs the column 't'"),
        ({"data": {"t": ROWS + 0.5, "x": 1}}, "between two of those"),
        ({"data": {"t": -1, "x": 1}}, "nothing of the time before t 0"),
        ({"data": {"t": [ROWS, ROWS, ROWS + 1], "x": 1}}, "each scenario in a request of its own"),
        ({"horizon": 3, "data": {"x": [1, 2]}}, "one value, or 3"),
    ],
)
def test_a_forecast_that_lacks_something_names_it(asked, words):
    with pytest.raises(InputError, match=words):
        ask(fixed(DYNAMIC), "predict", **asked)


GAP = {name: own[ORDER != 9] for name, own in DATA.items()}


def test_the_row_after_a_gap_is_conditioned_on():
    found, times = pointwise(fixed(DYNAMIC, GAP)), GAP["t"]
    assert set(times[found == 0]) == {0, 10}
    assert found[times > 10] == pytest.approx(pointwise(fixed(DYNAMIC))[ORDER > 10])


@pytest.mark.parametrize(
    ("statements", "data", "fields", "words"),
    [
        (GARCH, GAP, TIME, "there is none for t 9"),
        (GARCH, DATA, {}, 'Name it in the request: "time"'),
        (["y ~ Normal(m, 1)", "m = a + b * lag(m)"], DATA, TIME, "needs a start"),
        (["y ~ Normal(m, 1)", "m = a + b * m + lag(m, first=0)"], DATA, TIME, "depends on itself"),
        (["y ~ Normal(m, 1)", "m = a + b * lag(m - mean(m), first=0)"], DATA, TIME, "arithmetic"),
        (["y ~ Normal(a + b * lag(y, 0), 1)"], DATA, TIME, "at least 1"),
        (["y ~ Normal(a, b, ar=1.2)"], DATA, TIME, "not stationary"),
        (["y ~ StudentT(3, a, 1, ar=b)"], DATA, TIME, "add a latent process"),
    ],
)
def test_what_cannot_be_followed_is_refused(statements, data, fields, words):
    with pytest.raises(InputError, match=words):
        model_of([*statements, *PRIORS], data, **fields)

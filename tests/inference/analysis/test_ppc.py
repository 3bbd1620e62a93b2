import numpy as np
import pytest
from scipy import stats

from bayesd.inference import parallel
from bayesd.inference.analysis import documents, ppc
from bayesd.inference.analysis.preview import check
from bayesd.inference.statistics.discrepancies import statistics, tally
from bayesd.schemas.errors import InputError
from bayesd.schemas.prediction import Predictions
from bayesd.schemas.results import Draws, Ppc
from tests.support.asking import ask, document, downloaded, fit_from, line_data, line_fit
from tests.support.fitting import LIMIT


@pytest.fixture(scope="module")
def long_fit():
    return line_fit(line_data(6000))


@pytest.mark.parametrize("offset", [0, 1e7])
def test_statistics_of_runs_equal_those_of_the_whole(offset):
    cells = offset + np.random.default_rng(0).poisson(np.arange(500)[:, None] / 50, (500, 3))
    found = statistics([tally(run.astype(float)) for run in np.split(cells, [1, 7, 300])])
    np.testing.assert_allclose(found["sd"], stats.tstd(cells - offset), 1e-8)
    np.testing.assert_allclose(found["skewness"], stats.skew(cells - offset), 1e-6)
    np.testing.assert_array_equal(found["zeros"], (cells == 0).mean(axis=0))


def test_many_rows_keep_their_places(long_fit):
    reply, data = ask(long_fit, "ppc"), line_data(6000)
    a, b = long_fit.posterior.pooled[:, 20::40, None]
    means = a + b * data["x"]
    noise = (np.array(reply["draws"]["y"]) - means) / 2
    assert abs(noise.std() - 1) < LIMIT / np.sqrt(2 * noise.size)
    assert len(np.unique(noise.round(12))) > 0.999 * noise.size
    explained, left = means.var(axis=1), (data["y"] - means).var(axis=1)
    assert reply["r2"]["y"]["mean"] == pytest.approx((explained / (explained + left)).mean())
    exact = stats.norm(means.mean(axis=0), 2).cdf(data["y"])
    assert np.abs(reply["loo_pit"]["y"] - exact).max() < LIMIT * 0.5 / np.sqrt(100) + 0.01


@pytest.mark.parametrize(
    ("route", "options", "schema"),
    [
        ("ppc", {"draws": 3}, Ppc),
        ("draws", {}, Draws),
        ("predict", {"data": line_data(90), "aggregate": {}, "draws": 2}, Predictions),
    ],
)
def test_replies_follow_their_schema_on_any_cores(long_fit, monkeypatch, route, options, schema):
    replies = set()
    for cores in (1, 3):
        monkeypatch.setattr(parallel, "cores", lambda cores=cores: cores)
        replies.add(document(long_fit, route, **options))
    [reply] = replies
    assert schema.model_validate_json(reply).converged


def test_the_default_is_never_too_large_to_send(monkeypatch):
    for module in (ppc, documents):
        monkeypatch.setattr(module, "MOST_NUMBERS", 2000)
    assert np.shape(ask(line_fit(), "ppc")["draws"]["y"]) == (10, 30)
    with pytest.raises(InputError, match="fewer draws"):
        ask(line_fit(), "ppc", draws=100)


def test_ratings_keep_their_own_numbers(tmp_path):
    y = np.array([10, 20, 50, 50, 20, 50, 10, 50] * 5)
    fit = fit_from(
        {"formula": "y ~ x", "family": "cumulative"},
        {"y": y, "x": np.arange(40) % 3},
        {"x": np.zeros(400), "threshold": np.tile([-np.log(3), 0], (400, 1))},
    )
    reply = ask(fit, "ppc")
    assert reply["observed"]["y"] == y.tolist()
    assert set(np.ravel(reply["draws"]["y"])) == {10, 20, 50}
    np.testing.assert_allclose(reply["residuals"]["y"], y - 32.5)
    tree = downloaded(fit, tmp_path)
    assert tree.observed_data["y"].values.tolist() == y.tolist()
    assert set(tree.posterior_predictive["y"].values.flat) == {10, 20, 50}
    before = check(fit.task, fit.model, 0).prior_predictive["y"]
    assert before.statistics["mean"].observed == 32.5 and 10 < before.mean < 50


def test_equal_counts_tie_whatever_their_order():
    y = np.arange(21) % 3 == 0
    fit = fit_from(["y ~ Bernoulli(p)", "p ~ Beta(1, 1)"], {"y": y * 1}, {"p": np.full(400, 0.3)})
    reply = ask(fit, "ppc", draws=400)
    spreads = (ones := np.sum(reply["draws"]["y"], axis=1)) * (21 - ones)
    exact = (spreads > 7 * 14).mean() + (spreads == 7 * 14).mean() / 2
    assert reply["statistics"]["y"]["sd"]["p_value"] == pytest.approx(exact)


def test_a_right_model_of_censored_times_passes():
    times = np.random.default_rng(0).exponential(size=2000)
    model = ["y ~ Censored(Exponential(rate), right=y >= 1)", "rate ~ Gamma(1, 1)"]
    reply = ask(fit_from(model, {"y": np.minimum(times, 1)}, {"rate": np.ones(400)}), "ppc")
    noise = LIMIT / np.sqrt(2000)
    assert max(reply["observed"]["y"]) == 1
    assert abs(reply["statistics"]["y"]["mean"]["observed"] - 1) < noise
    assert abs(np.mean(reply["residuals"]["y"])) < noise
    assert abs(reply["coverage"]["y"]["0.5"] - 0.5) < noise / 2
    assert stats.kstest(reply["loo_pit"]["y"], "uniform").pvalue > 1e-3


def test_the_prior_predictive_of_many_rows_covers_them_all():
    x = np.linspace(0, 100, 4000)
    fit = fit_from(["y ~ Normal(x + m, 1)", "m ~ Normal(0, 0.01)"], {"x": x, "y": x}, {"m": x})
    found = check(fit.task, fit.model, 0).prior_predictive["y"]
    assert found.quantiles["0.25"] == pytest.approx(25, abs=LIMIT * 100 * 0.43 / 2**9)
    assert found.mean == pytest.approx(50, abs=LIMIT * x.std() / 2**9)
    assert found.statistics["max"].observed == 100

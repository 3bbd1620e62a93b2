"""Results for a response on the circle, where the data lie on both sides of pi."""

from functools import cache

import numpy as np
import pytest
from scipy import special, stats

from bayesd.schemas.errors import InputError
from tests.support.asking import ask, document
from tests.support.fitting import LIMIT, draws_of, fit_of

X = np.linspace(-1, 1, 240)
G = np.arange(240) % 8


def gap(a, b):
    return np.angle(np.exp(1j * np.subtract(a, b)))


@cache
def crossing():
    rng = np.random.default_rng(0)
    y = rng.vonmises(np.pi + 0.5 * X + rng.normal(0, 0.1, 8)[G], 12)
    model = {"formula": "y ~ x + (1|g)", "family": "von_mises", "link": "identity"}
    fit = fit_of(model, {"y": y, "x": X, "g": G})
    assert fit.converged
    return fit, y


def test_a_constant_direction_has_a_uniform_prior_and_may_be_pi():
    y = np.random.default_rng(1).vonmises(np.pi, 4, 60)
    fit = fit_of({"formula": ["y ~ 1", "kappa = 4"], "family": "von_mises"}, {"y": y})
    resultant, draws = np.exp(1j * y).sum(), draws_of(fit, "mu")
    sd = stats.vonmises(4 * abs(resultant)).std()
    error = sd / np.sqrt(fit.posterior.mixing.ess_bulk[fit.posterior.names.index("mu")])
    assert fit.converged
    assert abs(gap(draws.mean(), np.angle(resultant))) < LIMIT * error
    assert abs(draws.std() - sd) < LIMIT * error
    np.testing.assert_allclose(draws_of(fit, "Intercept"), np.tan(draws / 2))


def test_predictions_are_described_on_the_circle():
    fit, _ = crossing()
    [row] = ask(fit, "predict", data={"x": [0], "g": [0]}, prob=0.9)["predictions"]["y"]
    centre = stats.circmean(draws_of(fit, "Intercept") + draws_of(fit, "1|g[0]"), np.pi, -np.pi)
    assert row["expected"]["mean"] == pytest.approx(centre)
    new, kappa = row["predictive"], draws_of(fit, "kappa").mean()
    assert new["lower"] < new["mean"] < new["upper"]
    assert new["upper"] - new["lower"] == pytest.approx(
        2 * special.ndtri(0.95) / kappa**0.5, rel=0.1
    )
    asked = {"new": "y", "centre": "expected(y)"}
    results = ask(fit, "query", expressions=asked, data={"x": 0, "g": 0})["results"]
    assert all(abs(gap(own["mean"], centre)) < 0.03 and own["sd"] < 0.4 for own in results.values())
    with pytest.raises(InputError, match="angle"):
        ask(fit, "predict", data={"x": [0], "g": [0]}, aggregate={"stat": "mean"})


def test_effects_go_the_short_way_round():
    fit, _ = crossing()
    reply, slope = ask(fit, "effects", variable="x", values=[-1, 0, 1]), draws_of(fit, "x").mean()
    assert abs(gap(reply["predictions"][1]["mean"], np.pi)) < 0.15
    assert [own["mean"] for own in reply["contrasts"]] == pytest.approx([slope, 2 * slope], 1e-3)
    assert reply["average_slopes"][0]["mean"] == pytest.approx(slope)


def test_checks_and_group_means_are_circular():
    fit, y = crossing()
    reply = ask(fit, "ppc", draws=1)
    assert np.std(reply["residuals"]["y"]) < 0.35
    assert reply["r2"]["y"]["mean"] is None
    assert stats.kstest(reply["loo_pit"]["y"], "uniform").pvalue > 0.01
    group = ask(fit, "summary")["shrinkage"][0]["groups"]["0"]
    assert group["raw"] == pytest.approx(stats.circmean(y[G == 0], np.pi, -np.pi))
    assert abs(gap(group["pooled"], group["raw"])) < 0.15
    assert document(fit, "report")

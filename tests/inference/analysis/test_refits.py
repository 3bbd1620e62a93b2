"""Scores that importance sampling cannot give, and comparisons that rest on them."""

import numpy as np
import pytest
from scipy import stats

from bayesd.inference.analysis import ranking
from bayesd.schemas.criticism import Kfold
from bayesd.schemas.errors import InputError
from tests.support.asking import ask, downloaded
from tests.support.fitting import fit_of, plain

OWN_EFFECTS = ["y ~ Normal(u[g], 0.05)", "u[g] ~ Normal(m, 3)", "m ~ Normal(0, 10)"]


def exact_loo(y, variance):
    """Of y ~ Normal(m, variance) with m ~ Normal(0, 10)."""
    precision = (len(y) - 1) / variance + 1 / 100
    return stats.norm.logpdf(
        y, (y.sum() - y) / variance / precision, np.sqrt(variance + 1 / precision)
    )


def test_own_normal_effects_are_integrated_out():
    y = np.random.default_rng(0).normal(0, 3, 40)
    fit = fit_of(OWN_EFFECTS, {"y": y, "g": np.arange(40)})
    assert ask(fit, "loo")["pareto_k"]["rows"]
    found = ask(fit, "loo", refit=True, max_refits=0, pointwise=True)
    assert found["rescored"] == list(range(40)) and not found["warnings"]
    np.testing.assert_allclose(found["pointwise"]["elpd"], exact_loo(y, 9.0025), atol=0.04)


@pytest.mark.parametrize(
    ("model", "law"),
    [
        (["y ~ Poisson(u[g])", "u[g] ~ Gamma(2, 0.1)"], stats.nbinom(2, 0.1 / 1.1)),
        (["y ~ Binomial(50, u[g])", "u[g] ~ Beta(1.5, 3)"], stats.betabinom(50, 1.5, 3)),
    ],
)
def test_bounded_effects_are_integrated_out(model, law):
    y = np.append(law.rvs(30, random_state=0), 0)
    found = ask(fit_of(model, {"y": y, "g": np.arange(31)}), "loo", refit=True, pointwise=True)
    np.testing.assert_allclose(found["pointwise"]["elpd"], law.logpmf(y), atol=0.01)


@pytest.mark.parametrize("weights", ["", ", weights=n"])
def test_an_outlier_is_refitted(weights):
    y, n = np.array([0.3, -0.5, 0.1, 0.8, 17]), np.array([1, 1, 1, 2 if weights else 1, 1])
    fit = fit_of([f"y ~ Normal(m, 1.5{weights})", "m ~ Normal(0, 10)"], {"y": y, "n": n})
    assert 4 in ask(fit, "loo")["pareto_k"]["rows"]
    found = ask(fit, "loo", refit=True, pointwise=True)
    assert 4 in found["rescored"] and found["pointwise"]["pareto_k"][4] is None
    assert found["pointwise"]["elpd"][4] == pytest.approx(exact_loo(y.repeat(n), 2.25)[-1], abs=0.5)
    assert "max_refits" in ask(fit, "loo", refit=True, max_refits=0)["warnings"][-1]["remedy"]


def compared(api, jobs, **options):
    body = {"jobs": [job.rpartition("/")[2] for job in jobs], **options}
    return api.post("/compare", json=body, params={"wait": 300}).raise_for_status().json()


@pytest.mark.parametrize("criterion", ["loo", "waic"])
def test_one_model_in_two_forms_has_no_winner(api, criterion):
    data = {"y": np.random.default_rng(1).normal(0, 3, 40), "g": np.arange(40)}
    jobs = [api.fit(OWN_EFFECTS, data), api.fit(["y ~ Normal(m, 3)", "m ~ Normal(0, 10)"], data)]
    reply = compared(api, jobs, criterion=criterion)
    assert reply["best"] is None
    assert reply["verdict"] == ("too close to call" if criterion == "loo" else "not reliable")


def test_no_winner_is_named_past_the_bound_on_refits(api):
    rng = np.random.default_rng(1)
    data = plain({"y": rng.normal(0, 3, 120), "g": np.arange(120)})
    pairs = ["y ~ Normal(u[g, 0] + u[g, 1], 0.05)", "u[g] ~ Normal(0, 2, shape=2)"]
    reply = compared(
        api, [api.fit(pairs, data), api.fit(["y ~ Normal(0, s)", "s ~ HalfNormal(5)"], data)]
    )
    assert reply["models"][1]["elpd_diff"] < -100
    assert (reply["best"], reply["verdict"]) == (None, "not reliable")


def test_grouped_folds_take_their_error_over_groups():
    rng, g = np.random.default_rng(0), np.repeat(np.arange(6), 20)
    data = {"g": g, "a": rng.normal(size=6)[g], "y": rng.normal(rng.normal(0, 2, 6)[g], 0.3)}
    fits = (fit_of({"formula": f"y ~ {terms}"}, data) for terms in ("a", "1"))
    scores = [ask(fit, "kfold", group="g", pointwise=True) for fit in fits]
    totals = [np.bincount(g, score["pointwise"]["elpd"]) for score in scores]
    assert scores[0]["se"] == pytest.approx(6 * stats.sem(totals[0]))
    entrants = [ranking.Entrant(str(k), None, Kfold(**own)) for k, own in enumerate(scores)]
    reply = ranking.by_prediction(entrants, "kfold")
    assert reply.models[1].dse == pytest.approx(6 * stats.sem(totals[0] - totals[1]))
    assert "2.6 standard errors" in reply.reason


COUNTS = {"y": np.random.default_rng(0).poisson(1, 60) + 1, "e": np.ones(60)}
TRUNCATED = ["y ~ Poisson(m * e)", "m ~ Gamma(2, 0.5)", "target += -log(1 - exp(-m * e))"]


def test_a_term_of_target_with_rows_is_scored_and_not_simulated(tmp_path):
    fit = fit_of(TRUNCATED, COUNTS)
    m = fit.posterior.values["m"][:, None]
    terms = stats.poisson.logpmf(COUNTS["y"], m) - np.log1p(-np.exp(-m))
    elpd = -np.log(np.exp(-terms).mean(axis=0)).sum()
    assert ask(fit, "loo")["elpd"] == pytest.approx(elpd, abs=0.05)
    assert ask(fit, "kfold", k=5)["elpd"] == pytest.approx(elpd, abs=1.5)
    tree = downloaded(fit, tmp_path)
    np.testing.assert_allclose(tree["log_likelihood"]["y"].values.reshape(terms.shape), terms)
    assert "posterior_predictive" not in tree.children
    for route, options in (
        ("ppc", {}),
        ("predict", {"data": {"e": 1}}),
        ("effects", {"variable": "e"}),
        ("query", {"expressions": {"it": "expected(y)"}}),
        ("plots", {"kind": "ppc"}),
    ):
        with pytest.raises(InputError, match=r"'target \+=' changes the likelihood of 'y'"):
            ask(fit, route, **options)


def test_a_likelihood_that_is_all_in_target_scores_as_its_distribution():
    y = np.random.default_rng(0).normal(1, 1, 30)
    prior = "m ~ Normal(0, 10)"
    fit = fit_of([prior, "target += -0.5 * (y - m)^2 - 0.5 * log(2 * pi)"], {"y": y})
    assert ask(fit, "loo")["elpd"] == pytest.approx(exact_loo(y, 1).sum(), abs=0.1)
    assert ask(fit, "kfold", k=5)["elpd"] == pytest.approx(exact_loo(y, 1).sum(), abs=1.5)


def test_a_term_of_target_without_rows_is_prior_and_results_say_so():
    data = {"y": np.random.default_rng(0).normal(1, 1, 8)}
    added = fit_of(["y ~ Normal(m, 1)", "m ~ Normal(0, 1)", "target += 7 - 1.5 * m^2"], data)
    plainly = fit_of(["y ~ Normal(m, 1)", "m ~ Normal(0, 0.5)"], data)
    for route, field in (("loo", "elpd"), ("evidence", "log_evidence")):
        found = ask(added, route)
        assert found[field] == pytest.approx(ask(plainly, route)[field], abs=0.1)
        assert "target_as_prior" in [warning["code"] for warning in found["warnings"]]
    assert "target_as_prior" in [warning["code"] for warning in ask(added, "summary")["warnings"]]
    found, expected = (ask(f, "sensitivity")["parameters"]["m"]["prior"] for f in (added, plainly))
    assert found == pytest.approx(expected, rel=0.15)

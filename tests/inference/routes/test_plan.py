"""The one loop over routes, and the steps that it records."""

import numpy as np
import pytest

from bayesd.inference import costs
from bayesd.inference.model.target import Declined
from bayesd.inference.plan import in_words
from bayesd.inference.routes import planner
from bayesd.inference.routes.laplace import Laplace
from bayesd.schemas.errors import FitError
from tests.support.asking import ask
from tests.support.fitting import fit_of, model_of, steps_of

RNG = np.random.default_rng(0)
G = np.arange(240) % 60
DATA = {"y": RNG.poisson(np.exp(RNG.normal(1, 0.5, 60))[G]), "g": G, "k": RNG.binomial(1, 0.3, 240)}
COUNTS = ["y ~ Poisson(exp(a + u[g]))", "a ~ Normal(0, 2)", "u[g] ~ Normal(0, t)"]
COUNTS += ["t ~ HalfNormal(1)"]


def test_every_route_has_a_place_in_the_order():
    models = [["k ~ Bernoulli(p[z])", "z ~ Bernoulli(0.5)", "p = [0.2, 0.4]"], COUNTS]
    asked = set()

    class Names(set):
        def __contains__(self, name):
            asked.add(name)
            return True

    for statements in models:
        list(planner.routes(model_of(statements, DATA), Names(planner.ROUTES)))
    assert asked == set(planner.ROUTES)


def test_a_route_that_gives_way_is_recorded_before_the_one_that_is_taken(monkeypatch):
    def decline(*_):
        raise Declined("it was told to")

    monkeypatch.setattr(costs, "CHEAP_GROUPS", 0)  # Or so small a model would skip the route.
    monkeypatch.setattr(Laplace, "sample", decline)
    fit = fit_of([*COUNTS, "k ~ Bernoulli(p)", "p ~ Beta(1, 1)"], DATA)
    assert steps_of(fit) == [
        ("laplace", "declined"),
        ("closed_form", "taken"),
        ("hamiltonian", "taken"),
    ]
    assert fit.verdict.plan == in_words(fit.verdict.steps)
    assert fit.verdict.plan.startswith("The route 'laplace' was tried, but it was told to.")


def test_diagnostics_gives_the_steps_with_their_figures():
    reply = ask(fit_of(COUNTS, DATA, route="laplace", draws=100), "diagnostics")
    [step] = reply["steps"]
    assert (step["route"], step["outcome"]) == ("laplace", "taken")
    rate = step["figures"]["acceptance_rate"]
    assert rate == pytest.approx(np.mean(reply["acceptance_rates"]["all"]))
    assert (step["figures"]["dimension"], step["figures"]["judged_draws"]) == (1, 4000)
    assert step["reason"] in reply["plan"] and f"{rate:.0%}" in reply["plan"]


def test_a_route_that_does_not_apply_is_not_taken():
    with pytest.raises(FitError):
        fit_of(COUNTS, DATA, route="enumeration")


@pytest.mark.parametrize("method", ["metropolis", "gibbs", "importance", "laplace", "map"])
def test_a_named_method_is_one_step(method):
    fit = fit_of(["y ~ Poisson(exp(a))", "a ~ Normal(0, 2)"], DATA, method=method)
    assert steps_of(fit) == [(method, "taken")]

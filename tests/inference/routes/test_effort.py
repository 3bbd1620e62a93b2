"""A route that spends more than it may gives way."""

import pytest

from bayesd.inference.effort import Meter, OverBudget, metered, spend
from bayesd.inference.parallel import in_threads
from bayesd.inference.routes.planner import ROUTES
from tests.support.exact import Schools
from tests.support.fitting import assert_posterior, fit_of, steps_of

SCHOOLS = Schools()


def test_work_is_charged_to_the_open_meter_alone():
    outer, inner = Meter(10), Meter(5)
    with metered(outer):
        spend(4)
        with metered(inner), pytest.raises(OverBudget):
            spend(6)
        in_threads(spend, [100])
        in_threads(spend, [100, 100])
        spend(6)
    spend(100)
    assert outer.left == 0


def test_a_route_that_is_over_budget_gives_way_to_the_general_sampler(monkeypatch):
    assert steps_of(fit_of(SCHOOLS.statements, SCHOOLS.data)) == [("collapsed", "taken")]
    monkeypatch.setattr(ROUTES["collapsed"], "patience", 1e-6)
    fit = fit_of(SCHOOLS.statements, SCHOOLS.data)
    assert steps_of(fit)[0] == ("collapsed", "declined")
    assert "taking too long" in fit.verdict.steps[0].reason
    assert steps_of(fit)[-1] == ("hamiltonian", "taken")
    assert fit.converged
    assert_posterior(fit, "tau", SCHOOLS.tau)


def test_a_route_with_none_to_give_way_to_goes_on(monkeypatch):
    monkeypatch.setattr(ROUTES["collapsed"], "patience", 1e-6)
    fit = fit_of(SCHOOLS.statements, SCHOOLS.data, method="exact")
    assert steps_of(fit) == [("collapsed", "taken")]

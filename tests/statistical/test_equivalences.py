"""A quick form of benchmarks/equivalence.py: every feature of a model, every transformation."""

from collections import Counter
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pytest

from bayesd.inference.analysis.plots.catalogue import KINDS as PLOTS
from bayesd.inference.analysis.questions import QUESTIONS
from bayesd.inference.analysis.view.response import ResponseView
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.samplers import nuts
from bayesd.schemas.families import RESPONSE_FAMILIES
from tests.statistical.equivalence.figures import COSTLY, EXTRACTORS, WITHOUT_FIGURES
from tests.statistical.equivalence.fitting import fit_case
from tests.statistical.equivalence.models import (
    KINDS,
    RESPONSES,
    VARIATIONS,
    WITHOUT_DRAWS,
    random_case,
)
from tests.statistical.equivalence.pictures import READERS, UNREAD
from tests.statistical.equivalence.transformations import TRANSFORMATIONS, Transformation
from tests.statistical.equivalence.trial import LIMIT, Trial

CASES = {seed: random_case(seed) for seed in range(15 * len(KINDS))}
# These read every row in every draw. Most models take one of them, in turn.
BY_TURNS = ["effects", "ppc", "netcdf"]
QUICK = [route for route in EXTRACTORS if route not in {*COSTLY, *BY_TURNS}]
trial_of = lru_cache(4)(Trial)


def suited(name):
    return [seed for seed, case in CASES.items() if TRANSFORMATIONS[name].suits(case)]


def varied_cases():
    """Few cases that hold every feature between them, each with a transformation.

    One has its turn the more often, the fewer cases it suits. Weights are the likeliest to be
    forgotten, so every table of frequencies is written out as well.
    """
    left, turns = set().union(*(case.features for case in CASES.values())), Counter()
    suits = {name: suited(name) for name, each in TRANSFORMATIONS.items() if not each.exact}
    while left:
        seed = max(CASES, key=lambda seed: len(CASES[seed].features & left))
        left -= CASES[seed].features
        names = [name for name in suits if seed in suits[name]]
        is_repeated = "rows repeated" in names and CASES[seed].family not in VARIATIONS
        always = [names.pop(names.index("rows repeated"))] if is_repeated else []
        name = min(names, key=lambda name: (turns[name] + 1) * len(suits[name]))
        turns[name] += 1
        yield from ((seed, each) for each in [*always, name])


def plain_case(name):
    """One that refits quickly and, if it can, has frequencies and an evidence."""

    def merits(seed):
        case = CASES[seed]
        is_quick = case.family in ("gaussian", "poisson", "binomial") and not case.is_censored
        groups = case.text.count("|") + case.text.count("tau ~")
        is_exact = case.family == "gaussian" or not groups
        return is_quick, -groups, is_exact, case.weights == "count", case.priors == "given"

    return max(suited(name), key=merits)


class NeedsNuts(Exception):
    """It would take too long here. The benchmark lets it run."""


@pytest.fixture(autouse=True)
def without_nuts(monkeypatch):
    def refuse(run, *_):
        raise NeedsNuts(run.plan.steps)

    monkeypatch.setattr(nuts, "sample", refuse)


def assert_equivalent(seed, name, routes):
    gaps = trial_of(seed).gaps(name, routes)
    assert not [gap for gap in gaps if gap.errors > LIMIT][:5], str(CASES[seed])
    return gaps


def test_every_route_family_and_plot_takes_part():
    assert EXTRACTORS.keys() - {"compare"} | WITHOUT_FIGURES.keys() == QUESTIONS.keys()
    assert READERS.keys() | UNREAD.keys() == PLOTS.keys()
    assert all([*WITHOUT_FIGURES.values(), *UNREAD.values()])
    of_one_column = {
        n: own for n, own in RESPONSE_FAMILIES.items() if own.response != "composition"
    }
    likelihoods = {name: (own.likelihood, own.constants) for name, own in of_one_column.items()}
    joined = [likelihoods[name] for name in (*RESPONSES, *WITHOUT_DRAWS)]
    assert [name for name, own in likelihoods.items() if own not in joined] == []


@pytest.mark.parametrize(("seed", "name"), list(varied_cases()))
def test_twins_agree_in_every_kind_of_model(seed, name):
    assert len(assert_equivalent(seed, name, [*QUICK, BY_TURNS[seed % len(BY_TURNS)]])) > 30


@pytest.mark.parametrize(("seed", "name"), sorted((plain_case(n), n) for n in TRANSFORMATIONS))
def test_twins_agree_by_every_route(seed, name):
    transformation = TRANSFORMATIONS[name]
    # Where only the priors or the file differ, refits and plots are left to the benchmark.
    has_same_rows = transformation.exact or transformation.slack
    gaps = assert_equivalent(seed, name, QUICK + BY_TURNS if has_same_rows else EXTRACTORS)
    if name == "another seed":
        assert {gap.name.split("/")[0] for gap in gaps} == EXTRACTORS.keys()
        # Errors that were too generous would hide faults.
        assert np.sqrt(np.mean([gap.errors**2 for gap in gaps if gap.first.error])) > 0.4


@pytest.mark.parametrize("family", ["beta", "beta_binomial"])
def test_shares_are_fitted_to_calendar_years_in_an_interaction(family):
    cases = {seed: CASES[seed] for seed in suited("origin moved")}
    seed = next(seed for seed, c in cases.items() if c.family == family and "x:z" in c.text)
    assert_equivalent(seed, "origin moved", ["summary", "predict"])


def test_a_forgotten_weight_is_caught(monkeypatch):
    def alike(response, rows=None):
        return np.ones(response.rows if rows is None else rows.length)

    monkeypatch.setattr(ResponseView, "averaging_weights", alike)
    trial = Trial(plain_case("rows repeated"))
    assert trial.gaps("rows repeated", ["effects"])[0].errors > LIMIT


@pytest.mark.parametrize("route", ["summary", "netcdf", "effects"])
def test_a_bias_of_three_tenths_of_an_sd_is_caught(monkeypatch, route):
    def biased(case, seed):
        fit = fit_case(replace(case, fitter=None), seed)
        posterior = Posterior(fit.posterior.quantities, fit.posterior.matrix.copy())
        slope = posterior.values["x" if case.is_formula else "b_x"]
        slope += 0.3 * slope.std()
        return replace(fit, posterior=posterior)

    planted = Transformation(lambda case, _: replace(case, fitter=biased))
    monkeypatch.setitem(TRANSFORMATIONS, "biased", planted)
    assert trial_of(plain_case("another seed")).gaps("biased", [route])[0].errors > LIMIT

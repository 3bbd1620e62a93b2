"""Posterior predictive checks: do data simulated from the fit look like the real ones?"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from inference.analysis.calibration import calibration
from inference.analysis.censoring import completed
from inference.analysis.documents import MOST_NUMBERS, as_json, require_sendable
from inference.analysis.expectation import fitted_values
from inference.analysis.outcomes import compact, mean_outcome, observed_outcome
from inference.analysis.responses import responses
from inference.arrays import Array
from inference.fit import Fit
from inference.model.model import Observation
from inference.statistics.discrepancies import statistics, tally
from inference.statistics.mixing import quantiles
from schemas.results import Caution, Document, Ppc, PpcQuery, RSquared, TestStatistic

# The replicates that are sent by default; and how many, if those would not fit in a reply.
_USUAL, _FEW = 100, 10
_RANGE = [0.025, 0.975]


def ppc(fit: Fit, query: PpcQuery) -> Document:
    chosen = responses(fit.model, query.response)
    cells = sum(observation.value.entries for observation in chosen)
    usual = _USUAL if _USUAL * cells <= MOST_NUMBERS else max(1, min(_FEW, MOST_NUMBERS // cells))
    count = min(query.draws or usual, fit.posterior.draws)
    require_sendable(count * cells, "Ask for fewer draws.")
    checks = {o.name: _check(fit, o, count, fit.rng(f"ppc {o.name}", query.seed)) for o in chosen}
    fields: dict[str, Any] = {
        field: {name: own[field] for name, own in checks.items()}
        for field in checks[chosen[0].name]
    }
    return as_json(
        Ppc.model_construct(
            converged=fit.converged,
            labels={o.name: list(o.categories.labels) for o in chosen if o.categories},
            warnings=[_censoring_caution(o.name) for o in chosen if o.censored],
            **fields,
        )
    )


def _check(
    fit: Fit, observation: Observation, count: int, rng: np.random.Generator
) -> dict[str, Any]:
    shape = fit.model.table[observation.name].cells.shape or (1,)
    observed = observed_outcome(observation, fit.model.table)
    found = calibration(fit, observation, count, rng)
    whole = completed(fit, observation, rng)
    with np.errstate(all="ignore"):
        lower, upper = np.quantile(found.r2, _RANGE)
        r2 = RSquared(mean=found.r2.mean(), sd=found.r2.std(), lower=lower, upper=upper)
    return {
        "observed": compact(observation, observed).reshape(shape),
        "draws": compact(observation, found.replicates).reshape(count, *shape),
        "statistics": _tests(whole, found.statistics),
        "coverage": {str(p): share for p, share in found.coverage.items()},
        "residuals": (whole - fitted_values(fit, mean_outcome(observation))).reshape(shape),
        "loo_pit": found.pit.reshape(shape),
        "r2": r2,
    }


def check_statistics(observed: Array, replicated: Array) -> dict[str, TestStatistic]:
    """`replicated` has the axes (cells, replicates)."""
    with np.errstate(all="ignore"):
        return _tests(observed, statistics([tally(replicated)]))


def _tests(observed: Array, replicated: Mapping[str, Array]) -> dict[str, TestStatistic]:
    with np.errstate(all="ignore"):
        own = statistics([tally(observed.reshape(-1, 1))])
        return {name: _test(float(own[name][0]), values) for name, values in replicated.items()}


def _test(observed: float, replicated: Array) -> TestStatistic:
    defined = np.sort(replicated[~np.isnan(replicated)])
    if np.isnan(observed) or not len(defined):
        return TestStatistic(observed=observed, mean=None, lower=None, upper=None, p_value=None)
    [[lower, upper]] = quantiles(defined[None], _RANGE)
    # The same counts in another order have the same statistics, but for rounding.
    tied = np.isclose(defined, observed, rtol=1e-12, atol=0)
    p_value = np.where(tied, 0.5, defined > observed).mean()
    return TestStatistic(
        observed=observed, mean=defined.mean(), lower=lower, upper=upper, p_value=p_value
    )


def _censoring_caution(name: str) -> Caution:
    return Caution(
        code="censored",
        message=f"The replicates of '{name}' are not censored, but some observed values are, so "
        "the two differ even under a correct model. For the statistics and residuals, each "
        "censored value was drawn from the fit, given its bound.",
        remedy="Before you compare 'draws' with 'observed', censor them as the study did.",
    )

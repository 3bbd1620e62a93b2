"""Posterior predictive checks: do data simulated from the fit look like the real ones?"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesd.inference.analysis.calibration import calibration, shares_of
from bayesd.inference.analysis.cases import MOST_WRITTEN_OUT, Cases
from bayesd.inference.analysis.censoring import completed
from bayesd.inference.analysis.documents import MOST_NUMBERS, as_json, require_sendable
from bayesd.inference.analysis.expectation import fitted_values
from bayesd.inference.analysis.outcomes import compact, mean_outcome, observed_outcome
from bayesd.inference.analysis.responses import responses, verdict_with
from bayesd.inference.arrays import Array
from bayesd.inference.fit import Fit
from bayesd.inference.statistics.discrepancies import statistics, tally
from bayesd.inference.statistics.mixing import quantiles
from bayesd.schemas.results import Caution, Document, Ppc, PpcQuery, RSquared, TestStatistic

# The replicates that are sent by default; and how many, if those would not fit in a reply.
_USUAL, _FEW = 100, 10
_RANGE = [0.025, 0.975]


def ppc(fit: Fit, query: PpcQuery) -> Document:
    chosen = responses(fit.model, query.response)
    cells = sum(observation.value.entries for observation in chosen)
    usual = _USUAL if _USUAL * cells <= MOST_NUMBERS else max(1, min(_FEW, MOST_NUMBERS // cells))
    count = min(query.draws or usual, fit.posterior.draws)
    require_sendable(count * cells, "Ask for fewer draws.")
    cases = {o.name: Cases.of(o, fit.model.table) for o in chosen}
    checks = {
        n: _check(fit, own, count, fit.rng(f"ppc {n}", query.seed)) for n, own in cases.items()
    }
    warnings = [_censoring_caution(o.name) for o in chosen if o.censored]
    warnings += [_sample_caution(name, own) for name, own in cases.items() if own.are_too_many]
    fields: dict[str, Any] = {
        field: {name: own[field] for name, own in checks.items()}
        for field in checks[chosen[0].name]
    }
    return as_json(
        Ppc.model_construct(
            weights={o.name: cases[o.name].weights.tolist() for o in chosen if o.weights},
            labels={o.name: list(o.categories.labels) for o in chosen if o.categories},
            **verdict_with(fit, warnings) | fields,
        )
    )


def _check(fit: Fit, cases: Cases, count: int, rng: np.random.Generator) -> dict[str, Any]:
    """The lists have one case of each row, and the statistics are of all cases."""
    observation, table = cases.observation, fit.model.table
    shape = table[observation.name].cells.shape or (1,)
    observed = observed_outcome(observation, table)
    found = by_row = calibration(fit, observation, count, rng)
    whole = rows = completed(fit, observation, rng)
    if (at := cases.written_out(rng)) is not None:
        found, whole = (
            calibration(fit, observation, 0, rng, at),
            completed(fit, observation, rng, at),
        )
    with np.errstate(all="ignore"):
        lower, upper = np.quantile(found.r2, _RANGE)
        r2 = RSquared(mean=found.r2.mean(), sd=found.r2.std(), lower=lower, upper=upper)
    return {
        "observed": compact(observation, observed).reshape(shape),
        "draws": compact(observation, by_row.replicates).reshape(count, *shape),
        "statistics": _tests(whole, found.statistics, shares_of(observation, table, at).ravel()),
        "coverage": {str(p): share for p, share in found.coverage.items()},
        "residuals": (rows - fitted_values(fit, mean_outcome(observation))).reshape(shape),
        "loo_pit": by_row.pit.reshape(shape),
        "r2": r2,
    }


def check_statistics(observed: Array, replicated: Array) -> dict[str, TestStatistic]:
    """`replicated` has the axes (cells, replicates)."""
    with np.errstate(all="ignore"):
        return _tests(observed, statistics([tally(replicated)]))


def _tests(
    observed: Array, replicated: Mapping[str, Array], shares: Array | None = None
) -> dict[str, TestStatistic]:
    with np.errstate(all="ignore"):
        own = statistics([tally(observed.reshape(-1, 1), shares)])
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


def _sample_caution(name: str, cases: Cases) -> Caution:
    return Caution(
        code="sampled",
        message=f"The weights of '{name}' stand for {cases.total:,} cases. The statistics, "
        f"coverage and R² are of a random {max(MOST_WRITTEN_OUT, len(cases.counts)):,} of them.",
        remedy="A misfit too slight for so many cases to show is in the residuals.",
    )

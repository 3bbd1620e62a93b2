"""Posterior predictive checks: do data simulated from the fit look like the real ones?"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesd.inference.analysis.autocorrelation import autocorrelation
from bayesd.inference.analysis.calibration import calibration
from bayesd.inference.analysis.documents import MOST_NUMBERS, Bulky, as_json, require_sendable
from bayesd.inference.analysis.view.cases import MOST_WRITTEN_OUT, Cases
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.analysis.view.response import ResponseView
from bayesd.inference.arrays import Array
from bayesd.inference.statistics.discrepancies import statistics, tally
from bayesd.inference.statistics.mixing import quantiles
from bayesd.schemas.results import Caution, Ppc, PpcQuery, RSquared, TestStatistic

# The replicates that are sent by default; and how many, if those would not fit in a reply.
USUAL_REPLICATES, _FEW_REPLICATES = 100, 10
_RANGE = [0.025, 0.975]


def ppc(view: FitView, query: PpcQuery) -> Bulky:
    """Returns replicates of each response, with test statistics, coverage, residuals and R²."""
    chosen = view.predictable(query.response)
    cells = sum(response.value.entries for response in chosen)
    few = max(1, min(_FEW_REPLICATES, MOST_NUMBERS // cells))
    usual = USUAL_REPLICATES if USUAL_REPLICATES * cells <= MOST_NUMBERS else few
    count = min(query.draws or usual, view.posterior.draws)
    require_sendable(count * cells, "Ask for fewer draws.")
    checks = {o.name: _check(view, o, count, view.rng(f"ppc {o.name}", query.seed)) for o in chosen}
    warnings = [_censoring_caution(o.name) for o in chosen if o.is_censored]
    warnings += [_sample_caution(o.name, o.cases) for o in chosen if o.cases.are_too_many]
    serial = {o.name: autocorrelation(view, o, checks[o.name]["loo_pit"]) for o in chosen}
    warnings += [warning for _, own in serial.values() for warning in own]
    fields: dict[str, Any] = {
        field: {name: own[field] for name, own in checks.items()}
        for field in checks[chosen[0].name]
    }
    return as_json(
        Ppc.model_construct(
            weights={o.name: o.cases.weights.tolist() for o in chosen if o.is_weighted},
            autocorrelation={name: own for name, (own, _) in serial.items() if own},
            labels={o.name: list(o.categories.labels) for o in chosen if o.categories},
            **view.verdict_with(warnings) | fields,
        )
    )


def _check(
    view: FitView, response: ResponseView, count: int, rng: np.random.Generator
) -> dict[str, Any]:
    """The lists have one case of each row, and the statistics are of all cases."""
    shape = view.model.table[response.name].cells.shape or (1,)
    observed = response.blanked(response.observed())
    found = by_row = calibration(view, response, count, rng)
    whole = rows = response.imputed(view.posterior, rng)
    if (at := response.cases.written_out(rng)) is not None:
        found, whole = (
            calibration(view, response, 0, rng, at),
            response.imputed(view.posterior, rng, at),
        )
    with np.errstate(all="ignore"):
        lower, upper = np.quantile(found.r2, _RANGE)
        r2 = RSquared(mean=found.r2.mean(), sd=found.r2.std(), lower=lower, upper=upper)
    residuals = response.residuals(rows, view.fitted_values(response))
    return {
        "observed": response.compact(observed).reshape(shape),
        "draws": response.compact(by_row.replicates).reshape(count, *shape),
        "statistics": _tests(whole, found.statistics, response.shares(at).ravel()),
        "coverage": {str(p): share for p, share in found.coverage.items()},
        "residuals": response.blanked(residuals).reshape(shape),
        "loo_pit": response.blanked(by_row.pit).reshape(shape),
        "r2": r2,
    }


def check_statistics(observed: Array, replicated: Array) -> dict[str, TestStatistic]:
    """Returns each test statistic of the observed cells beside those of (cells, replicates)."""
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

"""Expected predictive accuracy on new rows (Vehtari, Gelman and Gabry 2017)."""

from functools import partial
from typing import Any

import numpy as np

from inference.analysis.responses import by_row, request_rows, require_draws, responses
from inference.analysis.sweep import by_element
from inference.arrays import Array
from inference.fit import Fit
from inference.model import kernels
from inference.model.operations import logsumexp
from inference.statistics import pareto
from inference.statistics.mixing import ess_of_mean
from schemas.errors import listing
from schemas.results import Caution, CriterionQuery, Loo, ParetoK, Waic

# Above this variance of a row's log likelihood, WAIC's expansion is unreliable.
_WAIC_VARIANCE = 0.4
# Logs no larger than this keep their digits in plain sums of their powers and their squares.
_PLAIN_LOG = 50


def log_mean_likelihood(log_likelihood: Array) -> Array:
    """For each row, over its draws. Most rows need no pass to take out their largest term."""
    draws = log_likelihood.shape[1]
    totals = kernels.exp(log_likelihood) @ np.ones(draws)
    logs = np.log(totals)
    if (extreme := ~(np.abs(logs) < _PLAIN_LOG)).any():
        logs[extreme] = logsumexp(log_likelihood[extreme])
    return np.asarray(logs - np.log(draws))


def _waic_terms(log_likelihood: Array) -> Array:
    """For each row: the log of its mean likelihood, and the variance of its log likelihood."""
    draws = log_likelihood.shape[1]
    likelihoods, totals, squares = kernels.exp_and_power_sums(log_likelihood)
    within = np.log(likelihoods / draws)
    if not np.abs(within).max() < _PLAIN_LOG:
        within = log_mean_likelihood(log_likelihood)
        _, totals, squares = kernels.exp_and_power_sums(log_likelihood - within[:, None])
    squares = np.maximum(squares - totals**2 / draws, 0)
    return np.array([within, squares / (draws - 1)]).T


def _loo_terms(log_likelihood: Array, efficiency: float) -> Array:
    """For each row: the log of its mean likelihood, the same with the row left out, and k."""
    draws = log_likelihood.shape[1]
    tail = pareto.tail_length(draws, efficiency)
    least, peak = log_likelihood.min(axis=1), log_likelihood.max(axis=1)
    weights = kernels.exp(least[:, None] - log_likelihood)
    within = least + np.log((1 / weights) @ np.ones(draws) / draws)
    if (wide := ~np.isfinite(within)).any():
        within[wide] = log_mean_likelihood(log_likelihood[wide])
    weights.partition(draws - tail - 1, axis=1)
    largest = np.sort(weights[:, -tail - 1 :], axis=1)
    smoothed, k = pareto.smooth_tails(largest)
    # A raw weight is the inverse of its likelihood, so outside the tail each product is the same.
    products = (
        draws
        - tail
        + np.where(smoothed == largest[:, 1:], 1, smoothed / largest[:, 1:]).sum(axis=1)
    )
    total = weights[:, :-tail] @ np.ones(draws - tail) + smoothed.sum(axis=1)
    left_out = least + np.log(products / total)
    # Weights that span hundreds of powers of ten leave no tail to fit, and are the worst kind.
    k = np.where(np.isnan(k) & (largest[:, 0] < 1e-100) & (peak > least), np.inf, k)
    return np.stack([within, left_out, k], axis=1)


def _variances(draws: Array) -> Array:
    return np.asarray(draws.var(axis=1, ddof=1))


def relative_efficiency(fit: Fit) -> float:
    posterior = fit.posterior
    if posterior.chains == 1 or posterior.matrix.shape[2] < 4:
        return 1
    with np.errstate(all="ignore"):
        variances = by_element(posterior, range(len(posterior.matrix)), _variances)
        ess = variances / posterior.mixing.mcse_mean**2
    constant = ~np.isfinite(ess)
    ess[constant] = ess_of_mean(posterior.matrix[constant])
    return float(np.nanmean(ess) / posterior.draws) if np.isfinite(ess).any() else 1


def standard_error(terms: Array) -> float:
    """Of their sum. One row has none."""
    with np.errstate(all="ignore"):
        return float(np.sqrt(len(terms) * terms.var(ddof=1))) if len(terms) > 1 else np.nan


def totals(fit: Fit, within: Array, elpd: Array) -> dict[str, Any]:
    with np.errstate(all="ignore"):
        return {
            "converged": fit.converged,
            "elpd": elpd.sum(),
            "se": standard_error(elpd),
            "p": (within - elpd).sum(),
            "deviance": -2 * elpd.sum(),
            "rows": len(elpd),
        }


def waic(fit: Fit, query: CriterionQuery) -> Waic:
    require_draws(fit)
    within, variance = by_row(fit, responses(fit.model, query.response), _waic_terms).T
    warnings = []
    if rows := request_rows(fit, np.flatnonzero(~(variance <= _WAIC_VARIANCE))):
        warnings.append(
            Caution(
                code="waic_variance",
                message=f"WAIC is unreliable: the log likelihood of {len(rows)} row(s) has a "
                f"variance above {_WAIC_VARIANCE} ({listing(rows)}).",
                remedy="Use /loo, which is more robust and checks itself.",
            )
        )
    pointwise = {"elpd": (within - variance).tolist(), "p": variance.tolist()}
    return Waic(
        **totals(fit, within, within - variance),
        warnings=warnings,
        pointwise=pointwise if query.pointwise else None,
    )


def loo(fit: Fit, query: CriterionQuery) -> Loo:
    require_draws(fit)
    terms = partial(_loo_terms, efficiency=relative_efficiency(fit))
    within, elpd, k = by_row(fit, responses(fit.model, query.response), terms).T
    threshold = pareto.reliable_k(fit.posterior.draws)
    warnings = []
    if rows := request_rows(fit, np.flatnonzero(k > threshold)):
        warnings.append(
            Caution(
                code="pareto_k",
                message=f"LOO is unreliable for {len(rows)} row(s), whose Pareto k is above "
                f"{threshold:.2f} ({listing(rows)}). Each of them moves the posterior a lot.",
                remedy="Check those rows for errors, allow for outliers (StudentT, "
                "NegativeBinomial), or cross-validate by refitting.",
            )
        )
    very_bad = int((k > 1).sum())
    return Loo(
        **totals(fit, within, elpd),
        warnings=warnings,
        pointwise={"elpd": elpd.tolist(), "pareto_k": k.tolist()} if query.pointwise else None,
        pareto_k=ParetoK(
            threshold=threshold,
            good=len(k) - len(rows),
            bad=len(rows) - very_bad,
            very_bad=very_bad,
            max=np.fmax.reduce(k),
            rows=rows,
        ),
    )

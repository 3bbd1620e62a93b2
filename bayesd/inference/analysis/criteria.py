"""Expected predictive accuracy on new rows (Vehtari, Gelman and Gabry 2017)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from bayesd.inference.analysis import rescoring
from bayesd.inference.analysis.autocorrelation import not_a_forecast
from bayesd.inference.analysis.blockwise import by_element
from bayesd.inference.analysis.context import QuestionContext
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.analysis.view.likelihood import Likelihood
from bayesd.inference.arrays import Array
from bayesd.inference.graph.compaction import merge_rows
from bayesd.inference.graph.operations import logsumexp
from bayesd.inference.numerics import kernels
from bayesd.inference.statistics import psis
from bayesd.inference.statistics.mixing import ess_of_mean
from bayesd.inference.statistics.sums import standard_error
from bayesd.schemas.errors import listing
from bayesd.schemas.results import Caution, CriterionQuery, Loo, LooQuery, ParetoK, Waic

# Above this variance of a row's log likelihood, WAIC's expansion is unreliable.
_WAIC_VARIANCE = 0.4
# Where this share of the rows fails, others pass only by the noise of their k. So those too are
# refitted that have over this many effective parameters.
_MANY_FAILURES, _SWAYING = 0.2, 0.4
# Logs no larger than this keep their digits in plain sums of their powers and their squares.
_PLAIN_LOG = 50


def log_mean_likelihood(log_likelihood: Array) -> Array:
    """Returns the log of each row's mean likelihood, from logs with the axes (rows, draws).

    Most rows need no pass to take out their largest term.
    """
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
    tail = psis.tail_length(draws, efficiency)
    least, peak = log_likelihood.min(axis=1), log_likelihood.max(axis=1)
    weights = kernels.exp(least[:, None] - log_likelihood)
    within = least + np.log((1 / weights) @ np.ones(draws) / draws)
    if (wide := ~np.isfinite(within)).any():
        within[wide] = log_mean_likelihood(log_likelihood[wide])
    weights.partition(draws - tail - 1, axis=1)
    largest = np.sort(weights[:, -tail - 1 :], axis=1)
    smoothed, k = psis.smooth_tails(largest)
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


def relative_efficiency(view: FitView) -> float:
    """Returns the mean effective sample size over the number of draws; 1 for one chain."""
    posterior = view.posterior
    if posterior.chains == 1 or posterior.matrix.shape[2] < 4:
        return 1
    with np.errstate(all="ignore"):
        variances = by_element(posterior, range(len(posterior.matrix)), _variances)
        ess = variances / posterior.mixing.mcse_mean**2
    constant = ~np.isfinite(ess)
    ess[constant] = ess_of_mean(posterior.matrix[constant])
    return float(np.nanmean(ess) / posterior.draws) if np.isfinite(ess).any() else 1


@dataclass(frozen=True)
class Scores:
    """The pointwise log scores of a fit, each of one case in its row."""

    within: Array
    """The log of its mean likelihood under the whole fit."""
    elpd: Array
    counts: Array
    groups: Array | None = None
    """Each row's group, where whole groups were left out."""

    def by_row(self, scores: Array) -> Array:
        """Returns scores of one case as totals over each row's cases; 0 where a row has none."""
        return np.where(self.counts > 0, scores, 0) * self.counts

    def fields(
        self, view: FitView, pointwise: bool, warnings: Sequence[Caution], **more: Array
    ) -> dict[str, Any]:
        """Returns the fields that the replies of all criteria share. `more` are lists by row."""
        with np.errstate(all="ignore"):
            elpd, p = self.by_row(self.elpd), self.by_row(self.within - self.elpd).sum()
        lists = {"elpd": elpd, **more}
        lists |= {} if (self.counts == 1).all() else {"cases": self.counts}
        lists |= {} if self.groups is None else {"group": self.groups}
        return {
            **view.verdict_with([*warnings, *not_a_forecast(view)]),
            "elpd": elpd.sum(),
            "se": standard_error(elpd, self.counts, self.groups),
            "p": p,
            "deviance": -2 * elpd.sum(),
            "rows": len(elpd),
            "cases": round(self.counts.sum()),
            "pointwise": {key: own.tolist() for key, own in lists.items()} if pointwise else None,
        }


def waic(view: FitView, query: CriterionQuery) -> Waic:
    """Returns the widely applicable information criterion, with a warning if it is unreliable."""
    view.require_draws()
    parts = view.likelihoods(query.response)
    within, variance = view.pointwise(parts, _waic_terms).T
    scores = Scores(within, within - variance, np.concatenate([part.counts for part in parts]))
    warnings = []
    if rows := view.request_rows(np.flatnonzero(~(variance <= _WAIC_VARIANCE) * scores.counts)):
        warnings.append(
            Caution(
                code="waic_variance",
                message=f"WAIC is unreliable: the log likelihood of {len(rows)} row(s) has a "
                f"variance above {_WAIC_VARIANCE} ({listing(rows)}).",
                remedy="Use /loo, which is more robust and checks itself.",
            )
        )
    return Waic(**scores.fields(view, query.pointwise, warnings, p=scores.by_row(variance)))


def loo(view: FitView, query: LooQuery, context: QuestionContext | None = None) -> Loo:
    """Returns leave-one-out cross-validation by Pareto-smoothed importance sampling (PSIS-LOO).

    With `refit`, the rows where that fails are scored by integration or by refitting.
    """
    view.require_draws()
    parts = view.likelihoods(query.response)
    terms = partial(_loo_terms, efficiency=relative_efficiency(view))
    within, elpd, k = view.pointwise(parts, terms).T
    scores = Scores(within, elpd, np.concatenate([part.counts for part in parts]))
    k[scores.counts == 0] = np.nan
    threshold = psis.reliable_k(view.posterior.draws)
    rescored = np.zeros(len(k), dtype=bool)
    if query.refit:
        starts = accumulate((part.rows for part in parts), initial=0)
        for part, start in zip(parts, starts, strict=False):
            own = slice(start, start + part.rows)
            rescored[own] = _rescore(
                view,
                part,
                within[own],
                elpd[own],
                k[own],
                query.max_refits,
                context or QuestionContext(),
            )
    rows, very_bad = view.request_rows(np.flatnonzero(k > threshold)), int((k > 1).sum())
    warnings = [_unreliable(view, rows, threshold, query)] if rows else []
    return Loo(
        **scores.fields(view, query.pointwise, warnings, pareto_k=k),
        pareto_k=ParetoK(
            threshold=threshold,
            good=len(k) - len(rows),
            bad=len(rows) - very_bad,
            very_bad=very_bad,
            max=np.fmax.reduce(k),
            rows=rows,
        ),
        rescored=view.request_rows(np.flatnonzero(rescored)),
    )


def _rescore(
    view: FitView,
    part: Likelihood,
    within: Array,
    elpd: Array,
    k: Array,
    most_refits: int,
    context: QuestionContext,
) -> Array:
    """Changes `elpd` and `k` in place, and says in which rows. A refitted row has no k."""
    threshold, done = psis.reliable_k(view.posterior.draws), np.zeros(len(k), dtype=bool)
    with np.errstate(all="ignore"):
        for rows, block in rescoring.integrated(view, part):
            context.monitor.report("integrating", 0)
            _, scores, shapes = _loo_terms(block, relative_efficiency(view)).T
            shapes[np.ptp(block, axis=1) < 1] = np.nan  # Weights that are all alike have no tail.
            failed = (shapes > psis.reliable_k(block.shape[1])) | ~np.isfinite(scores)
            elpd[rows], k[rows] = scores, np.where(failed, np.fmax(shapes, 1), shapes)
            done[rows] = ~failed
    doubtful = k > threshold
    if doubtful.mean() > _MANY_FAILURES:
        doubtful |= ~done & (part.counts > 0) & (within - elpd > _SWAYING)
    if not len(rows := np.flatnonzero(doubtful)):
        return done
    merged = merge_rows([part.term], view.model.table)
    kinds, places = np.unique(merged.kinds[rows] if merged else rows, return_inverse=True)
    for monitor in context.refits(view, len(kinds) if len(kinds) <= most_refits else 0, "refit"):
        alike = rows[places == monitor.number]
        if np.isfinite(score := rescoring.refitted(view, part, int(alike[0]), monitor)):
            elpd[alike], k[alike], done[alike] = score, np.nan, True
    return done


def _unreliable(view: FitView, rows: Sequence[int], threshold: float, query: LooQuery) -> Caution:
    remedy = "Ask for /loo with refit=true, which scores them by refitting."
    if query.refit:
        remedy = (
            f"Refitting did not settle them, or they are more than max_refits ({query.max_refits})"
            f": use /{'backtest' if view.has_history else 'kfold'}."
        )
    return Caution(
        code="pareto_k",
        message=f"LOO is unreliable for {len(rows)} row(s), whose Pareto k is above "
        f"{threshold:.2f} ({listing(rows)}). Each of them moves the posterior a lot.",
        remedy=f"{remedy} Check those rows for errors too, and allow for outliers (StudentT, "
        "NegativeBinomial).",
    )

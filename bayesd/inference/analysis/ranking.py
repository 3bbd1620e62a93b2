"""Ranks comparable fits, by how well they predict or by their evidence."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from bayesd.inference.analysis.evidence import SCALE, strength
from bayesd.inference.arrays import Array
from bayesd.inference.statistics.sums import sampled_units, standard_error
from bayesd.schemas.criticism import Backtest, Comparison, Ranked
from bayesd.schemas.errors import InputError, listing
from bayesd.schemas.evidence import Evidence
from bayesd.schemas.results import Caution, Loo, Result, Waic

TOO_CLOSE = "too close to call"
UNRELIABLE = "not reliable"
# Below 4, a difference is small whatever its standard error says (Sivula et al. 2020).
LEAST_DIFFERENCE = 4
LEAST_BAYES_FACTOR = 3
LEAST_STANDARD_ERRORS = 2.0


def stacking_weights(elpd: Array, counts: Array | None = None) -> Array:
    """Returns the stacking weights of models, from scores with the axes (models, rows).

    They give the mixture that predicts best (Yao et al. 2018). Each score is that of one case,
    which occurs `counts` times.
    """
    density = np.exp(elpd - elpd.max(axis=0))

    # At the least of this, the weights add to 1 without a constraint.
    def loss(weights: Array) -> tuple[float, Array]:
        mixed = weights @ density + 1e-300
        gradient = 1 - np.average(density / mixed, axis=1, weights=counts)
        return weights.sum() - np.average(np.log(mixed), weights=counts), gradient

    start = np.full(len(elpd), 1 / len(elpd))
    options = {"ftol": 1e-15, "gtol": 1e-10}
    best = optimize.minimize(
        loss, start, jac=True, bounds=[(1e-12, None)] * len(elpd), options=options
    )
    weights = np.where(best.x > 1e-12, best.x, 0)
    return np.asarray(weights / weights.sum())


@dataclass(frozen=True)
class Entrant[Score: Result]:
    """A job in a comparison, with its score."""

    job: str
    name: str | None
    score: Score


def _best_first[Score: Waic | Backtest | Evidence](
    entrants: Sequence[Entrant[Score]], field: str
) -> list[Entrant[Score]]:
    for entrant in entrants:
        if getattr(entrant.score, field) is None:
            raise InputError(
                f"The {field} of job {entrant.job} is not finite: it gives some of the data no "
                "probability at all.",
                ("jobs",),
            )
    return sorted(entrants, key=lambda entrant: -getattr(entrant.score, field))


def _ranked[Score: Waic | Backtest | Evidence](
    entrant: Entrant[Score], **figures: float | None
) -> Ranked:
    score = entrant.score
    own = {"converged": score.converged, "se": score.se, "warnings": score.warnings}
    return Ranked.model_validate({"job": entrant.job, "name": entrant.name, **own, **figures})


def by_prediction[Score: Waic | Backtest](
    entrants: Sequence[Entrant[Score]], criterion: str
) -> Comparison:
    """Ranks fits by their elpd, with stacking weights. Each score must have its pointwise values.

    Raises `InputError` if one is not finite.
    """
    entrants = _best_first(entrants, "elpd")
    lists = [entrant.score.pointwise or {} for entrant in entrants]
    elpd = np.array([own["elpd"] for own in lists])
    counts = np.array(lists[0].get("cases", np.ones(elpd.shape[1])))
    groups = np.array(lists[0]["group"], dtype=int) if "group" in lists[0] else None
    weights = stacking_weights(elpd / np.maximum(counts, 1), counts)
    models = [
        _ranked(
            entrant,
            elpd=entrant.score.elpd,
            p=getattr(entrant.score, "p", None),
            elpd_diff=differences.sum(),
            dse=_error_of_sum(differences, counts, groups),
            weight=weight,
        )
        for entrant, differences, weight in zip(entrants, elpd - elpd[0], weights, strict=True)
    ]
    errors = LEAST_STANDARD_ERRORS
    if groups is not None:  # A standard error from a few groups is itself unsure.
        errors = max(errors, special.stdtrit(sampled_units(counts, groups) - 1, 0.975))
    reply = _judged(models, criterion, LEAST_DIFFERENCE, errors, "predicts best")
    if doubtful := [e.job for e in entrants if isinstance(e.score, Loo) and e.score.pareto_k.rows]:
        has_time = any(warning.code == "not_a_forecast" for warning in reply.warnings)
        advice = f"Compare by '{'backtest' if has_time else 'kfold'}'."
        withhold(reply, f"LOO failed its check in rows of {listing(doubtful)}. {advice}")
    return reply


def withhold(reply: Comparison, reason: str) -> None:
    """Takes back a verdict that rests on a score which has failed its own check."""
    if reply.converged:
        reply.verdict, reply.best, reply.reason = UNRELIABLE, None, reason
        for model in reply.models:
            model.out = False


def _error_of_sum(differences: Array, counts: Array, groups: Array | None) -> float | None:
    """One unit has none, but a model does not differ from itself."""
    if not differences.any():
        return 0
    error, units = standard_error(differences, counts, groups), sampled_units(counts, groups)
    if np.isnan(error):
        return None
    # Over rows, the variance is that of ArviZ, which divides by their number.
    return error if groups is not None else error * math.sqrt(1 - 1 / units)


def by_evidence(entrants: Sequence[Entrant[Evidence]]) -> Comparison:
    """Ranks fits by their marginal likelihood. Raises `InputError` if one is not finite.

    The weights are the models' posterior probabilities, if they were equally likely before.
    """
    entrants = _best_first(entrants, "log_evidence")
    logs, errors = np.array([(e.score.log_evidence, e.score.se) for e in entrants], dtype=float).T
    errors = np.append(0, np.hypot(errors[0], errors[1:]))
    models = [
        _ranked(entrant, elpd=log, p=None, elpd_diff=log - logs[0], dse=error, weight=weight)
        for entrant, log, error, weight in zip(
            entrants, logs, errors, special.softmax(logs), strict=True
        )
    ]
    reply = _judged(
        models,
        "evidence",
        np.log(LEAST_BAYES_FACTOR),
        LEAST_STANDARD_ERRORS,
        "has the most evidence",
    )
    for model, log in zip(models[1:], logs[1:], strict=True):
        model.reading = f"{strength(logs[0] - log)} evidence for {models[0].job} over this model"
    reply.scale = SCALE
    return reply


def _judged(
    models: list[Ranked], criterion: str, least: float, errors: float, praise: str
) -> Comparison:
    best, *others = models
    close = [
        model
        for model in others
        if model.dse is None or not -(model.elpd_diff or 0) >= max(errors * model.dse, least)
    ]
    rival = (close or others)[0]
    verdict = TOO_CLOSE if close else f"{best.job} {praise}"
    error = "no standard error" if rival.dse is None else f"a standard error of {rival.dse:.1f}"
    reason = (
        f"{best.job} leads {rival.job} by {abs(rival.elpd_diff or 0):.1f}, with {error}. A clear "
        f"lead is at least {least:.2g}, and at least {errors:.2g} standard errors."
    )
    if failed := [model.job for model in models if not model.converged]:
        verdict, reason = "not converged", f"The score of {listing(failed)} cannot be trusted."
    for model in others:
        model.out = not failed and model not in close
    return Comparison(
        converged=not failed,
        criterion=criterion,
        models=models,
        verdict=verdict,
        best=None if close or failed else best.job,
        reason=reason,
        warnings=_doubts(models),
    )


def _doubts(models: Sequence[Ranked]) -> list[Caution]:
    return [
        warning.model_copy(update={"message": f"Job {model.job}: {warning.message}"})
        for model in models
        for warning in model.warnings
    ]

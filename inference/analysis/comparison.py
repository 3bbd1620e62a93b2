"""Ranks fits of the same observations by how well they predict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from inference.analysis.responses import responses
from inference.arrays import Array
from inference.fit import Fit
from inference.model.distributions.domains import ZERO_OR_POSITIVE
from inference.model.evaluator import from_data
from inference.model.graph import Node
from inference.model.laws import Censored
from inference.model.model import Observation
from schemas.criticism import Comparison, Ranked
from schemas.errors import InputError, listing
from schemas.results import Caution, Waic

TOO_CLOSE = "too close to call"
# Below 4, a difference is small whatever its standard error says (Sivula et al. 2020).
LEAST_DIFFERENCE = 4
LEAST_STANDARD_ERRORS = 2
_LOC = ("jobs",)


@dataclass(frozen=True)
class _Scored:
    """A response as its likelihood sees it. Each array has an entry for each cell."""

    values: Array
    weights: Array
    censoring: Array
    is_mass: Array
    """Where the likelihood is a probability, and no density of the column's own values."""
    labels: tuple[str, ...] | None

    @classmethod
    def of(cls, fit: Fit, observation: Observation) -> "_Scored":
        law, values = observation.law, from_data(observation.value, fit.model.table)

        def cells(node: Node) -> Array:
            return np.broadcast_to(from_data(node, fit.model.table).T, values.T.shape).T

        zero = np.zeros(values.shape)
        censoring = cells(law.right) - cells(law.left) if isinstance(law, Censored) else zero
        rooted = observation.scale is not None and observation.scale.operation == "sqrt"
        atoms = (values == 0) & (rooted or law.support is ZERO_OR_POSITIVE)
        return cls(
            values,
            cells(observation.weights) if observation.weights else zero + 1,
            censoring,
            (atoms * (1 + rooted) | law.support.discrete) * (censoring == 0),
            observation.categories.labels if observation.categories else None,
        )

    def has_values_of(self, other: "_Scored") -> bool:
        if self.labels and other.labels:
            ours, theirs = (np.array(side.labels)[side.values] for side in (self, other))
            return np.array_equal(ours, theirs)
        return np.array_equal(self.values, other.values)


def require_comparable(fits: Iterator[tuple[str, Fit]], response: str | None) -> list[Caution]:
    """Raises unless all of them, each given with its job's id, score the same events."""
    first, model = next(fits)
    warnings = []
    for second, other in fits:
        pair = f"Jobs {first} and {second}"
        ours, theirs = (
            sorted(responses(fit.model, response), key=lambda o: o.name) for fit in (model, other)
        )
        names = [[o.name for o in side] for side in (ours, theirs)]
        if max(map(len, names)) > 1 and names[0] != names[1]:
            raise InputError(
                f"{pair} observe different variables ({listing(names[0])}; {listing(names[1])}). "
                "Name one that both observe in 'response'.",
                _LOC,
            )
        for one, another in zip(ours, theirs, strict=True):
            _require_same(_Scored.of(model, one), _Scored.of(other, another), pair, one.name)
        dropped = [fit.task.recipe.dropped_rows for fit in (model, other)]
        if all(dropped) and dropped[0] != dropped[1]:
            raise InputError(f"{pair} dropped different rows. {_SAME_ROWS}", _LOC)
        warnings += _differing_columns(model, other, pair)
    return warnings


_SAME_ROWS = "Fit every model to the same rows, in the same order."


def _require_same(ours: _Scored, theirs: _Scored, pair: str, name: str) -> None:
    if len(ours.values) != len(theirs.values):
        fault = f"were fitted to {len(ours.values):,} and {len(theirs.values):,} rows. {_SAME_ROWS}"
    elif not ours.has_values_of(theirs):
        fault = (
            f"were fitted to different values of '{name}'. {_SAME_ROWS} To compare scales, "
            "transform the response in the model, as in log(y) ~ ..., and not in the data."
        )
    elif not np.array_equal(ours.weights, theirs.weights):
        fault = f"weight the rows of '{name}' differently, so their scores are on different scales."
    elif not np.array_equal(ours.censoring, theirs.censoring):
        fault = f"take different rows of '{name}' as censored, so they predict different events."
    elif not np.array_equal(ours.is_mass, theirs.is_mass):
        fault = (
            f"cannot be compared: one gives values of '{name}' a probability (discrete) where the "
            "other gives a density (continuous). Use the predictive checks (/ppc) to choose."
        )
    else:
        return
    raise InputError(f"{pair} {fault}", _LOC)


def _differing_columns(fit: Fit, other: Fit, pair: str) -> list[Caution]:
    """Equal outcomes, such as 0s and then 1s, need not be of the same cases."""
    ours, theirs = fit.model.table, other.model.table
    differing = [
        name
        for name in fit.model.columns
        if name in other.model.columns
        and name not in fit.model.observations
        and ours[name].rows
        and ours[name].cells.shape == theirs[name].cells.shape
        and not np.array_equal(ours[name].cells, theirs[name].cells)
    ]
    if not differing:
        return []
    return [
        Caution(
            code="different_predictors",
            message=f"{pair} have the same responses, but differ in {listing(differing)}.",
            remedy="Make sure that these are the same cases, and only coded differently.",
        )
    ]


def stacking_weights(elpd: Array) -> Array:
    """The mixture of models, which are the rows, that predicts best (Yao et al. 2018)."""
    density = np.exp(elpd - elpd.max(axis=0))

    # At the least of this, the weights add to 1 without a constraint.
    def loss(weights: Array) -> tuple[float, Array]:
        mixed = weights @ density + 1e-300
        return weights.sum() - np.log(mixed).mean(), 1 - (density / mixed).mean(axis=1)

    start = np.full(len(elpd), 1 / len(elpd))
    options = {"ftol": 1e-15, "gtol": 1e-10}
    best = optimize.minimize(
        loss, start, jac=True, bounds=[(1e-12, None)] * len(elpd), options=options
    )
    weights = np.where(best.x > 1e-12, best.x, 0)
    return np.asarray(weights / weights.sum())


@dataclass(frozen=True)
class Entrant:
    job: str
    name: str | None
    score: Waic
    """With its pointwise values."""


def rank(entrants: Sequence[Entrant], criterion: str, warnings: list[Caution]) -> Comparison:
    for entrant in entrants:
        if entrant.score.elpd is None:
            raise InputError(
                f"Job {entrant.job} gives some row no probability at all, so its elpd is not "
                f"finite. See its /{criterion} with pointwise=true.",
                _LOC,
            )
    entrants = sorted(entrants, key=lambda entrant: -(entrant.score.elpd or 0))
    elpd = np.array([(entrant.score.pointwise or {})["elpd"] for entrant in entrants])
    differences, rows = elpd - elpd[0], elpd.shape[1]
    errors = np.sqrt(rows * differences.var(axis=1))
    models = [
        Ranked(
            job=entrant.job,
            name=entrant.name,
            elpd_diff=difference,
            dse=error,
            weight=weight,
            **{
                key: getattr(entrant.score, key)
                for key in ("converged", "elpd", "se", "p", "warnings")
            },
        )
        for entrant, difference, error, weight in zip(
            entrants, differences.sum(axis=1), errors, stacking_weights(elpd), strict=True
        )
    ]
    verdict, best, reason = _verdict(models)
    return Comparison(
        converged=all(model.converged for model in models),
        criterion=criterion,
        models=models,
        verdict=verdict,
        best=best,
        reason=reason,
        warnings=warnings + _doubts(models),
    )


def _verdict(models: Sequence[Ranked]) -> tuple[str, str | None, str]:
    if failed := [model.job for model in models if not model.converged]:
        return "not converged", None, f"The draws of {listing(failed)} cannot be trusted."
    best, *others = models
    needed = [max(LEAST_DIFFERENCE, LEAST_STANDARD_ERRORS * (model.dse or 0)) for model in others]
    close = [m for m, least in zip(others, needed, strict=True) if -(m.elpd_diff or 0) < least]
    rival = (close or others)[0]
    reason = (
        f"{best.job} leads {rival.job} by {abs(rival.elpd_diff or 0):.1f}, with a standard error "
        f"of {rival.dse:.1f}. A clear lead is at least {LEAST_DIFFERENCE}, and at least "
        f"{LEAST_STANDARD_ERRORS} standard errors."
    )
    return (TOO_CLOSE, None, reason) if close else (f"{best.job} predicts best", best.job, reason)


def _doubts(models: Sequence[Ranked]) -> list[Caution]:
    return [
        warning.model_copy(update={"message": f"Job {model.job}: {warning.message}"})
        for model in models
        for warning in model.warnings
    ]

"""Decides whether fits score the same events, so that they can be compared."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayesd.inference.analysis.likelihood import likelihoods
from bayesd.inference.analysis.outcomes import observed_outcome
from bayesd.inference.analysis.responses import observed
from bayesd.inference.arrays import Array
from bayesd.inference.fit import Fit
from bayesd.inference.graph.evaluator import from_data
from bayesd.inference.graph.nodes import Node
from bayesd.inference.model.distributions.domains import ZERO_OR_POSITIVE
from bayesd.inference.model.laws import Censored
from bayesd.inference.model.model import Observation
from bayesd.inference.tables.table import Column
from bayesd.schemas.errors import InputError, listing
from bayesd.schemas.results import Caution

_LOC = ("jobs",)
_SAME_ROWS = "Fit every model to the same rows, in the same order."


@dataclass(frozen=True)
class _Scored:
    """A response as its likelihood sees it. Each array has an entry for each cell."""

    values: Array
    weights: Array
    censoring: Array
    is_mass: Array
    """Where the likelihood is a probability, and no density of the column's own values."""
    labels: Array | None
    """For a response of categories."""

    @classmethod
    def of(cls, fit: Fit, observation: Observation) -> "_Scored":
        law, categories = observation.law, observation.categories
        values = observed_outcome(observation, fit.model.table)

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
            np.array(categories.labels)[cells(observation.value)] if categories else None,
        )

    def has_values_of(self, other: "_Scored") -> bool:
        if self.labels is not None and other.labels is not None:
            return np.array_equal(self.labels, other.labels)
        return np.array_equal(self.values, other.values)


def require_comparable(fits: Iterator[tuple[str, Fit]], response: str | None) -> list[Caution]:
    """Raises unless all of them, each given with its job's id, score the same events."""
    first, model = next(fits)
    warnings = []
    for second, other in fits:
        pair = f"Jobs {first} and {second}"
        ours, theirs = (_responses(fit, response) for fit in (model, other))
        names = [[o.name for o in side] for side in (ours, theirs)]
        if max(map(len, names)) > 1 and names[0] != names[1]:
            raise InputError(
                f"{pair} observe different variables ({listing(names[0])}; {listing(names[1])}). "
                "Name one that both observe in 'response'.",
                _LOC,
            )
        for one, another in zip(ours, theirs, strict=False):
            _require_same(_Scored.of(model, one), _Scored.of(other, another), pair, one.name)
        if model.model.potentials or other.model.potentials:
            warnings += _added_terms(model, other, response, pair)
        dropped = [fit.task.recipe.dropped_rows for fit in (model, other)]
        if all(dropped) and dropped[0] != dropped[1]:
            raise InputError(f"{pair} dropped different rows. {_SAME_ROWS}", _LOC)
        warnings += _differing_columns(model, other, pair)
    return warnings


def _responses(fit: Fit, response: str | None) -> list[Observation]:
    """None where all of the likelihood is written with `target +=`."""
    if not response and not fit.model.observations and fit.model.has_likelihood:
        return []
    return sorted(observed(fit.model, response), key=lambda observation: observation.name)


def _added_terms(fit: Fit, other: Fit, response: str | None, pair: str) -> list[Caution]:
    """What `target +=` scores cannot be seen from outside, but its rows can be counted."""
    ours, theirs = (likelihoods(each.model, response) for each in (fit, other))
    first, second = (np.concatenate([part.counts for part in parts]) for parts in (ours, theirs))
    if not np.array_equal(first, second):
        raise InputError(f"{pair} score different rows, with 'target +='. {_SAME_ROWS}", _LOC)
    if not any(part.potentials for part in ours + theirs):
        return []
    return [
        Caution(
            code="unnormalised",
            message=f"{pair} are compared with what 'target +=' adds by row, as it is written.",
            remedy="Make sure that both score the same data, and leave out no constant.",
        )
    ]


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


def _values(column: Column) -> Array:
    """The same labels may have other codes in another table."""
    numbers = column.as_numbers
    return np.array(list(column.labels), dtype=object)[column.cells] if numbers is None else numbers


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
        and not np.array_equal(_values(ours[name]), _values(theirs[name]))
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

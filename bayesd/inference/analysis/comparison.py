"""Decides whether fits score the same events, so that they can be compared."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.analysis.view.response import ResponseView
from bayesd.inference.arrays import Array
from bayesd.inference.graph.evaluator import from_data
from bayesd.inference.model.laws import Density
from bayesd.inference.model.time.lags import defined_rows
from bayesd.inference.tables.table import Column, Table
from bayesd.inference.tables.timeline import Timeline
from bayesd.schemas.errors import InputError, listing
from bayesd.schemas.results import Caution

_LOC = ("jobs",)
_SAME_ROWS = "Fit every model to the same rows, in the same order."


@dataclass(frozen=True)
class _Scored:
    """A response as its likelihood sees it. Each array has an entry for each cell."""

    values: Array
    weights: Array
    """By row."""
    limits: Array
    """The least and the greatest value, which differ where it is censored."""
    is_mass: Array
    """Where the likelihood is a probability, and no density of the column's own values."""
    labels: Array | None
    """For a response of categories."""

    @classmethod
    def of(cls, view: FitView, response: ResponseView) -> "_Scored":
        support, values, censoring = response.law.support, response.observed(), response.censoring()
        rooted = response.scale is not None and response.scale.operation == "sqrt"
        atoms = np.isin(values, (0,) if rooted else support.atoms)
        is_mass, labels = (atoms * (1 + rooted) | support.discrete) * (censoring == 0), None
        if response.categories:
            labels = np.array(response.categories.labels)[
                from_data(response.value, view.model.table)
            ]
        return cls(values, response.cases.weights, np.array(response.limits()), is_mass, labels)

    def has_values_of(self, other: "_Scored") -> bool:
        if self.labels is not None and other.labels is not None:
            return np.array_equal(self.labels, other.labels)
        return np.array_equal(self.values, other.values)


def require_comparable(
    fits: Iterator[tuple[str, FitView]], response: str | None, criterion: str = "loo"
) -> list[Caution]:
    """Raises `InputError` unless these fits, each with its job's id, score the same events.

    Returns warnings of the differences that may or may not matter.
    """
    first, base = next(fits)
    warnings = []
    for second, other in fits:
        pair = f"Jobs {first} and {second}"
        ours, theirs = (_responses(view, response) for view in (base, other))
        names = [[o.name for o in side] for side in (ours, theirs)]
        if max(map(len, names)) > 1 and names[0] != names[1]:
            raise InputError(
                f"{pair} observe different variables ({listing(names[0])}; {listing(names[1])}). "
                "Name one that both observe in 'response'.",
                _LOC,
            )
        if criterion == "evidence" and (odd := _mismeasured(base) ^ _mismeasured(other)):
            raise InputError(
                f"{pair} do not both have {listing(sorted(odd))} in me(), and the evidence "
                "covers those measurements too. Compare them by 'loo', or use /bayes-factor.",
                _LOC,
            )
        for one, another in zip(ours, theirs, strict=False):
            scored = _Scored.of(base, one), _Scored.of(other, another)
            if criterion == "backtest":  # It scores later rows, whichever the fits conditioned on.
                scored = (
                    replace(scored[0], weights=one.stated_weights()),
                    replace(scored[1], weights=another.stated_weights()),
                )
            elif _conditioned(one) != _conditioned(another):
                raise InputError(
                    f"{pair} score different rows, as a lag without first= conditions on the first "
                    "ones. Compare them by 'backtest'.",
                    _LOC,
                )
            _require_same(*scored, pair, one.name)
        if criterion == "backtest":
            _require_same_times(base.model.table, other.model.table, pair)
        if base.model.potentials or other.model.potentials:
            warnings += _added_terms(base, other, response, pair)
        if any(isinstance(each.law, Density) for each in ours + theirs):
            warnings.append(
                _unnormalised(f"{pair} are compared by a Density(...), as it is written.")
            )
        dropped = [view.task.recipe.dropped_rows for view in (base, other)]
        if all(dropped) and dropped[0] != dropped[1]:
            raise InputError(f"{pair} dropped different rows. {_SAME_ROWS}", _LOC)
        warnings += _differing_columns(base, other, pair)
    return warnings


def _conditioned(response: ResponseView) -> list[int]:
    known = defined_rows(response.law.nodes)
    return [] if known is None else np.flatnonzero(~known).tolist()


def _require_same_times(first: Table, second: Table, pair: str) -> None:
    """A fit with no time at all is refused by its own backtest."""
    if first.time and second.time:
        ours, theirs = Timeline.of(first), Timeline.of(second)
        a, b = ([own.steps, own.grid.first[own.owners]] for own in (ours, theirs))
        if not np.array_equal(a, b):
            raise InputError(
                f"{pair} differ in their 'time' or 'series'. Give both the same.", _LOC
            )


def _mismeasured(view: FitView) -> set[str]:
    return view.model.imputations.keys() - view.responses.keys()


def _responses(view: FitView, response: str | None) -> list[ResponseView]:
    """None where all of the likelihood is written with `target +=`."""
    if not response and not view.responses and view.model.has_likelihood:
        return []
    return sorted(view.named(response), key=lambda each: each.name)


def _added_terms(view: FitView, other: FitView, response: str | None, pair: str) -> list[Caution]:
    """What `target +=` scores cannot be seen from outside, but its rows can be counted."""
    ours, theirs = (each.likelihoods(response) for each in (view, other))
    first, second = (np.concatenate([part.counts for part in parts]) for parts in (ours, theirs))
    if not np.array_equal(first, second):
        raise InputError(f"{pair} score different rows, with 'target +='. {_SAME_ROWS}", _LOC)
    if not any(part.potentials for part in ours + theirs):
        return []
    return [
        _unnormalised(f"{pair} are compared with what 'target +=' adds by row, as it is written.")
    ]


def _unnormalised(message: str) -> Caution:
    remedy = "Make sure that both score the same data, and leave out no constant."
    return Caution(code="unnormalised", message=message, remedy=remedy)


def _are_censored_alike(ours: _Scored, theirs: _Scored) -> bool:
    """The values themselves may be coded differently, as labels are."""
    first, second = (own.limits - own.values for own in (ours, theirs))
    return np.allclose(first, second, rtol=1e-6, atol=0)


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
    elif not _are_censored_alike(ours, theirs):
        fault = (
            f"take different rows of '{name}' as censored, or other ends, so their events differ."
        )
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


def _are_same(first: Column, second: Column) -> bool:
    gaps = first.missing()
    return np.array_equal(gaps, second.missing()) and np.array_equal(
        _values(first)[~gaps], _values(second)[~gaps]
    )


def _differing_columns(view: FitView, other: FitView, pair: str) -> list[Caution]:
    """Equal outcomes, such as 0s and then 1s, need not be of the same cases."""
    ours, theirs = view.model.table, other.model.table
    differing = [
        name
        for name in view.model.columns
        if name in other.model.columns
        and name not in view.responses
        and ours[name].rows
        and ours[name].cells.shape == theirs[name].cells.shape
        and not _are_same(ours[name], theirs[name])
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

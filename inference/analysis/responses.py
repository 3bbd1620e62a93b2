"""The observed variables of a fit, and their log likelihood row by row."""

from collections.abc import Callable, Sequence

import numpy as np

from inference.analysis.sweep import sweep
from inference.arrays import Array
from inference.fit import Fit
from inference.model import algebra
from inference.model.compaction import merge_rows
from inference.model.model import Model, Observation
from schemas.errors import InputError, Location, did_you_mean, listing

# Larger than the evaluator's own blocks: a row's statistics have steps of their own to pay for.
_ENTRIES = 2**17
FEWEST_DRAWS = 25


def responses(model: Model, name: str | None, loc: Location = ("response",)) -> list[Observation]:
    if not model.observations:
        raise InputError("This model observes no data, so there is nothing to predict or check.")
    if name is None:
        return list(model.observations.values())
    if name not in model.observations:
        hint = (
            did_you_mean(name, model.observations) or f" It observes {listing(model.observations)}."
        )
        raise InputError(f"The model does not observe '{name}'.{hint}", loc)
    return [model.observations[name]]


def require_draws(fit: Fit) -> None:
    if (draws := fit.posterior.draws) < FEWEST_DRAWS:
        raise InputError(f"This needs at least {FEWEST_DRAWS} draws; the fit has {draws}.")


def by_row(fit: Fit, chosen: Sequence[Observation], reduce: Callable[[Array], Array]) -> Array:
    """Statistics of each row's log likelihood, with the axes (rows, statistics).

    `reduce` is given one block of rows at a time, with the axes (rows, draws). The terms of
    responses of one length are summed row by row; those of shorter ones follow as further rows,
    so that the rows of two models match however their statements are ordered.
    """
    table, values = fit.model.table, fit.posterior.values
    parts = []
    for length in sorted({observation.rows for observation in chosen}, reverse=True):
        term = algebra.add([o.log_likelihood() for o in chosen if o.rows == length])
        merged = merge_rows([term], table)
        at = merged.at if merged else None
        found = np.concatenate(
            sweep([term], table, values, lambda _, block: reduce(block), at=at, entries=_ENTRIES)
        )
        parts.append(found[merged.kinds] if merged else found)
    return np.concatenate(parts)


def request_rows(fit: Fit, rows: Array) -> list[int]:
    """The numbers that fitted rows had in the request, before any were dropped."""
    dropped = np.array(fit.task.recipe.dropped_rows, dtype=int)
    return (rows + np.searchsorted(dropped - np.arange(len(dropped)), rows, "right")).tolist()  # type: ignore[no-any-return]

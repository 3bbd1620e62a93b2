"""The observed variables of a fit, and their log likelihood row by row."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from inference.analysis.readings import MatchedRows
from inference.analysis.sweep import LONG_BLOCK_ENTRIES, sweep_rows
from inference.arrays import Array
from inference.fit import Fit
from inference.model import algebra
from inference.model.compaction import fused, merge_rows
from inference.model.graph import Node
from inference.model.model import Model, Observation
from schemas.errors import InputError, Location, did_you_mean, listing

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
    lengths = sorted({observation.rows for observation in chosen}, reverse=True)
    terms = (algebra.add([o.log_likelihood() for o in chosen if o.rows == n]) for n in lengths)
    return np.concatenate([_reduced(fit, term, reduce) for term in terms])


def _reduced(fit: Fit, term: Node, reduce: Callable[[Array], Array]) -> Array:
    table, merged = fit.model.table, merge_rows([term], fit.model.table)
    at, rows = merged.at if merged else np.arange(term.rows or 1), MatchedRows(table)
    order = rows.group_by_group(term, at)
    blocks = sweep_rows(
        fused([term]),
        table,
        replace(rows, at=at[order]),
        fit.posterior.values,
        lambda _, block: reduce(block),
        entries=LONG_BLOCK_ENTRIES,
    )
    found = np.concatenate(blocks)[np.argsort(order)]
    return found[merged.kinds] if merged else found


def request_rows(fit: Fit, rows: Array) -> list[int]:
    """The numbers that fitted rows had in the request, before any were dropped."""
    dropped = np.array(fit.task.recipe.dropped_rows, dtype=int)
    return (rows + np.searchsorted(dropped - np.arange(len(dropped)), rows, "right")).tolist()  # type: ignore[no-any-return]

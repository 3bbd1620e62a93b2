"""A fit's log likelihood, case by case: that of its responses, and what `target +=` adds by row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesd.inference.analysis.blockwise import LONG_BLOCK_ENTRIES, map_rows
from bayesd.inference.analysis.cases import Cases
from bayesd.inference.analysis.responses import observed, row_terms
from bayesd.inference.analysis.row_inputs import MatchedRows
from bayesd.inference.arrays import Array
from bayesd.inference.fit import Fit
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.compaction import fused, merge_rows
from bayesd.inference.graph.nodes import Node, Numbers
from bayesd.inference.model.model import Model
from bayesd.inference.tables.table import Column
from bayesd.schemas.errors import InputError

FEWEST_DRAWS = 25
# No request can name a column so.
_KEPT = "\0kept"


@dataclass(frozen=True)
class Likelihood:
    """Of rows that are scored together."""

    term: Node
    """The log likelihood of one case in each row."""
    counts: Array
    """How many cases each row stands for."""
    responses: tuple[str, ...] = ()
    potentials: tuple[Node, ...] = ()

    @property
    def rows(self) -> int:
        return len(self.counts)


def likelihoods(model: Model, response: str | None) -> list[Likelihood]:
    """Of one response, or of the whole model. Raises `InputError` if there is none.

    Terms with the same rows and frequencies are summed row by row. The others follow as further
    rows, longest first, so that the rows of two models match however their statements are ordered.
    """
    terms = row_terms(model)
    chosen = observed(model, response) if model.observations or response or not terms else []
    parts = []
    for observation in sorted(chosen, key=lambda each: each.name):
        cases = Cases.of(observation, model.table)
        own = tuple(term for term, names in terms.items() if names[:1] == [observation.name])
        added = algebra.add([algebra.reduce("sum", term) for term in own])
        if own and observation.frequencies:  # What a row adds is shared among its cases.
            added = apply("/", added, apply("maximum", observation.weights or 1, 1))
        term = apply("+", cases.observation.log_likelihood(), added)
        parts.append(Likelihood(term, cases.counts, (observation.name,), own))
    for term in (term for term, names in terms.items() if not names and not response):
        parts.append(Likelihood(algebra.reduce("sum", term), np.ones(term.rows or 1), (), (term,)))
    return _joined(sorted(parts, key=lambda part: -part.rows))


def _joined(parts: Sequence[Likelihood]) -> list[Likelihood]:
    joined: list[Likelihood] = []
    for part in parts:
        for place, other in enumerate(joined):
            if np.array_equal(other.counts, part.counts):
                joined[place] = Likelihood(
                    apply("+", other.term, part.term),
                    part.counts,
                    other.responses + part.responses,
                    other.potentials + part.potentials,
                )
                break
        else:
            joined.append(part)
    return joined


def require_draws(fit: Fit) -> None:
    if (draws := fit.posterior.draws) < FEWEST_DRAWS:
        raise InputError(f"This needs at least {FEWEST_DRAWS} draws; the fit has {draws}.")


def by_row(fit: Fit, parts: Sequence[Likelihood], reduce: Callable[[Array], Array]) -> Array:
    """Statistics of one case's log likelihood in each row, with the axes (rows, statistics).

    `reduce` is given one block of rows at a time, with the axes (rows, draws).
    """
    return np.concatenate([_reduced(fit, part.term, reduce) for part in parts])


def _reduced(fit: Fit, term: Node, reduce: Callable[[Array], Array]) -> Array:
    table, merged = fit.model.table, merge_rows([term], fit.model.table)
    at, rows = merged.at if merged else np.arange(term.rows or 1), MatchedRows(table)
    order = rows.group_by_group(term, at)
    blocks = map_rows(
        fused([term]),
        table,
        replace(rows, at=at[order]),
        fit.posterior.values,
        lambda _, block: reduce(block),
        entries=LONG_BLOCK_ENTRIES,
    )
    found = np.concatenate(blocks)[np.argsort(order)]
    return found[merged.kinds] if merged else found


def keeping(model: Model, part: Likelihood, shares: Array) -> Model:
    """The model with only that share of each row's cases in its likelihood."""
    kept = Numbers((_KEPT,), rows=part.rows)
    observations = dict(model.observations)
    for name in part.responses:
        weights = apply("*", observations[name].weights or 1, kept)
        observations[name] = replace(observations[name], weights=weights, frequencies=False)
    potentials = (apply("*", p, kept) if p in part.potentials else p for p in model.potentials)
    return replace(
        model,
        table=replace(model.table, columns={**model.table.columns, _KEPT: Column(shares)}),
        observations=observations,
        potentials=tuple(potentials),
    )

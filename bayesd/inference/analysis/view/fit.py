"""What every result is given in place of a fit."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayesd.inference import costs
from bayesd.inference.analysis.blockwise import LONG_BLOCK_ENTRIES, map_fitted_rows, map_rows
from bayesd.inference.analysis.row_inputs import MatchedRows
from bayesd.inference.analysis.view.likelihood import Likelihood
from bayesd.inference.analysis.view.model import ModelView
from bayesd.inference.analysis.view.response import ResponseView
from bayesd.inference.arrays import Array
from bayesd.inference.fit import Fit
from bayesd.inference.graph.compaction import fused, merge_rows
from bayesd.inference.graph.nodes import Node
from bayesd.inference.model.distributions.domains import REAL, VECTOR
from bayesd.inference.model.model import Model
from bayesd.inference.model.posterior import Posterior, spread_places
from bayesd.inference.statistics.circular import direction
from bayesd.schemas.errors import InputError
from bayesd.schemas.results import Caution

_FEWEST_DRAWS = 25
# The fewest draws that a posterior mean by row gets.
_MEAN_DRAWS = 64
_TARGET_AS_PRIOR = Caution(
    code="target_as_prior",
    message="A term of 'target +=' has no value for each row, so it is taken as part of the prior: "
    "it shapes the posterior, but is neither scored nor simulated as data.",
    remedy="If it is a likelihood, write it row by row, without sum(...).",
)


class FitView(ModelView):
    """A fit as one request reads it: the view of its model, with its draws and its verdict.

    It is cheap to make, and is dropped with all that it has read from the rows. What should last
    as long as the open fit goes to `remember`, and must not refer to the view, or a cycle would
    keep the draws in memory. `sampler_verdict` is for the results that describe the draws
    themselves; any other takes its warnings from `verdict_with`.
    """

    def __init__(self, fit: Fit) -> None:
        self._fit = fit
        self.task, self.posterior, self.sample_stats = fit.task, fit.posterior, fit.sample_stats
        self.rng, self.remember, self.inference_data = fit.rng, fit.remember, fit.inference_data
        self.sampler_verdict, self.libraries = fit.verdict, fit.libraries
        self.converged, self.method = fit.converged, fit.verdict.method

    @cached_property
    def model(self) -> Model:  # type: ignore[override]
        """The fitted model, which a stored fit builds only when a result needs it."""
        return self._fit.model

    def thinned(self, draws: int) -> Self:
        """Returns the view with about so many of its draws, evenly spread."""
        view, whole = copy(self), self.posterior
        kept = spread_places(whole.matrix.shape[2], max(1, draws // whole.chains))
        view.posterior = Posterior(whole.quantities, whole.matrix[:, :, kept])
        return view

    @property
    def is_approximate(self) -> bool:
        """Whether the draws are of an approximation to the posterior."""
        return any(warning.code == "approximation" for warning in self.sampler_verdict.warnings)

    def verdict_with(self, warnings: Iterable[Caution] = ()) -> dict[str, Any]:
        """Returns the fields of `Result`: the fit's verdict and warnings, and then these."""
        # The text is read first, to spare a stored fit the building of its model.
        is_prior = any("target" in text for text in self.task.recipe.statements) and bool(
            self.model.prior_potentials and self.model.has_likelihood
        )
        own = [*[_TARGET_AS_PRIOR] * is_prior, *warnings]
        told = {warning.code for warning in own}
        others = [warning for warning in self.sampler_verdict.warnings if warning.code not in told]
        return {"converged": self.converged, "warnings": others + own}

    def require_draws(self) -> None:
        """Raises `InputError` if the draws are too few to be reweighted or to score rows."""
        if (draws := self.posterior.draws) < _FEWEST_DRAWS:
            raise InputError(f"This needs at least {_FEWEST_DRAWS} draws; the fit has {draws}.")

    def request_rows(self, rows: Array) -> list[int]:
        """Returns the numbers that fitted rows had in the request, before any were dropped."""
        dropped = np.array(self.task.recipe.dropped_rows, dtype=int)
        before = np.searchsorted(dropped - np.arange(len(dropped)), rows, "right")
        return list((rows + before).tolist())

    def pointwise(self, parts: Sequence[Likelihood], reduce: Callable[[Array], Array]) -> Array:
        """Returns statistics of one case's log likelihood in each row: (rows, statistics).

        `reduce` is given one block of rows at a time, with the axes (rows, draws).
        """
        return np.concatenate([self._reduced(part.term, reduce) for part in parts])

    def _reduced(self, term: Node, reduce: Callable[[Array], Array]) -> Array:
        table, merged = self.model.table, merge_rows([term], self.model.table)
        at, rows = merged.at if merged else np.arange(term.rows or 1), MatchedRows(table)
        order = rows.group_by_group(term, at)
        blocks = map_rows(
            fused([term]),
            table,
            replace(rows, at=at[order]),
            self.posterior.values,
            lambda _, block: reduce(block),
            entries=LONG_BLOCK_ENTRIES,
        )
        found = np.concatenate(blocks)[np.argsort(order)]
        return found[merged.kinds] if merged else found

    def fitted_values(self, response: ResponseView) -> Array:
        """Returns the posterior mean of the response's mean in each fitted row: (rows, *shape).

        Many rows get fewer draws. Those are moved to have the mean of all draws, which leaves no
        error where the mean is linear in the parameters, and little elsewhere.
        """
        node, table, posterior = response.mean(), self.model.table, self.posterior
        merged = merge_rows([node], table)
        at = merged.at if merged else np.arange(node.rows or 1)
        values = posterior.spread(max(costs.FITTED_VALUE_ENTRIES // len(at), _MEAN_DRAWS))
        for name, variable in self.model.variables.items():
            free = variable.prior.support in (REAL, VECTOR) and not any(variable.prior.bounds())
            if free and not variable.ordered and len(values[name]) < posterior.draws:
                values[name] += posterior.values[name].mean(axis=0) - values[name].mean(axis=0)
        average: Callable[..., Array] = direction if response.is_circular else np.mean
        blocks = map_fitted_rows([node], table, values, lambda _, own: average(own, 1), at=at)
        means = np.concatenate(blocks)
        return means[merged.kinds] if merged else means

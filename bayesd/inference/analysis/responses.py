"""The observed variables of a fit, and what every result says of the fit that it comes from."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.fit import Fit
from bayesd.inference.graph.nodes import Node, columns_of
from bayesd.inference.model.model import Model, Observation
from bayesd.schemas.errors import InputError, Location, did_you_mean, listing
from bayesd.schemas.results import Caution

_TARGET_AS_PRIOR = Caution(
    code="target_as_prior",
    message="A term of 'target +=' has no value for each row, so it is taken as part of the prior: "
    "it shapes the posterior, but is neither scored nor simulated as data.",
    remedy="If it is a likelihood, write it row by row, without sum(...).",
)


def verdict_with(fit: Fit, warnings: Iterable[Caution] = ()) -> dict[str, Any]:
    """The fields of every result: the fit's verdict and warnings, and then the result's own."""
    notes = [_TARGET_AS_PRIOR] * bool(fit.model.prior_potentials and fit.model.has_likelihood)
    own = [*notes, *warnings]
    told = {warning.code for warning in own}
    others = [warning for warning in fit.verdict.warnings if warning.code not in told]
    return {"converged": fit.converged, "warnings": others + own}


def observed(model: Model, name: str | None, loc: Location = ("response",)) -> list[Observation]:
    """The response of that name, or all of them."""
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


def responses(model: Model, name: str | None, loc: Location = ("response",)) -> list[Observation]:
    """The same, to be simulated or averaged. Raises for one whose law is not all of its density."""
    chosen, altered = observed(model, name, loc), altered_by_target(model)
    if names := [observation.name for observation in chosen if observation.name in altered]:
        raise InputError(
            f"'target +=' changes the likelihood of '{names[0]}' row by row, so its distribution "
            "is no longer the one that is written, and it cannot be predicted or simulated. /loo, "
            "/waic and /kfold do score it. To predict it, write all of it as one distribution.",
            loc,
        )
    return chosen


def altered_by_target(model: Model) -> set[str]:
    return {name for names in row_terms(model).values() for name in names}


def row_terms(model: Model) -> dict[Node, list[str]]:
    """Each term of `target +=` that has rows, with the responses whose likelihood it changes.

    Those are the ones that it reads or, as the constant of a truncation does, whose predictors are
    all that it reads. A term that reads other data is a likelihood of its own.
    """
    found = {}
    for term in (term for term in model.potentials if term.rows):
        read = set(columns_of(term))
        beside = [o for o in model.observations.values() if o.rows == term.rows]
        found[term] = [o.name for o in beside if o.name in read] or [
            o.name for o in beside if read <= {*columns_of(o.log_likelihood())}
        ]
    return found


def request_rows(fit: Fit, rows: Array) -> list[int]:
    """The numbers that fitted rows had in the request, before any were dropped."""
    dropped = np.array(fit.task.recipe.dropped_rows, dtype=int)
    return (rows + np.searchsorted(dropped - np.arange(len(dropped)), rows, "right")).tolist()  # type: ignore[no-any-return]

"""The true values of the fitted rows, where they were missing or measured with error."""

from collections.abc import Sequence

import numpy as np

from bayesd.inference.analysis.blockwise import map_fitted_rows
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.arrays import Array
from bayesd.inference.model.imputation import Imputation
from bayesd.inference.model.posterior import Posterior, Quantity
from bayesd.inference.tables.table import Column
from bayesd.schemas.errors import InputError

_MOST_DRAWN = 50_000_000


def unknown_values(view: FitView, imputation: Imputation) -> Array:
    """Returns the draws of a column's unknown values: (draws, unknown rows).

    Those that no statement reads say nothing of the parameters, so the fit has left them out, and
    they are drawn here, alike in every request. Raises `InputError` if they are too many.
    """
    name, posterior = imputation.vector.name, view.posterior
    if name in posterior.values:
        return posterior.values[name]
    if not len(imputation.at):
        return np.empty((posterior.draws, 0))
    if len(imputation.at) * posterior.draws > _MOST_DRAWN:
        raise InputError(
            f"{name} is past the limit of {_MOST_DRAWN:,} values (rows x draws). Send those rows "
            "to /predict, or fit with fewer draws."
        )
    response = view.responses[imputation.name]
    draw = imputation.law.draw((), response.rows) if imputation.error else response.draw()
    blocks = map_fitted_rows(
        [draw],
        view.model.table,
        posterior.values,
        lambda _, block: block,
        at=imputation.at,
        rng=view.rng(name),
    )
    return np.concatenate(blocks).T


def posterior_with(view: FitView, wanted: Sequence[str]) -> Posterior:
    """Returns the fit's draws, and any unknown values that a `vars` option names beside them."""
    posterior = view.posterior
    if not any("mi(" in text for text in wanted):  # The model need not be built.
        return posterior
    drawn = [
        own
        for own in view.model.imputations.values()
        if len(own.at) and own.vector.name not in posterior.values
        if any(own.vector.name in text for text in wanted)
    ]
    if not drawn:
        return posterior
    quantities = [*posterior.quantities, *(Quantity.of(d.vector.name, d.vector) for d in drawn)]
    values = {**posterior.values, **{d.vector.name: unknown_values(view, d) for d in drawn}}
    return Posterior.from_arrays(quantities, values, posterior.chains)


def completed(view: FitView, imputation: Imputation) -> Column:
    """Returns a fitted column of numbers, with the posterior median of each unknown value."""
    cells = view.model.table.numbers(imputation.name).copy()
    cells[imputation.at] = np.quantile(unknown_values(view, imputation), 0.5, 0, method="nearest")
    return Column(cells)

"""Whole weights that are taken as frequencies, though they look like a survey's."""

from collections.abc import Sequence

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.language.parser import parse_statements
from bayesd.inference.model.building.outline import Outline
from bayesd.inference.model.building.weights import large_frequencies
from bayesd.inference.model.model import Model
from bayesd.schemas.limits import UNLIMITED
from bayesd.schemas.results import Caution

_FEWEST_ROWS = 50
# Two outcomes for each region leave half of a regional covariate's values distinct.
_DISTINCT_SHARE = 0.6
# The bins of a histogram, or days, fill more of their grid than this.
_FILLED_SHARE = 0.1


def check(model: Model, statements: Sequence[str]) -> list[Caution]:
    """Returns a warning for each response whose many cases a row would share a fine measurement."""
    if not any(own.frequencies for own in model.observations.values()):
        return []
    outline, found = Outline(parse_statements(statements, UNLIMITED), model.table), []
    for name, weights in large_frequencies(model, outline).items():
        columns = {own: model.table[own].numbers for own in model.columns}
        if measured := [
            own
            for own, cells in columns.items()
            if cells is not None and cells.shape == weights.shape and _is_measured(cells, weights)
        ]:
            found.append(_like_a_survey(name, weights, measured[0]))
    return found


def _is_measured(cells: Array, weights: Array) -> bool:
    """Whether a column has nearly a value to a row, and is neither a grid nor the weights."""
    values = np.unique(cells[np.isfinite(cells)])
    if len(values) < max(_FEWEST_ROWS, _DISTINCT_SHARE * len(cells)) or (cells == weights).all():
        return False
    return bool(len(values) * np.diff(values).min() < _FILLED_SHARE * np.ptp(values))


def _like_a_survey(name: str, weights: Array, column: str) -> Caution:
    return Caution(
        code="whole_weights",
        message=f"The weights of '{name}' are whole, so its {len(weights):,} rows count as "
        f"{weights.sum():,.0f} observations. But '{column}' differs in nearly every row, as in a "
        "survey or among means of groups. If so, every interval is far too narrow.",
        remedy="For a survey, write weights(w, scale=true), or scale_weights=true in a statement, "
        "or use the method 'bootstrap'. If they are frequencies, give false there.",
    )

"""What a column's values suggest: its categories, and a family for it as a response."""

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.tables.factors import factor_of
from bayesd.inference.tables.table import Column, Table

_MOST_WORDS, _MOST_NUMBERS = 200, 12
_SAMPLE = 20_000
_STRONG_SKEW = 1
# Whole numbers from 0 with no long tail and a greater mean are scores, such as marks out of 100.
_SMALL_COUNT = 30


def labels_of(column: Column) -> list[str] | None:
    """Returns a column's distinct labels in a model's order; None for dates, or for many."""
    if column.calendar or len(column.labels) > _MOST_WORDS:
        return None
    if column.order and not column.is_nominal:  # A grade that no row holds is still a grade.
        return list(column.order) if len(column.order) <= _MOST_WORDS else None
    if column.codes is None:
        cells = column.cells.ravel()
        if len(_distinct(cells[:_SAMPLE])) > _MOST_NUMBERS:
            return None
        each = Column(_distinct(cells))
    else:
        each = Column(None, np.flatnonzero(column.counts), column.labels, column.verbatim)
    if not each.rows or (column.codes is None and each.rows > _MOST_NUMBERS):
        return None
    labels = factor_of("", Table({"": each}), [("",)], {}).labels
    return [label for label in column.order if label in labels] or list(labels)


def _distinct(cells: Array) -> Array:
    return np.unique(cells[~np.isnan(cells)])


def family_for(column: Column, labels: list[str] | None) -> str | None:
    """Returns a first family to try for a column with these `labels_of`, if any suits it."""
    if column.calendar or column.cells.ndim != 1 or len(labels or ()) == 1:
        return None
    if labels and len(labels) == 2:
        return "bernoulli"
    if column.codes is None:
        return _family_of_numbers(column.cells[np.isfinite(column.cells)])
    if not labels:
        return None
    return "cumulative" if column.order and not column.is_nominal else "categorical"


def _family_of_numbers(cells: Array) -> str | None:
    """All cells must lie in a family's support, but a sample shows their shape."""
    if not len(cells):
        return None
    least, sample = cells.min(), cells[:: len(cells) // _SAMPLE + 1]
    if least < 0:
        return "gaussian"
    if least > 0 and cells.max() < 1:
        return "beta"
    skew = _skewness(sample)
    is_small = np.median(sample) <= _SMALL_COUNT and skew > -_STRONG_SKEW / 2
    starts_like_counts = (least == 0 and is_small) or (least <= 1 and skew > _STRONG_SKEW / 2)
    if starts_like_counts and (cells == np.round(cells)).all():
        return "negbinomial"
    # An outlier skews a column too, but logarithms do not cure that.
    if least > 0 and skew > max(_STRONG_SKEW, 1.5 * abs(_skewness(np.log(sample)))):
        return "lognormal"
    return "gaussian"


def _skewness(values: Array) -> float:
    values = values / (np.abs(values).max() or 1)
    values = values - values.mean()
    squares = values * values
    return float((squares * values).mean() / (squares.mean() ** 1.5 or 1))

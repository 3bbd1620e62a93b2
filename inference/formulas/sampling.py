"""The rows on which default priors are scaled."""

from collections.abc import Iterable

import numpy as np

from inference.arrays import Array

_MOST_ROWS = 5_000
_MOST_LEVELS = 100


def sampled_rows(rows: int, predictors: Iterable[Array]) -> Array:
    """In an order such that the first few are a sample too.

    They are drawn at random, as a stride falls in step with a table in long format. The rows of
    a rare level are favoured, until it has the weight of half an even share.
    """
    turns = np.random.default_rng(0).random(rows)
    rarity = np.ones(rows)
    for cells in predictors:
        if cells.shape == (rows,) and len(np.unique(cells[: 10 * _MOST_LEVELS])) <= _MOST_LEVELS:
            levels, counts = np.unique(cells, return_counts=True)
            shares = 2 * len(levels) * counts / rows
            if len(levels) <= _MOST_LEVELS and shares.min() < 1:
                np.minimum(rarity, shares[np.searchsorted(levels, cells)], out=rarity)
    turns *= rarity
    first = np.argpartition(turns, min(rows, _MOST_ROWS) - 1)[:_MOST_ROWS]
    return first[np.argsort(turns[first])]

"""Describes elements of a posterior, as the summary and queries do."""

from collections.abc import Sequence

import numpy as np

from bayesd.inference.analysis.bands import FIGURES, describe
from bayesd.inference.analysis.blockwise import by_element
from bayesd.inference.model.posterior import Posterior
from bayesd.schemas.results import (
    Estimate,
    IntervalQuery,
)

QUANTILES = [0.025, 0.05, 0.25, 0.5, 0.75, 0.95, 0.975]


def estimates(
    posterior: Posterior, chosen: Sequence[int], asked: IntervalQuery
) -> dict[str, Estimate]:
    """Returns the mean, sd, interval, quantiles and mixing of each chosen element, by name."""
    table = by_element(posterior, chosen, lambda draws: describe(draws, asked, QUANTILES))
    fields = [*FIGURES, *posterior.mixing._fields]
    checks = np.transpose(posterior.mixing)[list(chosen)]
    rows = np.column_stack([table[:, : len(FIGURES)], checks]).tolist()
    keys, found = [str(p) for p in QUANTILES], {}
    for place, row, points in zip(chosen, rows, table[:, len(FIGURES) :].tolist(), strict=True):
        quantiles = dict(zip(keys, points, strict=True))
        found[posterior.names[place]] = Estimate(
            **dict(zip(fields, row, strict=True)), quantiles=quantiles
        )
    return found

"""Fits a case and its twins, and measures how far their figures are apart."""

import re
from functools import cache
from typing import NamedTuple

import numpy as np

from tests.statistical.equivalence import pictures  # noqa: F401 (It registers extractors.)
from tests.statistical.equivalence.figures import EXTRACTORS, Figure, Fitted
from tests.statistical.equivalence.models import random_case
from tests.statistical.equivalence.transformations import TRANSFORMATIONS

LIMIT = 5.5
"""In standard errors. Of right figures, about one in 25 million is farther off."""
_ROUNDING = 1e-9


class Gap(NamedTuple):
    errors: float
    """Its size in standard errors; infinite if a figure is missing, or should be exact."""
    name: str
    first: Figure | None
    second: Figure | None


class Trial:
    """A generated case, which is fitted once for all of its twins."""

    def __init__(self, seed):
        self.seed, self.case = seed, random_case(seed)
        self.fitted = Fitted.of(self.case, seed)
        self._figures = cache(lambda route: _figures(self.fitted, route))

    def gaps(self, name, routes=EXTRACTORS):
        """Between the case and its twin under that transformation, the largest first."""
        transformation = TRANSFORMATIONS[name]
        rng = np.random.default_rng([self.seed, *name.encode()])
        seed = self.seed if transformation.exact else int(rng.integers(2**31))
        twin, gaps = Fitted.of(transformation.twin(self.case, rng), seed), []
        for route in routes:
            ours, theirs = self._figures(route), _figures(twin, route)
            for key in ours.keys() & theirs.keys() | {k for k in ours | theirs if "?" not in k}:
                if not re.search(transformation.changes or "^$", key.replace("?", "")):
                    pair = ours.get(key), theirs.get(key)
                    gaps.append(Gap(_distance(*pair, transformation), key, *pair))
        return sorted(gaps, key=lambda gap: (-gap.errors, gap.name))


def _figures(fitted, route):
    found = EXTRACTORS[route](fitted)
    return {f"{route}/{fitted.case.original(name)}": figure for name, figure in found}


def _distance(first, second, transformation):
    if first is None or second is None:
        return np.inf
    if first.value == second.value:
        return 0
    if not all(isinstance(figure.value, int | float | np.number) for figure in (first, second)):
        return np.inf
    allowed = _ROUNDING * max(abs(first.value), 1)
    allowed += transformation.slack * max(first.spread, second.spread)
    excess = abs(first.value - second.value) - allowed
    error = 0 if transformation.exact else np.hypot(first.error, second.error)
    if excess <= 0:
        return 0
    return excess / error if error > 0 and np.isfinite(excess) else np.inf

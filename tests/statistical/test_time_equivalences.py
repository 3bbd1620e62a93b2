"""Two ways to state the same series must give the same answers."""

from functools import cache

import numpy as np
import pytest

from tests.statistical.equivalence.series import MODELS, TWINS, Study, figures
from tests.statistical.equivalence.trial import LIMIT


@cache
def figures_of(model):
    return dict(figures(Study.of(model).fitted(1)))


@pytest.mark.parametrize("twin", TWINS)
@pytest.mark.parametrize("model", MODELS)
def test_twins_agree_in_time(model, twin):
    ours, theirs = figures_of(model), dict(figures(TWINS[twin](Study.of(model)).fitted(2)))
    assert ours.keys() == theirs.keys()
    for name, first in ours.items():
        second = theirs[name]
        assert abs(first.value - second.value) <= LIMIT * np.hypot(first.error, second.error), name

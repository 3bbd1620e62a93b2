import numpy as np
import pytest

from bayesd.inference.analysis.comparison import require_comparable
from bayesd.inference.analysis.view.fit import FitView
from bayesd.schemas.errors import InputError
from tests.support.asking import fit_from

RATINGS = np.array([1, 2, 3, 3, 2, 3])


def ordinal(y, levels=None):
    model, draws = {"formula": "y ~ 1", "family": "cumulative"}, np.tile([-1, 0], (40, 1))
    fields = {"levels": {"y": levels}} if levels else {}
    return fit_from(model, {"y": y}, {"threshold": draws}, fields=fields)


def plain(law, y):
    return fit_from([f"y ~ {law}", "m ~ Exponential(1)"], {"y": y}, {"m": np.ones(40)})


def compared(*fits):
    return require_comparable(zip("AB", map(FitView, fits), strict=True), None)


def test_ratings_are_the_same_events_under_any_discrete_model():
    assert compared(ordinal(RATINGS), plain("Poisson(m)", RATINGS)) == []
    assert compared(ordinal(RATINGS), ordinal(RATINGS, [3, 2, 1])) == []


@pytest.mark.parametrize(
    ("law", "y", "words"),
    [("Normal(m, 1)", RATINGS, "discrete"), ("Poisson(m)", 4 - RATINGS, "different values")],
)
def test_the_true_reason_against_comparing_ratings_is_given(law, y, words):
    with pytest.raises(InputError, match=words):
        compared(ordinal(RATINGS), plain(law, y))

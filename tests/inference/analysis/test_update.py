import pytest

from inference.analysis.prediction.update import updated
from inference.model.table import read_json
from schemas.limits import UNLIMITED
from schemas.prediction import UpdateRequest
from tests.support.asking import fit_from

MODEL = ["y ~ Normal(a * x, 1)", "k ~ Poisson(rate)", "a ~ Normal(0, 1)", "rate ~ Gamma(1, 1)"]
OLD = {"y": [1, 2, 3], "x": [1, 2, 4], "k": [0, 1, 2], "note": ["a", "b", "c"]}


@pytest.mark.parametrize(
    ("new", "counts", "dropped"),
    [
        ({"y": [4, 5], "x": [5, 6], "k": [3, 4]}, [3, 4], []),
        ({"y": [4, 5], "x": [5, 6], "k": [3]}, [3], []),
        ({"y": [4, None, 5], "x": [5, 7, 6], "k": [3, 9, 4]}, [3, 4], [4]),
    ],
)
def test_two_responses_gain_rows_beside_an_unused_column(new, counts, dropped):
    fit = fit_from(MODEL, OLD, {"a": [1] * 8, "rate": [1] * 8})
    request = UpdateRequest(data=new, missing="drop")
    task, model = updated(fit, request, read_json(new, UNLIMITED), UNLIMITED)
    assert model.table.numbers("y").tolist() == [1, 2, 3, 4, 5]
    assert model.table.numbers("k").tolist() == [0, 1, 2, *counts]
    assert task.recipe.dropped_rows == dropped

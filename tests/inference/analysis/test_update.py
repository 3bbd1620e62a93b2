import numpy as np
import pytest

from bayesd.inference.analysis.prediction.update import updated
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.tables.table import read_json
from bayesd.schemas.errors import InputError
from bayesd.schemas.limits import UNLIMITED
from bayesd.schemas.prediction import UpdateRequest
from tests.support.asking import fit_from
from tests.support.fitting import fit_of, model_of, plain, prepared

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
    task, model = updated(FitView(fit), request, read_json(new, UNLIMITED), UNLIMITED)
    assert model.table.numbers("y").tolist() == [1, 2, 3, 4, 5]
    assert model.table.numbers("k").tolist() == [0, 1, 2, *counts]
    assert task.recipe.dropped_rows == dropped


def after(model, old, new):
    request = UpdateRequest(data=plain(new))
    return updated(
        FitView(fit_of(model, old)), request, read_json(request.data, UNLIMITED), UNLIMITED
    )


@pytest.mark.parametrize(("end", "is_joint"), [(5, False), (30, True)])
def test_a_spline_keeps_its_knots_until_the_rows_outgrow_them(end, is_joint):
    model, x = {"formula": "y ~ bs(x, df=6)"}, np.r_[np.linspace(0, 5, 30), np.linspace(4, end, 50)]
    rows = {"x": x, "y": np.sin(x) + np.random.default_rng(0).normal(0, 0.3, 80)}
    old, new = ({k: v[part] for k, v in rows.items()} for part in (slice(30), slice(30, None)))
    assert after(model, old, new)[1].frozen == model_of(model, rows if is_joint else old).frozen


def test_new_rows_of_weight_zero_are_dropped_too():
    old = {"y": [1, 2, 4, 3], "g": list("abab"), "n": [2, 0, 3, 4]}
    new = {"y": [9, 5], "g": list("cb"), "n": [0, 2]}
    task, model = after({"formula": "y | weights(n) ~ g"}, old, new)
    assert task.recipe.dropped_rows == [1, 4]
    assert model.table.numbers("y").tolist() == [1, 4, 3, 5]


def test_a_new_category_of_the_response_needs_a_new_fit():
    with pytest.raises(InputError, match=r"holds '4' in row 0.* send all the rows to /fit"):
        after({"formula": "y ~ 1", "family": "cumulative"}, {"y": [1, 2, 3] * 5}, {"y": [4, 2]})


@pytest.mark.parametrize("terms", ["season(t, period=7)", "trend(t)", "(season(t, period=7)||g)"])
def test_a_season_and_a_trend_grow_with_the_rows(terms):
    """The shop opens at weekends too, after its first four weeks."""
    t = np.r_[np.flatnonzero(np.arange(28) % 7 < 5), 28:100]
    rows = {"t": t, "y": np.random.default_rng(0).normal(size=len(t)), "g": t % 3}
    old, new = ({k: v[part] for k, v in rows.items()} for part in (slice(20), slice(20, None)))
    task, model = after(source := {"formula": f"y ~ {terms}"}, old, new)
    whole = prepared(source, rows)[0].recipe
    assert (task.recipe.statements, model.frozen) == (whole.statements, whole.frozen)


@pytest.mark.parametrize(("zero", "other"), [(1, 0), (0, 2)])
def test_new_rows_keep_to_the_coding_of_the_status(zero, other):
    model = {"formula": "Surv(t, status) ~ 1", "family": "exponential"}
    old = {"t": [1, 2, 4], "status": [zero, zero + 1, zero + 1]}
    assert after(model, old, {"t": [3], "status": [1]})[1].rows == 4
    with pytest.raises(InputError, match="0 or 1 throughout"):
        after(model, old, {"t": [3], "status": [other]})

"""`.` for the other columns, and `cbind` for successes and failures."""

import numpy as np
import pytest

from bayesd.inference.preparation import prepare_again
from bayesd.inference.tables.table import read_json
from bayesd.schemas.limits import Limits
from tests.inference.model.reading import refusal
from tests.support.asking import ask
from tests.support.fitting import fit_of, plain, prepared

rng = np.random.default_rng(0)
y, x, z = rng.normal(size=(3, 40))
k = rng.binomial(10, 0.3, 40)
DATA = {"y": y, "x": x, "z": z}
COUNTS = {"k": k, "f": 10 - k, "n": 0 * k + 10, "x": x}


def statements(formula, data, family="gaussian"):
    return prepared({"formula": formula, "family": family}, data)[0].recipe.statements


@pytest.mark.parametrize(
    ("typed", "meant", "more"),
    [
        ("y ~ . - z", "y ~ x", {"z": [None] * 40}),
        ("y ~ . - y", "y ~ x + z", {"": list(range(40))}),
        ("y ~ .^2", "y ~ x * z", {}),
        ("y ~ (. - z)^2", "y ~ x", {}),
        ("y ~ . + (1|g)", "y ~ x + z + g + (1|g)", {"g": list("abcd") * 10}),
        ("y | weights(w) ~ 0 + .", "y | weights(w) ~ 0 + x + z", {"w": k + 1}),
        ("y ~ . - `km/h`", "y ~ x + z + `data.a` + `and`", {"km/h": k, "data.a": x**2, "and": k}),
        (["y ~ .", "sigma ~ . - x"], ["y ~ x + z", "sigma ~ z"], {}),
    ],
)
def test_a_dot_gives_the_statements_of_its_columns(typed, meant, more):
    assert statements(typed, DATA | more) == statements(meant, DATA | more)


@pytest.mark.parametrize(
    ("typed", "more", "words"),
    [
        ("y ~ . - zz", {}, "no column 'zz'"),
        ("y ~ . - x:z", {}, "not among those before it"),
        ("y ~ .", {"short": [1, 2, 3]}, "'short' has 3 rows"),
    ],
)
def test_a_dot_names_the_column_at_fault(typed, more, words):
    assert words in refusal({"formula": typed}, plain(DATA | more)).message


@pytest.mark.parametrize("typed", ["y ~ . - z", "y ~ .^2 - z - x:z"])
def test_an_update_scales_the_defaults_again_without_a_column_that_was_left_out(typed):
    recipe, larger = prepared({"formula": typed}, DATA)[0].recipe, {"y": 100 * y, "x": x}
    task, _ = prepare_again(recipe, read_json(plain(larger), Limits()), Limits())
    assert task.recipe.statements == statements("y ~ x", larger)


@pytest.mark.parametrize(
    ("left", "trials"),
    [
        ("cbind(k, n - k)", "n"),
        ("cbind(yes=k, no=(n - k))", "n"),
        ("cbind(k, (2 * n - 5 - k))", "2 * n - 5"),
    ],
)
def test_failures_that_subtract_the_successes_give_the_trials(left, trials):
    typed, meant = (f"{each} ~ . - f" for each in (left, f"k | trials({trials})"))
    assert statements(typed, COUNTS, "binomial") == statements(meant, COUNTS, "binomial")


def test_a_column_of_failures_gives_the_answers_that_the_trials_do():
    counted, given = (
        fit_of({"formula": f"{left} ~ x", "family": "binomial"}, COUNTS)
        for left in ("cbind(k, f)", "k | trials(n)")
    )
    assert counted.task.recipe.statements[1:] == given.task.recipe.statements[1:]
    rows = {"x": [0], "k": [5], "f": [15], "n": [20]}
    for answer in (
        lambda fit: ask(fit, "effects", variable="x")["predictions"][0]["mean"],
        lambda fit: ask(fit, "predict", data=rows)["predictions"]["k"][0]["expected"]["mean"],
        lambda fit: ask(fit, "loo")["elpd"],
    ):
        assert answer(counted) == pytest.approx(answer(given), rel=0.01)


def test_computed_successes_are_refused():
    model = {"formula": "cbind(n - k, k) ~ x", "family": "binomial"}
    assert "swap the two" in refusal(model, plain(COUNTS)).message

"""`mo(x)`, against its definition and an exact posterior."""

import json
from functools import reduce
from operator import getitem

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bayesd.inference.graph.evaluator import Program
from bayesd.schemas.errors import InputError
from tests.inference.model.reading import refusal
from tests.support.asking import ask
from tests.support.environment import shared
from tests.support.fitting import LIMIT, draws_of, fit_of, model_of, plain

rng = np.random.default_rng(0)
ROWS = 60
ORDER = ["low", "mid", "high"]
rank, z, g = rng.integers(0, 3, ROWS), rng.normal(size=ROWS), rng.integers(0, 2, ROWS)
DATA = {
    "y": rng.normal(np.array([0, 0.4, 2])[rank]),
    "x": np.array(ORDER)[rank],
    "k": np.array([2, 3, 6])[rank],
    "z": z,
    "g": np.array(["a", "b"])[g],
}
LEVELS = {"x": ["none", *ORDER]}


def rise(shares, steps=rank):
    return len(shares) * np.r_[0, np.cumsum(shares)][steps]


ONE, TWO, FOUR = [0.2, 0.8], [0.7, 0.3], [0.1, 0.2, 0.3, 0.4]
MAIN = {"mo(x)": 2, "mo(x)_simplex": ONE}


@pytest.mark.parametrize(
    ("terms", "values", "expected"),
    [
        ("mo(x)", MAIN, 2 * rise(ONE)),
        ("mo(k)", {"mo(k)": 2, "mo(k)_simplex": FOUR}, 2 * rise(FOUR, DATA["k"] - 2)),
        ("mo(ordered(g))", {"mo(ordered(g))": 2}, 2 * g),
        (
            "mo(x) * z",
            MAIN | {"mo(x):z": 3, "mo(x):z_simplex": TWO},
            2 * rise(ONE) + 3 * rise(TWO) * z,
        ),
        (
            'mo(x, id="own") * z',
            {"mo(x)": 2, "mo(x):z": 3, "own_simplex": ONE},
            (2 + 3 * z) * rise(ONE),
        ),
        (
            "mo(x) * g",
            MAIN | {"mo(x):g": [3], "mo(x):g_simplex": [TWO]},
            2 * rise(ONE) + 3 * rise(TWO) * g,
        ),
        (
            "mo(x):g",
            {"mo(x):g": [2, 3], "mo(x):g_simplex": [ONE, TWO]},
            np.where(g, 3 * rise(TWO), 2 * rise(ONE)),
        ),
        ("mo(x) + (0 + mo(x)|g)", MAIN | {"mo(x)|g": [-1, 1]}, (1 + 2 * g) * rise(ONE)),
    ],
)
def test_the_mean_is_brmss(terms, values, expected):
    model = model_of({"formula": f"y ~ {terms}"}, DATA, levels=LEVELS)
    assert values.keys() <= model.variables.keys()
    draw = {
        name: np.broadcast_to(values.get(name, 0), (1, *each.node.shape)).astype(float)
        for name, each in model.variables.items()
    }
    [mean] = Program([model.derived["mu"]], model.table)(draw)
    np.testing.assert_allclose(mean[:, 0], expected, atol=1e-12)


def test_the_posterior_is_that_of_quadrature_and_new_rows_keep_the_order():
    priors = {"mo(x)": "normal(0, 2)", "mo(x)_simplex": "dirichlet(c(2, 1))"}
    model = {"formula": ["y ~ 0 + mo(x)", "sigma = 1"], "priors": priors}
    fit = fit_of(model, DATA, fields={"levels": LEVELS})
    step, share = np.meshgrid(np.linspace(-1, 3, 200), np.arange(0.5, 100) / 100)
    means = 2 * step[..., None] * np.stack([0 * share, share, 0 * share + 1], axis=-1)
    logs = stats.norm.logpdf(DATA["y"], means[..., rank]).sum(axis=-1)
    weights = np.exp(logs) * stats.norm.pdf(step, 0, 2) * share
    for name, grid in {"mo(x)": step, "mo(x)_simplex[mid]": share}.items():
        draws, ess = draws_of(fit, name), fit.posterior.mixing.ess_bulk.min()
        assert (
            abs(draws.mean() - np.average(grid, weights=weights)) < LIMIT * draws.std() / ess**0.5
        )
    [row] = ask(fit, "predict", data={"x": ["high"]})["predictions"]["y"]
    assert row["expected"]["mean"] == pytest.approx(2 * draws_of(fit, "mo(x)").mean(), rel=0.01)
    assert [each["value"] for each in ask(fit, "effects", variable="x")["predictions"]] == ORDER
    with pytest.raises(InputError, match="'none'"):
        ask(fit, "predict", data={"x": ["none"]})


def test_the_reference_case_is_met():
    _, step, call = json.loads(shared("formulas", "monotonic.json").read_text())["steps"]
    data = pd.read_csv(shared("data", "monotonic.csv")).to_dict("list")
    fit = fit_of(step["fit"]["model"], data, fields={"levels": step["fit"]["levels"]})
    assert fit.converged
    reply = ask(fit, "summary") | ask(fit, "predict", **call["body"])
    for path, (lower, upper) in (step["expect"] | call["expect"]).items():
        keys = (int(key) if key.isdigit() else key for key in path.split("/"))
        assert lower <= reduce(getitem, keys, reply) <= upper, path
    rise = ask(fit, "query", expressions={"rise": "3 * `mo(alcgp)`"})["results"]["rise"]
    assert rise["mean"] == pytest.approx(3 * draws_of(fit, "mo(alcgp)").mean())


def test_a_whole_number_that_no_row_held_is_predicted_only_within_the_range():
    fit = fit_of({"formula": "y ~ mo(k)"}, DATA)
    rows = ask(fit, "predict", data={"k": [3, 4, 5, 6]})["predictions"]["y"]
    assert np.diff([row["expected"]["mean"] for row in rows]).min() > 0
    for outside in (7, 2.5):
        with pytest.raises(InputError, match="no value"):
            ask(fit, "predict", data={"k": [outside]})


@pytest.mark.parametrize(
    ("terms", "priors", "words"),
    [
        ("mo(x)", {}, '"levels": {"x"'),
        ("mo(factor(x))", {}, '"levels": {"x"'),
        ("mo(z)", {}, "whole numbers"),
        ("mo(k + 1)", {}, "a column alone"),
        ("mo(income)", {}, "limit"),
        ("mo(flat)", {}, "same in every row"),
        ("mo(k):poly(z, 2)", {}, "I(z^2)"),
        ("(mo(k)|g)", {}, "main effect"),
        ("mo(k)", {"mo(k)_simplex": "Dirichlet([1, 1])"}, "Dirichlet([1, 1, 1, 1])"),
        ("mo(k)", {"mo(k)_simplex": "normal(0, 1)"}, "Dirichlet([1, 1, 1, 1])"),
    ],
)
def test_what_has_no_order_or_no_meaning_is_refused(terms, priors, words):
    data = plain(DATA | {"income": 10**9 * rank, "flat": 0 * rank})
    assert words in refusal({"formula": f"y ~ {terms}", "priors": priors}, data).message

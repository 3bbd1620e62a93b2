"""Intermediate values take bounded memory, and splitting a batch changes no value."""

import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest
from scipy import stats

from bayesd.inference.analysis import preview
from bayesd.inference.graph import algebra, evaluator, stages
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.evaluator import Program, Rows
from bayesd.inference.graph.nodes import Apply, Numbers, Parameter, constant, walk
from bayesd.inference.latent.latent_model import LatentModel
from bayesd.inference.model.distributions.location_scale import NORMAL
from bayesd.inference.model.laws import Distribution
from bayesd.inference.model.prior import draw_prior
from bayesd.inference.structure.affine import TooLarge
from bayesd.inference.structure.latent_gaussian import find_latent_gaussian
from bayesd.inference.tables.table import read_json
from bayesd.schemas.limits import UNLIMITED
from tests.inference.model.reading import log_likelihood, refusal
from tests.support.asking import ask, fit_from
from tests.support.fitting import assert_posterior, fit_of, model_of, plain, prepared

RNG = np.random.default_rng(0)
DATA = {"x": RNG.normal(size=40), "y": RNG.normal(size=40), "X": RNG.normal(size=(40, 200))}
WIDE = "b ~ Normal(0, 1, shape=200)"
# With 1,000 draws, each holds 300 MB or more if it is evaluated in one piece.
SWELLING = {
    "shared": [WIDE, "y ~ Normal(sum(diag(b)), 1)"],
    "derived": [WIDE, "v = sum(diag(b))", "y ~ Normal(v, 1)"],
    "prior": [WIDE, "m ~ Normal(sum(diag(b)), 1)", "y ~ Normal(m, 1)"],
    "over all rows": [WIDE, "y ~ Normal(sum(X @ diag(b)), 1)"],
    "by row": [WIDE, "y ~ Normal((x * diag(b)) @ b @ b, 1)"],
    "handed to the rows": [WIDE, "y ~ Normal(X @ diag(b) @ b, 1)"],
}


@contextmanager
def at_most(megabytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < megabytes * 1e6
    finally:
        tracemalloc.stop()


def kernel(side):
    x = np.linspace(0, 10, side)
    return np.exp(-np.abs(x[:, None] - x))


@pytest.mark.parametrize("case", SWELLING)
def test_a_check_is_bounded(case):
    task, model = prepared(SWELLING[case], DATA, sampling={"seed": 1})
    with at_most(60):
        assert preview.check(task, model, 1).prior_predictive["y"]


def test_a_check_of_a_large_diagonal_gives_the_right_prior():
    task, model = prepared(["b ~ Normal(0, 1, shape=450)", "v = sum(diag(b))"])
    with at_most(60):
        found = preview.check(task, model, 1).prior["v"]
    assert found["sd"] == pytest.approx(450**0.5, rel=4.5 / 2000**0.5)


@pytest.mark.parametrize("case", ["derived", "handed to the rows"])
def test_the_results_of_a_fit_are_bounded(case):
    b = np.random.default_rng(1).normal(size=(1000, 200)) / 20
    mean = b.sum(axis=1)[None] if case == "derived" else DATA["X"] @ b.T**2
    with at_most(100):  # Up to four threads each hold a part.
        fit = fit_from(SWELLING[case], DATA, {"b": b})
        predicted = ask(fit, "predict", data=DATA)["predictions"]["y"]
        total = ask(fit, "query", expressions={"t": "sum(diag(b))"})
        for route in ("waic", "ppc", "sensitivity"):
            ask(fit, route)
    assert total["results"]["t"]["mean"] == pytest.approx(b.sum(axis=1).mean())
    expected = [row["expected"]["mean"] for row in predicted]
    np.testing.assert_allclose(expected, np.broadcast_to(mean.mean(axis=1), 40), atol=1e-9)


def test_a_wide_value_from_new_rows_is_not_kept_for_all_of_them():
    fitted, new = (read_json({"x": [*range(rows)]}, UNLIMITED) for rows in (2, 2000))
    wide = apply("*", Numbers(("x",), rows=2000), constant(np.ones(20_000)))
    node = algebra.reduce("sum", apply("*", wide, Parameter("a")))
    with at_most(60):
        [found] = Program([node], fitted, Rows(new, count=2000))({"a": np.array([2.0])})
    np.testing.assert_allclose(found[:, 0], 40_000 * np.arange(2000))


def test_a_draw_among_many_categories_is_bounded():
    statements = [f"p ~ Dirichlet({[1] * 500})", "y ~ Categorical(p)"]
    model = model_of(statements, {"y": [0] * 300})
    values = draw_prior(model.variables.values(), model.table, 1000, RNG)
    with at_most(60):
        Program([model.observations["y"].draw()], model.table)(values, RNG)


def test_a_normal_vector_of_300_rows_is_fitted():
    matrix = kernel(300)
    y = 2 * np.linalg.cholesky(matrix) @ np.random.default_rng(2).normal(size=300)
    with at_most(250):
        fit = fit_of(["v ~ InverseGamma(3, 2)", "y ~ MvNormal(0, v * K)"], {"y": y, "K": matrix})
    assert fit.converged
    squares = y @ np.linalg.solve(matrix, y)
    assert_posterior(fit, "v", stats.invgamma(3 + 150, scale=2 + squares / 2))


@pytest.mark.parametrize(
    "argument", ["t^2 * K", "K * t * t", "2 * K / (2 / t^2)", "t^2 * (K + 0 * t)", "tau=t^-2 * P"]
)
def test_a_multiple_of_a_fixed_matrix_is_factored_once(argument):
    y, matrix = DATA["y"][:5], kernel(5)
    data = {"y": y, "K": matrix, "P": np.linalg.inv(matrix).round(14)}
    model = model_of(["t ~ HalfNormal(1)", f"y ~ MvNormal(0, {argument})"], data)
    exact = stats.multivariate_normal(cov=1.5**2 * matrix).logpdf(y)
    assert log_likelihood(model, {"t": 1.5}) == pytest.approx(exact)
    operations = {n.operation for n in walk([model.log_joint]) if isinstance(n, Apply)}
    assert ("cholesky" in operations) == ("+" in argument)


def test_a_large_covariance_that_varies_freely_is_evaluated_but_not_expanded():
    y, matrix = np.sin(np.arange(300)), kernel(300)
    model = model_of(["r ~ LogNormal(0, 1)", "y ~ MvNormal(0, K^r)"], {"y": y, "K": matrix})
    exact = stats.multivariate_normal(cov=matrix**1.5).logpdf(y)
    assert log_likelihood(model, {"r": 1.5}) == pytest.approx(exact)
    latent = LatentModel.of(model, find_latent_gaussian(model, reweight=False, approximate=False))
    with at_most(100), pytest.raises(TooLarge):
        latent.collapsed(np.zeros(1))


def test_a_multiple_of_a_matrix_that_is_not_symmetric_is_still_refused():
    statements = ["t ~ HalfNormal(1)", "y ~ MvNormal(0, t * K)"]
    assert "symmetric" in refusal(statements, {"y": [1, 2], "K": [[2, 0], [1, 2]]}).message


@pytest.fixture
def split_finely(monkeypatch):
    def change(entries):
        for module in (stages, evaluator):
            for name in ("MOST_ENTRIES", "PART_ENTRIES"):
                monkeypatch.setattr(module, name, entries)
        monkeypatch.setattr(stages, "IN_PROPORTION", 0)

    return change


@pytest.mark.parametrize("entries", [1, 50, 700, 9000])
@pytest.mark.parametrize("case", SWELLING)
def test_splitting_changes_no_value(split_finely, case, entries):
    data = {
        name: cells[:11, ..., :6] if cells.ndim > 1 else cells[:11] for name, cells in DATA.items()
    }
    model = model_of([text.replace("200", "6") for text in SWELLING[case]], data)
    values = draw_prior(model.variables.values(), model.table, 23, np.random.default_rng(0))
    y = model.observations["y"]
    nodes = [y.log_likelihood(), y.value, model.log_joint, *model.reported.values()]
    whole = Program(nodes, model.table)(values)
    split_finely(entries)
    program = Program(nodes, model.table)
    for found, expected in zip(program(values), whole, strict=True):
        np.testing.assert_allclose(found, expected, strict=True)
    for rows, outputs in program.blocks(values):
        for found, expected in zip(outputs, whole, strict=True):
            np.testing.assert_allclose(found, expected[rows] if len(expected) > 1 else expected)


def test_a_shared_random_value_is_the_same_in_every_block(split_finely):
    split_finely(10)
    table = read_json(plain({"x": np.ones(30)}), UNLIMITED)
    shared = Distribution(NORMAL, {"mu": constant(0), "sigma": constant(1)}).draw((), None)
    program = Program([apply("*", shared, Numbers(("x",), rows=30))], table)
    blocks = [block for _, [block] in program.blocks({"": np.empty(50)}, RNG)]
    assert len(blocks) > 1
    assert len(np.unique(np.concatenate(blocks), axis=0)) == 1
    assert len(np.unique(blocks[0])) == 50

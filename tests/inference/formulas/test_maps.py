"""Priors on a map, against dense normal distributions."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import linalg, stats

from bayesd.inference.graph.evaluator import Program
from bayesd.inference.model.prior import draw_prior
from bayesd.inference.numerics.graphs import Graph
from bayesd.inference.preparation import prepare_again
from bayesd.inference.tables.table import read_json
from bayesd.schemas.errors import InputError
from bayesd.schemas.limits import Limits
from tests.statistical.forms.curves import lattice
from tests.support.asking import ask
from tests.support.fitting import (
    LIMIT,
    assert_posterior,
    codes_of,
    draws_of,
    fit_of,
    model_of,
    plain,
)

# A ring of five with a chord, a pair, and the island h. No row holds c.
W = {"from": list("abcdeafb"), "to": list("bcdeacga")}
AREAS = list("abdefgh") * 4
Y = np.random.default_rng(0).normal(size=28) + np.tile([2, 1, 0, 1, -1, 0, 3], 4)
DATA, FIELDS = (
    {"y": Y, "area": AREAS},
    {"tables": {"W": {"from": [*W["from"], "h"], "to": [*W["to"], None]}}},
)
NEAR = np.zeros((8, 8))
NEAR[tuple([ord(each) - 97 for each in ends] for ends in W.values())] = 1
NEAR = np.maximum(NEAR, NEAR.T)


def intrinsic(scaled):
    blocks = []
    for part in (slice(0, 5), slice(5, 7)):
        own = np.linalg.pinv(np.diag(NEAR[part, part].sum(axis=0)) - NEAR[part, part])
        blocks.append(own / (stats.gmean(own.diagonal()) if scaled else 1) + 0.01 / len(own))
    return linalg.block_diag(*blocks, 1)


COVARIANCES = {
    "ICAR(W)": intrinsic(scaled=False),
    "ICAR(W, scaled=true)": intrinsic(scaled=True),
    "CAR(W, 0.8)": np.linalg.inv(np.diag(NEAR.sum(axis=0).clip(1)) - 0.8 * NEAR),
}


@pytest.mark.parametrize("prior", COVARIANCES)
def test_the_density_and_the_draws_are_those_of_the_dense_normal(prior):
    model = model_of(["y ~ Normal(u[area], 1)", f"u[area] ~ {prior}"], DATA, **FIELDS)
    order = [ord(label) - 97 for label in model.variables["u"].node.factors[-1].labels]
    covariance = COVARIANCES[prior][np.ix_(order, order)]
    draws = draw_prior(model.variables.values(), model.table, 2000, np.random.default_rng(0))
    white = np.linalg.solve(np.linalg.cholesky(covariance), draws["u"].T)
    assert np.abs(np.cov(white) - np.eye(8)).max() < LIMIT * (2 / 2000) ** 0.5
    [found] = Program([model.log_prior()], model.table)(draws)
    assert found[0] == pytest.approx(stats.multivariate_normal(cov=covariance).logpdf(draws["u"]))


@pytest.mark.parametrize("route", ["collapsed", "hamiltonian"])
@pytest.mark.parametrize("prior", COVARIANCES)
def test_the_posterior_is_exact_in_a_region_without_rows_too(prior, route):
    model = ["y ~ Normal(2 * u[area], 1)", f"u[area] ~ {prior}"]
    fit = fit_of(model, DATA, fields=FIELDS, route=route)
    design = 2 * np.eye(8)[[ord(area) - 97 for area in AREAS]]
    covariance = np.linalg.inv(np.linalg.inv(COVARIANCES[prior]) + design.T @ design)
    for place in (0, 2, 7):
        exact = stats.norm((covariance @ design.T @ Y)[place], covariance[place, place] ** 0.5)
        assert_posterior(fit, f"u[{chr(97 + place)}]", exact)


def test_a_large_map_has_the_determinants_and_variances_of_the_dense_one():
    graph = Graph(625, np.array(lattice(25)))
    laplacian = (graph.incidence.T @ graph.incidence).toarray()
    degrees, (values, weights) = np.diag(graph.degrees), graph.spectrum()
    for rho in (0.01, 0.33, 0.87, 0.9993):
        exact = (
            np.linalg.slogdet(degrees - rho * (degrees - laplacian))[1]
            - np.log(graph.degrees).sum()
        )
        assert weights @ np.log1p(-rho * values) == pytest.approx(exact, abs=1e-3)
    typical = stats.gmean(np.linalg.pinv(laplacian, hermitian=True).diagonal())
    assert graph.typical_variances() == pytest.approx([typical], rel=0.02)


@pytest.mark.parametrize("kind", ["icar", "bym2", "escar"])
def test_a_region_on_the_map_is_predicted_and_one_off_it_refused(kind):
    fit = fit_of({"formula": f'y ~ car(W, gr=area, type="{kind}")'}, DATA, fields=FIELDS)
    assert (fit.converged, codes_of(fit)) == (True, set())
    seen, unseen = ask(fit, "predict", data={"area": ["a", "c"]})["predictions"]["y"]
    assert unseen["expected"]["sd"] > seen["expected"]["sd"]
    with pytest.raises(InputError, match="has not seen"):
        ask(fit, "predict", data={"area": ["z"]})


def test_a_square_table_is_the_same_map():
    square = {"name": list("hgfedcba")} | dict(zip("abcdefgh", NEAR[::-1].T.tolist(), strict=True))
    statements = ["y ~ Normal(u[area], 1)", "u[area] ~ ICAR(W)"]
    graphs = [
        model_of(statements, DATA, **own).variables["u"].prior.graph
        for own in (FIELDS, {"tables": {"W": square}})
    ]
    assert np.array_equal(graphs[0].edges, graphs[1].edges)


@pytest.mark.parametrize(
    ("tables", "advice"),
    [
        ({}, "Send it beside the data"),
        ({"W": W}, "the data hold h, which table 'W' lacks, while that holds c"),
        ({"W": W | {"weight": [1] * 8}}, "two columns of neighbouring labels"),
        ({"W": {"a": list("abdefgh"), "b": list("abdefgh")}}, "no pair of neighbours"),
    ],
)
def test_a_map_that_does_not_suit_the_data_is_refused(tables, advice):
    with pytest.raises(InputError, match=advice):
        model_of({"formula": "y ~ car(W, gr=area)"}, DATA, tables=tables)


def test_two_large_components_are_collapsed_exactly_with_their_evidence():
    first, second = (np.r_[ends, ends + 121] for ends in lattice(11))
    laplacian = (own := Graph(242, np.array([first, second])).incidence.toarray()).T @ own
    covariance = np.linalg.pinv(laplacian, hermitian=True) + np.kron(
        np.eye(2), np.full((121, 121), 0.01 / 121)
    )
    y = np.random.default_rng(0).normal(size=242) + np.repeat([3, 4], 121)
    model = ["y ~ Normal(a + u[area], 1)", "a ~ Normal(0, 5)", "u[area] ~ ICAR(W)"]
    fields = {"tables": {"W": {"a": first.tolist(), "b": second.tolist()}}}
    fit = fit_of(model, {"y": y, "area": np.arange(242)}, fields=fields, route="collapsed")
    marginal = covariance + 25 + np.eye(242)
    for name, across, own in (
        ("a", np.full(242, 25), 25),
        ("u[130]", covariance[130], covariance[130, 130]),
    ):
        gain = np.linalg.solve(marginal, across)
        assert_posterior(fit, name, stats.norm(gain @ y, (own - gain @ across) ** 0.5))
    exact = stats.multivariate_normal(cov=marginal).logpdf(y)
    assert ask(fit, "evidence")["log_evidence"] == pytest.approx(exact, abs=0.01)


@pytest.mark.parametrize("kind", ["icar", "bym2", "escar"])
def test_each_part_has_its_own_level(kind):
    first, second = (np.r_[ends, ends + 16].tolist() for ends in lattice(4))
    y = np.random.default_rng(1).poisson(np.repeat([100, 272], 16))
    model = {"formula": f'y ~ car(W, gr=area, type="{kind}")', "family": "poisson"}
    data = {"y": y[1:-1], "area": np.arange(1, 31)}
    fit = fit_of(model, data, fields={"tables": {"W": {"a": first, "b": second}}})
    rows = [
        row["expected"] for row in ask(fit, "predict", data={"area": [0, 31]})["predictions"]["y"]
    ]
    assert fit.converged
    assert [row["mean"] for row in rows] == pytest.approx([100, 272], rel=0.1)
    assert all(row["sd"] < 0.1 * row["mean"] for row in rows)
    assert draws_of(fit, "car(W)_part[16]").mean() == pytest.approx(1, abs=0.15)


CHAIN = {"tables": {"W": {"from": list("ABCDEFG"), "to": list("BCDEFGH")}}}
COUNTS = {"area": [*"ABCDEFGH", "isle"], "y": [10, 12, 15, 19, 25, 30, 28, 33, 20]}
BYM2 = {"formula": 'y ~ car(W, gr=area, type="bym2")', "family": "poisson"}


def test_an_island_that_only_the_data_hold_stays_on_the_map_and_no_other_joins_it():
    fit = fit_of(BYM2, COUNTS, fields=CHAIN)
    scored = ask(fit, "kfold", k=3)
    listed = {"W": {"from": [*"ABCDEFG", "isle"], "to": [*"BCDEFGH", None]}}
    assert scored == ask(fit_of(BYM2, COUNTS, fields={"tables": listed}), "kfold", k=3)
    more = read_json(plain({"area": [*COUNTS["area"], "J"], "y": [*COUNTS["y"], 9]}), Limits())
    more = replace(more, attached=fit.task.model().table.attached)
    with pytest.raises(InputError, match="has no region J"):
        prepare_again(fit.task.recipe, more, Limits())


def test_a_region_in_another_case_is_no_island():
    with pytest.raises(InputError, match="hold c, which table 'W' lacks, while that holds C"):
        model_of(BYM2, COUNTS | {"area": [*"ABCDEFGHc"]}, **CHAIN)

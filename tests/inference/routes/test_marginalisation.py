"""Discrete parameters that are summed out of the graph, against sums by hand."""

from itertools import product

import numpy as np
import pytest
from scipy import special, stats

from bayesd.inference.structure.marginalisation import Marginalised
from tests.support.exact import on_grid
from tests.support.fitting import LIMIT, assert_posterior, draws_of, fit_of, model_of, routes_of

Y = np.array([-0.4, 0.3, 2.9, 1.4, 3.3, 0.1, 2.2, 1.1])
M = np.linspace(-6, 8, 1400)


def sampled(model, data):
    fit = fit_of(model, data, route="hamiltonian")
    assert fit.converged
    return fit


def assert_mean(fit, values, exact):
    size = min(np.nanmin(fit.posterior.mixing.ess_bulk), len(values))
    assert abs(values.mean() - exact) <= LIMIT * max(values.std(), size**-0.5) / np.sqrt(size)


def test_each_row_has_its_own_label():
    model = ["y ~ Normal(m * z[row], 1)", "z[row] ~ Bernoulli(0.3)", "m ~ Normal(2, 1)"]
    rows = np.array([3, 0, 1, 2, 7, 6, 5, 4])
    fit = sampled(model, {"y": Y, "row": rows})
    off, on = 0.7 * stats.norm.pdf(Y), 0.3 * stats.norm.pdf(Y, M[:, None])
    logs = np.log(off + on).sum(axis=1) + stats.norm.logpdf(M, 2)
    assert_posterior(fit, "m", on_grid(M, logs))
    mass = special.softmax(logs)
    for row, chances in zip(rows, (on / (off + on)).T, strict=True):
        label = draws_of(fit, f"z[{row}]")
        assert_mean(fit, label, mass @ chances)
        assert_mean(fit, label * draws_of(fit, "m"), mass @ (chances * M))


def test_rows_of_one_group_share_a_label_of_three_values():
    model = ["y ~ Normal(m * z[g], 1)", "z[g] ~ Categorical([0.5, 0.3, 0.2])", "m ~ Normal(2, 1)"]
    g = np.array([0, 0, 1, 2, 1, 0, 1, 2])
    fit = sampled(model, {"y": Y, "g": g})
    cases = np.array(list(product(range(3), repeat=3)))
    logs = stats.norm.logpdf(Y, M[:, None, None] * cases[:, g]).sum(axis=2)
    logs += np.log([0.5, 0.3, 0.2])[cases].sum(axis=1) + stats.norm.logpdf(M, 2)[:, None]
    assert_posterior(fit, "m", on_grid(M, special.logsumexp(logs, axis=1)))
    mass = special.softmax(logs).sum(axis=0)
    for k, value in product(range(3), repeat=2):
        assert_mean(fit, draws_of(fit, f"z[{k}]") == value, mass @ (cases[:, k] == value))


@pytest.mark.parametrize(
    ("spelling", "spike"),
    [
        (["y ~ Normal(X @ b, 1)", "b ~ Normal(0, where(z, 1, 0.1), shape=3)"], 0.1),
        (["y ~ Normal(X @ (b * z), 1)", "b ~ Normal(0, 1, shape=3)"], 0),
    ],
)
def test_spike_and_slab_has_its_inclusion_probabilities(spelling, spike):
    rng = np.random.default_rng(0)
    design = rng.normal(size=(20, 3)) + rng.normal(size=(20, 1))
    y = rng.normal(design @ [0.7, 0.3, 0])
    fit = sampled([*spelling, "z ~ Bernoulli(0.4, shape=3)"], {"X": design, "y": y})
    cases = np.array(list(product([0, 1], repeat=3)))
    covariances = (design * np.where(z, 1, spike**2) @ design.T + np.eye(20) for z in cases)
    logs = np.array([stats.multivariate_normal(cov=each).logpdf(y) for each in covariances])
    mass = special.softmax(logs + stats.bernoulli.logpmf(cases, 0.4).sum(axis=1))
    drawn = np.array([draws_of(fit, f"z[{k}]") for k in range(3)]).T
    for case, share in zip(cases, mass, strict=True):
        assert_mean(fit, (drawn == case).all(axis=1), share)


def test_a_prior_scale_may_be_discrete():
    model = ["y ~ Normal(u[g], 1)", "u[g] ~ Normal(0, k / 2)", "k ~ DiscreteUniform(1, 6)"]
    fit = sampled(model, {"y": Y, "g": np.arange(8)})
    scales = np.arange(1, 7) / 2
    mass = special.softmax(stats.norm.logpdf(Y[:, None], 0, np.hypot(1, scales)).sum(axis=0))
    for k, share in enumerate(mass, 1):
        assert_mean(fit, draws_of(fit, "k") == k, share)
    assert_mean(fit, draws_of(fit, "u[4]"), Y[4] * mass @ (scales**2 / (1 + scales**2)))


def test_linked_variables_are_drawn_together():
    model = ["y ~ Normal(m + i - j, 2)", "i ~ Binomial(3, 0.4)", "m ~ Normal(0, 0.7)"]
    fit = sampled([*model, "j ~ Bernoulli(0.2 + 0.2 * i)"], {"y": Y})
    i, j = np.array(list(product(range(4), range(2)))).T
    logs = stats.norm.logpdf(Y[:, None, None], M[:, None] + i - j, 2).sum(axis=0)
    logs += stats.binom.logpmf(i, 3, 0.4) + stats.bernoulli.logpmf(j, 0.2 + 0.2 * i)
    logs += stats.norm.logpdf(M, 0, 0.7)[:, None]
    assert_posterior(fit, "m", on_grid(M, special.logsumexp(logs, axis=1)))
    for first, second, share in zip(i, j, special.softmax(logs).sum(axis=0), strict=True):
        assert_mean(fit, (draws_of(fit, "i") == first) & (draws_of(fit, "j") == second), share)


def test_too_many_cases_are_left_to_pymc():
    model = ["y ~ Normal(m + sum(z), 4)", "z ~ Bernoulli(0.3, shape=20)", "m ~ Normal(-3, 1)"]
    assert Marginalised.of(model_of(model, {"y": Y})) is None
    fit = fit_of(model, {"y": Y})
    assert routes_of(fit)[-1] == "nuts"
    count, m = np.arange(21), M - 4
    logs = stats.norm.logpdf(Y[:, None, None], m[:, None] + count, 4).sum(axis=0)
    logs += stats.binom.logpmf(count, 20, 0.3) + stats.norm.logpdf(m, -3)[:, None]
    assert_posterior(fit, "m", on_grid(m, special.logsumexp(logs, axis=1)))
    assert_mean(fit, draws_of(fit, "z[0]"), special.softmax(logs).sum(axis=0) @ count / 20)

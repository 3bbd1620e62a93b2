"""The shared sampler gives each part the posterior and the warnings that it would have alone."""

import numpy as np
import pytest
from scipy import special, stats

from bayesd.inference.engine import Start
from bayesd.inference.many import together
from bayesd.schemas.limits import Limits
from tests.support.batches import assert_alike, batch_of, divided, rows_of
from tests.support.fitting import LIMIT, assert_posterior, codes_of, draws_of, fit_of, routes_of

LENGTHS = {"a": 17, "b": 32, "c": 25, "d": 20}


@pytest.fixture
def data():
    rng = np.random.default_rng(3)
    part = np.repeat(list(LENGTHS), list(LENGTHS.values()))
    x, z, noise = rng.normal(size=(3, len(part)))
    n, exposure = rng.integers(1, 20, len(part)), rng.uniform(1, 50, len(part))
    columns = {
        "part": part,
        "x": x,
        "z": z,
        "y": 1 + x + noise,
        "g": np.resize(list("pqr"), len(part)),
        "n": n,
        "k": rng.binomial(n, special.expit(x)),
        "hit": rng.binomial(1, special.expit(x)),
        "exposure": exposure,
        "count": rng.poisson(exposure * np.exp(x / 2 - 1)),
        "se": rng.uniform(0.2, 2, len(part)),
    }
    order = rng.permutation(len(part))
    return {name: cells[order] for name, cells in columns.items()}


def put(data, label, **columns):
    return data | {n: np.where(data["part"] == label, own, data[n]) for n, own in columns.items()}


def shared(model, data, label):
    fit = batch_of(model, data).part(label)
    assert routes_of(fit) == ["together"]
    return fit


def test_parts_of_ragged_lengths_have_their_exact_posteriors(data):
    batch = batch_of(["y ~ Normal(a + b * x, se)", "a ~ Normal(0, 2)", "b ~ Normal(0, 2)"], data)
    for label in LENGTHS:
        own, fit = rows_of(data, label), batch.part(label)
        design = np.column_stack([np.ones(LENGTHS[label]), own["x"]]) / own["se"][:, None]
        covariance = np.linalg.inv(design.T @ design + np.eye(2) / 4)
        means = covariance @ design.T @ (own["y"] / own["se"])
        assert routes_of(fit) == ["together"]
        for name, mean, variance in zip("ab", means, covariance.diagonal(), strict=True):
            assert_posterior(fit, name, stats.norm(mean, np.sqrt(variance)))


def test_an_unknown_scale_has_its_exact_posterior(data):
    batch = batch_of(["y ~ Normal(1, s)", "s ~ HalfNormal(2)"], data)
    for label, rows in LENGTHS.items():
        squares = ((rows_of(data, label)["y"] - 1) ** 2).sum()
        variance = stats.geninvgauss((1 - rows) / 2, np.sqrt(squares) / 2, scale=2 * squares**0.5)
        edges = np.linspace(0.3, 5, 2000)
        middles = (edges[1:] + edges[:-1]) / 2
        exact = stats.rv_histogram((variance.pdf(middles**2) * middles, edges), density=True)
        assert routes_of(batch.part(label)) == ["together"]
        assert_posterior(batch.part(label), "s", exact)


@pytest.mark.parametrize(
    "model",
    [
        {"formula": "y ~ scale(x) + g"},
        {"formula": "k | trials(n) ~ x", "family": "binomial"},
        {"formula": "count ~ x + offset(log(exposure))", "family": "poisson"},
        ["y ~ Normal(a + b * (x - mean(x)), 1)", "a ~ Normal(max(x), 0.2)", "b ~ Normal(0, 1)"],
    ],
    ids=["levels", "trials", "offset", "statistics of the part"],
)
def test_a_part_is_as_it_would_be_alone(data, model):
    data = put(data, "c", y=1e6 * data["y"] + 1e9, g=np.char.replace(data["g"], "p", "s"))
    batch = batch_of(model, data)
    for label in "ac" if isinstance(model, dict) else "a":
        assert routes_of(batch.part(label)) == ["together"]
        assert_alike(batch.part(label), fit_of(model, rows_of(data, label)))


@pytest.mark.parametrize(
    "model", [{"formula": "y ~ x + z"}, {"formula": "y | se(se) ~ x + z"}], ids=["scale", "known"]
)
def test_a_flat_ridge_is_still_not_identified(data, model):
    data = put(data, "a", z=2 * data["x"])
    batch = batch_of(model, data)
    fit = batch.part("a")
    assert "not_identified" in codes_of(fit)
    assert_alike(fit, fit_of(model, rows_of(data, "a")))
    assert (routes_of(batch.part("b")), codes_of(batch.part("b"))) == (["together"], set())


@pytest.mark.parametrize("origin", ["data", "prior"])
@pytest.mark.parametrize("gap", [12.5, 13.6, 15])
def test_both_modes_count_where_a_prior_conflicts_with_the_data(gap, origin):
    """One mode follows the data. The other follows the prior, and has a wide scale."""
    rows, spread, start = 20, 0.1, 0 if origin == "data" else -gap
    data = {"part": np.repeat(list("abcd"), rows), "y": start + np.resize([-spread, spread], 80)}
    model = ["y ~ Normal(m, s)", f"m ~ Normal({start + gap}, 1)", "s ~ HalfCauchy(2)"]
    s = np.geomspace(1e-3, 1e3, 20_000)
    logs = (2 - rows) * np.log(s) - rows * spread**2 / (2 * s**2) + stats.halfcauchy.logpdf(s, 0, 2)
    wide = special.softmax(logs + stats.norm.logpdf(gap, 0, np.sqrt(1 + s**2 / rows)))[s > 1].sum()
    found = (draws_of(batch_of(model, data).part("a"), "s") > 1).mean()
    assert found == pytest.approx(wide, abs=LIMIT * np.sqrt(wide * (1 - wide) / 1000) + 0.001)


def test_separation_is_still_found(data):
    data, model = put(data, "a", hit=data["x"] > 0), {"formula": "hit ~ x", "family": "bernoulli"}
    fit = shared(model, data, "a")
    assert "separation" in codes_of(fit)
    assert_alike(fit, fit_of(model, rows_of(data, "a")))


PRIORS = ["a ~ Normal(0, 2)", "b ~ Normal(0, 2)"]


@pytest.mark.parametrize(
    "model",
    [
        {"formula": "y ~ x", "family": "student"},
        ["y ~ StudentT(3, a + b * x, 1)", *PRIORS],
        ["y ~ Mixture([0.5, 0.5], [Normal(a, 1), Normal(b, 1)])", *PRIORS],
        ["y ~ Normal(a * b * x, 1)", *PRIORS],
        ["y ~ Normal(a + b * x, 1)", "a ~ Cauchy(20, 0.1)", PRIORS[1]],
        ["exposure ~ Gamma(shape, shape / exp(a + b * x))", "shape ~ HalfCauchy(100)", *PRIORS],
        ["count ~ NegativeBinomial(exp(a + b * x), shape)", "shape ~ HalfCauchy(100)", *PRIORS],
        {"formula": "y ~ x + (1 | g)"},
    ],
    ids=["student", "fixed tails", "mixture", "product", "heavy prior", "gamma", "shape", "mixed"],
)
def test_what_may_have_several_modes_or_a_long_tail_is_left_alone(data, model):
    assert not any(sharing(model, data))


def test_a_named_method_is_left_alone(data):
    assert all(sharing({"formula": "y ~ x"}, data))
    assert not any(sharing({"formula": "y ~ x"}, data, sampling={"method": "laplace"}))


def sharing(model, data, **fields):
    parts = divided(model, data, **fields).parts
    prepared = [parts.prepared(label, rows, Limits()) for label, rows in parts]
    return [start != Start(start.model) for start in together.starts(prepared)]

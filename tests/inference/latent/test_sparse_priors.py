"""Random walks and squares in `target +=`, against dense algebra and a Kalman filter."""

import numpy as np
import pytest
from scipy import spatial, special, stats

from bayesd.inference.latent.latent_model import LatentModel
from bayesd.inference.structure.affine import TooLarge
from bayesd.inference.structure.latent_gaussian import find_latent_gaussian
from tests.support.asking import ask
from tests.support.fitting import LIMIT, draws_of, fit_of, model_of, routes_of

STEPS = 120
RNG = np.random.default_rng(0)
DATA = {
    "y": RNG.normal(size=STEPS).cumsum(),
    "t": np.arange(STEPS),
    "g": np.arange(STEPS) % 2,
    "w": RNG.uniform(0.2, 3, STEPS),
    "other": RNG.permutation(STEPS),
}
PRIORS = {
    "z": f"z ~ Normal(0.1, 1, shape={STEPS})",
    "u": f"u ~ Normal(0, q, shape={STEPS})",
    "M": f"M ~ Normal(0, 1, shape=[2, {STEPS}])",
    "a": "a ~ Normal(1, 2)",
}


def latent_model(statements, data=DATA, **options):
    model = model_of(statements, data)
    options = {"reweight": False, "approximate": False} | options
    return LatentModel.of(model, find_latent_gaussian(model, **options))


def assert_integrates(model):
    """The form has the mean, the determinant and the height of the plain density's own Hessian."""
    whole, rng = model.decomposition, np.random.default_rng(1)
    target, units = model.collapsed(np.zeros(whole.dimension)), np.eye(whole.size)
    gaps = []
    for point in rng.normal(0, 0.5, (2, whole.dimension)):
        mean = target.mean(point)
        top = model.log_joint(point, mean)[0]
        up, down = (model.log_joint(point, mean + way * units) - top for way in (1, -1))
        assert np.allclose(up, down, rtol=1e-6, atol=1e-6)
        marginal, found = target.conditional(np.tile(point, (whole.size, 1)), units)
        factor, noise = found.latent - mean, rng.normal(size=(whole.size, 5))
        falls = top - model.log_joint(point, mean + factor @ noise)
        assert np.allclose(falls, np.square(noise).sum(axis=0) / 2)
        log_volume = np.linalg.slogdet(factor)[1]
        stretch = sum(np.linalg.slogdet(mix[:, own])[1] for own, mix in target.form.changes)
        assert log_volume == pytest.approx(stretch - found.log_determinant[0], abs=1e-6)
        gaps.append(top + log_volume - marginal[0])
    assert np.ptp(gaps) < 1e-6
    return len(target.form.pattern[1]) / whole.size


@pytest.mark.parametrize(
    ("mean", "names", "sparse"),
    [
        ("a + q * cumsum(z)[t]", "az", True),
        ("cumsum(u)[other]", "u", True),
        ("cumsum(a - 3 * q * z)[t]", "az", True),
        ("q * cumsum(cumsum(z))[t]", "z", True),
        ("cumsum(z + cumsum(u))[t]", "zu", True),
        ("cumsum(z)[t] + cumsum(2 * z)[t] + q * cumsum(cumsum(z))[t] + z[t]", "z", True),
        ("cumsum(sqrt(w) * u)[t]", "u", True),
        ("cumsum(g * u)[t] + a", "au", True),
        ("cumsum([1, q][g] * z[t])[t]", "z", True),
        ("q * cumsum(M)[0][t] + cumsum(M)[1][t]", "M", True),
        ("cumsum(u[1:])[g] + u[t]", "u", True),
        ("cumsum(u)[t] - mean(cumsum(u))", "u", True),
        ("cumsum(u)[t] + sum(u + a)", "au", True),
        ("u[t] - mean(u)", "u", True),
        ("q * M[1][t] - mean(M)", "M", True),
        ("cumsum(u)[t] + cumsum(w * u)[t]", "u", False),
        ("cumsum(u[g])[t]", "u", False),
        ("cumsum(u * 0.5^t)[t]", "u", False),
        ("cumsum(q * transpose(M)[t]) @ [1, 2]", "M", False),
    ],
)
def test_a_cumulative_sum_is_integrated_exactly(mean, names, sparse):
    priors = [PRIORS[name] for name in names]
    model = latent_model([f"y ~ Normal({mean}, 0.7)", "q ~ HalfNormal(1)", *priors])
    assert {variable.name for variable in model.decomposition.structure.latent} == set(names)
    assert assert_integrates(model) < (12 if sparse else np.inf)


def test_a_long_sum_that_makes_no_walk_is_refused():
    mean = "cumsum(u)[t] + cumsum(t * u)[t]"
    statements = [f"y ~ Normal({mean}, 1)", "u ~ Normal(0, 1, shape=5000)"]
    with pytest.raises(TooLarge):
        latent_model(statements, {"y": np.ones(5000), "t": np.arange(5000)})


def with_term(term):
    priors = [f"x ~ Flat(shape={STEPS})", "q ~ HalfNormal(1)", "r ~ Normal(0, 1)"]
    return latent_model(["y ~ Normal(x[t] + r, q)", *priors, f"target += {term}"])


@pytest.mark.parametrize(
    "term",
    [
        "-0.5 * (x[t] - x[other])^2",
        "-(x[t] - x[other])^2 * w / (2 * q^2) - log(q)",
        "-0.5 * q * sum((x[1:] - x[:-1])^2) + 60 * log(q)",
        "-(sum(x^2) + 3 * (sum(x) / q)^2) / (1 + q)",
        "-exp(r) * (x[t] - w) * (x[t] - w)",
        "-(w * (x[0] - 1)^2 + x[1]^2)",
        "-sum(q + (x - r)^2) - w",
        "-x * x",
    ],
)
def test_a_penalty_enters_the_form(term):
    model = with_term(term)
    assert "x" in model.decomposition.expansion.slices
    assert_integrates(model)


@pytest.mark.parametrize(
    "term",
    ["0.01 * x^2", "-r * x^2", "(1 - q) * x^2", "-(w - 1) * x[t]^2", "-(x^2)^2", "-x^2 - abs(x)"],
)
def test_any_other_term_keeps_its_variables_out(term):
    assert "x" not in with_term(term).decomposition.expansion.slices


def test_a_map_that_sums_to_zero_stays_sparse_however_it_is_numbered():
    size, rng = 2000, np.random.default_rng(0)
    corners = spatial.Delaunay(rng.random((size, 2))).simplices
    edges = {"left": corners.ravel(), "right": np.roll(corners, 1, axis=1).ravel()}
    terms = ["target += -0.5 * (x[left] - x[right])^2", "target += -0.5 * (sum(x) / 2)^2"]
    model = latent_model(
        ["y ~ Normal(a + x[t], 1)", f"x ~ Flat(shape={size})", "a ~ Flat()", *terms],
        {"y": rng.normal(size=size), "t": np.arange(size), **edges},
    )
    target = model.collapsed(np.zeros(0))
    assert len(target.form.pattern[1]) < 50 * size
    draws = target.conditional(np.zeros((400, 0)), rng.normal(size=(size + 1, 400)))[1].latent
    # The flat intercept takes up the level, so the sum keeps its prior.
    assert stats.kstest(model.decomposition.named(draws)["x"].sum(axis=1) / 2, "norm")[1] > 1e-4


def test_the_gradient_of_a_log_weight_is_in_the_noise_of_the_levels():
    statements = [
        "y ~ Poisson(exp(cumsum(w * z)[t] / 20))",
        f"z ~ StudentT(5, 0, 1, shape={STEPS})",
    ]
    data = DATA | {"y": np.arange(STEPS) % 7}
    model = latent_model(statements, data, reweight=True, approximate=True)
    target, points = model.newton(np.zeros(0), np.zeros((STEPS, 1))).target, np.zeros((8, 0))
    factors = target.decomposition.factors(points)[1]
    factored = target.form.factored(factors)
    noise, way = np.random.default_rng(0).normal(size=(2, STEPS, 8))

    def log_weight(noise):
        return model.log_joint(points[0], factored.latent(noise)) + np.square(noise).sum(0) / 2

    gradient = target.log_weight_gradient(points, factors, factored, factored.latent(noise))
    slopes = (log_weight(noise + 1e-4 * way) - log_weight(noise - 1e-4 * way)) / 2e-4
    assert np.allclose((gradient * way).sum(axis=0), slopes, rtol=1e-3)


def test_a_long_local_level_agrees_with_a_kalman_filter():
    size, rng = 1500, np.random.default_rng(2)
    gaps = rng.uniform(0.5, 6, size)
    y = (0.3 * np.sqrt(gaps) * rng.normal(size=size)).cumsum() + rng.normal(size=size)
    walk = ["level = a + q * cumsum(sqrt(gap) * z)[t]", f"z ~ Normal(0, 1, shape={size})"]
    priors = ["a ~ Normal(0, 3)", "q ~ HalfNormal(1)", f"last = level[{size - 1}]"]
    fit = fit_of(
        ["y ~ Normal(level, 1)", *walk, *priors], {"y": y, "gap": gaps, "t": np.arange(size)}
    )

    q, step = np.linspace(0.15, 0.5, 400, retstep=True)
    mean, variance, log_joint = 0, 9, stats.halfnorm.logpdf(q)
    for seen, gap in zip(y, gaps, strict=True):
        variance = variance + q**2 * gap
        log_joint -= ((seen - mean) ** 2 / (variance + 1) + np.log(2 * np.pi * (variance + 1))) / 2
        variance = variance / (variance + 1)
        mean = mean + variance * (seen - mean)
    shares = special.softmax(log_joint)
    assert routes_of(fit) == ["collapsed"] and fit.converged
    for name, means, variances in [("q", q, 0), ("last", mean, variance)]:
        centre, draws = shares @ means, draws_of(fit, name)
        sd = np.sqrt(shares @ (variances + (means - centre) ** 2))
        noise = sd / np.sqrt(fit.posterior.mixing.ess_bulk[fit.posterior.names.index(name)])
        assert abs(draws.mean() - centre) < LIMIT * noise and abs(draws.std() - sd) < LIMIT * noise
    found = ask(fit, "evidence")
    exact = special.logsumexp(log_joint) + np.log(step)
    assert abs(found["log_evidence"] - exact) < LIMIT * found["se"] + 1e-5

"""Large crossed groupings, sampled in parts, against the whole form and against dense algebra."""

import numpy as np
import pytest
from scipy import stats

from bayesd.inference import costs
from bayesd.inference.checks.convergence import has_drifted
from bayesd.inference.latent import crossing
from bayesd.inference.latent.latent_model import LatentModel
from bayesd.inference.structure.latent_gaussian import find_latent_gaussian
from tests.statistical.random_models import disagreement
from tests.support.fitting import LIMIT, assert_posterior, fit_of, model_of, routes_of

RNG, ROWS, LEVELS = np.random.default_rng(0), 1500, 70
G, H = (RNG.permutation(ROWS) % LEVELS for _ in range(2))
X, W = RNG.normal(size=ROWS), RNG.normal(size=LEVELS)[H]
MEAN = 1 + X / 2 + W / 3 + RNG.normal(0, 0.7, LEVELS)[G] + RNG.normal(0, 0.4, LEVELS)[H]
DATA = {"y": RNG.normal(MEAN), "x": X, "w": W, "g": G, "h": H}
SCALES = ["s ~ HalfNormal(2)", "tg ~ HalfNormal(1)", "th ~ HalfNormal(1)"]


@pytest.fixture
def always_in_parts(monkeypatch):
    """So that the whole form is still small enough to compare with."""
    for cost in ("CELL", "ENTRY"):
        monkeypatch.setattr(costs, f"HAMILTONIAN_{cost}", 0)


@pytest.mark.usefixtures("always_in_parts")
@pytest.mark.parametrize(
    ("model", "data"),
    [
        ({"formula": "y ~ x + w + (1|g) + (1|h)"}, DATA),
        ({"formula": "y ~ x + (1|g) + (1|h)"}, DATA | {"y": DATA["y"] + 1e8, "x": X + 1e6}),
        (
            [
                *("y ~ Normal(u[g] + th * z[h] + b * w, s)", "u[g] ~ Normal(a, tg)"),
                *("z[h] ~ Normal(0, 1)", "a ~ Flat()", "b ~ Laplace(0, 0.1)", *SCALES),
            ],
            DATA,
        ),
    ],
)
def test_parts_agree_with_the_whole_form(model, data):
    in_parts, whole = fit_of(model, data), fit_of(model, data, method="independence")
    assert routes_of(in_parts) == ["crossed"]
    assert (in_parts.verdict.method, in_parts.converged) == ("hamiltonian", True)
    assert disagreement(in_parts, whole) < LIMIT


@pytest.mark.usefixtures("always_in_parts")
def test_known_scales_give_the_closed_form():
    model = ["y ~ Normal(a + b * w + u[g] + v[h], 1)", "a ~ Flat()", "b ~ Flat()"]
    fit = fit_of([*model, "u[g] ~ Normal(0, 2)", "v[h] ~ Normal(0, 2)"], DATA)
    design = np.c_[np.ones(ROWS), W, np.eye(LEVELS)[G], np.eye(LEVELS)[H]]
    covariance = np.linalg.inv(design.T @ design + np.diag([0, 0] + [0.25] * 2 * LEVELS))
    mean, sd = covariance @ design.T @ DATA["y"], np.sqrt(np.diag(covariance))
    assert fit.converged
    for place, name in {0: "a", 1: "b", 2: "u[0]", 2 + LEVELS: "v[0]"}.items():
        assert_posterior(fit, name, stats.norm(mean[place], sd[place]))


def parts_of(formula, **columns):
    model = model_of({"formula": formula}, {"y": RNG.normal(size=8000), **columns})
    structure = find_latent_gaussian(model, reweight=True, approximate=False)
    return crossing.crossed_parts(LatentModel.of(model, structure).decomposition)


def test_only_large_groupings_that_cross_are_taken_apart():
    g, h = (RNG.permutation(8000) % levels for levels in (800, 500))
    assert parts_of("y ~ (1|g) + (1|h)", g=g, h=g // 4) is None
    assert parts_of("y ~ (1|g) + (1|h)", g=g, h=h % 20) is None
    parts = parts_of("y ~ (1|g) + (1|h) + (1|k)", g=g, h=h, k=h // 50)
    assert np.bincount(parts).tolist() == [801, 510]


def test_a_drift_that_all_chains_share_is_noticed():
    points = RNG.normal(size=(3, 16, 250))
    assert not has_drifted(points)
    points[1] += np.exp(-np.arange(250) / 40)
    assert has_drifted(points)

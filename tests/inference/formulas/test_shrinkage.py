"""The horseshoe and R2D2, against importance sampling from their definitions."""

import numpy as np
import pytest
from scipy import special

from bayesd.inference.model.prior import draw_prior
from tests.inference.model.reading import refusal
from tests.support.fitting import LIMIT, codes_of, fit_of, model_of, prepared

rng = np.random.default_rng(0)
ROWS, DRAWS, NOISE = 24, 100_000, 0.8
x, z = rng.normal(size=(2, ROWS))
r = np.arange(ROWS) % 3
DESIGN = np.c_[x, z, r == 1, r == 2]
y = rng.normal(DESIGN @ [1, 0, 0.3, 0], NOISE)
DATA = {"x": x, "z": z, "r": np.array(list("abc"))[r], "y": y, "v": rng.normal(size=ROWS)}


SDS = np.array([x.std(), z.std(), 1, 1])


def horseshoe(rng):
    tau = NOISE * 0.5 / ROWS**0.5 * np.abs(rng.standard_t(2, (DRAWS, 1))) / SDS
    local, slab = rng.standard_t(3, (DRAWS, 4)), 1.5**2 * 6 / rng.chisquare(6, (DRAWS, 1))
    return tau**2 * slab * local**2 / (slab + tau**2 * local**2)


def r2d2(rng):
    r2 = rng.beta(1.5, 3.5, (DRAWS, 1))
    return NOISE**2 * r2 / (1 - r2) * rng.dirichlet([0.7] * 4, DRAWS) / SDS**2


@pytest.mark.parametrize(
    ("prior", "variances"),
    [
        ("horseshoe(3, df_global=2, scale_slab=1.5, df_slab=6, par_ratio=0.5)", horseshoe),
        ("R2D2(0.3, 5, 0.7)", r2d2),
    ],
)
def test_slopes_have_the_posterior_of_the_definition(prior, variances):
    priors = {"*": prior, "Intercept": "constant(0)", "sigma": f"constant({NOISE})"}
    fit = fit_of({"formula": "y ~ x + z + r", "priors": priors}, DATA)
    assert fit.converged and not codes_of(fit)
    own, score = variances(np.random.default_rng(1)), DESIGN.T @ y / NOISE**2
    precision = DESIGN.T @ DESIGN / NOISE**2 + np.eye(4) / own[:, None]
    means = np.linalg.solve(precision, score[:, None])[..., 0]
    logs = means @ score - np.linalg.slogdet(precision)[1] - np.log(own).sum(axis=1)
    exact = special.softmax(logs / 2) @ means
    for name, mean in zip(["x", "z", "r[b]", "r[c]"], exact, strict=True):
        place = fit.posterior.names.index(name)
        draws, size = fit.posterior.pooled[place], fit.posterior.mixing.ess_bulk[place]
        assert abs(draws.mean() - mean) < LIMIT * draws.std() / size**0.5, name


@pytest.mark.parametrize(
    ("formula", "priors", "expected"),
    [
        ("y ~ x", {"*": "horseshoe()"}, ["hs_global ~ HalfCauchy(1 * sigma)"]),
        ("y ~ x", {"*": "horseshoe(autoscale=FALSE)"}, ["hs_global ~ HalfCauchy(1)"]),
        (["y ~ x", "sigma ~ z"], {"*": "horseshoe(scale_global=2)"}, ["hs_global ~ HalfCauchy(2)"]),
        (["y ~ x", "sigma = 3"], {"*": "horseshoe()"}, ["hs_global ~ HalfCauchy(1 * 3)"]),
        (
            ["y ~ x", "v ~ z"],
            {"*": "horseshoe()"},
            [f"{each}_hs_global ~ HalfCauchy(1 * {each}_sigma)" for each in "yv"],
        ),
    ],
)
def test_the_global_scale_is_in_units_of_a_sigma_that_is_one_number(formula, priors, expected):
    statements = prepared({"formula": formula, "priors": priors}, DATA)[0].recipe.statements
    assert set(expected) <= set(statements)


@pytest.mark.parametrize("prior", ["horseshoe()", "R2D2()"])
def test_every_kind_of_slope_can_be_shrunk(prior):
    model = {"formula": "r ~ x * C(k) + poly(z, 2) + v", "family": "categorical"}
    data = DATA | {"k": np.arange(ROWS) % 4}
    built = model_of(model | {"priors": {"*": prior, "v": "normal(0, 1)"}}, data)
    shrunk = {name for name, each in built.variables.items() if each.parents}
    assert shrunk == {"x", "C(k)", "x:C(k)", "poly(z, 2)"}


@pytest.mark.parametrize(
    ("key", "prior", "words"),
    [
        ("Intercept", "horseshoe()", "for slopes"),
        ("sigma", "R2D2()", "for slopes"),
        ("*", "horseshoe(df=0)", "positive"),
        ("*", "horseshoe(scale=1)", "no argument"),
        ("*", "R2D2(mean_R2=1)", "below 1"),
        ("*", "R2D2(cons_D2=[1, 2])", "one positive number"),
    ],
)
def test_a_bad_shrinkage_prior_is_explained(key, prior, words):
    assert words in refusal({"formula": "y ~ x + z", "priors": {key: prior}}, DATA).message


@pytest.mark.parametrize("prior", ["horseshoe()", "horseshoe(par_ratio=0.1)", "R2D2()"])
@pytest.mark.parametrize(
    ("model", "power"),
    [
        ({"formula": "y ~ x + z"}, 1),
        ({"formula": ["y ~ x + z", "sigma ~ v"]}, 1),
        ({"formula": "y ~ x + z", "link": "log"}, 0),
    ],
)
def test_the_defaults_owe_nothing_to_units(prior, model, power):
    def slopes(dollars, metres):
        data = DATA | {"y": (y + 9) * dollars, "x": x * metres}
        built = model_of(model | {"priors": {"*": prior}}, data)
        draws = draw_prior(built.variables.values(), built.table, 50, np.random.default_rng(0))
        return np.array([draws["x"] * metres, draws["z"]]) / dollars**power

    assert slopes(1e4, 1e-3) == pytest.approx(slopes(1, 1), rel=1e-6)

"""A fit that cannot be trusted says so."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from bayesd.inference.attempt import Attempt
from bayesd.inference.methods.marginal import log_constant
from bayesd.inference.model.target import Declined, non_centred_target
from bayesd.inference.optimise.mode_search import search_modes
from bayesd.inference.parallel import array_work
from bayesd.inference.routes.planner import proposal_routes
from bayesd.inference.run import Run, Unwatched
from bayesd.inference.structure.conjugacy import find_conjugacy
from bayesd.schemas.fit import Sampling
from tests.support.fitting import assert_posterior, codes_of, draws_of, fit_of, model_of

RNG = np.random.default_rng(0)
X = RNG.normal(size=200)
Y = X + RNG.normal(size=200)
RARE = (np.arange(200) < 4) * 1
GROUPS = {"y": Y[:30] + np.arange(30) % 3, "g": np.arange(30) % 3}
FAR_GROUPS = {"y": Y[:96] + 3 * X[np.arange(96) % 12], "g": np.arange(96) % 12}
MIXED = ["y ~ Normal(a + u[g], s)", "u[g] ~ Normal(0, t)", "a ~ Flat()", "s ~ HalfNormal(5)"]
FLAT = ["a ~ Flat()", "b ~ Flat()"]
TIMES = np.linspace(0, 5, 200)
DECAY = {"t": TIMES, "y": 4 * np.exp(-0.7 * TIMES) + 0.1 * X}
FAR_MODES = ["x ~ Flat()", "target += log(0.3 * exp(-(x - 30)^2 / 2) + 0.7 * exp(-(x + 10)^2 / 2))"]


def warning(fit, code):
    [found] = [each for each in fit.verdict.warnings if each.code == code]
    assert found.remedy
    return found


@pytest.mark.parametrize(
    ("statements", "data"),
    [
        (["y ~ Normal(a * x + b * w, s)", *FLAT, "s ~ HalfFlat()"], {"y": Y, "x": X, "w": X / 3}),
        (["y ~ Normal(a + b, 1)", *FLAT], {"y": Y}),
        (["y ~ Bernoulli(logit_p=a + b * x)", *FLAT], {"y": X > 0.3, "x": X}),
        (["y ~ Bernoulli(logit_p=a + b * w)", *FLAT], {"y": np.maximum(RARE, Y > 0), "w": RARE}),
        (["y ~ Poisson(exp(a + b * w))", *FLAT], {"y": 1 - RARE, "w": RARE}),
        (
            ["y ~ Normal(u[g], 1)", "u[g] ~ Normal(m, t)", "m ~ Flat()", "t ~ HalfFlat()"],
            {"y": [1, 2], "g": [1, 2]},
        ),
        (["a ~ Flat()"], {}),
        # Each of these has a clear mode, and an endless shelf below it.
        (["y ~ Normal(u[g], 1)", "u[g] ~ Normal(0, exp(t))", "t ~ Flat()"], GROUPS),
        (
            ["y ~ Normal(u[g], 1)", "u[g] ~ Normal(0, t)", "t ~ HalfFlat()", "target += -log(t)"],
            GROUPS,
        ),
        (
            [
                "y ~ Normal(u[g], 1)",
                "u[g] ~ Normal(0, t)",
                "t ~ HalfCauchy(3)",
                "target += -log(t)",
            ],
            FAR_GROUPS,
        ),
        (["y ~ Normal(a * exp(-b * t), 0.1)", *FLAT], DECAY),
        (
            ["y ~ Normal(a * exp(-b * t), s)", "a ~ Flat()", "b ~ HalfFlat()", "s ~ HalfFlat()"],
            DECAY,
        ),
        (["y ~ Normal(a * exp(-t / b), 0.1)", "a ~ Normal(0, 9)", "b ~ HalfFlat()"], DECAY),
        (["y ~ StudentT(4, 5 * invlogit(a + b * t), 0.1)", *FLAT], DECAY),
        (["x ~ Normal(0, 1)", "target += x^3 / 500"], {}),
        (["x ~ Flat()", "target += -log(1 + x^2) / 2"], {}),
        (["y ~ Normal(z * b * x, 1)", "z ~ Bernoulli(0.5)", "b ~ Flat()"], {"y": Y, "x": X}),
        (
            ["y ~ NegativeBinomial(mu=m, alpha=a)", "m ~ HalfFlat()", "a ~ HalfFlat()"],
            {"y": np.random.default_rng(0).negative_binomial(2, 0.4, 100)},
        ),
    ],
)
def test_an_improper_posterior_is_never_converged(statements, data):
    fit = fit_of(statements, data)
    assert not fit.converged
    assert warning(fit, "improper").parameters


@pytest.mark.parametrize("y", [2 * X + 1, 0 * X + 3, 0 * X])
def test_data_with_no_noise_are_named_as_the_cause(y):
    model = [
        "y ~ Normal(a + b * x, s)",
        "a ~ Normal(0, 5)",
        "b ~ Normal(0, 5)",
        "s ~ HalfNormal(1)",
    ]
    fit = fit_of(model, {"y": y, "x": X})
    assert not fit.converged
    assert "no error at all" in warning(fit, "improper").message


def test_separation_under_proper_priors_is_fitted():
    model = ["y ~ Bernoulli(logit_p=a + b * x)", "a ~ Normal(0, 5)", "b ~ Normal(0, 5)"]
    assert fit_of(model, {"y": X > 0.3, "x": X}).converged


def test_flat_priors_that_the_data_bound_are_fitted():
    y = RNG.binomial(1, expit(X))
    assert fit_of(["y ~ Bernoulli(logit_p=a + b * x)", *FLAT], {"y": y, "x": X * 1e-4}).converged


@pytest.mark.parametrize("seed", range(5))
def test_distant_modes_are_weighted_rightly(seed):
    fit = fit_of(FAR_MODES, seed=seed)
    assert fit.converged
    assert warning(fit, "multimodal").parameters == ["x"]
    assert np.mean(draws_of(fit, "x") > 10) == pytest.approx(0.3, abs=4.5 * np.sqrt(0.21 / 2000))


@pytest.mark.parametrize("seed", range(5))
def test_a_second_mode_of_the_same_height_is_not_taken_for_a_plateau(seed):
    bumps = "exp(-2 * ((a - 12)^2 + (b - 7)^2)) + exp(-2 * (a^2 + b^2))"
    fit = fit_of([*FLAT, f"target += log({bumps})"], seed=seed)
    assert fit.converged
    assert np.mean(draws_of(fit, "a") > 6) == pytest.approx(0.5, abs=4.5 * np.sqrt(0.25 / 2000))


@pytest.mark.parametrize("law", ["Normal(wave, 0.5)", "Poisson(exp(wave))"])
@pytest.mark.parametrize("seed", range(3))
def test_the_one_true_frequency_is_found_among_many_rows(law, seed):
    rng = np.random.default_rng(seed)
    x, frequency = rng.uniform(0, 30, 1500), rng.uniform(1, 9)
    wave = np.sin(frequency * x)
    y = rng.poisson(np.exp(wave)) if "Poisson" in law else rng.normal(wave, 0.5)
    model = [f"y ~ {law}", "wave = a * sin(w * x)", "a ~ Normal(0, 2)", "w ~ Uniform(0, 10)"]
    fit = fit_of(model, {"y": y, "x": x}, seed=seed)
    assert fit.converged
    assert draws_of(fit, "w").mean() == pytest.approx(frequency, abs=0.02)


def test_both_labellings_of_a_mixture_are_found():
    model = ["y ~ Mixture([w, 1 - w], [Normal(m[0], 1), Normal(m[1], 1)])", "w ~ Beta(2, 2)"]
    fit = fit_of([*model, "m ~ Normal(0, 5, shape=2)"], {"y": X + 6 * (np.arange(200) < 60)})
    assert np.mean(draws_of(fit, "w") > 0.5) == pytest.approx(0.5, abs=4.5 * np.sqrt(0.25 / 1000))


def test_chains_that_agree_on_one_of_two_modes_are_not_converged():
    fit = fit_of(FAR_MODES, method="metropolis", proposal_scale=2.0, init={"x": -10}, draws=2000)
    assert not fit.converged
    assert codes_of(fit) == {"multimodal"}


@pytest.mark.parametrize(
    ("mean", "names"),
    [("a + b + c * x", ["a", "b"]), ("a * x + b * (2 * x + 1) + c", ["a", "b", "c"])],
)
def test_a_flat_direction_of_the_likelihood_is_named(mean, names):
    fit = fit_of(
        [f"y ~ Normal({mean}, 1)", *(f"{n} ~ Normal(0, 3)" for n in "abc")], {"y": Y, "x": X}
    )
    assert fit.converged
    assert sorted(warning(fit, "not_identified").parameters) == names


@pytest.mark.parametrize("shift", [0, 50, 1e8])
def test_an_uncentred_predictor_is_identified(shift):
    assert not codes_of(fit_of(["y ~ Normal(a + b * x, 1)", *FLAT], {"y": Y, "x": X + shift}))


def test_few_stored_draws_are_judged_by_many():
    model = ["y ~ Normal(u[g], s)", "u[g] ~ Normal(0, 1)", "s ~ HalfNormal(1)"]
    fit = fit_of(model, {"y": Y, "g": np.arange(200) % 30}, draws=50, chains=1)
    assert fit.converged
    assert fit.posterior.matrix.shape == (31, 1, 50)
    assert codes_of(fit) == {"few_draws"}


def test_a_constant_derived_value_fails_no_check():
    assert fit_of(
        ["y ~ Normal(0, s)", "s ~ HalfNormal(1)", "one = s / s", "two = 2"], {"y": Y}
    ).converged


@pytest.mark.parametrize(
    ("statements", "data"),
    [
        (["y ~ Normal(a * exp(-b * t), 0.1)", "a ~ Flat()", "b ~ Uniform(0, 9)"], DECAY),
        (
            ["y ~ Binomial(3, invlogit(a + b * x))", *FLAT],
            {"y": np.digitize(Y, [-1, 0, 1]), "x": X},
        ),
        (["y ~ Poisson(exp(a + b * x))", *FLAT], {"y": np.digitize(Y, [-1, 0, 1]), "x": X}),
        (["y ~ Cauchy(a + b * x, 1)", *FLAT], {"y": Y, "x": X}),
        (["x ~ Flat()", "target += -log(1 + x^2)"], {}),
        (
            [
                "k ~ HalfCauchy(9)",
                "target += gammaln(k + 3) + gammaln(k + 5) - gammaln(k + 8) - gammaln(k)",
            ],
            {},
        ),
    ],
)
def test_tails_that_fall_however_slowly_are_proper(statements, data):
    assert "improper" not in codes_of(fit_of(statements, data, method="metropolis"))


@pytest.mark.parametrize("prior", ["HalfCauchy(5)", "HalfFlat()", "Gamma(0.001, 0.001)"])
@pytest.mark.parametrize("spread", [1, 3, 10])
def test_groups_that_clearly_differ_are_proper_under_a_flat_intercept(prior, spread):
    g = FAR_GROUPS["g"]
    assert fit_of([*MIXED, f"t ~ {prior}"], {"y": Y[:96] + 2 * spread * X[g], "g": g}).converged


def test_a_prior_whose_mass_lies_past_the_floating_point_numbers_is_named():
    fit = fit_of([*MIXED, "t ~ Gamma(0.001, 0.001)"], FAR_GROUPS | {"y": Y[:96]})
    assert not fit.converged
    assert warning(fit, "improper").parameters == ["t"]
    assert "all but improper" in warning(fit, "improper").message


def test_a_search_survives_a_curvature_at_the_edge_of_overflow():
    rng, g = np.random.default_rng(3), np.repeat(np.arange(12), 8)
    data = {"y": rng.normal(0, 3, 12)[g] + rng.normal(size=96), "g": [f"g{i}" for i in g]}
    target = non_centred_target(model_of([*MIXED, "t ~ Gamma(0.001, 0.001)"], data))
    with array_work():
        assert search_modes(target, np.random.default_rng(0)).modes


@pytest.mark.parametrize("seed", range(8))
def test_a_group_with_two_clusters_is_never_fitted_at_one_of_them(seed):
    g = np.repeat(np.arange(20), 6)
    y = np.concatenate([[-2, -2.1, -1.9, 3, 3.1, 2.9], (2 * X[g] + 0.3 * X[-120:])[6:]])
    priors = ["u[g] ~ Normal(0, t)", "a ~ Normal(0, 5)", "s ~ HalfNormal(1)", "t ~ HalfCauchy(2)"]
    model = model_of(["y ~ StudentT(3, a + u[g], s)", *priors], {"y": y, "g": g})
    with pytest.raises(Declined, match="several modes"):
        search_by_first_route(model, seed)


def search_by_first_route(model, seed):
    run = Run(model, Sampling(), np.random.default_rng(seed), Unwatched())
    with array_work():
        return next(proposal_routes(model)).search(Attempt(run, find_conjugacy(model)))


def curved_by_group(mean, y, rate="Normal(0, 3)"):
    priors = [*(f"{name} ~ Normal(0, 3)" for name in "abc"), f"d ~ {rate}"]
    groups = ["u[g] ~ Normal(0, s)", "s ~ HalfNormal(0.02)"]
    data = {"t": TIMES, "y": y + 0.1 * X, "g": np.arange(200) % 8}
    return model_of([f"y ~ Normal({mean}, 0.1)", *priors, *groups], data)


TWO_DECAYS = "exp(a + u[g] - b * t) + exp(c - d * t)", np.exp(1.5 - 3 * TIMES) + np.exp(-TIMES / 3)


@pytest.mark.parametrize(
    ("mean", "y"),
    [
        TWO_DECAYS,
        ("c + d * invlogit(a + u[g] + b * t)", 3 * expit(2 * TIMES - 5) - 1),
        ("d * tanh(a + u[g] + b * t)", 2 * np.tanh(TIMES - 2)),
    ],
)
def test_a_mode_that_moves_a_predictor_and_other_parameters_together_is_seen(mean, y):
    with pytest.raises(Declined, match="several modes"):
        search_by_first_route(curved_by_group(mean, y), 0)


def test_a_curve_whose_priors_leave_one_mode_keeps_the_quick_route():
    found = search_by_first_route(curved_by_group(*TWO_DECAYS, "Normal(0.3, 0.2)"), 0)
    rate = found.target.space.constrain(found.peaks[0].point[None])["d"]
    assert rate == pytest.approx(1 / 3, abs=0.1)


def test_a_wide_shelf_that_ends_is_proper():
    density = "target += log(exp(-x^2 / 2) + 1e-12 * exp(-(x / 1e4)^2 / 2))"
    assert "improper" not in codes_of(fit_of(["x ~ Flat()", density], method="metropolis"))


@pytest.mark.parametrize(
    ("chances", "conjugate"), [("[p[2], p[0], p[1]]", True), ("[p[0], p[1] + p[2]]", False)]
)
def test_only_a_whole_simplex_is_conjugate(chances, conjugate):
    model = model_of([f"y ~ Categorical({chances})", "p ~ Dirichlet([1, 2, 3])"], {"y": [0, 1, 1]})
    assert bool(find_conjugacy(model).conjugate) == conjugate


RAMP = ["x ~ Flat()", "target += log(exp(-x^2 / 2) + 0.1 * exp(-abs(x - 300)))"]


def test_a_ramp_to_another_mode_is_proper():
    fit = fit_of(RAMP)
    share = 0.2 / (0.2 + np.sqrt(2 * np.pi))
    assert fit.converged
    assert "improper" not in codes_of(fit)
    assert np.mean(draws_of(fit, "x") > 99) == pytest.approx(share, abs=4.5 * np.sqrt(0.07 / 1000))


@pytest.mark.parametrize("seed", range(6))
def test_a_mode_at_a_kink_is_not_taken_for_a_slight_one(seed):
    with array_work():
        found = search_modes(non_centred_target(model_of(RAMP)), np.random.default_rng(seed))
    assert 0.02 < found.shares[1] < 0.15  # It has 7.4% of the mass.


@pytest.mark.parametrize("unit", [1e-12, 1e10, 1e12, 1e16])
def test_the_units_of_the_data_do_not_make_a_posterior_improper(unit):
    y = Y[:30] * unit
    fit = fit_of(["y ~ Normal(m, s)", "m ~ Flat()", "s ~ HalfFlat()"], {"y": y})
    assert fit.converged
    assert_posterior(fit, "m", stats.t(28, y.mean(), y.std() / np.sqrt(28)))


def test_an_evidence_is_declined_where_the_search_finds_no_mode():
    statements = ["y ~ Normal(1e12 + b * x, s)", "b ~ Normal(0, 10)", "s ~ HalfNormal(5)"]
    model = model_of(statements, {"x": np.arange(12), "y": np.arange(12) % 6 * 5})
    found = replace(search_by_first_route(model, 0), modes=[])
    with pytest.raises(Declined, match="no peak"):
        log_constant(found, np.random.default_rng(0))

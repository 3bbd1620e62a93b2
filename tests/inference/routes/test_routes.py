"""Each route against a closed form or a grid, and models that only seem to allow a route."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from bayesd.inference.graph.evaluator import Program
from bayesd.inference.structure.conjugacy import find_conjugacy
from bayesd.inference.structure.latent_gaussian import find_latent_gaussian
from bayesd.schemas.errors import InputError
from tests.statistical.random_models import disagreement
from tests.support.fitting import assert_posterior, draws_of, fit_of, model_of, prepared, routes_of

RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(2, 30))
Y = 1 + 0.5 * X + RNG.normal(size=30)
GROUP = np.arange(30) % 5


def on_grid(log_density, **axes):
    """The marginal posterior of each parameter, by brute force."""
    log = log_density(*np.meshgrid(*axes.values(), indexing="ij", sparse=True))
    mass = np.exp(log - log.max())
    marginals = {}
    for place, (name, axis) in enumerate(axes.items()):
        own = np.moveaxis(mass, place, 0).reshape(len(axis), -1).sum(axis=1)
        half = (axis[1] - axis[0]) / 2
        marginals[name] = stats.rv_histogram(
            (own, np.append(axis - half, axis[-1] + half)), density=False
        )
    return marginals


def middles(low, high, count=400):
    return low + (np.arange(count) + 0.5) * (high - low) / count


def normal_rows(mean, sigma=1):
    """The log likelihood of Y, for a function that gives each row's mean from its x and w."""
    return sum(stats.norm.logpdf(y, mean(x, w), sigma) for x, w, y in zip(X, W, Y, strict=True))


def assert_marginals(fit, marginals):
    assert fit.converged
    for name, exact in marginals.items():
        assert_posterior(fit, name, exact)


@pytest.mark.parametrize(
    ("statements", "data", "name", "exact"),
    [
        (["k ~ Binomial(20, p)", "p ~ Beta(2, 3)"], {"k": 3}, "p", stats.beta(5, 20)),
        (["y ~ Bernoulli(p)", "p ~ Uniform(0, 1)"], {"y": [1, 1, 0]}, "p", stats.beta(3, 2)),
        (
            ["y ~ Bernoulli(p[g], weights=n)", "p[g] ~ Beta(1, 1)"],
            {"y": [1, 0, 1], "g": ["a", "b", "b"], "n": [9, 2, 4]},
            "p[b]",
            stats.beta(5, 3),
        ),
        (
            ["y ~ Poisson(days * rate / 7)", "rate ~ Gamma(2, 1)"],
            {"y": [3, 9], "days": [7, 14]},
            "rate",
            stats.gamma(14, scale=1 / 4),
        ),
        (
            ["y ~ Exponential(r)", "r ~ Exponential(2)"],
            {"y": [1, 3]},
            "r",
            stats.gamma(3, scale=1 / 6),
        ),
        (["y ~ Gamma(2, r)", "r ~ Gamma(1, 1)"], {"y": [1, 3]}, "r", stats.gamma(5, scale=1 / 5)),
        (
            ["y ~ Categorical(p)", "p ~ Dirichlet([1, 1, 1])"],
            {"y": [0, 2, 2]},
            "p[2]",
            stats.beta(3, 3),
        ),
        (
            ["y ~ Multinomial(9, p)", "p ~ Dirichlet([1, 1, 2])"],
            {"y": [5, 3, 1]},
            "p[0]",
            stats.beta(6, 7),
        ),
        (
            ["y ~ MarkovChain(P)", "P ~ Dirichlet([1, 1], shape=[2, 2])"],
            {"y": [0, 1, 1, 1, 0, 1, 1]},
            "P[1,0]",
            stats.beta(2, 4),
        ),
        (["y ~ Normal(m, 2)", "m ~ Normal(1, 2)"], {"y": [3, 5, 7]}, "m", stats.norm(4, 1)),
        (["x ~ TruncatedNormal(0, 1, lower=8)"], {}, "x", stats.truncnorm(8, np.inf)),
    ],
)
def test_closed_forms_are_drawn_exactly(statements, data, name, exact):
    fit = fit_of(statements, data, method="exact")
    assert not fit.verdict.acceptance_rates
    assert_marginals(fit, {name: exact})


@pytest.mark.parametrize("offset", [0, 1.7e9])
@pytest.mark.parametrize("width", [2, 60])
def test_flat_regression_has_the_student_posterior_whatever_the_offset(offset, width):
    rng = np.random.default_rng(1)
    design = rng.normal(size=(100, width))
    y = design[:, 0] + rng.normal(size=100)
    model = ["y ~ Normal(a + X @ b, s)", "a ~ Flat()", f"b ~ Flat(shape={width})", "s ~ HalfFlat()"]
    fit = fit_of(model, {"X": design + offset, "y": y + offset})
    full = np.c_[np.ones(100), design]
    best, [squares], *_ = np.linalg.lstsq(full, y)
    freedom = 100 - width - 2
    scale = np.sqrt(squares / freedom * np.linalg.inv(full.T @ full)[1, 1])
    assert routes_of(fit) == ["collapsed"]
    assert_marginals(fit, {"b[0]": stats.t(freedom, best[1], scale)})


SPELLINGS = [
    ["y ~ Normal(a[g] + b * x, 1)", "a[g] ~ Normal(m, t)"],
    ["y ~ Normal(m + u[g] + x * b, tau=1)", "u[g] ~ Normal(0, tau=1 / t^2)"],
    ["y ~ Normal(eta, 1)", "eta = (2 * m + 2 * t * z[g]) / 2 - -b * x", "z[g] ~ Normal(0, 1)"],
    ["y ~ Normal(a[g] + b * x, 1)", "a[g] ~ Normal(top[all], t)", "top[all] = m"],
    ["y ~ Normal(a[g] + b * x, 1)", "a[g] ~ Normal(m * one, t)"],
    ["y ~ Normal(a[g] + b * x, 1)", "a = m + z * t", "z[g] ~ Normal(0, 1)"],
]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_group_effects_are_integrated_out_however_they_are_spelled(spelling):
    priors = ["m ~ Normal(0, 3)", "b ~ Normal(0, 2)", "t ~ HalfNormal(1)"]
    fit = fit_of(spelling + priors, {"y": Y, "x": X, "g": GROUP, "one": 1 + 0 * X, "all": 0 * X})
    same_group = GROUP[:, None] == GROUP
    fixed = 9 + 4 * np.outer(X, X) + np.eye(30)

    def log_density(scales):
        marginal = [
            stats.multivariate_normal(cov=fixed + t**2 * same_group).logpdf(Y) for t in scales
        ]
        return np.array(marginal) - scales**2 / 2

    assert routes_of(fit) == ["collapsed"] and fit.verdict.steps[0].figures["dimension"] == 1
    assert not fit.verdict.warnings
    assert_marginals(fit, on_grid(log_density, t=middles(0, 4)))


@pytest.mark.parametrize(
    ("mean", "prior", "function", "law", "ends"),
    [
        (
            "a + b * x",
            "Uniform(0.6, 2)",
            lambda a, b, x, w: a + b * x,
            stats.uniform(0.6, 1.4),
            (0.6, 2),
        ),
        ("a - b * x", "HalfNormal(1)", lambda a, b, x, w: a - b * x, stats.halfnorm(), (0, 1.5)),
        (
            "a + b * x",
            "Cauchy(0, 0.02)",
            lambda a, b, x, w: a + b * x,
            stats.cauchy(0, 0.02),
            (-1, 2),
        ),
        (
            "a + b * x",
            "Laplace(0, 0.1)",
            lambda a, b, x, w: a + b * x,
            stats.laplace(0, 0.1),
            (-1, 2),
        ),
        (
            "a + b * x + b * w",
            "Normal(0, 1)",
            lambda a, b, x, w: a + b * x + b * w,
            stats.norm(),
            (-1, 2),
        ),
        (
            "a + b * x + b^2 * w",
            "Normal(0, 1)",
            lambda a, b, x, w: a + b * x + b**2 * w,
            stats.norm(),
            (-2, 2),
        ),
        ("a + a * b * x", "Normal(0, 1)", lambda a, b, x, w: a + a * b * x, stats.norm(), (-2, 4)),
        ("a + x / b", "Normal(3, 1)", lambda a, b, x, w: a + x / b, stats.norm(3), (0.1, 8)),
    ],
)
def test_near_misses_of_a_linear_normal_model(mean, prior, function, law, ends):
    fit = fit_of(
        [f"y ~ Normal({mean}, 1)", "a ~ Normal(0, 2)", f"b ~ {prior}"], {"y": Y, "x": X, "w": W}
    )

    def log_density(a, b):
        return normal_rows(lambda x, w: function(a, b, x, w)) - a**2 / 8 + law.logpdf(b)

    assert_marginals(fit, on_grid(log_density, a=middles(-0.5, 2.5, 100), b=middles(*ends, 600)))


def test_a_coefficient_that_is_also_in_the_scale_is_not_integrated_out():
    fit = fit_of(["y ~ Normal(a, exp(a / 3))", "a ~ Normal(0, 2)"], {"y": Y})
    exact = on_grid(lambda a: normal_rows(lambda *_: a, np.exp(a / 3)) - a**2 / 8, a=middles(-1, 3))
    assert_marginals(fit, exact)


@pytest.mark.parametrize("seed", range(4))
def test_a_narrow_spike_far_from_the_likelihood_is_weighted_rightly_or_flagged(seed):
    model = ["y ~ Normal(m, 1)", "m ~ Cauchy(0, 1e-5)"]
    fit = fit_of(model, {"y": [5.3]}, method="independence", seed=seed)
    slab = middles(1, 12, 4000)
    far = (stats.norm.pdf(5.3, slab) * stats.cauchy.pdf(slab, 0, 1e-5)).sum() * 11 / 4000
    share = pytest.approx(far / (far + stats.norm.pdf(5.3)), abs=4.5 * 0.5 / np.sqrt(1000))
    assert not fit.converged or np.mean(draws_of(fit, "m") > 1) == share


def test_a_large_logistic_regression_is_corrected_to_its_skewed_posterior():
    rng = np.random.default_rng(2)
    x = (np.arange(4000) < 25) * 1.0
    y = rng.binomial(1, expit(-1 + 2 * x))
    noise = 1e-9 * rng.normal(size=4000)  # So that no rows merge, and the approximation is taken.
    model = ["y ~ Bernoulli(logit_p=a + b * x)", "a ~ Normal(0, 3)", "b ~ Normal(0, 3)"]
    fit = fit_of(model, {"y": y, "x": x + noise})

    def log_density(a, b):
        parts = (
            stats.binom.logpmf(y[x == v].sum(), (x == v).sum(), expit(a + b * v)) for v in (0, 1)
        )
        return sum(parts) - (a**2 + b**2) / 18

    assert routes_of(fit) == ["laplace"]
    assert_marginals(fit, on_grid(log_density, a=middles(-1.3, -0.7), b=middles(-1, 6)))


def test_hamiltonian_steps_agree_with_independent_proposals():
    rng = np.random.default_rng(3)
    g = np.arange(200) % 20
    data = {"y": rng.poisson(np.exp(rng.normal(0, 0.7, 20)[g])), "g": g, "x": rng.normal(size=200)}
    model = ["y ~ Poisson(exp(a + b * x + t * z[g]))", "z[g] ~ Normal(0, 1)", "a ~ Normal(0, 1)"]
    model += ["b ~ Laplace(0, 0.1)", "t ~ HalfNormal(1)"]
    independent, hamiltonian = (fit_of(model, data, route=r) for r in ("laplace", "hamiltonian"))
    assert (independent.verdict.method, hamiltonian.verdict.method) == (
        "independence",
        "hamiltonian",
    )
    assert disagreement(independent, hamiltonian) < 4.5


def test_hundreds_of_small_skewed_groups_are_proposed_at_once():
    y = np.random.default_rng(4).poisson(np.exp(np.linspace(-1.5, 1.5, 400)) * 8)
    model = ["y ~ Poisson(8 * exp(u[g]))", "u[g] ~ Normal(0, t)", "t ~ HalfNormal(1)"]
    fit = fit_of(model, {"y": y, "g": np.arange(400)}, route="laplace")
    u, t = middles(-4, 3, 700), middles(0.65, 1.15, 100)
    likelihoods = stats.poisson.pmf(y[:, None], 8 * np.exp(u))
    priors = stats.norm.pdf(u[:, None], 0, t)
    evidences = likelihoods @ priors
    exact = on_grid(lambda t: np.log(evidences).sum(axis=0) - t**2 / 2, t=t)
    prior = (priors / evidences[0]) @ exact["t"].pdf(t)
    exact |= on_grid(lambda _: np.log(likelihoods[0] * prior + 1e-300), **{"u[0]": u})
    assert fit.verdict.method == "independence"
    assert_marginals(fit, exact)


def test_thousands_of_groups_do_not_bias_the_search_for_a_noise_scale():
    rng, g = np.random.default_rng(6), np.arange(8000) % 1000
    y = rng.normal(np.exp(rng.normal(1, 0.3, 1000))[g], 0.2)
    model = ["y ~ Normal(exp(u[g]), s)", "u[g] ~ Normal(1, 0.3)", "s ~ HalfNormal(1)"]
    fit = fit_of(model, {"y": y, "g": g})
    assert fit.verdict.method == "independence"
    within = y.reshape(8, -1).std(axis=0, ddof=1)
    assert draws_of(fit, "s").mean() == pytest.approx(np.sqrt(np.mean(within**2)), abs=4e-4)


@pytest.mark.parametrize(
    ("law", "simulate"),
    [
        ("Normal(a + b * x, exp(c + d * w))", lambda rng, x: rng.normal(x)),
        ("Categorical(logit_p=[0, a + b * x, c + d * w])", lambda rng, x: rng.choice(3, len(x))),
        (
            "ZeroInflatedPoisson(invlogit(c + d * w), exp(a + b * x))",
            lambda rng, x: rng.poisson(np.exp(1 + x / 2)) * rng.binomial(1, 0.7, len(x)),
        ),
        ("Normal(exp(a + b * x + c * w), exp(d))", lambda rng, x: rng.normal(np.exp(x / 2))),
        ("Gamma(exp(c + d * w), exp(a + b * x))", lambda rng, x: rng.gamma(3, np.exp(x))),
    ],
)
def test_approximated_predictors_agree_with_one_proposal_for_all(law, simulate):
    rng = np.random.default_rng(5)
    x, w = rng.normal(size=(2, 300))
    model = [f"y ~ {law}", *(f"{name} ~ Normal(0, 2)" for name in "abcd")]
    data = {"y": simulate(rng, x), "x": x, "w": w}
    fits = [fit_of(model, data, route=route) for route in ("laplace", "independence")]
    assert all(fit.converged for fit in fits)
    assert disagreement(*fits) < 4.5


@pytest.mark.parametrize(
    "law",
    [
        "Poisson(exp(a + b * x) + exp(c + d * x))",
        "Mixture([0.5, 0.5], [Poisson(exp(a + b * x)), Poisson(exp(c + d * x))])",
    ],
)
def test_predictors_that_can_swap_roles_are_not_approximated_together(law):
    model = [f"y ~ {law}", *(f"{name} ~ Normal(0, 2)" for name in "abcd")]
    linearity = find_latent_gaussian(
        model_of(model, {"y": GROUP, "x": X}), reweight=True, approximate=True
    )
    assert len(linearity.latent) == 2


def test_conjugate_groups_are_summed_out_under_unknown_hyperparameters():
    wins, tries = np.array([1, 4, 9, 2, 6]), 10
    model = ["y ~ Binomial(10, p[g])", "p[g] ~ Beta(a, 2)", "a ~ Exponential(0.5)"]
    fit = fit_of(model, {"y": wins, "g": np.arange(5)})
    exact = on_grid(
        lambda a: stats.betabinom.logpmf(wins[:, None], tries, a, 2).sum(0) - a / 2,
        a=middles(0, 12),
    )
    assert "closed_form" in routes_of(fit)
    assert_marginals(fit, exact)


@pytest.mark.parametrize(
    ("statements", "exact"),
    [
        (["y ~ Binomial(10, p[g])", "p[g] ~ Beta(k / 4, 3 * k / 4)"], stats.binom(10, 0.25)),
        (["y ~ Poisson(p[g])", "p[g] ~ Gamma(3 * k, k)"], stats.poisson(3)),
        (["y ~ Categorical(p)", "p ~ Dirichlet(k * [1, 1, 1, 1, 1])"], stats.randint(0, 5)),
        (["y ~ BetaBinomial(k / 4, 3 * k / 4, 10)"], stats.binom(10, 0.25)),
        (["y ~ StudentT(k, 1, 2)"], stats.norm(1, 2)),
    ],
)
def test_a_huge_concentration_has_the_density_of_its_limit(statements, exact):
    y = np.array([1, 4, 0, 2, 3])
    model = model_of([*statements, "k ~ HalfFlat()"], {"y": y, "g": np.arange(5)})
    joint = Program([find_conjugacy(model).rest.log_joint], model.table)
    expected = (exact.logpmf if hasattr(exact, "pmf") else exact.logpdf)(y).sum()
    assert joint({"k": np.array([1e10, 1e20, 1e90])})[0][0] == pytest.approx(expected)


def test_a_change_point_is_summed_over():
    counts = np.array([5, 3, 6, 2, 1, 2, 0, 1])
    model = ["y ~ Poisson(where(t < k, 4, 1))", "k ~ DiscreteUniform(0, 8)"]
    fit = fit_of(model, {"y": counts, "t": np.arange(8)})
    mass = np.array(
        [stats.poisson.pmf(counts, np.where(np.arange(8) < k, 4, 1)).prod() for k in range(9)]
    )
    assert_marginals(fit, {"k": stats.rv_discrete(values=(np.arange(9), mass / mass.sum()))})


def test_a_mode_at_a_cliff_is_sampled():
    fit = fit_of(["y ~ Uniform(0, top)", "top ~ HalfFlat()"], {"y": np.linspace(1, 40, 12)})
    assert_marginals(fit, {"top": stats.pareto(11, scale=40)})


@pytest.mark.parametrize("method", ["independence", "metropolis"])
def test_non_centred_coordinates_have_the_jacobian_of_every_entry(method):
    model = ["y ~ Normal(u[g], 1)", "u[g] ~ Normal(0.5, t)", "t ~ HalfNormal(1)"]
    data = {"y": [2, 0, -1], "g": [1, 2, 3]}
    assert disagreement(fit_of(model, data, method=method, draws=3000), fit_of(model, data)) < 4.5


def test_independence_by_name_takes_no_shortcut():
    fit = fit_of(["k ~ Binomial(20, p)", "p ~ Beta(2, 3)"], {"k": 3}, method="independence")
    assert fit.verdict.method == "independence"
    assert fit.verdict.pareto_k < 0.5
    assert_marginals(fit, {"p": stats.beta(5, 20)})


@pytest.mark.parametrize(
    ("method", "statements"),
    [
        ("exact", ["y ~ StudentT(3, m, 1)", "m ~ Normal(0, 1)"]),
        ("independence", ["y ~ StudentT(3, sum(m), 1)", "m ~ Gamma(2, 2, shape=50)"]),
    ],
)
def test_a_named_route_that_does_not_apply_is_refused(method, statements):
    with pytest.raises(InputError, match=f"'{method}'.*'auto'"):
        prepared(statements, {"y": [1.0]}, sampling={"method": method})


def test_a_seed_repeats_its_draws_whatever_the_order_of_statements():
    model = SPELLINGS[0] + ["m ~ Normal(0, 3)", "b ~ Normal(0, 2)", "t ~ HalfNormal(1)"]
    data = {"y": Y, "x": X, "g": GROUP}
    first, again, other = (
        draws_of(fit_of(m, data, seed=s), "t")
        for m, s in [(model, 5), (model[::-1], 5), (model, 6)]
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert not np.array_equal(first[:1000], first[1000:2000])


def test_a_random_walk_is_integrated_out():
    steps = ["level = start + cumsum(z) * q", "z ~ Normal(0, 1, shape=30)", "q ~ HalfNormal(1)"]
    times = np.arange(30)
    fit = fit_of(
        ["y ~ Normal(level[t], 1)", "start ~ Normal(0, 3)", *steps], {"y": Y + W, "t": times}
    )
    shared = np.minimum.outer(times, times) + 1

    def log_density(scales):
        covariances = (9 + q**2 * shared + np.eye(30) for q in scales)
        logs = [stats.multivariate_normal(cov=each).logpdf(Y + W) for each in covariances]
        return np.array(logs) - scales**2 / 2

    assert routes_of(fit) == ["collapsed"] and fit.verdict.steps[0].figures["dimension"] == 1
    assert_marginals(fit, on_grid(log_density, q=middles(0, 3)))

"""Every trait that a family claims is true of its density, which is in turn held to SciPy's."""

from dataclasses import fields

import numpy as np
import pytest
from scipy import integrate, special, stats

from bayesd.inference.graph.evaluator import Program, from_data
from bayesd.inference.graph.nodes import Node, Parameter, constant
from bayesd.inference.model.distributions import FAMILIES
from bayesd.inference.model.distributions.traits import (
    BETA_KERNEL,
    GAMMA_KERNEL,
    NORMAL_KERNEL,
    Kernel,
    Traits,
)
from bayesd.inference.model.laws import Distribution
from bayesd.inference.tables.table import Table

NO_DATA = Table({})
POINTS = 60
SHAPES = (0.6, 1.0, 1.5, 2.5, 9.0)
P = [0.2, 0.5, 0.3]
CUTS = [-1.0, 0.5, 2.0]
CHOL = [[1.5, 0, 0], [0.4, 0.9, 0], [-0.7, 0.2, 0.6]]

# A trait holds whatever the arguments, so shapes lie on both sides of 1 and of 2.
ARGUMENTS = {
    **dict.fromkeys(["Flat", "HalfFlat"], ((),)),
    **dict.fromkeys(
        ["Normal", "LogNormal", "Cauchy", "Laplace", "Logistic"], ((1.5, 2.0), (-0.7, 0.3))
    ),
    **dict.fromkeys(["HalfNormal", "HalfCauchy", "Exponential", "Poisson"], ((0.4,), (2.5,))),
    **{
        name: [(shape, 1.7) for shape in SHAPES]
        for name in ("HalfStudentT", "Beta", "Gamma", "InverseGamma", "Weibull", "NegativeBinomial")
    },
    "StudentT": [(nu, 1.5, 2.0) for nu in SHAPES],
    "TruncatedNormal": [(1.0, 2.0, 0.0, 2.5), (0.0, 1.0, 3.0, np.inf)],
    "Uniform": [(0.0, 1.0), (-1.0, 3.0)],
    "HurdleLogNormal": [(0.7, 0.5, 0.6)],
    "HurdleGamma": [(0.7, 3.0, 2.0)],
    "SkewNormal": [(-3.0, 1.5, 2.0), (0.5, -0.7, 0.3)],
    "ExGaussian": [(1.0, 0.5, 2.0), (1.0, 2.0, 0.1)],
    "AsymmetricLaplace": [(2.0, 1.0, 0.7), (0.3, -1.0, 2.0)],
    "Wald": [(2.0, 5.0, 0.0), (2.0, 0.3, 1.0)],
    "ShiftedLogNormal": [(0.5, 0.6, 2.0)],
    "VonMises": [(3.0, 0.4), (-1.0, 900.0)],
    "HurdlePoisson": [(0.7, 1.5)],
    "HurdleNegativeBinomial": [(0.7, 3.5, 0.6)],
    "ZeroInflatedBinomial": [(0.7, 12, 0.3)],
    "ZeroInflatedBeta": [(0.7, 2.0, 3.0)],
    "ZeroOneInflatedBeta": [(0.5, 0.3, 2.0, 3.0)],
    "Bernoulli": [(0.3,)],
    "Binomial": [(12, 0.3)],
    "BetaBinomial": [(2.0, 3.0, 12)],
    "ZeroInflatedPoisson": [(0.7, 3.5)],
    "ZeroInflatedNegativeBinomial": [(0.7, 3.5, 2.0)],
    "DiscreteUniform": [(-2, 5)],
    "Categorical": [(P,)],
    "OrderedLogistic": [(0.4, CUTS)],
    "OrderedProbit": [(0.4, CUTS, 1.5)],
    "OrderedCloglog": [(0.4, CUTS)],
    **dict.fromkeys(["StoppingRatio", "ContinuationRatio", "AdjacentCategory"], ((P,),)),
    "MvStudentT": [(nu, [1.0, 0.0, -1.0], CHOL) for nu in SHAPES],
    "Dirichlet": [([0.8, 2.0, 3.0],)],
    "Multinomial": [(9, P)],
    "MvNormal": [([1.0, 0.0, -1.0], CHOL)],
    "LKJCorr": [(3, 2.0)],
    "MarkovChain": [([[0.7, 0.2, 0.1], [0.1, 0.5, 0.4], [0.3, 0.3, 0.4]], P, 6)],
}
SCIPY = {
    "Normal": stats.norm,
    "StudentT": stats.t,
    "Cauchy": stats.cauchy,
    "Laplace": stats.laplace,
    "Logistic": stats.logistic,
    "LogNormal": lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
    "HalfNormal": lambda sigma: stats.halfnorm(scale=sigma),
    "HalfCauchy": lambda beta: stats.halfcauchy(scale=beta),
    "TruncatedNormal": lambda m, s, a, b: stats.truncnorm((a - m) / s, (b - m) / s, m, s),
    "Uniform": lambda a, b: stats.uniform(a, b - a),
    "Beta": stats.beta,
    "Gamma": lambda a, b: stats.gamma(a, scale=1 / b),
    "InverseGamma": lambda a, b: stats.invgamma(a, scale=b),
    "Exponential": lambda lam: stats.expon(scale=1 / lam),
    "Weibull": lambda a, b: stats.weibull_min(a, scale=b),
    "SkewNormal": stats.skewnorm,
    "ExGaussian": lambda mu, sigma, nu: stats.exponnorm(nu / sigma, mu, sigma),
    "AsymmetricLaplace": lambda kappa, mu, b: stats.laplace_asymmetric(kappa, mu, 1 / b),
    "Wald": lambda mu, lam, shift: stats.invgauss(mu / lam, shift, lam),
    "ShiftedLogNormal": lambda mu, sigma, shift: stats.lognorm(sigma, shift, np.exp(mu)),
    "VonMises": lambda mu, kappa: stats.vonmises(kappa, mu),
    "Bernoulli": stats.bernoulli,
    "Binomial": stats.binom,
    "BetaBinomial": lambda a, b, n: stats.betabinom(n, a, b),
    "Poisson": stats.poisson,
    "NegativeBinomial": lambda mu, alpha: stats.nbinom(alpha, alpha / (mu + alpha)),
    "DiscreteUniform": lambda a, b: stats.randint(a, b + 1),
    "Dirichlet": stats.dirichlet,
    "MvStudentT": lambda nu, mu, chol: stats.multivariate_t(mu, chol @ np.transpose(chol), nu),
    "Multinomial": stats.multinomial,
    "MvNormal": lambda mu, chol: stats.multivariate_normal(mu, np.dot(chol, np.transpose(chol))),
}


def law(name, arguments):
    family = FAMILIES[name]
    nodes = (each if isinstance(each, Node) else constant(each) for each in arguments)
    return Distribution(family, dict(zip(family.arguments, nodes, strict=True)))


def number(node):
    return from_data(node, NO_DATA)[0] if isinstance(node, Node) else node


def log_density(ours, points):
    node = ours.log_density(Parameter("x", shape=points.shape[1:]))
    return Program([node], NO_DATA)({"x": points})[0][0]


def log_likelihood(ours, value, key, points):
    """The log density of one value, with each of these points as the argument `key`."""
    varied = {**ours.arguments, key: Parameter("x", shape=points.shape[1:])}
    node = Distribution(ours.family, varied).log_density(constant(value))
    return Program([node], NO_DATA)({"x": points})[0][0]


def values_of(ours, count=POINTS):
    rng = np.random.default_rng(1)
    if not ours.proper:
        return rng.normal(size=count) if ours.flat else rng.exponential(size=count)
    return Program([ours.draw(ours.event, None)], NO_DATA)({"": np.empty(count)}, rng)[0][0]


def on_its_scale(ours):
    """Some values and the log density as a function, both of the log if the traits say so."""
    if ours.traits.of_log:
        return np.log(values_of(ours)), lambda law, u: log_density(law, np.exp(u)) + u
    return values_of(ours), log_density


def shapes_of(ours):
    return [number(node) for node in ours.nodes[:-2]]


def are_close(found, expected):
    return np.isfinite(found).all() and np.allclose(found, expected, rtol=1e-8, atol=1e-8)


def is_concave(function, points):
    """It lies above the chord between any two of the points."""
    first, second = (points[each] for each in np.triu_indices(len(points), 1))
    chord = (function(first) + function(second)) / 2
    return np.isfinite(chord).all() and (function((first + second) / 2) >= chord - 1e-9).all()


def is_location_scale(ours):
    location, scale = map(number, ours.nodes[-2:])
    x, density = on_its_scale(ours)
    unit = np.eye(len(scale)) if ours.event else 1
    standard = law(ours.name, [*shapes_of(ours), 0 * location, unit])
    z = np.linalg.solve(scale, (x - location).T).T if ours.event else (x - location) / scale
    log_jacobian = np.log(np.linalg.det(np.atleast_2d(scale)))
    return are_close(density(ours, x), density(standard, z) - log_jacobian)


def is_gaussian(ours):
    location, scale = map(number, ours.nodes[-2:])
    x, density = on_its_scale(ours)
    covariance = np.dot(scale, scale.T)
    return are_close(density(ours, x), stats.multivariate_normal(location, covariance).logpdf(x))


def is_of_log(ours):
    return ours.support.lower == 0 and is_location_scale(ours)


def is_scale_mixture(ours):
    """It is symmetric, and log-convex in the squared distance, as any mixture of normals is."""
    centre, gaps = number(ours.nodes[-2]), np.geomspace(0.01, 20, POINTS)
    symmetric = are_close(log_density(ours, centre + gaps), log_density(ours, centre - gaps))
    return symmetric and is_concave(lambda u: -log_density(ours, centre + np.sqrt(u)), gaps**2)


def has_scale_last(ours):
    *others, scale = ours.nodes
    centre = number(others[-1]) if ours.traits.location_scale else 0
    x, tripled = values_of(ours), law(ours.name, [*others, 3 * number(scale)])
    stretched = log_density(tripled, centre + 3 * (x - centre))
    return are_close(stretched + np.log(3), log_density(ours, x))


def is_folded(ours):
    *shapes, scale = map(number, ours.nodes)
    if not (whole := SCIPY.get(ours.name.removeprefix("Half"))) or not has_scale_last(ours):
        return False
    x = values_of(ours)
    doubled = are_close(log_density(ours, x), np.log(2) + whole(*shapes, 0, scale).logpdf(x))
    return doubled and (log_density(ours, -x) == -np.inf).all()


def is_log_concave(ours):
    return is_concave(lambda x: log_density(ours, x), values_of(ours))


def tail_power(ours):
    """The p of a density that falls as x^-p, or NaN if it does not."""
    x = np.array([1e8, 1e10, 1e12])
    near, far = -np.diff(log_density(ours, x)) / np.diff(np.log(x))
    return far if abs(near - far) < 1e-6 else np.nan


def is_heavy_tailed(ours):
    return tail_power(ours) > 1 and has_scale_last(ours)


def is_meanless(ours):
    return tail_power(ours) < 2 + 1e-6 and np.isnan(number(ours.mean()))


def has_categories(ours):
    """Its values are 0, 1, ... up to its bound, and hold all of its mass."""
    lower, upper = map(number, ours.bounds())
    kind, length = ours.traits.categories, int(np.prod(ours.event))
    every = np.indices([int(upper) + 1] * length).reshape(length, -1).T.reshape(-1, *ours.event)
    fits = (kind == "binary") <= (upper == 1) and (kind == "states") == bool(ours.event)
    return lower == 0 and fits and are_close(special.logsumexp(log_density(ours, every)), 0)


def adds_up_to_its_total(ours):
    x = values_of(ours)
    adds_up = (x.sum(axis=-1) == number(ours.arguments[ours.traits.total])).all()
    return adds_up and (log_density(ours, x + 1) == -np.inf).all()


def kernel_coefficients(kernel, points, heights):
    """The coefficients of the kernel's terms in these heights, or None if it leaves a residual."""
    match kernel.family:
        case "normal":
            terms = [points, -(points**2)]
        case "beta":
            terms = [np.log(points), np.log1p(-points)]
        case "gamma":
            terms = [np.log(points**kernel.power), -(points**kernel.power)]
        case "dirichlet":
            terms = np.log(points).reshape(len(points), -1).T
    design = np.column_stack([*terms, np.ones(len(points))])
    coefficients = np.linalg.lstsq(design, heights)[0]
    # In these two, the second term must pull the density down.
    falls = kernel.family not in ("normal", "gamma") or coefficients[1] > 0
    return coefficients[:-1] if falls and are_close(design @ coefficients, heights) else None


def points_for(kernel, shape=()):
    rng = np.random.default_rng(2)
    if kernel.family == "dirichlet":
        return rng.dirichlet(np.full(shape[-1], 2), (POINTS, *shape[:-1]))
    ends = {"normal": (-4, 4), "beta": (0.02, 0.98), "gamma": (0.1, 8)}
    return rng.uniform(*ends[kernel.family], POINTS)


def has_kernel(ours, kernel=None):
    kernel = kernel or ours.traits.kernel
    points = points_for(kernel, ours.event)
    return kernel_coefficients(kernel, points, log_density(ours, points)) is not None


def is_conjugate(ours, kernels=None):
    for key, kernel in (kernels or ours.traits.conjugate_to).items():
        points = points_for(kernel, ours.arguments[key].shape)
        for value in values_of(ours, 5):
            heights = log_likelihood(ours, value, key, points)
            if kernel_coefficients(kernel, points, heights) is None:
                return False
    return True


def has_sufficient_statistics(ours):
    """They are the coefficients of the likelihood's kernel, which add to the prior's."""
    [(key, kernel)] = ours.traits.conjugate_to.items()
    shape = ours.arguments[key].shape
    points = points_for(kernel, shape)
    multiplier = np.full((1, *shape), 2.5 if kernel == GAMMA_KERNEL else 1)
    for value in values_of(ours, 5):
        heights = log_likelihood(ours, value, key, multiplier * points)
        gains = ours.traits.sufficient_statistics(
            value[None], multiplier, lambda name: number(ours.arguments[name])[None]
        )
        if not are_close(np.ravel(gains), kernel_coefficients(kernel, points, heights)):
            return False
    return True


def resembles_its_stand_in(ours):
    mean, sd = map(number, ours.traits.normal_stand_in(*ours.nodes))
    theirs = SCIPY[ours.name](*map(number, ours.nodes))
    return are_close(mean, theirs.mean()) and 0.5 < sd / theirs.std() < 2


def expectation(ours, log_function):
    """Of exp(log_function(Z)), for the standard value Z, from SciPy's density."""
    standard = SCIPY[ours.name](*shapes_of(ours))
    return sum(
        integrate.quad(lambda z: np.exp(log_function(z) + standard.logpdf(z)), *half)[0]
        for half in [(-np.inf, 0), (0, np.inf)]
    )


def has_its_variance(ours):
    claimed = number(ours.traits.variance(*ours.nodes[:-2]))
    if tail_power(ours) < 3 + 1e-6:
        return np.isnan(claimed)
    return claimed == pytest.approx(expectation(ours, lambda z: 2 * np.log(abs(z))))


def has_its_log_mgf(ours):
    standard, far = law(ours.name, [*shapes_of(ours), 0, 1]), np.array([100.0, 200.0])
    for s in (0.1, 0.5, 0.9, 1.0, 1.5, 2.5):
        claimed = number(ours.traits.log_mgf(constant(s)))
        if np.diff(s * far + log_density(standard, far))[0] > -1e-9:  # The integral diverges.
            if not (np.isnan(claimed) or claimed == np.inf):
                return False
        elif claimed != pytest.approx(np.log(expectation(ours, lambda z, s=s: s * z))):
            return False
    return True


CHECKS = {
    "location_scale": is_location_scale,
    "of_log": is_of_log,
    "gaussian": is_gaussian,
    "scale_mixture": is_scale_mixture,
    "folded": is_folded,
    "log_concave": is_log_concave,
    "heavy_tailed": is_heavy_tailed,
    "meanless": is_meanless,
    "categories": has_categories,
    "total": adds_up_to_its_total,
    "kernel": has_kernel,
    "conjugate_to": is_conjugate,
    "sufficient_statistics": has_sufficient_statistics,
    "normal_stand_in": resembles_its_stand_in,
    "variance": has_its_variance,
    "log_mgf": has_its_log_mgf,
}
CLAIMS = [(n, t) for n, family in FAMILIES.items() for t in CHECKS if getattr(family.traits, t)]


def test_every_family_has_arguments_and_every_trait_a_check():
    assert set(ARGUMENTS) == set(FAMILIES)
    assert set(CHECKS) == {each.name for each in fields(Traits)}


@pytest.mark.parametrize(("name", "trait"), CLAIMS)
def test_a_claimed_trait_is_true(name, trait):
    for arguments in ARGUMENTS[name]:
        assert CHECKS[trait](law(name, arguments)), arguments


@pytest.mark.parametrize("name", SCIPY)
def test_the_density_is_scipys(name):
    for arguments in ARGUMENTS[name]:
        ours, theirs = law(name, arguments), SCIPY[name](*arguments)
        x = values_of(ours)
        expected = list(map(theirs.logpmf if ours.support.discrete else theirs.logpdf, x))
        np.testing.assert_allclose(log_density(ours, x), expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "key"), [(n, key) for n, family in FAMILIES.items() for key in family.log_concave_in]
)
def test_the_likelihood_is_log_concave_on_the_scale_of_its_link(name, key):
    link = FAMILIES[name].links.get(key)
    inverse = {None: np.asarray, "log": np.exp, "logit": special.expit}[link]
    for arguments in ARGUMENTS[name]:
        ours = law(name, arguments)
        points = np.random.default_rng(2).uniform(-6, 6, (POINTS, *ours.arguments[key].shape))
        for value in values_of(ours, 5):
            assert is_concave(
                lambda u, ours=ours, value=value: log_likelihood(ours, value, key, inverse(u)),
                points,
            )


@pytest.mark.parametrize("name", [name for name, family in FAMILIES.items() if family.general])
def test_a_law_equals_its_generalisation(name):
    laws = [law(name, arguments) for arguments in ARGUMENTS[name]]
    assert any(each.generalised().traits.kernel for each in laws)
    for ours in laws:
        x = values_of(ours)
        assert are_close(log_density(ours.generalised(), x), log_density(ours, x))


@pytest.mark.parametrize(
    ("check", "name", "details"),
    [
        (is_location_scale, "Uniform", ()),
        (is_gaussian, "Logistic", ()),
        (is_scale_mixture, "Uniform", ()),
        (is_folded, "Exponential", ()),
        (is_log_concave, "StudentT", ()),
        (is_log_concave, "Gamma", ()),
        (is_heavy_tailed, "Laplace", ()),
        (is_heavy_tailed, "LogNormal", ()),
        (is_meanless, "StudentT", ()),
        (has_kernel, "Logistic", (NORMAL_KERNEL,)),
        (has_kernel, "InverseGamma", (GAMMA_KERNEL,)),
        (has_kernel, "Gamma", (BETA_KERNEL,)),
        (is_conjugate, "StudentT", ({"mu": NORMAL_KERNEL},)),
        (is_conjugate, "Normal", ({"sigma": Kernel("gamma", 2)},)),
    ],
)
def test_a_false_claim_would_be_caught(check, name, details):
    assert not all(check(law(name, arguments), *details) for arguments in ARGUMENTS[name])

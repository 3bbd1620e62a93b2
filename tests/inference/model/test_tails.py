"""Tail probabilities far past underflow, against sums and integrals of SciPy's log densities."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import special, stats

from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.evaluator import Program
from bayesd.inference.graph.nodes import Parameter, constant
from bayesd.inference.model.distributions import FAMILIES
from bayesd.inference.samplers.pymc.translation import Translation
from tests.inference.graph.compiling import INTERPRETED, Compiled
from tests.inference.model.test_distributions import NO_DATA, law
from tests.support.asking import fit_from
from tests.support.fitting import LIMIT, draws_of, fit_of

STEP = 1 / 64
NODES = np.arange(-4.2, 4.2, STEP)


def summed(log_mass, x, upper):
    counts = np.arange(x + 1, x + 200_000) if upper else np.arange(x + 1)
    return special.logsumexp(log_mass(counts))


def integrated(exact, x, upper):
    """By the tanh-sinh rule up to an end of the support, or else by the exp-sinh rule."""
    end, u = exact.support()[int(upper)], np.pi * np.sinh(NODES)
    log_weights = np.log(STEP * np.pi * np.cosh(NODES))
    if np.isfinite(end):
        points = np.where(
            u < 0, x + (end - x) * special.expit(u), end + (x - end) * special.expit(-u)
        )
        log_weights += np.log(abs(end - x)) + special.log_expit(u) + special.log_expit(-u)
    else:
        points = x + np.sign(end) * abs(x) * np.exp(u)
        log_weights += np.log(abs(x)) + u
    with np.errstate(all="ignore"):
        return special.logsumexp((exact.logpdf(points) + log_weights)[points != end])


def reference(exact, x, upper):
    return summed(exact.logpmf, x, upper) if hasattr(exact, "pmf") else integrated(exact, x, upper)


# A law with the parameter `a` at 1, SciPy's version of it, and points in its two tails.
CASES = [
    ("Normal(a, 2 * a)", stats.norm(1, 2), [-3, -500], [0.5, 500]),
    ("HalfNormal(2 * a)", stats.halfnorm(0, 2), [1e-200, 3], [3, 500]),
    ("StudentT(300 * a, a, 2)", stats.t(300, 1, 2), [-1e9, -300, -3, 2], [-3, 2, 200, 400]),
    ("StudentT(3 * a, a, 2)", stats.t(3, 1, 2), [-1e90], [1e90]),
    ("StudentT(1e15 * a, a, 2)", stats.norm(1, 2), [-3, 4], [4, 30]),
    ("Cauchy(a, 2)", stats.cauchy(1, 2), [-1e90], [1e90]),
    ("HalfCauchy(2 * a)", stats.halfcauchy(0, 2), [1e-200, 3], [1e90]),
    ("Laplace(a, 2)", stats.laplace_asymmetric(1, 1, 2), [-5000], [5000]),
    ("Logistic(a, 2)", stats.logistic(1, 2), [-5000], [5000]),
    ("Uniform(0, 3 * a)", stats.uniform(0, 3), [1e-200], [2.5]),
    ("Beta(900 * a, 700 * a)", stats.beta(900, 700), [1e-90, 0.1, 0.2, 0.6], [0.5, 0.9, 0.999]),
    ("Gamma(400 * a, 2 * a)", stats.gamma(400, 0, 0.5), [1e-90, 15, 25, 210], [190, 800, 1e5]),
    ("Gamma(0.7 * a, 2)", stats.gamma(0.7, 0, 0.5), [1e-200], [280, 295, 1e6]),
    ("InverseGamma(40 * a, 2 * a)", stats.invgamma(40, 0, 2), [1e-4, 0.05], [0.05, 1e30]),
    ("Exponential(2 * a)", stats.expon(0, 0.5), [1e-200, 1], [5000]),
    ("LogNormal(a, 0.1)", stats.lognorm(0.1, 0, np.e), [1e-5], [1e5]),
    ("Weibull(8 * a, 2 * a)", stats.weibull_min(8, 0, 2), [1e-90, 2], [7]),
    ("TruncatedNormal(a, a, lower=51)", stats.truncnorm(50, np.inf, 1), [51.01], [51.01, 200]),
    ("SkewNormal(4 * a, a, 2)", stats.skewnorm(4, 1, 2), [-90, 0.5, 1, 1.2], [0.5, 1, 3, 500]),
    ("SkewNormal(-300 * a, a, 2)", stats.skewnorm(-300, 1, 2), [-90], [1.001, 2]),
    ("ExGaussian(a, 2 * a, 3 * a)", stats.exponnorm(1.5, 1, 2), [-500, 1, 4], [-3, 1, 5000]),
    ("AsymmetricLaplace(2 * a, a, a)", stats.laplace_asymmetric(2, 1), [-5000, 1], [1, 5000]),
    ("Wald(2 * a, 8 * a)", stats.invgauss(0.25, 0, 8), [1e-3, 2, 5], [1, 2, 9000]),
    ("ShiftedLogNormal(a, 0.1, a)", stats.lognorm(0.1, 1, np.e), [1.1], [1e5]),
    ("Poisson(100 * a)", stats.poisson(100), [0, 90], [0, 110, 580, 1000, 50_000]),
    ("Poisson(1e5 * a)", stats.poisson(1e5), [0, 5, 89_000, 90_000], [110_000, 112_000]),
    ("Binomial(5000, 0.4 * a)", stats.binom(5000, 0.4), [0, 800, 2100], [1900, 3300, 4999]),
    ("NegativeBinomial(9 * a, 3 * a)", stats.nbinom(3, 0.25), [0, 20], [0, 1900, 2200, 90_000]),
    ("NegativeBinomial(9e3 * a, 1e3)", stats.nbinom(1e3, 0.1), [0, 2000], [30_000]),
    ("NegativeBinomial(9 * a, 1e18)", stats.poisson(9), [0, 5, 12], [5, 12, 100]),
    ("DiscreteUniform(0, 9)", stats.randint(0, 10), [3], [3]),
]
# Laws that SciPy lacks: a point, whether the tail is the upper one, and its log.
DERIVED = [
    ("HalfStudentT(300 * a, 2)", 1e-200, False, stats.t(300).logpdf(0) + np.log(1e-200)),
    ("HalfStudentT(300 * a, 2)", 900, True, np.log(2) + integrated(stats.t(300), 450, True)),
    ("HurdleGamma(a / 2, 3, 2)", 900, True, np.log(0.5) + integrated(stats.gamma(3), 1800, True)),
    ("HurdleGamma(a / 2, 3, 2 * a)", 0, True, np.log(0.5)),
    ("HurdleLogNormal(1, a, 1)", np.exp(-59), False, stats.norm.logcdf(-60)),
    ("HurdleLogNormal(a / 4, a, a)", 0, False, np.log(0.75)),
    ("ZeroInflatedPoisson(1, 2000 * a)", 3, False, reference(stats.poisson(2000), 3, False)),
    ("ZeroInflatedNegativeBinomial(a / 2, 1, 1)", 4000, True, -4002 * np.log(2)),
    ("ExGaussian(a, a, 1e-12 * a)", -59, False, stats.norm.logcdf(-60)),
    ("HurdlePoisson(a / 2, exp(-2000 * a))", 1, True, -2000 - np.log(4)),
    ("HurdlePoisson(1, 2000 * a)", 1, False, np.log(2000) - 2000),
    ("HurdleNegativeBinomial(a / 2, a, a)", 4000, True, -4001 * np.log(2)),
    ("HurdleNegativeBinomial(a / 2, a, a)", 2, False, np.log(7 / 8)),
    ("ZeroInflatedBinomial(a / 2, 5000, a / 2)", 4999, True, -5001 * np.log(2)),
    ("ZeroInflatedBeta(a / 2, 1, 2000 * a)", 0.5, True, -2001 * np.log(2)),
    ("ZeroOneInflatedBeta(a / 2, a / 4, a, 1)", 0.25, True, np.log(0.5)),
    ("ZeroOneInflatedBeta(a / 2, a / 4, a, 1)", 0, False, np.log(3 / 8)),
    ("Poisson(exp(-2000 * a))", 1, True, -4000 - np.log(2)),
    ("Binomial(3, logit_p=2000 * a)", 1, False, np.log(3) - 4000),
    ("Mixture([0.5, 0.5], [Exponential(a), Gamma(1, 2 * a)])", 900, True, np.log(0.5) - 900),
]


def assert_in_every_back_end(node, points, expected):
    """The values of each, and each gradient against differences of NumPy's values."""
    steps = 1 + np.array([0, 1e-5, -1e-5])
    found = np.broadcast_to(Program([node], NO_DATA)({"a": steps})[0][0], (3, len(points)))
    np.testing.assert_allclose(found[0], expected, rtol=1e-8)
    if not node.varies:
        return
    compiled, slopes = Compiled(node, NO_DATA, weights := 1 / (1 + np.abs(expected)))({"a": steps})
    np.testing.assert_allclose(compiled[0], expected, rtol=1e-8)
    differences = pytest.approx((found[1] - found[2]) @ weights / 2e-5, rel=1e-3, abs=1e-3)
    assert slopes["a"][0] == differences
    translation, a = Translation(node, NO_DATA), pt.dscalar()
    value, inputs = translation.tensor({"a": a})
    outputs = [value, pytensor.grad(value @ weights, a)]
    function = pytensor.function([a, *inputs], outputs, INTERPRETED, on_unused_input="ignore")
    with np.errstate(all="ignore"):
        theirs, slope = function(1.0, *translation.inputs.values())
    np.testing.assert_allclose(theirs, expected, rtol=1e-8)
    assert slope == differences


@pytest.mark.parametrize(("text", "exact", "low", "high"), CASES, ids=[case[0] for case in CASES])
def test_tails_keep_their_digits_in_every_back_end(text, exact, low, high):
    for upper, points in ((False, low), (True, high)):
        node = law(text, a=Parameter("a")).log_tail(constant(points), upper=upper)
        expected = [reference(exact, x, upper) for x in points]
        # A probability next to 1 has a log with few digits of its own, so both are shifted.
        assert_in_every_back_end(apply("-", node, 1), points, np.array(expected) - 1)


@pytest.mark.parametrize(("text", "x", "upper", "expected"), DERIVED)
def test_tails_of_derived_laws_keep_their_digits(text, x, upper, expected):
    node = law(text, a=Parameter("a")).log_tail(constant([x]), upper=upper)
    assert_in_every_back_end(node, [x], [expected])


def test_every_family_with_tails_has_a_case():
    tested = {case[0].split("(")[0] for case in CASES + DERIVED}
    assert {name for name, family in FAMILIES.items() if family.log_tail} <= tested


@pytest.mark.parametrize(
    ("text", "points", "expected"),
    [
        ("OrderedLogistic(900 * a, [0, 1])", [0, 1], [-900, np.log(np.e - 1) - 900]),
        ("OrderedLogistic(-900 * a, [0, a])", [1, 2], [np.log(1 - 1 / np.e) - 900, -901]),
        ("OrderedProbit(90 * a, [0, 1], a)", [0, 1], stats.norm.logcdf([-90, -89])),
        ("OrderedProbit(-90 * a, [0, a])", [1, 2], stats.norm.logcdf([-90, -91])),
        ("SkewNormal(9 * a, a, a)", [-9], stats.skewnorm(9, 1).logpdf([-9])),
        ("ExGaussian(a, a, 1e-12 * a)", [-59, 3], stats.norm(1).logpdf([-59, 3])),
        (
            "VonMises(inv_tan_half(a), 1e6 * a)",
            [-3, 1.5],
            stats.vonmises(1e6, np.pi / 2).logpdf([-3, 1.5]),
        ),
        ("HurdlePoisson(invlogit(900 * a), exp(-900 * a))", [0, 2], [-900, -900 - np.log(2)]),
        ("HurdleNegativeBinomial(1, exp(-900 * a), a)", [2], [-900]),
        ("TruncatedNormal(a, a, lower=91)", [92], stats.truncnorm(90, np.inf).logpdf([91])),
        (
            "TruncatedNormal(a, a, lower=-91, upper=-90)",
            [-91],
            stats.truncnorm(-92, -91).logpdf([-92]),
        ),
    ],
)
def test_densities_made_of_tails_keep_their_digits(text, points, expected):
    node = law(text, a=Parameter("a")).log_density(constant(points))
    assert_in_every_back_end(node, points, expected)


@pytest.mark.parametrize("text", ["Exponential(a)", "Normal(0, a)", "Weibull(a, 1)", "Poisson(a)"])
@pytest.mark.parametrize("upper", [False, True])
def test_an_argument_outside_its_domain_gives_no_tail(text, upper):
    node = law(text, a=Parameter("a")).log_tail(constant(2), upper=upper)
    assert not Program([node], NO_DATA)({"a": np.array([-0.5])})[0].item() > -np.inf


@pytest.mark.parametrize("method", ["auto", "nuts"])
def test_a_row_censored_far_in_the_tail_moves_the_posterior(method):
    y = np.array([89, 90, 105, 91, 113, 116, 99, 114, 112, 103, 1000])
    model = ["y ~ Censored(Poisson(rate), right=y > 999)", "rate ~ Exponential(0.01)"]
    fit = fit_of(model, {"y": y}, method=method)
    rates = np.linspace(160, 210, 201)[:, None]
    log_density = stats.poisson.logpmf(y[:-1], rates).sum(axis=1) - 0.01 * rates[:, 0]
    log_density += special.logsumexp(stats.poisson.logpmf(np.arange(1000, 1200), rates), axis=1)
    draws = draws_of(fit, "rate")
    error = draws.std() / np.sqrt(fit.posterior.mixing.ess_bulk[0])
    assert fit.converged
    assert abs(draws.mean() - special.softmax(log_density) @ rates[:, 0]) < LIMIT * error


@pytest.mark.parametrize(
    ("statement", "bound", "exact"),
    [
        ("y ~ Censored(Normal(a, 1), right=c)", 61, stats.truncnorm(60, np.inf, 1)),
        ("y ~ Censored(Normal(a, 1), left=c)", -59, stats.truncnorm(-np.inf, -60, 1)),
        ("log(y) ~ Censored(Exponential(9 * a), right=c)", 1e90, stats.pareto(9, 0, 1e90)),
        ("y ~ Censored(NegativeBinomial(3 * a, 1), right=c)", 9000, stats.geom(0.25, 8999)),
    ],
)
def test_censored_values_are_drawn_from_the_tail_however_far_out(statement, bound, exact):
    data = {"y": [2, bound], "c": [False, True]}
    fit = fit_from([statement, "a ~ Normal(1, 1)"], data, {"a": np.ones(40)})
    at, rng = np.r_[0, np.ones(4000, dtype=int)], np.random.default_rng(0)
    plain, *drawn = FitView(fit).responses["y"].imputed(fit.posterior, rng, at)
    assert plain == pytest.approx(2)
    for point in exact.ppf([0.05, 0.5, 0.95]):
        share = exact.cdf(point)
        error = np.sqrt(share * (1 - share) / len(drawn))
        assert abs(np.mean(drawn <= point) - share) < LIMIT * error


def test_a_check_completes_a_row_that_no_simulation_reaches():
    model = ["y ~ Censored(StudentT(3, m, 1), right=y > 9)", "m ~ Normal(0, 1)"]
    fit = fit_of(model, {"y": [0.1, -0.4, 0.3, 1e4]})
    values = FitView(fit).responses["y"].imputed(fit.posterior, np.random.default_rng(0))
    assert values[:3].tolist() == [0.1, -0.4, 0.3]
    assert 1.0001e4 < values[3] < 1e6

"""Every distribution entry, as a statement writes it, against PyMC."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor
import pytest
from pytensor.compile.mode import Mode
from scipy import integrate, special, stats

from bayesd.inference.graph.evaluator import Program
from bayesd.inference.graph.nodes import Parameter, constant
from bayesd.inference.language.parser import parse_expression
from bayesd.inference.language.syntax import Source
from bayesd.inference.model.building.arguments import signature
from bayesd.inference.model.building.distributions import law_of
from bayesd.inference.model.building.expressions import Translator
from bayesd.inference.model.building.scope import Scope
from bayesd.inference.model.distributions import FAMILIES
from bayesd.inference.tables.table import Table
from bayesd.schemas.limits import Limits
from tests.support.fitting import LIMIT, model_of

# Graphs are interpreted, which is far quicker than compiling them for a few values.
INTERPRETED = Mode(linker="py", optimizer=None)
NO_DATA = Table({})
DRAWS = 20_000
COV = [[2.0, 0.6, 0.0], [0.6, 1.0, -0.3], [0.0, -0.3, 0.5]]
TRANSITIONS = [[0.7, 0.2, 0.1], [0.1, 0.5, 0.4], [0.3, 0.3, 0.4]]


@dataclass
class Case:
    name: str
    unnamed: tuple
    named: dict

    def __str__(self):
        named = (f"{key}={value}" for key, value in self.named.items())
        return f"{self.name}({', '.join([*map(str, self.unnamed), *named])})"

    def pymc(self):
        arrays = {key: np.array(value) for key, value in self.named.items()}
        if self.name == "ZeroInflatedBinomial" and "logit_p" in arrays:
            arrays["p"] = special.expit(arrays.pop("logit_p"))
        if "corr" in arrays:  # PyMC takes no correlations apart from their sds.
            arrays["chol"] = arrays.pop("sigma")[:, None] * np.linalg.cholesky(arrays.pop("corr"))
        return getattr(pm, self.name).dist(*map(np.array, self.unnamed), **arrays)


def case(name, *unnamed, **named):
    return Case(name, unnamed, named)


CASES = [
    case("Normal", 1.5, 2.0),
    case("Normal"),
    case("Normal", -1.0, tau=4.0),
    case("HalfNormal", 2.5),
    case("HalfNormal", tau=4.0),
    case("StudentT", 5.0, 1.0, sigma=2.0),
    case("StudentT", nu=7.0, lam=4.0),
    case("HalfStudentT", 6.0, 2.0),
    case("HalfStudentT", 5.0, lam=4.0),
    case("Cauchy", 1.0, 2.0),
    case("HalfCauchy", 2.0),
    case("Laplace", 1.0, 2.0),
    case("Logistic", 1.0, 2.0),
    case("Uniform", -1.0, 3.0),
    case("Uniform"),
    case("Beta", 2.0, 0.7),
    case("Beta", mu=0.3, nu=8.0),
    case("Beta", mu=0.3, sigma=0.1),
    case("Gamma", 0.8, 2.0),
    case("Gamma", mu=3.0, sigma=1.5),
    case("InverseGamma", 6.0, 2.0),
    case("InverseGamma", 6.0),
    case("InverseGamma", mu=3.0, sigma=1.0),
    case("Exponential", 2.0),
    case("Exponential", scale=2.0),
    case("LogNormal", 0.5, 0.6),
    case("LogNormal", 0.5, tau=4.0),
    case("Weibull", 1.7, 3.0),
    case("TruncatedNormal", 1.0, 2.0, lower=0.0, upper=2.5),
    case("TruncatedNormal", 0.0, 1.0, lower=6.0),
    case("TruncatedNormal", 0.0, tau=4.0, upper=-0.2),
    case("SkewNormal", -0.2, 1.0, 2.0),
    case("SkewNormal", 0.5, tau=0.25),
    case("ExGaussian", 1.0, 0.5, nu=2.0),
    case("AsymmetricLaplace", 2.0, 1.0, 0.7),
    case("AsymmetricLaplace", q=0.2, mu=1.0, b=0.7),
    case("Wald", 2.0, 5.0),
    case("Wald", 2.0, phi=3.0, alpha=1.0),
    case("Wald", lam=2.0, phi=3.0),
    case("VonMises", 0.2, 9.0),
    case("ZeroInflatedBinomial", 0.7, 12, logit_p=1.2),
    case("ZeroInflatedBinomial", 0.7, 12, 0.3),
    case("HurdleLogNormal", 0.7, 0.5, 0.6),
    case("HurdleLogNormal", 0.7, tau=4.0),
    case("HurdleGamma", 0.7, 3.0, 2.0),
    case("HurdleGamma", 0.7, mu=3.0, sigma=1.5),
    case("Bernoulli", 0.3),
    case("Bernoulli", logit_p=1.2),
    case("Binomial", 12, 0.3),
    case("Binomial", 12, logit_p=1.2),
    case("BetaBinomial", 2.0, 3.0, 12),
    case("Poisson", 3.5),
    case("NegativeBinomial", 3.5, 2.0),
    case("NegativeBinomial", p=0.3, n=2.0),
    case("NegativeBinomial", mu=3.5, n=2.0),
    case("NegativeBinomial", p=0.3, alpha=2.0),
    case("ZeroInflatedPoisson", 0.7, 3.5),
    case("ZeroInflatedNegativeBinomial", 0.7, 3.5, 2.0),
    case("ZeroInflatedNegativeBinomial", 0.7, p=0.3, n=2.0),
    case("ZeroInflatedNegativeBinomial", 0.7, mu=3.5, n=2.0),
    case("ZeroInflatedNegativeBinomial", 0.7, p=0.3, alpha=2.0),
    case("DiscreteUniform", -2, 5),
    case("Categorical", [0.2, 0.5, 0.3]),
    case("Categorical", logit_p=[0.0, 1.0, -0.5]),
    case("OrderedLogistic", 0.4, [-1.0, 0.5, 2.0]),
    case("OrderedProbit", 0.4, [-1.0, 0.5, 2.0], 1.5),
    case("Dirichlet", [0.8, 2.0, 3.0]),
    case("Multinomial", 9, [0.2, 0.5, 0.3]),
    case("MvNormal", [1.0, 0.0, -1.0], COV),
    case("MvNormal", tau=COV),
    case("MvNormal", [1.0, 0.0], sigma=[2.0, 0.5], corr=[[1, -0.6], [-0.6, 1]]),
    case("MvStudentT", 7.0, mu=[1.0, 0.0, -1.0], scale=COV),
    case("MvStudentT", 7.0, mu=[1.0, 0.0], sigma=[2.0, 0.5], corr=[[1, -0.6], [-0.6, 1]]),
    case("MvNormal", 1.0, chol=np.linalg.cholesky(COV).tolist()),
]
# PyMC has no sampler or no such density for these, so each has a test of its own.
HELD_APART = {"Flat", "HalfFlat", "LKJCorr", "MarkovChain"}
# These are held to SciPy as the families of formulas.
HELD_APART |= {"HurdlePoisson", "HurdleNegativeBinomial"}
HELD_APART |= {"ShiftedLogNormal", "ZeroInflatedBeta", "ZeroOneInflatedBeta"}
HELD_APART |= {"OrderedCloglog", "StoppingRatio", "ContinuationRatio", "AdjacentCategory"}


def law(text, **values):
    source = Source(str(text), ("law",))
    translator = Translator(Scope(NO_DATA, values), source)
    return law_of(translator, parse_expression(source, Limits()))


def expression(text, **values):
    source = Source(text, ("expression",))
    return Translator(Scope(NO_DATA, values), source).node(parse_expression(source, Limits()))


def at(function, points):
    """A function from a node to a node, at each of these points."""
    points = np.asarray(points, dtype=float)
    node = function(Parameter("x", shape=points.shape[1:]))
    return Program([node], NO_DATA)({"x": points})[0][0]


def sample(ours):
    program = Program([ours.draw(ours.event, None)], NO_DATA)
    return program({"": np.empty(DRAWS)}, np.random.default_rng(1))[0][0]


def value_of(tensor):
    return pytensor.function([], tensor, mode=INTERPRETED)()


def assert_alike(ours, theirs):
    """Two samples agree, entry by entry, in the share that lies below several points."""
    for share in (0.03, 0.25, 0.5, 0.75, 0.97):
        point = np.quantile(theirs, share, axis=0)
        a, b = (ours <= point).mean(axis=0), (theirs <= point).mean(axis=0)
        pooled = (a + b) / 2
        assert (np.abs(a - b) <= LIMIT * np.sqrt(2 * pooled * (1 - pooled) / DRAWS)).all()


def assert_mean(ours, draws):
    mean = Program([ours.mean()], NO_DATA)({})[0][0, 0]
    error = draws.std(axis=0) / np.sqrt(len(draws))
    assert (np.abs(mean - draws.mean(axis=0)) <= LIMIT * error + 1e-12).all()


def assert_matches(ours, theirs, has_tails):
    draws = pm.draw(
        pm.distributions.shape_utils.change_dist_size(theirs, DRAWS),
        mode=INTERPRETED,
        random_seed=2,
    )
    assert_alike(sample(ours), draws)
    if "Cauchy" in ours.name:
        assert np.isnan(Program([ours.mean()], NO_DATA)({})[0]).all()
    else:
        assert_mean(ours, draws)
    points = draws[:20]
    if not ours.event:  # The extremes, and points that may lie outside the support.
        points = np.concatenate([points, [draws.min(), draws.max(), -7, 13, 40]])
    with np.errstate(all="ignore"):
        expected = value_of(pm.logp(theirs, points))
        np.testing.assert_allclose(at(ours.log_density, points), expected, rtol=1e-6, atol=1e-9)
        if has_tails:
            below = np.exp(value_of(pm.logcdf(theirs, points)))
            for upper, share in ((False, below), (True, 1 - below)):
                found = np.exp(at(lambda x, upper=upper: ours.log_tail(x, upper=upper), points))
                np.testing.assert_allclose(found, share, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("entry", CASES, ids=str)
def test_density_tails_mean_and_sampler_are_pymcs(entry):
    lacks_cdf = entry.name in ("HalfStudentT", "SkewNormal", "AsymmetricLaplace")  # In PyMC.
    has_tails = FAMILIES[entry.name].log_tail is not None and not lacks_cdf
    assert_matches(law(entry), entry.pymc(), has_tails)


def test_every_entry_and_parameterisation_has_a_case():
    assert {entry.name for entry in CASES} | HELD_APART == set(FAMILIES)
    for name in set(FAMILIES) - HELD_APART:
        family = FAMILIES[name]
        order = list(family.positional or family.arguments)
        keys = [{*order[: len(c.unnamed)], *c.named} for c in CASES if c.name == name]
        for needed in (set(signature(alternative)) for alternative in family.alternatives):
            # PyMC lacks the skew normal's moments, which the formula's family is held to.
            assert "std" in needed or any(needed <= each for each in keys), name


@pytest.mark.parametrize("name", ["Flat", "HalfFlat"])
def test_flat_densities(name):
    points = np.array([-3.0, 0.5, 1e9])
    expected = value_of(pm.logp(getattr(pm, name).dist(), points))
    np.testing.assert_array_equal(at(law(f"{name}()").log_density, points), expected)


@pytest.mark.parametrize(("side", "eta"), [(2, 1.0), (3, 2.0), (5, 0.8)])
def test_lkj_is_pymcs_density_of_the_factor_carried_over_to_the_matrix(side, eta):
    ours = law(f"LKJCorr({side}, {eta})")
    draws = sample(ours)
    factors = np.linalg.cholesky(draws[:10])
    of_factor = value_of(pm.logp(pm.LKJCorr.dist(side, eta), factors))
    log_jacobian = np.log(np.diagonal(factors, axis1=1, axis2=2)) @ np.arange(side)[::-1]
    np.testing.assert_allclose(at(ours.log_density, draws[:10]), of_factor - log_jacobian)
    assert_mean(ours, draws)
    shape = eta - 1 + side / 2  # Each correlation is a stretched beta variable.
    marginal = stats.beta(shape, shape, loc=-1, scale=2).rvs((DRAWS, 1), random_state=2)
    assert_alike(draws[:, *np.triu_indices(side, 1)], marginal)


def test_lkj_integrates_to_one_over_the_correlation():
    ours = law("LKJCorr(2, eta=2.5)")
    grid = np.linspace(-1, 1, 2001)[1:-1]
    density = np.exp(at(ours.log_density, [[[1, r], [r, 1]] for r in grid]))
    assert integrate.trapezoid(density, grid) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    ("init", "start"),
    [
        ("", [1 / 3] * 3),
        (", init=2", [0, 0, 1]),
        (", init=[0.5, 0.3, 0.2]", [0.5, 0.3, 0.2]),
        (", init_dist=Categorical([0.5, 0.3, 0.2])", [0.5, 0.3, 0.2]),
    ],
)
def test_a_markov_chain_is_one_categorical_for_each_step(init, start):
    ours = law(f"MarkovChain({TRANSITIONS}{init}, steps=3)")
    draws = sample(ours)
    assert_mean(ours, draws)
    paths, counts = np.unique(draws.astype(int), axis=0, return_counts=True)
    steps = pm.logp(pm.Categorical.dist(np.array(TRANSITIONS)[paths[:, :-1]]), paths[:, 1:])
    expected = np.log(np.array(start)[paths[:, 0]]) + value_of(steps).sum(axis=1)
    np.testing.assert_allclose(at(ours.log_density, paths), expected)
    np.testing.assert_allclose(at(ours.log_density, paths[:1]), expected[:1])
    assert np.exp(expected).sum() > 0.99
    assert (stats.binom(DRAWS, np.exp(expected)).pmf(counts) > 1e-7).all()


@pytest.mark.parametrize(
    "parts",
    [
        [case("Normal", -2.0, 1.0), case("Gamma", 3.0, 1.0)],
        [case("Uniform", 0.0, 1.0), case("Uniform", 2.0, 5.0)],
        [case("Poisson", 1.0), case("Binomial", 12, 0.6)],
        [case("MvNormal", [1.0, 0.0, -1.0], COV), case("MvNormal", 3.0, tau=COV)],
    ],
    ids=lambda parts: parts[0].name,
)
def test_mixtures_are_pymcs(parts):
    ours = law(f"Mixture([0.3, 0.7], [{parts[0]}, {parts[1]}])")
    assert_matches(ours, pm.Mixture.dist([0.3, 0.7], [p.pymc() for p in parts]), not ours.event)


def test_a_mixture_may_give_its_components_as_vectors():
    ours = law("Mixture(w=[0.3, 0.7], comp_dists=Normal([-2, 3], 1.5))")
    assert_matches(ours, pm.Mixture.dist([0.3, 0.7], pm.Normal.dist([-2, 3], 1.5)), True)


@pytest.mark.parametrize(
    "entry", [case("Weibull", 1.7, 3.0), case("Normal", 1.0, 2.0), case("Poisson", 3.5)], ids=str
)
def test_censored_rows_are_pymcs(entry):
    y, side = np.array([1, 2, 6, 4]), np.array([0, -1, 1, 0])
    statements = [f"y ~ Censored({entry}, right=side > 0, left=side < 0)", "a ~ Normal(0, 1)"]
    model = model_of(statements, {"y": y, "side": side})
    observation = model.observations["y"]
    lower, upper = np.where(side < 0, y, -100), np.where(side > 0, y, 100)
    expected = value_of(pm.logp(pm.Censored.dist(entry.pymc(), lower, upper), y))
    found = Program([observation.log_likelihood()], model.table)({})[0][:, 0]
    np.testing.assert_allclose(found, expected)
    draws = Program([observation.draw()], model.table)(
        {"": np.empty(DRAWS)}, np.random.default_rng(1)
    )
    assert_alike(draws[0][2], sample(law(entry)))  # Predictions are not censored.


@pytest.mark.parametrize(
    ("text", "point", "expected"),
    [
        ("Bernoulli(logit_p=a)", 0, -200),
        ("Bernoulli(invlogit(-a))", 1, -200),
        ("Bernoulli(invprobit(a / 10))", 0, stats.norm.logcdf(-20)),
        ("Bernoulli(invprobit(a / 400))", 1, stats.norm.logcdf(0.5)),
        ("Bernoulli(invcloglog(a / 40))", 0, -np.exp(5)),
        ("Bernoulli(invcloglog(-a))", 1, -200),
        ("Binomial(3, logit_p=a)", 2, np.log(3) - 200),
        ("Binomial(3, a / 200)", 3, 0),
        ("Poisson(exp(-5 * a))", 1, -1000),
        ("Poisson(a - 200)", 0, 0),
        ("OrderedLogistic(a, [0, 1])", 0, -200),
        ("OrderedProbit(a / 10, [0, 1])", 0, stats.norm.logcdf(-20)),
    ],
)
def test_densities_keep_their_digits_far_in_the_tails(text, point, expected):
    node = law(text, a=Parameter("a")).log_density(constant(point))
    assert Program([node], NO_DATA)({"a": np.array([200.0])})[0].item() == pytest.approx(expected)


@pytest.mark.parametrize(
    "text",
    [
        *("Normal(0, a)", "Gamma(a, 1)", "Gamma(mu=1, sigma=a)", "Poisson(a)", "Bernoulli(a)"),
        *("InverseGamma(mu=1, sigma=a)", "Binomial(3, a)", "Weibull(1, a)", "Uniform(0, a)"),
        *("Categorical([a, 1 - a])", "Mixture([a, 1 - a], [Normal(0, 1), Normal(1, 1)])"),
    ],
)
def test_an_argument_outside_its_domain_gives_no_density_and_no_draw(text):
    ours = law(text, a=Parameter("a"))
    program = Program([ours.log_density(constant(1)), ours.draw((), None)], NO_DATA)
    density, draw = program({"a": np.array([-0.5])}, np.random.default_rng(1))
    assert not density.item() > -np.inf
    assert np.isnan(draw.item())

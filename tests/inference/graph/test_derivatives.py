"""The compiled value and gradient of every operation and distribution."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy import stats

from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import Apply, Parameter, constant, walk
from bayesd.inference.graph.operations import ELEMENTWISE, STRUCTURAL
from bayesd.inference.model.distributions import FAMILIES
from bayesd.inference.model.distributions.continuous import WEIBULL
from bayesd.inference.model.laws import Distribution
from tests.inference.graph.compiling import Compiled
from tests.inference.model.test_distributions import NO_DATA, expression, law
from tests.support.fitting import assert_posterior, fit_of

A, B, C = map(Parameter, "abc")
INF = np.inf


def columns(names, rows):
    return dict(zip(names, np.array(rows, dtype=float).T, strict=False))


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_an_elementwise_operation(name):
    binary = ("minimum", "maximum", "logaddexp", "log_rising", "and", "or")
    count = 3 if name == "where" else 2 if name in binary or not name[0].isalpha() else 1
    compiled = Compiled(algebra.operate(name, [A, B, C][:count], ()), NO_DATA)

    def grid(*values):  # No two operands are equal, as tests and extremes have no slope there.
        return columns("abc", product_of(values, count) * [1, 1.1, 1.2][:count])

    ordinary = grid(0.2, 0.45, 0.8)
    assert compiled.assert_as_numpy(ordinary) == 3**count
    if name != "log_rising":  # It serves conjugate parts, which never reach PyTensor.
        compiled.assert_as_pytensor(ordinary)
    positive = [
        1e-120,
        1e-9,
        3.3,
        40.3,
        600.3,
        *([] if name in ("sin", "cos", "tan_half", "^") else [1e9]),
    ]
    signs = [1] if name == "log_rising" else [1, -1]
    far = np.outer(signs, positive).ravel()
    compiled.assert_as_numpy(grid(*far[far > -50] if name == "gammaln" else far))
    edges = [1, 2] if name == "log_rising" else [0, 1, -1, 2, np.nan]
    if name not in ("^", "log_rising"):
        edges += [INF, -INF]
    points = product_of(edges, count)
    kept = ~np.isnan(points[:, -1]) if name == "^" else slice(None)
    compiled.assert_as_numpy(columns("abc", points[kept]), smooth=False)


def product_of(values, count):
    return np.array(list(product(values, repeat=count)), dtype=float)


def structures(size):
    """Every structural operation of a vector `a` and a square matrix `b` of this side."""
    a, b = Parameter("a", shape=(size,)), Parameter("b", shape=(size, size))
    texts = [
        *("sum(b)", "min(a)", "max(b)", "softmax(b)", "cumsum(a)", "cumsum(b)", "[a, 2 * a]"),
        *("b @ a", "a @ b", "b[:, 0] * a[0]", "diag(b)", "stationary(softmax(b))"),
    ]
    square = apply("+", algebra.dot(b, algebra.swap(b)), constant(size * np.eye(size)))
    chosen = apply("*", apply(">", a, 0), size - 1)
    return [
        *(expression(text, a=a, b=b) for text in texts),
        algebra.cholesky(square),
        algebra.inverse(square),
        algebra.reduce("max", b, 1),
        algebra.along_last("sort", a),
        algebra.join([algebra.part(a, 0, 1), a]),
        algebra.gather(b, constant(np.arange(size) // 2)),
        algebra.gather(b, algebra.select(chosen, 0)),
        algebra.gather(a, chosen),
        algebra.sum_by(a, np.arange(size) % 3 * 2, 6),
    ]


@pytest.mark.parametrize("size", [1, 2, 3, 7, 19])
def test_the_structural_operations(size):
    node = algebra.join([algebra.reshape(each, (each.size,)) for each in structures(size)])
    rng = np.random.default_rng(size)
    draws = {"a": rng.normal(size=(9, size)), "b": rng.normal(size=(9, size, size))}
    compiled = Compiled(node, NO_DATA)
    assert compiled.assert_as_numpy(draws) == 9
    if size == 3:
        compiled.assert_as_pytensor({name: own[:2] for name, own in draws.items()})
        used = {each.operation for each in walk([node]) if isinstance(each, Apply)}
        # No parameter affects the first two. A recurrence needs rows, so it has a model's test.
        assert set(STRUCTURAL) - used == {"spline", "computed", "scan"}


@pytest.mark.parametrize(
    ("text", "slope"),
    [
        ("where(a > 0, log(a) + sqrt(a) + a^a, 3 * a)", 3),
        ("where(a < 0, 3 * a, exp(-1000 * a) * gammaln(a) / (a + 2))", 3),
        ("sum(where([0, 1], log([0, 1] * a * a), a))", 0),
        ("max(a, -exp(-1000 * a))", 1),
        ("sum(sqrt([0, 1] * a * a))", -1),
        ("sum(([0, 1] * a * a)^(-a / 4))", -1 - np.log(2)),
    ],
)
def test_what_does_not_count_leaks_no_nan_into_the_gradient(text, slope):
    value, slopes = Compiled(expression(text, a=A), NO_DATA)({"a": np.array([-2.0])})
    assert np.isfinite(value).all()
    assert slopes["a"].item() == pytest.approx(slope)


@pytest.mark.parametrize(
    "text",
    ["min(a, sqrt(a))", "max(1, log(a))", "cholesky(diag([1, a]))[0]", "[1, 0] @ [a, log(a)]"],
)
def test_an_undefined_value_stays_undefined(text):
    assert np.isnan(Compiled(expression(text, a=A), NO_DATA)({"a": np.array([-2.0])})[0][0, 0])


# Rows of the value and the arguments, at ordinary points and then at far ones. In each case the
# value and every argument in turn is also put on and past the ends of its domain.
SHIFTED = [(0.3, -0.4, 1.7), (-2, 1, 0.5)], [(3e4, 1, 2), (-3e4, 1, 2), (1.5, 1, 1e-9), (1, 2, 1e9)]
HALF = [(0.3, 1.7), (4, 0.5)], [(3e4, 2), (1e-90, 2), (1, 1e-9), (1, 1e9)]
SHAPED = [(0.3, 1.7, 2), (4, 0.5, 3)], [(1e-90, 3, 2), (900, 3, 2), (2, 1e-3, 1e-3), (2, 90, 1)]
COUNTED = [(0, 1.7, 2), (4, 0.5, 3)], [(900, 2, 3), (1, 3e4, 50), (3, 2, 1e-6), (3, 2, 3e5)]


def inflated(rows):
    ordinary, far = ([(x, 0.7, *rest) for x, *rest in own] for own in rows)
    return [*ordinary, (0, *ordinary[0][1:])], [*far, (0, 1e-9, *far[0][2:])]


SCALAR = {
    "Flat": ([(0.3,)], [(-1e200,)]),
    "HalfFlat": ([(0.3,)], [(1e200,)]),
    **dict.fromkeys(["Normal", "Cauchy", "Laplace", "Logistic"], SHIFTED),
    **dict.fromkeys(["HalfNormal", "HalfCauchy", "Exponential"], HALF),
    **dict.fromkeys(["Gamma", "InverseGamma", "Weibull", "LogNormal", "HalfStudentT"], SHAPED),
    "StudentT": (
        [(0.3, 4, 1, 2), (3, 0.6, 1, 2)],
        [(1e9, 3, 1, 2), (-900, 300, 1, 2), (2, 1e9, 1, 2)],
    ),
    "Uniform": ([(0.3, -1.5, 2.5)], [(1e-90, -1e-80, 1e80)]),
    "Beta": ([(0.3, 1.7, 2), (0.9, 0.5, 0.6)], [(1e-90, 3, 2), (0.999, 2, 300), (0.1, 900, 700)]),
    "TruncatedNormal": (
        [(0.3, 0.1, 1.7, -1.5, 2.5), (3, 0.4, 1.1, 2.5, 4)],
        [(91, 1, 1, 90, INF), (-91, 1, 1, -92, -90), (2, 1, 3, -INF, INF), (2, 1, 3, -INF, 4)],
    ),
    **dict.fromkeys(["HurdleGamma", "HurdleLogNormal"], inflated(SHAPED)),
    "Bernoulli": ([(0, 0.3), (1, 0.3)], [(1, 1e-200), (0, 1e-200), (0, 0.999)]),
    "Binomial": ([(0, 5, 0.3), (4, 9, 0.6)], [(4900, 5000, 0.1), (1, 9, 1e-200), (9, 9, 0.999)]),
    "BetaBinomial": ([(0, 1.7, 2, 5), (4, 0.5, 3, 9)], [(3, 1e9, 2e9, 9), (4900, 1e-6, 3, 5000)]),
    "Poisson": ([(0, 1.7), (4, 0.5)], [(900, 2), (1, 3e4), (3, 1e-200)]),
    "NegativeBinomial": COUNTED,
    "ZeroInflatedPoisson": inflated(([(4, 0.5)], [(900, 2), (0, 3e4)])),
    "ZeroInflatedNegativeBinomial": inflated(COUNTED),
    "SkewNormal": ([(0.3, 2, -0.4, 1.7), (-2, -0.5, 1, 0.5)], [(-300, 9, 1, 2), (300, 9, 1, 2)]),
    "ExGaussian": (
        [(3, -0.4, 1.7, 2), (-2, 1, 0.5, 3)],
        [(-300, 1, 2, 3), (3e4, 1, 2, 3), (2, 1, 2, 1e-9)],
    ),
    "AsymmetricLaplace": (
        [(0.3, 2, -0.4, 1.7), (-2, 0.5, 1.5, 0.5)],
        [(3e4, 9, 1, 2), (-3e4, 9, 1, 2)],
    ),
    "Wald": (
        [(0.3, 1.7, 2, 0.1), (4, 0.5, 3, 0.2)],
        [(1e-6, 3, 2, 1e-9), (900, 3, 2, 1), (2, 3, 1e6, 1)],
    ),
    "ShiftedLogNormal": ([(0.3, 1.7, 2, 0.1), (4, -0.5, 3, 0.2)], [(1e9, 3, 0.1, 2)]),
    "VonMises": ([(0.3, 1.7, 2), (-2.5, 9, 0.5)], [(3, 0.1, 1e9), (3, 0.1, 1e-9)]),
    "HurdlePoisson": inflated(([(4, 0.5)], [(900, 2), (1, 3e4), (3, 1e-200)])),
    "HurdleNegativeBinomial": inflated(
        ([(4, 0.5, 3)], [(900, 2, 3), (1, 3e4, 50), (3, 2, 1e-3), (3, 2, 3e5)])
    ),
    "ZeroInflatedBinomial": inflated(([(4, 9, 0.6)], [(4900, 5000, 0.1), (0, 5000, 0.9)])),
    "ZeroInflatedBeta": inflated(([(0.3, 1.7, 2)], [(0.1, 900, 700)])),
    "ZeroOneInflatedBeta": inflated(
        ([(0.3, 0.2, 1.7, 2)], [(0.1, 0.2, 900, 700), (0, 1e-9, 2, 3)])
    ),
    "DiscreteUniform": ([(3, -2, 5)], [(3, -1e9, 1e9)]),
}


def statistics(family):
    """The density and any tails, with every operand a parameter, and the continuous operands."""
    domains = [family.support, *family.arguments.values()]
    value, *nodes = (Parameter(str(k)) for k in range(len(domains)))
    ours = Distribution(family, dict(zip(family.arguments, nodes, strict=True)))
    tails = [ours.log_tail(value, upper=upper) for upper in (False, True) if family.log_tail]
    return [ours.log_density(value), *tails], [not domain.discrete for domain in domains]


@pytest.mark.parametrize("name", SCALAR)
def test_a_family_of_numbers(name):
    (ordinary, far), (nodes, continuous) = SCALAR[name], statistics(FAMILIES[name])
    names = [str(k) for k in range(len(continuous))]
    moved = [name for name, holds in zip(names, continuous, strict=True) if holds]
    first = ordinary[-1]
    edges = [(*first[:k], end, *first[k + 1 :]) for k in range(len(first)) for end in (-1, 0, 1)]
    for node in nodes:
        compiled = Compiled(node, NO_DATA, moved=moved)
        if node is nodes[0]:
            compiled.assert_as_pytensor(columns(names, ordinary))
            assert compiled.assert_as_numpy(columns(names, far)) == len(far)
        assert compiled.assert_as_numpy(columns(names, ordinary + far)) >= len(ordinary)
        compiled.assert_as_numpy(columns(names, edges), smooth=False)


CORRELATED = "[[1, tanh(b[0]) / 2, 0], [tanh(b[0]) / 2, 1, tanh(b[1]) / 2], [0, tanh(b[1]) / 2, 1]]"
CUTS = "cumsum(abs(a))"
# Each law with its value, from two vectors of 3.
VECTORS = [
    ("Categorical(logit_p=a)", "[0, 1, 2]"),
    (f"OrderedLogistic(b[0], {CUTS})", "[0, 1, 2, 3]"),
    (f"OrderedProbit(b[0], {CUTS}, abs(b[1]))", "[0, 1, 2, 3]"),
    (f"OrderedCloglog(b[0], {CUTS})", "[0, 1, 2, 3]"),
    ("StoppingRatio(invlogit(a))", "[0, 1, 2, 3]"),
    ("ContinuationRatio(invlogit(a))", "[0, 1, 2, 3]"),
    ("AdjacentCategory(invlogit(a))", "[0, 1, 2, 3]"),
    (f"MvStudentT(abs(b[2]), a, {CORRELATED})", "b"),
    ("Dirichlet(abs(a))", "softmax(b)"),
    ("Multinomial(7, softmax(a))", "[0, 3, 4]"),
    (f"MvNormal(a, b[2]^2 * {CORRELATED})", "b"),
    (f"MvNormal(a, tau={CORRELATED})", "b"),
    ("LKJCorr(3, abs(a[0]))", CORRELATED),
    ("MarkovChain(softmax([a, b, a - b]), init=softmax(b), steps=4)", "[1, 0, 0, 2, 1]"),
]
VECTOR_NODES = {name: Parameter(name, shape=(3,)) for name in "ab"}
ORDINARY = dict(zip("ab", np.random.default_rng(1).normal(size=(2, 3, 3)), strict=True))


@pytest.mark.parametrize(("text", "value"), VECTORS)
def test_a_family_with_vectors(text, value):
    node = law(text, **VECTOR_NODES).log_density(expression(value, **VECTOR_NODES))
    compiled = Compiled(node, NO_DATA)
    compiled.assert_as_pytensor(ORDINARY)
    for a, b in [(1, 1), (60, 1), (1, 60), (1e-3, 1)]:
        assert compiled.assert_as_numpy({"a": a * ORDINARY["a"], "b": b * ORDINARY["b"]}) == 3
    compiled.assert_as_numpy({name: 0 * own for name, own in ORDINARY.items()}, smooth=False)


def test_every_family_has_a_case():
    assert {*SCALAR, *(text.split("(")[0] for text, _ in VECTORS)} == set(FAMILIES)


def unknown_to_pymc(family):
    return replace(family, name=f"Own{family.name}")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("HurdleGamma(invlogit(a[0]), abs(a[1]), abs(b))", "[0, 1, 2]"),
        ("NegativeBinomial(exp(a), abs(b[0]))", "[0, 1, 20]"),
        ("Dirichlet(abs(a))", "softmax([a, b])"),
        ("MvNormal(a[0], diag(exp(cumsum(b[[0, 1, 2, 0, 1, 2, 0]]))))", "[1, 2, 3, 4, 5, 6, 7]"),
        VECTORS[2],
    ],
)
def test_a_family_that_pymc_lacks_is_translated_from_its_formula(text, value):
    known = law(text, **VECTOR_NODES)
    ours = replace(known, family=unknown_to_pymc(known.family))
    node = ours.log_density(expression(value, **VECTOR_NODES))
    Compiled(node, NO_DATA).assert_as_pytensor(ORDINARY)


def test_a_family_that_pymc_lacks_is_sampled_by_nuts(monkeypatch):
    monkeypatch.setitem(FAMILIES, "OwnWeibull", unknown_to_pymc(WEIBULL))
    y = np.array([0.4, 1.1, 0.7, 1.9, 0.2])
    fit = fit_of(["y ~ OwnWeibull(2, rate^-0.5)", "rate ~ Gamma(3, 1)"], {"y": y}, method="nuts")
    assert_posterior(fit, "rate", stats.gamma(3 + len(y), scale=1 / (1 + y @ y)))

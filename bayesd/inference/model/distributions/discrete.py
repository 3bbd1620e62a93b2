"""Distributions of one whole number."""

from typing import Any

import numpy as np
from scipy import special

from bayesd.inference.arrays import Array, Shape
from bayesd.inference.graph.algebra import along_last, apply
from bayesd.inference.graph.nodes import Node, constant
from bayesd.inference.graph.operations import NUMPY
from bayesd.inference.model.distributions.continuous import (
    log_beta_tail,
    log_share,
)
from bayesd.inference.model.distributions.domains import (
    BINARY,
    COUNT,
    INCREASING,
    INTEGER,
    NON_NEGATIVE,
    POSITIVE,
    PROBABILITY,
    REAL,
    SIMPLEX,
)
from bayesd.inference.model.distributions.family import Arguments, Family, Formula
from bayesd.inference.model.distributions.location_scale import log_normal_mass
from bayesd.inference.model.distributions.traits import (
    BETA_KERNEL,
    DIRICHLET_KERNEL,
    GAMMA_KERNEL,
    Traits,
)
from bayesd.inference.numerics.count_tails import MOST_SUMMED, CountTerms
from bayesd.inference.numerics.kernels import (
    exp,
    invlogit,
    log,
    log_factorial,
    log_rising,
    softplus,
)

# It stands in for log(0), which times 0 would be NaN.
_LOG_ZERO = -1e100
_LARGEST_LOG = 700


def _from_logit(logit_p: Node) -> Arguments:
    return {"p": apply("invlogit", logit_p)}


def _log_choose(n: Array, x: Array) -> Any:
    if n.max() < 1000:  # Past this, the difference of factorials loses digits.
        ways = log_factorial(n) - log_factorial(x) - log_factorial(np.maximum(n - x, 0))
    else:
        ways = -special.betaln(n - x + 1, x + 1) - np.log1p(n)
    return np.where(x <= n, ways, -np.inf)


def _binomial_log_density(x: Array, n: Array, logit_p: Array) -> Any:
    logit_p = np.clip(logit_p, _LOG_ZERO, -_LOG_ZERO)
    return x * logit_p - n * softplus(logit_p) + _log_choose(n, x)


def _binomial_log_tail(xp: Any, upper: bool, x: Array, n: Array, logit_p: Array) -> Any:
    tail = log_beta_tail(xp, not upper, logit_p, x + 1, xp.where(x < n, n - x, 1.0))
    return xp.where(x < n, tail, -np.inf if upper else 0.0)


BERNOULLI = Family(
    "Bernoulli",
    {"p": PROBABILITY},
    BINARY,
    log_density=lambda x, logit_p: -softplus((1 - 2 * x) * logit_p),
    draw=lambda rng, size, p: rng.random(size) < p,
    mean=lambda p: p,
    positional=["p", "logit_p"],
    alternatives=[_from_logit],
    links={"p": "logit"},
    log_concave_in=["p"],
    traits=Traits(
        categories="binary",
        conjugate_to={"p": BETA_KERNEL},
        sufficient_statistics=lambda y, _, __: (y, 1 - y),
    ),
)
BINOMIAL = Family(
    "Binomial",
    {"n": COUNT, "p": PROBABILITY},
    COUNT,
    log_density=_binomial_log_density,
    draw=lambda rng, size, n, p: rng.binomial(np.minimum(n, 2**62).astype(np.int64), p, size),
    mean=lambda n, p: n * p,
    log_tail=_binomial_log_tail,
    log_concave_in=["p"],
    alternatives=[_from_logit],
    links={"p": "logit"},
    bounds=lambda given: (constant(0), given["n"]),
    traits=Traits(
        conjugate_to={"p": BETA_KERNEL},
        sufficient_statistics=lambda y, _, given: (y, given("n") - y),
    ),
)
BETA_BINOMIAL = Family(
    "BetaBinomial",
    {"alpha": POSITIVE, "beta": POSITIVE, "n": COUNT},
    COUNT,
    log_density=lambda x, a, b, n: (
        _log_choose(n, x) + log_rising(a, x) + log_rising(b, np.abs(n - x)) - log_rising(a + b, n)
    ),
    draw=lambda rng, size, a, b, n: BINOMIAL.simulate(rng, size, n, rng.beta(a, b, size)),
    mean=lambda a, b, n: n * a / (a + b),
    bounds=BINOMIAL.bounds,
)


def poisson_draw(rng: np.random.Generator, size: Shape, mu: Array) -> Any:
    """Returns Poisson counts of shape `size`, for a mean however large."""
    # NumPy refuses a mean near 2^63. Long before that, the noise is below one part in 10^8.
    return np.where(mu > 1e18, mu, rng.poisson(np.minimum(mu, 1e18), size))


def _poisson_log_density(x: Array, log_mu: Array) -> Any:
    density = x * (log_mu if log_mu.min() > _LOG_ZERO else np.maximum(log_mu, _LOG_ZERO))
    density -= exp(log_mu)
    density -= log_factorial(x)
    return density


def _count_tail(terms: CountTerms, general: Formula) -> Formula:
    """The tail as a sum where the counts are at hand and small, and otherwise `general`."""

    def log_tail(xp: Any, upper: bool, x: Array, log_mu: Array, *others: Array) -> Any:
        if xp is NUMPY and isinstance(x, np.ndarray) and x.size and x.max() <= MOST_SUMMED:
            return terms.log_tail(xp, upper, x, np.clip(log_mu, _LOG_ZERO, _LARGEST_LOG), *others)
        return general(xp, upper, x, log_mu, *others)

    return log_tail


POISSON = Family(
    "Poisson",
    {"mu": NON_NEGATIVE},
    COUNT,
    log_density=_poisson_log_density,
    draw=poisson_draw,
    mean=lambda mu: mu,
    log_tail=_count_tail(
        CountTerms(
            _poisson_log_density, lambda log_mu: -exp(log_mu), lambda log_mu: (0, exp(log_mu))
        ),
        lambda xp, upper, x, log_mu: xp.log_gamma_tail(xp.log1p(x), log_mu, upper=not upper),
    ),
    log_concave_in=["mu"],
    links={"mu": "log"},
    traits=Traits(
        conjugate_to={"mu": GAMMA_KERNEL},
        sufficient_statistics=lambda y, exposure, _: (y, exposure),
    ),
)


def _log_ways(x: Array, alpha: Array) -> Any:
    """The log of Γ(x + alpha) / (Γ(alpha) x!), once for each distinct count where that is fewer."""
    if len(alpha) == 1 and x.shape[1:] == (1,) and len(x) > 1:
        counts, places = np.unique(x[:, 0], return_inverse=True)
        if len(counts) < len(x):
            return _log_ways(counts[:, None], alpha)[places]
    return log_rising(alpha, x) - log_factorial(x)


def _negative_binomial_log_density(x: Array, log_mu: Array, alpha: Array) -> Any:
    odds = np.maximum(log_mu, _LOG_ZERO) - log(alpha)
    return x * odds - (x + alpha) * softplus(odds) + _log_ways(x, alpha)


def _negative_binomial_growth(log_mu: Array, alpha: Array) -> tuple[Any, Any]:
    chance = invlogit(log_mu - log(alpha))
    return chance, chance * alpha


def _from_trials(p: Node, n: Node) -> Arguments:
    return {"mu": apply("*", n, apply("-", apply("/", 1, p), 1)), "alpha": n}


NEGATIVE_BINOMIAL = Family(
    "NegativeBinomial",
    {"mu": NON_NEGATIVE, "alpha": POSITIVE},
    COUNT,
    log_density=_negative_binomial_log_density,
    draw=lambda rng, size, mu, a: poisson_draw(rng, size, rng.standard_gamma(a, size) * mu / a),
    mean=lambda mu, _: mu,
    log_tail=_count_tail(
        CountTerms(
            _negative_binomial_log_density,
            lambda log_mu, a: -a * softplus(log_mu - log(a)),
            _negative_binomial_growth,
        ),
        lambda xp, upper, x, log_mu, a: log_beta_tail(xp, upper, xp.log(a) - log_mu, a, x + 1),
    ),
    log_concave_in=["mu"],
    alternatives=[
        _from_trials,
        lambda mu, n: {"mu": mu, "alpha": n},
        lambda p, alpha: _from_trials(p, alpha),
    ],
    links={"mu": "log"},
)


DISCRETE_UNIFORM = Family(
    "DiscreteUniform",
    {"lower": INTEGER, "upper": INTEGER},
    INTEGER,
    log_density=lambda x, a, b: np.where((a <= x) & (x <= b), -log(b - a + 1), -np.inf),
    draw=lambda rng, size, a, b: np.where(a <= b, a + rng.random(size) * (b - a + 1) // 1, np.nan),
    mean=lambda a, b: (a + b) / 2,
    log_tail=lambda xp, upper, x, a, b: log_share(xp, b - x if upper else x - a + 1, b - a + 1),
    bounds=lambda given: (given["lower"], given["upper"]),
)


def pick(options: Array, x: Array, outside: float) -> Any:
    """Returns the entry of the last axis that `x` indexes, or `outside` where there is none."""
    inside = (x >= 0) & (x < options.shape[-1])
    places = np.where(inside, x, 0).astype(np.intp)
    is_column = isinstance(x, np.ndarray) and x.shape[1:] == (1,)
    if is_column and len(options) in (1, len(x)):  # Whole runs of draws are taken at once.
        chosen = options[np.arange(len(options)), :, places[:, 0]]
    else:
        chosen = np.take_along_axis(options, places[..., None], -1)[..., 0]
    return chosen if inside.all() else np.where(inside, chosen, outside)


def categorical_draw(rng: np.random.Generator, size: Shape, p: Array) -> Any:
    """Returns indices from 0, of shape `size`, with the probabilities in the last axis of `p`."""
    return (rng.random((*size, 1)) >= np.cumsum(p, axis=-1)[..., :-1]).sum(axis=-1)


CATEGORICAL = Family(
    "Categorical",
    {"p": SIMPLEX},
    COUNT,
    log_density=lambda x, p: log(pick(p, x, 0)),
    draw=categorical_draw,
    mean=lambda p: p @ np.arange(p.shape[-1]),
    positional=["p", "logit_p"],
    alternatives=[lambda logit_p: {"p": along_last("softmax", logit_p)}],
    bounds=lambda given: (constant(0), constant(given["p"].shape[-1] - 1)),
    ranks={"logit_p": 1},
    traits=Traits(
        categories="nominal",
        conjugate_to={"p": DIRICHLET_KERNEL},
        sufficient_statistics=lambda y, ones, _: (y[..., None] == np.arange(ones.shape[-1]),),
    ),
)


def _ordered_log_density(x: Array, eta: Array, cutpoints: Array) -> Any:
    """The log of invlogit(b - eta) - invlogit(a - eta), in a form that holds in both tails."""
    below, above = pick(cutpoints, x - 1, -np.inf), pick(cutpoints, x, np.inf)
    log_gaps = pick(np.log(-np.expm1(-np.diff(cutpoints, append=np.inf))), x - 1, 0)
    density = log_gaps - softplus(eta - above) - softplus(below - eta)
    return density if (possible := x <= cutpoints.shape[-1]).all() else density + log(possible)


ORDERED_LOGISTIC = Family(
    "OrderedLogistic",
    {"eta": REAL, "cutpoints": INCREASING},
    COUNT,
    log_density=_ordered_log_density,
    log_concave_in=["eta"],
    draw=lambda rng, size, eta, cuts: ((eta + rng.logistic(size=size))[..., None] > cuts).sum(-1),
    mean=lambda eta, cuts: special.expit(eta[..., None] - cuts).sum(axis=-1),
    bounds=lambda given: (constant(0), constant(given["cutpoints"].shape[-1])),
    traits=Traits(categories="ordinal"),
)


def _probit_log_density(x: Array, eta: Array, cutpoints: Array, sigma: Array) -> Any:
    below, above = pick(cutpoints, x - 1, -np.inf), pick(cutpoints, x, np.inf)
    return np.where(x <= cutpoints.shape[-1], log_normal_mass(eta, sigma, below, above), -np.inf)


ORDERED_PROBIT = Family(
    "OrderedProbit",
    {"eta": REAL, "cutpoints": INCREASING, "sigma": POSITIVE},
    COUNT,
    log_density=_probit_log_density,
    log_concave_in=["eta"],
    draw=lambda rng, size, eta, cuts, sd: (rng.normal(eta, sd, size)[..., None] > cuts).sum(-1),
    mean=lambda eta, cuts, sd: special.ndtr((eta[..., None] - cuts) / sd[..., None]).sum(axis=-1),
    defaults={"sigma": 1},
    bounds=ORDERED_LOGISTIC.bounds,
    traits=ORDERED_LOGISTIC.traits,
)

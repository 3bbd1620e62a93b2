"""Distributions of vectors and matrices."""

from typing import Any

import numpy as np
from scipy import special

from bayesd.inference.arrays import Array, Shape
from bayesd.inference.graph import algebra
from bayesd.inference.graph.nodes import Apply, Constant, GraphError, Node, constant
from bayesd.inference.graph.operations import NUMPY
from bayesd.inference.model.distributions.continuous import BETA
from bayesd.inference.model.distributions.discrete import BINOMIAL, categorical_draw, pick
from bayesd.inference.model.distributions.domains import (
    CHOLESKY,
    CORRELATION,
    COUNT,
    COUNTS,
    POSITIVE,
    POSITIVES,
    SIMPLEX,
    TRANSITIONS,
    VECTOR,
)
from bayesd.inference.model.distributions.family import Arguments, Family
from bayesd.inference.model.distributions.location_scale import LOG_ROOT_TWO_PI, NORMAL, STUDENT_T
from bayesd.inference.model.distributions.traits import DIRICHLET_KERNEL, Traits
from bayesd.inference.numerics.kernels import log, log_factorial, log_gamma, log_rising


def _fixed_count(given: Arguments, name: str, least: int) -> int:
    node = given[name]
    if not isinstance(node, Constant) or node.shape or not least <= node.value < 2**24:
        raise GraphError(f"'{name}' must be one fixed whole number, {least} or more.")
    return int(node.value)


def _entry(vector: Node, place: int) -> Node:
    """Of a list, the item itself, which does not read the columns that the others do."""
    place %= vector.shape[-1]
    if isinstance(vector, Apply) and vector.operation == "stack" and vector.rank == 1:
        return vector.operands[place]
    return algebra.select(vector, place)


def _share(given: Arguments, place: int) -> tuple[Family, Arguments]:
    # The others are added up, as the total less this one may round to zero.
    others = algebra.select(given["a"], np.delete(np.arange(given["a"].shape[-1]), place))
    return BETA, {"alpha": _entry(given["a"], place), "beta": algebra.reduce("sum", others, 1)}


def _dirichlet_draw(rng: np.random.Generator, size: Shape, a: Array) -> Any:
    # Gamma(a) is Gamma(a + 1) U^(1/a). In logs, small concentrations do not underflow to 0/0.
    logs = np.log(rng.standard_gamma(a + 1, size)) + np.log1p(-rng.random(size)) / a
    return special.softmax(logs, axis=-1)


def _categories(vector: Node) -> Shape:
    if vector.shape[-1] < 2:
        raise GraphError("a vector with two entries or more is needed here.")
    return vector.shape[-1:]


DIRICHLET = Family(
    "Dirichlet",
    {"a": POSITIVES},
    SIMPLEX,
    log_density=lambda x, a: (
        (special.xlogy(a - 1, x) - log_gamma(a)).sum(-1) + log_gamma(a.sum(-1))
    ),
    draw=_dirichlet_draw,
    mean=lambda a: a / a.sum(axis=-1, keepdims=True),
    event=lambda given: _categories(given["a"]),
    marginal=_share,
    traits=Traits(kernel=DIRICHLET_KERNEL),
)
MULTINOMIAL = Family(
    "Multinomial",
    {"n": COUNT, "p": SIMPLEX},
    COUNTS,
    log_density=lambda x, n, p: np.where(
        x.sum(-1) == n,
        special.gammaln(n + 1) + (special.xlogy(x, p) - log_factorial(x)).sum(-1),
        -np.inf,
    ),
    draw=lambda rng, size, n, p: rng.multinomial(
        n.astype(np.int64), p / p.sum(axis=-1, keepdims=True), size[:-1]
    ),
    mean=lambda n, p: n[..., None] * p,
    event=lambda given: _categories(given["p"]),
    marginal=lambda given, k: (BINOMIAL, {"n": given["n"], "p": _entry(given["p"], k)}),
    traits=Traits(
        total="n", conjugate_to={"p": DIRICHLET_KERNEL}, sufficient_statistics=lambda y, _, __: (y,)
    ),
)


def _log_diagonal(matrix: Array) -> Any:
    return log(np.diagonal(matrix, axis1=-2, axis2=-1)).sum(axis=-1)


def _mv_normal_log_density(x: Array, mu: Array, chol: Array) -> Any:
    z = NUMPY.whitened(x - mu, chol)
    squares = np.vecdot(z, z)
    return -0.5 * squares - (_log_diagonal(chol) + chol.shape[-1] * LOG_ROOT_TWO_PI)


def _from_covariance(cov: Node) -> Arguments:
    algebra.side_of(cov)
    if isinstance(cov, Constant) and not np.allclose(cov.value, cov.value.swapaxes(-1, -2), atol=0):
        raise GraphError("a covariance or precision matrix must be symmetric.")
    return {"chol": algebra.cholesky(cov)}


def _from_correlation(sigma: Node, corr: Node) -> Arguments:
    """The sds may differ from row to row, and the matrix is still factored once."""
    if sigma.shape[-1] != (side := algebra.side_of(corr)):
        raise GraphError(f"'sigma' has {sigma.shape[-1]} entries, but 'corr' {side} rows.")
    if isinstance(corr, Constant) and not CORRELATION.contains(corr.value).all():
        raise GraphError("'corr' must be symmetric, with ones on its diagonal.")
    factor = algebra.labelled(algebra.cholesky(corr), {})
    return {"chol": algebra.apply("*", algebra.append_axis(sigma), factor)}


def _centre_and_spread(given: Arguments, place: int) -> Arguments:
    squares = algebra.apply("square", algebra.select(given["chol"], place, -2))
    spread = algebra.apply("sqrt", algebra.reduce("sum", squares, 1))
    return {"mu": _entry(given["mu"], place), "sigma": spread}


def _correlated_noise(rng: np.random.Generator, size: Shape, chol: Array) -> Any:
    return np.einsum("...ij,...j->...i", chol, rng.standard_normal(size))


def _mv_normal_event(given: Arguments) -> Shape:
    side = algebra.side_of(given["chol"])
    if given["mu"].shape[-1] not in (1, side):
        raise GraphError(f"'mu' has {given['mu'].shape[-1]} entries, but the matrix {side} rows.")
    return (side,)


MV_NORMAL = Family(
    "MvNormal",
    {"mu": VECTOR, "chol": CHOLESKY},
    VECTOR,
    log_density=_mv_normal_log_density,
    draw=lambda rng, size, mu, chol: mu + _correlated_noise(rng, size, chol),
    mean=lambda mu, chol: mu + np.zeros(chol.shape[-1]),
    positional=["mu", "cov"],
    defaults={"mu": 0},
    alternatives=[
        _from_covariance,
        lambda tau: _from_covariance(algebra.inverse(tau)),
        _from_correlation,
    ],
    event=_mv_normal_event,
    log_concave_in=["mu"],
    ranks={"cov": 2, "tau": 2, "sigma": 1, "corr": 2},
    marginal=lambda given, k: (NORMAL, _centre_and_spread(given, k)),
    traits=Traits(location_scale=True, gaussian=True, log_concave=True),
)


def _mv_student_log_density(x: Array, nu: Array, mu: Array, chol: Array) -> Any:
    z, half = NUMPY.whitened(x - mu, chol), chol.shape[-1] / 2
    height = log_rising(nu / 2, np.full((1,) * nu.ndim, half)) - half * log(nu * np.pi)
    return height - _log_diagonal(chol) - (nu / 2 + half) * np.log1p(np.vecdot(z, z) / nu)


def _mv_student_draw(
    rng: np.random.Generator, size: Shape, nu: Array, mu: Array, chol: Array
) -> Any:
    stretch = np.sqrt(nu / rng.chisquare(nu, size[:-1]))
    return mu + stretch[..., None] * _correlated_noise(rng, size, chol)


MV_STUDENT_T = Family(
    "MvStudentT",
    {"nu": POSITIVE, "mu": VECTOR, "chol": CHOLESKY},
    VECTOR,
    log_density=_mv_student_log_density,
    draw=_mv_student_draw,
    mean=lambda nu, mu, chol: np.where(nu[..., None] > 1, mu + np.zeros(chol.shape[-1]), np.nan),
    positional=["nu", "mu", "scale"],
    defaults={"mu": 0},
    alternatives=[lambda scale: _from_covariance(scale), _from_correlation],
    event=_mv_normal_event,
    ranks={"scale": 2, "sigma": 1, "corr": 2},
    marginal=lambda given, k: (STUDENT_T, {"nu": given["nu"], **_centre_and_spread(given, k)}),
)


def _lkj_log_density(x: Array, _: Array, eta: Array) -> Any:
    """Lewandowski, Kurowicka and Joe (2009), equation 16."""
    k = np.arange(1, x.shape[-1])
    shape = eta[..., None] + (k - 1) / 2
    log_volume = (k * ((2 * shape - 1) * np.log(2) + special.betaln(shape, shape))).sum(axis=-1)
    return 2 * (eta - 1) * _log_diagonal(NUMPY.cholesky(x)) - log_volume


def _lkj_draw(rng: np.random.Generator, size: Shape, _: Array, eta: Array) -> Any:
    """Bartlett's factor of a Wishart matrix, with rows of unit length, is that of an LKJ one."""
    side = size[-1]
    freedom = 2 * eta[..., None] + side - 1 - np.arange(side)
    factor = np.tril(rng.standard_normal(size), -1)
    factor += np.sqrt(rng.chisquare(freedom, size[:-1]))[..., None] * np.eye(side)
    factor /= np.linalg.norm(factor, axis=-1, keepdims=True)
    return np.where(np.eye(side), 1, factor @ factor.swapaxes(-1, -2))


LKJ_CORR = Family(
    "LKJCorr",
    {"n": COUNT, "eta": POSITIVE},
    CORRELATION,
    log_density=_lkj_log_density,
    draw=_lkj_draw,
    mean=lambda n, eta: np.eye(int(n.flat[0])) + 0 * eta[..., None, None],
    defaults={"eta": 1},
    event=lambda given: (_fixed_count(given, "n", 2),) * 2,
)


def _chain_log_density(x: Array, transitions: Array, init: Array, _: Array) -> Any:
    states = init.shape[-1]
    log_steps = log(transitions).reshape(*transitions.shape[:-2], -1)
    moves = np.clip(x[..., :-1] * states + x[..., 1:], 0, states**2 - 1).astype(np.intp)
    if moves.size == moves.shape[-1]:  # An observed chain: all that matters is its counts.
        seen, counts = np.unique(moves, return_counts=True)
        steps = np.vecdot(log_steps[..., seen], counts)
    else:
        steps = np.take_along_axis(log_steps, moves, -1).sum(axis=-1)
    return np.where(x.max(axis=-1) < states, log(pick(init, x[..., 0], 0)) + steps, -np.inf)


def _chain_draw(
    rng: np.random.Generator, size: Shape, transitions: Array, init: Array, _: Array
) -> Any:
    path = np.empty(size, dtype=np.intp)
    path[..., 0] = categorical_draw(rng, size[:-1], init)
    for step in range(1, size[-1]):
        row = np.take_along_axis(transitions, path[..., step - 1, None, None], -2)[..., 0, :]
        path[..., step] = categorical_draw(rng, size[:-1], row)
    return path


def _chain_mean(transitions: Array, init: Array, steps: Array) -> Any:
    occupancy, states = init + 0 * transitions[..., 0], np.arange(init.shape[-1])
    means = [occupancy @ states]
    for _ in range(int(steps.flat[0])):
        occupancy = np.einsum("...i,...ij->...j", occupancy, transitions)
        means.append(occupancy @ states)
    return np.stack(means, axis=-1)


def _chain_start(P: Node, init: Node | None = None) -> Arguments:  # noqa: N803 (PyMC's keyword)
    """`init` is a state or a vector of probabilities; by default all states are alike."""
    states = algebra.side_of(P)
    if init is None:
        init = constant(np.full(states, 1 / states))
    elif not init.rank:
        init = algebra.apply("==", init, constant(np.arange(states)))
    elif init.shape[-1] != states:
        raise GraphError(f"'init' must be a state, or {states} probabilities.")
    return {"P": P, "init": init}


def _transitions(paths: Array, states: int) -> Array:
    moves = (paths[..., :-1] * states + paths[..., 1:]).astype(int)
    counts = np.apply_along_axis(np.bincount, -1, moves, minlength=states**2)
    return counts.reshape(*paths.shape[:-1], states, states)


MARKOV_CHAIN = Family(
    "MarkovChain",
    {"P": TRANSITIONS, "init": SIMPLEX, "steps": COUNT},
    COUNTS,
    log_density=_chain_log_density,
    draw=_chain_draw,
    mean=_chain_mean,
    alternatives=[_chain_start],
    bounds=lambda given: (constant(0), constant(given["P"].shape[-1] - 1)),
    event=lambda given: (_fixed_count(given, "steps", 1) + 1,),
    traits=Traits(
        categories="states",
        conjugate_to={"P": DIRICHLET_KERNEL},
        sufficient_statistics=lambda y, ones, _: (_transitions(y, ones.shape[-1]),),
    ),
)

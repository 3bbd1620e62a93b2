"""From a graph to PyTensor, with PyMC's own densities and the families' own tails.

A family that PyMC lacks is translated from its own formula.

Every value that comes from the data or from a constant is an input, so two models that differ
only in those have the same `structure`, and can share compiled code.
"""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from bayesd.inference.graph.forms import Form, fixed_exponent
from bayesd.inference.graph.nodes import (
    Across,
    Apply,
    Node,
    Parameter,
    Place,
    Statistic,
)
from bayesd.inference.graph.operations import OPERATIONS
from bayesd.inference.graph.recurrence import Recurrence
from bayesd.inference.model.distributions.circular import VON_MISES
from bayesd.inference.model.distributions.discrete import (
    BERNOULLI,
    ORDERED_LOGISTIC,
    ORDERED_PROBIT,
)
from bayesd.inference.model.distributions.domains import BOUND
from bayesd.inference.model.distributions.excess_zeros import (
    HURDLE_NEGATIVE_BINOMIAL,
    HURDLE_POISSON,
)
from bayesd.inference.model.distributions.family import Family
from bayesd.inference.model.distributions.location_scale import TRUNCATED_NORMAL, log_normal_mass
from bayesd.inference.model.distributions.multivariate import LKJ_CORR, MARKOV_CHAIN
from bayesd.inference.model.distributions.skewed import EX_GAUSSIAN, SKEW_NORMAL
from bayesd.inference.numerics.special import HUGE, log_beta_cdf, log_gamma_tail, log_mass
from bayesd.inference.samplers.pymc.from_streams import by_formula
from bayesd.inference.samplers.pymc.special import by_differences, log_ndtr
from bayesd.inference.tables.table import Table

type Tensor = Any


def _gather(source: Tensor, places: Tensor, rank: int) -> Tensor:
    places = places.astype("int64")
    if source.ndim == rank:
        return source[places]
    rows = pt.arange(source.shape[0]).reshape((-1,) + (1,) * max(places.ndim - 1, 0))
    return source[rows, places]


def _dot_last(left: Tensor, right: Tensor, _: int) -> Tensor:
    return pt.tensordot(left, right, 1) if left.ndim > 2 else pt.dot(left, right)


def _join(*vectors: Tensor) -> Tensor:
    return pt.concatenate(vectors, axis=-1)


def _scan(*inputs: Tensor, recurrence: Recurrence) -> Tensor:
    """All of a step's values are one vector, which is carried for as many steps as are read."""
    backs = sorted({back for _, back in recurrence.earlier}, reverse=True)

    def step(*given: Tensor) -> Tensor:
        past = dict(zip(backs, given[len(inputs) :], strict=True))
        earlier = [past[back][k] for k, back in recurrence.earlier]
        return pt.stack(recurrence.step(TENSOR, given[: len(inputs)], earlier))

    width, length = len(recurrence.values), recurrence.length
    start = pt.zeros((backs[0], width) if backs[0] > 1 else width)
    found = pytensor.scan(
        step,
        [pt.broadcast_to(each.astype("float64"), (length,)) for each in inputs],
        [{"initial": start, "taps": [-back for back in backs]}],
        return_updates=False,
    )
    return found[recurrence.steps, : recurrence.shown].T


TENSOR: Any = SimpleNamespace(
    **{
        **vars(pt),
        "invlogit": pt.sigmoid,
        "logit": lambda p: pt.log(p) - pt.log1p(-p),
        "negative": pt.neg,
        "less": pt.lt,
        "less_equal": pt.le,
        "greater": pt.gt,
        "greater_equal": pt.ge,
        "equal": pt.eq,
        "not_equal": pt.neq,
        "softmax": pt.special.softmax,
        "cholesky": pt.linalg.cholesky,
        "solve": pt.linalg.solve,
        "gather": _gather,
        "join": _join,
        "scan": _scan,
        "sum_by": lambda x, owners, size: pt.zeros(size)[owners].inc(x),
        "stacked": lambda *items, axis: pt.stack(pt.broadcast_arrays(*items), axis=axis),
        "dot_last": _dot_last,
        "betaln": pt.special.betaln,
        "log_ndtr": log_ndtr,
        "erfcx_of_positive": pt.erfcx,
        "patched": lambda values, where, compute, *operands: pt.where(
            where, compute(*operands), values
        ),
        "log_gamma_tail": lambda *operands, upper: by_differences(
            partial(log_gamma_tail, TENSOR, upper=upper), *operands
        ),
        "log_beta_cdf": lambda *operands: by_differences(partial(log_beta_cdf, TENSOR), *operands),
    }
)


def _lkj_log_density(value: Tensor, eta: Tensor) -> Tensor:
    """The LKJ log density of a correlation matrix. PyMC's is of its Cholesky factor."""
    side = value.type.shape[-1]
    factor = pt.linalg.cholesky(value)
    log_diagonal = pt.log(pt.diagonal(factor, axis1=-2, axis2=-1))
    return pm.logp(pm.LKJCorr.dist(side, eta), factor) - (np.arange(side)[::-1] * log_diagonal).sum(
        -1
    )


def _chain_log_density(value: Tensor, transitions: Tensor, init: Tensor) -> Tensor:
    """A Markov chain's log density, as one Categorical for each step. PyMC has no such law."""
    states = value.astype("int64")
    chosen = pt.eq(states[..., :-1, None], pt.arange(init.type.shape[-1]))
    steps = pm.logp(pm.Categorical.dist(chosen @ transitions), states[..., 1:])
    return pm.logp(pm.Categorical.dist(init), states[..., 0]) + steps.sum(-1)


def _ordered_log_density(
    value: Tensor, eta: Tensor, cutpoints: Tensor, sigma: Tensor = None
) -> Tensor:
    """The ordered logistic log density, or with a `sigma` the probit. PyMC's forms underflow."""
    count = cutpoints.type.shape[-1]

    def end(place: Tensor, outside: float) -> Tensor:
        cut = (cutpoints * pt.eq(place[..., None], np.arange(count))).sum(-1) - eta
        return pt.where(
            (place >= 0) & (place < count), cut if sigma is None else cut / sigma, outside
        )

    log_cdf = (lambda z: -pt.softplus(-z)) if sigma is None else log_ndtr
    density = log_mass(TENSOR, log_cdf, end(value - 1, -HUGE), end(value, HUGE))
    valid = (value >= 0) & (value <= count) & (cutpoints[..., 1:] >= cutpoints[..., :-1]).all(-1)
    return pt.where(valid, density, -np.inf)


def _truncated_log_density(
    value: Tensor, mu: Tensor, sigma: Tensor, lower: Tensor, upper: Tensor
) -> Tensor:
    """The truncated normal log density. PyMC's own form has no gradient far in a tail."""
    inside = pm.logp(pm.Normal.dist(mu, sigma), value) - log_normal_mass(
        mu, sigma, lower, upper, TENSOR
    )
    return pt.where((lower <= value) & (value <= upper), inside, -np.inf)


# Where PyMC's own density will not do. These take their arguments on the scale of their links.
_OWN_DENSITIES: dict[Family, Callable[..., Tensor]] = {
    TRUNCATED_NORMAL: _truncated_log_density,
    # PyMC's form takes twice as long, by way of p and 1 - p.
    BERNOULLI: lambda value, logit_p: -pt.softplus((1 - 2 * value) * logit_p),
    ORDERED_LOGISTIC: _ordered_log_density,
    ORDERED_PROBIT: _ordered_log_density,
    LKJ_CORR: lambda value, _, eta: _lkj_log_density(value, eta),
    MARKOV_CHAIN: lambda value, transitions, init, _: _chain_log_density(value, transitions, init),
}


# PyMC's forms of these underflow in a tail, or are approximations in a part of their range.
_BY_FORMULA = (SKEW_NORMAL, EX_GAUSSIAN, VON_MISES, HURDLE_POISSON, HURDLE_NEGATIVE_BINOMIAL)


def _statistic(node: Statistic, value: Tensor, *operands: Tensor) -> Tensor:
    family = node.family
    assert isinstance(family, Family)
    arguments = {
        name: pt.clip(operand, -HUGE, HUGE) if domain is BOUND else operand
        for (name, domain), operand in zip(family.arguments.items(), operands, strict=True)
    }
    if node.kind != "log_density":
        upper = node.kind == "log_survival"
        return family.guarded_tail(TENSOR, upper, value.astype("float64"), *arguments.values())
    if family in _OWN_DENSITIES:
        return _OWN_DENSITIES[family](value, *arguments.values())
    if family in _BY_FORMULA or not hasattr(pm, family.name):
        shapes = [operand.shape[node.rank :] for operand in node.operands]
        return by_formula(family.guarded(), [value, *operands], shapes)
    inverses = {"log": pt.exp, "logit": pt.sigmoid}
    arguments |= {name: inverses[link](arguments[name]) for name, link in family.links.items()}
    distribution = getattr(pm, family.name).dist(**arguments)
    return pm.logp(distribution, value.astype("int64") if family.support.discrete else value)


class Translation:
    """One value of a graph, as a function of its parameters and of `inputs`."""

    def __init__(self, output: Node, table: Table) -> None:
        form = Form([output], table)
        self._places, self.structure = form.places, form.structure
        self.inputs = {
            place: np.ascontiguousarray(cells)
            if place[0].rows or place[0].varies
            else np.array(cells[0])
            for place, cells in form.inputs.items()
        }

    def tensor(self, parameters: dict[str, Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Returns the value as a tensor of these parameters, and a placeholder for each input."""
        placeholders = {
            place: pt.tensor(
                dtype="int64" if value.dtype.kind in "iu" else "float64",
                shape=(None,) * (value.ndim - place[0].rank) + place[0].shape,
            )
            for place, value in self.inputs.items()
        }
        tensors: dict[Place, Tensor] = {}
        for place in self._places:
            node = place[0]
            operands = [tensors[operand] for operand in self._places[place]]
            if not node.varies:
                tensor = placeholders[place]
            elif isinstance(node, Parameter):
                tensor = parameters[node.name]
            elif isinstance(node, Apply):
                if (exponent := fixed_exponent(node)) is not None:
                    operands[1] = exponent
                elif node.operation == "^":  # Or a base of 0 would give its factors a NaN gradient.
                    operands[0] = pt.where(pt.eq(operands[0], 0), 0, operands[0])
                if node.operation == "stack":
                    operands = [operand.astype("float64") for operand in operands]
                tensor = OPERATIONS[node.operation](TENSOR, *operands, **node.options)
            elif isinstance(node, Statistic):
                tensor = _statistic(node, *operands)
            else:
                assert isinstance(node, Across)
                tensor = operands[0]
                if node.summed:
                    tensor = (
                        tensor * placeholders[place] if place in placeholders else tensor
                    ).sum()
            if node.rank and tensor.type.shape[-node.rank :] != node.shape:
                tensor = pt.specify_shape(tensor, (None,) * (tensor.ndim - node.rank) + node.shape)
            tensors[place] = tensor
        return tensors[next(reversed(self._places))], list(placeholders.values())

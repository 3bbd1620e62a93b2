"""One variable's log density given all the others, and its family if the graph shows one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from inference.arrays import Array, Values, or_impossible
from inference.methods.gaussian.linearity import is_affine
from inference.model import algebra
from inference.model.compaction import compact_total, fused
from inference.model.evaluator import Program
from inference.model.graph import Apply, Constant, Node, parameters_of, walk
from inference.model.laws import Distribution, Law
from inference.model.model import Model, Variable
from inference.model.separation import owners_of

# The argument in whose power each family's log density is `a log t - b t`, and that power.
_GAMMA_LIKE = {
    "Poisson": ("mu", 1),
    "Exponential": ("lam", 1),
    "Gamma": ("beta", 1),
    "InverseGamma": ("beta", 1),
    "Normal": ("sigma", -2),
    "HalfNormal": ("sigma", -2),
    "LogNormal": ("sigma", -2),
}
# The same power for a prior. HalfFlat goes with any.
_GAMMA_PRIORS = {"Gamma": 1, "Exponential": 1, "InverseGamma": -1, "HalfNormal": 2}


@dataclass(frozen=True)
class Kernel:
    family: Literal["normal", "gamma", "beta"]
    power: float = 1
    """For a gamma: the variable to this power has that distribution."""


class Conditional:
    def __init__(self, model: Model, variable: Variable) -> None:
        self.variable, name = variable, variable.name
        children = [v for v in model.variables.values() if name in v.parents]
        observed = [o for o in model.observations.values() if name in parameters_of(*o.law.nodes)]
        potentials = [term for term in model.potentials if name in parameters_of(term)]
        terms = [v.prior.log_density(v.node) for v in (variable, *children)]
        terms += [*(observation.log_likelihood() for observation in observed), *potentials]
        owners = [owners_of(term, variable.node, model.table) for term in terms]
        self.separable = variable.node.size == 1 or (
            not variable.ordered and all(owner is not None for owner in owners)
        )
        """Whether its entries are independent, given the other variables."""
        self.total = algebra.add([compact_total(term, model.table) for term in terms])
        by_entry = self.separable and variable.node.size > 1
        self._owners = [owner for owner in owners if owner is not None] if by_entry else []
        self._program = Program(fused(terms) if by_entry else [self.total], model.table)
        laws = [v.prior for v in children] + [observation.law for observation in observed]
        known = self.separable and not potentials and not variable.ordered
        self.kernel = _kernel(variable, laws) if known else None

    def __call__(self, values: Values, candidates: Array) -> Array:
        """From (candidates, chains, entries) to log densities: by entry, if they are separable."""
        count, chains, _ = candidates.shape
        given = {name: np.concatenate([value] * count) for name, value in values.items()}
        given[self.variable.name] = candidates.reshape(-1, *self.variable.node.shape)
        density = self._log_density(given)
        return or_impossible(density).reshape(count, chains, -1)

    def _log_density(self, values: Values) -> Array:
        terms = self._program(values)
        if not self._owners:
            return np.asarray(terms[0][0])
        density = np.zeros(values[self.variable.name].size)
        offsets = np.arange(0, len(density), self.variable.node.size)[:, None]
        for term, owners in zip(terms, self._owners, strict=True):
            density += np.bincount((owners[:, None] + offsets).ravel(), term.ravel(), len(density))
        return density


def _kernel(variable: Variable, laws: Sequence[Law]) -> Kernel | None:
    prior, name = variable.prior, variable.name
    uses = []
    for law in laws:
        users = [each for each in law.inputs() if name in parameters_of(each.node)]
        if not isinstance(law, Distribution) or len(users) != 1:
            return None
        uses.append((law.name, users[0].name, users[0].node))
    if prior.name in ("Normal", "Flat") and all(
        family in ("Normal", "LogNormal")
        and key == "mu"
        and (is_affine(node, name) or _power(node, name) == 1)
        for family, key, node in uses
    ):
        return Kernel("normal")
    ends = [node.value.tolist() if isinstance(node, Constant) else None for node in prior.nodes]
    if (prior.name == "Beta" or (prior.name, ends) == ("Uniform", [0, 1])) and all(
        family in ("Bernoulli", "Binomial") and key == "p" and _power(node, name, bare=True) == 1
        for family, key, node in uses
    ):
        return Kernel("beta")
    powers: set[float] = set() if prior.name == "HalfFlat" else {_GAMMA_PRIORS.get(prior.name, 0)}
    for family, key, node in uses:
        wanted, times = _GAMMA_LIKE.get(family, ("", 0))
        powers.add(times * (_power(node, name) or 0) * (key == wanted))
    return Kernel("gamma", *powers) if len(powers) == 1 and 0 not in powers else None


def _power(root: Node, name: str, *, bare: bool = False) -> float | None:
    """p, if each cell of a node is c x^p in an entry x of the variable, or is free of it.

    If `bare`, c must be 1.
    """
    powers: dict[Node, float] = {}
    partial = False
    for node in walk([root], lambda n: n.operands if n.varies else ()):
        own = [powers.get(operand, 0) for operand in node.operands]
        operation = node.operation if isinstance(node, Apply) else ""
        last = node.operands[-1] if node.operands else node
        if getattr(node, "name", None) == name:
            powers[node] = 1
        elif powers.keys().isdisjoint(node.operands):
            continue
        elif operation in ("gather", "select", "expand", "reshape") and not any(own[1:]):
            powers[node] = own[0]
        elif operation in ("where", "stack") and len(set(own) - {0}) == 1:
            if operation == "where" and own[0]:
                return None
            powers[node], partial = max(own, key=abs), True
        elif bare:
            return None
        elif operation in ("*", "/"):
            if partial and all(own):  # Then one cell could hold one factor, and another both.
                return None
            powers[node] = own[0] + own[1] * (1 if operation == "*" else -1)
        elif operation in ("sqrt", "square"):
            powers[node] = own[0] * (2 if operation == "square" else 0.5)
        elif operation == "^" and isinstance(last, Constant) and last.size == 1:
            powers[node] = own[0] * last.value.item()
        else:
            return None
    return powers.get(root)

"""One variable's log density given all the others, and its family if the graph shows one."""

from collections.abc import Sequence

import numpy as np

from bayesd.inference.arrays import Array, Values, or_impossible
from bayesd.inference.graph import algebra
from bayesd.inference.graph.compaction import compact_total, fused
from bayesd.inference.graph.evaluator import Program
from bayesd.inference.graph.nodes import Apply, Constant, Node, parameters_of, walk
from bayesd.inference.graph.separation import owners_of
from bayesd.inference.model.distributions.traits import BETA_KERNEL, NORMAL_KERNEL, Kernel
from bayesd.inference.model.laws import Law
from bayesd.inference.model.model import Model, Variable
from bayesd.inference.structure.latent_gaussian import is_affine


class FullConditional:
    """One variable's log density, up to a constant, given all the other variables.

    `kernel` is its conjugate family if the graph shows one, and otherwise None.
    """

    def __init__(self, model: Model, variable: Variable) -> None:
        self.variable, name = variable, variable.name
        children = [v for v in model.variables.values() if name in v.parents]
        observed = [o for o in model.observations.values() if name in parameters_of(*o.law.nodes)]
        potentials = [term for term in model.potentials if name in parameters_of(term)]
        terms = [v.log_densities for v in (variable, *children)]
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
        """Returns the log density of candidate values, given each chain's other `values`.

        Candidates have the shape (candidates, chains, entries). So has the result if the entries
        are separable; otherwise its last axis has length 1.
        """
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
    """The full conditional's kernel, if the prior and all laws that use the variable share one."""
    prior, name = variable.prior.generalised(), variable.name
    uses = []
    for law in laws:
        users = [each for each in law.inputs() if name in parameters_of(each.node)]
        if len(users) != 1 or users[0].name not in law.traits.conjugate_to:
            return None
        uses.append((law.traits.conjugate_to[users[0].name], users[0].node))
    own = NORMAL_KERNEL if prior.flat else prior.traits.kernel
    if own == NORMAL_KERNEL:
        agree = all(k == own and (is_affine(n, name) or _power(n, name) == 1) for k, n in uses)
        return own if agree else None
    if own == BETA_KERNEL:
        return own if all(k == own and _power(n, name, bare=True) == 1 for k, n in uses) else None
    powers = {_gamma_power(kernel) * (_power(node, name) or 0) for kernel, node in uses}
    if prior.proper:  # A flat prior goes with any power.
        powers.add(_gamma_power(own))
    return Kernel("gamma", *powers) if len(powers) == 1 and 0 not in powers else None


def _gamma_power(kernel: Kernel | None) -> float:
    return kernel.power if kernel and kernel.family == "gamma" else 0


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

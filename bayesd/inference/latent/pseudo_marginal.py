"""Integrates out each group's effect on its own, where groups are too small to be nearly normal.

Given the other parameters the groups are independent, so each one's marginal likelihood is an
integral in one dimension. A few nodes with a random shift estimate it without bias, and the effect
is then drawn from among them. That keeps the chain exact (Andrieu and Roberts 2009), however rough
the estimate.
"""

from dataclasses import dataclass
from typing import override

import numpy as np

from bayesd.inference import costs
from bayesd.inference.arrays import Array, Values
from bayesd.inference.graph import algebra
from bayesd.inference.graph.compaction import compact_total, fused, merge_rows
from bayesd.inference.graph.cost import cost_of
from bayesd.inference.graph.evaluator import Program, Rows
from bayesd.inference.graph.nodes import Node, parameters_of
from bayesd.inference.graph.separation import owners_of
from bayesd.inference.model.coordinates import POINT, Space
from bayesd.inference.model.distributions.traits import NORMAL_KERNEL
from bayesd.inference.model.model import Model, Variable
from bayesd.inference.model.target import Declined, Target
from bayesd.inference.numerics import kernels
from bayesd.inference.optimise.mode_search import MOST_DIMENSIONS
from bayesd.inference.structure.latent_gaussian import LatentGaussian

_NODES = (4, 6, 8, 11, 16)
# In sds of the effect: the nodes lie evenly over this span, and then thin out at this scale.
_SPAN, _TAIL = 3.0, 0.7
# The mean gap between two log weights of one point that costs the proposals under a tenth.
_TOLERABLE, _PROBES = 0.3, 16
# Among fewer groups, the intercept and the scale form a funnel that no one proposal covers.
_MANY = 40


def lone_effect(model: Model, structure: LatentGaussian) -> Variable | None:
    """Returns the group effect that `PseudoMarginal` can integrate out, or None.

    It is the largest latent variable, if that is a long normal vector, each row sees one of its
    entries, nothing else depends on it, and few parameters are left.
    """
    effect = max(structure.latent, key=lambda variable: variable.node.size)
    if (
        effect.prior.traits.kernel != NORMAL_KERNEL
        or effect.node.rank != 1
        or effect.node.size < _MANY
    ):
        return None
    remaining = [variable for variable in model.variables.values() if variable is not effect]
    users = [*parameters_of(*model.potentials), *(name for v in remaining for name in v.parents)]
    if effect.name in users or sum(variable.node.size for variable in remaining) > MOST_DIMENSIONS:
        return None
    terms = _seeing(model, effect)
    alone = all(term.rows and not term.rank and _has_owners(term, effect, model) for term in terms)
    return effect if alone else None


def _has_owners(term: Node, effect: Variable, model: Model) -> bool:
    return owners_of(term, effect.node, model.table) is not None


def _seeing(model: Model, effect: Variable) -> list[Node]:
    terms = (observation.log_likelihood() for observation in model.observations.values())
    return [term for term in terms if effect.name in parameters_of(term)]


@dataclass(frozen=True)
class _GroupSums:
    """A log likelihood, with its distinct rows in the order of their groups."""

    program: Program
    groups: Array
    counts: Array | None

    @classmethod
    def of(cls, term: Node, effect: Variable, model: Model) -> "_GroupSums":
        owners, merged = owners_of(term, effect.node, model.table), merge_rows([term], model.table)
        assert owners is not None
        at = merged.at if merged else np.arange(len(owners))
        order = np.argsort(owners[at, 0], kind="stable")
        program = Program(fused([term]), model.table, Rows(model.table, at[order]))
        return cls(program, owners[at[order], 0], merged.counts[order, None] if merged else None)

    def add_to(self, totals: Array, values: Values) -> None:
        for rows, (terms,) in self.program.blocks(values):
            weighted = terms if self.counts is None else terms * self.counts[rows]
            groups = self.groups[rows]
            firsts = np.flatnonzero(np.diff(groups, prepend=-1))
            totals[groups[firsts]] += np.add.reduceat(weighted, firsts)


class PseudoMarginal(Target):
    """The posterior of all but one group effect, by unbiased estimates of the marginal likelihood.

    `draws` of all the variables, from near the posterior, say where each group's nodes go and how
    many there are. Making one raises `Declined` if the most nodes are too few.
    """

    def __init__(
        self, model: Model, effect: Variable, draws: Values, rng: np.random.Generator
    ) -> None:
        remaining = [variable for variable in model.variables.values() if variable is not effect]
        likelihoods = (observation.log_likelihood() for observation in model.observations.values())
        apart = [
            compact_total(term, model.table)
            for term in (*likelihoods, *model.potentials)
            if effect.name not in parameters_of(term)
        ]
        rest = algebra.add([*(variable.log_prior() for variable in remaining), *apart])
        super().__init__(model, Space(remaining, model.table), rest)
        self._effect, terms = effect, _seeing(model, effect)
        self._sums = [_GroupSums.of(term, effect, model) for term in terms]
        self._prior = Program(effect.prior.nodes, model.table)
        each = cost_of(*(compact_total(term, model.table) for term in terms))
        self._node_cost = each + costs.QUADRATURE_NODE * effect.node.size
        location, scale = self._location_and_scale(draws)
        standard = (draws[effect.name].T - location) / scale
        self._centres = standard.mean(axis=1)[:, None, None]
        self._widths = standard.std(axis=1)[:, None, None]
        self._choose_nodes(self.space.unconstrain(draws), rng)

    @property
    @override
    def hidden(self) -> int:
        return self._effect.node.size

    @property
    @override
    def exact(self) -> bool:
        return False

    @property
    @override
    def cost(self) -> float:
        return super().cost + self._nodes * self._node_cost

    @property
    @override
    def batch(self) -> int:
        return max(8, super().batch // (2 * self._nodes))

    def _choose_nodes(self, points: Array, rng: np.random.Generator) -> None:
        """Takes as few nodes as leave the weights steady, at some points near the posterior."""
        twice = np.tile(points[:_PROBES], (2, 1))
        for self._nodes in _NODES:
            first, second = np.split(self.weigh(twice, rng)[0], 2)
            if np.abs(first - second).mean() < _TOLERABLE:
                return
        raise Declined("its integrals were too rough")

    def _location_and_scale(self, values: Values) -> list[Array]:
        """The location and scale of the effect's prior. Each broadcasts to (groups, draws)."""
        return [value[0].reshape(value.shape[1], -1).T for value in self._prior(values)]

    def _at_nodes(self, points: Array, shifts: Array) -> tuple[Array, Array, Array]:
        """The log density; and each node's effect and weight, as (groups, nodes, points)."""
        values = self.space.constrain(points)
        shares = (np.arange(self._nodes)[:, None] + shifts[:, None]) / self._nodes
        spread = _SPAN * (shares - 0.5) + _TAIL * kernels.log(shares / (1 - shares))
        spacing = kernels.log(_SPAN + _TAIL / (shares * (1 - shares)))
        standard = self._centres + self._widths * spread
        location, scale = self._location_and_scale(values)
        shape = self.hidden, self._nodes, len(points)
        effects = np.broadcast_to(location[:, None] + scale[:, None] * standard, shape)
        log_weights = np.subtract(spacing, 0.5 * np.square(standard), out=np.empty(shape))
        repeated = {name: np.concatenate([value] * self._nodes) for name, value in values.items()}
        repeated[self._effect.name] = effects.reshape(self.hidden, -1).T
        for sums in self._sums:
            sums.add_to(log_weights.reshape(self.hidden, -1), repeated)
        peaks = log_weights.max(axis=1, keepdims=True)
        weights = kernels.exp(np.subtract(log_weights, peaks, out=log_weights))
        groups = (peaks[:, 0] + kernels.log(weights.sum(axis=1))).sum(axis=0)
        return self._program({POINT: points})[0][0] + groups, effects, weights

    @override
    def _log_density(self, points: Array) -> Array:
        """The estimate with the nodes' shifts held still, which makes it smooth."""
        return self._at_nodes(points, np.full((1, 1), 0.5))[0]

    @override
    def weigh(self, points: Array, rng: np.random.Generator) -> tuple[Array, dict[str, Array]]:
        shifts, chances = rng.random((2, self.hidden, len(points)))
        density, effects, weights = self._at_nodes(points, shifts)
        left, drawn = chances * weights.sum(axis=1), effects[:, 0]
        for node in range(1, self._nodes):
            left -= weights[:, node - 1]
            drawn = np.where(left > 0, effects[:, node], drawn)
        return density, {self._effect.name: drawn.T}

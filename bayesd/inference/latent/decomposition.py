"""A latent Gaussian model's log density, as a quadratic form in its latent entries and a rest."""

from collections.abc import Mapping
from functools import cached_property
from typing import override

import numpy as np

from bayesd.inference.arrays import Array, Values, or_impossible
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.back_ends import ScalarProgram
from bayesd.inference.graph.compaction import compact_total
from bayesd.inference.graph.cost import cost_of
from bayesd.inference.graph.evaluator import Program
from bayesd.inference.graph.nodes import Node, Parameter, constant, parameters_of, rewrite, walk
from bayesd.inference.latent.constrained import Constraints
from bayesd.inference.latent.residuals import Residuals
from bayesd.inference.model.coordinates import POINT, Space
from bayesd.inference.model.distributions.location_scale import NORMAL
from bayesd.inference.model.laws import Distribution, Law
from bayesd.inference.model.model import Model, Observation, Variable
from bayesd.inference.model.target import Declined, Target
from bayesd.inference.structure.affine import Expansion, Term, is_long_sum
from bayesd.inference.structure.latent_gaussian import LatentGaussian, is_gaussian, normal_parts


class Decomposition(Target):
    """The log density as `rest - (sum of squared residuals) / 2 + corrections`.

    The residuals are affine in the latent entries, with coefficients that are products of a few
    functions of the hyperparameters: the factors. As a `Target` over the hyperparameters, it is
    the rest alone. A likelihood that is not normal in its predictors is in none of the three.
    Making one raises `TooLarge` if the residuals have too many terms.
    """

    def __init__(self, model: Model, structure: LatentGaussian) -> None:
        self.structure = structure
        latent = [variable.node for variable in structure.latent]
        sums = {r: own for r in structure.residuals if (own := _as_long_sum(r, latent))}
        roots = [node for node in _affine_nodes(model, structure) if node not in sums]
        self.expansion = Expansion(model.table, latent, roots)
        # A residual of zero, so that there is a form even where no term is normal.
        self.residuals = [Residuals(1, [Term(np.array([self.size]), np.zeros(1))])]
        rest = [variable.log_prior() for variable in structure.hyperparameters]
        rest += [compact_total(potential, model.table) for potential in structure.potentials]
        for residual in structure.residuals:
            if residual not in sums:
                self._add_residual(residual)
        self.constraints = self._constraints(list(sums.values())) if sums else None
        """The residuals that are long sums, which the sparse form must leave out."""
        self.corrections: dict[str, Node] = {}
        """For each prior that is not normal: its log density less its stand-in's, by entry."""
        reweighted = {variable.name for variable in structure.reweighted}
        for variable in structure.latent:
            if law := _stand_in(variable):
                rest.append(self._add_normal(law, variable.node))
            if variable.name in reweighted:
                stand_in = law.log_density(variable.node) if law else 0
                own = variable.log_densities
                self.corrections[variable.name] = apply("-", own, stand_in)
        for observation in model.observations.values():
            if observation.name in structure.predictors:
                continue
            if is_gaussian(observation):
                rest.append(self._add_observation(model, observation))
            else:
                rest.append(compact_total(observation.log_likelihood(), model.table))
        super().__init__(model, Space(structure.hyperparameters, model.table), algebra.add(rest))

    def _add_residual(self, residual: Node) -> None:
        shape = (residual.rows or 1, *residual.shape)
        self.residuals.append(Residuals.of(self.expansion.terms(residual), shape))

    def _constraints(self, vectors: list[Node]) -> Constraints:
        """One entry of each sum stands in for it in the sparse form, which might be singular."""
        rows = np.zeros((self.size + 1, len(vectors), 2))
        for own, vector in zip(rows.swapaxes(0, 1), vectors, strict=True):
            for term in self.expansion.terms(vector):
                parts = (np.broadcast_to(a, (1, *vector.shape)) for a in (term.column, term.value))
                np.add.at(own[:, 0], *parts)
            first = np.abs(own[:-1, 0]).argmax(keepdims=True)
            own[first, 1] = own[first, 0]
            self.residuals.append(Residuals(1, [Term(first, own[first, 0])]))
        return Constraints(rows.reshape(len(rows), -1), np.tile([1, -1], len(vectors)))

    def _add_normal(self, law: Law, value: Node, weights: Node | None = None) -> Node:
        residual = _standardised(value, *law.nodes, multivariate=bool(law.event))
        self._add_residual(apply("*", residual, apply("sqrt", weights)) if weights else residual)
        return _at_its_mean(law, residual)

    def _add_observation(self, model: Model, observation: Observation) -> Node:
        weights = observation.weights
        height = self._add_normal(observation.law, normal_value(observation), weights)
        if height.rows:
            return compact_total(apply("*", height, weights or 1), model.table)
        count = (
            algebra.total(weights)
            if weights and weights.rows
            else apply("*", weights or 1, observation.rows)
        )
        return apply("*", height, count)

    @property
    def size(self) -> int:
        """How many latent entries there are."""
        return self.expansion.size

    @cached_property
    @override
    def _cost(self) -> float:
        return cost_of(self.node, *self.expansion.factors)

    @cached_property
    def joint_cost(self) -> float:
        """Roughly the nanoseconds of `joint` for one draw."""
        return cost_of(self._joint_node)

    def factors(self, points: Array) -> tuple[Array, Array]:
        """The rest at each point, and the factors as (factors, points or 1). The first is 1."""
        density, *values = self._factors({POINT: points})
        rows = [value[0].reshape(value.shape[1], -1).T for value in values]
        count = max((row.shape[1] for row in rows), default=1)
        return density[0], np.concatenate([np.ones((1, count)), *rows])

    def named(self, latent: Array) -> dict[str, Array]:
        """Latent entries of shape (size, draws), as draws of each latent variable."""
        return {
            v.name: np.moveaxis(
                latent[self.expansion.slices[v.name]].reshape(*v.node.shape, -1), -1, 0
            )
            for v in self.structure.latent
        }

    def values(self, points: Array, latent: Array) -> dict[str, Array]:
        """Draws of every variable, from the hyperparameters' coordinates and the latent entries."""
        return self.space.constrain(points) | self.named(latent)

    def joint(self, points: Array, latent: Values) -> Array:
        """The plain model's log density, in the hyperparameters' coordinates; -inf if undefined."""
        return or_impossible(self._joint({POINT: points, **latent}))

    def correction(self, latent: Values) -> Array | float:
        """The log of the latent entries' priors over their normal stand-ins, for each draw."""
        return self._correction(latent)[0][0] if self.corrections else 0

    def correction_gradient(self, latent: Array, into: Array) -> None:
        """Adds the gradient of `correction` in the basis's columns to an array's first rows."""
        if not self.corrections:
            return
        named, gradient = self.named(latent), np.zeros(latent.shape)
        for name, program in self._corrections.items():
            step = 1e-6 * (np.abs(named[name]) + 1e-8)
            both = program({name: np.concatenate([named[name], named[name] + step])})[0][0]
            before, after = np.split(both, 2)
            gradient[self.expansion.slices[name]] = (
                ((after - before) / step).reshape(len(step), -1).T
            )
        into[: self.size] += self.expansion.basis.pull_back(gradient)

    def require_agreement(self, points: Array, latent: Values, log_density: Array) -> None:
        """Raises `Declined` unless these log densities are the plain model's, up to a constant."""
        if not np.ptp(self.joint(points, latent) - log_density) < 0.01:
            raise Declined("its arithmetic did not agree with the model's own density")

    def require_wide_priors(self, drawn: Mapping[str, Array]) -> None:
        """Raises `Declined` if a heavy-tailed prior is narrower than these draws.

        Such a prior can hold a second mode where no proposal would go.
        """
        for variable in self.structure.reweighted:
            if variable.prior.traits.heavy_tailed:
                [scale] = Program([variable.prior.nodes[-1]], self.model.table)({})
                if (scale[0, 0] < drawn[variable.name].std(axis=0)).any():
                    raise Declined(f"the prior of {variable.name} is narrower than its likelihood")

    @cached_property
    def _factors(self) -> Program:
        return Program([self.node, *self.space.of_point(self.expansion.factors)], self.model.table)

    @cached_property
    def _joint_node(self) -> Node:
        return apply("+", self.space.of_point([self.model.log_joint])[0], self.space.log_jacobian)

    @cached_property
    def _joint(self) -> ScalarProgram:
        return ScalarProgram(self._joint_node, self.model.table)

    @cached_property
    def _correction(self) -> Program:
        total = algebra.add([algebra.total(node) for node in self.corrections.values()])
        return Program([total], self.model.table)

    @cached_property
    def _corrections(self) -> dict[str, Program]:
        return {name: Program([node], self.model.table) for name, node in self.corrections.items()}


def normal_value(observation: Observation) -> Node:
    """What is normally distributed of a Gaussian response: its value, or the log of that."""
    value = observation.modelled
    return apply("log", value) if observation.law.traits.of_log else value


def _affine_nodes(model: Model, structure: LatentGaussian) -> list[Node]:
    """All that will be expanded: the predictors, the normal means and the residuals."""
    nodes = []
    for name, observation in model.observations.items():
        means = observation.law.nodes[:1] if is_gaussian(observation) else []
        nodes += structure.predictors.get(name, means)
    priors = filter(None, (normal_parts(variable.prior) for variable in structure.latent))
    return [*nodes, *(mean for mean, _ in priors), *structure.residuals]


def _as_long_sum(residual: Node, latent: list[Parameter]) -> Node | None:
    """The vector that a residual is the sum of, if that is long and has no hyperparameter."""
    totals = [node for node in walk([residual]) if is_long_sum(node)]
    if (
        len(totals) != 1
        or residual.entries > 1
        or not {p.name for p in latent} >= {*parameters_of(residual)}
    ):
        return None
    [total], [vector] = totals, totals[0].operands

    def at(value: float) -> Node:
        return rewrite([residual], lambda node: constant(value) if node is total else node)[0]

    if (offset := at(0)).varies:
        return None
    slope = apply("-", at(1), offset)
    return apply("+", apply("*", slope, vector), apply("/", offset, vector.size))


def _standardised(value: Node, mean: Node, scale: Node, *, multivariate: bool) -> Node:
    gap = apply("-", mean, value)
    if multivariate:
        return algebra.dot(gap, algebra.swap(algebra.inverse(scale)))
    return apply("/", gap, scale)


def _at_its_mean(law: Law, residual: Node) -> Node:
    """The log density that a normal law adds to minus half its squared residuals."""
    assert isinstance(law, Distribution)
    zero = constant(np.zeros(law.event))
    centred = Distribution(law.family if law.event else NORMAL, {**law.arguments, "mu": zero})
    batch = residual.shape[: residual.rank - len(law.event)]
    return algebra.reduce("sum", algebra.broadcast(centred.log_density(zero), batch))


def _stand_in(variable: Variable) -> Law | None:
    """The normal prior that a latent variable is drawn under; None for a flat one."""
    if normal_parts(variable.prior):
        return variable.prior
    if stand_in := variable.prior.traits.normal_stand_in:
        mean, sd = stand_in(*variable.prior.nodes)
        return Distribution(NORMAL, {"mu": mean, "sigma": sd})
    return None

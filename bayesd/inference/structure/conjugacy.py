"""Takes out of a model the variables that can be drawn exactly once the others are known.

Those are the ones that no data depend on, and those with a conjugate likelihood.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesd.inference.arrays import Array, Values
from bayesd.inference.graph.algebra import add, apply, reduce, total
from bayesd.inference.graph.evaluator import from_data
from bayesd.inference.graph.nodes import Node, constant, parameters_of, substitute
from bayesd.inference.model.distributions.traits import DIRICHLET_KERNEL, GAMMA_KERNEL, Kernel
from bayesd.inference.model.laws import Distribution
from bayesd.inference.model.model import Model, Observation, Variable
from bayesd.inference.model.prior import draw_prior
from bayesd.inference.structure.affine import Expansion, TooLarge
from bayesd.inference.structure.latent_gaussian import is_affine
from bayesd.inference.tables.table import Table


@dataclass(frozen=True)
class Conjugacy:
    """A model, divided into the variables that have closed forms and a model of the rest."""

    rest: Model
    """Its posterior is the marginal posterior of the variables that remain."""
    conjugate: list[Variable]
    """Each with its conditional posterior in the place of its prior."""
    unobserved: list[Variable]
    """Those that no data depend on."""

    def complete(self, values: Values, count: int, rng: np.random.Generator) -> dict[str, Array]:
        """Returns `count` draws of the rest, joined by exact draws of the other variables."""
        taken = [*self.conjugate, *self.unobserved]
        return {
            **values,
            **(draw_prior(taken, self.rest.table, count, rng, values) if taken else {}),
        }


def find_conjugacy(model: Model) -> Conjugacy:
    """Takes the conjugate and the unobserved variables out of a model.

    If there are none, `rest` is the model itself.
    """
    laws = {name: parameters_of(*o.law.nodes) for name, o in model.observations.items()}
    held = set(parameters_of(*model.potentials))
    needed = held.union(*laws.values())
    for name, variable in reversed(list(model.variables.items())):
        if name in needed or variable.unevenly_ordered or not variable.prior.proper:
            needed.add(name)
            held.update(variable.parents)
            needed.update(variable.parents)
    variables = {name: v for name, v in model.variables.items() if name in needed}
    observations, potentials, conjugate = dict(model.observations), list(model.potentials), []
    for name, variable in list(variables.items()):
        users = [model.observations[each] for each, used in laws.items() if name in used]
        alone = name not in held and all(laws[user.name] == [name] for user in users)
        if alone and not variable.ordered and (update := _update(variable, users, model.table)):
            conjugate.append(replace(variable, prior=update.posterior()))
            potentials.append(update.log_marginal(variable, users))
            del variables[name]
            observations = {n: o for n, o in observations.items() if name not in laws[n]}
    unobserved = [v for name, v in model.variables.items() if name not in needed]
    if not conjugate and not unobserved:
        return Conjugacy(model, [], [])
    rest = replace(
        model, variables=variables, observations=observations, potentials=tuple(potentials)
    )
    return Conjugacy(rest, conjugate, unobserved)


@dataclass(frozen=True)
class _Update:
    prior: Distribution
    gains: list[Node]
    """What the data add to each of the prior's arguments."""

    def posterior(self) -> Distribution:
        sums = zip(self.prior.inputs(), self.gains, strict=True)
        return replace(self.prior, arguments={a.name: apply("+", a.node, gain) for a, gain in sums})

    def log_marginal(self, variable: Variable, users: Sequence[Observation]) -> Node:
        """The log marginal likelihood of the observations that use the variable.

        By Bayes' rule it is prior times likelihood over posterior, at any value. Under a very
        narrow prior that has no digits left. So it is taken under a plain prior, and changed by
        what the true one adds.
        """
        shape = variable.node.shape
        ones = dict.fromkeys(self.prior.arguments, constant(np.ones(shape)))
        plain = replace(self, prior=replace(self.prior, arguments=ones))
        anywhere = constant(np.full(shape, 1 / shape[-1] if self.prior.event else 0.5))
        likelihood = add([total(user.log_likelihood()) for user in users])
        terms = substitute([likelihood], {variable.name: anywhere})
        terms += [total(plain.prior.log_density(anywhere)), self._log_growth()]
        less = [total(plain.posterior().log_density(anywhere)), plain._log_growth()]
        return apply("-", add(terms), add(less))

    def _log_growth(self) -> Node:
        """The log of the posterior's normalising constant over the prior's."""
        given, gains = self.prior.nodes, self.gains
        if self.prior.traits.kernel == GAMMA_KERNEL:
            (shape, rate), (events, exposure) = given, gains
            slower = apply("*", shape, apply("log1p", apply("/", exposure, rate)))
            smaller = apply("*", events, apply("log", apply("+", rate, exposure)))
            return total(apply("-", apply("log_rising", shape, events), add([slower, smaller])))
        parts = [total(apply("log_rising", *pair)) for pair in zip(given, gains, strict=True)]
        sums = (reduce("sum", add(each), len(self.prior.event)) for each in (given, gains))
        return apply("-", add(parts), total(apply("log_rising", *sums)))


def _update(variable: Variable, users: Sequence[Observation], table: Table) -> _Update | None:
    prior = variable.prior.generalised()
    if not isinstance(prior, Distribution) or not (kernel := prior.traits.kernel) or not users:
        return None
    gains = [_gains(variable, kernel, observation, table) for observation in users]
    if None in gains:
        return None
    return _Update(prior, [constant(sum(each)) for each in zip(*gains, strict=True)])


def _whole_simplexes(columns: Array, length: int) -> bool:
    """Whether each vector holds every entry of one simplex once, and so sums to 1."""
    ranked = np.sort(columns, axis=-1)
    first = ranked[..., :1] // length * length
    return ranked.shape[-1] == length and bool((ranked == first + np.arange(length)).all())


def _gains(
    variable: Variable, kernel: Kernel, observation: Observation, table: Table
) -> list[Array] | None:
    law = observation.law
    formula = law.traits.sufficient_statistics
    key = next((key for key, own in law.traits.conjugate_to.items() if own == kernel), None)
    if not isinstance(law, Distribution) or not formula or not key:
        return None
    node = law.arguments[key]
    if any(other.varies for name, other in law.arguments.items() if name != key) or not is_affine(
        node, variable.name
    ):
        return None
    expansion = Expansion(table, [variable.node])
    try:
        terms = expansion.terms(node)
    except TooLarge:
        return None
    term, batch = terms[0], observation.value.rank - len(law.event)
    plain = (term.value > 0).all() if kernel == GAMMA_KERNEL else (term.value == 1).all()
    if terms[1:] or not plain or (term.column == expansion.size).any():
        return None

    def aligned(array: Array, rank: int) -> Array:
        return array.reshape(len(array), *(1,) * (batch + rank + 1 - array.ndim), *array.shape[1:])

    rank = law.family.arguments[key].rank
    columns = aligned(np.broadcast_to(term.column, (len(term.column), *node.shape)), rank)
    if kernel == DIRICHLET_KERNEL and not _whole_simplexes(columns, variable.node.shape[-1]):
        return None
    multiples = np.broadcast_to(
        aligned(term.value, rank), np.broadcast(columns, aligned(term.value, rank)).shape
    )
    weights = observation.weights_in(table)
    weights = np.broadcast_to(
        weights.reshape(-1, *(1,) * (batch + rank)),
        (observation.rows, *observation.value.shape[:batch], *(1,) * rank),
    )
    gains = formula(
        from_data(observation.modelled, table),
        multiples,
        lambda name: aligned(from_data(law.arguments[name], table), 0),
    )
    sums = []
    for gain in gains:
        places, amounts = np.broadcast_arrays(columns, gain * weights)
        sums.append(
            np.bincount(places.ravel(), amounts.ravel(), variable.node.size).reshape(
                variable.node.shape
            )
        )
    return sums

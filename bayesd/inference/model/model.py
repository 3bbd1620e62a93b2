"""A checked model, bound to its data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.compaction import compact_total
from bayesd.inference.graph.evaluator import from_data
from bayesd.inference.graph.nodes import Apply, Node, Parameter, parameters_of
from bayesd.inference.model.distributions.domains import SIMPLEX
from bayesd.inference.model.imputation import Imputation
from bayesd.inference.model.laws import Censored, Cox, Law, innermost
from bayesd.inference.tables.factors import Factor
from bayesd.inference.tables.table import Table


@dataclass(frozen=True)
class Variable:
    """A parameter and its prior."""

    node: Parameter
    prior: Law
    ordered: bool = False
    columns: tuple[str, ...] = ()
    """The columns whose levels it runs over, if it does."""
    prior_by_row: Law | None = None
    """For a variable over levels: the prior as each row sees it, which a new level draws from."""
    pooled: bool = False
    """Whether its levels are said to come from a population, though their prior is fixed."""
    axes: Array | None = None
    """For a vector with one location and scale: orthonormal columns that the data inform apart."""
    beside: Node | None = None
    """For a process in time, or a trend's swings: what is added to each of its entries."""

    @property
    def name(self) -> str:
        """The parameter's name, under which its draws are stored."""
        return self.node.name

    @property
    def discrete(self) -> bool:
        """Whether its values are whole numbers."""
        return self.prior.support.discrete

    @cached_property
    def parents(self) -> list[str]:
        """The names of the parameters that its prior depends on."""
        return parameters_of(*self.prior.nodes)

    @property
    def unevenly_ordered(self) -> bool:
        """Whether it is ordered with priors that may differ by entry.

        Sorted independent draws are then not draws from its prior.
        """
        return self.ordered and any(node.shape[-1:] > (1,) for node in self.prior.nodes)

    @cached_property
    def log_densities(self) -> Node:
        """The log prior density of each entry, or of each event, given the parents."""
        return self.prior.log_density(self.node)

    def log_prior(self) -> Node:
        """Returns the log prior density of all its entries together, given the parents."""
        density = algebra.total(self.log_densities)
        if not self.ordered:
            return density
        # Sorted draws fill one of n! equal parts of the space.
        length = self.node.shape[-1]
        return apply("+", density, np.log(np.arange(1, length + 1)).sum() * self.node.size / length)

    def draw(self) -> Node:
        """Returns a draw from the prior given the parents, sorted if it is ordered."""
        value = self.prior.draw(self.node.shape, None)
        return algebra.along_last("sort", value) if self.ordered else value


@dataclass(frozen=True)
class Scale:
    """A transform of a response, as in `log(earn) ~ ...`, with its inverse and log Jacobian."""

    operation: str
    inverse: Callable[[Node], Node]
    log_jacobian: Callable[[Node], Node]
    """The log of the transform's derivative, at an untransformed value."""


def _minus_log(*factors: Node | float) -> Node:
    return apply("negative", algebra.add([apply("log", factor) for factor in factors]))


SCALES = {
    scale.operation: scale
    for scale in (
        Scale("log", lambda z: apply("exp", z), _minus_log),
        Scale("log10", lambda z: apply("^", 10, z), lambda y: _minus_log(y, np.log(10))),
        Scale("log1p", lambda z: apply("expm1", z), lambda y: _minus_log(apply("+", y, 1))),
        # A zero has no finite Jacobian, so it keeps its density on the scale of the root.
        Scale(
            "sqrt",
            lambda z: apply("square", z),
            lambda y: apply("where", y, _minus_log(2, apply("sqrt", y)), 0),
        ),
        Scale("logit", lambda z: apply("invlogit", z), lambda y: _minus_log(y, apply("-", 1, y))),
    )
}


@dataclass(frozen=True)
class Observation:
    """A column of the data and its likelihood. A single value counts as one row."""

    name: str
    value: Node
    law: Law
    scale: Scale | None = None
    weights: Node | None = None
    categories: Factor | None = None
    """For a column of labels: the label of each value 0, 1, ..."""
    frequencies: bool = False
    """Whether its weights are whole numbers, each of which stands for that many equal rows."""
    present: Node | None = None
    """0 in a gap or a row that is conditioned on, and else 1. It is a factor of `weights`."""
    stated_weights: Node | None = None
    """The other factor, if there is one."""
    is_lagged: bool = False
    """Whether a lag reads one of its columns, so that a forecast feeds its draws back."""

    @property
    def rows(self) -> int:
        """The number of fitted rows."""
        assert self.value.rows is not None
        return self.value.rows

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns that it observes."""
        return (self.name,)

    def marginals(self) -> "list[Observation]":
        """Returns each of its columns as an observation of that one alone."""
        return [self]

    @property
    def whole(self) -> "Observation":
        """The observation of the model that it is a marginal of, which may be itself."""
        return self

    @property
    def censored(self) -> bool:
        """Whether its law is `Censored`, even if no row is."""
        return isinstance(self.law, Censored)

    @cached_property
    def modelled(self) -> Node:
        """The value that the law describes: the column, after any transform."""
        return apply(self.scale.operation, self.value) if self.scale else self.value

    def weights_in(self, table: Table) -> Array:
        """Returns the weight of each fitted row, or one for them all, which by default is 1."""
        return from_data(self.weights, table) if self.weights else np.ones(1)

    def log_likelihood(self) -> Node:
        """Returns each row's log likelihood times its weight, on the scale of the column itself."""
        density = self.law.log_density(self.modelled)
        if self.scale and not self.law.support.discrete:
            law, log_jacobian = self.law, self.scale.log_jacobian(self.value)
            if isinstance(law, Censored):  # A probability has no Jacobian.
                log_jacobian = apply("where", law.count(), 0, log_jacobian)
            density = apply("+", density, algebra.reduce("sum", log_jacobian, law.support.rank))
        density = algebra.reduce("sum", density)
        return apply("*", density, self.weights) if self.weights else density

    def total_log_likelihood(self, table: Table) -> Node:
        """Returns the sum of `log_likelihood` over the fitted rows."""
        return compact_total(self.log_likelihood(), table)

    def draw(self) -> Node:
        """Returns a new, uncensored value for each row, on the scale of the column itself."""
        value = self.law.draw(self.value.shape, self.rows)
        return self.scale.inverse(value) if self.scale else value


@dataclass(frozen=True)
class Model:
    """The variables, observations and derived values of a model, with the table it is fitted to."""

    table: Table
    variables: Mapping[str, Variable]
    """By name, each after those that its prior depends on."""
    observations: Mapping[str, Observation]
    derived: Mapping[str, Node]
    potentials: tuple[Node, ...]
    """What `target +=` adds to the log density."""
    order: tuple[str, ...]
    """The names of variables and derived values, as the statements give them."""
    frozen: Mapping[str, Any]
    """What was computed from whole columns, by the text that computes it."""
    columns: tuple[str, ...]
    """The columns that the statements use."""
    imputations: Mapping[str, Imputation] = field(default_factory=dict)
    """By name, the observed columns whose true values are inferred."""

    @property
    def responses(self) -> dict[str, Observation]:
        """The observations, but for the measurements of predictors in `me()`."""
        predictors = {name for name, own in self.imputations.items() if not own.is_response}
        return {name: own for name, own in self.observations.items() if name not in predictors}

    @cached_property
    def reported(self) -> dict[str, Node]:
        """The parameters, and the derived values without rows, by name in the statements' order."""
        nodes = {name: variable.node for name, variable in self.variables.items()} | {
            **self.derived
        }
        return {name: nodes[name] for name in self.order if not nodes[name].rows}

    @cached_property
    def named_columns(self) -> dict[str, list[str]]:
        """The names of the columns of each hidden matrix that is reported column by column.

        A formula's correlated effects are such. The columns follow one another in `reported`, and
        only they are stored.
        """
        names, found = list(self.reported), {}
        columns = [_column_of(node) for node in self.reported.values()]
        for name, variable in self.variables.items():
            whole = variable.node
            if whole.hidden and whole.rank == 2 and (whole, 0) in columns:
                first, width = columns.index((whole, 0)), whole.shape[1]
                if columns[first : first + width] == [(whole, k) for k in range(width)]:
                    found[name] = names[first : first + width]
        return found

    @property
    def size(self) -> int:
        """The number of entries that one draw stores."""
        return sum(
            node.size for name, node in self.reported.items() if name not in self.named_columns
        )

    @property
    def rows(self) -> int:
        """The number of fitted rows, summed over all observations."""
        return sum(observation.rows for observation in self.observations.values())

    @property
    def baselines(self) -> list[Variable]:
        """The variables that are the weights of a Cox model's splines."""
        laws = (innermost(each.law) for each in self.observations.values())
        names = parameters_of(*(law.baseline for law in laws if isinstance(law, Cox)))
        return [own for name in names if (own := self.variables[name]).prior.support is SIMPLEX]

    @property
    def prior_potentials(self) -> tuple[Node, ...]:
        """The terms of `target +=` that results take as prior: those that have no rows."""
        return tuple(term for term in self.potentials if not term.rows)

    def without_prior_potentials(self) -> "Model":
        """Returns the model with only those terms of `target +=` that have rows."""
        return replace(self, potentials=tuple(term for term in self.potentials if term.rows))

    @property
    def has_likelihood(self) -> bool:
        """Whether it has an observation, or a term of `target +=` with rows."""
        return bool(self.observations) or any(term.rows for term in self.potentials)

    @property
    def nodes(self) -> list[Node]:
        """The derived values, potentials, arguments of laws, responses and weights.

        Every node that the statements compute is reached from these.
        """
        nodes = [*self.derived.values(), *self.potentials]
        for variable in self.variables.values():
            nodes += variable.prior.nodes
        for each in self.observations.values():
            nodes += [each.value, *each.law.nodes, *filter(None, [each.weights])]
        return nodes

    def log_prior(self) -> Node:
        """Returns the sum of the variables' log priors, without any term of `target +=`."""
        return algebra.add([variable.log_prior() for variable in self.variables.values()])

    def log_likelihood(self) -> Node:
        """Returns the weighted log likelihood of all rows, plus every term of `target +=`."""
        terms = [own.total_log_likelihood(self.table) for own in self.observations.values()]
        return algebra.add([*terms, *(compact_total(term, self.table) for term in self.potentials)])

    @cached_property
    def log_joint(self) -> Node:
        """The unnormalised log posterior density, in the parameters' own units."""
        return apply("+", self.log_prior(), self.log_likelihood())


def _column_of(node: Node) -> tuple[Node, int] | None:
    if isinstance(node, Apply) and node.operation == "select" and node.options["axis"] == -1:
        return (
            (node.operands[0], place) if isinstance(place := node.options["places"], int) else None
        )
    return None


def improper_priors(model: Model) -> list[str]:
    """Returns the names of the variables whose priors do not integrate to 1."""
    return [name for name, variable in model.variables.items() if not variable.prior.proper]

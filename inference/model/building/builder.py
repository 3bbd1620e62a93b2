"""Builds the model, one statement after another."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from inference.arrays import Array, Shape
from inference.language import syntax
from inference.language.syntax import Expression
from inference.model import algebra
from inference.model.building import checks
from inference.model.building.distributions import law_of
from inference.model.building.expressions import Translator
from inference.model.building.grouping import find_factors
from inference.model.building.outline import Definition, Outline
from inference.model.building.scope import Scope
from inference.model.distributions.domains import ZERO_OR_POSITIVE
from inference.model.evaluator import from_data, whole
from inference.model.factors import Factor, factor_of
from inference.model.graph import (
    Codes,
    GraphError,
    Node,
    Numbers,
    Parameter,
    Reading,
    constant,
    fixed_inputs,
    walk,
)
from inference.model.laws import Censored, Law
from inference.model.model import SCALES, Model, Observation, Variable
from inference.model.table import Table, name_rows
from schemas.errors import InputError, did_you_mean, listing
from schemas.fit import Levels

# The distributions whose values may be given as labels.
_OF_CATEGORIES = ("Bernoulli", "Categorical", "OrderedLogistic", "MarkovChain")


def build_model(outline: Outline, table: Table, levels: Levels, frozen: Mapping[str, Any]) -> Model:
    for name in levels:
        if name not in table:
            hint = did_you_mean(name, table.names)
            raise InputError(f"The data have no column '{name}'.{hint}", ("levels", name))
    builder = _Builder(outline, table, levels, frozen)
    for definition in outline.in_order():
        builder.add(definition)
    return Model(
        table=table,
        variables=builder.variables,
        observations={
            d.name: builder.observations[d.name]
            for d in outline.definitions
            if d.role == "observation"
        },
        derived=builder.derived,
        potentials=tuple(builder.potentials),
        order=tuple(outline.named),
        frozen=builder.scope.frozen,
        columns=tuple(outline.columns),
    )


class _Builder:
    def __init__(
        self, outline: Outline, table: Table, levels: Levels, frozen: Mapping[str, Any]
    ) -> None:
        self.table = table
        self.levels = levels
        self.factors = find_factors(outline, table, levels)
        self.scope = Scope(table, frozen=dict(frozen))
        self.variables: dict[str, Variable] = {}
        self.observations: dict[str, Observation] = {}
        self.derived: dict[str, Node] = {}
        self.potentials: list[Node] = []

    def add(self, definition: Definition) -> None:
        translator = Translator(self.scope, definition.statement.source)
        name, right = definition.name, definition.statement.right
        with translator.at(right):
            match definition.role:
                case "parameter":
                    self.variables[name] = self._variable(definition, translator)
                    self.scope.values[name] = self.variables[name].node
                case "observation":
                    self.observations[name] = self._observation(definition, translator)
                case "derived":
                    node = translator.node(right)
                    if definition.groups:
                        node = self._derived_by_level(definition, node)
                    self.derived[name] = self.scope.values[name] = node
                case "potential":
                    self.potentials.append(translator.node(right))

    def _variable(self, definition: Definition, translator: Translator) -> Variable:
        call, options = _split(definition.statement.right, ("shape", "ordered"))
        law = law_of(translator, call)
        if isinstance(law, Censored) or law.support is ZERO_OR_POSITIVE:
            hint = did_you_mean(definition.name, self.table.names)
            raise GraphError(
                f"{law.name} describes data, and '{definition.name}' is not in them.{hint}"
            )
        checks.check_arguments(law, self.table)
        ordered = "ordered" in options and bool(translator.integer(options["ordered"]))
        asked = _shape(translator, options["shape"]) if "shape" in options else None
        by_row = None
        factors: dict[int, Factor] = {}
        if definition.groups:
            by_row, factor = law, self.factors[definition.groups]
            law, shape = self._prior_by_level(definition, law, asked)
            factors[-len(shape)] = factor
        else:
            law = law.changed(lambda node, _: translator.whole(node))
            shape = law.batch + law.event if asked is None else asked
        if algebra.common_shape([law.batch + law.event, shape]) != shape or (
            law.event and shape[-len(law.event) :] != law.event
        ):
            raise GraphError(
                f"the arguments describe values of shape {list(law.batch + law.event)}, "
                f"which does not fit shape {list(shape)}."
            )
        inherited = [
            Node(
                factors={
                    axis + a.domain.rank - len(law.event): f
                    for axis, f in a.node.factors.items()
                    if axis < -a.domain.rank
                }
            )
            for a in law.inputs()
        ]
        factors = algebra.common_factors([Node(factors=factors), *inherited])
        if ordered and (
            not shape
            or law.event
            or law.support.discrete
            or any(b and b.rank for b in law.bounds())
        ):
            raise GraphError("ordered=true needs a vector of continuous values with common bounds.")
        node = Parameter(definition.name, shape=shape, factors=factors)
        if node.size > algebra.LARGEST_VALUE:
            raise GraphError(f"this is past the limit of {algebra.LARGEST_VALUE:,} entries.")
        return Variable(node, law, ordered, definition.groups, by_row)

    def _prior_by_level(
        self, definition: Definition, law: Law, asked: Shape | None
    ) -> tuple[Law, Shape]:
        """The prior of all levels at once, and their shape. `asked` is the shape of one level."""
        factor = self.factors[definition.groups]
        count = len(factor.levels)
        # An argument that is a bare vector over the same levels already has their axis.
        batches = [
            a.batch[1:]
            if a.node.factors.get(-a.node.rank) == factor and not a.node.rows
            else a.batch
            for a in law.inputs()
        ]
        each = algebra.common_shape(batches) + law.event if asked is None else asked
        if asked is None and not law.event and each == (count,) and not law.batch[1:]:
            raise GraphError(
                f"an argument is a vector of {count}, and it is unclear whether it runs over the "
                f"levels of '{factor.name}'. Give a column with each row's value, or give shape=."
            )
        batch_rank = len(each) - len(law.event)

        def by_level(node: Node, rank: int) -> Node:
            padded = algebra.pad(node, batch_rank + rank)
            return self._by_level(definition, padded) if node.rows else node

        return law.changed(by_level), (count, *each)

    def _derived_by_level(self, definition: Definition, node: Node) -> Node:
        factor = self.factors[definition.groups]
        if node.rows:
            node = self._by_level(definition, node)
        elif node.factors.get(-node.rank) != factor:
            node = algebra.broadcast(node, (len(factor.levels), *node.shape))
        return algebra.labelled(node, {**node.factors, -node.rank: factor})

    def _by_level(self, definition: Definition, node: Node) -> Node:
        """A value that is the same in all rows of a level, taken from the first row of each."""
        factor = self.factors[definition.groups]
        codes = factor.codes(self.table, definition.groups)
        algebra.common_rows([node, Node(rows=len(codes))])
        present, first = np.unique(codes, return_index=True)
        if len(present) < len(factor.levels):
            absent = listing(np.delete(factor.labels, present))
            raise GraphError(
                f"no row of '{factor.name}' holds {absent}, whose value is needed here."
            )
        for reading in fixed_inputs(node):
            self._require_constant(factor, reading, codes, first)
        return whole(node, self.table, first)

    def _require_constant(self, factor: Factor, reading: Node, codes: Array, first: Array) -> None:
        cells = from_data(reading, self.table).reshape(len(codes), -1)
        if (differs := (cells != cells[first][codes]).any(axis=1)).any():
            row = int(np.argmax(differs))
            pair = self.table.original(np.array([first[codes[row]], row]), len(codes))
            columns = [c for n in walk([reading]) if isinstance(n, Reading) for c in n.columns]
            subject = f"column '{columns[0]}'" if columns else "this value"
            raise GraphError(
                f"{subject} must be constant within each level of '{factor.name}', but differs "
                f"within '{factor.labels[codes[row]]}': see {name_rows(pair)}."
            )

    def _observation(self, definition: Definition, translator: Translator) -> Observation:
        name = definition.name
        call, options = _split(definition.statement.right, ("weights", "shape", "ordered"))
        if "ordered" in options:
            raise GraphError(f"'{name}' is in the data, so it cannot be ordered.")
        column = self.table[name]
        law = law_of(translator, call, {"steps": constant((column.rows or 1) - 1)})
        if not law.proper:
            raise GraphError(f"'{name}' is in the data, so it needs a proper distribution.")
        value, categories = self._response(name, law)
        rows = algebra.common_rows([value, *law.nodes])
        assert rows is not None
        if "shape" in options and _shape(translator, options["shape"]) != column.cells.shape:
            raise GraphError(f"shape= does not match column '{name}'; observed data need none.")
        batch = value.shape[: value.rank - len(law.event)]
        law = law.changed(
            lambda n, rank: algebra.by_row(n, rows) if n.rank > len(batch) + rank else n
        )
        if len(law.batch) > len(batch) or algebra.common_shape([law.batch, batch]) != batch:
            factor = next((f for n in law.nodes for f in n.factors.values()), None)
            hint = f"by a column: name[{factor.name}]" if factor else "by a number or a column"
            raise GraphError(
                f"'{name}' is {value.describe()}, but an argument has shape {list(law.batch)}. "
                f"Index that vector {hint}."
            )
        weights = translator.node(options["weights"]) if "weights" in options else None
        if weights and (weights.varies or weights.rank):
            raise GraphError("weights must be one number for each row, from the data alone.")
        scale = SCALES[definition.scale] if definition.scale else None
        observation = Observation(name, value, law, scale, weights, categories)
        checks.check_arguments(law, self.table)
        checks.check_observed(observation, self.table)
        observation.log_likelihood()  # Raises here, with the statement, if it cannot be formed.
        return observation

    def _response(self, name: str, law: Law) -> tuple[Node, Factor | None]:
        column = self.table[name]
        shape, event = column.cells.shape, law.event
        # A single value, or a column that is one multivariate value, is one row.
        rows, each = (shape[0], shape[1:]) if len(shape) > len(event) else (1, shape)
        if each[len(each) - len(event) :] != event:
            raise GraphError(
                f"{law.name} has values of shape {list(event)} here; '{name}' does not."
            )
        if law.name not in _OF_CATEGORIES or (
            column.numbers is not None and name not in self.levels
        ):
            self.table.numbers(name)
            return Numbers((name,), shape=each, rows=rows), None
        factor = factor_of(name, self.table, [(name,)], self.levels)
        upper = law.bounds()[1]
        assert upper is not None
        count = int(from_data(upper, self.table)[0]) + 1
        if len(factor.levels) != count:
            raise GraphError(
                f"{law.name} has {count} categories here, but '{name}' has {len(factor.levels)}: "
                f"{listing(factor.labels)}. 'levels' can list ones that no row holds."
            )
        return Codes((name,), factor, shape=each, rows=rows), factor


def _split(right: Expression, keys: Sequence[str]) -> tuple[Expression, dict[str, Expression]]:
    """A distribution, apart from those of its keywords that describe the variable."""
    if not isinstance(right, syntax.Call):
        return right, {}
    if right.function == "Mixture" and not right.arguments:
        keys = [key for key in keys if key != "weights"]
    rest = tuple(pair for pair in right.keywords if pair[0] not in keys)
    return replace(right, keywords=rest), {k: value for k, value in right.keywords if k in keys}


def _shape(translator: Translator, expression: Expression) -> Shape:
    items = expression.items if isinstance(expression, syntax.Vector) else [expression]
    shape = tuple(translator.integer(item) for item in items)
    if min(shape) < 1 or len(shape) > 4:
        raise translator.source.error("a shape is 1 to 4 positive whole numbers.", expression.start)
    return shape

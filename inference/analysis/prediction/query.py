"""The posterior of any expression, computed within each draw."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from inference.analysis.inquiry import Inquiry
from inference.analysis.outcomes import mean_outcome, new_outcome, own_numbers
from inference.analysis.prediction.binding import Population
from inference.analysis.prediction.inputs import model_for
from inference.analysis.prediction.rows import explain_undefined, new_rows, sweep_new
from inference.analysis.summary import estimates
from inference.arrays import Array
from inference.fit import Fit
from inference.language import syntax
from inference.language.parser import parse_expression
from inference.language.syntax import Expression, Source
from inference.methods.run import Monitor
from inference.model import algebra
from inference.model.budget import allowance
from inference.model.building.expressions import Translator
from inference.model.building.indexing import place_of
from inference.model.building.missing import require_complete
from inference.model.building.scope import Scope
from inference.model.evaluator import Program
from inference.model.graph import GraphError, Node, Parameter, Position, columns_of, walk
from inference.model.table import Table
from inference.posterior import Posterior, Quantity
from schemas.errors import InputError, listing
from schemas.prediction import QueryRequest, QueryResults
from schemas.results import Interval

MOST_VALUES = 20_000_000
_BLOCK_ENTRIES = 2**20
_SPARE_WORK = 100_000
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")


class _Names:
    """What the names of a query stand for, in the fitted rows."""

    def __init__(self, fit: Fit) -> None:
        self.model = fit.model
        self.values = dict(fit.posterior.values)
        variables = {name: variable.node for name, variable in self.model.variables.items()}
        self.scope = Scope(
            self.model.table, variables | {**self.model.derived}, {**self.model.frozen}
        )
        self._spent = 0
        self._draws = fit.posterior.draws

    def expected(self, response: str) -> Node:
        return mean_outcome(self.model.observations[response])

    def meet(self, name: syntax.Name) -> None:
        """Called before a name is looked up."""
        if self.scope.column_named(name):
            require_complete(self.scope.table, [name.name])

    def spend(self, entries: int) -> None:
        self._spent += entries * self._draws
        if self._spent > MOST_VALUES:
            raise InputError(
                f"This query is past the limit of {MOST_VALUES:,} values (entries x draws). "
                "Send fewer rows at a time, or use /predict, which can also aggregate.",
                ("expressions",),
            )


class _NamesInNewRows(_Names):
    """Each value by row is computed once, so that every use of a response sees the same draw."""

    def __init__(self, fit: Fit, table: Table, seed: int | None) -> None:
        super().__init__(fit)
        self.model = model = model_for(fit, table)
        self._population = Population(fit, model, seed)
        self._table = table
        self._computed: dict[str, Node] = {}
        singles = {n: c for n, c in fit.model.table.columns.items() if c.rows is None}
        stored = {
            name: Parameter(name, shape=node.shape, factors=node.factors) if node.varies else node
            for name, node in model.reported.items()
        }
        # A prior's mean(y) is that of the fitted rows, but here y is a new draw.
        frozen = {
            text: value
            for text, value in model.frozen.items()
            if not any(re.search(rf"(?<!\w){re.escape(n)}(?!\w)", text) for n in model.observations)
        }
        self.scope = Scope(replace(table, columns=singles | {**table.columns}), stored, frozen)

    def expected(self, response: str) -> Node:
        return self._compute(f"expected({response})", super().expected(response), response)

    def meet(self, name: syntax.Name) -> None:
        model, key = self.model, name.name
        if not name.in_data and key not in self.scope.values:
            if key in model.derived:
                self.scope.values[key] = self._compute(key, model.derived[key], "")
            elif key in model.observations:
                draw = new_outcome(model.observations[key])
                self.scope.values[key] = self._compute(key, draw, key)
        super().meet(name)

    def _compute(self, name: str, node: Node, response: str) -> Node:
        if name in self._computed:
            return self._computed[name]
        population = self._population
        rows = new_rows(population, self._table, columns_of(node))
        self.spend(rows.length * node.size)
        draws = np.empty((self._draws, rows.length, *node.shape))

        def keep(at: slice, block: Array) -> None:
            if response and np.isnan(block[:, 0]).any():
                own = rows.take(np.arange(at.start, at.stop))
                explain_undefined(own, self.model.observations[response])
            draws[:, at] = block.swapaxes(0, 1)

        list(sweep_new(rows, [node], keep, population.fit.rng(f"predict {name}", population.seed)))
        key = f"\0{name}"
        if any(column.rows for column in self._table.columns.values()):
            self.values[key] = draws
            source = Parameter(key, shape=draws.shape[1:], factors=node.factors)
            self._computed[name] = algebra.gather(source, Position((), rows=rows.length))
        else:
            self.values[key] = draws[:, 0]
            self._computed[name] = Parameter(key, shape=node.shape, factors=node.factors)
        return self._computed[name]


class _QueryTranslator(Translator):
    def __init__(self, names: _Names, source: Source) -> None:
        super().__init__(names.scope, source)
        self._names = names

    def node(self, expression: Expression) -> Node:
        if isinstance(expression, syntax.Chain):
            expression = self._with_labels_as_numbers(expression)
        if not (isinstance(expression, syntax.Call) and expression.function == "expected"):
            return super().node(expression)
        observed = self._names.model.observations
        with self.at(expression):
            match expression.children():
                case [syntax.Name(name=name)] if name in observed:
                    return self._names.expected(name)
            raise GraphError(
                f"expected takes the name of a response: {listing(observed) or 'none'}."
            )

    def _with_labels_as_numbers(self, test: syntax.Chain) -> syntax.Chain:
        """In `choice == "bus"`, a predictive draw is a number, so the label must be one too."""
        match test.operands:
            case (syntax.Name() as name, syntax.Text()) | (syntax.Text(), syntax.Name() as name):
                response = self._names.model.observations.get(name.name)
            case _:
                return test
        if not (response and response.categories) or self.scope.column_named(name):
            return test
        if name.in_data or test.operators[0] not in _COMPARISONS:
            return test
        labels, numbers = response.categories, own_numbers(response)

        def numbered(side: Expression) -> Expression:
            if not isinstance(side, syntax.Text):
                return side
            with self.at(side):
                place = place_of(labels, (side.value,))
            number = numbers[place] if numbers else float(place)
            return syntax.Number(start=side.start, end=side.end, value=number)

        return replace(test, operands=tuple(map(numbered, test.operands)))


def _mentions(expression: Expression) -> list[syntax.Name]:
    """The names that stand for their own values, which those in `expected(...)` do not."""
    parts = list(expression.walk())
    calls = (p for p in parts if isinstance(p, syntax.Call) and p.function == "expected")
    inside = {id(child) for call in calls for child in call.children()}
    return [part for part in parts if isinstance(part, syntax.Name) and id(part) not in inside]


def query(fit: Fit, request: QueryRequest, inquiry: Inquiry) -> QueryResults:
    table, limits = inquiry.table, inquiry.limits
    names = _Names(fit) if table is None else _NamesInNewRows(fit, table, request.seed)
    limits.enforce("max_statements", len(request.expressions), ("expressions",))
    limits.enforce(
        "max_model_length", sum(map(len, request.expressions.values())), ("expressions",)
    )
    nodes = {}
    for name, text in request.expressions.items():
        source = Source(text, ("expressions", name))
        expression = parse_expression(source, limits)
        for mention in _mentions(expression):
            names.meet(mention)
        with allowance(names.scope.table):
            node = _QueryTranslator(names, source).node(expression)
        names.spend(node.entries)
        nodes[name] = node
    _require_proportionate(nodes, max(fit.model.rows, inquiry.rows) + fit.model.size)
    posterior = _evaluate(fit, nodes, names, inquiry.monitor)
    return QueryResults(
        converged=fit.converged,
        interval=Interval(kind=request.interval, prob=request.prob),
        results=estimates(posterior, posterior.select([]), request),
    )


def _require_proportionate(nodes: Mapping[str, Node], size: int) -> None:
    """A short text can multiply large matrices, which would take hours over all the draws."""
    parts = [part for part in walk(nodes.values()) if part.varies]
    work, limit = sum(part.entries for part in parts), _SPARE_WORK + 10 * size * len(parts)
    if work > limit:
        raise InputError(
            f"This query computes {work:,} numbers in each draw, past the limit of {limit:,} for "
            "a fit of this size. Download the draws, and compute it from them.",
            ("expressions",),
        )


def _evaluate(fit: Fit, nodes: Mapping[str, Node], names: _Names, monitor: Monitor) -> Posterior:
    """A value by row is reported as a vector, with an entry for each row."""
    quantities, arrays, draws = [], {}, fit.posterior.draws
    for name, node in nodes.items():
        shape = (node.rows, *node.shape) if node.rows else node.shape
        quantities.append(Quantity.of(name, Node(shape=shape, factors=node.factors)))
        arrays[name] = np.empty((draws, *shape))
        program = Program([node], names.scope.table)
        # Even a single number, such as max(mu), may be made from one for each row.
        step = max(1, _BLOCK_ENTRIES // max(part.entries for part in walk([node])))
        for at in range(0, draws, step):
            monitor.report("evaluating", at / draws)
            [value] = program({key: own[at : at + step] for key, own in names.values.items()})
            arrays[name][at : at + step] = value.swapaxes(0, 1) if node.rows else value[0]
    return Posterior.from_arrays(quantities, arrays, fit.posterior.chains)

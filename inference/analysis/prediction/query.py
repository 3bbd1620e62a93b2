"""The posterior of any expression, computed within each draw."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from inference.analysis.inquiry import Inquiry
from inference.analysis.outcomes import own_numbers
from inference.analysis.prediction.names import Names, NamesInNewRows
from inference.analysis.summary import estimates
from inference.fit import Fit
from inference.language import syntax
from inference.language.parser import parse_expression
from inference.language.syntax import Expression, Source
from inference.methods.run import Monitor
from inference.model.budget import allowance
from inference.model.building.expressions import Translator
from inference.model.building.indexing import place_of
from inference.model.evaluator import Program
from inference.model.graph import GraphError, Node, walk
from inference.posterior import Posterior, Quantity
from schemas.errors import InputError, listing
from schemas.limits import Limits
from schemas.prediction import QueryRequest, QueryResults
from schemas.results import Interval

_BLOCK_ENTRIES = 2**20
_SPARE_WORK = 100_000
# Characters that are quick to translate twice, once for the cost and once for the answer.
_SHORT_TEXT = 2000
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")


class _QueryTranslator(Translator):
    def __init__(self, names: Names, source: Source) -> None:
        super().__init__(names.scope, source)
        self._names = names

    def node(self, expression: Expression) -> Node:
        if isinstance(expression, syntax.Chain):
            expression = self._with_labels_as_numbers(expression)
        if isinstance(expression, syntax.Call) and expression.function == "expected":
            return self._expected(expression)
        if isinstance(expression, syntax.Index) and (entries := self._at_new_levels(expression)):
            return entries
        return super().node(expression)

    def _at_new_levels(self, indexed: syntax.Index) -> Node | None:
        """`effect[group]`, where a new group has the draw that its predictions have."""
        if not (isinstance(self._names, NamesInNewRows) and isinstance(indexed.base, syntax.Name)):
            return None
        for width in range(1, len(indexed.items) + 1):
            level, rest = indexed.items[:width], indexed.items[width:]
            with self.at(indexed):
                entries = self._names.by_level(indexed.base, level)
            if entries and rest:
                return self.node(replace(indexed, base=replace(indexed, items=level), items=rest))
            if entries:
                return entries
        return None

    def _expected(self, expression: syntax.Call) -> Node:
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
    table = inquiry.table
    names = Names(fit) if table is None else NamesInNewRows(fit, table, request.seed)
    nodes = _translate(names, request, inquiry.limits)
    _require_proportionate(nodes, max(fit.model.rows, inquiry.rows) + fit.model.size)
    posterior = _evaluate(fit, nodes, names, inquiry.monitor)
    return QueryResults(
        converged=fit.converged,
        interval=Interval(kind=request.interval, prob=request.prob),
        results=estimates(posterior, posterior.select([]), request),
    )


def nanoseconds(fit: Fit, request: QueryRequest, inquiry: Inquiry) -> float:
    """Of a query without data. Only the model can tell a scalar's name from that of a column."""
    if request.has_data or sum(map(len, request.expressions.values())) > _SHORT_TEXT:
        return math.inf
    nodes = _translate(Names(fit), request, inquiry.limits).values()
    computed = sum(part.entries for part in walk(nodes))
    return fit.posterior.draws * (150 * sum(node.entries for node in nodes) + 10 * computed)


def _translate(names: Names, request: QueryRequest, limits: Limits) -> dict[str, Node]:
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
    return nodes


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


def _evaluate(fit: Fit, nodes: Mapping[str, Node], names: Names, monitor: Monitor) -> Posterior:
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

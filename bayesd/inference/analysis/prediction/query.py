"""The posterior of any expression, computed within each draw."""

import math
import re
from collections.abc import Mapping
from collections.abc import Set as AbstractSet
from dataclasses import replace
from itertools import compress

import numpy as np

from bayesd.inference import costs
from bayesd.inference.analysis.bands import no_mean
from bayesd.inference.analysis.blockwise import by_element
from bayesd.inference.analysis.context import QuestionContext
from bayesd.inference.analysis.estimates import estimates
from bayesd.inference.analysis.prediction.groups import Groups
from bayesd.inference.analysis.prediction.names import Names, NamesInNewRows
from bayesd.inference.analysis.prediction.orders import EXTREMES, Entrants
from bayesd.inference.analysis.prediction.time.places import uneven_ends
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.arrays import Array
from bayesd.inference.graph import algebra
from bayesd.inference.graph.budget import allowance
from bayesd.inference.graph.evaluator import Program
from bayesd.inference.graph.nodes import GraphError, Node, walk
from bayesd.inference.language import syntax
from bayesd.inference.language.parser import parse_expression
from bayesd.inference.language.syntax import Expression, Source
from bayesd.inference.model.building.expressions import Translator
from bayesd.inference.model.building.indexing import place_of
from bayesd.inference.model.building.missing import TRUE_VALUE_CALLS
from bayesd.inference.model.posterior import Posterior, Quantity
from bayesd.inference.run import Monitor
from bayesd.inference.statistics import psis
from bayesd.inference.statistics.circular import unwrapped
from bayesd.schemas.errors import InputError, listing
from bayesd.schemas.limits import Limits
from bayesd.schemas.prediction import QueryRequest, QueryResults
from bayesd.schemas.results import Caution, Estimate, Interval

_BLOCK_ENTRIES = 2**20
_OF_COLUMNS = ("expected", *TRUE_VALUE_CALLS)
_TOTALS = ("sum", "mean", "sd")
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")


class _QueryTranslator(Translator):
    """`of_model` marks one of the fit's own statements, in which a response is its column."""

    def __init__(self, names: Names, source: Source, *, of_model: bool = False) -> None:
        own = replace(names.scope, frozen=dict(names.frozen), bases={})
        super().__init__(own if of_model else names.scope, source)
        self._names, self._of_model = names, of_model

    def translate(self, expression: Expression) -> Node:
        """First gives each of its names a value."""
        names = self._names
        for mention in map(self._as_meant, _mentions(expression)):
            if definition := names.to_compute_again(mention):
                translator = _QueryTranslator(names, definition.statement.source, of_model=True)
                names.scope.values[mention.name] = translator.translate(definition.statement.right)
            names.meet(mention)
        with allowance(names.scope.table):
            if isinstance(expression, syntax.Call) and expression.function in EXTREMES:
                return self._entrants(expression).wins(expression.function)
            return self.node(expression)

    def _as_meant(self, name: syntax.Name) -> syntax.Name:
        view = self._names.model_view
        is_column = self._of_model and name.name in view.responses.keys() - view.model.order
        return replace(name, in_data=True) if is_column else name

    def node(self, expression: Expression) -> Node:
        if isinstance(expression, syntax.Name):
            expression = self._as_meant(expression)
        if order := self._order(expression):
            return order
        if isinstance(expression, syntax.Chain) and not self._of_model:
            expression = self._with_labels_as_numbers(expression)
        if isinstance(expression, syntax.Call) and expression.function == "expected":
            return self._expected(expression)
        if isinstance(expression, syntax.Call) and expression.function in TRUE_VALUE_CALLS:
            match expression.arguments:
                case (syntax.Name(name), *_) if name in self._names.model_view.model.imputations:
                    return self._names.true_value(name)
        if isinstance(expression, syntax.Index) and (entries := self._at_new_levels(expression)):
            return entries
        return super().node(expression)

    def _order(self, expression: Expression) -> Node | None:
        """`rank(v)`, `argmax(v)`, and `argmax(v) == "A"` written either way round."""
        match expression:
            case syntax.Call("rank"):
                return self._entrants(expression).ranks()
            case syntax.Call(function) if function in EXTREMES:
                return self._entrants(expression).winner(function)
            case syntax.Chain(
                ("==" | "!=" as operator,),
                (syntax.Call() as call, syntax.Text() as label)
                | (syntax.Text() as label, syntax.Call() as call),
            ) if call.function in EXTREMES:
                with self.at(label):
                    wins = self._entrants(call).win_of(call.function, label.value)
                return wins if operator == "==" else algebra.apply("-", 1, wins)
        return None

    def _entrants(self, call: syntax.Call) -> Entrants:
        with self.at(call):
            if len(call.arguments) != 1 or call.keywords:
                raise GraphError(f"{call.function} takes one vector, or one number in each row.")
            return Entrants.of(self.whole(self.node(call.arguments[0])))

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
        observed = self._names.model_view.responses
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
                response = self._names.model_view.responses.get(name.name)
            case _:
                return test
        if not (response and response.categories) or self.scope.column_named(name):
            return test
        if name.in_data or test.operators[0] not in _COMPARISONS:
            return test
        labels, numbers = response.categories, response.category_numbers

        def numbered(side: Expression) -> Expression:
            if not isinstance(side, syntax.Text):
                return side
            with self.at(side):
                place = place_of(labels, (side.value,))
            number = numbers[place] if numbers else float(place)
            return syntax.Number(start=side.start, end=side.end, value=number)

        return replace(test, operands=tuple(map(numbered, test.operands)))


def _mentions(expression: Expression) -> list[syntax.Name]:
    """The names that stand for their own values, which those in `expected` and `mi` do not."""
    parts = list(expression.walk())
    calls = (p for p in parts if isinstance(p, syntax.Call) and p.function in _OF_COLUMNS)
    inside = {id(child) for call in calls for child in call.children()}
    return [part for part in parts if isinstance(part, syntax.Name) and id(part) not in inside]


def query(view: FitView, request: QueryRequest, context: QuestionContext) -> QueryResults:
    """Returns the posterior of each expression, in the request's rows or else the fitted ones.

    Raises `InputError` for an expression that is invalid or too large.
    """
    table = context.table or view.model.table
    groups = Groups.chosen(view, table, request.groups)
    as_fitted = context.table is None and groups.are_fitted
    names = Names(view) if as_fitted else NamesInNewRows(view, table, request.seed, groups)
    nodes = _translate(names, request, context.limits)
    _require_proportionate(nodes, max(view.model.rows, context.rows) + view.model.size)
    angles = {name for name, text in request.expressions.items() if _is_angle(names, text)}
    posterior = _evaluate(view, nodes, angles, names, context.monitor)
    results = estimates(posterior, range(len(posterior.names)), request)
    if meanless := _without_heavy_means(posterior, results):
        names.warnings.append(no_mean(f"{listing(meanless)} has no mean"))
    if request.horizon and context.table:
        names.warnings.extend(uneven_ends(view.model, context.table))
    return QueryResults(
        **view.verdict_with([*names.warnings, *groups.cautions()]),
        **groups.told(),
        interval=Interval(kind=request.interval, prob=request.prob),
        results=results,
    )


def _is_angle(names: Names, text: str) -> bool:
    """Whether an expression is just a circular response, or its mean direction."""
    response = names.model_view.responses.get(
        re.sub(r"^expected\((.*)\)$", r"\1", text.strip()).strip(" `")
    )
    return bool(response and response.is_circular)


def _without_heavy_means(posterior: Posterior, results: Mapping[str, Estimate]) -> list[str]:
    """Takes the mean and sd from the results whose tails are too heavy, and names them."""

    def lacks_mean(draws: Array) -> Array:
        draws.sort(axis=1)
        # Probabilities have a mean, however far apart their digits are.
        open_ended = (draws[:, 0] < -1) | (draws[:, -1] > 1)
        return np.asarray(open_ended & psis.lacks_mean(draws, draws.std(axis=1)))

    with np.errstate(all="ignore"):
        heavy = by_element(posterior, range(len(results)), lacks_mean)
    names = list(compress(results, heavy))
    for name in names:
        results[name].mean = results[name].sd = results[name].mcse_mean = None
    return names


def _ignores_weights(names: Names, expression: Expression) -> bool:
    """Whether it adds up weighted rows of the fit, and never mentions their weights."""
    columns = {name for each in names.model_view.responses.values() for name in each.weight_columns}
    if not columns or not columns.isdisjoint(name.name for name in expression.names):
        return False
    calls = (p for p in expression.walk() if isinstance(p, syntax.Call) and p.function in _TOTALS)
    scope, inside = names.scope, (name for call in calls for name in call.names)
    return any(
        scope.table[name.name].rows if scope.column_named(name) else scope.lookup(name).rows
        for name in inside
    )


def _unweighted(name: str) -> Caution:
    return Caution(
        code="unweighted",
        message=f"'{name}' adds up the fitted rows as it is written, each once, although the fit "
        "weights them.",
        remedy="Write the weights in, as in sum(w * mu) / sum(w), or use /effects.",
    )


def nanoseconds(view: FitView, request: QueryRequest, context: QuestionContext) -> float:
    """Returns a query's rough cost from its graph; infinite if it has data or a long text.

    Only the model can tell a scalar's name from that of a column.
    """
    length = sum(map(len, request.expressions.values()))
    if request.has_data or request.groups or length > costs.SHORT_QUERY:
        return math.inf
    nodes = _translate(Names(view), request, context.limits).values()
    computed = sum(part.entries for part in walk(nodes))
    summarised = costs.QUERY_VALUE * sum(node.entries for node in nodes)
    return view.posterior.draws * (summarised + costs.QUERY_ENTRY * computed)


def _translate(names: Names, request: QueryRequest, limits: Limits) -> dict[str, Node]:
    limits.enforce("max_statements", len(request.expressions), ("expressions",))
    limits.enforce(
        "max_model_length", sum(map(len, request.expressions.values())), ("expressions",)
    )
    nodes = {}
    for name, text in request.expressions.items():
        source = Source(text, ("expressions", name))
        expression = parse_expression(source, limits)
        node = _QueryTranslator(names, source).translate(expression)
        if not request.has_data and _ignores_weights(names, expression):
            names.warnings.append(_unweighted(name))
        names.spend(node.entries)
        nodes[name] = node
    return nodes


def _require_proportionate(nodes: Mapping[str, Node], size: int) -> None:
    """A short text can multiply large matrices, which would take hours over all the draws."""
    parts = [part for part in walk(nodes.values()) if part.varies]
    work = sum(part.entries for part in parts)
    limit = costs.QUERY_SPARE_ENTRIES + costs.QUERY_ENTRIES_BY_SIZE * size * len(parts)
    if work > limit:
        raise InputError(
            f"This query computes {work:,} numbers in each draw, past the limit of {limit:,} for "
            "a fit of this size. Download the draws, and compute it from them.",
            ("expressions",),
        )


def _evaluate(
    view: FitView,
    nodes: Mapping[str, Node],
    angles: AbstractSet[str],
    names: Names,
    monitor: Monitor,
) -> Posterior:
    """A value by row is reported as a vector. Angles are kept together about their mean."""
    quantities, arrays, draws = [], {}, view.posterior.draws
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
        if name in angles:
            arrays[name] = unwrapped(arrays[name], 0)
    return Posterior.from_arrays(quantities, arrays, view.posterior.chains)

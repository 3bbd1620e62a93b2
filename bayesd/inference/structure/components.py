"""The addends of a response's linear predictor, sorted by what they do in time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import Apply, Node, columns_of, parameters_of, walk_rows
from bayesd.inference.model.building.calls.times import LocalTimes, Times
from bayesd.inference.model.time.errors import ErrorPart, SerialErrors
from bayesd.inference.model.time.history import Historic, Trend, meanings
from bayesd.inference.model.time.lags import Lag, lags_under
from bayesd.inference.model.time.latent import Path

_SIGNS = {"+": (1, 1), "-": (1, -1), "negative": (-1,)}
_TREND, _WALK, _ERRORS = "trend", "walk", "errors"
_OTHERS, _BASE = "other predictors", "intercept"


@dataclass(frozen=True)
class Component:
    """Some addends of a predictor. Only a binding can evaluate them, as a walk takes a smoother."""

    name: str
    value: Node
    season: LocalTimes | None = None
    """The times in which it repeats, if it reads nothing else."""


def components_of(argument: Node, series: str | None) -> list[Component]:
    """Returns those of an argument of a law, with any levels first and any errors last.

    They add up to its linear predictor. With serial errors, they add up to the response itself.
    """
    stocks = {lag.source for lag in lags_under([argument])}
    sums: dict[str, list[Node]] = defaultdict(list)
    levels, errors = [_TREND], []
    for addend in _addends(_predictor(argument, stocks), stocks):
        if isinstance(addend, Historic) and isinstance(addend.meaning, ErrorPart):
            errors = _of_errors(addend.meaning.errors)
        else:
            sums[name := _name(addend, series)].append(addend)
            levels += [name for own in meanings([addend], Path) if own.prior.process.start]
    for own in errors:
        sums[own.name].append(own.value)
    # The data tell only the sum of an intercept and a level, so apart both would look unsure.
    home = next((name for name in (*levels, _WALK, _OTHERS) if name in sums), _BASE)
    if home != _BASE and _BASE in sums:
        sums[f"{home}, with the intercept"] = [*sums.pop(_BASE), *sums.pop(home)]
    ranked = sorted(sums, key=lambda name: _rank(name, [*levels, _WALK]))
    return [Component(name, algebra.add(sums[name]), _season(sums[name])) for name in ranked]


def _rank(name: str, levels: Sequence[str]) -> int:
    kinds = [(*levels, _BASE), ("season",), (), (_OTHERS,), (_ERRORS,)]
    return next((k for k, own in enumerate(kinds) if name.startswith(own)), kinds.index(()))


def is_timed(node: Node) -> bool:
    """Whether a value has a trend, a season, a lag or a process in it."""
    return any(isinstance(each, Historic | Times) for each in walk_rows([node]))


def _is_open(node: Node, stocks: set[Node]) -> bool:
    """A value that a lag reads is a term of its own, though it may be a sum, as a stock is."""
    return bool(node.rows) and not isinstance(node, Historic) and node not in stocks


def _is_sum(node: Node) -> bool:
    return isinstance(node, Apply) and node.operation in _SIGNS


def _predictor(argument: Node, stocks: set[Node]) -> Node:
    """The sum under a link. If there is none, the argument is its own one addend."""
    node = argument
    while _is_open(node, stocks):
        inner = {each for each in node.operands if is_timed(each)}
        if _is_sum(node) and node.operands[1:]:
            return node
        if len(inner) != 1:
            break
        [node] = inner
    return argument


def _addends(total: Node, stocks: set[Node]) -> Iterator[Node]:
    pending, opened = [(1, total)], set()
    while pending:
        sign, node = pending.pop()
        # A sum that is met again stays whole, or `b = a + a`, `c = b + b`, ... would never end.
        if _is_sum(node) and _is_open(node, stocks) and node not in opened:
            assert isinstance(node, Apply)
            opened.add(node)
            signs = (sign * own for own in _SIGNS[node.operation])
            pending += reversed([*zip(signs, node.operands, strict=True)])
        else:
            yield node if sign > 0 else apply("negative", node)


def _of_errors(errors: SerialErrors) -> list[Component]:
    if not errors.has_walk:
        return [Component(_ERRORS, errors.residuals)]
    level = errors.parts["level"]
    return [Component(_WALK, level), Component(_ERRORS, apply("-", errors.residuals, level))]


def _name(addend: Node, series: str | None) -> str:
    """A formula names a term's coefficient after the term, as in `adstock(x)`."""
    own = next(iter(parameters_of(addend)), "")
    if paths := meanings([addend], Path):
        return paths[0].name
    if meanings([addend], Trend):
        return _TREND
    if meanings([addend], Lag):
        return own if "(" in own else "carried over from earlier steps"
    if any(isinstance(node, LocalTimes) for node in walk_rows([addend])):
        return own if own.startswith("season") else f"season ({own})"
    return _BASE if {*columns_of(addend)} <= {series} and not is_timed(addend) else _OTHERS


def _season(addends: Sequence[Node]) -> LocalTimes | None:
    inputs = [node for node in walk_rows(addends) if node.rows and not node.operands]
    return inputs[0] if len(inputs) == 1 and isinstance(inputs[0], LocalTimes) else None

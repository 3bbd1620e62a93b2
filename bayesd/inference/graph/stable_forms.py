"""Recognises formulas that overflow as people write them, and gives forms that do not.

Each form has the same value wherever the formula as written is defined.
"""

from collections.abc import Callable, Sequence

import numpy as np

from bayesd.inference.graph.nodes import Apply, Constant, Node, are_alike, walk

type Build = Callable[..., Node]
"""Makes the node of an elementwise operation from its name and operands."""


def stable_form(build: Build, operation: str, operands: Sequence[Node]) -> Node | None:
    """Returns a stable form of an elementwise operation, or None if it is not known to need one.

    The form may lack leading axes of length 1.
    """
    match operation:
        case "log":
            return _log(build, operands[0])
        case "log1p" if _operands(operands[0], "exp") or _minus_invlogit(operands[0]):
            return _log(build, build("+", 1, operands[0]))
        case "logit" if log_odds := _complement(operands[0]):
            return build("negative", log_odds[0])
        case "/":
            return _share(build, *operands)
    return None


def _bare(node: Node) -> Node:
    """The node without the leading axes that broadcasting has given it."""
    while isinstance(node, Apply) and node.operation == "expand":
        inner = node.operands[0]
        if node.shape != (1,) * (node.rank - inner.rank) + inner.shape:
            break
        node = inner
    return node


def _operands(node: Node, *operations: str) -> Sequence[Node]:
    """Those of a node that is one of these operations, and otherwise none."""
    node = _bare(node)
    return node.operands if isinstance(node, Apply) and node.operation in operations else ()


def _is_one(node: Node) -> bool:
    return isinstance(node, Constant) and node.size == 1 and bool(node.value == 1)


def _minus_invlogit(node: Node) -> Sequence[Node]:
    """The x of -invlogit(x)."""
    return [x for p in _operands(node, "negative") for x in _operands(p, "invlogit")]


def _complement(node: Node) -> Sequence[Node]:
    """The x of 1 - invlogit(x)."""
    if (terms := _operands(node, "-")) and _is_one(terms[0]):
        return _operands(terms[1], "invlogit")
    if (terms := _operands(node, "+")) and _is_one(terms[0]):
        return _minus_invlogit(terms[1])
    return ()


def _log(build: Build, value: Node) -> Node | None:
    """The log of sums, products and ratios of exponentials, probabilities and positive numbers."""

    def parts(node: Node) -> Sequence[Node]:
        return () if _complement(node) else _operands(node, "+", "*", "/")

    def is_positive(node: Node) -> bool:
        if isinstance(node, Constant):
            return bool(((node.value > 0) & (node.value < np.inf)).all())
        return bool(parts(node) or _operands(node, "exp", "invlogit") or _complement(node))

    order = walk([value], parts)
    if isinstance(value, Constant) or not all(map(is_positive, order)):
        return None
    logs: dict[Node, Node] = {}
    for node in order:
        own = [logs[part] for part in parts(node)]
        if _operands(node, "+") and own:
            others = [logs[part] for part in parts(node) if not _is_one(part)]
            log = build("softplus", *others) if len(others) == 1 else build("logaddexp", *own)
        elif own:
            log = build("+" if _operands(node, "*") else "-", *own)
        elif x := _operands(node, "exp"):
            log = x[0]
        elif x := _operands(node, "invlogit"):
            log = build("negative", build("softplus", build("negative", *x)))
        elif x := _complement(node):
            log = build("negative", build("softplus", *x))
        else:
            log = build("log", node)
        logs[node] = log
    return logs[value]


def _share(build: Build, top: Node, bottom: Node) -> Node | None:
    """A factor times a / (a + b), for two exponentials or like powers, of which one may be 1."""
    terms, factors = _operands(bottom, "+"), _operands(top, "*")
    if not any(_operands(term, "exp", "^") for term in terms):
        return None
    readings: list[tuple[Node | float, Node]] = [
        (1, top),
        *zip(factors, factors[::-1], strict=True),
    ]
    for own, other in (terms, terms[::-1]):
        for factor, rest in readings:
            if are_alike(_bare(rest), _bare(own)) and (share := _share_of(build, own, other)):
                return build("*", factor, share)
    for own, other in (terms, terms[::-1]):
        if _is_one(own) and (share := _share_of(build, own, other)):
            return build("*", top, share)
    return None


def _share_of(build: Build, own: Node, other: Node) -> Node | None:
    """own / (own + other)."""
    logs = [[0] if _is_one(term) else _operands(term, "exp") for term in (own, other)]
    if all(logs):
        [a], [b] = logs
        return build("invlogit", build("negative", b) if _is_one(own) else build("-", a, b))
    powers = [_operands(term, "^") for term in (own, other) if not _is_one(term)]
    if not all(powers) or not are_alike(_bare(powers[0][1]), _bare(powers[-1][1])):
        return None
    if not powers[0][1].varies:  # A fixed power is modest, and is quicker as it stands.
        return None
    x, c = (1 if _is_one(term) else _operands(term, "^")[0] for term in (own, other))
    return _hill(build, x, c, powers[0][1])


def _hill(build: Build, x: Node | float, c: Node | float, h: Node) -> Node:
    """x^h / (c^h + x^h), by the ratio of the smaller power to the larger.

    Logs would not do for a negative x with a whole h, nor for 0^0.
    """
    is_low = build("==", build("<", build("abs", x), build("abs", c)), build(">=", h, 0))
    ratio = build("^", build("/", build("where", is_low, x, c), build("where", is_low, c, x)), h)
    own, other = build("where", is_low, ratio, 1), build("where", is_low, 1, ratio)
    return build("/", own, build("+", own, other))

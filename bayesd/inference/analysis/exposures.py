"""Where a response's columns meet its parameters, and which columns meet none."""

from collections import Counter
from collections.abc import Iterator

from bayesd.inference.analysis.row_inputs import row_inputs
from bayesd.inference.analysis.view.model import ModelView
from bayesd.inference.analysis.view.response import ResponseView
from bayesd.inference.graph.nodes import Apply, Codes, Node, columns_of, parameters_of
from bayesd.inference.model.laws import innermost


def exposures(view: ModelView) -> set[str]:
    """Returns the columns that only counts read, and with no coefficient, as an offset's."""
    read, others = set[str](), set[str]()
    for response in view.responses.values():
        nodes = [own.node for own in innermost(response.law).inputs()]
        read |= {*columns_of(*nodes)}
        if is_count(response):
            nodes = [part for node in nodes for part in estimated_parts(node, of_count=True)]
        others |= {*columns_of(*nodes)}
    return read - others


def is_count(response: ResponseView) -> bool:
    """Whether it counts events, with no number of trials to bound them."""
    law = innermost(response.law)
    return law.support.discrete and not (law.traits.categories or response.trials)


def estimated_parts(argument: Node, of_count: bool) -> Iterator[Node]:
    """Yields the parts of an argument in which columns meet parameters.

    That leaves out a known argument, what is added with no coefficient, a count's exposure, and
    the weights of memberships.
    """
    pending, seen, shared = [(argument, of_count)], set(), _of_several_columns(argument)
    while pending:
        node, is_rate = pending.pop()
        if not (node.rows and node.varies) or node in seen:
            continue
        seen.add(node)
        if isinstance(node, Apply) and _is_transparent(node, is_rate, shared):
            pending += [(each, False) for each in node.operands]
        else:
            yield node


def _is_transparent(node: Apply, is_rate: bool, shared: set[int]) -> bool:
    """Whether it is a sum or a link, or only scales or weights, so that it is no column's term."""
    if node.operation in ("+", "-"):
        return True
    varying = [each for each in node.operands if each.varies]
    if any(each.rows and not each.varies for each in node.operands):
        reads = [*row_inputs(*varying)]
        is_membership = reads and all(
            isinstance(r, Codes) and id(r.factor) in shared for r in reads
        )
        return node.operation == "*" and (is_rate or bool(is_membership))
    means = (each for each in varying if isinstance(each, Apply) and each.rows)
    if node.operation in ("*", "/") and any(each.operation == "exp" for each in means):
        return True
    return len(varying) == 1 or len({frozenset(parameters_of(each)) for each in varying}) == 1


def _of_several_columns(argument: Node) -> set[int]:
    """The ids of the factors in which a row has several memberships."""
    uses = {(id(r.factor), r.columns) for r in row_inputs(argument) if isinstance(r, Codes)}
    return {factor for factor, count in Counter(factor for factor, _ in uses).items() if count > 1}

"""Rewrites that make a graph quicker to evaluate. All but `thinned` leave its value as it is."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.evaluator import from_data
from bayesd.inference.graph.nodes import (
    Across,
    Apply,
    Codes,
    Node,
    constant,
    fixed_inputs,
    rewrite,
    walk,
)
from bayesd.inference.tables.table import Table

# Merging costs a sort, and is dropped unless it saves this share of the rows.
_WORTHWHILE = 0.1
# Up to this many levels, a product with their indicators is quicker than looking each row's up.
_MOST_LEVELS, _MOST_CELLS = 16, 5_000_000


def fused(outputs: Sequence[Node], most_levels: int = 0) -> list[Node]:
    """Returns the outputs with each sum of columns times coefficients as one matrix product.

    In the fitted rows, an effect with up to `most_levels` can join it, as a column for each level.
    """
    order = walk(outputs)
    uses = Counter(operand for node in order for operand in node.operands)
    uses.update(outputs)
    inner = {o for node in order if _is_sum(node) for o in node.operands if uses[o] == 1}
    new: dict[Node, Node] = {}
    for node in order:
        operands = tuple(new[operand] for operand in node.operands)
        new[node] = node if operands == node.operands else replace(node, operands=operands)
        if _is_sum(node) and node not in inner:
            terms = [(sign, new[term]) for sign, term in _terms(node, inner)]
            new[node] = _as_product(terms, most_levels) or new[node]
    return [new[node] for node in outputs]


def _is_sum(node: Node) -> bool:
    is_row_number = bool(node.rows) and node.varies and not node.rank
    return is_row_number and isinstance(node, Apply) and node.operation in ("+", "-")


def _terms(total: Node, inner: set[Node]) -> list[tuple[int, Node]]:
    terms, pending = [], [(1, total)]
    while pending:
        sign, node = pending.pop()
        if isinstance(node, Apply) and _is_sum(node) and (node is total or node in inner):
            left, right = node.operands
            pending += [(sign if node.operation == "+" else -sign, right), (sign, left)]
        else:
            terms.append((sign, node))
    return terms


def separate(term: Node) -> tuple[Node, Node | None]:
    """Splits a term into a factor from the data and one that varies by draw, None if none does."""
    if not term.varies:
        return term, None
    fixed: Node = constant(1)
    while term.rows and isinstance(term, Apply) and term.operation in ("*", "/"):
        left, right = term.operands
        if right.varies and (left.varies or term.operation == "/"):
            break
        fixed = apply(term.operation, fixed, right if left.varies else left)
        term = left if left.varies else right
    return fixed, term


def _as_product(terms: Sequence[tuple[int, Node]], most_levels: int) -> Node | None:
    columns, coefficients, indicators, effects, rest = [], [], [], [], []
    for sign, term in terms:
        column, coefficient = separate(term)
        if coefficient and not coefficient.rows:
            columns.append(apply("*", sign, column))
            coefficients.append(coefficient)
        elif coefficient and _is_effect(coefficient, most_levels):
            effect, codes = coefficient.operands
            own = apply("==", algebra.append_axis(codes), constant(np.arange(effect.size)))
            indicators.append(apply("*", own, algebra.append_axis(apply("*", sign, column))))
            effects.append(effect)
        else:
            rest.append(term if sign > 0 else apply("negative", term))
    if not columns or (not effects and (len(columns) < 2 or not any(c.rows for c in columns))):
        return None
    design = algebra.join([algebra.stack(columns), *indicators])
    product = algebra.dot(design, algebra.join([algebra.stack(coefficients), *effects]))
    return algebra.add([product, *rest])


def _is_effect(node: Node, most_levels: int) -> bool:
    if not isinstance(node, Apply) or node.operation != "gather" or node.rank:
        return False
    effect, codes = node.operands
    return isinstance(codes, Codes) and not effect.rows and effect.size <= most_levels


@dataclass(frozen=True)
class Merged:
    """The kinds of rows, where those of one kind give a node the same value in every draw."""

    at: Array
    """The first row of each kind."""
    kinds: Array
    """For each row, its kind's place in `at`."""

    @property
    def counts(self) -> Array:
        """The number of rows of each kind, as floats."""
        return np.bincount(self.kinds).astype(float)


def merge_rows(nodes: Sequence[Node], table: Table) -> Merged | None:
    """Groups the rows in which these nodes read the same data. Returns None if too few repeat."""
    inputs = fixed_inputs(*nodes)
    if not inputs or (rows := inputs[0].rows or 1) < 2:
        return None
    cells = [np.asarray(from_data(node, table), dtype=float).reshape(rows, -1) for node in inputs]
    # Rows are sorted by a hash of their bits, which is many times quicker than by their columns.
    rng = np.random.default_rng(0)
    keys = np.zeros(rows, dtype=np.uint64)
    for block in cells:
        bits = np.ascontiguousarray(block).view(np.uint64)
        keys += (bits ^ (bits >> 31)) @ (
            rng.integers(2**64, size=bits.shape[1], dtype=np.uint64) | 1
        )
    ordered = np.sort(keys)
    if np.count_nonzero(ordered[1:] == ordered[:-1]) < _WORTHWHILE * rows:
        return None
    _, at, kinds = np.unique(keys, return_index=True, return_inverse=True)
    alike = all(np.array_equal(block, block[at][kinds], equal_nan=True) for block in cells)
    return Merged(at, kinds) if alike else None


def compact_total(term: Node, table: Table) -> Node:
    """Returns the sum of a term over all rows, with rows that are alike evaluated once."""
    merged = merge_rows([term], table) if term.rows else None
    [term] = fused([term], min(_MOST_LEVELS, _MOST_CELLS // (term.rows or 1)))
    at, counts = (merged.at, merged.counts) if merged else (None, None)
    return _total_by_case(term, table, at, counts)


def _total_by_case(term: Node, table: Table, at: Array | None, counts: Array | None) -> Node:
    """Where the data choose between two terms, as in censoring, each row computes only its own."""
    chooses = isinstance(term, Apply) and term.operation == "where" and not term.rank
    if not chooses or term.operands[0].varies or not all(o.rows for o in term.operands):
        return algebra.total(term, at, counts)
    chosen = from_data(term.operands[0], table, at) != 0
    rows = np.arange(len(chosen)) if at is None else at
    cases = [
        _total_by_case(case, table, rows[own], None if counts is None else counts[own])
        for case, own in zip(term.operands[1:], (chosen, ~chosen), strict=True)
        if own.any()
    ]
    return algebra.add(cases)


def thinned(total: Node, rows: int) -> Node:
    """Returns the graph with each longer sum over rows estimated from a fixed sample of `rows`."""

    def thin(node: Node) -> Node:
        if not isinstance(node, Across) or not node.summed:
            return node
        at = np.arange(node.operands[0].rows or 1) if node.at is None else node.at
        if len(at) <= rows:
            return node
        counts = np.ones(len(at)) if node.counts is None else node.counts
        chosen = np.random.default_rng(0).choice(at, rows, p=counts / counts.sum())
        return replace(node, at=chosen, counts=np.full(rows, counts.sum() / rows))

    return rewrite([total], thin)[0]

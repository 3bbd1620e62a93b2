"""Passes over rows or parameters: in blocks that fit the cache, and on several cores."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np

from bayesd.inference import costs
from bayesd.inference.analysis.row_inputs import MatchedRows
from bayesd.inference.arrays import Array, Shape, Values
from bayesd.inference.graph.compaction import fused
from bayesd.inference.graph.evaluator import BLOCK_ENTRIES, Program, Rows
from bayesd.inference.graph.nodes import Node
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.parallel import SHARES, array_work, in_threads
from bayesd.inference.tables.table import Table

LONG_BLOCK_ENTRIES = 2**17
"""For work with many small steps of its own on each block, during which the other threads wait."""


def map_fitted_rows[R](
    nodes: Sequence[Node],
    table: Table,
    values: Values,
    work: Callable[..., R],
    *,
    at: Array | None = None,
    rng: np.random.Generator | None = None,
) -> list[R]:
    """Returns `work(rows, *blocks)` for each run of the fitted rows, or of those at `at`, in order.

    `rows` is a slice of those rows, and each node's block has the axes (rows, draws, *shape). Runs
    may be worked on in several threads at once.
    """
    return map_rows(fused(nodes), table, MatchedRows(table, at), values, work, rng)


def map_rows[R](
    nodes: Sequence[Node],
    fitted: Table,
    rows: Rows,
    values: Values,
    work: Callable[..., R],
    rng: np.random.Generator | None = None,
    entries: int = BLOCK_ENTRIES,
) -> list[R]:
    """Returns `work(rows, *blocks)` for each run of any table's rows, as `map_fitted_rows` does."""
    length, draws = rows.length(nodes[0]), max(map(len, values.values()))

    def run(share: tuple[int, Rows, np.random.Generator | None]) -> list[R]:
        start, own, generator = share
        found = []
        with array_work():
            for at, blocks in Program(nodes, fitted, own).blocks(values, generator, entries):
                shapes = ((at.stop - at.start, draws, *node.shape) for node in nodes)
                place = slice(start + at.start, start + at.stop)
                found.append(work(place, *map(filled, blocks, shapes)))
        return found

    if length < SHARES or length * draws * nodes[0].size <= costs.ENTRIES_WORTH_THREADS:
        return run((0, rows, rng))
    places = np.arange(length) if rows.at is None else rows.at
    ends = pairwise(length * k // SHARES for k in range(SHARES + 1))
    shares = [(a, replace(rows, at=places[a:b]), rng and rng.spawn(1)[0]) for a, b in ends]
    return list(chain.from_iterable(in_threads(run, shares)))


def in_runs[R](work: Callable[[slice], R], length: int, draws: int) -> list[R]:
    """Returns `work(run)` for slices of `length` rows of draws, each of which fits the cache."""
    step = max(1, BLOCK_ENTRIES // draws)
    return in_threads(work, [slice(at, at + step) for at in range(0, max(length, 1), step)])


def by_element(
    posterior: Posterior, chosen: Sequence[int], reduce: Callable[[Array], Array]
) -> Array:
    """Returns statistics of each chosen element of a posterior: (elements, statistics).

    `reduce` is given a copy of a few at a time, with the axes (elements, draws).
    """
    pooled, places = posterior.pooled, np.array(chosen, dtype=int)
    found = in_runs(lambda run: reduce(pooled[places[run]]), len(places), posterior.draws)
    return np.concatenate(found)


def filled(block: Array, shape: Shape) -> Array:
    """Returns the block broadcast to that shape, without a copy."""
    return block if block.shape == shape else np.broadcast_to(block, shape)

"""The likelihood of autoregressive errors around a linear mean, by sufficient statistics.

Where the p steps before a row were all observed, its innovation is linear in the products of the
mean's coefficients and the autoregression's. So a QR decomposition reduces all those rows to a
small triangle, and only the rows after a series' start or a gap go through the filter.
"""

import math

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.linear_form import linear_form
from bayesd.inference.graph.nodes import Node, constant
from bayesd.inference.model.time.processes import ONE, Process
from bayesd.inference.model.time.state_space import StateSpace
from bayesd.inference.tables.timeline import Grid, Timeline

_MOST_COLUMNS, _BLOCK_ROWS = 400, 8192
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


def reduced_log_likelihood(
    system: StateSpace, residuals: Node, observed: Array, timeline: Timeline
) -> Node | None:
    """Returns the log density of the `observed` cells' residuals; None if this gains nothing."""
    process, *others = system.processes
    if others or process.start or process.ma or any(node.rows for node in process.nodes):
        return None
    order, grid, rows = len(process.ar), timeline.grid, timeline.rows[:-1]
    is_easy = observed & (grid.ages >= order)
    for back in range(1, order + 1):
        is_easy[back:] &= observed[:-back]
    most = min(_MOST_COLUMNS, int(is_easy.sum()) // (2 * order + 2)) // (order + 1)
    if not (form := linear_form(residuals, timeline.table, most)):
        return None
    easy = np.flatnonzero(is_easy)
    triangle = np.empty((0, (order + 1) * form.coefficients.size))
    for cells in np.split(easy, range(_BLOCK_ROWS, len(easy), _BLOCK_ROWS)):
        block = np.hstack([form.design[rows[cells - back]] for back in range(order + 1)])
        triangle = np.linalg.qr(np.vstack([triangle, block]), "r")
    weights = [ONE, *(apply("negative", each) for each in process.ar)]
    products = algebra.join([apply("*", weight, form.coefficients) for weight in weights])
    squares = algebra.total(apply("square", algebra.dot(constant(triangle), products)))
    total = _normal(squares, apply("square", process.scale), len(easy))
    kept = _near(~is_easy, grid, order)
    values = algebra.dot(constant(form.design[rows[kept]]), form.coefficients)
    return apply("+", total, _filtered(process, grid, kept, values, observed, ~is_easy))


def _normal(squares: Node, variance: Node, count: int) -> Node:
    logs = apply("*", count, apply("+", apply("/", apply("log", variance), 2), _LOG_ROOT_TWO_PI))
    return apply("-", apply("/", squares, apply("*", -2, variance)), logs)


def _near(is_hard: Array, grid: Grid, order: int) -> Array:
    """The hard cells, and enough before each to settle the state whatever came earlier."""
    is_kept = is_hard.copy()
    for back in range(1, order + 1):
        is_kept[:-back] |= (is_hard & (grid.ages >= back))[back:]
    return np.flatnonzero(is_kept)


def _filtered(
    process: Process, grid: Grid, kept: Array, values: Node, observed: Array, is_hard: Array
) -> Node:
    counts, system = np.bincount(grid.runs[kept]), StateSpace((process,))
    if not len(at := np.flatnonzero((observed & is_hard)[kept])):
        return constant(0)
    spliced, first = Grid(0 * counts, counts - 1), system.first_moments()
    mean, variance, _ = system.filtered(spliced, values, observed[kept], first, at=at)
    errors = apply("-", algebra.select(values, at), mean)
    return algebra.total(_normal(apply("square", errors), variance, 1))

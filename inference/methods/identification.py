"""Finds parameters that the data cannot tell apart. This informs; it does not fail a fit."""

import numpy as np

from inference.arrays import Array
from inference.methods.convergence import MOST_NAMED
from inference.model.compaction import fused
from inference.model.evaluator import Program, Rows
from inference.model.graph import Apply, Node, parameters_of, walk
from inference.model.model import Model, Variable
from inference.model.space import Space
from inference.posterior import Posterior, element_names
from inference.statistics.correlation import strongest_pairs
from schemas.errors import listing
from schemas.results import Caution

HIGH_CORRELATION = 0.95
_MOST_ENTRIES = 1000
_FIRST_ROWS = 256
_STEP = 1e-3
"""In posterior standard deviations."""
_FLAT = 1e-9


def check(model: Model, posterior: Posterior) -> list[Caution]:
    variables = _with_fixed_priors(model)
    size = sum(variable.node.size for variable in variables)
    if not 0 < size <= _MOST_ENTRIES or not model.observations or posterior.draws < 100:
        return []
    with np.errstate(all="ignore"):
        space = Space(variables, model.table)
        flat = [] if model.potentials else _flat_along(model, space, posterior.spread(1000 + size))
    return [not_identified(flat)] * bool(flat) + _high_correlations(variables, posterior)


def _high_correlations(variables: list[Variable], posterior: Posterior) -> list[Caution]:
    # The entries of a simplex or of a correlation matrix are correlated by construction.
    places = posterior.select([v.name for v in variables if not v.prior.event])
    if all(variable.prior.event for variable in variables):
        return []
    pairs = strongest_pairs(posterior.pooled[places, :4000], MOST_NAMED)
    high = [place for i, j, r in pairs if abs(r) > HIGH_CORRELATION for place in (i, j)]
    names = list(dict.fromkeys(posterior.names[places[place]] for place in high))
    if not names:
        return []
    return [
        Caution(
            code="high_correlation",
            message=f"{names[0]} and {names[1]} have a posterior correlation of "
            f"{pairs[0][2]:.3f}, so neither can be read without the other.",
            parameters=names[:MOST_NAMED],
            remedy="Centre the predictors, as in center(x), or drop one of two that are alike.",
        )
    ]


def not_identified(names: list[str]) -> Caution:
    return Caution(
        code="not_identified",
        message=f"The likelihood is flat along a combination of {listing(names)}: the data say "
        "nothing about it, and it is as wide as its prior.",
        parameters=names[:MOST_NAMED],
        remedy="Remove one of these parameters or fix its value, or report only a combination "
        "that the data do inform, such as their sum.",
    )


def _with_fixed_priors(model: Model) -> list[Variable]:
    """Not group effects, and so not `z` in their other spelling, `tau * z[group]`."""
    scaled: set[str] = set()
    for node in walk(_features(model)):
        if (
            isinstance(node, Apply)
            and node.operation in ("*", "dot")
            and all(o.varies for o in node.operands)
        ):
            scaled.update(
                name for name in parameters_of(node) if model.variables[name].node.size > 1
            )
    return [
        variable
        for name, variable in model.variables.items()
        if not variable.parents
        and not variable.discrete
        and not (name in scaled and variable.prior.name in ("Normal", "StudentT"))
    ]


def _features(model: Model) -> list[Node]:
    """All that the parameters with fixed priors act through."""
    laws = [o.law for o in model.observations.values()] + [
        v.prior for v in model.variables.values()
    ]
    return [node for law in laws for node in law.nodes if node.varies]


def _flat_along(model: Model, space: Space, draws: dict[str, Array]) -> list[str]:
    """Moves each way in which the posterior varies, and sees whether any argument of any law moves.

    Steps are measured by the posterior's own spread, so the units of the data do not matter.
    """
    points = space.unconstrain(draws)
    spread = points.std(axis=0)
    if not (np.isfinite(spread) & (spread > 0)).all() or len(points) <= space.dimension:
        return []
    middle = int(np.argmin(np.square((points - points.mean(axis=0)) / spread).sum(axis=1)))
    steps = _STEP * np.linalg.qr(points - points.mean(axis=0), mode="r") / np.sqrt(len(points))
    values = _moved(space, draws, middle, points[middle] + np.concatenate([steps, -steps]))
    features = fused(_features(model))
    # A few rows mostly show that nothing is flat; only all of them can show that something is.
    for most_rows in (_FIRST_ROWS + 2 * space.dimension, None):
        information = np.zeros((space.dimension, space.dimension))
        for node in features:
            information += _information(model, node, values, most_rows)
        if not np.isfinite(information).all():
            return []
        strengths, directions = np.linalg.eigh(information)
        if strengths[0] > _FLAT:
            return []
    share = np.linalg.norm(directions[:, strengths <= _FLAT].T @ steps, axis=0) / (_STEP * spread)
    if len(suspects := np.flatnonzero(share > 0.05)):
        share[suspects[_on_stairs(model, space, draws, middle, suspects)]] = 0
    names: list[str] = []
    for name, variable in space.variables.items():
        involved = share[space.slices[name]] > 0.05
        elements = element_names(name, variable.node)
        names += (
            np.array(elements)[involved].tolist()
            if len(elements) == len(involved)
            else [name] * bool(involved.any())
        )
    return names


def _moved(space: Space, draws: dict[str, Array], middle: int, points: Array) -> dict[str, Array]:
    """The middle draw, with the space's variables at each of the points."""
    held = {name: value[[middle] * len(points)] for name, value in draws.items()}
    return held | space.constrain(points)


def _on_stairs(
    model: Model, space: Space, draws: dict[str, Array], middle: int, places: Array
) -> Array:
    """Which coordinates move nothing by a small step, yet something across their posterior.

    A change point is one: the likelihood is flat between two rows, but the data do inform it.
    """
    points, features = space.unconstrain(draws), fused(_features(model))
    own = np.eye(space.dimension, dtype=bool)[np.tile(places, 2)]

    def matters(low: Array, high: Array) -> Array:
        ends = np.where(own, np.repeat([high, low], len(places), axis=0), points[middle])
        values = _moved(space, draws, middle, ends)
        changes = [_information(model, node, values, None).diagonal() > 0 for node in features]
        return np.asarray(np.any([np.zeros(len(places), bool), *changes], axis=0))

    step = _STEP * points.std(axis=0)
    inert = ~matters(points[middle] - step, points[middle] + step)
    return inert & matters(points.min(axis=0), points.max(axis=0)) if inert.any() else inert


def _information(
    model: Model, node: Node, values: dict[str, Array], most_rows: int | None
) -> Array:
    """The sums of products of a node's changes under each step, free of its units."""
    at = None
    if node.rows and most_rows and node.rows > most_rows:
        at = np.random.default_rng(0).choice(node.rows, most_rows, replace=False)
    products = 0.0
    program = Program([node], model.table, Rows(model.table, at))
    for _, [block] in program.blocks(values, entries=2**18):
        forward, backward = np.split(np.moveaxis(block, 1, 0).reshape(block.shape[1], -1), 2)
        changes = forward - backward
        if not node.rows:  # Its entries, such as the scales of a covariance, may differ in units.
            changes /= np.linalg.norm(changes, axis=0) + 1e-9 * np.abs(forward[0]) + 1e-300
        products += changes @ changes.T
    total = np.trace(products)
    return np.asarray(products / total if total and node.rows else products)

"""Finds parameters that the data cannot tell apart. This informs; it does not fail a fit."""

from collections import Counter

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.checks import collinearity
from bayesd.inference.checks.convergence import MOST_NAMED
from bayesd.inference.graph.compaction import fused
from bayesd.inference.graph.evaluator import Program, Rows, from_data
from bayesd.inference.graph.nodes import Apply, Constant, Node, Parameter, parameters_of, walk
from bayesd.inference.model.coordinates import Space, location_and_scale
from bayesd.inference.model.distributions.domains import SIMPLEX
from bayesd.inference.model.distributions.traits import NORMAL_KERNEL
from bayesd.inference.model.fields import Field
from bayesd.inference.model.laws import Censored
from bayesd.inference.model.model import Model, Observation, Variable
from bayesd.inference.model.posterior import Posterior, element_names
from bayesd.inference.structure.summands import laws_of, summands
from bayesd.schemas.errors import listing
from bayesd.schemas.results import Caution

_MOST_ENTRIES = 1000
_FIRST_ROWS = 256
_STEP = 1e-3
"""In posterior standard deviations."""
_FLAT = 1e-9
# Along a flat direction the draws follow the prior, whose log then has an sd of 0.7 or so.
_LEVEL_PRIOR = 0.3


def check(
    model: Model, posterior: Posterior, *, from_formula: bool, prior_pull: float = np.inf
) -> list[Caution]:
    """Returns warnings of parameters that the data leave free, or nearly, in some combination.

    `prior_pull` is as a trace's.
    """
    if not model.observations or posterior.draws < 100:
        return []
    variables, flat = with_fixed_priors(model), []
    size = sum(variable.node.size for variable in variables)
    if 0 < size <= _MOST_ENTRIES and not model.potentials and prior_pull > _LEVEL_PRIOR:
        with np.errstate(all="ignore"):
            flat = _flat_along(model, Space(variables, model.table), posterior.spread(1000 + size))
    found = [not_identified(flat)] * bool(flat)
    for observation in model.observations.values():
        found += _effect_like_noise(model, observation)
    return found + collinearity.check(model, posterior, flat, from_formula=from_formula)


def not_identified(names: list[str]) -> Caution:
    """Returns the warning that the likelihood is flat along a combination of these parameters."""
    return Caution(
        code="not_identified",
        message=f"The likelihood is flat along a combination of {listing(names)}: the data say "
        "nothing about it, and it is as wide as its prior.",
        parameters=names[:MOST_NAMED],
        remedy="Remove one of these parameters or fix its value, or report only a combination "
        "that the data do inform, such as their sum.",
    )


def _effect_like_noise(model: Model, observation: Observation) -> list[Caution]:
    """Warns of a normal effect with one row a group, which adds to the response as noise does."""
    law = observation.law.base if isinstance(observation.law, Censored) else observation.law
    if not law.traits.gaussian or law.event or law.nodes[1].entries > 1:
        return []
    mean, noise = law.nodes
    for term in summands(mean) if noise.varies else ():
        if not (effect := _effect_of_each_row(model, term)):
            continue
        scales = [
            name for name in parameters_of(term, effect.prior.nodes[1]) if name != effect.name
        ]
        names = [*scales, *parameters_of(noise)]
        # A scale that serves elsewhere too is known from there.
        uses = Counter(name for each, _ in laws_of(model) for name in parameters_of(*each.nodes))
        uses.update(parameters_of(*model.potentials, *(t for t in summands(mean) if t is not term)))
        alone = len(set(names)) == len(names) and all(uses[n] == 1 for n in (*names, effect.name))
        if scales and alone and not (observation.weights_in(model.table) > 1).any():
            return [
                Caution(
                    code="not_identified",
                    message=f"Each entry of {effect.name} has one row, so the data cannot tell it "
                    f"from the noise. They inform only the sum of the squares of {listing(names)}, "
                    "and the priors decide how that is shared.",
                    parameters=names[:MOST_NAMED],
                    remedy=f"Remove {effect.name}. If each row's standard error is known, as in a "
                    "meta-analysis, give that as the noise scale instead.",
                )
            ]
    return []


def _effect_of_each_row(model: Model, term: Node) -> Variable | None:
    """The normal effects of `u[group]`, or of `tau * z[group]`, if no two rows share one."""
    reached = walk([term], lambda n: n.operands if _scales_or_picks(n) and n.entries > 1 else ())
    many = [node for node in reached if node.entries > 1 and not _scales_or_picks(node)]
    effects, places = [n for n in many if n.varies], [n for n in many if not n.varies]
    picked = [n.operands[1] for n in reached if isinstance(n, Apply) and n.operation == "gather"]
    if (
        len(effects) != 1
        or not isinstance(effects[0], Parameter)
        or len(places) != 1
        or places != picked
    ):
        return None
    effect = model.variables[effects[0].name]
    if effect.prior.traits.kernel != NORMAL_KERNEL or effect.prior.nodes[1].size > 1:
        return None
    if effect.node.size < (term.rows or 1):
        return None
    codes = from_data(places[0], model.table)
    return effect if len(np.unique(codes)) == codes.size else None


def _scales_or_picks(node: Node) -> bool:
    return node.varies and isinstance(node, Apply) and node.operation in ("*", "gather", "reshape")


def _may_be_effect(variable: Variable) -> bool:
    """Whether its prior is one that standardised effects are given: a normal or a Student-t."""
    traits = variable.prior.traits
    return traits.scale_mixture and (traits.gaussian or traits.heavy_tailed) and not traits.meanless


def with_fixed_priors(model: Model) -> list[Variable]:
    """Returns the continuous variables whose priors depend on no parameter.

    Left out are standardised effects, as in `tau * z[group]` or on a map, and the scales of a
    shrinkage prior. A horseshoe multiplies a global scale by local ones, and only their product
    matters, by design.
    """
    variables = model.variables
    found = (location_and_scale(variable) for variable in variables.values())
    scales = [parameters_of(scale) for _, scale in filter(None, found)]
    skipped = {name for name, v in variables.items() if v.pooled or isinstance(v.prior, Field)}
    for node in walk(_features(model)):
        is_product = isinstance(node, Apply) and node.operation in ("*", "dot")
        if is_product and all(operand.varies for operand in node.operands):
            factors = [variables[name] for name in parameters_of(node)]
            signed = [v for v in factors if _may_be_effect(v)]
            skipped.update(v.name for v in signed if v.node.size > 1)
            others = [v for v in factors if not _may_be_effect(v)]
            if (
                len(signed) == 1
                and _is_standard(signed[0])
                and others
                and all(map(_is_scale, others))
            ):
                skipped.add(signed[0].name)
                scales.append([v.name for v in others])
    skipped.update(name for names in scales if len(names) > 1 for name in names)
    return [v for name, v in variables.items() if not (v.parents or v.discrete or name in skipped)]


def _is_standard(variable: Variable) -> bool:
    *_, location, scale = variable.prior.nodes
    return all(
        isinstance(n, Constant) and (n.value == k).all() for k, n in enumerate((location, scale))
    )


def _is_scale(variable: Variable) -> bool:
    return variable.prior.bounds()[0] is not None or variable.prior.support is SIMPLEX


def _features(model: Model) -> list[Node]:
    """All that the parameters with fixed priors act through."""
    laws = [o.law for o in model.observations.values()] + [
        v.prior for v in model.variables.values()
    ]
    return [node for law in laws for node in law.nodes if node.varies]


def _flat_along(model: Model, space: Space, draws: dict[str, Array]) -> list[str]:
    """The names of the entries along some combination of which no argument of any law moves.

    It steps each way in which the posterior varies. Steps are measured by the posterior's own
    spread, so the units of the data do not matter.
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
        eigenvalues, directions = np.linalg.eigh(information)
        if eigenvalues[0] > _FLAT:
            return []
    share = np.linalg.norm(directions[:, eigenvalues <= _FLAT].T @ steps, axis=0) / (_STEP * spread)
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
        # Entries may differ in units, as a covariance's scales do, and rows in their noise.
        changes /= np.linalg.norm(changes, axis=0) + 1e-9 * np.abs(forward[0]) + 1e-300
        products += changes @ changes.T
    total = np.trace(products)
    return np.asarray(products / total if total and node.rows else products)

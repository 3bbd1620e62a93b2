"""A mixed model's intraclass correlations: each grouping's share of the unexplained variance.

Variances are those of the linear predictor, as in Nakagawa, Johnson and Schielzeth (2017). Where
one differs from row to row, as under varying slopes, it is averaged over the rows.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from bayesd.inference import costs
from bayesd.inference.analysis.bands import FIGURES, describe
from bayesd.inference.analysis.prediction.averages import terms_of
from bayesd.inference.analysis.prediction.binding import Population
from bayesd.inference.analysis.prediction.groups import Groups
from bayesd.inference.analysis.prediction.variation import Quantile, Regrouping, Variation, rebuilt
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.analysis.view.response import ResponseView
from bayesd.inference.arrays import Array
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.compaction import merge_rows
from bayesd.inference.graph.evaluator import Program, Rows, from_data
from bayesd.inference.graph.nodes import Apply, Node, Parameter, constant, parameters_of, walk
from bayesd.inference.model.distributions.discrete import NEGATIVE_BINOMIAL, POISSON
from bayesd.inference.model.laws import Distribution
from bayesd.inference.model.posterior import spread_places
from bayesd.inference.model.time.errors import ErrorPart
from bayesd.inference.model.time.history import meanings
from bayesd.inference.model.time.latent import Path
from bayesd.schemas.errors import InputError
from bayesd.schemas.results import IntervalQuery, VarianceShare

_FEWEST_DRAWS = 400
# Where an inverse link is read as a CDF, and at how many draws.
_LATENT, _LATENT_DRAWS = np.linspace(-40, 40, 801), 2


def variance_shares(view: FitView, asked: IntervalQuery) -> list[VarianceShare]:
    """Returns each grouping's share, and that of all together, for each response that has them.

    That takes normal group effects in one linear predictor, and a residual variance beside it.
    """
    groups = Groups.chosen(view, view.model.table, "new")
    regrouping, found = Regrouping(Population(view, view, groups=groups)), []
    for response in view.responses.values() if not groups.are_fitted else ():
        if response.name in view.unpredictable or response.value.rank:
            continue
        try:
            found += _shares(view, response, regrouping, asked)
        except InputError:  # Some of its groups have no population.
            continue
    return found


def _shares(
    view: FitView, response: ResponseView, regrouping: Regrouping, asked: IntervalQuery
) -> list[VarianceShare]:
    if not (parts := _predictor_and_residual(view, response, regrouping)):
        return []
    processes = [own.prior.process for own in meanings(response.law.nodes, Path)]
    if any(process.start for process in processes):  # A walk has no fixed variance.
        return []
    predictor, residual = parts[0], algebra.add([parts[1], *(own.variance for own in processes)])
    variation = Variation(parts)
    if not variation.is_normal(predictor) or variation.scores(residual):
        return []
    weights = response.averaging_weights()
    weights = weights / weights.sum()
    squares = defaultdict(list)
    for score, loading in variation.loadings(predictor).items():
        squares[score.grouping].append(_square(loading, weights, view))
    variances = _row_means([*map(algebra.add, squares.values()), residual], weights, view)
    between, names = variances[:-1], [[name] for name in squares]
    if len(names) > 1:
        between, names = np.r_[between, between.sum(axis=0, keepdims=True)], [*names, [*squares]]
    with np.errstate(all="ignore"):
        # A Student t's variance is NaN where it is infinite.
        shares = between / np.nan_to_num(variances, nan=np.inf).sum(axis=0)
    law = response.uncensored_law
    is_latent = law.support.discrete or law.traits.of_log or response.scale
    return [
        VarianceShare(
            response=response.name,
            groupings=own,
            scale="link" if is_latent else "response",
            **dict(zip(FIGURES, figures, strict=True)),
        )
        for own, figures in zip(names, describe(shares, asked).tolist(), strict=True)
    ]


def _predictor_and_residual(
    view: FitView, response: ResponseView, regrouping: Regrouping
) -> tuple[Node, Node] | None:
    """The linear predictor over new groups, and the variance of what it leaves in each row."""
    if not isinstance(law := response.uncensored_law, Distribution):
        return None
    for errors, _ in meanings(law.nodes, ErrorPart):
        # Their law is given the earlier rows, which leaves only a part of their variance.
        variance = errors.system.processes[-1].variance
        return None if errors.has_walk else (regrouping(errors.centre), regrouping(variance))
    if law.traits.gaussian or law.traits.variance:
        *shapes, centre, spread = map(regrouping, law.nodes)
        unit = law.traits.variance(*shapes) if law.traits.variance else 1
        return centre, apply("*", apply("square", spread), unit)
    if law.family is POISSON or law.family is NEGATIVE_BINOMIAL:
        mean, *shapes = map(regrouping, law.nodes)
        if not (isinstance(mean, Apply) and mean.operation == "exp"):
            return None
        counted = (weights := response.cases.weights) > 0
        count = np.average(response.observed()[counted], weights=weights[counted])
        excess = algebra.add([apply("/", 1, each) for each in (constant(count), *shapes)])
        return mean.operands[0], apply("log1p", excess)
    if law.traits.categories in ("binary", "ordinal") or response.trials:
        lowest = response.per_trial().uncensored_law.log_density(constant(0))
        return _as_threshold(view, regrouping(apply("exp", lowest)))
    return None


def _as_threshold(view: FitView, chance: Node) -> tuple[Node, Node] | None:
    """The predictor, and the variance of the latent error whose tail is that chance.

    That is π²/3 under the logit, and 1 under the probit. None if it is no one proper distribution.
    """
    variation = Variation([chance])

    def is_predictor(node: Node) -> bool:
        return variation.is_normal(node) and not node.rank

    order = walk([chance], lambda n: () if is_predictor(n) else variation.varying(n))
    predictors = list(filter(is_predictor, order))
    if len(predictors) != 1 or any(isinstance(node, Quantile) for node in order):
        return None
    new: dict[Node, Node] = {predictors[0]: Parameter("\0latent")}
    for node in order:
        new.setdefault(node, rebuilt(node, [new.get(each, each) for each in node.operands]))
    draws = spread_places(view.posterior.draws, _LATENT_DRAWS).repeat(len(_LATENT))
    values = _draws_of([new[chance]], view, draws) | {"\0latent": np.resize(_LATENT, len(draws))}
    table = view.model.table
    rows = Rows(table, spread_places(chance.rows or 1, _LATENT_DRAWS))
    tails = Program([new[chance]], table, rows)(values)[0].reshape(-1, len(_LATENT))
    masses, step = -np.diff(np.nan_to_num(tails)), _LATENT[1] - _LATENT[0]
    middles = _LATENT[1:] - step / 2
    variances = masses @ middles**2 - (masses @ middles) ** 2 - step**2 / 12
    if not (np.allclose(masses.sum(axis=1), 1) and np.allclose(variances, variances[0], 1e-4)):
        return None
    return predictors[0], constant(variances[0])


def _square(loading: Node, weights: Array, view: FitView) -> Node:
    """A node with the same weighted mean over the rows as its square, and if possible no rows."""
    terms = terms_of(loading)
    if not loading.rows or any(rest.rows or rest.rank for _, rest in terms):
        return apply("square", loading)
    cells = [from_data(factor, view.model.table) * np.sqrt(weights) for factor, _ in terms]
    root = constant(np.linalg.qr(np.column_stack(cells), mode="r"))
    turned = algebra.dot(root, algebra.stack([rest for _, rest in terms]))
    return algebra.reduce("sum", apply("square", turned))


def _row_means(nodes: Sequence[Node], weights: Array, view: FitView) -> Array:
    """The weighted mean of each node over the rows: (nodes, draws). Many rows get fewer draws."""
    table, at = view.model.table, np.arange(len(weights))
    if not any(node.rows for node in nodes):
        at, weights = at[:1], np.ones(1)
    elif merged := merge_rows(nodes, table):
        at, weights = merged.at, np.bincount(merged.kinds, weights)
    count = max(costs.VARIANCE_SHARE_ENTRIES // len(at), _FEWEST_DRAWS)
    draws = spread_places(view.posterior.draws, count)
    means = np.zeros((len(nodes), len(draws)))
    for rows, blocks in Program(nodes, table, Rows(table, at)).blocks(
        _draws_of(nodes, view, draws)
    ):
        for mean, block in zip(means, blocks, strict=True):
            mean += weights[rows] @ np.broadcast_to(block, (len(weights[rows]), len(draws)))
    return means


def _draws_of(nodes: Sequence[Node], view: FitView, draws: Array) -> dict[str, Array]:
    values = view.posterior.values
    return {name: values[name][draws] for name in parameters_of(*nodes) if name in values}

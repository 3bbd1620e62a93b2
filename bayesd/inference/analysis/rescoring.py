"""Leave-one-out scores for the rows that importance sampling from the posterior cannot reach."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import special

from bayesd.inference import engine
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.analysis.view.likelihood import Likelihood, keeping
from bayesd.inference.arrays import Array, Values
from bayesd.inference.graph.evaluator import Program, Rows
from bayesd.inference.graph.nodes import parameters_of
from bayesd.inference.graph.separation import owners_of
from bayesd.inference.model.distributions.domains import FRACTION
from bayesd.inference.model.laws import Distribution
from bayesd.inference.model.model import Variable
from bayesd.inference.model.posterior import spread_places
from bayesd.inference.run import Monitor
from bayesd.inference.samplers.bridge import log_ratio
from bayesd.schemas.errors import FitError

INTEGRATED_DRAWS = 2000
_BLOCK_ENTRIES = 2**18
_MOST_INTEGRATED = 2**25
# The trapezoid rule in t, at 2 sinh(t) conditional sds from the draw's own effect.
_STEP = 0.25
_NODES = np.arange(-14, 15) * _STEP
# How far half of the nodes may miss the integral, in 99% of the draws.
_HALF_GRID_ERROR = 0.2
# The Monte Carlo error of one row's score, past which a refit has not settled it.
_GREATEST_ERROR = 0.5


def integrated(view: FitView, part: Likelihood) -> Iterator[tuple[Array, Array]]:
    """Yields rows that have an effect of their own, and their log likelihood without it.

    The effect is integrated over its population in each draw, which leaves a likelihood that the
    row sways far less (Vehtari and others 2016). The axes are (rows, draws).
    """
    model, rows = view.model, np.flatnonzero(part.counts)
    for variable in filter(lambda v: _is_integrable(view, part, v), model.variables.values()):
        if (owners := owners_of(part.term, variable.node, model.table)) is None:
            continue
        owners = owners[:, 0]
        own = rows[np.bincount(owners, part.counts)[owners[rows]] == 1]
        if len(own) and variable.node.size * INTEGRATED_DRAWS <= _MOST_INTEGRATED:
            scores, is_exact = _integrals(view, part, variable, own, owners[own])
            yield own[is_exact], scores[is_exact]
            rows = np.setdiff1d(rows, own[is_exact])


def _is_integrable(view: FitView, part: Likelihood, variable: Variable) -> bool:
    """Whether it is a vector of independent, continuous effects that only this part uses."""
    model, law = view.model, variable.prior
    if variable.node.rank != 1 or variable.discrete or variable.ordered or law.event:
        return False
    if not isinstance(law, Distribution) or law.family.bounds or not law.proper:
        return False
    others = [o.law for name, o in view.responses.items() if name not in part.responses]
    others += [other.prior for other in model.variables.values()]
    nodes = [node for other in others for node in other.nodes]
    nodes += [term for term in model.potentials if term not in part.potentials]
    return variable.name not in parameters_of(*nodes)


def _integrals(
    view: FitView, part: Likelihood, variable: Variable, rows: Array, entries: Array
) -> tuple[Array, Array]:
    """The log of each row's integral in each draw; and for each row, whether they are exact."""
    table, name, support = view.model.table, variable.name, variable.prior.support
    program = Program([part.term, variable.log_densities], table, Rows(table, rows))

    def free(effects: Array) -> Array:
        if support.lower is None:
            return effects
        return np.asarray(special.logit(effects) if support is FRACTION else np.log(effects))

    def height(values: Values, points: Array) -> Array:
        """Of likelihood times prior at points on the whole line, with the axes (draws, rows)."""
        own, log_slope = points, np.zeros(1)
        if support is FRACTION:
            own, log_slope = special.expit(points), points - 2 * np.logaddexp(0, points)
        elif support.lower is not None:
            own, log_slope = np.exp(points), points
        effects = values[name].copy()
        effects[:, entries] = own
        term, [prior] = program({**values, name: effects})
        return np.asarray(np.nan_to_num(term.T + prior[:, entries] + log_slope, nan=-np.inf))

    chosen = spread_places(view.posterior.draws, INTEGRATED_DRAWS)
    sds = free(view.posterior.values[name][:, entries]).std(axis=0)
    log_weights = np.log(2 * _STEP * np.cosh(_NODES))[:, None, None]
    found, errors = [], []
    for run in np.array_split(chosen, -(-len(chosen) * variable.node.size // _BLOCK_ENTRIES)):
        values = {key: view.posterior.values[key][run] for key in view.model.variables}
        centres, step = free(values[name][:, entries]), sds / 100
        before, here, after = (height(values, centres + k * step) for k in (-1, 0, 1))
        bends = 2 * here - before - after
        scales = np.fmin(step / np.sqrt(bends), sds)
        terms = log_weights + [height(values, centres + 2 * scales * np.sinh(t)) for t in _NODES]
        whole = special.logsumexp(terms, axis=0)
        found.append(whole + np.log(scales))
        errors.append(np.abs(special.logsumexp(terms[::2], axis=0) + np.log(2) - whole))
    error = np.quantile(np.concatenate(errors), 0.99, axis=0)
    return np.concatenate(found).T, error < _HALF_GRID_ERROR


def refitted(view: FitView, part: Likelihood, row: int, monitor: Monitor) -> float:
    """Returns a row's score from a fit without one of its cases; NaN if that does not settle it.

    The score is the ratio of the two fits' normalising constants. A bridge between their draws
    finds it even for an outlier, of whose neighbourhood the refit alone has hardly a draw.
    """
    shares = np.ones(part.rows)
    shares[row] -= 1 / part.counts[row]
    seed = {"seed": int(view.rng(f"without {row}").integers(2**31))}
    recipe = view.task.recipe.model_copy(
        update={"sampling": view.task.recipe.sampling.model_copy(update=seed)}
    )
    try:
        model = keeping(view.model, part, shares)
        refit = engine.refit(replace(view.task, recipe=recipe), model, monitor)
    except FitError:
        return np.nan
    program = Program([part.term], view.model.table, Rows(view.model.table, np.array([row])))
    with_row, without = (
        np.broadcast_to(program(each.values)[0][0], each.draws).reshape(each.chains, -1)
        for each in (view.posterior, refit.posterior)
    )
    if not refit.converged or not np.isfinite(with_row).all() or not np.isfinite(without).any():
        return np.nan
    score, error = log_ratio(with_row, np.nan_to_num(without.ravel(), nan=-np.inf))
    return score if error < _GREATEST_ERROR else np.nan

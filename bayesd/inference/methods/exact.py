"""The method `exact`: its draws, and the formulas that they come from."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.attempt import Attempt
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.compaction import fused
from bayesd.inference.graph.evaluator import Program, from_data
from bayesd.inference.graph.nodes import Node, constant, parameters_of
from bayesd.inference.methods import auto, marginal
from bayesd.inference.model.distributions.location_scale import NORMAL
from bayesd.inference.model.distributions.traits import NORMAL_KERNEL
from bayesd.inference.model.model import Variable
from bayesd.inference.model.posterior import Quantity, element_names
from bayesd.inference.model.target import Declined
from bayesd.inference.optimise.mode_search import ModeSearch
from bayesd.inference.plan import Plan
from bayesd.inference.routes.formulations import LatentPart
from bayesd.inference.routes.planner import proposal_routes
from bayesd.inference.run import Run, Trace
from bayesd.inference.structure.conjugacy import find_conjugacy
from bayesd.inference.structure.latent_gaussian import is_gaussian
from bayesd.inference.tables.table import Table
from bayesd.schemas.methods import ClosedForm, Details, Regression

if TYPE_CHECKING:
    from bayesd.inference.latent.collapsed import Collapsed

# A covariance matrix is stored as text, and sent with every summary.
MOST_COEFFICIENTS = 100


def sample(run: Run) -> Trace:
    """Draws by the exact routes, with the formulas of the posterior where there are any."""
    trace = auto.EXACT.sample(run)
    trace.details = None if trace.faults else _details(replace(run, plan=Plan()))
    return trace


def _details(run: Run) -> Details | None:
    conjugacy = find_conjugacy(run.model)
    rest, regression = conjugacy.rest, None
    forms: dict[str, ClosedForm] = {}
    for variable in conjugacy.conjugate:
        forms |= {} if variable.parents else _family(variable, rest.table)
    candidates = [
        route
        for route in proposal_routes(rest)
        if route.exact
        and isinstance(part := route.formulation, LatentPart)
        and not part.reweighted
        and sum(v.node.size for v in part.structure.latent) <= MOST_COEFFICIENTS
        and part.dimension <= 1
    ]
    try:
        attempt = Attempt.by_name(run, conjugacy)
        regression, linear = marginal.first_to_serve(attempt, candidates, _regression)
        forms |= linear
    except Declined:
        pass
    return (
        Details(closed_form=forms or None, regression=regression) if forms or regression else None
    )


def _family(variable: Variable, table: Table) -> dict[str, ClosedForm]:
    """A conjugate variable's posterior in closed form, by entry or for a Dirichlet by row."""
    law, whole = variable.prior, Quantity.of(variable.name, variable.node)
    batch = len(whole.shape) - len(law.event)
    names = Quantity(name=whole.name, shape=whole.shape[:batch], axes=whole.axes[:batch]).elements()
    arguments = {
        each.name: np.broadcast_to(from_data(each.node, table)[0], whole.shape)
        .reshape(len(names), *law.event)
        .tolist()
        for each in law.inputs()
    }
    return {
        name: ClosedForm(family=law.name, parameters={k: v[place] for k, v in arguments.items()})
        for place, name in enumerate(names)
    }


class _Average:
    """Posterior means by quadrature, over the one hyperparameter if there is one."""

    def __init__(self, found: ModeSearch) -> None:
        if not (grid := marginal.quadrature(found)):
            raise Declined("the scale's posterior is not smooth")
        self.points, log_weights = grid
        weights = np.exp(log_weights - log_weights.max())
        self.weights = weights / weights.sum()
        self.target = found.target

    def __call__(self, values: Array) -> Array:
        """Averages along the first axis; NaN where the tails are too heavy to have a mean."""
        terms = (values.T * self.weights).T
        ends = np.abs(terms[[0, -1]]).sum(axis=0) * (len(terms) > 1)
        return np.where(ends <= 1e-6 * np.abs(terms).sum(axis=0), terms.sum(axis=0), np.nan)

    def of(self, node: Node) -> Array:
        """Returns a node's posterior mean; NaN if it has rows or depends on the coefficients."""
        space = self.target.space
        if node.rows or not space.variables.keys() >= set(parameters_of(node)):
            return np.full(node.shape, np.nan)
        [values] = Program([node], self.target.model.table)(space.constrain(self.points))
        return self(np.broadcast_to(values[0], (len(self.points), *node.shape)))


def _regression(found: ModeSearch) -> tuple[Regression, dict[str, ClosedForm]]:
    from bayesd.inference.latent.collapsed import Collapsed

    target, average = found.target, _Average(found)
    assert isinstance(target, Collapsed)
    size, latent = target.hidden, target.decomposition.structure.latent
    # A draw is the mean plus a factor times the noise, so unit noises give that factor.
    noise = np.tile(np.eye(size, size + 1, 1), len(average.points))
    solved = target.conditional(np.repeat(average.points, size + 1, axis=0), noise)[1].latent
    solved = solved.reshape(size, -1, size + 1).swapaxes(0, 1)
    mean = average(solved[..., 0])
    spread = np.concatenate([solved[..., 1:] - solved[..., :1], solved[..., :1] - mean[:, None]], 2)
    covariance = average(spread @ spread.swapaxes(1, 2))
    names = [name for v in latent for name in element_names(v.name, v.node)]
    laws = [each.law for each in target.model.observations.values() if is_gaussian(each)]
    single = len(laws) == 1 and not laws[0].event and laws[0].nodes[1].entries == 1
    variance = apply("square", laws[0].nodes[1]) if single else constant(np.nan)
    noise_variance = average.of(variance).item()
    penalties = np.concatenate([average.of(_penalty(v, variance)).ravel() for v in latent])
    fitted = _fitted_variance(target, laws[0].nodes[0], mean, covariance) if single else np.nan
    regression = Regression(
        coefficients=names,
        mean=mean.tolist(),
        covariance=covariance.tolist(),
        noise_variance=noise_variance,
        predictive_variance=noise_variance + fitted,
        ridge_penalty=dict(zip(names, penalties.tolist(), strict=True)),
    )
    if target.dimension:
        return regression, _variance_family(average)
    normals = zip(names, mean, np.sqrt(np.diag(covariance)), strict=True)
    return regression, {
        name: ClosedForm(family=NORMAL.name, parameters={"mu": mu, "sigma": sigma})
        for name, mu, sigma in normals
    }


def _penalty(variable: Variable, variance: Node) -> Node:
    prior, shape = variable.prior, variable.node.shape
    if prior.traits.kernel != NORMAL_KERNEL:
        return constant(np.full(shape, 0 if prior.flat else np.nan))
    ratio = apply("/", algebra.reduce("sum", variance), apply("square", prior.nodes[1]))
    return algebra.broadcast(ratio, shape)


def _fitted_variance(target: "Collapsed", fitted: Node, mean: Array, covariance: Array) -> float:
    """x' covariance x, averaged over the rows."""
    if target.space.variables.keys() & parameters_of(fitted) or not np.isfinite(covariance).all():
        return np.nan
    sds = np.sqrt(np.diag(covariance))
    eigenvalues, axes = np.linalg.eigh(covariance / np.outer(sds, sds))
    steps = sds[:, None] * axes * np.sqrt(eigenvalues.clip(0))
    values = target.decomposition.named(mean[:, None] + np.c_[np.zeros(len(mean)), steps])
    total = cells = 0.0
    for _, [block] in Program(fused([fitted]), target.model.table).blocks(values):
        total += np.square(block[:, 1:] - block[:, :1]).sum()
        cells += block[:, 0].size
    return total / cells


def _variance_family(average: _Average) -> dict[str, ClosedForm]:
    """The closed form of a variance or a precision, if its density shows it to be conjugate."""
    space = average.target.space
    [(name, variable)] = space.variables.items()
    prior = variable.prior.generalised()
    family, sign = prior.traits.kernel or (None, 0)
    if family != "gamma" or abs(sign) != 1 or variable.node.shape:
        return {}
    # In its log, which is the coordinate, the log density of a gamma is alpha u - beta exp(u).
    points = average.points[average.weights > 1e-9]
    logs, heights = sign * points[:, 0], average.target(points)
    middle = np.median(logs)
    design = np.c_[logs - middle, -np.exp(logs - middle), np.ones(len(logs))]
    alpha, rate, _ = fit = np.linalg.lstsq(design, heights)[0]
    if np.abs(design @ fit - heights).max() > 1e-7:
        return {}
    parameters = {"alpha": alpha, "beta": rate / np.exp(middle)}
    return {name: ClosedForm(family=prior.name, parameters=parameters)}

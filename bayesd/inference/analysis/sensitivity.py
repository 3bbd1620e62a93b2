"""Sensitivity by power scaling (Kallioinen, Paananen, Bürkner and Vehtari 2024).

The prior, and then the likelihood, is raised to a power near 1 by reweighting the draws.
"""

import numpy as np

from bayesd.inference.analysis.blockwise import by_element
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.arrays import Array
from bayesd.inference.graph import algebra
from bayesd.inference.graph.evaluator import Program
from bayesd.inference.numerics import kernels
from bayesd.inference.statistics import psis
from bayesd.schemas.criticism import Diagnosis, Leaning, Sensitivity
from bayesd.schemas.errors import InputError, listing
from bayesd.schemas.results import Caution, ParametersQuery

POWERS = np.array([0.99, 1.01])
THRESHOLD = 0.05
_FINDINGS = {
    "prior_data_conflict": (
        "The prior and the data may pull in different directions on {}.",
        "Check that the priors are on the scale of the data, and widen those that you do not mean.",
    ),
    "prior_dominates": (
        "The prior decides {} more than the data do.",
        "Report the prior with the result, or collect data that bear on these.",
    ),
}


def _distance(widths: Array, weights: Array) -> Array:
    """The cumulative Jensen-Shannon distance that the weights put between each row and itself.

    `widths` are the gaps between its sorted draws.
    """
    plain = np.arange(1, weights.shape[1]) / weights.shape[1]
    weighted = np.cumsum(weights[:, :-1], axis=1).clip(1e-300)
    both = plain + weighted
    divergence = plain * kernels.log(2 * plain / both) + weighted * kernels.log(2 * weighted / both)
    return np.asarray(
        np.sqrt(np.vecdot(widths, divergence).clip(0) / (np.vecdot(widths, both) * np.log(2)))
    )


def _leanings(draws: Array, weightings: Array) -> Array:
    """For each row: both distances, both shifts, and the prior's share of the precision.

    `weightings` has the axes (prior or likelihood, power, draws).
    """
    order = np.argsort(draws, axis=1)
    widths = np.diff(np.sort(draws, axis=1))
    mirrored = widths[:, ::-1].copy()
    standard = (draws - draws.mean(axis=1, keepdims=True)) / draws.std(axis=1, keepdims=True)
    distances, shifts = [], []
    for weights in weightings:
        sides = [
            np.maximum(_distance(widths, own), _distance(mirrored, own[:, ::-1]))
            for own in weights.take(order, axis=1)
        ]
        distances.append(np.mean(sides / np.abs(np.log2(POWERS))[:, None], axis=0))
        shifts.append(standard @ (weights[1] - weights[0]) / np.diff(np.log2(POWERS)))
    share = np.square(standard) @ (weightings[0, 0] - weightings[0, 1]) / np.diff(np.log(POWERS))
    return np.where(np.ptp(draws, axis=1) > 0, [*distances, *shifts, share], np.nan).T


def sensitivity(view: FitView, query: ParametersQuery) -> Sensitivity:
    """Returns how far power-scaling the prior and the likelihood moves each parameter.

    Raises `InputError` if the model has no data, or the fit too few draws.
    """
    model, posterior = view.model, view.posterior
    if not model.has_likelihood:
        raise InputError("This model observes no data, so its posterior is its prior.")
    view.require_draws()
    # A population's distribution is the structure of the model, and no belief to be doubted.
    pooled = {variable.name for variable in view.group_effects}
    scaled = [v for v in model.variables.values() if not v.parents and v.name not in pooled]
    priors = [*(v.log_prior() for v in scaled), *map(algebra.total, model.prior_potentials)]
    nodes = [algebra.add(priors), view.total_log_likelihood()]
    chosen = posterior.select(query.vars)
    with np.errstate(all="ignore"):
        weights = np.array(
            [
                psis.smooth(np.outer(POWERS - 1, np.broadcast_to(density[0], posterior.draws)))[0]
                for density in Program(nodes, model.table)(posterior.values)
            ]
        )
    table = by_element(posterior, chosen, lambda draws: _leanings(draws, weights))
    parameters = {
        posterior.names[place]: _diagnosed(*row)
        for place, row in zip(chosen, table.tolist(), strict=True)
    }
    warnings = [
        Caution(code=code, message=message.format(listing(names)), parameters=names, remedy=remedy)
        for code, (message, remedy) in _FINDINGS.items()
        if (names := [name for name, own in parameters.items() if own.diagnosis == code])
    ]
    return Sensitivity(
        **view.verdict_with(warnings),
        threshold=THRESHOLD,
        priors=[variable.name for variable in scaled],
        parameters=parameters,
    )


def _diagnosed(
    prior: float, likelihood: float, prior_shift: float, likelihood_shift: float, share: float
) -> Leaning:
    """A population's parameters hardly feel the likelihood's power, however much the groups say of
    them. So a prior is said to dominate only where it also gives most of the precision.
    """
    diagnosis: Diagnosis = "ok"
    if prior >= THRESHOLD:
        alone: Diagnosis = "prior_dominates" if share > 0.5 else "prior_matters"
        diagnosis = "prior_data_conflict" if likelihood >= THRESHOLD else alone
    return Leaning(
        prior=prior,
        likelihood=likelihood,
        prior_shift=prior_shift,
        likelihood_shift=likelihood_shift,
        diagnosis=diagnosis,
    )

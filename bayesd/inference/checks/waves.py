"""Holds the approximation of each Gaussian process to the length scales that a fit has found."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from bayesd.inference.arrays import Array
from bayesd.inference.graph.evaluator import Program, from_data
from bayesd.inference.graph.nodes import walk
from bayesd.inference.model.building.calls.processes import Spectrum, Waves, waves_of
from bayesd.inference.model.model import Model, Variable
from bayesd.inference.model.posterior import Posterior
from bayesd.schemas.results import Caution

_DRAWS, _ROWS = 1000, 200
# The variance of the waves that are left out, as a share of the function's posterior variance.
_TOLERATED_LOSS, _AIMED_LOSS = 0.2, 0.05
# The room between the furthest row and a wall, in long length scales.
_TOLERATED_ROOM, _AIMED_ROOM = 1, 2
_LONG = 0.9
_WORTHWHILE = 1.05
_GROWTH = np.geomspace(0.25, 3, 24)


def resized(model: Model, posterior: Posterior) -> dict[str, dict[str, Any]]:
    """Returns a better box, by its key among the frozen values, where one is called for."""
    found = {}
    for waves, better in _inadequate(model, posterior):
        # There is a limit on their number, so another fit may gain nothing.
        gains = (
            Waves("", better).frequencies[-1] / waves.frequencies[-1],
            better["room"] / waves.box["room"],
        )
        if max(gains) > _WORTHWHILE:
            found[waves.text] = better
    return found


def check(model: Model, posterior: Posterior) -> list[Caution]:
    """Returns a warning for each process that its waves do not approximate well."""
    return [
        Caution(
            code="small_basis",
            message=f"The process on {waves.text} has finer or wider swings than its "
            f"{len(waves.frequencies)} waves can follow. Its length scale may be wrong, and its "
            "intervals too narrow.",
            remedy="Use a smoother cov, a prior that keeps the length scale from extremes, or s().",
        )
        for waves, _ in _inadequate(model, posterior)
    ]


def _inadequate(model: Model, posterior: Posterior) -> Iterator[tuple[Waves, dict[str, Any]]]:
    """Processes on the same columns share their waves, which must suit them all."""
    needs: dict[Waves, list[Array]] = {}
    for variable in model.variables.values():
        for node in walk(variable.prior.nodes, lambda n: n.operands if n.varies else ()):
            if isinstance(node, Spectrum) and (waves := waves_of(node.waves)):
                needs.setdefault(waves, []).append(_needs(model, posterior, variable, node, waves))
    for waves, own in needs.items():
        length, least_top, top = np.max(own, axis=0)
        if waves.box["room"] < _TOLERATED_ROOM * length or waves.frequencies[-1] < least_top:
            # Swings that the waves miss can pass for a long length scale, so they come first.
            most = waves.box["room"] * (1 if top > 2 * waves.frequencies[-1] else 4)
            room = np.clip(_AIMED_ROOM * length, waves.box["room"] / 4, most)
            yield (
                waves,
                {**waves.box, "room": float(room), "top": float(max(top, waves.box["least"]))},
            )


def _needs(
    model: Model, posterior: Posterior, variable: Variable, spectrum: Spectrum, waves: Waves
) -> Array:
    """A long length scale, and the top frequencies that would be tolerable and good."""
    values = posterior.spread(_DRAWS, model.variables)
    nodes = [spectrum.length, spectrum.sigma, spectrum, variable.prior.nodes[-1]]
    lengths, sigmas, own, sds = (each[0] for each in Program(nodes, model.table)(values))
    weights = values[variable.name].reshape(len(values[variable.name]), -1, spectrum.shape[-1])
    lengths, sigmas = (each.reshape(len(each), -1) for each in (lengths, sigmas))
    sigmas = sigmas * (sds / own).reshape(len(sds), -1)[:, :1]
    points = from_data(spectrum.waves.operands[0], model.table)
    design = waves(points[:: len(points) // _ROWS + 1])
    # An intercept takes up the function's level, which so says nothing of its shape.
    spreads = (weights @ (design - design.mean(axis=0)).T).var(axis=0).mean(axis=1)
    tops, dimension = waves.frequencies[-1] * _GROWTH, points.shape[1]
    squares, nu = np.square(tops[:, None, None] * lengths), spectrum.smoothness
    beyond = (
        special.chdtrc(dimension, squares)
        if np.isinf(nu)
        else special.fdtrc(dimension, 2 * nu, squares / dimension)
    )
    losses = ((sigmas**2 * beyond).mean(axis=1) / spreads).max(axis=1)
    enough = [
        tops[min((losses > loss).sum(), len(tops) - 1)] for loss in (_TOLERATED_LOSS, _AIMED_LOSS)
    ]
    return np.array([np.quantile(lengths, _LONG, axis=0).max(), *enough])

"""Holds the approximation of each Gaussian process to what a fit has found.

The waves must suit the length scales of the posterior. But a posterior knows nothing of swings that
are finer than all its waves, so the residuals are searched for those.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayesd.inference.arrays import Array
from bayesd.inference.checks.scores import SURPRISE, rows_by_curve, scores_of
from bayesd.inference.graph.evaluator import Program, from_data
from bayesd.inference.graph.nodes import walk
from bayesd.inference.model.building.calls.processes import Spectrum, Waves, waves_of, with_margin
from bayesd.inference.model.model import Model, Variable
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.structure.smooth_terms import smooth_terms
from bayesd.schemas.results import Caution

_DRAWS, _ROWS = 1000, 200
# The variance of the waves that are left out, as a share of the function's posterior variance.
_TOLERATED_LOSS, _AIMED_LOSS = 0.2, 0.05
_LONG = 0.9
# In long length scales: the longest that the waves serve, and the margin that a closed gap leaves.
_TOLERATED_LONGEST, _AIMED_LONGEST = 2, 6
_TOLERATED_MARGIN, _AIMED_MARGIN = 2.5, 5
# Gaps that were too narrow held the length scale down, so finer waves than this are not kept.
_TOP_IF_WIDENED = 8
_WORTHWHILE = 1.05
_GROWTH = np.geomspace(0.25, 3, 24)
# A cycle in the residuals is worth another fit at this level, with waves this many times as fine.
_SUSPICION, _BEYOND_CYCLE = 0.02, 2.4
# The most bins along a column that the residuals are summed in, by the number of columns.
_MOST_BINS = {1: 16_384, 2: 128}


@dataclass(frozen=True)
class _Shortfall:
    """Waves that do not suit a fit, and the box that would."""

    waves: Waves
    better: dict[str, Any]
    is_certain: bool
    """False if it rests only on a cycle that may be chance."""

    @property
    def can_be_mended(self) -> bool:
        """Whether another fit would gain, as there is a limit on the number of waves."""
        old, new = self.waves, Waves("", self.better)
        finer = new.frequencies[-1] > max(_WORTHWHILE * old.frequencies[-1], new.box["least"])
        return finer or any(new.box[k] > _WORTHWHILE * old.box[k] for k in ("longest", "margin"))


def resized(model: Model, posterior: Posterior) -> dict[str, dict[str, Any]]:
    """Returns a better box, by its key among the frozen values, where one is called for."""
    return {
        own.waves.text: own.better for own in _shortfalls(model, posterior) if own.can_be_mended
    }


def check(model: Model, posterior: Posterior) -> list[Caution]:
    """Returns a warning for each process that its waves do not approximate well."""
    return [
        Caution(
            code="small_basis",
            message=f"The process on {own.waves.text} has finer or wider swings than its "
            f"{len(own.waves.frequencies)} waves can follow. Its length scale may be wrong, and "
            "its intervals too narrow.",
            remedy="Use a smoother cov, the log of a skewed column, or s(). Give a short cycle a "
            'term of its own, such as s(month, bs="cc").',
        )
        for own in _shortfalls(model, posterior)
        if own.is_certain
    ]


def _shortfalls(model: Model, posterior: Posterior) -> Iterator[_Shortfall]:
    """Processes on the same columns share their waves, which must suit them all."""
    needs: dict[Waves, list[Array]] = {}
    points: dict[Waves, Array] = {}
    for variable in model.variables.values():
        for node in walk(variable.prior.nodes, lambda n: n.operands if n.varies else ()):
            if isinstance(node, Spectrum) and (waves := waves_of(node.waves)):
                points[waves] = from_data(node.waves.operands[0], model.table)
                own = _needs(model, posterior, variable, node, waves, points[waves])
                needs.setdefault(waves, []).append(own)
    for waves, found in needs.items():
        box, (length, least_top, top) = dict(waves.box), np.max(found, axis=0).tolist()
        is_cut = box["longest"] < _TOLERATED_LONGEST * length
        if is_joined := waves.has_gaps and box["margin"] < _TOLERATED_MARGIN * length:
            box = with_margin(box, points[waves], _AIMED_MARGIN * length)
            top = min(top, _TOP_IF_WIDENED / length)
        is_unsuited = is_cut or is_joined or waves.frequencies[-1] < least_top
        chance, cycle = min(_cycles(model, posterior, waves, points[waves]), default=(1, 0))
        if chance < _SUSPICION:
            wanted = box | {"least": cycle, "top": max(top, _BEYOND_CYCLE * cycle)}
            if Waves("", wanted).frequencies[-1] > cycle:
                box, top = wanted, wanted["top"]
        if is_unsuited or chance < _SUSPICION:
            longest = max(_AIMED_LONGEST * length, box["longest"] / 10)
            box |= {"longest": longest if is_unsuited else box["longest"]}
            box |= {"top": max(top, box["least"])}
            yield _Shortfall(waves, box, is_unsuited or chance < SURPRISE)


def _needs(
    model: Model,
    posterior: Posterior,
    variable: Variable,
    spectrum: Spectrum,
    waves: Waves,
    points: Array,
) -> Array:
    """A long length scale, and the top frequencies that would be tolerable and good."""
    values = posterior.spread(_DRAWS, model.variables)
    nodes = [spectrum.length, spectrum.sigma, spectrum, variable.prior.nodes[-1]]
    lengths, sigmas, own, sds = (each[0] for each in Program(nodes, model.table)(values))
    weights = values[variable.name].reshape(len(values[variable.name]), -1, spectrum.shape[-1])
    lengths, sigmas = (each.reshape(len(each), -1) for each in (lengths, sigmas))
    sigmas = sigmas * (sds / own).reshape(len(sds), -1)[:, :1]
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


def _cycles(
    model: Model, posterior: Posterior, waves: Waves, points: Array
) -> Iterator[tuple[float, float]]:
    """For each curve: the p-value of the strongest cycle that it misses, and its frequency."""
    places = waves.places(points)
    for observation in model.observations.values():
        for term in (t for t in smooth_terms(observation.law.nodes) if t.function is waves):
            with suppress(ValueError), np.errstate(all="ignore"):
                scores, variances = scores_of(model, posterior, observation, term)
                curves = rows_by_curve(model, term, variances)
                for rows in curves:
                    norms, powers = _periodogram(places[rows], scores[rows])
                    if len(finer := np.flatnonzero(norms > waves.frequencies[-1])):
                        peak = finer[powers[finer].argmax()]
                        chance = np.exp(-powers[peak] / variances[rows].sum())
                        yield float(chance * len(finer) * len(curves)), float(norms[peak])


def _periodogram(places: Array, scores: Array) -> tuple[Array, Array]:
    """The norms of the frequencies that the points' spacing can tell apart, and their powers."""
    dimension = places.shape[1]
    spans = np.ptp(places, axis=0)
    distinct = np.array([len(np.unique(own)) for own in places.T])
    # On a grid, a higher frequency is only the alias of a lower one.
    halves = np.minimum(distinct - 1, math.ceil(2 * len(places) ** (1 / dimension)))
    bins = np.minimum(4 * distinct, _MOST_BINS[dimension])
    sums = np.histogramdd(places, bins, weights=scores - scores.mean())[0]
    powers = np.abs(np.fft.rfftn(sums, 2 * bins, range(dimension))) ** 2
    # The padding makes each step half a cycle across the points.
    steps = np.indices(powers.shape).reshape(dimension, -1).T
    steps = np.minimum(steps, 2 * bins - steps)
    told = (steps <= halves).all(axis=1)
    frequencies = np.pi * steps[told] / np.where(spans > 0, spans, 1)
    return np.linalg.norm(frequencies, axis=1), powers.ravel()[told]

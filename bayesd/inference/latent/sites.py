"""Gaussian stand-ins for a likelihood that is not normal in its predictors, one for each row.

They are the pseudo-observations of iteratively reweighted least squares. Their gradients and
Hessians are finite differences of the model's own log likelihood, so any family will do.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from bayesd.inference.arrays import Array, Values
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.compaction import fused, merge_rows
from bayesd.inference.graph.evaluator import Program, Rows
from bayesd.inference.graph.nodes import Node, Parameter, constant, rewrite, walk
from bayesd.inference.latent.decomposition import Decomposition
from bayesd.inference.latent.residuals import Residuals
from bayesd.inference.model.model import Observation
from bayesd.inference.model.posterior import spread_places
from bayesd.inference.model.target import Declined
from bayesd.inference.numerics import differences
from bayesd.inference.structure.affine import Term

_SHIFT = "\0shift"
_NUDGE = 1e-3
_MOST_CORRELATION = 0.99
_MOST_PROBED_ROWS = 4096


class RowLikelihood:
    """One response's log likelihood as a function of its predictors, in rows that differ."""

    def __init__(self, whole: Decomposition, observation: Observation) -> None:
        self._table, self._space, self._constant = whole.model.table, whole.space, whole.size
        nodes, term = whole.structure.predictors[observation.name], observation.log_likelihood()
        merged = merge_rows([term, *nodes], self._table)
        self._at = merged.at if merged else None
        self._counts = merged.counts if merged else np.ones(observation.rows)
        entries = {node: _entries(node) for node in nodes}
        expanded = {e: self._expand(whole, e) for each in entries.values() for e in each}
        moving = [entry for entry, linear in expanded.items() if linear]
        self.predictors = [linear for linear in expanded.values() if linear]
        self._outputs = fused([_shifted(term, entries, moving), *moving])
        self._program = Program(self._outputs, self._table, Rows(self._table, self._at))
        self._steps = np.full(len(moving), 1e-2)
        # The coordinates of hyperparameters that the law uses directly, such as cutpoints.
        slices = whole.space.slices
        reached = walk([term], lambda node: () if node in entries else node.operands)
        names = dict.fromkeys(node.name for node in reached if isinstance(node, Parameter))
        outside = [name for name in names if name in slices]
        self._direct = [k for name in outside for k in range(whole.dimension)[slices[name]]]
        if self._direct:
            [point] = whole.expansion.terms(whole.space.point)
            self._factors = point.factors[0][0]

    def _expand(self, whole: Decomposition, entry: Node) -> Residuals | None:
        """A predictor's terms; None if no latent entry moves it, as in a reference category."""
        terms = [term for term in whole.expansion.terms(entry, self._at) if term.value.any()]
        moves = any((term.column < self._constant).any() for term in terms)
        return Residuals.of(terms, self._counts.shape) if moves else None

    def _around(
        self, values: Values, shifts: Array, program: Program | None = None
    ) -> tuple[Array, Array]:
        """Each row's log likelihood at each shift, and its predictors: means over the draws."""
        program, count = program or self._program, len(next(iter(values.values())))
        repeated = {name: np.concatenate([value] * len(shifts)) for name, value in values.items()}
        repeated[_SHIFT] = np.repeat(shifts * self._steps, count, axis=0)
        heights = np.empty((program.length, len(shifts)))
        centres = np.empty((program.length, len(self._steps)))
        for rows, (height, *predictors) in program.blocks(repeated):
            heights[rows] = height.reshape(len(height), len(shifts), count).mean(axis=2)
            for k, predictor in enumerate(predictors):
                centres[rows, k] = predictor[:, :count].mean(axis=1)
        return heights, centres

    def _derivatives(self, values: Values) -> tuple[Array, Array, Array]:
        """Each row's predictors, and its log likelihood's gradient and negative Hessian in them."""
        width = len(self._steps)
        shifts = np.concatenate([np.zeros((1, width)), differences.stencil(width)])
        for _ in range(8):  # The steps must suit the predictors' units, which are not known.
            steps = self._steps
            heights, centres = self._around(values, shifts)
            gradient, negative_hessian = differences.derivatives(
                heights[:, 1:] - heights[:, :1], width
            )
            typical = np.abs(np.einsum("rkk->rk", negative_hessian)).mean(axis=0)
            suited = (typical < 1e-2) & ((typical > 1e-8) | (steps > 1e6))
            if suited.all():
                break
            change = np.nan_to_num(np.clip(np.sqrt(1e-5 / typical), 1e-3, 30), nan=1e-3)
            self._steps = np.where(suited, steps, steps * change)
        if not np.isfinite(negative_hessian).all():
            raise Declined("the likelihood is not smooth in its predictor")
        return centres, gradient / steps, negative_hessian / np.outer(steps, steps)

    def sites(self, values: Values, point: Array) -> "Sites":
        """Returns sites with the gradient and Hessian that each row averages over these draws.

        Raises `Declined` if the likelihood is not smooth there.
        """
        centres, gradient, negative_hessian = self._derivatives(values)
        roots = _positive_roots(negative_hessian, gradient, self._counts)
        precisions = np.einsum("rik,rjk->rij", roots, roots)
        # The best predictor moves with the hyperparameters, so each pseudo-observation does too.
        drift = self._cross_derivatives(values, point, negative_hessian)
        at_zero = gradient + np.einsum("rij,rj->ri", precisions, centres)
        at_zero -= drift @ point[self._direct]
        pulls = np.concatenate([at_zero[..., None], drift], axis=2)
        factors = [(), *((self._factors[[k]],) for k in self._direct)]
        one, weights = np.array([self._constant]), np.sqrt(self._counts)
        sites = []
        for k, observed in enumerate(_forward_solved(roots, pulls)):
            terms = [Term(one, -weights * o, f) for o, f in zip(observed.T, factors, strict=True)]
            for j, predictor in enumerate(self.predictors[k:], k):
                root = Term(one, weights * roots[:, j, k])
                terms += [term.times(root) for term in predictor.terms]
            sites.append(Residuals(len(centres), terms))
        return Sites(self, sites, at_zero, precisions, drift)

    def _cross_derivatives(self, values: Values, point: Array, bends: Array) -> Array:
        """The derivatives of each row's gradient in the hyperparameters that it uses directly.

        One may move a predictor too. The negative Hessians `bends` take that part out again.
        """
        width = len(self._steps)
        changes = np.zeros((len(self._counts), width, len(self._direct)))
        means = {name: value.mean(axis=0, keepdims=True) for name, value in values.items()}
        shifts = np.concatenate([np.eye(width), -np.eye(width)])
        for place, k in enumerate(self._direct):
            for nudge in (-_NUDGE, _NUDGE):
                moved = self._space.constrain((point + nudge * (np.arange(len(point)) == k))[None])
                heights, centres = self._around(means | moved, shifts)
                after, before = np.split(heights, 2, axis=1)
                changes[..., place] += (after - before) / (4 * self._steps * nudge)
                changes[..., place] += np.einsum("rij,rj->ri", bends, centres) / (2 * nudge)
        return np.nan_to_num(changes)

    def gradient_error(self, sites: "Sites", values: Values, points: Array) -> Array:
        """Returns the log likelihood's gradient less the sites', as (predictors, rows, draws)."""
        steps = self._steps / 100
        errors = np.empty((len(steps), len(self._counts), len(points)))
        shifts = [0 * steps, *np.diag(steps)]
        blocks = [self._program.blocks({**values, _SHIFT: shift[None]}) for shift in shifts]
        direct = points[:, self._direct].T
        for (rows, (before, *centres)), *shifted in zip(*blocks, strict=True):
            for k, (_, (after, *_)) in enumerate(shifted):
                error = (after - before) * (1 / steps[k]) - sites.gradient_at_zero[rows, k, None]
                for j, centre in enumerate(centres):
                    error += sites.precisions[rows, k, j, None] * centre
                if self._direct:
                    error -= sites.drift[rows, k] @ direct
                errors[k, rows] = error * self._counts[rows, None]
        return errors

    def is_log_concave(self, values: Values) -> bool:
        """Whether probed rows are log-concave over a wide range of their predictors.

        If so, the latent part has only one mode.
        """
        chosen = spread_places(len(self._counts), _MOST_PROBED_ROWS)
        rows = Rows(self._table, chosen if self._at is None else self._at[chosen])
        whole = len(chosen) == len(self._counts)
        program = self._program if whole else Program(self._outputs, self._table, rows)
        reach = 30 * 2.0 ** np.arange(8)
        distances = np.concatenate([-reach[::-1], [0], reach])
        for way in np.split(differences.stencil(len(self._steps)), 2)[0]:
            heights = np.maximum(self._around(values, np.outer(distances, way), program)[0], -1e300)
            secants = np.diff(heights) / np.diff(distances)
            floor = heights.max(axis=1, keepdims=True) - 1e3
            usable = np.minimum(heights[:, :-2], heights[:, 2:]) > floor
            if (np.diff(secants) > 1e-6 * (np.abs(secants[:, 1:]) + 1 / reach[-1]))[usable].any():
                return False
        return True


@dataclass(frozen=True)
class Sites:
    """A quadratic in each row's predictors that stands in for its log likelihood."""

    likelihood: RowLikelihood
    residuals: list[Residuals]
    """The quadratic is minus half the sum of their squares."""
    gradient_at_zero: Array
    """The quadratic's gradient where the predictors are zero, as (rows, predictors)."""
    precisions: Array
    """Its negative Hessian, as (rows, predictors, predictors)."""
    drift: Array
    """The gradient's derivatives in those hyperparameters that the likelihood uses directly."""


def _entries(node: Node) -> list[Node]:
    return [algebra.select(node, k) for k in range(node.size)] if node.rank else [node]


def _shifted(term: Node, entries: dict[Node, list[Node]], moving: Sequence[Node]) -> Node:
    """The term with an entry of one new parameter added to each moving predictor."""
    shift = Parameter(_SHIFT, shape=(len(moving),))
    shifts = {entry: algebra.select(shift, k) for k, entry in enumerate(moving)}

    def shifted(node: Node) -> Node:
        if node not in entries:
            return node
        own = [shifts.get(entry, constant(0)) for entry in entries[node]]
        return apply("+", node, algebra.stack(own) if node.rank else own[0])

    return rewrite([term], shifted)[0]


def _positive_roots(negative_hessian: Array, gradient: Array, counts: Array) -> Array:
    """For each row, the Cholesky factor of a positive matrix near its negative Hessian.

    A row may well curve the wrong way. What that adds is taken from all rows, so the sum is kept.
    """
    total, own = np.tensordot(counts, negative_hessian, 1), np.einsum("rkk->rk", negative_hessian)
    # A row with a gradient and no curvature would put its pseudo-observation at infinity.
    least = 1e-4 * np.abs(own).mean(axis=0) * np.abs(gradient) / np.abs(gradient).max(axis=0)
    left = np.fmax(np.where(np.diag(total) > 0, own, np.abs(own)), np.fmax(least, 1e-300))
    roots = np.zeros_like(negative_hessian)
    for k in range(len(total)):
        roots[:, k, k] = np.sqrt(left[:, k])
        for i in range(k + 1, len(total)):
            shared = negative_hessian[:, i, k] - np.einsum(
                "rj,rj->r", roots[:, i, :k], roots[:, k, :k]
            )
            most = _MOST_CORRELATION * np.sqrt(left[:, i])
            roots[:, i, k] = np.clip(shared / roots[:, k, k], -most, most)
            left[:, i] -= np.square(roots[:, i, k])
    with suppress(np.linalg.LinAlgError):
        made = np.tensordot(roots * counts[:, None, None], roots, ([0, 2], [0, 2]))
        mend = np.linalg.cholesky(total) @ np.linalg.inv(np.linalg.cholesky(made))
        return np.asarray(np.einsum("ij,rjk->rik", np.tril(mend), roots))
    return roots


def _forward_solved(lower: Array, right: Array) -> list[Array]:
    """The rows of inverse(lower) right, for a long stack of small matrices."""
    solved: list[Array] = []
    for k in range(lower.shape[1]):
        known = sum(lower[:, k, j, None] * row for j, row in enumerate(solved))
        solved.append((right[:, k] - known) / lower[:, k, k, None])
    return solved

"""Draws a process at any steps, jointly, given all the fitted rows and each draw of the parameters.

For errors that were integrated out, this is Durbin and Koopman's (2002) simulation smoother. It
runs only from where the rows begin, so a forecast takes just one pass of the filter over the past.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayesd.inference.analysis.prediction.time.places import Places, Window
from bayesd.inference.arrays import Array
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.back_ends import vectors_of
from bayesd.inference.graph.evaluator import Program
from bayesd.inference.graph.nodes import Node, Parameter, constant
from bayesd.inference.model.time.errors import STANDARD, SerialErrors
from bayesd.inference.model.time.history import of_rows
from bayesd.inference.model.time.latent import Path
from bayesd.inference.model.time.processes import ZERO, State, combined
from bayesd.inference.model.time.state_space import Moments, StateSpace


@dataclass
class Drawing:
    """The draws that paths are given, and their random numbers."""

    values: dict[str, Array]
    draws: int
    rng: np.random.Generator
    in_rows: Callable[[Node], Array]
    """Evaluates one number by row in each of the places, as (draws, places)."""

    def known(self, vectors: Array) -> Node:
        """Returns the node of an array of shape (draws, entries)."""
        self.values[name := f"\0known {len(self.values)}"] = vectors
        return Parameter(name, shape=vectors.shape[1:])

    def evaluate(self, nodes: Sequence[Node], window: Window) -> list[Array]:
        """Returns vectors over a window's cells as (draws, places), in those that were asked."""
        own = [_at(node, window.asked) for node in nodes]
        found = Program(own, window.places.timeline.table)(self.values, self.rng)
        return [each[0] if each.ndim > 2 else each[0, :, None] for each in found]


def _at(node: Node, places: Array) -> Node:
    return algebra.select(node, places) if node.rank else node


def _noise(size: int) -> Node:
    return STANDARD.draw((size,), None)


def latent_path(path: Path, places: Places, drawing: Drawing) -> Array:
    """Returns a latent process at these places, as (draws, places)."""
    prior, found = path.prior, np.empty((drawing.draws, len(places.steps)))
    value, process, cells = Parameter(path.name, shape=prior.event), prior.process, places.cells

    def state(cells: Array) -> State:
        return [algebra.select(value, own) for own in prior.places(cells)]

    if (fitted := cells >= 0).any():
        node = combined(process.loadings, state(cells[fitted]))
        found[:, fitted] = Program([node], prior.timeline.table)(drawing.values)[0][0]
    if not fitted.all():
        window = places.take(~fitted).window(drawing.draws, before=1, past_end=0)
        grid, last = window.grid, window.places.cells[window.grid.offsets[:-1]]
        anew = process.first_state([_noise(len(last)) for _ in range(process.size)])
        pairs = zip(state(last.clip(0)), anew, strict=True)
        first = [_at(apply("where", constant(last >= 0), *pair), grid.runs) for pair in pairs]
        states = StateSpace((process,)).simulated(grid, first, [_noise(grid.size)])
        [found[:, ~fitted]] = drawing.evaluate([combined(process.loadings, states)], window)
    return found


@dataclass(frozen=True)
class ErrorPaths:
    """Errors as `mean + sigma * stretch * shock`, with the row's own sigma: (draws, places)."""

    level: Array
    """The part of the mean that a walk gives."""
    mean: Array
    """Given the walk, and the errors before it; in a gap of an ARMA, given all observed ones."""
    stretch: Array
    shock: Array
    """Standard normal. It is new where an error was observed, and elsewhere moves later ones."""


def error_paths(errors: SerialErrors, places: Places, drawing: Drawing) -> ErrorPaths:
    """Returns a response's errors at these places."""
    shape, timeline = (drawing.draws, len(places.steps)), errors.timeline
    has_walk = errors.has_walk
    mean, shock = np.empty(shape), drawing.rng.standard_normal(shape)
    level = np.empty(shape) if has_walk else np.zeros((1, shape[1]))
    stretch = np.ones(shape if errors.sigma is not errors.system.noise else (1, shape[1]))
    if (plain := errors.observed[places.cells] & (not has_walk)).any():
        cells = places.cells[plain]
        own, variance, _ = errors.filtered(at=cells)
        ratio = apply(
            "/", apply("sqrt", variance), of_rows(errors.sigma, errors.homes[cells], timeline)
        )
        mean[:, plain], stretch[:, plain] = vectors_of([own, ratio], timeline.table, drawing.values)
    if not plain.all():
        window = places.take(~plain).window(drawing.draws, before=1, past_end=0, whole=True)
        system = _in_window(errors, window, drawing, ~plain)
        state, smoothed = _smoothed_draw(errors, system, window, drawing)
        parts = _parts(system, state, window)
        cells = places.cells[~plain]
        if (gaps := (cells >= 0) & ~errors.observed[cells] & ("shock" in parts)).any():
            parts["between"] = centre = combined(system.loadings, smoothed())
            away = apply("-", combined(system.loadings, state), centre)
            parts["away"] = apply("/", away, system.processes[-1].scale)
        drawn = dict(zip(parts, drawing.evaluate([*parts.values()], window), strict=True))
        if gaps.any():  # Later rows say as much of a gap as earlier ones. Its sd is the draws'.
            spread = np.sqrt(np.mean(drawn["away"] ** 2, axis=0))
            filled = {"mean": drawn["between"], "stretch": spread, "shock": drawn["away"] / spread}
            drawn |= {name: np.where(gaps, found, drawn[name]) for name, found in filled.items()}
        mean[:, ~plain] = drawn["mean"]
        if has_walk:
            level[:] = drawn["level"]
        if "shock" in drawn:
            is_new = ~errors.observed[cells]
            stretch[:, ~plain] = drawn["stretch"]
            shock[:, ~plain] = np.where(is_new, drawn["shock"], shock[:, ~plain])
    return ErrorPaths(level, mean, stretch, shock)


def _in_window(errors: SerialErrors, window: Window, drawing: Drawing, asked: Array) -> StateSpace:
    """After the fitted rows, a step takes its arguments from the next row that is asked about."""
    cells, held = window.places.cells, np.flatnonzero(window.rows >= 0)
    following = held[np.searchsorted(held, np.arange(len(cells))).clip(max=len(held) - 1)]

    def by_cell(node: Node) -> Node:
        if not node.rows:
            return node
        fitted = of_rows(node, errors.homes[cells], errors.timeline)
        later = _at(drawing.known(drawing.in_rows(node)[:, asked]), window.rows[following])
        return apply("where", constant(cells >= 0), fitted, later)

    return errors.system.changed(by_cell)


def _smoothed_draw(
    errors: SerialErrors, system: StateSpace, window: Window, drawing: Drawing
) -> tuple[State, Callable[[], State]]:
    """A draw from the prior, plus the smoothed difference of the data from its own values.

    Beside it is what makes the mean of such draws.
    """
    timeline, grid, cells = errors.timeline, window.grid, window.places.cells
    starts = grid.offsets[:-1]
    entries = [_at(node, starts) for node in system.first_moments().entries]
    if (is_known := cells[starts] >= 0).any():
        filtered = errors.filtered(with_moments=True, at=cells[starts].clip(0)).moments
        assert filtered
        known = map(drawing.known, vectors_of(filtered.entries, timeline.table, drawing.values))
        entries = [
            apply("where", constant(is_known), *own) for own in zip(known, entries, strict=True)
        ]
    noise = _correlated(Moments.of(system.size, entries).covariance, len(starts))
    shocks = [_noise(grid.size) for _ in system.processes]
    prior = system.simulated(grid, [_at(node, grid.runs) for node in noise], shocks)
    own = combined([*system.loadings, system.noise], [*prior, _noise(grid.size)])
    # Only the cells that have data are computed, as a forecast has one for each series.
    rows, where = np.unique(errors.homes[cells], return_inverse=True)
    residuals = _at(of_rows(errors.residuals, rows, timeline), where)
    first = Moments.of(system.size, [_at(node, grid.runs) for node in entries])
    observed = errors.observed[cells]
    smoothed = system.smoothed(grid, apply("-", residuals, own), observed, first)
    drawn = [apply("+", *pair) for pair in zip(prior, smoothed, strict=True)]
    return drawn, partial(system.smoothed, grid, residuals, observed, first)


def _correlated(covariance: Sequence[State], count: int) -> State:
    """Normal vectors with a covariance that may be singular, by Cholesky's method."""
    root: list[State] = []
    for row in covariance:
        own: State = []
        for entry, above in zip(row, root, strict=False):
            left = apply("-", entry, combined(own, above))
            own.append(apply("where", above[-1], apply("/", left, above[-1]), 0))
        left = apply("-", row[len(own)], combined(own, own))
        is_real = apply(">", left, apply("*", 1e-12, row[len(own)]))
        root.append([*own, apply("sqrt", apply("where", is_real, apply("abs", left), 0))])
    noise = [_noise(count) for _ in root]
    return [combined(row, noise) for row in root]


def _parts(system: StateSpace, state: State, window: Window) -> dict[str, Node]:
    """The fields of `ErrorPaths` that are not trivial, in each cell."""
    is_first, before = window.grid.ages == 0, (np.arange(window.grid.size) - 1).clip(0)
    found: dict[str, Node] = {"mean": ZERO}
    for process, own in system.parts(state):
        value = combined(process.loadings, own)
        if process.start:
            found["level"] = carried = value
        else:
            ahead = combined(process.loadings, process.advanced([_at(n, before) for n in own]))
            carried = apply("where", constant(is_first), 0, ahead)
            sd = apply("where", constant(is_first), apply("sqrt", process.variance), process.scale)
            found["stretch"] = apply("/", sd, process.scale)
            found["shock"] = apply("/", apply("-", value, carried), sd)
        found["mean"] = apply("+", found["mean"], carried)
    return found

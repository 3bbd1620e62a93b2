"""Conditions new levels on measurements of them, without refitting.

Each posterior draw starts a Markov chain for the new levels, whose last point is kept. The chains
step at once, by differences between one another (ter Braak 2006), so there is no scale to tune.
"""

from collections.abc import Sequence
from itertools import count

import numpy as np
from scipy import sparse

from bayesd.inference.analysis.prediction.binding import MOST_VALUES, Binding, Newcomer
from bayesd.inference.arrays import Array, Values
from bayesd.inference.graph.compaction import fused
from bayesd.inference.graph.nodes import Node
from bayesd.inference.run import Monitor
from bayesd.schemas.errors import InputError

MOST_LINKED = 20
_STEPS_PER_VALUE = 40
_MOST_ROUNDS = 40
_LOC = ("given",)
_REMEDY = "Add these rows to the fit with /update, and predict from the new job."

type Measurements = tuple[Binding, Node]
"""Rows, and their log likelihood."""


def condition(measurements: Sequence[Measurements], monitor: Monitor) -> int:
    """Draws the new levels given their measurements, into the rows' `Population.measured`.

    Returns the number of rows with no new level. Raises `InputError` if the new levels are too
    many, or their chains do not settle.
    """
    clusters, unused = _clusters(measurements)
    for number, cluster in enumerate(clusters):
        monitor.report("conditioning", number / len(clusters))
        population = cluster[0][0].population
        chains = _Chains(cluster)
        population.measured |= chains.settle(
            population.view.rng(f"given {number}", population.seed)
        )
        if sum(draws.size for draws in population.measured.values()) > MOST_VALUES:
            limit = f"the limit of {MOST_VALUES:,} values (levels x draws)"
            raise InputError(f"The new levels are past {limit}. {_REMEDY}", _LOC)
    return unused


def _clusters(measurements: Sequence[Measurements]) -> tuple[list[list[Measurements]], int]:
    """The rows, in sets that share no new level with one another."""
    numbers: dict[str, int] = {}
    touched = []
    for rows, term in measurements:
        singles = [rows.take(np.array([row])) for row in range(rows.length)]
        for single in singles:
            single(term)
        touched.append(
            [[numbers.setdefault(n, len(numbers)) for n in s.newcomers] for s in singles]
        )
    links = [(own[0], other) for by_row in touched for own in by_row for other in own]
    unused = sum(not own for by_row in touched for own in by_row)
    if not links:
        return [], unused
    graph = sparse.coo_array((np.ones(len(links)), np.transpose(links)), (len(numbers),) * 2)
    total, cluster_of = sparse.csgraph.connected_components(graph, directed=False)
    clusters: list[list[Measurements]] = [[] for _ in range(total)]
    for (rows, term), by_row in zip(measurements, touched, strict=True):
        homes = np.array([cluster_of[own[0]] if own else -1 for own in by_row])
        for home in np.unique(homes[homes >= 0]):
            clusters[home].append((rows.take(np.flatnonzero(homes == home)), term))
    return clusters, unused


class _Chains:
    def __init__(self, cluster: Sequence[Measurements]) -> None:
        self._programs = [rows.program([rows(fused([term])[0])]) for rows, term in cluster]
        self._newcomers: dict[str, Newcomer] = {}
        self._values: dict[str, Array] = {}
        for rows, _ in cluster:
            self._newcomers |= rows.newcomers
            self._values |= rows.values()
        self._draws = cluster[0][0].population.view.posterior.draws
        self._size = sum(newcomer.node.size for newcomer in self._newcomers.values())
        if self._size > MOST_LINKED:
            raise InputError(
                f"These rows tie {self._size} new values together, past the limit of "
                f"{MOST_LINKED}. {_REMEDY}",
                _LOC,
            )
        self._start = dict(self._values)
        self._likelihood, self._prior = self._log_densities(self._values)

    def settle(self, rng: np.random.Generator) -> dict[str, Array]:
        """Steps until the chains' mean log density has held still for two rounds."""
        tolerance = 4 * np.sqrt(self._size / self._draws)
        heights = []
        with np.errstate(all="ignore"):
            for done in count():
                heights.append((self._likelihood + self._prior).mean())
                if done > 1 and np.ptp(heights[-3:]) < tolerance:
                    break
                if done == _MOST_ROUNDS:
                    message = "The new levels could not be fitted to their measurements."
                    raise InputError(f"{message} {_REMEDY}", _LOC)
                for _ in range(_STEPS_PER_VALUE * self._size // 4):
                    self._redraw(rng)
                    # Steps as wide as the prior bring in the chains that were left far behind.
                    self._walk(self._start, 4, rng)
                    self._walk(self._values, 2, rng)
                    self._walk(self._values, 0.5, rng)
        return {name: self._values[name] for name in self._newcomers}

    def _log_densities(self, values: Values) -> tuple[Array, Array]:
        zero = np.zeros(self._draws)
        terms = (block.sum(axis=0) for p in self._programs for _, [block] in p.blocks(values))
        with np.errstate(all="ignore"):
            priors = (newcomer.log_prior(values) for newcomer in self._newcomers.values())
            return sum(terms, zero), sum(priors, zero)

    def _redraw(self, rng: np.random.Generator) -> None:
        proposed = dict(self._values)
        for name, newcomer in self._newcomers.items():
            proposed[name] = newcomer.draw(proposed, rng)
        self._consider(proposed, rng, from_prior=True)

    def _walk(self, ensemble: Values, decades: float, rng: np.random.Generator) -> None:
        first, second = rng.integers(self._draws, size=(2, self._draws))
        reach = 2.38 / np.sqrt(2 * self._size) * 10 ** rng.uniform(-decades, 0, self._draws)
        proposed = dict(self._values)
        for name, newcomer in self._newcomers.items():
            if not newcomer.prior.support.discrete and not newcomer.ordered:
                difference = ensemble[name][first] - ensemble[name][second]
                proposed[name] = proposed[name] + (reach * difference.T).T
        self._consider(proposed, rng, from_prior=False)

    def _consider(self, proposed: Values, rng: np.random.Generator, *, from_prior: bool) -> None:
        likelihood, prior = self._log_densities(proposed)
        gain = likelihood - self._likelihood + (0 if from_prior else prior - self._prior)
        accepted = gain > -rng.standard_exponential(self._draws)
        self._likelihood = np.where(accepted, likelihood, self._likelihood)
        self._prior = np.where(accepted, prior, self._prior)
        for name in self._newcomers:
            self._values[name] = np.where(accepted, proposed[name].T, self._values[name].T).T

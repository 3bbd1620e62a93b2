"""A sum of processes and white noise, with Kalman's filter and smoother as graphs.

The notation is that of Durbin and Koopman (2012, chapter 4). A vector has an entry for each cell of
a grid, and one number stands for the same in all of them.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, islice
from typing import NamedTuple, Self

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import Node, constant
from bayesd.inference.graph.scan import Scan
from bayesd.inference.model.time.processes import ZERO, Process, State, combined
from bayesd.inference.tables.timeline import Grid


class Moments(NamedTuple):
    """The mean and the covariance of a state, given the values before its step."""

    mean: State
    covariance: list[State]

    @classmethod
    def of(cls, size: int, entries: Sequence[Node]) -> Self:
        """Undoes `entries`."""
        upper = dict(zip(_pairs(size), entries[size:], strict=True))
        rows = [[upper[min(i, j), max(i, j)] for j in range(size)] for i in range(size)]
        return cls(list(entries[:size]), rows)

    @property
    def entries(self) -> list[Node]:
        """The mean, and then the covariance's upper triangle."""
        return [*self.mean, *(self.covariance[i][j] for i, j in _pairs(len(self.mean)))]


def _pairs(size: int) -> Iterator[tuple[int, int]]:
    return combinations_with_replacement(range(size), 2)


class Filtered(NamedTuple):
    """Each cell's mean and variance given the earlier values, and its state's moments."""

    mean: Node
    variance: Node
    moments: Moments | None


@dataclass(frozen=True, eq=False)
class StateSpace:
    """Independent processes, whose states lie end to end, and the sd of any white noise."""

    processes: tuple[Process, ...]
    noise: Node = ZERO

    @property
    def size(self) -> int:
        """The number of entries in its state."""
        return sum(process.size for process in self.processes)

    @property
    def nodes(self) -> list[Node]:
        """All its arguments."""
        return [self.noise, *(node for process in self.processes for node in process.nodes)]

    def changed(self, change: Callable[[Node], Node]) -> Self:
        """Returns it with a function applied to each argument."""
        return type(self)(
            tuple(each.changed(change) for each in self.processes), change(self.noise)
        )

    def parts(self, state: Sequence[Node]) -> list[tuple[Process, State]]:
        """Returns each process with its own part of a state."""
        entries = iter(state)
        return [(process, list(islice(entries, process.size))) for process in self.processes]

    @property
    def loadings(self) -> State:
        """What each entry of the state adds to the value."""
        return [loading for process in self.processes for loading in process.loadings]

    def _advanced(self, state: Sequence[Node]) -> State:
        return [entry for process, own in self.parts(state) for entry in process.advanced(own)]

    @property
    def _scales(self) -> State:
        """The sd of what each entry of the state gains in a step."""
        return [sd for own in self.processes for sd in [own.scale, *[ZERO] * (own.size - 1)]]

    def first_state(self, noise: Sequence[Node]) -> State:
        """Returns the state at a series' first step, from `size` standard normal numbers."""
        return [entry for process, own in self.parts(noise) for entry in process.first_state(own)]

    def first_moments(self) -> Moments:
        """Returns those of the state at a series' first step."""
        rows: list[State] = []
        for process in self.processes:
            roots, before = list(zip(*process.first_root, strict=True)), [ZERO] * len(rows)
            rows += [
                [*before, *(combined(a, b) for b in roots), *[ZERO] * self.size][: self.size]
                for a in roots
            ]
        return Moments([ZERO] * self.size, rows)

    def filtered(
        self,
        grid: Grid,
        values: Node,
        observed: Array,
        first: Moments,
        *,
        with_moments: bool = False,
        at: Array | None = None,
    ) -> Filtered:
        """Runs the filter over the values in the `observed` cells. Each run starts from `first`.

        The results are for the cells `at`, or else all.
        """
        scan, count = Scan(grid.size), len(first.entries)
        own, shown = self.changed(scan.given), 2 + count * with_moments
        is_first, is_observed = (scan.given(_mask(each)) for each in (grid.ages == 0, observed))
        carried = Moments.of(self.size, [scan.earlier(shown + k) for k in range(count)])
        for k, scale in enumerate(own._scales):
            carried.covariance[k][k] = apply("+", carried.covariance[k][k], apply("square", scale))
        pairs = zip(first.entries, carried.entries, strict=True)
        now = Moments.of(self.size, [apply("where", is_first, scan.given(a), b) for a, b in pairs])
        mean, spread = combined(own.loadings, now.mean), own._spread(now)
        variance = apply("+", combined(own.loadings, spread), apply("square", own.noise))
        error = apply("where", is_observed, apply("-", scan.given(values), mean), 0)
        precision = apply("where", is_observed, apply("/", 1, variance), 0)
        gains = [apply("*", each, precision) for each in spread]
        updated = Moments(
            [
                apply("+", a, apply("*", gain, error))
                for a, gain in zip(now.mean, gains, strict=True)
            ],
            [
                [
                    apply("-", p, apply("*", gain, other))
                    for p, other in zip(row, spread, strict=True)
                ]
                for row, gain in zip(now.covariance, gains, strict=True)
            ],
        )
        rows = map(own._advanced, Moments.of(self.size, updated.entries).covariance)
        ahead = Moments(own._advanced(updated.mean), [*map(own._advanced, zip(*rows, strict=True))])
        results = [mean, variance, *now.entries][:shown]
        found = scan.run([*results, *ahead.entries], shown, at)
        return Filtered(
            found[0], found[1], Moments.of(self.size, found[2:]) if with_moments else None
        )

    def _spread(self, moments: Moments) -> State:
        """The covariance of the state with the value."""
        return [combined(self.loadings, row) for row in moments.covariance]

    def simulated(self, grid: Grid, first: State, shocks: Sequence[Node]) -> State:
        """Returns the states that follow from `first`, and a standard normal for each process."""
        scan = Scan(grid.size)
        own, is_first = self.changed(scan.given), scan.given(_mask(grid.ages == 0))
        state: State = []
        before = own.parts([scan.earlier(k) for k in range(self.size)])
        for (process, entries), shock in zip(before, shocks, strict=True):
            newest, *rest = process.advanced(entries)
            state += [apply("+", newest, apply("*", process.scale, scan.given(shock))), *rest]
        pairs = zip(first, state, strict=True)
        return scan.run([apply("where", is_first, scan.given(a), b) for a, b in pairs], self.size)

    def smoothed(self, grid: Grid, values: Node, observed: Array, first: Moments) -> State:
        """Returns the mean of each cell's state, given all the values of its run."""
        mean, variance, moments = self.filtered(grid, values, observed, first, with_moments=True)
        assert moments
        scan, reverse = Scan(grid.size), np.arange(grid.size)[::-1]

        def given(node: Node) -> Node:
            return scan.given(algebra.select(node, reverse) if node.rank else node)

        # The step from a cell takes the arguments of the next.
        later = np.minimum(np.arange(grid.size) + 1, grid.size - 1)
        ahead = self.changed(lambda node: given(algebra.select(node, later) if node.rank else node))
        is_last, own = given(_mask(grid.steps == grid.last[grid.runs])), self.changed(given)
        after = ahead.parts([apply("where", is_last, 0, scan.earlier(k)) for k in range(self.size)])
        pulled = [entry for process, entries in after for entry in process.pulled_back(entries)]
        error = given(apply("-", values, mean))
        left = apply("-", error, combined(map(given, self._spread(moments)), pulled))
        weight = apply("where", given(_mask(observed)), apply("/", left, given(variance)), 0)
        pairs = zip(pulled, own.loadings, strict=True)
        found = scan.run([apply("+", r, combined([z], [weight])) for r, z in pairs], self.size)
        weights = [algebra.select(each, reverse) for each in found]
        rows = zip(moments.mean, moments.covariance, strict=True)
        return [apply("+", a, combined(row, weights)) for a, row in rows]


def _mask(holds: Array) -> Node:
    return constant(1 if holds.all() else holds)

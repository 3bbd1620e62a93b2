"""Finds entries of a parameter that have a second mode while all else is held still.

Under heavy tails, a group whose rows disagree has a mode at each of their clusters. Where each
term of the density involves one group, all groups are scanned in one pass, so the cost is linear
in the rows and the groups. The scan reads only the model and some draws, so it serves any method.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayesd.inference import costs
from bayesd.inference.arrays import Array, Values, or_impossible
from bayesd.inference.checks.convergence import GREATEST_R_HAT, LEAST_ESS, MOST_NAMED, multimodal
from bayesd.inference.graph import algebra
from bayesd.inference.graph.compaction import fused, merge_rows
from bayesd.inference.graph.cost import cost_of
from bayesd.inference.graph.evaluator import Program, Rows
from bayesd.inference.graph.nodes import Node, parameters_of
from bayesd.inference.model.coordinates import entrywise_map
from bayesd.inference.model.model import Model, Variable
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.structure.concavity import Argument, arguments_of, is_log_concave
from bayesd.inference.structure.summands import log_terms
from bayesd.schemas.errors import listing
from bayesd.schemas.results import Caution

_DISTANCES = np.r_[0, np.geomspace(0.05, 3000, 28)]
"""How far an entry is moved to each side, in sds."""
_ZOOMS, _ZOOM = 3, np.linspace(0, 1, 10)[1:-1]
# In log density: a dip that is more than noise, and one that draws seldom cross.
_DIP, _VALLEY = 0.5, 2
# Entries that must be scanned one by one: these many, and more if the model is cheap.
_LEAST_SINGLES = 24
_MOST_CELLS = 2**22
# Chains have missed a mode if they should have been in it this many times, among so many draws.
_OWED_VISITS, _MOST_DRAWS = 15, 600
_SHARE_THAT_MATTERS = 0.01


class SecondModes(NamedTuple):
    """What a scan has found of each entry's second mode.

    Each array is of shape (entries, 2): for the side above an entry's value, and that below.
    """

    seen: Array
    """Whether the density falls and then rises again."""
    share: Array
    """The share of the entry's conditional mass that lies beyond a valley."""


@dataclass
class _Term:
    """A term of the log density, in the rows that differ."""

    program: Program
    counts: Array

    def blocks(self, values: Values) -> Iterator[tuple[slice, Array]]:
        """Yields the term's elements, row after row, as places and values of (elements, draws)."""
        for rows, [block] in self.program.blocks(values):
            weighted = np.moveaxis(block, 1, -1).reshape(len(block), -1, block.shape[1])
            width = weighted.shape[1]
            weighted = weighted * self.counts[rows, None, None]
            yield slice(rows.start * width, rows.stop * width), weighted.reshape(-1, block.shape[1])


class Scanner:
    """Makes the scans of one model, which share its terms. `draws` set their scales."""

    def __init__(self, model: Model, draws: Values) -> None:
        self.model, self.draws = model, draws
        self._terms: dict[Node, _Term] = {}

    def scans(self, variables: Iterable[Variable], *, singly: bool) -> Iterator["Scan"]:
        """Yields scans of those entries of the variables that could have two modes.

        Entries that share rows must be scanned one by one. They are included only with `singly`,
        and then up to a limit.
        """
        left = None
        for variable in sorted(variables, key=lambda each: not each.columns):
            if not (variable.node.size > 1 or (singly and left != 0)) or not entrywise_map(
                variable
            ):
                continue
            if is_log_concave(variable, self._arguments):
                continue
            line = _Coordinates(self, variable)
            columns = np.arange(variable.node.size).reshape((*variable.node.shape, 1)[0], -1).T
            for places in columns:
                if len(places) > 1 and (owners := line.owners(places)) is not None:
                    yield Scan(line, places, owners)
                elif singly:
                    left = self._most_singles if left is None else left
                    if len(some := places[:left]):
                        left -= len(some)
                        yield Scan(line, some, None)

    @cached_property
    def _most_singles(self) -> int:
        each = 2 * len(_DISTANCES) * cost_of(self.model.log_joint)
        return max(_LEAST_SINGLES, int(costs.SINGLE_SCANS / each))

    @cached_property
    def _users(self) -> list[tuple[Node, list[str]]]:
        return [(node, parameters_of(node)) for node in log_terms(self.model)]

    def terms(self, name: str) -> list[_Term]:
        """Returns the terms of the log density that depend on the named parameter."""
        nodes, table = [node for node, names in self._users if name in names], self.model.table
        for node in set(nodes) - self._terms.keys():
            merged = merge_rows([node], table) if node.rows else None
            program = Program(fused([node]), table, Rows(table, merged.at if merged else None))
            self._terms[node] = _Term(program, merged.counts if merged else np.ones(program.length))
        return [self._terms[node] for node in nodes]

    @cached_property
    def _arguments(self) -> list[Argument]:
        return arguments_of(self.model)


class _Coordinates:
    """A variable's entries in free coordinates, and the terms of the density that they move."""

    def __init__(self, scanner: Scanner, variable: Variable) -> None:
        free, table = entrywise_map(variable), scanner.model.table
        assert free is not None
        self.variable, self.terms = variable, scanner.terms(variable.name)
        value, log_jacobian = free.forward(variable.node)
        self._forward = Program([value, algebra.broadcast(log_jacobian, value.shape)], table)
        self._inverse = Program([free.inverse(variable.node)], table)
        self._draw = {name: value[:1] for name, value in scanner.draws.items()}
        sds = self._free(scanner.draws).std(axis=0)
        self.sds = np.where(np.isfinite(sds) & (sds > 0), sds, 1)

    def _free(self, values: Values) -> Array:
        return np.reshape(self._inverse(values)[0][0], (-1, self.variable.node.size))

    def moved(self, draw: Values, moves: Array) -> tuple[Values, Array]:
        """One draw after each row of moves, which are in sds; and each entry's log Jacobian."""
        name, shape = self.variable.name, self.variable.node.shape
        points = (self._free(draw) + self.sds * moves).reshape(-1, *shape)
        value, log_jacobian = self._forward({**draw, name: points})
        return {**draw, name: value[0]}, log_jacobian[0].reshape(-1, moves.shape[1])

    def owners(self, places: Array) -> list[Any] | None:
        """For each term, a matrix from its elements to these entries; None if they share any.

        For each bit of the entries' numbers, those that have it move, and then those that lack it.
        An element that belongs to one entry changes in exactly one of each two, which spells it.
        """
        bits = np.arange((len(places) - 1).bit_length())
        chosen = (np.arange(len(places)) >> bits[:, None]) & 1
        moves = np.zeros((1 + 2 * len(bits), len(self.sds)))
        # Unequal moves, so that two entries cannot cancel each other.
        moves[1:, places] = np.r_[chosen, 1 - chosen] * np.linspace(0.5, 1, len(places))
        values, matrices = self.moved(self._draw, moves)[0], []
        for term in self.terms:
            parts = []
            for _, block in term.blocks(values):
                changed = ~np.isclose(block[:, 1:], block[:, :1], rtol=1e-11, atol=1e-11)
                having, lacking = np.split(changed, 2, axis=1)
                if (having & lacking).any():
                    return None
                parts.append(np.where((having | lacking).all(axis=1), having @ (1 << bits), -1))
            owner = np.concatenate(parts)
            owned = np.flatnonzero((owner >= 0) & (owner < len(places)))
            cells = np.ones(len(owned)), (owned, owner[owned])
            matrices.append(sparse.csr_array(cells, shape=(len(owner), len(places))))
        return matrices


@dataclass
class Scan:
    """A scan of some entries of one variable. With `owners` they move at once, else one by one."""

    coordinates: _Coordinates
    places: Array
    owners: list[Any] | None

    def log_densities(self, draw: Values, distances: Array) -> Array:
        """Returns the log density as each entry alone moves from a draw by its distances in sds.

        The result has the shape of `distances`, whose first axis is the entries'. Each entry's
        values are right up to a constant of its own.
        """
        own, (entries, count) = self.coordinates, distances.reshape(len(distances), -1).shape
        if self.owners is None:
            places, wanted = np.repeat(self.places, count)[:, None], distances.reshape(-1, 1)
        else:
            places, wanted = np.tile(self.places, (count, 1)), distances.reshape(entries, -1).T
        heights, step = np.empty(wanted.shape), max(2, _MOST_CELLS // len(own.sds))
        for start in range(0, len(wanted), step):
            part = slice(start, start + step)
            moves = np.zeros((len(wanted[part]), len(own.sds)))
            np.put_along_axis(moves, places[part], wanted[part], 1)
            values, log_jacobians = own.moved(draw, moves)
            heights[part] = np.take_along_axis(log_jacobians, places[part], 1)
            for k, term in enumerate(own.terms):
                for elements, block in term.blocks(values):
                    heights[part] += self._by_entry(k, elements, block)
        return or_impossible(heights if self.owners is None else heights.T).reshape(distances.shape)

    def _by_entry(self, term: int, elements: slice, block: Array) -> Array:
        if self.owners is None:
            return block.sum(axis=0)[:, None]
        return (self.owners[term][elements].T @ block).T  # type: ignore[no-any-return]

    def second_modes(self, draw: Values) -> SecondModes:
        """Looks for each entry's second mode, with all else held at one draw."""
        sides = np.array([[1], [-1]])
        distances = np.tile(_DISTANCES, (len(self.places), 2, 1))
        with np.errstate(all="ignore"):
            heights = self.log_densities(draw, sides * distances)
            if not (seen := _risen(heights).any(axis=2)).any():
                return SecondModes(seen, np.zeros(seen.shape))
            for _ in range(_ZOOMS):
                peak = _far_peak(heights)
                low, high = (
                    np.take_along_axis(distances, np.clip(peak + k, 0, heights.shape[2] - 1), 2)
                    for k in (-1, 1)
                )
                finer = low + (high - low) * _ZOOM
                distances = np.dstack([distances, finer])
                heights = np.dstack([heights, self.log_densities(draw, sides * finer)])
                order = distances.argsort(axis=2)
                distances, heights = (np.take_along_axis(a, order, 2) for a in (distances, heights))
            return SecondModes(seen, np.where(seen, _share_past_valley(distances, heights), 0))


def _fallen(heights: Array) -> Array:
    """Along lines that lead away from a draw: the heights past its own peak, and inf before."""
    below = heights < np.maximum.accumulate(heights, axis=2) - _DIP
    return np.where(np.logical_or.accumulate(below, axis=2), heights, np.inf)


def _risen(heights: Array) -> Array:
    floor = np.minimum.accumulate(_fallen(heights), axis=2)
    return np.asarray(heights - 1e-9 * np.abs(heights) > floor + _DIP)


def _far_peak(heights: Array) -> Array:
    return np.asarray(np.where(_risen(heights), heights, -np.inf).argmax(axis=2, keepdims=True))


def _share_past_valley(distances: Array, heights: Array) -> Array:
    steps, peak = np.arange(heights.shape[2]), _far_peak(heights)
    valley = np.where(steps < peak, _fallen(heights), np.inf).argmin(axis=2, keepdims=True)
    past = steps >= valley
    near_top = np.where(past, -np.inf, heights).max(axis=(1, 2), keepdims=True)
    lower_top = np.minimum(near_top, np.take_along_axis(heights, peak, 2))
    deep = (lower_top - np.take_along_axis(heights, valley, 2))[..., 0] > _VALLEY
    density = np.exp(heights - heights.max(axis=(1, 2), keepdims=True))
    whole = np.trapezoid(density, distances).sum(axis=1, keepdims=True)
    return np.asarray(np.nan_to_num(deep * np.trapezoid(density * past, distances) / whole))


def check(model: Model, posterior: Posterior, *, singly: bool) -> list[Caution]:
    """Returns a fault if an entry has a second mode that the draws miss, or visit too seldom.

    With `singly`, scalars and entries that share rows are scanned too.
    """
    variables = [v for v in model.variables.values() if singly or v.node.size > 1]
    if not variables:
        return []
    with np.errstate(all="ignore"):
        scanner = Scanner(model, posterior.spread(64))
        for scan in scanner.scans(variables, singly=singly):
            if names := _missed(scan, posterior):
                grouped = scan.coordinates.variable.columns
                return [_split_groups(names) if grouped else multimodal(names)]
    return []


def _missed(scan: Scan, posterior: Posterior) -> list[str]:
    """The names of the entries whose second mode the draws do not weight rightly.

    Chains that weight two modes rightly see the other now on one side, and now on the other. The
    share of the far mode, added up over draws, is how many of them should have been in it.
    """
    elements = _elements(scan, posterior)
    mixing = posterior.mixing
    unmixed = ((mixing.r_hat >= GREATEST_R_HAT) | (mixing.ess_bulk < LEAST_ESS))[elements]
    owed, visits = np.zeros((2, len(elements), 2))
    suspect = np.ones(owed.shape, dtype=bool)
    order = np.random.default_rng(0).permutation(posterior.draws)
    for count, place in enumerate(islice(order, _MOST_DRAWS), 1):
        found = scan.second_modes({n: value[[place]] for n, value in posterior.values.items()})
        owed += found.share
        visits += ~found.seen
        if count < 2:
            continue
        least = _SHARE_THAT_MATTERS * min(1, count / 16) ** 2
        suspect &= (visits <= 1 + owed / 10) & (owed > least * count)
        missed = (suspect & (owed > _OWED_VISITS)).any(axis=1)
        missed |= unmixed & (owed.sum(axis=1) > 5 * _SHARE_THAT_MATTERS * count)
        if missed.any():
            # The others that are on their way to the same verdict are named too.
            missed |= (suspect & (owed > _OWED_VISITS / 3)).any(axis=1)
            return [posterior.names[element] for element in elements[missed]]
        if not suspect.any():
            break
    return []


def _elements(scan: Scan, posterior: Posterior) -> Array:
    """The places of a scan's entries in the posterior, where a matrix may lie column by column."""
    variable = scan.coordinates.variable
    own = posterior.slices[variable.name]
    elements = np.arange(own.start, own.stop)
    if any(quantity.column_of == variable.name for quantity in posterior.quantities):
        elements = elements.reshape(variable.node.shape[::-1]).T.ravel()
    return np.asarray(elements[scan.places])


def _split_groups(names: list[str]) -> Caution:
    return Caution(
        code="multimodal",
        message=f"The posterior of {listing(names)} has a second mode, and the draws do not weight "
        "the two rightly. Rows of one group that disagree with each other, or with its prior, "
        "cause this under heavy tails or a mixture.",
        parameters=names[:MOST_NAMED],
        remedy="Check those rows, and split the group if they are of two kinds. Or use lighter "
        "tails, such as Normal, which give each effect one mode.",
    )

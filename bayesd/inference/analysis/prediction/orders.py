"""`rank`, `argmax` and `argmin` in a query: the order of a vector's entries within each draw."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import GraphError, Node, constant
from bayesd.inference.model.building.indexing import place_of
from bayesd.inference.tables.factors import Contrasts, listed_factor
from bayesd.inference.tables.spelling import is_numeral

EXTREMES = {"argmax": "max", "argmin": "min"}


@dataclass(frozen=True)
class Entrants:
    """A vector whose entries are set against one another."""

    vector: Node

    @classmethod
    def of(cls, vector: Node) -> Self:
        """Takes in a reference level, whose effect is 0. Raises `GraphError` for no vector."""
        if vector.rank != 1:
            raise GraphError(f"only a vector has an order, and this is {vector.describe()}.")
        if not isinstance(factor := vector.factors.get(-1), Contrasts):
            return cls(vector)
        if factor.width > 1:
            raise GraphError(
                "an interaction's coefficients are not its cells' means; see /effects."
            )
        whole = algebra.join([constant([0]), vector])
        return cls(algebra.labelled(whole, {-1: listed_factor(factor.name, factor.known)}))

    def ranks(self) -> Node:
        """Returns each entry's rank, from 1 for the lowest. Ties share the mean of theirs."""
        vector = self.vector
        return algebra.operate("computed", [vector], vector.shape, vector.factors, function=_ranks)

    def wins(self, function: str) -> Node:
        """Returns 1 for the entry that is the extreme and 0 for the others. Ties share the 1."""
        leads = apply("==", self.vector, algebra.reduce(EXTREMES[function], self.vector))
        return apply("/", leads, algebra.reduce("sum", leads))

    def win_of(self, function: str, label: str) -> Node:
        """Returns one label's entry of `wins`. Raises `GraphError` if there is no such label."""
        if not (factor := self.vector.factors.get(-1)):
            raise GraphError("this vector has no labels; its entries are numbered from 0.")
        level = tuple(label.split(",")) if factor.width > 1 else (label,)
        return algebra.select(self.wins(function), place_of(factor, level))

    def winner(self, function: str) -> Node:
        """Returns the first extreme's label if all labels are numbers, and else its place."""
        labels = factor.labels if (factor := self.vector.factors.get(-1)) else ()
        are_numbers = bool(labels) and all(map(is_numeral, labels))
        numbers = np.array(labels, float) if are_numbers else np.arange(self.vector.size) * 1.0

        def first(wins: Array) -> Array:
            return np.where(np.isnan(wins[..., 0]), np.nan, numbers[wins.argmax(axis=-1)])

        return algebra.operate("computed", [self.wins(function)], (), function=first)


def _ranks(values: Array) -> Array:
    from scipy.stats import rankdata  # It is slow to load, and few queries need it.

    return np.asarray(rankdata(values, axis=-1), float)

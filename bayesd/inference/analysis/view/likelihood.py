"""A fit's log likelihood, case by case: that of its responses, and what `target +=` adds by row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import Node, Numbers
from bayesd.inference.model.model import Model
from bayesd.inference.tables.table import Column

# No request can name a column so.
_KEPT = "\0kept"


@dataclass(frozen=True)
class Likelihood:
    """The pointwise log likelihood of rows that are scored together."""

    term: Node
    """The log likelihood of one case in each row."""
    counts: Array
    """How many cases each row stands for."""
    responses: tuple[str, ...] = ()
    potentials: tuple[Node, ...] = ()
    gaps: Array | bool = False
    """A mask of the rows in which all its responses are missing, and the term is zero."""

    @property
    def rows(self) -> int:
        """The number of rows that it scores."""
        return len(self.counts)


def joined(parts: Sequence[Likelihood]) -> list[Likelihood]:
    """Returns the parts, with those of the same rows and frequencies summed row by row."""
    found: list[Likelihood] = []
    for part in parts:
        for place, other in enumerate(found):
            if other.rows == part.rows and np.all(
                (other.counts == part.counts) | other.gaps | part.gaps
            ):
                found[place] = Likelihood(
                    apply("+", other.term, part.term),
                    np.maximum(other.counts, part.counts),
                    other.responses + part.responses,
                    other.potentials + part.potentials,
                    other.gaps & part.gaps,
                )
                break
        else:
            found.append(part)
    return found


def keeping(model: Model, part: Likelihood, shares: Array) -> Model:
    """Returns the model with only that share of each row's cases in its likelihood."""
    kept = Numbers((_KEPT,), rows=part.rows)
    observations = dict(model.observations)
    for name in [n for n, each in observations.items() if each.columns[0] in part.responses]:
        weights = apply("*", observations[name].weights or 1, kept)
        observations[name] = replace(observations[name], weights=weights, frequencies=False)
    potentials = (apply("*", p, kept) if p in part.potentials else p for p in model.potentials)
    return replace(
        model,
        table=replace(model.table, columns={**model.table.columns, _KEPT: Column(shares)}),
        observations=observations,
        potentials=tuple(potentials),
    )

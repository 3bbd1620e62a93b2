"""Coordinates in which a latent process is near standard normal, whatever the data say of it.

The likelihood is approximated by one normal site for each step. Given those and the process's
parameters, each value is normal given the earlier ones, and its coordinate is its standard score
(Kleppe 2019). With no sites that is the non-centred form, and with strong ones the centred. Any
sites give an exact change of variables.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from bayesd.inference.arrays import Array, Values
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.evaluator import Program
from bayesd.inference.graph.nodes import Node, parameters_of
from bayesd.inference.graph.scan import Scan
from bayesd.inference.model.model import Model
from bayesd.inference.model.time.latent import LatentProcess
from bayesd.inference.model.time.processes import ZERO, combined

_MOST_DRAWS = 32
# The step of a difference, in innovations.
_STEP = 0.1


@dataclass(frozen=True)
class Transport:
    """Each entry is `shift + weights . (the entries before it) + sd * coordinate`."""

    shift: Node
    weights: Sequence[Node]
    sd: Node

    @classmethod
    def of(cls, prior: LatentProcess, precision: Node, pull: Node) -> "Transport":
        """Returns that for the sites `exp(pull * x - precision * x^2 / 2)`.

        It runs backward, and carries what later sites say of the state, in information form.
        """
        size, order = prior.event[0], len(prior.process.ar)
        scan, reverse = Scan(size), np.arange(size)[::-1]

        def given(vector: Node) -> Node:
            return scan.given(algebra.select(vector, reverse) if vector.rank else vector)

        own = prior.by_entry()
        ar, sd = list(map(given, own.weights)), given(own.sd)
        pairs, shown = list(combinations_with_replacement(range(order), 2)), order + 2
        matrix = {pair: scan.earlier(shown + k) for k, pair in enumerate(pairs)}
        vector = [*(scan.earlier(shown + len(pairs) + k) for k in range(order)), ZERO]
        weight = apply("+", matrix.get((0, 0), ZERO), given(precision))
        pull, variance = apply("+", vector[0], given(pull)), apply("square", sd)
        share = apply("/", 1, apply("+", 1, apply("*", variance, weight)))
        ties = [matrix.get((0, k + 1), ZERO) for k in range(order)]
        weights = [
            apply("*", share, apply("-", a, combined([variance], [tie])))
            for a, tie in zip(ar, ties, strict=True)
        ]
        later = [
            apply(
                "+",
                matrix.get((i + 1, j + 1), ZERO),
                combined(
                    [apply("*", share, ar[i]), ties[i]],
                    [apply("+", apply("*", weight, ar[j]), ties[j]), weights[j]],
                ),
            )
            for i, j in pairs
        ]
        later += [apply("+", vector[k + 1], apply("*", pull, weights[k])) for k in range(order)]
        results = [
            apply("*", apply("*", share, variance), pull),
            apply("*", sd, apply("sqrt", share)),
        ]
        found = scan.run([*results, *weights, *later], shown, reverse)
        return cls(found[0], found[2:], found[1])

    def forward(self, coordinates: Node) -> tuple[Node, Node]:
        """Returns the entries, and the logs that add up to that of the Jacobian determinant."""
        scan = Scan(coordinates.size)
        own = scan.given(apply("+", self.shift, apply("*", self.sd, coordinates)))
        earlier = [scan.earlier(0, back + 1) for back in range(len(self.weights))]
        [value] = scan.run([apply("+", own, combined(map(scan.given, self.weights), earlier))], 1)
        return value, apply("log", self.sd)

    def inverse(self, value: Node) -> Node:
        """Returns the coordinates of these entries."""
        places = np.arange(value.size)
        earlier = [
            algebra.select(value, (places - k - 1).clip(0)) for k in range(len(self.weights))
        ]
        mean = apply("+", self.shift, combined(self.weights, earlier))
        return apply("/", apply("-", value, mean), self.sd)


def sites(model: Model, name: str, values: Values) -> tuple[Array, Array]:
    """Returns the precision and the pull of each entry's site, from draws of the posterior.

    The whole process is moved at once, and each row's response to that is laid to its own step.
    A site is in the sum of the entry and what stands `beside` it.
    """
    variable = model.variables[name]
    prior = variable.prior
    assert isinstance(prior, LatentProcess)
    few = {key: own[:: -(-len(own) // _MOST_DRAWS)] for key, own in values.items()}
    step = _STEP * np.median(Program([prior.process.scale], model.table)(few)[0])
    [[centres]] = Program([apply("+", variable.node, variable.beside or 0)], model.table)(few)
    places, found = prior.places(prior.timeline.cells)[0], np.zeros((2, *prior.event))
    for term in (own.log_likelihood() for own in model.observations.values()):
        if term.rows == len(places) and name in parameters_of(term):
            program = Program([term], model.table)
            low, level, high = (program(few | {name: few[name] + k * step})[0] for k in (-1, 0, 1))
            precision = np.nan_to_num(np.median(2 * level - low - high, axis=1)).clip(0) / step**2
            pull = (high - low) / (2 * step) + precision[:, None] * centres[:, places].T
            for total, own in zip(found, (precision, np.median(pull, axis=1)), strict=True):
                total += np.bincount(places, np.nan_to_num(own), len(total))
    return found[0], found[1]

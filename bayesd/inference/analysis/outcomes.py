"""A response's values, mean and draws in the numbers of its own column.

The model counts categories from 0. Someone who sent ratings of 1 to 5 means those numbers.
"""

import numpy as np

from bayesd.inference.analysis.blockwise import map_fitted_rows
from bayesd.inference.analysis.expectation import chances, expected
from bayesd.inference.arrays import Array, Values
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.evaluator import from_data
from bayesd.inference.graph.nodes import Node, constant
from bayesd.inference.model.model import Observation
from bayesd.inference.tables.spelling import TRUTHS, is_numeral, label_of
from bayesd.inference.tables.table import Table


def own_numbers(observation: Observation) -> list[float] | None:
    """What each category stands for, if all are numbers and differ from 0, 1, ..."""
    if not observation.categories or observation.value.rank:
        return None
    labels = [label_of(TRUTHS.get(label, label)) for label in observation.categories.labels]
    if not all(is_numeral(label) and label_of(float(label)) == label for label in labels):
        return None
    numbers = [float(label) for label in labels]
    return None if numbers == list(range(len(numbers))) else numbers


def mean_outcome(observation: Observation) -> Node:
    if not (numbers := own_numbers(observation)):
        return expected(observation)
    pairs = zip(numbers, chances(observation).values(), strict=True)
    return algebra.add([apply("*", number, chance) for number, chance in pairs])


def new_outcome(observation: Observation) -> Node:
    draw = observation.draw()
    if not (numbers := own_numbers(observation)):
        return draw
    return apply("where", apply(">=", draw, 0), algebra.gather(constant(numbers), draw), np.nan)


def observed_outcome(observation: Observation, table: Table, at: Array | None = None) -> Array:
    cells, numbers = from_data(observation.value, table, at), own_numbers(observation)
    return np.array(numbers)[cells.astype(int)] if numbers else cells.astype(float)


def simulated_outcomes(
    observation: Observation,
    table: Table,
    values: Values,
    rng: np.random.Generator,
    at: Array | None = None,
) -> Array:
    """A data set from each draw, with the axes (cells, draws)."""
    blocks = map_fitted_rows(
        [new_outcome(observation)], table, values, lambda _, own: own, at=at, rng=rng
    )
    simulated = np.concatenate(blocks)
    return np.moveaxis(simulated, 1, -1).reshape(-1, simulated.shape[1])


def as_codes(observation: Observation, outcomes: Array) -> Array:
    """Each category's place in their order, from its own number."""
    if not (numbers := own_numbers(observation)):
        return outcomes
    return np.asarray(np.interp(outcomes, np.sort(numbers), np.argsort(numbers)))


def compact(observation: Observation, outcomes: Array) -> Array:
    """Counts as integers: they are shorter as text, and ArviZ tells them by their type."""
    whole = all(number.is_integer() for number in own_numbers(observation) or ())
    counts = whole and observation.law.support.discrete and not observation.scale
    if counts and outcomes.min() > -(2**62) and outcomes.max() < 2**62:
        return outcomes.astype(np.int64)
    return outcomes
